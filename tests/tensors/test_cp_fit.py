import numpy as np
import pytest

from exacttensor import DimensionTree, TreeTensor, fit_cp
from exacttensor.arithmetic import floating
from exacttensor.errors import ToleranceWarning


def planted(shape, rank):
    generator = np.random.default_rng(1)
    return [generator.standard_normal((size, rank)) for size in shape]


@pytest.mark.parametrize("tree", [None, DimensionTree.tucker(3), DimensionTree.from_nested([2, [0, 1]])])
def test_a_planted_sum_is_recovered(tree):
    dense = np.einsum("ir,jr,kr->ijk", *planted((6, 7, 8), 4))
    fit = fit_cp(TreeTensor.from_dense(dense, tree), 4, tol=1e-12)
    assert fit.converged
    assert np.linalg.norm(fit.tensor.to_dense() - dense) <= 1.1e-12 * np.linalg.norm(dense)
    assert np.allclose(TreeTensor.from_cp(fit.tensor, tree).to_dense(), dense)


def test_a_matrix_gets_its_best_approximation_and_a_true_error():
    matrix = np.random.default_rng(0).standard_normal((6, 5))
    values = np.linalg.svd(matrix, compute_uv=False)
    fit = fit_cp(matrix, 2)
    assert fit.relative_error == pytest.approx(np.linalg.norm(values[2:]) / np.linalg.norm(values))
    assert np.linalg.norm(fit.tensor.to_dense() - matrix) == pytest.approx(np.linalg.norm(values[2:]))
    with pytest.warns(ToleranceWarning, match="higher rank"):
        assert not fit_cp(matrix, 2, tol=1e-3).converged


def test_many_variables_and_many_digits():
    long = TreeTensor.from_factors([100 * factor for factor in planted([4] * 160, 2)])
    difference = TreeTensor.from_cp(fit_cp(long, 2).tensor) - long
    assert float(difference.scaled_norm() / long.scaled_norm()) < 1e-12
    precise = TreeTensor.from_factors(planted((3, 4, 5), 2), arithmetic=floating(30))
    assert (
        TreeTensor.from_cp(fit_cp(precise, 2, tol=1e-27).tensor) - precise
    ).norm() < 1e-27 * precise.norm()
