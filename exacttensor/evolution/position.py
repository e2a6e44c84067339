"""What a run is asked for, what it has measured, and where it stands: all that a checkpoint must hold."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.operator import Operator


class Errors(NamedTuple):
    """The estimated L² error of a state, by source."""

    basis: float = 0.0
    rank: float = 0.0
    step: float = 0.0
    rounding: float = 0.0


@dataclass(frozen=True)
class EvolutionSettings:
    """What a run was asked for. `names` label the `observables`, and `states` says whether all are kept.

    A run that goes `halfway` takes ⟨u(0), u(t)⟩ as ∫ u(t/2)², which holds for a real start, since H is real.
    """

    tolerance: float
    imaginary: bool
    rank: int | None
    states: bool
    observables: tuple[Operator, ...]
    names: tuple[str, ...]
    halfway: bool = field(default=False, compare=False)

    @property
    def factor(self) -> int:
        """The ratio of the times and errors that are reported to those of the state."""
        return 2 if self.halfway else 1


class Reading(NamedTuple):
    """What is known at one time.

    `values` holds the cosine between u(0) and u, the logarithms of their norms, the energy and the expectations.
    """

    values: Array
    error: float
    rank: int
    state: TreeFunction | None


@dataclass(frozen=True, eq=False)
class Position:
    """The state exp(growth) · state at a time, and what the control of the run has learnt so far.

    `step` is the next length to try. For each variable, `extents` holds the part of phase space that it has
    covered, and `tails` the largest error of its present basis.
    """

    time: Fraction
    state: TreeFunction
    growth: Scalar
    errors: Errors
    step: float
    steps: int
    extents: tuple[tuple[float, float, float], ...]
    tails: tuple[float, ...]

    def function(self) -> TreeFunction:
        """Return the state at its own size."""
        with (arithmetic := self.state.arithmetic.real).context():
            return self.state * exponential(self.growth, arithmetic)


def least_tolerance(arithmetic: Floating) -> float:
    return 10.0 ** (3 - (arithmetic.digits or 16))


def exponential(growth: Scalar, arithmetic: Floating) -> Scaled:
    """Return exp(growth), which float64 need not hold."""
    exponent = math.floor(float(growth) / math.log(2))
    mantissa = arithmetic.exp(growth - exponent * arithmetic.log(arithmetic.scalar(2)))
    return Scaled(mantissa, exponent, arithmetic)


def logarithm(value: Scaled, arithmetic: Floating) -> Scalar:
    """Invert `exponential`."""
    return arithmetic.log(value.working) + int(value.exponent) * arithmetic.log(arithmetic.scalar(2))
