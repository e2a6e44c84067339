"""Cached contractions of a tree tensor with samples, for fitting one core at a time.

Seen from one core, the function is linear: its value at sample s is Σ core[i, j, …] a[s, i] b[s, j] ⋯,
with one factor a, b, … per axis. Moving to the next core recomputes one factor and keeps the rest.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from exacttensor.tensors.cores.evaluate import contract_samples
from exacttensor.tensors.cores.gauge import edge_axis, move_centre, orthogonalise, path
from exacttensor.tensors.tree_tensor import TreeTensor

_BLOCK_ENTRIES = 2**17


class Messages:
    """The cores of a scalar float64 tensor, and for each edge its far side evaluated at the samples.

    `features[j]` holds the basis of variable j at the n samples: (n, at least the tensor's size), fastest
    in Fortran order. All cores but `cores[centre]` are isometries, and only that one may be replaced.
    """

    def __init__(self, tensor: TreeTensor, features: Sequence[np.ndarray]) -> None:
        self.tree, self.features, self.centre = tensor.tree, features, tensor.tree.root
        self.cores, shift = orthogonalise(tensor.tree, tensor.cores)
        self.cores[-1] = np.ldexp(self.cores[-1], shift + tensor.exponent)
        self._empty = tensor.with_cores((), -tensor.exponent)
        self._edges: dict[int, np.ndarray] = {}
        for node in range(self.tree.root):
            self._send(node, self.tree.parent[node])

    def tensor(self) -> TreeTensor:
        """Return the present tensor."""
        return self._empty.with_cores(self.cores)

    def sweep(self) -> Iterator[int]:
        """Make each node the centre in turn, parents first; O(d) moves in all."""
        for node in reversed(range(len(self.tree))):
            for source, target in pairwise(path(self.tree, self.centre, node)):
                move_centre(self.tree, self.cores, source, target)
                self._send(source, target)
            self.centre = node
            yield node

    def factors(self) -> list[np.ndarray]:
        """Return an (n, length) factor for each axis of the centre's core."""
        return [self._factor(self.centre, axis) for axis in range(self.cores[self.centre].ndim)]

    def values(self) -> np.ndarray:
        """Return the function at the samples."""
        return values(self.factors(), self.cores[self.centre])

    def _factor(self, node: int, axis: int) -> np.ndarray:
        tree = self.tree
        if axis == self.cores[node].ndim - 1:
            return np.ones((len(self.features[0]), 1)) if node == tree.root else self._edges[node]
        variable = tree.variable[node]
        if variable is not None:
            return self.features[variable][:, : len(self.cores[node])]
        child = tree.children[node][axis]
        if child not in self._edges:
            self._edges[child] = contract_samples(self.cores[child], [self._factor(child, 0)])
        return self._edges[child]

    def _send(self, source: int, target: int) -> None:
        """Renew the message from the isometry `source` to its neighbour `target`."""
        tree, core = self.tree, self.cores[source]
        if not tree.children[source]:
            self._edges.pop(source, None)
            return
        axis = edge_axis(tree, source, target) % core.ndim
        others = [other for other in range(core.ndim) if other != axis]
        message = contract_samples(core.transpose(*others, axis), [self._factor(source, a) for a in others])
        if tree.children[target]:
            # Leaves hold most of the ranks and their messages are quickly made again.
            for child in tree.children[source]:
                if not tree.children[child]:
                    self._edges.pop(child, None)
        self._edges[source if target == tree.parent[source] else target] = message


def design(factors: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (n, core size) matrix whose product with the flattened core is `values`."""
    outer = factors[0].T
    for factor in factors[1:]:
        outer = (outer[:, None] * factor.T).reshape(-1, len(factor))
    return outer.T


def values(factors: Sequence[np.ndarray], core: np.ndarray) -> np.ndarray:
    """Return Σ core[i, j, …] · factors[0][s, i] · factors[1][s, j] ⋯ for each sample s."""
    result = np.empty(len(factors[0]))
    for block in _blocks(factors):
        partial = core.reshape(len(core), -1).T @ factors[0][block].T
        for factor in factors[1:]:
            rows = factor[block].T
            partial = np.einsum("iks,is->ks", partial.reshape(len(rows), -1, rows.shape[1]), rows)
        result[block] = partial[0]
    return result


def gradient(factors: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return Σₛ weights[s] · factors[0][s] ⊗ factors[1][s] ⊗ ⋯, the adjoint of `values`."""
    total = sum(
        factors[0][block].T @ design([weights[block, None], *(factor[block] for factor in factors[:0:-1])])
        for block in _blocks(factors)
    )
    backwards = np.reshape(total, (-1, *(factor.shape[1] for factor in factors[:0:-1])))
    return backwards.transpose(0, *range(len(factors) - 1, 0, -1))


def _blocks(factors: Sequence[np.ndarray]) -> list[slice]:
    """Split the samples so that temporary arrays stay in cache."""
    width = 1
    for factor in factors[1:]:
        width *= factor.shape[1]
    step = max(_BLOCK_ENTRIES // max(width, 8), 64)
    return [slice(start, start + step) for start in range(0, len(factors[0]), step)]
