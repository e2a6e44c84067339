"""Reading the points at which a function of several variables is evaluated, and its bases' values there."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError, MismatchError

Result = TypeVar("Result")

_BATCH = 1024
"""Variables with one basis are evaluated together, up to this many points in all."""


def by_runs(function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """Map a function over one item per variable, calling it once for each run of equal items."""
    results: list[Result] = []
    for item, run in groupby(items):
        results += [function(item)] * len(list(run))
    return results


def basis_values(
    bases: Sequence[Basis], rows: Array, arithmetic: Arithmetic, order: int = 0
) -> Callable[[int], Array]:
    """Return the function from a variable to a derivative of its basis at (n, d) points, of shape (n, size).

    Variables may come in any order; each one's values are kept until they have been asked for.
    """
    count, ready = len(rows), {}
    width = max(_BATCH // max(count, 1), 1)
    batches: list[range] = []
    for _, run in groupby(bases):
        stop = len(batches) + len(list(run))
        for start in range(len(batches), stop, width):
            batch = range(start, min(start + width, stop))
            batches += [batch] * len(batch)

    def values(variable: int) -> Array:
        if variable not in ready:
            batch = batches[variable]
            table = bases[variable].evaluate_in(
                rows[:, batch.start : batch.stop].ravel("F"), arithmetic, order
            )
            for place, other in enumerate(batch):
                ready[other] = table[place * count : (place + 1) * count]
        return ready.pop(variable)

    return values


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
        starts, ends = np.array(by_runs(_ends, domains)).T
        if floats.min() < starts.max() or floats.max() > ends.min():
            for row, variable in np.argwhere((floats < starts) | (floats > ends))[:1]:
                raise InputError(
                    f"point {row} has x[{variable}] = {floats[row, variable]}, outside {domains[variable]}; "
                    "pass extrapolate=True to continue the basis functions there"
                )
    return rows, array.shape[:-1]
