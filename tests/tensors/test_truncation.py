from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exacttensor import DimensionTree, TreeTensor
from exacttensor.arithmetic import RATIONALS, floating
from exacttensor.errors import ToleranceWarning
from exacttensor.strategies import trees
from exacttensor.tensors.cores import gram_shortcuts as gram
from exacttensor.tensors.cores.modes import unfold
from exacttensor.tensors.cores.ranks import choose_rank
from tests.tensors.dense import fraction, unfolding

norm = np.linalg.norm


@st.composite
def graded(draw):
    """A sum whose terms fall at a drawn rate, in a drawn gauge; large enough for the Gram shortcuts."""
    dimension, seed = draw(st.integers(2, 5)), draw(st.integers(0, 1000))
    tree, fall = draw(trees(dimension)), draw(st.sampled_from([1, 0.3, 1e-2, 1e-5]))
    terms = [TreeTensor.random([8] * dimension, 4, tree, seed=seed + k) * fall**k for k in range(4)]
    tensor = TreeTensor.sum_of(terms + terms[: draw(st.integers(0, 2))])
    if draw(st.booleans()):
        tensor = tensor.orthogonalised(draw(st.integers(0, tree.root)))
    return tensor


@settings(max_examples=80)
@given(graded(), st.sampled_from([0.3, 1e-3, 1e-7, 1e-9, 1e-13]), st.booleans())
def test_a_tolerance_is_met_with_ranks_that_are_needed(tensor, tol, from_dense):
    dense, tree = tensor.to_dense(), tensor.tree
    result = TreeTensor.from_dense(dense, tree, tol) if from_dense else tensor.truncate(tol)
    assert norm(result.to_dense() - dense) <= (tol + 1e-14) * norm(dense)
    for node in range(tree.root):
        values = np.linalg.svd(unfolding(dense, tree.variables(node)), compute_uv=False)
        assert result.ranks[node] <= choose_rank(values, 0.9 * tol * norm(dense) / np.sqrt(tree.root))
        matrix = unfold(result.cores[node], -1)
        assert np.abs(matrix.T @ matrix - np.eye(matrix.shape[1])).max() < 1e-14


@settings(max_examples=80)
@given(graded(), st.integers(1, 14))
def test_given_ranks_obey_the_quasi_optimal_bound_and_report_their_error(tensor, rank):
    dense, tree = tensor.to_dense(), tensor.tree
    truncation = tensor.hosvd(ranks=rank)
    error = norm(truncation.tensor.to_dense() - dense) / norm(dense)
    spectra = [np.linalg.svd(unfolding(dense, tree.variables(n)), compute_uv=False) for n in range(tree.root)]
    # By Eckart–Young, no tensor of these ranks comes closer than any one unfolding allows.
    least_possible = max(norm(values[rank:]) for values in spectra) / norm(dense)
    assert max(truncation.tensor.ranks) <= rank
    assert error <= np.sqrt(2 * tensor.dimension) * least_possible + 1e-13
    assert truncation.relative_error == pytest.approx(error, rel=1e-6, abs=1e-14)


@pytest.mark.parametrize("kind", ["graded", "dependent", "nearly dependent", "ill conditioned"])
def test_a_gram_metric_is_accurate_in_every_direction_or_declined(kind):
    generator = np.random.default_rng(0)
    free, mixing = generator.standard_normal((200, 12)), np.linalg.qr(generator.standard_normal((12, 12)))[0]
    matrix = {
        "graded": free * np.logspace(0, -30, 12),
        "dependent": np.hstack([free, free @ mixing]),
        "nearly dependent": np.hstack([free, free + 1e-12 * generator.standard_normal(free.shape)]),
        "ill conditioned": free * np.logspace(0, -7, 12) @ mixing,
    }[kind]
    factor = gram.metric(matrix)
    if kind in ("graded", "dependent"):
        assert len(factor) == 12
        assert np.allclose(norm(factor, axis=0), norm(matrix, axis=0), rtol=1e-12, atol=0)
        assert np.allclose(factor.T @ factor, matrix.T @ matrix, rtol=0, atol=1e-11)
    else:
        assert factor is None


def test_a_small_difference_of_large_tensors_keeps_its_digits():
    large, small = (TreeTensor.random([8] * 6, rank, seed=rank) for rank in (8, 3))
    rounded = ((large + small * 1e-9).orthogonalised() - large).truncate(1e-5)
    assert rounded.ranks == small.ranks
    assert (rounded * 1e9 - small).norm() < 1e-5 * small.norm()


def test_sixty_digits_meet_a_tolerance_of_1e_minus_50():
    sums = sum(np.ix_(*[np.arange(8)] * 4)).astype(object)
    dense, precision = Fraction(1) / (100_000 + sums), mpmath.mp.dps
    tensor = TreeTensor.from_dense(dense, DimensionTree.balanced(4), digits=60, tol=0)
    rounded = tensor.truncate(1e-50)
    square = sum((fraction(a) - b) ** 2 for a, b in zip(rounded.to_dense().flat, dense.flat, strict=True))
    assert Fraction(1, 10**120) < square / (dense * dense).sum() <= Fraction(1, 10**100)
    assert max(rounded.ranks) < 15 == max(TreeTensor.from_dense(dense, arithmetic=RATIONALS).ranks)
    assert mpmath.mp.dps == precision


def test_a_tolerance_below_the_range_of_floats():
    arithmetic = floating(450)
    first, second, third = (TreeTensor.random([3] * 3, 1, seed=k, arithmetic=arithmetic) for k in range(3))
    assert max((first + second * "1e-390" + third * "1e-410").truncate("1e-400").ranks) == 2


def test_ranks_by_node():
    tensor = TreeTensor.random([4] * 4, 4, DimensionTree.balanced(4))
    assert tensor.truncate(ranks={0: 2}).ranks == (2, 4, 4, 4, 4, 4, 1)
    assert tensor.truncate(ranks=[2, 3, 4, 4, 4, 4, 1]).ranks == (2, 3, 4, 4, 4, 4, 1)
    assert tensor.truncate(ranks={0: 2, 2: 1}).ranks[:3] == (2, 2, 1)


def test_a_missed_tolerance_warns():
    tensor = TreeTensor.random([4] * 4, 4)
    with pytest.warns(ToleranceWarning, match="relative error"):
        tensor.truncate(1e-6, ranks=2)
    with pytest.warns(ToleranceWarning, match="more digits"):
        tensor.truncate(1e-30)
    with pytest.warns(ToleranceWarning, match="more digits"):
        TreeTensor.from_dense(tensor.to_dense(), tol=1e-30)


def test_the_zero_tensor():
    zero = TreeTensor.random([3] * 4, 2) * 0
    assert set(zero.truncate(1e-3).ranks) == {1}
    assert zero.norm() == 0
    assert set(zero.exact_ranks()) == {0}
    assert not zero.search_tree().to_dense().any()
