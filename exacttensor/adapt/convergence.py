"""What the passes of a search say about its remaining error."""

import math
from collections.abc import Sequence

from exacttensor.eigen.sweeps.local_problem import Pass

RANK_SAFETY = 3
"""The rank error as a multiple of what a pass truncates, which is only the part of the tail that it saw."""

SLOWEST = 0.97
"""The ratio of the series where gains hardly fall, or rise."""

PATIENCE = 12
"""Sweeps without halving the error after which a search has stalled."""


def iteration_error(passes: Sequence[Pass], creep: float) -> float:
    """Continue the last gains as a geometric series, at half their rate of decay, but for `creep` passes at least.

    What a pass gains only by undoing a truncation does not count.
    """
    last = passes[-1]
    if len(passes) < 2:
        return max(3, creep) * last.gain
    loss = max(one.loss for one in passes[-2:])
    before, now = (max(one.gain - 1.5 * loss, one.gain / 10) for one in passes[-2:])
    now = max(now, before / 1000)  # a pass may be blind to what the next one finds
    ratio = math.sqrt(now / before) if now < SLOWEST**2 * before else SLOWEST
    return now * max(ratio / (1 - ratio), creep)


def has_stalled(errors: Sequence[float], patience: int) -> bool:
    """Say whether the estimated errors, one for each sweep, have stopped falling."""
    return len(errors) > patience and min(errors[-patience:]) > min(errors[:-patience]) / 2
