"""Complex numbers, in float64 and at N digits. `arithmetic.complex` and `arithmetic.real` go to and fro.

Real values stay real where they can: `scalar` of a real number, singular values, Hermitian eigenvalues and their
roots belong to `arithmetic.real`, so they can be ordered. Every primitive takes real arrays too.
"""

from dataclasses import dataclass
from numbers import Complex as AnyComplex
from numbers import Real as AnyReal
from typing import Any, ClassVar

import numpy as np
from flint import acb, acb_mat, arb

from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.digits.handed_out import complex_
from exacttensor.arithmetic.float64 import FLOAT64, Float64
from exacttensor.arithmetic.interface import COMPLEX_TWINS, Array, Axis, Floating, Shape, elementwise
from exacttensor.errors import FileFormatError, NonFiniteError


def _parts(value: Any) -> tuple[Any, Any] | None:
    """Return the real and imaginary parts of a value of a complex type, and None for any other value."""
    if isinstance(value, acb) or (isinstance(value, AnyComplex) and not isinstance(value, AnyReal)):
        return value.real, value.imag
    if getattr(value, "is_number", False) and not value.is_extended_real and value.is_finite:
        return value.as_real_imag()
    return None


class _ComplexStorage(Floating):
    """In files, the two parts lie along a first axis."""

    is_complex: ClassVar[bool] = True

    def pack(self, values: Array) -> Array:
        return self.real.pack(np.stack([self.real_part(values), self.imaginary_part(values)]))

    def _stored_parts(self, packed: Array) -> Array:
        parts = self.real.unpack(packed)
        if parts.shape[:1] != (2,):
            raise FileFormatError(f"stored {self.name} numbers are damaged")
        return parts

    def sign(self, values: Any) -> Array:
        """Return the sign of the real part, or where that is zero, of the imaginary part."""
        signs = self.real.sign(self.real_part(values))
        return np.where(signs, signs, self.real.sign(self.imaginary_part(values)))


class Complex128(_ComplexStorage, Float64):
    """Pairs of float64; `COMPLEX128` is its one instance."""

    name: ClassVar[str] = "complex128"
    dtype: ClassVar[Any] = np.complex128

    def __reduce__(self) -> str:
        return "COMPLEX128"

    def __repr__(self) -> str:
        return "COMPLEX128"

    def __str__(self) -> str:
        return "complex float64"

    @property
    def real(self) -> Float64:
        return FLOAT64

    def scalar(self, value: Any) -> Any:
        parts = _parts(value)
        return FLOAT64.scalar(value) if parts is None else complex(*map(FLOAT64.scalar, parts))

    def array(self, values: Any) -> Array:
        values = self._as_array(values)
        if values.dtype.kind not in "biufc":
            return elementwise(self.scalar, values, self.dtype)
        if not np.isfinite(values := values.astype(self.dtype)).all():
            raise NonFiniteError("an array has entries that are NaN or infinite")
        return values

    def zeros(self, shape: Shape) -> Array:
        return np.zeros(shape, self.dtype)

    def export(self, values: Any) -> Any:
        return values if np.ndim(values) else np.asarray(values).item()

    def unpack(self, packed: Array) -> Array:
        return _joined(*self._stored_parts(packed))

    def conjugate(self, values: Any) -> Any:
        return values.conjugate()

    def real_part(self, values: Any) -> Any:
        return np.real(values)

    def imaginary_part(self, values: Any) -> Any:
        return np.imag(values)

    def split(self, values: Any, axis: Axis = None) -> tuple[Array, Array]:
        halves = np.abs(values * 0.5)  # the modulus itself can overflow
        largest = np.maximum.reduce(halves, axis, keepdims=True, initial=0.0)
        exponents = np.frexp(largest)[1].astype(np.int64) + (largest > 0)
        return self.ldexp(values, -exponents), exponents.squeeze(axis)

    def ldexp(self, values: Any, exponents: Any) -> Array:
        if not np.iscomplexobj(values):
            return FLOAT64.ldexp(values, exponents)
        return _joined(FLOAT64.ldexp(values.real, exponents), FLOAT64.ldexp(values.imag, exponents))[()]


def _joined(real: Array, imaginary: Array) -> Array:
    values = np.array(real, np.complex128)
    values.imag = imaginary
    return values


COMPLEX128 = Complex128()


@dataclass(frozen=True)
class ComplexDigits(_ComplexStorage, FastDigits):
    """Object arrays of flint's `acb` and `arb`, of which only the midpoints count."""

    name: ClassVar[str] = "complex flint"
    machine_type: ClassVar[Any] = complex
    matrix_type: ClassVar[Any] = acb_mat

    def __str__(self) -> str:
        return f"complex {self.digits} digits"

    @property
    def real(self) -> FastDigits:
        return FastDigits(self.digits)

    def scalar(self, value: Any) -> Any:
        parts, rounded = _parts(value), super().scalar
        return rounded(value) if parts is None else acb(*map(rounded, parts))

    def settle(self, values: Any) -> Any:
        return elementwise(_midpoint, values)[()]

    def _export(self, value: Any) -> Any:
        if isinstance(value := _midpoint(value), arb):
            return super()._export(value)
        return complex_((value.real._mpf_, value.imag._mpf_), self.digits, self.bits)

    def to_float(self, values: Any) -> Array:
        """Return complex128 values, or float64 if none has an imaginary part."""
        floats = super().to_float(values)
        return floats if floats.imag.any() else floats.real

    def unpack(self, packed: Array) -> Array:
        return np.asarray(np.frompyfunc(acb, 2, 1)(*self._stored_parts(packed)), object)

    def conjugate(self, values: Any) -> Any:
        return elementwise(_conjugate, values)[()]

    def real_part(self, values: Any) -> Any:
        return elementwise(lambda value: _midpoint(value).real, values)[()]

    def imaginary_part(self, values: Any) -> Any:
        return elementwise(lambda value: _midpoint(value).imag, values)[()]

    def matrix_adjoint(self, matrix: acb_mat) -> acb_mat:
        return matrix.conjugate().transpose()


COMPLEX_TWINS.update(float64=lambda _: COMPLEX128, flint=lambda real: ComplexDigits(real.digits))


def _midpoint(value: Any) -> Any:
    if not isinstance(value, arb | acb):
        value = arb(value) if _parts(value) is None else acb(value.real, value.imag)
    return value.mid()


def _conjugate(value: Any) -> Any:
    if isinstance(value, acb):
        return value.conjugate(exact=True)
    return value if isinstance(value, arb) else value.conjugate()
