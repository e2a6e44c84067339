"""The low minima of a coupled potential, by descents from many starts.

Hartree's iteration and the sweeps change one variable at a time, so they never leave a deep minimum. They start
in each of these.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import islice, pairwise, product

import numpy as np
import sympy

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.grids import local_minima
from exacttensor.adapt.basis.landscape import Landscape, LocalMinimum
from exacttensor.adapt.basis.potential_1d import Profile, sampler
from exacttensor.adapt.basis.survey import SurveyedWell, Well
from exacttensor.arithmetic import Array
from exacttensor.formulas.symbols import power_of

SPARE = 3
"""Minima kept beyond one and a half for each level, and the deepest that are kept whatever their levels."""

FEW = 12
"""With at most so many coupled variables, hops also land anywhere."""

HOPS = 24
"""That are tried together. The search ends when they find nothing new."""

MAX_COORDINATES = 1_000_000
"""Of all the points at which the features of the couplings cross."""


class _Lowest:
    """The distinct minima that could hold one of the wanted levels, in the order of their Gaussian states.

    A Gaussian overrates the level of a well narrower than its state, so the deepest minima stay too.
    """

    def __init__(self, landscape: Landscape, levels: int) -> None:
        self.landscape, self.levels, self.most = landscape, levels, SPARE + levels + levels // 2
        self.minima: list[LocalMinimum] = []
        self.ceiling = np.inf

    def is_new(self, energy: float, shifts: Array) -> bool:
        """Tell whether a point lies apart from the known minima, and behind a barrier from the lowest of them."""
        if any((np.abs(shifts - one.shifts) < np.minimum(1.5, 3 * one.widths)).all() for one in self.minima):
            return False
        if not self.minima:
            return True
        path = shifts + np.geomspace(1e-7, 1, 100)[:, None] * (self.minima[0].shifts - shifts)
        return bool(self.landscape.energies(path).max() > energy + 1e-3)

    def admit_all(self, energies: Array, shifts: Array) -> bool:
        """Add some minima, lowest first, and say whether any is a gain."""
        return sum(self._admits(energies[k], shifts[k]) for k in np.argsort(energies, kind="stable")) > 0

    def _admits(self, energy: float, shifts: Array) -> bool:
        """Add a minimum, and say whether it is new and really better than one that it displaces."""
        if not (
            energy < self.ceiling and self.is_new(energy, shifts) and (new := self.landscape.minimum(shifts))
        ):
            return False
        self.ceiling = min(self.ceiling, new.level + (1 + self.levels) * max(2, new.quantum))
        others = [one for one in self.minima if one.energy < self.ceiling]
        ranked = sorted([*others, new], key=lambda one: one.level)
        floor = min(one.energy for one in ranked[: self.most])
        deeper = sorted((one for one in ranked if one.energy < floor), key=lambda one: one.energy)
        self.minima = ranked[: self.most] + deeper[:SPARE]
        return len(others) < self.most or new.level < others[self.most - 1].level - 0.01


def low_minima(
    couplings: Couplings, alone: Sequence[Well], levels: int, places: Sequence[Mapping[int, float]] = ()
) -> list[tuple[Array, Array]]:
    """Return the positions and widths of the lowest minima; none if the wells `alone` lie at the only one.

    The minima below `places`, which give positions for some of the variables, are kept in any case.
    """
    if not couplings.groups:
        return []
    landscape, rng = Landscape(couplings, alone), np.random.default_rng(0)
    lowest = _Lowest(landscape, levels)
    coupled = np.array([bool(factors) for factors in couplings.factors])
    starts, accuracy = [np.zeros(len(alone))], 1e-6
    if not landscape.is_quadratic:
        jitters = [np.ones(len(alone)), *rng.normal(size=(3, len(alone)))]
        starts = [
            *map(landscape.shifts, _arrangements(couplings, alone, lowest.most, rng)),
            *_crossings(landscape, alone)[: 8 * lowest.most],
            *(side * jitter * coupled for jitter in jitters for side in (1, -1)),
        ]
        accuracy = 0.01
    energies, ends = landscape.relaxed(np.array(starts), accuracy)
    lowest.admit_all(energies, ends)
    is_rugged = len(np.unique(energies[energies < np.inf].round(1))) > 2
    is_cheap = coupled.sum() <= FEW and not landscape.is_quadratic
    if lowest.minima and (is_cheap or is_rugged or len(lowest.minima) > 2 - (levels > 2)):
        _hop(lowest, np.flatnonzero(coupled), rng)
    for place in places:
        (energy,), (shifts,) = landscape.relaxed(_shifts_at(landscape, place)[None], accuracy)
        if energy < np.inf and lowest.is_new(energy, shifts) and (new := landscape.minimum(shifts)):
            lowest.minima.append(new)
    are_bound = all(well.confined for well in alone)
    if are_bound and len(lowest.minima) == 1 and np.abs(lowest.minima[0].shifts).max() < 0.1:
        return []
    return [(landscape.positions(one.shifts), one.widths * landscape.widths) for one in lowest.minima]


def _hop(lowest: _Lowest, moving: Array, rng: np.random.Generator) -> None:
    """Look for more minima from those known, for as long as that finds any.

    A hop kicks a run of variables. With few variables, further ones land anywhere about the minima.
    """
    is_small = len(moving) <= FEW
    for _ in range(2 * lowest.most):
        known = np.array([one.shifts for one in lowest.minima])
        starts = known[rng.integers(min(len(known), lowest.levels), size=HOPS)]
        for start in starts:
            first, last = np.sort(rng.choice(len(moving) + 1, 2, replace=False))
            start[moving[first:last]] += rng.choice([-1, 1]) * rng.uniform(1.5, 5) ** 2
        if is_small:
            low, high = known[:, moving].min(axis=0), known[:, moving].max(axis=0)
            anywhere, reach = np.tile(known[0], (4 * HOPS, 1)), 0.75 * (high - low).max() + 3
            anywhere[:, moving] = (low + high) / 2 + reach * rng.uniform(-1, 1, (len(anywhere), len(moving)))
            starts = np.vstack([starts, anywhere])
        if not lowest.admit_all(*lowest.landscape.relaxed(starts, 0.01)):
            break


def _shifts_at(landscape: Landscape, place: Mapping[int, float]) -> Array:
    positions = landscape.origin + landscape.widths / 10  # off the zero of a power in the same term
    positions[list(place)] = list(place.values())
    return landscape.shifts(positions)


def _crossings(landscape: Landscape, alone: Sequence[Well]) -> Array:
    """Return the points, lowest first, where features of several variables meet: wells that no slope leads to."""
    places = islice(_crossing_places(landscape.couplings, alone), MAX_COORDINATES // (10 * len(alone)))
    starts = np.array([_shifts_at(landscape, dict(place)) for place in dict.fromkeys(places)])
    return starts[np.argsort(landscape.energies(starts), kind="stable")] if len(starts) else starts


def _crossing_places(couplings: Couplings, alone: Sequence[Well]) -> Iterator[tuple[tuple[int, float], ...]]:
    """Yield where the factors of each term peak together, then grids for the wells that take several terms."""
    owners = {
        number: (variable, factor)
        for variable, factors in enumerate(couplings.factors)
        for number, factor in factors
        if power_of(factor) is None
    }
    extremes = cache(_extremes)
    bare = {variable: replace(alone[variable].profile, terms=()) for variable, _ in owners.values()}
    groups: dict[tuple[int, ...], dict[int, set[sympy.Expr]]] = defaultdict(lambda: defaultdict(set))
    for _, rows in couplings.groups if owners else ():
        for row in rows.tolist():
            factors = [owners[number] for number in row if number in owners]
            peaks = [[(j, at) for at in extremes(factor, bare[j])] for j, factor in factors]
            yield from filter(None, islice(product(*filter(None, peaks)), 64))
            for j, factor in factors:
                groups[tuple(variable for variable, _ in factors)][j].add(factor)
    for group in groups.values():
        axes = [[(j, at) for at in _between_features(factors, bare[j])] for j, factors in group.items()]
        if math.prod(map(len, axes)) * len(alone) < MAX_COORDINATES / 30:
            yield from filter(None, product(*filter(None, axes)))


def _extremes(factor: sympy.Expr, bare: Profile) -> list[float]:
    """Return the places where a factor has its largest positive and negative peaks; one of each for a wave."""
    found = []
    for sign in (-1, 1):
        profile = replace(bare, terms=((Fraction(sign), factor),))
        points = np.array(local_minima(profile)[: max(1, len(profile.features) // 2)])
        found += points[(profile(points) < 0) & (profile(points) > -1e100)].tolist()
    return found


def _between_features(factors: set[sympy.Expr], bare: Profile) -> list[float]:
    """Return a point between each two neighbouring features or kinks of some factors."""
    profile = replace(bare, terms=tuple((Fraction(1), factor) for factor in factors))
    marks = sorted({*(feature.position for feature in profile.features), *map(float, profile.kinks)})
    return [(low + high) / 2 for low, high in pairwise(marks)]


def _arrangements(
    couplings: Couplings, alone: Sequence[Well], most: int, rng: np.random.Generator
) -> list[Array]:
    """Return low arrangements of the variables that have several wells each, by descents from well to well."""
    several = {
        variable: well
        for variable, well in enumerate(alone)
        if isinstance(well, SurveyedWell) and len(well.minima) > 1 and couplings.factors[variable]
    }
    if not several:
        return []
    for variable, well in enumerate(alone):
        couplings.place(variable, well.points, well.weights)
    # The positions of the wells, (variables, count), ascend and are padded to one length.
    count = max(len(well.minima) for well in several.values())
    sites = np.array([np.sort(np.resize(well.minima, count)) for well in several.values()])
    own = np.array([well.profile(row) for well, row in zip(several.values(), sites, strict=True)])
    factors = [
        (row, *factor) for row, variable in enumerate(several) for factor in couplings.factors[variable]
    ]
    rows, numbers = np.array([entry[:2] for entry in factors]).T
    values = np.nan_to_num([sampler(factor)(sites[row]) for row, _, factor in factors])
    indices = np.arange(len(sites))

    def energy(choice: Array) -> float:
        couplings.means[numbers] = values[np.arange(len(rows)), choice[rows]]
        return float(own[indices, choice].sum() + couplings.energy())

    def descend(choice: Array) -> tuple[float, tuple[int, ...]]:
        for _ in range(60):
            energy(choice)
            costs = own.copy()
            np.add.at(costs, rows, couplings.field()[numbers, None] * values)
            moving = np.flatnonzero(costs.min(axis=1) < costs[indices, choice])
            if not len(moving):
                break
            moving = rng.permutation(moving)[
                : (len(moving) + 1) // 2
            ]  # all at once, pairs would swap for ever
            choice[moving] = costs[moving].argmin(axis=1)
        return energy(choice), tuple(choice.tolist())

    aligned = [(site,) * len(sites) for site in range(count)]
    alternating = [(indices + parity) % 2 * (count - 1) for parity in (0, 1)]
    starts = [
        own.argmin(axis=1),
        *aligned,
        *alternating,
        *rng.integers(count, size=(HOPS, len(sites))),
    ]
    best = [choice for _, choice in sorted({descend(np.array(start)) for start in starts})[:most]]
    choices = list(dict.fromkeys([*best, *aligned]))
    positions = np.tile([well.mean for well in alone], (len(choices), 1))
    positions[:, list(several)] = sites[indices, np.array(choices)]
    return list(positions)
