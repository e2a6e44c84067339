"""A tree operator in given bases, rounded once into a working arithmetic."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, Balls
from exacttensor.bases.basis import Basis
from exacttensor.errors import MismatchError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.series import enclosed_between
from exacttensor.operators.tree_operator import Transfer, TreeOperator
from exacttensor.tensors.tree import DimensionTree

Assembler = Callable[[LocalOperator, Basis], Array]
"""Forms the matrix of a one-variable operator in a basis."""

Space = TypeVar("Space", bound=Hashable)
"""A basis, or other functions that an assembler takes in its place."""


@dataclass(frozen=True, eq=False)
class Transfers:
    """The n entries of one node, sorted by channel. Iterating gives each as a `Transfer`."""

    channels: Array  # (n,) integers
    children: Array  # (n, number of children) integers
    coefficients: Array  # (n,) in the working arithmetic

    def __iter__(self) -> Iterator[Transfer]:
        return map(Transfer, self.channels.tolist(), map(tuple, self.children.tolist()), self.coefficients)

    def __len__(self) -> int:
        return len(self.channels)


@dataclass(frozen=True, eq=False, repr=False)
class DiscreteOperator:
    """`matrices[variable]` has shape (channels, b, b); channel 0 is the Gram matrix, under any weight.

    Variables with equal channels and bases hold the same array, so it must not be written to.
    """

    tree: DimensionTree
    matrices: tuple[Array, ...]
    transfers: tuple[Transfers, ...]
    bond: tuple[int, ...]
    arithmetic: Arithmetic


def discretise(
    operator: TreeOperator,
    bases: Sequence[Space],
    arithmetic: Arithmetic,
    assemble: Callable[[LocalOperator, Space], Array] | None = None,
) -> DiscreteOperator:
    """Return the operator's matrices in one basis for each variable.

    Each matrix is exact and then rounded once, unless the caller passes its own `assemble`.
    """
    if len(bases) != len(operator.leaves):
        raise MismatchError(
            f"the operator has {len(operator.leaves)} variables, but there are {len(bases)} bases"
        )
    matrix = cache(assemble or (lambda local, basis: local.rounded(basis, arithmetic)))

    @cache
    def stacked(channels: tuple[LocalOperator, ...], basis: Space) -> Array:
        return np.stack([matrix(local, basis) for local in channels])

    return with_matrices(operator, tuple(map(stacked, operator.leaves, bases)), arithmetic)


def between_leaves(
    operator: TreeOperator, states: TreeFunction, balls: Balls
) -> tuple[DiscreteOperator, list[Array]]:
    """Return the operator enclosed between the functions of each leaf of some states, and their other cores.

    That is far cheaper than `discretise` if there are many dense channels, and the ranks are below the sizes.
    """
    cores, matrices = list(states.tensor.arrays), []
    if states.arithmetic != FLOAT64:
        cores = [balls.array(states.arithmetic.settle(core)) for core in cores]
    for leaf, channels, basis in zip(states.tree.leaf, operator.leaves, states.bases, strict=True):
        matrices.append(enclosed_between(channels, basis, balls.array(cores[leaf]), balls))
        cores[leaf] = np.eye(cores[leaf].shape[1])
    return with_matrices(operator, matrices, balls), cores


def with_matrices(
    operator: TreeOperator, matrices: Sequence[Array], arithmetic: Arithmetic
) -> DiscreteOperator:
    """Return the operator with given (channels, rows, columns) matrices at its leaves."""
    if arithmetic not in operator.rounded:
        operator.rounded[arithmetic] = _rounded_transfers(operator, arithmetic)
    return DiscreteOperator(
        operator.tree, tuple(matrices), operator.rounded[arithmetic], operator.bond, arithmetic
    )


def _rounded_transfers(operator: TreeOperator, arithmetic: Arithmetic) -> tuple[Transfers, ...]:
    places: dict[object, int] = {}
    chosen = [[places.setdefault(t.coefficient, len(places)) for t in node] for node in operator.transfers]
    rounded = arithmetic.array(list(places))
    at_leaf = Transfers(np.zeros(0, int), np.zeros((0, 0), int), rounded[:0])
    return tuple(
        Transfers(np.array([t.channel for t in node]), np.array([t.children for t in node]), rounded[indices])
        if node
        else at_leaf
        for node, indices in zip(operator.transfers, chosen, strict=True)
    )
