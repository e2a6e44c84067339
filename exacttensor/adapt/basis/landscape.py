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
from exacttensor.errors import DivergenceError
from exacttensor.formulas.symbols import power_of
from exacttensor.optimize import LBFGS, minimise

_OFFSETS = np.geomspace(1e-6, 16, 100)
_DEVIATIONS = _OFFSETS[10:-8]
"""That a Gaussian state at a minimum may have, relative to the width of the well without coupling."""

_RATIOS = _OFFSETS / _DEVIATIONS[:, None]
_GAUSSIAN_MEANS = _RATIOS * np.exp(-(_RATIOS**2) / 2) * (_RATIOS < 4)
_GAUSSIAN_MEANS /= _GAUSSIAN_MEANS.sum(axis=1, keepdims=True)


class Minimum(NamedTuple):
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

    def energies(self, shifts: Array) -> Array:
        """Return the potential at each row of shifts, and +∞ where it is undefined."""
        positions, total = self.positions(shifts), np.zeros(len(shifts))
        shared = np.zeros((len(shifts), len(self.couplings.means) + 1))
        for factor, (variables, numbers, own) in self.uses.items():
            shared[:, numbers] = values = sampler(factor)(positions[:, variables])
            total += values @ own
        for coefficients, rows in self.couplings.groups:
            total += shared[:, rows].prod(axis=-1) @ coefficients
        return np.where(np.isfinite(total), total / self.unit, np.inf)

    def slopes(self, shifts: Array) -> tuple[Array, Array]:
        """Return the potential at each row of shifts, and its gradients."""
        points = self.positions(shifts) + np.array([0, -1, 1])[:, None, None] * self.steps * self.widths
        samples = [(sampler(factor)(points[..., use[0]]), *use) for factor, use in self.uses.items()]
        means = np.zeros((len(shifts), len(self.couplings.means) + 1))
        for values, _, numbers, _ in samples:
            means[:, numbers] = values[0]
        fields, slopes = self.couplings.fields(means), np.zeros(shifts.shape)
        for (_, below, above), variables, numbers, own in samples:
            slopes[:, variables] += (own + fields[:, numbers]) * (above - below)
        return self.energies(shifts), slopes / (2 * self.steps * self.unit)

    def _sections(self, positions: Array, steps: Array) -> tuple[float, Array]:
        """Return the energy, and its changes (n, d) when one variable at a time takes one of `steps` (n, d)."""
        couplings = self.couplings
        points = np.vstack([positions, np.clip(positions + steps * self.widths, *self.ends)])
        samples = [(sampler(factor)(points[:, use[0]]), *use) for factor, use in self.uses.items()]
        couplings.means[:] = 0
        for values, _, numbers, _ in samples:
            couplings.means[numbers[numbers >= 0]] = values[0, numbers >= 0]
        energy, field = couplings.energy(), np.append(couplings.field(), 0)
        changes = np.zeros(points[1:].shape)
        for values, variables, numbers, own in samples:
            energy += own @ values[0]
            changes[:, variables] += (own + field[numbers]) * (values[1:] - values[0])
        return energy / self.unit, changes / self.unit

    def __call__(self, parameters: list[Array]) -> tuple[float, list[Array]]:
        positions = self.positions(parameters[0])
        energy, (down, up) = self._sections(positions, np.stack([-self.steps, self.steps]))
        slopes = (up - down) / (2 * self.steps)
        slopes[np.where(slopes > 0, positions <= self.bounds[0], positions >= self.bounds[1])] = 0
        return energy, [slopes]

    def minimum(self, shifts: Array) -> Minimum | None:
        """Return a minimum with its Gaussian state, for which the potential never falls again along an axis.

        A point on a plateau that reaches infinity is none.
        """
        energy, changes = self._sections(self.positions(shifts), np.r_[-_OFFSETS, _OFFSETS][:, None])
        rises = np.fmax.accumulate(np.fmin(changes, 1e100).reshape(2, len(_OFFSETS), -1), axis=1).mean(axis=0)
        is_open = np.isinf(self.ends).any(axis=0) & [bool(factors) for factors in self.couplings.factors]
        if (is_open & (rises[-1] < 1e-9 * self.kinetic / self.unit)).any():
            return None
        kinetic = np.outer(1 / (4 * _DEVIATIONS**2), self.kinetic / self.unit)
        costs = _GAUSSIAN_MEANS @ rises + kinetic
        widths = _DEVIATIONS[costs.argmin(axis=0)]
        quantum = (self.kinetic / self.unit / widths**2).min()
        return Minimum(energy, shifts, energy + costs.min(axis=0).sum(), widths, quantum)

    def relaxed(self, start: Array, accuracy: float) -> tuple[float, Array]:
        """Return the energy and the shifts of the minimum below a start, or an infinite energy."""
        last = [start]

        def has_settled(step: int, value: float, parameters: list[Array]) -> bool:
            last.append(parameters[0].copy())
            return step > 2 and bool(np.abs(last[-1] - last[-3]).max() < accuracy)

        try:
            shifts = minimise(self, [start], LBFGS(), 200, callback=has_settled).parameters[0]
        except DivergenceError:
            return np.inf, start
        return self([shifts])[0], self.shifts(self.positions(shifts))
