"""Products of the factors f[j, s, i] = 1 + Σₖ features[j, k, s] · coefficients[j, k, i] over j.

Here j is a variable, k one of its b features, s a sample and i a term. Where `active[j, s]` is false the
factor is one, whatever its features; None is true everywhere. Large problems go to compiled kernels, which
skip those ones.

A factor below one rounding unit in size, which is noise from the sum with 1, is kept away from zero.
No factor is zero then, and the product of all the others is the whole product divided by it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

# Multiplications at which loading the compiled kernels starts to pay, and factors that numpy may hold.
COMPILE_FROM_WORK = 2 * 10**9
MAX_DENSE_FACTORS = 2**22

# Sixteen factors of at least 2⁻⁶⁰, times a mantissa, stay inside the normal float64 numbers.
_BLOCK = 16


@dataclass(frozen=True)
class Factors:
    """The factors of one batch: `features` (d, b, n), `active` (d, n) and `coefficients` (d, b, r)."""

    features: np.ndarray
    active: np.ndarray | None
    coefficients: np.ndarray
    compiled: bool

    def product(self) -> np.ndarray:
        """Return the (n, r) products."""
        if not self.compiled:
            return self._dense.prod(axis=0)
        from exacttensor.kernels.classifier_products import multiply
        from exacttensor.kernels.simd import padded

        products = padded(
            np.ones((self.features.shape[2], self.coefficients.shape[2]), self.coefficients.dtype)
        )
        multiply(*self._arguments, None if self.active is None else self.active.T, products)
        return products[:, : self.coefficients.shape[2]]

    def scaled_product(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the products as mantissas and exponents of two, which no number of factors overflows."""
        mantissas, exponents = np.ones(()), np.zeros((), np.int32)
        for start in range(0, len(self.features), _BLOCK):
            j = slice(start, start + _BLOCK)
            active = None if self.active is None else self.active[j]
            block = Factors(self.features[j], active, self.coefficients[j], self.compiled)
            mantissas, shifts = np.frexp(mantissas * block.product())
            exponents = exponents + shifts
        return mantissas, exponents

    def pull_back(self, weighted: np.ndarray, to_features: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the gradients in the coefficients and, on request, in the features.

        `weighted` (n, r) holds each product times the gradient in that product. This uses the factors up.
        """
        if not self.compiled:
            adjoints = np.divide(weighted, self._dense, out=self._dense)
            feature_gradient = self._masked(self.coefficients @ adjoints.mT) if to_features else None
            return self._masked(self.features) @ adjoints, feature_gradient
        from exacttensor.kernels.classifier_products import pull_back
        from exacttensor.kernels.simd import aligned, padded

        gradient = aligned(self._arguments[1].shape, weighted.dtype)
        feature_gradient = np.zeros_like(self.features) if to_features else None
        pull_back(*self._arguments, self.active, padded(weighted), gradient, feature_gradient)
        return np.ascontiguousarray(gradient[..., : weighted.shape[1]]), feature_gradient

    @property
    def _floor(self) -> np.floating:
        return np.finfo(self.coefficients.dtype).eps

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        from exacttensor.kernels.simd import padded, tiling

        sizes, tile = (0,) * self.features.shape[1], tiling(self.coefficients)[0]
        return self.features, padded(self.coefficients), self._floor, sizes, tile

    def _masked(self, array: np.ndarray) -> np.ndarray:
        return array if self.active is None else array * self.active[:, None]

    @cached_property
    def _dense(self) -> np.ndarray:
        """All (d, n, r) factors. The 1 rides along as a feature, since BLAS needs an inner size of two."""
        factors = _with_ones(self._masked(self.features)).mT @ _with_ones(self.coefficients)
        if factors.min() <= self._floor:
            factors[(factors <= self._floor) & (factors >= -self._floor)] = self._floor
        return factors


def _with_ones(array: np.ndarray) -> np.ndarray:
    padded = np.ones((len(array), array.shape[1] + 1, array.shape[2]), array.dtype)
    padded[:, 1:] = array
    return padded
