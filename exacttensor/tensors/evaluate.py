"""Contraction of a tree with one vector per sample and variable."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled, plain
from exacttensor.arithmetic.wide_range import Scaling, has_range, in_range, shifted
from exacttensor.tensors.cores.modes import product
from exacttensor.tensors.messages import MessagePass, contract_samples
from exacttensor.tensors.tree import DimensionTree

_SAMPLES = 4032
"""Samples in a block. Rows a power of two apart would compete for the same lines of the cache."""
_KEPT_ENTRIES = 2**24

Values = tuple[Array, Any]
"""(samples, rank) mantissas, and one exponent or an array of them that broadcasts."""
Leaves = Callable[[int, slice, Scaling], Array]
"""From a leaf and a block of samples to the leaf's core contracted with the samples: (samples, rank)."""


class ScaledSamples(MessagePass):
    """The pass of one block of samples, whose messages are `Values`: each sample has its own exponent."""

    def __init__(
        self, tree: DimensionTree, arithmetic: Arithmetic, leaves: Leaves, block: slice, scaling: Scaling
    ) -> None:
        self.tree, self.arithmetic, self.scaling = tree, arithmetic, scaling
        self.leaves, self.block = leaves, block

    def leaf(self, variable: int) -> None:
        return None

    def top(self) -> Values:
        return self.arithmetic.ones((self.block.stop - self.block.start, 1)), 0

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Values]) -> Any:
        scaling = self.scaling
        if not self.tree.children[node]:
            return scaling.rescaled(self.leaves(node, self.block, scaling), axis=1)
        others = [other for other in range(core.ndim) if other != leg]
        factors, exponents = zip(*(environments[other] for other in others), strict=True)
        lifted = scaling.bounded(core).transpose(*others, leg)
        message = contract_samples(lifted, list(map(scaling.lift, factors)), self.arithmetic)
        message, shifts = scaling.rescaled(message, core, *factors, axis=1)
        return message, sum(exponents, shifts)

    def values(self, cores: Sequence[Array]) -> Values:
        """Return the (samples, outputs) values of the tensor."""
        message, exponents = self.at_root(cores)
        mantissas, own = self.scaling.parts(message)
        return mantissas, own + exponents


def evaluate(
    tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic, count: int, leaf_values: Leaves
) -> Scaled:
    """Return the (count, outputs) values of the tree contracted per sample."""

    def contract(block: slice, scaling: Scaling) -> Values:
        return ScaledSamples(tree, arithmetic, leaf_values, block, scaling).values(cores)

    return Scaled(*in_blocks(contract, (count, cores[-1].shape[-1]), arithmetic, cores=cores), arithmetic)


def gradient(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    count: int,
    leaf_values: Leaves,
    leaf_slopes: Leaves,
) -> Scaled:
    """Return the (count, d) values of a scalar tree with each leaf in turn replaced by its slopes."""

    def contract(block: slice, scaling: Scaling) -> Values:
        samples = ScaledSamples(tree, arithmetic, leaf_values, block, scaling)
        down = samples.downward(cores, *samples.upward(cores, rescale=False), samples.top())
        mantissas = arithmetic.zeros((tree.dimension, block.stop - block.start)).T
        exponents = np.zeros(mantissas.shape, np.int64, order="F")
        for variable, node in enumerate(tree.leaf):
            outside, above = down[node]
            slopes, below = scaling.rescaled(leaf_slopes(node, block, scaling), axis=1)
            sums = product(scaling.lift(slopes) * outside, arithmetic.ones((slopes.shape[1], 1)), arithmetic)
            mantissas[:, variable, None], own = scaling.parts(sums)
            exponents[:, variable, None] = own + above + below
        return mantissas, exponents

    kept = sum(core.shape[-1] for core in cores)
    step = min(_SAMPLES, _KEPT_ENTRIES // kept + 1)
    return Scaled(*in_blocks(contract, (count, tree.dimension), arithmetic, step), arithmetic)


def in_blocks(
    contract: Callable[[slice, Scaling], Values],
    shape: tuple[int, int],
    arithmetic: Arithmetic,
    step: int = _SAMPLES,
    cores: Sequence[Array] = (),
) -> Values:
    """Gather `contract(block, scaling)` over blocks of samples, each of which is kept in range by itself."""
    if 0 < shape[0] <= step:
        return in_range(partial(contract, slice(0, shape[0])), arithmetic, contracted=cores)
    mantissas, exponents = arithmetic.zeros(shape), np.zeros(shape, dtype=np.int64)
    for start in range(0, shape[0], step):
        block = slice(start, min(start + step, shape[0]))
        mantissas[block], exponents[block] = in_range(partial(contract, block), arithmetic, contracted=cores)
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
    mantissas, exponents = in_batch((values.working, values.exponent), exponent, batch)
    if isinstance(mantissas, np.ndarray):
        exponents = np.full(mantissas.shape, exponents)
    return Scaled(mantissas, exponents, values.arithmetic)


def plain_array(values: Array, exponent: int, arithmetic: Arithmetic) -> Array:
    """Return 2^exponent × values as users get them; `RangeError` if float64 cannot hold the largest."""
    if not has_range(arithmetic):
        return arithmetic.export(arithmetic.ldexp(values, exponent) if exponent else values)
    if not exponent:
        return values
    plain(np.abs(values).max(), exponent, FLOAT64)
    return shifted(values, exponent)
