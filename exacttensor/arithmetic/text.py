"""Numbers as decimal text, rounded in a stated direction."""

from decimal import MAX_EMAX, MIN_EMIN, ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any, Literal, TypeAlias

from flint import fmpq
from mpmath import libmp

from exacttensor.arithmetic.balls import Balls
from exacttensor.arithmetic.conversion import exact_value, nearest
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.arithmetic.rationals import RATIONALS

Rounding: TypeAlias = Literal["nearest", "up", "down"]
ROUNDINGS = {"nearest": ROUND_HALF_EVEN, "up": ROUND_CEILING, "down": ROUND_FLOOR}


def to_decimal(value: Any, digits: int, rounding: Rounding = "nearest") -> Decimal:
    """Return a real scalar rounded to `digits` significant digits. A ball rounds up or down from its ends."""
    if rounding != "nearest" and not isinstance(value, fmpq):
        balls = Balls(digits + 20)
        if hasattr(value, "rad") or not isinstance(exact_value(value), tuple | fmpq):
            with balls.context():
                ball = balls.scalar(value)
                value = ball.upper() if rounding == "up" else ball.lower()
    if not isinstance(exact_value(value), tuple | fmpq):
        value = fmpq(*map(int, libmp.to_rational(nearest(value, 4 * digits + 64))))
    exact = RATIONALS.scalar(value)
    context = Context(digits, ROUNDINGS[rounding], MIN_EMIN, MAX_EMAX)
    return context.divide(Decimal(int(exact.p)), Decimal(int(exact.q)))


def decimal(value: Any, digits: int | None = None, rounding: Rounding = "nearest") -> str:
    """Return a real scalar as text of at most `digits` significant digits (by default, float64's 17)."""
    return f"{to_decimal(value, digits or FLOAT_DIGITS, rounding):g}"


def latex(text: str) -> str:
    """Return decimal text as LaTeX, digit for digit."""
    mantissa, _, exponent = text.partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa
