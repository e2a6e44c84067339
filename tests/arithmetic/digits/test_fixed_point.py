"""Factorisations and rounding in limbs, against exact fractions and plain mpmath."""

from fractions import Fraction

import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import RATIONALS, floating
from exacttensor.arithmetic.digits.fixed_point import FixedPoint
from exacttensor.arithmetic.digits.limb_arrays import LimbArray


def exact(values):
    return RATIONALS.array(np.asarray(values))


def hard_matrix(kind, arithmetic):
    plain = arithmetic.array(RATIONALS.array(np.random.default_rng(0).integers(-99, 99, (9, 5))) / 7)
    return {
        "plain": plain,
        "wide": plain.T,
        "huge": arithmetic.ldexp(plain, 5000),
        "squeezed": arithmetic.ldexp(plain, -2 * np.arange(5)),
        "graded": arithmetic.ldexp(plain, -45 * np.arange(5)),
        "repeated": plain[:, [0, 0, 1, 2, 1]],
        "isometry": arithmetic.qr(plain)[0],
        "hilbert": arithmetic.array([[Fraction(1, 9 + i + j) for j in range(5)] for i in range(9)]),
        "zero": arithmetic.zeros((9, 5)),
    }[kind]


@pytest.mark.parametrize("digits", [12, 50, 140])
@pytest.mark.parametrize(
    "kind", ["plain", "wide", "huge", "squeezed", "graded", "repeated", "isometry", "hilbert", "zero"]
)
def test_factors_are_accurate_in_norm(digits, kind):
    fixed = FixedPoint(digits)
    matrix = hard_matrix(kind, floating(digits).working)
    given, lifted = exact(matrix), LimbArray.of(matrix, fixed.limb_count)
    size, allowed = np.abs(given).max() or 1, RATIONALS.scalar(10) ** -(digits + 4)
    orthonormal, upper = map(exact, fixed.qr(lifted))
    left, values, right = map(exact, fixed.svd(lifted))
    assert (np.diff(values) <= 0).all()
    for product in (orthonormal @ upper, left * values @ right):
        assert np.abs(product - given).max() < allowed * size
    for factor in (orthonormal, left, right.T):
        assert np.abs(factor.T @ factor - np.eye(5, dtype=int)).max() < allowed
    if kind != "wide":
        short = exact(fixed.triangle(lifted))
        assert np.abs(short.T @ short - given.T @ given).max() < allowed * size**2
        assert kind != "repeated" or len(short) == 3


@pytest.mark.parametrize("gap", [30, 120])
def test_a_part_far_below_the_largest_entry_is_factorised_at_its_own_scale(gap):
    fixed, allowed = FixedPoint(50), RATIONALS.scalar(10) ** -54
    matrix = fixed.ldexp(hard_matrix("wide", floating(50).working), -gap * (np.arange(9) < 5))
    lifted = LimbArray.of(matrix, fixed.limb_count)
    part = LimbArray(lifted.limbs, lifted.exponent)[:, :4]
    for factor in map(exact, (fixed.qr(lifted)[0], fixed.qr(part)[0], fixed.svd(part)[0])):
        assert np.abs(factor.T @ factor - np.eye(factor.shape[1], dtype=int)).max() < allowed
    short, gram = exact(fixed.triangle(part)), exact(part).T @ exact(part)
    assert np.abs(short.T @ short - gram).max() < allowed * gram.max()


def train(seed, growth=1):
    rng = np.random.default_rng(seed)
    shapes = (1, 5, 6), (6, 5, 6), (6, 3, 1)
    return [
        rng.standard_normal(shape) * factor
        for shape, factor in zip(shapes, (growth, 1, 1 / growth), strict=True)
    ]


@pytest.mark.parametrize(
    ("weight", "growth", "options", "in_limbs"),
    [
        (1, 1, {"ranks": 2}, True),
        (0, 1, {}, True),
        (2.0**-100, 1, {"tol": 1e-20}, True),
        (1, 2.0**200, {"ranks": 2}, False),
    ],
)
def test_rounding_matches_mpmath_in_any_gauge(weight, growth, options, in_limbs):
    def rounded(arithmetic):
        first, second = (
            et.TreeTensor.from_train(cores, arithmetic) for cores in (train(0), train(1, growth))
        )
        return (first + (second * weight if weight else first)).hosvd(**options)

    found, expected = rounded(floating(50)), rounded(floating(60, "mpmath"))
    assert (LimbArray in map(type, found.tensor.held)) == in_limbs
    assert found.tensor.ranks == expected.tensor.ranks
    dense = expected.tensor.to_dense()
    assert np.abs(found.tensor.to_dense() - dense).max() < 1e-51 * np.abs(dense).max()
    assert abs(found.relative_error - expected.relative_error) < 1e-51
    assert all(entry.bits() <= floating(50).bits for core in found.tensor.arrays for entry in core.flat)
