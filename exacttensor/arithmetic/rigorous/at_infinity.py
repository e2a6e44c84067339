"""Proved bounds on a weight over a half-line u ≥ start > 0, read off the structure of its formula."""

from functools import lru_cache, reduce
from math import prod

import sympy
from flint import arb, arb_poly

from exacttensor.arithmetic.rigorous.analytic import U
from exacttensor.arithmetic.rigorous.expressions import enclose

Growth = tuple[arb, arb]
"""(C, β), standing for the bound C · exp(β (u − start))."""

_BOUNDED = {"sin": 1, "cos": 1, "tanh": 1, "erf": 1, "erfc": 2, "atan": 2, "acot": 2}
_RISING = {"exp", "log", "sinh", "asinh", "tanh", "atan", "erf"}


class NoBound(Exception):
    """The formula gives no bound from this start on; a later start may."""


@lru_cache(maxsize=1024)
def _polynomial_and_rest(expression: sympy.Expr) -> tuple[list[sympy.Expr], list[sympy.Expr]]:
    polynomial, rest = sympy.sift(
        sympy.Add.make_args(expression), lambda term: bool(term.is_polynomial(U)), True
    )
    return sympy.Poly(sympy.Add(*polynomial), U).all_coeffs()[::-1], rest


def _line_below(expression: sympy.Expr, start: arb) -> tuple[arb, arb]:
    """Return (a, b) with expression ≥ a + b (u − start)."""
    coefficients, rest = _polynomial_and_rest(expression)
    shifted = arb_poly([enclose(value) for value in coefficients])(arb_poly([start, 1]))
    if not all(value >= 0 for value in shifted.coeffs()[2:]):
        raise NoBound
    return shifted[0] + sum(_least_of_term(term, start) for term in rest), shifted[1]


def _least(expression: sympy.Expr, start: arb) -> arb:
    """Return a number that the expression does not fall below."""
    value, slope = _line_below(expression, start)
    if not (slope >= 0 and value.is_finite()):
        raise NoBound
    return value.lower()


def _least_of_term(term: sympy.Expr, start: arb) -> arb:
    name = type(term).__name__
    try:
        if name in _RISING:
            return getattr(_least(term.args[0], start), name)()
        factors = [_least(factor, start) for factor in term.args] if term.is_Mul else []
        if factors and min(factors) >= 0:
            return prod(factors)
        if term.is_Pow and term.exp.is_number and (base := _least(term.base, start)) > 0:
            return base ** enclose(term.exp) if term.exp.is_positive else arb(0)
    except NoBound:
        pass
    if name in ("exp", "sech", "cosh") or (term.is_Pow and term.exp.is_even):
        growth(term.args[0], start)  # proves the argument real
        return arb(int(name == "cosh"))
    size, rate = growth(term, start)
    if not rate <= 0:
        raise NoBound
    return -size


def _away_from_zero(expression: sympy.Expr, start: arb) -> arb:
    for signed in (expression, -expression):
        try:
            if (value := _least(signed, start)) > 0:
                return value
        except NoBound:
            continue
    raise NoBound


def growth(expression: sympy.Expr, start: arb) -> Growth:
    """Return (C, β) with the expression real and at most C · exp(β (u − start)) in size, or raise `NoBound`."""
    if not expression.has(U):
        return abs(enclose(expression)), arb(0)
    if expression == U:
        return start, 1 / start  # 1 + s ≤ exp(s)
    if expression.is_Add or expression.is_Mul:
        sizes, rates = zip(*(growth(argument, start) for argument in expression.args), strict=True)
        return (sum(sizes), reduce(arb.max, rates)) if expression.is_Add else (prod(sizes), sum(rates))
    if expression.is_Pow:
        return _power_growth(expression.base, expression.exp, start)
    name, argument = type(expression).__name__, expression.args[0]
    if name == "exp":
        value, slope = _line_below(-argument, start)
        return (-value).exp(), -slope
    if name in ("sinh", "cosh"):
        return growth(sympy.exp(argument) + sympy.exp(-argument), start)
    size, rate = growth(argument, start)
    if name == "sech":
        return _sech_growth(argument, start)
    if name in _BOUNDED:
        return arb(_BOUNDED[name]), arb(0)
    if name in ("csch", "coth"):
        return getattr(_away_from_zero(argument, start), name)(), arb(0)
    if name == "asinh":
        return size, rate
    if name == "log" and (least := _least(argument, start)) > 0:
        return size + 1 / least, rate.max(arb(0))  # |log a| ≤ a + 1/a
    raise NoBound


def _sech_growth(argument: sympy.Expr, start: arb) -> Growth:
    for signed in (argument, -argument):
        try:
            size, rate = growth(2 * sympy.exp(signed), start)
        except NoBound:
            continue
        if size < 1 and rate < 0:
            return size, rate
    return arb(1), arb(0)


def _power_growth(base: sympy.Expr, exponent: sympy.Expr, start: arb) -> Growth:
    if not (exponent.is_Integer or _least(base, start) > 0):
        raise NoBound
    if exponent.has(U):
        return growth(sympy.exp(exponent * sympy.log(base), evaluate=False), start)
    if exponent.is_negative and base.func is sympy.cosh:
        base, exponent = sympy.sech(base.args[0]), -exponent
    if exponent.is_negative:
        return _away_from_zero(base, start) ** enclose(exponent), arb(0)
    size, rate = growth(base, start)
    return size ** enclose(exponent), rate * enclose(exponent)
