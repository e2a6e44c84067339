"""A formula as a function of points. It need not split into factors of one variable."""

import ast
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import Any, ClassVar

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.arithmetic.interface import elementwise
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.errors import FormulaError
from exacttensor.formulas import conditions, elementary, values
from exacttensor.formulas.reader import RELATIONS, Formula
from exacttensor.formulas.symbols import X
from exacttensor.formulas.syntax import Parsed, parse
from exacttensor.formulas.values import Value


@dataclass(frozen=True)
class PointwiseFormula:
    """Maps (n, d) points to the n values of a formula, in `arithmetic`. Where it has no value, the result is NaN.

    `constants` holds exact values by name. The text is read at once, so a fault in it raises here.
    """

    text: str
    dimension: int
    arithmetic: Floating = FLOAT64
    constants: Mapping[str, Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self(np.zeros((0, self.dimension)))

    @cached_property
    def _parsed(self) -> Parsed:
        return parse(self.text)

    def __call__(self, points: Array) -> Array:
        columns = list(self.arithmetic.array(points).T.copy())
        return np.broadcast_to(
            self.evaluate(OnArrays(self._parsed, self.arithmetic), columns), len(points)
        ).copy()

    def evaluate(self, formula: "OnArrays", coordinates: Sequence[Value]) -> Any:
        """Return the value of the parsed text, given that of each variable."""
        variables = formula.variables(self.dimension, self.constants)
        names = (
            {"x": tuple(coordinates)}
            if type(variables.get("x")) is tuple
            else {letter: coordinates["xyz".index(letter)] for letter in variables}
        )
        with self.arithmetic.context(), np.errstate(all="ignore"):
            return formula.number(formula.evaluate({"d": self.dimension, **self.constants, **names}))


class Varying:
    """A value other than an array that depends on x. A subclass of `OnArrays` makes it one in `number`."""


def _vary(operands: Iterable[Value]) -> bool:
    return any(isinstance(operand, (np.ndarray, Varying)) for operand in operands)


@cache
def _on_array(function: Callable[..., sympy.Expr], arithmetic: Floating) -> Callable[[Array], Array]:
    expression = elementary.call(function, X)
    if arithmetic is FLOAT64:
        return sympy.lambdify(
            X, expression, ["scipy", "numpy"] if expression.has(sympy.erf, sympy.erfc) else "numpy"
        )
    return lambda array: elementwise(lambda value: enclose(expression, {X: arb(value)}), array)


class OnArrays(Formula):
    """A value that depends on x is an array over the points. All others stay exact, as in `Formula`."""

    def __init__(self, text: str | Parsed, arithmetic: Floating) -> None:
        super().__init__(text)
        self.arithmetic = arithmetic

    def number(self, value: Value) -> Any:
        """Return an operand in the arithmetic."""
        if not isinstance(value, np.ndarray):
            return self.arithmetic.scalar(
                value if type(value) in values.RATIONAL_TYPES else values.to_sympy(value)
            )
        return self.arithmetic.settle(value) if value.dtype != bool else values.to_sympy(True)

    def _fold(self, operation: Callable[[Any, Any], Any], operands: Iterable[Value], exact: Any) -> Value:
        operands = list(operands)
        return reduce(operation, map(self.number, operands)) if _vary(operands) else exact(operands)

    def add(self, operands: Iterable[Value]) -> Value:
        return self._fold(operator.add, operands, values.add)

    def multiply(self, operands: Iterable[Value]) -> Value:
        return self._fold(operator.mul, operands, values.multiply)

    def negative(self, operand: Value) -> Value:
        return -self.number(operand) if _vary([operand]) else values.negative(operand)

    def power(self, base: Value, exponent: Value) -> Value:
        if not _vary([base, exponent]):
            return values.power(base, exponent)
        return np.power(self.number(base), exponent if type(exponent) is int else self.number(exponent))

    def call(self, function: Callable[..., sympy.Expr], arguments: Sequence[Value]) -> Value:
        if not _vary(arguments):
            return values.call(function, arguments)
        if function in (elementary.Min, elementary.Max) and len(arguments) > 1:
            return self._fold(np.minimum if function is elementary.Min else np.maximum, arguments, None)
        if function is sympy.log and len(arguments) == 2:
            return self.number(self.call(function, arguments[:1])) / self.number(
                self.call(function, arguments[1:])
            )
        if len(arguments) > 1:
            raise FormulaError("this function of x takes one argument")
        return _on_array(function, self.arithmetic)(self.number(arguments[0]))

    def _reciprocal(self, divisor: Value, node: ast.expr) -> Value:
        return 1 / self.number(divisor) if _vary([divisor]) else values.reciprocal(divisor)

    def _counted(self, value: Value) -> Value:
        return value if _vary([value]) else super()._counted(value)

    def _require(self, *_: Any) -> None:
        """Nothing is required in advance: a point without a value gives NaN."""

    def _condition(self, node: ast.expr) -> Any:
        value = self._value(node)
        return value if _vary([value]) and value.dtype == bool else conditions.as_condition(value)

    def _unary(self, node: ast.UnaryOp) -> Value:
        return self._condition(node.operand) ^ True if isinstance(node.op, ast.Not) else super()._unary(node)

    def _comparison(self, node: ast.Compare) -> Value:
        sides = [self._value(side) for side in (node.left, *node.comparators)]
        if not _vary(sides) or any(type(relation) not in RELATIONS for relation in node.ops):
            return super()._comparison(node)
        return self._compare(sides, node.ops)

    def _compare(self, sides: Sequence[Value], relations: Sequence[ast.cmpop]) -> Value:
        sides = list(map(self.number, sides))
        pairs = zip(relations, sides, sides[1:], strict=False)
        return reduce(
            operator.and_, (RELATIONS[type(relation)](left, right) for relation, left, right in pairs)
        )

    def _connective(self, node: ast.BoolOp) -> Value:
        every = result = isinstance(node.op, ast.And)
        for operand in node.values:
            result = (operator.and_ if every else operator.or_)(result, self._condition(operand))
            if result is (not every):
                break
        return result

    def _piecewise(self, node: ast.IfExp) -> Value:
        condition = self._condition(node.test)
        if not _vary([condition]):
            return self._value(node.body if condition else node.orelse)
        return np.where(condition, self.number(self._value(node.body)), self.number(self._value(node.orelse)))

    _METHODS: ClassVar[dict[type, Callable[..., Value]]] = Formula._METHODS | {
        ast.UnaryOp: _unary,
        ast.Compare: _comparison,
        ast.BoolOp: _connective,
        ast.IfExp: _piecewise,
    }
