"""The eigenvectors of a symmetric pencil whose rows differ greatly in size, as those of graded meshes do."""

import numpy as np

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
