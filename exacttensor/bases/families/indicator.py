"""The indicator functions of a finite set, with the counting measure."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.bases.arguments import MAX_SIZE, listed
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.interval import Domain, Interval, Levels
from exacttensor.bases.parameters import Exact, parameters_of
from exacttensor.bases.values import Points
from exacttensor.errors import InputError, MismatchError, NonFiniteError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.symbols import X


@dataclass(frozen=True, init=False)
class Indicator(Basis):
    """φₖ is 1 at levels[k] and 0 at the other levels; an integral is a sum over the levels.

    Without `levels` there are `size` of them: equally spaced over `domain`, or else 0, 1, ….
    """

    size: int
    domain: Levels
    levels: tuple[sympy.Expr, ...]

    name = "indicator"

    def __init__(
        self, size: int, domain: Domain | None = None, levels: Iterable[Exact] | None = None
    ) -> None:
        self._settle(size=size)
        if levels is None:
            span = Interval.of((0, max(self.size - 1, 1)) if domain is None else domain)
            levels = [
                span.start + (span.end - span.start) * k / max(self.size - 1, 1) for k in range(self.size)
            ]
        points = tuple(map(exact_number, listed(levels, "levels", self.size, MAX_SIZE)))
        self._settle(levels=points, domain=Levels(min(points), max(points), points))

    def _expression(self, i: int) -> sympy.Expr:
        return sympy.Piecewise((1, sympy.Eq(X, self.levels[i])), (0, True))

    @property
    def smoothness(self) -> float:
        return -1

    def satisfies(self, boundary: str) -> bool:
        return False

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        raise InputError("a finite set has no boundary")

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        raise InputError("functions on a finite set have no derivative")

    def normalised(self) -> Basis:
        return self

    def orthonormal(self) -> Basis:
        return self

    def _entries(self, weight: sympy.Expr, count: int) -> list[sympy.Expr]:
        values = [weight.subs(X, level) for level in self.levels[:count]]
        if not all(value.is_real or parameters_of(value) for value in values):
            raise NonFiniteError(f"the weight {weight} is not a finite real number at every level")
        return values

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if not isinstance(other, Indicator):
            raise MismatchError("an indicator basis pairs only with another")
        values = self._entries(weight, min(self.size, other.size))
        return ExactMatrix.from_entries((self.size, other.size), {(i, i): v for i, v in enumerate(values)})

    def _integrals(self, weight: sympy.Expr) -> ExactMatrix:
        values = self._entries(weight, self.size)
        return ExactMatrix.from_entries((self.size, 1), {(i, 0): v for i, v in enumerate(values)})

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        if order:
            self.differentiation()
        given, levels = arithmetic.to_float(arithmetic.array(points)), FLOAT64.array(self.levels)
        ascending = np.argsort(levels)
        found = ascending[np.searchsorted(levels, given, sorter=ascending).clip(max=len(levels) - 1)]
        if (strangers := given[levels[found] != given]).size:
            raise InputError(f"{strangers[0]} is none of the levels {self.domain}")
        return arithmetic.eye(len(levels), self.size)[found]
