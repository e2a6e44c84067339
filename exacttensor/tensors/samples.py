"""Contraction of a tree with one vector per sample and variable."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.tensors.modes import product
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.wide import WideArray, guarded, shifted

_CACHED_ENTRIES = 2**16
"""Entries in a temporary array that still fits the second-level cache."""
_SAMPLES = 4096
_RESCALE_EVERY = 16


def _contract_columns(core: Array, factors: Sequence[Array], arithmetic: Arithmetic) -> Array:
    outer = factors[0]
    count = outer.shape[1]
    for factor in factors[1:]:
        outer = (outer.reshape(-1, 1, count) * factor.reshape(1, -1, count)).reshape(-1, count)
    return product(core.reshape(-1, core.shape[-1]).T, outer, arithmetic)


def contract_samples(core: Array, factors: Sequence[Array], arithmetic: Arithmetic = FLOAT64) -> Array:
    """Return `out[s, k] = Σ core[i, j, …, k] · factors[0][s, i] · factors[1][s, j] ⋯` for n samples s.

    It is fastest on factors in Fortran order, which is the order of the result.
    """
    count = factors[0].shape[0]
    step = max(_CACHED_ENTRIES * core.shape[-1] // core.size, 1)
    if count <= step or len(factors) == 1:
        return _contract_columns(core, [factor.T for factor in factors], arithmetic).T
    result = np.empty((core.shape[-1], count), dtype=core.dtype)
    for start in range(0, count, step):
        block = slice(start, start + step)
        result[:, block] = _contract_columns(core, [factor[block].T for factor in factors], arithmetic)
    return result.T


def evaluate(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    count: int,
    leaf_values: Callable[[int, slice], Array],
) -> Scaled:
    """Return the (count, outputs) values of the tree contracted per sample.

    `leaf_values(node, block)` is a leaf's core contracted with a block of samples: (samples, rank).
    """

    def plain(block: slice) -> tuple[Array, Any]:
        pending: dict[int, Array] = {}
        exponents = np.zeros((block.stop - block.start, 1), dtype=np.int64)
        products = 0
        for node, children in enumerate(tree.children):
            if not children:
                pending[node] = leaf_values(node, block)
                continue
            message = contract_samples(cores[node], [pending.pop(child) for child in children], arithmetic)
            products += 1
            if arithmetic == FLOAT64 and products % _RESCALE_EVERY == 0:
                shifts = np.frexp(np.abs(message).max(axis=1, keepdims=True))[1]
                message = np.ldexp(message, -shifts)
                exponents += shifts
            pending[node] = message
        return pending[tree.root], exponents

    def wide(block: slice) -> tuple[Array, Any]:
        pending: dict[int, Any] = {}
        for node, children in enumerate(tree.children):
            pending[node] = (
                _contract_columns(cores[node], [pending.pop(child) for child in children], arithmetic)
                if children
                else WideArray.of(leaf_values(node, block).T)
            )
        result = pending[tree.root].T.scaled()
        return result.mantissa, result.exponent

    mantissas = arithmetic.zeros((count, cores[-1].shape[-1]))
    exponents = np.zeros(mantissas.shape, dtype=np.int64)
    for start in range(0, count, _SAMPLES):
        block = slice(start, min(start + _SAMPLES, count))
        mantissas[block], exponents[block] = guarded(partial(plain, block), partial(wide, block), arithmetic)
    return Scaled(mantissas, exponents, arithmetic)


def entries(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, rows: Array) -> Scaled:
    """Return the (n, outputs) entries at the multi-indices `rows`."""

    def leaf_values(node: int, block: slice) -> Array:
        return cores[node].T.take(rows[block, tree.variable[node]], axis=1).T

    return evaluate(tree, cores, arithmetic, len(rows), leaf_values)


def shaped(values: Scaled, exponent: int, batch: tuple[int, ...]) -> Scaled:
    """Return (n, outputs) values times 2^exponent in the shape of their batch; a lone output loses its axis."""
    outputs = values.mantissa.shape[1]
    shape = batch if outputs == 1 else (*batch, outputs)
    exponents = values.exponent + exponent
    return Scaled(values.mantissa.reshape(shape)[()], exponents.reshape(shape)[()], values.arithmetic)


def plain_array(values: Array, exponent: int, arithmetic: Arithmetic) -> Array:
    """Return 2^exponent × values as users get them; `RangeError` if float64 cannot hold the largest."""
    if arithmetic != FLOAT64:
        return arithmetic.export(arithmetic.ldexp(values, exponent) if exponent else values)
    Scaled(max(values.max(), -values.min()), exponent).to_float()
    return shifted(values, exponent)
