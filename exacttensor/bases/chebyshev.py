"""Chebyshev polynomials on an interval."""

from flint import fmpq

from exacttensor.bases.basis import Basis
from exacttensor.bases.exact import sparse
from exacttensor.bases.legendre import LEGENDRE, IntervalBasis, Legendre


class Chebyshev(IntervalBasis):
    """φₖ = Tₖ(t), where t maps the interval onto [−1, 1].

    Integrals are in dx, as for every basis; the weight 1/√(1 − t²) makes the functions orthogonal.
    """

    name = "chebyshev"
    system = LEGENDRE
    max_size = 512  # its matrices are dense products of long rationals

    def _rows(self) -> sparse.Rows:
        rows = [{0: fmpq(1)}, {1: fmpq(1)}]
        while len(rows) < self.size:
            rows.append(sparse.accumulate(LEGENDRE.multiply(rows[-1], [0, 2]), rows[-2], -1))
        return rows[: self.size]

    def orthonormal(self) -> Basis:
        """Gram–Schmidt gives the same functions from any polynomials of rising degree."""
        return Legendre(self.size, self.domain).orthonormal()
