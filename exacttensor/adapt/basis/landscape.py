"""A coupled potential as a float64 function of all its variables, with descent to its minima."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.potential_1d import sampler
from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import Array
from exacttensor.errors import DivergenceError
from exacttensor.formulas.symbols import power_of
from exacttensor.optimize import LBFGS, minimise

_STEP = 1e-3
"""Of a width, in a difference quotient."""

_PACKETS = np.geomspace(3e-3, 4, 80)
"""The widths that a Gaussian state at a minimum may have, relative to the well's without coupling."""


class Landscape:
    """The potential as a function of every variable's shift from its well without coupling, in widths."""

    def __init__(self, couplings: Couplings, alone: Sequence[Well]) -> None:
        self.couplings = couplings
        self.origin = np.array([well.mean for well in alone])
        self.widths = np.array([getattr(well, "feature", well.width) for well in alone])
        self.unit = np.array([well.profile.kinetic for well in alone]) / self.widths**2
        self.ends = np.array([well.profile.ends for well in alone]).T
        self.bounds = self.ends + np.outer([2, -2], _STEP * self.widths)
        uses: dict[Any, list[tuple[int, int, float]]] = defaultdict(list)
        for variable, shared in enumerate(couplings.factors):
            numbers, own = {factor: number for number, factor in shared}, couplings.own[variable]
            for factor in {**numbers, **own} if shared else ():
                uses[factor].append((variable, numbers.get(factor, -1), float(own.get(factor, 0))))
        self.uses = {factor: list(map(np.array, zip(*rows, strict=True))) for factor, rows in uses.items()}

    @property
    def is_quadratic(self) -> bool:
        shared = {factor for factors in self.couplings.factors for _, factor in factors}
        in_pairs = all(rows.shape[1] == 2 for _, rows in self.couplings.groups)
        return in_pairs and all(power_of(f) == 1 or (power_of(f) == 2 and f not in shared) for f in self.uses)

    def positions(self, shifts: Array) -> Array:
        return np.clip(self.origin + self.widths * shifts, *self.bounds)

    def smoothed(self) -> "Landscape":
        """Return the landscape of the polynomial terms alone, which has none of the ripples."""
        smooth = copy(self)
        smooth.uses = {factor: use for factor, use in self.uses.items() if power_of(factor) is not None}
        return smooth

    def _sampled(self, positions: Array, steps: Iterable[float] = (-_STEP, _STEP)) -> tuple[float, Array]:
        """Return the energy, and its changes when one variable takes one of the steps."""
        couplings = self.couplings
        points = np.clip(positions + np.outer([0, *steps], self.widths), *self.ends)
        samples = [(sampler(factor)(points[:, use[0]]), *use) for factor, use in self.uses.items()]
        couplings.means[:] = 0
        for values, _, numbers, _ in samples:
            couplings.means[numbers[numbers >= 0]] = values[0, numbers >= 0]
        energy, field, changes = (
            couplings.energy(),
            np.append(couplings.field(), 0),
            np.zeros(points[1:].shape),
        )
        for values, variables, numbers, own in samples:
            energy += own @ values[0]
            changes[:, variables] += (own + field[numbers]) * (values[1:] - values[0])
        return energy / self.unit.max(), changes / self.unit.max()

    def __call__(self, parameters: list[Array]) -> tuple[float, list[Array]]:
        positions = self.positions(parameters[0])
        energy, (down, up) = self._sampled(positions)
        slopes = (up - down) / (2 * _STEP)
        slopes[np.where(slopes > 0, positions <= self.bounds[0], positions >= self.bounds[1])] = 0
        return energy, [slopes]

    def room(self, shifts: Array, levels: int) -> float:
        """Return how far above a minimum its lowest levels may reach, generously."""
        curvatures = self._sampled(self.positions(shifts))[1].sum(axis=0) / _STEP**2
        unit = self.unit / self.unit.max()
        quanta = np.fmax(np.sqrt(unit * curvatures / 2), unit / 2)
        return float(quanta.sum() + (2 + 2 * levels) * max(1, quanta.min()))

    def packet(self, shifts: Array) -> tuple[float, Array]:
        """Return about the energy of the best Gaussian state at a minimum, and its widths.

        The mean potential is taken from the points one width to each side, which is exact for a parabola.
        """
        energy, changes = self._sampled(self.positions(shifts), np.r_[-_PACKETS, _PACKETS])
        rises = np.nan_to_num(changes.reshape(2, len(_PACKETS), -1).mean(axis=0), nan=np.inf)
        costs = np.fmax.accumulate(rises) + np.outer(1 / (4 * _PACKETS**2), self.unit / self.unit.max())
        return energy + costs.min(axis=0).sum(), _PACKETS[costs.argmin(axis=0)]

    def shifts(self, positions: Array) -> Array:
        return (positions - self.origin) / self.widths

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
