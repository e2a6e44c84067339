"""Low levels of a graded matrix, against mpmath."""

import mpmath
import numpy as np

from exacttensor.arithmetic.graded import graded_eigh


def test_low_levels_survive_a_huge_norm():
    rng = np.random.default_rng(0)
    factor, scales = rng.normal(size=(12, 30)), rng.permutation([1.0] * 8 + [1e3, 1e5, 1e7, 1e8])
    matrix = factor @ factor.T * np.outer(scales, scales)
    with mpmath.workdps(50):
        exact = np.array(mpmath.eigsy(mpmath.matrix(matrix.tolist()), eigvals_only=True).tolist(), float)
    np.testing.assert_allclose(graded_eigh(matrix)[0], exact.ravel(), rtol=1e-6)
