"""Laguerre functions on a half-line, and their combinations for Dirichlet and Neumann conditions."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import sympy
from flint import arb, fmpq

from exacttensor.bases.arguments import exponent, positive
from exacttensor.bases.basis import Basis
from exacttensor.bases.cell_basis import CellBasis, SingleCellBasis, WeightedBasis
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.recurrences import RADII, Index, RecurrenceSystem, ThreeTermSystem
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.exact.terms import to_fmpq
from exacttensor.bases.interval import Domain, Interval
from exacttensor.bases.parameters import Exact, is_infinite
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X


class LaguerreSystem(RecurrenceSystem):
    """The orthonormal functions Lₙ(t) exp(−t/2) on [0, ∞).

    Bounds come from Cauchy's estimate on |s| = r < 1 for Σ sⁿ fₙ(z) = exp(−(z/2)(1 + s)/(1 − s))/(1 − s):
    |fₙ(z)| ≤ r⁻ⁿ exp((2r|z| − (1 + r²) Re z)/(2 − 2r²))/(1 − r).
    """

    lower, upper = sympy.S.Zero, sympy.oo
    envelope = (fmpq(0), fmpq(1, 2))

    def jacobi(self, n: Any) -> tuple[Any, Any, Any]:
        return -(n + 1), 2 * n + 1, -n

    def norm(self, n: Any) -> Any:
        return n**0

    def differentiate(self, series: Series, index: Index = fmpq, floor: int = 0) -> Series:
        """Use fₙ′ = −fₙ/2 − Σ fₖ over k < n, and stop where the running sum has cancelled."""
        result, above, lowest = {}, 0 * index(0), min(series, default=0)
        for key in range(max(series, default=floor), floor - 1, -1):
            if key < lowest and above == 0:
                break
            own = series.get(key, 0 * above)
            if (value := -own / 2 - above) != 0:
                result[key] = value
            above += own
        return result

    def end_derivative(self, n: Any, order: int, side: int) -> sympy.Expr:
        if side:
            return sympy.S.Zero
        falling = [sympy.prod((n - j) / sympy.Integer(j + 1) for j in range(k)) for k in range(order + 1)]
        leibniz = (sympy.binomial(order, k) * falling[k] / 2 ** (order - k) for k in range(order + 1))
        return (-1) ** order * sympy.Add(*leibniz)

    def _bound(self, count: int, x: arb, y: arb, r: arb) -> arb:
        exponent = (2 * r * (x * x + y * y).nonnegative_part().sqrt() - (1 + r * r) * x) / (2 - 2 * r * r)
        return (exponent.exp() / (r ** (count - 1) * (1 - r))).upper()

    def majorant(self, count: int, low: arb, high: arb, height: arb) -> arb:
        # The exponent is convex in z, so it is largest at a corner.
        return min(max(self._bound(count, x, height, r) for x in (low, high)) for r in RADII)

    def decay(self, count: int, start: arb) -> tuple[arb, arb]:
        bounds = ((self._bound(count, start, arb(0), r), (1 - r) / (2 + 2 * r)) for r in RADII)
        return min(bounds, key=lambda pair: pair[0])

    def lost_bits(self, count: int) -> int:
        return 5 * count // 2


LAGUERRE = LaguerreSystem(multiplies=True)


class _GeneralisedSystem(ThreeTermSystem):
    """Lₙ^(α)(t) exp(−t/2), whose derivatives follow the rule of α = 0."""

    lower, upper, envelope = LAGUERRE.lower, LAGUERRE.upper, LAGUERRE.envelope

    def __init__(self, alpha: fmpq) -> None:
        self.alpha = alpha

    def jacobi(self, n: Any) -> tuple[Any, Any, Any]:
        return -(n + 1), 2 * n + 1 + self.alpha, -(n + self.alpha)

    def differentiate(self, series: Series) -> Series:
        return LAGUERRE.differentiate(series)


_generalised = cache(_GeneralisedSystem)


def half_line_cell(start: sympy.Expr, end: sympy.Expr, scale: sympy.Expr) -> Cell:
    """Return the cell, without functions, in which t is the distance from the finite end over the scale."""
    return Cell(LAGUERRE, end, -scale, (), True) if is_infinite(start) else Cell(LAGUERRE, start, scale, ())


@dataclass(frozen=True, init=False)
class HalfLineBasis(SingleCellBasis):
    """A family in t = (distance from the finite end)/scale."""

    size: int
    domain: Interval
    scale: sympy.Expr

    system = LAGUERRE

    def __init__(self, size: int, domain: Domain = "half-line", scale: Exact = 1) -> None:
        self._settle(size=size, domain=domain, scale=positive(scale, "the scale of a basis"))

    def _place(self) -> Cell:
        if is_infinite(self.domain.start) == is_infinite(self.domain.end):
            raise InputError(f"a {self.name} basis needs a half-line, not {self.domain}")
        return half_line_cell(self.domain.start, self.domain.end, self.scale)

    def _standard(self) -> SingleCellBasis:
        return replace(self, domain=Interval.of("half-line"), scale=1)

    def _frame(self, count: int) -> CellBasis:
        return Laguerre(count, self.domain, self.scale)


class Laguerre(HalfLineBasis):
    """φₖ = Lₖ(t) exp(−t/2). Every function is 1 at the finite end."""

    name = "laguerre"


@dataclass(frozen=True, init=False)
class GeneralisedLaguerre(WeightedBasis):
    """φₖ = Lₖ^(α)(t) exp(−t/2), for a rational α > −1. The `weight` is t^α."""

    size: int
    alpha: sympy.Rational
    domain: Interval
    scale: sympy.Expr

    name = "generalised-laguerre"
    system = LAGUERRE

    def __init__(self, size: int, alpha: Exact = 0, domain: Domain = "half-line", scale: Exact = 1) -> None:
        plain = Laguerre(size, domain, scale)
        self._settle(size=size, alpha=exponent(alpha, "alpha"), domain=plain.domain, scale=plain.scale)

    def _place(self) -> Cell:
        return self._frame(1)._place()

    def _frame(self, count: int) -> Laguerre:
        return Laguerre(count, self.domain, self.scale)

    @property
    def _own_system(self) -> ThreeTermSystem:
        return _generalised(to_fmpq(self.alpha))

    def _weight(self) -> sympy.Expr:
        place = self._place()
        return ((X - place.origin) / place.scale) ** self.alpha

    def orthonormal(self) -> Basis:
        """Gram–Schmidt in dx gives the same functions from any polynomials of rising degree."""
        return self._frame(self.size).orthonormal()


class DirichletLaguerre(HalfLineBasis):
    """φₖ = (Lₖ(t) − Lₖ₊₁(t)) exp(−t/2), zero at the finite end."""

    name = "dirichlet-laguerre"

    @staticmethod
    def stencil(k: Any) -> Series:
        return {0: k**0, 1: -(k**0)}


class NeumannLaguerre(HalfLineBasis):
    """φₖ = (Lₖ(t) − (2k + 1)/(2k + 3) · Lₖ₊₁(t)) exp(−t/2), with zero slope at the finite end."""

    name = "neumann-laguerre"

    @staticmethod
    def stencil(k: Any) -> Series:
        return {0: k**0, 1: -(2 * k + 1) / (2 * k + 3)}
