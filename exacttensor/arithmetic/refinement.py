"""QR, `eigh` and SVD at N digits, built from matrix products so that they run at the speed of flint's.

Each takes the digits that the result needs, and `at`, which returns the arithmetic of a given digit count.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from exacttensor.arithmetic.interface import Array, Floating, Scalar
from exacttensor.errors import DivergenceError, SingularError

Precisions: TypeAlias = Callable[[int], Floating]

GUARD = 8
"""Digits beyond the stated ones to which the factors are accurate; they cover the backend's guard bits."""

CLUSTER = 1e-7
"""Eigenvalues closer than this, relative to the spread, are told apart in a further step."""


def _lost_digits(matrix: Array) -> int | None:
    """Return log₁₀ of the condition number of a tall float64 matrix, or None if float64 cannot tell."""
    values = np.linalg.svd(matrix, compute_uv=False)
    return math.ceil(math.log10(values[0] / values[-1])) if values[-1] > 1e-13 * values[0] else None


def qr(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array]:
    """Return thin Q and R by Cholesky QR, with the extra digits that squaring the condition number costs.

    A matrix too ill-conditioned to estimate is first perturbed below its own rounding error. That gives it
    full rank and a condition number that twice the digits can bear.
    """
    rows, columns = matrix.shape
    work = at(digits + GUARD)
    if rows < columns:
        orthonormal, triangle = qr(matrix[:, :rows], digits, at)
        return orthonormal, np.concatenate([triangle, work.matmul(orthonormal.T, matrix[:, rows:])], axis=1)
    scaled, exponents = work.split(matrix, axis=0)
    lost = _lost_digits(work.to_float(scaled))
    if lost is not None:
        work = at(digits + GUARD + 2 * lost)
    else:
        noise = np.random.default_rng(0).uniform(-1, 1, matrix.shape)
        noise_exponent = -work.bits
        work = at(3 * (digits + GUARD + 8) + 4 * len(str(rows)))
        with work.context():
            scaled = work.settle(scaled + work.ldexp(work.array(noise), noise_exponent))
    lower, pivots = work.ldl(work.matmul(scaled.T, scaled))
    if (work.sign(pivots) <= 0).any():
        raise SingularError(f"QR of a {rows}×{columns} matrix broke down at {digits} digits")
    with work.context():
        triangle = lower.T * work.sqrt(pivots)[:, None]
        orthonormal = work.matmul(scaled, work.solve(triangle, work.eye(columns)))
    triangle[:, (matrix == 0).all(axis=0)] = work.scalar(0)
    return orthonormal, work.ldexp(triangle, exponents)


def eigh(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array]:
    """Return ascending eigenvalues and eigenvectors, accurate to `digits` relative to the matrix's norm.

    float64 splits the spectrum into clusters, Newton steps make their invariant subspaces accurate, and each
    cluster's block is then shifted, scaled and treated in the same way.
    """
    work = at(digits + GUARD)
    size = len(matrix)
    with work.context():
        matrix, exponent = work.split(np.where(np.tri(size, dtype=bool), matrix, matrix.T))
        target = 12 - work.bits
        values, vectors = work.zeros(size), work.eye(size)
        pending = [(slice(0, size), matrix)]
        while pending:
            span, block = pending.pop()
            shift = work.settle(block.trace() / len(block))
            values[span] += shift
            block, scale = work.split(block - work.eye(len(block)) * shift)
            if scale <= target or not work.to_float(block).any():
                continue
            needed = max(20, math.ceil((int(scale) - target) * math.log10(2)))
            rotation, rotated, clusters = _separate(block, target - int(scale), at(needed))
            whole = len(block) == size
            vectors[:, span] = rotation if whole else work.matmul(vectors[:, span], _polish(rotation, work))
            for cluster in clusters:
                inner = slice(span.start + cluster.start, span.start + cluster.stop)
                if cluster.stop - cluster.start == 1:
                    values[inner] += work.ldexp(rotated[cluster.start, cluster], scale)
                else:
                    pending.append((inner, work.ldexp(rotated[cluster, cluster], scale)))
        order = np.argsort(work.settle(values), kind="stable")
        return work.ldexp(values[order], exponent), vectors[:, order]


def _size(values: Array, work: Floating) -> float:
    """Return about log₂ of the largest entry."""
    largest = np.abs(work.to_float(values)).max(initial=0.0)
    if largest:
        return math.log2(largest)
    return float(work.split(values)[1]) or -math.inf


def _polish(vectors: Array, work: Floating) -> Array:
    """Return nearly orthonormal columns made orthonormal to the working precision, by Newton–Schulz steps."""
    while True:
        defect = work.eye(vectors.shape[1]) - work.matmul(vectors.T, vectors)
        size = _size(defect, work)
        if size < 16 - work.bits:
            return vectors
        vectors = vectors + work.matmul(vectors, work.ldexp(defect, -1))
        if 2 * size < -work.bits:
            return vectors


def _separate(matrix: Array, target: int, work: Floating) -> tuple[Array, Array, list[slice]]:
    """Return orthogonal V, VᵀAV and clusters, between which VᵀAV is below 2^target. A has norm near 1.

    The step is that of Ogita and Aishima: with R = I − VᵀV and S = VᵀAV, V becomes V(I + E), where
    Eᵢⱼ = (Sᵢⱼ + λⱼRᵢⱼ) / (λⱼ − λᵢ) between clusters and Rᵢⱼ / 2 within one.
    """
    size = len(matrix)
    estimates, start = np.linalg.eigh(work.to_float(matrix))
    labels = np.concatenate([[0], np.cumsum(np.diff(estimates) > CLUSTER * np.ptp(estimates))])
    together = labels[:, None] == labels
    ends = np.searchsorted(labels, np.arange(labels[-1] + 2)).tolist()
    vectors, identity = work.array(start), work.eye(size)
    half: Scalar = work.scalar(0.5)
    with work.context():
        for _ in range(10 + work.bits // 8):
            rotated = work.matmul(vectors.T, work.matmul(matrix, vectors))
            defect = work.settle(identity - work.matmul(vectors.T, vectors))
            if max(_size(rotated[~together], work), _size(defect, work)) < target:
                return vectors, rotated, [slice(*pair) for pair in pairwise(ends)]
            values = work.settle(rotated.diagonal() / (1 - defect.diagonal()))
            gaps = np.where(together, half, values - values[:, None])
            step = np.where(together, defect * half, (rotated + defect * values) / gaps)
            vectors = vectors + work.matmul(vectors, step)
    raise DivergenceError(f"the eigenvectors of a {size}×{size} matrix did not converge")


def svd(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array, Array]:
    """Return thin U, σ and Vᵀ from the Gram matrix, with up to twice the digits so that nothing is lost."""
    if len(matrix) < matrix.shape[1]:
        left, values, right = svd(matrix.T, digits, at)
        return right.T, values, left.T
    work = at(digits + GUARD)
    matrix, exponent = work.split(matrix)
    lost = _lost_digits(work.to_float(matrix))
    gram_digits = 2 * digits + GUARD if lost is None else digits + 2 * lost
    wide = at(gram_digits + GUARD)
    squares, right = eigh(wide.matmul(matrix.T, matrix), gram_digits, at)
    squares, right = squares[::-1], right[:, ::-1]
    images = wide.matmul(matrix, right)
    if lost is None:
        left, triangle = qr(images, digits, at)
        order = np.argsort(work.settle(triangle.diagonal()), kind="stable")[::-1]
        left, values, right = left[:, order], triangle.diagonal()[order], right[:, order]
    else:
        with wide.context():
            values = wide.sqrt(squares)
            left = images / values
    return left, work.ldexp(values, exponent), right.T
