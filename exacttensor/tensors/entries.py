"""Entries of a tree of cores, and its contraction with one vector for each variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.wide_range import WIDE, Scaling, has_range, in_range
from exacttensor.tensors.cores.modes import is_identity, mode_product, product
from exacttensor.tensors.evaluate import ScaledSamples, Values, in_blocks
from exacttensor.tensors.messages import MessagePass
from exacttensor.tensors.tree import DimensionTree

_FEW_PRODUCTS = 2**18
"""Up to this many multiplications, forming every slice's product is quicker than sorting samples."""
_SAMPLE_COST, _GROUP_COST = 100, 4000
"""The overhead of a product for one sample, and for one group of samples, in entries copied."""


def entries(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, rows: Array) -> Values:
    """Return the (n, outputs) entries at the multi-indices `rows`, which are within the shape and not negative."""

    def contract(block: slice, scaling: Scaling) -> Values:
        return _Entries(tree, cores, arithmetic, rows[block], scaling).values(cores)

    return in_blocks(contract, (len(rows), cores[-1].shape[-1]), arithmetic, cores=cores)


class _Entries(ScaledSamples):
    """The pass of unit vectors. A node whose second and last child is a leaf picks slices of its core."""

    def __init__(
        self,
        tree: DimensionTree,
        cores: Sequence[Array],
        arithmetic: Arithmetic,
        indices: Array,
        scaling: Scaling,
    ) -> None:
        variables: Any = tree.variable

        def rows(node: int, *_: object) -> Array:
            return cores[node].take(indices[:, variables[node]], 0)

        super().__init__(tree, arithmetic, rows, slice(0, len(indices)), scaling)
        self.cores, self.indices = cores, indices

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Any]) -> Values | None:
        tree, scaling = self.tree, self.scaling
        if not tree.children[node]:
            is_second = node != tree.root and tree.children[tree.parent[node]][1:] == (node,)
            if is_second and scaling is not WIDE and (len(core) <= len(self.indices) or is_identity(core)):
                return None
        elif environments[1] is None:
            leaf, (message, exponents) = tree.children[node][1], environments[0]
            if not is_identity(rows := self.cores[leaf]):
                core = scaling.checked(mode_product(core, rows, 1, self.arithmetic), core, rows)
            selected = self._selected(message, core, tree.variable[leaf] or 0)
            selected, shifts = scaling.rescaled(selected, message, core, axis=1)
            return selected, exponents + shifts
        return super().message(node, leg, core, environments)

    def _selected(self, message: Array, core: Array, variable: int) -> Array:
        """Return each row of `message` times the slice of `core` that its sample picks."""
        (rank, size, outputs), indices = core.shape, self.indices[:, variable]
        count = len(indices)
        if has_range(self.arithmetic) and size <= count <= _FEW_PRODUCTS // core.size:
            products = message.dot(core.reshape(rank, -1)).reshape(-1, outputs)
            return products.take(np.arange(0, count * size, size) + indices.astype(np.intp), 0)
        if LimbArray in (type(core), type(message)):
            return _by_blocks(self.scaling.lift(message), core, indices, self.arithmetic)
        if count > size and count * (rank * outputs + _SAMPLE_COST) > size * _GROUP_COST:
            return _by_groups(message, core, indices, self.arithmetic)
        return self.arithmetic.matmul(message[:, None], core.take(indices, 1).swapaxes(0, 1))[:, 0]


def _by_groups(message: Array, core: Array, indices: Array, arithmetic: Arithmetic) -> Array:
    """Multiply all the rows of `message` that share an index by the one matrix `core[:, index]`."""
    indices = indices.astype(np.min_scalar_type(core.shape[1]))  # short integers get a radix sort
    order = np.argsort(indices, kind="stable")
    grouped, start = message.take(order, axis=0), 0
    result = np.empty((len(order), core.shape[2]), dtype=message.dtype)
    for index, stop in enumerate(np.bincount(indices).cumsum().tolist()):
        if start < stop:
            result[start:stop] = product(grouped[start:stop], core[:, index], arithmetic)
        start = stop
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return result.take(back, axis=0)


def _by_blocks(message: Array, core: Array, indices: Array, arithmetic: Arithmetic) -> Array:
    """Return `_by_groups` as one batched product, of equal blocks of rows that share an index."""
    order, counts = np.argsort(indices, kind="stable"), np.bincount(indices)
    length = min(counts.max(), 2 * len(indices) // np.count_nonzero(counts))  # one block an index, if even
    blocks = -(-counts // length)
    padding = np.cumsum(blocks * length - counts) - (blocks * length - counts)
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) + padding.repeat(counts)
    rows = np.zeros(blocks.sum() * length, int)
    rows[places] = np.arange(len(order))
    slices = core.take(np.arange(len(counts)).repeat(blocks), 1).swapaxes(0, 1)
    products = arithmetic.matmul(message.take(rows, 0).reshape(len(slices), length, -1), slices)
    return products.reshape(len(rows), -1).take(places, 0)


def total(
    tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, vectors: Sequence[Any]
) -> Values:
    """Return the (1, outputs) contraction with one vector for each variable. Ints stand for unit vectors."""
    given = None if type(vectors[0]) is int else np.concatenate(vectors)

    def contract(scaling: Scaling) -> Values:
        scaling.check_product(given, given, given)  # so that they can multiply unchecked products
        contraction = _Total(tree, arithmetic, vectors, scaling)
        mantissas, own = scaling.parts(contraction.at_root(cores))
        return mantissas.copy(), own + contraction.shift  # it may be a view of a core

    return in_range(contract, arithmetic)


@dataclass(eq=False)
class _Total(MessagePass):
    """The pass of one vector for each variable. A message is a row, or the index of a unit vector."""

    tree: DimensionTree
    arithmetic: Arithmetic
    vectors: Sequence[Any]
    scaling: Scaling
    shift: int = 0
    """The power of two taken out of all messages."""

    def leaf(self, variable: int) -> Any:
        vector = self.vectors[variable]
        return vector if type(vector) is int else vector[None]

    def top(self) -> None:
        return None

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Any]) -> Any:
        *rows, _ = environments
        if leg == 1 and node and is_identity(core):
            return rows[0]
        if leg == 2 and type(rows[1]) is int:
            core = core[:, rows.pop()]
        message = self.scaling.lift(np.asarray(core))
        for length, row in zip(core.shape, rows, strict=False):
            slices = message.reshape(length, -1)
            message = slices[row][None] if type(row) is int else product(row, slices, self.arithmetic)
        message, shift = self.scaling.rescaled(message, core, *rows)
        self.shift += shift
        return message
