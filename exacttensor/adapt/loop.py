"""The loop that estimates and refines: when to enlarge a space, when to raise the precision, and when to stop.

A solver subclasses `Refinable` and calls `refine`. The loop knows nothing of the equation.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from exacttensor.adapt.policy import Policy
from exacttensor.errors import LimitError
from exacttensor.progress import progress_bar

PATIENCE = 12
"""Steps in one space without halving the error, after which a search has stalled."""

TRIAL, ENDLESS = 4, 100
"""Allowances after which a search is judged by its rate, and that it must then be on course to end within."""

STOPS = {
    "interrupted": "the solve was interrupted",
    "steps": "the steps ran out; raise `steps`",
    "work": "at this rate the sweeps would take far too long; loosen `tol`, or give `steps` to go on",
    "memory": "a core reached its limit of entries; fix a smaller `rank` or `size`",
    "stalled": "the sweeps stopped making progress",
}
"""Why `refine` may end short of its target, in words for a user."""


class Step(NamedTuple):
    """One sweep, refinement or descent step: the lowest level, its estimated error, the largest size and rank."""

    loss: float
    error: float
    size: int
    rank: int


class Estimate(NamedTuple):
    """What one step found. Errors are absolute, and work is in float64 multiplications."""

    step: Step  # for the history, with the whole error
    error: float  # without the parts that the caller has fixed
    unit: float  # from `Policy.unit`
    work: float = 0.0  # of this step
    coming: float = 0.0  # that a much smaller error would take
    fixed: float = 0.0  # the error that a fixed rank leaves
    is_provisional: bool = False  # whether the search must go on however small the error seems
    limit: str = ""  # why to stop, unless the space can be enlarged
    resolution: float = 0.0  # the least error that this arithmetic can tell
    precise_work: float | None = None  # `coming` at a higher precision, if there is one


class Refinable(ABC):
    """An approximate solution in a space that can grow. An interrupted step must leave the last one's result."""

    @abstractmethod
    def improve(self, target: float) -> Estimate:
        """Take one step in the present space, towards an absolute error of `target`."""

    def enlarge(self, target: float) -> bool:
        """Enlarge the space if its own error stands in the way of `target`, and say whether it has grown."""
        return False

    def raise_precision(self, target: float) -> None:
        """Go on in the finer arithmetic that `Estimate.precise_work` has offered."""
        raise NotImplementedError


def refine(
    approximation: Refinable, policy: Policy, label: str = "Refining", progress: bool = True
) -> tuple[str, tuple[Step, ...]]:
    """Improve an approximation until it meets the policy. Return why it stopped short, or "", and the history.

    The reason is a key of `STOPS`, or an estimate's `limit`. Ctrl-C and a `LimitError` end the loop, unless
    they come in the first step.
    """
    history: list[Step] = []
    errors: list[float] = []  # since the space last changed
    course: list[tuple[float, float]] = []  # the work so far, and the least error
    work, target = 0.0, policy.target(policy.scale, 0.0)
    try:
        with progress_bar(label, policy.steps, progress) as advance:
            while True:
                found = approximation.improve(target)
                history.append(found.step)
                advance(f"{found.step.loss:.12g}, error about {found.step.error:.1e}, rank {found.step.rank}")
                work += found.work
                errors.append(found.error)
                course.append((work, min([found.error, *(error for _, error in course[-1:])])))
                target = policy.target(found.unit, work + found.coming, found.fixed)
                if found.error <= target and not found.is_provisional:
                    return "", tuple(history)
                if len(history) == policy.steps:
                    return "steps", tuple(history)
                if not policy.steps and found.error > target and _is_hopeless(course, found.unit, policy):
                    return "work", tuple(history)
                if found.error > found.resolution and approximation.enlarge(max(target, found.resolution)):
                    errors.clear()
                elif found.limit:
                    return found.limit, tuple(history)
                elif not found.is_provisional and _has_stalled(errors, found.resolution):
                    if found.precise_work is None:
                        return "stalled", tuple(history)
                    target = policy.target(found.unit, work + found.precise_work, found.fixed)
                    is_default = policy.needed > policy.tolerance
                    if found.error <= max(target, is_default * 30 * policy.tolerance * found.unit):
                        return "", tuple(history)  # one more digit than this is not worth a finer arithmetic
                    approximation.raise_precision(target)
                    errors.clear()
    except (KeyboardInterrupt, LimitError) as cause:
        if not history:
            raise
        return "memory" if isinstance(cause, LimitError) else "interrupted", tuple(history)


def _has_stalled(errors: Sequence[float], resolution: float) -> bool:
    """Say whether the errors have met the rounding, or stopped falling: at once near the rounding."""
    patience = 2 if errors[-1] < 1e7 * resolution else PATIENCE
    has_settled = len(errors) > patience and min(errors[-patience:]) > min(errors[:-patience]) / 2
    return has_settled or errors[-1] <= resolution


def _is_hopeless(course: Sequence[tuple[float, float]], unit: float, policy: Policy) -> bool:
    """Say whether the needed error is out of reach, were the error a power of the work."""
    work, error = course[-1]
    excess = error / (policy.needed * unit)
    if work < TRIAL * policy.allowance or excess <= 1:
        return work > ENDLESS * policy.allowance
    earlier, before = max((point for point in course if 0 < point[0] < work / 8), default=(1, math.inf))
    rate = math.log(before / error) / math.log(work / earlier)
    return rate * math.log(ENDLESS * policy.allowance / work) < math.log(excess)
