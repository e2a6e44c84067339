"""Proving that the potential never changes along some direction, so that the motion is free and nothing is bound.

The derivative of V along a direction is a sum of products, whose coefficients are linear in the direction. A
direction counts only if every coefficient is exactly zero. An identity between different factors is missed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np
import sympy
from sympy.polys.matrices import DomainMatrix

from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem, Term

MAX_SEARCHED = 1000
"""With more variables on the line than this, only the motion of them all together is tried."""

Slope: TypeAlias = dict[int, sympy.Expr]
"""The coefficient of one product of factors in each partial derivative."""

_ENTIRE = (sympy.Add, sympy.Mul, sympy.exp, sympy.sin, sympy.cos, sympy.sinh, sympy.cosh)


def free_direction(problem: Problem) -> dict[int, sympy.Expr] | None:
    """Return {variable: step} for a motion along the line that is proved to leave a coupled potential as it is."""
    is_line = cache(lambda domain: domain.start.is_infinite and domain.end.is_infinite)
    if problem.is_separable or problem.kinetic_matrix is None:
        return None
    held = {j for term in problem.terms for j, factor in term.factors if not _is_entire(factor)}
    moving = [j for j, domain in enumerate(problem.domains) if j not in held and is_line(domain)]
    slopes = _slopes(problem.terms, set(moving))
    direction = dict.fromkeys(moving, sympy.S.One)
    if 0 < len(moving) <= MAX_SEARCHED:
        direction = _null_vector(slopes, moving)
    for slope in slopes if direction else ():
        change = sympy.Add(*(value * direction[j] for j, value in slope.items() if j in direction))
        if change != 0 and sympy.expand(change.as_numer_denom()[0]) != 0:
            return None
    return direction or None


@lru_cache(maxsize=4096)
def _is_entire(factor: sympy.Expr) -> bool:
    """Return whether a factor is seen to be analytic everywhere, so that its formal derivative hides no jump."""
    if factor == X or not factor.has(X):
        return True
    if factor.is_Pow and (not factor.base.has(X) or (factor.exp.is_Integer and factor.exp > 0)):
        return all(map(_is_entire, factor.args))
    return factor.func in _ENTIRE and all(map(_is_entire, factor.args))


def _slopes(terms: Iterable[Term], moving: Collection[int]) -> list[Slope]:
    products: dict[object, Slope] = defaultdict(dict)
    for coefficient, factors in terms:
        for place, (j, factor) in enumerate(factors):
            for constant, part in _derivative(factor) if j in moving else ():
                own = [] if part is sympy.S.One else [(j, part)]
                slope = products[*factors[:place], *own, *factors[place + 1 :]]
                value = coefficient if constant is sympy.S.One else coefficient * constant
                slope[j] = slope[j] + value if j in slope else value
    return list(products.values())


@lru_cache(maxsize=1024)
def _derivative(factor: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """Return the derivative as constants times factors."""
    summands = sympy.Add.make_args(sympy.expand_mul(factor.diff(X)))
    return [summand.as_independent(X, as_Add=False) for summand in summands]


def _null_vector(slopes: Sequence[Slope], moving: Sequence[int]) -> dict[int, sympy.Expr]:
    """Return an exact direction in which the slopes cancel, with 1 as its largest step; {} if none is found."""
    column = {j: place for place, j in enumerate(moving)}
    rows = [{column[j]: value for j, value in slope.items() if value is not sympy.S.Zero} for slope in slopes]
    rows, gram = list(filter(None, rows)), np.zeros((len(moving), len(moving)))
    for row in rows:
        values = np.array(
            [value.p / value.q if value.is_Rational else float(value) for value in row.values()]
        )
        values /= np.abs(values).max() or 1
        gram[np.ix_(list(row), list(row))] += values[:, None] * values
    levels = np.linalg.eigvalsh(gram)
    if levels[0] > 1e-13 * levels[-1]:  # most problems are spared the exact elimination
        return {}
    rows = list({tuple(row.items()): row for row in rows}.values())
    matrix = DomainMatrix.from_dict_sympy(len(rows), len(moving), dict(enumerate(rows)))
    for steps in matrix.to_field().nullspace().to_Matrix().tolist():
        largest = max(steps, key=lambda step: abs(float(step)))
        return {j: step / largest for j, step in zip(moving, steps, strict=True) if step != 0}
    return {}
