"""The values and signs of a problem's coefficients inside their domains."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic import Array
from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.arithmetic.rigorous.intervals import hull, range_beside, ranges
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.bases.interval import Interval, Levels
from exacttensor.errors import InputError
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X
from exacttensor.operators.factors import at_level

_HALVINGS, _MOST_CELLS = 30, 1024
_MARGIN = 2.0**-6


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


class Doubt(NamedTuple):
    """A point near which a function is not shown to be positive, and whether it is shown not to be."""

    point: float
    is_certain: bool


@lru_cache(maxsize=1024)
def doubt_of_sign(function: sympy.Expr, domain: Interval) -> Doubt | None:
    """Return None if a function is proved to be nowhere negative, and is not seen to vanish on an interval.

    Where interval arithmetic leaves that open, the signs between its exact zeros decide, or else its leading
    powers at the ends.
    """
    if isinstance(domain, Levels):
        levels = range(len(domain.points))
        faults = (a for a in levels if compare(at_level(function, a), sympy.S.Zero) <= 0)
        return next((Doubt(a, True) for a in faults), None)
    start, end = hull(domain.start)[0], hull(domain.end)[1]
    doubt = _bisected(function, domain, start, end)
    if doubt is None or doubt.is_certain:
        return doubt
    with suppress(InputError, TypeError):
        signs = segments(sympy.sign(sympy.factor_terms(function), evaluate=False), domain.start, domain.end)
        points = (np.clip(0.0, float(one.start), float(one.end)) for one in signs if one.weight != 1)
        return next((Doubt(float(point), True) for point in points), None)
    margin = min(_MARGIN, (end - start) / 4)
    start += margin / 2 * _is_positive_beside(function, domain.start, 1, margin)
    end -= margin / 2 * _is_positive_beside(function, domain.end, -1, margin)
    return _bisected(function, domain, start, end)


def _is_positive_beside(function: sympy.Expr, point: sympy.Expr, side: int, length: float) -> bool:
    found = leading_power(function, point, side) if point.is_finite else None
    return found is not None and range_beside(function, point, side, length, -found[0])[0] > 0


def _bisected(function: sympy.Expr, domain: Interval, start: float, end: float) -> Doubt | None:
    """Halve the cells of [start, end] that interval arithmetic cannot prove non-negative."""
    nodes = np.unique(np.clip([start, *sample_points(domain), end], start, end))
    starts, ends, doubt = nodes[:-1], nodes[1:], None
    for halvings in range(_HALVINGS + 1):
        lows, highs = ranges(function, starts, ends)
        nearest = np.clip(0.0, starts, ends)
        if (highs <= 0).any():
            return Doubt(float(nearest[np.argmax(highs <= 0)]), True)
        undecided = np.argsort(lows)[: (lows < 0).sum()]
        if not len(undecided):
            break
        if len(undecided) > _MOST_CELLS or halvings == _HALVINGS:
            doubt, undecided = Doubt(float(nearest[undecided[0]]), False), undecided[:_MOST_CELLS]
        starts, ends, nearest = starts[undecided], ends[undecided], nearest[undecided]
        reach = 1 + 2 * abs(nearest)  # so that an infinite cell is cut at a finite point
        middles = np.clip((starts + ends) / 2, nearest - reach, nearest + reach)
        starts, ends = np.append(starts, middles), np.append(middles, ends)
    return doubt
