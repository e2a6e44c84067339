"""Proved ranges of an expression in X over intervals, which may be infinite.

This is interval arithmetic on float64 ends. Sums and products are rounded outward, and elementary
functions are evaluated in balls, so nothing rests on the accuracy of the platform's libm.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from math import inf, nextafter
from typing import Any, TypeAlias

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.dominant_terms import NOT_SMOOTH, factored_forms, majorants, on_one_side
from exacttensor.bases.interval import Interval
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem, Term

Range: TypeAlias = tuple[Array, Array]

_BALLS = Balls(20)
# For each increasing function: its method on balls, its domain, and bounds on its values.
_INCREASING = {
    sympy.exp: ("exp", (-inf, inf), (0.0, inf)),
    sympy.log: ("log", (0.0, inf), (-inf, inf)),
    sympy.sinh: ("sinh", (-inf, inf), (-inf, inf)),
    sympy.cosh: ("cosh", (0.0, inf), (1.0, inf)),  # of the absolute value
    sympy.tanh: ("tanh", (-inf, inf), (-1.0, 1.0)),
    sympy.asinh: ("asinh", (-inf, inf), (-inf, inf)),
    sympy.acosh: ("acosh", (1.0, inf), (0.0, inf)),
    sympy.atanh: ("atanh", (-1.0, 1.0), (-inf, inf)),
    sympy.asin: ("asin", (-1.0, 1.0), (-1.5707963267948968, 1.5707963267948968)),
    sympy.atan: ("atan", (-inf, inf), (-1.5707963267948968, 1.5707963267948968)),
    sympy.erf: ("erf", (-inf, inf), (-1.0, 1.0)),
}
_STEPS = {sympy.floor: np.floor, sympy.ceiling: np.ceil, sympy.sign: np.sign}
_QUOTIENTS = {
    sympy.tan: (sympy.sin, sympy.cos),
    sympy.cot: (sympy.cos, sympy.sin),
    sympy.sec: (None, sympy.cos),
    sympy.csc: (None, sympy.sin),
    sympy.sech: (None, sympy.cosh),
    sympy.csch: (None, sympy.sinh),
    sympy.coth: (None, sympy.tanh),
}
_REWRITES: dict[Any, Callable[[sympy.Expr], sympy.Expr]] = {
    sympy.acos: lambda argument: sympy.pi / 2 - sympy.asin(argument),
    sympy.erfc: lambda argument: 1 - sympy.erf(argument),
}
_DEPTH = 3
_TINY = 1e-300
_FAR = 2.0**70


def ranges(expression: sympy.Expr, starts: Array, ends: Array) -> Range:
    """Return (lows, highs) with lows[i] ≤ expression ≤ highs[i] almost everywhere on [starts[i], ends[i]].

    A bound that cannot be found is infinite. The mean-value form sharpens smooth expressions.
    """
    cells = np.array(starts, dtype=float), np.array(ends, dtype=float)  # copies: X returns them as they are
    with np.errstate(all="ignore"), _BALLS.context():
        result = _range(expression, cells)
        for side in (1, -1):
            near, far = (side * end for end in cells[::side])
            unsettled = (near >= 0) & ~(np.isfinite(result[0]) & np.isfinite(result[1]))
            if unsettled.any():
                found = _range(on_one_side(expression, side), (near[unsettled], far[unsettled]), _DEPTH)
                found = _meet(found, (result[0][unsettled], result[1][unsettled]))
                result = result[0].copy(), result[1].copy()
                result[0][unsettled], result[1][unsettled] = found
        slope = _slope(expression)
        if slope is not None:
            middle = np.clip(np.nan_to_num((cells[0] + cells[1]) / 2, posinf=0, neginf=0), *cells)
            change = times(_range(slope, cells), plus(cells, (-middle, -middle)))
            low, high = plus(_range(expression, (middle, middle)), change)
            # A pole can cancel in the slope and leave a jump in the values, as in atan(tan x).
            poles = (end for pole in _poles(expression) for end in _range(pole, cells))
            smooth = np.isfinite([*change, *poles]).all(axis=0)
            result = _meet(result, (np.where(smooth, low, -inf), np.where(smooth, high, inf)))
    return result


@lru_cache(maxsize=4096)
def extent(expression: sympy.Expr, domain: Interval) -> tuple[float, float]:
    """Return a proved lower and upper bound of an expression over a whole domain."""
    start, end = hull(domain.start)[0], hull(domain.end)[1]
    if domain.bounded:
        inner = np.linspace(start, end, 65)
    else:
        steps = 2.0 ** np.arange(-6, 30, 0.25)
        anchor = start if start > -inf else end if end < inf else 0.0
        inner = anchor + np.concatenate([-steps, [0.0], steps])
    nodes = np.unique(np.clip(np.append(inner, [start, end]), start, end))
    lows, highs = ranges(expression, nodes[:-1], nodes[1:])
    return float(lows.min()), float(highs.max())


def infimum(term: Term, problem: Problem) -> float:
    """Return a proved lower bound of a term over the domain, which may be −∞."""
    parts = [(term.coefficient, problem.domains[0]), *((f, problem.domains[j]) for j, f in term.factors)]
    return _least_product(tuple(extent(*part) for part in parts))


@lru_cache(maxsize=4096)
def _least_product(extents: tuple[tuple[float, float], ...]) -> float:
    with np.errstate(all="ignore"):
        return float(reduce(times, (tuple(np.array(pair)[:, None]) for pair in extents))[0][0])


@lru_cache(maxsize=4096)
def at_infinity(expression: sympy.Expr, domain: Interval) -> list[tuple[float, float]]:
    """Return proved bounds on the lower and upper limit of an expression at each infinite end."""
    tails = [(-inf, -_FAR)] * (domain.start == -sympy.oo) + [(_FAR, inf)] * (domain.end == sympy.oo)
    if not tails:
        return []
    lows, highs = ranges(expression, *np.array(tails).T)
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


@lru_cache(maxsize=4096)
def hull(constant: sympy.Expr) -> tuple[float, float]:
    """Return floats below and above an exact constant, which may be infinite."""
    if constant.is_infinite:
        return float(constant), float(constant)
    with _BALLS.context():
        return _outward(_BALLS.scalar(constant))


def _outward(ball: arb) -> tuple[float, float]:
    if not ball.is_finite():
        return -inf, inf
    nearest = float(ball.mid())
    if ball == nearest:
        return nearest, nearest
    return nextafter(float(ball.lower()), -inf), nextafter(float(ball.upper()), inf)


@lru_cache(maxsize=1024)
def _slope(expression: sympy.Expr) -> sympy.Expr | None:
    return expression.diff(X) if expression.is_Add and not expression.has(*NOT_SMOOTH) else None


@lru_cache(maxsize=1024)
def _poles(expression: sympy.Expr) -> list[sympy.Expr]:
    """Return the parts that may be infinite at a point. Where none is, a smooth expression is continuous."""
    parts = expression.atoms(sympy.Pow, sympy.log, sympy.atanh, *_QUOTIENTS)
    return [part for part in parts if not (part.is_Pow and part.exp.is_positive)]


@lru_cache(maxsize=1024)
def _factorised(base: sympy.Expr) -> sympy.Expr:
    """Return a polynomial as a product, so that a denominator does not seem to vanish beside its roots."""
    return sympy.factor(base) if base.is_Add and base.is_polynomial() else base


def _range(expression: sympy.Expr, cells: Range, depth: int = 0) -> Range:
    def of(part: sympy.Expr) -> Range:
        return _range(part, cells, depth)

    if expression.is_Symbol:
        return cells
    if expression.is_number:
        low, high = hull(expression)
        return np.full_like(cells[0], low), np.full_like(cells[0], high)
    function, arguments = expression.func, expression.args
    if expression.is_Add or expression.is_Mul:
        result = reduce(plus if expression.is_Add else times, map(of, arguments))
        return _regrouped(expression, cells, result, depth) if depth else result
    if expression.is_Pow:
        if expression.exp.is_Integer:
            return power(of(_factorised(expression.base)), int(expression.exp))
        base = of(expression.base)
        if expression.exp.is_integer is False or (base[0] >= 0).all():  # a real root needs base ≥ 0
            return _increasing(sympy.exp, times(of(expression.exp), _increasing(sympy.log, base)))
    if function is sympy.Piecewise:
        return _piecewise(expression, cells, of)
    if function in (sympy.Min, sympy.Max):
        choose = np.min if function is sympy.Min else np.max
        lows, highs = zip(*map(of, arguments), strict=True)
        return choose(lows, axis=0), choose(highs, axis=0)
    if function in _REWRITES:
        return of(_REWRITES[function](arguments[0]))
    if function in _QUOTIENTS:
        numerator, denominator = _QUOTIENTS[function]
        inverse = power(of(denominator(arguments[0])), -1)
        return inverse if numerator is None else times(of(numerator(arguments[0])), inverse)
    if function is sympy.Heaviside:
        return _heaviside(*map(of, arguments))
    if function is sympy.Abs:
        return _absolute(of(arguments[0]))
    if function in _STEPS:
        inner = of(arguments[0])
        return _STEPS[function](inner[0]), _STEPS[function](inner[1])
    if function in _INCREASING:
        inner = _range(arguments[0], cells, depth and _DEPTH)  # an argument is a smaller expression
        return _increasing(function, _absolute(inner) if function is sympy.cosh else inner)
    if function in (sympy.sin, sympy.cos):
        return _wave(function.__name__, of(arguments[0]))
    return np.full_like(cells[0], -inf), np.full_like(cells[0], inf)


def _regrouped(expression: sympy.Expr, cells: Range, result: Range, depth: int) -> Range:
    """Settle ∞ − ∞ and 0·∞ by other ways to write the expression. Within those, only products are retried."""

    def unsettled() -> bool:
        low, high = result
        if expression.is_Add:
            return depth >= _DEPTH and bool((np.isinf(low) & np.isinf(high)).any())
        return bool((np.isinf(high - low) & (low < _TINY) & (high > -_TINY)).any())

    for outside, inside in factored_forms(expression) if unsettled() else ():
        if unsettled():
            result = _meet(result, times(_range(outside, cells, depth - 1), _range(inside, cells, depth - 1)))
    for majorant in majorants(expression) if unsettled() else ():
        size = _range(majorant, cells, depth - 1)[1]
        result = _meet(result, (-size, size))
    return result


def _meet(first: Range, second: Range) -> Range:
    return np.maximum(first[0], second[0]), np.minimum(first[1], second[1])


def plus(first: Range, second: Range) -> Range:
    """Return the range of a sum."""
    low, high = first[0] + second[0], first[1] + second[1]  # a sum that rounds to 0 is exact
    return _widened(low, low == 0, -inf), _widened(high, high == 0, inf)


def times(first: Range, second: Range) -> Range:
    """Return the range of a product; zero times an unbounded factor is zero."""
    left, right = np.stack(first)[:, None], np.stack(second)[None]
    zero = (left == 0) | (right == 0)
    products, positive = np.where(zero, 0.0, left * right), (left > 0) == (right > 0)
    low, high = _widened(products, zero, -inf), _widened(products, zero, inf)
    low, high = np.where(positive, np.maximum(low, 0), low), np.where(positive, high, np.minimum(high, 0))
    return low.min(axis=(0, 1)), high.max(axis=(0, 1))


def _widened(values: Array, exact: Array, direction: float) -> Array:
    return np.where(exact, values, np.where(np.isnan(values), direction, np.nextafter(values, direction)))


def _absolute(value: Range) -> Range:
    return np.maximum(np.maximum(value[0], -value[1]), 0.0), np.maximum(-value[0], value[1])


def _heaviside(argument: Range, at_zero: Range) -> Range:
    """The value at zero counts, since the argument may be zero on a whole interval."""
    low, high = argument
    taken = np.stack([low < 0, (low <= 0) & (high >= 0), high > 0])
    lows, highs = (np.stack(np.broadcast_arrays(0.0, end, 1.0)) for end in at_zero)
    return lows.min(0, where=taken, initial=inf), highs.max(0, where=taken, initial=-inf)


def power(base: Range, exponent: int) -> Range:
    """Return the range of a whole power other than 0."""
    if exponent < 0:
        low, high = power(base, -exponent)
        inverse_low = np.where(high == 0, -inf, _widened(1 / high, np.isinf(high), -inf))
        inverse_high = np.where(low == 0, inf, _widened(1 / low, np.isinf(low), inf))
        pole = (low < 0) & (high > 0)
        return np.where(pole, -inf, inverse_low), np.where(pole, inf, inverse_high)
    ends = np.stack(base if exponent % 2 else _absolute(base))
    result = (ends, ends)
    for bit in f"{exponent:b}"[1:]:
        result = times(result, result)
        result = times(result, (ends, ends)) if bit == "1" else result
    return result[0][0], result[1][1]


def _at(method: str, points: Array) -> Range:
    function = getattr(arb, method)
    unique, position = np.unique(points, return_inverse=True)
    values = np.array([_outward(function(arb(point))) for point in unique.tolist()])
    return values[position, 0], values[position, 1]


def _increasing(function: Any, argument: Range) -> Range:
    method, domain, (least, most) = _INCREASING[function]
    start, end = np.clip(argument[0], *domain), np.clip(argument[1], *domain)
    # Moving a start down or an end up is safe, and keeps exponentials of huge numbers meaningful.
    far = inf if function in (sympy.log, sympy.asinh, sympy.acosh) else 1e15
    low, high = _at(method, np.minimum(start, far))[0], _at(method, np.maximum(end, -far))[1]
    low, high = np.where(start == -inf, least, low), np.where(end == inf, most, high)
    return np.maximum(low, least), np.minimum(high, most)


def _wave(method: str, argument: Range) -> Range:
    """Return the range of sin or cos: that of the ends, and ±1 where an extremum may lie between them."""
    at_start, at_end = _at(method, argument[0]), _at(method, argument[1])
    first, last = (end / (2 * np.pi) - (0.25 if method == "sin" else 0.0) for end in argument)
    margin = 1e-12 * (1 + np.abs(first) + np.abs(last))
    no_peak, no_trough = (np.floor(last + margin - at) < np.ceil(first - margin - at) for at in (0.0, 0.5))
    low = np.where(no_trough, np.minimum(at_start[0], at_end[0]), -1.0)
    high = np.where(no_peak, np.maximum(at_start[1], at_end[1]), 1.0)
    return np.maximum(low, -1.0), np.minimum(high, 1.0)


def _piecewise(expression: sympy.Expr, cells: Range, of: Callable[[sympy.Expr], Range]) -> Range:
    low, high = np.full_like(cells[0], inf), np.full_like(cells[0], -inf)
    reached = np.ones(low.shape, dtype=bool)
    for branch, condition in expression.args:
        may_hold, may_fail = _truth(condition, of)
        values, used = of(branch), reached & may_hold
        low, high = (
            np.where(used, np.minimum(low, values[0]), low),
            np.where(used, np.maximum(high, values[1]), high),
        )
        reached = reached & may_fail
    return np.where(reached, -inf, low), np.where(reached, inf, high)


def _truth(condition: Any, of: Callable[[sympy.Expr], Range]) -> tuple[Any, Any]:
    """Return where a condition may hold, and where it may fail."""
    if condition in (sympy.true, sympy.false):
        return bool(condition), not condition
    if isinstance(condition, sympy.Not):
        return _truth(condition.args[0], of)[::-1]
    if isinstance(condition, sympy.And | sympy.Or):
        holds, fails = zip(*(_truth(part, of) for part in condition.args), strict=True)
        join = np.logical_and, np.logical_or
        for_holds, for_fails = join if isinstance(condition, sympy.And) else join[::-1]
        return reduce(for_holds, holds), reduce(for_fails, fails)
    if isinstance(condition, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge):
        low, high = of(condition.lts - condition.gts)
        return low <= 0, high >= 0
    return True, True
