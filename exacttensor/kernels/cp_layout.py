"""The tables that the CP kernels and their callers share. Importing this does not load numba."""

from typing import NamedTuple

import numpy as np

from exacttensor.arithmetic import Array

BYTES = 64
LANES = BYTES // 8
"""One vector of the compiled kernels, and the float64 numbers in it. They pad the pairs to a multiple of that."""


def term_pairs(rank: int, multiple: int = 1) -> Array:
    """Return `numpy.triu_indices(rank)`, with (0, 0) repeated at the end up to a multiple of `multiple` pairs."""
    pairs = np.array(np.triu_indices(rank))
    return np.pad(pairs, ((0, 0), (0, -pairs.shape[1] % multiple)))


class Circuit(NamedTuple):
    """Nodes are numbered by height, inputs first and the root last.

    Node n owns the table's rows `rows[n]:rows[n+1]` and the entries `entries[n]:entries[n+1]`. Entry e adds
    coefficients[e] · table[left[e]] · table[right[e]] to table[target[e]], and entries are sorted by target.
    The nodes of height h are `levels[h]:levels[h+1]`.
    """

    levels: Array
    rows: Array
    entries: Array
    children: Array
    target: Array
    left: Array
    right: Array
    coefficients: Array
