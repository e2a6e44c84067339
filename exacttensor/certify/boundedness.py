"""Finding that an operator is unbounded below, so that it has no ground state.

A finding names an open region in which the potential falls without limit while a wave packet of fixed width
fits, or a singularity past Hardy's constant. No finding is not a proof of the opposite.
"""

import math
from collections import defaultdict
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy

from exacttensor.bases.interval import Interval
from exacttensor.certify.leading_terms import Polynomial, falling_direction
from exacttensor.certify.ranges import at_infinity, hull, ranges
from exacttensor.certify.staircase import inverse_square_range
from exacttensor.formulas.symbols import X, power_of
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem import Problem

_SAMPLES = (0.3719, 0.8173)  # where other variables are held: generic places, as shares of their domains


@lru_cache(maxsize=4)
def unbounded_reason(problem: Problem) -> str | None:
    """Return why the operator is unbounded below, or None if no reason is found."""
    power = cache(power_of)
    other = {j for term in problem.terms for j, factor in term.factors if power(factor) is None}
    singular = {
        j for term in problem.terms if len(term.factors) > 1 for j, f in term.factors if power(f) is None
    }
    for j in sorted(other - singular):
        point = _collapse_point(problem.one_dimensional(j), problem.domains[j])
        if point is not None:
            return f"the potential falls faster than −kinetic/(4t²) at distance t from x[{j}] = {point}"
    bounded = cache(lambda domain: domain.bounded)
    infinite = [j for j, domain in enumerate(problem.domains) if not bounded(domain)]
    if not infinite:
        return None
    moving = [j for j in infinite if j not in other]
    for share in _SAMPLES[: 1 + (len(moving) < problem.dimension)]:
        value = cache(lambda factor, domain, share=share: _value(factor, domain, share))
        direction = _polynomial_direction(problem, moving, power, value)
        if direction is not None:
            return f"the potential falls to −∞ along {direction}"
        for j, section in _sections(problem, other.intersection(infinite), value).items():
            if _falls(section, problem.domains[j]):
                return f"the potential falls to −∞ along x[{j}]"
    return None


def _value(factor: sympy.Expr, domain: Interval, share: float) -> float:
    start, end = hull(domain.start)[1], hull(domain.end)[0]
    if start == -math.inf:
        point = 4 * share - 2 if end == math.inf else end - 4 * share
    else:
        point = start + share * (4 if end == math.inf else end - start)
    low, high = ranges(factor, np.array([point]), np.array([point]))
    return float(low[0] + high[0]) / 2 if np.isfinite([low, high]).all() else 0.0


def _polynomial_direction(problem: Problem, moving: list[int], power: Any, value: Any) -> str | None:
    """Search the polynomial in the variables `moving` that is left when the others are held."""
    place = {variable: n for n, variable in enumerate(moving)}
    number = cache(float)
    terms: dict[tuple[tuple[int, int], ...], float] = defaultdict(float)
    for coefficient, factors in problem.terms:
        monomial = tuple((place[j], power(factor)) for j, factor in factors if j in place)
        held = (value(factor, problem.domains[j]) for j, factor in factors if j not in place)
        if monomial:
            terms[monomial] += math.prod(held, start=number(coefficient))
    if not terms:
        return None
    side = cache(lambda domain: int(bool(domain.start.is_finite)) - int(bool(domain.end.is_finite)))
    direction = falling_direction(
        Polynomial.of(terms, len(moving)), np.array([side(problem.domains[j]) for j in moving])
    )
    if direction is None:
        return None
    largest = np.argsort(-np.abs(direction), kind="stable")
    largest = largest[np.abs(direction[largest]) > 0.05 * np.abs(direction).max()]
    names = [f"x[{moving[n]}] → {'+' if direction[n] > 0 else '−'}∞" for n in sorted(largest[:4])]
    return ", ".join(names) + (", …" if len(largest) > 4 else "")


def _sections(problem: Problem, variables: set[int], value: Any) -> dict[int, sympy.Expr]:
    """Return the potential as a function of each of `variables`, with the others held."""
    parts: dict[int, list[sympy.Expr]] = {j: [] for j in sorted(variables)}
    for coefficient, factors in problem.terms if variables else ():
        for j, factor in factors:
            if j in parts and len(factors) <= 16:
                held = math.prod(value(other, problem.domains[k]) for k, other in factors if k != j)
                parts[j].append(
                    coefficient * sympy.Rational(*held.as_integer_ratio()) * factor
                    if math.isfinite(held)
                    else sympy.nan
                )
            elif j in parts:
                del parts[j]
    return {j: sympy.Add(*terms) for j, terms in parts.items() if sympy.nan not in terms}


@lru_cache(maxsize=1024)
def _falls(potential: sympy.Expr, domain: Interval) -> bool:
    """Return whether the least values near 2⁷, 2¹⁴ and 2²¹ keep falling, towards an end with no lower bound."""
    sides = [side for side, end in ((-1, domain.start), (1, domain.end)) if end.is_infinite]
    for side, (low, _) in zip(sides, at_infinity(potential, domain), strict=True):
        points = side * (2.0 ** np.array([7, 14, 21])[:, None] + 0.37 * np.arange(64))
        if low == -math.inf:
            near, far, farther = (
                ranges(potential, points.ravel(), points.ravel())[1].reshape(3, -1).min(1).tolist()
            )
            if farther < -1e300 or far - farther >= 0.9 * (near - far) > 0.01 * abs(near):
                return True
    return False


@lru_cache(maxsize=1024)
def _collapse_point(operator: LocalOperator, domain: Interval) -> sympy.Expr | None:
    """Return a point beside which t²·V stays below −kinetic/4, the sharp constant of Hardy's inequality."""
    points = {end for end in (domain.start, domain.end) if end.is_finite}
    poles = [power.base for power in operator.potential.atoms(sympy.Pow) if power.exp.is_negative]
    for pole in poles:
        inner = pole.args[0] if pole.func is sympy.Abs else pole
        if inner.is_polynomial(X) and 1 <= sympy.degree(inner, X) <= 2:
            points.update(sympy.roots(inner, X, filter="R"))
    for point in sorted(points, key=float) if poles else ():
        for side, inside in (
            (1, domain.start <= point < domain.end),
            (-1, domain.start < point <= domain.end),
        ):
            if (
                inside
                and 4 * inverse_square_range(operator.potential, point, side, 1e-12)[1]
                < -hull(operator.kinetic)[1]
            ):
                return point
    return None
