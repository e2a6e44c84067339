"""The pivots of a matrix cross interpolation C P⁻¹ R, with P⁻¹ kept as A D⁻¹ Bᵀ for unit triangular A and B.

C holds the pivot columns, R the pivot rows, and P their intersection. Use the methods inside the context of the
arithmetic.
"""

from dataclasses import dataclass

import numpy as np

from exacttensor.arithmetic import Array, Floating


def log_sizes(values: Array, arithmetic: Floating) -> Array:
    """Return log |values| in float64, and −∞ for zeros."""
    with np.errstate(divide="ignore"):
        return np.log(np.abs(arithmetic.to_float(values)))


@dataclass(frozen=True, eq=False)
class Pivots:
    """`factors` is (A, B). Side 0 is that of the rows, whose entries in the pivot columns are rows of C."""

    arithmetic: Floating
    intersection: Array
    factors: tuple[Array, Array]
    diagonal: Array

    @classmethod
    def none(cls, arithmetic: Floating) -> "Pivots":
        empty = arithmetic.zeros((0, 0))
        return cls(arithmetic, empty, (empty, empty), arithmetic.zeros(0))

    def __len__(self) -> int:
        return len(self.diagonal)

    def coefficients(self, side: int, lines: Array) -> Array:
        """Return C P⁻¹ for some rows of C (side 0), or (P⁻¹ R)ᵀ for some rows of Rᵀ (side 1)."""
        matmul = self.arithmetic.matmul
        return matmul(matmul(lines, self.factors[side]) / self.diagonal, self.factors[1 - side].T)

    def interpolate(self, rows: Array, columns: Array) -> Array:
        """Return the interpolant at n entries, from their rows of C and of Rᵀ, each (n, rank)."""
        matmul = self.arithmetic.matmul
        return (matmul(rows, self.factors[0]) / self.diagonal * matmul(columns, self.factors[1])).sum(axis=1)

    def bordered(self, row: Array, column: Array, value: Array, residual: Array) -> "Pivots":
        """Return the pivots with one more: its row of C, its column of R, its value and its error."""
        size, arithmetic = len(self), self.arithmetic
        intersection = arithmetic.zeros((size + 1, size + 1))
        intersection[:size, :size], intersection[size, size] = self.intersection, value
        intersection[size, :size], intersection[:size, size] = row, column
        factors = arithmetic.eye(size + 1), arithmetic.eye(size + 1)
        for side, line in ((0, column), (1, row)):
            factors[side][:size, :size] = self.factors[side]
            factors[side][:size, size] = arithmetic.settle(-self.coefficients(1 - side, line))
        return Pivots(arithmetic, intersection, factors, np.append(self.diagonal, residual))

    def log_volume(self, log_weights: Array) -> float:
        """Return the logarithm of |det P|, with a weight for each pivot."""
        return float((log_sizes(self.diagonal, self.arithmetic) + log_weights).sum())

    def reordered(
        self, log_weights: Array, least: float, errors: Array
    ) -> tuple["Pivots", list[int], list[int]]:
        """Return P factorised afresh with complete pivoting, and the rows and columns of P in their new order.

        An early pivot was the largest among few candidates. A later, larger one makes the factors grow, and can
        make it needless: those whose weighted error has a logarithm below `least`, or that the
        `errors` of the entries explain, are left out.
        """
        arithmetic, size = self.arithmetic, len(self)
        schur, a, b, log_weights = (
            self.intersection,
            arithmetic.eye(size),
            arithmetic.eye(size),
            log_weights.copy(),
        )
        rows: list[int] = []
        columns: list[int] = []
        diagonal = arithmetic.zeros(size)
        for step in range(size):
            sizes = np.abs(arithmetic.to_float(schur))
            sizes = np.log(sizes * (sizes > errors) if step else sizes) + log_weights
            i, j = divmod(int(sizes.argmax()), size)
            if step and sizes[i, j] < least:
                break
            diagonal[step] = schur[i, j]
            row, column = schur[i] / schur[i, j], schur[:, j] / schur[i, j]
            schur = arithmetic.settle(schur - schur[:, j, None] * row)
            rows, columns = [*rows, i], [*columns, j]
            row[columns] = column[rows] = arithmetic.scalar(0)
            a, b = a - a[:, j, None] * row, b - b[:, i, None] * column
            log_weights[i] = log_weights[:, j] = -np.inf
        factors = arithmetic.settle(a[np.ix_(columns, columns)]), arithmetic.settle(b[np.ix_(rows, rows)])
        return (
            Pivots(arithmetic, self.intersection[np.ix_(rows, columns)], factors, diagonal[: len(rows)]),
            rows,
            columns,
        )
