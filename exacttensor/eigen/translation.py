"""Finding that a potential depends only on differences, so that the centre of mass is free and nothing is bound."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import sympy

from exacttensor.formulas.symbols import X
from exacttensor.operators.problem import Problem, Term


def is_translation_invariant(problem: Problem) -> bool:
    """Tell whether moving all the variables on the line together leaves a coupled potential as it is.

    The derivative along that motion is cancelled exactly, term by term; an identity between factors is missed.
    """
    is_line = {domain: domain.start.is_infinite and domain.end.is_infinite for domain in set(problem.domains)}
    moving = {j for j, domain in enumerate(problem.domains) if is_line[domain]}
    if len(moving) < 2 or problem.is_separable:
        return False
    # The terms of one variable nearly always settle it.
    first = min(moving)
    near = (term for term in problem.terms if any(j == first for j, _ in term.factors))
    if any(first in dict(product) for product in _derivative(near, moving)):
        return False
    return not _derivative(problem.terms, moving)


def _derivative(terms: Iterable[Term], moving: Collection[int]) -> list[Any]:
    """Return the products that are left in the sum of the derivatives by the moving variables."""
    total: dict[Any, Any] = defaultdict(int)
    for coefficient, factors in terms:
        for place, (j, factor) in enumerate(factors):
            for constant, part in _slope(factor) if j in moving else ():
                product = (*factors[:place], *[(j, part)] * (part != 1), *factors[place + 1 :])
                total[product] += coefficient * constant
    return [product for product, coefficient in total.items() if coefficient != 0]


@lru_cache(maxsize=1024)
def _slope(factor: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """Return the derivative as constants times factors. A jump has none, so a factor in pieces never cancels."""
    if factor.has(sympy.Piecewise):
        return [(sympy.S.One, sympy.Derivative(factor, X))]
    return [
        part.as_independent(X, as_Add=False) for part in sympy.Add.make_args(sympy.expand_mul(factor.diff(X)))
    ]
