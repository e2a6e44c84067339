"""Fast rational numbers for inner loops, their size limit, and their sympy form."""

from decimal import Decimal
from functools import lru_cache
from math import log2
from typing import Any, TypeAlias

import sympy
from flint import fmpq

from exacttensor.errors import LimitError, NonFiniteError
from exacttensor.formulas.limits import MAX_DIGITS

Rational: TypeAlias = Any
"""An `int` or a flint `fmpq`. The two mix in arithmetic."""

MAX_BITS = int(MAX_DIGITS * log2(10))
SHORT_BITS = 4096
"""A sum gathers its terms in numbers of this length, so that few additions touch a long total."""


def too_many_digits() -> LimitError:
    """Return the error for a number past the limit."""
    return LimitError(f"a number has at most {MAX_DIGITS:,} digits")


def bits(number: Rational) -> int:
    """Return the length of the longer of numerator and denominator."""
    return number.bit_length() if type(number) is int else number.height_bits()


def checked(number: Rational) -> Rational:
    """Return the number, as an `int` if it is whole; refuse it if it is too long."""
    if bits(number) > MAX_BITS:
        raise too_many_digits()
    return number if type(number) is int or number.q != 1 else int(number.p)


def quotient(numerator: Rational, denominator: Rational) -> Rational:
    """Return the exact quotient, also of two `int`s."""
    return fmpq(numerator) / denominator


def from_decimal(number: Decimal) -> Rational:
    """Return the exact value of a decimal."""
    if not number.is_finite():
        raise NonFiniteError(f"{str(number).lower()} is not a finite number")
    if max(abs(number.adjusted()), len(number.as_tuple().digits)) > MAX_DIGITS:
        raise too_many_digits()
    return checked(fmpq(*number.as_integer_ratio()))


def from_sympy(number: sympy.Rational) -> Rational:
    """Return a sympy rational as an `int` or `fmpq`."""
    return checked(fmpq(number.p, number.q))


def to_sympy(number: Rational) -> sympy.Rational:
    """Return the sympy form, without the cost of sympy's general constructor."""
    return _coprime(int(number.numerator), int(number.denominator))


_coprime = lru_cache(maxsize=1024)(sympy.Rational.from_coprime_ints)
