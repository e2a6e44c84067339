"""The engine for bases that are, on each of their cells, finite series in a reference system."""

from abc import abstractmethod
from functools import cached_property, lru_cache
from itertools import pairwise
from math import inf
from typing import Any, ClassVar

import sympy
from flint import fmpq

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.evaluation import Evaluator
from exacttensor.bases.cells.system import System
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.matrix import ExactMatrix, scattered, total
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.exact.terms import Term
from exacttensor.bases.integrals.between_bases import by_columns
from exacttensor.bases.integrals.dispatch import cell_integrals
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X


class CellBasis(Basis):
    """A basis given by its cells, from left to right."""

    @abstractmethod
    def _cells(self) -> list[Cell]: ...

    @abstractmethod
    def _frame(self, count: int) -> "CellBasis":
        """Return the basis of the first `count` scaled functions of each cell's derived system, by degree."""

    @property
    def cells(self) -> list[Cell]:
        """The cells, built once for equal bases."""
        return _cells_of(self)

    def _expression(self, i: int) -> sympy.Expr:
        return self._combination({i: sympy.S.One})

    def _combination(self, weights: dict[int, sympy.Expr]) -> sympy.Expr:
        *inner, last = self.cells
        branches = [(cell.combination(weights), cell.ends[1] > X) for cell in inner]
        return sympy.Piecewise(*branches, (last.combination(weights), True))

    @cached_property
    def smoothness(self) -> float:
        if len(self.cells) == 1:
            return inf
        # Neighbouring pieces solve one linear differential equation of this order, so agreeing so far is final.
        for order in range(2 * max(cell.count for cell in self.cells)):
            for before, after in pairwise(cell.derivative(order) for cell in self.cells):
                if (before.end_values(before.sides[1]) - after.end_values(after.sides[0])).terms:
                    return order - 1
        return inf

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        first, last = self.cells[0].derivative(derivative), self.cells[-1].derivative(derivative)
        return first.end_values(first.sides[0]), last.end_values(last.sides[1])

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        cells = [cell.derivative(1) for cell in self.cells]
        frame = self._frame(max(cell.count for cell in cells))
        blocks = []
        for position, (cell, target) in enumerate(zip(cells, frame.cells, strict=True)):
            places = [{n * len(cells) + position: fmpq(1)} for n in range(cell.count)]
            spread = Term(1 / target.parts[0].constant, places)
            blocks.append(cell.coefficients @ ExactMatrix.of((cell.count, frame.size), [spread]))
        return frame, total(blocks, (self.size, frame.size)).T

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if other.raw is not other:
            return other._matrix(weight, orders[::-1], self).T
        if not isinstance(other, CellBasis) or self._layout != other._layout:
            return by_columns(self, weight, orders, other)
        p, q = orders
        blocks = [
            (cell_integrals(a.compact.derivative(p), b.compact.derivative(q), weight), a.support, b.support)
            for a, b in zip(self.cells, other.cells, strict=True)
            if a.support and b.support
        ]
        return scattered(blocks, (self.size, other.size))

    @property
    def _layout(self) -> list[Any]:
        return [(type(cell.system), cell.origin, cell.scale) for cell in self.cells]

    def _integrals(self, weight: sympy.Expr, order: int = 0) -> ExactMatrix:
        blocks = [cell_integrals(cell.derivative(order), cell.unity(), weight) for cell in self.cells]
        return total(blocks, (self.size, 1))

    def _evaluate(self, points: Any, arithmetic: Arithmetic, order: int, change: ExactMatrix | None) -> Array:
        return _evaluator(self, order, change)(points, arithmetic)


@lru_cache(maxsize=256)
def _cells_of(basis: CellBasis) -> list[Cell]:
    return basis._cells()


@lru_cache(maxsize=256)
def _evaluator(basis: CellBasis, order: int, change: ExactMatrix | None) -> Evaluator:
    return Evaluator([cell.derivative(order) for cell in basis.cells], change)


class SingleCellBasis(CellBasis):
    """A family whose function k is Σ stencil(k)[m] · f_{k+m} on the whole domain."""

    system: ClassVar[System]

    @staticmethod
    def stencil(k: Any) -> Series:
        """Return the coefficients by offset m, for a rational or a sympy symbol k."""
        return {0: k**0}

    def _placement(self) -> tuple[sympy.Expr, sympy.Expr]:
        """Return the origin and the scale that map the reference interval onto the domain."""
        if not self.domain.bounded:
            raise InputError(f"a {self.name} basis needs a bounded interval, not {self.domain}")
        scale = self.domain.length / (self.system.upper - self.system.lower)
        return self.domain.start - scale * self.system.lower, scale

    def _rows(self) -> sparse.Rows:
        return [shifted(self.stencil(fmpq(k)), k) for k in range(self.size)]

    def _cells(self) -> list[Cell]:
        return [Cell(self.system, *self._placement(), (Term(sympy.S.One, self._rows()),))]


def shifted(stencil: Series, k: int) -> Series:
    """Return the series of a stencil at index k."""
    return {k + offset: value for offset, value in stencil.items() if value != 0}
