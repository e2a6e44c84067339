"""Where along each variable a formula may have a peak, a kink, a jump or a pole.

These are the turning points of its polynomials in one variable, and the zeros of those that stand in a function, a
root, a divisor or a comparison. They guide a quadrature, so one too many costs only time.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy
from mpmath.libmp import NoConvergence

from exacttensor.formulas import values
from exacttensor.formulas.pointwise import OnArrays, PointwiseFormula, Varying
from exacttensor.formulas.symbols import X
from exacttensor.formulas.values import Value

MAX_DEGREE = 12


class Breakpoint(NamedTuple):
    """A turning point is smooth, and a zero may not be."""

    place: sympy.Expr
    is_smooth: bool


def breakpoints(formula: PointwiseFormula) -> list[list[Breakpoint]]:
    """Return the points of each variable in the order written, to the digits of the formula's arithmetic."""
    tracing = _Tracing(formula)
    formula.evaluate(tracing, [_Polynomial(variable, X, 1) for variable in range(formula.dimension)])
    return [tracing.points[variable] for variable in range(formula.dimension)]


class _Polynomial(Varying):
    """A polynomial in one variable, written in X and not expanded. `degree` is at least its degree."""

    def __init__(self, variable: int, expression: sympy.Expr, degree: int) -> None:
        self.variable, self.expression, self.degree = variable, expression, degree


@lru_cache(maxsize=1024)
def _real_zeros(expression: sympy.Expr, digits: int) -> list[sympy.Expr]:
    try:
        return [zero for zero in sympy.Poly(expression, X).sqf_part().nroots(digits) if zero.is_real]
    except NoConvergence:
        return []


def _expression(value: Value) -> sympy.Expr:
    return value.expression if isinstance(value, _Polynomial) else values.to_sympy(value)


class _Tracing(OnArrays):
    """Keeps polynomials in one variable as such, and notes their points. All else is evaluated at no points."""

    def __init__(self, formula: PointwiseFormula) -> None:
        super().__init__(formula.text, formula.arithmetic)
        self.points: dict[int, list[Breakpoint]] = defaultdict(list)

    def _add_zeros(self, variable: int, expression: sympy.Expr, is_smooth: bool) -> None:
        zeros = _real_zeros(expression, self.arithmetic.significant_digits + 3)
        self.points[variable] += [Breakpoint(zero, is_smooth) for zero in zeros]

    def _note_zeros(self, *operands: Value) -> None:
        for one in operands:
            if isinstance(one, _Polynomial) and one.degree <= MAX_DEGREE:
                self._add_zeros(one.variable, one.expression, is_smooth=False)

    def number(self, value: Value) -> Value:
        if not isinstance(value, _Polynomial):
            return super().number(value)
        if 1 < value.degree <= MAX_DEGREE:
            self._add_zeros(value.variable, value.expression.diff(X), is_smooth=True)
        return self.arithmetic.zeros(0)

    def _grouped(self, operands: Iterable[Value], join: type, degree: Callable[..., int]) -> list[Value]:
        """Join the polynomials of each variable; if there is only one variable, with the constants too."""
        groups: dict[int, list[_Polynomial]] = defaultdict(list)
        others: list[Value] = []
        for one in operands:
            (groups[one.variable] if isinstance(one, _Polynomial) else others).append(one)
        is_alone = len(groups) == 1 and not any(isinstance(one, np.ndarray) for one in others)
        constants, others = (others, []) if is_alone else ([], others)
        return others + [
            _Polynomial(v, join(*map(_expression, group + constants)), degree(one.degree for one in group))
            for v, group in groups.items()
        ]

    def add(self, operands: Iterable[Value]) -> Value:
        terms = self._grouped(operands, sympy.Add, max)
        return terms[0] if len(terms) == 1 and isinstance(terms[0], _Polynomial) else super().add(terms)

    def multiply(self, operands: Iterable[Value]) -> Value:
        factors = self._grouped(operands, sympy.Mul, sum)
        is_polynomial = len(factors) == 1 and isinstance(factors[0], _Polynomial)
        return factors[0] if is_polynomial else super().multiply(factors)

    def negative(self, operand: Value) -> Value:
        return self.multiply([-1, operand])

    def power(self, base: Value, exponent: Value) -> Value:
        if (
            isinstance(base, _Polynomial)
            and type(exponent) is int
            and 0 < base.degree * exponent <= MAX_DEGREE
        ):
            return _Polynomial(base.variable, base.expression**exponent, base.degree * exponent)
        self._note_zeros(base)
        return super().power(base, exponent)

    def call(self, function: Callable[..., sympy.Expr], arguments: Sequence[Value]) -> Value:
        if function is not sympy.exp:  # to which a zero is like any other point
            self._note_zeros(*arguments)
        return super().call(function, arguments)

    def _reciprocal(self, divisor: Value, node: ast.expr) -> Value:
        self._note_zeros(divisor)
        return super()._reciprocal(divisor, node)

    def _compare(self, sides: Sequence[Value], relations: Sequence[ast.cmpop]) -> Value:
        self._note_zeros(*(self.add([left, self.negative(right)]) for left, right in pairwise(sides)))
        return super()._compare(sides, relations)
