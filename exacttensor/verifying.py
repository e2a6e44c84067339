"""Verifying a result, given as an object or as a file."""

from os import PathLike

from exacttensor.certify.linear_certificate import LinearVerification, replay_linear
from exacttensor.certify.verification import Verification, replay
from exacttensor.eigen.result import EigenResult
from exacttensor.errors import InputError
from exacttensor.linear.solution import LinearSolution
from exacttensor.loading import load


def verify(result: EigenResult | LinearSolution | str | PathLike[str]) -> Verification | LinearVerification:
    """Recompute a result's bounds from its problem, states and witness. The answer is true if they imply its own.

    For a file that holds no witness, one is searched for.
    """
    loaded = load(result) if isinstance(result, str | PathLike) else result
    if isinstance(loaded, LinearSolution):
        return replay_linear(loaded.equation, loaded.trials, loaded.certificate, loaded.digits)
    if not isinstance(loaded, EigenResult) or loaded.certificate is None:
        holder = "the argument is" if loaded is result else f"{result} holds"
        what = "network's result" if isinstance(loaded, EigenResult) else type(loaded).__name__
        raise InputError(
            f"{holder} a {what}, but only a result of solve on a basis, or of solve_linear, has bounds to verify"
        )
    problem, states, stored = loaded.problem, loaded.on_bases, loaded.certificate
    verification = replay(problem, states, stored)
    if stored.witness is None and not stored.first and verification.certificate is not None:
        from exacttensor.certify.prove import with_witness

        for finer in (False, True):
            if verification := replay(problem, states, with_witness(problem, states, stored, finer)):
                break
    return verification
