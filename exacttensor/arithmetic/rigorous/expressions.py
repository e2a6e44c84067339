"""The one walk through a sympy expression, and its evaluation in flint's balls.

`intervals` and `analytic` evaluate by the same walk, in intervals of floats and in complex balls.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, Generic, TypeVar

import sympy
from flint import arb, fmpq

from exacttensor.arithmetic.interface import refuse_complex
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.functions import TABLE, Deflated, Opaque, Row, V
from exacttensor.errors import FormulaError, InputError

VARIABLE = sympy.Symbol("x", real=True)

Value = TypeVar("Value")
Possible = Any
"""Whether something may be so: a `bool`, or an array with one for each interval."""

_CONSTANTS = {
    "Pi": arb.pi,
    "Exp1": arb.const_e,
    "EulerGamma": arb.const_euler,
    "Catalan": arb.const_catalan,
}
# Whether each relation holds where the left side is below, equal to and above the right.
_RELATIONS = {
    "<": (1, 0, 0),
    "<=": (1, 1, 0),
    "==": (0, 1, 0),
    "!=": (1, 0, 1),
    ">=": (0, 1, 1),
    ">": (0, 0, 1),
}


class Evaluation(ABC, Generic[Value]):
    """The values of expressions in one kind of arithmetic, given those of their symbols."""

    def __init__(self, symbols: Mapping[Any, Value]) -> None:
        self.symbols = symbols

    def of(self, node: Any) -> Value:
        """Return the value of an expression."""
        if node.is_Atom:
            return self.symbols[node] if node.is_Symbol and node in self.symbols else self.constant(node)
        if node.is_Add or node.is_Mul:
            return reduce(self.plus if node.is_Add else self.times, map(self.of, node.args))
        if node.is_Pow:
            if node.exp.is_Integer:
                return self.whole_power(self.of(node.base), int(node.exp))
            return self.power(self.of(node.base), self.of(node.exp))
        if isinstance(node, CHOICES):
            return self.choice(node)
        if isinstance(node, Deflated):
            return self.deflated(type(node), self.of(node.args[0]))
        name = type(node).__name__
        if name in TABLE and len(node.args) == 1:
            if (value := self.function(name, TABLE[name], node.args[0])) is not None:
                return value
            if definition := TABLE[name].definition:
                return self.of(definition(node.args[0]))
        return self.unknown(node)

    def branches(self, node: Any) -> list[tuple[sympy.Expr, Possible]]:
        """Return each formula of one of the `CHOICES`, and whether it may be taken. Past the last piece is NaN."""
        if isinstance(node, sympy.Heaviside):
            values = sympy.S.Zero, node.args[1], sympy.S.One
            return list(zip(values, self.signs(self.of(node.args[0])), strict=True))
        found, reached = [], True
        if isinstance(node, sympy.Piecewise):
            for branch, condition in node.args:
                holds, fails = self.truth(condition)
                found.append((branch, reached & holds))
                reached = reached & fails
            return [*found, (sympy.nan, reached)]
        better = 2 if isinstance(node, sympy.Max) else 0
        for branch in node.args:
            margins = [self.signs(self.of(branch - other)) for other in node.args if other != branch]
            found.append(
                (branch, reduce(operator.and_, (signs[better] | signs[1] for signs in margins), True))
            )
        return found

    def truth(self, condition: Any) -> tuple[Possible, Possible]:
        """Return whether a condition may hold, and whether it may fail."""
        if condition in (sympy.true, sympy.false):
            return bool(condition), not condition
        if isinstance(condition, sympy.Rel):
            signs = self.signs(self.of(condition.lhs - condition.rhs))
            cases = list(zip(signs, _RELATIONS[condition.rel_op], strict=True))
            holds, fails = (reduce(operator.or_, (s for s, is_so in cases if is_so == k)) for k in (1, 0))
            return holds, fails
        if isinstance(condition, sympy.Not):
            return self.truth(condition.args[0])[::-1]
        if isinstance(condition, sympy.And | sympy.Or):
            holds, fails = zip(*map(self.truth, condition.args), strict=True)
            joins = (operator.and_, operator.or_)[:: 1 if isinstance(condition, sympy.And) else -1]
            return reduce(joins[0], holds), reduce(joins[1], fails)
        if isinstance(condition, sympy.ITE):
            return self.truth(condition.to_nnf(simplify=False))
        return True, True

    @abstractmethod
    def constant(self, node: Any) -> Value: ...

    @abstractmethod
    def plus(self, first: Value, second: Value) -> Value: ...

    @abstractmethod
    def times(self, first: Value, second: Value) -> Value: ...

    @abstractmethod
    def whole_power(self, base: Value, exponent: int) -> Value: ...

    @abstractmethod
    def power(self, base: Value, exponent: Value) -> Value: ...

    @abstractmethod
    def function(self, name: str, row: Row, argument: sympy.Expr) -> Value | None:
        """Return the value of a function of the table, or None to use its definition."""

    @abstractmethod
    def deflated(self, function: type[Deflated], argument: Value) -> Value: ...

    @abstractmethod
    def unknown(self, node: Any) -> Value:
        """Return what stands for a function that this arithmetic lacks, or raise."""

    def choice(self, node: Any) -> Value:
        """Return the value of one of the `CHOICES`."""
        return self.unknown(node)

    def signs(self, value: Value) -> Sequence[Possible]:
        """Return whether a value may be negative, zero and positive."""
        return True, True, True


CHOICES = (sympy.Piecewise, sympy.Min, sympy.Max, sympy.Heaviside)
"""The functions whose value is one of several formulas."""


class _InBalls(Evaluation[arb]):
    def plus(self, first: arb, second: arb) -> arb:
        return first + second

    def times(self, first: arb, second: arb) -> arb:
        return first * second

    def constant(self, node: Any) -> arb:
        if node.is_Rational:
            return arb(fmpq(int(node.p), int(node.q)))
        if node.is_Float:
            sign, mantissa, exponent, _ = node._mpf_
            return arb((int(-mantissa if sign else mantissa), int(exponent)))
        if node is sympy.I:
            raise refuse_complex(node)
        return _CONSTANTS[name]() if (name := type(node).__name__) in _CONSTANTS else self.unknown(node)

    def whole_power(self, base: arb, exponent: int) -> arb:
        """Multiply repeatedly, since flint's power of a ball that contains zero is not finite."""
        result = arb(1)
        for bit in f"{abs(exponent):b}":
            result = result * result * base if bit == "1" else result * result
        if exponent % 2 == 0 and result.is_finite() and not result >= 0:
            result = result.nonnegative_part()
        return result if exponent >= 0 else 1 / result

    def power(self, base: arb, exponent: arb) -> arb:
        return base**exponent

    def function(self, name: str, row: Row, argument: sympy.Expr) -> arb | None:
        if row.ball is None:
            return None
        value = self.of(argument)
        return row.ball(value) if value.is_finite() else arb.nan()

    def deflated(self, function: type[Deflated], argument: arb) -> arb:
        quotient = enclose(function.formula / V**function.order, {V: argument})
        mean = enclose(function.mean_of, {V: argument.union(0)})
        return quotient if quotient.rad() < mean.rad() or not mean.is_finite() else mean

    def choice(self, node: Any) -> arb:
        if isinstance(node, sympy.Min | sympy.Max):
            join = "max" if isinstance(node, sympy.Max) else "min"
            return reduce(lambda first, second: getattr(first, join)(second), map(self.of, node.args))
        taken = [branch for branch, possible in self.branches(node) if possible]
        return arb.nan() if sympy.nan in taken else reduce(lambda a, b: a.union(b), map(self.of, taken))

    def signs(self, value: arb) -> Sequence[bool]:
        return not value >= 0, not (value < 0 or value > 0), not value <= 0

    def unknown(self, node: Any) -> arb:
        raise InputError(f"cannot evaluate {node} as a real number")


def enclose(expression: sympy.Expr, values: Mapping[Any, arb] | None = None) -> arb:
    """Return a ball that contains a sympy expression, at flint's current precision.

    `values` maps its symbols to balls. Where a function is undefined on a ball, the result is not finite.
    """
    return _InBalls(values or {}).of(expression)


@lru_cache(maxsize=4096)
def sign_of(constant: sympy.Expr) -> int:
    """Return the proved sign of a constant or ±oo. sympy's own comes from a few digits, and can be wrong."""
    if not any(power.exp.has(Opaque) for power in constant.atoms(sympy.Pow)):
        constant = constant.replace(Opaque, lambda rational: rational)
    if constant.is_Rational:
        return (constant.p > 0) - (constant.p < 0)
    if constant.is_Number and constant is not sympy.nan:
        return int(sympy.sign(constant))
    for bits in (128, 4096):
        with precision(bits):
            if (ball := enclose(constant)) != 0:
                return 1 if ball > 0 else -1
    if sympy.simplify(constant) != 0:
        raise FormulaError(f"the sign of {constant} cannot be decided")
    return 0
