"""LAPACK's factorisations of float64 and complex128 matrices."""

import numpy as np

from exacttensor.arithmetic.interface import Array

qr, eigh = np.linalg.qr, np.linalg.eigh


def triangle(matrix: Array) -> Array:
    """Return the R of `qr` alone."""
    return np.linalg.qr(matrix, mode="r")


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
