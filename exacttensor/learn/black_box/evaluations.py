"""Calls to a user's function: checked, counted, limited, and never made twice at one point."""

from collections.abc import Callable
from math import comb, sqrt
from typing import Any

import numpy as np
from scipy.linalg import norm

from exacttensor.arithmetic import FLOAT64
from exacttensor.errors import LimitError, MismatchError, NonFiniteError


class OutOfCalls(LimitError):
    """The next evaluations would pass `max_calls`."""


class Evaluations:
    """A function on a box with (d, 2) `ends`, seen on [−1, 1]ᵈ."""

    def __init__(self, function: Callable[..., Any], ends: np.ndarray, vectorised: bool, limit: int) -> None:
        self.function, self.ends, self.vectorised, self.limit = function, ends, vectorised, limit
        self._known: dict[bytes, float] = {}

    @property
    def calls(self) -> int:
        """The number of points at which the function has been evaluated."""
        return len(self._known)

    def require(self, count: int) -> None:
        """Raise `OutOfCalls` if `count` calls in all are too many."""
        if count > self.limit:
            raise OutOfCalls(f"max_calls={self.limit:,} is too few")

    def __call__(self, points: np.ndarray) -> np.ndarray:
        keys = [point.tobytes() for point in points]
        fresh = {key: row for row, key in enumerate(keys) if key not in self._known}
        self.require(self.calls + len(fresh))
        if fresh:
            self._known.update(zip(fresh, self._values(points[list(fresh.values())]).tolist(), strict=True))
        return np.array([self._known[key] for key in keys])

    def noise(self, starts: np.ndarray) -> float:
        """Return the deviation of the noise in a value, or 0 if that is only rounding.

        Differences of order ten along a short line cancel a smooth function and leave its noise. A line
        leads inwards from each of `starts`, and the quietest counts, since another may cross a jump.
        """
        steps = np.arange(14)[:, None] * 1e-3 / sqrt(len(self.ends))
        lines = np.array([self(start - steps * np.sign(start)) for start in starts])
        noise = min(map(norm, np.diff(lines, 10))) / sqrt(4 * comb(20, 10))
        return float(noise) if noise > 1e-14 * np.abs(lines).max() else 0.0

    def _values(self, points: np.ndarray) -> np.ndarray:
        start, end = self.ends.T
        points = (start / 2 + end / 2) + (end / 2 - start / 2) * points
        given = points.copy()  # the function may write into its argument
        values = np.asarray(
            self.function(given) if self.vectorised else [self.function(row) for row in given]
        )
        if values.shape not in ((len(points),), (len(points), 1)):
            raise MismatchError(
                f"the function returned shape {values.shape} for {len(points)} points; it must return one "
                "number a point (pass vectorised=False if it takes one point at a time)"
            )
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = np.argmin(np.isfinite(values))
            raise NonFiniteError(f"the function returned {values.flat[row]} at {points[row].tolist()}")
        return FLOAT64.array(values).ravel()
