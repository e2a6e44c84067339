"""A dense oracle for tree tensors that shares no code with them."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from exacttensor import TreeTensor, strategies
from exacttensor.arithmetic import FLOAT64, RATIONALS, floating

ARITHMETICS = [FLOAT64, RATIONALS, floating(40), floating(30, "mpmath")]


def beside_dense(arithmetic, count=1, least=1, most=5, size=3):
    """A strategy for tensors on one tree and shape, each beside its array of Fractions."""

    def pair(exact):
        dense = contracted(exact.tree, [core.astype(int) for core in exact.cores]).astype(object)
        dense = dense * Fraction(2) ** exact.exponent
        tensor = TreeTensor(exact.tree, exact.cores, arithmetic, exact.exponent)
        return tensor, dense[..., 0] if exact.outputs == 1 else dense

    def like(first):
        others = strategies.tensors(first.shape, first.tree, outputs=first.outputs)
        return st.tuples(st.just(first), *[others] * (count - 1))

    trees = strategies.trees(min_dimension=least, max_dimension=most)
    firsts = strategies.tensors(tree=trees, max_size=size, outputs=st.integers(1, 2))
    return firsts.flatmap(like).map(lambda tensors: list(map(pair, tensors)))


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
