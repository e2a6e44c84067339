"""A check of an objective's gradient against differences of its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating, Scalar, requested
from exacttensor.checks import generator, whole
from exacttensor.errors import DivergenceError
from exacttensor.optimize.driver import Objective, checked_result, is_finite, real_floating
from exacttensor.tabulation import Printable, Table

_STEPS = 6
"""The step lengths that are tried, each an eighth of the one before."""

_MARGIN = 30
"""How many times its own estimated error a difference may be off before the gradient is blamed."""


@dataclass(frozen=True, repr=False)
class GradientCheck(Printable):
    """For each parameter array, the gradient's largest relative error, and that which the differences can resolve.

    It is true if no error is beyond what they resolve. Both figures are estimates.
    """

    errors: tuple[Scalar, ...]
    resolutions: tuple[Scalar, ...]

    @property
    def failures(self) -> tuple[int, ...]:
        """The numbers of the arrays whose gradient is wrong."""
        return tuple(k for k, error in enumerate(self.errors) if not error <= self.resolutions[k])

    def __bool__(self) -> bool:
        return not self.failures

    def _parts(self) -> list[Table | str]:
        rows = [
            (k, f"{error:.1e}", f"{self.resolutions[k]:.1e}", "WRONG" if k in self.failures else "agrees")
            for k, error in enumerate(self.errors)
        ]
        return [Table(("array", "relative error", "resolution", "gradient"), rows)]

    def to_json(self) -> dict[str, object]:
        figures = {name: [f"{one:.1e}" for one in getattr(self, name)] for name in ("errors", "resolutions")}
        return figures | {"failures": list(self.failures)}


def check_gradient(
    objective: Objective,
    parameters: Sequence[Array],
    arithmetic: Floating | None = None,
    *,
    digits: int | None = None,
    directions: int = 2,
    seed: int = 0,
) -> GradientCheck:
    """Compare the gradient of each array with central differences of fourth order along random directions.

    The objective must be deterministic, and is called 24 times for each array and direction. The differences
    resolve about three quarters of the digits, so at 50 digits even a small missing term shows.
    """
    own = getattr(objective, "arithmetic", FLOAT64)
    asked = real_floating(requested(arithmetic, digits, own), "a gradient check")
    point, rng = [asked.array(array) for array in parameters], generator(seed)
    value, gradients = checked_result(objective([array.copy() for array in point]), point)
    if not is_finite(value):
        raise DivergenceError(f"the loss is {value} at these parameters, so it has no gradient")
    gradients = [np.array(gradient) for gradient in gradients]  # the objective may reuse its arrays
    errors, resolutions = [], []
    for place, (array, gradient) in enumerate(zip(point, gradients, strict=True)):
        found = []
        for _ in range(whole(directions, "directions", 1)):
            direction = asked.array(rng.standard_normal(array.shape)) * (np.abs(array).max(initial=0) or 1)
            slope, doubt = _slope(objective, point, place, direction, abs(value), asked)
            terms = np.ravel(gradient * direction)
            size = max(abs(slope), np.abs(terms).max(initial=0), doubt) or 1
            found.append((abs(terms.sum() - slope) / size, _MARGIN * doubt / size))
        error, resolution = max(found, key=lambda pair: (not pair[0] <= pair[1], pair[0]))
        errors.append(error)
        resolutions.append(resolution)
    return GradientCheck(tuple(errors), tuple(resolutions))


def _slope(
    objective: Objective, point: list[Array], place: int, direction: Array, size: Scalar, arithmetic: Floating
) -> tuple[Scalar, Scalar]:
    """Return the derivative along a direction, at the step where two estimates agree best, and its likely error."""

    def value(length: Scalar) -> Scalar:
        moved = [
            np.array(array + direction * length) if k == place else array.copy()
            for k, array in enumerate(point)
        ]
        return objective(moved)[0]

    steps = [arithmetic.scalar(2) ** (-arithmetic.bits // 5 + 3 - 3 * k) for k in range(_STEPS)]
    slopes = [(8 * (value(h) - value(-h)) - (value(2 * h) - value(-2 * h))) / (12 * h) for h in steps]
    doubts = [
        abs(slopes[k] - slopes[k + 1]) + size * arithmetic.epsilon / steps[k + 1] for k in range(_STEPS - 1)
    ]
    usable = [k for k, doubt in enumerate(doubts) if is_finite(doubt)]
    if not usable:
        raise DivergenceError("the loss is not finite right beside these parameters")
    best = min(usable, key=doubts.__getitem__)
    return slopes[best + 1], doubts[best]
