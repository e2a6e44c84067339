"""Compiled forms of the two primitives of `factor_products`, which skip the factors that are one."""

import numba
import numpy as np

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


@_compiled
def _listed(mask: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return the indices where `mask` holds, in `samples`; without a branch, which would be mispredicted."""
    count = 0
    for sample in range(len(mask)):
        samples[count] = sample
        count += mask[sample]
    return samples[:count]


@_compiled
def multiply(
    features: np.ndarray,
    active: np.ndarray,
    coefficients: np.ndarray,
    floor: float,
    unrolled: tuple[int, ...],
    products: np.ndarray,
) -> None:
    """Multiply `products` by every active factor.

    `unrolled` has one entry for each feature: a tuple's length is known to the compiler.
    """
    one = products.dtype.type(1)
    samples = np.empty(active.shape[1], np.uint32)
    for j in range(len(features)):
        for s in _listed(active[j], samples):
            for i in range(products.shape[1]):
                factor = one
                for k in range(len(unrolled)):
                    factor += features[j, k, s] * coefficients[j, k, i]
                products[s, i] *= factor if abs(factor) > floor else floor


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
    zero, one = weighted.dtype.type(0), weighted.dtype.type(1)
    samples = np.empty(active.shape[1], np.uint32)
    adjoint = np.empty(weighted.shape[1], weighted.dtype)
    for j in range(len(features)):
        for s in _listed(active[j], samples):
            for i in range(len(adjoint)):
                factor = one
                for k in range(len(unrolled)):
                    factor += features[j, k, s] * coefficients[j, k, i]
                adjoint[i] = weighted[s, i] / (factor if abs(factor) > floor else floor)
            for k in range(len(unrolled)):
                feature, total = features[j, k, s], zero
                for i in range(len(adjoint)):
                    gradient[j, k, i] += feature * adjoint[i]
                    total += coefficients[j, k, i] * adjoint[i]
                if feature_gradient is not None:
                    feature_gradient[j, k, s] = total
