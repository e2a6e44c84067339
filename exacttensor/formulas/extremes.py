"""`Min` and `Max` that keep their arguments. sympy's own rewrite nested ones, and in 1.14 lose some."""

from functools import cmp_to_key
from typing import Any

import sympy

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
    """Return a user's expression with these in place of sympy's, so that a substitution changes nothing else."""
    if not expression.has(sympy.Min, sympy.Max):
        return expression
    own = {sympy.Min: Min, sympy.Max: Max}.get(type(expression), expression.func)
    return own(*map(inert, expression.args))
