"""What follows from the fields of a frozen basis: its record, its parameters, and its place among the families."""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import sympy

from exacttensor.bases.interval import Interval
from exacttensor.bases.parameters import Exact, Symbols, Values, parameters_of, replacements, substituted
from exacttensor.formulas.text import to_text

NAMED: dict[str, Any] = {}
"""Every class that has been imported and states a `name`."""


class Described:
    """A frozen dataclass that its arguments describe in full."""

    name: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            NAMED[cls.name] = cls

    @property
    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}

    @cached_property
    def parameters(self) -> Symbols:
        """The free symbols in the ends, the scale and the other arguments."""
        return parameters_of(*self._arguments.values())

    def subs(self, *values: Values, **by_name: Exact) -> Self:
        """Return the basis with values for parameters, as in `subs({s: 0, t: 1})` or `subs(s=0, t=1)`."""
        chosen = replacements(self.parameters, values, by_name)
        return replace(self, **{name: substituted(value, chosen) for name, value in self._arguments.items()})

    def to_record(self) -> dict[str, Any]:
        """Return the basis as JSON data, which `catalogue.basis_from_record` reads back."""
        return {"family": self.name} | {name: _recorded(value) for name, value in self._arguments.items()}


def _recorded(value: Any) -> Any:
    if isinstance(value, Interval | Described):
        return value.to_record()
    if isinstance(value, tuple):
        return [_recorded(item) for item in value]
    return to_text(value) if isinstance(value, sympy.Basic) else value
