"""Reading the points at which a function of several variables is evaluated."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError, MismatchError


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
