"""A CSV file as named columns, each converted when it is asked for."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from exacttensor.datasets.cells import is_missing, is_quantity, looks_numeric, parse_number
from exacttensor.datasets.frames import read_frame, stripped
from exacttensor.datasets.layout import Layout, find_layout
from exacttensor.datasets.records import Body, read_body
from exacttensor.datasets.summaries import LAST_ROWS, computed_summary, named_summary
from exacttensor.errors import FileFormatError, InputError, LimitError
from exacttensor.tabulation import some, unprotect

MAX_BYTES = 2**30
_HEAD = 1000
"""The rows that tell what kind of column one is."""
_IDENTIFIER = re.compile(r"(?i)(.*[ _.-])?(id|uuid)|index|idx|row|#|no\.?|nr\.?|unnamed: \d+")


class CsvTable:
    """The columns of a CSV file. Made by `read_table`."""

    def __init__(self, source: str, body: Body, layout: Layout, decimal: str | None) -> None:
        self.source, self._body, self._layout, self._stated_decimal = source, body, layout, decimal
        self._head = read_frame(body, layout, source, _HEAD)
        self.columns: tuple[str, ...] = tuple(self._head.columns)

    @cached_property
    def _values(self) -> pd.DataFrame:
        frame = read_frame(self._body, self._layout, self.source, decimal=self._decimal)
        self._refuse_added_rows(frame)
        return frame

    def _refuse_added_rows(self, frame: pd.DataFrame) -> None:
        """Raise for a row that is no sample: the header again, or a statistic of the other rows."""
        numbers, ends = [], []
        for position, (name, column) in enumerate(frame.items()):
            if column.dtype.kind in "iuf":
                if not self.is_identifier(name):
                    numbers.append(column.to_numpy(float))
                continue
            labels = stripped(column)
            if (row := named_summary(labels, position == 0)) is not None:
                place = f"{self.source}, line {frame.index[row]}"
                raise FileFormatError(f"{place}: {labels[row]!r} starts a summary row; remove it")
            for line in frame.index[column == name] if position == 0 and len(self.columns) > 1 else ():
                if tuple(stripped(frame.loc[line])) == self.columns:
                    raise FileFormatError(f"{self.source}, line {line} repeats the header; remove it")
            ends.append(labels[-LAST_ROWS:])
            if not self.is_text(name) and not self.is_identifier(name):
                numbers.append(np.array([parse_number(cell, self._decimal) for cell in labels], float))
        if (row := computed_summary(numbers, ends)) is not None:
            raise FileFormatError(
                f"{self.source}, line {frame.index[row]} is a summary row: its numbers are a statistic of the "
                "rows above. Remove it, or move it up if it is data"
            )

    @cached_property
    def _cells(self) -> pd.DataFrame:
        """Every cell as text, which takes far more time and memory than `_values`."""
        return read_frame(self._body, self._layout, self.source)

    @property
    def lines(self) -> np.ndarray:
        """The line of the file on which each row stands."""
        return self._values.index.to_numpy()

    def __len__(self) -> int:
        return len(self._values)

    def find(self, name: str) -> str:
        """Return the column called `name`; case and spacing may differ where only one column fits."""
        if name in self._head:
            return name
        matches = [column for column in self.columns if _folded(column) == _folded(name)]
        if len(matches) != 1:
            shown = some(list(map(repr, self.columns)))
            raise InputError(f"{self.source} has no column {name!r}; its columns are {shown}")
        return matches[0]

    def is_text(self, name: str) -> bool:
        """Return whether most of the column's values are not numbers."""
        values = [cell for cell in self.text(name, head=True) if not is_missing(cell)]
        return 2 * sum(map(looks_numeric, values)) < len(values)

    def is_identifier(self, name: str) -> bool:
        """Return whether the column only names the rows: no value repeats, and it is text or called an id."""
        cells = self.text(name, head=True)
        if len(set(cells)) < len(cells):
            return False
        if _IDENTIFIER.fullmatch(name):
            return not any(re.search(r"\d[.,]\d*[1-9]", cell) for cell in cells)
        return not any(map(is_quantity, cells)) and self.is_text(name)

    def counts_rows(self, name: str) -> bool:
        """Return whether the column is 0, 1, 2, … or 1, 2, 3, …."""
        cells = self.text(name, head=True)
        return any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))

    def numbers(self, name: str) -> np.ndarray:
        """Return the column as finite float64 values, or raise naming the first cell that is none."""
        column = self._values[self.find(name)]
        plain = column.dtype.kind in "iuf"
        values = np.array(
            column if plain else [parse_number(c, self._decimal) for c in self.text(name)], float
        )
        self.refuse(name, ~np.isfinite(values), "is not a finite number")
        return values

    def labels(self, name: str, known: Sequence[str] = ()) -> np.ndarray:
        """Return the column as text, or raise naming the first cell that is empty or marked as missing.

        A label that differs from a `known` one only in case or spacing becomes that one.
        """
        cells = pd.Series(self.text(name), dtype=object)
        labels = {
            cell: unicodedata.normalize("NFC", unprotect(cell)).replace("\xa0", " ")
            for cell in cells.unique()
        }
        self.refuse(
            name, cells.isin([cell for cell in labels if cell != "-" and is_missing(cell)]), "is missing"
        )
        settled = {_spelling(label): label for label in known}
        spellings: dict[str, str] = {}
        for cell, label in labels.items():
            if _spelling(label) in settled:
                labels[cell] = label if label in known else settled[_spelling(label)]
            elif (first := spellings.setdefault(_spelling(label), label)) != label:
                self.refuse(name, cells == cell, f"is also spelled {first!r}; choose one spelling")
        return cells.map(labels).to_numpy(object)

    def frame(self, names: Iterable[str], text: Mapping[str, Sequence[str]] | None = None) -> pd.DataFrame:
        """Return these columns under these names, as numbers; those in `text`, with its known labels, as labels."""
        text = text or {}
        return pd.DataFrame({n: self.labels(n, text[n]) if n in text else self.numbers(n) for n in names})

    def text(self, name: str, head: bool = False) -> list[str]:
        """Return the column's cells, or the first of them, as they stand but for outer spaces."""
        column = (self._head if head else self._values)[self.find(name)]
        return stripped(column if head or column.dtype == "str" else self._cells[column.name])

    @cached_property
    def _decimal(self) -> str:
        """The mark of the first number that only one mark explains; 1.234 and 1,234 fit both."""
        if self._stated_decimal:
            return self._stated_decimal
        doubtful = None
        for whole in (False, True):
            for name, column in (self._cells if whole else self._head).items():
                cells = stripped(column)
                if not re.search("[.,]", "".join(cells)) or self.is_text(name):
                    continue
                for line, cell in zip(column.index, cells, strict=True):
                    point, comma = (parse_number(cell, mark) for mark in ".,")
                    if (point is None) != (comma is None):
                        return "," if point is None else "."
                    if point != comma and ("," in cell or self._layout.separator == ";"):
                        doubtful = (
                            doubtful or f"line {line}, column {name!r}: {cell!r} is {point:g} or {comma:g}"
                        )
        if doubtful:
            raise FileFormatError(f"{self.source}, {doubtful}; say which with --decimal . or --decimal ,")
        return "."

    def _is_mostly_numbers(self) -> bool:
        """Say whether a row of data has several numbers, so that one missing value leaves some."""
        return sum(not self.is_text(name) for name in self.columns) >= min(len(self.columns), 2) > 1

    def refuse(self, name: str, bad: np.ndarray, fault: str) -> None:
        """Raise for the first of the `bad` cells, if any: with this `fault`, unless a plainer one shows."""
        if not bad.any():
            return
        row = int(bad.argmax())
        cell = self.text(name)[row]
        beside = [one for one in stripped(self._cells.iloc[row]) if one == "-" or not is_missing(one)]
        if beside and not any(map(looks_numeric, beside)) and self._is_mostly_numbers():
            kind = "units" if row == 0 else "a note"
            fault = f"{beside[0][:40]!r} starts a row with no number, which looks like {kind}; remove the row"
            bad = bad[row : row + 1]
        elif is_missing(cell):
            fault = f"the value is missing{f' ({cell!r})' if cell else ''}; fill it in or remove the row"
        elif looks_numeric(cell) and parse_number(cell, self._decimal) is None:
            fault = f"{cell!r} does not use the file's decimal mark {self._decimal!r}"
        else:
            fault = f"{cell[:40]!r} {fault}"
        others = f" (the first of {bad.sum():,} such cells)" if bad.sum() > 1 else ""
        raise InputError(f"{self.source}, line {self.lines[row]}, column {name!r}: {fault}{others}")


def read_table(
    path: str | PathLike[str],
    *,
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
) -> CsvTable:
    """Read a CSV file. Title rows, comments, and empty rows and columns are skipped.

    `header` says whether the first full row holds the names; without one, the columns are x0, x1, ….
    """
    source = str(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is '.' or ',', not {decimal!r}")
    text = _read_text(Path(path), encoding)
    layout = find_layout(text, source, header)
    return CsvTable(source, read_body(text, layout, source), layout, decimal)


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


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _spelling(label: str) -> str:
    """Return what two spellings of one label share. Case may matter in a short code: Co, CO."""
    return _folded(label).rstrip(".") if len(label) > 2 else label
