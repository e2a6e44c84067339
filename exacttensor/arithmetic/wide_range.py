"""Contractions that neither overflow nor underflow in float64, real or complex.

An algorithm is written once, against a `Scaling`, and `in_range` runs it. The first run is on plain arrays with
one exponent for each message. That would lose a channel that falls 2⁻¹⁰⁷⁴ below its neighbour and matters later,
as in a sum of two long products, so each result is checked. If one fails, the second run gives every entry its own
exponent. The checks read values only: floating-point flags do not survive BLAS on every platform.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import frexp, inf
from typing import Any, TypeVar

import numpy as np

from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.interface import Arithmetic, Array

Result = TypeVar("Result")

REACH = 960
"""Within this many binary orders of 1, a float and its rounding error are both normal numbers."""
_BAND = 300
"""Entries within this many binary orders of each other multiply safely as plain floats."""
_FLOOR = 2.0**-_BAND
_MODERATE = 2.0**64
"""A message whose largest entry is within this factor of 1 is not rescaled."""
_ZERO = -(2**60)
"""The exponent of zero: below every other, and safe to add to itself."""


class _OutOfRange(ArithmeticError):
    """The first run may have lost a number."""


def has_range(arithmetic: Arithmetic) -> bool:
    """Say whether an arithmetic's exponents are bounded, as those of machine numbers are."""
    return arithmetic.dtype is not object


def shifted(array: Array, exponents: Any) -> Array:
    """Return `2^exponents × array` in machine numbers, for exponents of any size."""
    if isinstance(exponents, int):
        exponents = min(max(exponents, -4096), 4096)
    else:
        exponents = np.minimum(np.maximum(exponents, -4096), 4096).astype(np.int32)
    if not np.iscomplexobj(array):
        return np.ldexp(array, exponents)
    result = np.array(np.ldexp(array.real, exponents), complex)
    result.imag = np.ldexp(array.imag, exponents)
    return result


class Scaling:
    """How a contraction keeps its numbers in range. This one serves arithmetics that have no bounded range.

    `operands` are the arrays of whose entries a result is a sum of products; any but arrays are passed over.
    """

    def lift(self, array: Array) -> Any:
        """Return an input in the form in which this run multiplies it."""
        return array

    def bounded(self, array: Array) -> Any:
        """Return `lift` of an array that multiplies an unchecked product, so must not be huge or tiny."""
        return self.lift(array)

    def check_product(self, *operands: Any) -> None:
        """Make sure that no product of one entry of each operand leaves the range."""

    def checked(self, result: Any, *operands: Any) -> Any:
        """Return a result, having made sure that no overflow or underflow has harmed it."""
        return result

    def rescaled(self, message: Any, *operands: Any, axis: int | None = None) -> tuple[Any, Any]:
        """Return `checked` of a message over a power of two, and that power: one, or one along `axis`."""
        return message, 0

    def rescaled_columns(self, factor: Any, *operands: Any) -> tuple[Any, int]:
        """Return `rescaled` of a matrix whose columns are known only to rounding error of their lengths."""
        return self.rescaled(factor)

    def shifted(self, array: Any, exponents: Any) -> Any:
        """Return `2^exponents × array`, for machine numbers."""
        return shifted(array, exponents) if np.any(exponents) else array

    def split(self, array: Any, axis: int | None = None) -> tuple[Array, Any]:
        """Return a result as a plain array, and the exponents (axis kept) shared along `axis`, or one for all."""
        return array, 0

    def parts(self, array: Any) -> tuple[Array, Any]:
        """Return a result as mantissas, and one exponent or an array of them."""
        return array, 0


class Rescaling(Scaling):
    """Machine numbers with one exponent a message and no checks: enough for isometries."""

    def rescaled(self, message: Any, *operands: Any, axis: int | None = None) -> tuple[Any, Any]:
        exponent = frexp(np.abs(message).max())[1]
        return (message, 0) if abs(exponent) < 16 else (shifted(message, -exponent), exponent)


class _Checked(Scaling):
    """The first run. An overflow shows in a result; so does an underflow that matters, as an entry near zero."""

    def bounded(self, array: Array) -> Array:
        if not 2.0**-REACH < np.vdot(array, array).real < inf:
            raise _OutOfRange
        return array

    def check_product(self, *operands: Any) -> None:
        lowest = highest = 0
        for operand in operands:
            if type(operand) is np.ndarray and operand.size:
                least, largest = _extremes(sizes := np.abs(operand))
                lowest += min(frexp(least or _least_nonzero(sizes))[1], 0)
                highest += max(frexp(largest)[1], 0)
        if lowest < -REACH or highest > REACH:
            raise _OutOfRange

    def checked(self, result: Any, *operands: Any) -> Any:
        if result.size and _extremes(np.abs(result))[0] < _FLOOR:
            self.check_product(*operands)
        return result

    def rescaled(self, message: Any, *operands: Any, axis: int | None = None) -> tuple[Any, Any]:
        least, largest = _extremes(sizes := np.abs(message))
        if least < _FLOOR:
            self.check_product(*operands)
            least = least or _least_nonzero(sizes)
        if largest < _MODERATE and least * _MODERATE**3 > 1:
            return message, 0
        tops = largest if axis is None else sizes.max(axis, keepdims=True)
        if least < largest * _FLOOR and ((sizes < tops * _FLOOR) & (sizes > 0)).any():
            raise _OutOfRange
        exponents = frexp(largest)[1] if axis is None else np.frexp(tops)[1].astype(np.int64)
        return shifted(message, -exponents), exponents

    def rescaled_columns(self, factor: Any, *operands: Any) -> tuple[Any, int]:
        squares = np.vecdot(factor.T, factor.T).real.tolist()
        if sum(squares) < _MODERATE**2 and min(squares) > _FLOOR:  # the usual case, found in one pass
            return factor, 0
        exponent = self.rescaled(np.abs(factor).max(axis=0), *operands)[1]
        return shifted(factor, -exponent) if exponent else factor, exponent

    def shifted(self, array: Any, exponents: Any) -> Any:
        if isinstance(exponents, int) and not exponents:
            return array
        self.check_product(array, np.ldexp(1.0, np.clip(np.atleast_1d(exponents), -1022, 1023)))
        if np.abs(exponents).max() > REACH:
            raise _OutOfRange
        return shifted(array, exponents)


def _extremes(sizes: Array) -> tuple[float, float]:
    """Return the least and the largest of some absolute values, which must be finite."""
    sizes = sizes.ravel("K")
    largest = sizes.item(sizes.argmax())  # a third of the time of `max` on a small array
    if not largest < inf:
        raise _OutOfRange
    return sizes.item(sizes.argmin()), largest


def _least_nonzero(sizes: Array) -> float:
    """Return the least of some absolute values apart from zeros, or 1 if that is less."""
    return _extremes(sizes + (sizes == 0))[0]


class _Wide(Scaling):
    """The second run, on `WideArray`s, which nothing takes out of range."""

    def lift(self, array: Array) -> Any:
        return WideArray.of(array)

    def shifted(self, array: Any, exponents: Any) -> Any:
        mantissas, own = WideArray.of(array).parts()
        return WideArray.of(mantissas, own + exponents)

    def split(self, array: Any, axis: int | None = None) -> tuple[Array, Any]:
        values, exponents = WideArray.of(array).split(axis)
        return values, exponents.item() if axis is None else exponents

    def parts(self, array: Any) -> tuple[Array, Any]:
        return WideArray.of(array).parts()


class _InLimbs(Scaling):
    """N digits in limbs, for a contraction whose results are only ever multiplied as matrices."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic

    def lift(self, array: Array) -> Any:
        return self.arithmetic.lifted(array)

    def rescaled(self, message: Any, *operands: Any, axis: int | None = None) -> tuple[Any, Any]:
        return message.rows_levelled() if axis == 1 and isinstance(message, LimbArray) else (message, 0)

    def parts(self, array: Any) -> tuple[Array, Any]:
        return np.asarray(array), 0


UNBOUNDED, RESCALING, WIDE, _CHECKED = Scaling(), Rescaling(), _Wide(), _Checked()


def rescaled(array: Array, arithmetic: Arithmetic) -> tuple[Array, int]:
    """Return `(scaled, exponent)` with `array = 2^exponent × scaled` and `scaled` of moderate size."""
    return (RESCALING if has_range(arithmetic) else UNBOUNDED).rescaled(array)


def in_range(
    algorithm: Callable[[Scaling], Result],
    arithmetic: Arithmetic,
    fallback: Callable[[], Result] | None = None,
    contracted: Sequence[Array] = (),
) -> Result:
    """Return what an algorithm gives with no overflow or underflow, in the context of its arithmetic.

    If the first run comes near the ends of float64's range, `fallback()` stands in for the second. An
    algorithm that only contracts some cores names them in `contracted`; if some are in limbs, its messages stay so.
    """
    if has_range(arithmetic):
        return _in_machine_range(algorithm, fallback)
    with arithmetic.context():
        return algorithm(_InLimbs(arithmetic) if LimbArray in map(type, contracted) else UNBOUNDED)


@np.errstate(all="ignore")
def _in_machine_range(
    algorithm: Callable[[Scaling], Result], fallback: Callable[[], Result] | None
) -> Result:
    try:
        return algorithm(_CHECKED)
    except _OutOfRange:
        pass  # errors of the second run are not shown as consequences of this one
    return algorithm(WIDE) if fallback is None else fallback()


@dataclass(frozen=True)
class WideArray:
    """An array of machine numbers with one exponent per entry, and the few operations that contractions use."""

    mantissas: Array
    exponents: Array

    __array_ufunc__ = None  # makes `ndarray @ WideArray` reach __rmatmul__

    @classmethod
    def of(cls, values: Any, exponents: Any = 0) -> Any:
        """Return `2^exponents × values`, typed as the array that it stands in for."""
        if isinstance(values, cls):
            return values
        if np.iscomplexobj(values):
            own = np.frexp(np.maximum(np.abs(values.real), np.abs(values.imag)))[1]
            mantissas = shifted(values, -own)
        else:
            mantissas, own = np.frexp(values)
        return cls(mantissas, np.where(mantissas == 0, _ZERO, own.astype(np.int64) + exponents))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissas.shape

    @property
    def ndim(self) -> int:
        return self.mantissas.ndim

    @property
    def size(self) -> int:
        return self.mantissas.size

    @property
    def T(self) -> "WideArray":
        return self.transpose()

    def __len__(self) -> int:
        return len(self.mantissas)

    def __getitem__(self, index: Any) -> "WideArray":
        return WideArray(self.mantissas[index], self.exponents[index])

    def reshape(self, *shape: Any) -> "WideArray":
        return WideArray(self.mantissas.reshape(*shape), self.exponents.reshape(*shape))

    def transpose(self, *axes: Any) -> "WideArray":
        return WideArray(self.mantissas.transpose(*axes), self.exponents.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> "WideArray":
        return WideArray(self.mantissas.swapaxes(first, second), self.exponents.swapaxes(first, second))

    def take(self, indices: Array, axis: int) -> "WideArray":
        return WideArray(self.mantissas.take(indices, axis), self.exponents.take(indices, axis))

    def conjugate(self) -> "WideArray":
        return WideArray(self.mantissas.conjugate(), self.exponents)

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

    __rmul__ = __mul__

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
