"""A separable problem: each distinct 1-D operator is solved once, and the states are products."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.loop import Estimate, Refinable, Step, refine
from exacttensor.adapt.policy import SHARE, Policy
from exacttensor.eigen.one_variable import MARGIN, SMALL_SIZE, LevelsInBasis, OneVariable
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.settings import SolveSettings
from exacttensor.eigen.spectrum.false_levels import MOST_LEVELS
from exacttensor.eigen.start.product_states import Excitation, lowest_excitations, product_cores
from exacttensor.errors import InputError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.tree_tensor import TreeTensor


class ProductStates(Refinable):
    """The lowest products of 1-D states, at a cost that grows with the number of distinct 1-D operators."""

    def __init__(
        self, problem: Problem, settings: SolveSettings, policy: Policy, wells: Sequence[Well]
    ) -> None:
        self.problem, self.settings, self.policy, self.unit = problem, settings, policy, policy.scale
        count = min(settings.states, math.ceil(settings.states ** (1 / problem.dimension)) + 1)
        keys = [
            (problem.one_dimensional(j), problem.domains[j], problem.ends[j], problem.weights[j], size)
            for j, size in enumerate(settings.sizes or [None] * len(wells))
        ]
        distinct = {
            key: OneVariable(key[0], well, count, key[-1], policy, settings)
            for key, well in dict(zip(keys, wells, strict=True)).items()
        }
        self.distinct, self.variables = list(distinct.values()), [distinct[key] for key in keys]

    def improve(self, target: float) -> Estimate:
        """Solve each operator in its next basis, and for more levels where a product could be missed."""
        states, work, due = self.settings.states, 0.0, self.distinct
        while due:
            work += _solve_together([one for one in due if one.following], target / self.unit / SHARE)
            spectra = [one.found for one in self.variables]
            gaps = [self.settings.arithmetic.settle(one.values - one.values[0]).tolist() for one in spectra]
            excitations = lowest_excitations(gaps, states)
            top = sum(gaps[j][level] for j, level in excitations[-1])
            due = [
                one
                for one, levels in dict(zip(self.variables, gaps, strict=True)).items()
                if (len(excitations) < states or levels[-1] < top) and len(levels) == one.count < states
            ]
            for one in due:
                one.widen(min(states, 2 * one.count))
        if len(excitations) < states:
            raise InputError(f"the bases hold only {len(excitations)} of the {states} states; raise the size")
        self.kept = spectra, excitations
        ground = float(self.problem.constant) + sum(float(one.values[0]) for one in spectra)
        levels = (ground + sum(float(gaps[j][level]) for j, level in state) for state in excitations)
        error, self.unit = _basis_error(spectra, excitations), self.policy.unit(levels)
        return Estimate(
            Step(ground, error, max(one.basis.size for one in spectra), 1),
            error + sum(one.remainder for one in spectra),
            self.unit,
            work=work,
            coming=sum(one.cost(one.following) for one in self.distinct),
            limit=max(one.stop for one in self.distinct) or "stalled",
        )

    def enlarge(self, target: float) -> bool:
        return any(one.following for one in self.distinct)

    def outcome(self, stop: str, history: tuple[Step, ...]) -> Outcome:
        """Return the products of the last whole step."""
        (spectra, excitations), problem = self.kept, self.problem
        arithmetic, tree = self.settings.arithmetic, self.settings.tree_for(problem.dimension)
        if stop not in ("steps", "interrupted"):
            used = [*((j, 0) for j in range(problem.dimension)), *chain(*excitations)]
            is_loose = any(
                self.settings.first + level >= self.variables[j].well.confined for j, level in used
            )
            stop = "unconfined" if is_loose else max(one.stop for one in self.distinct) or stop
        ground = arithmetic.scalar(problem.constant) + np.array([one.values[0] for one in spectra]).sum()
        losses = [
            ground + sum(spectra[j].values[level] - spectra[j].values[0] for j, level in state)
            for state in excitations
        ]
        cores = product_cores(tree, [one.vectors for one in spectra], excitations, arithmetic)
        function = TreeFunction(TreeTensor(tree, cores, arithmetic), [one.basis for one in spectra])
        errors = _basis_error(spectra, excitations), 0.0, sum(one.remainder for one in spectra)
        false = {
            float(ground) + level - float(one.values[0]) for one in spectra for level in one.false.tolist()
        }
        named = sorted(level for level in false if self.settings.sizes and level < float(losses[-1]))
        levels = tuple(map(arithmetic.export, losses))
        return Outcome(function, levels, *errors, history, stop, false_levels=tuple(named[:MOST_LEVELS]))


def _solve_together(due: Sequence[OneVariable], relative: float) -> float:
    """Solve each operator in its next basis, and return the work.

    Of similar operators, one goes ahead through the small sizes, and the others start where it stops.
    """
    families, work = defaultdict(list), 0.0
    for one in due:
        families[one.well.design, one.fixed].append(one)
    for leader, *others in families.values():
        while True:
            work += leader.solve(leader.following, relative)
            if not (others and 0 < leader.following <= SMALL_SIZE):
                break
        work += sum(one.solve(max(one.following, leader.size), relative) for one in others)
    return work


def _basis_error(spectra: Sequence[LevelsInBasis], excitations: Sequence[Excitation]) -> float:
    ground = sum(one.tails[0].error for one in spectra)
    return ground + max(sum(spectra[j].tails[level].error for j, level in state) for state in excitations)


def solve_separable(
    problem: Problem, settings: SolveSettings, policy: Policy, wells: Sequence[Well]
) -> Outcome:
    """Return the lowest states of a separable problem."""
    with settings.arithmetic.context():
        states = ProductStates(problem, settings, policy, wells)
        eager = replace(policy, aim=policy.aim * MARGIN)
        return states.outcome(*refine(states, eager, "Refining", settings.progress))
