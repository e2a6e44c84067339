"""What a method hands back to `solve`."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One sweep, refinement or descent step: the lowest level, its estimated error, the largest size and rank."""

    loss: float
    error: float
    size: int
    rank: int


@dataclass(frozen=True)
class Outcome:
    """A state with K outputs, its raw Rayleigh quotients, and estimated absolute errors.

    `stop` names what ended the work before its aim: "interrupted", "steps", "size", "rank", "stalled" or "".
    """

    function: Any
    losses: tuple[Any, ...]
    basis_error: float
    rank_error: float
    iteration_error: float
    history: tuple[Step, ...]
    stop: str = ""
