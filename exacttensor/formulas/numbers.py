"""A problem's parameters as exact numbers."""

import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Rational, Real
from typing import Any

import sympy
from flint import fmpq, fmpz

from exacttensor.errors import FormulaError
from exacttensor.formulas import rationals, values
from exacttensor.formulas.reader import Formula
from exacttensor.formulas.text import to_text
from exacttensor.formulas.values import Value

_INFINITY = re.compile(r"(\+|(?P<minus>[-−]))?(inf|infinity|oo|∞)", re.IGNORECASE)


def exact_number(value: Any, names: Mapping[str, Value] | None = None) -> sympy.Expr:
    """Return a finite real number as an exact sympy constant.

    A float is the decimal that it prints as, so 0.1 is 1/10. Text is a formula such as "pi/2", which may
    use `names`. Integers, fractions, decimals, mpmath numbers and sympy constants keep their value.
    """
    return values.to_sympy(exact_value(value, names))


def exact_end(value: Any, names: Mapping[str, Value] | None = None) -> sympy.Expr:
    """Return the end of an interval: `exact_number(value)`, or ±oo for an infinity, as a number or a word."""
    match = None if isinstance(value, Rational) else _INFINITY.fullmatch(str(value).strip())
    if match is None:
        return exact_number(value, names)
    return -sympy.oo if match["minus"] else sympy.oo


def exact_value(value: Any, names: Mapping[str, Value] | None = None) -> Value:
    """Return `exact_number(value)` in the form that formulas compute with."""
    if isinstance(value, sympy.Basic):
        value = to_text(value)
    if isinstance(value, str):
        result = Formula(value).evaluate(names or {})
        return result if type(result) in values.RATIONAL_TYPES else values.to_sympy(result)
    if isinstance(value, Rational | fmpq | fmpz) and not isinstance(value, bool):
        return rationals.checked(fmpq(int(value.numerator), int(value.denominator)))
    if hasattr(value, "rad") and not value.is_exact():
        raise FormulaError(f"the ball {value.str(15)} is no exact number; give its midpoint, ball.mid()")
    if hasattr(value, "_mpf_") and (value._mpf_[1] or not value._mpf_[2]):  # only NaN and ∞ are otherwise
        sign, mantissa, exponent, _ = value._mpf_
        return values.multiply([(-1) ** sign * int(mantissa), values.power(2, int(exponent))])
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return rationals.from_decimal(Decimal(str(value)))
    raise FormulaError(f"{str(value)[:60]} is not a real number")
