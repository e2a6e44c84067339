"""Whether one model beats another on the same held-out rows by more than chance."""

import numpy as np


def clear_gain(gains: np.ndarray, standard_errors: float, margin: float = 0.0) -> bool:
    """Say whether the mean of the rows' gains passes `margin` by so many of its standard errors."""
    return bool(gains.mean() > margin + standard_errors * gains.std() / np.sqrt(len(gains)))
