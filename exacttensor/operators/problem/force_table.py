"""A text or CSV table of force constants: on each line some indices, and then a value."""

import csv
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from exacttensor.errors import LimitError, ProblemError

MAX_BYTES = 2**24
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eEdD][+-]?[0-9]{1,3})?")
_INDEX = re.compile(r"-?[0-9]{1,9}(?:[.,]0*(?:[eE]\+?0+)?)?|[1-9]\.[0-9]+[eE]\+0*[12]")
_COUNTER = re.compile(r"(?i)|order|n|id|no\.?|nr\.?|row")
"""Names of a first column that holds no index."""


class ForceConstant(NamedTuple):
    """Indices and their exact value, and where they stand, for errors."""

    place: str
    indices: tuple[int, ...]
    value: Decimal


def is_number(cell: str) -> bool:
    """Return whether a cell holds a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(cell))


def read_number(text: str, place: str) -> Decimal:
    """Return the exact value of a number with a decimal point, also in Fortran's form 1.5D-3."""
    if len(text) > 1000 or "," in text or not _NUMBER.fullmatch(text):
        advice = "; write it with a decimal point and no grouping" if "," in text else ""
        raise ProblemError(f"{place}: the value {text[:40]!r} is not a plain number{advice}")
    return Decimal(text.lower().replace("d", "e"))


def read_rows(path: Path) -> list[ForceConstant]:
    """Return the rows of a table. Comments after # or !, titles, and lines with no number are skipped."""
    lines: dict[str, list[str]] = {}
    header: list[str] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = line_cells(re.split(r"[#!](?![A-Z/0]+[!?]|N/A)", line)[0].replace("\u2212", "-"))
        numbers = sum(map(is_number, cells))
        starts = bool(numbers) and (is_number(cells[0]) or 2 * numbers > len(cells))
        if starts or (lines and numbers):
            lines[f"{path.name}, line {number}"] = cells
        elif not lines and any(cells):
            header = cells
    if not lines:
        raise ProblemError(f"{path.name} has no row of indices and a value")
    if len(header) > 2 and _COUNTER.fullmatch(header[0]) and all(cells[0] for cells in lines.values()):
        raise ProblemError(f"{path.name}: the first column, {header[0]!r}, is no index of a mode; remove it")
    _check_value_column(lines)
    comma = _has_decimal_commas([cells[-1] for cells in lines.values()])
    rows = [_row(place, cells, comma) for place, cells in lines.items()]
    # A row that has lost its value would pass for one of a lower order.
    bare = [row for row, cells in zip(rows, lines.values(), strict=True) if cells[-1].isdigit()]
    highest = max(max(row.indices) for row in rows)
    for row in bare if 2 * len(bare) < len(rows) else ():
        if 0 < row.value <= highest:
            raise ProblemError(
                f"{row.place}: the value is missing, or if it is {row.value}, write {row.value}.0"
            )
    return rows


def read_text(path: Path) -> str:
    """Return the text of a table."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ProblemError(f"the table {path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise ProblemError(f"the table {path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_BYTES:
        raise LimitError(f"a table has at most {MAX_BYTES:,} characters")
    return text


def line_cells(line: str) -> list[str]:
    """Return a line's cells up to the last that is filled. A comma separates only if nothing else does."""
    marks = [mark for mark in ";|\t" if mark in line.strip()]
    if not marks and re.match(r'\s*("[^"]*"|[^\s,]*)\s*,', line):
        marks = [","]
    cells = next(csv.reader([line[:10_000]], delimiter=marks[0], skipinitialspace=True)) if marks else [line]
    words = [word for cell in cells for word in cell.split() or [""]]
    while words and not words[-1]:
        words.pop()
    return words


def _check_value_column(lines: dict[str, list[str]]) -> None:
    """Where short rows leave a gap before their value, all values stand in one column."""
    if any("" in cells[cells.index(next(filter(None, cells))) :] for cells in lines.values()):
        width = max(map(len, lines.values()))
        widest = sum(len(cells) == width for cells in lines.values())
        for place, cells in lines.items():
            if len(cells) < width and 2 * widest > len(lines):
                raise ProblemError(f"{place}: the value in column {width} is missing")
            if len(cells) > 1 and not cells[-2] and 2 * widest <= len(lines):
                raise ProblemError(f"{place}: an index is missing, or the rows end in different columns")


def _has_decimal_commas(values: list[str]) -> bool:
    """Say whether no value has a point, and one has a comma that cannot group thousands."""
    grouped = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
    return not any("." in one for one in values) and any(
        "," in one and not grouped.fullmatch(one) for one in values
    )


def _row(place: str, cells: list[str], comma: bool) -> ForceConstant:
    *indices, value = filter(None, cells)
    number = read_number(value.replace(",", ".") if comma else value, place)
    for index in indices or [""]:
        if not _INDEX.fullmatch(index) or float(index.replace(",", ".")) % 1:
            raise ProblemError(
                f"{place}: expected whole indices and then one value, not {' '.join(cells)[:60]!r}"
            )
    return ForceConstant(place, tuple(int(float(index.replace(",", "."))) for index in indices), number)
