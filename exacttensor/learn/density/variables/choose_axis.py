"""Choosing a variable's family of functions and change of variable from its own samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from exacttensor.learn.density.variables.axes import (
    HERMITE_REACH,
    ContinuousAxis,
    DiscreteAxis,
    reference_basis,
)
from exacttensor.learn.inputs.sampling import FEW_ROWS
from exacttensor.learn.inputs.transforms import Warp, most_normal_asinh

FAMILIES = ("hermite", "legendre", "multiwavelet")
MAX_DEGREE = 63
BROAD_SHARE = 0.02
TAILED_ROWS = 24
"""Fewer rows cannot tell a heavy tail, and a change of variable fitted to them throws samples far out."""
_WIDEST = 3
"""In ranges of the data: how far a box may reach past it, and what the first Hermite function may cover."""


@dataclass(frozen=True)
class AxisOptions:
    """What a user leaves open about one continuous variable."""

    families: tuple[str, ...]
    degree: int | None
    max_degree: int
    start: float
    end: float

    @property
    def cell_degree(self) -> int:
        return 2 if self.degree is None else self.degree

    def allowed(self, family: str) -> list[int]:
        """Return the sizes that a basis may take."""
        if family == "multiwavelet":
            order = self.cell_degree + 1
            return [order << level for level in range((96 // order).bit_length())]
        return list(range(1, self.max_degree + 2)) if self.degree is None else [self.degree + 1]


def discrete_axis(x: np.ndarray, labels: list[str] | None, uniform: bool) -> DiscreteAxis:
    """Return the variable whose levels are the values of `x`."""
    levels, counts = np.unique(x, return_counts=True)
    return DiscreteAxis(np.sqrt(counts / len(x)), 1 if uniform else BROAD_SHARE, levels, labels)


def box_axis(x: np.ndarray, space: AxisOptions) -> ContinuousAxis:
    """Return the variable of the L² loss: unwarped, on a box, with the uniform background."""
    start, end = _box(np.sort(x), space.start, space.end)
    warp = Warp("linear", (start + end) / 2, (end - start) / 2)
    return ContinuousAxis(
        np.ones(1), 1, space.families[0], space.cell_degree, warp, start, end, start, np.inf
    )


def continuous_axis(x: np.ndarray, space: AxisOptions) -> ContinuousAxis:
    """Return the variable whose one-dimensional fit has the best Bayesian information criterion."""
    x = np.sort(x)
    count = min(len(x), FEW_ROWS)
    summary = x[((np.arange(count) + 0.5) * len(x) / count).astype(int)]
    centre = float(np.median(summary))
    spread = float(np.abs(x - centre).mean()) * 1.5 or 1.0
    evidence = min(len(x), 5 * count)  # more rows cannot sharpen a comparison on so few quantiles
    price = 0.5 * np.log(max(evidence, 8)) / evidence
    fits = []
    for family, warp, settings in _candidates(x, summary, space):
        axis = ContinuousAxis(
            np.ones(1), BROAD_SHARE, family, space.cell_degree, warp, space.start, space.end, centre, spread
        )
        sizes = np.array(_trial_sizes(space.allowed(family), len(x)))
        risks, coefficients = _fit_each_size(axis, summary, sizes)
        costs = risks + price * (sizes + settings)
        best = costs.argmin()
        fits.append((costs[best], replace(axis, marginal=coefficients[best, : sizes[best]])))
    return min(fits, key=lambda fit: fit[0])[1]


def _trial_sizes(allowed: list[int], rows: int) -> list[int]:
    sizes = allowed[:1]
    for size in allowed:
        if 1.25 * sizes[-1] <= size <= 2 * np.sqrt(rows):
            sizes.append(size)
    return sizes


def _box(ordered: np.ndarray, start: float, end: float) -> tuple[float, float]:
    """Return the given ends; an open one lies beyond the data by twice the spacing of its last points."""
    count, span = len(ordered), ordered[-1] - ordered[0] or 1.0
    depth = min(3, count - 1)
    gaps = np.array([ordered[depth] - ordered[0], ordered[-1] - ordered[-1 - depth]]) / max(depth / 2, 1)
    below, above = gaps.clip(span / count, span * max(0.05, 3 / count))
    return (
        float(start if np.isfinite(start) else ordered[0] - below),
        float(end if np.isfinite(end) else ordered[-1] + above),
    )


def _candidates(x: np.ndarray, summary: np.ndarray, space: AxisOptions) -> Iterator[tuple[str, Warp, int]]:
    """Yield each family with a warp onto its reference domain, and how many settings the data chose."""
    support = np.array([space.start, space.end])
    closed = np.isfinite(support)
    # Polynomials on a box that the data hardly fills would leave lobes all over it.
    near = closed & (np.abs(support - x[[0, -1]]) <= _WIDEST * (np.ptp(x) or np.inf))
    start, end = _box(x, *np.where(near, support, np.inf))
    linear = Warp("linear", (start + end) / 2, (end - start) / 2)
    warps = [(linear, 0)]
    if np.ptp(summary) > 0 and len(x) >= TAILED_ROWS:
        warps.append((most_normal_asinh(summary[1::4] if len(np.unique(summary)) > 400 else summary), 2))
    for warp, settings in warps:
        ends = warp(support)[0]
        # A margin that is small on a logarithmic scale can be far beyond the data, so the linear box limits it.
        low, high = np.clip(_box(warp(x)[0], *np.where(near, ends, np.inf)), *warp(np.array([start, end]))[0])
        for family in space.families:
            if family != "hermite":
                yield family, warp.then((low + high) / 2, (high - low) / 2), settings + 3
    if "hermite" not in space.families:
        return
    for warp, settings in warps:
        z = warp(summary)[0]
        for zoom in (1, 2, 4):  # narrow peaks need narrow functions
            scaled = warp.then(z.mean(), np.sqrt(2) * (z.std() or 1) / zoom)
            # Values next to the centre of a warp widen z, and the first function would throw samples far out.
            with np.errstate(over="ignore"):
                width = np.ptp(scaled.inverse(np.array([-2.0, 2])))
            inside = (np.abs(scaled(support)[0]) > HERMITE_REACH).all()
            if inside and (zoom == 4 or width < _WIDEST * (np.ptp(x) or np.inf)):
                yield "hermite", scaled, settings + 1 + zoom.bit_length()


def _fit_each_size(axis: ContinuousAxis, x: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative log-likelihood and unit coefficients of a squared expansion of each size.

    Each is the projection of the root of a histogram, so no sample lies beyond a change of sign.
    """
    values, log_slope = axis.functions(x, int(sizes[-1]))
    kept = np.arange(sizes[-1]) < sizes[:, None]
    z = axis.warp(x)[0]
    span = (z.min() - 0.1, z.max() + 0.1) if axis.family == "hermite" else (-1, 1)
    counts, edges = np.histogram(z.clip(*span), 2 ** int(np.log2(2 * np.sqrt(len(x)))), span)
    fine = np.linspace(edges[0], edges[-1], 513)
    grid = reference_basis(axis.family, int(sizes[-1]), axis.cell_degree).evaluate((fine[1:] + fine[:-1]) / 2)
    coefficients = kept * (np.repeat(np.sqrt(counts), 512 // len(counts)) @ grid)
    floor = np.exp(np.minimum(axis.log_broad(x) - log_slope, 50)) / len(x) + 1e-300
    coefficients /= np.linalg.norm(coefficients, axis=1, keepdims=True)
    return -np.log((coefficients @ values) ** 2 + floor).mean(axis=1) - log_slope.mean(), coefficients
