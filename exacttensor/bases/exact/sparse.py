"""Sparse matrices as lists of rows, each a dictionary from column to non-zero entry."""

import math
from collections.abc import Sequence
from typing import Any

from flint import fmpq_mat

from exacttensor.errors import LimitError, SingularError

Series = dict[int, Any]
Rows = Sequence[Series]


def accumulate(target: Series, source: Series, factor: Any) -> Series:
    """Add factor · source to `target` in place, drop exact zeros, and return `target`."""
    for column, value in source.items():
        total = target[column] + factor * value if column in target else factor * value
        if total == 0:
            target.pop(column, None)
        else:
            target[column] = total
    return target


def width(rows: Rows) -> int:
    """Return one more than the last column in use."""
    return 1 + max((max(row) for row in rows if row), default=-1)


def from_dense(table: Any) -> Rows:
    """Return the rows of a nested list or array."""
    return [{column: value for column, value in enumerate(row) if not value.is_zero()} for row in table]


def fill(matrix: Any, rows: Rows) -> Any:
    """Write the rows into a flint matrix of zeros, and return it."""
    for i, row in enumerate(rows):
        for j, value in row.items():
            matrix[i, j] = value
    return matrix


def transpose(rows: Rows, columns: int) -> Rows:
    """Return the transpose of a matrix with the given number of columns."""
    result: list[Series] = [{} for _ in range(columns)]
    for i, row in enumerate(rows):
        for j, value in row.items():
            result[j][i] = value
    return result


def product(left: Rows, right: Rows, columns: int) -> Rows:
    """Return left · right over the rationals: by rows while that is cheap, by flint once it is dense."""
    operations = sum(len(right[k]) for row in left for k in row)
    if operations > 4 * len(left) * max(columns, len(right)) + 1000:
        dense = fill(fmpq_mat(len(left), len(right)), left) * fill(fmpq_mat(len(right), columns), right)
        return from_dense(dense.tolist())
    result = []
    for row in left:
        total: Series = {}
        for k, value in row.items():
            accumulate(total, right[k], value)
        result.append(total)
    return result


def _spent(work: float, source: Series, factor: Any) -> float:
    """Return the work left after adding a multiple of a row, in products of short rationals."""
    work -= len(source) * (1 + factor.height_bits() / 100)
    if work < 0:
        raise LimitError(
            "the closed form for this orthonormal basis is past the limit of exact work; "
            "lower the size or the number of cells, or ask for decimals"
        )
    return work


def ldl(rows: Rows, work: float = math.inf) -> tuple[Rows, list[Any]]:
    """Return the strictly lower part of L and the diagonal D of a positive definite matrix L D Lᵀ.

    The cost is n · bandwidth²; past `work` it is refused.
    """
    upper = [{j: value for j, value in row.items() if j >= i} for i, row in enumerate(rows)]
    lower: list[Series] = [{} for _ in rows]
    pivots = []
    for k, row in enumerate(upper):
        pivot = row.pop(k, 0)
        if not pivot > 0:
            raise SingularError(f"function {k} of the basis is a combination of those before it")
        pivots.append(pivot)
        for i in sorted(row):
            lower[i][k] = row[i] / pivot
            work = _spent(work, row, lower[i][k])
            accumulate(upper[i], row, -lower[i][k])
            del row[i]
    return lower, pivots


def substitute(lower: Rows, rows: Rows, work: float = math.inf) -> Rows:
    """Return L⁻¹ · rows, given the strictly lower part of the unit triangular L."""
    result: list[Series] = []
    for multipliers, row in zip(lower, rows, strict=True):
        total = dict(row)
        for k, value in multipliers.items():
            work = _spent(work, result[k], value)
            accumulate(total, result[k], -value)
        result.append(total)
    return result
