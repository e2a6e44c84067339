"""Sums, products and contractions of trees of cores."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from flint import fmpq

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, Balls, Floating
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.errors import NotExactError
from exacttensor.tensors.gauge import absorb, orthogonalise
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.modes import is_identity, mode_product, product, unfold
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.wide import WideArray, guarded, rescaled, shifted

_CHECK_ENTRIES = 2**17
"""Inner products rescale a subtree of this many core entries, or 16 nodes; flags watch in between."""


def with_exponent(cores: Sequence[Array], exponent: int, arithmetic: Arithmetic) -> list[Array]:
    """Return cores that take in a factor 2^exponent; one too large for a float64 root is spread over all."""
    if exponent == 0:
        return list(cores)
    if arithmetic != FLOAT64 or abs(exponent) < 64:
        return [*cores[:-1], arithmetic.ldexp(cores[-1], exponent)]
    count = len(cores)
    shares = [exponent * (k + 1) // count - exponent * k // count for k in range(count)]
    scale = shifted if exponent < 0 else FLOAT64.ldexp
    return [scale(core, share) for core, share in zip(cores, shares, strict=True)]


def direct_sum(
    tree: DimensionTree, terms: Sequence[Sequence[Array]], arithmetic: Arithmetic, stack: bool = False
) -> list[Array]:
    """Return block-diagonal cores of the sum of `terms`, or with `stack`, of all their outputs in a row.

    A leaf that is an identity in every term stays one, so that a sum of trains is a train.
    """
    root, blocks = tree.root, list(zip(*terms, strict=True))
    bare = {node for node in tree.leaf if all(map(is_identity, blocks[node]))}
    if bare.issuperset(tree.children[root]):  # the terms' roots would be added, and might overflow
        bare -= {root, *tree.children[root]}
    layouts = {}
    for node, children in enumerate(tree.children):
        if node not in bare:
            shared = (*([child in bare for child in children] or [True]), node == root and not stack)
            layouts[node] = _diagonal_layout(shared, tuple([block.shape for block in blocks[node]]))
    check_entries(sum(prod(shape) for shape, _ in layouts.values()), arithmetic, "the sum")
    result = list(terms[0])
    with arithmetic.context():
        for node, (shape, places) in layouts.items():
            result[node] = core = arithmetic.zeros(shape)
            for place, block in zip(places, blocks[node], strict=True):
                core[place] = arithmetic.settle(core + block) if block.shape == shape else block
    return result


@lru_cache(maxsize=64)
def _diagonal_layout(
    shared: tuple[bool, ...], shapes: tuple[tuple[int, ...], ...]
) -> tuple[tuple[int, ...], list[tuple[slice, ...]]]:
    """Return the shape that holds blocks along its diagonal, but for the `shared` axes, and their places."""
    places, ends = [], [0] * len(shared)
    for shape in shapes:
        starts = [0 if same else end for same, end in zip(shared, ends, strict=True)]
        ends = [start + length for start, length in zip(starts, shape, strict=True)]
        places.append(tuple(map(slice, starts, ends)))
    return tuple(ends), places


def hadamard(
    tree: DimensionTree, left: Sequence[Array], right: Sequence[Array], arithmetic: Arithmetic
) -> tuple[list[Array], int]:
    """Return the cores of the entrywise product, whose ranks multiply, and the power of two taken out."""
    check_entries(
        sum(
            a.size * b.size // (1 if c else len(a))
            for a, b, c in zip(left, right, tree.children, strict=True)
        ),
        arithmetic,
        "the Hadamard product",
    )

    def sweep(
        left: Sequence[Array], shift: int, right: Sequence[Array], other: int
    ) -> tuple[list[Array], int]:
        result = []
        for node, (a, b, children) in enumerate(zip(left, right, tree.children, strict=True)):
            entrywise = [False] * a.ndim
            entrywise[0], entrywise[-1] = not children, node == tree.root
            outer = [n for length in a.shape for n in (length, 1)]
            inner = [
                n for same, m in zip(entrywise, b.shape, strict=True) for n in ((m, 1) if same else (1, m))
            ]
            pairs = a.reshape(outer) * b.reshape(inner)
            result.append(arithmetic.settle(pairs.reshape(np.reshape(pairs.shape, (-1, 2)).prod(axis=1))))
        return result, shift + other

    return guarded(
        lambda: sweep(left, 0, right, 0),
        lambda: sweep(*orthogonalise(tree, left, arithmetic), *orthogonalise(tree, right, arithmetic)),
        arithmetic,
    )


def overlaps(
    tree: DimensionTree, left: Sequence[Array], right: Sequence[Array], arithmetic: Arithmetic
) -> Scaled:
    """Return the inner products of each output of `left` with each of `right`, in O(d r⁴) operations."""

    def sweep(wide: bool) -> Scaled:
        pending: list[Any] = [None] * len(tree)  # None stands for an identity
        exponent, unchecked = 0, [0] * len(tree)
        for node, (mine, core, children) in enumerate(zip(left, right, tree.children, strict=True)):
            if not children and len(tree) > 1 and is_identity(mine) and is_identity(core):
                continue
            if wide:
                core = WideArray.of(core)
            for axis, child in enumerate(children):
                if pending[child] is not None:
                    core, pending[child] = mode_product(core, pending[child], axis, arithmetic), None
                    unchecked[node] += unchecked[child]
            result: Any = product(unfold(mine, -1).T, unfold(core, -1), arithmetic)
            unchecked[node] += max(mine.size, _CHECK_ENTRIES // 16)
            if unchecked[node] >= _CHECK_ENTRIES and not wide:
                result, shift = rescaled(result, arithmetic, guard=True)
                exponent, unchecked[node] = exponent + shift, 0
            pending[node] = result
        return result.scaled() if wide else Scaled(result, exponent, arithmetic)

    return guarded(lambda: sweep(False), lambda: sweep(True), arithmetic)


def norm(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> Scaled:
    """Return the Frobenius norm. Floating arithmetics orthogonalise: a Gram matrix halves the digits."""
    with arithmetic.context():
        if isinstance(arithmetic, Floating):
            centred, exponent = orthogonalise(tree, cores, arithmetic)
            return Scaled(arithmetic.sqrt((centred[-1] * centred[-1]).sum()), exponent, arithmetic)
        square = overlaps(tree, cores, cores, arithmetic).mantissa.trace()
    return norm_from_square(Scaled(square, 0, arithmetic))


def norm_from_square(square: Scaled) -> Scaled:
    """Return the root of an inner product. Terms that cancel cost half the digits, and can leave it below 0."""
    arithmetic = square.arithmetic
    if arithmetic == RATIONALS:
        value: Any = RATIONALS.ldexp(square.mantissa, square.exponent)
        root = fmpq(value.p.isqrt(), value.q.isqrt())
        if root * root != value:
            raise NotExactError("the norm is irrational; its square, inner with the tensor itself, is exact")
        return Scaled(root, 0, RATIONALS)
    if isinstance(arithmetic, Balls):
        with arithmetic.context():
            value = arithmetic.ldexp(square.mantissa, square.exponent)
            return Scaled(value.nonnegative_part().sqrt(), 0, arithmetic)
    return (
        Scaled(arithmetic.scalar(0), 0, arithmetic) if arithmetic.sign(square.mantissa) < 0 else square.sqrt()
    )


def eliminate(
    tree: DimensionTree, cores: Sequence[Array], variables: set[int], arithmetic: Arithmetic
) -> tuple[DimensionTree, list[Array], int]:
    """Remove `variables`, whose sizes are 1, and renumber the others in order; one at least must stay.

    Returns the smaller tree, its cores and the power of two taken out.
    """
    kept = {old: new for new, old in enumerate(v for v in range(tree.dimension) if v not in variables)}

    def sweep(start: Sequence[Array], exponent: int, guard: bool) -> tuple[DimensionTree, list[Array], int]:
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
            core = absorb(result[node], rows, arithmetic)
            core = core.reshape(*([result[child].shape[-1] for child in alive] or [1]), -1)
            if len(alive) == 1:
                top[node] = node = alive[0]
                core = mode_product(result[node], core.T, -1, arithmetic)
            result[node], shift = rescaled(core, arithmetic, guard=guard)
            exponent += shift
        labels = [None if v is None else kept.get(v) for v in tree.variable]
        smaller, order = DimensionTree.from_children(children, labels, top[-1] or 0)
        return smaller, [result[old] for old in order], exponent

    return guarded(
        lambda: sweep(cores, 0, True),
        lambda: sweep(*orthogonalise(tree, cores, arithmetic), False),
        arithmetic,
    )
