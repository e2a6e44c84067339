"""Sweeps to a tolerance: when to grow a basis, when to move to N digits, and when to stop."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.eigen import starts
from exacttensor.eigen.basis_choice import LARGEST_SIZE, choose_basis, first_size, refitted, stride
from exacttensor.eigen.goal import FLOAT_FLOOR, Goal
from exacttensor.eigen.outcome import Outcome, Step
from exacttensor.eigen.settings import MAX_RANK, Settings
from exacttensor.eigen.sweeps import Effort, Pass, Sweeper
from exacttensor.eigen.tails import Tail, estimate_tail
from exacttensor.eigen.wells import SurveyedWell, Well
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.optimize.progress import progress_bar
from exacttensor.tensors.tree_tensor import TreeTensor

CHEAP = 5e9
"""Multiplications for each variable that count as cheap; a problem counts as having at least 12."""
DIGITS_COST = 60
"""How many float64 multiplications an N-digit one counts as. It is slower still, but was asked for."""
PATIENCE = 12
"""Sweeps without halving the error after which the search has stalled."""
REFITS = 6
RANK_SAFETY = 3
"""The rank error as a multiple of what a pass truncates, which is only the part of the tail that it saw."""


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
        self.spacing = min(well.energy for well in wells)
        self.rng = np.random.default_rng(settings.seed)
        self.allowance = CHEAP * max(problem.dimension, 12)
        self.refits = 0 if bases else REFITS
        self.history: list[Step] = []
        self.best: Outcome | None = None
        self.work = self.last_work = 0.0
        self.bases = list(
            bases
            or (
                choose_basis(w, first_size(w, min(settings.states, 4), goal.depth), goal.depth) for w in wells
            )
        )
        self._rough: Contraction | None = None
        if settings.start is None:
            self._begin()
        else:
            tensor = starts.resumed(settings.start, self.tree, self.bases, FLOAT64)
            self._begin(tensor.output(slice(settings.states)))

    def _begin(self, known: TreeTensor | None = None) -> None:
        """Start from product states, with a few more than wanted so that none of low energy is missed."""
        states = self.settings.states
        rough = self._discretised()
        spare = 0 if states == 1 or self.settings.rank else max(2, states // 3)
        if known is not None and known.outputs == states:
            cores = starts.orthonormal_states(self.tree, known.cores, FLOAT64)
        elif states == 1 and not any(isinstance(well, SurveyedWell) for well in self.wells):
            cores = starts.first_functions(rough)
        else:
            cores = starts.hartree_states(rough, states + spare)
        self.exploring = states > 1
        self.error = self.spacing * len(self.bases)
        self._resume(cores, rough, FLOAT64)

    def _discretised(self) -> Contraction:
        operator = discretise(self.operator, self.bases, FLOAT64)
        self._rough = self._rough.with_matrices(operator.matrices) if self._rough else Contraction(operator)
        return self._rough

    def _resume(self, cores: Sequence[Array], rough: Contraction, arithmetic: Floating) -> None:
        exact = (
            rough if arithmetic is FLOAT64 else Contraction(discretise(self.operator, self.bases, arithmetic))
        )
        self.sweeper = Sweeper(exact, rough, cores, self.settings.rank or MAX_RANK, self.spacing, self.rng)
        self.passes: list[Pass] = []
        self.errors: list[float] = []
        self.phase = "open"

    def _target(self) -> float:
        """Return the error to work towards now."""
        cost = 1 if self.sweeper.arithmetic is FLOAT64 else DIGITS_COST
        cheap = self.work + 4 * cost * self.last_work <= self.allowance
        values = self.sweeper.values[: self.settings.states]
        unit = self.goal.unit(values) if len(values) else self.goal.scale
        return (self.goal.aim if cheap else self.goal.needed) * unit

    def _effort(self, target: float) -> Effort:
        if self.exploring:
            target = max(target, 1e-3 * self.spacing)
        elif self.last_work > self.allowance / 300:  # once sweeps are costly, let ranks grow in stages
            target = max(target, self.error / 100)
        if self.sweeper.arithmetic is not FLOAT64:
            return Effort(
                target / 20, target / 100, self.phase != "fixed", self.phase == "open", False, 1e-8, 2
            )
        return Effort(target / 20, target / 100, self.phase != "fixed", self.phase == "open", self.exploring)

    def step(self) -> str | None:
        """Sweep once and adapt. Return why to stop, which is "" on success, or None to go on."""
        settings, sweeper = self.settings, self.sweeper
        in_float = sweeper.arithmetic is FLOAT64
        floor = FLOAT_FLOOR * self.goal.unit(sweeper.values) if in_float and len(sweeper.values) else 0
        if settings.rank and len(self.history) + 1 == settings.steps and self.phase == "open":
            self.phase = "closing"
        passes = sweeper.sweep(self._effort(max(self._target(), floor)))
        self.passes += passes
        self.last_work = sum(one.work for one in passes)
        self.work += self.last_work * (1 if in_float else DIGITS_COST)

        last = self.passes[-1]
        iteration = _iteration_error(self.passes, self.phase)
        rank = RANK_SAFETY * last.loss
        free_rank = RANK_SAFETY * (last.loss - last.capped * bool(settings.rank))
        if self.phase == "fixed":
            rank = max(rank, self.capped)
        tails = self._tails()
        basis = sum(tail.error for tail in tails)
        self.error = iteration + free_rank + (0 if settings.sizes else basis)
        self.errors.append(self.error)
        self._record(basis, rank, iteration)

        wanted = self._target()
        target = max(wanted, floor)
        if self.exploring:
            if (
                (len(self.passes) >= 2 * len(passes)
                and last.gain < 0.02 * self.spacing)
                or len(self.errors) > 5
            ):
                self.exploring = False
                sweeper.keep(settings.states)
                self.passes = []
            return None
        if not settings.sizes and basis > target / 3 and basis > iteration / 30:
            if self._grow(tails, max(target / 5, self._effort(target).loss, basis * 1e-12)):
                return None
            if basis > self.error / 2:
                return "size"
        if last.capped > target / 20 and not settings.rank:
            return "rank"
        stalled = len(self.errors) > PATIENCE and self.error > min(self.errors[:-PATIENCE]) / 2
        if settings.rank and self.phase != "fixed":
            if self.phase == "closing" and last.capped > target / 20 and last.gain < 4 * last.loss:
                self.phase, self.capped = "fixed", rank
                self.passes = []
            elif self.phase == "open" and (last.capped or self.error < 100 * target):
                self.phase = "closing"
        if (self.error > target and not stalled) or max(self.history[-1].rank, 1) > (
            settings.rank or MAX_RANK + 1000
        ):
            return None
        if in_float and settings.arithmetic is not FLOAT64 and self.error > wanted:
            if self.work + 4 * DIGITS_COST * self.last_work > self.allowance and self._meets_need():
                return ""
            cores = [settings.arithmetic.array(core) for core in sweeper.state()]
            cores = starts.orthonormal_states(self.tree, cores, settings.arithmetic)
            self._resume(cores, sweeper.rough, settings.arithmetic)
            return None
        return "stalled" if self.error > target else ""

    def _meets_need(self) -> bool:
        return self.error <= self.goal.needed * self.goal.unit(self.sweeper.values)

    def _tails(self) -> list[Tail]:
        sweeper = self.sweeper
        return [
            estimate_tail(
                sweeper.amplitudes(variable, self.settings.states),
                sweeper.levels[variable],
                sweeper.arithmetic.to_float(sweeper.frames[variable]),
                well.energy,
                stride(basis, well),
            )
            for variable, (basis, well) in enumerate(zip(self.bases, self.wells, strict=True))
        ]

    def _grow(self, tails: Sequence[Tail], target: float) -> bool:
        """Enlarge the bases whose tails exceed their share of `target`; say whether any could be."""
        sweeper = self.sweeper
        sizes = [
            min(tail.size_for(target / len(tails), basis.size, stride(basis, well)), LARGEST_SIZE)
            for tail, basis, well in zip(tails, self.bases, self.wells, strict=True)
        ]
        grown = [variable for variable, basis in enumerate(self.bases) if sizes[variable] > basis.size]
        better = {}
        for variable in grown:
            basis = self.bases[variable] = self.bases[variable].resized(sizes[variable])
            if self.refits and sweeper.arithmetic is FLOAT64:
                density = sweeper.amplitudes(variable, 1)
                if fit := refitted(self.wells[variable], basis, density, self.goal.depth):
                    better[variable] = fit
        for variable, fit in better.items():
            self.wells[variable], self.bases[variable] = fit
        if better:
            self.refits -= 1
            self._begin()
        elif grown:
            cores = starts.in_sizes(self.tree, sweeper.state(), sizes, sweeper.arithmetic)
            self._resume(cores, self._discretised(), sweeper.arithmetic)
        return bool(grown)

    def _record(self, basis: float, rank: float, iteration: float) -> None:
        """Add a step to the history, and keep the state in case the search ends here."""
        sweeper, states = self.sweeper, self.settings.states
        *cores, root = sweeper.state()
        tensor = TreeTensor(self.tree, [*cores, root[..., :states]], sweeper.arithmetic)
        losses = tuple(sweeper.arithmetic.export(sweeper.values[:states]).tolist())
        self.history.append(
            Step(float(losses[0]), basis + rank + iteration, max(tensor.shape), max(tensor.ranks[:-1]))
        )
        self.best = Outcome(TreeFunction(tensor, self.bases), losses, basis, rank, iteration, ())


def _iteration_error(passes: Sequence[Pass], phase: str) -> float:
    """Continue the last passes' gains as a geometric series. What only makes up for truncation is no gain."""
    last = passes[-1]
    if len(passes) < 2:
        return 3 * last.gain
    before = passes[-2]
    now, then = (max(one.gain - 1.5 * max(one.loss, last.loss), one.gain / 10) for one in (last, before))
    ratio = min(math.sqrt(now / then), 0.97) if then else 0
    return now * ratio / (1 - ratio)


def solve_coupled(
    problem: Problem, settings: Settings, goal: Goal, wells: Sequence[Well], bases: Sequence[Basis] | None
) -> Outcome:
    """Return the lowest states by sweeps. Ctrl-C ends the search with the state of the last whole sweep."""
    arithmetic = settings.arithmetic
    search = Search(problem, settings, goal, wells, bases)
    stop = None
    try:
        with progress_bar("Sweeping", settings.steps, settings.progress) as advance, arithmetic.context():
            while stop is None:
                stop = search.step()
                last = search.history[-1]
                advance(f"{last.loss:.12g}, error about {last.error:.1e}, rank {last.rank}")
                if stop is None and len(search.history) == settings.steps:
                    stop = "steps"
    except KeyboardInterrupt:
        if search.best is None:
            raise
        stop = "interrupted"
    assert search.best is not None
    function = search.best.function
    if function.arithmetic != arithmetic:
        function = function.astype(arithmetic)
    return replace(search.best, function=function, history=tuple(search.history), stop=stop)
