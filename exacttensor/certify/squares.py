"""The form ⟨Hu, Hv⟩, from the integrals of products of images and never from a projected matrix squared."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, TypeAlias

import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact_matrix import ExactMatrix, total
from exacttensor.formulas.symbols import X
from exacttensor.operators.discrete import DiscreteOperator, discretise
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.tree_operator import Transfer, TreeOperator

Image: TypeAlias = dict[int, sympy.Expr]
"""The map φ → Σ coefficient(X) · φ⁽ᵒʳᵈᵉʳ⁾, as {order: coefficient}."""


def image(operator: LocalOperator, envelope: sympy.Expr = sympy.S.One) -> Image:
    """Return the map φ → operator(envelope · φ)."""
    kinetic, slope = operator.kinetic, envelope.diff(X)
    parts = {
        2: -kinetic * envelope,
        1: -2 * kinetic * slope,
        0: operator.potential * envelope - kinetic * slope.diff(X),
    }
    return {order: coefficient for order, coefficient in parts.items() if coefficient != 0}


def image_products(left: Image, right: Image, basis: Basis) -> ExactMatrix:
    """Return ∫ (left φᵢ)(right φⱼ). The basis refuses functions that are not C¹ and integrals that diverge."""

    def part(weight: sympy.Expr, p: int, q: int) -> ExactMatrix:
        return basis.matrix(weight, (p, q)) if p >= q else basis.matrix(weight, (q, p)).T

    pairs = product(left.items(), right.items())
    return total([part(sympy.expand_mul(a * b), p, q) for (p, a), (q, b) in pairs], (basis.size, basis.size))


def squared(operator: TreeOperator, bases: Sequence[Basis], arithmetic: Arithmetic) -> DiscreteOperator:
    """Return the operator whose channels are the pairs of `operator`'s; the root holds ⟨u, v⟩ and ⟨Hu, Hv⟩."""
    tree, bond, images = operator.tree, operator.bond, cache(image)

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
        return image_products(images(pair[0]), images(pair[1]), basis).rounded(arithmetic)

    leaves: Any = tuple(
        tuple(
            (left, right)
            for (a, left), (b, right) in product(enumerate(channels), repeat=2)
            if numbered(node, a, b) is not None
        )
        for node, channels in zip(tree.leaf, operator.leaves, strict=True)
    )
    return discretise(
        TreeOperator(tree, leaves, tuple(map(paired, range(len(tree))))), bases, arithmetic, assemble
    )
