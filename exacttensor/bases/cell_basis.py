"""The engine for bases that are, on each of their cells, finite series in a reference system."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from math import inf
from operator import mul
from typing import Any, ClassVar, cast

import sympy
from flint import fmpq

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.basis import Basis, ChangedBasis, Orders
from exacttensor.bases.cells.bands import Band, stencil_bands
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.evaluation import Evaluator
from exacttensor.bases.cells.products import can_multiply, multiplied, on_common_cells
from exacttensor.bases.cells.recurrences import RecurrenceSystem, ThreeTermSystem
from exacttensor.bases.cells.system import System
from exacttensor.bases.derivation import Placement
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.blocks import scattered, stacked
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.exact.symmetric import ExactTensor, ascending
from exacttensor.bases.exact.terms import MatrixTerm
from exacttensor.bases.integrals.breakpoints import derivative_of
from exacttensor.bases.integrals.dispatch import cell_integrals
from exacttensor.bases.parameters import PLAIN_X
from exacttensor.bases.values import Points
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
        return frame, coefficients_in(frame, cells)

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if isinstance(other, CellBasis):
            lefts, rights = _derivatives(self.cells, orders[0]), _derivatives(other.cells, orders[1])
            if (matrix := _paired(lefts, rights, weight)) is not None:
                return matrix
        return by_columns(self._integrals, weight, orders, other)

    def _products(self, order: int, weight: sympy.Expr, change: ExactMatrix | None) -> ExactTensor:
        if not can_multiply(self.cells):
            return super()._products(order, weight, change)
        cells = self.cells if change is None else _changed(self.cells, change)
        if cells is None:
            return self._products(order, weight, None).changed(change or ExactMatrix.identity(self.size))
        pairs = ascending(self.size, 2)
        squares = [multiplied(cell, cell, pairs) for cell in cells]
        unfolding = _paired(squares, squares if order == 4 else cells, weight)
        assert unfolding is not None
        return ExactTensor(self.size, order, 2, unfolding)

    def _integrals(self, weight: sympy.Expr, order: int = 0) -> ExactMatrix:
        blocks = [cell_integrals(cell.derivative(order), cell.unity(), weight) for cell in self.cells]
        return total(blocks, (self.size, 1))

    def _evaluated_cells(self) -> list[Cell]:
        """Return the cells whose recurrences give the values."""
        return self.cells

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        return _evaluator(self, order, id(change), change)(points, arithmetic)


@lru_cache(maxsize=256)
def _cells_of(basis: CellBasis) -> list[Cell]:
    return basis._cells()


@lru_cache(maxsize=256)
def _evaluator(basis: CellBasis, order: int, identity: int, change: ExactMatrix | None) -> Evaluator:
    """The identity of `change` comes first in the key, so that matrices are never compared by value."""
    return Evaluator(_derivatives(basis._evaluated_cells(), order), change)


def _derivatives(cells: list[Cell], order: int) -> list[Cell]:
    return [cell.derivative(order) for cell in cells]


def _paired(lefts: list[Cell], rights: list[Cell], weight: sympy.Expr) -> ExactMatrix | None:
    """Return ∫ weight · leftᵢ · rightⱼ dx, or None if the two have no common cells."""
    common = on_common_cells(lefts, rights)
    if common is None:
        return None
    blocks = [
        (cell_integrals(a.compact, b.compact, weight), a.support, b.support)
        for a, b in common
        if a.support and b.support
    ]
    return scattered(blocks, (lefts[0].size, rights[0].size))


def by_columns(
    integrals: Callable[[sympy.Expr, int], ExactMatrix], weight: sympy.Expr, orders: Orders, right: Basis
) -> ExactMatrix:
    """Return ∫ weight · φᵢ⁽ᵖ⁾ · rightⱼ⁽ᵠ⁾ from the columns ∫ w φᵢ⁽ᵖ⁾, taking each function on the right into w."""
    factors = [derivative_of(function, right.domain, orders[1]) for function in right.expressions(X)]
    return stacked([integrals(weight * factor, orders[0]).T for factor in factors]).T


def coefficients_in(frame: CellBasis, cells: list[Cell]) -> ExactMatrix:
    """Return the coefficients, as columns, of the functions on some cells in the basis of their own systems."""
    blocks = [
        (cell.compact.coefficients / target.parts[0].constant, cell.support, places[: cell.count])
        for position, (cell, target) in enumerate(zip(cells, frame.cells, strict=True))
        if cell.support and (places := range(position, frame.size, len(cells)))
    ]
    return scattered(blocks, (cells[0].size, frame.size)).T


def changed_cells(basis: Basis) -> list[Cell] | None:
    """Return the cells of a basis in any form, or None if it has none or its functions have no closed form."""
    if not isinstance(basis.raw, CellBasis):
        return None
    return _changed(basis.raw.cells, basis.change) if isinstance(basis, ChangedBasis) else basis.raw.cells


def _changed(cells: list[Cell], change: ExactMatrix) -> list[Cell] | None:
    changed = []
    for cell in cells:
        parts = (change @ ExactMatrix.of((cell.size, cell.count), cell.parts)).terms
        if parts is None or any(part.right for part in parts):
            return None
        changed.append(replace(cell, parts=parts or cell.parts))
    return changed


class SingleCellBasis(CellBasis):
    """A family whose function k is Σ stencil(k)[m] · f_{k+m} on the whole domain."""

    system: ClassVar[System]

    @staticmethod
    def stencil(k: Any) -> Series:
        """Return the coefficients by offset m, for a rational or a sympy symbol k."""
        return {0: k**0}

    def _settle(self, **values: Any) -> None:
        super()._settle(**values)
        self._place()

    def _place(self) -> Cell:
        """Return the cell without its functions: the map of the reference interval onto the domain."""
        if not self.domain.bounded:
            raise InputError(f"a {self.name} basis needs a bounded interval, not {self.domain}")
        scale = self.domain.length / (self.system.upper - self.system.lower)
        return Cell(self.system, self.domain.start - scale * self.system.lower, scale, ())

    @property
    def smoothness(self) -> float:
        return inf

    def _meets(self, kind: str, derivative: int) -> bool:
        return _meets_anywhere(self._standard() or self, kind, derivative)  # a move changes no zero

    def _standard(self) -> "SingleCellBasis | None":
        """Return the same family in one fixed place, if there is one."""
        return None

    def _placement(self, form: Basis) -> Placement | None:
        if form != form.orthonormal() or (standard := self._standard()) is None:
            return None
        here, there = self._place(), standard._place()
        scale = here.scale / there.scale
        return Placement(standard.orthonormal(), here.origin - scale * there.origin, scale)

    def _rows(self) -> sparse.Rows:
        return [shifted(self.stencil(fmpq(k)), k) for k in range(self.size)]

    def _cells(self) -> list[Cell]:
        return [replace(self._place(), parts=(MatrixTerm(sympy.S.One, self._rows()),))]

    def _bands(self, weight: sympy.Expr, orders: Orders) -> list[Band]:
        return stencil_bands(self.cells[0], self.stencil, weight, orders)


_meets_anywhere = lru_cache(maxsize=256)(CellBasis._meets)


class WeightedBasis(SingleCellBasis):
    """Multiples of the functions of a three-term recurrence that are orthogonal under `weight`, and not in dx.

    Integrals come from their exact series in `system`. Values come from their own recurrence, which stays
    accurate where they are small beside their maximum.
    """

    system: ClassVar[RecurrenceSystem]
    max_size = 512  # the series are dense, and their rationals long

    @property
    @abstractmethod
    def _own_system(self) -> ThreeTermSystem: ...

    @abstractmethod
    def _weight(self) -> sympy.Expr: ...

    def _growth(self, k: int) -> fmpq:
        """Return cₖ₊₁/cₖ, where φₖ = cₖ fₖ and c₀ = 1."""
        return fmpq(1)

    @property
    def weight(self) -> sympy.Expr:
        """The weight under which the functions are orthogonal, in `Symbol("x")`: `matrix(weight)` is diagonal."""
        return self._weight().xreplace({X: PLAIN_X})

    def _factors(self) -> list[fmpq]:
        return list(accumulate(map(self._growth, range(self.size - 1)), mul, initial=fmpq(1)))

    def _rows(self) -> sparse.Rows:
        rows: list[Series] = [{}, {0: fmpq(1)}]
        for up, middle, down in map(self._own_system.jacobi, map(fmpq, range(self.size - 1))):
            rows.append(
                sparse.accumulate(
                    self.system.multiply(rows[-1], [-middle / up, 1 / up]), rows[-2], -down / up
                )
            )
        return [
            sparse.accumulate({}, row, factor) for row, factor in zip(rows[1:], self._factors(), strict=True)
        ]

    def _evaluated_cells(self) -> list[Cell]:
        functions = MatrixTerm(sympy.S.One, [{k: factor} for k, factor in enumerate(self._factors())])
        return [replace(self._place(), system=cast(System, self._own_system), parts=(functions,))]

    def _bands(self, weight: sympy.Expr, orders: Orders) -> list[Band]:
        return Basis._bands(self, weight, orders)


def shifted(stencil: Series, k: int) -> Series:
    """Return the series of a stencil at index k."""
    return {k + offset: value for offset, value in stencil.items() if value != 0}
