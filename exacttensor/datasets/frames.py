"""The rows below a CSV file's header, as a data frame that is indexed by line."""

import io
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from exacttensor.datasets.layout import Layout
from exacttensor.datasets.records import Body
from exacttensor.errors import FileFormatError
from exacttensor.tabulation import unprotect

# From version 3.1 pandas always rounds correctly, and warns of this option.
_ROUNDS_CORRECTLY = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_CORRECT_ROUNDING = {} if _ROUNDS_CORRECTLY else {"float_precision": "round_trip"}


def read_frame(
    body: Body, layout: Layout, source: str, rows: int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Return the first `rows` lines, or all, without empty ones. An empty cell is NaN.

    Cells are text. Given the `decimal` mark, a column of nothing but ungrouped numbers is numeric instead.
    """
    try:
        # Empty lines stand in for the header, so that pandas counts lines as an editor does.
        frame = pd.read_csv(
            io.BytesIO(b"\n" * layout.header_line + body.text),
            sep=layout.separator,
            names=range(len(layout.names) + 1),
            nrows=rows and rows + layout.header_line,
            dtype=None if decimal else object,
            decimal=decimal or ".",
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **_CORRECT_ROUNDING,
        )
    except pd.errors.ParserError as error:
        raise FileFormatError(f"{source} does not match its header: {str(error).strip()}") from None
    frame.index = body.lines(frame.index.to_numpy() + 1)
    frame = _named(_without_empty_rows(frame), layout.names, source)
    if frame.empty:
        raise FileFormatError(f"{source} has no rows below its header")
    return frame


def stripped(column: pd.Series) -> list[str]:
    """Return a column's cells as text without outer spaces."""
    return [str(cell).strip() for cell in column.to_numpy(object, na_value="")]


def _is_empty(column: pd.Series) -> np.ndarray:
    return column.isna().to_numpy() if column.dtype.kind == "f" else np.array(stripped(column), object) == ""


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    empty = frame.index
    for _, column in frame.items():
        empty = empty[_is_empty(column.loc[empty])]
    return frame.drop(index=empty)


def _named(frame: pd.DataFrame, header: Sequence[str], source: str) -> pd.DataFrame:
    """Return the columns under their names, without those that have neither name nor values."""
    names = {}
    for position, name in enumerate([*header, ""]):
        if name:
            names[position] = unprotect(name)
        elif len(lines := frame.index[~_is_empty(frame[position])]):
            if position > 0:
                raise FileFormatError(
                    f"{source}, line {lines[0]}: cell {position + 1} has no name in the header"
                )
            names[position] = "Unnamed: 0"
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise FileFormatError(f"{source} has {count} columns called {name!r}; rename them")
    return frame[list(names)].rename(columns=names)
