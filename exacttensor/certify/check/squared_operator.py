"""The form ⟨Hu, Hv⟩, from the integrals of products of images and never from a projected matrix squared."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.rigorous.limbs import distinct_objects
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.certify.check.spans import Span, form_in
from exacttensor.certify.check.witness import require
from exacttensor.formulas.symbols import X, power_of, terms_of
from exacttensor.operators.discrete import DiscreteOperator, Transfers, with_matrices
from exacttensor.operators.local import IDENTITY, ZERO, LocalOperator
from exacttensor.operators.tree_operator import Transfer, TreeOperator

Image: TypeAlias = dict[int, sympy.Expr]
"""The map φ → Σ coefficient(X) · φ⁽ᵒʳᵈᵉʳ⁾, as {order: coefficient}."""

ITSELF: Image = {0: sympy.S.One}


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


def image_products(
    left: Image, rows: Basis, right: Image, columns: Basis, weight: sympy.Expr = sympy.S.One
) -> ExactMatrix:
    """Return ∫ weight·(left φᵢ)(right ψⱼ). The bases refuse kinks, and integrals that diverge."""
    parts = []
    for (p, a), (q, b) in product(left.items(), right.items()):
        factor = a * b * weight if weight.has(sympy.Add) else sympy.expand_mul(a * b * weight)
        parts.append(
            rows.matrix(factor, (p, q), columns) if p >= q else columns.matrix(factor, (q, p), rows).T
        )
    return total(parts, (rows.size, columns.size))


def squared(
    operator: TreeOperator, bases: Sequence[Basis | Span], arithmetic: Arithmetic
) -> DiscreteOperator:
    """Return the operator whose channels are the pairs of `operator`'s; the root holds ⟨u, v⟩ and ⟨Hu, Hv⟩."""
    tree, images = operator.tree, cache(image)
    known: dict[tuple[LocalOperator, LocalOperator, Basis | Span], Array] = {}

    def assemble(left: LocalOperator, right: LocalOperator, basis: Basis | Span) -> Array:
        if left.is_function and right.is_function:
            left, right = IDENTITY, LocalOperator(0, sympy.expand_mul(left.potential * right.potential))
        if (right, left, basis) in known:
            return known[right, left, basis].T
        if (left, right, basis) not in known:
            known[left, right, basis] = form_in(
                lambda own: image_products(images(left), own, images(right), own), basis, arithmetic
            )
        return known[left, right, basis]

    @cache
    def stacked(channels: tuple[LocalOperator, ...], basis: Basis | Span) -> Array:
        pairs = product(channels, repeat=2) if len(tree) > 1 else zip(channels, channels, strict=True)
        return np.stack([assemble(left, right, basis) for left, right in pairs])

    return paired(with_matrices(operator, list(map(stacked, operator.leaves, bases)), arithmetic))


def paired(operator: DiscreteOperator) -> DiscreteOperator:
    """Return the operator with a channel for each pair of channels, given matrices that are already such.

    The root pairs each channel only with itself.
    """
    tree, bond, found = operator.tree, operator.bond, list(operator.transfers)
    for node, transfers in enumerate(operator.transfers):
        if not len(transfers):
            continue
        left, right = np.indices((len(transfers), len(transfers))).reshape(2, -1)
        channels = transfers.channels[left] * bond[node] + transfers.channels[right]
        order = np.argsort(channels, kind="stable")
        if node == tree.root:
            order, channels = order[channels[order] % (bond[node] + 1) == 0], transfers.channels[left]
        left, right, sizes = left[order], right[order], [bond[child] for child in tree.children[node]]
        children = transfers.children[left] * sizes + transfers.children[right]
        numbers, places = distinct_objects(transfers.coefficients)
        with operator.arithmetic.context():
            coefficients = np.outer(numbers, numbers)[places[left], places[right]]
        found[node] = Transfers(channels[order], children, coefficients)
    bonds = (*(size**2 for size in bond[:-1]), bond[-1])
    return replace(operator, transfers=tuple(found), bond=bonds)


def termwise(operator: TreeOperator, bases: Sequence[Basis]) -> TreeOperator:
    """Return the same operator with the coefficients of its polynomials moved from the leaves into the transfers.

    Variables that differ only in those then share their matrices. If few would, the operator stays as it is.
    """
    leaves, mixings = zip(*map(cache(_single_terms), operator.leaves), strict=True)
    if 2 * len(set(zip(leaves, bases, strict=True))) > len(set(zip(operator.leaves, bases, strict=True))):
        return operator
    tree, transfers = operator.tree, []
    for children, entries in zip(tree.children, operator.transfers, strict=True):
        sums: dict[tuple[int, tuple[int, ...]], sympy.Expr] = defaultdict(int)
        for channel, picks, coefficient in entries:
            legs = zip(map(tree.variable.__getitem__, children), picks, strict=True)
            for choice in product(*([(c, 1)] if j is None else mixings[j][c] for j, c in legs)):
                own, constants = zip(*choice, strict=True)
                sums[channel, own] += math.prod(constants) * coefficient
        transfers.append(tuple(Transfer(*place, value) for place, value in sums.items()))
    return TreeOperator(tree, leaves, tuple(transfers))


def _single_terms(
    channels: tuple[LocalOperator, ...],
) -> tuple[tuple[LocalOperator, ...], list[list[tuple[int, sympy.Expr]]]]:
    """Return operators, channel 0 first, and each channel as pairs of an operator's number and a coefficient."""
    places, mixing = {channels[0]: 0}, [[(0, sympy.S.One)]]
    for local in channels[1:]:
        terms, powers = {local: sympy.S.One}, terms_of(local.potential)
        if local.is_schrodinger and all(power == 1 or power_of(power) for power in powers):
            terms = {
                LocalOperator(ZERO, power): powers[power]
                for power in sorted(powers, key=sympy.default_sort_key)
            }
            terms |= {LocalOperator(sympy.S.One, ZERO): local.kinetic} if local.kinetic != 0 else {}
        mixing.append([(places.setdefault(term, len(places)), c) for term, c in terms.items()])
    return tuple(places), mixing
