"""Products of four terms, value by value, and the adjoints of those and of pairs. Importing this loads numba.

The arrays have the shape (variables, terms, values). Pair p takes the terms `rows[p]` and `columns[p]`.
"""

from typing import Any

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.kernels.cache import entry_point
from exacttensor.kernels.cp_layout import LANES
from exacttensor.kernels.simd import full, load, store, total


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


@entry_point()
def quadruple_sums(values: Array, weights: Array, tile: Any, out: Array) -> None:
    """Write Σₘ weights · Vᵢ Vⱼ Vₖ Vₗ into `out` (variables, quadruples), for each i ≤ j ≤ k ≤ l in order.

    The values are padded to whole tiles. `weights` has one row, or one for each variable.
    """
    count, rank, size = values.shape
    out[:] = 0
    for n in range(count):
        for m in range(0, size, len(tile) * LANES):
            start, weight, q = (
                n * rank * size + m,
                load(weights, n % len(weights) * size + m, tile),
                np.uint64(0),
            )
            for i in range(start, start + rank * size, size):
                for j in range(i, start + rank * size, size):
                    two = weight * load(values, i, tile) * load(values, j, tile)
                    for k in range(j, start + rank * size, size):
                        three = two * load(values, k, tile)
                        for last in range(k, start + rank * size, size):
                            out[n, q] += total(three * load(values, last, tile))
                            q += np.uint64(1)


@entry_point()
def quadruple_adjoints(values: Array, weights: Array, tile: Any, adjoints: Array, out: Array) -> None:
    """Write the derivative of Σ adjoints · `quadruple_sums` by the values into `out`."""
    count, rank, size = values.shape
    for n in range(count):
        out[n] = 0
        for m in range(0, size, len(tile) * LANES):
            start, weight, q = (
                n * rank * size + m,
                load(weights, n % len(weights) * size + m, tile),
                np.uint64(0),
            )
            for i in range(start, start + rank * size, size):
                for j in range(i, start + rank * size, size):
                    two, by_two = (
                        weight * load(values, i, tile) * load(values, j, tile),
                        full(values, 0.0, tile),
                    )
                    for k in range(j, start + rank * size, size):
                        three, by_three = two * load(values, k, tile), full(values, 0.0, tile)
                        for last in range(k, start + rank * size, size):
                            by_three += load(values, last, tile) * adjoints[n, q]
                            store(out, last, load(out, last, tile) + three * adjoints[n, q])
                            q += np.uint64(1)
                        store(out, k, load(out, k, tile) + by_three * two)
                        by_two += by_three * load(values, k, tile)
                    by_two *= weight
                    store(out, i, load(out, i, tile) + by_two * load(values, j, tile))
                    store(out, j, load(out, j, tile) + by_two * load(values, i, tile))
