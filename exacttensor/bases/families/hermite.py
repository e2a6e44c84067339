"""Hermite functions on the line."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import sympy
from flint import arb, fmpq, fmpz

from exacttensor.bases.arguments import positive
from exacttensor.bases.basis import Basis
from exacttensor.bases.cell_basis import CellBasis, SingleCellBasis
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.recurrences import RADII, Index, RecurrenceSystem
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.exact.terms import MatrixTerm, Squares, exact_root
from exacttensor.bases.interval import Interval
from exacttensor.bases.parameters import Exact, constant


class HermiteSystem(RecurrenceSystem):
    """Hₙ(t) exp(−t²/2) on the line, scaled to the norm π^(1/4).

    Bounds come from Mehler's formula: for 0 < r < 1 and κ = (1 − r)/(1 + r),
    Σ rⁿ |f̂ₙ(x + iy)|² = (1 − r²)^(−1/2) exp(−κx² + y²/κ), and no term exceeds the sum.
    """

    lower, upper = -sympy.oo, sympy.oo
    envelope = (fmpq(1, 2), fmpq(0))
    norm_constant = sympy.sqrt(sympy.pi)

    def jacobi(self, n: Any) -> tuple[Any, Any, Any]:
        return n**0 / 2, 0, n

    def norm(self, n: Any) -> Any:
        return fmpq(fmpz.fac_ui(int(n)) << int(n)) if isinstance(n, fmpq) else 2**n * sympy.factorial(n)

    def squares(self, count: int) -> Squares:
        return _inverse_norms(count)

    def differentiate(self, series: Series, index: Index = fmpq, floor: int = 0) -> Series:
        result: Series = {}
        for key, value in series.items():
            up, _, down = self.jacobi(index(key))
            sparse.accumulate(result, {key - 1: down, key + 1: -up}, value)
        return result

    def _bound(self, count: int, x: arb, y: arb, r: arb) -> tuple[arb, arb]:
        kappa = (1 - r) / (1 + r)
        return (
            (y * y / kappa - kappa * x * x).exp() / (r ** (count - 1) * (1 - r * r).sqrt())
        ).sqrt(), kappa * x

    def majorant(self, count: int, low: arb, high: arb, height: arb) -> arb:
        nearest = low.max(-high).max(arb(0))
        return min(self._bound(count, nearest, height, r)[0].upper() for r in RADII)

    def decay(self, count: int, start: arb) -> tuple[arb, arb]:
        return min((self._bound(count, start, arb(0), r) for r in RADII), key=lambda pair: pair[0].upper())

    def lost_bits(self, count: int) -> int:
        return 4 * count // 3


HERMITE = HermiteSystem(multiplies=True)


@cache
def _inverse_norms(count: int) -> list[fmpq]:
    return [1 / HERMITE.norm(fmpq(n)) for n in range(count)]


@dataclass(frozen=True, init=False)
class Hermite(SingleCellBasis):
    """The orthonormal functions φₖ = Hₖ(t) exp(−t²/2) / √(2ᵏ k! √π · scale), with t = (x − centre)/scale."""

    size: int
    scale: sympy.Expr
    centre: sympy.Expr

    name = "hermite"
    system = HERMITE
    domain = Interval.of("line")

    def __init__(self, size: int, scale: Exact = 1, centre: Exact = 0) -> None:
        self._settle(size=size, scale=positive(scale, "the scale of a basis"), centre=constant(centre))

    def _place(self) -> Cell:
        return Cell(HERMITE, self.centre, self.scale, ())

    def _cells(self) -> list[Cell]:
        functions = MatrixTerm(
            1 / exact_root(self.scale * HERMITE.norm_constant), self._rows(), HERMITE.squares(self.size)
        )
        return [replace(self._place(), parts=(functions,))]

    def _standard(self) -> SingleCellBasis:
        return Hermite(self.size)

    def _frame(self, count: int) -> CellBasis:
        return self.resized(count)

    def normalised(self) -> Basis:
        return self

    def orthonormal(self) -> Basis:
        return self
