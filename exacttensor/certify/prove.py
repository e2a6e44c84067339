"""`certify`: the search finds a witness, and the checker turns it into a certificate."""

import math
import time
from dataclasses import replace

from exacttensor.arithmetic.choice import MAX_DIGITS, checked_digits
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.arithmetic.precision import isolated
from exacttensor.certify.certificate import Certificate, bits_for
from exacttensor.certify.check.bounds import Proof, lower_bounds
from exacttensor.certify.check.continuum import above_level
from exacttensor.certify.check.forms import States, rayleigh_ritz
from exacttensor.certify.check.witness import Best
from exacttensor.certify.continuum import continuum
from exacttensor.certify.search.chains import Solver
from exacttensor.certify.search.plan import PROOF_WORK, find_proof
from exacttensor.certify.search.residuals import RESIDUAL_WORK, estimate_residuals
from exacttensor.errors import InputError
from exacttensor.operators.problem.problem import Problem

_FLOAT_DIGITS = 14


@isolated
def certify(
    problem: Problem,
    states: States,
    digits: int | None = None,
    lower: bool = True,
    residuals: bool | None = None,
    enlargements: int = 1,
    *,
    solver: Solver | None = None,
) -> Certificate:
    """Return proved bounds for the K lowest levels, from a tree or CP function with K outputs.

    `digits` is the accuracy aimed at, by default that of the states; guard digits are chosen here. Without
    `lower`, only upper bounds are proved. By default a missing lower bound comes with a residual where that is
    cheap; `residuals` forces or forbids it. The one-dimensional bases of a separable problem may grow by half
    `enlargements` times. The gap of a long chain needs the ground states of its halves, which
    `solver(problem, absolute_error)` returns with their energy.
    """
    if not isinstance(states, States):
        raise InputError(f"the states must be a TreeFunction or a CPFunction, not {type(states).__name__}")
    digits = getattr(states.tensor.arithmetic, "digits", None) if digits is None else checked_digits(digits)
    started = time.perf_counter()
    ritz = rayleigh_ritz(problem, states, bits_for(digits))
    count, halfway = len(ritz.values), time.perf_counter()
    missing, seconds = (None,) * count, {"upper": halfway - started, "lower": 0.0}
    reasons = ("it was not asked for",) * count
    upper = Certificate(digits, tuple(ritz.values), missing, reasons, missing, None, seconds, Proof(Best()))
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


def with_witness(problem: Problem, states: States, stored: Certificate, finer: bool = False) -> Certificate:
    """Return the claims of a certificate that has no witness, with one that is searched for now."""
    digits = min((stored.digits or FLOAT_DIGITS) + 5, MAX_DIGITS) if finer else stored.digits
    found = certify(problem, states, digits, residuals=False, enlargements=1 + finer)
    threshold = stored.continuum and replace(
        stored.continuum, witness=found.continuum and found.continuum.witness
    )
    return replace(stored, witness=found.witness, continuum=threshold)
