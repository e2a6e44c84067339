"""QR at N digits, by Cholesky's method, at a precision raised by the digits that it loses.

Each takes the digits that the result needs, and `at`, which returns the arithmetic of a given digit count.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from exacttensor.arithmetic.interface import Array, Floating
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.errors import DivergenceError

Precisions: TypeAlias = Callable[[int], Any]

GUARD = 6
"""Digits beyond the stated ones to which the factors are accurate; they cover the backend's guard bits."""


def lost_digits(matrix: Array) -> int | None:
    """Return log₁₀ of the condition number of a tall float64 matrix, or None if float64 cannot tell."""
    values = np.linalg.svd(matrix, compute_uv=False)
    return math.ceil(math.log10(values[0] / values[-1])) if values[-1] > 1e-13 * values[0] else None


def rounded(values: Array, arithmetic: Floating) -> Array:
    """Return values cut off at an arithmetic's precision."""
    with arithmetic.context():
        return arithmetic.settle(+values)


def qr(matrix: Array, digits: int, at: Precisions, final: Floating) -> tuple[Array, Array]:
    """Return thin Q and R, rounded to `final`, accurate in each column relative to that column's norm."""
    rows, columns = matrix.shape
    work = at(digits + GUARD)
    if rows < columns:
        orthonormal, upper = qr(matrix[:, :rows], digits, at, work)
        upper = np.concatenate([upper, work.matmul(work.adjoint(orthonormal), matrix[:, rows:])], axis=1)
        return rounded(orthonormal, final), rounded(upper, final)
    floats = matrix.astype(work.machine_type)
    sizes = np.abs(floats).max(axis=0)
    in_range = sizes.min() > 1e-100 and sizes.max() < 1e100
    if in_range and (lost := lost_digits(floats / sizes)) is not None:
        orthonormal, upper = tall_qr(matrix, lost, digits, at, final)  # scaling would change no digit
        return orthonormal, rounded(upper, final)
    scaled, exponents = work.split(work.settle(matrix), axis=0)
    floats = work.to_float(scaled)
    orthonormal, upper = tall_qr(scaled, None if in_range else lost_digits(floats), digits, at, final)
    upper[:, ~floats.any(axis=0)] = work.scalar(0)
    return orthonormal, final.settle(final.ldexp(upper, exponents))


def triangle(matrix: Array, digits: int, at: Precisions) -> Array:
    """Return the R of a tall matrix at `digits`, as accurate as that of `qr`.

    AᴴA at twice the digits determines each ‖Ax‖. Raising its diagonal by the square of a rounding error keeps it
    definite at any rank.
    """
    final, work = at(digits), at(2 * (digits + GUARD) + 2 * len(str(len(matrix))))
    gram = work.matmul(work.adjoint(matrix), matrix)
    used = np.flatnonzero(~(gram.diagonal() == 0))
    upper = final.zeros(gram.shape)
    with work.context():
        gram[used, used] *= 1 + (final.epsilon / 8) ** 2
        upper[np.ix_(used, used)] = rounded(cholesky(gram[np.ix_(used, used)], work)[0], final)
    return upper


def tall_qr(
    matrix: Array, lost: int | None, digits: int, at: Precisions, final: Floating, pivoting: bool = False
) -> tuple[Array, Array]:
    """Return Q, rounded to `final`, and R with QR = A, given the digits `lost` to A's condition number.

    If A is too ill-conditioned to estimate, it must be of norm near 1, and is perturbed below its own rounding
    error, which gives it full rank. With `pivoting`, R is triangular up to the order of its columns, and its
    rows decrease.
    """
    if lost is None:
        lost = digits + GUARD + 2 * len(str(len(matrix))) + 3
        noise, work = np.random.default_rng(0).uniform(-1, 1, matrix.shape), at(lost + digits)
        with work.context():
            matrix = matrix + work.array(noise) * (at(digits).epsilon / 8)
    work = at(digits + GUARD + 2 * lost)
    # In reverse order RᴴQᴴ = Aᴴ is upper triangular, which leaves flint's elimination nothing to do.
    columns = work.in_flint(work.adjoint(matrix)[::-1])
    with work.context():
        gram = from_matrix(columns * work.matrix_adjoint(columns))[::-1, ::-1]
        upper, order = cholesky(gram, work, pivoting)
    if pivoting:
        columns = work.in_flint(work.adjoint(matrix)[order[::-1]])
    with at(digits + GUARD + lost).context():
        solved = work.in_flint(work.adjoint(upper)[::-1, ::-1]).solve(columns, algorithm="approx")
    with final.context():
        return work.adjoint(from_matrix((solved * 1).mid())[::-1]), upper[:, np.argsort(order)]


def cholesky(gram: Array, work: Floating, pivoting: bool = False, noise: Any = None) -> tuple[Array, Array]:
    """Return R and the order of rows and columns in which RᴴR is `gram`, which is overwritten; within the context.

    `pivoting` takes the longest remaining column first. R ends before a pivot that is not above `noise`, if given.
    """
    size = len(gram)
    upper, order, remaining = work.zeros(gram.shape), np.arange(size), work.real_part(gram.diagonal().copy())
    for k in range(size):
        if pivoting and (best := k + int(np.argmax(work.settle(remaining[k:])))) != k:
            for values in (order, remaining, upper.T, gram, gram.T):
                values[[k, best]] = values[[best, k]]
        row = gram[k, k:] - work.conjugate(upper[:k, k]) @ upper[:k, k:] if k else gram[0]
        pivot = row[0].real.mid()
        if noise is not None and not pivot > noise:
            return upper[:k], order
        if not pivot > 0:
            raise DivergenceError(f"QR of a matrix of {size} columns broke down in {work}")
        scale = pivot.rsqrt().mid()
        upper[k, k:] = [(entry * scale).mid() for entry in row.tolist()]
        if pivoting:
            remaining[k:] -= work.real_part(work.conjugate(upper[k, k:]) * upper[k, k:])
    return upper, order
