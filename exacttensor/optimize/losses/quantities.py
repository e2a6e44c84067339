"""Numbers that depend on the unknown functions: a formula in their integrals, and its derivatives by them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn, TypeAlias, Union

import numpy as np
import sympy

from exacttensor.arithmetic import RATIONALS, Arithmetic, Scalar
from exacttensor.errors import InputError, NotExactError
from exacttensor.formulas.numbers import exact_number
from exacttensor.functions.traced import Traced

Number: TypeAlias = Union["Quantity", float, Fraction, sympy.Expr]


@dataclass(frozen=True, eq=False, repr=False)
class Quantity:
    """An `operation` on other quantities; or the "constant" or the "integral" that `datum` is.

    It takes + − * / ** and `abs`, and numpy's `sqrt`, `exp` and `log`. A float is the decimal that it prints as.
    """

    operation: str
    operands: tuple["Quantity", ...] = ()
    datum: Any = None

    _op_priority = 100.0  # a sympy constant on the left defers to it

    @staticmethod
    def of(value: Number) -> "Quantity":
        if isinstance(value, Quantity):
            return value
        return Quantity(
            "constant", datum=value if getattr(value, "free_symbols", None) else exact_number(value)
        )

    def _with(self, operation: str, other: Number, reflected: bool = False) -> "Quantity":
        if isinstance(other, Traced):
            return NotImplemented
        left, right = (Quantity.of(other), self) if reflected else (self, Quantity.of(other))
        function, neutral = _ARITHMETIC[operation]
        if left.operation == right.operation == "constant" and (right.datum != 0 or operation != "/"):
            return Quantity("constant", datum=function(left.datum, right.datum))
        if right.operation == "constant" and right.datum == neutral:
            return left
        if left.operation == "constant" and left.datum == neutral and operation != "/":
            return right
        return Quantity(operation, (left, right))

    def __add__(self, other: Number) -> "Quantity":
        return self._with("+", other)

    def __mul__(self, other: Number) -> "Quantity":
        return self._with("*", other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Quantity":
        return self * -1

    def __sub__(self, other: Number) -> "Quantity":
        return self + -other

    def __rsub__(self, other: Number) -> "Quantity":
        return -self + other

    def __truediv__(self, other: Number) -> "Quantity":
        return self._with("/", other)

    def __rtruediv__(self, other: Number) -> "Quantity":
        return self._with("/", other, reflected=True)

    def __pow__(self, exponent: Number) -> "Quantity":
        if isinstance(exponent, Quantity):
            return (self.log() * exponent).exp()
        power = exact_number(exponent)
        if power == 2 and self.operation == "**" and self.datum == sympy.S.Half:
            return self.operands[0]  # so a squared norm has a gradient at zero
        return Quantity.of(1) if power == 0 else Quantity("**", (self,), power)

    def __rpow__(self, base: Number) -> "Quantity":
        return Quantity.of(base) ** self

    def __abs__(self) -> "Quantity":
        return Quantity("abs", (self,))

    def sqrt(self) -> "Quantity":
        return self**sympy.S.Half

    def exp(self) -> "Quantity":
        return Quantity("exp", (self,))

    def log(self) -> "Quantity":
        return Quantity("log", (self,))

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(
            "a loss is recorded once, so its integrals have no value to compare or convert; "
            "use + - * / **, abs, and numpy's sqrt, exp and log"
        )

    __bool__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


_ARITHMETIC: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    "+": (operator.add, 0),
    "*": (operator.mul, 1),
    "/": (operator.truediv, 1),
}


class LossFormula:
    """A quantity as steps, each after its operands. `integrals` lists the distinct ones that it reads."""

    def __init__(self, result: Quantity, arithmetic: Arithmetic) -> None:
        self._arithmetic, self._zero = arithmetic, arithmetic.scalar(0)
        self._constants: list[Scalar] = []  # for each place, with zeros where a value is to come
        self._steps: list[tuple[int, str, int, int, Scalar]] = []  # place, operation, operands, exponent
        reads: dict[Any, int] = {}
        places: dict[Quantity, int] = {}
        pending = [result]
        while pending:
            quantity = pending.pop()
            if missing := [operand for operand in quantity.operands if operand not in places]:
                pending += [quantity, *missing]
            elif quantity not in places:
                place, operation = len(self._constants), quantity.operation
                places[quantity] = (
                    reads.setdefault(quantity.datum, place) if operation == "integral" else place
                )
                self._constants.append(self._constant(quantity) if operation == "constant" else self._zero)
                if operands := [places[operand] for operand in quantity.operands]:
                    exponent = self._constant(quantity) if operation == "**" else None
                    self._steps.append((place, operation, operands[0], operands[-1], exponent))
        self.integrals, self._reads, self._result = list(reads), list(reads.values()), places[result]

    def _constant(self, quantity: Quantity) -> Scalar:
        if quantity.operation == "**" and quantity.datum.is_Integer:
            return int(quantity.datum)
        if quantity.operation == "**" and self._arithmetic == RATIONALS:
            raise NotExactError("a root of an integral is not rational; use float64 or N digits")
        value = self._arithmetic.scalar(quantity.datum)
        return np.float64(value) if isinstance(value, float) else value

    def _applied(self, name: str, value: Scalar) -> Scalar:
        if isinstance(value, sympy.Expr):
            return getattr(sympy, name)(value)
        if self._arithmetic == RATIONALS:
            raise NotExactError(f"the {name} of an integral is not rational; use float64 or N digits")
        return getattr(np, name)(value)

    def __call__(self, integrals: Sequence[Scalar]) -> tuple[Scalar, list[Scalar]]:
        """Return the value and its derivative by each integral, within the arithmetic's context."""
        values, slopes = self._constants.copy(), []
        for place, integral in zip(self._reads, integrals, strict=True):
            values[place] = integral
        for place, operation, first, second, exponent in self._steps:
            values[place], *by_operands = self._step(operation, values[first], values[second], exponent)
            slopes += [(place, *pair) for pair in zip((first, second), by_operands, strict=False)]
        adjoints = [self._zero] * len(values)
        adjoints[self._result] = self._zero + 1
        for place, operand, slope in reversed(slopes):
            adjoints[operand] = adjoints[operand] + adjoints[place] * slope
        return values[self._result], [adjoints[place] for place in self._reads]

    def _step(self, operation: str, a: Scalar, b: Scalar, exponent: Scalar) -> tuple[Scalar, ...]:
        """Return a step's value, and then its derivative by each operand."""
        match operation:
            case "+":
                return self._arithmetic.settle(a + b), 1, 1
            case "*":
                return a * b, b, a
            case "/":
                return (ratio := a / b), 1 / b, -ratio / b
            case "**":
                return a**exponent, exponent * a ** (exponent - 1)
            case "abs":
                return abs(a), sympy.sign(a) if isinstance(a, sympy.Expr) else int(a > 0) - int(a < 0)
        value = self._applied(operation, a)
        return value, value if operation == "exp" else 1 / a
