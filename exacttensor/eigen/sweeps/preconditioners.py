"""Approximate inverses of H − λ in float64, for local problems at any precision."""

from collections.abc import Callable

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.eigen.sweeps.davidson import Preconditioner

INNER_STEPS = 40
INNER_REDUCTION = 1e-16
"""Of the squared preconditioned residual."""


def diagonal(entries: Array, floor: float) -> Preconditioner:
    """Return division by |entries − λ|, kept above `floor`: good where H is nearly diagonal."""

    def precondition(residuals: Array, values: Array, vectors: Array) -> Array:
        gaps = entries - values[:, None]
        np.abs(gaps, out=gaps)
        gaps += floor
        return np.divide(residuals, gaps, out=gaps)

    return precondition


def conjugate_gradients(apply: Callable[[Array], Array], inner: Preconditioner) -> Preconditioner:
    """Return a solver of (H − λ)t = r orthogonal to the Ritz vectors, where H − λ is positive.

    This is the correction equation of Jacobi–Davidson. Solving it with the float64 operator `apply` makes
    one application of the N-digit operator worth many digits.
    """

    def solve(residual: Array, value: Array, vectors: Array) -> Array:
        def outside(row: Array) -> Array:
            return row - row @ vectors.T @ vectors

        residual = outside(residual)
        direction = outside(inner(residual, value, vectors))
        solution = np.zeros_like(direction)
        first = size = np.vdot(residual, direction)
        for step in range(INNER_STEPS):
            image = outside(apply(direction) - value * direction)
            curvature = np.vdot(direction, image)
            if curvature <= 0:
                return solution if step else direction
            solution += size / curvature * direction
            residual = residual - size / curvature * image
            search = outside(inner(residual, value, vectors))
            size, before = np.vdot(residual, search), size
            if size <= INNER_REDUCTION * first:
                break
            direction = search + size / before * direction
        return solution

    def precondition(residuals: Array, values: Array, vectors: Array) -> Array:
        lengths = np.maximum(np.abs(residuals).max(axis=1, keepdims=True), np.finfo(float).tiny)
        units = residuals / lengths
        return lengths * np.vstack([solve(units[[k]], values[[k]], vectors) for k in range(len(units))])

    return precondition
