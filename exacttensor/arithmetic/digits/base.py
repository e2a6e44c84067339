"""What the two N-digit backends share: how their numbers reach users and files."""

from collections.abc import Sequence
from typing import Any

import mpmath
import numpy as np
from mpmath import libmp

from exacttensor.arithmetic.conversion import exact_value
from exacttensor.arithmetic.interface import Array, Floating
from exacttensor.arithmetic.object_arrays import ObjectArithmetic
from exacttensor.errors import FileFormatError

_MAX_EXPONENT = 2**60


def to_mpf(value: Any) -> Any:
    """Return a binary value as an ordinary `mpmath.mpf` that keeps all of its bits."""
    return mpmath.mp.make_mpf(libmp.from_man_exp(*exact_value(value)))


class Digits(ObjectArithmetic, Floating):
    """Binary floating-point numbers, stored as int64 words along a last axis.

    The words of m · 2^e are e, and then m in two's complement, lowest word first.
    """

    digits: int

    def _integers(self, value: Any) -> Sequence[int]:
        return exact_value(value)

    def pack(self, values: Array) -> Array:
        pairs = list(map(self._integers, values.flat))
        length = max((mantissa.bit_length() for mantissa, _ in pairs), default=0) // 64 + 1
        words = np.empty((len(pairs), 1 + length), np.int64)
        words[:, 0] = [exponent for _, exponent in pairs]
        mantissas = b"".join([mantissa.to_bytes(8 * length, "little", signed=True) for mantissa, _ in pairs])
        words[:, 1:] = np.frombuffer(mantissas, "<i8").reshape(-1, length)
        return words.reshape(*values.shape, 1 + length)

    def unpack(self, packed: Array) -> Array:
        if packed.dtype == np.int64 and packed.ndim and packed.shape[-1] > 1:
            words = packed.reshape(-1, packed.shape[-1])
            exponents, tails = words[:, 0], np.ascontiguousarray(words[:, 1:], "<i8")
            if ((exponents > -_MAX_EXPONENT) & (exponents < _MAX_EXPONENT)).all():
                rows = tails.view(f"V{8 * tails.shape[1]}").ravel().tolist()
                mantissas = [int.from_bytes(row, "little", signed=True) for row in rows]
                return self._from_pairs(mantissas, exponents).reshape(packed.shape[:-1])
        raise FileFormatError(f"stored {self.name} numbers are damaged")

    def _from_pairs(self, mantissas: list[int], exponents: Array) -> Array:
        """Return each mantissa · 2^exponent, without rounding."""
        pairs = zip(mantissas, exponents.tolist(), strict=True)
        return np.fromiter(map(self._from_integers, pairs), object, len(mantissas))
