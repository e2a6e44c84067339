"""A coupled potential as a float64 function of all its variables, with descent to its minima."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.potential_1d import sampler
from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import Array
from exacttensor.formulas.symbols import power_of

MEMORY, MOST_STEPS = 5, 200
"""Of a descent."""

_OFFSETS = np.geomspace(1e-6, 16, 100)
_DEVIATIONS = _OFFSETS[10:-8]
"""That a Gaussian state at a minimum may have, relative to the width of the well without coupling."""

_RATIOS = _OFFSETS / _DEVIATIONS[:, None]
_GAUSSIAN_MEANS = _RATIOS * np.exp(-(_RATIOS**2) / 2) * (_RATIOS < 4)
_GAUSSIAN_MEANS /= _GAUSSIAN_MEANS.sum(axis=1, keepdims=True)


class LocalMinimum(NamedTuple):
    """A local minimum, and the `level` and deviations of the best Gaussian state there, in a landscape's units.

    `quantum` is about the lowest excitation energy of that state.
    """

    energy: float
    shifts: Array
    level: float
    widths: Array
    quantum: float


class Landscape:
    """The potential as a function of every variable's shift from its well without coupling.

    Shifts are in units of that well's width, and energies in units of the largest kinetic energy over a width.
    Variables that nothing couples are left out, unless `alone_too`.
    """

    def __init__(self, couplings: Couplings, alone: Sequence[Well], alone_too: bool = False) -> None:
        self.couplings = couplings
        self.origin = np.array([well.mean for well in alone])
        self.widths = np.array([getattr(well, "feature", well.width) for well in alone])
        self.kinetic = np.array([well.profile.kinetic for well in alone]) / self.widths**2
        self.unit = self.kinetic.max()
        narrowest = [min((one.width for one in well.profile.features), default=np.inf) for well in alone]
        self.steps = np.clip(narrowest / self.widths / 30, 1e-8, 1e-3)  # of difference quotients
        self.ends = np.array([well.profile.ends for well in alone]).T
        self.bounds = self.ends + np.outer([2, -2], self.steps * self.widths)
        uses: dict[sympy.Expr, list[tuple[int, int, float]]] = defaultdict(list)
        for variable, shared in enumerate(couplings.factors):
            numbers, own = {factor: number for number, factor in shared}, couplings.own[variable]
            for factor in {**numbers, **own} if shared or alone_too else ():
                uses[factor].append((variable, numbers.get(factor, -1), float(own.get(factor, 0))))
        self.uses = {factor: list(map(np.array, zip(*rows, strict=True))) for factor, rows in uses.items()}

    @property
    def is_quadratic(self) -> bool:
        shared = {factor for factors in self.couplings.factors for _, factor in factors}
        in_pairs = all(rows.shape[1] == 2 for _, rows in self.couplings.groups)
        return in_pairs and all(power_of(f) == 1 or (power_of(f) == 2 and f not in shared) for f in self.uses)

    def positions(self, shifts: Array) -> Array:
        return np.clip(self.origin + self.widths * shifts, *self.bounds)

    def shifts(self, positions: Array) -> Array:
        return (positions - self.origin) / self.widths

    def _sections(self, shifts: Array, steps: Array) -> tuple[Array, Array]:
        """Return the potential at (n, d) shifts, and its changes (m, n, d) when one variable takes one of m steps.

        The potential is +∞ where it is undefined.
        """
        positions = self.positions(shifts)
        points = np.concatenate([[positions], np.clip(positions + steps[:, None] * self.widths, *self.ends)])
        samples = [(sampler(factor)(points[..., use[0]]), *use) for factor, use in self.uses.items()]
        # The last column takes the factors that no coupling holds, and its field is zero.
        shared, total = np.zeros((len(shifts), len(self.couplings.means) + 1)), np.zeros(len(shifts))
        for values, _, numbers, own in samples:
            shared[:, numbers] = values[0]
            total += values[0] @ own
        total += self.couplings.energies(shared)
        changes = np.zeros(points[1:].shape)
        if len(steps):
            fields = self.couplings.fields(shared)
            for values, variables, numbers, own in samples:
                changes[..., variables] += (own + fields[:, numbers]) * (values[1:] - values[0])
        return np.where(np.isfinite(total), total / self.unit, np.inf), changes / self.unit

    def energies(self, shifts: Array) -> Array:
        """Return the potential at each row of shifts."""
        return self._sections(shifts, shifts[:0])[0]

    def slopes(self, shifts: Array) -> tuple[Array, Array]:
        """Return the potential at each row of shifts, and its gradients, less what leads out of the domain."""
        energies, (down, up) = self._sections(shifts, np.stack([-self.steps, self.steps]))
        slopes, positions = np.nan_to_num((up - down) / (2 * self.steps)), self.positions(shifts)
        slopes[np.where(slopes > 0, positions <= self.bounds[0], positions >= self.bounds[1])] = 0
        return energies, slopes

    def minimum(self, shifts: Array) -> LocalMinimum | None:
        """Return a minimum with its Gaussian state, for which the potential never falls again along an axis.

        A point on a plateau that reaches infinity is none.
        """
        (energy,), changes = self._sections(shifts[None], np.r_[-_OFFSETS, _OFFSETS][:, None])
        rises = np.fmax.accumulate(np.fmin(changes, 1e100).reshape(2, len(_OFFSETS), -1), axis=1).mean(axis=0)
        is_open = np.isinf(self.ends).any(axis=0) & [bool(factors) for factors in self.couplings.factors]
        if (is_open & (rises[-1] < 1e-9 * self.kinetic / self.unit)).any():
            return None
        kinetic = np.outer(1 / (4 * _DEVIATIONS**2), self.kinetic / self.unit)
        costs = _GAUSSIAN_MEANS @ rises + kinetic
        widths = _DEVIATIONS[costs.argmin(axis=0)]
        quantum = (self.kinetic / self.unit / widths**2).min()
        return LocalMinimum(energy, shifts, energy + costs.min(axis=0).sum(), widths, quantum)

    def relaxed(self, starts: Array, accuracy: float) -> tuple[Array, Array]:
        """Return the energies and the shifts of the minima below (n, d) starts, to within about `accuracy`.

        All descend together by L-BFGS, with one trial point each a round: a step that fails is shortened.
        """
        limits = self.shifts(self.bounds)
        shifts = np.clip(starts, *limits)
        energies, slopes = self.slopes(shifts)
        moves, bends = np.zeros((2, MEMORY, *shifts.shape))
        scales, shares = 1 / np.abs(slopes).max(axis=1), np.ones(len(shifts))
        lengths = np.full(len(shifts), np.inf)
        rows = np.flatnonzero(np.isfinite(energies * scales))
        for _ in range(MOST_STEPS):
            if not len(rows):
                break
            steps = _quasi_newton(slopes[rows], moves[:, rows], bends[:, rows], scales[rows])
            steps = np.clip(shifts[rows] + shares[rows, None] * steps, *limits) - shifts[rows]
            trial, gradients = self.slopes(shifts[rows] + steps)
            length, is_lower = np.abs(steps).max(axis=1), trial < energies[rows]
            is_flat = ~(np.abs(_dots(steps, slopes[rows])) > 1e-14 * np.abs(energies[rows]))
            bend = gradients - slopes[rows]
            is_convex = is_lower & (_dots(steps, bend) > 0)
            convex, lower = rows[is_convex], rows[is_lower]
            moves[:, convex] = np.concatenate([[steps[is_convex]], moves[:-1, convex]])
            bends[:, convex] = np.concatenate([[bend[is_convex]], bends[:-1, convex]])
            scales[convex] = (_dots(steps, bend) / _dots(bend, bend))[is_convex]
            shares[rows] = np.where(is_convex, 1, shares[rows] * np.where(is_lower, 4, 1 / 4))
            has_settled = is_convex & (length + lengths[rows] < accuracy)
            shifts[lower] += steps[is_lower]
            energies[lower], slopes[lower], lengths[lower] = (
                one[is_lower] for one in (trial, gradients, length)
            )
            rows = rows[~(has_settled | is_flat | (length < self.steps.min() * accuracy))]
        return energies, shifts


def _dots(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=-1)


def _quasi_newton(slopes: Array, moves: Array, bends: Array, scales: Array) -> Array:
    """Return the step of L-BFGS for each row, from its last moves and changes of slope, which may be zero."""
    products = _dots(moves, bends)
    inverses = np.where(products > 0, 1 / products, 0)
    steps, weights = -slopes, np.zeros(products.shape)
    for k in range(len(moves)):
        weights[k] = inverses[k] * _dots(moves[k], steps)
        steps -= weights[k, :, None] * bends[k]
    steps *= scales[:, None]
    for k in reversed(range(len(moves))):
        steps += (weights[k] - inverses[k] * _dots(bends[k], steps))[:, None] * moves[k]
    return steps
