"""The lowest eigenpairs of a symmetric operator by Davidson's method, in any floating arithmetic."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exacttensor.arithmetic import Array, Floating

Preconditioner: TypeAlias = Callable[[Array, Array, Array], Array]
"""(residuals, their Ritz values, all Ritz vectors) -> about (H − λ)⁻¹ residuals; float64 rows throughout."""

DEPENDENT = 1e-10
"""A direction is dropped if less than this share of its length is new."""

BLOCK = 4
"""From so many float64 directions on, matrix products orthogonalise them together."""


class Eigenpairs(NamedTuple):
    """Ritz values (K,) and orthonormal rows (K, n).

    `gain` is how far the sum of the values fell, and `remainder` an estimate of how much further it can.
    Both come from residuals, so they are accurate far below the rounding error of the values.
    """

    values: Array
    vectors: Array
    gain: float
    remainder: float
    applications: int


class _Rows:
    """Room for rows that are written in order, and keep the form that they come in: objects or limbs."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def __len__(self) -> int:
        return self.capacity

    def __getitem__(self, span: slice) -> Array:
        return self.rows[span]

    def __setitem__(self, span: slice, rows: Array) -> None:
        self.rows: Array = np.concatenate([self.rows, rows]) if span.start else rows


def davidson(
    apply: Callable[[Array], Array],
    start: Array,
    precondition: Preconditioner,
    arithmetic: Floating,
    *,
    enough: float,
    reduction: float,
    iterations: int,
    guesses: Iterable[Array] = (),
) -> Eigenpairs:
    """Improve the orthonormal rows `start` until the remainder is below `enough`, or `reduction` of the first.

    `apply` maps rows to rows. The float64 `guesses`, no more than the rows, join the first subspace.
    Call inside the arithmetic's context.
    """
    matmul, to_float = arithmetic.matmul, arithmetic.to_float
    count, length = start.shape
    guesses = list(guesses)
    capacity = min(length, count * (iterations + 2) + len(guesses))
    basis, images = (
        np.empty((2, capacity, length)) if arithmetic.digits is None else (_Rows(capacity), _Rows(capacity))
    )
    projected = arithmetic.zeros((capacity, capacity))
    basis[:count] = start
    done, size, first = 0, count, None
    size += _extend_all(basis, size, guesses, arithmetic)
    while True:
        images[done:size] = apply(basis[done:size])
        projected[done:size, :size] = matmul(images[done:size], basis[:size].T)
        values, mixing = _ritz(projected[:size, :size], count, arithmetic)
        vectors = matmul(mixing, basis[:size])
        residuals = to_float(matmul(mixing, images[:size]) - values[:, None] * vectors)
        corrections = precondition(residuals, to_float(values), to_float(vectors))
        remainders = (residuals[:, None, :] @ corrections[:, :, None]).ravel().tolist()
        remainder = sum(remainders)
        first = remainder if first is None else first
        wanted = max(enough, reduction * first)
        done = size
        if remainder > wanted:
            due = [row for row, left in zip(corrections, remainders, strict=True) if left > wanted / count]
            size += _extend_all(basis, size, due, arithmetic)
        if size == done:
            gain = _gain(projected[:size, :size], values, mixing, arithmetic)
            return Eigenpairs(values, vectors, gain, remainder, size)


def _ritz(projected: Array, count: int, arithmetic: Floating) -> tuple[Array, Array]:
    """Return the lowest eigenvalues of a matrix given by its lower triangle, and eigenvectors as rows."""
    if len(projected) == 1:
        return projected[0], arithmetic.ones((1, 1))
    values, vectors = arithmetic.eigh(projected)
    return values[:count], vectors[:, :count].T


def _extend_all(basis: Any, size: int, directions: Sequence[Array], arithmetic: Floating) -> int:
    """Write the new parts of float64 directions to `basis[size:]`, as far as there is room; return how many."""
    directions, end = directions[: len(basis) - size], size
    if len(directions) < BLOCK or arithmetic.digits is not None:
        for direction in directions:
            end += _extend(basis, end, direction, arithmetic)
        return end - size
    block = np.array(directions)
    block /= np.abs(block).max(axis=1, keepdims=True)
    block /= np.linalg.norm(block, axis=1, keepdims=True)
    for least in (1e-12, 0.1):  # the second round removes what the first left of rounding
        block -= block @ basis[:size].T @ basis[:size]
        squares, mixing = np.linalg.eigh(block @ block.T)
        block = (mixing[:, squares > least] / np.sqrt(squares[squares > least])).T @ block
    basis[size : size + len(block)] = block
    return len(block)


def _extend(basis: Any, size: int, direction: Array, arithmetic: Floating) -> bool:
    """Write the new part of a float64 direction to `basis[size]`, and say whether there was one."""
    matmul = arithmetic.matmul
    direction = direction / np.abs(direction).max()
    before = float(direction @ direction)
    vector = direction if arithmetic.digits is None else arithmetic.array(direction)
    for _ in range(2):
        vector = vector - matmul(matmul(basis[:size], vector), basis[:size])
        square = matmul(vector, vector)
        if float(square) <= DEPENDENT**2 * before:
            return False
        if float(square) > before / 4:  # little cancelled, so a second pass would change nothing
            break
    basis[size : size + 1] = (vector * (1 / arithmetic.sqrt(square)))[None]
    return True


def _gain(projected: Array, values: Array, mixing: Array, arithmetic: Floating) -> float:
    """Return tr A − Σ values for projected = [[A, Bᵀ], [B, C]].

    With eigenvectors [Y; Z] that is −tr(Y⁻¹BᵀZ), which has no cancellation; and Y⁻¹ ≈ Yᵀ once Z is small.
    """
    count = len(values)
    if len(projected) == count:
        return 0.0
    old, new = np.hsplit(arithmetic.to_float(mixing), [count])
    if np.abs(new).max() > 0.1:
        return abs(float(projected[:count, :count].trace() - values.sum()))
    return abs(float(np.vdot(new @ arithmetic.to_float(projected[count:, :count]), old)))
