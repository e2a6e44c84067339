"""Estimating the error of a black box's approximation, at random points that also seek out rare events."""

from collections.abc import Callable

import numpy as np

from exacttensor.learn.black_box.evaluations import Evaluations

FEWEST_TESTS = 200
_SPARE_TESTS = 5000


class Tests:
    """Points of [−1, 1]ᵈ, in turn uniform and from the arcsine law, which crowds the faces and corners.

    Each is weighted by the uniform density over the mixture's, so sums estimate uniform means.
    """

    def __init__(self, evaluations: Evaluations, checks: int, rng: np.random.Generator) -> None:
        self.evaluations, self.checks, self.count = evaluations, checks, FEWEST_TESTS
        self.points = rng.uniform(-1, 1, (max(checks, _SPARE_TESTS), len(evaluations.ends)))
        self.points[3::2] = np.sin(np.pi / 2 * self.points[3::2]) * (1 - 1e-9)
        crowding = -np.log(np.pi / 2 * np.sqrt(1 - self.points**2)).sum(axis=1)
        self._roots = np.exp(-np.logaddexp(0, crowding) / 2)

    def error(self, function: Callable[[np.ndarray], np.ndarray], tol: float) -> float:
        """Return the relative L² error, on more points as the calls grow, and on `checks` if near `tol`."""
        error = self._estimate(function, self.evaluations.calls // 10)
        return self._estimate(function, self.checks) if error <= 2 * tol else error

    def doubt(self) -> str | None:
        """Say why a small error proves little, if it does."""
        if self.count < self.checks:
            return f"max_calls left room for only {self.count:,} of the {self.checks:,} checks"
        if not np.ptp(self.evaluations(self.points[: self.count])):
            return f"the function has one value at all {self.count:,} checks; it is constant, or an event is rarer"
        return None

    def _estimate(self, function: Callable[[np.ndarray], np.ndarray], wanted: int) -> float:
        """The mean square is raised by three standard errors: near a jump, a few points hold most of it."""
        room = self.evaluations.limit - self.evaluations.calls
        self.count = max(self.count, min(wanted, self.count + room, len(self.points)))
        points, roots = self.points[: self.count], self._roots[: self.count]
        truth = self.evaluations(points)
        misfit, size = (function(points) - truth) * roots, np.hypot.reduce(truth * roots)
        total = np.hypot.reduce(misfit)
        if not (total and size):
            return float(total > 0)
        return float(total / size * np.sqrt(1 + 3 * np.sqrt(self.count) * np.std((misfit / total) ** 2)))
