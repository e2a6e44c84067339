"""Columns whose values are the levels of a category: one indicator each, and no order among them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from exacttensor.bases.basis import Basis
from exacttensor.bases.families.indicator import Indicator
from exacttensor.learn.inputs.columns import ROWS_PER_LEVEL

MOST_LEVELS = 100
"""A column of numbers with more distinct values is neither a grid nor codes."""
_LEAST_EFFECT = 1e-3


@dataclass(frozen=True)
class Categories:
    """A column's ascending levels, with the interface of `Column`.

    The features are the constant and contrasts, orthonormal over the levels. Equal variances for the
    contrasts then treat all levels alike, and draw the rare ones towards the average.
    """

    levels: np.ndarray

    largest_start: ClassVar[None] = None

    @property
    def sizes(self) -> list[int]:
        return [len(self.levels)]

    @property
    def detail(self) -> np.ndarray:
        return np.zeros(len(self.levels) - 1, int)

    def _contrasts(self) -> np.ndarray:
        from scipy.linalg import helmert

        return helmert(len(self.levels), full=True).T * np.sqrt(len(self.levels))

    def features(self, values: np.ndarray, size: int) -> np.ndarray:
        """Return the (n, size) features, in Fortran order."""
        return self._contrasts().T[:size].take(np.searchsorted(self.levels, values), axis=1).T

    def expansion(self, size: int) -> tuple[Basis, np.ndarray]:
        """Return the indicators, and in its columns the coefficients of the features."""
        return Indicator(size, levels=self.levels.tolist()), self._contrasts()


def as_codes(values: np.ndarray, errors: np.ndarray) -> Categories | None:
    """Return a column of repeated whole numbers as categories, if a fit's errors still differ among them.

    The errors are of targets of unit variance. With m levels and no effect, the sum of squares between
    levels over the variance within them is about χ² with m − 1 degrees of freedom.
    """
    if (values != values.round()).any():
        return None
    levels, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    if not 2 < len(levels) <= min(len(values) / ROWS_PER_LEVEL, MOST_LEVELS):
        return None
    means = np.bincount(index, errors) / counts
    between, within = counts @ (means - errors.mean()) ** 2, np.var(errors - means[index])
    chance = within * (len(levels) + 2 * np.sqrt(2 * len(levels)))
    return Categories(levels) if between > max(chance, _LEAST_EFFECT * len(values)) else None
