"""The Rayleigh quotient of a CP state and its analytic gradient, in any arithmetic, in O(d r² b)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array, Scalar
from exacttensor.bases.basis import Basis
from exacttensor.errors import DivergenceError, InputError, MismatchError, ProblemError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.cp.contraction import CPContraction
from exacttensor.operators.cp.overlaps import Congruence, congruence, repays_compiling, step_work
from exacttensor.operators.discrete import Assembler, DiscreteOperator, discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree


@dataclass(frozen=True)
class Copies:
    """Which parts of a state are equal: `variables[j]` and `terms[i]` name the first of their kind.

    Equal parts get equal gradients, so an optimiser that treats entries alike keeps them equal, and one copy
    of each is enough.
    """

    variables: tuple[int, ...]
    terms: tuple[int, ...]

    @classmethod
    def none(cls, dimension: int, rank: int) -> "Copies":
        return cls(tuple(range(dimension)), tuple(range(rank)))

    @classmethod
    def of(cls, problem: Problem, state: CPFunction) -> "Copies":
        """Find the equal terms of a state and, if the problem is separable, its equal variables."""
        if state.tensor.outputs > 1:
            raise MismatchError("a state has one output")
        factors = state.tensor.arrays
        pack = state.tensor.arithmetic.pack
        distinct = {id(factor): factor for factor in factors}
        columns = {
            key: tuple(pack(column).tobytes() for column in factor.T) for key, factor in distinct.items()
        }
        keys = [
            (columns[id(factor)], basis, problem.one_dimensional(j)) if problem.is_separable else j
            for j, (factor, basis) in enumerate(zip(factors, state.bases, strict=True))
        ]
        return cls(_firsts(keys), _firsts(list(zip(*columns.values(), strict=True))))


def _firsts(keys: Sequence[object]) -> tuple[int, ...]:
    first: dict[object, int] = {}
    return tuple(first.setdefault(key, place) for place, key in enumerate(keys))


class _Part(NamedTuple):
    """Variables of one size and number of channels, their rows in the contraction, and their multiplicities."""

    variables: list[int]
    products: Congruence
    rows: slice
    overlaps: Array
    counts: Array | None


class CPQuotient:
    """The objective θ → (⟨u, Hu⟩ / ⟨u, u⟩, gradient), for the shared optimisers.

    `parameters` and `tensor` convert between a tensor and θ, which is one array for each group of like
    variables. With `copies`, θ holds one copy of each part, and gets one copy's gradient. `steps` is the
    number of evaluations to expect.
    """

    def __init__(
        self, operator: DiscreteOperator, rank: int, copies: Copies | None = None, steps: int = 1
    ) -> None:
        self.arithmetic = operator.arithmetic
        self._sizes = tuple(matrices.shape[-1] for matrices in operator.matrices)
        distinct = Copies.none(len(self._sizes), rank)
        self._copies = copies = copies or distinct
        is_long = repays_compiling(steps * step_work(rank, self._sizes), self.arithmetic)
        self.is_compiled = compiled = is_long and copies == distinct
        self._terms, self._term_places, term_counts = np.unique(
            copies.terms, return_inverse=True, return_counts=True
        )
        groups: dict[tuple[int, ...], list[int]] = {}
        for variable in sorted(set(copies.variables)):
            groups.setdefault(operator.matrices[variable].shape, []).append(variable)
        place = {variable: n for n, variable in enumerate(j for group in groups.values() for j in group)}
        inputs = [place[variable] for variable in copies.variables]
        self.contraction = CPContraction(operator, len(self._terms), inputs, term_counts.tolist(), compiled)
        variable_counts = np.bincount(copies.variables)
        self._parts: list[_Part] = []
        for group in groups.values():
            stacks = [operator.matrices[variable] for variable in group]
            matrices = np.stack(stacks[:1] if all(stack is stacks[0] for stack in stacks) else stacks)
            rows = slice(
                self.contraction.starts[place[group[0]]], self.contraction.starts[place[group[-1]] + 1]
            )
            counts = np.outer(variable_counts[group], term_counts)[:, :, None]
            products = congruence(matrices, len(group), len(self._terms), self.arithmetic, compiled)
            divisors = self.arithmetic.array(counts) if counts.max() > 1 else None
            overlaps = self.contraction.overlaps[rows].reshape(len(group), matrices.shape[1], -1)
            self._parts.append(_Part(group, products, rows, overlaps, divisors))

    def parameters(self, tensor: CPTensor) -> list[Array]:
        """Return a tensor's factors as parameters, in this arithmetic."""
        if tensor.shape != self._sizes or tensor.rank != len(self._term_places) or tensor.outputs > 1:
            raise MismatchError("the state's sizes or rank are not those that the quotient was built for")
        stacks = (np.stack([tensor.arrays[j].T[self._terms] for j in part.variables]) for part in self._parts)
        return [np.ascontiguousarray(self.arithmetic.array(stack)) for stack in stacks]

    def tensor(self, parameters: Sequence[Array]) -> CPTensor:
        """Return the whole tensor that parameters stand for."""
        factors = {
            variable: factor[self._term_places].T
            for part, stack in zip(self._parts, parameters, strict=True)
            for variable, factor in zip(part.variables, stack, strict=True)
        }
        return CPTensor([factors[variable] for variable in self._copies.variables], self.arithmetic)

    def load(self, parameters: Sequence[Array]) -> CPContraction:
        """Put the parameters' overlaps into the contraction, and return it."""
        with self.arithmetic.context():
            for part, stack in zip(self._parts, parameters, strict=True):
                part.products.overlaps(stack, part.overlaps)
        return self.contraction

    def value(self, parameters: Sequence[Array]) -> Scalar:
        """Return the quotient alone."""
        return self.load(parameters).quotient()[0]

    def __call__(self, parameters: Sequence[Array]) -> tuple[Scalar, list[Array]]:
        loss, adjoints = self.load(parameters).quotient(seed=2)  # each factor stands on both sides
        gradients = []
        with self.arithmetic.context():
            for _, products, rows, overlaps, counts in self._parts:
                gradient = products.pull_back(adjoints[rows].reshape(overlaps.shape))
                gradients.append(gradient if counts is None else gradient / counts)
        return loss, gradients


def cp_operator(
    problem: Problem, bases: Sequence[Basis], arithmetic: Arithmetic, assemble: Assembler | None = None
) -> DiscreteOperator:
    """Return the problem's operator on the balanced tree, where CP contraction is shallowest."""
    operator = problem.operator(DimensionTree.balanced(problem.dimension))
    if not problem.is_schrodinger:
        pairs = {
            (local, basis) for leaf, basis in zip(operator.leaves, bases, strict=False) for local in leaf
        }
        if any((matrix := local.matrix(basis)) != matrix.T for local, basis in pairs):
            raise ProblemError(
                "a CP descent needs symmetric factors in every term; give a tree, or use sweeps"
            )
    return discretise(operator, bases, arithmetic.working, assemble)


@dataclass(frozen=True, eq=False)
class _WeakForm:
    """A problem's operator with its boundary terms, as a loss reads an `Operator`."""

    on: Callable[[DimensionTree], TreeOperator]
    dimension: int
    levels: dict[int, int] = field(default_factory=dict)


def rayleigh_quotient(problem: Problem, state: CPFunction | TreeFunction) -> tuple[Scalar, list[Array]]:
    """Return ⟨u, Hu⟩ / ⟨u, u⟩ and its gradient by each factor, of shape (size_j, rank), or by each core.

    The work is in the state's arithmetic, so it is exact over the rationals; otherwise it is no bound.
    """
    from exacttensor.optimize.losses.loss import Loss

    problem = Problem.of(problem)
    if not isinstance(state, CPFunction | TreeFunction):
        raise InputError(f"the state must be a CP or tree function, not {type(state).__name__}")
    if state.dimension != problem.dimension:
        raise MismatchError(
            f"the problem has {problem.dimension} variables, but the state has {state.dimension}"
        )
    operator = _WeakForm(problem.operator, problem.dimension)
    loss = Loss(lambda u: u.form(operator, u, u, weak=True) / u.inner(u, problem.weights), state)
    try:
        return loss.value_and_gradient()
    except DivergenceError:
        raise DivergenceError("the state has norm zero, so it has no Rayleigh quotient") from None
