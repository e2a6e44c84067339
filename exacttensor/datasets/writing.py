"""CSV output that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from exacttensor.datasets.cells import is_numeral, protect
from exacttensor.errors import NonFiniteError


def csv_text(columns: Mapping[str, Any], copied: Collection[str] = ()) -> str:
    """Return the columns as CSV. Numbers keep every bit; names and labels stay text in a spreadsheet.

    In the `copied` columns, text that is a plain number is written as it stands.
    """
    texts, cells = set(columns), []
    for name, values in zip(columns, map(np.asarray, columns.values()), strict=True):
        if values.dtype.kind == "f" and not (values < np.inf).all():  # −inf is the logarithm of 0
            raise NonFiniteError(f"the result {name!r} is not finite; is an input damaged?")
        if values.dtype.kind == "f" and ((values == values.round()) & (abs(values) < 2**53)).all():
            values = values.astype(np.int64)
        listed = values.tolist()
        if values.dtype.kind in "OU":
            labels = {label: protect(label) for label in set(listed) if isinstance(label, str)}
            labels |= {label: label for label in labels if name in copied and is_numeral(label)}
            listed = list(map(labels.get, listed, listed))
            texts.update(labels)
        cells.append(listed)
    # A spreadsheet set to another separator would start a new, unprotected cell there.
    splittable = any(mark in text for text in texts for mark in ";\t\r")
    result = io.StringIO()
    writer = csv.writer(
        result, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if splittable else csv.QUOTE_MINIMAL
    )
    writer.writerow(map(protect, columns))
    writer.writerows(zip(*cells, strict=True))
    return result.getvalue()
