"""Intervals with exact ends."""

from dataclasses import dataclass
from typing import Any

import sympy

from exacttensor.errors import InputError
from exacttensor.formulas.numbers import exact_end
from exacttensor.formulas.signs import compare
from exacttensor.formulas.text import to_text

_NAMED = {"line": (-sympy.oo, sympy.oo), "half-line": (0, sympy.oo)}


@dataclass(frozen=True)
class Interval:
    """The interval from `start` to `end`: exact sympy constants (0.1 is 1/10, "pi/2" is π/2) or ±oo."""

    start: Any
    end: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", exact_end(self.start))
        object.__setattr__(self, "end", exact_end(self.end))
        if compare(self.start, self.end) >= 0:
            raise InputError(f"the interval {self} is reversed or empty: its start must lie below its end")

    @staticmethod
    def of(value: Any) -> "Interval":
        """Return the interval written as a pair of ends, "line" or "half-line"."""
        if isinstance(value, Interval):
            return value
        ends: Any = _NAMED.get(value, ()) if isinstance(value, str) else value
        try:
            start, end = ends
        except (TypeError, ValueError):
            raise InputError(f"a domain is two ends, 'line' or 'half-line', not {value!r}") from None
        return Interval(start, end)

    @property
    def bounded(self) -> bool:
        """Whether both ends are finite."""
        return bool(self.start.is_finite and self.end.is_finite)

    @property
    def length(self) -> sympy.Expr:
        """The measure of the domain, the integral of 1."""
        return self.end - self.start

    def to_record(self) -> list[str]:
        """Return the ends as text, which `Interval.of` reads back."""
        return [to_text(end) if end.is_finite else str(end) for end in (self.start, self.end)]

    def __str__(self) -> str:
        return f"[{self.start}, {self.end}]"
