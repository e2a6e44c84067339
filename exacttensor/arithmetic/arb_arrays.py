"""What the arithmetics on flint's balls share, and the pickling of those."""

import copyreg
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from flint import acb, acb_mat, arb, arb_mat, fmpq_mat
from mpmath import libmp

from exacttensor.arithmetic.interface import Array, Axis, elementwise
from exacttensor.arithmetic.object_arrays import FlintArithmetic
from exacttensor.arithmetic.precision import precision

GUARD_BITS = 16
"""flint rounds toward zero, so its errors add up instead of averaging out; these bits absorb that."""

_bits_of = cache(libmp.dps_to_prec)


class ArbArithmetic(FlintArithmetic):
    """Object arrays of `arb` at `digits` decimal digits."""

    matrix_type: ClassVar[Any] = arb_mat
    digits: Any

    @cached_property
    def bits(self) -> int:
        return _bits_of(self.digits) + GUARD_BITS

    def context(self) -> AbstractContextManager[Any]:
        return precision(self.bits)

    def split(self, values: Any, axis: Axis = None) -> tuple[Array, Array]:
        floats = np.abs(np.asarray(values, dtype=object).astype(self.machine_type))
        largest = np.maximum.reduce(floats, axis, keepdims=True, initial=0.0)
        if not ((largest > 1e-300) & (largest < 1e300)).all():  # float64 cannot tell the exponents
            return super().split(values, axis)
        exponents = np.frexp(largest)[1].astype(np.int64)
        return self.ldexp(values, -exponents), exponents.squeeze(axis)

    def _magnitude(self, values: Array) -> Array:
        return elementwise(lambda value: arb(abs(value)).mid(), values)

    def _exponent(self, value: arb) -> int:
        mantissa, exponent = value.man_exp()
        return int(exponent + mantissa.bit_length()) if mantissa else 0

    def _power_of_two(self, exponent: int) -> arb:
        return arb((1, exponent))


def _reduced_ball(value: arb) -> tuple[Any, ...]:
    """flint's constructor may round the radius up by a part in 10⁹; the midpoint comes back bit for bit."""
    if not value.is_finite():
        return arb, (float(value.mid()), float(value.rad()))
    return arb, tuple(tuple(map(int, part.man_exp())) for part in (value.mid(), value.rad()))


def _reduced_matrix(matrix: Any) -> tuple[Any, ...]:
    return type(matrix), (matrix.nrows(), matrix.ncols(), matrix.entries())


# flint's balls and matrices do not pickle by themselves, so nothing that held them could be copied or sent.
copyreg.pickle(arb, _reduced_ball)
copyreg.pickle(acb, lambda value: (acb, (value.real, value.imag)))
for _kind in (arb_mat, acb_mat, fmpq_mat):
    copyreg.pickle(_kind, _reduced_matrix)
