"""The limits of the bases, and the checks that hold arguments to them."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

import sympy

from exacttensor.checks import one_of, whole
from exacttensor.errors import FormulaError, InputError, LimitError, NonFiniteError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import from_text

MAX_SIZE = 2000
MAX_POWER = 256
MAX_DERIVATIVE = 16
MAX_BAND_WORK = 10**7
"""The largest size · degree² of a matrix with a polynomial weight."""

BOUNDARIES = ("dirichlet", "neumann", "periodic")


def exact_constant(value: Any) -> sympy.Expr:
    """Return a real constant exactly; a sympy constant that is exact already is kept as it is."""
    exact = isinstance(value, sympy.Expr) and value.is_number and not value.has(sympy.Float) and value.is_real
    return value if exact else exact_number(value)


def positive(value: Any, what: str) -> sympy.Expr:
    """Return an exact positive constant."""
    number = exact_number(value)
    if not number.is_positive:
        raise InputError(f"{what} must be positive, not {number}")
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


def x_expression(value: Any, size: int = 1) -> sympy.Expr:
    """Return a number, text or sympy expression of one variable as an exact expression in `X`."""
    expression = from_text(value) if isinstance(value, str) else value
    return _checked(expression, size) if isinstance(expression, sympy.Expr) else exact_number(expression)


@lru_cache(maxsize=1024)
def _checked(expression: sympy.Expr, size: int) -> sympy.Expr:
    if len(expression.free_symbols) > 1:
        raise FormulaError(f"{expression} depends on more than one variable")
    if expression.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        raise NonFiniteError(f"{expression} is not finite")
    if expression.has(sympy.I):
        raise InputError(f"{expression} is complex; bases and weights are real")
    exact = {number: exact_number(number) for number in expression.atoms(sympy.Float)}
    expression = expression.xreplace(exact | {symbol: X for symbol in expression.free_symbols if symbol != X})
    power = whole(degree(expression), "the degree of a weight", 0, MAX_POWER)
    if size * power**2 > MAX_BAND_WORK:
        raise LimitError(f"size {size} with degree {power} is past the limit size·degree² ≤ {MAX_BAND_WORK}")
    return expression
