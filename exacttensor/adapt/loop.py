"""How far a search by sweeps goes, judged by counting multiplications, so that a seed fixes the result."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from exacttensor.adapt.policy import Goal
from exacttensor.eigen.sweeps.local_problem import Pass

CHEAP = 5e9
"""Multiplications for each variable that count as cheap; a problem counts as having at least 12."""

TRIFLING = 3e8
"""Multiplications in all, which nobody waits for."""

DIGITS_COST = 100
"""How many float64 multiplications an N-digit one counts as. It is slower still, but was asked for."""

INTEGRAL_COST = 20_000
"""Multiplications, times size³, that the dense matrices of the next larger basis count as, proof included."""

TRIAL, ENDLESS = 4, 100
"""Allowances after which a search is judged by its rate, and that it must then be on course to end within."""

SHARE = 0.6
"""Of the tolerance that the search may use; the rest is for rounding."""


@dataclass
class Pace:
    """The work done so far, and that of the last sweep."""

    goal: Goal
    dimension: int
    work: float = 0.0
    last: float = 0.0
    least: float = 0.0
    course: list[tuple[float, float]] = field(default_factory=list)

    @property
    def allowance(self) -> float:
        return CHEAP * max(self.dimension, 12)

    @property
    def is_costly(self) -> bool:
        """Whether a sweep is a noticeable part of the allowance."""
        return self.last > self.allowance / 30

    def count(self, passes: Sequence[Pass], in_float: bool) -> None:
        """Add one sweep."""
        self.last, self.least = sum(one.work for one in passes), sum(one.least_work for one in passes)
        self.work += self.last * (1 if in_float else DIGITS_COST)

    def is_hopeless(self, error: float, unit: float) -> bool:
        """Note the error after a sweep, and tell whether the goal is out of reach were it a power of the work."""
        error = min([error, *(before for _, before in self.course[-1:])])
        self.course.append((self.work, error))
        excess = error / (self.goal.needed * unit)
        if self.work < TRIAL * self.allowance or excess <= 1:
            return self.work > ENDLESS * self.allowance
        work, before = max(
            (point for point in self.course if point[0] < self.work / 8), default=(1, math.inf)
        )
        rate = math.log(before / error) / math.log(self.work / work)
        return rate * math.log(ENDLESS * self.allowance / self.work) < math.log(excess)

    def affords(self, sizes: Iterable[int]) -> bool:
        """Tell whether it is cheap to outgrow bases of these sizes, whose matrices are dense balls."""
        return INTEGRAL_COST * sum(size**3 for size in sizes) < self.allowance

    def target(self, unit: float, in_float: bool, capped: float) -> float:
        """Return the absolute error to work towards, which relaxes as the allowance runs out.

        `capped` is the error that a fixed rank leaves anyway; polishing far below it wins nothing.
        """
        goal, unit = self.goal, SHARE * unit
        coming = self.work + 4 * (self.last if in_float else DIGITS_COST * self.least)
        if coming > self.allowance:
            return goal.needed * unit
        if coming < TRIFLING:
            return goal.aim * unit
        wanted = goal.aim if coming < self.allowance / 20 else max(goal.nominal, goal.aim)
        return min(max(wanted * unit, capped / 2), goal.needed * unit)
