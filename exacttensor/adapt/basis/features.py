"""Where a function of one variable changes fastest, found by interval arithmetic.

Samples step over a narrow well; the enclosure of the cell that holds it does not. So cells are split until the
enclosures of their parts show nothing that is concentrated in one of them, or that the parts' ends do not show.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic import Array
from exacttensor.arithmetic.rigorous.intervals import ranges
from exacttensor.formulas.symbols import X

PARTS = 8
ROUNDS = 12
"""A cell that is still not resolved, at 8⁻¹² of its first length, holds a jump or a pole."""

MAX_CELLS = 400
"""That are split in one round."""

_DISTANCES = 4.0 ** np.arange(-25, 26)
_RANGE = 1e40
"""Changes below its inverse, and values above it, shape no state."""


class Feature(NamedTuple):
    """A flank of a well or a barrier, or a step: the slope is within half of its peak over `width`."""

    position: float
    width: float


@lru_cache(maxsize=4096)
def about_centres(factor: sympy.Expr) -> sympy.Expr:
    """Return a factor with each inner polynomial in powers of x − (the mean of its roots), which cancel least."""

    def centred(part: sympy.Expr) -> sympy.Expr:
        polynomial = part.as_poly(X).to_field()
        if (degree := polynomial.degree()) < 2:
            return part
        centre = -polynomial.nth(degree - 1) / (degree * polynomial.LC())
        return polynomial.shift(centre).as_expr().xreplace({X: X - centre}) if centre.is_Rational else part

    sums = [part for part in factor.atoms(sympy.Add) if part.has(X) and part.is_polynomial(X)]
    return factor.xreplace({part: centred(part) for part in sums})


@lru_cache(maxsize=4096)
def features(factor: sympy.Expr, start: float, end: float) -> tuple[Feature, ...]:
    """Return the places between two ends, which may be infinite, where the slope of a factor peaks."""
    with np.errstate(all="ignore"):
        starts, ends, rises = _resolved_cells(about_centres(factor), start, end)
        slopes = rises / (ends - starts)
    padded = np.r_[0, slopes, 0]
    found = []
    for peak in np.flatnonzero((slopes > padded[:-2]) & (slopes >= padded[2:]) & np.isfinite(slopes)):
        gentle = np.flatnonzero(padded < slopes[peak] / 2)
        after = np.searchsorted(gentle, peak + 1)
        first, last = gentle[after - 1], gentle[after] - 2
        if slopes[first : last + 1].argmax() == peak - first:
            found.append(Feature(float(starts[first] + ends[last]) / 2, float(ends[last] - starts[first])))
    return tuple(found)


def _resolved_cells(factor: sympy.Expr, start: float, end: float) -> Array:
    """Return the starts and ends of cells that resolve a factor, in order, and its least change across each.

    The change is infinite where no cell is short enough, or where the factor leaves the range that matters.
    """
    anchor = start if np.isfinite(start) else end if np.isfinite(end) else 0.0
    edges = np.unique(np.clip(anchor + np.r_[-_DISTANCES, _DISTANCES], start, end))
    if np.isfinite(end - start):
        edges = np.linspace(np.nextafter(start, end), np.nextafter(end, start), 4 * PARTS + 1)
    starts, ends, done = edges[:-1], edges[1:], []
    for _ in range(ROUNDS):
        points = np.linspace(starts, ends, PARTS + 1, axis=1)
        below, above = (bound.reshape(points.shape) for bound in ranges(factor, *[points.ravel()] * 2))
        lows, highs = (
            bound.reshape(-1, PARTS)
            for bound in ranges(factor, points[:, :-1].ravel(), points[:, 1:].ravel())
        )
        rises = np.fmax(np.fmax(below[:, 1:] - above[:, :-1], below[:, :-1] - above[:, 1:]), 0)
        seen = above.max(axis=1) - below.min(axis=1)
        spans, whole = highs - lows, highs.max(axis=1) - lows.min(axis=1)
        hidden = np.fmax(
            np.fmin(below[:, 1:], below[:, :-1]) - lows, highs - np.fmax(above[:, 1:], above[:, :-1])
        )
        usual = np.fmax(4 * np.median(hidden, axis=1), 1e-6 * np.abs(above).max(axis=1))
        is_spread = (spans.max(axis=1) <= seen / 2) & (hidden.max(axis=1) <= np.fmin(seen / PARTS, usual))
        is_wave = (np.median(spans, axis=1) > whole / 2) & (np.median(rises, axis=1) > whole / PARTS**2)
        is_noise = whole <= 1e3 * (above - below).max(axis=1) + 1 / _RANGE
        is_huge = (lows.min(axis=1) > _RANGE) | (highs.max(axis=1) < -_RANGE)
        is_open = ~(np.isfinite(whole) & (is_spread | is_wave | is_noise) | is_huge)
        rises[is_wave], rises[is_noise], rises[is_open | is_huge] = 0, np.nan, np.inf
        # Past the limit, the cells that hide most for their length go first.
        split = np.flatnonzero(is_open)
        split = split[np.argsort((ends - starts)[split] / whole[split], kind="stable")[: MAX_CELLS // PARTS]]
        cells = np.stack([points[:, :-1], points[:, 1:], rises])
        done.append(np.delete(cells, split, axis=1).reshape(3, -1))
        starts, ends, _ = left = cells[:, split].reshape(3, -1)
        if not len(split):
            break
    cells = np.hstack([*done, left])
    cells = cells[:, (cells[0] < cells[1]) & ~np.isnan(cells[2])]
    return cells[:, np.argsort(cells[0])]
