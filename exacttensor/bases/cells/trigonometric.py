"""The engine for systems of sines and cosines."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from flint import acb, arb, fmpq, fmpq_poly

from exacttensor.arithmetic import Array
from exacttensor.bases.cells.system import System, power_sums, reference_variable
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.sparse import Rows, Series
from exacttensor.errors import LimitError, NotExactError
from exacttensor.formulas.rationals import to_sympy

MAX_DENSE = 2**21

Mode = tuple[int, int]
"""(k, 0) is cos kt and (k, 1) is sin kt."""


class Waves(System):
    """Functions cos kt and sin kt on [0, half_turns · π]. Moments are ∫ w cos kt, ∫ w sin kt, interleaved."""

    lower = sympy.S.Zero
    multiplies = True
    unity: "Waves"

    def __init__(
        self, half_turns: int, mode: Callable[[int], Mode], index: Callable[[int, int], int]
    ) -> None:
        self.half_turns, self.mode, self.index = half_turns, mode, index
        self.upper = half_turns * sympy.pi

    @property
    def derived(self) -> "Waves":
        return {SINES: COSINES, COSINES: SINES}.get(self, self)

    def holding_products(self, other: System) -> "Waves":
        """Return the system of the products with the functions of another on the same interval."""
        return self.unity if other is self else SINES

    def product_formula(self, other: Any) -> Callable[[int, int], Series]:
        index, half = self.holding_products(other).index, fmpq(1, 2)

        def formula(m: int, n: int) -> Series:
            (a, first), (b, second) = self.mode(m), other.mode(n)
            kind = first ^ second
            series: Series = {}
            for k, value in (
                (a + b, -half if first & second else half),
                (a - b, -half if kind & second else half),
            ):
                if k or not kind:
                    place = max(index(abs(k), kind), 0)
                    series = sparse.accumulate(series, {place: value}, -1 if kind and k < 0 else 1)
            return series

        return formula

    def times_wave(self, rows: Rows, k: int, kind: int) -> tuple["Waves", Rows]:
        """Return the system and the rows of some functions times cos kt (kind 0) or sin kt (kind 1), k > 0."""
        other = FULL if self is FULL else (COSINES, SINES)[kind]
        formula, wave = self.product_formula(other), other.index(k, kind)
        table = [formula(n, wave) for n in range(max(sparse.width(rows), 1))]
        return self.holding_products(other), sparse.product(rows, table, max(sparse.width(table), 1))

    def function(self, series: Series, origin: sympy.Expr, scale: sympy.Expr) -> sympy.Expr:
        t = reference_variable(origin, scale)
        modes = {self.mode(n): to_sympy(value) for n, value in series.items()}
        return sympy.Add(*(value * (sympy.cos, sympy.sin)[kind](k * t) for (k, kind), value in modes.items()))

    def differentiate(self, series: Series) -> Series:
        modes = ((*self.mode(n), value) for n, value in series.items())
        return {self.derived.index(k, 1 - kind): (k if kind else -k) * value for k, kind, value in modes if k}

    def end_value(self, n: int, side: int) -> Any:
        k, kind = self.mode(n)
        return fmpq(0 if kind else (-1) ** (k * side * self.half_turns))

    def values(self, t: Array, count: int) -> Array:
        """Rotate step by step: the error grows like k·ε, as it does from rounding the argument kt."""
        if t.dtype == object and len(t) and isinstance(t[0], fmpq):
            raise NotExactError("sines and cosines take irrational values; use floats or balls")
        step = np.array([acb(0, point).exp() for point in t]) if t.dtype == object else np.exp(1j * t)
        table, wave, reached = np.empty((count, len(t)), dtype=t.dtype), step**0, 0
        for n, (k, kind) in enumerate(map(self.mode, range(count))):
            if k > reached:
                wave, reached = wave * step, k
            if t.dtype == object:
                table[n] = [value.imag if kind else value.real for value in wave]
            else:
                table[n] = wave.imag if kind else wave.real
        return table

    def majorant(self, count: int, low: arb, high: arb, height: arb) -> arb:
        return (self.mode(count - 1)[0] * height).cosh()

    def _frequencies(self, other: Any, shape: tuple[int, int]) -> int:
        return int(self.mode(shape[0] - 1)[0] + other.mode(shape[1] - 1)[0] + 1)

    def moments(self, nodes: list[arb], weights: list[arb], other: System, shape: tuple[int, int]) -> Array:
        sums = power_sums([acb(0, t).exp() for t in nodes], weights, self._frequencies(other, shape))
        return np.array([part for value in sums for part in (value.real, value.imag)], dtype=object)

    def closed_moments(self, integral: Any, other: System, shape: tuple[int, int]) -> list[sympy.Expr]:
        return [
            part for k in range(self._frequencies(other, shape)) for part in integral(k, 1)[0].as_real_imag()
        ]

    def products(self, moments: Array, other: Any, shape: tuple[int, int]) -> Array:
        """Use the product-to-sum formulas: the matrix is Toeplitz plus Hankel."""
        a, first = np.array([self.mode(n) for n in range(shape[0])]).T[:, :, None]
        b, second = np.array([other.mode(n) for n in range(shape[1])]).T[:, None, :]
        mixed = first ^ second
        halves = np.array([moments / 2, -moments / 2], dtype=object)
        negative = mixed & (second ^ (a < b))
        return halves[first & second, 2 * (a + b) + mixed] + halves[negative, 2 * abs(a - b) + mixed]

    def pairing(
        self, left: Rows, other: System, right: Rows, weight: list[fmpq]
    ) -> list[tuple[sympy.Expr, Rows]]:
        shape = max(sparse.width(left), 1), max(sparse.width(right), 1)
        if other is self and len(weight) == 1:  # the functions are orthogonal
            squares = [
                {n: weight[0] * self.half_turns / (2 if self.mode(n)[0] else 1)} for n in range(max(shape))
            ]
            half = sparse.product(left, squares, max(shape))
            return [(sympy.pi, sparse.product(half, sparse.transpose(right, max(shape)), len(right)))]
        if shape[0] * shape[1] * (len(weight) - 1) > MAX_DENSE:
            raise LimitError(
                f"sines and cosines have a dense matrix for each power of x, so size²·degree ≤ {MAX_DENSE:,}; "
                "lower the size, or ask for the closed forms of the bands"
            )
        moments = self._polynomial_moments(fmpq_poly(weight), self._frequencies(other, shape))
        paired = []
        for power in range(len(weight) + 1):
            part = np.array([moment[power] for moment in moments], dtype=object)
            if any(part):
                reference = sparse.from_dense(self.products(part, other, shape))
                half = sparse.product(left, reference, shape[1])
                paired.append(
                    (sympy.pi**power, sparse.product(half, sparse.transpose(right, shape[1]), len(right)))
                )
        return paired

    def _polynomial_moments(self, weight: fmpq_poly, count: int) -> list[fmpq_poly]:
        """Return the moments as polynomials in π, integrating by parts until the weight is used up."""
        upper = fmpq_poly([0, self.half_turns])
        moments, ends = [weight.integral()(upper), fmpq_poly()], []
        while weight:
            ends.append((weight[0], weight(upper)))
            weight = weight.derivative()
        for k in range(1, count):
            cosine, sine, sign = fmpq_poly(), fmpq_poly(), (-1) ** (k * self.half_turns)
            for at_start, at_end in reversed(ends):
                cosine, sine = -sine / k, (cosine - sign * at_end + at_start) / k
            moments += [cosine, sine]
        return moments


FULL = Waves(2, lambda n: ((n + 1) // 2, int(n > 0 and n % 2 == 0)), lambda k, kind: 2 * k - 1 + kind)
SINES = Waves(1, lambda n: (n + 1, 1), lambda k, kind: k - 1)
COSINES = Waves(1, lambda n: (n, 0), lambda k, kind: k)
FULL.unity = FULL
SINES.unity = COSINES.unity = COSINES
