"""The enclosure of ⟨f, u⟩ with its witness, and its replay. Nothing here imports the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.bounds import lower_bound, upper_bound
from exacttensor.arithmetic.precision import isolated
from exacttensor.bases.derivation import derived_afresh
from exacttensor.certify.check.linear.enclosure import (
    MAX_LIMBS,
    Enclosure,
    Equation,
    LinearProof,
    enclose_form,
    enclose_without_trial,
    enclosure,
    lowest_level,
)
from exacttensor.certify.check.linear.forms import forms_of
from exacttensor.certify.check.witness import require
from exacttensor.certify.witness_records import MALFORMED, from_entries, to_entries
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.archive import Record
from exacttensor.tabulation import Printable, Table

Trial: TypeAlias = TreeFunction | CPFunction | None
"""The approximate solution for one source; None is the function 0."""

UNKNOWN = Enclosure(arb.neg_inf(), arb.pos_inf(), arb.pos_inf())

_EXACT = Balls(20)  # packing is bit for bit at any precision


def working_balls(tolerance: float) -> Balls:
    """Return balls with digits to spare for a relative tolerance."""
    return Balls(math.ceil(30 - math.log10(tolerance)))


@dataclass(frozen=True, eq=False)
class LinearCertificate:
    """What is claimed, the witness that proves it, and the `cause` of a bound that is missing or rough."""

    enclosure: Enclosure
    witness: LinearProof | None = None
    cause: str = ""

    def to_record(self) -> Record:
        points = [
            _EXACT.pack(_EXACT.array([point])) if point.is_finite() else None for point in self.enclosure
        ]
        return {"points": points, "witness": self.witness and to_entries(self.witness), "cause": self.cause}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        pairs = zip(record["points"], UNKNOWN, strict=True)
        points = (missing if point is None else _EXACT.unpack(point)[0] for point, missing in pairs)
        return cls(Enclosure(*points), from_entries(record["witness"]), str(record["cause"]))


@dataclass(frozen=True, eq=False, repr=False)
class LinearVerification(Printable):
    """The recomputed `enclosure`, and the stored claims that it does not imply. It is true if there are none."""

    equation: Equation
    enclosure: Enclosure
    digits: int | None
    failures: tuple[str, ...]

    @property
    def problem(self) -> Problem:
        return self.equation.problem

    @property
    def verified(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.verified

    @property
    def _texts(self) -> list[str | None]:
        pairs = zip(self.enclosure, (lower_bound, upper_bound, upper_bound), strict=True)
        return [
            str(rounded(point, self.digits or 17)) if point.is_finite() else None for point, rounded in pairs
        ]

    @property
    def _statement(self) -> dict[str, str]:
        """The equation that the bounds speak of, beside the problem."""
        function, lifting = self.equation.function, self.equation.lifting
        source = str(self.equation.formula) if function is None else repr(function)
        return {"source": source} | ({} if lifting is None else {"boundary_values": str(lifting)})

    def _parts(self) -> list[Table | str]:
        stated = "; ".join(f"{name}: {text[:200]}" for name, text in self._statement.items())
        header = ("⟨f, u⟩ at least", "at most", "error in the energy norm")
        verdict = [f"FAILED: {failure}." for failure in self.failures] or [
            "Verified: these imply every stored bound."
        ]
        table = Table(header, [self._texts], "Recomputed from the equation and the solution")
        return [f"{self.problem!r}; {stated}", table, "\n".join(verdict)]

    def to_json(self) -> dict[str, Any]:
        """Return JSON data, with every bound as text that is rounded outward."""
        verdict = {
            "verified": self.verified,
            "failures": list(self.failures),
            "problem": self.problem.to_record(),
        }
        names = ("lower_bound", "upper_bound", "energy_error")
        return verdict | self._statement | dict(zip(names, self._texts, strict=True))


@isolated
@derived_afresh()
def replay_linear(
    equation: Equation, trials: Sequence[Trial], stored: LinearCertificate, digits: int | None
) -> LinearVerification:
    """Recompute the bounds, taking nothing from `stored` but its witness. Every integral is derived again.

    Another machine rounds differently, so before a claim is rejected it gets a second, finer recomputation.
    """
    witness = LinearCertificate.from_record(stored.to_record()).witness  # which remembers no check
    for more in (0, 2):
        try:
            fresh = _recomputed(equation, trials, witness, more)
        except MALFORMED:
            fresh = UNKNOWN
        claim = stored.enclosure
        holds = claim.lower <= fresh.lower, claim.upper >= fresh.upper, claim.error >= fresh.error
        names = ("lower bound", "upper bound", "bound of the error in the energy norm")
        failures = tuple(
            f"the stored {name} is not implied" for name, ok in zip(names, holds, strict=True) if not ok
        )
        if not failures:
            break
    return LinearVerification(equation, fresh, digits, failures)


def _recomputed(
    equation: Equation, trials: Sequence[Trial], witness: LinearProof | None, more: int
) -> Enclosure:
    require(
        witness is not None and all(one.limbs <= MAX_LIMBS for one in witness.inverses), "there is no witness"
    )
    assert witness is not None
    balls, pairs = witness.balls(more), []
    with balls.context():
        level = lowest_level(equation.problem, witness.lowest, balls)
        for source, trial, inverse in zip(equation.sources, trials, witness.inverses, strict=True):
            if trial is None:
                pairs.append(enclose_without_trial(equation.problem, source, level, balls))
                continue
            forms = forms_of(equation.problem, source, trial, inverse.limbs + more)
            with forms.balls.context():
                pairs.append(enclose_form(forms, level, inverse.heat))
        return enclosure(equation, pairs, balls)
