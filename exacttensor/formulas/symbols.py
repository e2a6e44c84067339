"""The symbols that expressions are written in."""

from functools import lru_cache

import sympy

from exacttensor.arithmetic.rigorous.expressions import VARIABLE

X = VARIABLE
"""The variable of every one-dimensional expression: basis functions, weights and factors."""


def variable(index: int) -> sympy.Symbol:
    """Return the symbol that a formula writes as `x[index]`."""
    return sympy.Symbol(f"x{index}", real=True)


def power_of(factor: sympy.Expr) -> int | None:
    """Return n if the factor is Xⁿ with n natural."""
    base, exponent = factor.as_base_exp()
    return int(exponent) if base == X and exponent.is_Integer and exponent > 0 else None


@lru_cache(maxsize=4096)
def terms_of(weight: sympy.Expr) -> dict[sympy.Expr, sympy.Expr]:
    """Return the constant of each function of `X`, 1 among them, of which an expression is the sum."""
    terms: dict[sympy.Expr, sympy.Expr] = {}
    for addend in sympy.Add.make_args(weight):
        rational, rest = addend.as_coeff_Mul()
        constant, function = _separated(rest)
        terms[function] = terms.get(function, 0) + rational * constant
    return {function: constant for function, constant in terms.items() if constant != 0}


@lru_cache(maxsize=4096)
def _separated(product: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    constant, function = product.as_independent(X, as_Add=False)
    return constant, function
