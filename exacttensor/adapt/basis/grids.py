"""The minima and the scale of a profile, and a grid that resolves them."""

import math
from itertools import pairwise

import numpy as np

from exacttensor.adapt.basis.potential_1d import Profile
from exacttensor.arithmetic import Array

_DISTANCES = 10.0 ** np.arange(-110, 110, 0.05)
_BESIDE = np.sinh(np.linspace(-5, 5, 61))
_TROUGH_CELLS = 10_000
"""The short cells, to each side of the well, within which the troughs of a wave are followed."""


def local_minima(profile: Profile) -> list[float]:
    """Return the lowest few local minima, lowest first. The samples are dense about every feature."""
    start, end = profile.ends
    marks = np.array(profile.landmarks)
    waves = profile.wavenumber(marks[0] - 1, marks[0] + 1)
    distances = _DISTANCES[~(_DISTANCES * waves > 30)]  # further out, samples of a wave would only alias
    parts = [marks[:, None] + distances, marks[:, None] - distances]
    parts += [position + width * _BESIDE for position, width in profile.features]
    if profile.domain.bounded:
        parts.append(np.linspace(start, end, 1001))
    points = np.unique(np.concatenate([part.ravel() for part in parts]))
    points = points[(points > start) & (points < end)]
    values = profile(points)
    first = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])  # a plateau counts once
    last = np.r_[first[1:], len(points)] - 1
    padded = np.r_[np.inf, values[first], np.inf]
    runs = np.flatnonzero((padded[1:-1] <= padded[:-2]) & (padded[1:-1] <= padded[2:]))
    if not np.isfinite(values).any():
        return [float(marks[0])]
    distinct: list[int] = []
    for run in runs[np.argsort(padded[1:-1][runs], kind="stable")[:200]]:
        height = values[first[run]]
        between = (values[first[min(run, other)] : last[max(run, other)]] for other in distinct)
        if len(distinct) < 8 and all(ridge.max() - height > 1e-12 * abs(height) for ridge in between):
            distinct.append(run)  # and no ripple of rounding beside a minimum already found
    found = []
    for run in distinct:
        low, high = points[max(first[run] - 1, 0)], points[min(last[run] + 1, len(points) - 1)]
        if max(-low, high) > 1e105:  # the potential only falls towards its limit at infinity
            found.append((1, 0.0, float(marks[0 if low < -1e105 else -1])))
            continue
        for _ in range(8):
            trial = np.linspace(low, high, 65)
            heights = profile(trial)
            lowest = np.flatnonzero(heights == heights.min())
            best = lowest[len(lowest) // 2]
            low, high = trial[max(best - 1, 0)], trial[min(best + 1, 64)]
        found.append((0, heights[best], float(trial[best])))
    return [point for *_, point in sorted(found)]


def feature_width(profile: Profile, centre: float) -> float:
    """Return the least distance over which the potential changes by as much as the kinetic energy."""
    start, end = profile.ends
    distances = _DISTANCES[(1e-10 * abs(centre) < _DISTANCES) & ((end - start) / 2 > _DISTANCES)]
    ratios = np.zeros(len(distances))
    for side in (-distances, distances):
        inside = (centre + side > start) & (centre + side < end)
        with np.errstate(all="ignore"):
            far, near = profile(centre + side), profile(centre + side / 2)
            change = np.abs(far - near)
            change[(change < 1e-12 * np.abs(near)) | np.isinf(change)] = 0  # rounding, as in 1/(1 − exp(−x))
            ratios = np.fmax(ratios, np.where(inside, change * side**2 / profile.kinetic, 0))
    if (ratios >= 1).any():
        return float(distances[np.argmax(ratios >= 1)])
    if profile.domain.bounded:
        return (end - start) / 4
    return float(distances[np.argmax(ratios > 0.9 * ratios.max())]) if ratios.any() else 1.0


def first_edges(profile: Profile, minima: list[float], width: float, levels: int, widths: float) -> Array:
    """Return cell edges that are fine near each minimum, landmark and feature, and grow away from them."""
    step = 0.04 / max(1, levels / 20)
    marks = [(point, width) for point in (*minima, *profile.landmarks)]
    # Eight cells span a feature, unless those about the other marks are as short there.
    for position, scale in sorted((at, extent / (8 * step)) for at, extent in profile.features):
        if scale < min(abs(position - point) + other for point, other in marks) / 2:
            marks.append((position, scale))
    points, scales = np.transpose(marks)
    reach = widths * width + np.abs(points - minima[0]).max()
    start, end = max(profile.ends[0], minima[0] - reach), min(profile.ends[1], minima[0] + reach)
    stops = np.unique(np.clip(np.r_[start, points, end], start, end))
    at_stops = (np.abs(stops[:, None] - points) + scales).min(axis=1)
    edges = [np.array([start])]
    for (low, high), (left, right) in zip(pairwise(stops), pairwise(at_stops), strict=True):
        if high - low >= 1e-3 * min(left, right):
            middle = np.clip((low + high + right - left) / 2, low, high)
            edges += [
                low + _graded(middle - low, left, step),
                high - _graded(high - middle, right, step)[:-1],
            ]
            edges.append(np.array([high]))
    merged = np.unique(np.concatenate(edges))
    return merged[np.r_[True, np.diff(merged) > 1e-4 * step * scales.min()]]


def _graded(length: float, scale: float, step: float) -> Array:
    """Return offsets from 0 to `length`, each about `step` times its distance from −`scale` past the last."""
    span = np.arcsinh(length / scale)
    return scale * np.sinh(np.linspace(0, span, math.ceil(span / step) + 1))


def through_troughs(profile: Profile, edges: Array, centre: float, step: float, top: float) -> Array | None:
    """Return edges `step` apart wherever a wave dips below `top`; None if they are, or if its troughs never end.

    Longer cells would alias the wave, and give a far trough too little kinetic energy.
    """
    even = centre + step * np.arange(-_TROUGH_CELLS, _TROUGH_CELLS + 1)
    low = np.flatnonzero((even > edges[0] + step / 2) & (even < edges[-1] - step / 2) & (profile(even) < top))
    if not len(low) or low[0] < _TROUGH_CELLS // 4 or low[-1] > len(even) - _TROUGH_CELLS // 4:
        return None
    even = even[low[0] : low[-1] + 1]
    holders = np.searchsorted(edges, even, side="right") - 1
    is_coarse = np.diff(edges)[holders] > 2 * step
    if not is_coarse.any():
        return None
    pieces = (
        np.linspace(edges[k], edges[k + 1], math.ceil((edges[k + 1] - edges[k]) / step) + 1)
        for k in set(holders[is_coarse])
    )
    return np.unique(np.concatenate([edges, *pieces]))
