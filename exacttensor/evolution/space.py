"""A problem in given bases: the steps that a state takes there, and what is measured."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, lru_cache

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.bases.basis import Basis
from exacttensor.evolution.axes import local_matrix
from exacttensor.evolution.exponential import Exponential
from exacttensor.evolution.integrators import (
    GalerkinStep,
    Integrator,
    Point,
    ProjectorSplitting,
    SeparateSteps,
)
from exacttensor.evolution.position import Errors, EvolutionSettings, exponential, logarithm
from exacttensor.evolution.projection import projected
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.messages import Overlap
from exacttensor.tensors.tree_tensor import TreeTensor

WHOLE_LEAF = 32
"""A leaf of at most this size keeps its whole basis, and moves with its parent."""

WHOLE_STATE = 40_000
"""A state of at most this many coefficients on a tree of one joint is kept whole, and moves exactly."""


def has_exact_steps(problem: Problem) -> bool:
    """Say whether steps of any length make no error, at least while the bases are small."""
    return problem.is_separable or problem.dimension == 2


@lru_cache(maxsize=64)
def _propagator(operator: LocalOperator, basis: Basis, arithmetic: Floating, imaginary: bool) -> Exponential:
    matrix = local_matrix(operator, basis, arithmetic.real)
    return Exponential(
        lambda rows: arithmetic.matmul(rows, matrix), basis.size, arithmetic, imaginary, dense=True
    )


class EvolutionSpace:
    """Bases that are orthonormal under the problem's weight, with H, the observables and the start in them.

    Use it inside the context of the start's arithmetic.
    """

    def __init__(
        self,
        problem: Problem,
        start: TreeFunction,
        observables: Sequence[TreeOperator],
        settings: EvolutionSettings,
        bases: Sequence[Basis],
    ) -> None:
        self.problem, self.settings, self.bases, self.tree = problem, settings, tuple(bases), start.tree
        self._start, self._observables = start, observables
        self.arithmetic: Floating = start.arithmetic  # type: ignore[assignment]
        self.noise = 16 * len(self.tree) * float(self.arithmetic.real.epsilon)
        """The rounding error of a step."""

    def _contraction(self, operator: TreeOperator) -> Contraction:
        def matrix(local: LocalOperator, basis: Basis) -> Array:
            return local_matrix(local, basis, self.arithmetic.real).astype(self.arithmetic.dtype)

        return Contraction(discretise(operator, self.bases, self.arithmetic, matrix))

    @cached_property
    def integrator(self) -> Integrator:
        problem, tree, imaginary = self.problem, self.tree, self.settings.imaginary
        hamiltonian = self._contraction(problem.operator(tree))
        if problem.is_separable:
            first, *others = map(problem.one_dimensional, range(problem.dimension))
            first = replace(first, potential=first.potential + problem.constant * problem.weights[0])
            terms = zip([first, *others], self.bases, strict=True)
            return SeparateSteps(
                hamiltonian, [_propagator(*one, self.arithmetic, imaginary) for one in terms]
            )
        sizes = [basis.size for basis in self.bases]
        is_small = len(tree.joints) == 1 and math.prod(sizes) <= WHOLE_STATE
        whole = {
            leaf
            for leaf, size in zip(tree.leaf, sizes, strict=True)
            if is_small or (size <= WHOLE_LEAF and len(tree.children[tree.parent[leaf]]) == 2)
        }
        return (GalerkinStep if imaginary else ProjectorSplitting)(hamiltonian, whole, self.settings.rank)

    def point(self, function: TreeFunction, time: Fraction, growth: Scalar, errors: Errors) -> Point:
        """Return the projection of exp(growth) · function, with cores of norm 1."""
        tensor = projected(function, self.bases, self.problem.weights).tensor.orthogonalised()
        norm = tensor.scaled_norm()
        unit = tensor / norm
        cores = [*unit.arrays[:-1], self.arithmetic.ldexp(unit.arrays[-1], unit.exponent)]
        return Point(time, cores, growth + logarithm(norm, self.arithmetic.real), errors)

    def tensor(self, point: Point, over: Scalar = 0) -> TreeTensor:
        """Return the coefficients of the state at a point, divided by exp(`over`)."""
        tensor = TreeTensor(self.tree, point.cores, self.arithmetic)
        return tensor * exponential(point.growth - over, self.arithmetic.real)

    def distance(self, first: Point, second: Point) -> float:
        """Return the L² distance of two states, relative to the norm of the first."""
        if abs(first.growth - second.growth) > 1:
            return 1.0
        difference = self.tensor(first, first.growth) - self.tensor(second, first.growth)
        return math.exp(difference.scaled_norm().log())

    @cached_property
    def _bra(self) -> Point:
        return self.point(self._start, Fraction(0), 0, Errors())

    @cached_property
    def _measured(self) -> list[Contraction]:
        return list(map(self._contraction, self._observables))

    def measured(self, point: Point, first: Scalar) -> list[Scalar]:
        """Return the `values` of a `Reading`, for a start of the norm exp(`first`)."""
        arithmetic, real, cores = self.arithmetic, self.arithmetic.real, point.cores
        hamiltonian, root = self.integrator.contraction, self.tree.root
        if point.messages:
            pencil = hamiltonian.message(
                root, cores[root].ndim - 1, cores[root], hamiltonian.environments(root, point.messages, None)
            )
        else:
            pencil = hamiltonian.at_root(cores)
        square = arithmetic.real_part(pencil[0, 0, 0])
        means = [one[1, 0, 0] / square for one in (pencil, *(one.at_root(cores) for one in self._measured))]
        if self.settings.halfway:
            bra, scale = list(map(arithmetic.conjugate, cores)), 1 / square
        else:
            bra, scale = self._bra.cores, real.exp(self._bra.growth - first) / real.sqrt(square)
        cosine = Overlap(self.tree, arithmetic, ket=cores).at_root(bra)[0, 0] * scale
        return [cosine, first, self.settings.factor * (point.growth + real.log(square) / 2), *means]
