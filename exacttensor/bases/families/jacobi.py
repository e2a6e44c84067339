"""Jacobi polynomials on an interval, with those of Gegenbauer as a case."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import sympy
from flint import fmpq

from exacttensor.bases.arguments import exponent
from exacttensor.bases.basis import Basis
from exacttensor.bases.cell_basis import WeightedBasis
from exacttensor.bases.cells.recurrences import Index, ThreeTermSystem
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.exact.terms import to_fmpq
from exacttensor.bases.interval import Domain, Interval
from exacttensor.bases.legendre import LEGENDRE, Legendre
from exacttensor.bases.parameters import Exact
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X


class JacobiSystem(ThreeTermSystem):
    """Pₙ^(α,β)(t) on [−1, 1], with the value binomial(n + α, n) at 1."""

    lower, upper = LEGENDRE.lower, LEGENDRE.upper
    is_polynomial = True

    def __init__(self, alpha: fmpq, beta: fmpq) -> None:
        self.alpha, self.beta = alpha, beta

    def jacobi(self, n: Any) -> tuple[Any, Any, Any]:
        a, b = self.alpha, self.beta
        s = 2 * n + a + b
        if n == 0:  # the general formulas are 0/0 for α + β = 0 or −1
            return 2 / (s + 2), (b - a) / (s + 2), 0
        return (
            2 * (n + 1) * (n + a + b + 1) / ((s + 1) * (s + 2)),
            (b * b - a * a) / (s * (s + 2)),
            2 * (n + a) * (n + b) / (s * (s + 1)),
        )

    @property
    def derived(self) -> "JacobiSystem":
        return _system(self.alpha + 1, self.beta + 1)

    def differentiate(self, series: Series, index: Index = fmpq, floor: int = 0) -> Series:
        return {n - 1: value * (n + self.alpha + self.beta + 1) / 2 for n, value in series.items() if n}


_system = cache(JacobiSystem)


class JacobiBasis(WeightedBasis):
    """Multiples of Pₖ^(α,β)(t), where t maps the interval onto [−1, 1]. Their weight is (1 − t)^α (1 + t)^β."""

    system = LEGENDRE
    alpha: sympy.Rational
    beta: sympy.Rational

    @property
    def _own_system(self) -> JacobiSystem:
        return _system(to_fmpq(self.alpha), to_fmpq(self.beta))

    def _weight(self) -> sympy.Expr:
        half = self.domain.length / 2
        return ((self.domain.end - X) / half) ** self.alpha * ((X - self.domain.start) / half) ** self.beta

    def _frame(self, count: int) -> Legendre:
        return Legendre(count, self.domain)

    def orthonormal(self) -> Basis:
        """Gram–Schmidt in dx gives the same functions from any polynomials of rising degree."""
        return self._frame(self.size).orthonormal()


@dataclass(frozen=True, init=False)
class Jacobi(JacobiBasis):
    """φₖ = Pₖ^(α,β)(t), for rational α, β > −1. Integrals are in dx; `weight` makes the functions orthogonal."""

    size: int
    alpha: sympy.Rational
    beta: sympy.Rational
    domain: Interval

    name = "jacobi"

    def __init__(self, size: int, alpha: Exact = 0, beta: Exact = 0, domain: Domain = (-1, 1)) -> None:
        self._settle(size=size, alpha=exponent(alpha, "alpha"), beta=exponent(beta, "beta"), domain=domain)


@dataclass(frozen=True, init=False)
class Gegenbauer(JacobiBasis):
    """φₖ = Cₖ^(λ)(t), for a rational `order` λ > −1/2 other than 0. The weight is (1 − t²)^(λ − 1/2)."""

    size: int
    order: sympy.Rational
    domain: Interval

    name = "gegenbauer"
    alpha = beta = property(lambda self: self.order - sympy.S.Half)

    def __init__(self, size: int, order: Exact = 1, domain: Domain = (-1, 1)) -> None:
        if (order := exponent(order, "the order of Gegenbauer polynomials", -sympy.S.Half)) == 0:
            raise InputError("Gegenbauer polynomials of order 0 vanish; their limit is the chebyshev basis")
        self._settle(size=size, order=order, domain=domain)

    def _growth(self, k: int) -> fmpq:
        return to_fmpq((2 * self.order + k) / (self.alpha + 1 + k))
