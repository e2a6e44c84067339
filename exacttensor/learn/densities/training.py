"""From samples to a tensor: a first tree, adaptation on more and more rows, and a last fit on all."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.cluster.hierarchy import linkage

from exacttensor.learn.adaptation import Adapted, Search, adapt, select
from exacttensor.learn.densities.axes import Axis, reference_basis
from exacttensor.learn.densities.losses import DensityLoss, Samples
from exacttensor.learn.enrichment import Ladders, Worth, resized
from exacttensor.learn.history import History
from exacttensor.learn.loss import Score
from exacttensor.learn.search_space import split_rows
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_FIRST_ROWS = 4000
_GROWTH = 6
_MAX_HELD_OUT = 50_000
_SURVEYED_ROWS = 20_000
_CONTRASTS = 4


def train(
    loss_type: type[DensityLoss],
    axes: Sequence[Axis],
    points: np.ndarray,
    tree: DimensionTree,
    ladders: Ladders,
    search: Search,
    rng: np.random.Generator,
) -> tuple[TreeTensor, History]:
    """Return the tensor fitted to all `points`, in the tree, ranks and sizes that held-out rows chose.

    Most steps see only some of the rows: coarse structure shows there already, and costs less.
    """
    fitting, held_out = split_rows(len(points), min(len(points) // 6, _MAX_HELD_OUT), rng)
    counts = [len(fitting)]
    while counts[0] >= _GROWTH * _FIRST_ROWS:
        counts.insert(0, counts[0] // _GROWTH)
    tensor = TreeTensor.from_factors([axis.marginal for axis in axes], tree=tree)
    tensor = resized(
        tensor, [max(size, ladder[0]) for size, ladder in zip(tensor.shape, ladders, strict=True)]
    )
    history = None
    for rows in counts:
        loss = loss_type(Samples(axes, points[fitting[:rows]]), Samples(axes, points[held_out[:rows]]))
        patience = search.patience if history is None else 2
        adapted = adapt(loss, tensor, ladders, rng, replace(search, patience=patience), history)
        adapted = _simplify(loss, adapted, ladders, search)
        tensor, history = adapted.tensor, adapted.history
    loss = loss_type(Samples(axes, points), Samples(axes, points[:0]))
    return loss.fit(tensor), adapted.history


def _simplify(
    loss: DensityLoss, adapted: Adapted[TreeTensor], ladders: Ladders, search: Search
) -> Adapted[TreeTensor]:
    """Prune harder and harder while the held-out risk allows, and search the tree of each pruned model.

    Growth leaves channels that hold only noise, and those hide which tree is cheapest.
    """
    levels = (adapted.score.resolution * 2.0**power for power in count(1))

    def advance(tensor: TreeTensor, score: Score, idle: int) -> tuple[str, TreeTensor]:
        level, smaller = 0.0, tensor
        while smaller.storage >= tensor.storage and level < _PRUNE * score.resolution:
            level = next(levels)
            smaller = Worth.of(tensor, ladders).pruned(level, search.max_rank)
            if search.adapt_tree:
                tolerance = min(np.sqrt(_TREE * level * smaller.storage) / smaller.norm(), 0.3)
                tree = smaller.search_tree(tolerance, max_moves=min(100 * tensor.dimension, 3000)).tree
                smaller = Worth.of(smaller.to_tree(tree, tolerance / 3), ladders).pruned(
                    level, search.max_rank
                )
        return "pruned" if smaller.tree == tensor.tree else "tree", loss.fit(smaller)

    return select(lambda: adapted.tensor, advance, loss.score, replace(search, patience=2), adapted.history)


_PRUNE, _TREE = 30, 0.5


def dependence_tree(points: np.ndarray, rng: np.random.Generator) -> DimensionTree:
    """Return the tree that joins the most dependent groups of variables first.

    Dependence is the sum of squared correlations between low-degree polynomials of two variables' ranks.
    """
    dimension = points.shape[1]
    if dimension < 3:
        return DimensionTree.linear(dimension)
    survey = points[rng.permutation(len(points))[:_SURVEYED_ROWS]]
    contrasts = np.zeros((len(survey), dimension, _CONTRASTS))
    for variable, x in enumerate(survey.T):
        ordered = np.sort(x)
        ranks = (np.searchsorted(ordered, x) + np.searchsorted(ordered, x, side="right")) / len(x) - 1
        polynomials = reference_basis("legendre", _CONTRASTS + 1, 0).evaluate(ranks)
        basis = np.linalg.qr(polynomials)[0][:, 1 : len(np.unique(x))]
        contrasts[:, variable, : basis.shape[1]] = basis
    flat = contrasts.reshape(len(survey), -1)
    dependence = ((flat.T @ flat) ** 2).reshape(dimension, _CONTRASTS, dimension, -1).sum(axis=(1, 3))
    merges = (
        linkage(1 / (1 + dependence[np.triu_indices(dimension, 1)]), "single")[:, :2].astype(int).tolist()
    )
    variables = [*range(dimension), *[None] * len(merges)]
    return DimensionTree.from_children([*[()] * dimension, *merges], variables, len(variables) - 1)[0]
