"""N-digit arrays that stay in limbs through a chain of products, which then run on BLAS.

Converting an entry costs as much as twenty of flint's multiplications, and a product in limbs is about ten times
faster than flint's. So limbs pay only where intermediate results are never converted, and fixed operands once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar
from weakref import finalize

import numpy as np
from flint import arb, arb_mat

from exacttensor.arithmetic.interface import Array, elementwise
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.limbs import WIDTH, Limbs

MOST_BITS = 600
"""Beyond this, the quadratic number of products outweighs BLAS."""

_SPARE_BITS = 12
"""At least this many lie below the last bit asked for, so that entries may differ in size."""

_TOLERATED_BITS = 8
"""Of the 16 guard bits of the arithmetic, a product may use so many."""

_RANGE = 2.0**300
"""Within this factor of 1, all limbs of an array's largest entry are normal floats."""

_JOINED = 16
"""So many entries leave flint as one integer. It is even, so that they fill whole bytes."""

_converted: dict[int, dict[Any, tuple[Array, "LimbArray | None"]]] = {}
"""By the id of a living array: for each view that was converted, a copy of it and its limbs."""


@dataclass(frozen=True, eq=False)
class LimbArray:
    """2^exponent times fixed-point `limbs`, with the array operations that contractions use.

    With `bits`, a product is accurate in each entry beside that entry's own terms, as flint's is. Without, it is
    accurate beside the largest entries of its operands. numpy converts it to an array of `arb` where it needs one.
    """

    limbs: Array
    exponent: int
    bits: int | None
    source: Array | None = None
    """The entries that were converted, if any, since small ones have lost digits in the limbs."""

    dtype: ClassVar[Any] = np.dtype(object)

    @staticmethod
    def of(values: Array, bits: int, entrywise: bool = True) -> "LimbArray | None":
        """Return the midpoints of an array to `bits` bits or more, or None if limbs cannot hold them."""
        if bits > MOST_BITS:
            return None
        return _remembered(values, -(-(bits + _SPARE_BITS) // WIDTH), bits if entrywise else None)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.limbs.shape[1:]

    @property
    def ndim(self) -> int:
        return self.limbs.ndim - 1

    @property
    def size(self) -> int:
        return self.limbs[0].size

    @property
    def T(self) -> "LimbArray":
        return self.transpose(*reversed(range(self.ndim)))

    def __len__(self) -> int:
        return self.limbs.shape[1]

    def _moved(self, limbs: Array, move: Callable[[Array], Array]) -> "LimbArray":
        return LimbArray(limbs, self.exponent, self.bits, None if self.source is None else move(self.source))

    def __getitem__(self, index: Any) -> "LimbArray":
        """Index by numbers, slices and None."""
        return self._moved(self.limbs[(slice(None), *np.index_exp[index])], lambda source: source[index])

    def reshape(self, *shape: Any) -> "LimbArray":
        lengths = shape[0] if isinstance(shape[0], tuple) else shape
        return self._moved(
            self.limbs.reshape(len(self.limbs), *lengths), lambda source: source.reshape(lengths)
        )

    def transpose(self, *axes: int) -> "LimbArray":
        limbs = self.limbs.transpose(0, *(axis % self.ndim + 1 for axis in axes))
        return self._moved(limbs, lambda source: source.transpose(axes))

    def swapaxes(self, first: int, second: int) -> "LimbArray":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(*axes)

    def take(self, indices: Array, axis: int) -> "LimbArray":
        return self._moved(self.limbs.take(indices, axis + 1), lambda source: source.take(indices, axis))

    def _sizes(self) -> Array:
        """Return the absolute values over 2^exponent, to two limbs."""
        return np.abs(self.limbs[0] + self.limbs[1] * 2.0**-WIDTH) * 2.0**-WIDTH

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.source is not None:
            return np.array(self.source, dtype)
        with precision(WIDTH * (len(self.limbs) + 2)):
            total = elementwise(arb, self.limbs[0])
            for k in range(1, len(self.limbs), 2):  # two limbs make one float
                pair = sum(
                    np.ldexp(limb, -WIDTH * place) for place, limb in enumerate(self.limbs[k : k + 2], k)
                )
                total = total + pair
            return np.asarray(total * arb((1, self.exponent - WIDTH)), dtype)

    def rows_levelled(self) -> tuple["LimbArray", Array]:
        """Return a matrix whose rows are each about as large as the largest, and the exponents (n, 1) taken out."""
        largest = self._sizes().max(axis=1, keepdims=True)
        if self.source is not None or largest.min() > largest.max() / 16:
            return self, np.zeros(largest.shape, np.int64)
        shifts = np.clip(np.frexp(largest.max())[1] - np.frexp(largest)[1], 0, WIDTH).astype(np.int64)
        return replace(self, limbs=_carried(self.limbs, shifts)), -shifts

    def __add__(self, other: Any) -> Any:
        if self.bits is not None or not isinstance(other, LimbArray):
            return np.asarray(self) + np.asarray(other)
        exponent = max(self.exponent, other.exponent) + 1
        left, right = (_shifted(term.limbs, term.exponent - exponent) for term in (self, other))
        return LimbArray(_carried(left + right), exponent, None)

    def __mul__(self, other: Any) -> Array:
        return np.asarray(self) * np.asarray(other)


def limb_product(left: Any, right: Any, otherwise: Callable[[Array, Array], Array]) -> Any:
    """Return the product of matrices or stacks, one or both in limbs; `otherwise` is that of plain arrays."""
    given = left if isinstance(left, LimbArray) else right
    a, b = (
        one if isinstance(one, LimbArray) else _remembered(one, len(given.limbs), given.bits)
        for one in (left, right)
    )
    if a is None or b is None or min(a.ndim, b.ndim) < 2 or not (given.bits is None or _is_level(a, b)):
        return otherwise(np.asarray(left), np.asarray(right))
    if b.ndim == 2 < a.ndim:
        return limb_product(a.reshape(-1, a.shape[-1]), b, otherwise).reshape((*a.shape[:-1], -1))
    axes = max(a.ndim, b.ndim)
    first, second = (Limbs(one[(None,) * (axes - one.ndim)].limbs) for one in (a, b))
    product = LimbArray((first @ second).limbs, a.exponent + b.exponent, given.bits)
    top = math.frexp(product._sizes().max())[1]
    if -2 <= top <= 2:
        return product
    return replace(product, limbs=_shifted(product.limbs, -top), exponent=product.exponent + top)


def _is_level(left: LimbArray, right: LimbArray) -> bool:
    """Say whether the terms of each entry of a product, unless all vanish, are large beside its rounding error."""
    assert left.bits is not None
    least = 2.0 ** (left.bits - _TOLERATED_BITS - WIDTH * len(left.limbs)) * math.sqrt(left.shape[-1])
    is_small = left._sizes() @ right._sizes() < least
    if not is_small.any():
        return True
    return not (left.limbs.any(axis=0).astype(float) @ right.limbs.any(axis=0).astype(float))[is_small].any()


def _carried(limbs: Array, shifts: Any = 0) -> Array:
    """Return limbs times 2^shifts, for shifts from 0 to `WIDTH`, with each but the first back within its width."""
    return Limbs(limbs).midpoints_scaled(shifts).limbs


def _shifted(limbs: Array, shift: int) -> Array:
    """Return limbs times 2^shift. What falls below the last is dropped; nothing may rise far above the first."""
    places, rest = divmod(shift, WIDTH)
    if places >= 0:
        for step in (rest, *[WIDTH] * places):
            limbs = _carried(limbs, step)
        return limbs
    padded = np.concatenate([np.zeros((min(-places, len(limbs) + 1), *limbs.shape[1:])), limbs])
    return _carried(padded[: len(limbs) + 1], rest)[:-1]


def _remembered(values: Array, count: int, bits: int | None) -> LimbArray | None:
    """Return `_in_limbs`, once for as long as an array lives and holds the same objects."""
    owner = values.base if isinstance(values.base, np.ndarray) else values
    if id(owner) not in _converted:
        _converted[id(owner)] = {}
        finalize(owner, _converted.pop, id(owner), None)
    known, key = _converted[id(owner)], (values.ctypes.data, values.shape, values.strides, count, bits)
    if key not in known or known[key][0].tobytes() != values.tobytes():  # the bytes are addresses
        known[key] = (copy := values.copy()), _in_limbs(copy, count, bits)
    return known[key][1]


def _in_limbs(values: Array, count: int, bits: int | None) -> LimbArray | None:
    """Return an array in `count` limbs, or None if they cannot hold it."""
    floats = values.astype(float)
    largest = np.abs(floats).max(initial=0.0)
    if not 1 / _RANGE < largest < _RANGE:
        return None
    exponent, limbs = math.frexp(largest)[1], np.zeros((count, values.size))
    places = slice(None) if floats.all() else np.flatnonzero(floats)
    if bits is not None and (
        np.abs(floats.ravel()[places]).min() < largest * 2.0 ** (WIDTH - WIDTH * count)
        or any(entry != 0 for entry in values.ravel()[floats.ravel() == 0].tolist())
    ):
        return None  # an entry would be taken for zero
    limbs[:, places] = _digits(values.ravel()[places], count, exponent)
    return LimbArray(limbs.reshape(count, *values.shape), exponent, bits, values)


def _digits(values: Array, count: int, exponent: int) -> Array:
    """Return the (count, n) limbs of a vector whose entries are at most 2^exponent in size.

    Adding a bias cuts each entry off at the last limb and makes its digits positive. A product with powers of two
    then joins many entries into one integer, since a long integer leaves flint almost as quickly as a short one.
    """
    slot, half = WIDTH * (count + 1), 2 ** (WIDTH - 1)
    offsets = [half + half // 2, *[half] * count]  # the first digit keeps every sum at `slot` bits
    bias = sum(offset << WIDTH * place for place, offset in enumerate(reversed(offsets)))
    unit, rows = exponent - WIDTH * count, -(-len(values) // _JOINED)
    with precision(slot):
        biased = (values + arb((2 * bias + 1, unit - 1))).tolist()  # with half a unit, to round to nearest
    matrix = arb_mat(rows, _JOINED, biased + [0] * (rows * _JOINED - len(values))).mid()
    with precision(slot * _JOINED):
        joined = (matrix * _powers(slot) * arb((1, -unit))).entries()
    data = b"".join(int(number.unique_fmpz()).to_bytes(slot * _JOINED // 8) for number in joined)
    pairs, digits = np.frombuffer(data, np.uint8).reshape(-1, 5), np.empty(len(data) * 8 // WIDTH)
    digits[0::2] = pairs[:, :4].view(">u4")[:, 0] >> 12  # five bytes hold two digits of 20 bits
    digits[1::2] = pairs[:, 1:].view(">u4")[:, 0] & (2**WIDTH - 1)
    limbs = np.subtract(digits.reshape(-1, count + 1)[: len(values)].T, np.array(offsets)[:, None], order="C")
    limbs[1] += limbs[0] * 2.0**WIDTH
    return limbs[1:]


@cache
def _powers(slot: int) -> arb_mat:
    """Return the column of falling powers of 2^slot that ends with 1."""
    return arb_mat([[arb((1, slot * place))] for place in reversed(range(_JOINED))])
