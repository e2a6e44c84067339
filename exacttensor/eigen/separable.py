"""A separable problem: each distinct 1-D operator is solved once, and the states are products."""

import math
from collections.abc import Sequence
from itertools import chain
from itertools import count as counting
from typing import NamedTuple

import numpy as np

from exacttensor.adapt.basis.choose import LARGEST_SIZE, choose_basis, first_size, is_dense, stride
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.basis_error import Tail, estimate_tail
from exacttensor.adapt.loop import SHARE
from exacttensor.adapt.policy import Goal
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.arithmetic.graded import graded_eigh
from exacttensor.bases.basis import Basis
from exacttensor.eigen.outcome import Outcome, Step
from exacttensor.eigen.settings import Settings
from exacttensor.eigen.start.product_states import Excitation, lowest_excitations, product_cores
from exacttensor.eigen.sweeps import preconditioners
from exacttensor.eigen.sweeps.davidson import davidson
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.optimize.progress import progress_bar
from exacttensor.tensors.tree_tensor import TreeTensor

FLOAT_TAIL = 1e-22
"""A relative basis error that float64 still tells from its own noise."""

FLOAT_SPAN = 1e15
"""The size of a matrix's entries, relative to its low levels, at which float64 loses sight of them."""

COSTLY_SIZE = 500
"""A basis with dense matrices grows past it only as far as the tolerance needs."""

MARGIN = 1e-2
"""A 1-D solve is cheap, so it aims this much lower."""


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
    matrix = local.matrix(basis).rounded(arithmetic)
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


class Ladder:
    """One 1-D operator, solved in ever larger bases: in float64 for as long as that can tell the error.

    `constant` is what its levels lack of the problem's, if no other operator adds to them.
    """

    def __init__(
        self,
        local: LocalOperator,
        well: Well,
        count: int,
        fixed: Basis | None,
        goal: Goal,
        arithmetic: Floating,
        constant: float | None,
    ) -> None:
        self.local, self.well, self.count, self.fixed = local, well, count, fixed
        self.goal, self.arithmetic, self.constant = goal, arithmetic, constant
        self.size = min(first_size(well, count, goal.depth), LARGEST_SIZE)
        self.error = math.inf
        self.done = False

    def climb(self) -> None:
        """Solve at the present size, and choose the next."""
        goal, well = self.goal, self.well
        unit = well.energy
        target = max(goal.aim * MARGIN * unit, 1e-300)
        if is_large := self.size > 150:  # and digits beyond those asked for are no longer cheap
            target = max(target, goal.nominal * MARGIN * unit)
        basis = self.fixed or choose_basis(well, self.size, goal.depth)
        watched = int(max(1, min(self.count, well.confined)))
        on_mesh = getattr(basis.raw, "lead", ())  # which starts near its aim
        first = FLOAT64 if self.error > FLOAT_TAIL * unit and not on_mesh else self.arithmetic
        for arithmetic in dict.fromkeys((first, self.arithmetic)):
            floor = FLOAT_TAIL * unit if arithmetic is FLOAT64 else 0
            found = spectrum(self.local, well, basis, self.count, max(target, floor) / 10, arithmetic)
            tail = max(found.tails[:watched])
            following = min(tail.size_for(target, self.size, stride(basis, well)), LARGEST_SIZE)
            is_costly = self.arithmetic is FLOAT64 and is_dense(basis, well) and following > COSTLY_SIZE
            needed = self._needed(arithmetic.to_float(found.values))
            slow = is_large and tail.error > self.error / 100 and tail.error < needed / 10
            slow |= is_large and is_costly and tail.error < SHARE * needed
            gain = 10 if tail.error < 1e-3 * unit else 2  # the least for which a large basis grows again
            hopeless = self.size >= LARGEST_SIZE or (self.size > 200 and tail.error > self.error / gain)
            last = self.fixed is not None or hopeless or not well.confined
            blurred = found.span > FLOAT_SPAN * 2.0 ** min(arithmetic.bits - 53, 900)
            # Rounding spoils the state by its square, and no larger basis wins that back.
            spoilt = unit * (min(found.span * 2.0**-arithmetic.bits, 1) / 10) ** 2
            blurred |= arithmetic is self.arithmetic and spoilt > max(tail.error, target)
            done = last or slow or blurred or tail.error <= target * (10 if is_large else 1)
            if not done and tail.error > floor:
                break
        self.stop = "range" if blurred else "size" if hopeless else ""
        if blurred and self.error < tail.error:
            self.done = True
            return
        if hopeless and tail.error > self.error / 2:  # slower than any series that a tail is continued as
            found = found._replace(tails=[Tail(5 * one.error, one.decay) for one in found.tails])
        if arithmetic is not self.arithmetic:
            found = found._replace(
                values=self.arithmetic.array(found.values), vectors=self.arithmetic.array(found.vectors)
            )
        self.found, self.error, self.done = found, tail.error, done
        if not done:
            self.size = following

    def _needed(self, values: Array) -> float:
        """Return the absolute error that the tolerance allows these levels."""
        unit = self.well.energy if self.constant is None else self.goal.unit(values + self.constant)
        return self.goal.needed * unit

    def widen(self, count: int) -> None:
        """Ask for more levels."""
        self.count, self.error, self.done = count, math.inf, False
        self.size = min(max(self.size, first_size(self.well, count, self.goal.depth)), LARGEST_SIZE)


def solve_separable(
    problem: Problem, settings: Settings, goal: Goal, wells: Sequence[Well], fixed: Sequence[Basis] | None
) -> Outcome:
    """Return the lowest states, at a cost that grows with the number of distinct 1-D operators."""
    states, arithmetic = settings.states, settings.arithmetic
    first = min(states, math.ceil(states ** (1 / problem.dimension)) + 1)
    keys = [
        (problem.one_dimensional(j), problem.domains[j], problem.boundaries[j], fixed[j] if fixed else None)
        for j in range(problem.dimension)
    ]
    constant = float(problem.constant) if problem.dimension == 1 else None
    distinct = {
        key: Ladder(key[0], well, first, key[3], goal, arithmetic, constant)
        for key, well in dict(zip(keys, wells, strict=True)).items()
    }
    ladders = [distinct[key] for key in keys]
    history: list[Step] = []
    outcome, stop = None, ""
    try:
        with progress_bar("Refining", settings.steps, settings.progress) as advance, arithmetic.context():
            for step in counting(1):
                for ladder in distinct.values():
                    if not ladder.done:
                        ladder.climb()
                spectra = [ladder.found for ladder in ladders]
                gaps = [arithmetic.settle(one.values - one.values[0]).tolist() for one in spectra]
                excitations = lowest_excitations(gaps, states)
                top = sum(gaps[j][level] for j, level in excitations[-1])
                for ladder, levels in dict(zip(ladders, gaps, strict=True)).items():
                    could_miss = len(excitations) < states or levels[-1] < top
                    if could_miss and len(levels) == ladder.count < states:
                        ladder.widen(min(states, 2 * ladder.count))
                if len(excitations) < states:
                    continue
                outcome = spectra, excitations
                error = _basis_error(spectra, excitations)
                ground = float(problem.constant) + sum(float(one.values[0]) for one in spectra)
                history.append(Step(ground, error, max(one.basis.size for one in spectra), 1))
                advance(f"error about {error:.1e}")
                if all(ladder.done for ladder in distinct.values()):
                    stop = max(ladder.stop for ladder in distinct.values())
                    used = [*((j, 0) for j in range(len(wells))), *chain(*excitations)]
                    stop = "unconfined" if any(level >= wells[j].confined for j, level in used) else stop
                    break
                if step >= (settings.steps or math.inf):
                    stop = "steps"
                    break
    except KeyboardInterrupt:
        if outcome is None:
            raise
        stop = "interrupted"
    assert outcome is not None
    return _assemble(problem, settings, *outcome, tuple(history), stop)


def _basis_error(spectra: Sequence[Spectrum], excitations: Sequence[Excitation]) -> float:
    ground = sum(one.tails[0].error for one in spectra)
    return ground + max(sum(spectra[j].tails[level].error for j, level in state) for state in excitations)


def _assemble(
    problem: Problem,
    settings: Settings,
    spectra: Sequence[Spectrum],
    excitations: Sequence[Excitation],
    history: tuple[Step, ...],
    stop: str,
) -> Outcome:
    arithmetic, tree = settings.arithmetic, settings.tree_for(problem.dimension)
    with arithmetic.context():
        ground = arithmetic.scalar(problem.constant) + np.array([one.values[0] for one in spectra]).sum()
        losses = [
            ground + sum(spectra[j].values[level] - spectra[j].values[0] for j, level in state)
            for state in excitations
        ]
        cores = product_cores(tree, [one.vectors for one in spectra], excitations, arithmetic)
    function = TreeFunction(TreeTensor(tree, cores, arithmetic), [one.basis for one in spectra])
    remainder = sum(one.remainder for one in spectra)
    losses = list(map(arithmetic.export, losses))
    return Outcome(function, tuple(losses), _basis_error(spectra, excitations), 0.0, remainder, history, stop)
