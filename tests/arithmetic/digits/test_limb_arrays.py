"""Products that stay in limbs, against exact fractions and plain mpmath."""

import pickle

import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import RATIONALS, floating
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.rigorous import limb_kernels
from exacttensor.bases import Chebyshev, Legendre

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
    found = arithmetic.matmul(arithmetic.matmul(LimbArray.of(left, arithmetic.limb_count), middle), right)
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
    small, lifted = arithmetic.ldexp(right, -gap), LimbArray.of(left, arithmetic.limb_count)
    found = lifted @ right + small.T @ lifted
    assert isinstance(found, LimbArray)
    error = exact(np.asarray(found)) - exact(left) @ exact(right) - exact(small).T @ exact(left)
    assert np.abs(error).max() * 10**44 < 1


@pytest.mark.parametrize("gap", [0, 19, 20, 150, 10_000])
def test_sums_and_selections_follow_numpy_at_any_scale(gap):
    arithmetic = floating(40).working
    count = arithmetic.limb_count  # an axis of this length could be mistaken for that of the limbs
    matrix = arithmetic.ldexp(scattered(arithmetic, (count, 3), 2, 0), gap - 5000)
    row = arithmetic.ldexp(scattered(arithmetic, (3,), 2, 1), -5000)
    left, right = LimbArray.of(matrix, count), LimbArray.of(row, count)
    expected = (exact(matrix) - exact(row))[:, [2, 0]]
    for found in (left - right, -right + left):
        error = exact(np.asarray(found.take(np.array([2, 0]), -1))) - expected
        assert np.abs(error).max() * 10**44 < np.abs(expected).max()


@pytest.mark.parametrize("digits", [20, 44, 50])
@pytest.mark.parametrize("given", ["floats", "reals"])
@pytest.mark.parametrize("span", [0, 200])
def test_cores_held_in_limbs_keep_every_bit_and_are_copies(digits, given, span):
    arithmetic = floating(digits).working
    values = scattered(arithmetic, (1, 30, 20), span, 0, zeros=0.2)
    first = arithmetic.to_float(values) if given == "floats" else arithmetic.export(values)
    expected, tensor = exact(first[0]), et.TreeTensor.from_train([first, np.ones((20, 2, 1))], arithmetic)
    first[...] = 0
    held = tensor.held[0]
    assert (
        isinstance(held, LimbArray) and (exact(pickle.loads(pickle.dumps(tensor)).cores[0]) == expected).all()
    )
    in_limbs = exact(np.asarray(LimbArray(held.limbs, held.exponent)))
    assert np.abs(in_limbs - expected).max() * 2 ** (arithmetic.bits + 10) < np.abs(expected).max()
    assert ((in_limbs == 0) == (expected == 0)).all()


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


@pytest.mark.parametrize("tree", ["linear", "balanced", "tucker"])
@pytest.mark.parametrize("size", [8, 40])
def test_an_entry_is_the_same_from_limbs_and_from_flint(tree, size):
    tensor = et.TreeTensor.random([size] * 4, 6, tree, digits=50)
    first, second = tensor[1, -1, 0, 5], tensor[1, -1, 0, 5]
    assert first == second and abs(first / tensor.astype(RATIONALS)[1, -1, 0, 5] - 1) < 1e-50


@pytest.mark.parametrize("digits", [5, 44, 50, 130])
@pytest.mark.parametrize("length", [1, 16, 37])
def test_conversion_rounds_each_entry_to_the_last_limb(digits, length):
    fine = floating(2 * digits + 20).working
    values = scattered(fine, (length,), 2 * digits, length, zeros=0.2)
    with fine.context():
        values[-1] = fine.settle(fine.ldexp(fine.ldexp(fine.scalar(1), -70) - 1, 2 * digits + 1))
    count, exponent = floating(digits).working.limb_count, 2 * digits + 2
    limbs = limb_kernels.of_midpoints(values, count, -exponent)
    units = sum(limb.astype(int).astype(object) << 20 * k for k, limb in enumerate(limbs[::-1]))
    assert 2 * np.abs(RATIONALS.ldexp(exact(values), 20 * count - exponent) - units).max() <= 1
    assert np.abs(limbs[1:]).max() <= 2**19
    assert limb_kernels.to_integers(limbs) == units.tolist()


@pytest.mark.parametrize("basis", [Chebyshev(12, (-3, "1/3")), Legendre(12, (-3, "1/3")).orthonormal()])
@pytest.mark.parametrize("spread", [0.3, 1e-40, 9.0])
def test_values_from_polynomials_in_limbs_match_mpmath(basis, spread):
    tensor = et.TreeTensor.random([12] * 3, 8, "balanced", digits=50)
    points = floating(50).array(np.random.default_rng(0).uniform(0, spread, (24, 3))) - 3
    found = et.TreeFunction(tensor, basis)(points, extrapolate=True)
    expected = et.TreeFunction(tensor.astype(floating(70, "mpmath")), basis)(points, extrapolate=True)
    assert np.abs(found / expected - 1).max() < 1e-49
