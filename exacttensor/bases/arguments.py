"""The limits of the bases, and the checks that hold arguments to them."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

import sympy

from exacttensor.bases.parameters import Exact, Symbols, constant, may_precede, symbolic
from exacttensor.checks import one_of, whole
from exacttensor.errors import InputError, LimitError
from exacttensor.formulas.symbols import X

MAX_SIZE = 2000
MAX_POWER = 256
MAX_DERIVATIVE = 16
MAX_BAND_WORK = 10**7
"""The largest size · degree² of a matrix with a polynomial weight."""

Orders = tuple[int, int]
"""The orders of the derivatives of the two functions in an integral."""

BOUNDARIES = ("dirichlet", "neumann", "periodic")


def positive(value: Exact, what: str) -> sympy.Expr:
    """Return an exact positive constant, or an expression in parameters that is taken to be positive."""
    number = constant(value)
    if not may_precede(sympy.S.Zero, number):
        raise InputError(f"{what} must be positive, not {number}")
    return number


def exponent(value: Exact, what: str, above: sympy.Rational = -sympy.S.One) -> sympy.Rational:
    """Return the exponent of a classical weight: a rational number above a limit."""
    number = constant(value)
    if not (number.is_Rational and above < number <= MAX_POWER):
        raise InputError(
            f"{what} must be a rational number above {above} and at most {MAX_POWER}, not {number}"
        )
    return number


def listed(values: Any, what: str, least: int, most: int) -> list[Any]:
    """Return the items of a collection whose length lies within its limits."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"the {what} are a list, not {values!r}")
    items = list(islice(values, most + 1))
    if len(items) > most:
        raise LimitError(f"there are at most {most} {what}")
    whole(len(items), f"the number of {what}", least, most)
    return items


def boundary_name(value: Any) -> str:
    """Return the name of a boundary condition."""
    return one_of(value, "boundary", BOUNDARIES)


def degree(expression: sympy.Expr) -> int:
    """Return a bound on the degree of a polynomial, or of any polynomial inside an expression, unexpanded."""
    if expression.is_Pow and expression.exp.is_Rational:
        return int(degree(expression.base) * abs(expression.exp))
    degrees = [degree(argument) for argument in expression.args]
    return sum(degrees) if expression.is_Mul else max(degrees, default=int(expression == X))


def x_expression(value: Exact, size: int = 1, known: Symbols = frozenset()) -> sympy.Expr:
    """Return a weight for a basis of some size, whose parameters are `known`, as an exact expression in `X`."""
    return _checked(symbolic(value, known), size)


@lru_cache(maxsize=1024)
def _checked(expression: sympy.Expr, size: int) -> sympy.Expr:
    power = whole(degree(expression), "the degree of a weight", 0, MAX_POWER)
    if size * power**2 > MAX_BAND_WORK:
        raise LimitError(f"size {size} with degree {power} is past the limit size·degree² ≤ {MAX_BAND_WORK}")
    return expression
