"""The float64 eigendecomposition of a matrix whose low levels are far smaller than its norm."""

import numpy as np

from exacttensor.arithmetic import lapack
from exacttensor.arithmetic.interface import Array

_PLAIN_SPAN = 1e9
"""The norm, relative to the distance between low levels, up to which LAPACK's absolute error does no harm."""


def graded_eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues and the eigenvectors, as `eigh` does.

    A basis with tiny cells gives rows of very different sizes. Cholesky's factor of the shifted matrix is not
    harmed by that, and its singular values span only the square root of the range.
    """
    lowest = np.sort(matrix.diagonal())[:5]
    step = np.abs(lowest).max()
    if matrix.diagonal().max() > _PLAIN_SPAN**2 * step > 0:
        return _by_jacobi(matrix, lowest[0], step)
    levels, vectors = np.linalg.eigh(matrix)
    for _ in range(2):  # the second shift is taken from levels that are no longer noise
        spacing, norm = levels[:5][-1] - levels[0], levels[-1] - levels[0]
        if not 0 < _PLAIN_SPAN * spacing < norm:
            break
        shift = levels[0] - spacing
        factor = lapack.cholesky(matrix - shift * np.eye(len(matrix)))
        if factor is None:  # the rounding of the entries has swamped the low levels
            break
        left, roots, _ = np.linalg.svd(factor)
        levels, vectors = shift + roots[::-1] ** 2, left[:, ::-1]
    if levels[-1] - levels[0] > 100 * _PLAIN_SPAN**2 * (levels[:5][-1] - levels[0]) > 0:
        return _by_jacobi(matrix, levels[0], levels[:5][-1] - levels[0])
    return levels, vectors


def _by_jacobi(matrix: Array, least: float, step: float) -> tuple[Array, Array]:
    """Jacobi's rotations find each singular value of the factor to its own precision, whatever the rows' sizes."""
    from scipy.linalg.lapack import dgejsv

    while (factor := lapack.cholesky(matrix - (least - step) * np.eye(len(matrix)))) is None:
        step *= 4
    roots, _, right, work, _, _ = dgejsv(factor.T, joba=0, jobu=3, jobv=0, jobr=0, jobp=0)
    return least - step + (roots[::-1] * (work[0] / work[1])) ** 2, right[:, ::-1]
