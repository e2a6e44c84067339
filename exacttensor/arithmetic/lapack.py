"""Two of LAPACK's factorisations, with their failures dealt with."""

import numpy as np

from exacttensor.arithmetic.interface import Array


def cholesky(matrix: Array) -> Array | None:
    """Return the lower Cholesky factor, or None if the matrix is not positive definite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return thin U, the singular values and Vᴴ."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # gesdd fails on rare matrices that gesvd handles
        import scipy.linalg

        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
