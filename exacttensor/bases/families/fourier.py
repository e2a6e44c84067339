"""Trigonometric bases on an interval of length L that starts at s."""

from exacttensor.bases.cell_basis import CellBasis
from exacttensor.bases.cells.trigonometric import COSINES, FULL, SINES
from exacttensor.bases.legendre import IntervalBasis


class Fourier(IntervalBasis):
    """1, cos θ, sin θ, cos 2θ, sin 2θ, … with θ = 2π(x − s)/L: periodic."""

    name = "fourier"
    system = FULL

    def _frame(self, count: int) -> CellBasis:
        return self.resized(count)


class Sine(IntervalBasis):
    """φₖ = sin((k + 1)π(x − s)/L), zero at both ends."""

    name = "sine"
    system = SINES

    def _frame(self, count: int) -> CellBasis:
        return Cosine(count, self.domain)


class Cosine(IntervalBasis):
    """φₖ = cos(kπ(x − s)/L), with zero slope at both ends."""

    name = "cosine"
    system = COSINES

    def _frame(self, count: int) -> CellBasis:
        return Sine(count, self.domain)
