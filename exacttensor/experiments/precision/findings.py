"""The result of a sweep."""

import textwrap
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from exacttensor.arithmetic import RATIONALS
from exacttensor.experiments.precision.cells import CellOutcome, Row, StudyCell, breaks_down, excess
from exacttensor.experiments.precision.diagnosis import CONDITIONS, PARTS, signed
from exacttensor.experiments.report import Report
from exacttensor.tabulation import Printable, Table, csv_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Study(Printable):
    """One row for each cell, ordered by dimension, size, digits and assembly."""

    cells: tuple[StudyCell, ...]
    outcomes: tuple[CellOutcome, ...]
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> list[Row]:
        """The rows as JSON data. Energies are text, so that they keep their digits."""
        return [deepcopy(outcome.row) for outcome in self.outcomes]

    def to_json(self) -> dict[str, Any]:
        return {"rows": self.rows, "accuracy": self.cells[0].accuracy, "notes": list(self.notes)}

    def to_csv(self) -> str:
        """Return the rows as CSV, with a column for each part and each condition number."""
        return csv_rows([_flat(row) for row in self.rows])

    def plot(self) -> "Figure":
        """Draw the signed error against the size, a loss history against the floor, and the breakdown maps."""
        from exacttensor.experiments.precision.plots import overview

        return overview(self)

    def report(self) -> Report:
        """Return the sweep laid out for people."""
        header = (
            "d",
            "size",
            "digits",
            "assembly",
            "loss",
            "loss - minimum",
            "from matrices",
            "from rounding",
            "needs",
            "flag",
        )
        rows = self.rows
        first = self.cells[0]
        method = "at its minimum" if first.steps is None else f"after {first.steps} Adam steps"
        notes = [
            f"needs: estimated digits for a relative error of {first.accuracy:g} from matrices and rounding."
        ]
        if not first.problem.is_separable:
            notes.append(
                "The problem is coupled, so the minimum of each space is the best that a solver found."
            )
        notes += [textwrap.fill(note, 110) for note in self.notes]
        return Report(
            "study",
            rows,
            [Table(header, list(map(_line, rows)), f"The loss {method}, rank {first.rank}")],
            notes,
        )

    def _parts(self) -> Sequence[Table | str]:
        return self.report()._parts()


def _line(row: Row) -> tuple[Any, ...]:
    settings = row["dimension"], row["size"], row["digits"], row["assembly"]
    if row["status"] != "ok":
        return (*settings, *[None] * 5, f"{row['status']}: {row['message']}")
    flag = "undecided" if row["below_minimum"] is None else ""
    if row["cause"]:
        flag = f"{'true eigenvalue' if row['below_true'] else 'minimum'}: {row['cause']}"
        flag = f"BELOW {flag}" if breaks_down(row) else f"below {flag} (within the rounding bound)"
    shares = (signed(RATIONALS.scalar(row["parts"][name])) for name in ("assembly", "contraction"))
    return (
        *settings,
        f"{Decimal(row['loss']):.17g}",
        signed(excess(row)),
        *shares,
        row["digits_needed"],
        flag,
    )


def _flat(row: Row) -> Row:
    parts, conditions = row.pop("parts") or {}, row.pop("conditions") or {}
    row |= {f"{name}_part": parts.get(name) for name in PARTS}
    row |= {f"{name}_condition": conditions.get(name) for name in CONDITIONS}
    return row | {"estimates": " ".join(row["estimates"] or ())}
