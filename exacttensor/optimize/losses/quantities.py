"""Numbers that depend on the unknown functions: a formula in their integrals, and its derivatives by them."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import sympy

from exacttensor.arithmetic import RATIONALS, Arithmetic, Scalar
from exacttensor.errors import InputError, NotExactError
from exacttensor.formulas.numbers import exact_number
from exacttensor.functions.traced import Traced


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
    def of(value: Any) -> "Quantity":
        if isinstance(value, Quantity):
            return value
        return Quantity(
            "constant", datum=value if getattr(value, "free_symbols", None) else exact_number(value)
        )

    def _with(self, operation: str, other: Any, reflected: bool = False) -> "Quantity":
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

    def __add__(self, other: Any) -> "Quantity":
        return self._with("+", other)

    def __mul__(self, other: Any) -> "Quantity":
        return self._with("*", other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Quantity":
        return self * -1

    def __sub__(self, other: Any) -> "Quantity":
        return self + -other

    def __rsub__(self, other: Any) -> "Quantity":
        return -self + other

    def __truediv__(self, other: Any) -> "Quantity":
        return self._with("/", other)

    def __rtruediv__(self, other: Any) -> "Quantity":
        return self._with("/", other, reflected=True)

    def __pow__(self, exponent: Any) -> "Quantity":
        if isinstance(exponent, Quantity):
            return (self.log() * exponent).exp()
        power = exact_number(exponent)
        if power == 2 and self.operation == "**" and self.datum == sympy.S.Half:
            return self.operands[0]  # so a squared norm has a gradient at zero
        return Quantity.of(1) if power == 0 else Quantity("**", (self,), power)

    def __rpow__(self, base: Any) -> "Quantity":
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
    """A quantity as a list of steps, each after its operands. `integrals` lists the distinct ones that it reads."""

    def __init__(self, result: Quantity, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._steps: list[tuple[str, tuple[int, ...], Any]] = []
        integrals: dict[Hashable, int] = {}
        places: dict[Quantity, int] = {}
        pending = [result]
        while pending:
            quantity = pending.pop()
            if missing := [operand for operand in quantity.operands if operand not in places]:
                pending += [quantity, *missing]
            elif quantity not in places:
                datum = quantity.datum
                if quantity.operation == "integral":
                    datum = integrals.setdefault(datum, len(integrals))
                elif datum is not None:
                    is_whole_power = quantity.operation == "**" and datum.is_Integer
                    datum = int(datum) if is_whole_power else self._constant(quantity)
                places[quantity] = len(self._steps)
                self._steps.append(
                    (quantity.operation, tuple(map(places.__getitem__, quantity.operands)), datum)
                )
        self.integrals: list[Any] = list(integrals)

    def _constant(self, quantity: Quantity) -> Scalar:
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
        values: list[Scalar] = []
        slopes: list[tuple[Scalar, ...]] = []
        for operation, operands, datum in self._steps:
            value, slope = self._step(operation, [values[k] for k in operands], datum, integrals)
            values.append(value)
            slopes.append(slope)
        zero = self._arithmetic.scalar(0)
        adjoints, found = [zero] * (len(values) - 1) + [zero + 1], [zero] * len(integrals)
        for place, (operation, operands, datum) in reversed(list(enumerate(self._steps))):
            if operation == "integral":
                found[datum] = found[datum] + adjoints[place]
            for operand, slope in zip(operands, slopes[place], strict=True):
                adjoints[operand] = adjoints[operand] + adjoints[place] * slope
        return values[-1], found

    def _step(
        self, operation: str, operands: list[Scalar], datum: Any, integrals: Sequence[Scalar]
    ) -> tuple[Scalar, tuple[Scalar, ...]]:
        """Return a step's value, and its derivative by each operand."""
        if not operands:
            return (integrals[datum] if operation == "integral" else datum), ()
        a, b = operands[0], operands[-1]
        match operation:
            case "+":
                return self._arithmetic.settle(a + b), (1, 1)
            case "*":
                return a * b, (b, a)
            case "/":
                return (ratio := a / b), (1 / b, -ratio / b)
            case "**":
                return a**datum, (datum * a ** (datum - 1),)
            case "abs":
                return abs(a), (sympy.sign(a) if isinstance(a, sympy.Expr) else int(a > 0) - int(a < 0),)
        value = self._applied(operation, a)
        return value, (value if operation == "exp" else 1 / a,)
