"""What the passes of a search say about its remaining error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

RANK_SAFETY = 3
"""The rank error as a multiple of what a pass truncates, which is only the part of the tail that it saw."""

SLOWEST = 0.97
"""The ratio of the series where gains hardly fall, or rise."""


@dataclass
class Pass:
    """What one pass of a sweep did to the quantity that it minimises."""

    gain: float = 0.0  # found by the local solves, or known to be left by them
    loss: float = 0.0  # given up in truncations
    capped: float = 0.0  # the part of `loss` that the rank limit forced
    work: float = 0.0  # multiplications
    least_work: float = 0.0  # the same, had every local solve taken one step, as those in N digits do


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
