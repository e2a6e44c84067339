"""What the commands on CSV files share: their flags, reading columns, and writing rows."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exacttensor.cli.options import option
from exacttensor.cli.output import say
from exacttensor.errors import InputError
from exacttensor.tabulation import some

if TYPE_CHECKING:
    from exacttensor.datasets.table import CsvTable

Data = Annotated[Path, typer.Argument(metavar="DATA.csv", help="A table with a row of column names.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit or density saved.")]
Save = Annotated[Path | None, option("MODEL", "Save the model to this file.")]
Output = Annotated[Path | None, option("FILE", "Write the CSV to this file. [default: standard output]")]
Columns = Annotated[
    list[str] | None, option("NAME", "Use only the columns named with this flag. Repeatable.")
]
Ignore = Annotated[list[str] | None, option("NAME", "Leave this column out. Repeatable.")]
Discrete = Annotated[
    list[str] | None,
    typer.Option(
        "--discrete",
        "--categorical",
        metavar="NAME",
        help="Take this column's numbers as categories; words are categories anyway. Repeatable.",
    ),
]
Decimal = Annotated[str | None, option("MARK", "The decimal mark, . or , [default: from the file]")]
Encoding = Annotated[str, option("NAME", "The file's text encoding.")]
Header = Annotated[
    bool | None,
    typer.Option(help="Take a first row of numbers as names, or as data under the names x0, x1, …"),
]
Domain = Annotated[
    tuple[str, str] | None, option("S T", "The interval of every numeric variable. [default: from the data]")
]
Degree = Annotated[int | None, option("P", "Fix the polynomial degree. [default: chosen from the data]")]
MaxRank = Annotated[int | None, option("R", "The highest rank. A lower one gives a smaller, simpler model.")]

_LEARNERS = {
    "tree-regressor": "learn.regression.estimator:Regressor",
    "low-rank-classifier": "learn.classification.estimator:Classifier",
    "tree-density": "learn.density.estimator:Density",
    "karhunen-loeve": "learn.curves:Curves",
}
"""These load without scikit-learn."""


def variable_frame(
    table: "CsvTable", use: Sequence[str] | None, ignore: Sequence[str] | None, discrete: Sequence[str] | None
) -> Any:
    """Return the data frame of a model's variables, and say what was left out or taken as categories."""
    from exacttensor.datasets.selection import select_columns

    if len(table) < 2:
        raise InputError(f"{table.source} has one row; a fit needs more")
    selection = select_columns(table, use or (), ignore or (), discrete or ())
    frame = table.frame(selection.variables, dict.fromkeys(selection.texts, ()))
    for name in selection.identifiers:
        say("note", f"column {name!r} only names the rows, so it is left out; --column takes it in")
    for name in selection.texts:  # the rarest first, which shows a mistyped label
        counts = [
            f"{label!r} ({count:,})" for label, count in frame[name].value_counts(ascending=True).items()
        ]
        say("note", f"column {name!r} is taken as categories, with these numbers of rows: {some(counts, 8)}")
    return frame


def categories(table: "CsvTable", frame: Any, discrete: Sequence[str] | None) -> list[str]:
    """Return the names of the frame's columns that hold categories, in text or in numbers."""
    declared = set(map(table.find, discrete or ()))
    return [name for name in frame if name in declared or frame[name].dtype.kind == "O"]


def domains_of(regressor: Any) -> list[list[Any]]:
    """Return the ends of each input, or its labels or levels."""
    return [one.levels or one.ends.tolist() for one in regressor.surrogate_.inputs]


def errors_of(regressor: Any) -> dict[str, float]:
    """Return the held-out error over the target's root mean square, which an offset flatters, and its deviation."""
    errors = {"held_out_error": regressor.error_, "unexplained": regressor.unexplained_}
    return errors | dict(zip(("held_out_risk", "constant_risk"), regressor.risks_ or (), strict=False))


def load_model(path: Path, kinds: Sequence[str], wanted: str) -> Any:
    """Return the model in a file, if it is of one of these kinds."""
    from exacttensor.loading import load_as

    model = load_as(path, _LEARNERS)
    if model.kind not in kinds:
        raise InputError(f"{path} holds {model.kind!r}, but this command needs {wanted}")
    return model


def named_values(flag: str, texts: Sequence[str], names: Sequence[str]) -> dict[int, str]:
    """Return {position among `names`: value} from texts NAME=VALUE, in which either side may hold a sign =."""
    values: dict[int, str] = {}
    for text in texts:
        name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
        if name is None:
            raise InputError(f"{flag} takes NAME=VALUE with one of the names {some(names)}, not {text!r}")
        if names.index(name) in values:
            raise InputError(f"{flag} names {name!r} twice")
        values[names.index(name)] = text[len(name) + 1 :].strip()
    return values


def each_column(flag: str, texts: Sequence[str], names: Sequence[str], default: str) -> list[str]:
    """Return a value for each column, from texts NAME=VALUE and at most one VALUE for all the others."""
    general, word = [text for text in texts if "=" not in text], flag.strip("-").upper()
    if len(general) > 1:
        raise InputError(
            f"{flag} has {general[0]!r} and {general[1]!r} for all inputs; write NAME={word} for one"
        )
    own = named_values(flag, [text for text in texts if "=" in text], names)
    return [own.get(position, [*general, default][0]) for position in range(len(names))]


def write_rows(
    columns: Mapping[str, Any], output: Path | None, quiet: bool, copied: Sequence[str] = ()
) -> None:
    """Write columns as CSV to `output`, or else to standard output unless that is taken."""
    from exacttensor.datasets.writing import csv_text
    from exacttensor.storage.atomic import replacing

    if output:
        with replacing(output) as file:
            file.write(csv_text(columns, copied).encode())
    elif not quiet:
        sys.stdout.write(csv_text(columns, copied))
