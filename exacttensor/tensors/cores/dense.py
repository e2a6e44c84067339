"""Between dense arrays and trees of cores."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.wide_range import Scaling, in_range, rescaled
from exacttensor.errors import LimitError
from exacttensor.tensors.cores.gauge import absorb
from exacttensor.tensors.cores.modes import fold, unfold
from exacttensor.tensors.cores.ranks import Budget
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree

MAX_AXES = 63
"""numpy's limit, less the output axis."""


def compress(
    array: Array, tree: DimensionTree, budget: Budget, max_ranks: Sequence[int | None]
) -> tuple[list[Array], int]:
    """Return cores centred at the root and a power of two, by the leaves-to-root HOSVD.

    `array` has an axis per variable and then the output axis.
    """
    rest, exponent = rescaled(array.transpose(*tree.variables(tree.root), -1), budget.arithmetic)
    cores: list[Array] = []
    waiting: list[int] = []  # ranks of the finished subtrees that no parent has joined yet
    for node, children in enumerate(tree.children):
        shape = [waiting.pop() for _ in children][::-1] or [array.shape[tree.variable[node] or 0]]
        if node == tree.root:
            cores.append(rest.reshape(*shape, -1))
            break
        rest = rest.reshape(prod(waiting), prod(shape), -1)
        basis, weights = budget.split(unfold(rest, 1).T, max_ranks[node])
        cores.append(basis.reshape(*shape, -1))
        rest = fold(weights.T, rest.shape, 1)
        waiting.append(basis.shape[1])
    return cores, exponent


def expand(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> tuple[Array, int]:
    """Return the dense array, with the output axis last, and the power of two taken out."""
    sizes: list[int] = []
    for node, children in enumerate(tree.children):
        sizes.append(prod(sizes[child] for child in children) if children else len(cores[node]))
    largest = max(size * core.shape[-1] for size, core in zip(sizes, cores, strict=True))
    check_entries(largest, arithmetic, "the dense array")
    if tree.dimension > MAX_AXES:
        raise LimitError(f"a dense array has at most {MAX_AXES} axes, not {tree.dimension}")

    def contract(scaling: Scaling) -> tuple[Array, int]:
        pending: dict[int, Any] = {}
        for node, children in enumerate(tree.children):
            core = scaling.lift(cores[node])
            factors: list[Any] = [pending.pop(child) for child in children]
            if factors:  # the longest factor last, so that it multiplies the largest array only once
                operands = core, *factors
                longest = max(range(len(factors)), key=lambda axis: factors[axis].shape[0])
                last, factors[longest] = factors[longest], None
                core = absorb(absorb(core, factors, arithmetic), [None] * longest + [last], arithmetic)
                scaling.check_product(*operands)
            pending[node] = unfold(core, -1)
        return scaling.split(pending[tree.root])

    values, exponent = in_range(contract, arithmetic)
    if np.may_share_memory(values, cores[-1]):  # every other core is an identity
        values = values.copy()
    order = tree.variables(tree.root)
    values = values.reshape(*(len(cores[tree.leaf[variable]]) for variable in order), -1)
    return values.transpose(*sorted(range(len(order)), key=order.__getitem__), -1), exponent
