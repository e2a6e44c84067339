"""Where the low states of a profile live: a rough finite-volume solve on a grid that finds its own scale."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from exacttensor.adapt.basis.finite_volumes import FiniteVolumes, within
from exacttensor.adapt.basis.grids import feature_width, first_edges, local_minima, through_troughs
from exacttensor.adapt.basis.potential_1d import Profile
from exacttensor.arithmetic import Array
from exacttensor.errors import ProblemError

_REACHES = (1e4, 1e9)
"""Widths from the well at which an infinite domain is cut: at first, and for a well that hardly binds."""
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)


class Extent(NamedTuple):
    """Outside [left, right] the states have decayed by a given depth; `momentum` is the like wavenumber."""

    left: float
    right: float
    momentum: float


@dataclass(frozen=True, eq=False)
class Well:
    """A profile, and the density of its ground state as quadrature `points` and `weights`.

    This class is the well of a harmonic oscillator. `width` is the standard deviation of the density.
    `others` are the same variable's wells in the other low minima of a coupled potential, and `packets` the mean
    and width of its Gaussian state in each minimum, the lowest included.
    """

    profile: Profile
    points: Array
    weights: Array
    mean: float
    width: float
    others: tuple["Well", ...] = field(default=(), kw_only=True)
    packets: tuple[tuple[float, float], ...] = field(default=(), kw_only=True)

    @classmethod
    def gaussian(cls, profile: Profile, mean: float, width: float) -> "Well":
        return cls(profile, mean + width * _NODES, _WEIGHTS / _WEIGHTS.sum(), mean, width)

    @property
    def energy(self) -> float:
        """The least kinetic energy of a state of this width."""
        return self.profile.kinetic / (4 * self.width**2)

    @property
    def confined(self) -> float:
        """How many levels are known to decay towards every infinite end."""
        return math.inf

    @property
    def design(self) -> "Well":
        """The well to design bases for. Similar variables share it, and so their meshes and exact matrices."""
        return self

    @property
    def is_single(self) -> bool:
        """Whether no other minimum lies elsewhere."""
        return all(abs(other.mean - self.mean) < self.width for other in self.others)

    @property
    def is_harmonic(self) -> bool:
        return type(self) is Well and self.is_single

    def is_like(self, other: "Well") -> bool:
        """Whether another well has nearly this mean and width."""
        return max(abs(self.mean - other.mean), abs(self.width - other.width)) <= 0.02 * self.width

    def covers(self, other: "Well") -> bool:
        """Whether another survey of this variable has found no more minima, and no states further out."""
        (left, right, _), (start, end, _) = self.extent(1), other.extent(1)
        return len(other.others) <= len(self.others) and max(left - start, end - right) < self.width / 2

    def extent(self, depth: float) -> Extent:
        """Return where the amplitude has fallen by exp(−depth), here and in every other minimum."""
        lefts, rights, momenta = zip(*(well._extent(depth) for well in (self, *self.others)), strict=True)
        return Extent(min(lefts), max(rights), max(momenta))

    def _extent(self, depth: float) -> Extent:
        reach = 2 * self.width * math.sqrt(depth)
        return Extent(self.mean - reach, self.mean + reach, reach / (2 * self.width**2))

    def moved(self, mean: float, width: float, momentum: float) -> "Well":
        """Return the well for a state with this mean, and these deviations of position and wavenumber."""
        return Well.gaussian(self.profile, mean, math.sqrt(width / (2 * momentum)))


@dataclass(frozen=True, eq=False)
class SurveyedWell(Well):
    """A well known on cells about the `points`, with the `depths` of decay at their edges.

    Of the wanted levels, `levels` are confined, and `level` is the highest of those. `feature` is the size of the
    potential's deepest dip. `like` is the well of the similar profile that was surveyed in its stead.
    """

    depths: Array
    potential: Array
    level: float
    count: float
    minima: tuple[float, ...]
    feature: float
    levels: int
    like: "SurveyedWell | None" = field(default=None, kw_only=True)

    @property
    def design(self) -> Well:
        return self if self.others else self.like or self

    @property
    def confined(self) -> float:
        return self.count

    def _extent(self, depth: float) -> Extent:
        first, last = within(self.depths, depth)
        left, right = self.points[first], self.points[last]
        if not self.count:
            left, right = max(left, self.mean - 30 * self.width), min(right, self.mean + 30 * self.width)
        rise = max(self.potential[first], self.potential[last]) - self.potential[first : last + 1].min()
        return Extent(left, right, math.sqrt(max(rise, self.energy) / self.profile.kinetic))

    def moved(self, mean: float, width: float, momentum: float) -> Well:
        stretch = max(1.0, width / self.width)
        points = mean + stretch * (self.points - self.mean)
        return replace(self, points=points, mean=mean, width=stretch * self.width, like=None)

    def serving(self, other: Profile, share: float) -> "SurveyedWell | None":
        """Return this well for a profile that has other coefficients, if the states hardly notice the change.

        Relative to the kinetic term, the potential must nowhere change by more than a `share` of the kinetic energy
        plus its height above the level.
        """
        ratio = other.kinetic / self.profile.kinetic
        with np.errstate(all="ignore"):
            heights = other(self.points)
            change = (heights - heights.min()) / ratio - self.potential
            if not (
                np.abs(change) <= share * (self.energy + np.maximum(self.potential - self.level, 0))
            ).all():
                return None
        return replace(
            self, profile=other, potential=ratio * self.potential, level=ratio * self.level, like=self
        )


def quanta_of(wells: Sequence[Well]) -> Array:
    """Return ωⱼ for each variable that is an oscillator on the line, and 0 for the others."""
    on_line = (well.is_harmonic and well.profile.ends == (-math.inf, math.inf) for well in wells)
    return np.array([4 * well.energy for well in wells]) * list(on_line)


def find_well(profile: Profile, levels: int) -> Well:
    """Return the well that holds the lowest `levels` states of a profile."""
    curvature = profile.powers.get(2, 0)
    is_harmonic = curvature > 0 and max(profile.powers) == 2 and not profile.others
    if is_harmonic and profile.ends == (-math.inf, math.inf):
        mean = float(-profile.powers.get(1, 0) / (2 * curvature))
        return Well.gaussian(profile, mean, (profile.kinetic / float(4 * curvature)) ** 0.25)
    near, far = _REACHES
    well = _survey(profile, levels, near)
    if well.confined == math.inf or profile.wavenumber(-1, 1):  # far cells would only alias a wave
        return well
    return max(well, _survey(profile, levels, far), key=lambda one: one.levels)


def local_well(profile: Profile, near: Well) -> Well:
    """Return the harmonic well one Newton step from `near`, for a potential with no lowest point."""
    step = near.width / 1000
    below, here, above = profile(near.mean + step * np.array([-1.0, 0.0, 1.0]))
    curvature = (below - 2 * here + above) / step**2
    if not 0 < curvature < math.inf:
        return replace(near, profile=profile)
    width = (profile.kinetic / (2 * curvature)) ** 0.25
    shift = np.clip((below - above) / (2 * step * curvature), -3 * width, 3 * width)
    mean = float(np.clip(near.mean + shift, *profile.ends))
    return Well(profile, np.array([mean]), np.ones(1), mean, width)


def unresolved(point: float) -> ProblemError:
    """Return the error for a potential that defeats the rough solves."""
    return ProblemError(
        f"no basis can be fitted to the potential near x = {point:.6g}, where float64 cannot resolve it; "
        "shift or rescale the variable, or give a box"
    )


def _survey(profile: Profile, levels: int, reach: float) -> SurveyedWell:
    minima = local_minima(profile)
    width = feature = feature_width(profile, minima[0])
    edges, unit = first_edges(profile, minima, width, levels, reach), profile.kinetic / width**2
    waves = profile.wavenumber(minima[0] - width, minima[0] + width)
    step = min(0.3 / waves, width / 2) if waves else 0.0
    while True:
        heights = profile(points := (edges[1:] + edges[:-1]) / 2)
        grid = FiniteVolumes(edges, np.minimum(heights - heights.min(), 1e40 * unit), profile.kinetic)
        walls = [profile.boundary == "dirichlet"] * 2
        found = grid.levels(max(levels, 4), walls, unit) if width > 1e-100 else None
        if found is None:
            if profile.domain.bounded and profile.terms:  # a bottomless dip has no scale, but its box has
                return replace(_survey(replace(profile, terms=()), levels, reach), profile=profile)
            raise unresolved(minima[0])
        values, vectors = found
        top = heights.min() + values[:levels][-1] + unit / 4
        if not step or (finer := through_troughs(profile, edges, minima[0], step, top)) is None:
            break
        edges = finer

    count, infinite = len(values), np.isinf(profile.ends)
    far = minima[0] + (np.array([-1, 1])[infinite, None] * (reach * width + step * np.arange(2000))).ravel()
    threshold = profile(far).min(initial=math.inf) - heights.min() if step else math.inf

    def escapes(value: float) -> bool:
        return bool(value >= threshold or (infinite & (grid.depths(value)[[0, -1]] < 10)).any())

    confined = bisect_left(values[:levels].tolist(), True, key=escapes)
    if confined:
        # Levels that nearly coincide share the density, so that no well of a double well is lost to rounding.
        is_lowest = values - values[0] <= 0.05 * min(unit, values[-1] - values[0])
        weights = (vectors[:, is_lowest[: vectors.shape[1]]] ** 2).mean(axis=1)
        mean = float(weights @ points)
        width = math.sqrt(weights @ (points - mean) ** 2)
    else:
        mean, weights = minima[0], grid.cells * np.exp(-(((points - minima[0]) / width) ** 2) / 2)
    level = values[max(confined, 1) - 1]
    known = math.inf if confined == min(levels, count) else confined
    density = profile, points, weights / weights.sum(), mean, width
    return SurveyedWell(
        *density, grid.depths(level), grid.potential, level, known, tuple(minima), feature, confined
    )
