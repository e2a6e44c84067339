"""The control of a run: step lengths, truncations and bases, each held to its share of the tolerance.

The exact motion keeps distances, or in imaginary time shrinks them, so the errors of the steps add up. Each
stretch is taken in several steps and again in one, and the difference estimates its error.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from exacttensor.adapt.basis.choose import LARGEST_SIZE
from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.errors import InputError
from exacttensor.evolution.axes import AxisFamily, MovingAxis, PacketExtent
from exacttensor.evolution.integrators import Stepped
from exacttensor.evolution.motion import Errors, EvolutionSettings, Position, Reading, exponential
from exacttensor.evolution.projection import StartSurvey, projected
from exacttensor.evolution.space import EvolutionSpace
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.tree_tensor import TreeTensor

STEP_SHARE, RANK_SHARE = 0.4, 0.35
"""Of the tolerance. The bases have the rest, or all of it where steps are exact."""

MOST_OUTPUTS = 16
"""In one stretch."""

MOST_STEPS = 1_000_000
"""A run that would need more than this stops."""

SMOOTH_SIZE = 40
"""In imaginary time, a start that this many functions do not hold is left to smooth itself out."""


class TooSlow(Exception):
    """The steps have become too short to reach the last time."""


class _Point(NamedTuple):
    """A state exp(growth) · cores in the present space, at the end of a step."""

    time: Fraction
    cores: list[Array]
    growth: Scalar


@dataclass
class _Stretch:
    """Some steps in one space, with their errors and all that they saw."""

    points: list[_Point]
    steps: list[Stepped]
    step_error: float = 0.0


class Run:
    """Takes a `position` on through the `times`, and appends a reading for each."""

    def __init__(
        self,
        problem: Problem,
        start: TreeFunction,
        settings: EvolutionSettings,
        times: Sequence[Fraction],
        position: Position | None,
        readings: Sequence[Reading] = (),
    ) -> None:
        self.problem, self.start, self.settings, self.times = problem, start, settings, times
        self.arithmetic: Floating = start.arithmetic  # type: ignore[assignment]
        self.readings, self.rng = list(readings), np.random.default_rng(0)
        self._observables = [(problem.mass @ one).on(start.tree) for one in settings.observables]
        self._hopeless: set[int] = set()
        self._survey = StartSurvey(start, problem.weights)
        self._allowed = self._allowed_tail(0.0)
        families = AxisFamily.of_each(problem, not settings.imaginary and settings.tolerance > 1e-9)
        axes = [self._first_axis(variable, family) for variable, family in enumerate(families)]
        self._losses = [self._survey.loss(variable, axis.basis) for variable, axis in enumerate(axes)]
        # In real time the first bases hold the start, and its integrals need not be taken again.
        self._bra = (
            start if settings.imaginary else projected(start, [axis.basis for axis in axes], problem.weights)
        )
        if position is None or not position.time:
            self._use(axes)
            position = Position(Fraction(0), self._bra, self.arithmetic.real.scalar(0))
        else:
            parts = zip(families, position.state.bases, position.extents, strict=True)
            self._use([MovingAxis(family, basis, PacketExtent(*extent)) for family, basis, extent in parts])
        self.position = position

    def _allowed_tail(self, spent: float) -> float:
        """Return the error that one basis may have: a share of what earlier ones have left."""
        is_exact = self.problem.is_separable or self.problem.dimension == 2
        whole = self.settings.tolerance * (1 if is_exact else 1 - STEP_SHARE - RANK_SHARE)
        return math.sqrt(max(whole**2 - spent**2, whole**2 / 16) / self.problem.dimension) / 2.5

    def _first_axis(self, variable: int, family: AxisFamily) -> MovingAxis:
        """Return the first basis that holds the start, or in imaginary time enough of a rough one."""
        axis = MovingAxis.first(family, (self.start.bases[variable], self._survey.densities[variable]))
        losses = {axis.basis.size: (loss := self._survey.loss(variable, axis.basis))}
        rough = None
        while loss > self._allowed and axis.can_grow:
            size = axis.basis.size
            if self.settings.imaginary:
                rough = rough or (axis if loss < 0.5 else None)
                if rough and size >= SMOOTH_SIZE:
                    return rough
            elif size > LARGEST_SIZE / 5 and loss < 0.1:
                before = next(earlier for earlier in losses if 3 * earlier > size)
                power = math.log(losses[before] / loss) / math.log(max(size / before, 1.1))
                if 0.25 < power < 4 and loss * (size / LARGEST_SIZE) ** power > self.settings.tolerance:
                    self._hopeless.add(variable)  # the loss falls as a power of the size, and too slowly
                    break
            axis = axis.grown(size / 3)
            loss = losses[axis.basis.size] = self._survey.loss(variable, axis.basis)
        if loss > 0.5:
            raise InputError(f"no basis of {axis.basis.size} functions holds the start in x[{variable}]")
        return axis

    def _use(self, axes: list[MovingAxis]) -> None:
        self.axes = axes
        self.space = EvolutionSpace(self.problem, self._bra, self._observables, [axis.basis for axis in axes])
        self._integrator = self.space.integrator(self.settings.imaginary, self.settings.rank, self.rng)

    @property
    def is_done(self) -> bool:
        return len(self.readings) == len(self.times)

    def advance(self) -> None:
        """Go on to the next position at which the bases have been seen to suffice. An error leaves the last."""
        old, imaginary = self.position, self.settings.imaginary
        self._allowed = self._allowed_tail(old.errors.basis)
        while True:
            (first, lost), self._length = self._projected(), old.step or self._first_length()
            if self.times[len(self.readings)] == old.time:
                return self._commit(_Stretch([first], []), [0.0] * len(self.axes))
            stretch = self._stretch(first, old.errors)
            # What the bases miss of a decaying state dies out, so it is judged only where the state is wanted.
            while imaginary and stretch.points[-1].time < self._next_check(old.time):
                more = self._stretch(stretch.points[-1], self._errors(stretch, old.errors))
                earlier = [Stepped([], dropped=step.dropped) for step in stretch.steps]
                stretch = _Stretch(more.points, earlier + more.steps, stretch.step_error + more.step_error)
            tails, decays = self._tails(stretch.steps[-1:] if imaginary else stretch.steps)
            # A basis that was placed anew may have lost a faint part of the state, which its tail cannot show.
            parts = zip(tails, self.space.bases, old.state.bases, strict=True)
            tails = [tail if new == before else max(tail, lost) for tail, new, before in parts]
            excesses = [
                tail / self._allowed * (axis.can_grow and variable not in self._hopeless)
                for variable, (tail, axis) in enumerate(zip(tails, self.axes, strict=True))
            ]
            if max(excesses) <= 1:
                self._commit(stretch, tails)
            self._grow(excesses, decays)
            if max(excesses) <= 1:
                return None

    def _projected(self) -> tuple[_Point, float]:
        """Return the position in the present space, and the share of its norm that this loses."""
        position, imaginary = self.position, self.settings.imaginary
        tensor = self.space.holding(position.state).orthogonalised()
        norm = tensor.scaled_norm()
        unit = tensor / norm
        cores = [*unit.arrays[:-1], self.arithmetic.ldexp(unit.arrays[-1], unit.exponent)]
        point = _Point(position.time, cores, position.growth + (_logarithm(norm) if imaginary else 0))
        if (imaginary and not position.time) or position.state.bases == self.space.bases:
            return point, 0.0
        square = 2 * float(_logarithm(position.state.tensor.scaled_norm() / norm))
        return point, math.sqrt(max(square - 4 * self._noise, 0))

    def _first_length(self) -> float:
        """Return about the time in which the fastest variable passes from one low function to the next."""
        rate = max(axis.energies[:3].max() for axis in self.axes)
        return min(float(self.times[-1]) / 4, 1 / (4 * rate or 1))

    def _next_check(self, time: Fraction) -> Fraction:
        return min(self.times[len(self.readings)], time + self.times[-1] / 8)

    def _errors(self, stretch: _Stretch, errors: Errors) -> Errors:
        dropped = sum(step.dropped for step in stretch.steps)
        return errors._replace(step=errors.step + stretch.step_error, rank=errors.rank + dropped)

    def _stretch(self, first: _Point, errors: Errors) -> _Stretch:
        """Return the longest stretch from a point whose error is within its share of what the run has left."""
        integrator, last = self._integrator, self.times[-1]
        tolerance = self.settings.tolerance
        whole = min((STEP_SHARE + RANK_SHARE) * tolerance, 0.95 * tolerance - errors.basis)
        if whole < tolerance / 10:  # the bases have lost the tolerance, so it is not pursued
            whole = errors.basis / 2
        rate = max((whole - errors.step - errors.rank) / float(last - first.time), whole / 10 / float(last))
        rate /= STEP_SHARE + RANK_SHARE
        while True:
            cuts = self._cuts(first.time)
            span = float(cuts[-1] - first.time)
            # Early steps build up the ranks and smooth a rough start, so each doubling of time has a share.
            allowed = max(rate * span, whole / 50 * span / float(cuts[-1]))
            tolerance = RANK_SHARE * allowed / (100 if integrator.is_exact else 1)
            stretch = _Stretch([], [])
            point = first
            for begin, end in pairwise(cuts):
                step = integrator.step(point.cores, end - begin, tolerance * float(end - begin) / span)
                point = _Point(end, step.cores, point.growth + step.growth)
                stretch.points.append(point)
                stretch.steps.append(step)
            if integrator.is_exact:
                self._length = 2 * max(span, self._length)
                return stretch
            rough = integrator.step(first.cores, cuts[-1] - first.time, tolerance)
            shares = sum((float(end - begin) / span) ** 2 for begin, end in pairwise(cuts))
            stretch.step_error = shares * self._distance(point, rough.cores, first.growth + rough.growth)
            # A fixed rank, or rounding, sets an error that no shorter step improves on.
            allowed = max(STEP_SHARE * allowed, sum(step.dropped for step in stretch.steps), self._noise)
            factor = 0.9 * math.sqrt(allowed / (stretch.step_error or allowed / 9))
            self._length = min(max(factor, 0.25) * span, 2 * self._length)
            if stretch.step_error <= allowed:
                return stretch
            if self._length < float(first.time or last / MOST_STEPS) / MOST_STEPS:
                raise TooSlow

    @property
    def _noise(self) -> float:
        """The rounding error of a step."""
        return 16 * len(self.start.tree) * float(self.arithmetic.real.epsilon)

    def _cuts(self, time: Fraction) -> list[Fraction]:
        """Return the ends of the steps of a stretch: every wanted time within it, and at least one more."""
        ahead = bisect_right(self.times, time)
        stops = self.times[ahead : ahead + MOST_OUTPUTS]
        if self.settings.imaginary:
            stops = [self._next_check(self.position.time)]
        ends = [stop for stop in stops if stop - time <= 1.1 * self._length]
        if not ends:
            gap = stops[0] - time
            ends = [time + Fraction(float(gap) / max(2, math.ceil(gap / self._length)))]
        cuts = [time]
        for end in ends:
            if 3 * (end - cuts[-1]) > 2 * (ends[-1] - time) and not self._integrator.is_exact:
                cuts.append((cuts[-1] + end) / 2)
            cuts.append(end)
        return cuts

    def _tensor(self, cores: Sequence[Array], growth: Scalar = 0) -> TreeTensor:
        tensor = self.start.tensor.with_cores(cores, -self.start.tensor.exponent)
        return tensor * exponential(growth, self.arithmetic.real) if self.settings.imaginary else tensor

    def _distance(self, point: _Point, cores: Sequence[Array], growth: Scalar) -> float:
        if abs(growth - point.growth) > 1:
            return 1.0
        difference = self._tensor(point.cores) - self._tensor(cores, growth - point.growth)
        return math.exp(difference.scaled_norm().log())

    def _tails(self, steps: Sequence[Stepped]) -> tuple[list[float], list[float]]:
        """Let the axes see the states of some steps, and return each one's error and its rate of decay."""
        found = []
        for variable, axis in enumerate(self.axes):
            for step in steps:
                axis = self.axes[variable] = axis.seen(step.densities[variable], not self.settings.imaginary)
            weights = np.max([step.weights[variable] for step in steps], axis=0)
            found.append(axis.tail(weights, float(self.times[-1])))
        return [tail for tail, _ in found], [decay for _, decay in found]

    def _grow(self, excesses: Sequence[float], decays: Sequence[float]) -> None:
        """Enlarge the bases whose errors are over half of their share, before a stretch is lost to them."""
        if max(excesses) > 0.5:
            parts = zip(self.axes, excesses, decays, strict=True)
            self._use(
                [
                    axis.grown(-math.log(10 * excess) / math.log(decay)) if excess > 0.5 else axis
                    for axis, excess, decay in parts
                ]
            )

    def _commit(self, stretch: _Stretch, tails: Sequence[float]) -> None:
        old, bases, last = self.position, self.space.bases, stretch.points[-1]
        errors = self._errors(stretch, old.errors)
        if not old.time and (not self.settings.imaginary or not last.time):
            tails = list(map(max, tails, self._losses))
        # A basis counts with its largest tail; a new one starts a new count.
        counted = old.tails if old.time else (0.0,) * len(bases)
        pairs = zip(counted, bases, old.state.bases, strict=True)
        counted = tuple(tail if new == before else 0.0 for tail, new, before in pairs)
        peaks = tuple(map(max, counted, tails))
        square = (errors.basis**2 if old.time else 0) + sum(np.square(peaks) - np.square(counted))
        rounding = self._noise * len(stretch.steps) + float(self.arithmetic.real.epsilon) * float(
            last.time - old.time
        ) * max(axis.energies.max() for axis in self.axes)
        errors = errors._replace(basis=math.sqrt(square), rounding=errors.rounding + rounding)
        wanted = self.times[len(self.readings) : len(self.readings) + MOST_OUTPUTS]
        readings = [self._reading(point, sum(errors)) for point in stretch.points if point.time in wanted]
        state = TreeFunction(self._tensor(last.cores), bases)
        position = Position(
            last.time, state, last.growth, errors, self._length, old.steps + len(stretch.steps)
        )
        position = replace(position, extents=tuple(axis.extent for axis in self.axes), tails=peaks)
        if not last.time:  # a larger basis must see the start itself
            position = replace(position, state=self._bra, growth=old.growth)
        self.position, self.readings = position, self.readings + readings
        if position.steps > 200 and float(self.times[-1] - last.time) > MOST_STEPS * self._length:
            raise TooSlow

    def _reading(self, point: _Point, error: float) -> Reading:
        tensor = self._tensor(point.cores, point.growth)
        energy, *expectations = self.space.expectations(point.cores)
        state = TreeFunction(tensor, self.space.bases) if self.settings.states else None
        overlap, norm, first = self.space.start.scaled_inner(tensor), tensor.scaled_norm(), self._survey.norm
        if not point.time:  # the start itself is known, however rough
            overlap, norm, state = first * first, first, state and self.start
        lengths = norm * first
        cosine = self.arithmetic.ldexp(overlap.working / lengths.working, overlap.exponent - lengths.exponent)
        values = self.arithmetic.array([cosine, _logarithm(first), _logarithm(norm), energy, *expectations])
        return Reading(values, error, max(tensor.ranks), state)


def _logarithm(value: Scaled) -> Scalar:
    real: Any = value.arithmetic
    return real.log(value.working) + int(value.exponent) * real.log(real.scalar(2))
