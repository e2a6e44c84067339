"""N digits on plain mpmath, rounding every operation to nearest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from mpmath import libmp

from exacttensor.arithmetic.conversion import nearest
from exacttensor.arithmetic.digits.base import Digits
from exacttensor.arithmetic.digits.handed_out import Real, mpmath_context, real
from exacttensor.arithmetic.interface import Array, elementwise


@dataclass(frozen=True)
class PlainDigits(Digits):
    """Object arrays of `mpf`. At 15 digits a mantissa has float64's 53 bits."""

    name: ClassVar[str] = "mpmath"
    digits: int

    def __str__(self) -> str:
        return f"{self.digits} digits (mpmath)"

    @property
    def bits(self) -> int:
        return libmp.dps_to_prec(self.digits)

    @property
    def _mp(self) -> Any:
        return mpmath_context(self.bits)

    def scalar(self, value: Any) -> Any:
        return self._mp.make_mpf(nearest(value, self.bits))

    def _export(self, value: Any) -> Real:
        return real(self._mp.convert(value)._mpf_, self.digits, self.bits)

    def _from_integers(self, integers: Sequence[int]) -> Any:
        mantissa, exponent = integers
        return self._mp.make_mpf(libmp.from_man_exp(mantissa, exponent))

    def _exponent(self, value: Any) -> int:
        return self._mp.frexp(value)[1]

    def _power_of_two(self, exponent: int) -> Any:
        return self._from_integers((1, exponent))

    def _apply(self, function: str, values: Any) -> Any:
        return elementwise(getattr(self._mp, function), values)[()]

    def _factor(self, function: str, matrix: Array, **options: Any) -> list[Array]:
        factors = getattr(self._mp, function)(self._mp.matrix(matrix.tolist()), **options)
        return [self.array(factor.tolist()) for factor in factors]

    def _solve(self, matrix: Array, right: Array) -> Array:
        # mpmath's own LU adds guard bits and calls a matrix singular by a tolerance.
        system = np.concatenate([matrix, right], axis=1)
        for k in range(len(matrix)):
            pivot = k + int(np.argmax(np.abs(system[k:, k])))
            system[[k, pivot]] = system[[pivot, k]]
            system[k + 1 :, k:] -= np.outer(system[k + 1 :, k] / system[k, k], system[k, k:])
        solution = system[:, len(matrix) :]
        for k in reversed(range(len(matrix))):
            solution[k] /= system[k, k]
            solution[:k] -= np.outer(system[:k, k], solution[k])
        return solution

    def qr(self, matrix: Array) -> tuple[Array, Array]:
        # mpmath's own QR leaves Q singular after a zero pivot, and takes no wide matrix.
        rows, thin = len(matrix), min(matrix.shape)
        triangle, orthonormal, reflectors = matrix.copy(), self.eye(rows, thin), []
        for k in range(thin):
            normal = triangle[k:, k].copy()
            length = self.sqrt(normal @ normal)
            normal[0] += -length if normal[0] < 0 else length
            if length:
                normal /= self.sqrt(normal @ normal / 2)
                triangle[k:, k:] -= np.outer(normal, normal @ triangle[k:, k:])
            triangle[k + 1 :, k] = self.scalar(0)
            reflectors.append(normal)
        for k, normal in reversed(list(enumerate(reflectors))):
            orthonormal[k:, k:] -= np.outer(normal, normal @ orthonormal[k:, k:])
        return orthonormal, triangle[:thin]

    def svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        if len(matrix) < matrix.shape[1]:
            left, values, right = self.svd(matrix.T)
            return right.T, values, left.T
        left, values, right = self._factor("svd_r", matrix)
        return left, values[:, 0], right

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        values, vectors = self._factor("eigsy", matrix)
        return values[:, 0], vectors
