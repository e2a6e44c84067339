"""Integrals between bases that share no cells, one function of the second at a time."""

from typing import TYPE_CHECKING

import sympy

from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.bases.interval import Interval
from exacttensor.formulas.symbols import X

if TYPE_CHECKING:
    from exacttensor.bases.cell_basis import CellBasis
    from exacttensor.bases.custom import CustomBasis


def derivative_of(function: sympy.Expr, domain: Interval, order: int) -> sympy.Expr:
    """Return a derivative, segment by segment."""
    *inner, last = segments(function, domain.start, domain.end)
    branches = [(segment.weight.diff(X, order), segment.end > X) for segment in inner]
    return sympy.Piecewise(*branches, (last.weight.diff(X, order), True))


def side_by_side(columns: list[ExactMatrix]) -> ExactMatrix:
    """Return the matrix that has these columns."""
    shape = columns[0].shape[0], len(columns)
    places = [ExactMatrix.from_entries((1, shape[1]), {(0, j): sympy.S.One}) for j in range(shape[1])]
    return total([column @ place for column, place in zip(columns, places, strict=True)], shape)


def by_columns(
    left: "CellBasis | CustomBasis", weight: sympy.Expr, orders: Orders, right: Basis
) -> ExactMatrix:
    """Return ∫ weight · leftᵢ⁽ᵖ⁾ · rightⱼ⁽ᵠ⁾, taking each function on the right into the weight."""
    factors = [derivative_of(function, right.domain, orders[1]) for function in right.expressions()]
    return side_by_side([left._integrals(weight * factor, orders[0]) for factor in factors])
