"""Proved bounds as numbers that stay bounds: `str`, `format`, LaTeX and `float` all round outward."""

import math
from collections.abc import Iterable
from decimal import localcontext
from typing import Any

import mpmath
from mpmath import libmp

from exacttensor.arithmetic.balls import Balls
from exacttensor.arithmetic.conversion import exact_value
from exacttensor.arithmetic.digits.handed_out import Real
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.arithmetic.text import ROUNDINGS, Rounding, decimal, latex, to_decimal
from exacttensor.errors import RangeError

_MPMATH_ROUNDING = {"up": "c", "down": "f"}


class _Outward:
    """The printing that both kinds of bound share."""

    rounding: Rounding
    digits: int

    def __str__(self) -> str:
        return decimal(self, self.digits, self.rounding)

    __repr__ = __str__

    def __format__(self, specification: str) -> str:
        with localcontext(rounding=ROUNDINGS[self.rounding]):
            return format(to_decimal(self, self.digits, self.rounding), specification) or str(self)

    def _repr_latex_(self) -> str:
        return f"${latex(str(self))}$"


class FloatBound(_Outward, float):
    """A float64 bound."""

    digits = FLOAT_DIGITS

    def __reduce__(self) -> tuple[Any, ...]:
        return _bound, (float(self), None, self.rounding)


class DigitsBound(_Outward, Real):
    """A bound at N digits."""

    def __float__(self) -> float:
        return _to_float(self._mpf_, self.rounding)

    def __reduce__(self) -> tuple[Any, ...]:
        return _bound, (mpmath.mp.make_mpf(self._mpf_), self.digits, self.rounding)


def _to_float(raw: Any, rounding: Rounding) -> float:
    value = libmp.to_float(raw, rnd=_MPMATH_ROUNDING[rounding])
    if math.isinf(value):
        raise RangeError("a bound is too large for float64; ask for digits")
    direction = 1 if rounding == "up" else -1
    if libmp.mpf_cmp(libmp.from_float(value), raw) == -direction:  # underflow ignores the rounding mode
        value = math.nextafter(value, direction * math.inf)
    return value


def _bound(value: Any, digits: int | None, rounding: Rounding) -> Any:
    balls = Balls((digits or FLOAT_DIGITS) + 20)
    with balls.context():
        ball = balls.scalar(value)
        raw = libmp.from_man_exp(*exact_value(ball.upper() if rounding == "up" else ball.lower()))
    bound: Any
    if digits is None:
        bound = FloatBound(_to_float(raw, rounding))
    else:
        bound = object.__new__(DigitsBound)
        bound.digits, bound.bits = digits, libmp.dps_to_prec(digits + 3)
        bound._mpf_ = libmp.mpf_pos(raw, bound.bits, _MPMATH_ROUNDING[rounding])
    bound.rounding = rounding
    return bound


def upper_bound(value: Any, digits: int | None = None) -> Any:
    """Return a number not below any point of a ball or scalar: a float, or an `mpf` of `digits` digits."""
    return _bound(value, digits, "up")


def lower_bound(value: Any, digits: int | None = None) -> Any:
    """Return a number not above any point of a ball or scalar: a float, or an `mpf` of `digits` digits."""
    return _bound(value, digits, "down")


def texts(bounds: Iterable[Any]) -> list[str | None]:
    """Return bounds as JSON holds them: text rounded outward, and None where there is none."""
    return [None if bound is None else str(bound) for bound in bounds]
