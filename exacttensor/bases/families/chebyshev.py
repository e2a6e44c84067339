"""Chebyshev polynomials of both kinds on an interval. Integrals are in dx, as for every basis."""

import sympy
from flint import fmpq

from exacttensor.bases.basis import Orders
from exacttensor.bases.cells.bands import Band, chebyshev_bands
from exacttensor.bases.families.jacobi import JacobiBasis
from exacttensor.bases.legendre import IntervalBasis


class Chebyshev(JacobiBasis, IntervalBasis):
    """φₖ = Tₖ(t), where t maps the interval onto [−1, 1]. The `weight` is 1/√(1 − t²)."""

    name = "chebyshev"
    alpha = beta = -sympy.S.Half

    def _growth(self, k: int) -> fmpq:
        return fmpq(2 * k + 2, 2 * k + 1)

    def _bands(self, weight: sympy.Expr, orders: Orders) -> list[Band]:
        return chebyshev_bands(self.cells[0], weight, orders)


class ChebyshevU(JacobiBasis, IntervalBasis):
    """φₖ = Uₖ(t), the polynomials of the second kind. The `weight` is √(1 − t²)."""

    name = "chebyshev-u"
    alpha = beta = sympy.S.Half

    def _growth(self, k: int) -> fmpq:
        return fmpq(2 * k + 4, 2 * k + 3)
