"""Numbers and arrays with a separate binary exponent, for products of thousands of factors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic.complex import COMPLEX128
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.interface import Arithmetic
from exacttensor.errors import RangeError


def plain(mantissa: Any, exponent: Any, arithmetic: Arithmetic) -> Any:
    """Return mantissa · 2^exponent as users get it. In float64, leaving the range raises `RangeError`."""
    unscaled = not (exponent if isinstance(exponent, int) else np.count_nonzero(exponent))
    if arithmetic is COMPLEX128:
        mantissa, own = COMPLEX128.split(np.asarray(mantissa)[..., None], axis=-1)
        plain(np.abs(mantissa[..., 0]), own + exponent, FLOAT64)  # one part alone may underflow
        return COMPLEX128.export(COMPLEX128.ldexp(mantissa[..., 0], own + exponent))
    if arithmetic is not FLOAT64:
        return arithmetic.export(mantissa if unscaled else arithmetic.ldexp(mantissa, exponent))
    if isinstance(mantissa, float) and isinstance(exponent, int):
        if -1021 <= math.frexp(mantissa)[1] + exponent <= 1024:
            return math.ldexp(mantissa, exponent)
    elif unscaled and type(mantissa) is np.ndarray and mantissa.ndim:
        return mantissa.copy()
    mantissa, own = np.frexp(mantissa)
    exponent = np.where(mantissa, np.add(own, exponent, dtype=np.int64), 0)
    outside = exponent[(exponent > 1024) | (exponent < -1021)]
    if outside.size:
        raise RangeError(
            f"a value near 1e{outside[0] * math.log10(2):+.0f} is outside the range of float64; "
            "use its mantissa-and-exponent form"
        )
    return FLOAT64.export(np.ldexp(mantissa, exponent))


@dataclass(frozen=True, eq=False)
class Scaled:
    """mantissa · 2^exponent: a scalar, or an array with exponents that broadcast against it."""

    working: Any
    """The mantissa in the arithmetic's working numbers."""
    exponent: Any
    arithmetic: Arithmetic = FLOAT64

    @property
    def mantissa(self) -> Any:
        return self.arithmetic.export(self.working)

    def normalised(self) -> "Scaled":
        """Return the same values with each mantissa zero or of size in [1/2, 1)."""
        mantissa, shift = self.arithmetic.split(np.asarray(self.working)[..., None], axis=-1)
        return Scaled(mantissa[..., 0][()], (self.exponent + shift)[()], self.arithmetic)

    def unscaled(self) -> Any:
        """Return the value in the working arithmetic. In float64, one that is too small is zero."""
        return self.arithmetic.ldexp(self.working, self.exponent)

    def value(self) -> Any:
        """Return the plain value, as users get it. In float64, leaving the range raises `RangeError`."""
        return plain(self.working, self.exponent, self.arithmetic)

    def to_float(self) -> Any:
        """Return float64 values; raise `RangeError` if one would overflow, or underflow though nonzero."""
        normal = self.normalised()
        floats = self.arithmetic.to_float(normal.working)
        return plain(floats, normal.exponent, COMPLEX128 if np.iscomplexobj(floats) else FLOAT64)

    def __float__(self) -> float:
        return float(self.to_float())

    def log(self) -> Any:
        """Return the natural logarithm of the absolute value, in float64; −inf for zero."""
        normal = self.normalised()
        with np.errstate(divide="ignore"):
            return np.log(np.abs(self.arithmetic.to_float(normal.working))) + normal.exponent * math.log(2)

    def __mul__(self, other: "Scaled") -> "Scaled":
        left, right = self.normalised(), other.normalised()
        with self.arithmetic.context():
            return Scaled(left.working * right.working, left.exponent + right.exponent, self.arithmetic)

    def __truediv__(self, other: "Scaled") -> "Scaled":
        left, right = self.normalised(), other.normalised()
        with self.arithmetic.context():
            return Scaled(left.working / right.working, left.exponent - right.exponent, self.arithmetic)

    def sum(self, axis: int | None = None) -> "Scaled":
        """Return the sum along `axis`, or of everything. Zeros have no say in the exponent."""
        normal = self.normalised()
        mantissa, exponent = np.broadcast_arrays(normal.working, normal.exponent)
        lowest = exponent.min(initial=0)
        top = np.where(mantissa == 0, lowest, exponent).max(axis, keepdims=True, initial=lowest)
        with self.arithmetic.context():
            total = self.arithmetic.ldexp(mantissa, np.minimum(exponent - top, 0)).sum(axis)
        return Scaled(total, top.squeeze(axis)[()], self.arithmetic)

    def sqrt(self) -> "Scaled":
        """Return the square root, in an arithmetic that has one."""
        half, odd = divmod(self.exponent, 2)
        arithmetic: Any = self.arithmetic
        return Scaled(arithmetic.sqrt(arithmetic.ldexp(self.working, odd)), half, arithmetic)
