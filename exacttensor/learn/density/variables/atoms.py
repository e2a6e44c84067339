"""Atoms: values, such as no rain or a detection limit, that a continuous variable takes with a positive chance."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from exacttensor.learn.density.variables.axes import Axis
from exacttensor.learn.inputs.sampling import FEW_ROWS, SURVEYED_ROWS
from exacttensor.learn.inputs.transforms import mid_ranks
from exacttensor.tensors.tree import DimensionTree

_LEAST_SHARE = 0.01
_OTHER_VALUES = 5


def find_atoms(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return those of the ascending `levels` that have far more rows than rounding would give them."""
    if len(levels) <= _OTHER_VALUES:
        return levels[:0]
    # The third highest count within: two atoms may stand out, but three heaps of like size are rounding.
    usual = np.partition(counts[1:-1], -3)[-3]
    found = (counts > 4 * (usual + np.sqrt(usual - 1))) & (counts >= _LEAST_SHARE * counts.sum())
    # Censoring shows at an end, even below the counts of the bulk.
    next_ones = np.array([counts[1:4].max(), counts[-4:-1].max()])
    found[[0, -1]] |= counts[[0, -1]] > 3 * next_ones + 8 * np.sqrt(next_ones)
    return levels[found & (len(levels) - found.sum() >= _OTHER_VALUES)]


def fill(
    points: np.ndarray, gaps: Mapping[int, np.ndarray], axes: Sequence[Axis], rng: np.random.Generator
) -> None:
    """Overwrite the rows `gaps[column]` with likely values, by regressions of normal scores.

    Any filling is integrated out again. But one that ignored the other columns would cost a mixture a component
    for each pattern of atoms, and copies of real values would be learned by heart. The flags are the last columns.
    """
    scores = np.zeros(points.shape)
    for column, x in enumerate(points.T):
        real = ~gaps.get(column, np.zeros(len(x), bool))
        scores[real, column] = scipy.special.ndtri(mid_ranks(x[real], x[real]))
    for flag, (column, rows) in enumerate(gaps.items(), len(axes) - len(gaps)):
        seen = scores[rng.permutation(np.flatnonzero(~rows))[:FEW_ROWS]]
        y, centre = seen[:, column].copy(), seen.mean(axis=0)
        seen -= centre
        seen[:, [column, flag]] = 0
        slopes, noise = _regression(seen, y)
        scores[rows, column] = rng.normal((scores @ slopes)[rows] - centre @ slopes, noise)
        draws = axes[column].draw(axes[column].marginal[:, None], np.ones((SURVEYED_ROWS, 1)), rng)
        points[rows, column] = np.quantile(draws, scipy.special.ndtr(scores[rows, column]))


def _regression(rows: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a ridge regression's slopes, and the deviation of its leave-one-out errors."""
    solved = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T)
    return solved @ y, float(np.std((y - rows @ (solved @ y)) / (1 - np.einsum("nj,jn->n", rows, solved))))


def with_flags(tree: DimensionTree, columns: Sequence[int]) -> DimensionTree:
    """Return the tree with a flag beside the leaf of each of these columns."""
    children, variables = list(tree.children), list(tree.variable)
    for flag, column in enumerate(columns, tree.dimension):
        children[tree.leaf[column]], variables[tree.leaf[column]] = (len(children), len(children) + 1), None
        children += [(), ()]
        variables += [column, flag]
    return DimensionTree.from_children(children, variables, tree.root)[0]
