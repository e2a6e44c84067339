"""Finding a direction along which the potential never changes, so that the motion is free and nothing is bound."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from exacttensor.adapt.basis.potential_1d import fraction
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem, Term

MAX_SEARCHED = 1000
"""With more variables on the line than this, only the motion of them all together is tried."""


CANCELLED = 1e-36
"""What may be left of slopes that cancel, relative to their size: irrational constants are known to 40 digits."""

Slope = dict[int, Fraction]
"""The coefficient of one product of factors in each partial derivative."""


def free_direction(problem: Problem) -> dict[int, Fraction] | None:
    """Return {variable: step} for a motion along the line that leaves a coupled potential as it is, if found.

    The derivative along it cancels term by term, so an identity between factors is missed.
    """
    is_line = {domain: domain.start.is_infinite and domain.end.is_infinite for domain in set(problem.domains)}
    moving = [j for j, domain in enumerate(problem.domains) if is_line[domain]]
    if len(moving) < 2 or problem.is_separable:
        return None
    products: dict[Any, Slope] = defaultdict(lambda: defaultdict(Fraction))
    for j, product, coefficient, constant in _slopes(problem.terms, set(moving)):
        products[product][j] += fraction(coefficient) * fraction(constant)
    slopes = [slope for slope in products.values() if any(slope.values())]
    together = [dict.fromkeys(moving, Fraction(1))]
    for direction in together if len(moving) > MAX_SEARCHED else _flattest(slopes, moving):
        if all(abs(_along(slope, direction)) <= CANCELLED for slope in slopes):
            return {j: step for j, step in direction.items() if abs(step) > 1e-30}
    return None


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


def _along(slope: Slope, direction: dict[int, Fraction]) -> float:
    """Return the coefficient in the derivative along a direction, relative to the largest in `slope`."""
    return float(sum(value * direction[j] for j, value in slope.items()) / max(map(abs, slope.values())))


def _flattest(slopes: list[Slope], moving: list[int]) -> Iterator[dict[int, Fraction]]:
    """Yield a direction along which the slopes cancel in float64, if any, and then refinements of it."""
    column = {j: place for place, j in enumerate(moving)}
    rows = [([column[j] for j in slope], np.array([*map(float, slope.values())])) for slope in slopes]
    rows = [(places, values / (np.abs(values).max() or 1)) for places, values in rows]
    gram = np.zeros((len(moving), len(moving)))
    for places, values in rows:
        gram[np.ix_(places, places)] += values[:, None] * values
    levels, vectors = np.linalg.eigh(gram)
    is_flat = levels <= 1e-13 * levels[-1]
    if not is_flat.any():
        return
    null, rest = vectors[:, is_flat], vectors[:, ~is_flat]
    best = np.argmax((null**2).sum(axis=1).round(9))
    direction = dict(zip(moving, map(Fraction, null @ null[best]), strict=True))
    for _ in range(12):
        direction = {j: step / direction[moving[best]] for j, step in direction.items()}
        yield direction
        gradient = np.zeros(len(moving))
        for slope, (places, values) in zip(slopes, rows, strict=True):
            gradient[places] += _along(slope, direction) * values
        change = rest @ (gradient @ rest / levels[~is_flat])
        direction = {j: direction[j] - Fraction(step) for j, step in zip(moving, change, strict=True)}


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
