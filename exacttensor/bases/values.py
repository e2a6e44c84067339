"""The functions of a basis as sympy expressions, and their values at points."""

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np
import sympy
from numpy.typing import ArrayLike

from exacttensor.arithmetic import SYMBOLIC, Arithmetic, Array, chosen
from exacttensor.bases.arguments import MAX_DERIVATIVE
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.parameters import PLAIN_X, refuse_parameters
from exacttensor.checks import whole
from exacttensor.errors import MismatchError
from exacttensor.formulas.symbols import X

Points: TypeAlias = ArrayLike


class PointValues(ABC):
    """Functions φ₀ … φ_{size−1} that can be written down, and evaluated in any arithmetic."""

    size: int

    @abstractmethod
    def _expression(self, i: int) -> sympy.Expr: ...

    @abstractmethod
    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        """Return the values of a derivative of change · φ at a flat array of points."""

    def expression(self, i: int, x: sympy.Expr = PLAIN_X) -> sympy.Expr:
        """Return φᵢ as a sympy expression in `Symbol("x")`, or in another symbol `x`."""
        function = self._expression(whole(i, "the index of a function", 0, self.size - 1))
        return function if x == X else function.xreplace({X: x})

    def _combination(self, weights: dict[int, sympy.Expr]) -> sympy.Expr:
        """Return Σ weights[i] · φᵢ."""
        return sympy.Add(*(weight * self._expression(i) for i, weight in weights.items()))

    def expressions(self, x: sympy.Expr = PLAIN_X) -> tuple[sympy.Expr, ...]:
        """Return the functions as sympy expressions in `Symbol("x")`, or in another symbol `x`."""
        return tuple(self.expression(i, x) for i in range(self.size))

    def evaluate(
        self,
        points: Points,
        arithmetic: Arithmetic | None = None,
        derivative: int = 0,
        *,
        digits: int | None = None,
    ) -> Array:
        """Return φᵢ⁽ᵈᵉʳⁱᵛᵃᵗⁱᵛᵉ⁾ at n points, with shape (n, size); by default in float64.

        Outside the domain the nearest cell's formula goes on; at a breakpoint the cell to the right counts.
        """
        arithmetic = chosen(arithmetic, digits)
        return arithmetic.export(self.evaluate_in(points, arithmetic, derivative))

    def evaluate_in(self, points: Points, arithmetic: Arithmetic, derivative: int = 0) -> Array:
        """Return `evaluate` in the numbers that an arithmetic itself works in."""
        order = whole(derivative, "a derivative order", 0, MAX_DERIVATIVE)
        if np.ndim(points) > 1:
            raise MismatchError(f"a basis takes a flat array of points, not one of shape {np.shape(points)}")
        points = points if np.ndim(points) else np.reshape(points, 1)
        if arithmetic == SYMBOLIC:
            functions = [function.diff(X, order) for function in self.expressions(X)]
            table = [
                [sympy.factor(function.xreplace({X: point})) for function in functions]
                for point in SYMBOLIC.array(points)
            ]
            return SYMBOLIC.array(table).reshape(-1, self.size)
        if arithmetic.is_complex:
            return arithmetic.array(self.evaluate_in(points, arithmetic.real, order))
        refuse_parameters(self, "this basis")
        return arithmetic.from_working(self._evaluate(points, arithmetic.working, order, None))
