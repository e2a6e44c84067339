"""The shortcuts round numpy's QR give the factors that it does."""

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
        np.testing.assert_array_equal(lapack.triangle(matrix), weights, strict=True)
