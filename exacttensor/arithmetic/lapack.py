"""LAPACK's factorisations, with their failures dealt with and without the slow parts of numpy's wrappers."""

import math
from functools import lru_cache

import numpy as np

from exacttensor.arithmetic.interface import Array


def qr(matrix: Array) -> tuple[Array, Array]:
    """Return the thin factors Q and R."""
    if matrix.shape[1:] == (1,) and len(matrix) > 1 and matrix.dtype.char == "d":
        square = float(np.vdot(matrix, matrix))
        if 1e-200 < square < 1e200 and np.count_nonzero(matrix[1:]):
            length = -math.copysign(math.sqrt(square), matrix.item(0))  # the sign of LAPACK's reflection
            return matrix / length, np.array([[length]])
    return np.linalg.qr(matrix)


def triangle(matrix: Array) -> Array:
    """Return the R of `qr` alone."""
    packed = np.linalg.qr(matrix, mode="raw")[0].T[: matrix.shape[1]]
    return np.where(_below_diagonal(*packed.shape), 0.0, packed)


@lru_cache(maxsize=64)
def _below_diagonal(rows: int, columns: int) -> Array:
    """numpy builds this mask anew for each R, which takes longer than a small factorisation."""
    return np.tri(rows, columns, -1, dtype=bool)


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
