"""From samples to a tensor: a first tree, adaptation on more and more rows, and a last fit on all."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import scipy

from exacttensor.learn.density.tree.losses import DensityLoss
from exacttensor.learn.density.tree.samples import SampleFeatures
from exacttensor.learn.density.variables.axes import Axis
from exacttensor.learn.density.variables.held_out import RowSplit
from exacttensor.learn.growth.loop import Adapted, SearchRules, adapt, select
from exacttensor.learn.growth.loss import Score
from exacttensor.learn.growth.ranks import AllowedSizes, Importance, cheapest_tree, resized
from exacttensor.learn.inputs.sampling import FEW_ROWS, SURVEYED_ROWS, growing_samples
from exacttensor.learn.inputs.transforms import mid_ranks
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_MANY_ROWS = 120_000
"""From here on steps are dear, and the tree has long been settled."""
_CONTRASTS = 4
_HARDEST = 8
"""A part importance this many times its noise is not noise."""


def train(
    loss_type: type[DensityLoss],
    axes: Sequence[Axis],
    points: np.ndarray,
    split: RowSplit,
    tree: DimensionTree,
    allowed_sizes: AllowedSizes,
    search: SearchRules,
    rng: np.random.Generator,
) -> tuple[TreeTensor, Adapted[TreeTensor]]:
    """Return the tensor fitted to all `points`, and the search that chose its tree, ranks and sizes.

    Most steps see only some of the rows: coarse structure shows there already, and costs less.
    """
    fitting, held_out, _ = split
    tensor = TreeTensor.from_factors([axis.marginal for axis in axes], tree=tree)
    tensor = resized(
        tensor, [max(size, allowed[0]) for size, allowed in zip(tensor.shape, allowed_sizes, strict=True)]
    )
    history = None
    for rows in growing_samples(len(fitting)):
        loss = loss_type(
            SampleFeatures(axes, points[fitting[:rows]]), SampleFeatures(axes, points[held_out[:rows]])
        )
        patience = search.patience if history is None else 2 if rows < _MANY_ROWS else 1
        adapted = adapt(loss, tensor, allowed_sizes, rng, replace(search, patience=patience), history)
        if search.futile(list(adapted.history)):
            break
        if FEW_ROWS < rows < _MANY_ROWS:  # fewer cannot notice that pruning has gone too far
            adapted = _simplify(loss, adapted, allowed_sizes, search, rng)
        tensor, history = adapted.tensor, adapted.history
    tensor = adapted.tensor
    if search.adapt_tree:  # without loss, and mostly to put the root on the cheapest edge
        tensor = cheapest_tree(tensor)
    loss = loss_type(SampleFeatures(axes, points), SampleFeatures(axes, points[:0]))
    return loss.fit(tensor), adapted


def _simplify(
    loss: DensityLoss,
    adapted: Adapted[TreeTensor],
    allowed_sizes: AllowedSizes,
    search: SearchRules,
    rng: np.random.Generator,
) -> Adapted[TreeTensor]:
    """Prune harder and harder while the held-out risk allows, and search the tree of each pruned model.

    Growth leaves channels that hold only noise, and those hide which tree is cheapest.
    """
    levels = (adapted.score.resolution * 2.0**power for power in count(1))

    def advance(tensor: TreeTensor, score: Score, idle: int) -> tuple[str, TreeTensor]:
        level, smaller = 0.0, tensor
        while smaller.storage >= tensor.storage and level < _HARDEST * score.resolution:
            level = next(levels)
            smaller = Importance.of(tensor, allowed_sizes).pruned(level, search.max_rank)
            if search.adapt_tree and level <= _HARDEST * score.resolution:
                moved = Importance.of(smaller, allowed_sizes).on_cheaper_tree(level, rng)
                smaller = moved.pruned(level, search.max_rank)
        return "pruned" if smaller.tree == tensor.tree else "tree", loss.fit(smaller)

    earlier, search = adapted.history, replace(search, patience=2, max_storage=np.inf)
    result = select(lambda: adapted.tensor, advance, loss.score, search, earlier)
    # Its first row repeats the model that it started from.
    steps = (*earlier, *result.history.steps[len(earlier) + 1 :])
    selected = earlier.selected if result.tensor is adapted.tensor else result.history.selected - 1
    return replace(result, history=replace(earlier, steps=steps, selected=selected))


def dependence_tree(points: np.ndarray, rng: np.random.Generator) -> DimensionTree:
    """Return the tree that joins the most dependent groups of variables first.

    Dependence is the sum of squared correlations between low-degree polynomials of two variables' ranks.
    """
    dimension = points.shape[1]
    if dimension < 3:
        return DimensionTree.linear(dimension)
    survey = points[rng.permutation(len(points))[:SURVEYED_ROWS]]
    contrasts = np.zeros((len(survey), dimension, _CONTRASTS))
    for variable, x in enumerate(survey.T):
        polynomials = np.polynomial.legendre.legvander(2 * mid_ranks(x, x) - 1, _CONTRASTS)
        basis = np.linalg.qr(polynomials)[0][:, 1 : len(np.unique(x))]
        contrasts[:, variable, : basis.shape[1]] = basis
    flat = contrasts.reshape(len(survey), -1)
    dependence = ((flat.T @ flat) ** 2).reshape(dimension, _CONTRASTS, dimension, -1).sum(axis=(1, 3))
    distances = 1 / (1 + dependence[np.triu_indices(dimension, 1)])
    merges = scipy.cluster.hierarchy.linkage(distances, "single")[:, :2].astype(int).tolist()
    variables = [*range(dimension), *[None] * len(merges)]
    return DimensionTree.from_children([*[()] * dimension, *merges], variables, len(variables) - 1)[0]
