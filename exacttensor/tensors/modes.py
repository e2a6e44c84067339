"""Unfoldings and mode products of one core."""

from math import prod

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array


def unfold(core: Array, axis: int) -> Array:
    """Return the matrix whose columns run over `axis` and whose rows run over the other axes."""
    shape = core.shape
    axis %= len(shape)
    return core.reshape(prod(shape[:axis]), shape[axis], -1).transpose(0, 2, 1).reshape(-1, shape[axis])


def fold(matrix: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Invert `unfold` for a core of `shape`, whose length along `axis` becomes the column count."""
    axis %= len(shape)
    columns = matrix.shape[1]
    blocks = matrix.reshape(prod(shape[:axis]), -1, columns).transpose(0, 2, 1)
    return blocks.reshape(*shape[:axis], columns, *shape[axis + 1 :])


def product(left: Array, right: Array, arithmetic: Arithmetic) -> Array:
    """Return a matrix product; in float64 the factors may be `WideArray`s."""
    return left @ right if arithmetic == FLOAT64 else arithmetic.matmul(left, right)


def mode_product(core: Array, matrix: Array, axis: int, arithmetic: Arithmetic = FLOAT64) -> Array:
    """Return `new[..., j, ...] = Σᵢ matrix[j, i] core[..., i, ...]`, with i and j on `axis`."""
    shape = core.shape
    axis %= len(shape)
    if axis == 0:
        return product(matrix, core.reshape(shape[0], -1), arithmetic).reshape(-1, *shape[1:])
    if arithmetic == FLOAT64 and (trailing := prod(shape[axis + 1 :])) >= 4:
        blocks = matrix @ core.reshape(-1, shape[axis], trailing)  # a batch spares two transposed copies
        return blocks.reshape(*shape[:axis], -1, *shape[axis + 1 :])
    return fold(product(unfold(core, axis), matrix.T, arithmetic), shape, axis)
