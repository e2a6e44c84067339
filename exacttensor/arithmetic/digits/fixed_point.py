"""N digits for algorithms that need accuracy only in norm, with large arrays kept in limbs throughout.

A factorisation reduces a tall matrix to its Gram matrix on BLAS, with as many more limbs as the squared condition
number takes. Only square matrices of the short side ever reach flint.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic.digits.eigh_svd import CLUSTER, graded_svd, polished
from exacttensor.arithmetic.digits.flint import LIMBS_FROM, SPARE_BITS, FastDigits
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.digits.qr import cholesky
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.interface import Array, Axis
from exacttensor.arithmetic.rigorous.limb_kernels import WIDTH


class CancellationError(ArithmeticError):
    """A result is too small beside its operands for fixed point. Floating point may still get it right."""


@dataclass(frozen=True)
class FixedPoint(FastDigits):
    """`FastDigits` whose large results are `LimbArray`s: accurate beside the operands' largest entries."""

    def array(self, values: Any) -> Array:
        is_floats = isinstance(values, np.ndarray) and values.dtype == np.float64
        return self.lifted(values) if is_floats and values.size >= LIMBS_FROM else super().array(values)

    def settle(self, values: Any) -> Any:
        return values if type(values) is LimbArray else super().settle(values)

    def split(self, values: Any, axis: Axis = None) -> tuple[Any, Array]:
        if type(values) is not LimbArray or axis is not None:
            return super().split(values, axis)
        largest = np.abs(values.mantissas).max()
        exponent = values.exponent + math.frexp(largest)[1] if largest else 0
        return LimbArray(values.limbs, values.exponent - exponent), np.array(exponent)

    def ldexp(self, values: Any, exponents: Any) -> Any:
        if type(values) is not LimbArray or np.ndim(exponents):
            return super().ldexp(np.asarray(values), exponents)
        return LimbArray(values.limbs, values.exponent + int(exponents))

    def orthonormalised(self, columns: Array) -> Array:
        lifted = self.array(columns)
        return polished(lifted, self) if type(lifted) is LimbArray else self.qr(lifted)[0]

    def matmul(self, left: Any, right: Any) -> Any:
        if type(left) is type(right) is np.ndarray and max(left.size, right.size) < LIMBS_FROM:
            return super().matmul(left, right)
        rows = LimbArray.of(left if left.ndim > 1 else left[None], self.limb_count)
        product = rows @ (right if right.ndim > 1 else right[:, None])
        if left.ndim == right.ndim == 1:
            return np.asarray(product).item()
        return product[0] if left.ndim == 1 else product[..., 0] if right.ndim == 1 else product

    def check_product(self, result: Any, *operands: Any) -> None:
        """Raise `CancellationError` if a contraction of `operands` (None apart) used up the spare bits."""
        lost = sum(self._height(one) for one in operands if one is not None) - self._height(result)
        if not lost <= WIDTH * self.limb_count - self.bits - 3:
            raise CancellationError

    def _height(self, values: Any) -> float:
        """Return log₂ of the largest entry."""
        mantissas, exponent = self.split(values)
        largest = np.abs(self.to_float(mantissas)).max()
        return math.log2(largest) + int(exponent) if largest else -math.inf

    def triangle(self, matrix: Any) -> Any:
        """Return R with RᵀR = AᵀA. If A is ill-conditioned, R is pivoted, and has no rows of rounding noise."""
        if type(matrix) is not LimbArray:
            return super().triangle(matrix)
        matrix = matrix.normalised()
        unit, count = LimbArray(matrix.limbs, 0), _limbs_for_gram(matrix)
        noise = None if count else self._power_of_two(8 - 2 * WIDTH * len(unit.limbs)) * len(unit)
        upper = _gram_factor(unit, count or 2 * len(unit.limbs) + 1, count is None, noise)
        return self.ldexp(
            self.lifted(upper if len(upper) else self.zeros((1, unit.shape[1]))), matrix.exponent
        )

    def qr(self, matrix: Any) -> tuple[Any, Any]:
        if type(matrix) is not LimbArray:
            return super().qr(matrix)
        matrix = matrix.normalised()
        if len(matrix) < matrix.shape[1]:
            orthonormal = self.qr(matrix[:, : len(matrix)])[0]
            return orthonormal, orthonormal.T @ matrix
        orthonormal, upper = _tall_qr(matrix, pivoting=False)
        return orthonormal, self.ldexp(self.lifted(upper), matrix.exponent)

    def svd(self, matrix: Any) -> tuple[Any, Array, Any]:
        if type(matrix) is not LimbArray:
            return super().svd(matrix)
        if len(matrix) < matrix.shape[1]:
            left, values, right = self.svd(matrix.T)
            return right.T, values, left.T
        matrix = matrix.normalised()
        left, values, right = _separated_svd(matrix) or self._graded_svd(matrix)
        return left, self.settle(self.ldexp(values, matrix.exponent)), right.T

    def _graded_svd(self, matrix: LimbArray) -> tuple[Any, Array, Any]:
        orthonormal, upper = _tall_qr(matrix, pivoting=True)
        right, values, rotation = graded_svd(upper.T, self.digits, FastDigits)
        return orthonormal @ rotation, values, right


def _in_flint(count: int) -> FastDigits:
    """Return the floating point that is as long as `count` limbs."""
    return FastDigits(math.ceil(count * WIDTH * math.log10(2)))


def _limbs_for_gram(matrix: LimbArray) -> int | None:
    """Return the limbs that bear a matrix's squared condition number, or None if float64 cannot tell that."""
    squares = np.linalg.eigvalsh(matrix.mantissas.T @ matrix.mantissas)
    if not squares[0] > CLUSTER**2 * squares[-1]:
        return None
    return len(matrix.limbs) + math.ceil((math.log2(squares[-1] / squares[0]) - SPARE_BITS / 2) / WIDTH)


def _gram_factor(matrix: LimbArray, count: int, pivoting: bool, noise: Any = None) -> Array:
    """Return Cholesky's factor of AᵀA in `count` limbs, with its columns in the order of A's."""
    exact = 2 * len(matrix.limbs) + 1
    gram, work = np.asarray(matrix.T.times(matrix, min(count, exact))), _in_flint(count)
    with work.context():
        upper, order = cholesky(gram, work, pivoting, noise)
    return upper[:, np.argsort(order)]


def _tall_qr(matrix: LimbArray, pivoting: bool) -> tuple[LimbArray, Array]:
    """Return Q, and R over the matrix's power of two. Noise in one more limb gives any matrix full rank."""
    limbs, count = matrix.limbs, _limbs_for_gram(matrix)
    if count is None:
        noise = np.random.default_rng(0).integers(-(2 ** (WIDTH - 1)), 2 ** (WIDTH - 1), (1, *matrix.shape))
        limbs, count = np.concatenate([limbs, noise]), 3 * len(limbs) + 2
    unit, work = LimbArray(limbs, 0), _in_flint(count)
    upper = _gram_factor(unit, count, pivoting)
    inverse = LimbArray.of(work.solve(upper, work.eye(len(upper))), min(count, 2 * len(limbs)))
    return unit.times(inverse, len(inverse.limbs)).resized(len(matrix.limbs)), upper


def _separated_svd(matrix: LimbArray) -> tuple[LimbArray, Array, LimbArray] | None:
    """Return U, σ over the matrix's power of two, and V; or None unless the σ² stand apart from each other and 0.

    The eigenvectors of G = AᵀA are refined from float64's V₀. With P = GV − VΛ in limbs and C = V₀ᵀP in
    float64, Λ gains the diagonal of C, and V gains V₀E with Eᵢⱼ = Cᵢⱼ / (λⱼ − λᵢ). A step adds 8 to 15 digits.
    """
    unit, count = LimbArray(matrix.limbs, 0), len(matrix.limbs)
    estimates, start = (found[..., ::-1] for found in np.linalg.eigh(unit.mantissas.T @ unit.mantissas))
    gap = -np.diff(estimates, append=0).max()
    if not gap > CLUSTER * estimates[0]:
        return None
    longer = count + math.ceil((math.log2(estimates[0] / gap) - SPARE_BITS / 2) / WIDTH)
    gram, gaps = unit.T.times(unit, longer), estimates - estimates[:, None]
    np.fill_diagonal(gaps, np.inf)
    vectors, squares = (LimbArray.of(floats, longer) for floats in (start, estimates))
    gain = math.log2(gap / estimates[0] / FLOAT64.epsilon / len(start))
    for _ in range(math.ceil(count * WIDTH / gain) - 1):
        residuals = gram @ vectors - vectors * squares
        couplings = start.T @ residuals.mantissas
        vectors += np.ldexp(start @ (couplings / gaps), residuals.exponent)
        squares += np.ldexp(couplings.diagonal(), residuals.exponent)
    work = _in_flint(longer)
    with work.context():
        lengths = work.sqrt(np.asarray(np.ones((1, len(start))) @ (vectors * vectors))[0])
        values = work.sqrt(np.asarray(squares))
        right = vectors * (1 / lengths)
        return unit.times(right * (1 / values), longer).resized(count), values, right.resized(count)
