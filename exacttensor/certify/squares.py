"""The form ⟨Hu, Hv⟩, from the integrals of products of images and never from a projected matrix squared."""

from itertools import product
from typing import Any

import sympy

from exacttensor.arithmetic import Array, Balls
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact_matrix import ExactMatrix, total
from exacttensor.operators.discrete import DiscreteOperator, discretise
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.tree_operator import Transfer, TreeOperator


def image_products(left: LocalOperator, right: LocalOperator, basis: Basis) -> ExactMatrix:
    """Return ∫ (left φᵢ)(right φⱼ). The basis refuses functions that are not C¹ and integrals that diverge."""
    parts = [
        basis.matrix(sympy.expand_mul(first * second), (p, q))
        for p, first in ((2, -left.kinetic), (0, left.potential))
        for q, second in ((2, -right.kinetic), (0, right.potential))
        if first != 0 and second != 0
    ]
    return total(parts, (basis.size, basis.size))


def squared(operator: TreeOperator, bases: Any, balls: Balls) -> DiscreteOperator:
    """Return the operator whose channels are the pairs of `operator`'s; the root holds ⟨u, v⟩ and ⟨Hu, Hv⟩."""
    tree, bond = operator.tree, operator.bond

    def numbered(node: int, left: int, right: int) -> int | None:
        if node != tree.root:
            return left * bond[node] + right
        return left if left == right else None

    def paired(node: int) -> tuple[Transfer, ...]:
        entries = [
            Transfer(
                channel,
                tuple(
                    a * bond[c] + b
                    for c, a, b in zip(tree.children[node], left.children, right.children, strict=True)
                ),
                left.coefficient * right.coefficient,
            )
            for left, right in product(operator.transfers[node], repeat=2)
            if (channel := numbered(node, left.channel, right.channel)) is not None
        ]
        return tuple(sorted(entries, key=lambda entry: entry.channel))

    def assemble(pair: Any, basis: Basis) -> Array:
        return image_products(pair[0], pair[1], basis).rounded(balls)

    leaves: Any = tuple(
        tuple(
            (left, right)
            for (a, left), (b, right) in product(enumerate(channels), repeat=2)
            if numbered(node, a, b) is not None
        )
        for node, channels in zip(tree.leaf, operator.leaves, strict=True)
    )
    return discretise(
        TreeOperator(tree, leaves, tuple(map(paired, range(len(tree))))), bases, balls, assemble
    )
