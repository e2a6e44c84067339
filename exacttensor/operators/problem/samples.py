"""The values and signs of a problem's coefficients inside their domains."""

from functools import lru_cache

import numpy as np
import sympy

from exacttensor.arithmetic import Array
from exacttensor.arithmetic.rigorous.intervals import ranges
from exacttensor.bases.interval import Interval, Levels
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X
from exacttensor.operators.factors import at_level

_HALVINGS, _MOST_CELLS = 30, 256


@lru_cache(maxsize=256)
def sample_points(domain: Interval) -> Array:
    """Return ascending points inside a domain: even ones, and ever further ones towards an infinite end."""
    if isinstance(domain, Levels):
        return np.arange(len(domain.points), dtype=float)
    start, end = float(domain.start), float(domain.end)
    steps = 2.0 ** np.arange(-8, 4.25, 0.25)
    if domain.bounded:
        points = np.append(np.linspace(start, end, 65), 0.0)
    else:
        anchor = start if domain.start.is_finite else end if domain.end.is_finite else 0.0
        points = np.concatenate([anchor - steps, anchor + steps, [0.0]])
    return np.unique(points[(start < points) & (points < end)])


def values_at(function: sympy.Expr, points: Array) -> Array:
    """Return an expression in X at float64 points; NaN where it is undefined."""
    if function.is_number:
        return np.full(points.shape, float(function))
    with np.errstate(all="ignore"):
        return np.broadcast_to(_compiled(function)(points), points.shape).astype(float)


@lru_cache(maxsize=1024)
def _compiled(function: sympy.Expr) -> np.ufunc:
    return sympy.lambdify(
        X, function.n(17), ["scipy", "numpy"] if function.has(sympy.erf, sympy.erfc) else "numpy"
    )


@lru_cache(maxsize=1024)
def negative_point(function: sympy.Expr, domain: Interval) -> float | None:
    """Return a point near which a function is negative, or zero on a whole interval; None if none is found.

    Cells that interval arithmetic cannot prove non-negative are halved, so a narrow dip is not missed.
    """
    if isinstance(domain, Levels):
        levels = range(len(domain.points))
        return next((a for a in levels if compare(at_level(function, a), sympy.S.Zero) <= 0), None)
    nodes = np.array([float(domain.start), *sample_points(domain), float(domain.end)])
    starts, ends = nodes[:-1], nodes[1:]
    for _ in range(_HALVINGS):
        lows, highs = ranges(function, starts, ends)
        if (highs <= 0).any():
            cell = np.argmax(highs <= 0)
            return float(np.clip(0.0, starts[cell], ends[cell]))
        undecided = np.argsort(lows)[: min((lows < 0).sum(), _MOST_CELLS)]
        if not len(undecided):
            break
        starts, ends = starts[undecided], ends[undecided]
        nearest = np.clip(0.0, starts, ends)
        reach = 1 + 2 * abs(nearest)  # so that an infinite cell is cut at a finite point
        middles = np.clip((starts + ends) / 2, nearest - reach, nearest + reach)
        starts, ends = np.append(starts, middles), np.append(middles, ends)
    return None
