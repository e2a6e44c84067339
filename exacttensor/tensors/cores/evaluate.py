"""Contraction of a tree with one vector per sample and variable."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled, plain
from exacttensor.arithmetic.wide_range import WideArray, checked, guarded, shifted
from exacttensor.tensors.cores.modes import product
from exacttensor.tensors.tree import DimensionTree

_CACHED_ENTRIES = 7 * 2**13
"""Entries in a temporary array that still fits the second-level cache."""
_SAMPLES = 4032
"""Samples in a block. Rows a power of two apart would compete for the same lines of the cache."""
_KEPT_ENTRIES = 2**24
_RESCALE_EVERY = 8

Values = tuple[Array, Any]
"""(samples, outputs) mantissas, and one exponent or an array of them that broadcasts."""
Leaves = Callable[[int, slice, bool], Array]
"""From a leaf, a block of samples and `wide` to the leaf's core contracted with the samples: (samples, rank)."""
_Message = tuple[Array, Any, int]
"""(rank, samples) values, each sample's exponent, and the products made since they were last rescaled."""


def _contract_columns(core: Array, factors: Sequence[Array], arithmetic: Arithmetic) -> Array:
    """Return `contract_samples` with the samples along columns. The factors may be `WideArray`s."""
    first, *others = factors
    count = first.shape[1]
    if (
        len(others) == 1
        and type(first) is np.ndarray
        and first.dtype != object
        and core.shape[-1] <= 2 * len(first)
    ):
        rest = core.reshape(len(first), -1).T @ first
        return np.einsum("jkn,jn->kn", rest.reshape(*core.shape[1:], count), others[0])
    for factor in others:
        first = (first.reshape(-1, 1, count) * factor.reshape(1, -1, count)).reshape(-1, count)
    return product(core.reshape(-1, core.shape[-1]).T, first, arithmetic)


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


def watched(message: Array) -> Array:
    """Return `message`, raising for `guarded` if a float lies outside 10^±77: einsum sets no flags itself."""
    if type(message) is np.ndarray and message.dtype != object:
        np.square(np.square(message))
    return message


def watched_core(core: Array) -> Array:
    """Return `core`, raising if it could take the product of two watched factors out of range unseen."""
    if core.dtype != object:
        np.multiply(np.square(core), 1e20)
    return core


def watched_product(core: Array, factors: Sequence[Array], arithmetic: Arithmetic) -> Array:
    """Return `contract_samples`, raising for `guarded` near the ends of float64's range."""
    message = contract_samples(watched_core(core), list(map(watched, factors)), arithmetic)
    return checked(message, core, *factors) if len(factors) > 2 else message


def _levelled(message: Array) -> tuple[Array, Array]:
    """Return a (samples, rank) float64 message with each row of size near 1, and the (samples, 1) exponents."""
    shifts = np.frexp(np.abs(message) @ np.ones((message.shape[1], 1)))[1]
    return watched(np.ldexp(message, -shifts)), shifts.astype(np.int64)


def evaluate(
    tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, count: int, leaf_values: Leaves
) -> Scaled:
    """Return the (count, outputs) values of the tree contracted per sample."""

    def sweep(block: slice, wide: bool) -> Values:
        return ascend(tree, cores, arithmetic, lambda node: leaf_values(node, block, wide), wide)

    return Scaled(*in_blocks(sweep, (count, cores[-1].shape[-1]), arithmetic), arithmetic)


def ascend(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    leaf_values: Callable[[int], Array],
    wide: bool,
    shortcut: Callable[[Array, int, int], Array] | None = None,
) -> Values:
    """Contract one block of samples from the leaves up, as a sweep for `guarded`.

    At a node whose second and last child is a leaf, `shortcut(first child's message, node, leaf)` does the step.
    """
    pending: dict[int, Any] = {}
    exponents: Any = 0
    message: Any = None if tree.joints else leaf_values(0)
    for node, children, checkpoint in tree.joints:
        if shortcut and len(children) == 2 and children[1] not in pending and not wide:
            first, leaf = children
            message = shortcut(pending.pop(first) if first in pending else leaf_values(first), node, leaf)
        else:
            factors = [pending.pop(child) if child in pending else leaf_values(child) for child in children]
            if wide:
                message = _contract_columns(
                    cores[node], [WideArray.of(one).T for one in factors], arithmetic
                ).T
            else:
                message = watched_product(cores[node], factors, arithmetic)
        if checkpoint and arithmetic is FLOAT64 and not wide:
            message, shifts = _levelled(message)
            exponents = exponents + shifts
        pending[node] = message
    if wide:
        return WideArray.of(message).parts()
    return message, exponents


def gradient(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    count: int,
    leaf_values: Leaves,
    leaf_slopes: Leaves,
) -> Scaled:
    """Return the (count, d) values of a scalar tree with each leaf in turn replaced by its slopes."""

    def sweep(block: slice, wide: bool) -> Values:
        lift = WideArray.of if wide else watched

        def joined(core: Array, factors: Sequence[_Message]) -> _Message:
            columns, exponents, products = zip(*factors, strict=True)
            message = _contract_columns(core if wide else watched_core(core), columns, arithmetic)
            if sum(products) < _RESCALE_EVERY or wide or arithmetic != FLOAT64:
                return lift(message), sum(exponents), sum(products) + 1
            message, shifts = _levelled(message.T)
            return message.T, sum(exponents, shifts[:, 0]), 0

        below: list[_Message] = []
        for node, children in enumerate(tree.children[:-1]):
            factors = [below[child] for child in children]
            below.append(
                joined(cores[node], factors) if children else (lift(leaf_values(node, block, wide).T), 0, 0)
            )
        above = {tree.root: (lift(arithmetic.ones((1, block.stop - block.start))), 0, 0)}
        rows: list[Any] = [None] * tree.dimension
        exponents = np.zeros((tree.dimension, block.stop - block.start), dtype=np.int64)
        for node in reversed(range(len(tree))):
            outside, children = above.pop(node), tree.children[node]
            if not children:
                variable, terms = (
                    tree.variable[node] or 0,
                    outside[0] * lift(leaf_slopes(node, block, wide).T),
                )
                rows[variable] = product(arithmetic.ones((1, terms.shape[0])), terms, arithmetic)
                exponents[variable] = outside[1]
            for axis, child in enumerate(children):
                factors = [*(below[other] for other in children if other != child), outside]
                axes = [*range(axis), *range(axis + 1, len(factors) + 1), axis]
                above[child] = joined(cores[node].transpose(axes), factors)
        if not wide:
            return np.concatenate(rows).T, exponents.T
        parts = (
            np.concatenate([row.mantissas for row in rows]),
            np.concatenate([row.exponents for row in rows]),
        )
        return WideArray(*parts).T.parts()

    kept = sum(core.shape[-1] for core in cores)
    step = min(_SAMPLES, _KEPT_ENTRIES // kept + 1)
    return Scaled(*in_blocks(sweep, (count, tree.dimension), arithmetic, step), arithmetic)


def in_blocks(
    sweep: Callable[[slice, bool], Values],
    shape: tuple[int, int],
    arithmetic: Arithmetic,
    step: int = _SAMPLES,
) -> Values:
    """Gather `sweep(block, wide)` over blocks of samples, going wide only where float64 needs it."""
    if 0 < shape[0] <= step:
        return guarded(partial(sweep, slice(0, shape[0])), arithmetic)
    mantissas, exponents = arithmetic.zeros(shape), np.zeros(shape, dtype=np.int64)
    for start in range(0, shape[0], step):
        block = slice(start, min(start + step, shape[0]))
        mantissas[block], exponents[block] = guarded(partial(sweep, block), arithmetic)
    return mantissas, exponents


def in_batch(values: Values, exponent: int, batch: tuple[int, ...]) -> tuple[Any, Any]:
    """Return values times 2^exponent in the shape of their batch; a lone output loses its axis."""
    mantissas, exponents = values
    shape = batch if mantissas.shape[1] == 1 else (*batch, mantissas.shape[1])
    if not isinstance(exponents, int):
        exponents = (exponents + np.zeros(mantissas.shape, np.int64)).reshape(shape)[()]
    return mantissas.reshape(shape) if shape else mantissas.item(), exponents + exponent


def shaped(values: Scaled, exponent: int, batch: tuple[int, ...]) -> Scaled:
    """Return `in_batch` with an exponent for each value."""
    mantissas, exponents = in_batch((values.mantissa, values.exponent), exponent, batch)
    if isinstance(mantissas, np.ndarray):
        exponents = np.full(mantissas.shape, exponents)
    return Scaled(mantissas, exponents, values.arithmetic)


def plain_array(values: Array, exponent: int, arithmetic: Arithmetic) -> Array:
    """Return 2^exponent × values as users get them; `RangeError` if float64 cannot hold the largest."""
    if arithmetic != FLOAT64:
        return arithmetic.export(arithmetic.ldexp(values, exponent) if exponent else values)
    if not exponent:
        return values
    plain(max(values.max(), -values.min()), exponent, FLOAT64)
    return shifted(values, exponent)
