"""Hypothesis strategies for trees and tensors, and a dense oracle that shares no code with them."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from exacttensor import DimensionTree, TreeTensor
from exacttensor.arithmetic import FLOAT64, RATIONALS, floating

ARITHMETICS = [FLOAT64, RATIONALS, floating(40), floating(30, "mpmath")]


@st.composite
def trees(draw, dimension):
    """Any tree, of any arity, with the variables in any order."""
    parts = list(draw(st.permutations(range(dimension))))
    while len(parts) > 1:
        count = draw(st.integers(2, min(3, len(parts))))
        start = draw(st.integers(0, len(parts) - count))
        parts[start : start + count] = [parts[start : start + count]]
    return DimensionTree.from_nested(parts)


@st.composite
def tensors(draw, arithmetic, count=1, least=1, most=5, size=3, max_outputs=2):
    """Tensors of small integer cores on one tree and shape, each beside its array of Fractions."""
    dimension = draw(st.integers(least, most))
    tree = draw(trees(dimension))
    shape = draw(st.lists(st.integers(1, size), min_size=dimension, max_size=dimension))
    outputs = draw(st.integers(1, max_outputs))
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    pairs = []
    for _ in range(count):
        ranks = [*generator.integers(1, 4, len(tree) - 1), outputs]
        cores = [
            generator.integers(-3, 4, [*([ranks[c] for c in children] or [shape[variable]]), rank])
            for children, variable, rank in zip(tree.children, tree.variable, ranks, strict=True)
        ]
        exponent = int(generator.integers(-2, 3))
        dense = contracted(tree, cores).astype(object) * Fraction(2) ** exponent
        pairs.append(
            (TreeTensor(tree, cores, arithmetic, exponent), dense[..., 0] if outputs == 1 else dense)
        )
    return pairs


def contracted(tree, cores):
    """The dense array with its output axis, by one einsum."""
    count, operands = len(tree), []
    for node, core in enumerate(cores):
        operands += [core, [*(tree.children[node] or [count + tree.variable[node]]), node]]
    return np.einsum(*operands, [*range(count, count + tree.dimension), tree.root], optimize=True)


def unfolding(dense, variables):
    rows = np.moveaxis(dense, variables, range(len(variables)))
    return rows.reshape(np.prod(rows.shape[: len(variables)]), -1)


def fraction(value):
    if hasattr(value, "_mpf_"):
        sign, mantissa, exponent, _ = value._mpf_
        return (-1) ** sign * int(mantissa) * Fraction(2) ** int(exponent)
    return Fraction(value)


def assert_agrees(found, expected, arithmetic):
    """Exactly over the rationals, and to working precision otherwise."""
    found, expected = np.asarray(found, dtype=object), np.asarray(expected, dtype=object)
    assert found.shape == expected.shape
    allowed = 0 if arithmetic == RATIONALS else Fraction(1, 10 ** ((arithmetic.digits or 15) - 3))
    scale = max(1, *map(abs, expected.flat))
    assert (
        max(abs(fraction(a) - b) for a, b in zip(found.flat, expected.flat, strict=True)) <= allowed * scale
    )
