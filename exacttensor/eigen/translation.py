"""Finding a direction along which the potential never changes, so that the motion is free and nothing is bound."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy

from exacttensor.formulas.symbols import X
from exacttensor.operators.problem import Problem, Term

MAX_SEARCHED = 1000
"""With more variables on the line than this, only the motion of them all together is tried."""


def free_direction(problem: Problem) -> dict[int, Fraction] | None:
    """Return {variable: step} for a motion along the line that leaves a coupled potential as it is, if found.

    float64 proposes the direction, and the derivative along it is then cancelled exactly, term by term. An
    irrational direction is missed, and so is an identity between factors.
    """
    is_line = {domain: domain.start.is_infinite and domain.end.is_infinite for domain in set(problem.domains)}
    moving = [j for j, domain in enumerate(problem.domains) if is_line[domain]]
    if len(moving) < 2 or problem.is_separable:
        return None
    if len(moving) > MAX_SEARCHED:
        direction = dict.fromkeys(moving, Fraction(1))
    else:
        direction = _flattest(problem.terms, moving)
    return direction if direction and _cancels(problem.terms, direction) else None


def _slopes(terms: Iterable[Term], moving: Collection[int]) -> Iterator[tuple[int, Any, Any, Any]]:
    """Yield each summand of each partial derivative: its variable, its product, and two constant factors."""
    for coefficient, factors in terms:
        for place, (j, factor) in enumerate(factors):
            for constant, part in _slope(factor) if j in moving else ():
                yield (
                    j,
                    (*factors[:place], *[(j, part)] * (part is not None), *factors[place + 1 :]),
                    coefficient,
                    constant,
                )


def _flattest(terms: Iterable[Term], moving: list[int]) -> dict[int, Fraction]:
    """Return a simple rational direction along which the partial derivatives nearly cancel, or nothing."""
    column, number = {j: place for place, j in enumerate(moving)}, cache(float)
    products: dict[Any, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for j, product, coefficient, constant in _slopes(terms, column):
        products[product][column[j]] += number(coefficient) * number(constant)
    gram = np.zeros((len(moving), len(moving)))
    for row in products.values():
        places, values = np.array(list(row)), np.array(list(row.values()))
        values /= np.abs(values).max() or 1
        gram[places[:, None], places] += values[:, None] * values
    levels, vectors = np.linalg.eigh(gram)
    null = vectors[:, levels <= 1e-13 * levels[-1]]
    if not null.size:
        return {}
    # A column of the projection on a rational subspace is rational, whatever basis `eigh` chose.
    best = np.argmax((null**2).sum(axis=1))
    steps = null @ null[best] / (null[best] @ null[best])
    fractions = (Fraction(step).limit_denominator(10**4) for step in steps)
    return {j: step for j, step in zip(moving, fractions, strict=True) if step}


def _cancels(terms: Iterable[Term], direction: Mapping[int, Fraction]) -> bool:
    total: dict[Any, Any] = defaultdict(int)
    for j, product, coefficient, constant in _slopes(terms, direction):
        total[product] += coefficient * constant * direction[j]
    return all(value == 0 for value in total.values())


@lru_cache(maxsize=1024)
def _slope(factor: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr | None]]:
    """Return the derivative as constants times factors, with None for the factor 1.

    A jump has no derivative, so a factor in pieces never cancels.
    """
    if factor.has(sympy.Piecewise):
        return [(sympy.S.One, sympy.Derivative(factor, X))]
    summands = sympy.Add.make_args(sympy.expand_mul(factor.diff(X)))
    pairs = (summand.as_independent(X, as_Add=False) for summand in summands)
    return [(constant, None if part == 1 else part) for constant, part in pairs]
