"""The integrals over one cell: banded and rational for polynomial weights, closed forms or balls otherwise."""

from math import log

import sympy

from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.classical import classical_integrals
from exacttensor.bases.exact.entries import Terms
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.parameters import parameters_of
from exacttensor.errors import LimitError
from exacttensor.formulas.limits import MAX_DIGITS
from exacttensor.formulas.symbols import X


def _check_powers(weight: sympy.Expr, cell: Cell, ends: list[sympy.Expr]) -> None:
    """Refuse a power such as 2^(10⁹x), whose values sympy would write out in full."""
    for node in weight.atoms(sympy.Pow, sympy.exp):
        base, exponent = node.as_base_exp()
        if not (base.is_number and exponent.has(X) and exponent.is_polynomial(X)):
            continue
        if (logarithm := exponent * sympy.log(base)).has(sympy.log):
            for point in (*ends, cell.origin, cell.origin + cell.scale):
                if abs(logarithm.subs(X, point).n()) > MAX_DIGITS * log(10):
                    raise LimitError(f"{node} has more than {MAX_DIGITS:,} digits at x = {point}")


def cell_integrals(left: Cell, right: Cell, weight: sympy.Expr) -> ExactMatrix:
    """Return ∫ weight · leftᵢ · rightⱼ dx over a cell that the two share."""
    shape = left.size, right.size
    if left.is_empty or right.is_empty:
        return total([], shape)
    # With a long exponent the closed form is slow to derive, so it waits until it is asked for.
    exponents = [node.exp for node in weight.atoms(sympy.Pow) if node.exp.is_number and node.base.has(X)]
    is_short = all(value.is_Rational for value in exponents)
    if (is_short or parameters_of(weight, left.origin, left.scale)) and (
        terms := classical_integrals(left, right, weight)
    ) is not None:
        return ExactMatrix.of(shape, terms)

    if parameters_of(weight, left.origin, left.scale):
        return _with_parameters(left, right, weight)

    from exacttensor.bases.integrals.breakpoints import Segment, segments
    from exacttensor.bases.integrals.closed_forms import closed_products
    from exacttensor.bases.integrals.quadrature import Quadrature

    try:
        parts = segments(weight, *left.ends)
    except LimitError:
        if all(end.is_finite for end in left.ends):
            raise
        parts = (Segment(*left.ends, weight),)  # the quadrature cuts what it keeps of an unbounded cell
    if len(parts) == 1 and parts[0].weight != weight:
        return cell_integrals(left, right, parts[0].weight)
    pieces = [part for part in parts if part.weight != 0]
    if not pieces:
        return total([], shape)
    for piece in pieces:
        _check_powers(piece.weight, left, [end for end in piece[:2] if end.is_finite])
    quadrature = Quadrature(left, right, pieces, weight)

    def closed_form() -> Terms | None:
        if (terms := closed_products(left, right, pieces)) is None:
            return None
        reference = ExactMatrix.of((left.count, right.count), terms)
        return (left.coefficients @ reference @ right.coefficients.T).terms

    return ExactMatrix(shape, closed_form, quadrature.integrals) * left.jacobian


def _with_parameters(left: Cell, right: Cell, weight: sympy.Expr) -> ExactMatrix:
    from exacttensor.bases.integrals.with_parameters import (
        in_reference_variable,
        on_reference_cell,
        reference_products,
    )

    cells = on_reference_cell(left), on_reference_cell(right)
    constant, mapped = in_reference_variable(weight, left).as_independent(X, as_Add=False)
    if not parameters_of(mapped):
        return cell_integrals(*cells, mapped) * (constant * left.jacobian)
    terms, sample = reference_products(left, right, mapped)
    cell_integrals(*cells, sample)  # raises at a pole that the functions do not cancel
    reference = ExactMatrix.of((left.count, right.count), terms)
    return left.coefficients @ reference @ right.coefficients.T * (constant * left.jacobian)
