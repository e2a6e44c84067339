"""Arithmetic on the values of a formula, each held in the cheapest form that is exact.

A value is a rational number, a sympy expression (a constant, or in X), or an expansion in x[0], x[1], ….
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

import sympy
from flint import fmpq

from exacttensor.errors import FormulaError, NonFiniteError
from exacttensor.formulas import elementary, rationals
from exacttensor.formulas import separation as splitting
from exacttensor.formulas import sum_of_products as expansion
from exacttensor.formulas.rationals import checked
from exacttensor.formulas.sum_of_products import Expansion

Value: TypeAlias = Any

RATIONAL_TYPES = (int, fmpq)


def to_sympy(value: Value) -> sympy.Expr:
    """Return a value that is no expansion as a sympy expression."""
    if type(value) in RATIONAL_TYPES:
        return rationals.to_sympy(value)
    if isinstance(value, sympy.Expr):
        return value
    if isinstance(value, tuple | range):
        raise FormulaError(
            "a list stands where a number is needed; is an index missing, as in x[0], or a comma misplaced?"
        )
    raise FormulaError("a condition stands where a number is needed; write `1 if condition else 0`")


def from_sympy(expression: sympy.Expr) -> Value:
    """Return the cheapest form of a sympy expression."""
    return rationals.from_sympy(expression) if expression.is_Rational else expression


def to_expansion(value: Value) -> Expansion:
    """Return a constant or an expansion as an expansion."""
    if type(value) is dict:
        return value
    if type(value) in RATIONAL_TYPES:
        return {(): value} if value else {}
    return expansion.from_expression(to_sympy(value))


def add(operands: Iterable[Value]) -> Value:
    """Return the sum."""

    def not_rational() -> Iterator[Value]:
        """Yield the other operands, and last the sum of the rational ones."""
        number = recent = 0
        for operand in operands:
            if type(operand) not in RATIONAL_TYPES:
                yield operand
            elif rationals.bits(recent := recent + operand) > rationals.SHORT_BITS:
                number, recent = checked(number + recent), 0
        yield checked(number + recent)

    others, rest = [], not_rational()
    for other in rest:
        others.append(other)
        if type(other) is dict:
            return expansion.add(map(to_expansion, chain(others, rest)))
    if len(others) == 1:
        return others[0]
    return from_sympy(sympy.Add(*map(to_sympy, others)))


def multiply(operands: Iterable[Value]) -> Value:
    """Return the product."""
    number, others = 1, []
    for operand in operands:
        if type(operand) in RATIONAL_TYPES:
            number = checked(number * operand)
        else:
            others.append(operand)
    if not others:
        return number
    if dict in map(type, others):
        return expansion.multiply(list(map(to_expansion, others)), number)
    return from_sympy(sympy.Mul(*map(to_sympy, [number, *others])))


def reciprocal(value: Value) -> Value:
    """Return 1/value."""
    return fmpq(1, value) if type(value) is int and value else power(value, -1)


def negative(value: Value) -> Value:
    """Return −value."""
    return expansion.scale(value, -1) if type(value) is dict else multiply((-1, value))


def power(base: Value, exponent: Value) -> Value:
    """Return base^exponent."""
    if type(exponent) is int:
        if type(base) is dict and exponent >= 0:
            return splitting.natural_power(base, exponent)
        if type(base) in RATIONAL_TYPES:
            return _rational_power(base, exponent)
    if dict in (type(base), type(exponent)):
        return splitting.power(to_expansion(base), to_expansion(exponent))
    return from_sympy(elementary.power(to_sympy(base), to_sympy(exponent)))


def _rational_power(base: Value, exponent: int) -> Value:
    if not base and exponent < 0:
        raise NonFiniteError("division by zero")
    height = rationals.bits(base) - 1
    if height * abs(exponent) > rationals.MAX_BITS:
        raise rationals.too_many_digits()
    if height <= 0 and exponent:  # 0 and ±1 take any exponent
        exponent = 2 - exponent % 2
    return checked(fmpq(base) ** exponent)


def call(function: Callable[..., sympy.Expr], arguments: Sequence[Value]) -> Value:
    """Return an elementary function of its arguments."""
    if dict in map(type, arguments):
        return splitting.call(function, list(map(to_expansion, arguments)))
    return from_sympy(elementary.call(function, *map(to_sympy, arguments)))
