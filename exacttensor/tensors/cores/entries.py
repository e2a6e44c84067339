"""Entries of a tree of cores, and its contraction with one vector for each variable."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.lapack import dot
from exacttensor.arithmetic.wide_range import THREADED, WideArray, checked, guarded, rescaled
from exacttensor.tensors.cores.evaluate import Values, ascend, in_blocks, watched_product
from exacttensor.tensors.cores.modes import is_identity, mode_product, product
from exacttensor.tensors.tree import DimensionTree

_FEW_SAMPLES, _FEW_PRODUCTS = 2**10, 2**18
"""Up to this many samples and multiplications, forming every slice's product is quicker than sorting samples."""
_KEPT_STARTS = 2**12
_SAMPLE_COST, _GROUP_COST = 100, 4000
"""The overhead of a product for one sample, and for one group of samples, in entries copied."""


def entries(
    tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, rows: Array, shape: tuple[int, ...]
) -> Values:
    """Return the (n, outputs) entries at the multi-indices `rows`, which are within `shape` and not negative."""
    if len(rows) == 1:
        return total(tree, cores, arithmetic, rows[0].tolist())
    variables: Any = tree.variable

    def sweep(block: slice, wide: bool) -> Values:
        indices = rows[block]
        count, few = len(indices), 0
        if arithmetic is FLOAT64 and count <= _FEW_SAMPLES:
            starts = _kept_starts if indices.size <= _KEPT_STARTS else _starts
            places, few = indices + starts(count, shape), _FEW_PRODUCTS // count

        def leaf_values(node: int) -> Array:
            return cores[node].take(indices[:, variables[node]], 0)

        def select(message: Array, node: int, leaf: int) -> Array:
            core, variable = cores[node], variables[leaf]
            if not is_identity(cores[leaf]):
                if count < shape[variable]:
                    return watched_product(core, [message, leaf_values(leaf)], arithmetic)
                core = checked(mode_product(core, cores[leaf], 1, arithmetic), core, cores[leaf])
            rank, size, outputs = core.shape
            if core.size <= few and size <= count:
                return dot(message, core.reshape(rank, -1)).reshape(-1, outputs).take(places[:, variable], 0)
            if count > size and count * (rank * outputs + _SAMPLE_COST) > size * _GROUP_COST:
                return _by_groups(message, core, indices[:, variable], arithmetic)
            matrices = core.take(indices[:, variable], 1).swapaxes(0, 1)
            return checked(arithmetic.matmul(message[:, None], matrices)[:, 0], message, core)

        return ascend(tree, cores, arithmetic, leaf_values, wide, select)

    return in_blocks(sweep, (len(rows), cores[-1].shape[-1]), arithmetic)


def _starts(count: int, shape: tuple[int, ...]) -> Array:
    """Return, per sample and variable, where the sample's run begins in a list of all slices' products."""
    return np.multiply.outer(np.arange(count), shape)


_kept_starts = lru_cache(maxsize=16)(_starts)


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
    return checked(result.take(back, axis=0), message, core)


def total(
    tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, vectors: Sequence[Any]
) -> Values:
    """Return the (1, outputs) contraction with one vector for each variable. An int stands for a unit vector."""
    times: Any = dot if arithmetic is FLOAT64 else arithmetic.matmul
    variables: Any = tree.variable

    def leaf_values(node: int) -> Array:
        vector, core = vectors[variables[node]], cores[node]
        return core[vector][None] if type(vector) is int else WideArray.of(vector[None]) @ core

    def sweep(wide: bool) -> Values:
        if wide:
            return ascend(tree, cores, arithmetic, leaf_values, wide)
        messages, exponent = list(cores), 0
        for node, vector in zip(tree.leaf, vectors, strict=True):
            if is_identity(cores[node]) and node:
                messages[node] = vector
            elif type(vector) is int:
                messages[node] = cores[node][vector]
            else:
                messages[node] = times(vector, cores[node])
                if cores[node].size > THREADED:
                    checked(messages[node], vector, cores[node])
        for node, children, checkpoint in tree.joints:
            message = cores[node]
            if len(children) == 2 and type(index := messages[children[1]]) is int:
                message, children = message[:, index], children[:1]
            core = message
            for child in children:
                row = messages[child]
                if type(row) is int:
                    message = message.reshape(len(cores[child]), -1)[row]
                else:
                    message = times(row, message if message.ndim == 2 else message.reshape(len(row), -1))
            if core.size > THREADED:
                checked(message, core, *(messages[k] for k in children if type(messages[k]) is not int))
            if checkpoint:
                message, shift = rescaled(message, arithmetic, guard=True)
                exponent += shift
            messages[node] = message
        return messages[-1][None].copy(), exponent  # it may be a view of a core

    return guarded(sweep, arithmetic)
