"""Which columns of a table are a model's variables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from exacttensor.datasets.cells import is_missing, is_quantity, looks_numeric, parse_number
from exacttensor.datasets.table import CsvTable
from exacttensor.errors import InputError
from exacttensor.tabulation import is_code, unprotect


@dataclass(frozen=True)
class Selection:
    """The columns to use, those of them that are text, and the identifiers that were left out unasked."""

    variables: tuple[str, ...]
    texts: tuple[str, ...]
    identifiers: tuple[str, ...]


def select_columns(
    table: CsvTable, use: Sequence[str] = (), ignore: Sequence[str] = (), discrete: Sequence[str] = ()
) -> Selection:
    """Return the columns in `use`, or else all but identifiers; those in `ignore` are left out either way.

    Columns in `discrete` are used too, and may hold any text. Another must be numbers or plainly categories.
    """
    ignored, declared = {table.find(name) for name in ignore}, [table.find(name) for name in discrete]
    named = dict.fromkeys([*map(table.find, use), *declared] if use else ())
    candidates = [name for name in named or table.columns if name not in ignored]
    doubtful = {name for name in candidates if name not in declared and not named}
    identifiers = tuple(name for name in candidates if name in doubtful and table.is_identifier(name))
    variables = tuple(name for name in candidates if name not in identifiers)
    if not variables:
        raise InputError(f"{table.source} has no column left to use as a variable")
    texts = tuple(name for name in variables if _has_labels(table, name, name in declared))
    for name in variables:
        if name in texts and name not in declared:
            _require_categories(table, name, "leave the column out with --ignore, or pass --discrete")
        if name in doubtful and len(variables) > 1 and table.counts_rows(name):
            raise InputError(
                f"{table.source}, column {name!r} counts the rows; "
                "leave it out with --ignore, or name the variables with --column"
            )
    return Selection(variables, texts, identifiers)


def _has_labels(table: CsvTable, name: str, declared: bool) -> bool:
    """Return whether a column is read as text. One word is enough in `declared` categories: 1, 2, control."""
    if not declared:
        return table.is_text(name)
    cells = [cell for cell in set(table.text(name)) if not is_missing(cell)]
    if any(is_code(cell) or not looks_numeric(cell) for cell in cells):
        return True
    # As numbers, the sections 1.1 and 1.10 would be one category. But 1 and 1.0 are.
    fractions = [number for cell in cells if (number := parse_number(cell, ".")) and number % 1]
    return len(set(fractions)) < len(fractions)


def _require_categories(table: CsvTable, name: str, remedy: str) -> None:
    """Raise unless a column of text is words that repeat, so that no damaged number becomes a category."""
    cells = table.text(name)
    distinct = set(cells)
    advice = f"{remedy} if it holds categories"
    if any(map(is_quantity, distinct)):
        words = np.array([not looks_numeric(cell) for cell in cells])
        table.refuse(name, words, f"is no plain number, in a column with numbers; mend it, {advice}")
    if 2 * cells.count("") > len(cells):
        raise InputError(f"{table.source}, column {name!r} is mostly empty; leave it out with --ignore")
    if 2 * len(distinct) > len(cells):
        raise InputError(
            f"{table.source}, column {name!r} holds {len(distinct):,} different texts in {len(cells):,} rows, "
            f"such as {max(cells[:20], key=len)[:40]!r}; {advice}"
        )


def read_target(table: CsvTable, name: str, classify: bool) -> tuple[np.ndarray, bool]:
    """Return the column to predict, and whether it holds classes: it does if it is text, or if `classify`."""
    place = f"{table.source}, column {name!r}"
    if not _has_labels(table, name, classify):
        values = table.numbers(name)
        if not classify:
            return values, False
        if (values != values.round()).any() or np.abs(values).max() > 2**53:
            raise InputError(f"{place}: classes are text or whole numbers; drop --classify to fit a number")
        return values.astype(np.int64), True
    if not classify:
        _require_categories(table, name, "choose another target, or pass --classify")
    return table.labels(name), True


def read_weights(table: CsvTable, name: str) -> np.ndarray:
    """Return a column of the rows' weights."""
    weights = table.numbers(name)
    table.refuse(name, weights < 0, "is negative, which no weight can be")
    return weights


def copied_column(table: CsvTable, name: str) -> np.ndarray:
    """Return a column to write back: as numbers if each prints as it was typed, or else as its text."""
    cells = [unprotect(cell) for cell in table.text(name)]
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            numbers = np.array(cells, object).astype(kind)
            if np.isfinite(numbers).all() and list(map(repr, numbers.tolist())) == cells:
                return numbers.astype(object) if not any(map(is_code, cells)) else np.array(cells, object)
    return np.array(cells, object)
