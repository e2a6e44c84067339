"""`Min` and `Max` that keep their arguments. sympy's own rewrite nested ones, and in 1.14 lose some."""

from functools import cmp_to_key
from typing import Any

import sympy

from exacttensor.arithmetic.rigorous.functions import as_exponent
from exacttensor.formulas.signs import compare


def _extreme(cls: Any, choose: Any, base: Any, arguments: tuple[Any, ...]) -> sympy.Expr:
    """Return the function of its arguments, among which only constants are compared, and by proof."""
    given = map(sympy.sympify, arguments)
    flat = [part for value in given for part in (value.args if isinstance(value, base) else (value,))]
    numbers, others = sympy.sift(flat, lambda value: bool(value.is_number), binary=True)
    if numbers:
        others.append(choose(numbers, key=cmp_to_key(compare)))
    return base.__new__(cls, *others, evaluate=False)


class Min(sympy.Min):
    """The least of its arguments."""

    def __new__(cls, *arguments: Any, evaluate: bool = False) -> sympy.Expr:
        return _extreme(cls, min, sympy.Min, arguments)


class Max(sympy.Max):
    """The greatest of its arguments."""

    def __new__(cls, *arguments: Any, evaluate: bool = False) -> sympy.Expr:
        return _extreme(cls, max, sympy.Max, arguments)


def inert(expression: sympy.Basic) -> sympy.Basic:
    """Return a user's expression with these in place of sympy's, and with its long exponents hidden."""
    arguments = list(map(inert, expression.args))
    if expression.is_Pow:
        arguments[1] = as_exponent(arguments[1])
    own = {sympy.Min: Min, sympy.Max: Max}.get(type(expression))
    return (own or expression.func)(*arguments) if own or arguments != list(expression.args) else expression
