"""Rounding Σ constant · matrix from the balls of its matrices, with no closed form of the sum.

Variables that differ only in their coefficients then share all of the exact work.
"""

from collections.abc import Sequence

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, precision
from exacttensor.bases.exact.terms import enclosed

CANCELLED_BITS = 32
"""The bits that a row may lose to cancellation between the summands."""

_RANGE = 2.0**900


def combined(
    summands: Sequence[tuple[sympy.Expr, Array, Array]], columns: int, bits: int
) -> tuple[Array, Array, Array] | None:
    """Return the flat places, balls and nearest floats of a sum, given each (constant, places, balls).

    A ball that contains zero gives the float zero. The result is None if a row loses more than `CANCELLED_BITS`, or
    float64 cannot tell whether it does.
    """
    places = np.unique(np.concatenate([own for _, own, _ in summands]))
    balls, sizes = np.full(len(places), arb(0), object), np.zeros(len(places))
    with precision(bits), np.errstate(all="ignore"):
        for constant, own, values in summands:
            where, terms = (
                np.searchsorted(places, own),
                values if constant == 1 else values * enclosed(constant),
            )
            balls[where] += terms
            sizes[where] += np.abs(terms.astype(float))
    if not (len(places) and sizes.min() > 1 / _RANGE and sizes.max() < _RANGE):
        return None
    floats, rows = balls.astype(float), np.unique(places // columns, return_index=True)[1]
    if (
        np.maximum.reduceat(np.abs(floats), rows) * 2**CANCELLED_BITS < np.maximum.reduceat(sizes, rows)
    ).any():
        return None
    for k in np.flatnonzero(np.abs(floats) * 2**CANCELLED_BITS < sizes):
        floats[k] *= not balls[k].contains(0)
    return places, balls, floats
