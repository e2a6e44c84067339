"""Finding that an operator is unbounded below, so that it has no ground state.

A finding names an open region in which the potential falls without limit while a wave packet of fixed width
fits, or a singularity past Hardy's constant. Every finding is proved: the variables that stand still range over
short intervals, and their factors are enclosed there. No finding is not a proof of the opposite.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import sympy
from flint import arb, fmpq_mat

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.bounds import lower_bound, upper_bound
from exacttensor.arithmetic.rigorous.intervals import extent, hull, range_beside, ranges
from exacttensor.arithmetic.rigorous.zeros import critical_parts, likely_zeros
from exacttensor.bases.interval import Interval
from exacttensor.certify.falling_tails import Section, falls
from exacttensor.certify.leading_terms import Monomial, Polynomial, falling_direction
from exacttensor.formulas.rationals import from_sympy
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import power_of
from exacttensor.operators.problem.problem import Problem

_SAMPLES = (0.3719, 0.8173)  # where other variables are held: generic places, as shares of their domains
_NEAR_ENDS = (0.0013, 0.9983)
_BESIDE = 1e-12
_BALLS = Balls(20)


@lru_cache(maxsize=4)
def unbounded_reason(problem: Problem) -> str | None:
    """Return why the operator is unbounded below, or None if no reason is found."""
    if problem.kinetic_matrix is None:  # a wave packet's kinetic energy would depend on its place
        return None
    power = cache(power_of)
    other = {j for term in problem.terms for j, factor in term.factors if power(factor) is None}
    if other and (reason := _collapse(problem)) is not None:
        return reason
    bounded = cache(lambda domain: domain.bounded)
    infinite = [j for j, domain in enumerate(problem.domains) if not bounded(domain)]
    if not infinite:
        return None
    moving = [j for j in infinite if j not in other]
    for share in _SAMPLES[: 1 + (len(moving) < problem.dimension)]:
        direction = _polynomial_direction(problem, moving, power, cache(partial(_held, share=share)))
        if direction is not None:
            return f"the potential falls to −∞ along {direction}"
        for j, section in _sections(problem, other.intersection(infinite), share).items():
            ends = (-1, problem.domains[j].start), (1, problem.domains[j].end)
            if any(end.is_infinite and falls(section, side) for side, end in ends):
                return f"the potential falls to −∞ along x[{j}]"
    return None


def _place(domain: Interval, share: float) -> float:
    start, end = hull(domain.start)[1], hull(domain.end)[0]
    if start == -math.inf:
        return 4 * share - 2 if end == math.inf else end - 4 * share
    return start + share * (4 if end == math.inf else end - start)


def _held(factor: sympy.Expr, domain: Interval, share: float) -> arb:
    """Enclose a factor's values on a very short interval: a finding needs room for a wave packet."""
    point = np.array([_place(domain, share)])
    low, high = ranges(factor, point, np.nextafter(point, math.inf))
    return arb(low[0]).union(arb(high[0]))


def _polynomial_direction(problem: Problem, moving: list[int], power: Any, value: Any) -> str | None:
    """Search the polynomial in the variables `moving` that is left when the others are held."""
    place = {variable: n for n, variable in enumerate(moving)}
    terms: dict[Monomial, arb] = defaultdict(arb)
    exact: dict[Monomial, list[tuple[Any, sympy.Expr]]] = defaultdict(list)
    number = cache(_BALLS.scalar)
    with _BALLS.context():
        for coefficient, factors in problem.terms:
            if monomial := tuple((place[j], power(factor)) for j, factor in factors if j in place):
                held = tuple((j, factor) for j, factor in factors if j not in place)
                values = (value(factor, problem.domains[j]) for j, factor in held)
                terms[monomial] += math.prod(values, start=number(coefficient))
                exact[monomial].append((held, coefficient))
    polynomial = Polynomial.of(terms, len(moving))
    if polynomial is None:
        return None
    sides, ends = np.transpose(list(map(cache(_side_and_end), (problem.domains[j] for j in moving))))
    direction = falling_direction(polynomial, sides, ends, lambda: _is_tilted(exact, terms, len(moving)))
    if direction is None:
        return None
    largest = np.argsort(-np.abs(direction), kind="stable")
    largest = largest[np.abs(direction[largest]) > 0.05 * np.abs(direction).max()]
    names = [f"x[{moving[n]}] → {'+' if direction[n] > 0 else '−'}∞" for n in sorted(largest[:4])]
    return ", ".join(names) + (", …" if len(largest) > 4 else "")


def _side_and_end(domain: Interval) -> tuple[int, float]:
    """Return the sign of a half-line's infinite end and a float just inside its other; zeros for the line."""
    if domain.start.is_finite:
        return 1, hull(domain.start)[1]
    return (-1, hull(domain.end)[0]) if domain.end.is_finite else (0, 0.0)


def _is_tilted(
    exact: Mapping[Monomial, list[tuple[Any, sympy.Expr]]], terms: Mapping[Monomial, arb], size: int
) -> bool:
    """Return whether a quadratic is exactly flat in a direction along which its linear terms are proved to slope.

    The direction must be flat for the rational part of each irrational constant and product of held factors.
    """
    rows: dict[Any, list[Any]] = defaultdict(lambda: [0] * size)
    slopes = np.full(size, arb(0))
    for monomial, parts in exact.items():
        variables = [j for j, degree in monomial for _ in range(degree)]
        if len(variables) == 1:
            slopes[variables[0]] = terms[monomial]
            continue
        for held, coefficient in parts:
            for constant, rational in coefficient.as_coefficients_dict().items():
                for row, column in (variables, variables[::-1]):
                    rows[held, constant, row][column] += from_sympy(rational)
    flat, count = fmpq_mat(list(rows.values())).numer_denom()[0].nullspace()
    with _BALLS.context():
        return any(abs(slopes @ np.array(direction)) > 0 for direction in flat.transpose().tolist()[:count])


def _sections(problem: Problem, variables: set[int], share: float) -> dict[int, Section]:
    """Return the terms in each of `variables`, with the others held. The rest of V is bounded there."""
    parts: dict[int, dict[sympy.Expr, arb]] = {j: defaultdict(arb) for j in sorted(variables)}
    value, number = cache(partial(_held, share=share)), cache(_BALLS.scalar)
    with _BALLS.context():
        for coefficient, factors in problem.terms if variables else ():
            for j, factor in factors:
                if j in parts and len(factors) <= 16:
                    held = (value(other, problem.domains[k]) for k, other in factors if k != j)
                    parts[j][factor] += math.prod(held, start=number(coefficient))
                elif j in parts:
                    del parts[j]
        return {
            j: tuple((f, (float(lower_bound(size)), float(upper_bound(size)))) for f, size in terms.items())
            for j, terms in parts.items()
            if all(abs(size) < 1e300 for size in terms.values())
        }


def _majorant(section: Section, point: sympy.Expr, side: int) -> sympy.Expr:
    """Return a function that lies above the section beside a point, whatever its coefficients are."""
    terms = []
    for factor, ends in section:
        low, high = map(sympy.Rational, ends)
        least, most = range_beside(factor, point, side, _BESIDE, 2)
        if least >= 0 or most <= 0:
            terms.append((high if least >= 0 else low) * factor)
        else:
            terms += [(low + high) / 2 * factor, (high - low) / 2 * sympy.Abs(factor, evaluate=False)]
    return sympy.Add(*terms)


def _collapse(problem: Problem) -> str | None:
    """Search each variable that may have a pole, with the others held at a few places."""

    @cache
    def has_pole(factor: sympy.Expr, domain: Interval) -> bool:
        return any(
            low <= 0 <= high for low, high in (extent(part, domain) for part in critical_parts(factor))
        )

    poles = {
        j for term in problem.terms for j, factor in term.factors if has_pole(factor, problem.domains[j])
    }
    coupled = {j for term in problem.coupled_terms for j, _ in term.factors} & poles
    lines: list[tuple[int, sympy.Expr | Section]]
    lines = [(j, problem.one_dimensional(j).potential) for j in sorted(poles - coupled)]
    for share in (*_SAMPLES, *_NEAR_ENDS) if coupled else ():
        lines += _sections(problem, coupled, share).items()
    for j, potential in lines:
        point = collapse_point(potential, hull(problem.one_dimensional(j).kinetic)[1], problem.domains[j])
        if point is not None:
            return f"the potential falls faster than −kinetic/(4t²) at distance t from x[{j}] = {point}"
    return None


@lru_cache(maxsize=1024)
def collapse_point(potential: sympy.Expr | Section, kinetic: float, domain: Interval) -> sympy.Expr | None:
    """Return a point beside which t²·V stays below −kinetic/4, the sharp constant of Hardy's inequality."""
    points = {end for end in (sympy.S.Zero, domain.start, domain.end) if end.is_finite}
    factors = [factor for factor, _ in potential] if isinstance(potential, tuple) else [potential]
    near = next(
        (end for end in (domain.start, domain.end) if end.is_finite), sympy.S.Zero
    )  # for a wave's zeros
    points.update(z for f in factors for part in critical_parts(f) for z in likely_zeros(part, near, near))
    for point in sorted(points, key=float):
        after, before = compare(point, domain.start), compare(domain.end, point)
        for side, inside in ((1, after >= 0 and before > 0), (-1, after > 0 and before >= 0)):
            if inside:
                above = _majorant(potential, point, side) if isinstance(potential, tuple) else potential
                if 4 * range_beside(above, point, side, _BESIDE, 2)[1] < -kinetic:
                    return point
    return None
