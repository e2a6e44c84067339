"""Recognising bonds f(xᵢ + r·xⱼ), powers and exponentials, in a potential that is held expanded."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import comb

import sympy

from exacttensor.certify.check.pieces import Ridge
from exacttensor.formulas.symbols import X, power_of
from exacttensor.operators.problem.problem import Term


def find_bonds(terms: Sequence[Term]) -> tuple[list[Ridge], list[Term]]:
    """Return bonds and the terms left over, which add up to `terms` and to functions of one variable."""
    functions: dict[tuple[int, int, sympy.Expr], list[sympy.Expr]] = defaultdict(list)
    forms: dict[tuple[int, int, int], dict[int, Term]] = defaultdict(dict)
    others = []
    for term in terms:
        (i, f), (j, g) = term.factors[:2]
        if len(term.factors) == 2 and (p := power_of(f)) and (q := power_of(g)) and p + q > 2:
            forms[i, j, p + q][q] = term
        elif len(term.factors) == 2 and (a := _rate(f)) and (b := _rate(g)):
            functions[i, j, b / a].append(term.coefficient * f)
        else:
            others.append(term)
    for (i, j, degree), form in forms.items():
        if len(form) == degree - 1 and (power := _as_power(*(form[q].coefficient for q in sorted(form)))):
            functions[i, j, power[1]].append(power[0] * X**degree)
        else:
            others += form.values()
    return [Ridge((i, j), (sympy.S.One, r), sympy.Add(*f)) for (i, j, r), f in functions.items()], others


@lru_cache(maxsize=1024)
def _as_power(*coefficients: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr] | None:
    """Return c and r if these are the mixed coefficients of c·(x + r·y)ⁿ, which are c·binomial(n, q)·r^q."""
    scaled = [coefficient / comb(len(coefficients) + 1, q) for q, coefficient in enumerate(coefficients, 1)]
    ratio = scaled[1] / scaled[0]
    is_power = all(sympy.expand(c - scaled[0] * ratio**q) == 0 for q, c in enumerate(scaled))
    return (scaled[0] / ratio, ratio) if is_power else None


@lru_cache(maxsize=1024)
def _rate(factor: sympy.Expr) -> sympy.Expr | None:
    """Return a if the factor is exp(a·X)."""
    rate = factor.args[0] / X if factor.func is sympy.exp else X
    return None if rate.has(X) else rate
