"""Checking stored bounds by replaying their witness. Nothing here imports the search."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.bounds import texts
from exacttensor.arithmetic.precision import isolated
from exacttensor.bases.derivation import derived_afresh
from exacttensor.certify.certificate import Certificate, bits_for
from exacttensor.certify.check.bounds import Proof, counted_bounds, lower_bounds
from exacttensor.certify.check.continuum import above_level, check_continuum
from exacttensor.certify.check.forms import States
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.witness import Best
from exacttensor.certify.ritz import rayleigh_ritz
from exacttensor.certify.witness_records import MALFORMED
from exacttensor.errors import MismatchError, SingularError
from exacttensor.operators.problem.problem import Problem
from exacttensor.tabulation import Printable, Table

_EXACT = Balls(20)  # binary numbers enter balls, and are compared, without rounding
_MORE_BITS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Printable):
    """The recomputed `certificate`, None if the states give no bounds, and the stored claims it does not imply.

    It is true exactly when there are no `failures`. It speaks of the stored `problem`, so it shows that too.
    """

    problem: Problem
    stored: Certificate
    certificate: Certificate | None
    failures: tuple[str, ...]

    @property
    def verified(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.verified

    @property
    def upper_bounds(self) -> tuple[Any, ...]:
        """The recomputed upper bounds."""
        return () if self.certificate is None else self.certificate.upper_bounds

    @property
    def lower_bounds(self) -> tuple[Any, ...]:
        """The recomputed lower bounds, None where there is no proof."""
        return () if self.certificate is None else self.certificate.lower_bounds

    def _parts(self) -> list[Table | str]:
        pairs = zip(self.lower_bounds, self.upper_bounds, strict=True)
        rows = [(k, *bounds) for k, bounds in enumerate(pairs, self.stored.first)]
        table = Table(
            ("state", "lower bound", "upper bound"), rows, "Recomputed from the problem and the states"
        )
        verdict = [f"FAILED: {failure}." for failure in self.failures] or [
            "Verified: these imply every stored bound."
        ]
        return [repr(self.problem), table if rows else "", "\n".join(verdict)]

    def to_json(self) -> dict[str, Any]:
        """Return JSON data, with every bound as text that is rounded outward."""
        return {
            "verified": self.verified,
            "failures": list(self.failures),
            "problem": self.problem.to_json(),
            "upper_bounds": texts(self.upper_bounds),
            "lower_bounds": texts(self.lower_bounds),
            "lower_bound_reasons": list(self.certificate.reasons) if self.certificate else [],
            "stored_upper_bounds": texts(self.stored.upper_bounds),
            "stored_lower_bounds": texts(self.stored.lower_bounds),
        }


@isolated
@derived_afresh()
def replay(problem: Problem, states: States, stored: Certificate) -> Verification:
    """Recompute the bounds, taking nothing from `stored` but its witness and the number of digits to aim at.

    Every integral is derived again, since whoever made the file may have filled the cache too. Another machine
    rounds differently, so before a claim is rejected it gets a second, finer recomputation.
    """
    copy = Certificate.from_record(stored.to_record())  # whose witness remembers no check
    bits = bits_for(stored.digits)
    try:
        fresh = _recomputed(problem, states, copy, bits)
        if _failures(stored, fresh):
            finer = _recomputed(problem, states, replace(copy, accuracy=None), bits + _MORE_BITS)
            fresh = min(fresh, finer, key=lambda certificate: len(_failures(stored, certificate)))
    except (MismatchError, SingularError) as error:
        return Verification(problem, stored, None, (str(error),))
    return Verification(problem, stored, fresh, tuple(_failures(stored, fresh)))


def _recomputed(problem: Problem, states: States, stored: Certificate, bits: int) -> Certificate:
    if stored.first:
        try:
            points, values = counted_bounds(problem, states, stored.first, stored.witness, bits)  # type: ignore[arg-type]
        except MALFORMED as error:
            raise MismatchError(f"the witness does not count the levels: {error}") from None
        following = points[-1]
    else:
        ritz = rayleigh_ritz(problem, states, bits, stored.accuracy)
        values, points, following = ritz.values, [None] * len(ritz.values), None
        with suppress(*MALFORMED):
            *points, following = lower_bounds(ritz, stored.witness or Proof(Best()))  # type: ignore[arg-type]
    continuum = above_level(following)
    with suppress(*MALFORMED):
        if stored.continuum is not None and stored.continuum.witness is not None:
            continuum = check_continuum(Hamiltonian.of(problem), stored.continuum.witness)
    reasons = tuple("the witness proves none" if point is None else None for point in points)
    found = {"ritz_values": tuple(values), "lower_points": tuple(points), "residuals": (None,) * len(values)}
    return replace(stored, **found, reasons=reasons, continuum=continuum, seconds={})  # type: ignore[arg-type]


def _failures(stored: Certificate, fresh: Certificate) -> list[str]:
    failures = []
    for k, (bound, value) in enumerate(zip_longest(stored.upper_bounds, fresh.ritz_values)):
        if bound is not None and (value is None or not value <= _EXACT.scalar(bound)):
            found = "there is no such state" if value is None else f"the states give {fresh.upper_bounds[k]}"
            failures.append(f"the stored upper bound {bound} of state {k} is not implied: {found}")
    for k, (bound, point) in enumerate(zip_longest(stored.lower_bounds, fresh.lower_points)):
        if bound is not None and (point is None or not point >= _EXACT.scalar(bound)):
            found = "none is proved" if point is None else f"only {fresh.lower_bounds[k]} is proved"
            failures.append(f"the stored lower bound {bound} of state {k} is not implied: {found}")
    if stored.threshold is not None and (fresh.threshold is None or not stored.threshold <= fresh.threshold):
        failures.append(f"the stored start of the continuum, {stored.threshold}, is not implied")
    for k, (bound, claim) in enumerate(zip(stored.upper_bounds, stored.is_eigenvalue, strict=True)):
        if claim is False and (fresh.continuum is None or fresh.continuum.admits(float(bound)) is not False):
            failures.append(f"the stored claim that state {k} is not below the continuum is not implied")
    return failures
