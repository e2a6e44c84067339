"""Everything that is proved about the lowest levels of a problem, given some states."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from flint import arb

from exacttensor.arithmetic import Balls, floating
from exacttensor.arithmetic.bounds import lower_bound, upper_bound
from exacttensor.certify.check.bounds import Proof
from exacttensor.certify.check.continuum import Continuum
from exacttensor.certify.check.counting import Counting
from exacttensor.certify.witness_records import from_entries, to_entries
from exacttensor.checks import positive, whole
from exacttensor.errors import FileFormatError
from exacttensor.storage.archive import Record, Saveable

_FLOAT_BITS = 48
_EXACT = Balls(20)  # packing is bit for bit at any precision


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Saveable):
    """Level `first` + k, counted from 0 by min-max, lies between `lower_bounds[k]` and `upper_bounds[k]`.

    The bounds are floats, or `mpf` of `digits` digits, and print rounded outward. Where a lower bound is None
    or only rough, `reasons[k]` says why. `residuals[k]` estimates ‖Hu − θu‖ / ‖u‖ for the k-th Ritz vector, if
    that was computed. `ritz_values` and `lower_points` are the unrounded balls and points. `seconds` has
    "upper" and "lower". `witness` is what `verify` replays; a file of format version 1 has none.
    """

    kind: ClassVar[str] = "certificate"
    digits: int | None
    ritz_values: tuple[arb, ...]
    lower_points: tuple[arb | None, ...]
    reasons: tuple[str | None, ...]
    residuals: tuple[float | None, ...]
    continuum: Continuum | None
    seconds: Mapping[str, float]
    witness: Proof | Counting | None = None
    first: int = 0
    accuracy: float | None = None

    @property
    def upper_bounds(self) -> tuple[Any, ...]:
        return tuple(upper_bound(value, self.digits) for value in self.ritz_values)

    @property
    def lower_bounds(self) -> tuple[Any, ...]:
        return tuple(
            None if point is None else lower_bound(point, self.digits) for point in self.lower_points
        )

    @property
    def widths(self) -> tuple[float | None, ...]:
        """The distance between the bounds, relative to the larger in size."""
        with Balls((self.digits or 17) + 20).context():
            pairs = zip(self.lower_points, (value.upper() for value in self.ritz_values), strict=True)
            return tuple(
                None if low is None else float((high - low) / max(abs(high), abs(low))) if high > low else 0.0
                for low, high in pairs
            )

    @property
    def threshold(self) -> float | None:
        """A proved lower bound for the start of the continuum: infinite if there is none, None if unknown."""
        return None if self.continuum is None else self.continuum.start

    @property
    def is_eigenvalue(self) -> tuple[bool | None, ...]:
        """True if a level is proved to lie below the continuum, False if its value does not, None if undecided."""
        known = self.continuum
        return tuple(None if known is None else known.admits(float(bound)) for bound in self.upper_bounds)

    def __repr__(self) -> str:
        rows = zip(self.lower_bounds, self.upper_bounds, self.reasons, strict=True)
        return "\n".join(
            f"level {k} ≤ {high}  (no lower bound: {reason})"
            if low is None
            else f"{low} ≤ level {k} ≤ {high}" + (f"  (a rough lower bound: {reason})" if reason else "")
            for k, (low, high, reason) in enumerate(rows, self.first)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_record, (self.to_record(),)

    def to_record(self) -> Record:
        points = [arb(0) if point is None else point for point in self.lower_points]
        known = self.continuum
        return {
            "digits": self.digits,
            "ritz_values": _EXACT.pack(np.array(self.ritz_values)),
            "lower_points": _EXACT.pack(np.array(points)),
            "proved": [point is not None for point in self.lower_points],
            "reasons": self.reasons,
            "residuals": self.residuals,
            "continuum": known and [known.start.hex(), known.latest.hex()],
            "seconds": dict(self.seconds),
            "first": self.first,
            "accuracy": self.accuracy,
            "witness": to_entries(self.witness),
            "continuum_witness": to_entries(known and known.witness),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        known, points = record["continuum"], _EXACT.unpack(record["lower_points"])
        start, latest = map(float.fromhex, known or ["nan"] * 2)
        values = _EXACT.unpack(record["ritz_values"])
        if not values.shape == points.shape == (len(record["residuals"]),) == (len(record["reasons"]),):
            raise FileFormatError("damaged: the parts of the certificate differ in length")
        return cls(
            floating(record["digits"]).digits,
            tuple(values),
            tuple(point if proved else None for point, proved in zip(points, record["proved"], strict=True)),
            tuple(None if reason is None else str(reason) for reason in record["reasons"]),
            tuple(None if residual is None else float(residual) for residual in record["residuals"]),
            None
            if known is None
            else Continuum(start, latest, from_entries(record.get("continuum_witness"))),
            record["seconds"],
            from_entries(record.get("witness")),
            whole(record.get("first", 0), "first", 0),
            record.get("accuracy") and positive(record["accuracy"], "accuracy"),
        )


def bits_for(digits: int | None) -> int:
    """Return the relative accuracy, in bits, to which a Ritz value is enclosed."""
    return _FLOAT_BITS if digits is None else math.ceil((digits + 1) * math.log2(10))
