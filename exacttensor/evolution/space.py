"""A problem and its observables in given bases: the steps that a state takes there, and what is measured."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from math import prod

import numpy as np

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.bases.basis import Basis
from exacttensor.evolution.exponential import Exponential
from exacttensor.evolution.integrators import GalerkinStep, Integrator, ProjectorSplitting, SeparateSteps
from exacttensor.evolution.projection import projected
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.tree_tensor import TreeTensor

WHOLE_LEAF = 32
"""A leaf of at most this size keeps its whole basis, and moves with its parent."""

WHOLE_STATE = 40_000
"""A state of at most this many coefficients on a tree of one joint is kept whole, and moves exactly."""


@lru_cache(maxsize=512)
def _matrix(operator: LocalOperator, basis: Basis, arithmetic: Floating) -> Array:
    return operator.matrix(basis).rounded_in(arithmetic)


@lru_cache(maxsize=64)
def _propagator(operator: LocalOperator, basis: Basis, arithmetic: Floating, imaginary: bool) -> Exponential:
    matrix = _matrix(operator, basis, arithmetic.real)
    return Exponential(
        lambda rows: arithmetic.matmul(rows, matrix), basis.size, arithmetic, imaginary, dense=True
    )


class EvolutionSpace:
    """Bases that are orthonormal under the problem's weight, with H, the observables and the start in them."""

    def __init__(
        self,
        problem: Problem,
        start: TreeFunction,
        observables: Sequence[TreeOperator],
        bases: Sequence[Basis],
    ) -> None:
        self.problem, self.bases, self.tree = problem, tuple(bases), start.tree
        self._start, self._observables = start, observables
        self.arithmetic: Floating = start.arithmetic  # type: ignore[assignment]
        self.hamiltonian = self._contraction(problem.operator(self.tree))

    def _contraction(self, operator: TreeOperator) -> Contraction:
        real = self.arithmetic.real
        discrete = discretise(operator, self.bases, real, lambda local, basis: _matrix(local, basis, real))
        return Contraction(discrete, self.arithmetic)

    @cached_property
    def _measured(self) -> list[Contraction]:
        return [self.hamiltonian, *map(self._contraction, self._observables)]

    @cached_property
    def start(self) -> TreeTensor:
        """The coefficients of the projected start."""
        return self.holding(self._start)

    def holding(self, function: TreeFunction) -> TreeTensor:
        """Return the coefficients of a function's projection."""
        return projected(function, self.bases, self.problem.weights).tensor

    def integrator(self, imaginary: bool, max_rank: int | None, rng: np.random.Generator) -> Integrator:
        if self.problem.is_separable:
            own = map(self.problem.one_dimensional, range(len(self.bases)))
            first = next(own)
            constant = first.potential + self.problem.constant * self.problem.weights[0]
            terms = zip([replace(first, potential=constant), *own], self.bases, strict=True)
            return SeparateSteps(
                self.hamiltonian, [_propagator(*term, self.arithmetic, imaginary) for term in terms]
            )
        tree, sizes = self.tree, [basis.size for basis in self.bases]
        if len(tree.joints) == 1 and prod(sizes) <= WHOLE_STATE:
            whole = set(tree.leaf)
        else:
            whole = {
                leaf
                for leaf, size in zip(tree.leaf, sizes, strict=True)
                if size <= WHOLE_LEAF and len(tree.children[tree.parent[leaf]]) == 2
            }
        method = GalerkinStep if imaginary else ProjectorSplitting
        return method(self.hamiltonian, whole - {tree.root}, self.arithmetic, max_rank, rng)

    def expectations(self, cores: Sequence[Array]) -> list[Scalar]:
        """Return ⟨u, Au⟩ for H and then for each observable, given orthogonal cores of norm 1."""
        return [contraction.at_root(cores)[1, 0, 0] for contraction in self._measured]
