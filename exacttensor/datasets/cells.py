"""The text of a cell: numbers as people write them, and the marks of a missing value."""

import re

_MISSING = frozenset(["", "na", "n/a", "nan", "null", "#n/a", "<na>", "-", "--", "?", "."])

_MINUS_AND_SPACES = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_EXPONENT = r"(?:[eEdD][+-]?[0-9]+)?"
_FOREIGN = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other} '][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        + _EXPONENT
    )
    for mark, other in _FOREIGN.items()
}
_TO_PYTHON = {mark: str.maketrans(f"{mark}dD", ".ee", f"{other} '") for mark, other in _FOREIGN.items()}


def parse_number(cell: str, decimal: str) -> float | None:
    """Return the number that `cell` spells with this decimal mark, or None. Thousands may be grouped."""
    cell = cell.translate(_MINUS_AND_SPACES)
    return float(cell.translate(_TO_PYTHON[decimal])) if _NUMBER[decimal].fullmatch(cell) else None


def looks_numeric(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark."""
    return any(parse_number(cell, decimal) is not None for decimal in _NUMBER)


def is_quantity(cell: str) -> bool:
    """Return whether `cell` starts as a number does: 2 kg, $5, <0.1, a date."""
    return bool(re.match(r"\W*\d", cell))


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or marks a missing value. Na is sodium."""
    return cell.casefold() in _MISSING and cell != "Na"
