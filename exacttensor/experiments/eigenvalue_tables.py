"""Tables 1 and 2: each published value beside our loss and beside what is provably possible."""

import math
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

from flint import arb

from exacttensor.arithmetic import FLOAT64, Balls, floating
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.arithmetic.text import decimal
from exacttensor.certify.galerkin import galerkin_minimum, lowest_eigenvalue
from exacttensor.certify.prove import certify
from exacttensor.checks import one_of, whole
from exacttensor.eigen.cp_descent import Descent
from exacttensor.eigen.settings import read_positive
from exacttensor.experiments.assemblies import ASSEMBLIES
from exacttensor.experiments.hu_jin import RUNS, PaperRun
from exacttensor.experiments.report import (
    MAX_DIGITS,
    MAX_DIMENSION,
    MAX_RANK,
    MAX_SIZE,
    MAX_STEPS,
    Report,
    Settings,
    check_work,
)
from exacttensor.storage.figures import check_format, save_figure
from exacttensor.tabulation import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GUARD_DIGITS = 10
TABLE_OPTIONS = ("digits", "dimension", "size", "rank", "steps", "learning_rate", "start", "assembly", "plot")
TITLES = {1: "Table 1: -Δ on [0, 1]^d", 2: "Table 2: -Δ + |x|² on [-5, 5]^d"}
LINES = {
    "published": "published",
    "loss": "our loss",
    "upper_bound": "proved upper bound",
    "galerkin_minimum": "minimum of the space",
    "true_value": "true eigenvalue",
}
BELOW = {"true_value": "BELOW the true eigenvalue", "galerkin_minimum": "BELOW the minimum of the space"}


@dataclass(frozen=True)
class TableColumn:
    """A finished run, with an enclosure and a printed form for each of `LINES` that it has."""

    run: PaperRun
    digits: int | None
    descent: Descent
    values: Mapping[str, arb]
    texts: Mapping[str, str]

    @classmethod
    def of(cls, run: PaperRun, digits: int | None, progress: bool) -> "TableColumn":
        """Train, and enclose what the result is compared with."""
        found = run.train(floating(digits).working, one_copy=digits is not None, progress=progress)
        problem, balls = run.problem(), _balls(digits)
        values = {
            "loss": found.loss,
            "upper_bound": certify(problem, found.function, digits, lower=False).upper_bounds[0],
            "galerkin_minimum": galerkin_minimum(problem, found.function.bases, balls.digits),
            "true_value": lowest_eigenvalue(problem, found.function.bases, balls.digits),
        }
        texts = {key: decimal(value, digits) for key, value in values.items()}
        texts["upper_bound"] = str(values["upper_bound"])
        if run.published:
            values["published"] = texts["published"] = run.published
        return cls(
            run, digits, found, {key: balls.scalar(values[key]) for key in LINES if key in values}, texts
        )

    def floor_above(self, value: arb) -> str | None:
        """Return the lowest line that a value is proved to lie below; balls compare as true only then."""
        return next((key for key in BELOW if value < self.values[key]), None)

    def to_json(self) -> dict[str, Any]:
        run, values, balls = self.run, dict(self.values), _balls(self.digits)
        true = values.pop("true_value")
        with balls.context():
            errors = {key: f"{float((value - true) / true):+.2e}" for key, value in values.items()}
            # The paper measures its errors from dπ² and from d, and rounds them to two digits.
            reference = true if run.table == 1 else arb(run.dimension)
            least_error = f"{float(values['galerkin_minimum'] / reference - 1):.2e}"
            if run.published:
                stated = Decimal(run.published_error)
                most = stated + Decimal("0.05").scaleb(stated.adjusted())
                values["published_error"] = reference * (1 + balls.scalar(most))
        return {
            "table": run.table,
            "dimension": run.dimension,
            "digits": self.digits,
            "one_copy": self.digits is not None,
            "published": run.published or None,
            "published_error": run.published_error or None,
            **{key: self.texts[key] for key in LINES if key != "published"},
            "errors": {**errors, "true_value": ""},
            "least_error": least_error,
            "flags": {key: BELOW[floor] for key in values if (floor := self.floor_above(values[key]))},
            **{key: getattr(run, key) for key in ("size", "rank", "steps", "learning_rate", "assembly")},
            "start": float(run.start_value),
        }

    def lines(self) -> Iterator[tuple[object, ...]]:
        """Yield the rows of the printed table."""
        errors = self.to_json()["errors"]
        for place, (key, value) in enumerate(self.values.items()):
            floor = None if key == "true_value" else self.floor_above(value)
            flag = BELOW[floor] if floor else ""
            if floor and self.texts[key] == self.texts[floor]:
                flag += f", by {decimal(self._gap(floor, key), 2)}"
            yield "" if place else self.run.dimension, LINES[key], self.texts[key], errors[key], flag

    def _gap(self, high: str, low: str) -> arb:
        with _balls(self.digits).context():
            return self.values[high] - self.values[low]

    def notes(self) -> Iterator[str]:
        """Yield what happened, in words."""
        run, row = self.run, self.to_json()
        if "published" in row["flags"]:
            yield "no function of this space has the published value as its Rayleigh quotient."
        if "published_error" in row["flags"]:
            yield (
                f"the paper's stated error, {run.published_error}, is impossible: measured as there, the "
                f"least that this space allows is {row['least_error']}."
            )
        if "loss" in row["flags"]:
            cause = "rounding" if run.assembly == "exact" else self._cause()
            yield f"{cause} took our raw loss too low; the proved bound, for the same state, never is."
        if not run.published:
            yield from self._course()

    def _cause(self) -> str:
        from exacttensor.experiments.precision.diagnose import diagnose
        from exacttensor.experiments.precision.diagnosis import CAUSES

        found = diagnose(
            self.run.problem(), self.descent.function, self.descent.loss, assembly=self.run.assembly
        )
        return CAUSES[found.cause or "contraction"]

    def _course(self) -> Iterator[str]:
        run, losses = self.run, FLOAT64.array(self.descent.history)
        gram = self.descent.function.bases[0].gram().rounded(FLOAT64)[0, 0]
        decades = 2 * math.log10(run.rank) + run.dimension * (
            math.log10(gram) + 2 * math.log10(run.start_value)
        )
        if abs(decades) > sys.float_info.max_10_exp:
            yield (
                f"the start has the squared norm 1e{decades:+.0f}, past the range of float64, where a "
                "plain product of the overlaps fails. Ours carries an exponent, and ran as usual."
            )
        excess = decimal(self._gap("upper_bound", "galerkin_minimum"), 2)
        yield (
            f"the loss went from {losses[0]:.6g} to {losses[-1]:.6g}, and was least at step {losses.argmin()}. "
            f"The state's exact quotient is {excess} above the minimum of the space."
        )
        if run.assembly != "exact":
            shift = decimal(self._gap("loss", "upper_bound"), 2)
            yield f"{run.assembly} assembly and rounding moved the loss from that quotient by {shift}."


def _balls(digits: int | None) -> Balls:
    return Balls(max(digits or 0, FLOAT_DIGITS) + GUARD_DIGITS)


def report(table: int, settings: Settings) -> Report:
    """Run one table's columns and lay them out."""
    if settings.plot:
        check_format(settings.plot)
    runs = _runs(table, settings)
    columns = [TableColumn.of(run, settings.digits, settings.progress) for run in runs]
    first = runs[0]
    title = (
        f"{TITLES[table]}; size {first.size}, rank {first.rank}, {first.steps} Adam steps of {first.learning_rate}"
        + ("" if settings.start is None else f" from c = {float(first.start_value):g}")
        + ("" if first.assembly == "exact" else f", {first.assembly} assembly")
        + f", in {floating(settings.digits)}"
    )
    notes = [f"d = {column.run.dimension}: {note}" for column in columns for note in column.notes()]
    if not all(run.published for run in runs):
        notes.append("A run whose settings differ from the paper's has no published value.")
    if settings.digits is not None:
        notes.append(
            "Equal terms and equal variables stay equal under Adam: one copy carried with multiplicities."
        )
    lines = [line for column in columns for line in column.lines()]
    if settings.plot:
        save_figure(plot_losses(columns), settings.plot)
    return Report(
        f"table{table}",
        [column.to_json() for column in columns],
        [Table(("d", "", "value", "relative error", "flag"), lines, title)],
        [textwrap.fill(note, 100) for note in notes],
        partial(plot_losses, columns),
    )


def _runs(table: int, settings: Settings) -> list[PaperRun]:
    """Return the table's runs with the user's settings, each checked."""
    if settings.digits is not None:
        whole(settings.digits, "digits", 1, MAX_DIGITS)
    changes: dict[str, Any] = {
        name: whole(getattr(settings, name), name, 1, most)
        for name, most in (("size", MAX_SIZE), ("rank", MAX_RANK), ("steps", MAX_STEPS))
        if getattr(settings, name) is not None
    }
    if settings.learning_rate is not None:
        changes["learning_rate"] = read_positive(settings.learning_rate, "the learning rate")
    if settings.start is not None:
        changes["start_value"] = Fraction(str(read_positive(settings.start, "start")))
    if settings.assembly is not None:
        changes["assembly"] = one_of(settings.assembly, "assembly", ASSEMBLIES)
    if settings.dimension is None:
        runs = [run.changed(**changes) for run in RUNS if run.table == table]
    else:
        dimension = whole(settings.dimension, "dimension", 1, MAX_DIMENSION)
        runs = [PaperRun.nearest(table, dimension).changed(**changes)]
    for run in runs:
        check_work(run.dimension, run.rank, run.size, settings.digits is not None and run.assembly != "exact")
    return runs


def plot_losses(columns: Sequence[TableColumn]) -> "Figure":
    """Draw each run's relative error against the step. Negative errors, which no function has, are shown too."""
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(
        1, len(columns), figsize=(1 + 5 * len(columns), 4), layout="constrained", squeeze=False
    )
    for axes, column in zip(panels[0], columns, strict=True):
        balls, true = _balls(column.digits), column.values["true_value"]
        with balls.context():
            errors = [float(loss / true - 1) for loss in balls.array(column.descent.history)]
            levels = {key: float(value / true - 1) for key, value in column.values.items()}
        axes.plot(errors, label=LINES["loss"])
        axes.axhline(levels["galerkin_minimum"], color="black", label=LINES["galerkin_minimum"])
        if column.run.published:
            axes.axhline(levels["published"], color="tab:red", linestyle="--", label=LINES["published"])
        if min(*errors, levels.get("published", 1)) > 0:
            axes.set_yscale("log")
        else:
            axes.set_yscale("symlog", linthresh=10.0 ** -min(column.digits or 16, 16), linscale=3)
        title = f"Table {column.run.table}, d = {column.run.dimension}"
        axes.set(xlabel="Adam step", ylabel="loss / true eigenvalue − 1", title=title)
        axes.legend(loc="upper right")
    return figure
