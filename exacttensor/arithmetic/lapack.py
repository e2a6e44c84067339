"""LAPACK's factorisations, with their failures dealt with.

On a small matrix numpy's checks take longer than the work, so that goes straight to scipy's wrappers. A large one
stays with numpy, whose threads would otherwise compete with those of scipy's own BLAS.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from exacttensor.arithmetic.interface import Array

SMALL = 2048
"""Below this many entries, calling BLAS or LAPACK matters more than their work."""


@cache
def _routines() -> Any:
    from scipy.linalg import lapack

    return lapack


def _is_small(matrix: Array) -> bool:
    return 0 < matrix.size < SMALL and matrix.ndim == 2 and matrix.dtype.char == "d"


def qr(matrix: Array) -> tuple[Array, Array]:
    """Return the thin factors Q and R."""
    if not _is_small(matrix):
        return np.linalg.qr(matrix)
    routines = _routines()
    packed, scales, _, _ = routines.dgeqrf(matrix)
    return np.ascontiguousarray(routines.dorgqr(packed[:, : len(scales)], scales)[0]), _upper(packed)


def triangle(matrix: Array) -> Array:
    """Return the R of `qr` alone."""
    return _upper(_routines().dgeqrf(matrix)[0] if _is_small(matrix) else np.linalg.qr(matrix, "raw")[0].T)


def _upper(packed: Array) -> Array:
    upper = packed[: packed.shape[1]].copy()
    upper[_below_diagonal(*upper.shape)] = 0.0
    return upper


@lru_cache(maxsize=64)
def _below_diagonal(rows: int, columns: int) -> Array:
    """numpy builds this mask anew for each R, which takes longer than a small factorisation."""
    return np.tri(rows, columns, -1, dtype=bool)


def cholesky(matrix: Array) -> Array | None:
    """Return the lower Cholesky factor, or None if the matrix is not positive definite."""
    if _is_small(matrix):
        lower, failure = _routines().dpotrf(matrix, 1)
        return None if failure else lower
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues and the eigenvectors, from the lower triangle."""
    if _is_small(matrix):
        values, vectors, failure = _routines().dsyevd(matrix, 1, 1)
        if not failure:
            return values, np.ascontiguousarray(vectors)
    return np.linalg.eigh(matrix)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return thin U, the singular values and Vᴴ."""
    if _is_small(matrix):
        left, values, right, failure = _routines().dgesdd(matrix, 1, 0)
        if not failure:
            return np.ascontiguousarray(left), values, np.ascontiguousarray(right)
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # gesdd fails on rare matrices that gesvd handles
        import scipy.linalg

        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
