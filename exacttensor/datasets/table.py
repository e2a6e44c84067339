"""A CSV file as named columns, each converted when it is asked for."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from exacttensor.datasets.cells import MISSING, looks_numeric, parse_number, unprotect
from exacttensor.datasets.layout import Layout, find_layout
from exacttensor.errors import FileFormatError, InputError, LimitError

MAX_BYTES = 2**30
_HEAD = 1000
"""The rows that tell what kind of column one is."""
_IDENTIFIER = re.compile(r"(?i)(.*[ _.-])?(id|uuid)|index|idx|row|#|no\.?|nr\.?|unnamed: \d+")
_SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\b.*")


class Table:
    """The columns of a CSV file. Made by `read_table`."""

    def __init__(self, source: str, body: bytes, layout: Layout, decimal: str | None) -> None:
        self.source, self._body, self._layout, self._stated_decimal = source, body, layout, decimal
        self._grid = None if decimal == "," else _grid(body, layout)
        self._head = (self._cells if self._grid is None else _cells(body, layout, source, _HEAD))[:_HEAD]
        self.columns: tuple[str, ...] = tuple(self._head.columns)

    @cached_property
    def _cells(self) -> pd.DataFrame:
        return _cells(self._body, self._layout, self.source)

    def __len__(self) -> int:
        return len(self._cells if self._grid is None else self._grid)

    def find(self, name: str) -> str:
        """Return the column called `name`; case and spacing may differ where only one column fits."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if _folded(column) == _folded(name)]
        if len(matches) != 1:
            shown = ", ".join(map(repr, self.columns[:20])) + (", …" if len(self.columns) > 20 else "")
            raise InputError(f"{self.source} has no column {name!r}; its columns are {shown}")
        return matches[0]

    def is_text(self, name: str) -> bool:
        """Return whether most of the column's values are not numbers."""
        values = [cell for cell in self.text(name, head=True) if cell.casefold() not in MISSING]
        return 2 * sum(map(looks_numeric, values)) < len(values)

    def example(self, name: str) -> str:
        """Return the start of the column's first filled cell."""
        return next(filter(None, self.text(name)), "")[:40]

    def is_identifier(self, name: str) -> bool:
        """Return whether the column only names the rows: no value repeats, and it is text or called an id."""
        cells = self._head[self.find(name)]
        if _IDENTIFIER.fullmatch(name):
            return bool(cells.is_unique and not cells.str.contains(r"\d[.,]\d*[1-9]").any())
        return self.is_text(name) and cells.is_unique and not cells.str.match(r"\W*\d").any()

    def counts_rows(self, name: str) -> bool:
        """Return whether the column is 0, 1, 2, … or 1, 2, 3, …."""
        cells = self.text(name, head=True)
        return any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))

    def numbers(self, name: str) -> np.ndarray:
        """Return the column as finite float64 values, or raise naming the first cell that is none."""
        if self._grid is not None:
            return self._grid[:, self.columns.index(self.find(name))].copy()
        values = self._plain_numbers(name)
        if values is None:
            values = np.array([parse_number(cell, self._decimal) for cell in self.text(name)], dtype=float)
        self._refuse(name, ~np.isfinite(values), "is not a finite number")
        return values

    def labels(self, name: str) -> np.ndarray:
        """Return the column as text, or raise naming the first cell that is empty or marked as missing."""
        cells = self.text(name)
        self._refuse(name, np.array([cell.casefold() in MISSING - {"-"} for cell in cells]), "is missing")
        labels = {cell: unicodedata.normalize("NFC", unprotect(cell)) for cell in dict.fromkeys(cells)}
        spellings: dict[str, str] = {}
        for cell, label in labels.items():
            first = spellings.setdefault(_folded(label).rstrip("."), label)
            if first != label and len(label) > 2:  # case may matter in a short code: Aa, aa
                self._refuse(name, np.array(cells) == cell, f"is also spelled {first!r}; choose one spelling")
        return np.array([labels[cell] for cell in cells], dtype=object)

    def frame(self, names: Iterable[str], text: Sequence[str] = ()) -> pd.DataFrame:
        """Return these columns under these names: labels for those in `text`, else numbers."""
        return pd.DataFrame({name: (self.labels if name in text else self.numbers)(name) for name in names})

    def text(self, name: str, head: bool = False) -> list[str]:
        """Return the column's cells, or the first of them, as they stand but for outer spaces."""
        return [cell.strip() for cell in (self._head if head else self._cells)[self.find(name)].tolist()]

    def _plain_numbers(self, name: str) -> np.ndarray | None:
        """Return the column at numpy's speed if it holds only ungrouped numbers."""
        cells = self._cells[self.find(name)].tolist()
        joined = "\0".join(cells)
        if "_" in joined:  # Python reads 1_2 as 12
            return None
        if self._decimal == ",":
            if "." in joined:
                return None
            cells = joined.replace(",", ".").split("\0")
        try:
            return np.array(cells, dtype=float)
        except ValueError:
            return None

    @cached_property
    def _decimal(self) -> str:
        """The mark of the first number that only one mark explains; 1.234 and 1,234 fit both."""
        if self._stated_decimal:
            return self._stated_decimal
        doubtful = None
        for name in self.columns:
            column = self._cells[name]
            if not re.search("[.,]", "".join(column.tolist())) or self.is_text(name):
                continue
            for line, cell in column.items():
                point, comma = (parse_number(cell.strip(), mark) for mark in ".,")
                if (point is None) != (comma is None):
                    return "," if point is None else "."
                if point != comma and ("," in cell or self._layout.separator == ";"):
                    doubtful = doubtful or f"line {line}, column {name!r}: {cell!r} is {point:g} or {comma:g}"
        if doubtful:
            raise FileFormatError(f"{self.source}, {doubtful}; say which with --decimal . or --decimal ,")
        return "."

    def _refuse(self, name: str, bad: np.ndarray, fault: str) -> None:
        if not bad.any():
            return
        row = int(bad.argmax())
        cell = self.text(name)[row]
        if cell.casefold() in MISSING:
            fault = f"the value is missing{f' ({cell!r})' if cell else ''}; fill it in or remove the row"
        elif looks_numeric(cell) and parse_number(cell, self._decimal) is None:
            fault = f"{cell!r} does not use the file's decimal mark {self._decimal!r}"
        else:
            fault = f"{cell[:40]!r} {fault}"
        others = f" (the first of {bad.sum()} unusable cells)" if bad.sum() > 1 else ""
        raise InputError(f"{self.source}, line {self._cells.index[row]}, column {name!r}: {fault}{others}")


def read_table(path: str | PathLike[str], *, decimal: str | None = None, encoding: str = "utf-8") -> Table:
    """Read a CSV file. Title rows, comments above the header, and empty rows and columns are skipped."""
    source = str(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is '.' or ',', not {decimal!r}")
    text = _read_text(Path(path), encoding)
    layout = find_layout(text, source)
    body = "".join(text.split("\n", layout.header_line)[layout.header_line :])
    return Table(source, body.encode(), layout, decimal)


def _grid(body: bytes, layout: Layout) -> np.ndarray | None:
    """Return a long file of nothing but plain numbers as an array, so that no cell need become a string."""
    if layout.separator == ";" or not all(layout.names[1:]) or not re.search(rb"\d", body):
        return None
    try:
        grid = np.loadtxt(io.BytesIO(body), delimiter=layout.separator, comments=None, ndmin=2)
    except ValueError:
        return None
    return (
        grid if len(grid) > _HEAD and grid.shape[1] == len(layout.names) and np.isfinite(grid).all() else None
    )


def _cells(body: bytes, layout: Layout, source: str, rows: int | None = None) -> pd.DataFrame:
    """Return the first `rows` lines below the header, or all, as text that is indexed by line."""
    try:
        # Empty lines stand in for the header, so that pandas counts lines as an editor does.
        cells = pd.read_csv(
            io.BytesIO(b"\n" * layout.header_line + body),
            sep=layout.separator,
            names=range(len(layout.names) + 1),
            nrows=rows and rows + layout.header_line,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise FileFormatError(f"{source} does not match its header: {str(error).strip()}") from None
    cells.index += 1
    cells = _named(_without_empty_rows(cells), layout.names, source)
    if cells.empty:
        raise FileFormatError(f"{source} has no rows below its header")
    _refuse_summary(cells, source)
    return cells


def _read_text(path: Path, encoding: str) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LimitError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
        return path.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise FileFormatError(
            f"{path} is not {encoding} text; save it as CSV UTF-8, or pass --encoding (cp1252, utf-16, …)"
        ) from None
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    empty = cells
    for column in cells.columns:
        empty = empty[[not cell.strip() for cell in empty[column].tolist()]]
        if empty.empty:
            break
    return cells.drop(index=empty.index)


def _named(cells: pd.DataFrame, header: Sequence[str], source: str) -> pd.DataFrame:
    """Return the columns under their names, without those that have neither name nor values."""
    names = {}
    for position, name in enumerate([*header, ""]):
        if name:
            names[position] = unprotect(name)
        elif "".join(cells[position].tolist()).strip():
            if position > 0:
                line = (cells[position].str.strip() != "").idxmax()
                raise FileFormatError(f"{source}, line {line}: cell {position + 1} has no name in the header")
            names[position] = "Unnamed: 0"
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise FileFormatError(f"{source} has {count} columns called {name!r}; rename them")
    return cells[list(names)].rename(columns=names)


def _refuse_summary(cells: pd.DataFrame, source: str) -> None:
    """Raise if a row of totals ends the table: its numbers would pass for a sample."""
    for line, cell in cells.iloc[-3:, 0].items():
        if _SUMMARY.fullmatch(cell.strip()) and not cells.iloc[:-3, 0].str.fullmatch(_SUMMARY).any():
            raise FileFormatError(f"{source}, line {line}: {cell!r} starts a summary row; remove it")


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
