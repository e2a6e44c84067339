"""The lowest states of a coupled problem by sweeps: their error, and the growth of their bases."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from exacttensor.adapt.basis.choose import is_dense, refit, stride
from exacttensor.adapt.basis.projection import overlaps
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.basis_error import Tail, estimate_tail
from exacttensor.adapt.convergence import RANK_SAFETY, Pass, iteration_error
from exacttensor.adapt.loop import Estimate, Refinable, Step, refine
from exacttensor.adapt.policy import Policy
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.settings import MAX_RANK, SolveSettings
from exacttensor.eigen.start import states as starts
from exacttensor.eigen.start.warm import Start, exceeds_float64
from exacttensor.eigen.sweeps.local_problem import Effort, Sweeper
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.tree_tensor import TreeTensor

FLOAT_FLOOR = 1e-27
"""Errors are quadratic in the state's, so a float64 state can have a Rayleigh quotient this good."""

DIGITS_COST = 100
"""How many float64 multiplications an N-digit one counts as. It is slower still, but was asked for."""

INTEGRAL_COST = 20_000
"""Multiplications, times size³, that the dense matrices of the next larger basis count as, proof included."""

ESCAPING = 1e-4
"""The weight in the last quarter of a basis that marks a state as filling it, however large it is."""

CREEPING, STIFFEST = 300, 1e4
"""The stiffness past which a pass gains less than it leaves, however its gains seem to fall; and the most."""


class Phase(Enum):
    """With a fixed rank, directions are added both ways, then only where they are cut again, then no more."""

    OPEN = auto()
    CLOSING = auto()
    FIXED = auto()


class CoupledStates(Refinable):
    """States that share a tree, with a few to spare at first. Errors are absolute, and summed over the states."""

    def __init__(
        self, problem: Problem, settings: SolveSettings, policy: Policy, wells: Sequence[Well], start: Start
    ) -> None:
        self.settings, self.policy, self.wells, self.bases = settings, policy, list(wells), list(start.bases)
        self.tree = settings.tree_for(problem.dimension)
        self.operator = problem.operator(self.tree)
        self.rough = Contraction(discretise(self.operator, self.bases, FLOAT64))
        self.energies = [well.energy for well in wells]
        self.spacing, self.stiffness = min(self.energies), 1.0
        self.rng = np.random.default_rng(settings.seed)
        self.largest = starts.largest_size(wells)
        self.tails: list[Tail] = []
        self.error = self.stage = self.total = self.capped = self.work = 0.0
        self.sweeps, self.is_warm = 0, start.suffices
        arithmetic = settings.arithmetic if start.suffices and exceeds_float64(start.states) else FLOAT64
        cores, self.is_crowded = starts.first_states(problem, self.rough, wells, start, settings, arithmetic)
        self.exploring = not start.suffices and cores[-1].shape[-1] > 1
        self._resume(cores, arithmetic)

    def _resume(self, cores: Sequence[Array], arithmetic: Floating) -> None:
        exact = self.rough
        if arithmetic is not FLOAT64:
            exact = Contraction(discretise(self.operator, self.bases, arithmetic))
        rank = self.settings.rank or MAX_RANK
        self.sweeper = Sweeper(exact, self.rough, cores, rank, self.spacing, self.rng)
        self.passes: list[Pass] = []
        self.phase = Phase.OPEN

    @property
    def _is_costly(self) -> bool:
        return self.work > self.policy.allowance / 30

    @property
    def _floor(self) -> float:
        return FLOAT_FLOOR * self.policy.unit(self.sweeper.values)

    def _stage(self, target: float) -> float:
        """Return the error that the next sweep aims at. Costly sweeps let the ranks grow in stages."""
        if self.sweeper.arithmetic is FLOAT64:
            target = max(target, self._floor)
        if self.exploring:
            return max(target, 1e-3 * self.spacing)
        if len(self.sweeper.block) > self.settings.states:  # a rough sweep may do to drop the spare ones
            return max(target, min(self.error / 1e4, self.stage))
        return max(target, min(self.error / 100, self.stage) if self._is_costly else 0)

    def improve(self, target: float) -> Estimate:
        """Sweep once, estimate the errors, and keep the state."""
        settings, sweeper = self.settings, self.sweeper
        in_float = sweeper.arithmetic is FLOAT64
        passes = self._sweep(target)
        unit = self.policy.unit(sweeper.values[: settings.states])
        outcome = self._assess(FLOAT_FLOOR * unit * in_float)
        self.kept = sweeper, outcome
        ranks, last = (
            max((core.shape[-1] for core in outcome.function.tensor.arrays[:-1]), default=1),
            passes[-1],
        )
        self.was_exploring, fits = self.exploring, ranks <= (settings.rank or math.inf)
        if (self.sweeps > 1 and last.gain < 0.02 * self.spacing) or self.sweeps > 5:
            self.exploring = False
        if not self.exploring:
            self._drop_spares()
        if settings.rank and not self.was_exploring:
            self._close_ranks(fits, target)

        coming, limit = 4 * self.work * (1 if in_float else DIGITS_COST), ""
        if 2 * outcome.basis_error > self.error and self.tails:
            dense = {one for one, well in zip(self.bases, self.wells, strict=True) if is_dense(one, well)}
            if INTEGRAL_COST * sum(one.size**3 for one in dense) > self.policy.allowance:
                coming = math.inf
            if outcome.basis_error > target and max(one.size for one in self.bases) >= self.largest:
                limit = "size"
        if last.capped > target and not settings.rank:
            limit = "rank"
        whole = outcome.basis_error + outcome.rank_error + outcome.iteration_error
        precise_work = 4 * DIGITS_COST * sum(one.least_work for one in passes)
        return Estimate(
            Step(float(outcome.losses[0]), whole, max(one.size for one in self.bases), ranks),
            self.error,
            unit,
            work=self.work * (1 if in_float else DIGITS_COST),
            coming=coming if in_float or coming == math.inf else precise_work,
            fixed=self.capped,
            # A first sweep from products can find nothing, when H needs several moves to lead out of them.
            is_provisional=self.was_exploring or not fits or (self.sweeps == 1 and not self.is_warm),
            limit="" if self.was_exploring else limit,
            resolution=FLOAT_FLOOR * unit * in_float,
            precise_work=None if sweeper.arithmetic == settings.arithmetic else precise_work,
        )

    def _sweep(self, target: float) -> list[Pass]:
        settings, sweeper = self.settings, self.sweeper
        self.sweeps += 1
        if settings.rank and self.sweeps == settings.steps and self.phase is Phase.OPEN:
            self.phase = Phase.CLOSING
        self.stage = self._stage(target)
        # Tighter sweeps save a further one, but need larger ranks.
        loss = self.stage / 12 * (2.5 if self._is_costly else 1)
        # Ranks stop at float64's floor. Local solves go on, since what they leave there widens Temple's bound.
        is_at_floor = sweeper.arithmetic is FLOAT64 and target < self.stage == self._floor
        effort = Effort(
            loss=loss,
            remainder=loss / 5 / self.stiffness * (target / self.stage if is_at_floor else 1),
            outwards=self.phase is not Phase.FIXED,
            inwards=self.phase is Phase.OPEN,
            explore=self.exploring and self.sweeps > 1,  # at first, guesses would oust unrelaxed starts
        )
        passes = sweeper.sweep(effort if sweeper.arithmetic is FLOAT64 else replace(effort, reduction=1e-10))
        self.passes += passes
        self.work = sum(one.work for one in passes)
        # A state far wider than its mean field has soft modes, whose errors a residual shows so much too small.
        spread = max(sweeper.excitation(j) / energy for j, energy in enumerate(self.energies))
        self.stiffness = min(max(spread**2, 1.0), STIFFEST)
        return passes

    def _assess(self, noise: float) -> Outcome:
        """Return the states with their errors, and set the error that counts."""
        settings, sweeper, last = self.settings, self.sweeper, self.passes[-1]
        iteration = iteration_error(self.passes, self.stiffness / CREEPING)
        rank = max(RANK_SAFETY * last.loss, self.capped if self.phase is Phase.FIXED else 0)
        if settings.rank and self.phase is not Phase.FIXED:
            self.capped = RANK_SAFETY * last.capped
        if last.gain < noise:
            iteration = min(iteration, last.gain)  # such gains form no series
        self.total, before = sweeper.values[: settings.states].sum(), self.total
        if self.phase is Phase.FIXED and self._most_capped().capped:
            # Several states change the ranks that they need as they move, so every sweep truncates again.
            iteration = min(iteration, 3 * abs(float(self.total - before)))
        elif settings.rank:
            iteration += last.capped
        if not settings.sizes:
            self.tails = self._tails(sweeper, self.bases)
        basis = sum(tail.error for tail in self.tails)
        self.error = iteration + basis + (0 if settings.rank else rank)
        *cores, root = sweeper.state()
        tensor = TreeTensor(self.tree, [*cores, root[..., : settings.states]], sweeper.arithmetic)
        losses = tuple(sweeper.arithmetic.export(sweeper.values[: settings.states]).tolist())
        return Outcome(TreeFunction(tensor, self.bases), losses, basis, rank, iteration)

    def _close_ranks(self, fits: bool, target: float) -> None:
        cut = self._most_capped() if self.settings.states > 1 else self.passes[-1]
        if self.phase is Phase.OPEN and (not fits or cut.capped):
            self.phase = Phase.CLOSING
        elif self.phase is Phase.CLOSING and cut.capped > target / 20 and self.passes[-1].gain < 4 * cut.loss:
            self.phase, self.passes = Phase.FIXED, []

    def _drop_spares(self) -> None:
        """Keep a spare state only while three times the error could take it below the last one wanted.

        It may be of another symmetry or in another well, where no later sweep would find it again.
        """
        states, values = self.settings.states, self.sweeper.values
        gaps = self.sweeper.arithmetic.to_float(values[states:] - values[states - 1])
        self.sweeper.keep(states + (0 if self.settings.rank else int((gaps < 3 * self.error).sum())))

    def _most_capped(self) -> Pass:
        """Return the pass of the last sweep that lost most to the rank limit."""
        return max(self.passes[-len(self.sweeper.passes) :], key=lambda one: one.capped)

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

    def enlarge(self, target: float) -> bool:
        stage = self._stage(target)
        is_due = not self.was_exploring and sum(tail.error for tail in self.tails) > stage / 3
        return is_due and self._grow(stage / 10)

    def raise_precision(self, target: float) -> None:
        self._grow(target / 10)  # while a sweep is cheap
        arithmetic = self.settings.arithmetic
        cores = [arithmetic.array(core) for core in self.sweeper.state()]
        self._resume(starts.orthonormal_states(self.tree, cores, arithmetic), arithmetic)

    def _grow(self, target: float) -> bool:
        """Enlarge the bases whose tails exceed their share of `target`; say whether any could be."""
        sweeper, arithmetic, depth = self.sweeper, self.sweeper.arithmetic, self.policy.depth
        cores, before, tails = sweeper.state(), list(self.bases), self.tails
        noise = self.passes[-1].gain * max(1 / 3, self.stiffness / CREEPING / 20) if self.passes else 0
        for variable, tail in enumerate(tails):
            old, well = before[variable], self.wells[variable]
            size = min(tail.size_for(target / len(tails), old.size, stride(old, well)), self.largest)
            is_settled = tail.error * len(tails) > noise
            if size <= old.size or tail.may_be_noise(noise / len(tails)):
                continue
            leaf, fit = self.tree.leaf[variable], None
            if is_settled and well.confined and arithmetic is FLOAT64:
                fit = refit(well, old.resized(size), sweeper.amplitudes(variable, 1), depth)
            self.wells[variable], self.bases[variable] = fit or (well, old.resized(size))
            if fit:
                cores[leaf] = overlaps(self.bases[variable], old, fit[0], size + depth) @ cores[leaf]
        if self.bases == before:
            return False
        self.rough = self.rough.with_matrices(discretise(self.operator, self.bases, FLOAT64).matrices)
        cores = starts.in_sizes(self.tree, cores, [basis.size for basis in self.bases], arithmetic)
        if any(new.resized(old.size) != old for new, old in zip(self.bases, before, strict=True)):
            cores = starts.orthonormal_states(self.tree, cores, arithmetic)
        self._resume(cores, arithmetic)
        return True

    def outcome(self, stop: str, history: tuple[Step, ...]) -> Outcome:
        """Return the state of the last whole sweep, in the arithmetic asked for."""
        (sweeper, outcome), settings = self.kept, self.settings
        function = outcome.function
        if settings.sizes:
            tails = self._tails(sweeper, function.bases)
            outcome = replace(outcome, basis_error=sum(tail.error for tail in tails))
        for variable, well in enumerate(self.wells):
            if well.confined < math.inf and stop in ("", "size", "stalled", "work"):
                amplitudes = sweeper.amplitudes(variable, settings.states)
                outermost = amplitudes[-(len(amplitudes) // 4) :]
                stop = "unconfined" if np.vdot(outermost, outermost) > ESCAPING else stop
        if self.is_crowded and stop in ("", "stalled"):
            stop = "crowded"
        if isinstance(function, TreeFunction) and not settings.rank and function.arithmetic is FLOAT64:
            # Shed the directions that were offered last and found no use, at a cost far below the error.
            highest = max(levels[-1] - levels[0] for levels in sweeper.levels) + self.spacing
            error = outcome.rank_error + outcome.iteration_error + outcome.basis_error * (not settings.sizes)
            if (share := math.sqrt(min(error, self.stage) / (100 * highest * settings.states))) > 1e-14:
                function = TreeFunction(function.tensor.truncate(share), function.bases)
        if function.arithmetic != settings.arithmetic:
            function = function.astype(settings.arithmetic)
        return replace(outcome, function=function, history=history, stop=stop)


def solve_coupled(
    problem: Problem, settings: SolveSettings, policy: Policy, wells: Sequence[Well], start: Start
) -> Outcome:
    """Return the lowest states by sweeps. Ctrl-C ends the search with the state of the last whole sweep."""
    with settings.arithmetic.context():
        states = CoupledStates(problem, settings, policy, wells, start)
        return states.outcome(*refine(states, policy, "Sweeping", settings.progress))
