"""How accurate a solve must be, and how accurate it tries to be while that is cheap.

Work is counted in float64 multiplications, and not in seconds, so that a seed fixes the result.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, SupportsFloat

FLOAT_TOLERANCE = 1e-14
LOOSEST_TOLERANCE = 1e-6
"""The default in float64, and the most to which a costly problem relaxes any default."""

MOST_DIGITS = 250
LEAST_TOLERANCE = 10.0**-MOST_DIGITS
"""Errors are estimated in float64, whose range this leaves room in."""

CHEAP = 5e9
"""Multiplications for each variable that count as cheap; a problem counts as having at least 12."""

TRIFLING = 3e8
"""Multiplications in all, which nobody waits for."""

SHARE = 0.6
"""Of the tolerance that a search may use; the rest is for rounding."""


@dataclass(frozen=True)
class Policy:
    """Relative errors: a solve works until `needed`, and until `aim` while that costs less than `allowance`.

    `tolerance` is the one asked for, or the default near the working precision. All are relative to
    max(|value|, `scale`), or to `scale` alone if `is_absolute`. `steps` limits the steps, if it is not None.
    """

    tolerance: float
    needed: float
    aim: float
    scale: float
    allowance: float
    steps: int | None = None
    is_absolute: bool = False

    @classmethod
    def of(
        cls,
        tol: float | None,
        digits: int | None,
        scale: float,
        dimension: int,
        *,
        atol: float | None = None,
        steps: int | None = None,
        margin: float = 1.0,
    ) -> Self:
        """Return the policy that accepts an error within `atol`, or within `tol` · max(|value|, scale).

        While that is cheap, it aims at `margin` times the tolerance.
        """
        default = FLOAT_TOLERANCE if digits is None else max(10.0 ** min(2 - digits, -1), LEAST_TOLERANCE)
        given = tol or (atol and atol / scale)
        tolerance, floor = given or default, default * (1e-3 if digits is None else 1e-6)
        return cls(
            tolerance=tolerance,
            needed=max(given or max(tolerance, LOOSEST_TOLERANCE), floor),
            aim=max(margin * tolerance, floor),
            scale=max(scale, (atol or 0) / tolerance),
            allowance=CHEAP * max(dimension, 12),
            steps=steps,
            is_absolute=bool(atol and not tol),
        )

    @property
    def depth(self) -> float:
        """Functions matter until their amplitude has fallen by exp(−depth)."""
        return 3 - math.log(min(self.aim, 1e-4)) / 2

    def unit(self, values: Iterable[SupportsFloat]) -> float:
        """Return the least number that the error of one of these values is relative to."""
        least = 0 if self.is_absolute else min((abs(float(value)) for value in values), default=0)
        return max(least, self.scale)

    def target(self, unit: float, work: float, fixed: float = 0.0) -> float:
        """Return the absolute error to work towards, if the solve would then have cost `work` in all.

        `fixed` is the error that a fixed rank leaves anyway; polishing far below it wins nothing.
        """
        unit *= SHARE
        if work > self.allowance:
            return self.needed * unit
        if work < TRIFLING:
            return self.aim * unit
        wanted = self.aim if work < self.allowance / 20 else max(self.tolerance, self.aim)
        return min(max(wanted * unit, fixed / 2), self.needed * unit)
