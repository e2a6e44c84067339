"""Which columns of a table are a model's variables."""

from collections.abc import Sequence
from dataclasses import dataclass

from exacttensor.datasets.table import Table
from exacttensor.errors import InputError


@dataclass(frozen=True)
class Selection:
    """The columns to use, and the identifier columns that were left out unasked."""

    variables: tuple[str, ...]
    identifiers: tuple[str, ...]


def select_columns(
    table: Table, use: Sequence[str] = (), ignore: Sequence[str] = (), labels: Sequence[str] = ()
) -> Selection:
    """Return the columns in `use`, or else all but identifiers; those in `ignore` are left out either way.

    Columns in `labels` may hold text. Any other column that may not be a variable raises.
    """
    ignored = {table.find(name) for name in ignore}
    labelled = {table.find(name) for name in labels}
    named = list(dict.fromkeys(map(table.find, use)))
    candidates = [name for name in named or table.columns if name not in ignored]
    doubtful = [] if named else [name for name in candidates if name not in labelled]
    identifiers = tuple(name for name in doubtful if table.is_identifier(name))
    variables = tuple(name for name in candidates if name not in identifiers)
    for name in doubtful:
        if name in identifiers:
            continue
        place = f"{table.source}, column {name!r}"
        if table.is_text(name):
            raise InputError(
                f"{place} holds text such as {table.example(name)!r}; leave it out with --ignore, "
                "write it as numbers, or, for a density, name it with --discrete"
            )
        if len(variables) > 1 and table.counts_rows(name):
            raise InputError(
                f"{place} counts the rows; leave it out with --ignore, or name the variables with --column"
            )
    if not variables:
        raise InputError(f"{table.source} has no column left to use as a variable")
    return Selection(variables, identifiers)
