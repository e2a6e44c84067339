"""A first tree tensor for a regression: the posterior mean of a few rows, compressed to low ranks."""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.learn.inputs.sampling import BLOCK_ENTRIES
from exacttensor.learn.regression.prior import Prior
from exacttensor.learn.regression.ridge_solver import design
from exacttensor.tensors.cores.ranks import choose_rank
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_SLICES = 60


def posterior_mean(
    features: Sequence[np.ndarray],
    targets: np.ndarray,
    prior: Prior,
    tree: DimensionTree,
    max_rank: int,
    share: float = 1.0,
) -> TreeTensor:
    """Return the mean of the prior given n rows, with the ranks that exceed a `share` of its uncertainty.

    That mean is a constant plus a sum of n products, one a row. From the leaves up, each node keeps the
    principal components of its slices through some of the rows. Cost O(n³ + d n² b).
    """
    count = len(targets)
    slices = min(_SLICES, BLOCK_ENTRIES // (count * len(features)))
    factors = [f * variances[: f.shape[1]] for f, variances in zip(features, prior.variances, strict=True)]
    kernel = prior.covariance(features)
    weights = np.append(
        prior.amplitude * np.linalg.solve(kernel, prior.centred(features, targets)), prior.mean
    )
    factors = [np.vstack([factor, np.eye(1, factor.shape[1])]) for factor in factors]

    # For each term and slice, the product of the factors below a node, and then of all the others.
    below: list[np.ndarray] = []
    for children, variable in zip(tree.children, tree.variable, strict=True):
        own = [] if variable is None else [factors[variable] @ features[variable][:slices].T]
        below.append(reduce(np.multiply, own + [below[child] for child in children]))
    above = {tree.root: weights[:, None]}
    for node in reversed(range(tree.root)):
        siblings = [below[other] for other in tree.children[tree.parent[node]] if other != node]
        above[node] = reduce(np.multiply, siblings, above[tree.parent[node]])

    cores, terms = [], dict[int, np.ndarray]()
    for node, (children, variable) in enumerate(zip(tree.children, tree.variable, strict=True)):
        parts = [terms.pop(child) for child in children] or [factors[variable or 0]]
        check_entries(count * prod(part.shape[1] for part in parts), FLOAT64, "the design of a core")
        joined = design(parts)
        frame = joined.T @ above[node] / np.sqrt(above[node].shape[1])
        if node != tree.root:
            vectors, spectrum, _ = FLOAT64.svd(frame)
            frame = vectors[:, : choose_rank(spectrum, share * np.sqrt(prior.noise / count), max_rank)]
        terms[node] = joined @ frame
        cores.append(frame.reshape(*(part.shape[1] for part in parts), -1))
    return TreeTensor(tree, cores).truncate(0)
