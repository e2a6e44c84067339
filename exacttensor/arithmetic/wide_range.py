"""Float64 contractions that neither overflow nor underflow.

A contraction first runs on plain arrays, with one exponent per message. That loses a channel that
falls 2⁻¹⁰⁷⁴ below its neighbour and matters later, as in a sum of two long products. `guarded`
notices the danger and repeats the contraction with one exponent per entry.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import frexp, inf
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array

Result = TypeVar("Result")

THREADED = 2**12
"""Past this many entries in a factor or a product, BLAS may use threads, whose floating-point flags are lost."""
_BAND = 400
"""Entries within this many binary orders multiply safely as plain floats."""
REACH = 960
"""Within this many binary orders of 1, a float and its rounding error are both normal numbers."""
_PROBE = np.array(1e-217)
"""Times this, a number underflows if it is below 2⁻³⁰⁰."""
_NEGLIGIBLE = 2.0**-100
_ZERO = -(2**60)
"""The exponent of zero: below every other, and safe to add to itself."""
_size = attrgetter("size")


@np.errstate(over="raise", under="raise", invalid="raise")
def _alert(sweep: Callable[[bool], Result]) -> Result:
    return sweep(False)


def guarded(sweep: Callable[[bool], Result], arithmetic: Arithmetic) -> Result:
    """Return `sweep(False)`, or the careful `sweep(True)` if that came near the ends of float64's range."""
    if arithmetic is not FLOAT64:
        with arithmetic.context():
            return sweep(False)
    try:
        return _alert(sweep)
    except FloatingPointError:
        with np.errstate(under="ignore"):
            return sweep(True)


def lifted(array: Array, wide: bool) -> Any:
    """Return an array as it is for a sweep's first pass, and as a `WideArray` for its second."""
    return WideArray.of(array) if wide else array


def checked(result: Any, *operands: Any) -> Any:
    """Return a `result` of products of `operands`, raising for `guarded` what BLAS's threads may have hidden.

    An overflow shows in the result. So does an underflow that matters, as an entry at or near zero.
    """
    if (
        type(result) is np.ndarray
        and not result.dtype.hasobject
        and max(map(_size, (result, *operands))) > THREADED
    ):
        sizes = np.abs(result)
        if not sizes.item(sizes.argmax()) < inf:
            raise FloatingPointError
        if sizes.item(sizes.argmin()) < 2.0**-REACH:
            for operand in operands:
                np.multiply(operand, _PROBE)
    return result


def rescaled(message: Array, arithmetic: Arithmetic, *, guard: bool = False) -> tuple[Array, int]:
    """Return `(scaled, exponent)` with `message = 2^exponent × scaled` and `scaled` of moderate size.

    Only float64 has a bounded exponent, so other arithmetics pass unchanged. With `guard`, entries
    of very different sizes raise for `guarded`, before later products can lose the small ones.
    """
    if arithmetic is not FLOAT64:
        return message, 0
    sizes = np.abs(message)
    largest = sizes.item(sizes.argmax())  # a third of the time of `max` on a small array
    exponent = frexp(largest)[1]
    if -16 < exponent < 16:
        exponent = 0
    else:
        message = np.ldexp(message, -exponent)
    if guard:
        if not largest < inf:
            raise FloatingPointError
        np.multiply(message, _PROBE)
    return message, exponent


def rescaled_factor(factor: Array, core: Array, arithmetic: Arithmetic, guard: bool) -> tuple[Array, int]:
    """Return `rescaled` of a factor, made from `core`, whose columns are channels in an orthonormal basis.

    Each column is known only to rounding error of its length. Entries far below that, which dependent
    channels breed from core to core, are dropped instead of raising the alarm.
    """
    try:
        scaled, exponent = rescaled(factor, arithmetic, guard=guard)
    except FloatingPointError:
        sizes = np.abs(factor)
        factor = np.where(sizes < sizes.max(axis=0) * _NEGLIGIBLE, 0, factor)
        scaled, exponent = rescaled(factor, arithmetic, guard=guard)
    # A channel that one of BLAS's threads lost is zero in every row, unless all channels are tiny.
    if core.size > THREADED and (exponent < -_BAND or 0 in factor[0].tolist()):
        checked(factor[0], core)
    return scaled, exponent


def shifted(array: Array, exponents: Any) -> Array:
    """Return `2^exponents × array` in float64, for exponents of any size."""
    if isinstance(exponents, int):
        return np.ldexp(array, min(max(exponents, -4096), 4096))
    return np.ldexp(array, np.minimum(np.maximum(exponents, -4096), 4096).astype(np.int32))


@dataclass(frozen=True)
class WideArray:
    """A float64 array with one exponent per entry, and the few operations that contractions use."""

    mantissas: Array
    exponents: Array

    __array_ufunc__ = None  # makes `ndarray @ WideArray` reach __rmatmul__

    @classmethod
    def of(cls, values: Any, exponents: Any = 0) -> Any:
        """Return `2^exponents × values`, typed as the array that it stands in for."""
        if isinstance(values, cls):
            return values
        mantissas, own = np.frexp(values)
        return cls(mantissas, np.where(mantissas == 0, _ZERO, own.astype(np.int64) + exponents))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissas.shape

    @property
    def T(self) -> "WideArray":
        return WideArray(self.mantissas.T, self.exponents.T)

    def reshape(self, *shape: Any) -> "WideArray":
        return WideArray(self.mantissas.reshape(*shape), self.exponents.reshape(*shape))

    def transpose(self, *axes: int) -> "WideArray":
        return WideArray(self.mantissas.transpose(*axes), self.exponents.transpose(*axes))

    def take(self, indices: Array, axis: int) -> "WideArray":
        return WideArray(self.mantissas.take(indices, axis), self.exponents.take(indices, axis))

    def narrowed(self, leaf: bool) -> tuple[Array, int] | None:
        """Return a core as plain values and one exponent, 0 if that will do; None if its range is too wide.

        In a leaf, an entry may underflow beside the largest of its column. Elsewhere any entry may matter.
        """
        sizes = self.exponents.max(axis=0) if leaf else self.exponents
        sizes = sizes[sizes != _ZERO]
        least, greatest = (int(sizes.min()), int(sizes.max())) if sizes.size else (0, 0)
        shift = 0 if least >= -REACH and greatest <= REACH else min(greatest, least + REACH)
        return (shifted(self.mantissas, self.exponents - shift), shift) if greatest - shift <= REACH else None

    def split(self, axis: int | None = None) -> tuple[Array, Array]:
        """Return plain values, and the exponents (axis kept) that entries along `axis` now share."""
        shared = self.exponents.max(axis=axis, keepdims=True)
        return shifted(self.mantissas, self.exponents - shared), np.where(shared == _ZERO, 0, shared)

    def parts(self) -> tuple[Array, Array]:
        """Return the mantissas and their exponents, which are 0 at a zero."""
        return self.mantissas, np.where(self.mantissas == 0, 0, self.exponents)

    def __add__(self, other: "WideArray") -> "WideArray":
        shared = np.maximum(self.exponents, other.exponents)
        left, right = (shifted(term.mantissas, term.exponents - shared) for term in (self, other))
        return WideArray.of(left + right, shared)

    def __mul__(self, other: Any) -> "WideArray":
        other = WideArray.of(other)
        return WideArray.of(self.mantissas * other.mantissas, self.exponents + other.exponents)

    def __matmul__(self, other: Any) -> "WideArray":
        right_bands = list(WideArray.of(other)._bands(-2))
        first, *rest = (
            WideArray.of(left @ right, rows + columns)
            for left, rows in self._bands(-1)
            for right, columns in right_bands
        )
        return sum(rest, first)

    def __rmatmul__(self, other: Array) -> "WideArray":
        return WideArray.of(other) @ self

    def _bands(self, axis: int) -> Iterator[tuple[Array, Array]]:
        """Yield plain arrays with exponents shared along `axis`, whose sum is this array."""
        left = self.exponents
        while True:
            shared = left.max(axis=axis, keepdims=True)
            below = left - shared
            taken = below > -_BAND
            yield shifted(self.mantissas * (taken & (left != _ZERO)), below), shared
            if taken.all():
                return
            left = np.where(taken, _ZERO, left)
            if left.max() == _ZERO:
                return
