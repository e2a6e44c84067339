"""Finding the proof of a problem's lower bounds, and saying why a bound is missing or rough."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from flint import arb

from exacttensor.arithmetic.text import decimal
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.check.bounds import Lehmann, Proof
from exacttensor.certify.check.forms import Ritz
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.splitting import Separable
from exacttensor.certify.check.witness import FAILURES, Best, Witness
from exacttensor.certify.search.chains import Solver
from exacttensor.certify.search.coupled import candidates, is_harmonic
from exacttensor.certify.search.extra_states import MOST_EXTRA, can_extend, extended, next_states
from exacttensor.certify.search.families import separable_witness
from exacttensor.certify.search.one_variable import proved
from exacttensor.certify.search.residuals import obstacle_to_square

PROOF_WORK = 10**13
"""The most float64 multiplications that are spent on ‖Hu‖² when a gap is proved."""

_RESOLVED = 1e-13  # a relative error of the states that is far above that of normal modes in float64
_ROUGH = 1e-6  # the relative width past which a bound that is not Lehmann's comes with a reason


@dataclass(frozen=True)
class Finding:
    """A proof, which is sharp for the first `sharp` levels; and what holds the other bounds back."""

    proof: Proof
    sharp: int = 0
    cause: str | None = None

    def reasons(self, points: Sequence[arb | None], values: Sequence[arb]) -> list[str | None]:
        """Return for each level why its bound is missing or rough, or None."""
        return [
            None
            if point is not None and (level < self.sharp or value - point < _ROUGH * abs(value))
            else self.cause or "Lehmann's pencil cannot be enclosed at this precision"
            for level, (point, value) in enumerate(zip(points, values, strict=False))
        ]


def find_proof(
    ritz: Ritz,
    digits: int,
    enlargements: int = 1,
    most_work: float = PROOF_WORK,
    solver: Solver | None = None,
) -> Finding:
    """Return the best proof that is found for the levels of some states."""
    if (reason := unbounded_reason(ritz.problem)) is not None:
        return Finding(Proof(Best()), cause=f"the operator is unbounded below: {reason}")
    try:
        operator = Hamiltonian.of(ritz.problem)
    except FAILURES as error:
        return Finding(Proof(Best()), cause=str(error))
    with ritz.balls.context():
        if ritz.problem.is_separable:
            return _separable(operator, ritz, digits, enlargements)
        return _coupled(operator, ritz, digits, most_work, solver)


def _separable(operator: Hamiltonian, ritz: Ritz, digits: int, enlargements: int) -> Finding:
    count = len(ritz.values)
    witness: Separable = separable_witness(operator, ritz.states.bases, count, digits + 1, enlargements)
    for part, own in witness.each(operator):
        levels = proved(own, part, count, digits + 1)
        if not levels.lower[0].is_finite():
            cause = "no step potential is proved to lie below the potential, which may be too singular"
            return Finding(Proof(Best()), cause=cause)
        if not levels.upper:
            cause = "no gap is proved in one variable: its basis may miss a low state, or no level is bound"
            return Finding(Proof(witness), cause=cause)
        pairs = zip(levels.lower, levels.upper, strict=False)
        if not all(high - low < _ROUGH * (max(map(abs, levels.upper)) + ritz.floor) for low, high in pairs):
            cause = "the trial functions in one variable converge slowly, or are not in the domain of H"
            return Finding(Proof(witness), cause=cause)
    return Finding(Proof(witness), count)


def _coupled(
    operator: Hamiltonian, ritz: Ritz, digits: int, most_work: float, solver: Solver | None
) -> Finding:
    """Try witnesses until one leaves a fair gap above the states, or above a few more."""
    count, last = len(ritz.values), ritz.values[-1]
    extra = MOST_EXTRA if can_extend(ritz.states) else 0
    following = cache(lambda: next_states(ritz.problem, ritz.states))
    found: list[tuple[Witness[Hamiltonian], Sequence[arb]]] = []
    floors, wider = [arb.neg_inf()] * (count + 1 + extra), None
    for witness in candidates(operator, ritz.states, [*map(float, ritz.values)], len(floors), digits, solver):
        found.append((witness, proved(witness, operator, len(floors), digits).lower))
        floors = list(map(max, floors, found[-1][1]))
        if _is_fair_gap(floors[count], last, floors[count - 1]):
            break
        if extra and floors[-1] > last:
            with suppress(ValueError, *FAILURES):  # the search for more states has failed
                values, vectors = following()
                for n, value in enumerate(values.tolist(), 1):
                    if _is_fair_gap(floors[count + n], max(last, arb(value)), floors[count + n - 1]):
                        wider = extended(ritz.states, vectors[..., :n])
                        break
        if wider is not None:
            break

    useful = {
        next(witness for witness, lower in found if lower[k] == floor): None for k, floor in enumerate(floors)
    }
    best: Witness[Hamiltonian] = Best(tuple(useful) if floors[0].is_finite() else ())
    errors = (
        value - floor > _RESOLVED * abs(value) for floor, value in zip(floors, ritz.values, strict=False)
    )
    if is_harmonic(operator) and found[0][1][0].is_finite() and all(errors):  # the first witness is the modes
        # The bounds are the levels themselves, so ‖Hu‖² would cost much and gain nothing.
        return Finding(Proof(best), count)
    gap = max((n for n, value in enumerate(ritz.values, 1) if floors[n] > value), default=0)
    obstacle = obstacle_to_square(ritz, most_work) if gap or wider else None
    if obstacle is not None:
        return Finding(Proof(best), cause=obstacle)
    cause = None if gap == count else _no_gap(floors[: count + 1])
    if wider is not None:
        sharper = Lehmann(wider, ritz.bits, best)
        if proved(sharper, operator, count).lower[-1] > floors[count - 1]:
            return Finding(Proof(Best((best, sharper)), with_states=gap > 0), count)
    return Finding(Proof(best, with_states=gap > 0), gap, cause)


def _is_fair_gap(floor: arb, value: arb, own_floor: arb) -> bool:
    """Return whether a lower bound lies so far above a Ritz value that a better one would gain little."""
    return floor > value and 4 * (floor - value) > value - own_floor


def _no_gap(floors: list[arb]) -> str:
    if not math.isfinite(floors[0]):
        return "no gap is proved: no solvable operator is found below this one"
    return (
        f"no gap is proved: a solvable operator below this one puts level {len(floors) - 1} only above "
        f"{decimal(floors[-1], 6, 'down')}; the states may end inside a cluster, or the coupling is too strong"
    )
