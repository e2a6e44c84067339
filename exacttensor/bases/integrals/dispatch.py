"""The integrals over one cell: banded and rational for polynomial weights, closed forms or balls otherwise."""

from functools import lru_cache, partial
from math import log

import sympy
from flint import fmpq, fmpq_poly

from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.exact.terms import Term, rational_parts, to_fmpq
from exacttensor.errors import LimitError
from exacttensor.formulas.limits import MAX_DIGITS
from exacttensor.formulas.symbols import X


@lru_cache(maxsize=1024)
def in_reference(weight: sympy.Expr, origin: sympy.Expr, scale: sympy.Expr) -> dict[sympy.Expr, fmpq_poly]:
    """Return the polynomial weight(origin + scale·t) as a rational polynomial in t for each irrational part."""
    if weight.is_Rational:
        return {sympy.S.One: fmpq_poly([to_fmpq(weight)])}
    rational_map = origin.is_Rational and scale.is_Rational
    parts: dict[sympy.Expr, fmpq_poly] = {}
    for monomial, value in rational_parts(
        weight if rational_map else weight.subs(X, origin + scale * X)
    ).items():
        constant, power = monomial.as_coeff_exponent(X)
        parts[constant] = parts.get(constant, fmpq_poly()) + fmpq_poly([value]).left_shift(int(power))
    if not rational_map:
        return parts
    line = fmpq_poly([to_fmpq(origin), to_fmpq(scale)])
    return {constant: polynomial(line) for constant, polynomial in parts.items()}


def _polynomial_integrals(left: Cell, right: Cell, weight: sympy.Expr) -> list[Term] | None:
    terms = []
    for factor, polynomial in in_reference(weight, left.origin, left.scale).items():
        coefficients: list[fmpq] = polynomial.coeffs()
        for a in left.parts:
            for b in right.parts:
                paired = left.system.pairing(a.rows, right.system, b.rows, coefficients)
                if paired is None:
                    return None
                outside = factor * abs(left.scale) * a.constant * b.constant
                terms += [Term(outside * constant, rows, a.left, b.left) for constant, rows in paired]
    return terms


def _check_powers(weight: sympy.Expr, cell: Cell, ends: list[sympy.Expr]) -> None:
    """Refuse a power such as 2^(10⁹x), whose values sympy would write out in full."""
    for node in weight.atoms(sympy.Pow, sympy.exp):
        base, exponent = node.as_base_exp()
        logarithm = exponent * sympy.log(base)
        if base.is_number and exponent.is_polynomial(X) and logarithm.has(X) and logarithm.has(sympy.log):
            for point in (*ends, cell.origin, cell.origin + cell.scale):
                if abs(logarithm.subs(X, point).n()) > MAX_DIGITS * log(10):
                    raise LimitError(f"{node} has more than {MAX_DIGITS:,} digits at x = {point}")


def cell_integrals(left: Cell, right: Cell, weight: sympy.Expr) -> ExactMatrix:
    """Return ∫ weight · leftᵢ · rightⱼ dx over a cell that the two share."""
    shape = left.size, right.size
    if left.is_empty or right.is_empty:
        return total([], shape)
    if weight.is_polynomial(X) and (terms := _polynomial_integrals(left, right, weight)) is not None:
        return ExactMatrix.of(shape, terms)

    from exacttensor.bases.integrals.breakpoints import segments
    from exacttensor.bases.integrals.closed_forms import closed_products
    from exacttensor.bases.integrals.quadrature import Quadrature

    parts = segments(weight, *left.ends)
    if len(parts) == 1 and parts[0].weight != weight:
        return cell_integrals(left, right, parts[0].weight)
    pieces = [part for part in parts if part.weight != 0]
    if not pieces:
        return total([], shape)
    for piece in pieces:
        _check_powers(piece.weight, left, [end for end in piece[:2] if end.is_finite])
    quadrature = Quadrature(left, right, pieces)
    reference = ExactMatrix(
        (left.count, right.count), partial(closed_products, left, right, pieces), quadrature.products
    )
    return left.coefficients @ reference @ right.coefficients.T * abs(left.scale)
