"""The shortcuts that identity leaves, small matrices and few samples take, against dense and exact oracles."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import exacttensor as et
from exacttensor import DimensionTree, TreeTensor, errors
from exacttensor.arithmetic import FLOAT64, RATIONALS, Balls, floating
from exacttensor.arithmetic import wide_range as wide
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases import Chebyshev, Legendre
from exacttensor.tensors.cores import gauge
from exacttensor.tensors.cores.ranks import Budget
from tests.tensors.dense import ARITHMETICS, assert_agrees, contracted


def train(shape, rank, seed=0, arithmetic=FLOAT64):
    """A train of small integers, and its dense array."""
    generator, ranks = np.random.default_rng(seed), [1, *[rank] * (len(shape) - 1), 1]
    cores = [generator.integers(-3, 4, (ranks[k], size, ranks[k + 1])) for k, size in enumerate(shape)]
    dense = cores[0]
    for core in cores[1:]:
        dense = np.tensordot(dense, core, 1)
    return TreeTensor.from_train(cores, arithmetic), dense[0, ..., 0]


@pytest.mark.parametrize("arithmetic", ARITHMETICS, ids=str)
def test_operations_on_trains_keep_them_trains(arithmetic):
    (a, first), (b, second) = (train([3, 2, 4, 3], 2, seed, arithmetic) for seed in (1, 2))
    for tensor, dense in ((a * b, first * second), (a - b, first - second)):
        assert_agrees(tensor.to_dense(), dense.astype(object), arithmetic)
        assert [tensor.ranks[node] for node in tensor.tree.leaf[1:]] == [2, 4, 3]
    assert_agrees(a.inner(b), int((first * second).sum()), arithmetic)
    assert_agrees(a.contract(dict(enumerate(map(np.ones, a.shape)))), int(first.sum()), arithmetic)
    assert_agrees(a[2, -1, 3, 0], int(first[2, -1, 3, 0]), arithmetic)
    assert_agrees((a + a).truncate().to_dense(), (2 * first).astype(object), arithmetic)


def test_a_ball_around_an_identity_is_no_identity():
    balls = Balls(20)
    leaf = balls.eye(2)
    leaf[0, 1] = type(leaf[0, 1])(0, 1e-3)
    tensor = TreeTensor([0, 1], [np.eye(2), leaf, np.ones((2, 2, 1))], balls)
    assert tensor[0, 0].rad() >= 1e-3


@pytest.mark.parametrize(("size", "rank"), [(4, 2), (9, 12), (300, 3)])
@pytest.mark.parametrize("count", [0, 1, 3, 40, 700, 5000])
def test_entries_by_every_route(size, rank, count):
    tensor, dense = train([3, size, 5, 4], rank)
    indices = np.random.default_rng(0).integers(-np.array(dense.shape), dense.shape, (count, 4))
    mixed = tensor.apply({1: np.eye(size)[::-1]})
    for one, array in ((tensor, dense), (mixed, dense[:, ::-1])):
        assert np.array_equal(one.entries(indices), array[tuple(indices.T)])
        assert one.scaled_entries(indices).exponent.shape == (count,)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64])
def test_indices_of_any_integer_type(dtype):
    tensor, dense = train([3, 100, 4], 2)
    indices = np.random.default_rng(0).integers(0, dense.shape, (200, 3)).astype(dtype)
    assert np.array_equal(tensor.entries(indices), dense[tuple(indices.T)])
    indices[7, 2] = np.iinfo(dtype).max
    with pytest.raises(errors.InputError, match="outside variable 2"):
        tensor.entries(indices)
    with pytest.raises(errors.InputError, match="not within 0 to 3"):
        tensor[0, 0, 4]


def test_an_entry_is_no_view_of_a_core():
    tensor = TreeTensor.from_train([np.ones((1, 2, 3))])
    tensor[0,][:] = tensor.scaled_entries([1]).mantissa[:] = 0
    assert (tensor.to_dense() == 1).all()


@pytest.mark.parametrize(("leaf", "core", "digits"), [(1e70, 1e220, 360), (1e-70, 1e-230, -370)])
def test_a_last_product_that_leaves_the_range_of_floats(leaf, core, digits):
    tensor = TreeTensor([0, 1], [np.full((3, 1), leaf), np.full((3, 1), leaf), [[[core]]]])
    function = et.TreeFunction(tensor, Legendre(3))
    for values, factor in (
        (tensor.scaled_entries([[0, 0], [1, 2]]), 1),
        (tensor.scaled_entries([0, 0]), 1),
        (function.scaled([[1, 1], [1, 1]]), 9),
        (function.scaled_gradient([1, 1]), 12),
        (function.scaled_integral(), 4),
    ):
        assert values.log() == pytest.approx(digits * math.log(10) + math.log(factor), rel=1e-14)
        with pytest.raises(errors.RangeError):
            values.value()


def test_plain_values_at_the_ends_of_the_range():
    assert Scaled(0.75, 1024).value() == 1.5 * 2.0**1023
    assert Scaled(0.0, 10**9).value() == 0
    for mantissa, exponent in ((1.0, 1024), (0.5, -1022), (np.array([0, 0.5]), np.array([0, -1022]))):
        with pytest.raises(errors.RangeError):
            Scaled(mantissa, exponent).value()
    assert pickle.loads(pickle.dumps(FLOAT64)) is FLOAT64


@pytest.mark.parametrize(
    "tree", [DimensionTree.linear(600), DimensionTree.balanced(600)], ids=["linear", "balanced"]
)
def test_ordinary_long_products_need_no_second_pass(tree, monkeypatch):
    tensor = TreeTensor.from_factors([[3.0, 4.0]] * 600, tree=tree)
    monkeypatch.setattr(wide.WideArray, "of", None)
    assert tensor.scaled_entries([[1] * 600] * 2).log() == pytest.approx(600 * math.log(4))
    assert tensor.scaled_total(dict.fromkeys(range(600), (1, 1))).log() == pytest.approx(600 * math.log(7))
    assert tensor.scaled_inner(tensor).log() == pytest.approx(600 * math.log(25))


def test_variables_that_share_a_basis_are_evaluated_together():
    bases = [Chebyshev(3)] * 2 + [Chebyshev(3, (-2, 2))] + [Chebyshev(3)] * 3
    tensor = TreeTensor.random([3] * 6, 2, DimensionTree.balanced(6, [4, 0, 2, 5, 1, 3]))
    points = np.random.default_rng(0).uniform(-1, 1, (400, 6))
    tables = np.polynomial.chebyshev.chebvander((points / [1, 1, 2, 1, 1, 1]).T, 2)
    expected = np.einsum("abcdef,na,nb,nc,nd,ne,nf->n", tensor.to_dense(), *tables, optimize=True)
    assert np.allclose(et.TreeFunction(tensor, bases)(points), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("decay", [0, 1, 9])
def test_large_cores_are_orthogonalised_to_rounding_error(decay):
    generator = np.random.default_rng(0)
    mixing = np.logspace(0, -decay, 20)[:, None] * np.linalg.qr(generator.standard_normal((20, 20)))[0]
    cores = [
        generator.standard_normal((600, 20)) @ mixing,
        np.eye(30),
        generator.standard_normal((20, 30, 1)),
    ]
    tensor = TreeTensor([0, 1], cores)
    centred, dense = tensor.orthogonalised(), contracted(tensor.tree, cores)[..., 0]
    assert np.allclose(centred.cores[0].T @ centred.cores[0], np.eye(20), rtol=0, atol=1e-14)
    assert np.linalg.norm(centred.to_dense() - dense) < 5e-15 * np.linalg.norm(dense)


@pytest.mark.parametrize("arithmetic", [FLOAT64, RATIONALS, floating(30)], ids=str)
@pytest.mark.parametrize("exponent", [-3, 200])
def test_exported_cp_factors_hold_the_exponent(arithmetic, exponent):
    first, second = et.CPTensor([[[1, 2]], [[3, 4], [5, 6]]], arithmetic, exponent).to_factors()
    assert_agrees(first @ second.T, np.array([[11, 17]], dtype=object) * Fraction(2) ** exponent, arithmetic)


def test_dependent_channels_need_no_second_pass(monkeypatch):
    """Rounding noise in a repeated term shrinks from core to core, and is no sign of underflow."""
    a, b = (TreeTensor.from_train(TreeTensor.random([4] * 400, 3, seed=seed).to_train()) for seed in (1, 2))
    total = TreeTensor.sum_of([a.normalised(), b.normalised(), a.normalised()])
    with monkeypatch.context() as patch:
        patch.setattr(gauge, "orthogonalise", None)
        rounded = total.truncate(1e-10)
    assert max(rounded.ranks) == 6
    assert (rounded - total).norm() < 1e-12


@pytest.mark.parametrize(("tol", "rank"), [("1e-20", 2), ("1e-35", 3)])
def test_a_leaf_at_many_digits_is_cut_by_what_floats_cannot_see(tol, rank):
    arithmetic = floating(50)
    first = np.random.default_rng(0).integers(-9, 9, (1, 4, 4))
    last = arithmetic.array(np.random.default_rng(1).integers(-9, 9, (4, 3, 1)))
    with arithmetic.context():
        last[:, 2] = last[:, 0] + last[:, 1] + last[::-1, 2] * arithmetic.scalar("1e-30")
    tensor = TreeTensor.from_train([first, last], arithmetic)
    rounded = tensor.truncate(tol)
    assert rounded.ranks == (rank, rank, 1)
    assert (rounded - tensor).norm() < float(tol) * tensor.norm()


def test_a_badly_conditioned_step_after_a_well_conditioned_one():
    generator = np.random.default_rng(0)
    budget, plain = Budget(FLOAT64, 0, 2), generator.standard_normal((300, 12))
    graded = np.linalg.qr(plain)[0] * np.logspace(0, -14, 12) @ np.linalg.qr(plain[:12])[0]
    budget.range(plain, 10)
    basis = budget.range(graded, 10)
    assert np.linalg.norm(graded - basis @ (basis.T @ graded)) < 1.1 * np.logspace(0, -14, 12)[10]
