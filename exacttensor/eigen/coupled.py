"""Sweeps to a tolerance: when to grow a basis, when to move to N digits, and when to stop."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache

import numpy as np

from exacttensor.adapt.basis.choose import (
    LARGEST_SIZE,
    choose_basis,
    first_size,
    hermite_overlaps,
    is_dense,
    refit,
    stride,
)
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.basis_error import Doubt, Tail, estimate_tail
from exacttensor.adapt.convergence import PATIENCE, RANK_SAFETY, has_stalled, iteration_error
from exacttensor.adapt.loop import SHARE, Pace
from exacttensor.adapt.policy import FLOAT_FLOOR, Goal
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.eigen.outcome import Outcome, Step
from exacttensor.eigen.settings import MAX_RANK, Settings
from exacttensor.eigen.start import states as starts
from exacttensor.eigen.sweeps.local_problem import Effort, Pass, Sweeper
from exacttensor.errors import LimitError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.optimize.progress import progress_bar
from exacttensor.tensors.tree_tensor import TreeTensor

UNCONFINED_SIZE = 200
"""Where growth ends if the mean field binds too few states, since a state in the continuum never converges."""

SEATED_SIZE = 250
"""How far a first basis may grow so as to hold a state in every minimum."""

ESCAPING = 1e-4
"""The weight in the last quarter of such a basis that marks a state as filling it, however large it is."""

CLEAN_DECAY = 0.2
"""A tail that falls this fast from one function to the next is no noise."""

OVERTAKING = 3
"""Estimated errors within which a spare state may yet overtake a wanted one."""

NOISE = 1e-20
"""A relative error below which float64 sweeps that stop gaining have met their rounding."""

CREEPING, STIFFEST = 300, 1e4
"""The stiffness past which a pass gains less than it leaves, however its gains seem to fall; and the most."""


class Phase(Enum):
    """With a fixed rank, directions are added both ways, then only where they are cut again, then no more."""

    OPEN = auto()
    CLOSING = auto()
    FIXED = auto()


class Search:
    """The state of one solve by sweeps. Errors are absolute, and summed over the states."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        goal: Goal,
        wells: Sequence[Well],
        bases: Sequence[Basis] | None,
    ) -> None:
        self.settings, self.goal, self.wells = settings, goal, list(wells)
        self.tree = settings.tree_for(problem.dimension)
        self.operator = problem.operator(self.tree)
        self.energies = [well.energy for well in wells]
        self.spacing, self.stiffness = min(self.energies), 1.0
        self.rng = np.random.default_rng(settings.seed)
        self.pace = Pace(goal, problem.dimension)
        self.largest = LARGEST_SIZE if all(well.confined == math.inf for well in wells) else UNCONFINED_SIZE
        self.refits, self.doubt = bases is None, Doubt()
        self.history: list[Step] = []
        levels = min(settings.states, 4)

        @cache
        def choose(well: Well) -> Basis:
            size = min(first_size(well, levels, goal.depth), self.largest)
            while size < SEATED_SIZE and not starts.seats_fit(choose_basis(well, size, goal.depth), well):
                size = math.ceil(1.3 * size)
            return choose_basis(well, min(size, self.largest), goal.depth)

        self.bases = list(bases or map(choose, wells))
        self.rough = Contraction(discretise(self.operator, self.bases, FLOAT64))
        self.kept: tuple[Sweeper, Outcome] | None = None
        self.error = self.stage = self.total = self.capped = 0.0
        self.is_crowded = False
        self._begin(problem)

    def _begin(self, problem: Problem) -> None:
        """Start from known states, or from products, with a few to spare so that no low state is missed."""
        states = self.settings.states
        start, arithmetic = self.settings.start, self.settings.arithmetic
        if not starts.exceeds_float64(start):
            arithmetic = FLOAT64
        if self.settings.known_states >= states:
            known = starts.resumed(start, self.tree, self.bases, arithmetic).output(slice(states))
            cores = starts.orthonormal_states(self.tree, known.cores, arithmetic)
            self.exploring = False
            self._resume(cores, arithmetic)
        elif states == 1 and all(well.is_harmonic for well in self.wells):
            self.exploring = False
            self._resume(starts.first_functions(self.rough), FLOAT64)
        else:
            cores, self.is_crowded = starts.hartree_states(
                self.rough, self.bases, self.wells, states, self.settings.rank, problem
            )
            self.exploring = cores[-1].shape[-1] > 1
            self._resume(cores, FLOAT64)

    def _resume(self, cores: Sequence[Array], arithmetic: Floating) -> None:
        exact = self.rough
        if arithmetic is not FLOAT64:
            exact = Contraction(discretise(self.operator, self.bases, arithmetic))
        self.sweeper = Sweeper(
            exact, self.rough, cores, self.settings.rank or MAX_RANK, self.spacing, self.rng
        )
        self.passes: list[Pass] = []
        self.errors: list[float] = []
        self.phase = Phase.OPEN

    def _target(self, arithmetic: Floating) -> float:
        """Return the error to work towards, if the next sweeps are in `arithmetic`."""
        unit = self.goal.unit(self.sweeper.values[: self.settings.states])
        return self.pace.target(unit, arithmetic is FLOAT64, self.capped)

    def _reachable(self) -> float:
        """Return the target, as far as the present arithmetic can tell it."""
        if self.sweeper.arithmetic is not FLOAT64:
            return self._target(self.sweeper.arithmetic)
        return max(self._target(FLOAT64), FLOAT_FLOOR * self.goal.unit(self.sweeper.values))

    def _stage(self) -> float:
        """Return the error that the next sweep aims at. Costly sweeps let the ranks grow in stages."""
        if self.exploring:
            return max(self._reachable(), 1e-3 * self.spacing)
        if len(self.sweeper.block) > self.settings.states:  # a rough sweep may do to drop the spare ones
            return max(self._reachable(), min(self.error / 1e4, self.stage))
        return max(self._reachable(), min(self.error / 100, self.stage) if self.pace.is_costly else 0)

    def step(self) -> str | None:
        """Sweep once and adapt. Return why to stop, which is "" on success, or None to go on."""
        settings = self.settings
        if settings.rank and len(self.history) + 1 == settings.steps and self.phase is Phase.OPEN:
            self.phase = Phase.CLOSING
        tails = self._sweep()
        last, target = self.passes[-1], self._reachable()
        if self.exploring:
            if (len(self.errors) > 1 and last.gain < 0.02 * self.spacing) or len(self.errors) > 5:
                self.exploring = False
                self._drop_spares()
            return None
        self._drop_spares()
        unit = self.goal.unit(self.sweeper.values)
        if self.pace.is_hopeless(self.error, unit) and self.error > target and not settings.steps:
            return "work"
        basis = sum(tail.error for tail in tails)
        if basis > self._stage() / 3:
            dense = {one for one, well in zip(self.bases, self.wells, strict=True) if is_dense(one, well)}
            suffices = self.error < min(2 * basis, SHARE * self.goal.needed * unit)
            if suffices and not self.pace.affords(one.size for one in dense):
                return ""
            if self._grow(tails, self._stage() / 10):
                return None
            if basis > max(target, self.error / 2) and self.history[-1].size >= self.largest:
                return "size"
        if last.capped > target and not settings.rank:
            return "rank"
        is_noise = self.sweeper.arithmetic is FLOAT64 and self.error < NOISE * unit
        stalled = has_stalled(self.errors, 2 if is_noise else PATIENCE)
        fits = self.history[-1].rank <= (settings.rank or math.inf)
        # A first sweep from products can find nothing, when H needs several moves to lead out of them.
        has_looked = len(self.history) > 1 or settings.start is not None
        if fits and has_looked and (self.error <= target or stalled):
            return self._finish(tails)
        cut = self._most_capped() if settings.states > 1 else last
        if settings.rank and self.phase is Phase.OPEN and (not fits or cut.capped):
            self.phase = Phase.CLOSING
        elif self.phase is Phase.CLOSING and cut.capped > target / 20 and last.gain < 4 * cut.loss:
            self.phase, self.passes = Phase.FIXED, []
        return None

    def _drop_spares(self) -> None:
        """Keep a spare state only while the error could still take it below the last one wanted.

        It may be of another symmetry or in another well, where no later sweep would find it again.
        """
        states, values = self.settings.states, self.sweeper.values
        gaps = self.sweeper.arithmetic.to_float(values[states:] - values[states - 1])
        self.sweeper.keep(states + (0 if self.settings.rank else int((gaps < OVERTAKING * self.error).sum())))

    def _most_capped(self) -> Pass:
        """Return the pass of the last sweep that lost most to the rank limit."""
        return max(self.passes[-len(self.sweeper.passes) :], key=lambda one: one.capped)

    def _finish(self, tails: Sequence[Tail]) -> str | None:
        """End the search, or carry it on in N digits if float64 fell short."""
        arithmetic = self.settings.arithmetic
        target = self._target(arithmetic)
        if self.error <= target:
            return ""
        if self.sweeper.arithmetic == arithmetic:
            return "stalled"
        if not self.settings.tol and self.error <= 30 * self.goal.nominal * self.goal.unit(
            self.sweeper.values
        ):
            return ""  # near enough to the default that one more digit is not worth N-digit sweeps
        if tails:  # the bases grow first, while a sweep is cheap
            self._grow(tails, target / 10)
        cores = [arithmetic.array(core) for core in self.sweeper.state()]
        self._resume(starts.orthonormal_states(self.tree, cores, arithmetic), arithmetic)
        return None

    def _sweep(self) -> list[Tail]:
        """Sweep, estimate the errors, and keep the state. Return the tails of the bases that may grow."""
        settings, sweeper = self.settings, self.sweeper
        stage = self.stage = self._stage()
        in_float = sweeper.arithmetic is FLOAT64
        slack = 2.5 if self.pace.is_costly else 1  # tighter sweeps save a further one, but need larger ranks
        adding = self.phase is not Phase.FIXED, self.phase is Phase.OPEN
        explores = self.exploring and bool(self.history)  # at first, guesses would oust unrelaxed starts
        effort = Effort(slack * stage / 12, slack * stage / 60 / self.stiffness, *adding, explores)
        passes = sweeper.sweep(effort if in_float else replace(effort, reduction=1e-10))
        self.passes += passes
        self.pace.count(passes, in_float)
        # A state far wider than its mean field has soft modes, whose errors a residual shows so much too small.
        spread = max(sweeper.excitation(j) / energy for j, energy in enumerate(self.energies))
        self.stiffness = min(max(spread**2, 1.0), STIFFEST)

        last, iteration = passes[-1], iteration_error(self.passes, self.stiffness / CREEPING)
        rank = max(RANK_SAFETY * last.loss, self.capped if self.phase is Phase.FIXED else 0)
        if settings.rank and self.phase is not Phase.FIXED:
            self.capped = RANK_SAFETY * last.capped
        if in_float and last.gain < FLOAT_FLOOR * self.goal.unit(sweeper.values):
            iteration = min(iteration, last.gain)  # such gains are rounding noise, and form no series
        total, before = sweeper.values[: settings.states].sum(), self.total
        self.total = total
        if self.phase is Phase.FIXED and self._most_capped().capped:
            # Several states change the ranks that they need as they move, so every sweep truncates again.
            iteration = min(iteration, 3 * abs(float(total - before)))
        elif settings.rank:
            iteration += last.capped
        tails = [] if settings.sizes else self.doubt.applied(self._tails(sweeper, self.bases), total)
        basis = sum(tail.error for tail in tails)
        self.error = iteration + basis + (0 if settings.rank else rank)
        self.errors.append(self.error)

        *cores, root = sweeper.state()
        tensor = TreeTensor(self.tree, [*cores, root[..., : settings.states]], sweeper.arithmetic)
        losses = tuple(sweeper.arithmetic.export(sweeper.values[: settings.states]).tolist())
        self.history.append(
            Step(float(losses[0]), basis + rank + iteration, max(tensor.shape), max(tensor.ranks[:-1]))
        )
        self.kept = sweeper, Outcome(TreeFunction(tensor, self.bases), losses, basis, rank, iteration, ())
        return tails

    def _tails(self, sweeper: Sweeper, bases: Sequence[Basis]) -> list[Tail]:
        return [
            estimate_tail(
                sweeper.amplitudes(variable, len(sweeper.block)),
                sweeper.levels[variable],
                sweeper.arithmetic.to_float(sweeper.frames[variable]),
                well.energy,
                stride(basis, well),
            )
            for variable, (basis, well) in enumerate(zip(bases, self.wells, strict=True))
        ]

    def _grow(self, tails: Sequence[Tail], target: float) -> bool:
        """Enlarge the bases whose tails exceed their share of `target`; say whether any could be."""
        sweeper, arithmetic = self.sweeper, self.sweeper.arithmetic
        cores, before = sweeper.state(), list(self.bases)
        for variable, (tail, old, well) in enumerate(zip(tails, before, self.wells, strict=True)):
            size = min(tail.size_for(target / len(tails), old.size, stride(old, well)), self.largest)
            # A slowly falling tail may be only the noise of a state that has not settled.
            is_settled = tail.error * len(tails) > self.passes[-1].gain * max(
                1 / 3, self.stiffness / CREEPING / 20
            )
            if size <= old.size or not (is_settled or tail.decay < CLEAN_DECAY):
                continue
            leaf, fit = self.tree.leaf[variable], None
            if is_settled and self.refits and well.confined and arithmetic is FLOAT64:
                fit = refit(well, old.resized(size), sweeper.amplitudes(variable, 1), self.goal.depth)
            self.wells[variable], self.bases[variable] = fit or (well, old.resized(size))
            if fit:
                cores[leaf] = hermite_overlaps(self.bases[variable], old) @ cores[leaf]
        if self.bases == before:
            return False
        self.doubt.expect(self.total, sum(tail.error for tail in tails), self.error)
        self.rough = self.rough.with_matrices(discretise(self.operator, self.bases, FLOAT64).matrices)
        cores = starts.in_sizes(self.tree, cores, [basis.size for basis in self.bases], arithmetic)
        if any(new.resized(old.size) != old for new, old in zip(self.bases, before, strict=True)):
            cores = starts.orthonormal_states(self.tree, cores, arithmetic)
        self._resume(cores, arithmetic)
        return True

    def outcome(self, stop: str) -> Outcome:
        """Return the state of the last whole sweep, in the arithmetic asked for."""
        assert self.kept is not None
        (sweeper, outcome), settings = self.kept, self.settings
        function = outcome.function
        if settings.sizes:
            outcome = replace(
                outcome, basis_error=sum(tail.error for tail in self._tails(sweeper, function.bases))
            )
        for variable, well in enumerate(self.wells):
            if well.confined < math.inf and stop in ("", "size", "stalled", "work"):
                amplitudes = sweeper.amplitudes(variable, settings.states)
                outermost = amplitudes[-(len(amplitudes) // 4) :]
                stop = "unconfined" if np.vdot(outermost, outermost) > ESCAPING else stop
        if self.is_crowded and stop in ("", "stalled"):
            stop = "crowded"
        if not settings.rank and function.arithmetic is FLOAT64:
            # Shed the directions that were offered last and found no use, at a cost far below the error.
            highest = max(levels[-1] - levels[0] for levels in sweeper.levels) + self.spacing
            error = outcome.rank_error + outcome.iteration_error + outcome.basis_error * (not settings.sizes)
            if (share := math.sqrt(min(error, self.stage) / (100 * highest * settings.states))) > 1e-14:
                function = TreeFunction(function.tensor.truncate(share), function.bases)
        if function.arithmetic != settings.arithmetic:
            function = function.astype(settings.arithmetic)
        return replace(outcome, function=function, history=tuple(self.history), stop=stop)


def solve_coupled(
    problem: Problem, settings: Settings, goal: Goal, wells: Sequence[Well], bases: Sequence[Basis] | None
) -> Outcome:
    """Return the lowest states by sweeps. Ctrl-C ends the search with the state of the last whole sweep."""
    with (
        progress_bar("Sweeping", settings.steps, settings.progress) as advance,
        settings.arithmetic.context(),
    ):
        search = Search(problem, settings, goal, wells, bases)
        stop = None
        try:
            while stop is None:
                stop = search.step()
                last = search.history[-1]
                advance(f"{last.loss:.12g}, error about {last.error:.1e}, rank {last.rank}")
                if stop is None and len(search.history) == settings.steps:
                    stop = "steps"
        except (KeyboardInterrupt, LimitError) as cause:
            if search.kept is None:
                raise
            stop = "memory" if isinstance(cause, LimitError) else "interrupted"
        return search.outcome(stop)
