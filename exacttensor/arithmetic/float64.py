"""IEEE double precision, on numpy and LAPACK."""

import math
from typing import Any, ClassVar

import numpy as np

from exacttensor.arithmetic import lapack
from exacttensor.arithmetic.conversion import nearest
from exacttensor.arithmetic.interface import Array, Axis, Floating, Shape, refuse_complex
from exacttensor.errors import FileFormatError, MismatchError, NonFiniteError, RangeError


class Float64(Floating):
    """float64 arrays. The only arithmetic whose exponents can overflow; `FLOAT64` is its one instance."""

    name: ClassVar[str] = "float64"
    dtype: ClassVar[Any] = np.float64
    digits: None = None

    def __reduce__(self) -> str:
        return "FLOAT64"

    def __repr__(self) -> str:
        return "FLOAT64"

    def __str__(self) -> str:
        return "float64"

    @property
    def bits(self) -> int:
        return 53

    def scalar(self, value: Any) -> float:
        if (isinstance(value, float) and math.isfinite(value)) or (type(value) is int and abs(value) < 2**53):
            return float(value)
        sign, mantissa, exponent, _ = nearest(value, 53)
        try:
            return math.ldexp(-mantissa if sign else mantissa, exponent)
        except OverflowError:
            raise RangeError(f"a value near 2^{exponent + 53} is too large for float64") from None

    @staticmethod
    def _as_array(values: Any) -> Array:
        try:
            return np.asarray(values)
        except ValueError as error:
            raise MismatchError("the rows of an array differ in length") from error

    def array(self, values: Any) -> Array:
        values = self._as_array(values)
        if values.dtype.kind == "c":
            raise refuse_complex("a complex array")
        if values.dtype.kind not in "biuf":
            return super().array(values)
        values = values.astype(np.float64)
        if np.count_nonzero(np.isfinite(values)) < values.size:  # half the time of `all` on a small array
            raise NonFiniteError("an array has entries that are NaN or infinite")
        return values

    def zeros(self, shape: Shape) -> Array:
        return np.zeros(shape)

    def export(self, values: Any) -> Any:
        return float(values) if isinstance(values, float) or not np.ndim(values) else values

    def to_float(self, values: Any) -> Array:
        return np.asarray(values)

    def pack(self, values: Array) -> Array:
        return values

    def unpack(self, packed: Array) -> Array:
        if packed.dtype != np.float64 or not np.isfinite(packed).all():
            raise FileFormatError("stored float64 numbers are damaged")
        return packed

    def _power_of_two(self, exponent: int) -> float:
        return 2.0**exponent

    def sign(self, values: Any) -> Array:
        return np.sign(values).astype(np.int64)

    def split(self, values: Any, axis: Axis = None) -> tuple[Array, Array]:
        largest = np.maximum.reduce(np.abs(values), axis, keepdims=True, initial=0.0)
        exponents = np.frexp(largest)[1]
        return np.ldexp(values, -exponents), exponents.squeeze(axis).astype(np.int64)

    def ldexp(self, values: Any, exponents: Any) -> Array:
        try:
            with np.errstate(over="raise", under="ignore"):
                return np.ldexp(values, exponents)
        except FloatingPointError:
            raise RangeError(f"a value near 2^{np.max(exponents)} is too large for float64") from None

    def matmul(self, left: Array, right: Array) -> Array:
        return left @ right

    def _solve(self, matrix: Array, right: Array) -> Array:
        return np.linalg.solve(matrix, right)

    def _apply(self, function: str, values: Any) -> Any:
        return getattr(np, function)(values)

    def qr(self, matrix: Array) -> tuple[Array, Array]:
        return lapack.qr(matrix)

    def triangle(self, matrix: Array) -> Array:
        return lapack.triangle(matrix)

    def svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        return lapack.svd(matrix)

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        return lapack.eigh(matrix)


FLOAT64 = Float64()
