"""Closed forms of a matrix's entries in their indices i and j, derived symbolically and not fitted."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import sympy

from exacttensor.bases.arguments import Orders, degree
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.recurrences import RecurrenceSystem
from exacttensor.bases.cells.system import System
from exacttensor.bases.cells.trigonometric import COSINES, FULL, SINES
from exacttensor.bases.exact.sparse import Series
from exacttensor.bases.parameters import parameters_of
from exacttensor.checks import whole
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X

MAX_DEGREE = 12

ROW, COLUMN = sympy.symbols("i j", integer=True, nonnegative=True)
_T = sympy.Dummy("t", real=True)
_FIELD, _N = sympy.field([ROW], sympy.QQ)  # rational functions of the row, always in lowest terms


class Band(NamedTuple):
    """The entries whose indices meet all the conditions have this formula."""

    conditions: tuple[sympy.Basic, ...]
    formula: sympy.Expr

    def transposed(self) -> "Band":
        swap = {ROW: COLUMN, COLUMN: ROW}
        return Band(tuple(test.xreplace(swap) for test in self.conditions), self.formula.xreplace(swap))


def _parity(value: sympy.Expr, remainder: int) -> sympy.Basic:
    return sympy.Eq(sympy.Mod(value, 2), remainder)


Stencil = Callable[[Any], Series]
"""Gives the coefficients of function k on the reference functions, by their offset from k."""

Derivation = Callable[[sympy.Poly, Orders, int], Iterator[Band]]


def stencil_bands(cell: Cell, stencil: Stencil, weight: sympy.Expr, orders: Orders) -> list[Band]:
    """Return disjoint cases that hold at every size. Entries that no case covers are zero.

    Of a symmetric matrix (equal orders), only the entries with j ≥ i are described.
    """
    if isinstance(cell.system, RecurrenceSystem):
        return _derived(cell, partial(_recurrence, cell.system, stencil), weight, orders, sympy.factor)
    # Waves and Chebyshev polynomials read better as partial fractions.
    return _derived(cell, partial(_waves, cell.system), weight, orders, sympy.factor_terms)


def chebyshev_bands(cell: Cell, weight: sympy.Expr, orders: Orders) -> list[Band]:
    """Return the cases of `stencil_bands` for Chebyshev polynomials of the first kind."""
    return _derived(cell, _chebyshev, weight, orders, sympy.factor_terms)


def _derived(
    cell: Cell,
    derive: Derivation,
    weight: sympy.Expr,
    orders: Orders,
    tidy: Callable[[sympy.Expr], sympy.Expr],
) -> list[Band]:
    if not weight.is_polynomial(X):
        raise InputError("closed forms in the indices need a polynomial weight")
    if clashes := {str(ROW), str(COLUMN)} & set(map(str, parameters_of(weight, cell.origin, cell.scale))):
        raise InputError(f"closed forms are written in i and j, so rename the parameter {min(clashes)}")
    whole(degree(weight), "the degree of a weight whose bands are derived", 0, MAX_DEGREE)
    reference = sympy.Poly(weight.subs(X, cell.origin + cell.scale * _T), _T)
    factor = cell.jacobian * cell.parts[0].constant ** 2 / cell.scale ** sum(orders)
    bands = list(derive(reference, orders, 0))
    if orders[0] != orders[1]:
        bands += [band.transposed() for band in derive(reference, orders[::-1], 1)]
    bands = [Band(tests, tidy(factor * formula)) for tests, formula in bands]
    length, stand_in = cell.jacobian.as_content_primitive()[1], sympy.Dummy()
    turned = {-length: -stand_in} if length.is_Add else {}  # sympy writes s − t for the length t − s
    return [
        Band(tests, value.xreplace(turned).xreplace({stand_in: length}))
        for tests, value in bands
        if value != 0
    ]


def is_diagonal(bands: list[Band]) -> bool:
    """Return whether every case lies on the diagonal."""
    return all(sympy.Eq(COLUMN, ROW) in band.conditions for band in bands)


def normalised_bands(bands: list[Band], gram: list[Band]) -> list[Band]:
    """Return the cases for the functions divided by their norms, given those of the Gram matrix."""
    cases = [(formula, sympy.And(*tests)) for tests, formula in gram]
    norm = sympy.Piecewise(*cases).subs(COLUMN, ROW)

    def scaled(band: Band) -> sympy.Expr:
        roots = band.formula / sympy.sqrt(norm) / sympy.sqrt(norm.subs(ROW, COLUMN))
        known = [test.args for test in band.conditions if test.is_Equality and test.lhs.is_Symbol]
        return sympy.simplify(roots.subs(known))

    return [Band(band.conditions, scaled(band)) for band in bands]


def _recurrence(
    system: RecurrenceSystem, stencil: Stencil, weight: sympy.Poly, orders: Orders, first: int
) -> Iterator[Band]:
    """Yield the entries with j − i ≥ first.

    Integration by parts moves every derivative onto φᵢ, where the family's recurrences run on a symbolic index.
    Orthogonality leaves a few bands of that integral, and beyond them only the terms from the ends.
    """
    p, q = orders
    index, floor = _N.__add__, -weight.degree() - q - 2
    differentiated = stencil(_N)
    for _ in range(p):
        differentiated = system.differentiate(differentiated, index, floor)
    moved: dict[int, sympy.Expr] = {}
    for (power,), coefficient in weight.terms():
        series = system.multiply(differentiated, [0] * power + [1], index)
        for _ in range(q):
            series = system.differentiate(series, index, floor)
        for key, value in series.items():
            moved[key] = moved.get(key, 0) + (-1) ** q * coefficient * _FIELD(value).as_expr()

    far = [_end_terms(system, stencil, weight, orders, parity) for parity in (0, 1)]
    near = []
    for offset in range(first, max(moved, default=0) + 1):
        column = stencil(ROW + offset).items()
        inner = sum(moved.get(offset + m, 0) * c * _norm(system, offset + m) for m, c in column)
        near.append(sympy.factor(inner * system.norm_constant))
    while near and near[-1] == 0:
        near.pop()
    for offset, value in enumerate(near, first):
        yield Band((sympy.Eq(COLUMN, ROW + offset),), value + far[offset % 2].subs(COLUMN, ROW + offset))
    beyond = sympy.Ge(COLUMN, ROW + first + len(near))
    if far[0] == far[1]:
        yield Band((beyond,), far[0])
    else:
        yield from (Band((beyond, _parity(ROW + COLUMN, parity)), far[parity]) for parity in (0, 1))


def _norm(system: RecurrenceSystem, offset: int) -> sympy.Expr:
    """Return ∫ f²ᵢ₊ₒ, or for a system with scale factors, that times the factors of fᵢ and fᵢ₊ₒ."""
    if system.squares(1) is None:
        return system.norm(ROW + offset)
    return sympy.sqrt(
        sympy.prod(system.jacobi(ROW + k + 1)[2] / system.jacobi(ROW + k)[0] for k in range(offset))
    )


def _end_terms(
    system: RecurrenceSystem, stencil: Stencil, weight: sympy.Poly, orders: Orders, parity: int
) -> sympy.Expr:
    """Return Σ (−1)ʳ [(w φᵢ⁽ᵖ⁾)⁽ʳ⁾ φⱼ⁽ᵠ⁻¹⁻ʳ⁾] over r < q, for a parity of i + j."""
    p, q = orders

    def at_end(k: sympy.Symbol, order: int, side: int) -> sympy.Expr:
        return sum(c * system.end_derivative(k + m, order, side) for m, c in stencil(k).items())

    total = sympy.S.Zero
    for (side, end), r in product(enumerate((system.lower, system.upper)), range(q)):
        for k in range(r + 1) if end.is_finite else ():
            leibniz = sympy.binomial(r, k) * weight.as_expr().diff(_T, r - k).subs(_T, end)
            total += (
                (-1) ** (r + side + 1) * leibniz * at_end(ROW, p + k, side) * at_end(COLUMN, q - 1 - r, side)
            )
    # Each product has one sign from i and one from j, so only the parity of i + j matters.
    signs = (node for node in total.atoms(sympy.Pow) if node.base == -1)
    return sympy.factor(total.xreplace({node: node.subs({ROW: 0, COLUMN: parity}) for node in signs}))


def _waves(system: System, weight: sympy.Poly, orders: Orders, first: int) -> Iterator[Band]:
    """Yield the entries with j − i ≥ first, from the product-to-sum formulas."""

    def classes(k: sympy.Symbol) -> list[tuple[tuple[sympy.Basic, ...], sympy.Expr, int]]:
        """Return the conditions, the frequency, and the phase in quarter turns behind a cosine."""
        constant = ((sympy.Eq(k, 0),), sympy.S.Zero, 0)
        if system is SINES:
            return [((), k + 1, 1)]
        if system is COSINES:
            return [constant, ((k > 0,), k, 0)]
        return [constant, ((_parity(k, 1),), (k + 1) / 2, 0), ((_parity(k, 0), k > 0), k / 2, 1)]

    def moment(k: sympy.Expr, phase: int, sign: int) -> sympy.Expr:
        """Return ∫ w cos(kt − phase·π/2), where cos(k · upper) = sign."""
        wave, w = (lambda quarters: sympy.cos(quarters * sympy.pi / 2)), weight.as_expr()
        if k == 0:
            return wave(phase) * weight.integrate().eval(system.upper)
        ends = [
            sign * w.diff(_T, r).subs(_T, system.upper) - w.diff(_T, r).subs(_T, 0)
            for r in range(weight.degree() + 1)
        ]
        return sum((-1) ** r * wave(phase + r + 1) * end / k ** (r + 1) for r, end in enumerate(ends))

    for (row_tests, a, row_phase), (column_tests, b, column_phase) in product(classes(ROW), classes(COLUMN)):
        alpha, beta = row_phase - orders[0], column_phase - orders[1]
        parities = [((), 1)] if system is FULL else [((_parity(ROW + COLUMN, r),), (-1) ** r) for r in (0, 1)]
        tie = ROW + column_phase - row_phase  # the column with the same frequency as the row
        cases = [((sympy.Eq(COLUMN, tie),), a, 1)] if (a == 0) == (b == 0) and tie - ROW >= first else []
        if b != 0:
            later = sympy.Gt(COLUMN, ROW + max(column_phase - row_phase, 0) * (a != 0))
            cases += [((later, *tests), b, sign) for tests, sign in parities]
        for tests, other, sign in cases:
            value = moment(a + other, alpha + beta, sign) + moment(a - other, alpha - beta, sign)
            yield Band((*row_tests, *column_tests, *tests), a ** orders[0] * other ** orders[1] * value / 2)


def _chebyshev(weight: sympy.Poly, orders: Orders, first: int) -> Iterator[Band]:
    """Yield the entries with j ≥ i, from 2 TₘTₙ = Tₘ₊ₙ + Tₘ₋ₙ, Tₙ′ = n Uₙ₋₁, and the integrals of T and U."""
    upper = sympy.Ge(COLUMN, ROW)
    if orders == (1, 1) and weight.degree() == 0:
        k = sympy.Symbol("k", integer=True)
        total = sympy.Sum(1 / (COLUMN - ROW + 2 * k - 1), (k, 1, ROW))
        yield Band((upper, _parity(ROW + COLUMN, 0)), 2 * weight.as_expr() * ROW * COLUMN * total)
        return
    if orders != (0, 0):
        raise InputError("for a chebyshev basis, closed forms are derived for the stiffness and the moments")
    for parity in (0, 1):
        value = sum(
            coefficient * sympy.binomial(power, k) / 2**power / (1 - (n + power - 2 * k) ** 2)
            for (power,), coefficient in weight.terms()
            for k in range(power + 1)
            for n in (ROW + COLUMN, ROW - COLUMN)
            if power % 2 == parity
        )
        yield Band((upper, _parity(ROW + COLUMN, parity)), sympy.S(value))
