"""Choosing a rank from singular values, and spending an error budget over many such choices."""

import math
import warnings
from collections.abc import Sequence
from operator import mul
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array
from exacttensor.arithmetic.lapack import SMALL
from exacttensor.arithmetic.wide_range import has_range
from exacttensor.errors import InputError, ToleranceWarning
from exacttensor.tensors.cores import gram_shortcuts as gram
from exacttensor.tensors.cores.gauge import factorise, require_floating, triangle
from exacttensor.tensors.cores.modes import product


def choose_rank(values: Array | Sequence[Any], threshold: Any = 0, max_rank: int | None = None) -> int:
    """Return the least rank, 1 or more, that leaves out singular values of 2-norm at most `threshold`.

    `values` descend. `max_rank` wins over `threshold`.
    """
    rank, room = len(values), threshold * threshold
    while rank > 1 and (room := room - values[rank - 1] * values[rank - 1]) >= 0:
        rank -= 1
    return rank if max_rank is None else min(rank, max_rank)


class Budget:
    """A relative error shared among `steps` truncations. What one leaves unspent passes to the rest.

    The errors of `nested` projections add in squares; others add up. A tolerance of None drops rounding
    noise only, and over the rationals nothing. Use it within the arithmetic's context.
    """

    def __init__(self, arithmetic: Arithmetic, tolerance: Any = None, steps: int = 1, nested: bool = True):
        self.arithmetic, self.tolerance, self.steps, self.nested = arithmetic, tolerance, steps, nested
        self.floats = arithmetic is FLOAT64
        self._zero = self._spent = arithmetic.real.scalar(0.0)
        self._allowed = self._zero if tolerance is None else arithmetic.real.scalar(tolerance)
        if self._allowed < 0:
            raise InputError(f"the tolerance must not be negative, got {tolerance}")
        self._conditioned = False
        """Whether the last Gram matrix was well conditioned; if so the next is not tested before it is used."""
        self.exact = arithmetic == RATIONALS and self._allowed == 0
        if not self.exact:
            self._floating = require_floating(arithmetic, "truncation")
            self._sqrt: Any = math.sqrt if has_range(arithmetic) else self._floating.real.sqrt
            self.noise = self._floating.real.epsilon * (64 + 8 * math.isqrt(steps))

    @property
    def error(self) -> Any:
        """The relative error so far, rounding apart: exact if nested, and otherwise a bound."""
        return self._sqrt(self._spent) if self.nested and not self.exact else self._spent

    @property
    def threshold(self) -> Any:
        """The relative error that the next truncation may make."""
        if self.tolerance is None:
            return self.noise
        steps = self.steps if self.steps > 0 else 1
        if self.nested:
            left = self._allowed * self._allowed - self._spent
            return self._sqrt(left / steps) if left > 0 else self._zero
        return max(self.noise, (self._allowed - self._spent) / steps)

    def spend(self, square: Any) -> None:
        """Record one truncation by its squared error, relative to the tensor that it acted on."""
        step = square * (1 - self._spent) if self.nested else self._sqrt(square)
        self._spent = self.arithmetic.real.settle(self._spent + step)
        self.steps -= 1

    def rank(self, values: Array, max_rank: int | None = None) -> int:
        """Choose a rank from all the singular values at an edge, and record what it leaves out."""
        listed = values.tolist()
        largest = listed[0]
        if not largest > 0:
            self.steps -= 1
            return 1
        relative = [value / largest for value in listed]
        squares = list(map(mul, relative, relative))
        total = sum(squares)
        rank = choose_rank(relative, self.threshold * self._sqrt(total), max_rank)
        self.spend(sum(squares[rank:]) / total)
        return rank

    def range(self, matrix: Array, max_rank: int | None = None) -> Array:
        """Return orthonormal columns that span `matrix` within the budget."""
        if not self.arithmetic.is_complex and (basis := self._range_by_gram(matrix, max_rank)) is not None:
            return basis
        if matrix.shape[1] > 2 * matrix.shape[0]:
            matrix = triangle(matrix.T, self.arithmetic).T
        vectors, values, _ = self._floating.svd(matrix)
        return vectors[:, : self.rank(values, max_rank)]

    def floated(self, array: Array) -> Array:
        """Return a multiple of `array` in float64, which is precise enough for `keeps_all` at any digits."""
        return array if self.floats else self.arithmetic.to_float(self.arithmetic.split(array)[0])

    def keeps_all(self, square: Array, max_rank: int | None) -> bool:
        """Say whether a float64 Gram matrix shows that nothing can be dropped; if so, that is a step made."""
        if max_rank is not None and len(square) > max_rank:
            return False
        full = gram.has_margin(square, max(gram.DISTINCT, 2 * float(self.threshold) ** 2))
        self.steps -= full
        return full

    def _range_by_gram(self, matrix: Array, max_rank: int | None) -> Array | None:
        """Return what `range` does if the Gram matrix shows that nothing is dropped, or is well conditioned."""
        tall, small = matrix.shape[0] > matrix.shape[1], matrix.size < SMALL
        square = gram.of_columns(self.floated(matrix if tall else matrix.T))
        if self.keeps_all(square, max_rank):
            if not tall:
                return self.arithmetic.eye(len(square))
            if small or not self.floats or not gram.has_margin(square, gram.WELL_CONDITIONED):
                return self._floating.qr(matrix)[0]
            return gram.orthonormal_columns(matrix, square)
        if (tall and small) or not self.floats:
            return None
        may_drop = len(square) > (max_rank or len(square)) or self.threshold**2 > gram.WELL_CONDITIONED / 2
        if not (may_drop and (self._conditioned or gram.has_margin(square, gram.WELL_CONDITIONED))):
            return None
        squares, vectors = FLOAT64.eigh(square)
        least, *others = squares.tolist()
        self._conditioned = 1e-200 < gram.WELL_CONDITIONED * (least + sum(others)) < least < 1e200
        if not self._conditioned:
            return None
        values = np.sqrt(squares[::-1])
        rank = self.rank(values, max_rank)
        vectors = vectors[:, ::-1][:, :rank]
        if not tall:
            return vectors
        columns = matrix @ (vectors / values[:rank])
        return columns if values[0] < 3 * values[rank - 1] else gram.polished(columns)

    def split(self, matrix: Array, max_rank: int | None = None) -> tuple[Array, Array]:
        """Return `(basis, weights)` of least rank whose product is `matrix`, within the budget."""
        if self.exact:
            if max_rank is not None:
                require_floating(self.arithmetic, "truncation to given ranks")
            return factorise(matrix, self.arithmetic)
        basis = self.range(matrix, max_rank)
        return basis, product(self.arithmetic.adjoint(basis), matrix, self.arithmetic)

    def warn_if_missed(self) -> None:
        """Warn if a rank limit or the working precision kept the error above the tolerance."""
        if not self._allowed > 0:
            return
        if self._allowed < 4 * self._floating.real.epsilon:
            reason = f"it is below the precision of {self.arithmetic}; use more digits"
        elif self.error > self._allowed + self.noise:
            reason = f"the ranks or the precision leave a relative error of {float(self.error):.2g}"
        else:
            return
        warnings.warn(f"tolerance {self.tolerance} was not met: {reason}", ToleranceWarning, stacklevel=4)
