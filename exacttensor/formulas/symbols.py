"""The symbols that expressions are written in."""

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
