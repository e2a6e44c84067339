"""Guard bits, and how many bits a matrix of balls still lacks."""

import math

from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.bases.exact.sparse import Rows

GUARD_BITS = 64
"""Carried beyond the bits asked for, so that an entry 2⁻⁶⁰ of its row's largest is still right to the end."""

SPARE_BITS = 56
"""Added where balls are rounded to floats, so that the same balls serve the proof that follows."""

ROUNDS = 6
"""How often the precision is raised before giving up."""


def magnitude(value: arb) -> int:
    """Return e such that 2ᵉ⁻¹ ≤ |midpoint| < 2ᵉ; very negative for zero."""
    mantissa, exponent = value.mid().man_exp()
    return int(exponent + mantissa.bit_length()) if mantissa else -(1 << 62)


def missing_bits(rows: Rows, bits: int) -> int:
    """Return the bits by which the widest ball falls short of 2^−bits times the largest entry of its row.

    A row that may be zero is held to 2^−bits of that again, relative to the whole matrix.
    """
    sizes = [
        (magnitude(max(map(arb.abs_upper, row.values()))), magnitude(max(map(arb.rad, row.values()))))
        for row in rows
        if row
    ]
    floor = max((largest for largest, _ in sizes), default=0) - bits
    return max((radius - max(largest, floor) + bits for largest, radius in sizes), default=0)


def guarded(bits: int) -> Balls:
    """Return balls with `GUARD_BITS` more than so many bits."""
    return Balls(math.ceil((bits + GUARD_BITS) * math.log10(2)))
