"""The operator's messages on two chains that meet at the root, arranged for ranks in the hundreds.

A chain's core is (r, n, r): the chain below it, a thin leaf, and its parent. With b channels, each product
below costs about 2 b n r³, whatever the number of terms that pass through the node.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.operators.discrete import DiscreteOperator
from exacttensor.operators.tree_contraction import Contraction

BLOCK = 2**19
"""Entries of an intermediate product, so that it stays in the cache."""


class ChainContraction(Contraction):
    """The messages of a symmetric operator in float64. The root's core is (r, r, states).

    The environment of the states must be diagonal, which makes the root's cost linear in their number.
    """

    def __init__(self, operator: DiscreteOperator) -> None:
        super().__init__(operator)
        self.coefficients = cache(self._coefficients)

    def _coefficients(self, node: int) -> Array:
        """Return the coefficient of each choice of channels on a node's three legs."""
        entries, values = self.entries(node)
        dense = np.zeros([self.operator.bond[one] for one in (*self.tree.children[node], node)])
        dense[tuple(entries.T)] = values
        return dense

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Array]) -> Array:
        if not self.tree.children[node]:
            return super().message(node, leg, core, environments)
        coefficients = self.coefficients(node)
        if node == self.tree.root:
            return _from_root(coefficients, leg, core, environments)
        if leg == 1:
            return _to_leaf(coefficients, core, environments)
        if leg == 0:
            coefficients, core = np.ascontiguousarray(coefficients.T), np.ascontiguousarray(core.T)
        total = np.zeros((core.shape[-1], coefficients.shape[-1] * core.shape[-1]))
        for rows, images in _Half(coefficients, environments[2 - leg], environments[1])(core):
            total += core[rows].reshape(len(images), -1).T @ images
        return np.ascontiguousarray(total.reshape(len(total), -1, core.shape[-1]).swapaxes(0, 1))

    def operator_at(self, node: int, environments: Sequence[Array]) -> Callable[[Array, Array], Array]:
        """Return the operator as a function of a core and its parent's environment, away from the root."""
        if not self.tree.children[node]:
            return lambda core, above: (environments[0] @ core @ above.swapaxes(1, 2)).sum(axis=0)
        half = _Half(self.coefficients(node), *environments[:2])

        def apply(core: Array, above: Array) -> Array:
            stacked = above.swapaxes(1, 2).reshape(-1, above.shape[1])
            return np.vstack([images @ stacked for _, images in half(core)]).reshape(*core.shape[:2], -1)

        return apply

    def diagonal(self, node: int, environments: Sequence[Array]) -> Array:
        """Return the diagonal of the operator on a node's core."""
        *below, above = (environment.diagonal(0, 1, 2) for environment in environments)
        if len(below) == 1:
            return below[0].T @ above
        return below[1].T @ np.tensordot(below[0].T, self.coefficients(node) @ above, 1)

    def root_operator(self, left: Array, right: Array) -> "RootOperator":
        """Return the operator on the states, from the messages of the two chains."""
        return RootOperator(left, np.tensordot(self.coefficients(self.tree.root)[..., 1], right, 1))


class RootOperator:
    """X ↦ Σ left[c] · X · right[c]ᵀ, on states that are flattened into rows. It pickles."""

    def __init__(self, left: Array, right: Array) -> None:
        self.shape = left.shape[1], right.shape[1]
        self.left = left.swapaxes(0, 1).reshape(-1, left.shape[2])
        self.right = right.swapaxes(1, 2).reshape(-1, right.shape[1])
        self.diagonal = left.diagonal(0, 1, 2).T @ right.diagonal(0, 1, 2)

    def __call__(self, rows: Array) -> Array:
        states = rows.reshape(-1, *self.shape)
        parts = np.array_split(
            states, min(len(states), 1 + len(states) * len(self.left) * self.shape[1] // BLOCK)
        )
        return np.vstack(
            [(self.left @ part).reshape(-1, len(self.right)) @ self.right for part in parts]
        ).reshape(rows.shape)


class _Half:
    """The environments of a core's first two legs, applied to it for each channel of the last."""

    def __init__(self, coefficients: Array, chain: Array, leaf: Array) -> None:
        self.channels = len(chain)
        self.chain = np.ascontiguousarray(chain.swapaxes(0, 1))
        self.mixing = (
            np.tensordot(coefficients, leaf, (1, 0))
            .transpose(2, 1, 0, 3)
            .reshape(-1, len(chain) * leaf.shape[2])
        )

    def __call__(self, core: Array) -> Iterator[tuple[slice, Array]]:
        """Yield ranges of the first leg, and for each the images (range · n, channels · last leg)."""
        rank, size, last = core.shape
        step = max(8, BLOCK // (max(self.mixing.shape) * last))
        for first in range(0, rank, step):
            chain = self.chain[first : first + step]
            part = (chain.reshape(-1, rank) @ core.reshape(rank, -1)).reshape(len(chain), -1, last)
            yield slice(first, first + step), (self.mixing @ part).reshape(len(chain) * size, -1)


def _to_leaf(coefficients: Array, core: Array, environments: Sequence[Array]) -> Array:
    (chain, _, above), (rank, size, last) = environments, core.shape
    overlaps = np.zeros((len(chain) * size, len(above) * size))
    stacked = above.swapaxes(0, 1).reshape(last, -1)
    step = max(8, BLOCK // (max(overlaps.shape) * last))
    for first in range(0, rank, step):
        kets = chain[:, first : first + step].reshape(-1, rank) @ core.reshape(rank, -1)
        kets = kets.reshape(len(chain), -1, size, last).swapaxes(1, 2).reshape(len(overlaps), -1)
        bras = (core[first : first + step].reshape(-1, last) @ stacked).reshape(-1, size, len(above), last)
        overlaps += kets @ bras.transpose(2, 1, 0, 3).reshape(overlaps.shape[1], -1).T
    overlaps = overlaps.reshape(len(chain), size, len(above), size)
    return np.tensordot(coefficients, overlaps, ((0, 2), (0, 2))).swapaxes(1, 2)


def _from_root(coefficients: Array, leg: int, core: Array, environments: Sequence[Array]) -> Array:
    if leg == 2:
        (left, right, *_), columns = environments, core.reshape(-1, core.shape[-1])
        images = RootOperator(left, np.tensordot(coefficients[..., 1], right, 1))(columns.T)
        return (np.stack([RootOperator(left[:1], right[:1])(columns.T), images]) @ columns).swapaxes(1, 2)
    other, top = environments[1 - leg], environments[2].diagonal(0, 1, 2)
    mixtures = np.tensordot(np.moveaxis(coefficients, leg, 0)[..., 1], other, 1)
    states, rank = np.ascontiguousarray(core.transpose(2, 1 - leg, leg)), core.shape[leg]
    stacked = mixtures.swapaxes(0, 1).reshape(-1, other.shape[2])
    total = np.zeros((rank, len(mixtures) * rank))
    for state, weight in zip(states, top[1], strict=True):
        total += weight * state.T @ (stacked @ state).reshape(len(state), -1)
    message = np.ascontiguousarray(total.reshape(rank, len(mixtures), rank).swapaxes(0, 1))
    message[0] += np.tensordot(states * top[0][:, None, None], other[0] @ states, ((0, 1), (0, 1)))
    return message
