"""The message pass: a tree of cores contracted edge by edge, with another tensor, an operator or samples.

The *legs* of a node are the axes of its core: one for each child, or the variable's at a leaf, and last the
one towards the parent. The *message* along an edge is everything on one side of it, contracted. `up[node]`
goes from a node to its parent and `down[node]` comes back. The *environments* of a node are the messages that
arrive along its legs.

A `MessagePass` says how one message is made. The passes up and down the tree are written here, and the
alternating sweep in `sweep.py`. Call them inside the context of the arithmetic.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.tensors.cores.modes import mode_product, product, unfold
from exacttensor.tensors.tree import DimensionTree

_CACHED_ENTRIES = 7 * 2**13
"""Entries in a temporary array that still fits the second-level cache."""


class MessagePass(ABC):
    """A rule for messages. The cores that it is given are the bra, which enters conjugated."""

    tree: DimensionTree
    arithmetic: Arithmetic

    @abstractmethod
    def leaf(self, variable: int) -> Any:
        """Return the environment of a variable's own leg."""

    @abstractmethod
    def top(self) -> Any:
        """Return the environment of the root's last leg that closes a tensor with one output."""

    @abstractmethod
    def message(self, node: int, leg: int, core: Array, environments: Sequence[Any]) -> Any:
        """Return the message that leaves a node along `leg`, whose own environment is not read."""

    def exponent(self, message: Any) -> int:
        """Return the power of two by which `upward` divides a message to keep it near 1."""
        return int(self.arithmetic.split(message)[1])

    def environments(self, node: int, up: Sequence[Any], above: Any) -> list[Any]:
        """Return the environment of each leg of a node; `above` is the message from its parent."""
        variable = self.tree.variable[node]
        if variable is not None:
            return [self.leaf(variable), above]
        return [*map(up.__getitem__, self.tree.children[node]), above]

    def upward(self, cores: Sequence[Array], rescale: bool = True) -> tuple[list[Array], list[int]]:
        """Return every upward message, and the power of two taken out of it at its node.

        The root's message is the whole contraction, over 2 to the sum of those powers.
        """
        up: list[Array] = []
        exponents = [0] * len(cores)
        for node, core in enumerate(cores):
            message = self.message(node, core.ndim - 1, core, self.environments(node, up, None))
            if rescale:
                exponents[node] = self.exponent(message)
                message = self.arithmetic.ldexp(message, -exponents[node])
            up.append(message)
        return up, exponents

    def at_root(self, cores: Sequence[Array]) -> Any:
        """Return the root's upward message, holding no other for longer than it is needed."""
        up: list[Any] = [None] * len(cores)
        for node, core in enumerate(cores):
            up[node] = self.message(node, core.ndim - 1, core, self.environments(node, up, None))
            for child in self.tree.children[node]:
                up[child] = None
        return up[-1]

    def downward(
        self, cores: Sequence[Array], up: Sequence[Any], exponents: Sequence[int], top: Any
    ) -> list[Any]:
        """Return the derivative of Σ top · (the root's message) by each node's message before rescaling."""
        down = [top] * len(cores)
        for node in reversed(range(len(cores))):
            if exponents[node]:
                down[node] = self.arithmetic.ldexp(down[node], -exponents[node])
            environments = self.environments(node, up, down[node])
            for leg, child in enumerate(self.tree.children[node]):
                down[child] = self.message(node, leg, cores[node], environments)
        return down

    def at_leaves(self, cores: Sequence[Array], up: list[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each variable from left to right, and the message that comes down to its leaf.

        The caller may then change what `leaf` gives for it. `up` is renewed on the way, but for the root's.
        """
        path = [(self.tree.root, 0, self.top())]
        while path:
            node, leg, above = path.pop()
            core, children = cores[node], self.tree.children[node]
            if (variable := self.tree.variable[node]) is not None:
                yield variable, above
            if leg < len(children):
                down = self.message(node, leg, core, self.environments(node, up, above))
                path += [(node, leg + 1, above), (children[leg], 0, down)]
            elif path:
                up[node] = self.message(node, core.ndim - 1, core, self.environments(node, up, above))


class Overlap(MessagePass):
    """⟨bra, M₀ ⊗ M₁ ⊗ ⋯ ket⟩, in O(d r⁴) operations. A message has the shape (bra's rank, ket's rank).

    `ket` is a list of cores on the same tree; without one, the bra is its own ket. `matrices[variable]` is
    (bra's size, ket's size); without them, all are identities.
    """

    def __init__(
        self,
        tree: DimensionTree,
        arithmetic: Arithmetic = FLOAT64,
        ket: Sequence[Array] | None = None,
        matrices: Sequence[Array | None] | None = None,
    ) -> None:
        self.tree, self.arithmetic, self.ket, self.matrices = tree, arithmetic, ket, matrices

    def leaf(self, variable: int) -> Array | None:
        return None if self.matrices is None else self.matrices[variable]

    def top(self) -> Array:
        return self.arithmetic.eye(1)

    def projected(self, node: int, environments: Sequence[Array | None], core: Any = None) -> Array:
        """Return the ket in the bra's frame at a node: its core with each environment applied to its leg.

        This is the derivative by the conjugate of the bra's `core`, which is read only if it is its own ket.
        """
        result = core if self.ket is None else self.ket[node]
        for leg, environment in enumerate(environments):
            if environment is not None:
                result = mode_product(result, environment, leg, self.arithmetic)
        return result

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Array | None]) -> Array:
        ket = core if self.ket is None else self.ket[node]
        for other, environment in enumerate(environments):
            if environment is not None and other != leg:
                ket = mode_product(ket, environment, other, self.arithmetic)
        rows = unfold(self.arithmetic.conjugate(core), leg).T
        return product(rows, unfold(ket, leg), self.arithmetic)


def _contract_columns(core: Array, factors: Sequence[Array], arithmetic: Arithmetic) -> Array:
    """Return `contract_samples` with the samples along columns. With a wide core, all may be `WideArray`s."""
    first, *others = factors
    count = first.shape[1]
    if (
        len(others) == 1
        and type(first) is np.ndarray
        and first.dtype != object
        and type(core) is np.ndarray
        and core.shape[-1] <= 2 * len(first)
    ):
        rest = core.reshape(len(first), -1).T @ first
        return np.einsum("jkn,jn->kn", rest.reshape(*core.shape[1:], count), others[0])
    if LimbArray in map(
        type, (core, *factors)
    ):  # only products of matrices check that limbs keep each entry's digits
        rest = arithmetic.matmul(core.reshape(len(first), -1).T, first)
        for factor in others:
            slices = rest.reshape(len(factor), -1, count).transpose(2, 0, 1)
            rest = arithmetic.matmul(factor.T[:, None], slices)[:, 0].T
        return rest
    for factor in others:
        first = (first.reshape(-1, 1, count) * factor.reshape(1, -1, count)).reshape(-1, count)
    return product(core.reshape(-1, core.shape[-1]).T, first, arithmetic)


def contract_samples(core: Array, factors: Sequence[Array], arithmetic: Arithmetic = FLOAT64) -> Array:
    """Return `out[s, k] = Σ core[i, j, …, k] · factors[0][s, i] · factors[1][s, j] ⋯` for n samples s.

    It is fastest on factors in Fortran order, which is the order of the result.
    """
    count = factors[0].shape[0]
    step = max(_CACHED_ENTRIES * core.shape[-1] // core.size, 1)
    if count <= step or len(factors) == 1 or type(core) is not np.ndarray:
        return _contract_columns(core, [factor.T for factor in factors], arithmetic).T
    result = np.empty((core.shape[-1], count), dtype=np.result_type(core, *factors))
    for start in range(0, count, step):
        block = slice(start, start + step)
        result[:, block] = _contract_columns(core, [factor[block].T for factor in factors], arithmetic)
    return result.T


class Samples(MessagePass):
    """A real tensor contracted with one vector for each sample and variable. A message is (samples, rank).

    `features[variable]` is (samples, at least the tensor's size), fastest in Fortran order. Messages keep the
    dtype of the cores and features.
    """

    def __init__(
        self, tree: DimensionTree, features: Sequence[Array], arithmetic: Arithmetic = FLOAT64
    ) -> None:
        self.tree, self.features, self.arithmetic = tree, features, arithmetic

    def leaf(self, variable: int) -> Array:
        return self.features[variable]

    def top(self) -> Array:
        return self.arithmetic.ones((len(self.features[0]), 1)).astype(self.features[0].dtype)

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Array]) -> Array:
        others = [other for other in range(core.ndim) if other != leg]
        factors = [environments[other][:, : core.shape[other]] for other in others]
        return contract_samples(core.transpose(*others, leg), factors, self.arithmetic)
