"""Reading any real scalar exactly, and rounding it once to a binary mantissa."""

import math
from decimal import Decimal, InvalidOperation
from numbers import Complex, Integral, Rational
from typing import Any

import numpy as np
from flint import acb, arb, fmpq, fmpz
from mpmath import libmp

from exacttensor.arithmetic.interface import refuse_complex
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.errors import InputError, LimitError, NonFiniteError

MAX_EXPONENT = 10**7
"""The largest binary exponent that is written out as an integer."""


def exact_value(value: Any) -> Any:
    """Return `value` without rounding: a pair (mantissa, exponent of 2), an `fmpq`, or a sympy constant.

    A ball stands for its midpoint.
    """
    if isinstance(value, arb):
        if not (midpoint := value.mid()).is_finite():
            raise NonFiniteError(f"a value is not finite: {value}")
        mantissa, exponent = midpoint.man_exp()
        return int(mantissa), int(exponent)
    if isinstance(value, fmpq):
        return value
    if isinstance(value, float | np.floating):
        if not np.isfinite(value):
            raise NonFiniteError(f"a value is not finite: {value}")
        numerator, denominator = value.as_integer_ratio()
        return numerator, 1 - denominator.bit_length()
    if isinstance(value, Integral | fmpz | np.bool_):
        return int(value), 0
    if isinstance(value, Rational):
        return fmpq(int(value.numerator), int(value.denominator))
    if isinstance(value, str | Decimal):
        return _from_text(str(value))
    if hasattr(value, "_mpf_"):
        sign, mantissa, exponent, _ = value._mpf_
        if exponent and not mantissa:
            raise NonFiniteError(f"a value is not finite: {value}")
        return int(-mantissa if sign else mantissa), int(exponent)
    if getattr(value, "is_number", False):
        if value.is_Atom and not value.is_finite:
            raise NonFiniteError(f"a value is not finite: {value}")
        return value
    if getattr(value, "free_symbols", None):
        raise refuse_symbols(value, "a number")
    if isinstance(value, Complex | acb):
        raise refuse_complex(value)
    raise InputError(f"expected a real number, got {type(value).__name__} {str(value)[:40]!r}")


def refuse_symbols(value: Any, wanted: str) -> InputError:
    """Return the error for an expression whose symbols leave open what is `wanted` of it."""
    names = ", ".join(sorted(map(str, value.free_symbols))) or str(value)
    return InputError(f"{wanted} is needed, but the value depends on {names}; substitute a number first")


def _from_text(text: str) -> fmpq:
    """Read "6/5" or a decimal. `Decimal` has no limit on digits, unlike `int` and `Fraction`."""
    try:
        parts = [Decimal(part) for part in text.split("/", 1)]
    except InvalidOperation:
        raise InputError(f"expected a real number, got the text {text[:40]!r}") from None
    if not all(part.is_finite() for part in parts) or not all(parts[1:]):
        raise NonFiniteError(f"a value is not finite: {text}")
    if any(abs(part.adjusted()) > MAX_EXPONENT // 10 for part in parts):
        raise LimitError(f"the exponent of {text[:40]} is past the limit of {MAX_EXPONENT // 10}")
    numerator, *denominator = (fmpq(*part.as_integer_ratio()) for part in parts)
    return numerator / math.prod(denominator)


def binary_to_rational(mantissa: int, exponent: int) -> fmpq:
    """Return mantissa · 2^exponent."""
    if abs(exponent) > MAX_EXPONENT:
        raise LimitError(f"2^{exponent} is too long to write as a fraction; the limit is 2^±{MAX_EXPONENT}")
    return fmpq(mantissa << exponent) if exponent >= 0 else fmpq(mantissa, 1 << -exponent)


def nearest(value: Any, bits: int) -> tuple[int, int, int, int]:
    """Return `value` rounded to nearest at `bits` bits, as mpmath's raw (sign, mantissa, exponent, length)."""
    exact = exact_value(value)
    if isinstance(exact, tuple):
        return libmp.from_man_exp(*exact, bits, "n")
    if isinstance(exact, fmpq):
        return libmp.from_rational(int(exact.p), int(exact.q), bits, "n")
    for guard in (64, 4 * bits + 256, 32 * bits + 4096):
        with precision(bits + guard):
            ball = enclose(exact)
            if ball.is_finite() and (low := nearest(ball.lower(), bits)) == nearest(ball.upper(), bits):
                return low
    if not ball.is_finite():
        raise InputError(f"{exact} is not a finite real number")
    # Only a zero or a tie that sympy left unsimplified is still undecided here.
    return libmp.fzero if ball.contains(0) else nearest(ball, bits)
