"""Many levels to a tolerance each: the weights of the states, their errors, and the growth of the bases."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from exacttensor.adapt.basis.choose import stride
from exacttensor.adapt.basis.survey import Well, quanta_of
from exacttensor.adapt.basis_error import Tail, estimate_tail
from exacttensor.adapt.loop import Estimate, Refinable, Step, refine
from exacttensor.adapt.policy import Policy
from exacttensor.adapt.variable_order import two_chains
from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.settings import MAX_RANK, SolveSettings
from exacttensor.eigen.spectrum.barrier import Wall
from exacttensor.eigen.spectrum.contraction import ChainContraction, RootOperator
from exacttensor.eigen.spectrum.false_levels import false_levels
from exacttensor.eigen.spectrum.shared_bases import SharedBases
from exacttensor.eigen.start import states as starts
from exacttensor.eigen.start.warm import Start
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.tree_tensor import TreeTensor
from exacttensor.workers import Workers, choose_workers

SPARE_WEIGHT = 0.05
"""Of a state that is kept only so that no level is skipped."""

RATIOS = 0.2, 0.9
"""The least and the largest ratio of the series as which the falls of the levels are continued."""

TASKS = 8
"""Into which the states are cut for an executor."""


class SharedLevels(Refinable):
    """States on shared bases, with some to spare. Errors are absolute, and those of the worst level."""

    def __init__(
        self,
        problem: Problem,
        settings: SolveSettings,
        policy: Policy,
        wells: Sequence[Well],
        start: Start,
        workers: Workers,
    ) -> None:
        self.settings, self.policy, self.wells, self.bases = settings, policy, wells, start.bases
        self.tree = two_chains(problem, wells)
        self.operator = problem.operator(self.tree)
        self.quanta = quanta_of(wells) * settings.metastable
        self.wall = Wall.of(problem, wells, self.quanta)
        self.spacing, self.largest = min(well.energy for well in wells), starts.largest_size(wells)
        self.rng, self.spread = np.random.default_rng(settings.seed), partial(_spread, workers)
        self.error, self.fall, self.unevenness = math.inf, 0.0, 1.0
        self.plain = ChainContraction(discretise(self.operator, self.bases, FLOAT64))
        cores, self.is_crowded = starts.first_states(problem, self.plain, wells, start, settings, FLOAT64)
        self._resume(cores)
        self.weights = np.ones(len(self.shared.values))

    def _resume(self, cores: Sequence[Array], ranks: Sequence[int] | None = None) -> None:
        """Go on from cores in the present bases, with each variable in the levels of its mean field."""
        self.spectra = starts.leaf_spectra(self.plain, cores, self.quanta)
        operator = self.wall.added_to(self.plain.operator)
        frames, cores = [frame for _, frame in self.spectra], list(cores)
        for leaf, frame in zip(self.tree.leaf, frames, strict=True):
            cores[leaf] = frame.T @ cores[leaf]
        framed = replace(operator, matrices=tuple(map(FLOAT64.in_frame, operator.matrices, frames)))
        self.shared = SharedBases(ChainContraction(framed), cores, self.spacing, self.rng, self.spread, ranks)

    def _cores(self) -> list[Array]:
        cores = list(self.shared.engine.cores)
        for leaf, (_, frame) in zip(self.tree.leaf, self.spectra, strict=True):
            cores[leaf] = frame @ cores[leaf]
        return cores

    def improve(self, target: float) -> Estimate:
        """Sweep once, estimate the errors, and keep the states."""
        shared, count, before = self.shared, self.settings.states, self.shared.values
        is_first, aim = self.error == math.inf, max(target, min(self.error, self.spacing) / 300)
        report = shared.sweep(self.weights, aim * count / (4 * self.unevenness))
        unit = self.policy.unit(shared.values[:count])
        # Gains come from residuals, so they go on where the falls of the values are only rounding.
        falls = np.minimum(np.abs(before - shared.values), report.gain / self.weights)
        self.fall, earlier = falls[:count].sum(), self.fall
        if self.fall > report.loss:  # truncation costs a state about in proportion to what the sweeps gain it
            self.unevenness = falls[:count].max() / self.fall * count
        ratio = np.clip(self.fall / earlier if earlier else 1, *RATIOS)
        left = np.maximum(falls - report.loss / count * self.unevenness, falls / 10) * ratio / (1 - ratio)
        left += shared.remainder / count * self.unevenness
        rank = 1.5 * self.unevenness * report.loss / count
        self.tails = [self._tail(variable) for variable in range(self.tree.dimension)]
        basis = sum(tail.error for tail in self.tails)
        self.error = left[:count].max() + rank + basis * (not self.settings.sizes)

        # A spare state matters for as long as its error could take it below the last one wanted.
        is_near = shared.values - 2 * (left + falls) - rank / self.weights <= shared.values[count - 1]
        left = left[:count].max()
        self.noise = math.inf if is_first else max(left, self.fall) + rank
        is_open = bool((is_near & (self.weights < 1)).any())
        values, cores, wall, may_recede = self.wall.removed(shared, self._cores(), count)
        function = TreeFunction(TreeTensor(self.tree, cores), self.bases)
        self.kept = Outcome(function, tuple(values.tolist()), basis, rank, left, barrier_error=wall)
        kept = np.flatnonzero(is_near | (np.arange(len(before)) < count + 2 + count // 10))
        shared.keep(kept)
        self.weights = np.where(is_near[kept], 1, SPARE_WEIGHT)

        size, ranks = max(one.size for one in self.bases), max(function.tensor.ranks[:-1])
        self.recedes = may_recede and self.error < 10 * wall and wall > target / 2
        self.is_futile = self.error < wall / 10 and not self.recedes
        limit = "barrier" if self.is_futile else "rank" if ranks >= MAX_RANK else ""
        if size >= self.largest and basis > max(target, self.error / 2) and not self.settings.sizes:
            limit = "size"
        return Estimate(
            Step(values[0], basis + rank + left + wall, size, ranks),
            self.error + (wall if may_recede else min(wall, target / 2)),
            unit,
            work=report.work,
            coming=4 * report.work,
            is_provisional=is_first or is_open,
            limit="" if is_first else limit,
            resolution=1e-18 * unit,
        )

    def _tail(self, variable: int) -> Tail:
        """Return the basis error of the worst state, as if a few states shared that of all."""
        (levels, frame), well = self.spectra[variable], self.wells[variable]
        amplitudes = frame @ self.shared.amplitudes[self.tree.leaf[variable]]
        return estimate_tail(amplitudes, levels, frame, well.energy, stride(self.bases[variable], well))

    def enlarge(self, target: float) -> bool:
        """Enlarge the bases whose tails exceed their share, and move the wall out if it is in the way."""
        before = sizes = [basis.size for basis in self.bases]
        if not (self.settings.sizes or self.is_futile):
            share = max(target, self.error / 300) / (4 * len(self.tails))
            sizes = [
                basis.size
                if tail.may_be_noise(self.noise / len(self.tails))
                else min(tail.size_for(share, basis.size, stride(basis, well)), self.largest)
                for tail, basis, well in zip(self.tails, self.bases, self.wells, strict=True)
            ]
        if self.recedes:
            self.wall = self.wall.receded()
        elif sizes == before:
            return False
        self.bases = [basis.resized(size) for basis, size in zip(self.bases, sizes, strict=True)]
        self.plain = ChainContraction(discretise(self.operator, self.bases, FLOAT64))
        self._resume(starts.in_sizes(self.tree, self._cores(), sizes, FLOAT64), self.shared.ranks)
        return True


def _spread(workers: Workers, operator: RootOperator, rows: Array) -> Array:
    """Return the operator applied to rows of states, which are independent tasks."""
    if workers.executor is None:
        return operator(rows)
    images = dict(workers.run(operator, dict(enumerate(np.array_split(rows, min(TASKS, len(rows)))))))
    return np.vstack([images[task] for task in range(len(images))])


def solve_shared(
    problem: Problem, settings: SolveSettings, policy: Policy, wells: Sequence[Well], start: Start
) -> Outcome:
    """Return many levels, or those of one well, in float64. Ctrl-C returns the states of the last whole sweep."""
    with choose_workers(None if settings.executor else 1, settings.executor) as workers:
        levels = SharedLevels(problem, settings, policy, wells, start, workers)
        stop, history = refine(levels, policy, "Sweeping", settings.progress)
    is_walled = levels.kept.barrier_error > levels.error
    stop = stop or ("crowded" if levels.is_crowded else "barrier" if is_walled else "")
    outcome = replace(levels.kept, history=history, stop=stop)
    if settings.sizes and levels.wall.radius < math.inf and stop != "interrupted":
        ground, top = outcome.losses[0], outcome.losses[-1] + levels.quanta.max()
        found = false_levels(problem, levels.plain, levels.bases, wells, ground, top)
        outcome = replace(outcome, false_levels=found)
    return outcome
