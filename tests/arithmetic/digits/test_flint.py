"""The fast backend against exact fractions and plain mpmath."""

from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx

from exacttensor.arithmetic import RATIONALS, floating
from exacttensor.errors import DivergenceError, FileFormatError, NonFiniteError
from exacttensor.optimize import Adam
from exacttensor.optimize.driver import run


def working(digits, backend="flint"):
    return floating(digits, backend).working


FIFTY, PLAIN = working(50), working(50, "mpmath")
exact = RATIONALS.array


def scattered(arithmetic, shape, span, seed=0, zeros=0.0):
    """Full mantissas, with exponents anywhere in ±span."""
    generator = np.random.default_rng(seed)
    floats = generator.standard_normal(shape) * (generator.random(shape) >= zeros)
    with arithmetic.context():
        values = arithmetic.ldexp(arithmetic.array(floats) / 7, generator.integers(-span, span + 1, shape))
    return arithmetic.settle(values)


def within(errors, sizes, digits):
    return np.all(np.abs(errors) * 10**digits <= sizes)


@pytest.mark.parametrize("digits", [3, 12, 50, 240])
@pytest.mark.parametrize(("span", "zeros"), [(0, 0), (12, 0), (60, 0.6), (3000, 0)])
def test_each_entry_of_a_product_is_accurate_beside_its_own_terms(digits, span, zeros):
    arithmetic = working(digits)
    left, right = (scattered(arithmetic, (12, 12), span, seed, zeros) for seed in (1, 2))
    product, left, right = exact(arithmetic.matmul(left, right.T)), exact(left), exact(right).T
    sizes = RATIONALS.matmul(np.abs(left), np.abs(right))
    assert within(product - RATIONALS.matmul(left, right), sizes, digits + 4)


def test_products_that_need_no_rounding_are_exact():
    matrix, whole = scattered(FIFTY, (24, 24), 500), np.random.default_rng(0).integers(1, 999, (24, 24))
    assert (FIFTY.matmul(FIFTY.eye(24)[::-1], matrix) == matrix[::-1]).all()
    assert (exact(FIFTY.matmul(FIFTY.array(whole), FIFTY.array(-whole))) == whole @ -whole).all()


def test_a_product_takes_what_is_no_plain_ball():
    matrix = FIFTY.ones((8, 8))
    matrix[0, :4] = 1, 1.0, arb(1, 5), arb(1)
    assert (FIFTY.matmul(matrix, np.ones((8, 8))) == 8).all()
    matrix[0, 0], matrix[1, 1] = arb("nan"), arb((1, 2**70))
    product = FIFTY.matmul(matrix, FIFTY.ones((8, 8)))
    assert product[0, 0].is_nan() and product[1, 0] == matrix[1, 1] and product[2, 0] == 8
    matrix[0, 0] = object()
    with pytest.raises(TypeError):
        FIFTY.matmul(matrix, matrix)


@pytest.mark.parametrize("digits", [20, 50, 110, 225])
@pytest.mark.parametrize("kind", ["scattered", "repeated", "hilbert", "kahan"])
def test_factors_of_hard_matrices_match_mpmath(digits, kind):
    arithmetic, oracle = working(digits), floating(digits + 10, "mpmath")
    matrix = arithmetic.array(
        {
            "scattered": scattered(arithmetic, (8, 6), 4 * digits),
            "repeated": scattered(arithmetic, (8, 3), 2)[:, [0, 0, 1, 2, 1, 0]],
            "hilbert": [[Fraction(1, 10**9 + i + j) for j in range(6)] for i in range(8)],
            "kahan": np.eye(8, 6) - np.triu(np.full((8, 6), 1e7), 1),
        }[kind]
    )
    given, identity = exact(matrix), np.eye(6, dtype=int)
    factors = arithmetic.qr(matrix)
    assert all(x.is_exact() and x.bits() <= arithmetic.bits for factor in factors for x in factor.flat)
    orthonormal, triangle = map(exact, factors)
    assert within(orthonormal @ triangle - given, np.abs(given).max(axis=0), digits + 3)
    alone, sizes = exact(arithmetic.triangle(matrix)), np.abs(given).max(axis=0)
    assert within(alone.T @ alone - given.T @ given, np.outer(sizes, sizes), digits + 3)
    left, values, right = map(exact, arithmetic.svd(matrix))
    assert within(left * values @ right - given, values[0], digits + 3)
    assert within(values - exact(oracle.svd(oracle.array(matrix))[1]), values[0], digits + 3)
    for factor in (orthonormal, left, right):
        assert within(factor.T @ factor - identity, 1, digits + 3)


def test_arrays_are_rounded_once_to_nearest():
    values = scattered(working(90), (5, 5), 2000, zeros=0.2)
    with ctx.workprec(2000):
        values[0, :2] = (
            1 + arb((1, -FIFTY.bits)) + arb((1, -900)),
            arb(3, 1),
        )  # just past a tie, and a wide ball
    rounded = FIFTY.array(values)
    assert rounded.ravel().tolist() == [FIFTY.scalar(value) for value in values.flat]
    assert rounded[0, 0] > 1 and FIFTY.array(rounded).tobytes() == rounded.tobytes()
    values[4, 4] = arb("inf")
    with pytest.raises(NonFiniteError):
        FIFTY.array(values)


@pytest.mark.parametrize("digits", [1, 14, 50])
def test_ties_and_carries_round_as_in_mpmath(digits):
    arithmetic = working(digits)
    top = 2**arithmetic.bits
    heads, tails = (
        (top // 2, top // 2 + 1, top - 2, top - 1),
        (0, 1, 2**299 - 1, 2**299, 2**299 + 1, 2**300 - 1),
    )
    integers = [sign * (head * 2**300 + tail) for sign in (1, -1) for head in heads for tail in tails]
    assert (arithmetic.array([arb(n, top) for n in integers]) == arithmetic.array(integers)).all()


@pytest.mark.parametrize("digits", [2, 50])
def test_a_triangle_keeps_null_vectors_and_zero_columns(digits):
    arithmetic = working(digits)
    matrix = scattered(arithmetic, (40, 3), 2)[:, [0, 1, 0, 2, 1]]
    matrix[:, 3] = arb(0)
    upper = exact(arithmetic.triangle(matrix))
    assert within(upper[:, :2] - upper[:, [2, 4]], upper[0, 0], digits + 4)
    assert not upper[:, 3].any() and not np.tril(upper, -1).any()
    assert not exact(arithmetic.triangle(arithmetic.zeros((3, 2)))).any()
    matrix[0, 0] = arb("nan")
    with pytest.raises(DivergenceError):
        arithmetic.triangle(matrix)


def test_both_backends_write_the_same_words():
    values = scattered(FIFTY, (3, 7), 10**6, zeros=0.3).T
    assert (FIFTY.pack(values) == PLAIN.pack(FIFTY.export(values))).all()
    assert (PLAIN.export(PLAIN.unpack(FIFTY.pack(values))) == FIFTY.export(values)).all()
    assert FIFTY.pack(FIFTY.array([-6, 0, 2**63 + 1])).tolist() == [[1, -3, -1], [0, 0, 0], [0, 1 - 2**63, 0]]
    for array in (values, scattered(working(400), (2,), 9), values[:0], values[0, 0, ...]):
        restored = FIFTY.unpack(FIFTY.pack(array))
        assert restored.shape == array.shape and (restored == array).all()


@pytest.mark.parametrize("words", [[2**62, 1], [-(2**63), 1], [1], 7, [1.0, 1]])
def test_damaged_words_are_refused(words):
    with pytest.raises(FileFormatError):
        FIFTY.unpack(np.array(words))


def test_adam_follows_plain_mpmath():
    def objective(parameters):
        return sum(np.sum(x**4) for x in parameters), [4 * x * x * x for x in parameters]

    ends = [
        run(objective, [one.array([[0.5, 0, -3]]), one.array(2)], Adam(0.1), 9, one).parameters
        for one in (FIFTY, PLAIN)
    ]
    assert all(within(exact(ours) - exact(theirs), 1, 48) for ours, theirs in zip(*ends, strict=True))
    with pytest.raises(DivergenceError):
        run(lambda x: (x[0][0] / 0, [x[0] / 0]), [FIFTY.ones(2)], Adam(), 2, FIFTY)
