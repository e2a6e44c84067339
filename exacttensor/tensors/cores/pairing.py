"""Two trees of cores multiplied variable by variable, and one tree that holds the variables of both."""

from collections.abc import Mapping, Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.wide_range import Scaling
from exacttensor.tensors.cores.gauge import cores_in_range
from exacttensor.tensors.cores.modes import identity, mode_product, product
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree


def _nested(tree: DimensionTree, leaves: Sequence[Any], grafts: Mapping[int, list[list[Any]]]) -> Any:
    """Return a tree as nested lists with `leaves[variable]` at its leaves; those that are None are left out.

    Each list of subtrees in `grafts[node]` in turn becomes that node's siblings under a new parent.
    """
    parts: list[Any] = []
    for node, (children, variable) in enumerate(zip(tree.children, tree.variable, strict=True)):
        below = [parts[child] for child in children if parts[child] is not None]
        parts.append(below or None if variable is None else leaves[variable])
        for siblings in grafts.get(node, ()):
            parts[-1] = [parts[-1], *siblings]
    return parts[-1]


def restricted(tree: DimensionTree, variables: Sequence[int]) -> DimensionTree:
    """Return the tree of some variables alone, numbered by their places in `variables`."""
    places = {variable: place for place, variable in enumerate(variables)}
    return DimensionTree.from_nested(_nested(tree, list(map(places.get, range(tree.dimension))), {}))


def grafted(left: DimensionTree, right: DimensionTree, labels: Sequence[int]) -> DimensionTree:
    """Return `left` with the other variables of `right`, whose variable v is `labels[v]`.

    A subtree of `right` that shares no variable stays whole, beside the shared variables of its siblings.
    """
    grafts: dict[int, list[list[Any]]] = {}
    anchor: list[int | None] = []  # the lowest node of `left` above the shared variables of each subtree
    free: list[Any] = []
    for children, variable in zip(right.children, right.variable, strict=True):
        if variable is not None:
            free.append(labels[variable])
            anchor.append(left.leaf[free[-1]] if free[-1] < left.dimension else None)
            continue
        shared = [found for child in children if (found := anchor[child]) is not None]
        free.append([free[child] for child in children if anchor[child] is None])
        top = max(shared, default=None)
        while top is not None and left.first[top] > min(shared):
            top = left.parent[top]
        anchor.append(top)
        if top is not None and free[-1]:
            grafts.setdefault(top, []).append(free[-1])
    nested = _nested(left, range(left.dimension), grafts)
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


def paired(
    tree: DimensionTree,
    left: Sequence[Array],
    right: Sequence[Array],
    tables: Mapping[int, Array],
    arithmetic: Arithmetic,
) -> tuple[list[Array], int]:
    """Return the cores of Σ ⊗ᵥ tables[v][kᵥ, iᵥ, jᵥ] · left[i] · right[j], and the power of two taken out.

    A variable without a table gets the pairs (i, j) as its index. Ranks multiply, except where a subtree has
    fewer entries than that: it then becomes a table for its parent, and leaves an identity.
    """

    def build(scaling: Scaling) -> tuple[list[Array], int]:
        cores: list[Array] = []
        exponent = 0
        pending: dict[int, Array] = {}
        for node, (children, variable) in enumerate(zip(tree.children, tree.variable, strict=True)):
            below = [pending.pop(child, None) for child in children] or [tables.get(variable or 0)]
            pairs = _pairs(scaling.lift(left[node]), scaling.bounded(right[node]), below, arithmetic)
            pairs, shift = scaling.rescaled(pairs, left[node], right[node], *below)
            exponent += shift
            *legs, mine, theirs = pairs.shape
            if node == tree.root:
                outputs = np.arange(max(mine, theirs))
                cores.append(pairs[..., outputs % mine, outputs % theirs])
            elif prod(legs) < mine * theirs:
                pending[node] = pairs.reshape(-1, mine, theirs)
                eye = identity(prod(legs), arithmetic)
                cores.append(eye.reshape(*legs, -1) if children else eye)
            else:
                cores.append(pairs.reshape(*legs, -1))
        return cores, exponent

    return cores_in_range(build, tree, arithmetic)


def _pairs(mine: Array, theirs: Array, tables: Sequence[Array | None], arithmetic: Arithmetic) -> Array:
    """Return two cores paired along each leg but the last, by its table if it has one: (legs…, rank, rank)."""
    count = len(tables)
    lefts = [mine.shape[leg] if table is None else len(table) for leg, table in enumerate(tables)]
    rights = [theirs.shape[leg] if table is None else 1 for leg, table in enumerate(tables)]
    summed = [length // kept for length, kept in zip(theirs.shape, rights, strict=False)]
    ranks = mine.shape[-1], theirs.shape[-1]
    entries = prod(lefts) * ranks[0] * max(prod(summed), prod(rights) * ranks[1])
    check_entries(entries, arithmetic, "a core of the product")
    for leg, table in enumerate(tables):
        if table is not None:
            mine = mode_product(mine, table.swapaxes(1, 2).reshape(-1, table.shape[1]), leg, arithmetic)
    evens, odds = range(0, 2 * count, 2), range(1, 2 * count, 2)
    rows = mine.reshape(*chain(*zip(lefts, summed, strict=True)), -1).transpose(*evens, -1, *odds)
    columns = theirs.reshape(*chain(*zip(summed, rights, strict=True)), -1).transpose(*evens, *odds, -1)
    pairs = product(rows.reshape(-1, prod(summed)), columns.reshape(prod(summed), -1), arithmetic)
    axes = [axis + side * (count + 1) for axis in range(count + 1) for side in (0, 1)]
    legs = [one * other for one, other in zip(lefts, rights, strict=True)]
    return pairs.reshape(*lefts, ranks[0], *rights, ranks[1]).transpose(*axes).reshape(*legs, *ranks)


def one_of_each(tree: DimensionTree, arithmetic: Arithmetic) -> list[Array]:
    """Return cores of rank 2 for the tensor of shape (2, …, 2) that is 1 where exactly one index is 1."""
    counts = (np.indices([2] * max(len(children), 1)).sum(axis=0) for children in tree.children)
    *cores, root = (arithmetic.array((count[..., None] == [0, 1]).astype(int)) for count in counts)
    return [*cores, root[..., 1:]]
