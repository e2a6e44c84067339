"""The entries of an exact matrix as text or LaTeX."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sympy
from flint import arb

from exacttensor.arithmetic import RATIONALS, Array, Balls, text
from exacttensor.arithmetic.choice import checked_digits
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.bases.exact.entries import ExactEntries
from exacttensor.errors import LimitError, NotExactError

CORNER = 8
"""The rows and columns that a summary shows."""

MAX_TERMS = 100_000
MAX_ROOTS = 3_000
MAX_CHARACTERS = 200_000_000

Grid = list[list[str]]


def check_length(remedy: str, terms: int = 0, characters: int = 0, roots: int = 0) -> None:
    """Refuse a text of too many characters, or symbolic terms or long roots, which sympy has to build."""
    for count, limit, unit in (
        (terms, MAX_TERMS, "symbolic terms"),
        (roots, MAX_ROOTS, "roots of long numbers"),
        (characters, MAX_CHARACTERS, "characters"),
    ):
        if count > limit:
            raise LimitError(
                f"this would write at least {count:,} {unit}, past the limit of {limit:,}; {remedy}"
            )


def written(value: Any, latex: bool = False) -> str:
    """Return a sympy expression, or a ball as its midpoint and radius."""
    if isinstance(value, arb):
        ball = value.str(FLOAT_DIGITS)
        return (
            r" \pm ".join(text.latex(part.strip()) for part in ball.strip("[]").split("+/-"))
            if latex
            else ball
        )
    return str(sympy.latex(value) if latex else value)


def _decimal(value: Any, digits: int) -> str:
    """Return the digits that a rational or a ball determines, up to `digits` of them."""
    if isinstance(value, arb):
        if value.contains(0):
            return "0"
        digits = max(1, min(digits, int(0.3 * value.rel_accuracy_bits()) - 1))
    return text.decimal(value, digits)


def entries(
    matrix: ExactEntries, rows: range, columns: range, digits: int | None = None, latex: bool = False
) -> Grid:
    """Return a block of entries: exact, or as balls where there is no closed form, or as decimals."""
    values = None
    if not (matrix.is_deferred or matrix.parameters) and (digits is not None or not latex):
        with suppress(NotExactError):
            values = RATIONALS.array(matrix.rounded(RATIONALS))
    if digits is not None:
        across = len(columns) if matrix.is_deferred else min(len(columns), 2 * matrix.bandwidth + 1)
        check_length("lower the size or the digits", characters=len(rows) * across * checked_digits(digits))
        values, styled = (
            matrix.rounded(Balls(digits + 5)) if values is None else values,
            text.latex if latex else str,
        )
        return _each(lambda value: styled(_decimal(value, digits)), values, rows, columns)
    if values is not None:
        return _each(str, values, rows, columns)
    if matrix.terms is None:
        return _each(lambda ball: written(ball, latex), matrix.rounded(Balls(FLOAT_DIGITS)), rows, columns)
    places = [(i, j) for term in matrix.terms for i in rows for j in term.rows[i] if j in columns]
    remedy = "lower the size, or ask for decimals, one entry or the bands"
    check_length(remedy, terms=len(places))
    check_length(remedy, roots=sum(term.rough_roots(rows, columns) for term in matrix.terms))
    grid = [["0"] * len(columns) for _ in rows]
    for i, j in set(places):
        grid[i - rows.start][j - columns.start] = written(matrix.entry(i, j), latex)
    return grid


def _each(write: Callable[[Any], str], values: Array, rows: range, columns: range) -> Grid:
    """Write a block of values. The zeros of a banded matrix are one object, which is written once."""
    block = values[rows.start : rows.stop, columns.start : columns.stop].tolist()
    distinct = {id(value): value for row in block for value in row}
    texts = {key: write(value) for key, value in distinct.items()}
    return [[texts[id(value)] for value in row] for row in block]


def corner(matrix: ExactEntries, digits: int | None = None, latex: bool = False) -> Grid:
    """Return the leading entries, with dots where more follow."""
    rows, columns = matrix.shape
    grid = entries(matrix, range(min(rows, CORNER)), range(min(columns, CORNER)), digits, latex)
    if columns > CORNER:
        grid = [[*row, r"\cdots" if latex else "…"] for row in grid]
    return grid + [[r"\vdots" if latex else "⋮"] * len(grid[0])] * (rows > CORNER)


def grid_text(grid: Grid) -> str:
    """Return rows in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    check_length("lower the size, or ask for JSON, which is not padded", characters=len(grid) * sum(widths))
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in grid)


def grid_latex(grid: Grid) -> str:
    """Return rows as a bracketed array, which unlike `bmatrix` takes more than ten columns."""
    body = " \\\\\n".join(" & ".join(row) for row in grid)
    return f"\\left[\\begin{{array}}{{{'c' * len(grid[0])}}}\n{body}\n\\end{{array}}\\right]"
