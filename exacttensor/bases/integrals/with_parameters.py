"""Closed forms over a cell when the weight is no polynomial, and it or the cell holds parameters."""

from dataclasses import replace

import sympy

from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.exact.terms import MatrixTerm
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.bases.integrals.closed_forms import closed_products
from exacttensor.bases.parameters import names, parameters_of, real_stand_ins
from exacttensor.errors import InputError, NotExactError
from exacttensor.formulas.symbols import X


def on_reference_cell(cell: Cell) -> Cell:
    """Return the cell with x = t."""
    return replace(cell, origin=sympy.S.Zero, scale=sympy.S.One, mirrored=False)


def in_reference_variable(weight: sympy.Expr, cell: Cell) -> sympy.Expr:
    """Return weight(origin + scale·x), with the parameters cancelled wherever the map makes them cancel."""

    def cancelled(node: sympy.Expr) -> sympy.Expr:
        return node.func(*(sympy.expand(sympy.cancel(argument)) for argument in node.args))

    mapped = weight.xreplace({X: cell.origin + cell.scale * X})
    return mapped.replace(lambda node: node.is_Pow or (node.is_Function and not node.is_Piecewise), cancelled)


def reference_products(left: Cell, right: Cell, weight: sympy.Expr) -> tuple[list[MatrixTerm], sympy.Expr]:
    """Return the terms of `closed_products` for a weight in t, and that weight at sample values of its parameters.

    The terms hold where the integrals converge, which the sample lets the caller check.
    """
    free = parameters_of(weight)
    real = real_stand_ins(free)
    if (length := left.jacobian.as_coeff_Mul()[1]) in free:
        real[length] = sympy.Dummy(str(length), positive=True)
    left, right = on_reference_cell(left), on_reference_cell(right)
    try:
        pieces = [piece for piece in segments(weight.xreplace(real), *left.ends) if piece.weight != 0]
    except (InputError, TypeError):
        raise InputError(f"the breakpoints of a weight cannot be placed without {names(free)}") from None
    terms = closed_products(left, right, pieces)
    if terms is None:
        raise NotExactError(
            f"no closed form is known for this weight with {names(free)}; give values, "
            "or state the signs that convergence needs, as in Symbol('a', positive=True)"
        )
    back = {stand_in: symbol for symbol, stand_in in real.items()}
    # Equal or round values could cancel a pole that is there for all others.
    values = (2 + sympy.Rational(1, prime) for prime in sympy.primerange(100, 10**6))
    samples = {
        symbol: next(values) * (-1 if symbol.is_nonpositive else 1) for symbol in sorted(free, key=str)
    }
    restored = [replace(term, constant=_real(term.constant).xreplace(back)) for term in terms]
    return restored, weight.xreplace(samples)


def _real(constant: sympy.Expr) -> sympy.Expr:
    """Work out real and imaginary parts, while the parameters are still known to be real."""
    return sympy.expand_complex(constant) if constant.has(sympy.I) else constant
