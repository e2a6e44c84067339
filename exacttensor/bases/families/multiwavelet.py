"""Polynomial multiwavelets on an interval."""

from dataclasses import dataclass
from functools import cache

import sympy
from flint import fmpq, fmpq_poly

from exacttensor.bases.cell_basis import CellBasis
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.exact.terms import MatrixTerm
from exacttensor.bases.families.piecewise import MAX_BREAKPOINTS, PiecewiseLegendre
from exacttensor.bases.interval import Domain, Interval
from exacttensor.bases.legendre import LEGENDRE
from exacttensor.checks import whole
from exacttensor.errors import InputError

MAX_DEGREE = 20


def _restricted(series: Series, pieces: int, piece: int) -> Series:
    """Return a Legendre series on one of equal pieces of [−1, 1], as a series on that piece."""
    return LEGENDRE.from_polynomial(
        LEGENDRE.polynomial(series)(fmpq_poly([2 * piece + 1 - pieces, 1]) / pieces)
    )


@cache
def _mothers(order: int) -> list[list[Series]]:
    """Return each wavelet's two halves: Gram–Schmidt on the projections of Pₙ, n < 2·order, onto them."""
    rows = [
        {
            half * order + n: value
            for half in (0, 1)
            for n, value in _restricted({degree: fmpq(1)}, 2, half).items()
            if n < order
        }
        for degree in range(2 * order)
    ]
    weighted = [{n: value * LEGENDRE.norm(fmpq(n % order)) for n, value in row.items()} for row in rows]
    lower, _ = sparse.ldl(sparse.product(weighted, sparse.transpose(rows, 2 * order), 2 * order))
    return [
        [
            {n % order: value / row[max(row)] for n, value in row.items() if n // order == half}
            for half in (0, 1)
        ]
        for row in sparse.substitute(lower, rows)[order:]
    ]


@dataclass(frozen=True, init=False)
class Multiwavelet(CellBasis):
    """Alpert's orthogonal basis: P₀ … P_degree, then degree + 1 wavelets for each dyadic interval, coarse first.

    Size (degree + 1)·2ᴸ spans all piecewise polynomials on 2ᴸ equal cells. Wavelet j of an interval has
    degree + 1 + j vanishing moments. Degree 0 is Haar's basis.
    """

    size: int
    domain: Interval
    degree: int

    name = "multiwavelet"

    def __init__(self, size: int, domain: Domain = (-1, 1), degree: int = 2) -> None:
        self._settle(size=size, domain=domain, degree=whole(degree, "the degree", 0, MAX_DEGREE))
        whole(self.size, f"the size at degree {self.degree}", 1, (MAX_BREAKPOINTS + 1) * (self.degree + 1))
        if not self.domain.bounded:
            raise InputError(f"a multiwavelet basis needs a bounded interval, not {self.domain}")

    def _cells(self) -> list[Cell]:
        order = self.degree + 1
        levels = ((self.size - 1) // order).bit_length()
        scale = self.domain.length / (2 << levels)
        cells = []
        for position in range(1 << levels):
            rows: list[Series] = [{} for _ in range(order << levels)]
            rows[:order] = [_restricted({n: fmpq(1)}, 1 << levels, position) for n in range(order)]
            for level in range(levels):
                pieces = 1 << (levels - level - 1)
                half, piece = divmod(position, pieces)
                for j, halves in enumerate(_mothers(order)):
                    rows[((1 << level) + half // 2) * order + j] = _restricted(
                        halves[half % 2], pieces, piece
                    )
            origin = self.domain.start + (2 * position + 1) * scale
            cells.append(Cell(LEGENDRE, origin, scale, (MatrixTerm(sympy.S.One, rows[: self.size]),)))
        return cells

    def _frame(self, count: int) -> CellBasis:
        return PiecewiseLegendre(
            count * len(self.cells), self.domain, [cell.ends[0] for cell in self.cells[1:]]
        )
