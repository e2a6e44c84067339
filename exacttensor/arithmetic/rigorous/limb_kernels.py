"""Fixed-point numbers as a few integers in float64, whose matrix products run on BLAS.

An array `limbs` of shape (count, *shape) stands for Σₖ limbs[k]·2^(−WIDTH·(k+1)). All limbs but the first are at
most 2^(WIDTH−1) in size, and a *unit* is the value of a 1 in the last. Their products and sums stay below 2⁵³,
so BLAS computes them without any rounding, in whatever order it adds. The enclosures of the proofs and the
N-digit arrays are both made of these.
"""

import math
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from flint import arb, arb_mat

from exacttensor.arithmetic.interface import Array
from exacttensor.arithmetic.precision import precision

WIDTH = 20
BASE = 2.0**WIDTH

_HALF = 2 ** (WIDTH - 1)
_UP, _DOWN = np.array(BASE), np.array(1 / BASE)  # numpy takes arrays faster than it does floats
_JOINED = 16
"""So many entries leave flint as one integer. It is even, so that they fill whole bytes."""


def of_floats(values: Array, count: int, shifts: Any = 0) -> Array:
    """Return the limbs of values·2^shifts, within half a unit unless that underflows."""
    limbs, rest = np.zeros((count, *values.shape)), np.ldexp(values, shifts)
    for k in range(count):
        rest *= BASE
        rest -= np.rint(rest, out=limbs[k, ...])
        if k % 3 == 2 and not rest.any():  # a float fills about three limbs
            break
    return limbs


def of_midpoints(balls: Array, count: int, shift: int = 0) -> Array:
    """Return the limbs (count, n) of a vector's midpoints times 2^shift, within half a unit. They lie below 2¹⁷.

    Adding a bias cuts each entry off at the last limb and makes its digits positive. A product with powers of two
    then joins many entries into one integer, since a long integer leaves flint almost as quickly as a short one.
    """
    slot, unit, rows = WIDTH * (count + 1), -shift - WIDTH * count, -(-len(balls) // _JOINED)
    with precision(slot):
        biased = (balls + arb((2 * _bias(count) + 1, unit - 1))).tolist()  # with half a unit, to round
    matrix = arb_mat(rows, _JOINED, biased + [0] * (rows * _JOINED - len(balls))).mid()
    with precision(slot * _JOINED):
        joined = (matrix * _powers(slot) * arb((1, -unit))).entries()
    data = b"".join(int(number.unique_fmpz()).to_bytes(slot * _JOINED // 8) for number in joined)
    return _unbiased(data, count)[:, : len(balls)]


def of_integers(units: list[int], count: int) -> Array:
    """Return the limbs (count, n) of whole numbers of units, for an odd `count`, whose digits fill whole bytes."""
    bias, length = _bias(count), WIDTH * (count + 1) // 8
    return _unbiased(b"".join([(number + bias).to_bytes(length) for number in units]), count)


def to_integers(limbs: Array) -> list[int]:
    """Return each entry as a whole number of units, in the order of `ravel`."""
    digits = np.zeros((len(limbs) + 2 + len(limbs) % 2, limbs[0].size), np.int64)
    digits[-len(limbs) :] = limbs.reshape(len(limbs), -1)
    for k in range(len(digits) - 1, 0, -1):  # to two's complement
        digits[k - 1] += digits[k] >> WIDTH
    digits &= 2**WIDTH - 1
    pairs = ((digits[0::2] << WIDTH) + digits[1::2]).T.astype(">i8", order="C")
    data = pairs.view(np.uint8).reshape(*pairs.shape, 8)[..., 3:].reshape(len(pairs), -1)
    rows = np.ascontiguousarray(data).view(f"V{data.shape[1]}").ravel().tolist()
    return [int.from_bytes(row, signed=True) for row in rows]


def _offsets(count: int) -> list[int]:
    """Return what makes each digit positive. That of the whole part keeps every sum at the same length."""
    return [_HALF + _HALF // 2, *[_HALF] * count]


@cache
def _bias(count: int) -> int:
    return sum(offset << WIDTH * place for place, offset in enumerate(reversed(_offsets(count))))


@cache
def _powers(slot: int) -> arb_mat:
    """Return the column of falling powers of 2^slot that ends with 1."""
    return arb_mat([[arb((1, slot * place))] for place in reversed(range(_JOINED))])


def _unbiased(data: bytes, count: int) -> Array:
    """Return the limbs of biased numbers of count + 1 digits, which lie end to end in `data`."""
    pairs, digits = np.frombuffer(data, np.uint8).reshape(-1, 5), np.empty(len(data) * 8 // WIDTH)
    digits[0::2] = pairs[:, :4].view(">u4")[:, 0] >> 12  # five bytes hold two digits of 20 bits
    digits[1::2] = pairs[:, 1:].view(">u4")[:, 0] & (2**WIDTH - 1)
    limbs = np.subtract(digits.reshape(-1, count + 1).T, np.array(_offsets(count))[:, None], order="C")
    limbs[1] += limbs[0] * BASE
    return limbs[1:]


def carry(limbs: Array) -> Array:
    """Bring each limb but the first back within its width, exactly and in place, and return the limbs."""
    spill, rows = np.empty_like(limbs[:1]), list(limbs[::-1, None])
    for limb, above in pairwise(rows):
        above += np.rint(np.multiply(limb, _DOWN, spill), spill)
        limb -= np.multiply(spill, _UP, spill)
    return limbs


def matmul(left: Array, right: Array, count: int, tops: tuple[float, float]) -> tuple[Array, float]:
    """Return `count` limbs of a (batched) product of arrays with equally many axes, and its error in units.

    Neither has more than `count` limbs, and `tops` bound their first ones. One summand then adds at most `weight`
    to a limb, so a run of n ≤ 2⁵²/weight is exact, but for the last limb. That is a float64 sum of count·n products
    of rounded tails, which loses less than (count·n + 4)·2⁻⁵³ of their sizes in any order.
    """
    summands = left.shape[-1]
    weight = max(tops[0] * tops[1], (tops[0] + tops[1]) * _HALF) + count * _HALF**2
    run = int(2.0**52 / weight)
    if run < 1:
        raise OverflowError("fixed-point entries are too large for an exact product")
    sums = _row_sums if left.ndim > 3 and left.shape[-2] == 1 else _matrix_sums
    total = carry(sums(left[..., :run], right[..., :run, :], count))
    for start in range(run, summands, run):
        total += sums(left[..., start : start + run], right[..., start : start + run, :], count)
        carry(total)
    rounding = 1.01 * (count * min(run, summands) + 4) * (summands * weight * 2.0**-53)
    return total, rounding + math.ceil(summands / run)


def _matrix_sums(left: Array, right: Array, count: int) -> Array:
    """Return a product before its carries. The sum over i + j = k of left[i]·right[j] belongs to limb k + 1.

    With the limbs of `left` side by side in reverse, and those of `right` stacked, each sum is one matrix product.
    """
    lefts, rights, n, batch = len(left), len(right), left.shape[-1], range(1, left.ndim - 2)
    rows = left[::-1].transpose(*batch, -2, 0, -1).reshape(*left.shape[1:-1], lefts * n)
    tails = (_tail_weights(lefts, rights, count) @ right.reshape(rights, -1)).reshape(-1, *right.shape[1:])
    columns, tails = (
        one.transpose(*batch, 0, -2, -1).reshape(*one.shape[1:-2], -1, one.shape[-1])
        for one in (right, tails)
    )
    sums = np.empty((count, *map(max, left.shape[1:-2], right.shape[1:-2]), left.shape[-2], right.shape[-1]))
    sums[0] = sums[lefts + rights : -1] = 0
    for k in range(min(count - 2, lefts + rights - 1)):
        start, stop, offset = max(0, k + 1 - lefts) * n, min(k + 1, rights) * n, (lefts - 1 - k) * n
        np.matmul(rows[..., offset + start : offset + stop], columns[..., start:stop, :], out=sums[k + 1])
    np.rint(np.matmul(rows, tails, out=sums[-1]), out=sums[-1])
    return sums


def _row_sums(left: Array, right: Array, count: int) -> Array:
    """Return `_matrix_sums` for a batch of single rows, which BLAS would take one call at a time."""
    lefts, rights, subscripts = len(left), len(right), "i...j,i...jk->...k"
    rows = left[::-1, ..., 0, :]
    tails = (_tail_weights(rights, lefts, count)[::-1] @ left.reshape(lefts, -1)).reshape(-1, *rows.shape[1:])
    last = np.einsum(subscripts, tails, right)
    sums = np.zeros((count, *last.shape))
    for k in range(min(count - 2, lefts + rights - 1)):
        start, stop, offset = max(0, k + 1 - lefts), min(k + 1, rights), lefts - 1 - k
        sums[k + 1] = np.einsum(subscripts, rows[offset + start : offset + stop], right[start:stop])
    np.rint(last, out=sums[-1])
    return sums[..., None, :]


@cache
def _tail_weights(lefts: int, rights: int, count: int) -> Array:
    """Return the units in left[i]·right[j], for i in reverse, if it belongs to the last limb or to the next three.

    What lies deeper adds up to less than 2⁻²⁶ units in a run.
    """
    depths = np.add.outer(np.arange(lefts)[::-1], np.arange(rights)) - (count - 2)
    return np.where((depths >= 0) & (depths < 4), BASE ** -depths.clip(0, 4), 0.0)
