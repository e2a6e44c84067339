"""Rayleigh–Ritz on given states.

Theorem (Poincaré). If u₁ … u_K lie in the form domain and are independent, the k-th eigenvalue of the pencil
(⟨uᵢ, Huⱼ⟩, ⟨uᵢ, uⱼ⟩) is at least the k-th level of H. The quotient of a single uₖ is no such bound.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from flint import arb

from exacttensor.arithmetic import FLOAT64, Array, Balls
from exacttensor.arithmetic.interface import once_each
from exacttensor.arithmetic.pencils import approximate_eigh
from exacttensor.arithmetic.rigorous.limbs import WIDTH
from exacttensor.certify.check import pencil
from exacttensor.certify.check.cp_forms import cp_forms, discretise_shared
from exacttensor.certify.check.domains import outside_operator_domain, require_form_domain
from exacttensor.certify.check.spans import form_in, on_spans
from exacttensor.certify.check.squared_operator import squared, termwise
from exacttensor.certify.check.tree_forms import tree_forms
from exacttensor.certify.check.witness import require
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import between_leaves, discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.tree import DimensionTree

States: TypeAlias = TreeFunction | CPFunction

_SPARED_BITS = 12  # that ‖Hu‖² may lose before it is enclosed again


@dataclass(frozen=True, eq=False)
class Ritz:
    """The pencil of some states and its ascending eigenvalues, enclosed with `count` limbs for an aim of `bits`."""

    problem: Problem
    states: States
    operator: TreeOperator
    bits: int
    count: int
    overlap: Array
    energy: Array
    values: list[arb]

    @staticmethod
    def of(problem: Problem, states: States, bits: int, count: int, rough: bool = False) -> "Ritz":
        """Enclose the pencil of a tree function, or of one sum of products. `rough` is that of `eigenvalues`."""
        require_form_domain(problem, states.bases)
        balls = limb_balls(count)
        if isinstance(states, CPFunction):
            require(states.tensor.outputs == 1, "a sum of products stands for one state only")
            operator = problem.operator(DimensionTree.balanced(problem.dimension))
            shared, mixings = discretise_shared(operator, states.bases, balls)
            overlap, energy = cp_forms(shared, exact_arrays(states, balls), count, mixings)
        elif problem.surface:
            operator = problem.operator(states.tree)
            overlap, energy = tree_forms(*between_leaves(operator, states, balls), count)
        else:
            operator = termwise(problem.operator(states.tree), states.bases)
            spaces, cores = on_spans(operator, states.bases, exact_arrays(states, balls), balls)
            discrete = discretise(
                operator, spaces, balls, lambda one, space: form_in(one.matrix, space, balls)
            )
            overlap, energy = tree_forms(discrete, cores, count)
        values = pencil.eigenvalues(energy, overlap, balls, rough)
        return Ritz(problem, states, operator, bits, count, overlap, energy, values)

    @property
    def balls(self) -> Balls:
        return limb_balls(self.count)

    @cached_property
    def floor(self) -> float:
        """An energy that is added to a value's size where a width is taken relative to that."""
        kinetics = {value for (i, j), value in (self.problem.kinetic_matrix or {}).items() if i == j}
        return min(map(float, kinetics), default=2.0**-30) / 1024

    @cached_property
    def vectors(self) -> Array:
        """The approximate eigenvectors of the pencil, orthonormal in the overlap."""
        return approximate_eigh(self.energy, self.overlap, self.balls.digits)[1]

    @cached_property
    def forms(self) -> pencil.Forms:
        """The three forms of the Ritz vectors, lowest first, if the states are in the domain of H.

        Terms that cancel in ⟨uᵢ, Huⱼ⟩ cancel twice as much in ⟨Huᵢ, Huⱼ⟩, which may then need more limbs.
        """
        obstacle = outside_operator_domain(self.problem, self.states.bases)
        require(obstacle is None, obstacle or "")
        ritz, square = self, self._square()
        with self.balls.context():
            size = self.overlap.trace() * (max(abs(value.mid()) for value in self.values) + self.floor) ** 2
            extra = missing_limbs(square.trace().rad() / size, self.bits - _SPARED_BITS)
        if extra > 0:
            ritz = Ritz.of(self.problem, self.states, self.bits, self.count + extra + 1)
            square = ritz._square()
        return pencil.Forms(ritz.overlap, ritz.energy, square).restricted(ritz.vectors, self.balls)

    def _square(self) -> Array:
        operator, bases, balls = self.operator, self.states.bases, self.balls
        if isinstance(self.states, CPFunction):
            return cp_forms(squared(operator, bases, balls), exact_arrays(self.states, balls), self.count)[1]
        spaces, cores = on_spans(operator, bases, exact_arrays(self.states, balls), balls)
        return tree_forms(squared(operator, spaces, balls), cores, self.count)[1]


def limbs_for(bits: float, dimension: int) -> int:
    """Return the limbs that give so many bits if nothing cancels: errors add along a tree, and one is to spare."""
    return math.ceil((bits + math.log2(dimension)) / WIDTH) + 1


def missing_limbs(width: arb, bits: int) -> int:
    """Return how many more limbs bring a relative width down to `bits` bits."""
    width = width.upper()
    return math.ceil((float(width.log()) / math.log(2) + bits) / WIDTH) if 0 < width < math.inf else 0


def limb_balls(count: int) -> Balls:
    """Return balls as fine as so many limbs."""
    return Balls(math.ceil(count * WIDTH * math.log10(2)))


def exact_arrays(states: States, balls: Balls) -> Sequence[Array]:
    """Return the cores or factors, in float64 or else as exact balls."""
    tensor = states.tensor
    if tensor.arithmetic == FLOAT64:
        return tensor.arrays
    return once_each(lambda array: balls.array(tensor.arithmetic.settle(array)), tensor.arrays)
