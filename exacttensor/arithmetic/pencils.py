"""The eigenvectors of a symmetric pencil whose rows differ greatly in size, as those of graded meshes do."""

import numpy as np

from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.interface import Array, Floating
from exacttensor.errors import SingularError


def definite_eigh(matrix: Array, metric: Array, arithmetic: Floating) -> tuple[Array, Array]:
    """Return the ascending μ and the columns v with matrix · v = μ · metric · v and vᵀ · metric · v = 1.

    The largest μ are the accurate ones. A metric that is not positive definite raises `SingularError`.
    """
    with arithmetic.context():
        if (arithmetic.sign(metric.diagonal()) <= 0).any():
            raise SingularError("a matrix is not positive definite")
        scales = arithmetic.settle(1 / arithmetic.sqrt(metric.diagonal()))
        lower, pivots = arithmetic.ldl(arithmetic.settle(metric * np.outer(scales, scales)))
        if (arithmetic.sign(pivots) <= 0).any():
            raise SingularError("a matrix is not positive definite")
        inverse = arithmetic.solve(lower.T, arithmetic.eye(len(lower)))
        frame = arithmetic.settle(inverse * scales[:, None] / arithmetic.sqrt(pivots))
        values, vectors = arithmetic.eigh(arithmetic.in_frame(matrix, frame))
        return values, arithmetic.matmul(frame, vectors)


def approximate_eigh(matrix: Array, metric: Array, digits: int | None) -> tuple[Array, Array]:
    """Return `definite_eigh` of the midpoints of two matrices of balls, to so many digits or else in float64."""
    work = FLOAT64 if digits is None else FastDigits(digits)
    with np.errstate(all="ignore"):
        pencil = [one.astype(float) if digits is None else work.array(one) for one in (matrix, metric)]
    if digits is None and not np.isfinite(pencil).all():
        raise SingularError("the pencil is beyond the range of float64")
    return definite_eigh(pencil[0], pencil[1], work)
