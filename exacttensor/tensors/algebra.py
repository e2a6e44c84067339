"""Sums, products and contractions of trees of cores."""

from collections.abc import Sequence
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
    """Return block-diagonal cores of the sum of `terms`, or with `stack`, of all their outputs in a row."""
    layouts = []
    for node, children in enumerate(tree.children):
        shapes = [term[node].shape for term in terms]
        shared = [bool(not children and axis == 0) for axis in range(len(shapes[0]))]
        shared[-1] = node == tree.root and not stack
        lengths = [along[0] if same else sum(along) for same, *along in zip(shared, *shapes, strict=True)]
        layouts.append((shared, lengths))
    check_entries(sum(prod(lengths) for _, lengths in layouts), arithmetic, "the sum")
    result = []
    with arithmetic.context():
        for node, (shared, lengths) in enumerate(layouts):
            core, corner = arithmetic.zeros(lengths), [0] * len(lengths)
            for term in terms:
                block = term[node]
                place = tuple(slice(at, at + n) for at, n in zip(corner, block.shape, strict=True))
                core[place] = arithmetic.settle(core[place] + block) if all(shared) else block
                corner = [0 if same else part.stop for same, part in zip(shared, place, strict=True)]
            result.append(core)
    return result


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
