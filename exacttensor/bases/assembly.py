"""Three ways to form a matrix of integrals in working precision, for the precision study.

Only `exact` is used by any solver. The other two are what floating-point codes commonly do.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from flint import arb, ctx, fmpq

from exacttensor.arithmetic import Array, Balls, Floating, chosen, precision
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.arguments import x_expression
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.cell_basis import CellBasis
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.evaluation import as_balls
from exacttensor.bases.cells.recurrences import RecurrenceSystem, polynomial_table
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.exact.terms import MatrixTerm
from exacttensor.bases.parameters import Exact
from exacttensor.checks import one_of
from exacttensor.errors import InputError, RangeError
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.symbols import X

METHODS = ("exact", "gauss", "monomial")


def assemble(
    basis: Basis,
    arithmetic: Floating | None = None,
    method: str = "exact",
    weight: Exact = 1,
    derivatives: Orders = (0, 0),
    *,
    digits: int | None = None,
) -> Array:
    """Return ∫ weight · φᵢ⁽ᵖ⁾ φⱼ⁽ᵠ⁾ dx in a floating arithmetic.

    "exact" rounds the exact matrix once. "gauss" sums a Gauss rule, and "monomial" expands the functions
    in powers of the reference variable; both round every product and sum, in a fixed order.
    """
    arithmetic = chosen(arithmetic, digits)
    if one_of(method, "assembly", METHODS) == "exact":
        return basis.matrix(weight, derivatives).rounded(arithmetic)
    form = _by_quadrature if method == "gauss" else _by_monomials
    try:
        with arithmetic.context(), np.errstate(over="raise", invalid="raise"):
            matrix = form(basis, arithmetic, x_expression(weight, basis.size), derivatives)
    except FloatingPointError:
        raise RangeError(f"{method} assembly overflows float64 at size {basis.size}") from None
    if derivatives[0] == derivatives[1]:
        below = np.tril_indices(basis.size, -1)
        matrix[below] = matrix.T[below]
    return arithmetic.export(matrix)


def _product(left: Array, right: Array, arithmetic: Floating) -> Array:
    """Multiply term by term. BLAS would choose the order and fuse operations, differently on each machine."""
    total = arithmetic.zeros((len(left), right.shape[1]))
    for column, row in zip(left.T, right, strict=True):
        rows, columns = np.flatnonzero(column != 0), np.flatnonzero(row != 0)
        total[np.ix_(rows, columns)] += np.outer(column[rows], row[columns])
    return total


def _by_quadrature(basis: Basis, arithmetic: Floating, weight: sympy.Expr, derivatives: Orders) -> Array:
    if not isinstance(basis.raw, CellBasis):
        raise InputError(f"there is no Gauss rule for a {basis.raw.name} basis")
    nodes, weights = [], []
    with precision(arithmetic.bits + 64):
        for cell in basis.raw.cells:
            if weight.is_polynomial(X) and isinstance(cell.system, RecurrenceSystem):
                degree = sum(cell.derivative(order).count - 1 for order in derivatives)
                count = (degree + max(sympy.degree(weight, X), 0)) // 2 + 1  # the rule is then exact
            else:
                count = 4 * cell.count + arithmetic.bits // 2
            for node, share in _gauss_rule(cell, int(count)):
                nodes.append(node)
                weights.append(share)
        points = arithmetic.array(nodes)
        values = arithmetic.array([_value(weight, point) for point in as_balls(points, arithmetic)])
    left, right = (basis.evaluate_in(points, arithmetic, order) for order in derivatives)
    return _product(left.T * (arithmetic.array(weights) * values), right, arithmetic)


def _value(weight: sympy.Expr, point: arb) -> arb:
    def branch(*pieces: Any) -> sympy.Expr:
        return next(value for value, condition in pieces if condition.subs(X, float(point)))

    return enclose(weight.replace(sympy.Piecewise, branch), {X: point})


def _gauss_rule(cell: Cell, count: int) -> list[tuple[arb, arb]]:
    """Return nodes and weights for ∫ dx: Gauss–Legendre, or on an unbounded cell its own system's rule."""
    start, end = cell.ends
    if start.is_finite and end.is_finite:
        middle, half = enclose((start + end) / 2), enclose((end - start) / 2)
        rule = (arb.legendre_p_root(count, k, weight=True) for k in range(count))
        return [(middle + half * node, half * share) for node, share in rule]
    system = cell.system
    assert isinstance(system, RecurrenceSystem)
    with precision(ctx.prec + 4 * count):
        roots = [root.real for root, _ in polynomial_table(system, count + 1)[count].numer().complex_roots()]
        squares = system.squares(count) or [1] * count
        norms = np.array([arb(system.norm(fmpq(n)) * squares[n]) for n in range(count)], dtype=object)
        values = system.values(np.array(roots, dtype=object), count)
        kernel = ((values * values).T / norms).sum(axis=1)
        christoffel = enclose(system.norm_constant * cell.jacobian) / kernel
        return [
            (enclose(cell.origin) + enclose(cell.scale) * t, w)
            for t, w in zip(roots, christoffel, strict=True)
        ]


def _only_cell(basis: Basis) -> Cell | None:
    """Return the cell of a basis of polynomials, or of polynomials times one envelope."""
    cells = basis.raw.cells if isinstance(basis.raw, CellBasis) else []
    return cells[0] if len(cells) == 1 and isinstance(cells[0].system, RecurrenceSystem) else None


def monomial_coefficients(basis: Basis, cell: Cell) -> ExactMatrix:
    """Return C with function i of the cell = Σₘ C[i, m] tᵐ times the envelope."""
    polynomials = polynomial_table(cell.system, cell.count)
    rows = [{m: value for m, value in enumerate(polynomial.coeffs()) if value} for polynomial in polynomials]
    powers = ExactMatrix.of(
        (cell.count,) * 2, [MatrixTerm(sympy.S.One, rows, cell.system.squares(cell.count))]
    )
    return basis.change @ (cell.coefficients @ powers)


@lru_cache(maxsize=64)
def _moments(system: RecurrenceSystem, count: int) -> list[sympy.Expr]:
    """Return ∫ tᵏ envelope² dt for k < count: the part of tᵏ f₀ along f₀."""
    series, moments = {0: fmpq(1)}, []
    for power in range(count):
        moments.append(to_sympy(series.get(0, 0) * system.norm(fmpq(0))) * system.norm_constant)
        series = {n: v for n, v in system.multiply(series, [0, 1]).items() if n < count - power}
    return moments


def _by_monomials(basis: Basis, arithmetic: Floating, weight: sympy.Expr, derivatives: Orders) -> Array:
    cell = _only_cell(basis)
    if cell is None:
        raise InputError(f"a {basis.raw.name} basis has no expansion in monomials")
    if not weight.is_polynomial(X):
        raise InputError(f"monomial assembly needs a polynomial, not {weight}")
    left, right = (
        monomial_coefficients(basis, cell.derivative(n)).rounded_in(arithmetic) for n in derivatives
    )
    powers = np.add.outer(np.arange(left.shape[1]), np.arange(right.shape[1]))
    mapped = sympy.Poly(cell.jacobian * weight.subs(X, cell.origin + cell.scale * X), X).all_coeffs()[::-1]
    plain = arithmetic.array(_moments(cell.system, powers.max() + len(mapped)))
    shifted = np.lib.stride_tricks.sliding_window_view(plain, powers.max() + 1)
    weighted = _product(arithmetic.array([mapped]), shifted, arithmetic)[0]
    return _product(_product(left, weighted[powers], arithmetic), right.T, arithmetic)


@lru_cache(maxsize=64)
def monomial_condition(basis: Basis) -> arb | None:
    """Return the largest (Σₘ |cₘ| ‖tᵐ‖)² / ‖φ‖² over the functions φ = Σₘ cₘ tᵐ, or None without monomials.

    It is the factor by which the terms of a Gram entry, in monomial assembly, can exceed their sum.
    """
    cell, balls = _only_cell(basis), Balls(15)
    if cell is None:
        return None
    with balls.context():
        norms = balls.sqrt(balls.array(_moments(cell.system, 2 * cell.count)[::2]) * enclose(cell.jacobian))
        sizes = np.abs(monomial_coefficients(basis, cell).rounded(balls)) @ norms
        return max(ratio.mid() for ratio in sizes * sizes / basis.gram().rounded(balls).diagonal())
