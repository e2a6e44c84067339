"""Where a basis lives: the range to plot, and points that span it."""

from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Levels

_SPREADS = 1.5
"""On an unbounded domain, show this many standard deviations of the widest basis function about its mean."""


def visible_range(basis: Basis) -> tuple[float, float]:
    """Return the domain, or the part of an unbounded one where the basis functions live."""
    start, end = float(basis.domain.start), float(basis.domain.end)
    if basis.domain.bounded:
        return start, end
    mass, first, second = (basis.moment(power).rounded().diagonal() for power in range(3))
    mean = first / mass
    reach = _SPREADS * np.sqrt(second / mass - mean**2)
    reach += 2 * reach.min()
    lowest, highest = (mean - reach).min(), (mean + reach).max()
    return start if np.isfinite(start) else lowest, end if np.isfinite(end) else highest


def spanning_points(basis: Basis, count: int, limits: Any = None) -> Array:
    """Return `count` even points over `limits` or the visible range; of a finite set, all its points."""
    if isinstance(basis.domain, Levels):
        return np.sort(FLOAT64.array(basis.domain.points))
    start, end = visible_range(basis) if limits is None else limits
    return np.linspace(start, end, count)
