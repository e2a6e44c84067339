"""Keeping a search in one well of a potential that falls away behind a barrier.

Let N = Σ ωⱼ nⱼ be the excitation energy of the well's oscillators. Up to the top of a cubic barrier the potential
is at least N/3, so a state with less energy than that lives past the barrier. Minimising the energy would find
such states, so the search adds a wall N·(N/R)⁷ that lifts the potential there. The levels are then taken without
the wall, and what it may have moved them counts as their error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.landscape import Landscape
from exacttensor.adapt.basis.survey import Well, quanta_of
from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.spectrum.contraction import RootOperator
from exacttensor.eigen.spectrum.shared_bases import SharedBases
from exacttensor.eigen.start.states import orthonormal_states
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import DiscreteOperator, Transfers
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.cores.modes import mode_product, unfold
from exacttensor.tensors.tree import DimensionTree

DEGREE = 8
LIFTS = 1 / 3, 1 / 6, 1 / 12
"""With a wall, the potential is at least this share of N. It takes the next while that helps."""

PRESSED = 0.5
"""The share of R at which the states feel the wall most, past which they would follow it if it receded."""

STARTS = 32
FARTHEST = 500
"""Quanta of the stiffest oscillator, from which the search for a barrier moves inwards."""


def excitations(tree: DimensionTree, cores: Sequence[Array], quanta: Array) -> Array:
    """Return each state's ⟨N⟩, from float64 cores in the oscillators' bases, isometric towards the root."""
    up: list[Array] = []
    for core, variable, children in zip(cores, tree.variable, tree.children, strict=True):
        own = (
            [up[child] for child in children]
            if variable is None
            else [np.diag(quanta[variable] * np.arange(len(core)))]
        )
        image = np.sum([mode_product(core, matrix, leg, FLOAT64) for leg, matrix in enumerate(own)], axis=0)
        up.append(unfold(core, core.ndim - 1).T @ unfold(image, core.ndim - 1))
    return up[-1].diagonal()


def is_past_barrier(excitation: Array, energy: Array, quanta: Array) -> Array:
    """Tell from ⟨N⟩, and the energy above the well's ground state, which states are not the well's."""
    return excitation > 3 * (np.maximum(energy, 0) + quanta.max()) + quanta.sum() / 10


def escaped_levels(outcome: Outcome, wells: Sequence[Well]) -> list[float]:
    """Return those levels of a search in the wells' oscillators whose states have passed the barrier."""
    function, quanta = outcome.function, quanta_of(wells)
    if not quanta.any():
        return []
    tensor = (function if isinstance(function, TreeFunction) else function.to_tree()).tensor.astype(FLOAT64)
    found = excitations(tensor.tree, orthonormal_states(tensor.tree, tensor.arrays, FLOAT64), quanta)
    levels = np.array(outcome.losses, float)
    return levels[is_past_barrier(found, levels - levels[found.argmin()], quanta)].tolist()


class Freed(NamedTuple):
    """Levels and the cores of their states without a wall, its error, and whether a farther one would help."""

    values: Array
    cores: list[Array]
    error: float
    may_recede: bool


@dataclass(frozen=True, eq=False)
class Wall:
    """R·(N/R)⁸, with R the `radius`. If that is infinite there is no wall. It may recede to the `farther` radii."""

    quanta: Array
    radius: float
    farther: tuple[float, ...] = ()

    def receded(self) -> Self:
        return type(self)(self.quanta, self.farther[0], self.farther[1:])

    @classmethod
    def of(cls, problem: Problem, wells: Sequence[Well], quanta: Array) -> Self:
        """Return the first wall, from descents on ever smaller shells of constant N."""
        if not quanta.any():
            return cls(quanta, math.inf)
        landscape = Landscape(Couplings(problem), wells, alone_too=True)
        stretch = (
            2 * (quanta > 0) / np.sqrt(np.where(quanta > 0, quanta, 1))
        )  # a shift of s widths is s²/4 quanta
        directions = np.random.default_rng(0).normal(size=(STARTS, len(wells))) * (quanta > 0)
        shells, heights = [FARTHEST * quanta.max()], []
        with np.errstate(all="ignore"):
            bottom = landscape.energies(np.zeros((1, len(wells))))[0]
            while True:
                for _ in range(5):
                    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
                    energies, slopes = landscape.slopes(directions * stretch * math.sqrt(shells[-1]))
                    slopes *= stretch
                    directions -= np.nan_to_num(slopes / np.linalg.norm(slopes, axis=1, keepdims=True)) / 2
                heights.append((energies.min() - bottom) * landscape.unit)
                if shells[-1] < quanta[quanta > 0].min():
                    break
                shells.append(0.8 * shells[-1])
        if not (np.diff(heights) > 0).any():  # the potential never falls again
            return cls(quanta, math.inf)
        lacks = np.maximum(np.subtract.outer(LIFTS, np.divide(heights, shells)), 0)
        with np.errstate(divide="ignore"):
            nearest, *farther = (shells / lacks ** (1 / (DEGREE - 1))).min(axis=1).tolist()
        return cls(quanta, nearest, tuple(radius for radius in farther if radius < math.inf))

    def added_to(self, operator: DiscreteOperator) -> DiscreteOperator:
        """Return a float64 operator on a binary tree plus the wall, whose channels are the powers of N/R."""
        if self.radius == math.inf:
            return operator
        tree, bond, powers = operator.tree, operator.bond, np.arange(1, DEGREE + 1)
        matrices = []
        for stack, quantum in zip(operator.matrices, self.quanta, strict=True):
            diagonals = (quantum / self.radius * np.arange(stack.shape[1])) ** powers[:, None]
            matrices.append(np.concatenate([stack, diagonals[:, None] * np.eye(stack.shape[1])]))

        def channel(node: int, power: int) -> int:
            return bond[node] + power - 1 if power else 0

        transfers = list(operator.transfers)
        for node, (old, children) in enumerate(zip(operator.transfers, tree.children, strict=True)):
            if children:
                is_root, (left, right) = node == tree.root, children
                binomial = [
                    (
                        1 if is_root else channel(node, p),
                        channel(left, k),
                        channel(right, p - k),
                        math.comb(p, k),
                    )
                    for p in ([DEGREE] if is_root else powers.tolist())
                    for k in range(p + 1)
                ]
                new = np.array(binomial)
                coefficients = np.r_[old.coefficients, new[:, 3] * (self.radius if is_root else 1.0)]
                transfers[node] = Transfers(
                    np.r_[old.channels, new[:, 0]], np.vstack([old.children, new[:, 1:3]]), coefficients
                )
        wider = (*(count + DEGREE for count in bond[:-1]), bond[-1])
        return DiscreteOperator(tree, tuple(matrices), tuple(transfers), wider, FLOAT64)

    def removed(self, shared: SharedBases, cores: list[Array], count: int) -> Freed:
        """Return the lowest Ritz pairs without the wall, and what the wall may have cost them.

        That is at most about ⟨wall⟩, and less by wall/N where the wall is still low at the N that matters.
        """
        root = cores[-1]
        if self.radius == math.inf:
            return Freed(shared.values[:count], [*cores[:-1], root[..., :count]], 0.0, False)
        left, right = (
            side[[0, *range(-DEGREE, 0)]] for side in shared.engine.environments(shared.contraction)[:2]
        )
        rows = root.reshape(-1, root.shape[-1]).T

        def power(p: int) -> Array:
            binomials = np.array([math.comb(p, k) for k in range(p + 1)])[:, None, None]
            return RootOperator(left[: p + 1], binomials * right[p::-1])(rows) @ rows.T

        below, highest = power(DEGREE - 1), power(DEGREE)
        values, rotation = np.linalg.eigh(np.diag(shared.values) - self.radius * highest)
        walls = np.abs(highest.diagonal()[:count])
        felt = walls / np.maximum(below.diagonal()[:count], 1e-300)
        error = float((self.radius * walls * np.minimum(50 * felt ** (DEGREE - 1), 1)).max())
        may_recede = bool(self.farther) and felt.max() < PRESSED
        return Freed(values[:count], [*cores[:-1], root @ rotation[:, :count]], error, may_recede)
