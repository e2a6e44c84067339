"""N-digit arrays in fixed point, which stay in limbs from one operation to the next and multiply on BLAS.

Converting an entry to or from flint costs as much as twenty of flint's multiplications, and a product in limbs is
about ten times faster than flint's. So limbs pay where intermediate results are never converted.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from flint import arb

from exacttensor.arithmetic.conversion import exact_value
from exacttensor.arithmetic.interface import Array, elementwise
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous import limb_kernels as kernels
from exacttensor.arithmetic.rigorous.limb_kernels import BASE, WIDTH
from exacttensor.arithmetic.rigorous.limbs import distinct_objects


@dataclass(frozen=True, eq=False)
class LimbArray:
    """2^exponent times `limbs`, which are below about 1, with the operations of an array.

    Each result is right to a few units, so it is accurate beside the largest entries of its operands, and has as
    many limbs as the left one. numpy converts it to an array of `arb` where it needs one.
    """

    limbs: Array
    exponent: int
    source: Callable[[], Array] | None = None
    """Returns the entries that were converted, if any, since small ones have lost digits in the limbs."""

    dtype: ClassVar[Any] = np.dtype(object)
    __array_ufunc__ = None  # makes `ndarray * LimbArray` reach __rmul__

    @staticmethod
    def of(values: Any, count: int) -> "LimbArray":
        """Return floats, or the midpoints of balls, in `count` limbs. Only a zero becomes zero."""
        if isinstance(values, LimbArray):
            return values if len(values.limbs) == count else values.resized(count)
        values = np.asarray(values)
        flat, source = values.ravel(), lambda: values
        if values.dtype == object:
            numbers, places = distinct_objects(flat)  # few, in a banded matrix or a sum of tensors
            exponent = _exponent(numbers)
            limbs = kernels.of_midpoints(numbers, count, -exponent)
            limbs = _sticky(limbs, numbers).take(places, 1)
        else:
            exponent, source = math.frexp(np.abs(flat).max())[1], cache(lambda: elementwise(arb, values))
            limbs = _sticky(kernels.of_floats(flat, count, -exponent), flat)
        return LimbArray(limbs.reshape(count, *values.shape), exponent, source)

    @staticmethod
    def of_mpf(values: Array, count: int, source: Callable[[], Array]) -> "LimbArray":
        """Return `of` for mpmath's finite numbers, without going through flint."""
        raws = [value._mpf_ for value in values.ravel().tolist()]
        exponent = max([power + length for _, _, power, length in raws if length], default=0)
        unit = exponent - WIDTH * (count | 1)
        units = [
            int(whole << power - unit if power > unit else whole >> unit - power) * (1 - 2 * sign)
            if whole
            else 0
            for sign, whole, power, _ in raws
        ]
        limbs = _sticky(kernels.of_integers(units, count | 1)[:count], values.ravel())
        is_exact = min([raw[2] for raw in raws if raw[1]], default=exponent) >= exponent - WIDTH * count
        return LimbArray(limbs.reshape(count, *values.shape), exponent, None if is_exact else source)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.limbs.shape[1:]

    @property
    def ndim(self) -> int:
        return self.limbs.ndim - 1

    @property
    def size(self) -> int:
        return self.limbs.size // len(self.limbs)

    @property
    def T(self) -> "LimbArray":
        return self.transpose(*reversed(range(self.ndim)))

    def __len__(self) -> int:
        return self.limbs.shape[1]

    def _moved(self, limbs: Array, move: Callable[[Array], Array]) -> "LimbArray":
        source = self.source
        return LimbArray(limbs, self.exponent, None if source is None else lambda: move(source()))

    def __getitem__(self, index: Any) -> "LimbArray":
        """Index by slices and None, with numbers or with one array."""
        return self._moved(self.limbs[(slice(None), *np.index_exp[index])], lambda source: source[index])

    def reshape(self, *shape: Any) -> "LimbArray":
        lengths = shape[0] if isinstance(shape[0], tuple | list) else shape
        return self._moved(
            self.limbs.reshape(len(self.limbs), *lengths), lambda source: source.reshape(lengths)
        )

    def transpose(self, *axes: Any) -> "LimbArray":
        order = axes[0] if isinstance(axes[0], tuple) else axes
        limbs = self.limbs.transpose(0, *[axis + (axis >= 0) for axis in order])
        return self._moved(limbs, lambda source: source.transpose(order))

    def swapaxes(self, first: int, second: int) -> "LimbArray":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(*axes)

    def take(self, indices: Array, axis: int) -> "LimbArray":
        return self._moved(
            self.limbs.take(indices, axis % self.ndim + 1), lambda source: source.take(indices, axis)
        )

    def diagonal(self, offset: int, first: int, second: int) -> "LimbArray":
        return LimbArray(self.limbs.diagonal(offset, first + 1, second + 1), self.exponent)

    def resized(self, count: int) -> "LimbArray":
        """Return the array in `count` limbs: rounded, or with zeros added."""
        if count <= len(self.limbs):
            return LimbArray(self.limbs[:count], self.exponent)
        padding = np.zeros((count - len(self.limbs), *self.shape))
        return LimbArray(np.concatenate([self.limbs, padding]), self.exponent)

    def normalised(self) -> "LimbArray":
        """Return the array with its largest entry in the first limb. That of a slice may lie far lower."""
        return _normalised(self.limbs, self.exponent)

    def rounded(self, bits: int, count: int) -> "LimbArray":
        """Return the array in `count` limbs, cut `bits` bits below its largest entry: a mantissa of that length."""
        top = math.frexp(np.abs(self.mantissas).max())[1]
        limbs, (place, rest) = _sum([self], self.exponent + top, count), divmod(bits, WIDTH)
        limbs[place] = np.rint(limbs[place] / 2 ** (WIDTH - rest)) * 2 ** (WIDTH - rest)
        limbs[place + 1 :] = 0
        return LimbArray(limbs, self.exponent + top, cache(LimbArray(limbs, self.exponent + top).__array__))

    @cached_property
    def mantissas(self) -> Array:
        """The entries over 2^exponent, each to float64's accuracy."""
        return np.einsum("k,k...->...", _places(len(self.limbs)), self.limbs)  # a transpose is not copied

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.source is not None:
            return np.array(self.source(), dtype, copy=copy)
        with precision(WIDTH * (len(self.limbs) + 2)):
            unit = arb((1, self.exponent - WIDTH * len(self.limbs)))
            entries = map(unit.__mul__, kernels.to_integers(self.limbs))
            return np.asarray(np.fromiter(entries, object, self.size).reshape(self.shape), dtype)

    def __array_function__(self, function: Any, _: Any, arguments: Sequence[Any], options: Any) -> Any:
        """Join and rearrange limb by limb. numpy's other functions get arrays of `arb`."""
        if function in (np.concatenate, np.stack):
            parts = [LimbArray.of(part, len(self.limbs)) for part in arguments[0] if part.size]
            exponent, count = _common_exponent(parts), len(self.limbs)
            aligned = zip(*(_sum([part], exponent, count) for part in parts), strict=True)
            return LimbArray(
                np.array([function(row, *arguments[1:], **options) for row in aligned]), exponent
            )
        if function is np.moveaxis:
            limbs = np.array([function(limb, *arguments[1:], **options) for limb in self.limbs])
            return LimbArray(limbs, self.exponent)
        return function(*(np.asarray(one) if type(one) is LimbArray else one for one in arguments), **options)

    def __neg__(self) -> "LimbArray":
        return LimbArray(-self.limbs, self.exponent)

    def __add__(self, other: Any) -> "LimbArray":
        terms = _with_equal_axes(self, LimbArray.of(other, len(self.limbs)))
        exponent = _common_exponent(terms)
        return _normalised(_sum(terms, exponent, len(self.limbs)), exponent)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "LimbArray":
        return self + -LimbArray.of(other, len(self.limbs))

    def __rsub__(self, other: Any) -> "LimbArray":
        return -self + other

    def __mul__(self, other: Any) -> "LimbArray":
        left, right = _with_equal_axes(self, LimbArray.of(other, len(self.limbs)))
        return (left[..., None, None] @ right[..., None, None])[..., 0, 0]

    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> "LimbArray":
        return self.times(other, len(self.limbs))

    def __rmatmul__(self, other: Any) -> "LimbArray":
        return LimbArray.of(other, len(self.limbs)) @ self

    def times(self, other: Any, count: int) -> "LimbArray":
        """Return the product of matrices, or of stacks of them, in `count` limbs."""
        right = other if type(other) is LimbArray else LimbArray.of(other, count)
        if right.ndim == 2 < self.ndim:
            return self.reshape(-1, len(right)).times(right, count).reshape(*self.shape[:-1], -1)
        factors = (_significant(one.limbs[:count]) for one in _with_equal_axes(self, right))
        product = kernels.matmul(next(factors), next(factors), count, (2 * BASE, 2 * BASE))[0]
        return _normalised(product, self.exponent + right.exponent)

    def rows_levelled(self) -> tuple["LimbArray", Array]:
        """Return a matrix whose rows are each about as large as the largest, and the exponents (n, 1) taken out."""
        largest = np.abs(self.mantissas).max(axis=1, keepdims=True)
        if self.source is not None or largest.min() > largest.max() / 16:
            return self, np.zeros(largest.shape, np.int64)
        shifts = np.clip(np.frexp(largest.max())[1] - np.frexp(largest)[1], 0, WIDTH).astype(np.int64)
        return LimbArray(kernels.carry(self.limbs * 2.0**shifts), self.exponent), -shifts


@cache
def _places(count: int) -> Array:
    return np.ldexp(1.0, -WIDTH * np.arange(1, count + 1).clip(max=1000 // WIDTH))


def _exponent(balls: Array) -> int:
    """Return the least power of two that is not below any midpoint's size."""
    largest = np.abs(balls.astype(float)).max()
    if 0 < largest < math.inf:
        return math.frexp(largest)[1]
    pairs = map(exact_value, balls.tolist())
    return max((power + whole.bit_length() for whole, power in pairs if whole), default=0)


def _sticky(limbs: Array, values: Array) -> Array:
    """Return the limbs (count, n) of a vector, with one unit for each nonzero entry that fell below the last."""
    lost = np.flatnonzero(~limbs.any(axis=0))
    limbs[-1, lost] = values[lost] != 0
    return limbs


def _with_equal_axes(left: LimbArray, right: LimbArray) -> tuple[LimbArray, LimbArray]:
    axes = right.ndim - left.ndim
    return (left, right) if not axes else (left[(None,) * axes], right[(None,) * -axes])


def _significant(limbs: Array) -> Array:
    """Return the limbs without the last ones that are zero, as most of those of a float are."""
    count = len(limbs)
    while count > 1 and not (limbs.item(limbs.size // len(limbs) * count - 1) or limbs[count - 1].any()):
        count -= 1
    return limbs[:count]


def _common_exponent(arrays: Sequence[LimbArray]) -> int:
    """Return the largest exponent, among arrays that are not zero."""
    return max((one.exponent for one in arrays if one.limbs[0].any() or one.limbs.any()), default=0)


def _sum(terms: Sequence[LimbArray], exponent: int, count: int) -> Array:
    """Return `count` limbs of a sum over 2^exponent. No term may be far above that power."""
    total = np.zeros((count + 2, *np.broadcast_shapes(*(term.shape for term in terms))))
    for term in terms:
        places, bits = divmod(term.exponent - exponent, WIDTH)
        start = min(max(1 - places, 0), len(total))
        limbs = term.limbs[max(places - 1, 0) :][: len(total) - start]
        total[start : start + len(limbs)] += limbs * 2.0**bits
    kernels.carry(total)
    total[1] += total[0] * BASE
    return total[1:-1]


def _normalised(limbs: Array, exponent: int) -> LimbArray:
    """Return limbs times 2^exponent as an array whose largest entry is between 1/8 and 2."""
    array = LimbArray(limbs, exponent)
    largest = np.abs(limbs[0]).max() / BASE or np.abs(array.mantissas).max()
    top = math.frexp(largest)[1]
    if -2 <= top <= 1:
        return array
    return LimbArray(_sum([array], exponent + top, len(limbs)), exponent + top)
