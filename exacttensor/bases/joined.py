"""Bases made of others: side by side, for sums of functions, and multiplied, for their products."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from math import comb
from operator import add
from typing import NoReturn

import numpy as np
import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.exact.blocks import kronecker, scattered, stacked
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.integrals.breakpoints import derivative_of
from exacttensor.bases.values import Points
from exacttensor.errors import InputError, MismatchError
from exacttensor.formulas.symbols import X


@dataclass(frozen=True, init=False)
class CompositeBasis(Basis):
    """Functions made of those of `parts`. They may be linearly dependent, so they cannot be orthonormalised."""

    parts: tuple[Basis, ...]

    is_composite = True

    def _compose(self, parts: Sequence[Basis], size: int) -> None:
        if len({part.domain for part in parts}) != 1:
            raise MismatchError("the bases of one variable must share one domain")
        self._settle(parts=tuple(parts), size=size, domain=parts[0].domain)

    @property
    def smoothness(self) -> float:
        return min(part.smoothness for part in self.parts)

    def orthonormal(self) -> NoReturn:
        raise InputError(f"{self.name} bases may be dependent; resize or normalise their parts beforehand")

    normalised = orthonormal

    def resized(self, size: int) -> NoReturn:
        self.orthonormal()


class Joined(CompositeBasis):
    """The functions of each part in turn."""

    name = "joined"

    def __init__(self, parts: Sequence[Basis]) -> None:
        self._compose(parts, sum(part.size for part in parts))

    def _expression(self, i: int) -> sympy.Expr:
        part, index = [(part, index) for part in self.parts for index in range(part.size)][i]
        return part.expression(index, X)

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        starts, ends = zip(*(part.end_values(derivative) for part in self.parts), strict=True)
        return stacked(starts), stacked(ends)

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        targets, changes = zip(*(part.differentiation() for part in self.parts), strict=True)
        target = Joined(targets)
        blocks = list(zip(changes, target._spans(), self._spans(), strict=True))
        return target, scattered(blocks, (target.size, self.size))

    def _spans(self) -> list[range]:
        return [range(*span) for span in pairwise(accumulate((part.size for part in self.parts), initial=0))]

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        return stacked([part.matrix(weight, orders, other) for part in self.parts])

    def _integrals(self, weight: sympy.Expr) -> ExactMatrix:
        return stacked([part.integrals(weight) for part in self.parts])

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        return np.hstack([part.evaluate_in(points, arithmetic, order) for part in self.parts])


class Multiplied(CompositeBasis):
    """The products φᵢ ψⱼ of two bases, with the index i · ψ.size + j. Integrals take φᵢ into the weight."""

    name = "multiplied"

    def __init__(self, parts: Sequence[Basis]) -> None:
        first, second = parts
        self._compose(parts, first.size * second.size)

    def _expression(self, i: int) -> sympy.Expr:
        first, second = self.parts
        return first.expression(i // second.size, X) * second.expression(i % second.size, X)

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        first, second = self.parts
        start, end = (
            reduce(
                add,
                (
                    kronecker(first.end_values(k)[side], second.end_values(rest)[side]) * count
                    for count, k, rest in _leibniz(derivative)
                ),
            )
            for side in (0, 1)
        )
        return start, end

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        first, second = self.parts
        (left, left_change), (right, right_change) = first.differentiation(), second.differentiation()
        changes = (
            kronecker(left_change, ExactMatrix.identity(second.size)),
            kronecker(ExactMatrix.identity(first.size), right_change),
        )
        return Joined((Multiplied((left, second)), Multiplied((first, right)))), stacked(changes)

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        first, second = self.parts

        def rows(function: sympy.Expr) -> ExactMatrix:
            summands = (
                second.matrix(
                    count * weight * derivative_of(function, self.domain, k), (rest, orders[1]), other
                )
                for count, k, rest in _leibniz(orders[0])
            )
            return reduce(add, summands)

        return stacked([rows(function) for function in first.expressions(X)])

    def _integrals(self, weight: sympy.Expr) -> ExactMatrix:
        first, second = self.parts
        return stacked([second.integrals(weight * function) for function in first.expressions(X)])

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        first, second = self.parts
        with arithmetic.context():
            values = sum(
                count
                * first.evaluate_in(points, arithmetic, k)[:, :, None]
                * second.evaluate_in(points, arithmetic, rest)[:, None, :]
                for count, k, rest in _leibniz(order)
            )
        return arithmetic.settle(np.reshape(values, (-1, self.size)))


def _leibniz(order: int) -> list[tuple[int, int, int]]:
    """Return the coefficient and the two orders of each term in a derivative of a product."""
    return [(comb(order, k), k, order - k) for k in range(order + 1)]
