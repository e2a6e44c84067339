"""The engine for systems with a three-term recurrence: Legendre, Hermite and Laguerre."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import accumulate
from math import lcm
from operator import mul, truediv
from typing import Any

import numpy as np
import sympy
from flint import arb, fmpq, fmpq_poly

from exacttensor.arithmetic import Array
from exacttensor.bases.cells.system import ReferenceFunctions, System, power_sums, reference_variable
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.sparse import Rows, Series
from exacttensor.bases.exact.terms import to_fmpq
from exacttensor.errors import NotExactError
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.symbols import X

Index = Callable[[int], Any]
"""Gives the index that a key of a series stands for: itself, or n + key for a symbol n."""

RADII = [arb(r) for r in (1 / 256, 1 / 16, 1 / 4, 3 / 8, 1 / 2, 5 / 8, *(1 - 0.5**k for k in range(2, 11)))]
"""Where generating functions are tried for a bound. Each gives a true one; the least is kept."""

_FAR = 1e6  # every function with an envelope underflows beyond this
_UNDERFLOW = -600.0


class ThreeTermSystem(ReferenceFunctions):
    """Polynomials times the envelope, with t·fₙ = up·fₙ₊₁ + middle·fₙ + down·fₙ₋₁ and f₀ the envelope."""

    @abstractmethod
    def jacobi(self, n: Any) -> tuple[Any, Any, Any]:
        """Return (up, middle, down)."""

    def values(self, t: Array, count: int) -> Array:
        steps = _steps(self, count)
        if t.dtype != object:
            return self._float_values(t, steps)
        quadratic, linear = self.envelope
        if self.is_polynomial:
            first = t * 0 + 1
        elif len(t) and isinstance(t[0], fmpq):
            raise NotExactError("these basis functions take irrational values; use floats or balls")
        else:
            first = np.array([(-(quadratic * point + linear) * point).exp() for point in t], dtype=object)
        table, previous = [first], 0 * first
        for up, middle, down in map(self.jacobi, map(fmpq, range(count - 1))):
            table.append(((t - middle) * table[-1] - previous * down) / up)
            previous = table[-2]
        squares = self.squares(count)
        if squares:
            table = [row * arb(square).sqrt() for row, square in zip(table, squares, strict=True)]
        return np.array(table, dtype=object)

    def _float_values(self, t: Array, steps: Array) -> Array:
        table = np.empty((len(steps) + 1, len(t)))
        exponents = None
        if self.is_polynomial:
            table[0] = 1.0
        else:
            t = np.clip(t, -_FAR, _FAR)
            logarithm = -(float(self.envelope[0]) * t + float(self.envelope[1])) * t
            if logarithm.min(initial=0) < _UNDERFLOW:  # the envelope underflows where high degrees do not
                exponents = np.zeros(table.shape, dtype=np.int64)
                exponents[0] = np.where(logarithm < _UNDERFLOW, logarithm / np.log(2), 0)
                logarithm -= exponents[0] * np.log(2)
            np.exp(logarithm, out=table[0])
        previous, scratch = np.zeros(len(t)), np.empty(len(t))
        for n, (slope, offset, back, divisor) in enumerate(steps):
            current, following = table[n], table[n + 1]
            np.multiply(t, slope, out=following)
            if offset:
                following += offset
            following *= current
            following -= np.multiply(previous, back, out=scratch)
            if divisor != 1:
                following /= divisor
            previous = current
            if exponents is not None:
                shift = np.frexp(np.maximum(abs(following), abs(current)))[1]
                exponents[n + 1] = exponents[n] + shift
                np.ldexp(following, -shift, out=following)
                previous = np.ldexp(current, -shift)
        return table if exponents is None else np.ldexp(table, np.maximum(exponents, -2000))


class RecurrenceSystem(ThreeTermSystem, System):
    """A three-term system that is orthogonal in dt.

    The formulas take a rational or a sympy symbol for n, so the same code gives the closed forms of bands.
    """

    norm_constant: sympy.Expr = sympy.S.One

    def __init__(self, multiplies: bool = False) -> None:
        self.unity = self if self.is_polynomial else UNITY
        self.multiplies = multiplies
        self.is_classical = multiplies and self.lower.is_finite

    @abstractmethod
    def norm(self, n: Any) -> Any:
        """Return ∫ fₙ² dt / norm_constant."""

    @abstractmethod
    def differentiate(self, series: Series, index: Index = fmpq, floor: int = 0) -> Series:
        """Return the derivative in t, down to the key `floor`."""

    def end_derivative(self, n: Any, order: int, side: int) -> sympy.Expr:
        """Return a derivative of fₙ at an end, for symbolic n."""
        return sympy.S.Zero

    def end_value(self, n: int, side: int) -> Any:
        return fmpq(int(self.end_derivative(n, 0, side)))

    def multiply(self, series: Series, weight: list[Any], index: Index = fmpq) -> Series:
        """Return polynomial · series by Horner's rule, with no truncation."""
        if weight == [1]:
            return dict(series)
        result: Series = {}
        for coefficient in reversed(weight):
            shifted: Series = {}
            for key, value in result.items():
                sparse.accumulate(shifted, _neighbours(self, key, index), value)
            result = sparse.accumulate(shifted, series, coefficient) if coefficient else shifted
        return result

    def pairing(
        self, left: Rows, other: System, right: Rows, weight: list[fmpq]
    ) -> list[tuple[sympy.Expr, Rows]] | None:
        if other is not self:
            return None
        count = sparse.width(right)
        norms = [self.norm(fmpq(n)) for n in range(count)]
        weighted = [
            {n: value * norms[n] for n, value in self.multiply(row, weight).items() if n < count}
            if row
            else row
            for row in left
        ]
        return [(self.norm_constant, sparse.product(weighted, sparse.transpose(right, count), len(right)))]

    def polynomial(self, series: Series) -> fmpq_poly:
        """Return a series, without its envelope, as a polynomial in t."""
        table = polynomial_table(self, 1 << max(series, default=0).bit_length())
        return sum((value * table[n] for n, value in series.items()), fmpq_poly())

    def function(self, series: Series, origin: sympy.Expr, scale: sympy.Expr) -> sympy.Expr:
        t, in_t = reference_variable(origin, scale), self.polynomial(series)
        if origin.is_Rational and scale.is_Rational:
            variable, in_t = X, in_t(fmpq_poly([-to_fmpq(origin), 1]) / to_fmpq(scale))
        else:
            variable = t
        polynomial = sympy.Add(*(to_sympy(value) * variable**k for k, value in enumerate(in_t.coeffs())))
        quadratic, linear = map(to_sympy, self.envelope)
        return polynomial * sympy.exp(-quadratic * t**2 - linear * t)

    def moments(self, nodes: list[arb], weights: list[arb], other: System, shape: tuple[int, int]) -> Array:
        quadratic, linear = (a + b for a, b in zip(self.envelope, other.envelope, strict=True))
        if quadratic or linear:
            weights = [w * (-(quadratic * t + linear) * t).exp() for t, w in zip(nodes, weights, strict=True)]
        return np.array(power_sums(nodes, weights, sum(shape) - 1), dtype=object)

    def closed_moments(self, integral: Any, other: System, shape: tuple[int, int]) -> list[sympy.Expr]:
        return list(integral(0, sum(shape) - 1))

    def products(self, moments: Array, other: System, shape: tuple[int, int]) -> Array:
        """Run the recurrence twice: from ∫ w tᵏ to ∫ w pₖ, and from there to ∫ w pᵢ pⱼ, in O(size²).

        The monic functions pₙ, with t·pₙ = pₙ₊₁ + aₙ·pₙ + bₙ·pₙ₋₁, take the fewest operations.
        """
        number, (fewer, more) = type(moments[0]), sorted(shape)
        exact = _monic(self, len(moments))
        a, b, leading = (np.array(list(map(number, values)), dtype=object) for values in exact)
        is_centred = not any(exact[0])

        def climbed(shifted: Array, row: Array, previous: Array, n: int) -> Array:
            shifted = shifted if is_centred else shifted - row * a[n]
            return shifted - previous * b[n] if n else shifted

        first, row, previous = moments.copy(), moments, moments
        for n in range(len(moments) - 1):
            previous, row = row, climbed(row[1:], row[:-1], previous[: len(row) - 1], n)
            first[n + 1] = row[0]
        # By symmetry, column n is needed only from row n on.
        table, row, previous = np.empty((more, fewer), dtype=object), first, first
        for n in range(fewer):
            table[n:, n] = row[: more - n] * leading[n:more] * leading[n]
            table[n, n:] = table[n:fewer, n]
            inner = slice(n + 1, n + len(row) - 1)
            shifted = row[2:] + b[inner] * row[:-2]
            shifted = shifted if is_centred else shifted + a[inner] * row[1:-1]
            previous, row = row, climbed(shifted, row[1:-1], previous[2:-2], n)
        return table if shape[0] == more else table.T


@lru_cache(maxsize=64)
def _monic(system: RecurrenceSystem, count: int) -> tuple[list[fmpq], list[fmpq], list[fmpq]]:
    """Return aₙ and bₙ of the monic recurrence, and the leading coefficient of each function."""
    up, middle, down = zip(*(map(fmpq, system.jacobi(fmpq(n))) for n in range(count)), strict=True)
    return list(middle), list(map(mul, (0, *up), down)), list(accumulate(up[:-1], truediv, initial=fmpq(1)))


def _neighbours(system: RecurrenceSystem, key: int, index: Index) -> Series:
    return _numeric_neighbours(system, key) if index is fmpq else _spread(system, key, index(key))


@cache
def _numeric_neighbours(system: RecurrenceSystem, key: int) -> Series:
    return _spread(system, key, fmpq(key))


def _spread(system: RecurrenceSystem, key: int, n: Any) -> Series:
    return {key + 1 - step: value for step, value in enumerate(system.jacobi(n)) if value != 0}


@cache
def polynomial_table(system: RecurrenceSystem, count: int) -> list[fmpq_poly]:
    """Return the first `count` functions of a system, without their envelope."""
    table = [fmpq_poly(), fmpq_poly([1])]
    for up, middle, down in map(system.jacobi, map(fmpq, range(count - 1))):
        table.append((fmpq_poly([-middle, 1]) * table[-1] - down * table[-2]) / up)
    return table[1:]


@cache
def _steps(system: ThreeTermSystem, count: int) -> Array:
    """Return rows (a, b, c, d) with d·f̂ₙ₊₁ = (a t + b)·f̂ₙ − c·f̂ₙ₋₁: integers, or else with d = 1."""
    squares, steps = system.squares(count), []
    for n in range(count - 1):
        up, middle, down = map(fmpq, system.jacobi(fmpq(n)))
        if squares:
            gain = float((squares[n + 1] / squares[n]) / up**2) ** 0.5
            back = float(squares[n + 1] / squares[max(n - 1, 0)] * (down / up) ** 2) ** 0.5
            steps.append([gain, -gain * float(middle), back, 1.0])
        else:
            common = lcm(int(up.q), int(middle.q), int(down.q))
            steps.append([float(common * value) for value in (1, -middle, down, up)])
    return np.array(steps).reshape(-1, 4)


class _Unity(RecurrenceSystem):
    """The constant 1 on the whole line: the second factor in an integral of one function."""

    lower, upper = -sympy.oo, sympy.oo
    is_polynomial = True

    def jacobi(self, n: Any) -> tuple[Any, Any, Any]:
        return 1, 0, 0

    def norm(self, n: Any) -> Any:
        return sympy.oo

    def pairing(self, left: Rows, other: System, right: Rows, weight: list[fmpq]) -> None:
        return None  # the integral diverges, which quadrature then says

    def differentiate(self, series: Series, index: Index = fmpq, floor: int = 0) -> Series:
        return {}

    def end_value(self, n: int, side: int) -> Any:
        return fmpq(1)

    def majorant(self, count: int, low: arb, high: arb, height: arb) -> arb:
        return arb(1)


UNITY = _Unity()
