"""The loop serves any approximation: here a quadrature rule that doubles its points."""

import math

import numpy as np
import pytest

from exacttensor.adapt.loop import Estimate, Refinable, Step, refine
from exacttensor.adapt.policy import Policy


class Midpoints(Refinable):
    def __init__(self, tol, most=math.inf, cost=1.0, **options):
        self.policy, self.points, self.most, self.cost = (
            Policy.of(tol, None, 1.0, 1, **options),
            2,
            most,
            cost,
        )
        self.stop, self.history = refine(self, self.policy)

    def improve(self, target):
        self.value, coarse = (np.exp(np.arange(0.5, n) / n).mean() for n in (self.points, self.points // 2))
        error, work = abs(self.value - coarse), self.cost * self.points
        return Estimate(
            Step(self.value, error, self.points, 1), error, self.policy.unit([self.value]), work, 2 * work
        )

    def enlarge(self, target):
        can_grow = self.points < self.most
        self.points *= 1 + can_grow
        return can_grow


@pytest.mark.parametrize(
    ("tol", "atol", "error"), [(1e-8, None, 1.7e-8), (None, 1e-5, 1e-5), (1e-8, 1e-3, 1e-3)]
)
def test_the_looser_of_two_tolerances_is_met_and_not_by_far(tol, atol, error):
    rule = Midpoints(tol, atol=atol)
    assert rule.stop == "" and error / 30 < abs(rule.value - math.e + 1) < error


def test_only_the_default_tolerance_relaxes_when_the_work_is_dear():
    default = Midpoints(None, cost=1e7)
    assert default.stop == "" and 1000 < default.points < 10_000
    assert Midpoints(1e-14, cost=1e7).stop == "work"


def test_a_stall_and_the_last_step_are_reported():
    assert Midpoints(1e-8, most=8).stop == "stalled"
    rule = Midpoints(1e-8, steps=3)
    assert rule.stop == "steps" and [step.size for step in rule.history] == [2, 4, 8]
