"""Cells, and a degree for each, that resolve a well's states: found by adaptive finite elements in float64."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from exacttensor.adapt.basis.elements import MODES
from exacttensor.adapt.basis.features import Feature
from exacttensor.adapt.basis.potential_1d import simple
from exacttensor.adapt.basis.survey import SurveyedWell, Well, unresolved
from exacttensor.arithmetic import Array

FLOAT_DEPTH = 24
"""How far float64 follows the decay of a state. Deeper meshes are extrapolated."""

WALL_DEPTH = 300
"""Where a state has fallen by exp(−this), cutting it off costs less than the least tolerance."""

FINE = 200
"""A dip this many times narrower than the states' extent could slip between the points of one cell."""

_FEW_MODES = 16
"""The bubbles of a cell that has not been measured yet, if a potential has very many pieces."""

_MOST_CELLS = 40
_MOST_UNKNOWNS = 900


class AdaptedCells(NamedTuple):
    """Exact `breakpoints`, and the degree that each cell needs; None behind a wall.

    `states` and `slopes` hold the orthonormal states at `points`, a quadrature rule with these `weights`.
    """

    breakpoints: list[Any]
    degrees: list[int | None]
    points: Array
    weights: Array
    states: Array
    slopes: Array


@lru_cache(maxsize=16)
def adapted_mesh(well: SurveyedWell, depth: float) -> AdaptedCells:
    """Return a mesh on which the states have an energy error near exp(−2·depth), relative to the well's."""
    seen = min(depth, FLOAT_DEPTH)
    nodes = _first_nodes(well, depth)
    modes = [min(MODES, max(_FEW_MODES, _MOST_UNKNOWNS // len(nodes)))] * (len(nodes) - 1)
    while True:
        edges = np.array(nodes, dtype=float)
        solved = [_solve(one, edges, modes, well.levels, well.feature) for one in (well, *well.others)]
        coefficients = list(map(np.hstack, zip(*(cells for cells, _ in solved), strict=True)))
        tails = [np.max(parts, axis=0) for parts in zip(*(tail for _, tail in solved), strict=True)]
        needs = [int((tail > math.exp(-2 * seen)).sum()) for tail in tails]
        has_room = len(modes) < _MOST_CELLS and sum(modes) <= _MOST_UNKNOWNS
        cuts = [
            _cut(need, tail, cell) if count == MODES and has_room else None
            for count, need, tail, cell in zip(modes, needs, tails, coefficients, strict=True)
        ]
        short = [count < MODES and need > count - 3 for count, need in zip(modes, needs, strict=True)]
        if not any(cuts + short):
            break
        # Cells are trimmed only in a round that cuts another, and a trimmed cell that falls short gets all back.
        finer, kept = nodes[:1], []
        for (low, high), count, cut, need, again in zip(
            pairwise(nodes), modes, cuts, needs, short, strict=True
        ):
            finer += [_between(low, high, cut), high] if cut else [high]
            trimmed = min(need + 8, MODES) if any(cuts) else count
            kept += [MODES] * 2 if cut else [MODES if again else trimmed]
        nodes, modes = finer, kept

    left, right, _ = well.extent(0.8 * depth)
    degrees = [
        math.ceil(max((need + 1) * (depth / seen) ** 0.75, (depth - seen) * (left < high and low < right)))
        for need, (low, high) in zip(needs, pairwise(edges), strict=True)
    ]
    fixed = _fixed_nodes(well)
    for k in reversed(range(1, len(degrees))):  # neighbours in which nothing is left are one cell
        height = max(np.abs(cell).max() for cell in coefficients[k - 1 : k + 1]) * math.sqrt(well.width)
        if max(degrees[k - 1 : k + 1]) <= 2 and height < math.exp(4 - seen) and nodes[k] not in fixed:
            del nodes[k], degrees[k]
    return AdaptedCells(*_completed(well, nodes, degrees), *_sampled(edges, coefficients))


def plain_mesh(well: Well) -> tuple[list[Any], list[int | None]]:
    """Return only the kinks and the walls, for a well that binds no state to adapt to."""
    nodes = _fixed_nodes(well)
    return _completed(well, nodes, [12] * (len(nodes) - 1))


def _completed(well: Well, nodes: list[Any], degrees: Sequence[int]) -> tuple[list[Any], list[int | None]]:
    """Return breakpoints and degrees with the cells behind a wall, and those that reach infinity."""
    before, after = (
        [None] if wall is not None else [1] * math.isinf(end)
        for wall, end in zip(wall_points(well), well.profile.ends, strict=True)
    )
    return nodes[not before : len(nodes) - (not after)], [*before, *degrees, *after]


@lru_cache(maxsize=256)
def wall_points(well: Well) -> list[Any]:
    """Return the point, to the left and to the right, behind which a steep wall leaves nothing; or None.

    The integrals of such a wall diverge, as for 1/x¹², or swamp the levels in rounding, as for exp(−2x).
    """
    profile, walls = well.profile, []
    if not isinstance(well, SurveyedWell) or not profile.others or profile.boundary == "periodic":
        return [None, None]
    *edges, _ = well.extent(1)
    for edge, end, side in zip(edges, profile.ends, (-1, 1), strict=True):
        if math.isfinite(end):
            points = end + (edge - end) * np.geomspace(1, 1e-7, 2000)
        else:
            points = edge + side * well.width * np.geomspace(1e-4, 1e3, 2000)
        heights = np.maximum(profile(points) - profile(np.array([edge])), 0)
        depths = np.cumsum(np.abs(np.diff(points)) * np.sqrt(heights[:-1] / profile.kinetic))
        index = int(np.searchsorted(depths, WALL_DEPTH)) + 1
        behind = np.abs(points - well.mean) <= 4 * abs(points[min(index, 1999)] - well.mean)
        is_steep = index < 1990 and heights[behind].max() > 1e4 * heights[index]
        walls.append(simple(points[index], 10 * abs(points[index + 1] - points[index])) if is_steep else None)
    return walls


def _span(well: Well) -> list[Any]:
    """Return the exact ends of the part of the domain that lies between the walls."""
    domain = well.profile.domain
    return [
        end if wall is None else wall
        for wall, end in zip(wall_points(well), (domain.start, domain.end), strict=True)
    ]


def _fixed_nodes(well: Well) -> list[Any]:
    start, end = _span(well)
    kinks = [kink for kink in well.profile.kinks if start < kink < end]
    return [node for node in (start, *kinks, end) if node.is_finite]


def _first_nodes(well: SurveyedWell, depth: float) -> list[Any]:
    """Return the ends, the kinks, where the states die out, and points that keep narrow dips in sight."""
    nodes, (start, end) = _fixed_nodes(well), map(float, _span(well))
    outermost = well.extent(depth + 1)[:2]
    for edge, at, side in zip(outermost, (start, end), (-1, 1), strict=True):
        if math.isinf(at) and all(side * (edge - node) > 0 for node in nodes):
            nodes.append(simple(edge, min([well.width, *(abs(edge - float(node)) for node in nodes)])))
    left, right, _ = well.extent(min(depth, FLOAT_DEPTH) + 1)
    seeds = [(edge, abs(edge - well.mean) / 2 + well.width) for edge in (left, right)]
    if depth > FLOAT_DEPTH:
        seeds += [
            (far, abs(far - near) / 3 + well.width / 10)
            for far, near in zip(outermost, (left, right), strict=True)
        ]
    if right - left > FINE * well.feature:
        dips = [at for at in well.minima if np.interp(at, well.points, well.potential) <= well.level]
        seeds += [(at + side * 8 * well.feature, 4 * well.feature) for at in dips for side in (-1, 1)]
        seeds += [(at, 4 * well.feature) for at in well.minima if left < at < right]
    seeds += [
        (at + side * 4 * width, 2 * width) for at, width in narrow_features(well, depth) for side in (-1, 1)
    ]
    for point, room in seeds:
        if min(nodes) < point < max(nodes) and all(abs(point - float(node)) > room for node in nodes):
            nodes.append(simple(point, min(room, well.width)))
    return sorted(nodes, key=float)


def narrow_features(well: Well, depth: float) -> list[Feature]:
    """Return the features among the states that the points of a single cell could miss, narrowest first."""
    left, right, _ = well.extent(min(depth, FLOAT_DEPTH))
    inside = [feature for feature in well.profile.features if left < feature.position < right]
    narrow = [feature for feature in inside if FINE * feature.width < right - left]
    return sorted(narrow, key=lambda feature: feature.width)[: _MOST_CELLS // 2]


def _between(low: Any, high: Any, share: float) -> Any:
    length = float(high - low)
    return simple(float(low) + share * length, length)


def _cut(need: int, tail: Array, coefficients: Array) -> float | None:
    """Return where to cut a cell, as a share of its length, or None if a polynomial serves it well."""
    highest = coefficients[-12:] * np.sqrt(np.arange(MODES - 12, MODES) + 1.5)[:, None]
    left, right = (np.abs(side ** np.arange(12) @ highest).max() for side in (-1.0, 1.0))
    is_lopsided = max(left, right) > 8 * min(left, right)
    is_singular = is_lopsided and need > 10 and tail[30] > 1e-4 * tail[15]
    if need < MODES - 6 and not is_singular:
        return None
    return (0.18 if left > right else 0.82) if is_lopsided else 0.5


@cache
def _shapes(count: int) -> tuple[Array, Array, Array, Array]:
    """Return Gauss points and weights, and there the values and slopes of two hats and the bubbles.

    The slopes of the bubbles are the orthonormal Legendre polynomials.
    """
    points, weights = legendre.leggauss(count)
    table, degrees = legendre.legvander(points, MODES + 1), np.arange(2, MODES + 2)
    bubbles = (table[:, 2:] - table[:, :-2]) / np.sqrt(4 * degrees - 2)
    values = np.column_stack([(1 - points) / 2, (1 + points) / 2, bubbles])
    slopes = np.column_stack([table[:, :1] * [-0.5, 0.5], table[:, 1:-1] * np.sqrt(degrees - 0.5)])
    return points, weights, values, slopes


def _solve(
    well: Well, edges: Array, modes: Sequence[int], levels: int, feature: float
) -> tuple[list[Array], list[Array]]:
    """Return each cell's coefficients of the states, and the relative energy in its bubbles from each one on.

    The pencil is inverted about a shift below the levels, so that tiny cells and high walls cost no accuracy.
    """
    from scipy.linalg import eigh

    profile, cells = well.profile, len(modes)
    points, weights, shapes, _ = _shapes(MODES + 16)
    firsts = np.cumsum([cells + 1, *modes])
    last = 0 if profile.boundary == "periodic" else cells
    places = [np.r_[k, k + 1 if k + 1 < cells else last, firsts[k] : firsts[k + 1]] for k in range(cells)]
    heights, kept = profile(well.points), well.weights > 1e-9
    shift = well.weights[kept] @ heights[kept] / well.weights[kept].sum()  # the kinetic energy lies above it
    mass, energy = np.zeros((2, firsts[-1], firsts[-1]))
    for place, (low, high) in zip(places, pairwise(edges), strict=True):
        half, values = (high - low) / 2, shapes[:, : len(place)]
        potential = np.minimum((profile(low + half * (1 + points)) - shift) / well.energy, 1e30)
        stiffness = np.eye(len(place))
        stiffness[:2, :2] = [[0.5, -0.5], [-0.5, 0.5]]
        block = half * (values.T * (weights * potential)) @ values
        np.add.at(energy, np.ix_(place, place), block + stiffness * (profile.kinetic / well.energy / half))
        np.add.at(mass, np.ix_(place, place), half * (values.T * weights) @ values)
    free = np.ones(len(mass), bool)
    free[[0, cells]] = (True, False) if last == 0 else profile.boundary != "dirichlet"
    inner, count = np.ix_(free, free), min(levels, free.sum())
    for lift in 10.0 ** np.arange(0, 40):
        try:
            wanted = free.sum() - count, free.sum() - 1
            inverses, vectors = eigh(mass[inner], (energy + lift * mass)[inner], subset_by_index=wanted)
            break
        except np.linalg.LinAlgError:
            continue
    else:
        raise unresolved(well.mean)
    states = np.zeros((len(mass), count))
    states[free] = vectors / np.sqrt(inverses)
    noise = (1e-14 * shift * min(feature, well.width)) ** 2 / (profile.kinetic * well.energy)
    held = states**2 * (energy + lift * mass).diagonal()[:, None]
    tails = [np.cumsum(held[place[:1:-1]], axis=0).max(axis=1)[::-1] - noise for place in places]
    return [states[place] for place in places], tails


def _sampled(edges: Array, coefficients: Sequence[Array]) -> tuple[Array, Array, Array, Array]:
    """Return a fine quadrature rule on the cells, and the states and their slopes at its points."""
    points, weights, *tables = _shapes(160)
    halves = np.diff(edges)[:, None] / 2
    states, slopes = (np.vstack([table[:, : len(cell)] @ cell for cell in coefficients]) for table in tables)
    slopes /= np.repeat(halves, len(points), axis=0)
    return (edges[:-1, None] + halves * (1 + points)).ravel(), (halves * weights).ravel(), states, slopes
