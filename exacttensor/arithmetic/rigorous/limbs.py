"""Fixed-point enclosures of any precision whose matrix products run on BLAS, with one radius for each array."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import arb

from exacttensor.arithmetic.interface import Array, elementwise
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous import limb_kernels as kernels
from exacttensor.arithmetic.rigorous.limb_kernels import BASE, WIDTH
from exacttensor.errors import NonFiniteError

SLACK = 1 + 2.0**-20
"""A factor that covers the rounding in a float64 sum or product of up to 2³⁰ positive numbers."""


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
        """Enclose values·2^shifts, for float64 values or balls. The scaled values must lie below 2¹⁷."""
        if values.dtype == np.float64 and count * WIDTH < 1000:  # beyond that, underflow would matter
            _check_size(np.ldexp(values, shifts))
            return Limbs(kernels.of_floats(values, count, shifts), 1.0)
        numbers, places = distinct_objects(values.ravel())  # few, in a banded matrix or a squared operator
        scales = np.broadcast_to(shifts, values.shape).ravel().astype(np.int64)
        keys, places = np.unique(scales * len(numbers) + places, return_inverse=True)
        with precision(WIDTH * (count + 2)):
            balls = numbers[keys % len(numbers)].astype(object) * _powers_of_two(keys // len(numbers))
            _check_size(balls.astype(float))
            radius = float(max(map(arb.rad, balls.tolist()), default=0) * arb((1, WIDTH * count)))
        limbs = kernels.of_midpoints(balls, count).take(places, 1)
        return Limbs(limbs.reshape(count, *values.shape), (radius + 1) * SLACK)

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
        return Limbs(kernels.carry(np.ldexp(self.limbs, shifts)))

    def __matmul__(self, other: "Limbs") -> "Limbs":
        """Enclose the (batched) product of two arrays with equally many axes and limbs."""
        summands, tops = self.shape[-1], (np.abs(self.limbs[0]), np.abs(other.limbs[0]))
        largest = tops[0].max(), tops[1].max()
        total, radius = kernels.matmul(self.limbs, other.limbs, len(self.limbs), largest)
        if self.radius:
            radius += self.radius * (tops[1].sum(-2).max() + summands) / BASE
        if other.radius:
            radius += other.radius * (tops[0].sum(-1).max() + summands) / BASE
        return Limbs(total, (radius + summands * self.radius * (other.radius * self.unit)) * SLACK)

    def spectral_norms(self) -> Array:
        """Return a bound on the 2-norm of each matrix, true or midpoint; it is sharp for an isometry.

        For the float64 copy F, ‖F‖² ≤ ‖fl(FᵀF)‖∞ + γₙ‖F‖²_F, and `SLACK` covers the second term.
        """
        floats = (self.limbs[0] + self.limbs[1] / BASE) / BASE
        squares = np.abs(floats.swapaxes(-1, -2) @ floats).sum(-1).max(-1)
        entry_error = 2.0 ** (-2 * WIDTH) + self.radius * self.unit
        return (np.sqrt(squares) + math.sqrt(self.shape[-1] * self.shape[-2]) * entry_error) * SLACK

    def balls(self, shifts: Any = 0) -> Array:
        """Return the entries times 2^shifts as an array of `arb`, without rounding."""
        scales = np.broadcast_to(shifts, self.shape).ravel() - WIDTH * len(self.limbs)
        wholes = kernels.to_integers(self.limbs)
        with precision(WIDTH * (len(self.limbs) + 2)):
            balls = elementwise(arb, wholes) + arb(0, math.ceil(self.radius))
            return (balls * _powers_of_two(scales)).reshape(self.shape)


def _check_size(values: Array) -> None:
    if not (np.abs(values) < 2.0**17).all():
        raise OverflowError("an entry is too large for fixed point")


def _powers_of_two(exponents: Array) -> Array:
    distinct, places = np.unique(exponents, return_inverse=True)
    return elementwise(lambda exponent: arb((1, exponent)), distinct.tolist())[places]


def distinct_objects(values: Array) -> tuple[Array, Array]:
    """Return the objects of a vector without repeats, and each entry's place among them."""
    addresses = np.frombuffer(values.tobytes(), f"i{values.itemsize}")  # of floats, their values
    _, firsts, places = np.unique(addresses, return_index=True, return_inverse=True)
    return (values[firsts], places) if len(firsts) < len(values) else (values, np.arange(len(values)))
