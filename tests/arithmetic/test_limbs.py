from fractions import Fraction

import numpy as np
import pytest
from flint import arb, fmpq
from hypothesis import given
from hypothesis import strategies as st

from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.arithmetic.rigorous.limbs import WIDTH, Limbs


def contains(limbs, exact):
    with Balls(600).context():
        return all(
            ball.contains(arb(value)) for ball, value in zip(limbs.balls().flat, exact.flat, strict=True)
        )


@given(st.integers(0, 999), st.sampled_from([2, 3, 4, 9, 60]), st.integers(1, 40))
def test_products_enclose_the_rational_product(seed, count, inner):
    rng = np.random.default_rng(seed)
    a, b, c = (
        rng.uniform(-1, 1, s) * 2.0 ** rng.integers(-90, 1, s) for s in ((3, inner), (inner, 4), (4, 2))
    )
    product = Limbs.of(a, count) @ Limbs.of(b, count) @ Limbs.of(c, count)
    assert contains(product, RATIONALS.array(a) @ RATIONALS.array(b) @ RATIONALS.array(c))
    assert product.radius < 20 * inner * count + 100


def test_a_long_sum_of_the_largest_limbs_is_split_so_that_nothing_rounds():
    value = 1 - 2.0**-21 - 2.0**-41 + 2.0**-53
    row = np.full((1, 40_001), value)
    assert contains(Limbs.of(row, 5) @ Limbs.of(row.T, 5), np.array([RATIONALS.scalar(value) ** 2 * 40_001]))


def test_balls_enter_with_their_radius_and_shift():
    exact = RATIONALS.array([Fraction(1, 3), Fraction(-22, 7), 0])
    entered = Limbs.of(Balls(12).array(exact), 5, np.array([1, -3, 0]))
    assert contains(entered, exact * np.array([fmpq(2), fmpq(1, 8), fmpq(1)]))
    assert 2.0**20 < entered.radius < 2.0 ** (5 * WIDTH - 40)


def test_the_spectral_bound_is_above_the_norm_and_sharp_for_isometries():
    matrix = np.random.default_rng(0).uniform(-0.1, 0.1, (30, 7))
    assert Limbs.of(matrix, 3).spectral_norms() >= np.linalg.norm(matrix, 2)
    assert 1 <= Limbs.of(np.linalg.qr(matrix)[0], 3).spectral_norms() < 1 + 1e-5


def test_entries_too_large_for_exact_products_are_refused():
    large = Limbs.of(np.full((1, 1), 2.0**10), 4)
    with pytest.raises(OverflowError):
        large @ large


@pytest.mark.parametrize("dtype", [float, object])
def test_an_entry_of_any_size_is_enclosed_or_refused(dtype):
    values = np.array([1, 2.0**17 - 2.0**-30, -(2.0**17) + 2.0**-30], dtype)
    assert contains(Limbs.of(values, 4), RATIONALS.array(values))
    for value in (2.0**18 - 0.25, 1e30, np.nan):
        with pytest.raises(OverflowError):
            Limbs.of(np.array([1, value], dtype), 4)


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([1, 7, 300]), st.integers(0, 25))
def test_limbs_at_their_extremes_carry_and_multiply_within_the_radius(seed, count, inner, top):
    rng = np.random.default_rng(seed)
    factors = []
    for shape in (2, rng.integers(1, 3), inner), (2, inner, 2):
        limbs = rng.choice(
            [2.0 ** (WIDTH - 1), 2.0 ** (WIDTH - 1) - 1, -(2.0 ** (WIDTH - 1))], (count, *shape)
        )
        limbs[0] = rng.integers(2**top // 2, 2**top + 1, shape)
        factors.append(np.abs(limbs) if seed % 2 else limbs)
    left, right = (
        sum(RATIONALS.array(limb) / 2 ** (WIDTH * (k + 1)) for k, limb in enumerate(one)) for one in factors
    )
    product = Limbs(factors[0]) @ Limbs(factors[1])
    assert contains(product, left @ right)
    assert (np.abs(product.limbs[1:]) <= 2 ** (WIDTH - 1)).all() and (product.limbs % 1 == 0).all()


@pytest.mark.parametrize("count", [2, 4, 7])
def test_the_rounded_part_of_a_product_stays_within_the_radius(count):
    # Full limbs of one sign, given exactly: nothing cancels, and no input radius hides the product's own.
    limbs = 2.0 ** (WIDTH - 1) - np.random.default_rng(count).integers(0, 999, (count, 2, 3000))
    exact = sum(RATIONALS.array(limb) / 2 ** (WIDTH * (k + 1)) for k, limb in enumerate(limbs))
    assert contains(Limbs(limbs) @ Limbs(limbs).transposed(), exact @ exact.T)
    rows = Limbs(limbs).reshape(2, 1, -1)  # a batch of single rows has a kernel of its own
    assert contains(rows @ rows.transposed(), (exact * exact).sum(axis=1))
