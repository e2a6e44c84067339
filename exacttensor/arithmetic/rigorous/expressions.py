"""Rigorous evaluation of sympy expressions in flint's ball arithmetic."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

from flint import arb, fmpq

from exacttensor.arithmetic.interface import refuse_complex
from exacttensor.errors import InputError

_CONSTANTS = {
    "Pi": arb.pi,
    "Exp1": arb.const_e,
    "EulerGamma": arb.const_euler,
    "Catalan": arb.const_catalan,
}
_SAME_NAME = {
    *("exp", "log", "sin", "cos", "tan", "cot", "sec", "csc", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "coth", "sech", "csch", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "erfi", "gamma", "floor"),
}
_RENAMED = {"Abs": "__abs__", "sign": "sgn", "ceiling": "ceil", "Si": "si", "Ci": "ci", "Ei": "ei"}


def enclose(expression: Any, values: Mapping[Any, Any] | None = None) -> Any:
    """Return a ball that contains a sympy expression, at flint's current precision.

    `values` maps its symbols to balls. Where a function is undefined on a ball, the result is not finite.
    """
    kind = type(expression).__name__
    if expression.is_Rational:
        return arb(fmpq(int(expression.p), int(expression.q)))
    if expression.is_Float:
        sign, mantissa, exponent, _ = expression._mpf_
        return arb((int(-mantissa if sign else mantissa), int(exponent)))
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]()
    if kind == "ImaginaryUnit":
        raise refuse_complex(expression)
    if values is not None and expression.is_Symbol and expression in values:
        return values[expression]
    if expression.is_Pow and expression.exp.is_Integer:
        # Repeated products, since flint's power of a ball that contains zero is not finite.
        return _power(enclose(expression.base, values), int(expression.exp))
    if expression.is_Add or expression.is_Mul or expression.is_Pow or kind in ("Max", "Min"):
        first, *rest = (enclose(argument, values) for argument in expression.args)
        if expression.is_Add:
            return sum(rest, first)
        if expression.is_Mul:
            return math.prod(rest, start=first)
        if expression.is_Pow:
            return first ** rest[0]
        return reduce(getattr(arb, kind.lower()), rest, first)
    if (kind in _SAME_NAME or kind in _RENAMED) and len(expression.args) == 1:
        return getattr(enclose(expression.args[0], values), _RENAMED.get(kind, kind))()
    raise InputError(f"cannot evaluate {expression} as a real number")


def _power(base: Any, exponent: int) -> Any:
    if exponent < 0:
        return 1 / _power(base, -exponent)
    result = arb(1)
    for bit in bin(exponent)[2:]:
        result = result * result * base if bit == "1" else result * result
    return result
