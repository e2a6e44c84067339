"""Legendre polynomials on an interval, and their combinations for Dirichlet and Neumann conditions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from math import comb
from typing import Any

import sympy
from flint import arb, fmpq, fmpq_poly

from exacttensor.bases.cell_basis import CellBasis, SingleCellBasis
from exacttensor.bases.cells.recurrences import Index, RecurrenceSystem
from exacttensor.bases.cells.system import System
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.interval import Domain, Interval


class LegendreSystem(RecurrenceSystem):
    """Pₙ(t) on [−1, 1], with Pₙ(1) = 1."""

    lower, upper = sympy.S.NegativeOne, sympy.S.One
    is_polynomial = True

    def jacobi(self, n: Any) -> tuple[Any, Any, Any]:
        return (n + 1) / (2 * n + 1), 0, n / (2 * n + 1)

    def norm(self, n: Any) -> Any:
        return 2 / (2 * n + 1)

    def differentiate(self, series: Series, index: Index = fmpq, floor: int = 0) -> Series:
        """Use Pₙ′ = Σ (2k + 1) Pₖ over k = n − 1, n − 3, …, and stop where the running sums have cancelled."""
        result, sums, lowest = {}, [0, 0], min(series, default=0)
        for key in range(max(series, default=floor), floor, -1):
            sums[key % 2] += series.get(key, 0)
            if sums[key % 2] != 0:
                result[key - 1] = (2 * index(key) - 1) * sums[key % 2]
            elif key <= lowest and sums[1 - key % 2] == 0:
                break
        return result

    def end_derivative(self, n: Any, order: int, side: int) -> sympy.Expr:
        value = sympy.prod((n + k) * (n + 1 - k) / sympy.Integer(2 * k) for k in range(1, order + 1))
        return value if side else (-1) ** (n + order) * value

    def product_formula(self, other: System) -> Callable[[int, int], Series]:
        return _adams

    def from_polynomial(self, polynomial: fmpq_poly) -> Series:
        """Return the series of a polynomial in t."""
        return self.multiply({0: fmpq(1)}, polynomial.coeffs())

    def majorant(self, count: int, low: arb, high: arb, height: arb) -> arb:
        """Use |Pₙ(z)| ≤ ρⁿ on the ellipse with foci ±1 and semi-axes that add up to ρ (Laplace's integral)."""
        x = abs(low).max(abs(high))
        axis = (((x - 1) ** 2 + height**2).sqrt() + ((x + 1) ** 2 + height**2).sqrt()).upper() / 2
        return (axis + (axis * axis - 1).nonnegative_part().sqrt()) ** (count - 1)

    def lost_bits(self, count: int) -> int:
        return 4 * count // 3


@cache
def _adams_factors(count: int) -> tuple[list[fmpq], list[fmpq]]:
    central = [fmpq(comb(2 * k, k), 4**k) for k in range(count)]
    return central, [1 / (value * (2 * k + 1)) for k, value in enumerate(central)]


def _adams(m: int, n: int) -> Series:
    """Return Pₘ Pₙ by the formula of Adams and Neumann."""
    top = m + n
    a, b = _adams_factors(1 << top.bit_length())
    return {
        top - 2 * k: a[m - k] * a[k] * a[n - k] * b[top - k] * (2 * top - 4 * k + 1)
        for k in range(min(m, n) + 1)
    }


LEGENDRE = LegendreSystem(multiplies=True)
_STANDARD = Interval(-1, 1)


@dataclass(frozen=True, init=False)
class IntervalBasis(SingleCellBasis):
    """A family that a size and a bounded interval determine."""

    size: int
    domain: Interval

    def __init__(self, size: int, domain: Domain = (-1, 1)) -> None:
        self._settle(size=size, domain=domain)

    def _standard(self) -> SingleCellBasis:
        return replace(self, domain=_STANDARD)

    def _frame(self, count: int) -> CellBasis:
        return Legendre(count, self.domain)


class Legendre(IntervalBasis):
    """φₖ = Pₖ(t), where t maps the interval onto [−1, 1]."""

    name = "legendre"
    system = LEGENDRE


class DirichletLegendre(IntervalBasis):
    """φₖ = Pₖ₊₂(t) − Pₖ(t), zero at both ends: the basis of Hu and Jin, counted from 0."""

    name = "dirichlet-legendre"
    system = LEGENDRE

    @staticmethod
    def stencil(k: Any) -> Series:
        return {0: -(k**0), 2: k**0}


class NeumannLegendre(IntervalBasis):
    """φₖ = Pₖ(t) − k(k + 1)/((k + 2)(k + 3)) · Pₖ₊₂(t), with zero slope at both ends."""

    name = "neumann-legendre"
    system = LEGENDRE

    @staticmethod
    def stencil(k: Any) -> Series:
        return {0: k**0, 2: -k * (k + 1) / ((k + 2) * (k + 3))}
