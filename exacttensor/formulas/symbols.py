"""The symbols that expressions are written in."""

import sympy

X = sympy.Symbol("x", real=True)
"""The variable of every one-dimensional expression: basis functions, weights and factors."""


def variable(index: int) -> sympy.Symbol:
    """Return the symbol that a formula writes as `x[index]`."""
    return sympy.Symbol(f"x{index}", real=True)
