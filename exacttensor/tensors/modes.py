"""Unfoldings and mode products of one core."""

from functools import lru_cache
from math import prod

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.float64 import FLOAT64, Float64


def unfold(core: Array, axis: int) -> Array:
    """Return the matrix whose columns run over `axis` and whose rows run over the other axes."""
    shape = core.shape
    if axis in (-1, len(shape) - 1):
        return core.reshape(-1, shape[-1])
    rows = core.reshape(prod(shape[:axis]), shape[axis], -1).transpose(1, 0, 2)  # copies in long runs
    return rows.reshape(shape[axis], -1).T


def fold(matrix: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Invert `unfold` for a core of `shape`, whose length along `axis` becomes the column count."""
    axis %= len(shape)
    columns = matrix.shape[1]
    if axis == len(shape) - 1:
        return matrix.reshape(*shape[:-1], columns)
    blocks = matrix.reshape(prod(shape[:axis]), -1, columns).transpose(0, 2, 1)
    return blocks.reshape(*shape[:axis], columns, *shape[axis + 1 :])


def with_rows(factor: Array, size: int, arithmetic: Arithmetic = FLOAT64) -> Array:
    """Return a leaf or CP factor on a nested basis of another size: cut, or padded with rows of zeros."""
    result = arithmetic.zeros((size, factor.shape[1]))
    result[: len(factor)] = factor[:size]
    return result


@lru_cache(maxsize=16)
def _identity_bytes(size: int) -> bytes:
    return np.eye(size).tobytes()


def is_identity(matrix: Array) -> bool:
    """Say, in a fraction of a product's time, whether a matrix is a float64 identity, as a train's leaves are."""
    rows, columns = matrix.shape
    return (
        rows == columns
        and type(matrix) is np.ndarray
        and matrix.dtype != object
        and matrix.item(0) == 1
        and matrix.tobytes() == _identity_bytes(rows)
    )


def product(left: Array, right: Array, arithmetic: Arithmetic) -> Array:
    """Return a matrix product; in float64 the factors may be `WideArray`s."""
    return left @ right if type(arithmetic) is Float64 else arithmetic.matmul(left, right)


def mode_product(core: Array, matrix: Array, axis: int, arithmetic: Arithmetic = FLOAT64) -> Array:
    """Return `new[..., j, ...] = Σᵢ matrix[j, i] core[..., i, ...]`, with i and j on `axis`."""
    shape = core.shape
    axis %= len(shape)
    if axis == 0:
        return product(matrix, core.reshape(shape[0], -1), arithmetic).reshape(-1, *shape[1:])
    if axis == len(shape) - 1:
        right = matrix.T.copy() if type(matrix) is np.ndarray else matrix.T  # BLAS is faster untransposed
        return product(core.reshape(-1, shape[-1]), right, arithmetic).reshape(*shape[:-1], -1)
    if type(arithmetic) is Float64 and (trailing := prod(shape[axis + 1 :])) >= 4:
        blocks = matrix @ core.reshape(-1, shape[axis], trailing)  # a batch spares two transposed copies
        return blocks.reshape(*shape[:axis], -1, *shape[axis + 1 :])
    return fold(product(unfold(core, axis), matrix.T, arithmetic), shape, axis)
