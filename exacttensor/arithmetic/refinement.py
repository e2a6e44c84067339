"""QR, `eigh` and SVD at N digits, built from matrix products so that they run at the speed of flint's.

Each takes the digits that the result needs, and `at`, which returns the arithmetic of a given digit count.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from flint import arb_mat

from exacttensor.arithmetic.interface import Array, Floating
from exacttensor.arithmetic.objects import from_matrix, to_matrix
from exacttensor.errors import DivergenceError

Precisions: TypeAlias = Callable[[int], Floating]

GUARD = 6
"""Digits beyond the stated ones to which the factors are accurate; they cover the backend's guard bits."""

CLUSTER = 1e-7
"""Eigenvalues that are relatively closer than this are told apart in a further step."""

FLOAT_RANGE = 900
"""The binary orders of magnitude that singular values may span for float64 to estimate them all at once."""


def _lost_digits(matrix: Array) -> int | None:
    """Return log₁₀ of the condition number of a tall float64 matrix, or None if float64 cannot tell."""
    values = np.linalg.svd(matrix, compute_uv=False)
    return math.ceil(math.log10(values[0] / values[-1])) if values[-1] > 1e-13 * values[0] else None


def qr(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array]:
    """Return thin Q and R, accurate in each column relative to that column's norm."""
    rows, columns = matrix.shape
    work = at(digits + GUARD)
    if rows < columns:
        orthonormal, triangle = qr(matrix[:, :rows], digits, at)
        return orthonormal, np.concatenate([triangle, work.matmul(orthonormal.T, matrix[:, rows:])], axis=1)
    floats = matrix.astype(float)
    sizes = np.abs(floats).max(axis=0)
    in_range = sizes.min() > 1e-100 and sizes.max() < 1e100
    if in_range and (lost := _lost_digits(floats / sizes)) is not None:
        return _cholesky_qr(matrix, lost, digits, at)  # scaling the columns would change no digit
    scaled, exponents = work.split(matrix, axis=0)
    lost = None if in_range else _lost_digits(work.to_float(scaled))
    orthonormal, triangle = _cholesky_qr(scaled, lost, digits, at)
    triangle[:, _is_zero(matrix, work)] = work.scalar(0)
    return orthonormal, work.ldexp(triangle, exponents)


def _is_zero(matrix: Array, work: Floating) -> Array:
    """Say which columns are exactly zero."""
    zero = matrix[0] == work.scalar(0)
    zero[zero] = (matrix[:, zero] == work.scalar(0)).all(axis=0)
    return zero


def _cholesky_qr(
    matrix: Array, lost: int | None, digits: int, at: Precisions, pivoting: bool = False
) -> tuple[Array, Array]:
    """Return Q and R with QR = A, given the digits `lost` to A's condition number.

    If A is too ill-conditioned to estimate, it must be of norm near 1, and is perturbed below its own rounding
    error, which gives it full rank. With `pivoting`, R is triangular up to the order of its columns, and its
    rows decrease.
    """
    if lost is None:
        lost = digits + GUARD + 2 * len(str(len(matrix))) + 3
        noise, work = np.random.default_rng(0).uniform(-1, 1, matrix.shape), at(lost + digits)
        with work.context():
            matrix = matrix + work.ldexp(work.array(noise), -at(digits).bits - 2)
    work = at(digits + GUARD + 2 * lost)
    size = matrix.shape[1]
    triangle, order = work.zeros((size, size)), np.arange(size)
    with work.context():
        columns = _in_flint(matrix[:, ::-1].T)
        gram = from_matrix((columns * columns.transpose()).mid())[::-1, ::-1]
        remaining = gram.diagonal().copy()
        for k in range(size):
            if pivoting and (best := k + int(np.argmax(work.settle(remaining[k:])))) != k:
                for values in (order, remaining, triangle.T, gram, gram.T):
                    values[[k, best]] = values[[best, k]]
            row = gram[k, k:] - triangle[:k, k] @ triangle[:k, k:] if k else gram[0]
            if not row[0] > 0:
                raise DivergenceError(f"QR of a {len(matrix)}×{size} matrix broke down at {digits} digits")
            triangle[k, k:] = row = work.settle(row * (1 / row[0].mid().sqrt()).mid())
            if pivoting:
                remaining[k:] -= row * row
    if pivoting:
        columns = _in_flint(matrix[:, order[::-1]].T)
    # In reverse order RᵀQᵀ = Aᵀ is upper triangular, which leaves flint's elimination nothing to do.
    with at(digits + GUARD + lost).context():
        solved = _in_flint(triangle.T[::-1, ::-1]).solve(columns, algorithm="approx")
    return from_matrix(solved.mid())[::-1].T, triangle[:, np.argsort(order)]


def _in_flint(values: Array) -> arb_mat:
    return to_matrix(arb_mat, values).mid()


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
            floats = work.to_float(block)
            if scale <= target or not floats.any():
                continue
            estimates, start = np.linalg.eigh(floats)
            apart = np.diff(estimates) > CLUSTER * np.ptp(estimates)
            whole = len(block) == size
            inner = work if whole else at(max(20, math.ceil((int(scale) - target) * math.log10(2))))
            rotation, rotated, clusters = _separate(block, start, apart, target - int(scale), inner)
            vectors[:, span] = rotation if whole else work.matmul(vectors[:, span], _polish(rotation, work))
            for cluster in clusters:
                part = slice(span.start + cluster.start, span.start + cluster.stop)
                if cluster.stop - cluster.start == 1:
                    values[part] += work.ldexp(rotated[cluster.start, cluster], scale)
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


def _separate(
    matrix: Array, start: Array, apart: Array, target: int, work: Floating, weights: Array | None = None
) -> tuple[Array, Array, list[slice]]:
    """Return orthogonal V, VᵀAV and clusters, between which VᵀAV (times `weights`) is below 2^target.

    `start` estimates V in float64, and `apart` says where a cluster ends. The step is that of Ogita and
    Aishima: with R = I − VᵀV and S = VᵀAV, V becomes V(I + E), where Eᵢⱼ = (Sᵢⱼ + λⱼRᵢⱼ) / (λⱼ − λᵢ) between
    clusters and Rᵢⱼ / 2 within one.
    """
    size = len(matrix)
    labels = np.concatenate([[0], np.cumsum(apart)])
    rows, columns = between = np.nonzero(labels[:, None] < labels)
    ends = np.searchsorted(labels, np.arange(labels[-1] + 2)).tolist()
    half = work.scalar(0.5)
    with work.context():
        operator, vectors, identity = map(_in_flint, (matrix, work.array(start), work.eye(size)))
        for _ in range(10 + work.bits // 8):
            transposed = vectors.transpose()
            rotated = from_matrix((transposed * (operator * vectors).mid()).mid())
            defect = from_matrix((identity - transposed * vectors).mid())
            coupling = rotated[between] if weights is None else rotated[between] * weights[between]
            if _size(coupling, work) < target and _size(defect, work) < 12 - work.bits:
                return from_matrix(vectors), rotated, [slice(*pair) for pair in pairwise(ends)]
            values = work.settle(rotated.diagonal() / (1 - defect.diagonal()))
            step = defect * half
            step[between] = (rotated[between] + defect[between] * values[columns]) / (
                values[columns] - values[rows]
            )
            # The same formula, but this way a small gap cannot magnify rounding into a loss of orthogonality.
            step[columns, rows] = defect[between] - step[between]
            vectors = (vectors + vectors * _in_flint(step)).mid()
    raise DivergenceError(f"the eigenvectors of a {size}×{size} matrix did not converge")


def svd(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array, Array]:
    """Return thin U, σ and Vᵀ, accurate to `digits` relative to the largest singular value.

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
    lost = _lost_digits(floats)
    if lost is not None and lost < 4:
        left, values, right = _gram_svd(matrix, digits + 2 * lost, at)
    else:
        orthonormal, triangle = _cholesky_qr(matrix, lost, digits, at, pivoting=True)
        right, values, rotation = _graded_svd(triangle.T, digits, at)
        left = work.matmul(orthonormal, rotation)
    return left, work.ldexp(values, exponent), right.T


def _gram_svd(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array, Array]:
    """Return U, σ and V of a matrix of full rank, given the digits to bear its squared condition number."""
    work = at(digits + GUARD)
    squares, right = eigh(work.matmul(matrix.T, matrix), digits, at)
    return _completed(matrix, squares[::-1], right[:, ::-1], work)


def _completed(matrix: Array, squares: Array, right: Array, work: Floating) -> tuple[Array, Array, Array]:
    values = work.sqrt(squares)
    with work.context():
        return work.matmul(matrix, right) / values, values, right


def _graded_svd(matrix: Array, digits: int, at: Precisions) -> tuple[Array, Array, Array]:
    """Return U, σ and V of a square B = L D, with L well conditioned and D diagonal and decreasing.

    Jacobi's method finds every σ of such a matrix to float64's relative accuracy (Demmel and Veselić). The
    tiny entries of V then follow from U: by V = BᵀUΣ⁻¹ below the diagonal, and by V = B⁻¹UΣ above it.
    """
    from scipy.linalg.lapack import dgejsv

    work = at(digits + GUARD)
    scaled, exponents = work.split(matrix, axis=0)
    if np.ptp(exponents) > FLOAT_RANGE:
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
        right, rotated, clusters = _separate(gram, start, apart, target, work, np.outer(inverses, inverses))
    squares = rotated.diagonal().copy()
    for cluster in clusters:
        if cluster.stop - cluster.start > 1:
            values, vectors = eigh(rotated[cluster, cluster], digits, at)
            squares[cluster], right[:, cluster] = (
                values[::-1],
                work.matmul(right[:, cluster], vectors[:, ::-1]),
            )
    return _completed(matrix, squares, right, work)
