"""A well for each variable of a problem: its own potential plus the mean of what couples it to the others."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
import sympy

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.minima import low_minima
from exacttensor.adapt.basis.potential_1d import Profile, fraction, sampler
from exacttensor.adapt.basis.sturm_liouville import surveyed
from exacttensor.adapt.basis.survey import SurveyedWell, Well, local_well
from exacttensor.arithmetic import Array
from exacttensor.certify.boundedness import collapse_point
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem

ROUNDS = 30
SETTLED = 0.1
"""A well is kept while its potential changes by less than this share of its kinetic energy."""


def hartree_wells(
    problem: Problem,
    levels: int,
    metastable: bool = False,
    places: Sequence[Mapping[int, float]] = (),
    bare: Sequence[Profile] = (),
) -> list[Well]:
    """Return a well for each variable, from Hartree's self-consistent iteration with rough 1-D solves.

    With `metastable`, a variable on an infinite domain gets the harmonic well of the nearest local minimum,
    and one that collapses into a pole gets a well that fills its box. `places` are positions of some of the
    variables at which to look in any case. `bare` profiles, without terms, stand in for the problem's kinetic
    terms and boundary conditions.
    """
    couplings = Couplings(problem)
    earlier: dict[object, list[SurveyedWell]] = defaultdict(list)

    @cache
    def find(profile: Profile) -> Well:
        """Survey a profile, unless the well of one that differs only in its coefficients serves it too."""
        shape = replace(
            profile, kinetic=1.0, leading=X, terms=tuple((Fraction(1), f) for _, f in profile.terms)
        )
        alike = [] if profile.conditions or profile.averaged else earlier[shape]
        for other in heapq.nsmallest(2, alike, key=lambda well: _distance(well.profile, profile)):
            if served := other.serving(profile, SETTLED):
                return served
        if isinstance(well := surveyed(profile, levels), SurveyedWell) and well.confined == math.inf:
            alike.append(well)
        return well

    bare = bare or [
        Profile(float(fraction(kinetic)), (), domain, boundary, leading=kinetic)
        for kinetic, domain, boundary in zip(
            problem.kinetics, problem.domains, problem.boundaries, strict=True
        )
    ]

    def profile(variable: int, field: Array) -> Profile:
        terms = dict(couplings.own[variable])
        for number, factor in couplings.factors[variable]:
            terms[factor] = terms.get(factor, 0) + Fraction(field[number])
        return replace(
            bare[variable],
            terms=tuple((coefficient, factor) for factor, coefficient in terms.items()),
            averaged=frozenset(factor for _, factor in couplings.factors[variable]),
            marks=tuple(place[variable] for place in places if variable in place),
        )

    def well(variable: int, field: Array, near: Well | None, minimum: Array | None = None) -> Well:
        along = profile(variable, field)
        if metastable and not along.domain.bounded:
            origin = float(np.clip(0, along.ends[0] + 1, along.ends[1] - 1))
            return local_well(along, near or Well(along, np.array([origin]), np.ones(1), origin, 1.0))
        if metastable and _collapses(along):  # a mesh would only chase the pole
            start, end = along.ends
            return Well.gaussian(along, (start + end) / 2, (end - start) / 12)
        return find(along) if minimum is None else _well_at(along, minimum[variable], find)

    def iterate(alone: list[Well], minimum: Array | None, is_held: bool = False) -> list[Well]:
        wells, used = list(alone), np.zeros(len(couplings.means))
        for variable, found in enumerate(wells):
            density = (found.points, found.weights) if minimum is None else (minimum[[variable]], np.ones(1))
            couplings.place(variable, *density)
        for turn in range(ROUNDS if couplings.groups or metastable else 0):
            # Ever shorter steps, since variables that all move at once can overshoot.
            field = used + (couplings.field() - used) / max(1, turn / 2)
            changed = is_first = minimum is not None and not turn
            for variable, old in enumerate(wells):
                change = [(field[n] - used[n], factor) for n, factor in couplings.factors[variable]]
                new = old
                is_far = is_first and abs(minimum[variable] - old.mean) > 2 * old.width  # type: ignore[index]
                if metastable or is_far or _matters(old, change):
                    numbers = [number for number, _ in couplings.factors[variable]]
                    used[numbers] = field[numbers]
                    new = wells[variable] = well(variable, used, old, minimum if is_held else None)
                    changed |= not new.is_like(old)
                if new is not old or is_first:
                    couplings.place(variable, new.points, new.weights)
            if not changed:
                break
        return wells

    with np.errstate(all="ignore"):
        alone = [
            well(variable, np.zeros(len(couplings.means)), None) for variable in range(problem.dimension)
        ]
        minima = [] if metastable else low_minima(couplings, alone, levels, places)
        if not minima:
            return iterate(alone, None)
        found = [iterate(alone, positions, len(minima) > 1) for positions, _ in minima]
    packets = np.transpose(minima, (2, 0, 1)).tolist()
    return [
        replace(best, others=tuple(others), packets=tuple(map(tuple, own)) if others else ())
        for own, best, *others in zip(packets, *found, strict=True)
    ]


def _well_at(profile: Profile, position: float, find: Callable[[Profile], Well]) -> Well:
    """Return the well of a profile, with a parabola about `position` just strong enough to hold the state there.

    A mean field overrates the level of a narrow well in several variables, so it must not decide to leave one.
    """
    well = free = find(profile)
    distance = abs(free.mean - position)
    curvature = free.energy / max(distance, free.width) ** 2
    for _ in range(ROUNDS):
        if abs(well.mean - position) < max(3 * well.width, distance / 10):
            break
        curvature *= 4
        terms = {factor: coefficient for coefficient, factor in profile.terms}
        for factor, coefficient in ((X**2, 1), (X, -2 * Fraction(position))):
            terms[factor] = terms.get(factor, 0) + Fraction(curvature) * coefficient
        well = find(replace(profile, terms=tuple((c, factor) for factor, c in terms.items())))
    return well


def _distance(first: Profile, second: Profile) -> float:
    """Return the largest relative difference between the coefficients of two profiles, over the kinetic ones."""
    pairs = zip(first.terms, second.terms, strict=True)
    ratios = ((float(a) / first.kinetic, float(b) / second.kinetic) for (a, _), (b, _) in pairs)
    return max((abs(a - b) / (abs(a) + abs(b)) for a, b in ratios if a != b), default=0.0)


def _collapses(profile: Profile) -> bool:
    potential = sympy.Add(*(sympy.S(coefficient) * factor for coefficient, factor in profile.terms))
    return collapse_point(potential, profile.kinetic, profile.domain) is not None


def _matters(well: Well, change: Sequence[tuple[float, Any]]) -> bool:
    if not any(coefficient for coefficient, _ in change):
        return False
    kept = well.weights > 1e-12
    values = sum(coefficient * sampler(factor)(well.points[kept]) for coefficient, factor in change)
    deviations = values - well.weights[kept] @ values
    return not well.weights[kept] @ deviations**2 < (SETTLED * well.energy) ** 2
