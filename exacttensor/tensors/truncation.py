"""Singular values, HOSVD truncation and the lossless reduction to exact ranks, on core lists."""

from collections.abc import Sequence
from math import prod

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.tensors import gram
from exacttensor.tensors.gauge import absorb, factorise, orthogonalise, require_floating, triangle
from exacttensor.tensors.modes import fold, is_identity, mode_product, product, unfold
from exacttensor.tensors.ranks import Budget
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.wide import guarded, rescaled


def _environments(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> list[Array]:
    """Return, for cores centred at the root, a matrix per node with the row space of its unfolding."""
    factors = [arithmetic.eye(cores[-1].shape[-1])] * len(cores)
    for node in reversed(range(len(cores))):
        if tree.children[node]:
            weighted = mode_product(cores[node], factors[node], -1, arithmetic)
            for axis, child in enumerate(tree.children[node]):
                factors[child] = triangle(unfold(weighted, axis), arithmetic)
    return factors


def singular_values(
    tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic = FLOAT64
) -> list[Array]:
    """Return the singular values at every node, for cores centred at the root.

    Those of the root separate the output axis from the variables; a scalar tensor has one, its norm.
    """
    floating = require_floating(arithmetic, "a singular value")
    with arithmetic.context():
        factors = _environments(tree, cores, arithmetic)
        factors[tree.root] = unfold(cores[tree.root], -1)
        return [floating.svd(factor)[1] for factor in factors]


def reduce_exactly(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> list[Array]:
    """Return rational cores of the same tensor whose every rank is the exact α-rank (1 if that is 0)."""
    result, _ = orthogonalise(tree, cores, arithmetic)
    shed(tree, result, arithmetic, always=True)
    return result


def shed(tree: DimensionTree, cores: list[Array], arithmetic: Arithmetic, *, always: bool = False) -> None:
    """From the root down, drop the channels that a parent cannot reach; the root stays the centre.

    Unless `always`, only where shapes show them: a rank above the product of the parent's others.
    """
    for node in reversed(range(len(cores))):
        for axis, child in enumerate(tree.children[node]):
            shape = cores[node].shape
            if always or shape[axis] ** 2 > prod(shape):
                basis, weights = factorise(unfold(cores[node], axis).T, arithmetic)
                cores[node] = fold(weights.T, shape, axis)
                cores[child] = mode_product(cores[child], basis.T, -1, arithmetic)


def truncate(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    tolerance: object,
    max_ranks: Sequence[int | None],
) -> tuple[list[Array], int, Budget]:
    """Return truncated cores centred at the root, the power of two taken out, and the error made.

    Nodes are projected on their leading singular vectors, children first. Such projections are nested,
    so the squared error is exactly the sum of the squares left out, and at most 2d − 2 times that of the
    best tensor with these ranks (Hackbusch, Tensor Spaces and Numerical Tensor Calculus, §11.4.2).
    """

    def sweep(start: Sequence[Array], exponent: int, guard: bool) -> tuple[list[Array], int, Budget]:
        budget = Budget(arithmetic, tolerance, len(cores) - 1)
        result, shift = _project(tree, start, budget, max_ranks, guard)
        shed(tree, result, arithmetic)
        return result, exponent + shift, budget

    require_floating(arithmetic, "truncation")
    return guarded(
        lambda: sweep(cores, 0, True),
        lambda: sweep(*orthogonalise(tree, cores, arithmetic), False),
        arithmetic,
    )


def _project(
    tree: DimensionTree, cores: Sequence[Array], budget: Budget, max_ranks: Sequence[int | None], guard: bool
) -> tuple[list[Array], int]:
    """Truncate depth first without orthogonalising: triangular factors stand for the rest of the tree.

    `below[node]` gives a subtree's channels in an orthonormal basis, and `above[node]` does the same
    for everything else. The subtree entered first needs no `below` until it has been truncated, so a
    train costs one triangular factor and one SVD a core.
    """
    arithmetic = budget.arithmetic
    count, floats = len(cores), arithmetic == FLOAT64
    weight = [1] * count
    for node in range(count):
        weight[node] += sum(weight[child] for child in tree.children[node])
    waiting = [sorted(children, key=weight.__getitem__) for children in tree.children]
    spine, node = {tree.root}, tree.root
    while waiting[node]:
        node = waiting[node][-1]
        spine.add(node)

    below: list[Array | None] = [None] * count
    above: list[Array | None] = [None] * count

    def factor(core: Array, axis: int) -> Array:
        matrix = unfold(core, axis)
        if matrix.shape[0] <= matrix.shape[1]:
            return matrix
        quick = gram.metric(matrix) if floats and matrix.size >= gram.WORTH_TRYING else None
        return triangle(matrix, arithmetic) if quick is None else quick

    def scaled(message: Array, node: int) -> tuple[Array, int]:
        plain = not tree.children[node] and floats and is_identity(cores[node])
        return (message, 0) if plain else rescaled(message, arithmetic, guard=guard)

    def gathered(node: int, skip: int = -1) -> Array:
        factors = [None if child == skip else below[child] for child in tree.children[node]]
        return absorb(cores[node], factors, arithmetic)

    def weighted(core: Array, node: int) -> Array:
        outside = above[node]
        return core if outside is None else mode_product(core, outside, -1, arithmetic)

    for node in range(count):
        if node not in spine:
            below[node] = scaled(factor(gathered(node), -1), node)[0]

    result, exponent, stack = list(cores), 0, [tree.root]
    last: dict[int, tuple[int, Array, Array]] = {}  # a node's latest child, and its core without that child
    while stack:
        node = stack[-1]
        children = tree.children[node]
        if waiting[node]:
            child = waiting[node].pop()
            core = gathered(node, skip=child)
            matrix = weighted(core, node)
            above[child] = scaled(factor(matrix, children.index(child)), child)[0]
            if not waiting[node]:
                last[node] = child, core, matrix
            stack.append(child)
            continue
        stack.pop()
        if children:
            child, core, matrix = last.pop(node)
            factors = [below[child] if other == child else None for other in children]
            core, matrix = absorb(core, factors, arithmetic), absorb(matrix, factors, arithmetic)
        else:
            core, matrix = cores[node], weighted(cores[node], node)
        if node == tree.root:
            result[node], shift = rescaled(core, arithmetic)
        else:
            basis = budget.range(unfold(matrix, -1), max_ranks[node])
            result[node] = basis.reshape(*core.shape[:-1], -1)
            kept = unfold(core, -1)
            below[node], shift = scaled(
                kept if is_identity(basis) else product(basis.T, kept, arithmetic), node
            )
        exponent += shift
    return result, exponent
