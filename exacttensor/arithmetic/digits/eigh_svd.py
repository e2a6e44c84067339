"""`eigh` and SVD at N digits: float64 estimates, refined by Newton steps that are matrix products.

Each takes the digits that the result needs, and `at`, which returns the arithmetic of a given digit count.
"""

import math
from itertools import pairwise

import numpy as np

from exacttensor.arithmetic.digits.qr import GUARD, Precisions, lost_digits, tall_qr
from exacttensor.arithmetic.interface import Array, Floating
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.errors import DivergenceError

CLUSTER = 1e-7
"""Eigenvalues that are relatively closer than this are told apart in a further step."""

FIRST_STEP = 30
"""The digits that one Newton step makes of a float64 estimate."""

FLOAT_RANGE = 900
"""The binary orders of magnitude that singular values may span for float64 to estimate them all at once."""


def eigh(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array]:
    """Return ascending eigenvalues and eigenvectors, accurate to `digits` relative to the matrix's norm.

    float64 splits the spectrum into clusters, Newton steps make their invariant subspaces accurate, and each
    cluster's block is then shifted, scaled and treated in the same way.
    """
    work = at(digits + GUARD)
    size = len(matrix)
    with work.context():
        matrix, exponent = work.split(np.where(np.tri(size, dtype=bool), matrix, work.adjoint(matrix)))
        target = 12 - work.bits
        values, vectors = work.zeros(size), work.eye(size)
        pending = [(slice(0, size), matrix)]
        while pending:
            span, block = pending.pop()
            shift = work.real_part(work.settle(block.trace() / len(block)))
            values[span] += shift
            block, scale = work.split(block - work.eye(len(block)) * shift)
            floats = work.to_float(block)
            if scale <= target or not floats.any():
                continue
            estimates, start = np.linalg.eigh(floats)
            apart = np.diff(estimates) > CLUSTER * np.ptp(estimates)
            whole = len(block) == size
            inner = digits + GUARD if whole else max(20, math.ceil((int(scale) - target) * math.log10(2)))
            rotation, rotated, clusters = _separate(block, start, apart, target - int(scale), inner, at)
            vectors[:, span] = rotation if whole else work.matmul(vectors[:, span], polished(rotation, work))
            for cluster in clusters:
                part = slice(span.start + cluster.start, span.start + cluster.stop)
                if cluster.stop - cluster.start == 1:
                    values[part] += work.ldexp(work.real_part(rotated[cluster.start, cluster]), scale)
                else:
                    pending.append((part, work.ldexp(rotated[cluster, cluster], scale)))
        order = np.argsort(work.settle(values), kind="stable")
        return work.ldexp(values[order], exponent), vectors[:, order]


def _size(values: Array, work: Floating) -> float:
    """Return about log₂ of the largest entry."""
    largest = np.abs(work.to_float(values)).max(initial=0.0)
    if largest:
        return math.log2(largest)
    return float(work.split(values)[1]) or -math.inf


def polished(vectors: Array, work: Floating) -> Array:
    """Return nearly orthonormal columns made orthonormal to the working precision, by Newton–Schulz steps."""
    while True:
        defect = work.eye(vectors.shape[1]) - work.matmul(work.adjoint(vectors), vectors)
        size = _size(defect, work)
        if size < 16 - work.bits:
            return vectors
        vectors = vectors + work.matmul(vectors, work.ldexp(defect, -1))
        if 2 * size < -work.bits:
            return vectors


def _separate(
    matrix: Array,
    start: Array,
    apart: Array,
    target: int,
    digits: int,
    at: Precisions,
    weights: Array | None = None,
) -> tuple[Array, Array, list[slice]]:
    """Return orthogonal V, VᴴAV and clusters, between which VᴴAV (times `weights`) is below 2^target.

    `start` estimates V in float64, and `apart` says where a cluster ends. The step is that of Ogita and
    Aishima: with R = I − VᴴV and S = VᴴAV, V becomes V(I + E), where Eᵢⱼ = (Sᵢⱼ + λⱼRᵢⱼ) / (λⱼ − λᵢ) between
    clusters and Rᵢⱼ / 2 within one. It at most doubles the correct digits, so early steps need fewer than `digits`.
    """
    size = len(matrix)
    labels = np.concatenate([[0], np.cumsum(apart)])
    rows, columns = between = np.nonzero(labels[:, None] < labels)
    ends = np.searchsorted(labels, np.arange(labels[-1] + 2)).tolist()
    full = at(digits)
    half = full.scalar(0.5)
    operator, vectors, identity = map(full.in_flint, (matrix, full.array(start), full.eye(size)))
    for count in range(10 + digits // 2):
        work = at(min(digits, FIRST_STEP << count))
        with work.context():
            transposed = full.matrix_adjoint(vectors)
            rotated = from_matrix((transposed * (operator * vectors).mid()).mid())
            defect = from_matrix((identity - transposed * vectors).mid())
            coupling = rotated[between] if weights is None else rotated[between] * weights[between]
            if work == full and _size(coupling, work) < target and _size(defect, work) < 12 - work.bits:
                return from_matrix(vectors), rotated, [slice(*pair) for pair in pairwise(ends)]
            values = work.real_part(work.settle(rotated.diagonal() / (1 - defect.diagonal())))
            step = defect * half
            step[between] = (rotated[between] + defect[between] * values[columns]) / (
                values[columns] - values[rows]
            )
            # The same formula, but this way a small gap cannot magnify rounding into a loss of orthogonality.
            step[columns, rows] = work.conjugate(defect[between] - step[between])
            vectors = (vectors + vectors * work.in_flint(step)).mid()
    raise DivergenceError(f"the eigenvectors of a {size}×{size} matrix did not converge")


def svd(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array, Array]:
    """Return thin U, σ and Vᴴ, accurate to `digits` relative to the largest singular value.

    A well-conditioned matrix goes through its Gram matrix with a few more digits. Any other is first reduced
    to A = QR with decreasing rows, so that R Rᵀ determines even its smallest eigenvalues to full precision.
    """
    if len(matrix) < matrix.shape[1]:
        left, values, right = svd(matrix.T, digits, at)
        return right.T, values, left.T
    work = at(digits + GUARD)
    matrix, exponent = work.split(matrix)
    floats = work.to_float(matrix)
    if not floats.any():
        return work.eye(*matrix.shape), work.zeros(matrix.shape[1]), work.eye(matrix.shape[1])
    lost = lost_digits(floats)
    if lost is not None and lost < 4:
        left, values, right = _gram_svd(matrix, digits + 2 * lost, at)
    else:
        orthonormal, triangle = tall_qr(matrix, lost, digits, at, work, pivoting=True)
        right, values, rotation = graded_svd(work.adjoint(triangle), digits, at)
        left = work.matmul(orthonormal, rotation)
    return left, work.ldexp(values, exponent), work.adjoint(right)


def _gram_svd(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array, Array]:
    """Return U, σ and V of a matrix of full rank, given the digits to bear its squared condition number."""
    work = at(digits + GUARD)
    squares, right = eigh(work.matmul(work.adjoint(matrix), matrix), digits, at)
    return _completed(matrix, squares[::-1], right[:, ::-1], work)


def _completed(matrix: Array, squares: Array, right: Array, work: Floating) -> tuple[Array, Array, Array]:
    values = work.sqrt(squares)
    with work.context():
        return work.matmul(matrix, right) / values, values, right


def graded_svd(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array, Array]:
    """Return U, σ and V of a square B = L D, with L well conditioned and D diagonal and decreasing.

    Jacobi's method finds every σ of such a matrix to float64's relative accuracy (Demmel and Veselić). The
    tiny entries of V then follow from U: by V = BᵀUΣ⁻¹ below the diagonal, and by V = B⁻¹UΣ above it.
    """
    from scipy.linalg.lapack import dgejsv

    work = at(digits + GUARD)
    scaled, exponents = work.split(matrix, axis=0)
    if np.ptp(exponents) > FLOAT_RANGE or work.is_complex:  # scipy has Jacobi's method only for real matrices
        return _gram_svd(matrix, digits + math.ceil(np.ptp(exponents) * math.log10(4)) + 8, at)
    unit, lengths = work.to_float(scaled), np.ldexp(1.0, exponents)
    estimates, left, _, scales, *_ = dgejsv(unit * lengths, joba=0, jobu=0, jobv=0, jobr=0, jobp=0)
    estimates *= scales[0] / scales[1]
    ratios = lengths[:, None] / estimates
    start = np.where(ratios <= 1, unit.T @ left * ratios, np.linalg.solve(unit, left) / ratios)
    apart = estimates[1:] < (1 - CLUSTER) * estimates[:-1]
    with work.context():
        inverses = work.array(1 / estimates)
        gram, target = work.matmul(matrix.T, matrix), 12 - at(digits + GUARD).bits
        right, rotated, clusters = _separate(
            gram, start, apart, target, digits + GUARD, at, np.outer(inverses, inverses)
        )
    squares = rotated.diagonal().copy()
    for cluster in clusters:
        if cluster.stop - cluster.start > 1:
            values, vectors = eigh(rotated[cluster, cluster], digits, at)
            squares[cluster], right[:, cluster] = (
                values[::-1],
                work.matmul(right[:, cluster], vectors[:, ::-1]),
            )
    return _completed(matrix, squares, right, work)
