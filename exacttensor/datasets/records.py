"""Which lines of a CSV file make up each row: comments make none, and a quoted cell may take several."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from exacttensor.datasets.cells import is_missing, looks_numeric
from exacttensor.datasets.layout import Layout
from exacttensor.errors import FileFormatError

_QUOTE_ADVICE = 'remove the quote, or write it twice inside a quoted cell, as in "6"" pipe"'


@dataclass(frozen=True)
class Body:
    """The UTF-8 text below the header, with its comments emptied."""

    text: bytes
    continued: np.ndarray
    """The ascending numbers of the lines that go on with a quoted cell, and so start no row."""

    def lines(self, rows: np.ndarray) -> np.ndarray:
        """Return the lines on which rows start; both count from 1, and from the top of the file."""
        return rows + np.searchsorted(self.continued - np.arange(len(self.continued)), rows, "right")


def read_body(text: str, layout: Layout, source: str) -> Body:
    """Return what lies below the header, or raise if a stray quote would make one cell of several rows."""
    continued: list[int] = []
    open_at_line_end = f'"(?<![^\n {re.escape(layout.separator)}]")(?:[^"\n]++|"")*+(?:\n|$)'
    if re.search(open_at_line_end, text) or "\n#" in text or '\n"#' in text:
        lines, numeric = text.split("\n"), False
        for first, last, cells in _records(lines, layout, source):
            if last > first:
                _refuse_swallowed_rows(cells, layout, f"{source}, line {first}", last)
            if first > layout.header_line:
                continued += range(first + 1, last + 1)
                numeric = numeric or any(looks_numeric(cell.strip()) for cell in cells)
                if numeric and first == last and _is_comment(cells):
                    lines[first - 1] = ""
        text = "\n".join(lines)
    body = "".join(text.split("\n", layout.header_line)[layout.header_line :])
    return Body(body.encode(), np.array(continued, int))


def _records(lines: list[str], layout: Layout, source: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line, the last line and the cells of each row."""
    # Only a quote that is still open reads on into the extra line.
    ended = (f"{line}\n" for line in [*lines, ""])
    reader, last = csv.reader(ended, delimiter=layout.separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            if last < len(lines) < reader.line_num:
                break
            yield last + 1, reader.line_num, cells
            last = reader.line_num
    except csv.Error:
        if '"' not in lines[last]:
            raise FileFormatError(f"{source}, line {last + 1}: a cell is too long for a table") from None
    if last < len(lines):
        raise FileFormatError(f"{source}, line {last + 1}: a quote is never closed; {_QUOTE_ADVICE}")


def _refuse_swallowed_rows(cells: list[str], layout: Layout, place: str, last: int) -> None:
    """Raise if a cell of several lines holds a row's worth of separators, and numbers if its row has any."""
    for cell in cells:
        if "\n" in cell and cell.count(layout.separator) >= sum(map(bool, layout.names)) - 1:
            pieces = re.split(f"[\n{re.escape(layout.separator)}]", cell)
            inside, outside = (any(looks_numeric(one.strip()) for one in part) for part in (pieces, cells))
            if inside or not outside:
                raise FileFormatError(
                    f"{place}: a quote opens here and closes on line {last}, which makes one cell of "
                    f"several rows; {_QUOTE_ADVICE}"
                )


def _is_comment(cells: list[str]) -> bool:
    """Say whether a row starts with # and holds no value. #12 and #N/A are values."""
    if not cells or not re.match(r"#(?![0-9])", cells[0]) or re.fullmatch(r"#[A-Z/0]+[!?]", cells[0]):
        return False
    return not any(looks_numeric(cell) or is_missing(cell) for cell in map(str.strip, cells) if cell)
