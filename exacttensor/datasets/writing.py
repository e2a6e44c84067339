"""CSV output that a spreadsheet opens as it was meant."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.errors import NonFiniteError
from exacttensor.tabulation import csv_columns


def csv_text(columns: Mapping[str, ArrayLike], copied: Collection[str] = ()) -> str:
    """Return the columns as CSV. Numbers keep every bit; names and labels stay text in a spreadsheet.

    In the `copied` columns, text that is a plain number is written as it stands.
    """
    cells = {}
    for name, values in zip(columns, map(np.asarray, columns.values()), strict=True):
        if values.dtype.kind == "f" and not (values < np.inf).all():  # −inf is the logarithm of 0
            raise NonFiniteError(f"the result {name!r} is not finite; is an input damaged?")
        if values.dtype.kind == "f" and ((values == values.round()) & (abs(values) < 2**53)).all():
            values = values.astype(np.int64)
        cells[name] = values.tolist()
    return csv_columns(cells, copied)
