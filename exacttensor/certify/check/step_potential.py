"""Rough lower bounds for the levels of −k·d²/dx² + V, by comparison with a step potential below V.

On each cell of a mesh V is replaced by a proved lower bound. If the level μ lies below the lowest Dirichlet
eigenvalue of every cell, the number of levels of the step operator below μ is the number of negative
eigenvalues of a tridiagonal matrix (cyclic when periodic): the form of H − μ on the solutions of (H − μ)u = 0
in each cell. Its pivots are computed in balls. By the min-max principle, H has no more levels below μ.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import inf

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import hull, range_beside, ranges
from exacttensor.bases.interval import Interval
from exacttensor.operators.local import LocalOperator

_BALLS = Balls(40)
_ROUNDS = 120


@dataclass(frozen=True)
class Line:
    """An operator in one variable with its domain and boundary condition."""

    operator: LocalOperator
    domain: Interval
    boundary: str


class Staircase:
    """A step potential below that of `line`, refined where it matters for the levels up to `level`.

    `spread` is a typical distance between levels. Both only steer the mesh, and no proof rests on them.
    """

    def __init__(self, line: Line, level: float, spread: float) -> None:
        self.line, self.level, self.spread = line, level, spread
        self.kinetic = hull(line.operator.kinetic)[0]
        start, end = hull(line.domain.start)[0], hull(line.domain.end)[1]
        if line.domain.bounded:
            inner = np.linspace(start, end, 17)[1:-1]
        else:
            anchor = start if start > -inf else end if end < inf else 0.0
            steps = np.sqrt(self.kinetic / spread) * 2.0 ** np.arange(-2, 5)
            inner = anchor + np.concatenate([-steps[::-1], [0.0], steps])
        self.nodes = np.concatenate([[start], inner[(inner > start) & (inner < end)], [end]])
        self.lows, self.highs = ranges(line.operator.potential, self.nodes[:-1], self.nodes[1:])

    def refine(self, cells: int) -> None:
        """Split the cells that cost most accuracy, until there are about `cells` of them."""
        for _ in range(_ROUNDS):
            scores = self._scores()
            urgent = np.isinf(scores)
            if len(scores) >= (4 * cells if urgent.any() else cells) or not scores.any():
                return
            specks = np.diff(self.nodes) < 1e-13 * np.sqrt(self.kinetic / self.spread)
            if (specks & (self._steps()[1] <= 0)).any():  # a singular end that no halving gets round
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
            halves = ranges(self.line.operator.potential, np.append(starts, cuts), np.append(cuts, ends))
            (self.lows[chosen], later_lows), (self.highs[chosen], later_highs) = (
                np.split(h, 2) for h in halves
            )
            self.nodes = np.insert(self.nodes, chosen + 1, cuts)
            self.lows = np.insert(self.lows, chosen + 1, later_lows)
            self.highs = np.insert(self.highs, chosen + 1, later_highs)

    def lower_bound(self, index: int, least: float) -> float | None:
        """Return a proved lower bound above `least` for level `index`, within twice the best gap to `level`."""
        candidates = self.level - (self.level - least) * np.append(0.875, 2.0 ** -np.arange(1, 16))
        proved, refuted = -1, len(candidates)
        while refuted - proved > 1:
            trial = (proved + refuted) // 2
            count = self.count_below(float(candidates[trial]))
            proved, refuted = (trial, refuted) if count is not None and count <= index else (proved, trial)
        return float(candidates[proved]) if proved >= 0 else None

    def count_below(self, level: float) -> int | None:
        """Return a proved bound on the number of levels below `level`, or None."""
        with _BALLS.context():
            cells = self._cell_forms(level)
            if cells is None:
                return None
            diagonal = [before[0] + after[0] for before, after in pairwise([(0, 0), *cells, (0, 0)])]
            couplings = [cell[1] for cell in cells]
            if self.line.boundary == "periodic":
                pivots = _cyclic_pivots(diagonal, couplings)
            else:
                free = [self.line.boundary == "neumann" and np.isfinite(end) for end in self.nodes[[0, -1]]]
                first, stop = 1 - free[0], len(cells) + free[1]
                pivots = _pivots(diagonal[first:stop], couplings[first : stop - 1])
            negative = sum(pivot < 0 for pivot in pivots)
            return negative if negative + sum(pivot > 0 for pivot in pivots) == len(pivots) else None

    def _cell_forms(self, level: float) -> list[tuple[arb, arb]] | None:
        """Return (a, b) for each cell: the least form with end values s and t is a(s² + t²) − 2bst."""
        domain = self.line.domain
        ends = [_BALLS.scalar(end) if end.is_finite else None for end in (domain.start, domain.end)]
        nodes = [ends[0], *map(arb, self.nodes[1:-1].tolist()), ends[1]]
        lows, shares = self._steps()
        if not (np.isfinite(lows).all() and (shares > 0).all() and len(lows) > 3):
            return None
        kinetic, forms = _BALLS.scalar(self.line.operator.kinetic), []
        lows = np.minimum(lows, level + 1e12 * self.spread)
        for (start, end), low, share in zip(pairwise(nodes), lows.tolist(), shares.tolist(), strict=True):
            height = (arb(low) - level) / kinetic
            form = _cell_form(None if start is None or end is None else end - start, height, share)
            if form is None:
                return None
            forms.append((kinetic * form[0], kinetic * form[1]))
        return forms

    def _steps(self) -> tuple[Array, Array]:
        """Return each cell's constant potential, and a share s such that V ≥ constant − (1 − s)·k/(4t²).

        The share is 1 except in the cell at a singular Dirichlet end, where t is the distance from that end.
        """
        lows, shares = self.lows.copy(), np.ones(len(self.lows))
        for cell, end, side in ((0, self.line.domain.start, 1), (-1, self.line.domain.end, -1)):
            if lows[cell] == -inf and self.line.boundary == "dirichlet" and end.is_finite:
                length = np.nextafter(np.diff(self.nodes)[cell], inf)
                strength = max(0.0, -inverse_square_range(self.line.operator.potential, end, side, length)[0])
                lows[cell], shares[cell] = 0.0, 1 - 4 * strength / self.kinetic * (1 + 1e-12) - 1e-12
        return lows, shares

    def _scores(self) -> Array:
        """Estimate what each cell takes from a level: the range of V times the mass of a wave function."""
        lows, shares = self._steps()
        with np.errstate(all="ignore"):
            lengths = np.diff(self.nodes)
            heights = np.minimum(lows - self.level, 1e12 * self.spread)
            rates = np.sqrt(np.abs(heights) / self.kinetic)
            blocked = (shares <= 0) | (
                (heights <= 0) & ~(rates * lengths < np.where(shares < 1, np.sqrt(shares) / 4, 2))
            )
            if blocked.any():
                return np.where(blocked, inf, 0.0)
            allowed = heights <= max(0.0, heights.min())
            allowed[[0, -1]] |= self.line.boundary == "periodic"
            decay = np.where(allowed, 0.0, np.minimum(rates * lengths, 50.0))
            distance = np.minimum(_distance(decay, allowed), _distance(decay[::-1], allowed[::-1])[::-1])
            errors = np.minimum(self.highs - lows, np.abs(heights) + self.spread)
            errors = np.where(shares < 1, (1 - shares) * self.kinetic / (8 * lengths**2), errors)
            masses = np.where(heights > 0, np.minimum(lengths, 1 / rates), lengths) * np.exp(-2 * distance)
            if self.line.boundary == "dirichlet":
                # At distance t from an end a wave function is like tᵅ, with 2α = 1 + √share.
                depth = np.fmin(self.nodes[1:] - self.nodes[0], self.nodes[-1] - self.nodes[:-1])
                phase = depth * np.sqrt((self.spread + abs(self.level) * (shares.min() < 1)) / self.kinetic)
                masses *= np.fmin(1.0, phase ** (1 + np.sqrt(shares.min())))
                if shares.min() < 0.9:  # a coarse step beside an inverse square would bind a level of its own
                    coarse = (
                        (shares == 1) & (phase < 1) & (16 * errors * depth**2 > shares.min() * self.kinetic)
                    )
                    masses[coarse] = inf
            return errors * masses


def _cell_form(length: arb | None, height: arb, share: float) -> tuple[arb, arb] | None:
    """Return (a, b) for ∫ u′² + height·u² over one cell; None if it has no least value. A tail has no length.

    At a singular end, Hardy's identity ∫ u′² − α(1 − α)·u²/t² = ∫ (u′ − αu/t)² + α·u(length)²/length is used.
    """
    rate = abs(height).sqrt()
    if length is None:
        return (rate, arb(0)) if height >= 0 else None
    if not length > 0:
        return None
    if share < 1:
        room = share + 4 * height.min(arb(0)) * length**2
        return ((1 + room.sqrt()) / (2 * length), arb(0)) if room > 0 else None
    if height == 0:
        return 1 / length, 1 / length
    if not (height > 0 or (height < 0 and rate * length < 3)):
        return None
    odd, even = (rate * length).sinh_cosh() if height > 0 else (rate * length).sin_cos()
    return rate * even / odd, rate / odd


@lru_cache(maxsize=1024)
def inverse_square_range(
    potential: sympy.Expr, point: sympy.Expr, side: int, length: float
) -> tuple[float, float]:
    """Return proved bounds on t²·V(point + side·t) for 0 < t < length."""
    return range_beside(potential, point, side, length, 2)


def _distance(decay: Array, allowed: Array) -> Array:
    """Return the decay summed from the last allowed cell before each cell to its near end."""
    before = np.cumsum(decay) - decay
    return before - np.maximum.accumulate(np.where(allowed, before, -inf))


def _pivots(diagonal: list[arb], couplings: list[arb]) -> list[arb]:
    pivots = diagonal[:1]
    for entry, coupling in zip(diagonal[1:], couplings, strict=True):
        pivots.append(entry - coupling * coupling / pivots[-1])
    return pivots


def _cyclic_pivots(diagonal: list[arb], couplings: list[arb]) -> list[arb]:
    """Eliminate the inner nodes first; the two ends are one node, which borders the tridiagonal matrix."""
    pivots = _pivots(diagonal[1:-1], couplings[1:-1])
    corner, border = diagonal[0] + diagonal[-1], -couplings[0]
    for pivot, coupling in zip(pivots[:-1], couplings[1:-1], strict=True):
        corner, border = corner - border * border / pivot, border * coupling / pivot
    border -= couplings[-1]
    return [*pivots, corner - border * border / pivots[-1]]
