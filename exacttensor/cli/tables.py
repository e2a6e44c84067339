"""What the commands on CSV files share: their flags, reading columns, and writing rows."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exacttensor.cli.options import option
from exacttensor.cli.output import say
from exacttensor.errors import InputError

if TYPE_CHECKING:
    from exacttensor.datasets.table import Table

Data = Annotated[Path, typer.Argument(metavar="DATA.csv", help="A table with a row of column names.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit or density saved.")]
Save = Annotated[Path | None, option("MODEL", "Save the model to this file.")]
Output = Annotated[Path | None, option("F", "Write the CSV to this file. [default: standard output]")]
Columns = Annotated[list[str] | None, option("NAME", "Use only the columns named so. Repeatable.")]
Ignore = Annotated[list[str] | None, option("NAME", "Leave this column out. Repeatable.")]
Decimal = Annotated[str | None, option("MARK", "The decimal mark, . or , where the file leaves it open.")]
Encoding = Annotated[str, option("NAME", "The file's text encoding.")]
Domain = Annotated[
    tuple[str, str] | None, option("S T", "The interval of every variable. [default: from the data]")
]
Degree = Annotated[int | None, option("P", "Fix the polynomial degree. [default: chosen from the data]")]
MaxRank = Annotated[int | None, option("R", "The highest rank.")]


def variable_frame(
    table: "Table", use: Sequence[str], ignore: Sequence[str], labels: Sequence[str] = ()
) -> Any:
    """Return the data frame of a model's variables, and say which identifiers were left out."""
    from exacttensor.datasets.selection import select_columns

    selection = select_columns(table, use, ignore, labels)
    for name in selection.identifiers:
        say("note", f"column {name!r} only names the rows, so it is left out; --column takes it in")
    if len(table) < 2:
        raise InputError(f"{table.source} has one row; a fit needs more")
    return table.frame(selection.variables, [table.find(name) for name in labels if table.is_text(name)])


def load_model(path: Path, kinds: Sequence[str], wanted: str) -> Any:
    """Return the model in a file, if it is of one of these kinds."""
    from exacttensor.loading import load

    model = load(path)
    if model.kind not in kinds:
        raise InputError(f"{path} holds a {type(model).__name__}, but this command needs {wanted}")
    return model


def write_rows(columns: Mapping[str, Any], output: Path | None, quiet: bool) -> None:
    """Write columns as CSV to `output`, or else to standard output unless that is taken."""
    from exacttensor.datasets.writing import csv_text
    from exacttensor.storage.atomic import replacing

    if output:
        with replacing(output) as file:
            file.write(csv_text(columns).encode())
    elif not quiet:
        sys.stdout.write(csv_text(columns))
