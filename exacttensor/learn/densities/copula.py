"""A start for strongly correlated variables: the root of a histogram of their Gaussian copula.

Grown from rank one, a function reaches a narrow ridge through many changes of sign, and keeps lobes far
from the data. This one is positive and on the ridge from the first.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from exacttensor.learn.densities.axes import Axis
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_DRAWS = 20_000
_STRONG = 0.8
"""The share of a variable's variance that the others must explain."""
_STATES = 20


def uniform_scores(x: np.ndarray) -> np.ndarray:
    """Return the values' ranks, scaled into (0, 1); ties share theirs."""
    ordered = np.sort(x)
    return (np.searchsorted(ordered, x) + np.searchsorted(ordered, x, side="right")) / (2 * len(x))


def normal_correlation(points: np.ndarray) -> np.ndarray:
    """Return the correlations of the variables' normal scores, shrunk by what the rows cannot tell."""
    scores = ndtri(np.column_stack([uniform_scores(x) for x in points[:: 1 + len(points) // _DRAWS].T]))
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-9)
    correlation = scores.T @ scores * (1 - max(points.shape[1] / (points.shape[1] + len(scores)) / 2, 1e-3))
    np.fill_diagonal(correlation, 1)
    return correlation


def narrowing(correlation: np.ndarray) -> np.ndarray:
    """Return how much narrower than its marginal each variable's Hermite functions should be.

    By Mehler's formula that is (1 − R²)^(−1/4), if the others explain a share R². It is 1 for a weak link.
    """
    precisions = np.linalg.inv(correlation).diagonal()
    return np.where(precisions > 1 / (1 - _STRONG), precisions**0.25, 1)


def copula_start(
    axes: Sequence[Axis],
    points: np.ndarray,
    tree: DimensionTree,
    sizes: Sequence[int],
    rng: np.random.Generator,
) -> TreeTensor | None:
    """Return the start, or None if no correlation is strong or the tree is not binary.

    Each node's channels are cells of what its variables predict about all the others, and its core holds
    the root of the chances of its children's cells, given its own.
    """
    correlation = normal_correlation(points)
    if narrowing(correlation).max() == 1 or max(map(len, tree.children)) > 2:
        return None
    draws = rng.multivariate_normal(np.zeros(len(axes)), correlation, _DRAWS, method="cholesky")
    below: list[list[int]] = []
    cells: list[np.ndarray] = []
    cores = []
    for children, variable in zip(tree.children, tree.variable, strict=True):
        below.append([variable] if variable is not None else [j for child in children for j in below[child]])
        cells.append(_cells(draws, correlation, below[-1], rng))
        counts = np.bincount(cells[-1])
        if variable is None:
            core = np.zeros([cells[node].max() + 1 for node in (*children, -1)])
            np.add.at(core, tuple(cells[node] for node in (*children, -1)), 1)
            cores.append(np.sqrt(core / counts))
        else:
            x = np.sort(axes[variable].draw_background(_DRAWS, rng))
            members = np.eye(len(counts))[cells[-1][np.argsort(draws[:, variable])]]
            cores.append(axes[variable].features(x, sizes[variable])[0] @ members / np.sqrt(counts * _DRAWS))
    return TreeTensor(tree, cores).normalised()


def _cells(
    draws: np.ndarray, correlation: np.ndarray, inside: list[int], rng: np.random.Generator
) -> np.ndarray:
    """Return each draw's cell, 0, 1, …, among the canonical variates of `inside` with the other variables."""
    from sklearn.cluster import kmeans_plusplus

    outside = [j for j in range(len(correlation)) if j not in inside]
    white, other = (np.linalg.inv(np.linalg.cholesky(correlation[j][:, j])) for j in (inside, outside))
    directions, links, _ = np.linalg.svd(white @ correlation[inside][:, outside] @ other.T, False)
    signals = links / np.sqrt(1 - links**2)
    count = round(min(np.prod(1 + 3 * signals), _STATES))
    if count == 1:
        return np.zeros(len(draws), int)
    variates = draws[:, inside] @ (white.T @ directions * signals)[:, :4]
    centres, _ = kmeans_plusplus(variates[:2000], count, random_state=int(rng.integers(2**31)))
    distances = (centres**2).sum(axis=1) - 2 * variates @ centres.T
    return np.unique(distances.argmin(axis=1), return_inverse=True)[1]
