"""Learning rates, constant or by step."""

import math
from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import Any, TypeAlias

from exacttensor.arithmetic import Floating, Scalar

Rate: TypeAlias = float | Callable[[int], float]
"""A number, or a function of the number of steps already taken."""


def setting(value: Any, arithmetic: Floating) -> Scalar:
    """Return a setting as the decimal that was typed: 0.001 is 1/1000 at every precision."""
    return arithmetic.scalar(str(value) if isinstance(value, float) and arithmetic.digits else value)


def rates(rate: Rate, arithmetic: Floating) -> Iterator[Scalar]:
    """Return the learning rate of each step."""
    if callable(rate):
        return (arithmetic.scalar(rate(step)) for step in count())
    return repeat(setting(rate, arithmetic))


def one_cycle(peak: float, steps: int) -> Callable[[int], float]:
    """Return a rate that climbs to `peak` over a tenth of the steps, then falls as a cosine."""
    climb = max(1, round(0.1 * steps))

    def rate(step: int) -> float:
        if step < climb:
            return peak * (step + 1) / climb
        return peak * (1 + math.cos(math.pi * min(1, (step - climb) / max(1, steps - climb)))) / 2

    return rate
