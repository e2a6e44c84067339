"""The lengths of steps and the depth of truncations, each held to its share of the tolerance.

The exact motion keeps distances, or in imaginary time shrinks them, so the errors of the steps add up. Each
stretch is taken in several steps and again in one, and the difference estimates its error.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

from exacttensor.errors import LimitError
from exacttensor.evolution.integrators import Point
from exacttensor.evolution.space import EvolutionSpace

BASIS_SHARE = 0.25
"""Of the tolerance, unless steps are exact. Steps and truncations share the rest equally."""

MOST_OUTPUTS = 16
"""In one stretch."""

MOST_STEPS = 1_000_000
"""A run that would need more than this stops."""


class TooSlow(LimitError):
    """The steps have become too short to reach the last time."""


class StepControl:
    """Finds stretches on the way to the time `last`, where the error is to be within `tolerance`.

    `scale` is a time in which the state changes markedly, and `length` that of the next stretch to try.
    """

    def __init__(self, tolerance: float, last: Fraction, scale: float) -> None:
        self.tolerance, self.last, self.scale, self.length = tolerance, last, scale, 0.0

    def stretch(
        self,
        space: EvolutionSpace,
        first: Point,
        stops: Sequence[Fraction],
        suffice: Callable[[Sequence[Point]], bool],
    ) -> list[Point]:
        """Return the ends of some steps from a point, among them each of the `stops` that they pass.

        The last counts the error of them all, which is within their share of what the run has left.
        Once the bases no longer `suffice` for the points, those are returned at once, and are not to be kept.
        """
        integrator, errors, last = space.integrator, first.errors, float(self.last)
        whole = self.tolerance - max(errors.basis, BASIS_SHARE * self.tolerance)
        if whole < self.tolerance / 10:  # the bases have lost the tolerance, so it is not pursued
            whole = errors.basis / 2
        rate = max((whole - errors.step - errors.rank) / float(self.last - first.time), whole / 10 / last)
        # The first stretch has only the frames of the start. It is short, and leaves frames that hold the motion.
        self.length = self.length or self.scale * (
            1 / 4 if integrator.is_exact else math.sqrt(self.tolerance)
        )
        while True:
            cuts = self._cuts(first.time, stops, integrator.is_exact)
            span = float(cuts[-1] - first.time)
            # Early steps build up the ranks and smooth a rough start, so each doubling of time has a share.
            allowed = max(rate * span, whole / 50 * span / float(cuts[-1])) / 2
            shares = [float(end - begin) / span for begin, end in pairwise(cuts)]
            tolerance, points = allowed / (100 if integrator.is_exact else 1), [first]
            for end, share in zip(cuts[1:], shares, strict=True):
                points.append(integrator.step(points[-1], end, tolerance * share))
                if not (integrator.is_exact or suffice(points[1:])):
                    return points[1:]
            if integrator.is_exact:
                self.length = 2 * max(span, self.length)
                return points[1:]
            fine, rough = points[-1], integrator.step(first, cuts[-1], tolerance, watch=False)
            error = sum(share**2 for share in shares) * space.distance(fine, rough)
            # A fixed rank, or rounding, sets an error that no shorter step improves on.
            allowed = max(allowed, fine.errors.rank - errors.rank, space.noise)
            factor = 0.9 * math.sqrt(allowed / error) if error else math.inf
            self.length = min(max(factor, 0.25) * span, 4 * self.length)
            if error <= allowed:
                self.length = self.length if first.time else max(self.length, self.scale / 2)
                fine.errors = fine.errors._replace(step=fine.errors.step + error)
                return points[1:]
            if self.length < float(first.time or last / MOST_STEPS) / MOST_STEPS:
                raise TooSlow

    def _cuts(self, time: Fraction, stops: Sequence[Fraction], is_exact: bool) -> list[Fraction]:
        """Return a time and the ends of the steps from it: every stop within reach, and at least one more."""
        ahead = bisect_right(stops, time)
        ends = [stop for stop in stops[ahead : ahead + MOST_OUTPUTS] if stop - time <= 1.1 * self.length]
        if not ends:
            gap = stops[ahead] - time
            ends = [time + Fraction(float(gap) / max(2, math.ceil(gap / self.length)))]
        cuts = [time]
        for end in ends:
            if 3 * (end - cuts[-1]) > 2 * (ends[-1] - time) and not is_exact:
                cuts.append((cuts[-1] + end) / 2)
            cuts.append(end)
        return cuts
