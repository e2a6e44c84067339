"""The low minima of a coupled potential, in which Hartree's iteration and then the sweeps start.

Both change one variable at a time, so they creep along a narrow valley and never leave a deep minimum.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.grids import local_minima
from exacttensor.adapt.basis.landscape import Landscape
from exacttensor.adapt.basis.potential_1d import Profile, sampler
from exacttensor.adapt.basis.survey import SurveyedWell, Well
from exacttensor.arithmetic import Array
from exacttensor.formulas.symbols import power_of

SPARE = 3
"""Minima kept beyond one and a half for each level."""
RANDOM_STARTS = 3
"""Each is also tried mirrored."""
FEW = 12
"""With at most so many coupled variables, there are also random starts at these `_REACHES`, in widths."""
_REACHES = (3, 5, 8, 12, 20)
HOPS = 24
"""Hops in a row that find nothing new, after which the search ends. Few variables get more, which are cheap."""
_KICKS = (1.5, 5)
_MOST_DIPS = 200
RANDOM_SEATINGS = 24


class _Minimum(NamedTuple):
    level: float  # of the best Gaussian state there
    energy: float
    shifts: Array
    widths: Array


class _Lowest:
    """The distinct minima that could hold one of the wanted levels, in the order of their own lowest levels."""

    def __init__(self, landscape: Landscape, levels: int) -> None:
        self.landscape, self.levels, self.most = landscape, levels, SPARE + levels + levels // 2
        self.minima: list[_Minimum] = []
        self.ceiling = np.inf

    def admits(self, energy: float, shifts: Array) -> bool:
        """Add a minimum, and say whether it is new and really better than one that it displaces."""
        if not energy < self.ceiling or any(
            (np.abs(shifts - one.shifts) < np.minimum(1.5, 3 * one.widths)).all() for one in self.minima
        ):
            return False
        self.ceiling = min(self.ceiling, energy + self.landscape.room(shifts, self.levels))
        level, widths = self.landscape.packet(shifts)
        others = [one for one in self.minima if one.energy < self.ceiling]
        ranked = sorted([*others, _Minimum(level, energy, shifts, widths)], key=lambda one: one.level)
        self.minima = ranked[: self.most]
        return len(others) < self.most or level < others[-1].level - 0.01


def low_minima(couplings: Couplings, alone: Sequence[Well], levels: int) -> list[tuple[Array, Array]]:
    """Return the positions and widths of the lowest minima; none if the wells `alone` lie at the only one."""
    if not couplings.groups:
        return []
    landscape, rng = Landscape(couplings, alone), np.random.default_rng(0)
    lowest = _Lowest(landscape, levels)
    coupled = np.array([bool(factors) for factors in couplings.factors])
    starts, accuracy = [np.zeros(len(alone))], 1e-6
    if not landscape.is_quadratic:
        jitters = [np.ones(len(alone)), *rng.normal(size=(RANDOM_STARTS, len(alone)))]
        if coupled.sum() <= FEW:
            jitters += [reach * rng.normal(size=len(alone)) for reach in _REACHES]
        starts = [
            *map(landscape.shifts, _seatings(couplings, alone, lowest.most, rng)),
            *_dips(landscape, alone)[: 8 * lowest.most],
            *(side * jitter * coupled for jitter in jitters for side in (1, -1)),
        ]
        accuracy, smooth = 0.01, landscape.smoothed()
        if 0 < len(smooth.uses) < len(landscape.uses):
            starts.append(smooth.relaxed(np.zeros(len(alone)), accuracy)[1])
    found = sorted((landscape.relaxed(start, accuracy) for start in starts), key=lambda minimum: minimum[0])
    for minimum in found:
        lowest.admits(*minimum)
    is_rugged = len({round(energy, 1) for energy, _ in found if energy < np.inf}) > 2
    if lowest.minima and (is_rugged or len(lowest.minima) > 2 - (levels > 2)):
        _hop(lowest, np.flatnonzero(coupled), rng)
    if len(lowest.minima) == 1 and np.abs(lowest.minima[0].shifts).max() < 0.1:
        return []
    return [(landscape.positions(one.shifts), one.widths * landscape.widths) for one in lowest.minima]


def _hop(lowest: _Lowest, movers: Array, rng: np.random.Generator) -> None:
    """Look for more minima from those known, for as long as that finds any.

    A hop kicks a run of variables. With few variables, every other one instead lands anywhere about the minima.
    """
    idle, is_small = 0, len(movers) <= FEW
    for hop in range(2 * HOPS * lowest.most):
        known = np.array([one.shifts for one in lowest.minima])
        start = known[int(min(len(known), lowest.levels) * rng.random())].copy()
        if is_small and hop % 2:
            low, high = known[:, movers].min(axis=0), known[:, movers].max(axis=0)
            start[movers] = (low + high) / 2 + (0.75 * (high - low).max() + 3) * rng.uniform(
                -1, 1, len(movers)
            )
        else:
            first, last = np.sort(rng.choice(len(movers) + 1, 2, replace=False))
            start[movers[first:last]] += rng.choice([-1, 1]) * rng.uniform(*_KICKS) ** 2
        idle = 0 if lowest.admits(*lowest.landscape.relaxed(start, 0.01)) else idle + 1
        if idle >= (2 * HOPS + 6 * len(known) if is_small else HOPS):
            break


def _dips(landscape: Landscape, alone: Sequence[Well]) -> list[Array]:
    """Return the points, lowest first, at which all factors of one term peak: a well that no slope need lead to."""
    couplings, extremes = landscape.couplings, cache(_extremes)
    peaks = {
        number: [(variable, at) for at in extremes(factor, replace(alone[variable].profile, terms=()))]
        for variable, factors in enumerate(couplings.factors)
        for number, factor in factors
        if power_of(factor) is None
    }
    points = dict.fromkeys(
        point
        for _, rows in (couplings.groups if peaks else ())
        for row in rows.tolist()
        for point in islice(product(*filter(None, map(peaks.get, row))), 8)
    )
    starts = []
    for point in islice(filter(None, points), _MOST_DIPS):
        positions = landscape.origin + landscape.widths / 10  # off the zero of a power in the same term
        for variable, position in point:
            positions[variable] = position
        starts.append(landscape.shifts(positions))
    return sorted(starts, key=lambda start: np.nan_to_num(landscape([start])[0], nan=np.inf))


def _extremes(factor: Any, empty: Profile) -> list[float]:
    """Return where a factor is most positive and most negative, as far as it has such points."""
    profiles = [replace(empty, terms=((Fraction(sign), factor),)) for sign in (-1, 1)]
    lowest = [np.array(local_minima(profile)[:1]) for profile in profiles]
    return [at[0] for profile, at in zip(profiles, lowest, strict=True) if -1e100 < profile(at)[0] < 0]


def _seatings(
    couplings: Couplings, alone: Sequence[Well], most: int, rng: np.random.Generator
) -> list[Array]:
    """Return promising positions for variables with several wells each, who change wells while that pays."""
    choosers = {
        variable: well
        for variable, well in enumerate(alone)
        if isinstance(well, SurveyedWell) and len(well.minima) > 1 and couplings.factors[variable]
    }
    if not choosers:
        return []
    for variable, well in enumerate(alone):
        couplings.place(variable, well.points, well.weights)
    # Equally many seats for all, from left to right, so that the variables can move as arrays.
    count = max(len(well.minima) for well in choosers.values())
    seats = np.array([np.sort(np.resize(well.minima, count)) for well in choosers.values()])
    own = np.array([well.profile(row) for well, row in zip(choosers.values(), seats, strict=True)])
    factors = [
        (row, *factor) for row, variable in enumerate(choosers) for factor in couplings.factors[variable]
    ]
    rows, numbers = np.array([entry[:2] for entry in factors]).T
    values = np.nan_to_num([sampler(factor)(seats[row]) for row, _, factor in factors])
    everyone = np.arange(len(seats))

    def energy(choice: Array) -> float:
        couplings.means[numbers] = values[np.arange(len(rows)), choice[rows]]
        return float(own[everyone, choice].sum() + couplings.energy())

    def descend(choice: Array) -> tuple[float, tuple[int, ...]]:
        for _ in range(60):
            energy(choice)
            costs = own.copy()
            np.add.at(costs, rows, couplings.field()[numbers, None] * values)
            movers = np.flatnonzero(costs.min(axis=1) < costs[everyone, choice])
            if not len(movers):
                break
            movers = rng.permutation(movers)[
                : (len(movers) + 1) // 2
            ]  # all at once, pairs would swap for ever
            choice[movers] = costs[movers].argmin(axis=1)
        return energy(choice), tuple(choice.tolist())

    aligned = [(seat,) * len(seats) for seat in range(count)]
    alternating = [(everyone + parity) % 2 * (count - 1) for parity in (0, 1)]
    starts = [
        own.argmin(axis=1),
        *aligned,
        *alternating,
        *rng.integers(count, size=(RANDOM_SEATINGS, len(seats))),
    ]
    best = [choice for _, choice in sorted({descend(np.array(start)) for start in starts})[:most]]
    choices = list(dict.fromkeys([*best, *aligned]))
    positions = np.tile([well.mean for well in alone], (len(choices), 1))
    positions[:, list(choosers)] = seats[everyone, np.array(choices)]
    return list(positions)
