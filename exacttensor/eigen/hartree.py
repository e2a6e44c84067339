"""A well for each variable of a problem: its own potential plus the mean of what couples it to the others."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.eigen.profiles import Profile, fraction, sampler
from exacttensor.eigen.wells import Well, find_well, local_well
from exacttensor.operators.problem import Problem

ROUNDS = 30
SETTLED = 0.1
"""A well is kept while its potential changes by less than this share of its kinetic energy."""


class _Couplings:
    """The terms in several variables, as arrays over a numbering of their distinct factors."""

    def __init__(self, problem: Problem) -> None:
        numbers: dict[tuple[int, Any], int] = {}
        by_length: dict[int, tuple[list[float], list[list[int]]]] = {}
        self.own: list[dict[Any, Fraction]] = [{} for _ in range(problem.dimension)]
        for coefficient, factors in problem.terms:
            if len(factors) == 1:
                self.own[factors[0][0]][factors[0][1]] = fraction(coefficient)
            elif factors:
                coefficients, rows = by_length.setdefault(len(factors), ([], []))
                coefficients.append(float(fraction(coefficient)))
                rows.append([numbers.setdefault(factor, len(numbers)) for factor in factors])
        self.groups = [(np.array(coefficients), np.array(rows)) for coefficients, rows in by_length.values()]
        self.factors: list[list[tuple[int, Any]]] = [[] for _ in range(problem.dimension)]
        for (variable, factor), number in numbers.items():
            self.factors[variable].append((number, factor))
        self.means = np.zeros(len(numbers))

    def place(self, variable: int, points: Array, weights: Array) -> None:
        """Record the means of a variable's factors under a density."""
        kept = weights > 1e-12
        for number, factor in self.factors[variable]:
            values = sampler(factor)(points[kept])
            mean, size = weights[kept] @ values, weights[kept] @ np.abs(values)
            self.means[number] = mean if 1e-3 * size < abs(mean) < math.inf else 0  # keep symmetries exact

    def field(self) -> Array:
        """Return the mean of what multiplies each factor."""
        field = np.zeros(len(self.means))
        for coefficients, rows in self.groups:
            means, ones = self.means[rows], np.ones((len(rows), 1))
            before = np.cumprod(np.hstack([ones, means[:, :-1]]), axis=1)
            after = np.cumprod(np.hstack([ones, means[:, :0:-1]]), axis=1)[:, ::-1]
            field += np.bincount(rows.ravel(), (coefficients[:, None] * before * after).ravel(), len(field))
        return np.where(np.isfinite(field), field, 0)


def hartree_wells(problem: Problem, levels: int, metastable: bool = False) -> list[Well]:
    """Return a well for each variable, from Hartree's self-consistent iteration with rough 1-D solves.

    With `metastable`, a variable on an infinite domain gets the harmonic well of the nearest local minimum.
    """
    couplings = _Couplings(problem)
    find = cache(lambda profile: find_well(profile, levels))

    def profile(variable: int, field: Array) -> Profile:
        terms = dict(couplings.own[variable])
        for number, factor in couplings.factors[variable]:
            terms[factor] = terms.get(factor, 0) + Fraction(field[number])
        return Profile(
            float(fraction(problem.kinetics[variable])),
            tuple((coefficient, factor) for factor, coefficient in terms.items()),
            problem.domains[variable],
            problem.boundaries[variable],
        )

    def well(variable: int, field: Array, near: Well | None) -> Well:
        along = profile(variable, field)
        if metastable and not along.domain.bounded:
            origin = float(np.clip(0, along.ends[0] + 1, along.ends[1] - 1))
            return local_well(along, near or Well(along, np.array([origin]), np.ones(1), origin, 1.0))
        return find(along)

    with np.errstate(all="ignore"):
        used = np.zeros(len(couplings.means))
        wells = [well(variable, used, None) for variable in range(problem.dimension)]
        for variable, found in enumerate(wells):
            couplings.place(variable, found.points, found.weights)
        for _ in range(ROUNDS if couplings.groups or metastable else 0):
            if not metastable:
                _settle_positions(couplings, wells)
            field, changed = couplings.field(), False
            for variable, old in enumerate(wells):
                change = [(field[n] - used[n], factor) for n, factor in couplings.factors[variable]]
                if metastable or _matters(old, change):
                    numbers = [number for number, _ in couplings.factors[variable]]
                    used[numbers] = field[numbers]
                    new = wells[variable] = well(variable, used, old)
                    couplings.place(variable, new.points, new.weights)
                    changed |= max(abs(new.mean - old.mean), abs(new.width - old.width)) > 0.02 * new.width
            if not changed:
                break
    return wells


def _matters(well: Well, change: Sequence[tuple[float, Any]]) -> bool:
    if not any(coefficient for coefficient, _ in change):
        return False
    kept = well.weights > 1e-12
    values = sum(coefficient * sampler(factor)(well.points[kept]) for coefficient, factor in change)
    deviations = values - well.weights[kept] @ values
    return not well.weights[kept] @ deviations**2 < (SETTLED * well.energy) ** 2


def _settle_positions(couplings: _Couplings, wells: Sequence[Well]) -> None:
    """Slide the densities on the line to where their joint energy is least, and record their means there.

    One variable at a time, the wells would creep along a narrow valley, or overshoot all together.
    """
    free = [
        j
        for j, well in enumerate(wells)
        if couplings.factors[j] and well.profile.ends == (-math.inf, math.inf)
    ]
    unit = sum(wells[variable].energy for variable in free)

    def energy(shifts: Array) -> tuple[float, Array]:
        own, slopes = 0.0, np.zeros(len(free))
        changes = []
        for place, (variable, shift) in enumerate(zip(free, shifts, strict=True)):
            well = wells[variable]
            kept = well.weights > 1e-12
            points = well.points[kept] + well.width * (shift + np.array([[0], [-1e-3], [1e-3]]))
            for factor, coefficient in couplings.own[variable].items():
                here, below, above = float(coefficient) * (sampler(factor)(points) @ well.weights[kept])
                own += here
                slopes[place] += (above - below) / 2e-3
            for number, factor in couplings.factors[variable]:
                couplings.means[number], below, above = sampler(factor)(points) @ well.weights[kept]
                changes.append((place, number, (above - below) / 2e-3))
        field = couplings.field()
        for place, number, slope in changes:
            slopes[place] += field[number] * slope
        shared = sum(c @ couplings.means[rows].prod(axis=1) for c, rows in couplings.groups)
        return (own + shared) / unit, slopes / unit

    if any(abs(wells[variable].mean) > 0.05 * wells[variable].width for variable in free):
        from scipy.optimize import minimize

        before = couplings.means.copy()
        options = {"maxiter": 200, "ftol": 0, "gtol": 1e-5 / len(free)}
        found = minimize(energy, np.zeros(len(free)), jac=True, method="L-BFGS-B", options=options)
        if not np.isfinite(energy(found.x)[0]):
            couplings.means = before
