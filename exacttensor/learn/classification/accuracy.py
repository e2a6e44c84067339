"""How often a classifier is right on rows that it has not seen."""

import warnings

import numpy as np
import pandas as pd

from exacttensor.arithmetic.precision import locked
from exacttensor.checks import generator
from exacttensor.errors import ExtrapolationWarning
from exacttensor.learn.classification.estimator import Classifier
from exacttensor.learn.inputs.sampling import split_rows


def held_out_accuracy(
    classifier: Classifier, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray | None
) -> tuple[float, int] | None:
    """Return the accuracy on a fifth of a data frame's rows of a copy fitted to the others, and their number.

    Rows count by their weights. It is None if they are too few, or the others hold one class.
    """
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    used, rng = np.flatnonzero(weights), generator(classifier.random_state)
    kept, held = (used[rows] for rows in split_rows(len(used), len(used) // 5, rng))
    if len(used) < 20 or len(set(y[kept])) < 2:
        return None
    with (
        locked(),
        warnings.catch_warnings(action="ignore", category=ExtrapolationWarning),
    ):  # a rare level may be held out
        predicted = (
            classifier.unfitted().fit(frame.iloc[kept], y[kept], weights[kept]).predict(frame.iloc[held])
        )
    return float(np.average(predicted == y[held], weights=weights[held])), len(held)
