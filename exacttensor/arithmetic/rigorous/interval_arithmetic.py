"""Interval arithmetic on arrays of float64 ends, which may be infinite.

Sums and products are rounded outward, and elementary functions are evaluated in balls, so nothing rests on the
accuracy of the platform's libm. A function's argument is taken to lie in its domain.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import inf, nextafter
from typing import Any, TypeAlias

import numpy as np
import sympy
from flint import arb, arb_poly, fmpq, fmpq_poly

from exacttensor.arithmetic.interface import Array
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.expressions import Evaluation, enclose
from exacttensor.arithmetic.rigorous.functions import TABLE, Deflated, Row, V
from exacttensor.errors import InputError

Range: TypeAlias = tuple[Array, Array]
Hull: TypeAlias = tuple[float, float]

BITS = 80
"""The precision of the balls behind the floats. `Intervals` are evaluated at it."""

_STEPS = {"floor": np.floor, "ceiling": np.ceil, "sign": np.sign}
_MOST_DEGREE = 32


@lru_cache(maxsize=4096)
def hull(constant: sympy.Expr) -> tuple[float, float]:
    """Return floats below and above an exact constant, which may be infinite."""
    if constant in (sympy.oo, -sympy.oo):
        return float(constant), float(constant)
    for bits in (BITS, 16 * BITS):  # the second for a constant whose terms cancel
        with precision(bits):
            if (ball := enclose(constant)).rel_accuracy_bits() > 56:
                break
    with precision(BITS):
        return _outward(ball)


def _outward(ball: arb) -> tuple[float, float]:
    nearest = float(ball)
    if 60 < ball.rel_accuracy_bits() < 2 * BITS:  # the radius is far below half a unit in the last place
        return nextafter(nearest, -inf), nextafter(nearest, inf)
    if not ball.is_finite():
        return -inf, inf
    if ball == nearest:
        return nearest, nearest
    return nextafter(float(ball.lower()), -inf), nextafter(float(ball.upper()), inf)


def meet(first: Range, second: Range) -> Range:
    """Return the intersection."""
    return np.maximum(first[0], second[0]), np.minimum(first[1], second[1])


def join(first: Range, second: Range | Hull, where: Any = True) -> Range:
    """Return the first range, widened to hold the second where it is said to."""
    low, high = np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
    return np.where(where, low, first[0]), np.where(where, high, first[1])


def plus(first: Range, second: Range | Hull) -> Range:
    """Return the range of a sum."""
    low, high = first[0] + second[0], first[1] + second[1]  # a sum that rounds to 0 is exact
    return _widened(low, low == 0, -inf), _widened(high, high == 0, inf)


def times(first: Range, second: Range) -> Range:
    """Return the range of a product; zero times an unbounded factor is zero."""
    products = np.array([a * b for a in first for b in second])
    if (np.abs(products) > 0).all():  # no zero and no NaN, whose signs need care
        return np.nextafter(products.min(axis=0), -inf), np.nextafter(products.max(axis=0), inf)
    left, right = np.array(first)[:, None], np.array(second)[None]
    zero = (left == 0) | (right == 0)
    products, positive = np.where(zero, 0.0, left * right), (left > 0) == (right > 0)
    low, high = _widened(products, zero, -inf), _widened(products, zero, inf)
    low, high = np.where(positive, np.maximum(low, 0), low), np.where(positive, high, np.minimum(high, 0))
    return low.min(axis=(0, 1)), high.max(axis=(0, 1))


def power(base: Range, exponent: int) -> Range:
    """Return the range of a whole power other than 0."""
    if exponent < 0:
        low, high = power(base, -exponent)
        inverse_low = np.where(high == 0, -inf, _widened(1 / high, np.isinf(high), -inf))
        inverse_high = np.where(low == 0, inf, _widened(1 / low, np.isinf(low), inf))
        pole = (low < 0) & (high > 0)
        return np.where(pole, -inf, inverse_low), np.where(pole, inf, inverse_high)
    ends = np.array(base if exponent % 2 else _absolute(base))
    result = (ends, ends)
    for bit in f"{exponent:b}"[1:]:
        result = times(result, result)
        result = times(result, (ends, ends)) if bit == "1" else result
    return result[0][0], result[1][1]


def _widened(values: Array, exact: Array, direction: float) -> Array:
    return np.where(exact, values, np.where(np.isnan(values), direction, np.nextafter(values, direction)))


def _absolute(value: Range) -> Range:
    return np.maximum(np.maximum(value[0], -value[1]), 0.0), np.maximum(-value[0], value[1])


def _at(name: str, starts: Array, ends: Array) -> tuple[Range, Range]:
    """Return the ranges of a function at the starts and at the ends. Neighbours share their points."""
    function: Any = TABLE[name].ball
    unique, position = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    values = (
        np.array([_outward(function(arb(point))) for point in unique.tolist()]).reshape(-1, 2)[position].T
    )
    return tuple(values[:, : len(starts)]), tuple(values[:, len(starts) :])


def increasing(name: str, argument: Range) -> Range:
    """Return the range of one of the table's increasing functions."""
    first, last, least, most = TABLE[name].increasing or (-inf, inf, -inf, inf)
    start, end = np.clip(argument[0], first, last), np.clip(argument[1], first, last)
    # Moving a start down or an end up is safe. Past this size an exponential is 0 or ∞ in floats anyway.
    far = np.finfo(float).max if name in ("log", "asinh", "acosh", "atan") else 750.0
    (low, _), (_, high) = _at(name, np.clip(start, -far, far), np.clip(end, -far, far))
    low, high = np.where(start < -far, least, low), np.where(end > far, most, high)
    return np.maximum(low, least), np.minimum(high, most)


def _wave(name: str, argument: Range) -> Range:
    """Return the range of sin or cos: that of the ends, and ±1 where an extremum may lie between them."""
    low, high = join(*_at(name, *argument))
    first, last = (end / (2 * np.pi) - (0.25 if name == "sin" else 0.0) for end in argument)
    margin = 1e-12 * (1 + np.abs(first) + np.abs(last))  # the turns are counted in rounded arithmetic
    no_peak, no_trough = (np.floor(last + margin - at) < np.ceil(first - margin - at) for at in (0.0, 0.5))
    return np.where(no_trough, np.maximum(low, -1.0), -1.0), np.where(no_peak, np.minimum(high, 1.0), 1.0)


@lru_cache(maxsize=4096)
def polynomial_form(total: sympy.Expr) -> tuple[list[sympy.Expr], list[tuple[float, ...]]] | None:
    """Return the coefficients of a sum of rational monomials, highest first, and its turning points.

    A turning point is given as floats below and above it, and floats below and above the value there.
    """
    terms = {}
    for term in total.args:
        coefficient, rest = term.as_coeff_Mul()
        base, exponent = rest.as_base_exp()
        if not (
            coefficient.is_Rational and (rest == 1 or base.is_Symbol) and exponent in range(_MOST_DEGREE)
        ):
            return None
        terms[0 if rest == 1 else int(exponent)] = coefficient
    if len(total.free_symbols) != 1 or max(terms) < 2:
        return None
    coefficients = [terms.get(k, sympy.S.Zero) for k in range(max(terms) + 1)]
    polynomial = fmpq_poly([fmpq(value.p, value.q) for value in coefficients])
    with precision(4 * BITS):
        turns = [z.real for z, _ in polynomial.derivative().numer().complex_roots() if z.imag.contains(0)]
        return coefficients[::-1], [(*_outward(at), *_outward(arb_poly(polynomial)(at))) for at in turns]


class Intervals(Evaluation[Range]):
    """The ranges of expressions, given one-dimensional arrays of intervals for their symbols."""

    plus, times, whole_power = staticmethod(plus), staticmethod(times), staticmethod(power)

    def __init__(self, symbols: Mapping[Any, Range]) -> None:
        super().__init__(symbols)
        self._known: dict[sympy.Expr, Range] = {}

    def of(self, node: Any) -> Range:
        if node not in self._known:
            self._known[node] = self.evaluated(node)
        return self._known[node]

    def plain(self) -> "Intervals":
        """Return plain interval arithmetic on the same cells, which starts from the ranges found so far."""
        other = Intervals(self.symbols)
        other._known = dict(self._known)
        return other

    def evaluated(self, node: Any) -> Range:
        """Return the range of a part that has not occurred before."""
        if node.is_number:
            return self.constant(node)
        value = super().of(node)
        if node.is_Add and (form := polynomial_form(node)):
            return meet(value, self._polynomial(*form, self.of(*node.free_symbols)))
        if node.is_Pow and not node.exp.is_Integer and node.exp.is_integer is not False:
            return join(value, self.unknown(node), self.of(node.base)[0] < 0)  # a whole power of it is real
        return value

    def _polynomial(
        self, coefficients: list[sympy.Expr], turns: list[tuple[float, ...]], cells: Range
    ) -> Range:
        """A polynomial has its extremes at the ends or at turning points."""
        points = np.concatenate(cells)
        low, high = np.outer(hull(coefficients[0]), np.ones(len(points)))
        for coefficient in coefficients[1:]:
            low, high = plus(times((low, high), (points, points)), hull(coefficient))
        result = low.reshape(2, -1).min(axis=0), high.reshape(2, -1).max(axis=0)
        for before, after, least, most in turns:
            result = join(result, (least, most), (cells[0] <= after) & (before <= cells[1]))
        return result

    def _filled(self, low: float, high: float) -> Range:
        count = len(next(iter(self.symbols.values()))[0])
        return np.full(count, low), np.full(count, high)

    def constant(self, node: Any) -> Range:
        try:
            return self._filled(*hull(node))
        except InputError:
            return self.unknown(node)

    def unknown(self, node: Any) -> Range:
        return self._filled(-inf, inf)

    def power(self, base: Range, exponent: Range) -> Range:
        low, high = increasing("log", base)
        return increasing("exp", times(exponent, (low, np.where(base[1] == 0, -np.finfo(float).max, high))))

    def function(self, name: str, row: Row, argument: sympy.Expr) -> Range | None:
        if row.increasing:
            return increasing(name, _absolute(self.of(argument)) if name == "cosh" else self.of(argument))
        if name in ("sin", "cos"):
            return _wave(name, self.of(argument))
        if name in _STEPS:
            low, high = self.of(argument)
            return _STEPS[name](low), _STEPS[name](high)
        if name == "LogOverRoot":
            return np.where(self.of(argument)[0] >= 1, 0.0, -inf), self._filled(0.0, 1.11)[1]
        if name == "ScaledErfc":
            return self._filled(0.0, 1.0)[0], np.where(self.of(argument)[0] >= 0, 1.0, inf)
        if name == "FractionalPart":
            return self._filled(0.0, 1.0)
        return _absolute(self.of(argument)) if name == "Abs" else None

    def deflated(self, function: type[Deflated], argument: Range) -> Range:
        quotient = times(Intervals({V: argument}).of(function.formula), power(argument, -function.order))
        between = Intervals({V: join(argument, (0.0, 0.0))})
        mean = between.of(function.mean_of)
        # Taylor's theorem needs a formula with no pole on the way, even one that leaves only a jump.
        parts = [part for part in function.formula.atoms(sympy.Pow, sympy.log) if part.has(V)]
        is_smooth = np.isfinite([*mean, *(end for part in parts for end in between.of(part))]).all(axis=0)
        return meet(quotient, join(mean, self.unknown(function), ~is_smooth))

    def choice(self, node: Any) -> Range:
        if isinstance(node, sympy.Min | sympy.Max):
            choose = np.max if isinstance(node, sympy.Max) else np.min
            lows, highs = zip(*map(self.of, node.args), strict=True)
            return choose(lows, axis=0), choose(highs, axis=0)
        result = self._filled(inf, -inf)
        for branch, taken in self.branches(node):
            result = join(result, self.of(branch), taken) if np.any(taken) else result
        return result

    def signs(self, value: Range) -> Sequence[Array]:
        low, high = value
        return low < 0, (low <= 0) & (high >= 0), high > 0
