"""The contraction of two trees of cores over chosen variables, on one tree that holds the variables of both."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.wide_range import Scaling
from exacttensor.tensors.cores.gauge import absorb, cores_in_range
from exacttensor.tensors.cores.modes import product
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree


def _nested(tree: DimensionTree, leaves: Sequence[Any]) -> Any:
    """Return a tree as nested lists with `leaves[variable]` at its leaves; those that are None are left out."""
    parts: list[Any] = []
    for children, variable in zip(tree.children, tree.variable, strict=True):
        below = [parts[child] for child in children if parts[child] is not None]
        parts.append(below or None if variable is None else leaves[variable])
    return parts[-1]


def restricted(tree: DimensionTree, variables: Sequence[int]) -> DimensionTree:
    """Return the tree of some variables alone, numbered by their places in `variables`."""
    places = {variable: place for place, variable in enumerate(variables)}
    return DimensionTree.from_nested(_nested(tree, list(map(places.get, range(tree.dimension)))))


def grafted(left: DimensionTree, right: DimensionTree, labels: Sequence[int]) -> DimensionTree:
    """Return `left` with the other variables of `right`, whose variable v is `labels[v]`.

    Each subtree of `right` that shares no variable stays whole, next to a shared variable that it was near.
    """
    leaves: list[Any] = list(range(left.dimension))
    anchor: list[int | None] = []  # the last shared variable below each node
    free: list[Any] = []
    for children, variable in zip(right.children, right.variable, strict=True):
        if variable is None:
            shared = [found for child in children if (found := anchor[child]) is not None]
            free.append([free[child] for child in children if anchor[child] is None])
            if shared and free[-1]:
                leaves[shared[-1]] = [leaves[shared[-1]], *free[-1]]
        else:
            shared = [labels[variable]] if labels[variable] < left.dimension else []
            free.append(labels[variable])
        anchor.append(shared[-1] if shared else None)
    nested = _nested(left, leaves)
    return DimensionTree.from_nested([nested, free[-1]] if anchor[-1] is None else nested)


def spread(
    tree: DimensionTree,
    cores: Sequence[Array],
    larger: DimensionTree,
    labels: Sequence[int],
    arithmetic: Arithmetic,
) -> list[Array]:
    """Return cores on `larger`, whose other variables get size 1. `tree` is `restricted(larger, labels)`."""
    places = {variable: place for place, variable in enumerate(labels)}
    own: list[int | None] = []  # the node of `tree` that has the same variables below it
    result: list[Array] = []
    for children, variable in zip(larger.children, larger.variable, strict=True):
        alive = [node for child in children if (node := own[child]) is not None]
        if variable is not None and variable in places:
            own.append(node := tree.leaf[places[variable]])
            result.append(cores[node])
            continue
        if len(alive) > 1:
            own.append(node := tree.parent[alive[0]])
            core = cores[node]
        else:
            own.append(alive[0] if alive else None)
            core = arithmetic.eye(cores[alive[0]].shape[-1] if alive else 1)
        result.append(core.reshape(*([result[child].shape[-1] for child in children] or [1]), -1))
    return result


def contracted(
    tree: DimensionTree,
    left: Sequence[Array],
    right: Sequence[Array],
    shared: Mapping[int, int],
    arithmetic: Arithmetic,
) -> tuple[list[Array], int]:
    """Return cores of the product of tensors on one tree, summed over the `shared` variables, and an exponent.

    Those variables stay, with size 1; any other has size 1 in one of the tensors. A subtree of shared variables
    becomes one message, so its ranks are never multiplied.
    """

    def build(scaling: Scaling) -> tuple[list[Array], int]:
        cores, exponent = [], 0
        messages: dict[int, Array] = {}
        for node, (children, variable) in enumerate(zip(tree.children, tree.variable, strict=True)):
            below = [messages.get(child) for child in children]
            closed = [message is not None for message in below] or [variable in shared]
            summed = [leg for leg, done in enumerate(closed) if done]
            kept = [*(leg for leg, done in enumerate(closed) if not done), len(closed)]
            mine, theirs = left[node], absorb(scaling.lift(right[node]), below, arithmetic)
            sizes = [[core.shape[leg] for leg in kept] for core in (mine, theirs)]
            check_entries(prod(sizes[0]) * prod(sizes[1]), arithmetic, "a core of the contraction")
            rows = scaling.bounded(mine).transpose(*kept, *summed).reshape(prod(sizes[0]), -1)
            columns = theirs.transpose(*summed, *kept).reshape(-1, prod(sizes[1]))
            pairs, shift = scaling.rescaled(product(rows, columns, arithmetic), mine, right[node], *below)
            exponent += shift
            if all(closed) and node != tree.root:
                messages[node] = pairs
                cores.append(arithmetic.ones((1,) * mine.ndim))
                continue
            interleaved = [axis + side * len(kept) for axis in range(len(kept)) for side in (0, 1)]
            shape = [mine.shape[leg] * theirs.shape[leg] if leg in kept else 1 for leg in range(mine.ndim)]
            cores.append(pairs.reshape(*sizes[0], *sizes[1]).transpose(*interleaved).reshape(shape))
        return cores, exponent

    return cores_in_range(build, tree, arithmetic)
