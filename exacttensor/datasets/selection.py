"""Which columns of a table are a model's variables."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from exacttensor.datasets.cells import unprotect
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


def read_target(table: Table, name: str, classify: bool) -> tuple[np.ndarray, bool]:
    """Return the column to predict, and whether it holds classes: it does if it is text, or if `classify`."""
    place = f"{table.source}, column {name!r}"
    if not table.is_text(name):
        values = table.numbers(name)
        if not classify:
            return values, False
        if (values != values.round()).any() or np.abs(values).max() > 2**53:
            raise InputError(f"{place}: classes are text or whole numbers; drop --classify to fit a number")
        return values.astype(np.int64), True
    labels = table.labels(name)
    distinct = set(labels)
    quantities = all(re.match(r"\W*\d", label) for label in distinct)
    if not classify and (quantities or 2 * len(distinct) > len(labels)):
        raise InputError(
            f"{place} holds {len(distinct)} different texts such as {labels[0][:40]!r}; "
            "write them as plain numbers, or pass --classify if they are classes"
        )
    return labels, True


def copied_column(table: Table, name: str) -> np.ndarray:
    """Return a column to write back: as numbers if that loses nothing, or else as its text."""
    cells = table.text(name)
    if not any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in cells):  # 007, or more digits than a float has
        with suppress(InputError):
            return table.numbers(name)
    return np.array([unprotect(cell) for cell in cells], dtype=object)
