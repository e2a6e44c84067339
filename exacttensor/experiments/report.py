"""What an experiment is given and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exacttensor.checks import whole
from exacttensor.errors import InputError, LimitError
from exacttensor.tabulation import Printable, Table, csv_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_DIGITS = 500
"""Of an experiment that proves the true eigenvalue to as many digits, which takes minutes at twice that."""
MAX_DIMENSION = 50_000
MAX_SIZE = 300
MAX_INEXACT_SIZE = 150
"""For an inexact assembly in N digits, whose size³ operations are each rounded singly."""
MAX_RANK = 100
MAX_OVERLAPS = 2_000_000
"""The largest dimension · rank²."""
MAX_STEPS = 1_000_000


def check_work(dimension: int, rank: int, size: int, inexact_in_digits: bool) -> None:
    """Refuse settings that are each within their limit, but together past reach."""
    if dimension * rank**2 > MAX_OVERLAPS:
        raise LimitError(f"dimension · rank² is at most {MAX_OVERLAPS:,}, not {dimension * rank**2:,}")
    if inexact_in_digits:
        whole(size, "a size for an inexact assembly in N digits", 1, MAX_INEXACT_SIZE)


@dataclass(frozen=True)
class Settings:
    """The flags of `exacttensor reproduce`. None leaves the choice to the experiment."""

    digits: int | None = None
    data: Path | None = None
    dimension: int | None = None
    samples: int | None = None
    trials: int | None = None
    plot: Path | None = None
    seed: int = 0
    progress: bool = False
    size: int | None = None
    rank: int | None = None
    steps: int | None = None
    learning_rate: float | str | None = None
    start: float | str | None = None
    assembly: str | None = None

    def __post_init__(self) -> None:
        for name in ("data", "plot"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Path(getattr(self, name)))

    def given(self) -> list[str]:
        """Return the names of the optional settings that are set."""
        optional = (field.name for field in fields(self) if field.default is None)
        return [name for name in optional if getattr(self, name) is not None]

    def only(self, options: Sequence[str]) -> "Settings":
        """Return the settings with every optional one but `options` unset."""
        unset: dict[str, Any] = {name: None for name in self.given() if name not in options}
        return replace(self, **unset)


@dataclass(frozen=True, repr=False)
class Report(Printable):
    """An experiment's outcome: `rows` of JSON data for programs, `tables` and `notes` for people."""

    name: str
    rows: Sequence[dict[str, Any]]
    tables: Sequence[Table]
    notes: Sequence[str] = ()
    draw: Callable[[], "Figure"] | None = None

    def to_json(self) -> dict[str, Any]:
        return {"rows": [{"experiment": self.name, **row} for row in self.rows], "notes": list(self.notes)}

    def _parts(self) -> Sequence[Table | str]:
        return [*self.tables, "\n".join(self.notes)]


@dataclass(frozen=True, repr=False)
class Reports(Printable):
    """The outcomes of several experiments."""

    reports: Sequence[Report]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of all experiments, as JSON data."""
        return self.to_json()["rows"]

    def to_csv(self) -> str:
        """Return `rows` as CSV."""
        return csv_rows(self.rows)

    def plot(self) -> "Figure":
        """Draw the losses of a single table against the step, beside the minimum of the space."""
        if len(self.reports) != 1 or self.reports[0].draw is None:
            raise InputError("to plot the losses, reproduce table1 or table2 alone")
        return self.reports[0].draw()

    def to_json(self) -> dict[str, Any]:
        parts = [report.to_json() for report in self.reports]
        return {key: [item for part in parts for item in part[key]] for key in ("rows", "notes")}

    def _parts(self) -> Sequence[Table | str]:
        return [part for report in self.reports for part in report._parts()]
