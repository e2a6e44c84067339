"""The result of a diagnosis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, SupportsFloat

from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.arithmetic.text import decimal, to_decimal
from exacttensor.experiments.precision.forecast import Forecast
from exacttensor.experiments.report import Report
from exacttensor.tabulation import Printable, Table

PARTS = {
    "domain": "domain truncation",
    "basis": "basis",
    "optimisation": "rank and optimisation",
    "assembly": "matrix assembly",
    "contraction": "rounding in the contraction",
}
CONDITIONS = {
    "gram": "Gram matrix",
    "monomial": "monomial expansion",
    "cancellation": "sum over terms",
}
CAUSES = {
    "assembly": "the errors in the matrices",
    "contraction": "rounding in the contraction",
    "cancellation": "rounding in the contraction, magnified by terms that cancel",
    "unexplained": "rounding cannot explain it",
}
DEFAULT_ACCURACY = 1e-10
EXTRA_DIGITS = 8
"""Digits past the working precision in JSON, so that comparing its numbers agrees with its flags."""


def working_digits(bits: int) -> int:
    """Return the decimal digits that tell numbers of this precision apart, and no fewer than float64's."""
    return max(FLOAT_DIGITS, math.ceil(bits * math.log10(2)) + 1)


class Part(NamedTuple):
    """A signed share of the error, proved to lie within `radius` of `value`. Without a radius, an estimate."""

    value: Fraction
    radius: Fraction | None


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Printable):
    """Why a loss is not the true eigenvalue. The `parts` add up to `loss − reference` exactly.

    `reference` is the true eigenvalue; if the operator is unbounded below there is none, so it is the minimum
    of the space, and the parts "domain" and "basis" are missing. `below_minimum` and `below_true` are proved
    either way, or None. `rounding_bound` bounds |loss − exact quotient| for matrices rounded once, at `bits` bits.
    """

    loss: Fraction
    upper_bound: Any
    galerkin_minimum: Part
    true_eigenvalue: Part | None
    parts: Mapping[str, Part]
    below_minimum: bool | None
    below_true: bool | None
    cause: str | None
    conditions: Mapping[str, Any]
    rounding_bound: Any
    bits: int
    notes: tuple[str, ...]
    forecast: Forecast

    @property
    def reference(self) -> Fraction:
        return (self.true_eigenvalue or self.galerkin_minimum).value

    def digits_needed(self, accuracy: SupportsFloat | str = DEFAULT_ACCURACY, absolute: bool = False) -> int:
        """Estimate the digits at which matrices and rounding err by at most `accuracy`, relative by default."""
        return self.forecast.digits(accuracy, absolute)

    def to_json(self, extra_digits: int = EXTRA_DIGITS) -> dict[str, Any]:
        """Return the diagnosis as JSON data, with numbers as text and bounds rounded up.

        "estimates" holds whatever is not enclosed to the working precision; such a level is otherwise null.
        """

        def text(
            value: Any, digits: int = working_digits(self.bits) + extra_digits, rounding: Any = "nearest"
        ) -> str | None:
            return None if value is None else decimal(value, digits, rounding)

        levels = {"galerkin_minimum": self.galerkin_minimum, "true_eigenvalue": self.true_eigenvalue}
        blur = max(abs(self.reference), 1) / 10 ** working_digits(self.bits)
        known = {name: part for name, part in {**levels, **self.parts}.items() if part is not None}
        rough = {
            name: part.value for name, part in known.items() if part.radius is None or part.radius > blur
        }
        return {
            "loss": text(self.loss),
            "upper_bound": text(self.upper_bound, rounding="up"),
            **{
                name: None if name in rough else text(level and level.value) for name, level in levels.items()
            },
            "below_minimum": self.below_minimum,
            "below_true": self.below_true,
            "cause": self.cause,
            "parts": {
                **dict.fromkeys(PARTS),
                **{name: text(part.value, 17) for name, part in self.parts.items()},
            },
            "estimates": {name: text(value, 17) for name, value in rough.items()},
            "conditions": {name: text(value, 3) for name, value in self.conditions.items()},
            "rounding_bound": text(self.rounding_bound, 3, "up"),
        }

    def report(self) -> Report:
        """Return the diagnosis laid out for people."""
        data = self.to_json(extra_digits=0)

        def status(name: str, part: Part | None) -> str:
            if part is None or part.radius is None:
                return "estimate" if part else "none"
            if name in data["estimates"]:
                return f"estimate, within ±{decimal(part.radius, 1, 'up')}"
            return f"proved to ±{decimal(part.radius, 1, 'up')}" if part.radius else "exact"

        levels = [
            ("loss", data["loss"], ""),
            ("exact quotient of the state", data["upper_bound"], "proved upper bound"),
            (
                "minimum of the space",
                best(data, "galerkin_minimum"),
                status("galerkin_minimum", self.galerkin_minimum),
            ),
            (
                "true eigenvalue",
                best(data, "true_eigenvalue"),
                status("true_eigenvalue", self.true_eigenvalue),
            ),
        ]
        parts = [
            (PARTS.get(name, name), signed(part.value), status(name, part))
            for name, part in self.parts.items()
        ]
        total = (
            "loss - true eigenvalue" if self.true_eigenvalue else "loss - minimum",
            signed(self.loss - self.reference),
            "",
        )
        conditions = [
            (f"condition of the {CONDITIONS[name]}", value) for name, value in data["conditions"].items()
        ]
        conditions.append((f"rounding bound at {self.bits} bits, exact matrices", data["rounding_bound"]))
        conditions.append(
            (f"digits for an accuracy of {DEFAULT_ACCURACY:g} (estimate)", self.digits_needed())
        )
        tables = [Table((), levels), Table(("part", "size", ""), [*parts, total]), Table((), conditions)]
        return Report("diagnosis", [data], tables, [self._verdict(), *self.notes])

    def _verdict(self) -> str:
        if self.cause:
            also = " and the true eigenvalue" if self.below_true else ""
            return f"The loss is BELOW the minimum of its space{also}. Cause: {self.cause} ({CAUSES[self.cause]})."
        if self.below_minimum is None:
            return "Whether the loss is below the minimum of its space could not be proved either way."
        return "The loss is not below the minimum of its space."

    def _parts(self) -> Sequence[Table | str]:
        return self.report()._parts()


def best(data: Mapping[str, Any], level: str) -> str | None:
    """Return a level from a diagnosis's JSON data, be it enclosed or an estimate."""
    return data[level] or data["estimates"].get(level)


def signed(value: Any) -> str:
    """Return a number of any size with its sign and three digits."""
    return f"{to_decimal(value, 3):+.2e}" if value else "0"
