"""Compiled forms of the two primitives of `factor_products`, which skip the factors that are one.

Terms go through the registers a tile at a time, so arrays are padded to whole tiles. `sizes` has one entry for
each feature and `tile` one for each vector of a tile, since the compiler knows a tuple's length.
"""

from typing import Any

import numpy as np

from exacttensor.kernels.cache import compiled, entry_point
from exacttensor.kernels.cp_layout import BYTES
from exacttensor.kernels.simd import load, store, total, unfused_sum

_CACHE_BYTES = 30_000  # of the array that a kernel reads again and again

_compiled = compiled(nogil=True, error_model="numpy")
_entry_point = entry_point(nogil=True, error_model="numpy")


@compiled(inline="always")
def _factors(
    features: np.ndarray,
    j: int,
    s: int,
    coefficients: np.ndarray,
    i: int,
    floor: float,
    sizes: Any,
    tile: Any,
) -> Any:
    """Return the factors of variable j at sample s, for a tile of terms from i on.

    A rounded sum with 1 is zero or at least half a rounding unit. So adding a sliver of `floor` keeps it from
    zero, more cheaply than a comparison does.
    """
    rank = coefficients.shape[2]
    sums = load(coefficients, j * len(sizes) * rank + i, tile) * features[j, 0, s]
    for k in range(1, len(sizes)):
        sums += load(coefficients, (j * len(sizes) + k) * rank + i, tile) * features[j, k, s]
    return unfused_sum(sums, 1.0) + floor / 256


@_compiled
def _run_length(array: np.ndarray, masks: np.ndarray | None) -> int:
    """Return how many rows of `array` to take at a time. With masks, short lists would cost more than they save."""
    return len(array) if masks is not None else max(2 * (_CACHE_BYTES // (2 * array.strides[0])), 8)


@_compiled
def _listed(masks: np.ndarray | None, row: int, indices: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """Return the `indices` at which a row of `masks` holds; with no branch, which would be mispredicted."""
    if masks is None:
        return indices
    count = np.uint64(0)
    for index in indices:
        spare[count] = index
        count += np.uint64(masks[row, index])
    return spare[:count]


@_entry_point
def multiply(
    features: np.ndarray,
    coefficients: np.ndarray,
    floor: float,
    sizes: Any,
    tile: Any,
    active: np.ndarray | None,
    products: np.ndarray,
) -> None:
    """Multiply `products` by the active factors. Here `active` is transposed, with a row for each sample."""
    rank, run = products.shape[1], _run_length(coefficients, active)
    for start in range(0, len(features), run):
        block = np.arange(start, min(start + run, len(features)), dtype=np.uint32)
        spare = np.empty_like(block)
        for s in range(len(products)):
            variables = _listed(active, s, block, spare)
            for i in range(0, rank, len(tile) * BYTES // products.itemsize):
                product = load(products, s * rank + i, tile)
                for j in variables:
                    product *= _factors(features, j, s, coefficients, i, floor, sizes, tile)
                store(products, s * rank + i, product)


@_entry_point
def pull_back(
    features: np.ndarray,
    coefficients: np.ndarray,
    floor: float,
    sizes: Any,
    tile: Any,
    active: np.ndarray | None,
    weighted: np.ndarray,
    gradient: np.ndarray,
    feature_gradient: np.ndarray | None,
) -> None:
    """Add to the gradients, given `weighted`, the products times their adjoints.

    Division is the slowest step, so two samples share one: w/f + x/g = (w g + x f) / (f g).
    """
    rank, run, zero = weighted.shape[1], _run_length(weighted, active), weighted.dtype.type(0)
    for start in range(0, len(weighted), run):
        block = np.arange(start, min(start + run, len(weighted)), dtype=np.uint32)
        spare = np.empty_like(block)
        for j in range(len(features)):
            samples = _listed(active, j, block, spare)
            for i in range(0, rank, len(tile) * BYTES // weighted.itemsize):
                for n in range(0, len(samples), 2):
                    s, t = samples[n], samples[min(n + 1, len(samples) - 1)]
                    f = _factors(features, j, s, coefficients, i, floor, sizes, tile)
                    g = _factors(features, j, t, coefficients, i, floor, sizes, tile)
                    first, second = (
                        load(weighted, s * rank + i, tile) * g,
                        load(weighted, t * rank + i, tile) * f,
                    )
                    share = 1.0 / (f * g)
                    for k in range(len(sizes)):
                        place = (j * len(sizes) + k) * rank + i
                        part = first * features[j, k, s] + second * (features[j, k, t] if t != s else zero)
                        part = part / (f * g) if len(sizes) == 1 else part * share
                        store(gradient, place, load(gradient, place, tile) + part)
                        if feature_gradient is not None:
                            scaled = load(coefficients, place, tile) * share
                            feature_gradient[j, k, s] += total(scaled * first)
                            if t != s:
                                feature_gradient[j, k, t] += total(scaled * second)
