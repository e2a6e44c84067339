"""From a problem, states and a witness to bounds."""

import math
from contextlib import suppress
from dataclasses import dataclass

from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.bases.basis import Basis
from exacttensor.certify.check import pencil
from exacttensor.certify.check.counting import Counting
from exacttensor.certify.check.domains import require_form_domain
from exacttensor.certify.check.forms import Ritz, States, limbs_for
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.witness import FAILURES, LevelBounds, Witness, remembered
from exacttensor.errors import ExactTensorError, MismatchError
from exacttensor.functions.cp import CPFunction
from exacttensor.operators.problem.problem import Problem

_GUARD_DIGITS = 15


@dataclass(frozen=True, eq=False)
class Lehmann(Witness[Hamiltonian]):
    """States of the witness's own, which sharpen the bounds of `below` where those prove a gap above them."""

    states: States
    bits: int
    below: Witness[Hamiltonian]

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        return LevelBounds.of(self._levels(operator).lower, count)

    @remembered
    def _levels(self, operator: Hamiltonian) -> LevelBounds:
        ritz = Ritz.of(operator.problem, self.states, self.bits, limbs_for(self.bits, len(operator)))
        with ritz.balls.context():
            return pencil.sharpened(
                self.below.levels(operator, len(ritz.values) + 1, ritz.balls), ritz.forms, ritz.balls
            )


@dataclass(frozen=True, eq=False)
class Proof:
    """A witness for the levels; and whether Lehmann's theorem is then applied to the certified states."""

    witness: Witness[Hamiltonian]
    with_states: bool = False


def lower_bounds(ritz: Ritz, proof: Proof) -> list[arb | None]:
    """Return an exact point below each state's level and below the next one; None where none is proved."""
    count, balls = len(ritz.values), ritz.balls
    below = LevelBounds.of((), count + 1)
    with balls.context():
        with suppress(*FAILURES):
            below = proof.witness.levels(Hamiltonian.of(ritz.problem), count + 1, balls)
        lower = below.lower
        if not ritz.problem.is_separable:
            lower = tuple(map(pencil.coarsened, lower, [*ritz.values, ritz.values[-1]]))
        below = LevelBounds.of(lower, count + 1)
        if proof.with_states:
            with suppress(*FAILURES):
                below = pencil.sharpened(below, ritz.forms, balls)
    if any(low > high for low, high in zip(below.lower, ritz.values, strict=False)):
        raise ExactTensorError("a lower bound came out above its upper bound: please report this problem")
    return [point if point.is_finite() else None for point in below.lower]


def counted_bounds(
    problem: Problem, states: States, first: int, witness: Counting, bits: int
) -> tuple[list[arb | None], list[arb]]:
    """Return exact points below and above the levels from `first` on, of a problem in one variable."""
    operator, basis, vectors = in_one_variable(problem, states)
    balls = Balls(math.ceil(bits * math.log10(2)) + _GUARD_DIGITS)
    with balls.context():
        lower, upper = witness.enclose(operator.parts[0], basis, balls.array(vectors), first, balls)
        shift = balls.scalar(operator.constant)
        points = [(low + shift).lower() if low.is_finite() else None for low in lower]
        return points, [high + shift for high in upper]


def in_one_variable(problem: Problem, states: States) -> tuple[Hamiltonian, Basis, Array]:
    """Return the operator, and the basis and coefficients of states in its form domain."""
    if problem.dimension != 1:
        raise MismatchError(
            f"levels are counted in one variable only, and the problem has {problem.dimension}"
        )
    require_form_domain(problem, states.bases)
    tensor = (states.to_tree() if isinstance(states, CPFunction) else states).tensor
    return Hamiltonian.of(problem), states.bases[0], tensor.arithmetic.settle(tensor.arrays[0])
