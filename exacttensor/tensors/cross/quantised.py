"""Long indices as their digits, so that 2⁴⁰ points in one variable are 40 variables of size 2."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from flint import fmpz
from numpy.typing import ArrayLike

from exacttensor.arithmetic import Array
from exacttensor.tensors import arguments

MAX_QUANTISED_SIZE = 2**62


@dataclass(frozen=True)
class Quantisation:
    """`radices[variable]` are the sizes of a long variable's digits, the most significant first."""

    radices: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, sizes: Sequence[int]) -> "Quantisation":
        """Return the digits that the prime factors of each size give."""
        factors = (
            [int(prime) for prime, power in fmpz(size).factor() for _ in range(power)] for size in sizes
        )
        return cls(tuple(tuple(sorted(primes)) or (1,) for primes in factors))

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of all digits, one long variable after another."""
        return tuple(radix for radices in self.radices for radix in radices)

    def digits(self, indices: ArrayLike) -> Array:
        """Return the digits (…, number of digits) of long indices (…, d)."""
        rows, batch = arguments.indices(indices, tuple(map(math.prod, self.radices)))
        parts = [
            one
            for column, radices in zip(rows.T, self.radices, strict=True)
            for one in _split(column, radices)
        ]
        return np.column_stack(parts).reshape(*batch, -1)

    def indices(self, digits: ArrayLike) -> Array:
        """Invert `digits`."""
        rows, batch = arguments.indices(digits, self.shape)
        ends = pairwise(np.cumsum([0, *map(len, self.radices)]))
        columns = [
            rows[:, start:end] @ _units(one) for (start, end), one in zip(ends, self.radices, strict=True)
        ]
        return np.column_stack(columns).reshape(*batch, -1)


def _units(radices: Sequence[int]) -> Array:
    return np.cumprod([1, *radices[:0:-1]])[::-1]


def _split(column: Array, radices: Sequence[int]) -> Array:
    return column // _units(radices)[:, None] % np.array(radices)[:, None]
