"""A separable problem: each distinct 1-D operator is solved once, and the states are products."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from exacttensor.adapt.basis.choose import LARGEST_SIZE, choose_basis, first_size, is_dense, stride
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.basis_error import Tail, estimate_tail
from exacttensor.adapt.loop import Approximation, Estimate, Step, refine
from exacttensor.adapt.policy import SHARE, Policy
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.arithmetic.graded import graded_eigh
from exacttensor.bases.basis import Basis
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.settings import Settings
from exacttensor.eigen.start.product_states import Excitation, lowest_excitations, product_cores
from exacttensor.eigen.sweeps import preconditioners
from exacttensor.eigen.sweeps.davidson import davidson
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.tree_tensor import TreeTensor

FLOAT_TAIL = 1e-22
"""A relative basis error that float64 still tells from its own noise."""

FLOAT_SPAN = 1e15
"""The size of a matrix's entries, relative to its low levels, at which float64 loses sight of them."""

MARGIN = 1e-2
"""A 1-D solve is cheap, so it aims this much lower."""

DENSE_COST, BANDED_COST = 2000, 50
"""Multiplications, times size³, that a solve counts as if its matrix is of dense balls, or of exact bands."""


class Spectrum(NamedTuple):
    """The lowest levels of a 1-D operator in one basis, with one column and one tail for each."""

    basis: Basis
    values: Array
    vectors: Array
    tails: list[Tail]
    remainder: float
    span: float  # the size of the terms that cancel in the lowest level, in units of the well's energy


def spectrum(
    local: LocalOperator, well: Well, basis: Basis, count: int, enough: float, arithmetic: Floating
) -> Spectrum:
    """Return the lowest `count` levels: by LAPACK in float64, then refined until `enough` energy remains."""
    matrix = local.matrix(basis).rounded_in(arithmetic)
    rough = arithmetic.to_float(matrix)
    levels, frame = graded_eigh(rough)
    ground = np.abs(frame[:, 0])
    span = max(ground @ np.abs(rough) @ ground, 1e-6 * levels[-1]) / well.energy
    if arithmetic is not FLOAT64 and span > FLOAT_SPAN:
        levels, frame = map(arithmetic.to_float, arithmetic.eigh(matrix))
    # Levels that float64 can hardly tell from the last are refined along with it.
    block = int(np.searchsorted(levels, levels[:count][-1] + 1e-3 * well.energy, side="right"))
    start = (
        frame[:, :block] if arithmetic is FLOAT64 else arithmetic.qr(arithmetic.array(frame[:, :block]))[0]
    )
    with arithmetic.context():
        found = davidson(
            lambda rows: arithmetic.matmul(rows, matrix),
            start.T,
            preconditioners.spectral(levels, frame, 1e-3 * well.energy),
            arithmetic,
            enough=enough,
            reduction=0,
            iterations=3 + (arithmetic.digits or 0) // 8,
        )
    vectors = found.vectors[:count].T
    tails = [
        estimate_tail(column[:, None], levels, frame, well.energy, stride(basis, well))
        for column in arithmetic.to_float(vectors).T
    ]
    return Spectrum(basis, found.values[:count], vectors, tails, found.remainder, span)


class OneVariable:
    """One 1-D operator, solved in ever larger bases: in float64 for as long as that can tell the error.

    `following` is the size to solve in next, or None once `stop` says why a larger basis would not help.
    """

    def __init__(
        self,
        local: LocalOperator,
        well: Well,
        count: int,
        fixed: Basis | None,
        policy: Policy,
        arithmetic: Floating,
    ) -> None:
        self.local, self.well, self.fixed, self.policy, self.arithmetic = (
            local,
            well,
            fixed,
            policy,
            arithmetic,
        )
        self.size, self.stop = 0, ""
        self.widen(count)

    def widen(self, count: int) -> None:
        """Ask for more levels."""
        self.count, self.error = count, math.inf
        least = first_size(self.well, count, self.policy.depth)
        self.following: int | None = min(max(self.size, least), LARGEST_SIZE)

    def cost(self, size: int | None) -> float:
        """Return the work of a solve at some size. At N digits it was asked for, and does not count."""
        each = DENSE_COST if is_dense(self.found.basis, self.well) else BANDED_COST
        return each * (size or 0) ** 3 * (self.arithmetic is FLOAT64)

    def solve(self, size: int, relative: float) -> None:
        """Solve at one size, and choose the next for an error of `relative` times the well's energy."""
        well, unit, self.size = self.well, self.well.energy, size
        target = max(relative * unit, 1e-300)
        if is_large := size > 150:  # and digits beyond those asked for are no longer cheap
            target = max(target, self.policy.tolerance * MARGIN * unit)
        basis = self.fixed or choose_basis(well, size, self.policy.depth)
        watched = int(max(1, min(self.count, well.confined)))
        on_mesh = getattr(basis.raw, "lead", ())  # which starts near its aim
        first = FLOAT64 if self.error > FLOAT_TAIL * unit and not on_mesh else self.arithmetic
        for arithmetic in dict.fromkeys((first, self.arithmetic)):
            floor = FLOAT_TAIL * unit if arithmetic is FLOAT64 else 0
            found = spectrum(self.local, well, basis, self.count, max(target, floor) / 10, arithmetic)
            tail = max(found.tails[:watched])
            is_slow = is_large and self.error / 100 < tail.error < self.policy.needed * unit / 10
            gain = 10 if tail.error < 1e-3 * unit else 2  # the least for which a large basis grows again
            hopeless = size >= LARGEST_SIZE or (size > 200 and tail.error > self.error / gain)
            blurred = found.span > FLOAT_SPAN * 2.0 ** min(arithmetic.bits - 53, 900)
            # Rounding spoils the state by its square, and no larger basis wins that back.
            spoilt = unit * (min(found.span * 2.0**-arithmetic.bits, 1) / 10) ** 2
            blurred |= arithmetic is self.arithmetic and spoilt > max(tail.error, target)
            done = self.fixed is not None or hopeless or not well.confined or is_slow or blurred
            done |= tail.error <= target * (10 if is_large else 1)
            if not done and tail.error > floor:
                break
        self.stop = "range" if blurred else "size" if hopeless else ""
        self.following = None if done else min(tail.size_for(target, size, stride(basis, well)), LARGEST_SIZE)
        if blurred and self.error < tail.error:
            return
        if hopeless and tail.error > self.error / 2:  # slower than any series that a tail is continued as
            found = found._replace(tails=[Tail(5 * one.error, one.decay) for one in found.tails])
        if arithmetic is not self.arithmetic:
            values, vectors = map(self.arithmetic.array, (found.values, found.vectors))
            found = found._replace(values=values, vectors=vectors)
        self.found, self.error = found, tail.error


class ProductStates(Approximation):
    """The lowest products of 1-D states, at a cost that grows with the number of distinct 1-D operators."""

    def __init__(self, problem: Problem, settings: Settings, policy: Policy, wells: Sequence[Well]) -> None:
        self.problem, self.settings, self.policy, self.unit = problem, settings, policy, policy.scale
        count = min(settings.states, math.ceil(settings.states ** (1 / problem.dimension)) + 1)
        choose = cache(lambda well, size: size and choose_basis(well, size, policy.depth))
        keys = [
            (
                problem.one_dimensional(j),
                problem.domains[j],
                (problem.ends[j], problem.weights[j]),
                choose(well, size),
            )
            for j, (well, size) in enumerate(zip(wells, settings.sizes or [None] * len(wells), strict=True))
        ]
        distinct = {
            key: OneVariable(key[0], well, count, key[3], policy, settings.arithmetic)
            for key, well in dict(zip(keys, wells, strict=True)).items()
        }
        self.distinct, self.variables = list(distinct.values()), [distinct[key] for key in keys]

    def improve(self, target: float) -> Estimate:
        """Solve each operator in its next basis, and for more levels where a product could be missed."""
        states, work, due = self.settings.states, 0.0, self.distinct
        while due:
            for one in due:
                if one.following:
                    one.solve(one.following, target / self.unit / SHARE)
                    work += one.cost(one.size)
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
            is_loose = any(level >= self.variables[j].well.confined for j, level in used)
            stop = "unconfined" if is_loose else max(one.stop for one in self.distinct) or stop
        ground = arithmetic.scalar(problem.constant) + np.array([one.values[0] for one in spectra]).sum()
        losses = [
            ground + sum(spectra[j].values[level] - spectra[j].values[0] for j, level in state)
            for state in excitations
        ]
        cores = product_cores(tree, [one.vectors for one in spectra], excitations, arithmetic)
        function = TreeFunction(TreeTensor(tree, cores, arithmetic), [one.basis for one in spectra])
        errors = _basis_error(spectra, excitations), 0.0, sum(one.remainder for one in spectra)
        return Outcome(function, tuple(map(arithmetic.export, losses)), *errors, history, stop)


def _basis_error(spectra: Sequence[Spectrum], excitations: Sequence[Excitation]) -> float:
    ground = sum(one.tails[0].error for one in spectra)
    return ground + max(sum(spectra[j].tails[level].error for j, level in state) for state in excitations)


def solve_separable(problem: Problem, settings: Settings, policy: Policy, wells: Sequence[Well]) -> Outcome:
    """Return the lowest states of a separable problem."""
    with settings.arithmetic.context():
        states = ProductStates(problem, settings, policy, wells)
        eager = replace(policy, aim=policy.aim * MARGIN)
        return states.outcome(*refine(states, eager, "Refining", settings.progress))
