"""Sums, products and contractions of trees of cores."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.scaled import plain
from exacttensor.arithmetic.wide_range import RESCALING, Scaling, WideArray, has_range
from exacttensor.tensors.cores.gauge import absorb, cores_in_range, edge_axis, in_safe_gauge
from exacttensor.tensors.cores.modes import identity, is_identity, mode_product
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree

_shape = attrgetter("shape")


def with_exponent(
    cores: Sequence[Array], exponent: int, arithmetic: Arithmetic, scaling: Scaling
) -> list[Array]:
    """Return cores that take in a factor 2^exponent; one too large for a float64 root is spread over all."""
    if exponent == 0:
        return list(cores)
    if not has_range(arithmetic):
        return [*cores[:-1], arithmetic.ldexp(cores[-1], exponent)]
    if abs(exponent) < 64:
        return [*cores[:-1], scaling.shifted(cores[-1], exponent)]
    return [scaling.shifted(core, (exponent + k) // len(cores)) for k, core in enumerate(cores)]


def exported(cores: Sequence[Array], exponent: int, arithmetic: Arithmetic, scaling: Scaling) -> list[Array]:
    """Return `with_exponent` as users get it. Under `RESCALING` the cores must be of moderate size."""
    if scaling is RESCALING and not all(core.any() for core in cores):
        exponent = 0
    elif scaling is RESCALING:
        for margin in (-64, 64):
            plain(1.0, exponent // len(cores) + margin, FLOAT64)  # raises if no core can take its share
    return list(map(arithmetic.export, with_exponent(cores, exponent, arithmetic, scaling)))


def scaled_sum(
    tree: DimensionTree,
    terms: Sequence[Sequence[Array]],
    exponents: Sequence[int],
    arithmetic: Arithmetic,
    stack: bool,
) -> tuple[list[Array], int]:
    """Return `direct_sum` of terms that each have a power of two, and the power of the result."""
    top = max(exponents)
    if tree.joints and min(exponents) == top:  # entries are only copied
        return direct_sum(tree, terms, arithmetic, stack), top

    def levelled(scaling: Scaling) -> tuple[list[Array], int]:
        pairs = zip(terms, exponents, strict=True)
        level = [with_exponent(term, exponent - top, arithmetic, scaling) for term, exponent in pairs]
        cores = direct_sum(tree, level, arithmetic, stack)
        return [*cores[:-1], scaling.checked(cores[-1])], top

    def weighted_at_root() -> tuple[list[Array], int]:
        *cores, root = direct_sum(tree, terms, arithmetic, stack=True)
        outputs = [term[-1].shape[-1] for term in terms]
        root = WideArray.of(root, np.repeat(exponents, outputs))
        return [*cores, root if stack else mode_product(root, np.tile(np.eye(outputs[0]), len(terms)), -1)], 0

    return cores_in_range(levelled, tree, arithmetic, weighted_at_root)


def direct_sum(
    tree: DimensionTree, terms: Sequence[Sequence[Array]], arithmetic: Arithmetic, stack: bool
) -> list[Array]:
    """Return block-diagonal cores of the sum of `terms`, or with `stack`, of all their outputs in a row.

    A leaf that is an identity in every term stays one, so that a sum of trains is a train.
    """
    blocks = list(zip(*terms, strict=True))
    if not tree.joints:  # a lone leaf: the terms are added, or stacked
        with arithmetic.context():
            return [np.hstack(blocks[0]) if stack else arithmetic.settle(sum(blocks[0][1:], blocks[0][0]))]
    root, layouts, entries = tree.root, [], 0
    for node, children in tree.joints:
        shared = []
        for child in children:
            bare = False
            if not tree.children[child]:
                # Were every axis of the root shared, the terms' roots would be added, and might overflow.
                bare = _all_identities(blocks[child]) and (node != root or child != children[0])
                if not bare:
                    layouts.append((child, _diagonal_layout((True, False), *map(_shape, blocks[child]))))
            shared.append(bare)
        shared.append(node == root and not stack)
        layouts.append((node, _diagonal_layout(tuple(shared), *map(_shape, blocks[node]))))
    for _, layout in layouts:
        entries += layout[0]
    check_entries(entries, arithmetic, "the sum")
    result = list(terms[0])
    for node, (_, shape, places) in layouts:
        result[node] = core = arithmetic.zeros(shape)
        for term, block in enumerate(blocks[node]):
            core[places[term]] = block
    return result


def _all_identities(leaves: Sequence[Array]) -> bool:
    first = leaves[0]
    for leaf in leaves:
        if leaf is not first and not is_identity(leaf):
            return False
    return is_identity(first)


@lru_cache(maxsize=256)
def _diagonal_layout(
    shared: tuple[bool, ...], *shapes: tuple[int, ...]
) -> tuple[int, tuple[int, ...], list[tuple[slice, ...]]]:
    """Return the size and shape that hold blocks along the diagonal, but for `shared` axes, and their places."""
    places, ends = [], [0] * len(shared)
    for shape in shapes:
        starts = [0 if same else end for same, end in zip(shared, ends, strict=True)]
        ends = [start + length for start, length in zip(starts, shape, strict=True)]
        places.append(tuple(map(slice, starts, ends)))
    return prod(ends), tuple(ends), places


def hadamard(
    tree: DimensionTree, left: Sequence[Array], right: Sequence[Array], arithmetic: Arithmetic
) -> tuple[list[Array], int]:
    """Return the cores of the entrywise product, and the power of two taken out.

    Ranks multiply, but a leaf whose rank would pass its size goes into its parent and leaves an identity.
    """

    root = tree.root

    def build(scaling: Scaling) -> tuple[list[Array], int]:
        mine, theirs = list(left), list(right)
        result, sizes, layouts, absorbed, entries = list(mine), [0] * len(mine), [], [], 0
        for node, children in enumerate(tree.children):
            one, two = mine[node].shape, theirs[node].shape
            if children or node == root or one[1] * two[1] <= one[0]:
                layout = _product_layout(one, two, node == root, *map(sizes.__getitem__, children))
                layouts.append((node, layout))
                entries += layout[0]
            else:
                sizes[node], result[node] = one[0], identity(one[0], arithmetic)
                if not (is_identity(mine[node]) and is_identity(theirs[node])):
                    absorbed.append(node)
        check_entries(entries, arithmetic, "the Hadamard product")
        for leaf in absorbed:
            node = tree.parent[leaf]
            for cores in (mine, theirs):
                axis = edge_axis(tree, node, leaf)
                core = mode_product(scaling.lift(cores[node]), cores[leaf], axis, arithmetic)
                cores[node] = scaling.checked(core, cores[node], cores[leaf])
        scaling.check_product(*(_joined(cores, layouts) for cores in (mine, theirs)))
        for node, (_, shape, outer, inner, slow, fast) in layouts:
            pairs = scaling.lift(mine[node]).take(slow, -1).reshape(outer)
            pairs = pairs * theirs[node].take(fast, -1).reshape(inner)
            result[node] = arithmetic.settle(pairs.reshape(shape))
        return result, 0

    return cores_in_range(build, tree, arithmetic)


def _joined(cores: Sequence[Any], layouts: Sequence[tuple[int, Any]]) -> Array:
    """Return the plain entries of some cores in one row, which is quicker to check than each core."""
    plain_cores = [cores[node].ravel() for node, _ in layouts if type(cores[node]) is np.ndarray]
    return np.concatenate(plain_cores or [np.ones(1)])


@lru_cache(maxsize=256)
def _product_layout(
    left: tuple[int, ...], right: tuple[int, ...], root: bool, *sizes: int
) -> tuple[Any, ...]:
    """Return the size and shape of two cores' product, the shapes in which they broadcast, and their columns.

    The axis of a child that has a size here is multiplied entrywise, as are a leaf's rows and a root's outputs;
    any other is a Kronecker product. The last is spelled out by column numbers, which keeps numpy's loops long.
    """
    outer, inner, shape = [], [], []
    for size, m, n in zip(sizes or left[:1], left, right, strict=False):
        outer += [size] if size else [m, 1]
        inner += [size] if size else [1, n]
        shape.append(size or m * n)
    m, n = left[-1], right[-1]
    columns = np.arange(max(m, n) if root else m * n)
    shape.append(len(columns))
    return prod(shape), shape, (*outer, -1), (*inner, -1), columns % m if root else columns // n, columns % n


def real_part(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> list[Array]:
    """Return real cores of the real part of a complex tensor: each channel becomes its two parts."""
    result = []
    for node, (core, children) in enumerate(zip(cores, tree.children, strict=True)):
        with arithmetic.context():
            real, imaginary = arithmetic.real_part(core), arithmetic.imaginary_part(core)
            turned = [real, -imaginary, -real, imaginary]  # the real part of iᵏ times the core
        parts = [*([2] * len(children) or [1]), 1 if node == tree.root else 2]
        *inputs, output = np.indices(parts)
        blocks = np.stack(turned)[(sum(inputs) - output) % 4]
        axes = [axis + side * core.ndim for axis in range(core.ndim) for side in (0, 1)]
        result.append(blocks.transpose(axes).reshape(np.multiply(parts, core.shape)))
    return result


def eliminate(
    tree: DimensionTree, cores: Sequence[Array], variables: set[int], arithmetic: Arithmetic
) -> tuple[DimensionTree, list[Array], int]:
    """Remove `variables`, whose sizes are 1, and renumber the others in order; one at least must stay.

    Returns the smaller tree, its cores and the power of two taken out.
    """
    kept = {old: new for new, old in enumerate(v for v in range(tree.dimension) if v not in variables)}

    def contract(
        start: Sequence[Array], exponent: int, scaling: Scaling
    ) -> tuple[DimensionTree, list[Array], int]:
        result = list(start)
        children: list[list[int]] = []
        top: list[int | None] = []  # the surviving node that stands for each subtree
        for node, below in enumerate(tree.children):
            alive = [survivor for child in below if (survivor := top[child]) is not None]
            children.append(alive)
            top.append(node if alive or tree.variable[node] in kept else None)
            if len(alive) == len(below):
                continue
            rows = [result[child] if top[child] is None else None for child in below]
            core = scaling.checked(absorb(result[node], rows, arithmetic), result[node], *rows)
            core = core.reshape(*([result[child].shape[-1] for child in alive] or [1]), -1)
            if len(alive) == 1:
                top[node] = node = alive[0]
                core = scaling.checked(mode_product(result[node], core.T, -1, arithmetic), result[node], core)
            result[node], shift = scaling.rescaled(core)
            exponent += shift
        labels = [None if v is None else kept.get(v) for v in tree.variable]
        smaller, order = DimensionTree.from_children(children, labels, top[-1] or 0)
        return smaller, [result[old] for old in order], exponent

    return in_safe_gauge(contract, tree, cores, arithmetic)
