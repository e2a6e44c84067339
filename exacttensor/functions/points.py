"""Reading the points at which a function of several variables is evaluated."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.indicator import Levels
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError, MismatchError

_SPREADS = 1.5
"""On an unbounded domain, show this many standard deviations of the widest basis function about its mean."""


@lru_cache(maxsize=1024)
def _ends(domain: Interval) -> tuple[float, float]:
    """Return the ends, widened by what rounding in a caller's own grid can add."""
    start, end = float(domain.start), float(domain.end)
    slack = 1e-14 * max((abs(value) for value in (start, end) if np.isfinite(value)), default=0.0)
    return start - slack, end + slack


def read_points(
    points: Any, domains: Sequence[Interval], arithmetic: Arithmetic, extrapolate: bool = False
) -> tuple[Array, tuple[int, ...]]:
    """Return points of shape (…, d) as (n, d) rows in `arithmetic`, and the shape of their batch.

    With one variable, a number or a flat array will do. Points outside `domains` are refused by default.
    """
    dimension = len(domains)
    array = arithmetic.array(points)
    if dimension == 1 and array.ndim < 2:
        array = array[..., None]
    if array.shape[-1:] != (dimension,):
        raise MismatchError(
            f"the function has {dimension} variables, but the points have shape {array.shape}"
        )
    rows = array.reshape(-1, dimension)
    if not extrapolate and len(rows):
        floats = arithmetic.to_float(rows)
        starts, ends = np.array([_ends(domain) for domain in domains]).T
        if floats.min() < starts.max() or floats.max() > ends.min():
            for row, variable in np.argwhere((floats < starts) | (floats > ends))[:1]:
                raise InputError(
                    f"point {row} has x[{variable}] = {floats[row, variable]}, outside {domains[variable]}; "
                    "pass extrapolate=True to continue the basis functions there"
                )
    return rows, array.shape[:-1]


def visible_range(basis: Basis) -> tuple[float, float]:
    """Return the domain, or the part of an unbounded one where the basis functions live."""
    start, end = float(basis.domain.start), float(basis.domain.end)
    if basis.domain.bounded:
        return start, end
    mass, first, second = (basis.moment(power).rounded().diagonal() for power in range(3))
    mean = first / mass
    reach = _SPREADS * np.sqrt(second / mass - mean**2)
    reach += 2 * reach.min()
    lowest, highest = (mean - reach).min(), (mean + reach).max()
    return start if np.isfinite(start) else lowest, end if np.isfinite(end) else highest


def spanning_points(basis: Basis, count: int, limits: Any = None) -> Array:
    """Return `count` even points over `limits` or the visible range; of a finite set, all its points."""
    if isinstance(basis.domain, Levels):
        return np.sort(FLOAT64.array(basis.domain.points))
    start, end = visible_range(basis) if limits is None else limits
    return np.linspace(start, end, count)
