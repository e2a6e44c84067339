"""What a fit does between the few values that a column takes in a grid or a factorial design.

Held-out rows share those values with the fitted ones, so they cannot see a polynomial swing between them.
"""

from dataclasses import dataclass, replace

import numpy as np

from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Interval
from exacttensor.learn.inputs.categories import MOST_LEVELS, Categories
from exacttensor.learn.inputs.families import piecewise
from exacttensor.learn.inputs.features import Column
from exacttensor.tensors.tree_tensor import TreeTensor

_TIGHT, _EMPTY = 2, 0.6
"""A gap between clusters is so many times the four gaps beside it; all such take this share of the range."""
_VISIBLE = 0.01
_POINTS = 500


@dataclass(frozen=True)
class BasisChange:
    """A basis in one variable, and in the columns of `change` the coefficients of a fit's features."""

    basis: Basis
    change: np.ndarray
    untested: float = 0.0
    """An estimate of the error between the levels, in the units of the model."""


def expanded(
    tensor: TreeTensor, j: int, column: Column | Categories, x: np.ndarray, exact: bool, nominal: bool
) -> BasisChange:
    """Return variable j's features or, if they swing, monotone cubics through their values at the levels.

    They swing if they are twice as far from the cubics as those are from straight lines. The model has unit
    variance; an `exact` one that leaves two levels to spare has found the formula.
    """
    size, plain = tensor.shape[j], BasisChange(*column.expansion(tensor.shape[j]))
    if nominal or size < 3 or (isinstance(column, Column) and not column.is_default):
        return plain
    domain = column.domain if isinstance(column, Column) else Interval(*column.levels[[0, -1]].tolist())
    ends = float(domain.start), float(domain.end)
    levels, count = _levels(x.clip(*ends))
    if count < 3 or (exact and size < count - 1):
        return plain
    from scipy.interpolate import PchipInterpolator

    # The cubics are not linear in the values, so the main function of x is kept apart from the lesser ones.
    centred = tensor.orthogonalised(tensor.tree.leaf[j])
    core = np.ldexp(centred.cores[tensor.tree.leaf[j]], centred.exponent).reshape(size, -1)
    directions = np.linalg.svd(core)[0]
    weights = np.linalg.norm(directions.T @ core, axis=1)
    places, values = (levels - levels[0]) / np.ptp(levels), column.features(levels, size) @ directions
    cubics, grid = PchipInterpolator(places, values), np.linspace(0, 1, _POINTS)

    def distance(others: np.ndarray) -> float:
        return float(np.linalg.norm((others - cubics(grid)) * weights) / _POINTS**0.5)

    def features(points: np.ndarray) -> np.ndarray:
        return cubics(((points - levels[0]) / np.ptp(levels)).clip(0, 1)) @ directions.T

    bend = distance(np.column_stack([np.interp(grid, places, one) for one in values.T]))
    if isinstance(column, Categories):
        if not _measured(places, values * weights):
            return plain
    else:
        swing = distance(column.features(levels[0] + grid * np.ptp(levels), size) @ directions)
        if swing <= max(2 * bend, _VISIBLE):
            # With a level to spare the rows test the polynomial; its last terms also limit what it may lack.
            return replace(
                plain, untested=min(swing, float(np.linalg.norm(core[count - 2 :]))) * (size >= count)
            )
    return BasisChange(*piecewise(features, domain, _distinct(np.append(levels, ends)), 4), bend)


def _levels(x: np.ndarray) -> tuple[np.ndarray, int]:
    """Return values at which the rows pin the model down, and the number of levels; 0 if there are none.

    Levels are values that repeat or, where settings were logged as measured, tight clusters far apart.
    """
    values, x = _distinct(x), np.sort(x)
    if len(values) <= min(len(x) / 2, MOST_LEVELS):
        return values, len(values)
    gaps = np.diff(x)[2:-2]
    breaks = 2 + np.flatnonzero(gaps > _TIGHT * (x[5:] - x[:-5] - gaps))
    if len(breaks) >= MOST_LEVELS or np.sum(x[breaks + 1] - x[breaks]) <= _EMPTY * np.ptp(x):
        return values, 0
    spread = np.linspace(0, len(x) - 1, MOST_LEVELS // 2).astype(int)
    return _distinct(x[np.concatenate([breaks, breaks + 1, spread])]), len(breaks) + 1


def _distinct(x: np.ndarray) -> np.ndarray:
    """Return the sorted values, with one for those that differ by rounding, such as 0.1 + 0.2 and 0.3."""
    values = np.unique(x)
    least = max(1e-9 * np.ptp(values), 1e-13 * np.abs(values).max())
    return values[np.diff(values, prepend=-np.inf) > least]


def _measured(levels: np.ndarray, values: np.ndarray) -> bool:
    """Say whether supposed codes are a series such as 1, 10, 100: spaced unevenly, with values in order.

    For values in no order, the squares of the steps sum to twice those of the deviations (von Neumann).
    """
    gaps, steps = np.diff(levels), np.diff(values, axis=0)
    return bool(
        gaps.max() > 3 * gaps.min() and np.sum(steps**2) < np.sum((values - values.mean(axis=0)) ** 2)
    )
