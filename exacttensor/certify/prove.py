"""`certify`: the search finds a witness, and the checker turns it into a certificate."""

import math
import time
from dataclasses import replace

from exacttensor.arithmetic import FLOAT64, Balls
from exacttensor.arithmetic.choice import MAX_DIGITS, checked_digits
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.arithmetic.precision import isolated
from exacttensor.certify.certificate import Certificate, bits_for
from exacttensor.certify.check.bounds import Proof, counted_bounds, in_one_variable, lower_bounds
from exacttensor.certify.check.continuum import above_level
from exacttensor.certify.check.forms import States
from exacttensor.certify.check.trial_functions import TrialSpace
from exacttensor.certify.check.witness import Best, UnprovedError
from exacttensor.certify.continuum import continuum
from exacttensor.certify.ritz import rayleigh_ritz
from exacttensor.certify.search.chains import Solver
from exacttensor.certify.search.counting import find_counting
from exacttensor.certify.search.plan import PROOF_WORK, Finding, find_proof
from exacttensor.certify.search.residuals import RESIDUAL_WORK, estimate_residuals
from exacttensor.checks import positive, whole
from exacttensor.errors import InputError, ProblemError
from exacttensor.operators.problem.problem import Problem

_FLOAT_DIGITS = 14
_NOT_ISOLATED = "the state is not close to this level's, or counting does not part that from its neighbours"


@isolated
def certify(
    problem: Problem,
    states: States,
    digits: int | None = None,
    lower: bool = True,
    residuals: bool | None = None,
    enlargements: int = 1,
    *,
    first: int = 0,
    accuracy: float | None = None,
    solver: Solver | None = None,
) -> Certificate:
    """Return proved bounds for the K lowest levels, from a tree or CP function with K outputs.

    `digits` is the accuracy aimed at, by default that of the states; guard digits are chosen here. An
    absolute `accuracy` lets the upper bounds exceed the Ritz values by so much, which saves time. Without
    `lower`, only upper bounds are proved. By default a missing lower bound comes with a residual where that is
    cheap; `residuals` forces or forbids it. The one-dimensional bases of a separable problem may grow by half
    `enlargements` times. The gap of a long chain needs the ground states of its halves, which
    `solver(problem, absolute_error)` returns with their energy.

    In one variable, the states may be eigenfunctions of the levels from `first` on, in order. Both bounds are then
    proved by counting.
    """
    if not isinstance(states, States):
        raise InputError(f"the states must be a TreeFunction or a CPFunction, not {type(states).__name__}")
    digits = getattr(states.tensor.arithmetic, "digits", None) if digits is None else checked_digits(digits)
    if first := whole(first, "first", 0):
        return _by_counting(problem, states, digits, first)
    started = time.perf_counter()
    accuracy = None if accuracy is None else positive(accuracy, "accuracy")
    ritz = rayleigh_ritz(problem, states, bits_for(digits), accuracy)
    count, halfway = len(ritz.values), time.perf_counter()
    missing, seconds = (None,) * count, {"upper": halfway - started, "lower": 0.0}
    reasons = ("it was not asked for",) * count
    upper = Certificate(
        digits, tuple(ritz.values), missing, reasons, missing, None, seconds, Proof(Best()), 0, accuracy
    )
    if not lower:
        return upper

    finding = find_proof(
        ritz, digits or _FLOAT_DIGITS, enlargements, math.inf if residuals else PROOF_WORK, solver
    )
    *points, following = lower_bounds(ritz, finding.proof)
    with ritz.balls.context():
        causes = finding.reasons(points, ritz.values)
    sizes, enclosed = list[float | None](missing), bool(residuals or finding.proof.with_states)
    if enclosed or (residuals is None and (None in points or not problem.is_separable)):
        sizes, obstacle = estimate_residuals(ritz, enclosed, math.inf if enclosed else RESIDUAL_WORK)
        if obstacle not in (None, finding.cause):
            causes = [cause and f"{cause}; there is no residual, since {obstacle}" for cause in causes]
    return replace(
        upper,
        lower_points=tuple(points),
        reasons=tuple(causes),
        residuals=tuple(sizes),
        continuum=continuum(problem, states.bases) or above_level(following),
        seconds=seconds | {"lower": time.perf_counter() - halfway},
        witness=finding.proof,
    )


def _by_counting(problem: Problem, states: States, digits: int | None, first: int) -> Certificate:
    started = time.perf_counter()
    try:
        operator, basis, vectors = in_one_variable(problem, states)
        (part,), vectors = operator.parts, states.tensor.arithmetic.to_float(vectors)
        overlap, energy = (matrix.rounded(FLOAT64) @ vectors for matrix in TrialSpace(basis).pencil(part))
        values = ((vectors * energy).sum(0) / (vectors * overlap).sum(0)).tolist()
        witness = find_counting(part, values, first)
        lower, upper = counted_bounds(problem, states, first, witness, bits_for(digits))
    except UnprovedError as error:
        raise ProblemError(f"no bound is proved for level {first}: {error}") from None
    with Balls(20).context():
        reasons = Finding(Proof(Best()), cause=_NOT_ISOLATED).reasons(lower, upper)
        threshold = continuum(problem, states.bases) or above_level(lower[-1])
    seconds = {"upper": 0.0, "lower": time.perf_counter() - started}
    missing = (None,) * len(upper)
    return Certificate(
        digits, tuple(upper), tuple(lower), tuple(reasons), missing, threshold, seconds, witness, first
    )


def with_witness(problem: Problem, states: States, stored: Certificate, finer: bool = False) -> Certificate:
    """Return the claims of a certificate that has no witness, with one that is searched for now."""
    digits = min((stored.digits or FLOAT_DIGITS) + 5, MAX_DIGITS) if finer else stored.digits
    found = certify(problem, states, digits, residuals=False, enlargements=1 + finer)
    witness = found.continuum.witness if found.continuum else None
    threshold = stored.continuum and replace(stored.continuum, witness=witness)
    return replace(stored, witness=found.witness, continuum=threshold)
