"""A regression's rows, with their weights and replicates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.checks import row_weights
from exacttensor.errors import LimitError
from exacttensor.learn.inputs.features import MAX_VALUE
from exacttensor.learn.inputs.sampling import copy_groups

_LIGHTEST = 1e-30


@dataclass(frozen=True)
class Sample:
    """Rows, their values, the square roots of their weights, and flags for those to be fitted."""

    X: np.ndarray
    y: np.ndarray
    roots: np.ndarray
    kept: np.ndarray
    groups: np.ndarray | None = None
    """For each row, the number of its group of replicates; None if every row stands alone."""

    def merged(self) -> tuple["Sample", np.ndarray]:
        """Return one row for each group, with the mean and total weight of its kept rows, and each row's place."""
        if (groups := self.groups) is None:
            return self, np.arange(len(self.y))
        kept = np.bincount(groups, self.kept) > 0
        weights = self.roots**2 * (self.kept | ~kept[groups])
        totals = np.bincount(groups, weights)
        X, y = np.empty((len(kept), self.X.shape[1])), np.empty(len(kept))
        order = np.argsort(self.kept, kind="stable")  # a kept row comes last, and equal values stay exact
        X[groups], y[groups[order]] = self.X, self.y[order]
        y += np.bincount(groups, weights / totals[groups] * (self.y - y[groups]))
        return Sample(X, y, np.sqrt(_capped(totals)), kept), groups


def _replicates(X: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Number the groups of replicates. In a design of two levels they stay apart: only they show the noise."""
    if (groups := copy_groups(X)) is None or any(len(np.unique(x)) > 2 for x in X.T):
        return groups
    return groups if len(np.unique(np.c_[groups, y], axis=0)) == groups.max() + 1 else None


def _capped(weights: np.ndarray) -> np.ndarray:
    """Cut the largest weights: a few rows that outweigh all others would alone judge every model."""
    weights = np.minimum(weights, 100 * np.sort(weights)[-10:][0])
    return weights / weights.max()


def weighted_rows(X: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None) -> tuple[Sample, np.ndarray]:
    """Return the rows whose weight is not zero, and their numbers."""
    if max(np.abs(X).max(), np.abs(y).max()) > MAX_VALUE:
        raise LimitError(f"a value in X or y is at most {MAX_VALUE:g} in size")
    weights = row_weights(sample_weight, len(y))
    used = np.flatnonzero(weights > _LIGHTEST * weights.max())
    if len(used) < len(y):
        X, y, weights = X[used], y[used], weights[used]
    return Sample(
        X, y, np.sqrt(_capped(weights / weights.max())), np.ones(len(y), bool), _replicates(X, y)
    ), used


def one_at_a_time(X: np.ndarray) -> bool:
    """Say whether several columns vary, but never two of them in one row."""
    moved = np.zeros(len(X), int)
    varying = 0
    for x in X.T:
        values, counts = np.unique(x, return_counts=True)
        moved += x != values[counts.argmax()]
        varying += len(values) > 1
        if moved.max() > 1:
            return False
    return varying > 1
