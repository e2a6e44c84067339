"""The columns of a table: settings for each by name, and text as numbers and back."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from exacttensor.checks import as_list
from exacttensor.errors import InputError, LimitError, MismatchError

MAX_LEVELS = 256
ROWS_PER_LEVEL = 4
"""Numbers may be levels, undeclared, only if each has so many rows on average."""
_FEW_CODES = 5

Labels = Sequence[list[str] | None]
"""For each column, its labels in the order of their codes; None for a column of numbers."""


def position_of(variable: Any, names: Sequence[Any]) -> int:
    """Return the position of a variable that is given by name or by position."""
    if isinstance(variable, Integral) and 0 <= int(variable) < len(names):
        return int(variable)
    if isinstance(variable, str) and variable in names:
        return names.index(variable)
    raise InputError(f"there is no variable {variable!r}; the variables are {', '.join(map(str, names))}")


def in_order(setting: Any, names: Sequence[Any], default: Any = None) -> Any:
    """Return a setting {name or position: value} as a list with a value for each column; any other as it is."""
    if not isinstance(setting, Mapping):
        return setting
    chosen = {position_of(variable, names): value for variable, value in setting.items()}
    return [chosen.get(position, default) for position in range(len(names))]


def checked_levels(levels: np.ndarray, name: Any) -> np.ndarray:
    """Return the distinct values of a category, unless they are too many."""
    if len(levels) > MAX_LEVELS:
        raise LimitError(f"{name!r} has {len(levels):,} levels; a category may have {MAX_LEVELS}")
    return levels


def find_labels(data: Any) -> list[list[str] | None] | None:
    """Return the sorted labels of each text column, or None if `data` is no data frame."""
    if not hasattr(data, "iloc") or data.ndim != 2:
        return None
    values = (None if column.dtype.kind != "O" else column.dropna().unique() for _, column in data.items())
    return [
        sorted(one) if one is not None and all(isinstance(value, str) for value in one) else None
        for one in values
    ]


def coded(data: Any, labels: Labels | None) -> Any:
    """Return `data` with each label replaced by its position; −1 stands for an unknown one."""
    if not any(labels or ()) or not hasattr(data, "iloc") or data.shape[1:] != (len(labels or ()),):
        return data
    result = data.copy()
    for position, names in enumerate(labels or ()):
        if names:
            column = data.iloc[:, position].astype(object)
            codes = column.map(str).map({name: code for code, name in enumerate(names)}).astype(float)
            result.isetitem(position, codes.fillna(-1).mask(column.isna()))
    return result


def as_data_frame(points: np.ndarray, names: Sequence[Any], labels: Labels) -> Any:
    """Return the points as a data frame, with labels in the place of their codes."""
    import pandas as pd

    columns = zip(names, points.T, labels, strict=True)
    return pd.DataFrame({name: np.array(texts)[x.astype(int)] if texts else x for name, x, texts in columns})


def categorical_flags(data: Any, labels: Labels, declared: Any, names: Sequence[str]) -> list[bool]:
    """Flag the columns that hold text, have pandas's categorical type, or are `declared`, also by a mask."""
    listed = [] if declared is None else as_list(declared)
    listed = [declared] if listed is None else listed
    if any(isinstance(one, bool | np.bool_) for one in listed):
        if len(listed) != len(names):
            raise MismatchError(f"categorical has {len(listed)} flags, but there are {len(names)} columns")
        listed = list(np.flatnonzero(listed))
    chosen = {position_of(one, names) for one in listed}
    if hasattr(data, "iloc"):
        chosen |= {j for j, kind in enumerate(data.dtypes) if kind.name == "category"}
    for j, texts in enumerate(labels):
        if texts and j not in chosen:
            _refuse_numbers(texts, names[j])
    return [bool(texts) or j in chosen for j, texts in enumerate(labels)]


def _refuse_numbers(texts: list[str], name: str) -> None:
    """Raise if most labels are numbers: one cell such as "<0.1" makes pandas read measurements as text."""
    import pandas as pd

    words = np.isnan(pd.to_numeric([text.replace(",", ".") for text in texts], errors="coerce"))
    if np.count_nonzero(~words) > max(len(texts) / 2, _FEW_CODES):
        example = texts[words.argmax()]
        raise InputError(
            f"{name!r} holds numbers as text, such as {example!r}; convert it, or name it in categorical"
        )
