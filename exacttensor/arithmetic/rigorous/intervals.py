"""Proved ranges of an expression in x over intervals, which may be infinite.

Plain interval arithmetic is sharpened by the mean-value form, and beside poles and at infinity by the forms of
`asymptotics`. Each is an enclosure, so their intersection is one.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import inf
from typing import Protocol

import numpy as np
import sympy

from exacttensor.arithmetic.interface import Array
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.asymptotics import Dominant, S, U, dominant
from exacttensor.arithmetic.rigorous.expressions import CHOICES
from exacttensor.arithmetic.rigorous.expressions import VARIABLE as X
from exacttensor.arithmetic.rigorous.functions import SWITCHES, TABLE, Row
from exacttensor.arithmetic.rigorous.interval_arithmetic import (
    BITS,
    Intervals,
    Range,
    hull,
    increasing,
    join,
    meet,
    plus,
    polynomial_form,
    power,
    times,
)
from exacttensor.arithmetic.rigorous.zeros import critical_parts, likely_zeros

__all__ = [
    *("Domain", "Range", "at_infinity", "covering_cells", "extent", "growth", "hull"),
    *("plus", "power", "range_beside", "ranges", "tail_sizes", "times"),
]

NEAR = 0.25
"""The distance from a point, or the inverse of that from 0, within which the asymptotic forms are used."""

_FAR = 2.0**70
_MOST_CHOICES = 6
_MOST_POLES = 64


class Domain(Hashable, Protocol):
    """An interval with exact ends."""

    @property
    def start(self) -> sympy.Expr: ...

    @property
    def end(self) -> sympy.Expr: ...


@contextmanager
def _evaluating() -> Iterator[None]:
    with np.errstate(all="ignore"), precision(BITS):
        yield


def ranges(expression: sympy.Expr, starts: Array, ends: Array) -> Range:
    """Return (lows, highs) with lows[i] ≤ expression ≤ highs[i] almost everywhere on [starts[i], ends[i]].

    A bound that cannot be found is infinite.
    """
    cells = np.array(starts, dtype=float), np.array(ends, dtype=float)  # copies: x returns them as they are
    with _evaluating():
        result = _WithSlopes({X: cells}).of(expression)
        for point in _singular_points(expression, cells, result):
            result = _sharpened(expression, cells, result, point)
    return result


def range_beside(
    expression: sympy.Expr, point: sympy.Expr, side: int, length: float, exponent: sympy.Expr | int = 0
) -> tuple[float, float]:
    """Return proved bounds on tᵉˣᵖᵒⁿᵉⁿᵗ · expression(point + side·t) for 0 < t < length."""
    with _evaluating():
        near = np.zeros(1), np.array([min(length, NEAR)])
        result = _whole_beside(expression, point, side, near, exponent)
        if length > NEAR:
            far = np.array([NEAR]), np.array([length])
            rest = times(ranges(expression, *_place(point, side, far)), Intervals({U: far}).of(U**exponent))
            result = join(result, rest)
    return float(result[0][0]), float(result[1][0])


def growth(
    expression: sympy.Expr, point: sympy.Expr, side: int, starts: Array, exponent: int | None = None
) -> tuple[Array, Array]:
    """Return (C, β) with a bound C[i] · exp(β[i] · t) for t ≥ starts[i] ≥ 4. Either may be infinite.

    Without an exponent, the point is ±oo and the bound is on |expression| at |x| = t. With one, it is on
    |expression| · uᵉˣᵖᵒⁿᵉⁿᵗ at the distance u = exp(−t) from the point, or at |x| = exp(t) if that is ±oo.
    """
    with _evaluating():
        beyond = starts, np.full(len(starts), inf)
        logarithms = increasing("log", beyond) if exponent is None else beyond
        near = increasing("exp", (-logarithms[1], -logarithms[0]))

        def bound(part: Callable[[Dominant], sympy.Expr]) -> Range:
            def of(form: Dominant) -> Range:
                return _Real({U: near, S: logarithms}).of(part(form.times_power(exponent or 0)))

            return _beside(expression, point, side, near, of)

        low, high = bound(Dominant.bounded_part)
        size, rate = np.maximum(-low, high), bound(lambda form: form.rate(exponent is None))[1]
        if exponent is not None or np.isfinite([size, rate]).all():
            return size, rate
        is_found, plain = (size < inf) & (rate < inf), tail_sizes(expression, 1 if point > 0 else -1, starts)
        return np.where(is_found, size, plain), np.where(is_found, rate, 0.0)


def tail_sizes(expression: sympy.Expr, direction: int, starts: Array) -> Array:
    """Return bounds on |expression| for direction · x ≥ starts[i], by plain interval arithmetic."""
    far = np.full(len(starts), inf)
    with _evaluating():
        low, high = _Real({X: (starts, far) if direction > 0 else (-far, -starts)}).of(expression)
    return np.maximum(-low, high)


def covering_cells(domain: Domain) -> Range:
    """Return the starts and ends of about a hundred cells that cover a domain."""
    start, end = hull(domain.start)[0], hull(domain.end)[1]
    if -inf < start and end < inf:
        inner = np.linspace(start, end, 65)
    else:
        steps = 2.0 ** np.arange(-6, 30, 0.25)
        anchor = start if start > -inf else end if end < inf else 0.0
        inner = anchor + np.concatenate([-steps, [0.0], steps])
    nodes = np.unique(np.clip(np.append(inner, [start, end]), start, end))
    return nodes[:-1], nodes[1:]


@lru_cache(maxsize=4096)
def extent(expression: sympy.Expr, domain: Domain) -> tuple[float, float]:
    """Return a proved lower and upper bound of an expression over a whole domain."""
    lows, highs = ranges(expression, *covering_cells(domain))
    return float(lows.min()), float(highs.max())


@lru_cache(maxsize=4096)
def at_infinity(expression: sympy.Expr, domain: Domain) -> list[tuple[float, float]]:
    """Return proved bounds on the lower and upper limit of an expression at each infinite end."""
    tails = [(-inf, -_FAR)] * (domain.start == -sympy.oo) + [(_FAR, inf)] * (domain.end == sympy.oo)
    if not tails:
        return []
    lows, highs = ranges(expression, *np.array(tails).T)
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def _plain(expression: sympy.Expr, cells: Range) -> Range:
    return Intervals({X: cells}).of(expression)


class _WithSlopes(Intervals):
    """Sharpens each smooth sum whose terms may cancel."""

    def evaluated(self, node: sympy.Expr) -> Range:
        value = super().evaluated(node)
        if node.is_Add and (found := _slope_and_poles(node)):
            return meet(value, _mean_value(node, *found, self.plain()))
        return value


def _mean_value(
    expression: sympy.Expr, slope: sympy.Expr, poles: list[sympy.Expr], plain: Intervals
) -> Range:
    """Return the value at the middle plus the slope times the distance, where the expression is continuous."""
    cells = plain.symbols[X]
    middle = np.clip(np.nan_to_num((cells[0] + cells[1]) / 2, posinf=0, neginf=0), *cells)
    change = times(plain.of(slope), plus(cells, (-middle, -middle)))
    low, high = plus(_plain(expression, (middle, middle)), change)
    # A pole can cancel in the slope and leave a jump in the values, as in atan(tan x).
    smooth = np.isfinite([*change, *(end for pole in poles for end in plain.of(pole))]).all(axis=0)
    return np.where(smooth, low, -inf), np.where(smooth, high, inf)


@lru_cache(maxsize=1024)
def _slope_and_poles(expression: sympy.Expr) -> tuple[sympy.Expr, list[sympy.Expr]] | None:
    """Return the derivative of a smooth expression in which x recurs, and the parts that may be infinite."""
    if expression.has(*SWITCHES) or expression.count(X) < 2 or polynomial_form(expression):
        return None
    poles = [f for f in expression.atoms(sympy.Function) if not TABLE.get(type(f).__name__, Row()).regular]
    poles += [1 / f.args[0] for f in expression.atoms(sympy.acot)]  # which is bounded, and jumps at 0
    poles += [part for part in expression.atoms(sympy.Pow) if not part.exp.is_positive]
    return expression.diff(X), poles


def _singular_points(expression: sympy.Expr, cells: Range, found: Range) -> list[sympy.Expr]:
    """Return the points to which cells with no finite range may owe that."""
    unsettled = ~np.isfinite(found).all(axis=0)
    if not unsettled.any() or expression.count(X) < 2:
        return []
    starts, ends = cells[0][unsettled], cells[1][unsettled]
    points = [sympy.oo] * bool(ends.max() > 1 / NEAR) + [-sympy.oo] * bool(starts.min() < -1 / NEAR)
    zeros: dict[sympy.Expr, None] = {}
    for part in critical_parts(expression):
        low, high = _plain(part, (starts, ends))
        vanishes = (low <= 0) & (high >= 0)
        nodes = np.concatenate([starts[vanishes], ends[vanishes]])
        if len(nodes := nodes[np.isfinite(nodes)]):
            zeros |= dict.fromkeys(likely_zeros(part, *map(sympy.Rational, (nodes.min(), nodes.max()))))
    beside = [z for z in zeros if ((starts <= hull(z)[1] + NEAR) & (hull(z)[0] - NEAR <= ends)).any()]
    return points + beside[:_MOST_POLES]


def _sharpened(expression: sympy.Expr, cells: Range, result: Range, point: sympy.Expr) -> Range:
    """Cut each cell into its parts near a point and away from it, and bound each part in its own way."""
    if point.is_finite:
        low, high = hull(point)
        before, after = np.nextafter(high - NEAR, inf), np.nextafter(low + NEAR, -inf)
    else:
        before, after = sorted((float(point), np.copysign(1 / NEAR, float(point))))
    is_wanted = ~np.isfinite(result).all(axis=0) | (cells[0] < cells[1]) & bool(point.is_finite)
    chosen = (cells[0] < after) & (cells[1] > before) & is_wanted
    starts, ends = cells[0][chosen], cells[1][chosen]
    total = np.full(len(starts), inf), np.full(len(starts), -inf)
    for part in ((starts, np.minimum(ends, before)), (np.maximum(starts, after), ends)):
        total = join(total, _plain(expression, part), part[0] < part[1])
    near = np.maximum(starts, before), np.minimum(ends, after)
    if point.is_finite:
        offsets = plus(near, (-high, -low))
        sides = {1: offsets, -1: (-offsets[1], -offsets[0])}
    else:
        inverses = power(near, -1)
        sides = {1: inverses if point > 0 else (-inverses[1], -inverses[0])}
    for side, (least, most) in sides.items():
        if (is_there := (most > 0) | (least == 0) & (starts == ends)).any():
            distances = np.maximum(least, 0), np.maximum(most, 0)
            total = join(total, _whole_beside(expression, point, side, distances), is_there)
    lows, highs = result[0].copy(), result[1].copy()
    lows[chosen], highs[chosen] = meet(total, (lows[chosen], highs[chosen]))
    return lows, highs


def _place(point: sympy.Expr, side: int, distances: Range) -> Range:
    """Return the range of x at the given values of u."""
    if not point.is_finite:
        side, distances, point = (1 if point > 0 else -1), power(distances, -1), sympy.S.Zero
    return plus(distances if side > 0 else (-distances[1], -distances[0]), hull(point))


def _at_distances(distances: Range) -> Intervals:
    low, high = increasing("log", distances)
    return Intervals({U: distances, S: (-high, -low)})


def _whole_beside(
    expression: sympy.Expr, point: sympy.Expr, side: int, distances: Range, exponent: sympy.Expr | int = 0
) -> Range:
    values = _at_distances(distances)
    return _beside(
        expression, point, side, distances, lambda form: values.of(form.times_power(exponent).written())
    )


def _beside(
    expression: sympy.Expr,
    point: sympy.Expr,
    side: int,
    distances: Range,
    of: Callable[[Dominant], Range],
    depth: int = 0,
) -> Range:
    """Return the range that `of` finds in the dominant form, over each formula that the expression may take."""
    result = np.full_like(distances[0], inf), np.full_like(distances[0], -inf)
    try:
        choice = next(
            (node for node in sympy.preorder_traversal(expression) if isinstance(node, CHOICES)), None
        )
        if choice is None or depth == _MOST_CHOICES:
            return of(dominant(expression, point, side))
        for branch, taken in _Beside(point, side, distances).branches(choice):
            if np.any(taken):
                case = expression.xreplace({choice: branch})
                result = join(result, _beside(case, point, side, distances, of, depth + 1), taken)
        return result
    except (ValueError, TypeError):  # a formula that is not real here, as sympy or `dominant` says
        return np.full_like(distances[0], -inf), np.full_like(distances[0], inf)


class _Real(Intervals):
    """Gives no bound where a root or a logarithm may not be real."""

    def evaluated(self, node: sympy.Expr) -> Range:
        value = super().evaluated(node)
        if node.func is sympy.log or (node.is_Pow and not node.exp.is_Integer):
            return join(value, self.unknown(node), self.of(node.args[0])[0] < 0)
        return value


class _Beside(Intervals):
    """Decides conditions on one side of a point, which x never reaches. Its values only have the right sign."""

    def __init__(self, point: sympy.Expr, side: int, distances: Range) -> None:
        super().__init__({X: _place(point, side, distances)})
        self.point, self.side, self.distances = point, side, distances

    def evaluated(self, node: sympy.Expr) -> Range:
        plain = Intervals(self.symbols).of(node)
        if node.has(*CHOICES) or not node.has(X):
            return plain
        values = _at_distances(self.distances)
        low, high = _beside(
            node, self.point, self.side, self.distances, lambda form: values.of(form.bounded_part())
        )
        # The dominant factor is positive, so the rest has the sign of the whole.
        has_sign = (low > 0) | (high < 0)
        return np.where(has_sign, low, plain[0]), np.where(has_sign, high, plain[1])
