"""A run as a `Refinable`, which each stretch of time improves, in bases that grow with the state."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from exacttensor.adapt.loop import Estimate, Refinable, Step, refine
from exacttensor.adapt.policy import Policy
from exacttensor.arithmetic import Floating
from exacttensor.errors import LimitError
from exacttensor.evolution.axes import AxisFamily, MovingAxis, PacketExtent
from exacttensor.evolution.integrators import Point
from exacttensor.evolution.position import Errors, EvolutionSettings, Position, Reading, logarithm
from exacttensor.evolution.projection import StartSurvey, projected
from exacttensor.evolution.space import EvolutionSpace, has_exact_steps
from exacttensor.evolution.stepping import BASIS_SHARE, MOST_OUTPUTS, MOST_STEPS, StepControl, TooSlow
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem

INTERRUPTED = "the run was interrupted"
_ENDED = "ended"


class _Tail(NamedTuple):
    """The `error` of one basis, its `excess` factor over what is allowed, and its `decay` for each function."""

    error: float
    excess: float
    decay: float

    def mended(self, axis: MovingAxis) -> MovingAxis:
        """Return the axis, grown to a tenth of its allowance if it has used half, before steps are lost to it."""
        return axis.grown(-math.log(10 * self.excess) / math.log(self.decay)) if self.excess > 0.5 else axis


def _are_small(tails: Sequence[_Tail]) -> bool:
    """Say whether the bases, whose errors are orthogonal, together keep within their allowances."""
    return sum(tail.excess**2 for tail in tails) <= len(tails)


class Run(Refinable):
    """Takes a state on through the `times`, from the start or from a `position`, and appends a reading for each."""

    def __init__(
        self,
        problem: Problem,
        start: TreeFunction,
        settings: EvolutionSettings,
        times: Sequence[Fraction],
        position: Position | None = None,
        readings: Sequence[Reading] = (),
    ) -> None:
        self.problem, self.start, self.settings, self.readings = problem, start, settings, list(readings)
        self.stops, self.tolerance = (
            [t / settings.factor for t in times],
            settings.tolerance / settings.factor,
        )
        self.arithmetic: Floating = start.arithmetic  # type: ignore[assignment]
        self._observables = [(problem.mass @ one).on(start.tree) for one in settings.observables]
        with self.arithmetic.context():
            self._begin(position if position and position.time else None)

    def _begin(self, position: Position | None) -> None:
        problem, start, imaginary = self.problem, self.start, self.settings.imaginary
        allowed = self._allowed_tail(0.0)
        survey = StartSurvey(start, problem.weights, allowed)
        self._log_norm = logarithm(survey.norm, self.arithmetic.real)
        families = AxisFamily.of_each(problem, not imaginary and self.settings.tolerance > 1e-9)
        axes = [survey.first_axis(*pair, imaginary, self.tolerance) for pair in enumerate(families)]
        losses = tuple(survey.loss(variable, axis.basis) for variable, axis in enumerate(axes))
        # In real time the first bases hold the start, and its integrals need not be taken again.
        self._bra = start if imaginary else projected(start, [axis.basis for axis in axes], problem.weights)
        if position:
            parts = zip(axes, position.state.bases, position.extents, strict=True)
            axes = [replace(axis, basis=basis, extent=PacketExtent(*extent)) for axis, basis, extent in parts]
        else:
            tails = (0.0,) * len(axes) if imaginary else losses
            zero, extents = self.arithmetic.real.scalar(0), tuple(axis.extent for axis in axes)
            position = Position(
                Fraction(0), self._bra, zero, Errors(math.hypot(*tails)), 0.0, 0, extents, tails
            )
        # About the time in which the fastest variable passes from one low function to the next.
        scale = min(float(self.stops[-1]), 2 / (max(axis.energies[:3].max() for axis in axes) or 1))
        self.position, self.control = position, StepControl(self.tolerance, self.stops[-1], scale)
        self._use(axes)
        if not self.readings and not self.stops[0]:  # the start itself is known, however rough
            reading = self._reading(self._point, math.hypot(*losses))
            reading.values[:3] = self.arithmetic.array([1, self._log_norm, self._log_norm])
            self.readings.append(reading._replace(state=reading.state and start))

    def finish(self, progress: bool, on_advance: Callable[[], None] = lambda: None) -> str:
        """Run to the last time, with a call after each stretch. Return why it has stopped short, or ""."""
        self._on_advance = on_advance
        if self._is_done:
            return ""
        policy = Policy(self.tolerance, self.tolerance, self.tolerance, 1.0, math.inf)
        stop = refine(
            self, policy, f"Evolving to t = {float(self.settings.factor * self.stops[-1]):g}", progress
        )[0]
        return "" if self._is_done else INTERRUPTED if stop == "interrupted" else stop

    @property
    def _is_done(self) -> bool:
        return len(self.readings) == len(self.stops)

    def improve(self, target: float) -> Estimate:
        try:
            with self.arithmetic.context():
                self.advance()
            limit = _ENDED if self._is_done else ""
        except TooSlow:
            limit = "the steps became too short to reach the last time; loosen `tol`"
        except (LimitError, MemoryError) as cause:
            limit = f"the run outgrew its limits or the memory ({cause}); loosen `tol` or give a `rank`"
        self._on_advance()
        position, factor = self.position, self.settings.factor
        tensor, error = position.state.tensor, factor * sum(position.errors)
        step = Step(float(factor * position.time), error, max(tensor.shape), max(tensor.ranks))
        return Estimate(step, error, 1.0, is_provisional=True, limit=limit)

    def advance(self) -> None:
        """Go on to the next position at which the bases have been seen to suffice. An error leaves the last."""
        while True:
            self.control.length = self.position.step
            points, steps = self._attempt()
            tails = self._tails(points)
            for variable, axis in enumerate(self.axes):
                densities = [point.densities[variable] for point in points]
                self.axes[variable] = axis.seen(densities, not self.settings.imaginary)
            if is_kept := _are_small(tails):
                self._commit(points, steps, [tail.error for tail in tails])
            axes = [tail.mended(axis) for axis, tail in zip(self.axes, tails, strict=True)]
            if axes != self.axes and not self._is_done:
                self._use(axes)
            if is_kept:
                return

    def _attempt(self) -> tuple[list[Point], int]:
        """Return the next points by which to judge the bases, and the number of steps to the last."""
        stretch = partial(self.control.stretch, self.space)
        if not self.settings.imaginary:
            points = stretch(self._point, self.stops, lambda points: _are_small(self._tails(points)))
            return points, len(points)
        # What the bases miss of a decaying state dies out, so they are judged only now and then.
        point, steps = self._point, 0
        stop = min(self.stops[len(self.readings)], point.time + self.stops[-1] / 8)
        while point.time < stop:
            points = stretch(point, [stop], lambda points: True)
            point, steps = points[-1], steps + len(points)
        return [point], steps

    def _allowed_tail(self, spent: float) -> float:
        """Return the error that one basis may have: a share of what earlier ones have left."""
        whole = self.tolerance * (1 if has_exact_steps(self.problem) else BASIS_SHARE)
        return math.sqrt(max(whole**2 - spent**2, whole**2 / 16) / self.problem.dimension) / 2.5

    def _use(self, axes: list[MovingAxis]) -> None:
        """Take the position over to new bases, and note the share of its norm that this loses."""
        old, bases = self.position, [axis.basis for axis in axes]
        self.axes, self._lost = axes, 0.0
        self.space = EvolutionSpace(self.problem, self._bra, self._observables, self.settings, bases)
        self._point = self.space.point(old.state, old.time, old.growth, old.errors)
        if old.time or not self.settings.imaginary:
            before = old.growth + logarithm(old.state.tensor.scaled_norm(), self.arithmetic.real)
            noise = 4 * self.space.noise * (1 + abs(float(before)))
            self._lost = math.sqrt(max(2 * float(before - self._point.growth) - noise, 0))

    def _tails(self, points: Sequence[Point]) -> list[_Tail]:
        """Return what each basis misses of the states on the way to some points."""
        tails, allowed = [], self._allowed_tail(self.position.errors.basis)
        for variable, (axis, before) in enumerate(zip(self.axes, self.position.state.bases, strict=True)):
            weights = np.max([point.weights[variable] for point in points], axis=0)
            error, decay = axis.tail(weights, float(self.stops[-1]))
            # A basis that was placed anew may have lost a faint part of the state, which its tail cannot show.
            error = error if axis.basis == before else max(error, self._lost)
            tails.append(_Tail(error, error / allowed * axis.can_grow, decay))
        return tails

    def _commit(self, points: Sequence[Point], steps: int, tails: Sequence[float]) -> None:
        old, space, last = self.position, self.space, points[-1]
        # A basis counts with its largest tail; a new one starts a new count.
        parts = zip(old.tails, space.bases, old.state.bases, strict=True)
        counted = [tail if new == before else 0.0 for tail, new, before in parts]
        peaks = tuple(map(max, counted, tails))
        basis = math.sqrt(old.errors.basis**2 + sum(np.square(peaks) - np.square(counted)))
        phase = float(last.time - old.time) * max(axis.energies[-1] for axis in self.axes)
        rounding = old.errors.rounding + space.noise * steps + float(self.arithmetic.real.epsilon) * phase
        last.errors = errors = last.errors._replace(basis=basis, rounding=rounding)
        wanted = self.stops[len(self.readings) : len(self.readings) + MOST_OUTPUTS]
        readings = [self._reading(point, sum(errors)) for point in points if point.time in wanted]
        state = TreeFunction(space.tensor(last, last.growth), space.bases)
        length, extents = self.control.length, tuple(axis.extent for axis in self.axes)
        position = Position(last.time, state, last.growth, errors, length, old.steps + steps, extents, peaks)
        self.position, self.readings, self._point = position, self.readings + readings, last
        if position.steps > 200 and float(self.stops[-1] - last.time) > MOST_STEPS * length:
            raise TooSlow

    def _reading(self, point: Point, error: float) -> Reading:
        values = self.arithmetic.array(self.space.measured(point, self._log_norm))
        state = TreeFunction(self.space.tensor(point), self.space.bases) if self.settings.states else None
        return Reading(
            values, self.settings.factor * error, max(core.shape[-1] for core in point.cores), state
        )
