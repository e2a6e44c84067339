"""Where the low states of a potential live, from its values alone: its minima, and a mean field along each axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from exacttensor.adapt.basis.finite_volumes import FiniteVolumes, within
from exacttensor.adapt.basis.potential_1d import sampler
from exacttensor.arithmetic import Array
from exacttensor.errors import NonFiniteError, ProblemError, UnboundedError
from exacttensor.operators.problem.problem import Problem

STARTS, FIBRES = 32, 8
"""Descents to the minima; and points of the other variables that a mean field is averaged over."""

FARTHEST = 1e5
"""From the origin. A descent that passes it has found no minimum."""

REACHES = (8, 32, 128, 512, 32)
"""Widths of the well that a mean field is followed for. If its levels are not bound then, a short box will do."""

_STEPS = np.array([0, -4, -1, -0.25, 0.25, 1, 4])


@dataclass(frozen=True, eq=False)
class Marginal:
    """About the logarithm of the states' amplitude along one variable, at ascending points; at most 0.

    `density` has the ground state's share of each point, and `levels` the energies along this variable alone.
    """

    points: Array
    log_amplitudes: Array
    density: Array
    levels: Array
    kinetic: float

    @property
    def mean(self) -> float:
        return float(self.density @ self.points)

    @property
    def width(self) -> float:
        return math.sqrt(self.density @ (self.points - self.mean) ** 2) or 1.0

    def __call__(self, points: Array) -> Array:
        return np.interp(points, self.points, self.log_amplitudes)

    def extent(self, depth: float) -> tuple[float, float]:
        """Return where the amplitude has fallen by exp(−depth), or else the outermost points."""
        first, last = within(-self.log_amplitudes, depth)
        return self.points[first], self.points[last + 1]

    def stretched(self, side: int, factor: float) -> "Marginal":
        """Return the marginal with its tail on one side (0 or 1) so many times as long."""
        offsets = self.points - self.mean
        return replace(self, points=self.mean + offsets * np.where((offsets > 0) == side, factor, 1))


class Survey:
    """`minima` has each variable's marginal for each low minimum, lowest first; `level` is about the lowest."""

    def __init__(self, problem: Problem, states: int, depth: float, rng: np.random.Generator) -> None:
        assert problem.surface is not None
        self.surface, self.part, self.rng = problem.surface, problem.formula_part, rng
        self.limits, self.states, self.depth = problem.surface.limits, states, depth
        self.metastable, self.continuous = problem.metastable, np.ones(problem.dimension, bool)
        self.continuous[list(problem.levels)] = False
        self.minima: list[list[Marginal]] = []
        self.level = ceiling = math.inf
        for point, height in self._descents():
            is_known = (all(m(point[j]) > -1 for j, m in enumerate(known)) for known in self.minima)
            if height < ceiling and not any(is_known):
                marginals, level, rise = self._mean_fields(point)
                self.minima.insert(0 if level < self.level else len(self.minima), marginals)
                self.level, ceiling = min(self.level, level), min(ceiling, level + rise)
                self._require_smoothness(point, height, marginals)
                if len(self.minima) == 1 and not self.metastable:
                    self._require_confinement(point, height + abs(level - height) / 10, marginals)

    def _require_smoothness(self, minimum: Array, height: float, marginals: Sequence[Marginal]) -> None:
        """Refuse a minimum from which the potential makes half its rise in a thirtieth of the states' width."""
        widths = np.array([one.width for one in marginals]) * self.continuous
        points = np.clip(minimum + np.outer([1 / 30, 1], widths / math.sqrt(len(widths))), *self.limits.T)
        near, far = self.potential(points) - height
        if far / 2 < near < np.inf and near > sum(one.kinetic / one.width**2 for one in marginals) / 100:
            raise _pole(minimum)

    def _require_confinement(self, minimum: Array, height: float, marginals: Sequence[Marginal]) -> None:
        """Refuse a potential if descents from a thousand widths away get below `height` without coming near."""
        (low, high), widths = self.limits.T, np.array([one.width for one in marginals])
        is_open = np.isinf(high - low)
        if is_open.any():
            offsets = 1000 * widths * self.rng.standard_normal((STARTS // 4, len(low)))
            offsets = np.where(
                np.isfinite(low), abs(offsets), np.where(np.isfinite(high), -abs(offsets), offsets)
            )
            points, heights = self._descend(
                minimum + offsets * is_open, np.where(is_open, 100 * widths, widths)
            )
            is_low = (heights <= height) & (np.abs((points - minimum) / widths * is_open).max(axis=1) > 300)
            if is_low.sum() > 1:
                raise ProblemError(
                    f"the potential does not confine: at {_shown(points[is_low.argmax()])} it is as low as in its "
                    "wells. Give a box as the domain, or ask for the well near the origin with metastable"
                )

    def potential(self, points: Array) -> Array:
        """Return the whole potential over the weight, and +∞ where it has no value."""
        part = self.part
        with np.errstate(all="ignore"):
            weights = {j: sampler(w)(points[:, j]) for j, w in enumerate(part.weights) if w != 1}
            total = self.surface(points) / math.prod(weights.values())
            for coefficient, factors in part.terms:
                parts = (sampler(factor)(points[:, j]) / weights.get(j, 1) for j, factor in factors)
                total = total + float(coefficient) * math.prod(parts)
        return np.where(np.isnan(total), np.inf, total)

    def _kinetic(self, variable: int, points: Array) -> float:
        """Return the median coefficient of a variable's −∂², over the weight."""
        part, total = self.part, np.zeros(len(points))
        for coefficient, factors in [(1, ((variable, part.one_dimensional(variable)),)), *part.couplings]:
            if variable in dict(factors):
                pairs = ((j, one.kinetic if j == variable else one.potential) for j, one in factors)
                parts = (sampler(function / part.weights[j])(points[:, j]) for j, function in pairs)
                total += float(coefficient) * math.prod(parts)
        return float(np.median(total[np.isfinite(total) & (total > 0)].tolist() or [1.0]))

    def _descents(self) -> list[tuple[Array, float]]:
        """Return local minima and their heights, lowest first, by adaptive steps along one axis at a time."""
        low, high = self.limits.T
        is_bounded, count = np.isfinite(high - low), 1 if self.metastable else STARTS
        scales = np.geomspace(0.1, 10, count)[:, None] * self.rng.standard_normal((count, len(low)))
        scales[0] = 0
        with np.errstate(invalid="ignore"):
            inside = low + (high - low) * np.where(scales == 0, 0.5, self.rng.random(scales.shape))
            beside = np.where(np.isfinite(low), low + np.exp(scales / 4), high - np.exp(scales / 4))
            points = np.where(is_bounded, inside, np.where(np.isfinite(beside), beside, scales))
            steps = np.where(is_bounded, (high - low) / 16, 0.1)
        points, heights = self._descend(np.where(self.continuous, points, points.round()), steps)
        lowest, is_lost = heights.argmin(), np.abs(points).max(axis=1) > FARTHEST
        if heights[lowest] == np.inf:
            raise NonFiniteError(
                f"the potential has no finite value at {_shown(points[0])}, nor anywhere near"
            )
        if is_lost[lowest]:
            raise (ProblemError if heights[lowest] > -FARTHEST else UnboundedError)(
                f"the potential keeps falling towards {_shown(points[lowest])}, so it has no lowest well; "
                "give a box as the domain, or ask for the well near the origin with metastable"
            )
        if heights[lowest] == -np.inf:
            raise _pole(points[lowest])
        return [(points[k], heights[k]) for k in np.argsort(heights) if not is_lost[k]]

    def _descend(self, points: Array, lengths: Array) -> tuple[Array, Array]:
        """Move (n, d) points downhill along one axis at a time, by steps of about `lengths` at first."""
        (low, high), count, steps = self.limits.T, len(points), np.tile(lengths, (len(points), 1))
        heights, moving = self.potential(points), np.arange(count)
        for turn in range(60):
            before = heights.copy()
            for j in np.flatnonzero(self.continuous):
                trials = np.repeat(points[moving, None], len(_STEPS), axis=1)
                wanted = trials[..., j] + steps[moving, j, None] * _STEPS
                trials[..., j] = np.where((wanted > low[j]) & (wanted < high[j]), wanted, trials[..., j])
                values = self.potential(trials[:, 1:].reshape(-1, len(low))).reshape(len(moving), -1)
                values = np.column_stack([heights[moving], values])
                best, rows = values.argmin(axis=1), np.arange(len(moving))
                points[moving], heights[moving] = trials[rows, best], values[rows, best]
                steps[moving, j] *= np.where(best, np.abs(_STEPS[best]), 1 / 8)
            with np.errstate(invalid="ignore"):
                # A step matters while it gains more than a small part of the kinetic energy over its length.
                is_slow = ~(
                    before - heights > 1e-3 * (np.median(heights) - heights.min()) + 1e-6 * abs(heights)
                )
            is_lost = np.abs(points).max(axis=1) > FARTHEST
            if not len(moving := np.flatnonzero(~is_lost & (~is_slow | (turn < 3)))):
                break
        return points, heights

    def _mean_fields(self, minimum: Array) -> tuple[list[Marginal], float, float]:
        """Return the marginals about a minimum, about its level, and how far the wanted ones rise above that."""
        others, rise = minimum[None], 0.0
        for turn in range(2):
            marginals = [self._along(j, others, rise) for j in range(len(minimum))]
            gaps = np.zeros(1)
            for one in marginals:
                gaps = np.sort(np.add.outer(gaps, one.levels - one.levels[0]), axis=None)[: self.states + 1]
            rise = gaps[: self.states][-1]
            if not turn:
                others, bottom = draw(marginals, FIBRES, self.rng), self.potential(minimum[None])[0]
                level = bottom + sum(one.levels[0] - bottom for one in marginals)
        return marginals, level, gaps[-1]

    def _along(self, variable: int, others: Array, rise: float) -> Marginal:
        """Return the marginal of the potential's mean over `others`, for levels up to `rise` above its lowest."""
        (low, high), centre = self.limits[variable], float(others[:, variable].mean())
        if not self.continuous[variable]:
            levels = np.arange(high + 1)
            return Marginal(levels, 0 * levels, 1.0 * (levels == centre), self.potential(others[:1]), 1.0)

        def field(places: Array) -> Array:
            points = np.tile(others, (len(places), 1, 1))
            points[..., variable] = places[:, None]
            return self.potential(points.reshape(-1, len(self.limits))).reshape(len(places), -1).mean(axis=1)

        kinetic = self._kinetic(variable, others)
        width, before = min((high - low) / 8, 1.0), 0.0
        for _ in range(40):  # the distance over which the potential rises by the kinetic energy
            here, *beside = field(
                np.array([centre, *(x for x in (centre - width, centre + width) if low < x < high)])
            )
            factor = 2.0 if (max(beside) - here) * width**2 < kinetic and width < (high - low) / 8 else 0.5
            if factor * before == 1 or width > FARTHEST:
                break
            width, before = width * factor, factor
        ends = [end.kind for end in self.part.ends[variable]]
        for reach in REACHES:
            span = np.arcsinh(np.clip([low - centre, high - centre], -reach * width, reach * width) / width)
            count = math.ceil((span[1] - span[0]) * (10 + self.states ** (1 / len(self.limits)) * 2)) + 10
            edges = np.clip(centre + width * np.sinh(np.linspace(span[0], span[1], count)), low, high)
            heights = field((edges[1:] + edges[:-1]) / 2)
            if self.metastable:
                edges, heights = _within_barriers(edges, heights, centre)
            found = _marginal(edges, heights, kinetic, width, ends, self.states, rise)
            is_open = (found.log_amplitudes[[0, -1]] > -self.depth) & (np.abs(span) >= np.arcsinh(reach))
            if not is_open.any():
                break
        return found


def _within_barriers(edges: Array, heights: Array, centre: float) -> tuple[Array, Array]:
    """Return the cells between the highest points on the two sides of a well."""
    middle = min(max(int(np.searchsorted(edges, centre)), 1), len(heights) - 1)
    first, last = int(heights[:middle].argmax()), middle + int(heights[middle:].argmax())
    return edges[first : last + 2], heights[first : last + 1]


def _marginal(
    edges: Array, heights: Array, kinetic: float, width: float, ends: Sequence[str], states: int, rise: float
) -> Marginal:
    """Return the marginal of a potential on cells, whose well is about so wide."""
    floor, walls = heights.min(), [end in ("dirichlet", "infinite") for end in ends]
    grid = FiniteVolumes(edges, heights - floor, kinetic) if np.isfinite(floor) else None
    if not (grid and (found := grid.levels(states + 1, walls, kinetic / width**2))):
        raise NonFiniteError(
            f"the potential has no finite value near its minimum, at {edges[heights.argmin()]:g}"
        )
    levels, vectors = found
    depths, density = grid.depths(levels[0] + rise), np.convolve(vectors[:, 0] ** 2, [0.5, 0.5])
    return Marginal(edges, -depths * (ends[0] != "periodic"), density, floor + levels, kinetic)


def draw(marginals: Sequence[Marginal], count: int, rng: np.random.Generator) -> Array:
    """Return (count, d) points whose coordinates are evenly spread quantiles of the marginals, in random order."""
    shares = (np.arange(count) + 0.5) / count
    columns = [one.points[np.searchsorted(np.cumsum(one.density), shares)] for one in marginals]
    return rng.permuted(np.column_stack(columns), axis=0)


def _pole(point: Array) -> ProblemError:
    return ProblemError(
        f"the potential has a pole or a very narrow dip at {_shown(point)}, and a fit needs a smooth one; "
        "soften it, or use coordinates in which it splits"
    )


def _shown(point: Array) -> str:
    return f"({', '.join(f'{value:.3g}' for value in point[:6])}{', …' * (len(point) > 6)})"
