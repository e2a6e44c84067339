"""Shortcuts through Gram matrices in float64, each taken only where a Cholesky test shows it to be safe.

A Gram matrix squares the condition number, so truncation built on it alone stalls near 1e-8. It is also
several times cheaper than a Householder factorisation, and loses nothing on a well-conditioned matrix.
"""

import math

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, lapack
from exacttensor.arithmetic.lapack import SMALL

WELL_CONDITIONED = 1e-6
"""The least eigenvalue of a Gram matrix, over its trace, for which its factors serve as a basis."""
_LOSSLESS = 1e-4
"""The least such eigenvalue for which that basis spans the matrix about as closely as Householder's does."""
DISTINCT = 1e-11
"""The least such eigenvalue that rounding cannot have made out of zero."""
_METRIC = 1e-7
"""The least eigenvalue of a Gram matrix with unit diagonal for which its factor serves as a norm."""
_EPSILON = float(FLOAT64.epsilon)


def of_columns(matrix: Array) -> Array:
    """Return matrixᵀ matrix."""
    return matrix.T.dot(matrix)


def _factor(gram: Array, shift: float | Array) -> Array | None:
    """Return the lower Cholesky factor after adding `shift` to the diagonal, or None if there is none."""
    shifted = gram.copy()
    diagonal = shifted.ravel()[:: len(gram) + 1]
    diagonal += shift
    return lapack.cholesky(shifted)


def exceeds(gram: Array, least: float | Array) -> bool:
    """Say whether a symmetric matrix stays positive definite when `least` is taken from its diagonal."""
    return _factor(gram, -least) is not None


def has_margin(gram: Array, share: float) -> bool:
    """Say whether every eigenvalue of a Gram matrix is above `share` times their sum."""
    total = sum(gram.diagonal().tolist())
    return 1e-200 < total < 1e200 and _factor(gram, -share * total) is not None


def metric(matrix: Array) -> Array | None:
    """Return a short R with ‖R x‖ = ‖matrix x‖ to 7 digits or more for every x, or None if Gram cannot.

    The columns may be of any sizes. Those that depend on the others, to rounding error, add no row to R.
    """
    gram = of_columns(matrix)
    squares = gram.diagonal()
    if not 1e-200 < min(listed := squares.tolist()) <= sum(listed) < 1e200:
        return None
    lower = _factor(gram, 1e-14 * squares)
    if lower is None:
        return None
    pivots = lower.diagonal() ** 2 / squares
    if math.prod(pivots.tolist()) > _METRIC * math.e:
        return lower.T  # with a unit diagonal, the least eigenvalue is above the determinant over e
    free = pivots > _METRIC
    if free.all():
        return lower.T if exceeds(gram, _METRIC * squares) else None
    rows = gram[free]
    block = rows[:, free]
    if not exceeds(block, 1e-3 * block.diagonal()):
        return None
    combinations = np.linalg.solve(block, rows)
    residual = combinations.T @ matrix.T[free]
    residual -= matrix.T
    if (np.einsum("ij,ij->i", residual, residual) > (16 * _EPSILON) ** 2 * squares).any():
        return None
    return np.linalg.cholesky(block).T @ combinations


def orthonormal_columns(matrix: Array, gram: Array) -> Array:
    """Return an orthonormal basis of a well-conditioned matrix's columns, given its Gram matrix."""
    return polished(matrix @ np.linalg.inv(np.linalg.cholesky(gram)).T)


def quick_factors(matrix: Array) -> tuple[Array, Array] | None:
    """Return orthonormal columns and their weights for a large, tall and very well conditioned matrix."""
    if matrix.size < 4 * SMALL or len(matrix) < 4 * matrix.shape[1]:
        return None
    gram = of_columns(matrix)
    if not has_margin(gram, _LOSSLESS):
        return None
    basis = orthonormal_columns(matrix, gram)
    return basis, basis.T @ matrix


def polished(columns: Array) -> Array:
    """Return columns that are orthonormal to 1e-8 as ones that are so to rounding, by a Newton–Schulz step."""
    correction = of_columns(columns)
    correction *= -0.5
    correction.ravel()[:: len(correction) + 1] += 1.5
    return columns @ correction
