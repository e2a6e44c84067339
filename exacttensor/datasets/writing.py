"""CSV output that a spreadsheet opens as it was meant."""

import csv
from collections.abc import Mapping

import numpy as np
import pandas as pd

from exacttensor.datasets.cells import protect


def csv_text(columns: Mapping[str, np.ndarray]) -> str:
    """Return the columns as CSV. Numbers keep every bit; names and labels stay text in a spreadsheet."""
    frame = pd.DataFrame(columns)
    texts = set(columns)
    for name, values in frame.select_dtypes("float").items():
        if ((values == values.round()) & (values.abs() < 2**53)).all():
            frame[name] = values.astype("int64")
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        labels = {label: protect(str(label)) for label in frame[name].unique()}
        frame[name] = frame[name].map(labels)
        texts.update(labels.values())
    # A spreadsheet set to another separator would start a new, unprotected cell there.
    splittable = any(";" in text or "\t" in text for text in texts)
    return frame.to_csv(
        index=False,
        header=[protect(name) for name in columns],
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if splittable else csv.QUOTE_MINIMAL,
    )
