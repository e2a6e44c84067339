"""How accurate a solve must be, and how accurate it tries to be while that is cheap."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from exacttensor.adapt.basis.survey import Well
from exacttensor.eigen.settings import LEAST_TOLERANCE, Settings

FLOAT_DEFAULT = 1e-14
LOOSEST_DEFAULT = 1e-6
DESCENT_DEFAULT = 1e-6

FLOAT_FLOOR = 1e-27
"""Errors are quadratic in the state's, so a float64 state can have a Rayleigh quotient this good."""


@dataclass(frozen=True)
class Goal:
    """Errors relative to max(|λ|, scale). A solve works until `needed`, and while it is cheap until `aim`.

    `nominal` is the tolerance asked for, or the default near the working precision.
    """

    nominal: float
    needed: float
    aim: float
    scale: float

    @classmethod
    def of(cls, settings: Settings, wells: Sequence[Well]) -> "Goal":
        digits = settings.arithmetic.digits
        default = FLOAT_DEFAULT if digits is None else max(10.0 ** min(2 - digits, -1), LEAST_TOLERANCE)
        nominal = settings.tol or (default if settings.method == "sweep" else max(default, DESCENT_DEFAULT))
        needed = settings.tol or max(nominal, LOOSEST_DEFAULT)
        # Temple's bound is wider than the error by the energy of what is missing, over the gap.
        # And results at neighbouring fixed ranks should differ by their ranks, not by where they stopped.
        aim = nominal if digits is None and (settings.tol or not settings.rank) else nominal * 1e-3
        floor = default / 1000 if digits is None else default * 1e-6
        return cls(nominal, max(needed, floor), max(aim, floor), sum(well.energy for well in wells))

    def for_reference(self) -> "Goal":
        """Return the goal of the float64 solve that a descent is measured against."""
        aim = max(self.nominal / 10, FLOAT_DEFAULT / 10)
        return Goal(aim, aim, aim, self.scale)

    @property
    def depth(self) -> float:
        """States matter until their amplitude has fallen by exp(−depth)."""
        return 3 - math.log(min(self.aim, 1e-4)) / 2

    def unit(self, values: Iterable[Any]) -> float:
        """Return the least energy that the error of one of these levels is relative to."""
        return max(min((abs(float(value)) for value in values), default=0), self.scale)
