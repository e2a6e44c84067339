"""Proved signs of constants. sympy's own come from a few digits, and it finds log(1 + 10⁻¹⁰) > 0 false."""

from functools import lru_cache
from itertools import combinations

import sympy

from exacttensor.arithmetic.rigorous.expressions import sign_of
from exacttensor.errors import FormulaError


@lru_cache(maxsize=4096)
def compare(left: sympy.Expr, right: sympy.Expr) -> int:
    """Return the proved sign of left − right, for constants or ±oo."""
    return 0 if left == right else sign_of(left - right)


def check_signs(*expressions: sympy.Expr) -> None:
    """Refuse a constant to which sympy gives the wrong sign, before it simplifies √(c²) or max(c·x², 0) by that.

    It errs only on the values of functions, and looks at the expressions and at their differences.
    """
    if not any(part.is_number for expression in expressions for part in expression.atoms(sympy.Function)):
        return
    for expression in (*expressions, *(left - right for left, right in combinations(expressions, 2))):
        for total in expression.atoms(sympy.Add) | sympy.factor_terms(expression).atoms(sympy.Add):
            believed = total.is_number and bool(total.is_positive) - bool(total.is_negative)
            if believed and believed != compare(total, sympy.S.Zero):
                raise FormulaError(f"{total} is too near zero to be simplified safely; write it as a decimal")
