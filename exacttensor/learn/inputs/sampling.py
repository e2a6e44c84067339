"""Finding copied rows. Held out from its twin, a row would reward a model that learns rows by heart."""

import numpy as np

_SPARSENESS = 10
_COMMON = 0.05
"""A point with more than this share of the rows, and far more than most have, belongs to the law."""


def copy_groups(X: np.ndarray) -> np.ndarray | None:
    """Return each row's group of copies, numbered in order of appearance; None if every row stands alone.

    Equal rows are copies only if the columns have so many values that a new row would hardly repeat one.
    In discrete data they are separate observations. Cost O(d n log n).
    """
    if not X.size or len(np.unique(X[:, 0])) == len(X):
        return None
    rows = np.ascontiguousarray(X + 0.0)  # −0 is 0
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, groups, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    if len(first) == len(X) or sum(np.log(len(np.unique(x))) for x in X.T) <= np.log(
        _SPARSENESS * len(first)
    ):
        return None
    common = counts > max(_COMMON * len(X), 8, 4 * np.median(counts))
    return np.unique(np.where(common[groups], np.arange(len(X)), first[groups]), return_inverse=True)[1]
