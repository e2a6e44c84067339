"""The error budget of a result."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from exacttensor.arithmetic.text import to_decimal
from exacttensor.tabulation import Table


class Contribution(NamedTuple):
    """An absolute error, the largest over the states. It is not `counted` if the caller fixed its cause."""

    error: float
    proved: bool
    counted: bool = True


class ErrorBudget(NamedTuple):
    """Why a computed value differs from the true one."""

    basis: Contribution
    rank: Contribution
    iteration: Contribution
    rounding: Contribution
    fit: Contribution = Contribution(0.0, True)  # of a potential that is no formula

    def parts(self) -> dict[str, Contribution]:
        """Return the parts by name; that of the fit only if there is one."""
        return {name: part for name, part in self._asdict().items() if name != "fit" or part.error}

    @property
    def total(self) -> float:
        """The sum of the parts that count towards the tolerance."""
        return sum(part.error for part in self if part.counted)

    @property
    def whole(self) -> float:
        """The sum of all parts, also of those that the caller has fixed."""
        return sum(part.error for part in self)

    def to_json(self) -> dict[str, Any]:
        return {name: part._asdict() for name, part in self.parts().items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "ErrorBudget":
        parts = (data[name] for name in cls._fields if name != "fit" or name in data)
        return cls(*(Contribution(float(p["error"]), bool(p["proved"]), bool(p["counted"])) for p in parts))

    def table(self) -> Table:
        return error_table(self.parts())


def error_table(parts: Mapping[str, Contribution]) -> Table:
    """Return the table of some errors by source."""
    rows = [
        (
            name,
            f"{to_decimal(part.error, 2, 'up'):.1e}" if part.error else "0",
            ("proved" if part.proved else "estimated") + ("" if part.counted else "; fixed by the caller"),
        )
        for name, part in parts.items()
    ]
    return Table(("source", "error", "status"), rows)
