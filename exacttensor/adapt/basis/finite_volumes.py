"""The rough solve behind every survey, of a formula or of a black box: levels on cells, and how states decay."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from exacttensor.arithmetic import Array

FEW_LEVELS = 40
"""Past so many, only the last level is computed, and the others are interpolated."""


@dataclass(frozen=True, eq=False)
class FiniteVolumes:
    """−kinetic d²/dx² + potential, with one value of the potential, at least 0, for each cell between the edges."""

    edges: Array
    potential: Array
    kinetic: float

    @cached_property
    def cells(self) -> Array:
        return np.diff(self.edges)

    @cached_property
    def points(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def levels(self, count: int, walls: Sequence[bool], unit: float) -> tuple[Array, Array] | None:
        """Return the lowest levels and the vectors of the first few, or None if float64 cannot hold them.

        `walls` says at which of the two ends the states vanish, and `unit` is a typical kinetic energy.
        """
        from scipy.linalg import eigh_tridiagonal

        cells, fluxes = self.cells, self.kinetic / np.diff(self.points)
        first, last = 2 * self.kinetic / cells[[0, -1]] * walls
        diagonal = (np.r_[first, fluxes] + np.r_[fluxes, last]) / cells + np.minimum(
            self.potential, 1e9 * unit
        )
        beside = -fluxes / np.sqrt(cells[1:] * cells[:-1])
        if not (np.isfinite(diagonal / unit).all() and np.isfinite(beside / unit).all()):
            return None
        highest = min(count, len(cells)) - 1
        solve = partial(eigh_tridiagonal, diagonal / unit, beside / unit, select="i", tol=1e-20)
        values, vectors = solve(select_range=(0, min(highest, FEW_LEVELS)))
        if highest > FEW_LEVELS:
            top = solve(eigvals_only=True, select_range=(highest, highest))[0]
            values = np.r_[values[:-1], np.linspace(values[-1], top, highest - FEW_LEVELS + 1)]
        return values * unit, vectors

    def depths(self, level: float) -> Array:
        """Return Agmon's distance ∫ √((V − level)/kinetic) from each edge to the nearest cell below the level."""
        excess = np.maximum(self.potential - max(level, self.potential.min()), 0)
        # No tolerance asks for more than a thousand, and the sums keep their digits beside a steep wall.
        distances = np.r_[0, np.minimum(self.cells * np.sqrt(excess / self.kinetic), 1000).cumsum()]
        is_allowed = np.r_[excess == 0, False]
        before = np.maximum.accumulate(np.where(is_allowed, distances, -np.inf))
        after = np.minimum.accumulate(np.where(is_allowed, distances, np.inf)[::-1])[::-1]
        return np.minimum(distances - before, after - distances)


def within(depths: Array, depth: float) -> tuple[int, int]:
    """Return the first and the last cell that states reach before they have decayed by exp(−depth)."""
    first, last = np.flatnonzero(depths < depth)[[0, -1]].tolist()
    return max(first - 1, 0), min(last, len(depths) - 2)
