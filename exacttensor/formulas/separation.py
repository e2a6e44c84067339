"""Functions and powers of expansions, split into products of one-variable factors where they can be."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import sympy

from exacttensor.errors import FormulaError, InseparableError
from exacttensor.formulas import elementary
from exacttensor.formulas.limits import MAX_STEPS
from exacttensor.formulas.sum_of_products import (
    CONSTANT,
    Expansion,
    add,
    as_product,
    check_exponent,
    from_expression,
    multiply,
    scale,
    single_term,
    to_expression,
    too_many_steps,
    variables,
)
from exacttensor.formulas.symbols import X

Function = Callable[..., sympy.Expr]

_ADDITION_THEOREMS = {
    sympy.cos: (sympy.cos, sympy.sin, -1),
    sympy.sin: (sympy.cos, sympy.sin, -1),
    sympy.cosh: (sympy.cosh, sympy.sinh, 1),
    sympy.sinh: (sympy.cosh, sympy.sinh, 1),
}
"""The even function c, the odd one s, and the sign in c(a + b) = c(a)c(b) ± s(a)s(b)."""


def inseparable() -> FormulaError:
    """Return the error for a term that does not split."""
    return InseparableError("no finite sum of products of one-variable factors was found")


def call(function: Function, arguments: Sequence[Expansion]) -> Expansion:
    """Return one of the elementary functions of its arguments."""
    used = set().union(*map(variables, arguments))
    if len(used) <= 1:
        value = elementary.call(function, *map(to_expression, arguments))
        return from_expression(value, max(used, default=CONSTANT))
    if len(arguments) > 1:
        raise inseparable()
    (argument,) = arguments
    if function is sympy.exp:
        return multiply([call(function, [part]) for part in _exponents(argument)])
    if function in _ADDITION_THEOREMS:
        return _by_addition_theorem(function, _summands(argument))
    if function in (sympy.Abs, sympy.sign, sympy.cbrt):
        return _on_each_factor(argument, lambda factor: elementary.call(function, factor))
    if function is sympy.sqrt:
        return power(argument, from_expression(sympy.S.Half))
    raise inseparable()


def natural_power(base: Expansion, exponent: int) -> Expansion:
    """Return base^exponent, multiplied out."""
    check_exponent(exponent)
    return multiply([base] * exponent)


def power(base: Expansion, exponent: Expansion) -> Expansion:
    """Return base^exponent for an exponent that is no natural number."""
    in_base, in_exponent = variables(base), variables(exponent)
    if len(used := in_base | in_exponent) <= 1:
        value = elementary.power(to_expression(base), to_expression(exponent))
        return from_expression(value, max(used, default=CONSTANT))
    if not in_base:
        return multiply([power(base, part) for part in _exponents(exponent)])
    if in_exponent:
        raise inseparable()
    number = to_expression(exponent)

    def raised(factor: sympy.Expr) -> sympy.Expr:
        if not (number.is_Integer or factor.is_nonnegative):  # √(xy) is not √x √y where both are negative
            raise inseparable()
        return elementary.power(factor, number)

    return _on_each_factor(base, raised)


def _on_each_factor(expansion: Expansion, function: Function) -> Expansion:
    factors = as_product(expansion)
    if factors is None:
        raise inseparable()
    return multiply([single_term(function(factor), variable) for variable, factor in factors.items()])


def _summands(expansion: Expansion) -> list[Expansion]:
    """Return one-variable parts that add up to the expansion. The constant goes with the first."""
    parts: dict[int, Expansion] = {variable: {} for variable in sorted(variables(expansion))}
    first = next(iter(parts))
    for monomial, value in expansion.items():
        used = [variable for variable, _ in monomial if variable != CONSTANT]
        if len(used) > 1:
            raise inseparable()
        parts[used[0] if used else first][monomial] = value
    return list(parts.values())


def _exponents(expansion: Expansion) -> list[Expansion]:
    """Return `_summands`, with constants moved so that each later polynomial is 0 at the mean of its roots.

    Otherwise an off-centre Gaussian splits into one factor that overflows and one that underflows.
    """
    first, *others = _summands(expansion)
    for place, part in enumerate(others):
        height = from_expression(_central_value(to_expression(part)))
        first, others[place] = add([first, height]), add([part, scale(height, -1)])
    return [first, *others]


@lru_cache(maxsize=4096)
def _central_value(expression: sympy.Expr) -> sympy.Expr:
    """Return the value of a polynomial of degree 2 or more at the mean of its roots; otherwise 0."""
    polynomial = expression.as_poly(X)
    if polynomial is None or (degree := polynomial.degree()) < 2:
        return sympy.S.Zero
    return sympy.expand(expression.subs(X, -polynomial.nth(degree - 1) / (degree * polynomial.LC())))


def _by_addition_theorem(function: Function, parts: list[Expansion]) -> Expansion:
    if len(parts) * 2 ** len(parts) > MAX_STEPS:
        raise too_many_steps()
    even_function, odd_function, sign = _ADDITION_THEOREMS[function]
    even, odd = call(even_function, parts[:1]), call(odd_function, parts[:1])
    for part in parts[1:]:
        cosine, sine = call(even_function, [part]), call(odd_function, [part])
        even, odd = (
            add([multiply([even, cosine]), scale(multiply([odd, sine]), sign)]),
            add([multiply([odd, cosine]), multiply([even, sine])]),
        )
    return even if function is even_function else odd
