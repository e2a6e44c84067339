"""Verifying a result, given as an object or as a file."""

from os import PathLike

from exacttensor.certify.verification import Verification, check
from exacttensor.eigen.result import EigenResult
from exacttensor.errors import InputError
from exacttensor.loading import load


def verify(result: EigenResult | str | PathLike[str]) -> Verification:
    """Recompute a result's bounds from its problem and states alone. The answer is true if they imply its own."""
    loaded = load(result) if isinstance(result, str | PathLike) else result
    if not isinstance(loaded, EigenResult) or loaded.certificate is None:
        holder = "the argument is" if loaded is result else f"{result} holds"
        what = "network's result" if isinstance(loaded, EigenResult) else type(loaded).__name__
        raise InputError(f"{holder} a {what}, but only a result of solve on a basis has bounds to verify")
    return check(loaded.problem, loaded.function, loaded.certificate)
