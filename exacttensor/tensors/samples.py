"""Contraction of a tree with one vector per sample and variable."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.tensors.modes import mode_product, product
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.wide import WideArray, guarded, shifted

_CACHED_ENTRIES = 2**16
"""Entries in a temporary array that still fits the second-level cache."""
_SAMPLES = 4096
_KEPT_ENTRIES = 2**24
_RESCALE_EVERY = 8
_GROUP = 32
"""Samples that share an index repay a product of their own from about this many."""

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


def _watched(message: Array) -> Array:
    """Return `message`, raising for `guarded` if a float lies outside 10^±77: einsum sets no flags itself."""
    if type(message) is np.ndarray and message.dtype != object:
        np.square(np.square(message))
    return message


def _levelled(message: Array) -> tuple[Array, Array]:
    """Return a (samples, rank) float64 message with each row of size near 1, and the (samples, 1) exponents."""
    shifts = np.frexp(np.abs(message) @ np.ones((message.shape[1], 1)))[1]
    return _watched(np.ldexp(message, -shifts)), shifts


def evaluate(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    count: int,
    leaf_values: Callable[[int, slice], Array],
    shortcuts: Mapping[int, Callable[[Array, slice], Array]] | None = None,
) -> Scaled:
    """Return the (count, outputs) values of the tree contracted per sample.

    `leaf_values(node, block)` is a leaf's core contracted with a block of samples: (samples, rank).
    `shortcuts[leaf](message, block)` goes from the message of a leaf's one sibling straight to their parent's.
    """

    def sweep(block: slice, wide: bool) -> Scaled:
        skipped = {} if wide else shortcuts or {}
        pending: dict[int, Any] = {}
        exponents = np.zeros((block.stop - block.start, 1), dtype=np.int64)
        products = 0
        for node, children in enumerate(tree.children):
            if node in skipped:
                continue
            factors = [pending.pop(child) for child in children if child not in skipped]
            if not children:
                message: Any = WideArray.of(leaf_values(node, block)) if wide else leaf_values(node, block)
            elif wide:
                message = _contract_columns(cores[node], [factor.T for factor in factors], arithmetic).T
            elif len(factors) < len(children):
                message = skipped[children[0] if children[0] in skipped else children[1]](factors[0], block)
            else:
                message = contract_samples(cores[node], list(map(_watched, factors)), arithmetic)
            products += bool(children)
            if products >= _RESCALE_EVERY and arithmetic == FLOAT64 and not wide:
                (message, shifts), products = _levelled(message), 0
                exponents += shifts
            pending[node] = message
        return message.scaled() if wide else Scaled(_watched(message), exponents, arithmetic)

    return _in_blocks(sweep, (count, cores[-1].shape[-1]), arithmetic, _SAMPLES)


def gradient(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    count: int,
    leaf_values: Callable[[int, slice], Array],
    leaf_slopes: Callable[[int, slice], Array],
) -> Scaled:
    """Return the (count, d) values of a scalar tree with each leaf in turn replaced by its slopes."""

    def sweep(block: slice, wide: bool) -> Scaled:
        lift = WideArray.of if wide else _watched

        def joined(core: Array, factors: Sequence[_Message]) -> _Message:
            columns, exponents, products = zip(*factors, strict=True)
            values = _contract_columns(core, columns, arithmetic)
            if sum(products) < _RESCALE_EVERY or wide or arithmetic != FLOAT64:
                return lift(values), sum(exponents), sum(products) + 1
            values, shifts = _levelled(values.T)
            return values.T, sum(exponents, shifts[:, 0].astype(np.int64)), 0

        below: list[_Message] = []
        for node, children in enumerate(tree.children[:-1]):
            factors = [below[child] for child in children]
            below.append(
                joined(cores[node], factors) if children else (lift(leaf_values(node, block).T), 0, 0)
            )
        above = {tree.root: (lift(arithmetic.ones((1, block.stop - block.start))), 0, 0)}
        rows: list[Any] = [None] * tree.dimension
        exponents = np.zeros((tree.dimension, block.stop - block.start), dtype=np.int64)
        for node in reversed(range(len(tree))):
            outside, children = above.pop(node), tree.children[node]
            if not children:
                variable, terms = tree.variable[node] or 0, outside[0] * lift(leaf_slopes(node, block).T)
                rows[variable] = product(arithmetic.ones((1, terms.shape[0])), terms, arithmetic)
                exponents[variable] = outside[1]
            for axis, child in enumerate(children):
                factors = [*(below[other] for other in children if other != child), outside]
                axes = [*range(axis), *range(axis + 1, len(factors) + 1), axis]
                above[child] = joined(cores[node].transpose(axes), factors)
        if not wide:
            return Scaled(np.concatenate(rows).T, exponents.T, arithmetic)
        parts = (
            np.concatenate([row.mantissas for row in rows]),
            np.concatenate([row.exponents for row in rows]),
        )
        return WideArray(*parts).T.scaled()

    kept = sum(core.shape[-1] for core in cores)
    return _in_blocks(sweep, (count, tree.dimension), arithmetic, min(_SAMPLES, _KEPT_ENTRIES // kept + 1))


def _in_blocks(
    sweep: Callable[[slice, bool], Scaled], shape: tuple[int, int], arithmetic: Arithmetic, step: int
) -> Scaled:
    """Gather `sweep(block, wide)` over blocks of samples, going wide only where float64 needs it."""
    mantissas, exponents = arithmetic.zeros(shape), np.zeros(shape, dtype=np.int64)
    for start in range(0, shape[0], step):
        block = slice(start, min(start + step, shape[0]))
        values = guarded(partial(sweep, block, False), partial(sweep, block, True), arithmetic)
        mantissas[block], exponents[block] = values.mantissa, values.exponent
    return Scaled(mantissas, exponents, arithmetic)


def entries(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, rows: Array) -> Scaled:
    """Return the (n, outputs) entries at the multi-indices `rows`."""

    def leaf_values(node: int, block: slice) -> Array:
        return cores[node].take(rows[block, tree.variable[node]], axis=0)

    def by_index(leaf: int, message: Array, block: slice) -> Array:
        """Multiply all the samples that share the leaf's index by the one matrix that it selects."""
        node = tree.parent[leaf]
        axis = tree.children[node].index(leaf)
        matrices = np.moveaxis(mode_product(cores[node], cores[leaf], axis, arithmetic), axis, 0)
        indices = (rows[block, tree.variable[leaf]].astype(np.int64) % len(matrices)).astype(np.uint8)
        order = np.argsort(indices, kind="stable")
        grouped, start = message.take(order, axis=0), 0
        result = np.empty((len(order), matrices.shape[2]), dtype=message.dtype)
        for matrix, stop in zip(matrices, np.bincount(indices).cumsum().tolist(), strict=False):
            result[start:stop] = product(grouped[start:stop], matrix, arithmetic)
            start = stop
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return result.take(back, axis=0)

    shortcuts = {}
    for children in tree.children:
        leaves = [child for child in children if not tree.children[child]]
        if len(children) == 2 and leaves and len(cores[leaves[-1]]) * _GROUP <= min(len(rows), _SAMPLES):
            shortcuts[leaves[-1]] = partial(by_index, leaves[-1])
    return evaluate(tree, cores, arithmetic, len(rows), leaf_values, shortcuts)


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
