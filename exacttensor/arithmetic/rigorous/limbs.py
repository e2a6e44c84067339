"""Fixed-point enclosures of any precision whose matrix products run on BLAS.

A number is a few integers of `WIDTH` bits, each held in a float64. Their products and sums stay below 2⁵³,
so BLAS computes them without any rounding, in whatever order it adds. Only the part of a product that is as
small as the last limb is rounded, and one radius for the whole array covers that.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import arb

from exacttensor.arithmetic.interface import Array
from exacttensor.errors import NonFiniteError

WIDTH = 20
SLACK = 1 + 2.0**-20
"""A factor that covers the rounding in a float64 sum or product of up to 2³⁰ positive numbers."""

_BASE = 2.0**WIDTH
_SHORT = 32


@dataclass(frozen=True, eq=False)
class Limbs:
    """Entries Σₖ limbs[k]·2^(−WIDTH·(k+1)), each within `radius` units of the last limb of its true value.

    `limbs` has shape (count, *shape). All but the first are at most 2^(WIDTH−1) in size. Entries are meant to
    be at most about 1: callers carry the scale.
    """

    limbs: Array
    radius: float = 0.0

    @staticmethod
    def of(values: Array, count: int, shifts: Any = 0) -> "Limbs":
        """Enclose values·2^shifts, for float64 values or balls. The scaled values must lie below 2¹⁸."""
        if values.dtype == np.float64 and count * WIDTH < 1000:  # beyond that, underflow would matter
            limbs, rest = np.empty((count, *values.shape)), np.ldexp(values, shifts)
            for limb in limbs:
                rest *= _BASE
                rest -= np.rint(rest, out=limb)
            return Limbs(limbs, 1.0)
        numbers, places = distinct_objects(values.ravel())  # few, in a banded matrix or a squared operator
        scales = np.broadcast_to(shifts, values.shape).ravel().astype(np.int64) + count * WIDTH
        if len(numbers) < len(places):
            keys, places = np.unique(scales * len(numbers) + places, return_inverse=True)
            scales, numbers = keys // len(numbers), numbers[keys % len(numbers)]
        bias = sum(1 << (WIDTH * (k + 1) - 1) for k in range(count + 1))
        length = WIDTH * (count + 1) // 8 + 1
        chunks, radii = [], defaultdict[int, arb](arb)
        for value, scale in zip(numbers.tolist(), scales.tolist(), strict=True):
            ball = value if isinstance(value, arb) else arb(value)
            mantissa, exponent = ball.mid().man_exp()
            exponent = int(exponent) + scale
            whole = int(mantissa) << exponent if exponent >= 0 else int(mantissa) >> -exponent
            chunks.append((whole + bias).to_bytes(length))
            if (spread := ball.rad()) > radii[scale]:
                radii[scale] = spread
        radius = max((float(spread * arb((1, scale))) for scale, spread in radii.items()), default=0.0)
        bits = np.unpackbits(np.frombuffer(b"".join(chunks), np.uint8)).reshape(len(chunks), 8 * length)
        grouped = bits[:, -WIDTH * (count + 1) :].reshape(len(chunks), count + 1, WIDTH)
        limbs = (grouped @ 2.0 ** np.arange(WIDTH - 1, -1, -1) - _BASE / 2).T
        limbs[1] += limbs[0] * _BASE
        return Limbs(limbs[1:].take(places, 1).reshape(count, *values.shape), (radius + 1) * SLACK)

    @staticmethod
    def normalised(matrices: Array, count: int) -> tuple["Limbs", Array]:
        """Enclose a stack of matrices of balls, each divided by 2^exponent to have row sums up to about 1."""
        row_sums = np.abs(matrices.astype(float)).sum(-1).max(-1)
        if not np.isfinite(row_sums).all():
            raise NonFiniteError("a matrix has entries that are NaN or beyond float64")
        exponents = np.frexp(0.99 * row_sums)[1].astype(np.int64)
        return Limbs.of(matrices, count, -exponents[:, None, None]), exponents

    @property
    def shape(self) -> tuple[int, ...]:
        return self.limbs.shape[1:]

    @property
    def unit(self) -> float:
        """A float that is at least the unit of the last limb."""
        return 2.0 ** -min(WIDTH * len(self.limbs), 1000)

    def rearranged(self, move: Callable[[Array], Array]) -> "Limbs":
        """Return the entries as `move` selects or places them; it gets the limb axis in front."""
        return Limbs(move(self.limbs), self.radius)

    def reshape(self, *shape: int) -> "Limbs":
        return Limbs(self.limbs.reshape(len(self.limbs), *shape), self.radius)

    def transposed(self) -> "Limbs":
        """Swap the last two axes."""
        return Limbs(self.limbs.swapaxes(-1, -2), self.radius)

    def midpoints_scaled(self, shifts: Array) -> "Limbs":
        """Return the midpoints times 2^shifts, exactly, for shifts from 0 to 30."""
        limbs = np.ldexp(self.limbs, shifts)
        _carry(limbs)
        return Limbs(limbs)

    def __matmul__(self, other: "Limbs") -> "Limbs":
        """Enclose the (batched) product of two arrays with equally many axes and limbs.

        In a run of n summands the rounded part has (L − 1)·n products, for L limbs, whose sizes add up to at most
        about 2⁵² units. They are found in L − 1 sums of n, which loses fewer than n + 3L units in any order.
        """
        left, right, count = self.limbs, other.limbs, len(self.limbs)
        summands = left.shape[-1]
        tops = np.abs(left[0]), np.abs(right[0])
        largest = max(tops[0].max(), _BASE / 2) * max(tops[1].max(), _BASE / 2)
        run = int(2.0**52 / (largest * count))  # so many summands add up without rounding
        if run < 1:
            raise OverflowError("fixed-point entries are too large for an exact product")
        total = _product(left[..., :run], right[..., :run, :])
        for start in range(run, summands, run):
            total += _product(left[..., start : start + run], right[..., start : start + run, :])
            _carry(total)
        longest = min(run, summands)
        radius = (longest + 3 * count) * (summands * count * largest * 2.0**-52) + 2 * math.ceil(
            summands / run
        )
        if self.radius:
            radius += self.radius * (tops[1].sum(-2).max() + summands) / _BASE
        if other.radius:
            radius += other.radius * (tops[0].sum(-1).max() + summands) / _BASE
        return Limbs(total, (radius + summands * self.radius * (other.radius * self.unit)) * SLACK)

    def spectral_norms(self) -> Array:
        """Return a bound on the 2-norm of each matrix, true or midpoint; it is sharp for an isometry.

        For the float64 copy F, ‖F‖² ≤ ‖fl(FᵀF)‖∞ + γₙ‖F‖²_F, and `SLACK` covers the second term.
        """
        floats = (self.limbs[0] + self.limbs[1] / _BASE) / _BASE
        squares = np.abs(floats.swapaxes(-1, -2) @ floats).sum(-1).max(-1)
        entry_error = 2.0 ** (-2 * WIDTH) + self.radius * self.unit
        return (np.sqrt(squares) + math.sqrt(self.shape[-1] * self.shape[-2]) * entry_error) * SLACK

    def balls(self, shifts: Any = 0) -> Array:
        """Return the entries times 2^shifts as an array of `arb`, without rounding."""
        whole = self.limbs[0].astype(np.int64).astype(object)
        for limb in self.limbs[1:]:
            whole = (whole << WIDTH) + limb.astype(np.int64)
        scales = (np.broadcast_to(shifts, self.shape) - WIDTH * len(self.limbs)).ravel().tolist()
        radius = math.ceil(self.radius)
        pairs = zip(whole.ravel().tolist(), scales, strict=True)
        balls = (arb((value, scale), (radius, scale)) for value, scale in pairs)
        return np.fromiter(balls, object, whole.size).reshape(self.shape)


def distinct_objects(values: Array) -> tuple[Array, Array]:
    """Return the objects of a vector, with repeats left out of a long one, and each entry's place among them."""
    if (
        len(values) > _SHORT
    ):  # the bytes of an object array are addresses, and those of floats are their values
        _, firsts, places = np.unique(np.frombuffer(values.tobytes(), f"i{values.itemsize}"), True, True)
        if len(firsts) < len(values):
            return values[firsts], places
    return values, np.arange(len(values))


def _product(left: Array, right: Array) -> Array:
    """Return the limbs of a product. The sum over i + j = k of left[i]·right[j] belongs to limb k + 1.

    All that belongs to the last limb or below is summed in float64, with the lower limbs taken together.
    """
    last = len(left) - 1
    batch = map(max, left.shape[1:-2], right.shape[1:-2])
    sums = np.empty((last + 1, *batch, left.shape[-2], right.shape[-1]))
    sums[0], tail = 0, right[last] * (1 / _BASE)
    sums[last] = 0
    for i in range(last - 1):
        tail += right[last - 1 - i]
        sums[last] += left[i] @ tail
        tail *= 1 / _BASE
        if i:
            sums[i + 1 : last] += left[i] @ right[: last - 1 - i]
        else:
            np.matmul(left[0], right[: last - 1], out=sums[1:last])
    tail += right[0]
    sums[last] += (left[last - 1] + left[last] * (1 / _BASE)) @ tail
    np.rint(sums[last], out=sums[last])
    _carry(sums)
    return sums


def _carry(limbs: Array) -> None:
    carry = np.empty_like(limbs[0])
    for k in range(len(limbs) - 1, 0, -1):
        limbs[k - 1] += np.rint(np.multiply(limbs[k], 1 / _BASE, out=carry), out=carry)
        limbs[k] -= np.multiply(carry, _BASE, out=carry)
