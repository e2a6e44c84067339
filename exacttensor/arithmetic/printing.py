"""Printing exact numbers of any length. Python refuses to write an integer of more than 4,300 digits."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from exacttensor.arithmetic.precision import locked

_PRINTERS = ("__str__", "__repr__", "latex", "_repr_latex_", "to_json")


@contextmanager
def all_digits() -> Iterator[None]:
    """Lift the limit within a block or a function. It guards the caller's own parsing too, so it is put back."""
    with locked():
        limit = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            yield
        finally:
            sys.set_int_max_str_digits(limit)


class PrintsInFull:
    """Its subclasses write their text, LaTeX and JSON within `all_digits`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in filter(vars(cls).__contains__, _PRINTERS):
            setattr(cls, name, all_digits()(getattr(cls, name)))
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]  # `dataclass` then adds none of its own

    @all_digits()
    def __repr__(self: Any) -> str:
        shown = (f"{field.name}={getattr(self, field.name)!r}" for field in fields(self) if field.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"
