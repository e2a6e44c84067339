"""Which rows are surveyed, fitted first, held out and processed together, and which are copies of each other."""

import numpy as np

SURVEYED_ROWS = 20_000
"""So many rows settle a choice to a fraction of a percent. No more are surveyed or held out."""
FEW_ROWS = 1000
"""So many are enough for a rough start or a diagnostic."""
ENOUGH_HELD_OUT = 300
"""With fewer held-out rows than this, further folds are held out in turn."""
CACHED_ENTRIES = 2**16
"""A temporary array of so many numbers stays in the processor's cache."""
BLOCK_ENTRIES = 2**24
"""The most numbers in the temporary arrays of one block of rows."""
KEPT_BYTES = 2**30
"""Features past this are computed again at each use, so memory stays bounded."""
_SPARSENESS = 10
_COMMON = 0.05
"""A point with more than this share of the rows, and far more than most have, belongs to the law."""


def copy_groups(X: np.ndarray) -> np.ndarray | None:
    """Return each row's group of copies, numbered in order of appearance; None if every row stands alone.

    Held out from its twin, a row would reward a model that learns rows by heart.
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


def split_rows(count: int, held_out: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled row numbers to fit and to hold out; a single row serves as both."""
    order = rng.permutation(count)
    held_out = max(min(held_out, count - 1, SURVEYED_ROWS), 1)
    return order[held_out:] if count > 1 else order, order[:held_out]


def row_blocks(count: int, width: int, entries: int = CACHED_ENTRIES) -> list[slice]:
    """Split `count` rows of `width` numbers into blocks of about so many `entries`, but not of very few rows."""
    step = max(entries // max(width, 1), 256)
    return [slice(start, start + step) for start in range(0, count, step)]


def growing_samples(count: int) -> list[int]:
    """Return the numbers of rows on which a search runs in turn. Coarse structure shows on few, and costs less."""
    counts = [count]
    while counts[0] > SURVEYED_ROWS:
        counts.insert(0, max(counts[0] // 8, SURVEYED_ROWS // 4))
    return counts
