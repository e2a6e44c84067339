"""Choosing the mesh of a step potential, so that it proves a gap with few cells.

Lengths are measured in Liouville's coordinate ∫ √(w/p) dx, in which the operator is −d²/ds² + q/w to leading order.
"""

from functools import lru_cache
from math import inf

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array
from exacttensor.arithmetic.rigorous.intervals import at_infinity, hull, range_beside
from exacttensor.certify.check.continuum import limits_at_infinity
from exacttensor.certify.check.singular_end import end_bounds, end_form, liouville_potential
from exacttensor.certify.check.step_potential import Mesh, StepPotential, coefficient_ranges
from exacttensor.certify.check.sturm_liouville import SturmLiouville

_ROUNDS = 120
_SPECK = 2.0**-44  # the shortest cell at a singular end, relative to a wavelength


@lru_cache(maxsize=1024)
def lowest_tail(operator: SturmLiouville) -> tuple[bool, float]:
    """Return whether Liouville's potential bounds the tails better than q/w, and the better bound."""
    limit = limits_at_infinity(operator)[0]
    if limit == inf or (operator.kinetic.is_number and operator.weight == 1):
        return False, limit
    liouville = min(low for low, _ in at_infinity(liouville_potential(operator)[1], operator.domain))
    return liouville > limit, max(liouville, limit)


class Refinement:
    """A mesh that is refined where it matters for the levels up to `level`, which lie about `spread` apart."""

    def __init__(self, operator: SturmLiouville, level: float, spread: float) -> None:
        self.operator, self.level, self.spread = operator, level, spread
        self.by_liouville = lowest_tail(operator)[0]
        start, end = hull(operator.domain.start)[0], hull(operator.domain.end)[1]
        anchor = start if start > -inf else end if end < inf else 0.0
        place = np.array(
            [(start + end) / 2 if operator.domain.bounded else anchor + (1 if end == inf else -1)]
        )
        (kinetic, _), _, (_, weight) = self._ranges(place, place)[..., 0]
        self.wavelength = float(np.sqrt(kinetic / weight / spread)) if kinetic > 0 and weight < inf else 1.0
        if operator.domain.bounded:
            inner = np.linspace(start, end, 17)[1:-1]
        else:
            steps = self.wavelength * 2.0 ** np.arange(-2, 3 if self.by_liouville else 5)
            inner = anchor + np.concatenate([-steps[::-1], [0.0], steps])
        self.nodes = np.concatenate([[start], inner[(inner > start) & (inner < end)], [end]])
        self.ranges = self._ranges(self.nodes[:-1], self.nodes[1:])
        self.mesh = Mesh(self.nodes[1:-1])

    def refine(self, cells: int) -> None:
        """Split the cells that cost most accuracy, until there are about `cells` of them."""
        for _ in range(_ROUNDS):
            with np.errstate(all="ignore"):
                scores = self._scores()
            urgent = np.isinf(scores)
            if len(scores) >= (4 * cells if urgent.any() else cells) or not scores.any():
                return
            chosen = np.flatnonzero(urgent if urgent.any() else scores >= scores.mean() / 2)
            starts, ends = self.nodes[chosen], self.nodes[chosen + 1]
            reach = self.nodes[-2] - self.nodes[1]
            cuts = np.where(
                starts == -inf, ends - reach, np.where(ends == inf, starts + reach, (starts + ends) / 2)
            )
            inside = (starts < cuts) & (cuts < ends)
            if not inside.any():
                return
            chosen, starts, cuts, ends = chosen[inside], starts[inside], cuts[inside], ends[inside]
            first, second = np.split(self._ranges(np.append(starts, cuts), np.append(cuts, ends)), 2, axis=-1)
            self.ranges[..., chosen] = first
            self.ranges = np.insert(self.ranges, chosen + 1, second, axis=-1)
            self.nodes = np.insert(self.nodes, chosen + 1, cuts)
            self.mesh = Mesh(self.nodes[1:-1])

    def lower_bound(self, index: int, least: float, level: float) -> StepPotential | None:
        """Return a witness that level `index` lies above `least`, within twice the best distance to `level`."""
        candidates = (level - (level - least) * np.append(0.875, 2.0 ** -np.arange(1, 16))).tolist()
        mesh, proved, refuted = self.mesh, -1, len(candidates)
        while refuted - proved > 1 and len(mesh.nodes) > 2:
            trial = (proved + refuted) // 2
            count = mesh.at_most(self.operator, candidates[trial])
            proved, refuted = (trial, refuted) if count is not None and count <= index else (proved, trial)
        return StepPotential(mesh, candidates[proved]) if proved >= 0 else None

    def spacing(self, level: float) -> float:
        """Estimate the distance between levels near `level`, from the period of the classical motion."""
        (_, kinetic), (lows, _), (weight, _) = self.ranges
        with np.errstate(all="ignore"):
            times = np.diff(self.nodes) * np.sqrt(weight / kinetic / (level - lows))
        period = float(times[np.isfinite(times)].sum())
        return 2 * np.pi / period if period else self.spread

    def _ranges(self, starts: Array, ends: Array) -> Array:
        """Return the lows and highs of p, q/w and w, with shape (3, 2, cells)."""
        functions = self.operator.kinetic, self.operator.height, self.operator.weight
        found = np.array([coefficient_ranges(function, starts, ends) for function in functions])
        if self.by_liouville and (tails := np.isinf(ends - starts)).any():
            found[1][:, tails] = coefficient_ranges(
                liouville_potential(self.operator)[1], starts[tails], ends[tails]
            )
        return found

    def _scores(self) -> Array:
        """Estimate what each cell takes from a level: the ranges of the coefficients times the mass of a wave."""
        (kinetic, most_kinetic), (lows, highs), (least_weight, weight) = self.ranges
        regular = (kinetic > 0) & (weight < inf)
        lengths = np.diff(self.nodes)
        lengths *= np.sqrt(np.where(regular, weight / kinetic, least_weight / most_kinetic))
        lengths[[0, -1]] = np.where(np.isinf(self.nodes[[0, -1]]), inf, lengths[[0, -1]])
        heights = np.minimum(lows - self.level, 1e12 * self.spread)
        variation = np.where(regular, 2 - kinetic / most_kinetic - least_weight / weight, 1.0)
        errors = np.minimum(
            highs - lows + variation * (abs(heights) + self.spread), abs(heights) + self.spread
        )
        blocked = ~((heights > 0) & (regular | np.isinf(lengths))) & ~(
            regular & (np.sqrt(-heights) * lengths < 2)
        )

        for end, point, side in self.operator.finite_ends():
            cell, scale = -end, abs(self.level) + self.spread
            is_singular = lows[cell] == -inf or not regular[cell]
            if not (is_singular and self.operator.ends[end] in ("dirichlet", "friedrichs")):
                continue
            if (loss := self._loss_at_end(point, side, np.diff(self.nodes)[cell])) is not None:
                heights[cell], errors[cell] = 0.0, scale + loss / lengths[cell] ** 2
                blocked[cell] = loss == inf or lengths[cell] * np.sqrt(scale) > 0.25
            elif range_beside(self.operator.height, point, side, _SPECK)[0] > self.level:
                blocked[cell] = not heights[cell] > 0  # a wall, which is treated like a tail
            else:
                return np.zeros(len(lows))
        if self.by_liouville:  # a longer mesh would only have to follow p and w further
            tails = np.isinf(np.diff(self.nodes))
            blocked[tails], errors[tails] = ~(heights[tails] > self.spread), 0.0
        if blocked.any():
            return np.where(blocked, inf, 0.0)

        allowed, rates = heights <= max(0.0, heights.min()), np.sqrt(abs(heights))
        allowed[[0, -1]] |= "periodic" in self.operator.ends
        decay = np.where(allowed, 0.0, np.fmin(rates * lengths, 50.0))
        distance = np.minimum(_distance(decay, allowed), _distance(decay[::-1], allowed[::-1])[::-1])
        masses = np.where(heights > 0, np.fmin(lengths, 1 / rates), lengths) * np.exp(-2 * distance)
        return np.nan_to_num(errors * masses)

    def _loss_at_end(self, point: sympy.Expr, side: int, length: float) -> float | None:
        """Return what the cell at a singular end loses of r²; None if no cell will do."""
        operator, speck = self.operator, 2.0 ** np.floor(np.log2(self.wavelength)) * _SPECK
        if (limit := end_bounds(operator, point, side, speck)) is None or length < speck:
            return None
        if end_form(operator, point, side, arb(length), self.level) is None:
            return inf
        bounds = end_bounds(operator, point, side, float(np.nextafter(length, inf)))
        assert bounds is not None
        slack = bounds.potential_slack / bounds.kinetic + bounds.kinetic_slack * bounds.kinetic
        return abs(float(limit.discriminant - bounds.discriminant)) + float(slack * length**bounds.step)


def _distance(decay: Array, allowed: Array) -> Array:
    """Return the decay summed from the last allowed cell before each cell to its near end."""
    before = np.cumsum(decay) - decay
    return before - np.maximum.accumulate(np.where(allowed, before, -inf))
