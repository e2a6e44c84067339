"""Products of pairs of terms, value by value, and their adjoints. Importing this loads numba.

The arrays have the shape (variables, terms, values). Pair p takes the terms `rows[p]` and `columns[p]`.
"""

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.kernels.cache import entry_point


@entry_point()
def pair_products(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    products = np.empty((len(left), len(rows), left.shape[2]))
    for n in range(len(left)):
        for p in range(len(rows)):
            i, k = np.uint64(rows[p]), np.uint64(columns[p])
            for m in range(left.shape[2]):
                products[n, p, m] = left[n, i, m] * right[n, k, m]
    return products


@entry_point(fastmath={"contract"})
def pair_adjoints(
    adjoint: Array, left: Array, right: Array, rows: Array, columns: Array
) -> tuple[Array, Array]:
    by_left, by_right = np.zeros(left.shape), np.zeros(right.shape)
    for n in range(len(left)):
        for p in range(len(rows)):
            i, k = np.uint64(rows[p]), np.uint64(columns[p])
            for m in range(left.shape[2]):
                by_left[n, i, m] += adjoint[n, p, m] * right[n, k, m]
            for m in range(left.shape[2]):
                by_right[n, k, m] += adjoint[n, p, m] * left[n, i, m]
    return by_left, by_right
