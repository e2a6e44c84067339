"""Unfoldings and mode products of one core."""

from functools import lru_cache
from math import prod
from weakref import finalize

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.lapack import SMALL
from exacttensor.tensors.limits import check_entries

_SHARED: set[int] = set()
"""The ids of the living results of `identity`."""


def unfold(core: Array, axis: int) -> Array:
    """Return the matrix whose columns run over `axis` and whose rows run over the other axes."""
    shape = core.shape
    if axis in (-1, len(shape) - 1):
        return core.reshape(-1, shape[-1])
    if axis == 0:
        return core.reshape(shape[0], -1).T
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
def identity(size: int, arithmetic: Arithmetic) -> Array:
    """Return a read-only identity, which the leaves of trains share."""
    check_entries(size**2, arithmetic, f"the leaf of a variable of size {size:,}")
    matrix = arithmetic.eye(size)
    matrix.flags.writeable = False
    _SHARED.add(id(matrix))
    finalize(matrix, _SHARED.discard, id(matrix))
    return matrix


@lru_cache(maxsize=16)
def _identity_bytes(size: int) -> bytes:
    return np.eye(size).tobytes()


def is_identity(matrix: Array) -> bool:
    """Say, in a fraction of a product's time, whether a matrix is exactly an identity, as a train's leaves are."""
    if id(matrix) in _SHARED:
        return True
    rows, columns = matrix.shape
    if rows != columns or type(matrix) is not np.ndarray or matrix.item(0) != 1:
        return False
    if matrix.dtype.char != "d":
        return matrix.tolist() == np.eye(rows, dtype=int).tolist()
    return matrix.tobytes() == _identity_bytes(rows)


def product(left: Array, right: Array, arithmetic: Arithmetic) -> Array:
    """Return the product of matrices or vectors; in float64 the factors may be `WideArray`s."""
    if arithmetic.dtype is object:
        return arithmetic.matmul(left, right)
    if type(left) is type(right) is np.ndarray and left.size + right.size <= SMALL:
        return left.dot(right)
    return left @ right


def mode_product(core: Array, matrix: Array, axis: int, arithmetic: Arithmetic = FLOAT64) -> Array:
    """Return `new[..., j, ...] = Σᵢ matrix[j, i] core[..., i, ...]`, with i and j on `axis`."""
    shape = core.shape
    if axis == 0:
        return product(matrix, core.reshape(shape[0], -1), arithmetic).reshape((-1, *shape[1:]))
    if axis == -1 or axis == len(shape) - 1:
        right = matrix.T.copy() if type(matrix) is np.ndarray else matrix.T  # BLAS is faster untransposed
        return product(core.reshape(-1, shape[-1]), right, arithmetic).reshape((*shape[:-1], -1))
    axis %= len(shape)
    if arithmetic.dtype is not object and (
        (trailing := prod(shape[axis + 1 :])) >= 4 or prod(shape[:axis]) <= 16
    ):
        blocks = matrix @ core.reshape(-1, shape[axis], trailing)  # a batch spares two transposed copies
        return blocks.reshape(*shape[:axis], -1, *shape[axis + 1 :])
    return fold(product(unfold(core, axis), matrix.T, arithmetic), shape, axis)
