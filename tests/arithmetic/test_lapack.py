"""The shortcuts round numpy's factorisations give the factors that they do."""

import numpy as np
import pytest

from exacttensor.arithmetic import lapack


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (5, 1), (3, 5), (8, 3)])
@pytest.mark.parametrize("scale", [0.0, 1e-300, 1.0, -1.0, 1e300, 1 + 2j])
def test_factors_are_those_of_numpy(shape, scale):
    for matrix in scale * np.random.default_rng(0).standard_normal(shape), scale * np.eye(*shape):
        basis, weights = np.linalg.qr(matrix)
        for found, expected in zip(lapack.qr(matrix), (basis, weights), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-14, strict=True)
        np.testing.assert_array_equal(lapack.triangle(matrix), lapack.qr(matrix)[1], strict=True)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (8, 3), (70, 40)])
def test_small_and_large_factorisations_rebuild_the_matrix_and_leave_it_alone(shape):
    matrix = np.asfortranarray(np.random.default_rng(0).standard_normal(shape))
    gram = np.asfortranarray(matrix.T @ matrix + np.eye(shape[1]))
    matrix.flags.writeable = gram.flags.writeable = False
    left, values, right = lapack.svd(matrix)
    np.testing.assert_allclose(left * values @ right, matrix, atol=1e-13)
    levels, vectors = lapack.eigh(np.tril(gram))
    np.testing.assert_allclose(vectors * levels @ vectors.T, gram, atol=1e-12)
    np.testing.assert_allclose(lapack.cholesky(gram), np.linalg.cholesky(gram), atol=1e-13)
    assert lapack.cholesky(-gram) is None
