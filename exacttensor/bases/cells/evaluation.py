"""Stable evaluation of the functions of a list of cells, in every arithmetic."""

from functools import cache, cached_property
from typing import Any

import numpy as np
import sympy
from flint import arb, arb_mat, fmpq_mat

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, Balls, precision
from exacttensor.arithmetic.digits.fixed_point import FixedPoint
from exacttensor.arithmetic.digits.polynomials import PolynomialSpace
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.exact.guard_bits import GUARD_BITS
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.errors import RangeError

_BLOCK_ENTRIES = 1 << 17  # a block of reference values stays in the processor's cache
_MOST_POWERS = 64
"""Each power of x costs limbs more than a bit, and each needs a point to repay its coefficients."""


class Evaluator:
    """Runs each cell's recurrence at the points, then applies coefficients that were rounded once."""

    def __init__(self, cells: list[Cell], change: ExactMatrix | None) -> None:
        self.cells = cells
        self.coefficients = [change @ cell.coefficients if change else cell.coefficients for cell in cells]
        self.size = self.coefficients[0].shape[0]
        self.breakpoints = [cell.ends[0] for cell in cells[1:]]
        self._polynomials: dict[Arithmetic, PolynomialSpace] = {}

    def __call__(self, points: Any, arithmetic: Arithmetic) -> Array:
        if arithmetic == FLOAT64:
            return self._floats(FLOAT64.array(points))
        if arithmetic == RATIONALS:
            return self._exactly(RATIONALS.array(points), RATIONALS.scalar, _rational_product)
        if type(arithmetic) is FixedPoint and (table := self._in_limbs(points, arithmetic)) is not None:
            return table
        return self._in_balls(points, arithmetic)

    def _in_balls(self, points: Any, arithmetic: Arithmetic) -> Array:
        # Balls lose up to two bits a step in a recurrence whose values lose none.
        with precision(arithmetic.bits + GUARD_BITS + 2 * max(cell.count for cell in self.cells)):
            return arithmetic.array(self._exactly(as_balls(points, arithmetic), enclose, _ball_product))

    def _in_limbs(self, points: Array, arithmetic: FixedPoint) -> Any:
        """Return polynomials at many points of their one bounded cell as a `LimbArray`, and otherwise None."""
        cell = self.cells[0]
        is_plain = cell.system.is_polynomial and not self.breakpoints and cell.count <= _MOST_POWERS
        if not (is_plain and cell.system.upper == 1 and len(points) >= _MOST_POWERS):
            return None
        if arithmetic not in self._polynomials:
            self._polynomials[arithmetic] = PolynomialSpace(self._in_balls, cell.count, cell.ends, arithmetic)
        return self._polynomials[arithmetic](points, cache(lambda: self._in_balls(points, arithmetic)))

    def _exactly(self, points: Array, convert: Any, product: Any) -> Array:
        result = np.empty((len(points), self.size), dtype=object)
        seen = np.zeros(len(points), dtype=bool)
        edges = [convert(point) for point in self.breakpoints]
        # A ball that straddles a breakpoint belongs to both cells.
        first = np.array([sum(point >= edge for edge in edges) for point in points], dtype=int)
        last = np.array([len(edges) - sum(point < edge for edge in edges) for point in points], dtype=int)
        for position, (cell, coefficients) in enumerate(zip(self.cells, self.coefficients, strict=True)):
            inside = np.flatnonzero((first <= position) & (position <= last))
            if not len(inside):
                continue
            t = (points[inside] - convert(cell.origin)) / convert(cell.scale)
            for row, values in zip(
                inside, product(coefficients, cell.system.values(t, cell.count)), strict=True
            ):
                result[row] = list(map(arb.union, result[row], values)) if seen[row] else values
            seen[inside] = True
        return result

    @cached_property
    def _rounded(self) -> list[tuple[float, float, float, Array, bool]]:
        """For each cell: its origin in two floats, its scale, the coefficients, and whether they are diagonal."""
        table = []
        for cell, exact in zip(self.cells, self.coefficients, strict=True):
            matrix = np.ascontiguousarray(exact.rounded().T)
            diagonal = cell.count == self.size > 32 and np.array_equal(matrix, np.diag(matrix.diagonal()))
            origin = float(cell.origin)
            rest = float(cell.origin - sympy.Rational(*origin.as_integer_ratio()))
            table.append((origin, rest, float(cell.scale), matrix, diagonal))
        return table

    def _floats(self, points: Array) -> Array:
        result = np.empty((len(points), self.size))
        edges = [float(point) for point in self.breakpoints]
        block = max(2048, _BLOCK_ENTRIES // max(cell.count for cell in self.cells)) * len(self.cells)
        try:
            with np.errstate(over="raise", invalid="raise", under="ignore"):
                for start in range(0, len(points), block):
                    x, out = points[start : start + block], result[start : start + block]
                    if not edges:
                        self._float_block(0, x, out)
                        continue
                    places = np.searchsorted(edges, x, side="right")
                    order = np.argsort(places.astype(np.int16), kind="stable")
                    groups = np.split(order, np.cumsum(np.bincount(places))[:-1])
                    for position, rows in enumerate(groups):
                        out[rows] = self._float_block(position, x[rows], None)
        except FloatingPointError:
            raise RangeError("a basis function overflows float64 at a point far outside its domain") from None
        return result

    def _float_block(self, position: int, x: Array, out: Array | None) -> Array:
        cell, (origin, rest, scale, matrix, diagonal) = self.cells[position], self._rounded[position]
        values = cell.system.values((x - origin - rest) / scale, cell.count).T
        if diagonal:
            return np.multiply(values, matrix.diagonal(), out=out)
        values = np.matmul(values, matrix, out=out)
        if not np.isfinite(values).all():  # BLAS sets no flags on some platforms
            raise FloatingPointError
        return values


def _rational_product(coefficients: ExactMatrix, values: Array) -> list[list[Any]]:
    return (
        (fmpq_mat(coefficients.rounded_in(RATIONALS).tolist()) * fmpq_mat(values.tolist()))
        .transpose()
        .tolist()
    )


def _ball_product(coefficients: ExactMatrix, values: Array) -> list[list[Any]]:
    return (coefficients.enclosure() * arb_mat(values.tolist())).transpose().tolist()


def as_balls(points: Any, arithmetic: Arithmetic) -> Array:
    """Return points, rounded once into an arithmetic, as balls that add no error of their own."""
    return Balls(arithmetic.bits).array(arithmetic.array(points))
