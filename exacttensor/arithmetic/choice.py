"""Choosing an arithmetic from a user's settings or from a file."""

from collections.abc import Callable, Mapping
from typing import Any

from exacttensor.arithmetic.balls import Balls
from exacttensor.arithmetic.complex import COMPLEX128, ComplexDigits
from exacttensor.arithmetic.digits.base import Digits
from exacttensor.arithmetic.digits.boundary import UserDigits
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.digits.mpmath import PlainDigits
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.interface import Arithmetic, Floating
from exacttensor.arithmetic.rationals import RATIONALS
from exacttensor.arithmetic.symbolic import SYMBOLIC
from exacttensor.checks import one_of, whole
from exacttensor.errors import FileFormatError, InputError

MAX_DIGITS = 10_000
_BACKENDS: dict[str, Callable[[int], Floating]] = {"flint": FastDigits, "mpmath": PlainDigits}


def checked_digits(digits: Any) -> int:
    """Return a user's digit count as an int, or raise if it is no whole number from 1 to `MAX_DIGITS`."""
    return whole(digits, "digits", 1, MAX_DIGITS)


def floating(digits: int | None = None, backend: str = "flint") -> Floating:
    """Return float64 when `digits` is None, and otherwise arithmetic of that many decimal digits.

    The "flint" backend is fast and carries guard bits. The "mpmath" backend rounds every operation to
    nearest at just the precision asked for, which makes it the instrument for studying rounding.
    """
    one_of(backend, "backend", _BACKENDS)
    return FLOAT64 if digits is None else UserDigits(_BACKENDS[backend](checked_digits(digits)))


def chosen(arithmetic: Any = None, digits: int | None = None, default: Arithmetic = FLOAT64) -> Any:
    """Return the arithmetic that a public call works in, from its `arithmetic=` and `digits=`."""
    return requested(arithmetic, digits, default).working


def requested(arithmetic: Any = None, digits: int | None = None, default: Arithmetic = FLOAT64) -> Arithmetic:
    """Return the arithmetic that `arithmetic=` and `digits=` name, as users hold it."""
    if arithmetic is None:
        arithmetic, digits = default if digits is None else floating(digits), None
    if not isinstance(arithmetic, Arithmetic):
        raise InputError(f"arithmetic must be one such as floating(50), not {arithmetic!r}; or give digits=")
    if digits is not None:
        raise InputError("give digits or an arithmetic, not both")
    return UserDigits(arithmetic) if isinstance(arithmetic, Digits) else arithmetic


def from_spec(spec: Mapping[str, Any]) -> Arithmetic:
    """Return the arithmetic that `Arithmetic.spec` described."""
    name = spec["name"]
    for fixed in (FLOAT64, COMPLEX128, RATIONALS, SYMBOLIC):
        if name == fixed.name:
            return fixed
    for family in (FastDigits, PlainDigits, ComplexDigits, Balls):
        if name == family.name:
            return family(checked_digits(spec["digits"]))
    raise FileFormatError(f"unknown arithmetic {name!r}")
