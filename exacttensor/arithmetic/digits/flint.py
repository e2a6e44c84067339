"""N digits on flint: the midpoints of `arb` balls, with products in `arb_mat`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np
from flint import arb, arb_mat

from exacttensor.arithmetic.arb_arrays import GUARD_BITS, ArbArithmetic
from exacttensor.arithmetic.conversion import nearest
from exacttensor.arithmetic.digits import eigh_svd as refinement
from exacttensor.arithmetic.digits import qr as orthogonal
from exacttensor.arithmetic.digits.base import Digits
from exacttensor.arithmetic.digits.handed_out import Real, real
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.interface import Array, elementwise
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.limb_kernels import WIDTH

LIMBS_FROM = 200
"""The entries of an array from which a product in limbs repays its hundred calls of numpy."""

MOST_BITS = 600
"""Beyond this, the quadratic number of products of limbs outweighs BLAS."""

SPARE_BITS = 12
"""At least this many bits of the limbs lie below the last one asked for, so that entries may differ in size."""


def _midpoint(value: Any) -> arb:
    """flint's unbound methods do not check their argument's type, and crash on another."""
    return value.mid() if type(value) is arb else arb(value).mid()


@lru_cache(maxsize=1024)
def _power_of_two(exponent: int) -> arb:
    """flint reads an integer several times faster than a pair, so an exponent is applied as a factor."""
    return arb((1, exponent))


@dataclass(frozen=True)
class FastDigits(ArbArithmetic, Digits):
    """Object arrays of `arb`, of which only the midpoints count; exported as `Real`.

    The primitives ignore radii and return none. Decide by `sign` or `to_float`, or compare settled values.
    """

    name: ClassVar[str] = "flint"
    digits: int

    def __str__(self) -> str:
        return f"{self.digits} digits"

    def scalar(self, value: Any) -> arb:
        if isinstance(value, arb) and value.is_finite() and value.bits() <= self.bits:
            return value if value.is_exact() else value.mid()  # equal cores keep sharing their numbers
        sign, mantissa, exponent, _ = nearest(value, self.bits)
        return arb((int(-mantissa if sign else mantissa), exponent))

    def array(self, values: Any) -> Array:
        floats = isinstance(values, np.ndarray) and values.dtype == np.float64
        if floats and self.bits >= 53 and np.isfinite(values).all():
            return elementwise(arb, values)
        with self.context():
            return elementwise(self._nearest, values)

    def _nearest(self, value: Any) -> arb:
        """Return `scalar(value)`, within the context; a long midpoint is rounded without leaving flint."""
        if isinstance(value, arb) and value.bits() > self.bits + 1:  # so it is no tie
            # flint cuts off. Adding the tail once more carries into the last place just if it is over a half.
            return (value + (value - +value)).mid()
        if type(value) is Real and 0 < (raw := value._mpf_)[3] <= self.bits:
            return arb(-int(raw[1]) if raw[0] else int(raw[1])) * _power_of_two(raw[2])
        return self.scalar(value)

    def _export(self, value: Any) -> Real:
        if not (value := _midpoint(value)).is_finite():
            return real(value._mpf_, self.digits, self.bits)
        mantissa, exponent = map(int, value.man_exp())  # twice as fast as `_mpf_`
        return real(
            (int(mantissa < 0), abs(mantissa), exponent, mantissa.bit_length()), self.digits, self.bits
        )

    def to_float(self, values: Any) -> Array:
        if type(values) is not LimbArray:
            return super().to_float(values)
        return FLOAT64.ldexp(values.mantissas, min(max(values.exponent, -4096), 4096))

    def settle(self, values: Any) -> Any:
        return elementwise(_midpoint, values)[()]

    def sign(self, values: Any) -> Array:
        return super().sign(self.settle(values))

    def _from_integers(self, integers: Sequence[int]) -> arb:
        mantissa, exponent = integers
        return arb((mantissa, exponent))

    def _from_pairs(self, mantissas: list[int], exponents: Array) -> Array:
        with precision(max([self.bits, *map(int.bit_length, mantissas)])):
            return elementwise(arb, mantissas) * elementwise(_power_of_two, exponents)

    @property
    def has_limbs(self) -> bool:
        return self.bits <= MOST_BITS and not self.is_complex

    @property
    def limb_count(self) -> int:
        return math.ceil((self.bits + SPARE_BITS) / WIDTH)

    def lifted(self, values: Any) -> Any:
        return (
            LimbArray.of(values, self.limb_count) if self.has_limbs and values.size >= LIMBS_FROM else values
        )

    def held(self, values: Any) -> Any:
        if self.has_limbs and type(values) is LimbArray:
            return values.rounded(self.bits, self.limb_count)
        if self.has_limbs and type(values) is np.ndarray and values.size >= LIMBS_FROM:
            if values.dtype == np.float64 and self.bits >= 53 and np.isfinite(values).all():
                return self.lifted(values.copy())
            if all(type(one) is Real and 0 <= one._mpf_[3] <= self.bits for one in values.ravel().tolist()):
                kept = values.copy()
                return LimbArray.of_mpf(kept, self.limb_count, cache(lambda: self.array(kept)))
        return self.array(values)

    def matmul(self, left: Any, right: Any) -> Any:
        """Return the product, each entry accurate beside its own terms; in limbs if they can keep that."""
        if type(left) is not LimbArray and type(right) is not LimbArray:
            return super().matmul(left, right)
        # A large array that is not in limbs comes from a product that they could not hold.
        most = max(LIMBS_FROM, max(left.size, right.size) // 2)
        if all(one.ndim > 1 and (type(one) is LimbArray or one.size <= most) for one in (left, right)):
            first, second = LimbArray.of(left, self.limb_count), LimbArray.of(right, self.limb_count)
            if self._is_level(first, second):
                return first @ second
        return super().matmul(np.asarray(left), np.asarray(right))

    def _is_level(self, left: LimbArray, right: LimbArray) -> bool:
        """Say whether the terms of each entry of a product, unless all vanish, are large beside its rounding error.

        That error may use half of the guard bits.
        """
        least = 2.0 ** (self.bits - GUARD_BITS // 2 - WIDTH * self.limb_count) * math.sqrt(left.shape[-1])
        is_small = np.abs(left.mantissas) @ np.abs(right.mantissas) < least
        if not is_small.any():
            return True
        return not (np.sign(np.abs(left.mantissas)) @ np.sign(np.abs(right.mantissas)))[is_small].any()

    def _settled_matrix(self, matrix: arb_mat) -> arb_mat:
        return matrix.mid()

    def _solve(self, matrix: Array, right: Array) -> Array:
        return from_matrix(self.in_flint(matrix).solve(self.in_flint(right), algorithm="approx").mid())

    def _apply(self, function: str, values: Any) -> Any:
        with self.context():
            return elementwise(lambda value: getattr(value, function)().mid(), self.settle(values))[()]

    def qr(self, matrix: Array) -> tuple[Array, Array]:
        return orthogonal.qr(np.asarray(matrix), self.digits, type(self), self)

    def triangle(self, matrix: Array) -> Array:
        if len(matrix) < matrix.shape[1]:
            return super().triangle(matrix)
        return orthogonal.triangle(matrix, self.digits, type(self))

    def svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        left, values, right = refinement.svd(self.settle(matrix), self.digits, type(self))
        return (
            orthogonal.rounded(left, self),
            orthogonal.rounded(values, self),
            orthogonal.rounded(right, self),
        )

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        values, vectors = refinement.eigh(self.settle(matrix), self.digits, type(self))
        return orthogonal.rounded(values, self), orthogonal.rounded(vectors, self)
