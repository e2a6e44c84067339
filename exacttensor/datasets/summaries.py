"""Finding rows of totals, means and the like, whose numbers would pass for samples."""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

import numpy as np

LAST_ROWS = 16
"""A block of statistics lies within so many rows of the end."""
_CHANCE = 1e-6
"""Numbers that match a statistic prove it if a sample would match so closely with less than this chance."""

_WORDS = (
    r"(grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|variance"
    r"|std|st(d|andard)?[ ._]*(dev(iation)?|err(or)?)"
)
_STATISTIC = re.compile(rf"(?i)({_WORDS})\b.*")
_BARE_STATISTIC = re.compile(rf"(?i)({_WORDS})[:.]?")
_ALSO_A_NAME = re.compile(r"(?i)(min(imum)?|max(imum)?|count|n|sd|var|range)\b.*")

_Statistics = Sequence[Callable[[np.ndarray], float | np.floating]]
_TELLING: _Statistics = (np.sum, np.mean, np.std, lambda x: np.std(x, ddof=1))
_ORDINARY: _Statistics = (np.min, np.max, np.ptp, len, np.var, lambda x: np.var(x, ddof=1))
"""Samples can equal these: the last row of a factorial design is its maximum."""


def named_summary(labels: list[str], first_column: bool) -> int | None:
    """Return the position of a label that names a statistic, unless it repeats as a category does.

    It lies near the end, or anywhere in a first column whose other labels only name their rows.
    """
    for row in range(max(len(labels) - LAST_ROWS, 0), len(labels)):
        pattern = _STATISTIC if first_column and row >= len(labels) - 3 else _BARE_STATISTIC
        if pattern.fullmatch(labels[row]) and (first_column or _stands_apart(labels, row)):
            alike = (_STATISTIC.fullmatch(label) for label in set(labels[: max(row - LAST_ROWS, 0)]))
            if labels.count(labels[row]) == 1 and not any(alike):
                return row
    if first_column and 2 * len(distinct := set(labels)) > len(labels):
        found = set(filter(_BARE_STATISTIC.fullmatch, distinct))
        if found and len(distinct - found - {""}) == sum(one not in found for one in labels if one):
            return min(map(labels.index, found))
    return None


def _stands_apart(labels: list[str], row: int) -> bool:
    """Say whether the labels above are no categories that this one might join."""
    return 2 * len(set(labels[:row])) > row >= len(labels) - 3


def computed_summary(columns: Sequence[np.ndarray], labels: Sequence[Sequence[str]]) -> int | None:
    """Return the position of a last row whose numbers are a statistic of those above it, in any language.

    `columns` hold numbers and NaN; `labels` are the ends of the other columns.
    """
    count = len(columns[0]) if columns else 0
    for end in range(max(count - LAST_ROWS, 3), count):
        for statistic in _TELLING:
            for row, chance in _matches(columns, end, statistic):
                if chance < _CHANCE or _is_named(labels, row - count):
                    return row
        if _is_named(labels, end - count):
            for statistic in _ORDINARY:
                if end in dict(_matches(columns, end, statistic)):
                    return end
    return None


def _is_named(labels: Sequence[Sequence[str]], row: int) -> bool:
    return any(_ALSO_A_NAME.fullmatch(one[row]) and one.count(one[row]) == 1 for one in labels)


@np.errstate(all="ignore")
def _matches(
    columns: Sequence[np.ndarray], end: int, statistic: Callable[[np.ndarray], float | np.floating]
) -> Iterator[tuple[int, float]]:
    """Yield the rows from `end` on that equal a statistic of those before, to their last digit, and its chance."""
    chances = dict.fromkeys(range(end, len(columns[0])), 1.0)
    filled = set()
    for column in columns:
        above = column[:end][np.isfinite(column[:end])]
        if len(above) < 3 or not np.ptp(above):
            continue
        expected = float(statistic(above))
        for row in [row for row in chances if np.isfinite(column[row])]:
            digits = Decimal(repr(float(column[row]))).normalize().as_tuple().exponent
            unit = max(10.0 ** min(int(digits), 0), 1e-9 * abs(expected))
            filled.add(row)
            if not abs(column[row] - expected) <= 0.51 * unit:
                del chances[row]
            elif 2 * len(np.unique(above)) > len(above):  # the centre of a design is its mean
                chances[row] *= min(unit / max(above.std(), abs(expected - above.mean())), 1)
        if not chances:
            return
    yield from ((row, chance) for row, chance in chances.items() if row in filled)
