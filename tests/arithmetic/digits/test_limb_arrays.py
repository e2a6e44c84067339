"""Products that stay in limbs, against exact fractions and plain mpmath."""

import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import RATIONALS, floating
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.bases import Legendre

exact = RATIONALS.array


def scattered(arithmetic, shape, span, seed, zeros=0.0):
    rng = np.random.default_rng(seed)
    floats = rng.standard_normal(shape) * (rng.random(shape) >= zeros)
    with arithmetic.context():
        return arithmetic.settle(
            arithmetic.ldexp(arithmetic.array(floats) / 7, rng.integers(-span, span + 1, shape))
        )


@pytest.mark.parametrize("digits", [5, 50, 130])
@pytest.mark.parametrize(("span", "zeros"), [(0, 0), (2, 0.7), (9, 0.3), (40, 0.5), (250, 0)])
def test_each_entry_is_accurate_beside_its_own_terms(digits, span, zeros):
    arithmetic = floating(digits).working
    left, middle, right = (scattered(arithmetic, (9, 9), span, seed, zeros) for seed in range(3))
    lifted = LimbArray.of(left, arithmetic.bits)
    found = arithmetic.matmul(arithmetic.matmul(left if lifted is None else lifted, middle), right)
    assert span > 0 or isinstance(found, LimbArray)
    error = exact(np.asarray(found)) - exact(left) @ exact(middle) @ exact(right)
    assert (
        np.abs(error) * 10 ** (digits + 2)
        <= np.abs(exact(left)) @ np.abs(exact(middle)) @ np.abs(exact(right))
    ).all()


@pytest.mark.parametrize("gap", [0, 7, 45, 280])
def test_graded_sums_of_products_are_accurate_in_norm(gap):
    arithmetic = floating(40).working
    left, right = (scattered(arithmetic, (2, 6, 6), 90, seed) for seed in (1, 2))
    left, right = arithmetic.split(left)[0], arithmetic.split(right[0])[0]
    small, lifted = arithmetic.ldexp(right, -gap), LimbArray.of(left, arithmetic.bits, entrywise=False)
    found = arithmetic.matmul(lifted, right) + arithmetic.matmul(small.T, lifted)
    assert isinstance(found, LimbArray)
    error = exact(np.asarray(found)) - exact(left) @ exact(right) - exact(small).T @ exact(left)
    assert np.abs(error).max() * 10**44 < 1


def test_an_array_that_changes_is_converted_again():
    arithmetic = floating(30).working
    values = scattered(arithmetic, (4, 4), 0, 0)
    first = LimbArray.of(values, arithmetic.bits)
    assert LimbArray.of(values, arithmetic.bits) is first
    values[0, 0] = arithmetic.scalar(5)
    assert (np.asarray(LimbArray.of(values, arithmetic.bits)) == values).all()


@pytest.mark.parametrize("span", [0, 60])
def test_contractions_of_large_trains_match_exact_ones(span):
    fifty, rng = floating(50).working, np.random.default_rng(0)
    shapes = [(1, 8, 11), (11, 8, 11), (11, 8, 11), (11, 8, 11), (11, 8, 1)]
    cores = [np.abs(fifty.export(scattered(fifty, shape, span, seed))) for seed, shape in enumerate(shapes)]
    tensor = et.TreeTensor.from_train(cores, fifty)
    indices, points = rng.integers(0, 8, (40, 5)) * (rng.random((40, 5)) < 0.6), rng.uniform(0.99, 1, (30, 5))

    def results(tensor):
        return [tensor.inner(tensor), *tensor.entries(indices), *et.TreeFunction(tensor, Legendre(8))(points)]

    for found, expected in zip(results(tensor), results(tensor.astype(RATIONALS)), strict=True):
        assert abs(found / expected - 1) < 1e-51


@pytest.mark.parametrize("digits", [5, 44, 50, 130])
@pytest.mark.parametrize("length", [1, 16, 37])
def test_conversion_rounds_each_entry_to_the_last_limb(digits, length):
    fine = floating(2 * digits + 20).working
    values = scattered(fine, (length,), 2 * digits, length, zeros=0.2)
    with fine.context():
        values[-1] = fine.settle(fine.ldexp(fine.ldexp(fine.scalar(1), -70) - 1, 2 * digits + 1))
    lifted = LimbArray.of(values, floating(digits).bits, entrywise=False)
    units = sum(limb.astype(int).astype(object) << 20 * k for k, limb in enumerate(lifted.limbs[::-1]))
    scaled = RATIONALS.ldexp(exact(values), 20 * len(lifted.limbs) - lifted.exponent)
    assert 2 * np.abs(scaled - units).max() <= 1
    assert np.abs(lifted.limbs[1:]).max() <= 2**19
