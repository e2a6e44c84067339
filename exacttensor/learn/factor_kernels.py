"""Compiled forms of the two primitives of `factor_products`, which skip the factors that are one.

`unrolled` has one entry for each feature, since the compiler knows a tuple's length. Each loop over the
terms is short, so it serves `GROUP` factors at once; a last, partial group is filled with zero features.
"""

import numpy as np

from exacttensor.storage.compiled import compiled

GROUP = 4

_compiled = compiled(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


@_compiled
def _floored(factor: float, floor: float) -> float:
    return factor if abs(factor) > floor else floor


@_compiled
def _list(mask: np.ndarray, indices: np.ndarray) -> np.int64:
    """Write the indices where `mask` holds, and count them; with no branch, which would be mispredicted."""
    count = np.uint32(0)
    for index in range(len(mask)):
        indices[count] = index
        count += mask[index]
    for spare in range(GROUP):
        indices[count + spare] = 0
    return np.int64(count)


@_compiled
def multiply(
    features: np.ndarray,
    active: np.ndarray,
    coefficients: np.ndarray,
    floor: float,
    unrolled: tuple[int, ...],
    products: np.ndarray,
) -> None:
    """Multiply `products` by every active factor."""
    zero, one, size = products.dtype.type(0), products.dtype.type(1), len(unrolled)
    variables = np.empty(len(active) + GROUP, np.uint32)
    values = np.empty((GROUP, size), products.dtype)
    for s in range(len(products)):
        count = _list(active[:, s], variables)
        for first in range(0, count, GROUP):
            group = variables[first], variables[first + 1], variables[first + 2], variables[first + 3]
            for m in range(GROUP):
                for k in range(size):
                    values[m, k] = features[group[m], k, s] if first + m < count else zero
            for i in range(products.shape[1]):
                product = products[s, i]
                for m in range(GROUP):
                    factor = one
                    for k in range(size):
                        factor += values[m, k] * coefficients[group[m], k, i]
                    product *= _floored(factor, floor)
                products[s, i] = product


@_compiled
def pull_back(
    features: np.ndarray,
    active: np.ndarray,
    coefficients: np.ndarray,
    floor: float,
    unrolled: tuple[int, ...],
    weighted: np.ndarray,
    gradient: np.ndarray,
    feature_gradient: np.ndarray | None,
) -> None:
    """Add to the gradients, given `weighted`, the products times their adjoints."""
    zero, one, size = weighted.dtype.type(0), weighted.dtype.type(1), len(unrolled)
    rank = weighted.shape[1]
    samples = np.empty(len(weighted) + GROUP, np.uint32)
    values, adjoints = np.empty((GROUP, size), weighted.dtype), np.empty((GROUP, rank), weighted.dtype)
    for j in range(len(features)):
        count = _list(active[j], samples)
        for first in range(0, count, GROUP):
            group = samples[first], samples[first + 1], samples[first + 2], samples[first + 3]
            for m in range(GROUP):
                for k in range(size):
                    values[m, k] = features[j, k, group[m]] if first + m < count else zero
            if size == 1 and feature_gradient is None:  # each adjoint is used once, so is not stored
                for i in range(rank):
                    total = zero
                    for m in range(GROUP):
                        factor = one + values[m, 0] * coefficients[j, 0, i]
                        total += values[m, 0] * weighted[group[m], i] / _floored(factor, floor)
                    gradient[j, 0, i] += total
                continue
            for m in range(GROUP):
                for i in range(rank):
                    factor = one
                    for k in range(size):
                        factor += values[m, k] * coefficients[j, k, i]
                    adjoints[m, i] = weighted[group[m], i] / _floored(factor, floor)
            for k in range(size):
                for i in range(rank):
                    total = zero
                    for m in range(GROUP):
                        total += values[m, k] * adjoints[m, i]
                    gradient[j, k, i] += total
            if feature_gradient is not None:
                for m in range(min(GROUP, count - first)):
                    for k in range(size):
                        total = zero
                        for i in range(rank):
                            total += coefficients[j, k, i] * adjoints[m, i]
                        feature_gradient[j, k, group[m]] = total
