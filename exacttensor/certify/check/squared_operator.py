"""The form ⟨Hu, Hv⟩, from the integrals of products of images and never from a projected matrix squared."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.rigorous.limbs import distinct_objects
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.certify.check.spans import Span, form_in
from exacttensor.certify.check.witness import require
from exacttensor.formulas.symbols import X
from exacttensor.operators.discrete import DiscreteOperator, Transfers, discretise
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.tree_operator import TreeOperator

Image: TypeAlias = dict[int, sympy.Expr]
"""The map φ → Σ coefficient(X) · φ⁽ᵒʳᵈᵉʳ⁾, as {order: coefficient}."""


def image(operator: LocalOperator, growth: sympy.Expr = sympy.S.Zero) -> Image:
    """Return the map φ → operator(g·φ)/g, where g′/g is `growth`, for an operator of order at most 2."""
    require(set(operator.orders) <= {0, 1, 2} and not operator.entries, "the operator is not of second order")
    p, drift = operator.kinetic, operator.orders.get(1, sympy.S.Zero)
    first, zeroth = drift - p.diff(X), operator.potential + drift.diff(X) / 2
    if growth != 0:
        zeroth = sympy.together(zeroth + first * growth - p * (growth.diff(X) + growth**2))
        first, zeroth = (
            f.cancel() if f.is_rational_function(X) else f for f in (first - 2 * p * growth, zeroth)
        )
    return {
        order: coefficient for order, coefficient in {2: -p, 1: first, 0: zeroth}.items() if coefficient != 0
    }


def image_products(left: Image, right: Image, basis: Basis, weight: sympy.Expr = sympy.S.One) -> ExactMatrix:
    """Return ∫ weight·(left φᵢ)(right φⱼ). The basis refuses kinks, and integrals that diverge."""
    parts = [
        _integrals(basis, sympy.expand_mul(a * b) if weight == 1 else a * b * weight, p, q)
        for (p, a), (q, b) in product(left.items(), right.items())
    ]
    return total(parts, (basis.size, basis.size))


def _integrals(basis: Basis, weight: sympy.Expr, p: int, q: int) -> ExactMatrix:
    return basis.matrix(weight, (p, q)) if p >= q else basis.matrix(weight, (q, p)).T


def squared(
    operator: TreeOperator, bases: Sequence[Basis | Span], arithmetic: Arithmetic
) -> DiscreteOperator:
    """Return the operator whose channels are the pairs of `operator`'s; the root holds ⟨u, v⟩ and ⟨Hu, Hv⟩."""
    tree, bond, images = operator.tree, operator.bond, cache(image)
    known: dict[tuple[LocalOperator, LocalOperator, Basis | Span], Array] = {}

    def assemble(pair: Any, basis: Basis | Span) -> Array:
        left, right = pair
        if left.is_function and right.is_function:
            left, right = IDENTITY, LocalOperator(0, sympy.expand_mul(left.potential * right.potential))
        if (right, left, basis) in known:
            return known[right, left, basis].T
        if (left, right, basis) not in known:
            matrix = partial(image_products, images(left), images(right))
            known[left, right, basis] = form_in(matrix, basis, arithmetic)
        return known[left, right, basis]

    def paired(node: int, transfers: Transfers) -> Transfers:
        if not len(transfers):
            return transfers
        left, right = np.indices((len(transfers), len(transfers))).reshape(2, -1)
        if node == tree.root:
            left, right = (
                side[transfers.channels[left] == transfers.channels[right]] for side in (left, right)
            )
        channels = (
            transfers.channels[left] * (0 if node == tree.root else bond[node]) + transfers.channels[right]
        )
        order = np.argsort(channels, kind="stable")
        left, right, sizes = left[order], right[order], [bond[child] for child in tree.children[node]]
        children = transfers.children[left] * sizes + transfers.children[right]
        numbers, places = distinct_objects(transfers.coefficients)
        return Transfers(channels[order], children, np.outer(numbers, numbers)[places[left], places[right]])

    leaves: Any = tuple(
        tuple(zip(channels, channels, strict=True) if node == tree.root else product(channels, repeat=2))
        for node, channels in zip(tree.leaf, operator.leaves, strict=True)
    )
    plain = discretise(replace(operator, leaves=leaves), bases, arithmetic, assemble)
    with arithmetic.context():
        transfers = tuple(map(paired, range(len(tree)), plain.transfers))
    return replace(plain, transfers=transfers, bond=(*(size**2 for size in bond[:-1]), bond[-1]))
