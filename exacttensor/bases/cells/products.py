"""Two bases on common cells, and the pointwise products of their functions."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from math import comb

import sympy
from flint import fmpq, fmpq_poly

from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.recurrences import RecurrenceSystem
from exacttensor.bases.cells.system import System
from exacttensor.bases.cells.trigonometric import Waves
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.sparse import Rows, Series
from exacttensor.bases.exact.terms import MatrixTerm, to_fmpq
from exacttensor.bases.parameters import parameters_of
from exacttensor.formulas.signs import compare

Pairs = Sequence[tuple[int, ...]]

_SHORT = 4  # terms in a series up to which a product formula beats multiplying polynomials


def on_common_cells(lefts: list[Cell], rights: list[Cell]) -> list[tuple[Cell, Cell]] | None:
    """Return pairs of cells with one placement that cover the domain, or None if the systems do not allow it.

    The products leftᵢ · rightⱼ are unchanged. Polynomials are expanded anew on the cells that both sets of
    breakpoints cut out; two different envelopes are each replaced by their geometric mean.
    """
    pairs, i, j = [], 0, 0
    start = lefts[0].ends[0]
    while i < len(lefts):
        left, right = lefts[i], rights[j]
        ends = left.ends[1], right.ends[1]
        if ends[0] != ends[1] and parameters_of(ends[0] - ends[1]):
            return None
        order = compare(*ends)
        pair = _common(left, right, start, ends[order > 0])
        if pair is None:
            return None
        pairs.append(pair)
        start, i, j = ends[order > 0], i + (order <= 0), j + (order >= 0)
    return pairs


def _common(left: Cell, right: Cell, start: sympy.Expr, end: sympy.Expr) -> tuple[Cell, Cell] | None:
    system, factor = left.system, sympy.S.One
    if (type(system), left.origin, left.scale) == (type(right.system), right.origin, right.scale):
        return left, right
    if system is not right.system or not (isinstance(system, RecurrenceSystem) and system.multiplies):
        return None
    if system.is_polynomial:
        origin, scale = (start + end) / 2, (end - start) / 2
    elif system.envelope[0]:
        spread = left.scale**2 + right.scale**2
        origin = (left.origin * right.scale**2 + right.origin * left.scale**2) / spread
        scale = left.scale * right.scale * sympy.sqrt(sympy.factor(2 / spread))
        factor = sympy.exp(-((left.origin - right.origin) ** 2) / (2 * spread))
    elif left.ends == right.ends:
        origin, scale = left.origin, 2 * left.scale * right.scale / (left.scale + right.scale)
    else:
        return None
    return _moved(left, origin, scale, factor), _moved(right, origin, scale, sympy.S.One)


def _moved(cell: Cell, origin: sympy.Expr, scale: sympy.Expr, factor: sympy.Expr) -> Cell:
    """Return a multiple of a cell's polynomials, with the envelope of another placement."""
    system = cell.system
    assert isinstance(system, RecurrenceSystem)
    if (origin, scale, factor) == (cell.origin, cell.scale, 1):
        return cell
    slope, offset = _ratio(scale, cell.scale), _ratio(origin - cell.origin, cell.scale)
    parts = [
        MatrixTerm(factor * part.constant * constant, rows, part.left)
        for part in cell.parts
        for constant, rows in _expanded(system, _polynomials(system, part.rows), slope, offset)
    ]
    return replace(cell, origin=origin, scale=scale, parts=tuple(parts))


def _ratio(numerator: sympy.Expr, denominator: sympy.Expr) -> sympy.Expr:
    ratio = numerator / denominator
    return ratio if ratio.is_Rational else sympy.factor(ratio)


def _polynomials(system: RecurrenceSystem, rows: Rows) -> list[fmpq_poly]:
    zero = fmpq_poly()
    return [system.polynomial(row) if row else zero for row in rows]


def _expanded(
    system: RecurrenceSystem, polynomials: list[fmpq_poly], slope: sympy.Expr, offset: sympy.Expr
) -> list[tuple[sympy.Expr, Rows]]:
    """Return the series of each polynomial(slope·t + offset), as a sum of constants times rational rows."""
    rows = [{n: value for n, value in enumerate(one.coeffs()) if value} for one in polynomials]
    count = max(sparse.width(rows), 1)
    powers = _powers(system, count, slope, offset)
    return [(constant, sparse.product(rows, table, count)) for constant, table in powers.items()]


@lru_cache(maxsize=256)
def _powers(
    system: RecurrenceSystem, count: int, slope: sympy.Expr, offset: sympy.Expr
) -> dict[sympy.Expr, Rows]:
    """Return the series of (slope·t + offset)ⁿ for n < count, by the irrational constants in them."""
    plain = [{0: fmpq(1)}]
    while len(plain) < count:
        plain.append(system.multiply(plain[-1], [0, 1]))
    slopes, offsets = (
        [(to_fmpq(rational), rest) for rational, rest in ((base**k).as_coeff_Mul() for k in range(count))]
        for base in (slope, offset)
    )
    binomials: dict[sympy.Expr, list[Series]] = defaultdict(lambda: [{} for _ in range(count)])
    for k, (first, first_rest) in enumerate(slopes):
        for m, (second, second_rest) in enumerate(offsets[: count - k]):
            if second:
                rational, rest = (first_rest * second_rest).as_coeff_Mul()
                binomials[rest][k + m][k] = comb(k + m, k) * first * second * to_fmpq(rational)
    return {constant: sparse.product(rows, plain, count) for constant, rows in binomials.items()}


def can_multiply(cells: Sequence[Cell]) -> bool:
    """Return whether `multiplied` takes these cells."""
    return all(cell.system.multiplies for cell in cells)


def multiplied(left: Cell, right: Cell, pairs: Pairs) -> Cell:
    """Return the cell of the functions leftᵢ · rightⱼ for the given pairs (i, j), from cells of one placement."""
    system, parts = left.system, []
    # The square of an envelope is the envelope of a narrower cell.
    narrowing = sympy.sqrt(2) if system.envelope[0] else sympy.Integer(2 if system.envelope[1] else 1)
    for a, b in product(left.parts, right.parts):
        ones = [fmpq(1)] * max(left.size, right.size)
        squares = [(a.left or ones)[i] * (b.left or ones)[j] for i, j in pairs] if a.left or b.left else None
        for constant, rows in _products(system, a.rows, right.system, b.rows, pairs, 1 / narrowing):
            parts.append(MatrixTerm(a.constant * b.constant * constant, rows, squares))
    target = system.holding_products(right.system) if isinstance(system, Waves) else system
    return replace(left, system=target, scale=left.scale / narrowing, parts=tuple(parts))


def _products(
    system: System, left: Rows, other: System, right: Rows, pairs: Pairs, slope: sympy.Expr
) -> list[tuple[sympy.Expr, Rows]]:
    formula = system.product_formula(other)
    if formula and (isinstance(system, Waves) or max(map(len, (*left, *right))) <= _SHORT):
        return [(sympy.S.One, [_linearised(left[i], right[j], formula) for i, j in pairs])]
    assert isinstance(system, RecurrenceSystem)
    first, second = _polynomials(system, left), _polynomials(system, right)
    return _expanded(system, [first[i] * second[j] for i, j in pairs], slope, sympy.S.Zero)


def _linearised(left: Series, right: Series, formula: Callable[[int, int], Series]) -> Series:
    total: Series = {}
    for (m, u), (n, v) in product(left.items(), right.items()):
        total = sparse.accumulate(total, formula(m, n), u * v) if total or u * v != 1 else formula(m, n)
    return total
