"""The products A M Aᵀ for stacks of matrices A and fixed symmetric M, and their reverse derivative.

With factors of shape (n, r, b) and C matrices for each, the overlaps are packed as (n, C, pairs), in the order
of `term_pairs`. The images A M are kept from `overlaps` for the next `pull_back`.
"""

from collections.abc import Iterable
from functools import cache, reduce
from operator import add
from typing import Protocol

import numpy as np
from flint import arb_mat

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.interface import Arithmetic, Array
from exacttensor.arithmetic.object_arrays import from_matrix, to_matrix
from exacttensor.kernels.cp_layout import LANES, term_pairs

FLOAT_BLOCK = 48
"""Columns of a banded matrix that one BLAS call takes."""

COMPILED_WORK = 10**7
"""Steps times parameters from which numba repays the time to load it; less never waits for a compiler."""

_COUNTED_SIZE = 64  # the time of a larger basis goes to BLAS, which numba does not speed up


def step_work(rank: int, sizes: Iterable[int]) -> int:
    """Return the parameters of a CP function that count towards `COMPILED_WORK`."""
    return rank * sum(min(size, _COUNTED_SIZE) for size in sizes)


def repays_compiling(work: int, arithmetic: Arithmetic) -> bool:
    return arithmetic is FLOAT64 and work >= COMPILED_WORK


class Congruence(Protocol):
    def overlaps(self, factors: Array, out: Array) -> None:
        """Write the packed A M Aᵀ into `out`."""

    def pull_back(self, adjoints: Array) -> Array:
        """Return Σ W A M over each factor's matrices, for packed symmetric W. The next call may overwrite it."""


def congruence(
    matrices: Array, count: int, rank: int, arithmetic: Arithmetic, compiled: bool = False
) -> Congruence:
    """Prepare for `count` factors; `matrices` has shape (count, C, b, b), or (1, C, b, b) if they share them.

    `compiled`, for float64, pads the pairs and allows numba, which is then used where it beats BLAS: on many
    small or banded matrices.
    """
    if type(arithmetic) is FastDigits:
        return _Digits(matrices, count, rank)
    if compiled and count >= 4 and rank <= 64 and rank * matrices.shape[-1] >= LANES:
        nonzeros_a_row = matrices.any(axis=0).sum(axis=-1).mean()
        if nonzeros_a_row <= 16:
            from exacttensor.kernels.cp_overlaps import Lanes

            return Lanes(matrices, count, rank)
    return _Stacked(matrices, count, rank, arithmetic, LANES if compiled else 1)


@cache
def pair_numbers(rank: int) -> Array:
    """Return the (r, r) table of each pair of terms' place in packed storage."""
    rows, columns = np.triu_indices(rank)
    numbers = np.zeros((rank, rank), int)
    numbers[rows, columns] = numbers[columns, rows] = np.arange(len(rows))
    return numbers


def _layout(rank: int, channels: int, multiple: int = 1) -> tuple[Array, Array]:
    """Return the places that pack a flat (r, C, r) array of overlaps, and those that unpack it again."""
    rows, columns = term_pairs(rank, multiple)
    channel = np.arange(channels)[:, None]
    unpacking = pair_numbers(rank)[:, :, None] + len(rows) * channel.T
    return (rows * channels + channel) * rank + columns, unpacking.ravel()


class _Stacked(Congruence):
    """Batched products into buffers that are reused, since fresh large arrays cost page faults."""

    def __init__(self, matrices: Array, count: int, rank: int, arithmetic: Arithmetic, multiple: int) -> None:
        _, channels, size, _ = matrices.shape
        self._product = np.matmul if matrices.dtype != object else self._object_product
        self._arithmetic = arithmetic
        self._images = arithmetic.zeros((count, rank, channels, size))
        self._square = arithmetic.zeros((count, rank * channels * rank))
        self._gradient = arithmetic.zeros((count, rank, size))
        self._shared = len(matrices) == 1
        self._blocks = _blocks(matrices)
        self._packing, self._unpacking = _layout(rank, channels, multiple)

    def _object_product(self, left: Array, right: Array, out: Array) -> None:
        out[...] = self._arithmetic.matmul(left, right)

    def overlaps(self, factors: Array, out: Array) -> None:
        count, rank, channels, size = self._images.shape
        left = factors.reshape(1, -1, size) if self._shared else factors
        for rows, columns, block in self._blocks:
            if len(self._blocks) == 1:
                self._product(left, block, self._images.reshape(*left.shape[:2], -1))
            else:
                part = self._arithmetic.matmul(left[..., rows], block)
                self._images[..., columns] = part.reshape(count, rank, channels, -1)
        images = self._images.reshape(count, -1, size)
        self._product(images, factors.transpose(0, 2, 1), self._square.reshape(count, -1, rank))
        self._square.take(self._packing, axis=1, out=out, mode="clip")  # "raise" would copy `out`

    def pull_back(self, adjoints: Array) -> Array:
        count, rank, _, size = self._images.shape
        adjoints.reshape(count, -1).take(self._unpacking, axis=1, out=self._square, mode="clip")
        self._product(
            self._square.reshape(count, rank, -1), self._images.reshape(count, -1, size), self._gradient
        )
        return self._gradient


def _blocks(matrices: Array) -> list[tuple[slice, slice, Array]]:
    """Cut matrices into runs of columns, each with the rows that its band reaches, all channels side by side."""
    size = matrices.shape[-1]
    used = ~np.asarray(matrices == 0, dtype=bool).all(axis=(0, 1)) | np.eye(size, dtype=bool)
    tops, bottoms = used.argmax(axis=0), size - used[::-1].argmax(axis=0)
    run = 1 if matrices.dtype == object else FLOAT_BLOCK
    if 2 * (run + np.mean(bottoms - tops) - 1) > size:
        run = size
    blocks = []
    for start in range(0, size, run):
        span = slice(start, start + run)
        reach = slice(tops[span].min(), bottoms[span].max())
        block = matrices[:, :, reach, span].transpose(0, 2, 1, 3)
        blocks.append((reach, span, np.ascontiguousarray(block.reshape(*block.shape[:2], -1))))
    return blocks


class _Digits(Congruence):
    """The images stay in `arb_mat`, since converting them would cost more than multiplying them."""

    def __init__(self, matrices: Array, count: int, rank: int) -> None:
        converted = [[to_matrix(arb_mat, matrix) for matrix in stack] for stack in matrices]
        self._matrices = converted * (count // len(converted))
        self._images: list[list[arb_mat]] = []
        self._packing = np.triu_indices(rank)
        self._unpacking = pair_numbers(rank)

    def overlaps(self, factors: Array, out: Array) -> None:
        self._images = []
        for place, (factor, matrices) in enumerate(zip(factors, self._matrices, strict=True)):
            left = to_matrix(arb_mat, factor).mid()
            right = left.transpose()
            self._images.append([(left * matrix).mid() for matrix in matrices])
            for channel, image in enumerate(self._images[-1]):
                out[place, channel] = from_matrix((image * right).mid())[self._packing]

    def pull_back(self, adjoints: Array) -> Array:
        gradients = []
        for weights, images in zip(adjoints[..., self._unpacking], self._images, strict=True):
            parts = (to_matrix(arb_mat, w).mid() * image for w, image in zip(weights, images, strict=True))
            gradients.append(from_matrix(reduce(add, parts).mid()))
        return np.stack(gradients)
