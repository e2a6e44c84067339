"""Estimating the error of a black box's approximation, at random points that also seek out rare events."""

import math
from collections.abc import Callable

import numpy as np

from exacttensor.arithmetic import Array, Floating
from exacttensor.tensors.cross.convergence import root_mean_square

Values = Callable[[Array], Array]
"""Maps (n, d) float64 points of [−1, 1]ᵈ to values in the working arithmetic."""

FEWEST_TESTS = 200


class RandomTests:
    """Points of [−1, 1]ᵈ, in turn uniform and from the arcsine law, which crowds the faces and corners.

    Each is weighted by the uniform density over the mixture's, so sums estimate uniform means.
    """

    def __init__(
        self, function: Values, arithmetic: Floating, dimension: int, count: int, rng: np.random.Generator
    ) -> None:
        self.function, self.arithmetic = function, arithmetic
        self.points = rng.uniform(-1, 1, (count, dimension))
        self.points[3::2] = np.sin(np.pi / 2 * self.points[3::2]) * (1 - 1e-9)
        crowding = -np.log(np.pi / 2 * np.sqrt(1 - self.points**2)).sum(axis=1)
        self._roots = np.exp(-np.logaddexp(0, crowding) / 2)

    def misses(self, approximant: Values, points: Array) -> Array:
        """Return the absolute errors at some points, in float64."""
        values, approximate = self.function(points), approximant(points)
        with self.arithmetic.context():
            return np.abs(self.arithmetic.to_float(values - approximate))

    def values(self, count: int) -> Array:
        """Return the function at the first points, in float64."""
        return self.arithmetic.to_float(self.function(self.points[:count]))

    def error(self, approximant: Values, count: int) -> tuple[float, Array]:
        """Return the relative L² error on the first points, and the two of them that it owes most."""
        misses = self.misses(approximant, self.points[:count]) * self._roots[:count]
        size = np.hypot.reduce(self.values(count) * self._roots[:count]) / math.sqrt(count)
        spread = root_mean_square(misses)
        return spread / size if size else float(spread > 0), self.points[np.argsort(-misses)[:2]]

    def noise(self) -> float:
        """Return the deviation of the noise in a value, or 0 if that is only rounding.

        Differences of order ten along a short line cancel a smooth function and leave its noise. A line leads
        inwards from each of two points, and the quieter counts, since the other may cross a jump.
        """
        # Powers of two keep the points evenly spaced, however many digits the function has.
        unit = 2.0 ** -min(10 + self.arithmetic.bits // 10 - 5 + len(self.points[0]).bit_length() // 2, 45)
        starts, steps = np.round(self.points[:2] / unit) * unit, np.arange(1, 15)[:, None] * unit
        lines = np.array([self.function(start - steps * np.where(start < 0, -1, 1)) for start in starts])
        with self.arithmetic.context():
            differences = self.arithmetic.to_float(np.diff(lines, 10))
        noise = np.hypot.reduce(differences, axis=1).min() / math.sqrt(4 * math.comb(20, 10))
        rounding = 50 * float(self.arithmetic.epsilon) * np.abs(self.arithmetic.to_float(lines)).max()
        return float(noise) if noise > rounding else 0.0
