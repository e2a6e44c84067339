"""Intervals with exact ends, and the ways in which a user writes one or several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import sympy

from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.parameters import (
    Exact,
    Symbols,
    Values,
    is_infinite,
    may_precede,
    names,
    parameters_of,
    refuse_parameters,
    replacements,
    substituted,
    symbolic_end,
)
from exacttensor.checks import Item, as_list, for_each, suggestion
from exacttensor.errors import InputError
from exacttensor.formulas.numbers import exact_end
from exacttensor.formulas.text import to_text

_NAMED = {"line": (-sympy.oo, sympy.oo), "half-line": (0, sympy.oo)}


@dataclass(frozen=True, init=False)
class Interval(PrintsInFull):
    """The interval from `start` to `end`: exact constants (0.1 is 1/10, "pi/2" is π/2), ±oo, or parameters.

    With parameters, the start is taken to lie below the end unless that is provably false.
    """

    start: sympy.Expr
    end: sympy.Expr

    def __init__(self, start: Exact, end: Exact) -> None:
        object.__setattr__(self, "start", symbolic_end(start))
        object.__setattr__(self, "end", symbolic_end(end))
        if not may_precede(self.start, self.end):
            whatever = f" for every value of {names(self.parameters)}" if self.parameters else ""
            raise InputError(
                f"the interval {self} is reversed or empty{whatever}: its start must lie below its end"
            )

    @staticmethod
    def of(value: "Domain", read_end: Callable[[Any], sympy.Expr] = exact_end) -> "Interval":
        """Return the interval written as a pair of ends, "line" or "half-line".

        Its ends are numbers, unless `read_end` is `symbolic_end`.
        """
        if isinstance(value, Interval):
            if read_end is not symbolic_end:
                refuse_parameters(value, f"the interval {value}")
            return value
        ends = _named(value) or as_list(value)
        if ends is None:
            hint = suggestion(str(value), _NAMED)
            raise InputError(f"{repr(value)[:60]} is not a list of two ends, 'line' or 'half-line'{hint}")
        if len(ends) != 2:
            raise InputError(f"an interval has two ends, not {len(ends)}")
        return Interval(*map(read_end, ends))

    @property
    def bounded(self) -> bool:
        """Whether both ends are finite."""
        return not (is_infinite(self.start) or is_infinite(self.end))

    @property
    def length(self) -> sympy.Expr:
        """The measure of the domain, the integral of 1."""
        return self.end - self.start

    @cached_property
    def parameters(self) -> Symbols:
        """The free symbols in the ends."""
        return parameters_of(self.start, self.end)

    def subs(self, *values: Values, **by_name: Exact) -> "Interval":
        """Return the interval with values for parameters."""
        return Interval(*substituted((self.start, self.end), replacements(self.parameters, values, by_name)))

    def to_record(self) -> list[str]:
        """Return the ends as text, which `Interval.of` reads back."""
        return [to_text(end) for end in (self.start, self.end)]

    def __str__(self) -> str:
        return f"[{self.start}, {self.end}]"


@dataclass(frozen=True)
class Levels(Interval):
    """A finite set as a domain. `start` and `end` are its least and greatest points."""

    points: tuple[sympy.Expr, ...]

    def __post_init__(self) -> None:
        if len(set(self.points)) < len(self.points):
            raise InputError(f"the levels {self} are not distinct")

    @property
    def length(self) -> sympy.Expr:
        return sympy.Integer(len(self.points))

    def __str__(self) -> str:
        return "{" + ", ".join(map(str, self.points[:8])) + (", …}" if len(self.points) > 8 else "}")


Domain: TypeAlias = Interval | Sequence[Exact] | str
"""An interval, a pair of ends, "line" or "half-line"."""


def _named(value: Any) -> tuple[Any, Any] | None:
    return _NAMED.get(value.strip().lower()) if isinstance(value, str) else None


def listed_domains(domain: Any) -> list[Any] | None:
    """Return the entries of a list of domains; None for a single domain, such as a pair of ends."""
    entries = as_list(domain) or []
    listed = any(e is None or isinstance(e, Interval) or _named(e) or as_list(e) is not None for e in entries)
    return entries if listed else None


def each_domain(domain: Any, dimension: int, read: Callable[[Any], Item]) -> list[Item]:
    """Read one domain for all variables, or a list with one for each. Equal entries are read once."""
    known: dict[Any, Item] = {}

    def once(entry: Any) -> Item:
        key = entry if isinstance(entry, Interval) else repr(as_list(entry) or entry)
        if key not in known:
            known[key] = read(entry)
        return known[key]

    entries = listed_domains(domain)
    return [read(domain)] * dimension if entries is None else for_each(entries, dimension, once, "domain")
