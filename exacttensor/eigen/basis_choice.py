"""The orthonormal basis that suits a well: its family, scale, centre and breakpoints."""

import math
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.fourier import Fourier
from exacttensor.bases.hermite import Hermite
from exacttensor.bases.laguerre import DirichletLaguerre, NeumannLaguerre
from exacttensor.bases.legendre import DirichletLegendre, NeumannLegendre
from exacttensor.bases.piecewise import PiecewiseC1
from exacttensor.eigen.profiles import simple
from exacttensor.eigen.wells import SurveyedWell, Well

LARGEST_SIZE = 1000
"""That a basis grows to by itself."""

COVERING = 0.7
"""The share of a basis on an infinite domain that must reach as far as the states do."""

CELL_SIZE = 8
"""The fewest functions that make a further cell worth having."""

NARROW = 3
"""A well this many times shorter than its box, or than its distance from the wall, gets a cell of its own."""


def choose_basis(well: Well, size: int, depth: float) -> Basis:
    """Return `size` functions in H's domain for states that matter until they have decayed by exp(−depth)."""
    profile = well.profile
    start, end = profile.ends
    if profile.boundary == "periodic" and not profile.kinks and profile.is_periodic:
        return Fourier(size, profile.domain).orthonormal()
    left, right, _ = well.extent(depth)
    breakpoints = _breakpoints(well, depth, size // CELL_SIZE - 1)
    if breakpoints or profile.boundary == "periodic":
        nodes = [point for point in (start, *map(float, breakpoints), end) if math.isfinite(point)]
        beyond = max(nodes[0] - left, right - nodes[-1], well.width)
        scale = beyond / (4 * COVERING * max(4, size / (len(breakpoints) + 1)))
        return PiecewiseC1(
            size, profile.domain, breakpoints, profile.boundary, simple(scale, scale)
        ).orthonormal()
    dirichlet = profile.boundary == "dirichlet"
    if profile.domain.bounded:
        return (DirichletLegendre if dirichlet else NeumannLegendre)(size, profile.domain).orthonormal()
    if math.isfinite(start) or math.isfinite(end):
        left, right, _ = well.extent(min(depth, size))
        scale = (right - start if math.isfinite(start) else end - left) / (4 * COVERING * size)
        family = DirichletLaguerre if dirichlet else NeumannLaguerre
        return family(size, profile.domain, simple(scale, scale)).orthonormal()
    return _hermite(well, size, depth)


def _hermite(well: Well, size: int, depth: float) -> Hermite:
    """Match the ellipse that the functions fill in phase space, of semi-axes √(2·size) times scale^±1."""
    if well.is_harmonic:
        scale = math.sqrt(2) * well.width
        return Hermite(size, simple(scale, scale), simple(well.mean, scale))
    left, right, momentum = well.extent(depth)
    while depth > 1 and (right - left) * momentum / 4 > size:
        depth *= 0.9
        left, right, momentum = well.extent(depth)
    reach = (right - left) / 2
    scale = min(math.sqrt(reach / momentum), reach / math.sqrt(2 * COVERING * size))
    return Hermite(size, simple(scale, scale), simple((left + right) / 2, 10 * scale))


def _breakpoints(well: Well, depth: float, most: int | None = None) -> list[Any]:
    """Return the potential's kinks, and the edges of the well where a cell would be far too long for it.

    Of the breakpoints that only speed convergence up, there are at `most` so many.
    """
    profile = well.profile
    left, right, _ = well.extent(depth)
    length = right - left
    nodes = [profile.ends[0], *map(float, profile.kinks), profile.ends[1]]
    if not any(map(math.isfinite, nodes)):
        return _for_flat_tails(well, depth)[: most and max(most, 0) // 2 * 2]
    if singular := _towards_singularities(well, length)[: most and max(most, 0)]:
        return [*profile.kinks, *singular]
    below = max(node for node in nodes if node <= left or node == nodes[0])
    above = min(node for node in nodes if node >= right or node == nodes[-1])
    inside = [node for node in nodes if left < node < right]
    # A tail resolves a well that it starts beside, but not one that lies far along it.
    gaps = [gap for gap in (left - below, above - right) if math.isfinite(gap)]
    if sum(gaps) < (NARROW - 1) * length:
        return list(profile.kinks)
    edges = [edge for edge, gap in ((left, left - below), (right, above - right)) if gap > length / 4]
    if inside:
        edges = [edge for edge in edges if math.isfinite(below if edge == left else above)]
    return [*profile.kinks, *(simple(edge, 10 * length) for edge in edges)]


def _for_flat_tails(well: Well, depth: float) -> list[Any]:
    """Return cells that grow away from a single dip in a flat potential, or none for any other on the line.

    The states then fall like exp(−κ|x|) far beyond the dip, which Hermite functions follow only slowly.
    """
    if not isinstance(well, SurveyedWell):
        return []
    left, right, _ = well.extent(depth)
    centre, feature = well.minima[0], well.feature
    near, far = (
        well.profile(centre + share * np.array([left - centre, right - centre])) for share in (0.5, 1)
    )
    is_flat = (np.abs(far - near) <= 0.5 * (near - well.profile(np.array([well.mean])))).all()
    if not is_flat or right - left < 30 * feature or abs(well.mean - centre) > feature:
        return []
    distances = [feature * 3.0**k for k in range(1, 7) if k == 1 or 3.0**k * feature < (right - left) / 12]
    return [simple(centre + side * distance, 10 * feature) for distance in distances for side in (-1, 1)]


def _towards_singularities(well: Well, length: float) -> list[Any]:
    """Return cells that shrink towards an end where c/x² makes the states behave like a fractional power."""
    profile = well.profile
    points = []
    for end, side in ((profile.domain.start, 1), (profile.domain.end, -1)):
        if profile.others and end.is_finite:
            distance = 1e-7 * length
            strength = (
                float(profile(np.array([float(end) + side * distance]))[0]) * distance**2 / profile.kinetic
            )
            power = 0.5 + math.sqrt(max(strength + 0.25, 0))
            if power < 5 and abs(power - round(power)) > 1e-3:
                count = math.ceil(7 / power)
                points += [
                    end + side * simple(step, 10 * step) for step in well.width * 0.15 ** np.arange(count)
                ]
    return points


def first_size(well: Well, levels: int, depth: float) -> int:
    """Return a size to start from: small, but enough to see the fastest oscillation of the potential."""
    profile = well.profile
    if well.is_harmonic:
        return 7 + levels
    left, right, momentum = well.extent(depth)
    cells = len(_breakpoints(well, depth)) + 1
    waves = profile.wavenumber(left, right) * (right - left)
    area = (right - left) * momentum / 4 if profile.ends == (-math.inf, math.inf) and cells == 1 else 0
    return math.ceil(max(cells * (12 + levels + waves), min(area, 4 * depth) * COVERING))


def stride(basis: Basis, well: Well) -> int:
    """Return how many consecutive functions make a run that no symmetry or periodicity leaves empty."""
    if isinstance(basis.raw, Fourier):
        start, end = well.profile.ends
        return 2 * max(2, round(well.profile.wavenumber(start, end) * (end - start) / (2 * math.pi)))
    return 2 * (len(basis.raw.breakpoints) + 1) if isinstance(basis.raw, PiecewiseC1) else 2


def refit(well: Well, basis: Basis, amplitudes: Array, depth: float) -> tuple[Well, Basis] | None:
    """Return a well and a Hermite basis that suit a state's reduced density far better than `basis`, if any.

    The density is amplitudes · amplitudesᵀ. Coupling can make it far wider than the mean field suggests.
    """
    if not (isinstance(basis, Hermite) and well.is_single):
        return None
    padded = np.vstack([amplitudes, np.zeros_like(amplitudes[:1])])
    lowering = np.diag(np.sqrt(np.arange(1, len(padded)) / 2), 1)
    position, slope = (lowering + lowering.T) @ padded, (lowering - lowering.T) @ padded
    mean, scale = np.vdot(padded, position), float(basis.scale)
    width, momentum = np.linalg.norm(position - mean * padded), np.linalg.norm(slope)
    moved = well.moved(float(basis.centre) + scale * mean, scale * float(width), float(momentum) / scale)
    other = _hermite(moved, basis.size, depth)
    differs = abs(math.log(other.scale / scale)) > 0.25 or abs(other.centre - basis.centre) > scale
    return (moved, other) if differs else None


def hermite_overlaps(new: Any, old: Any) -> Array:
    """Return ∫ newᵢ oldⱼ dx in float64, by the trapezoidal rule, which is exact to rounding for these."""
    reach = float(old.scale) * (math.sqrt(2 * old.size) + 8)
    step = math.pi / sum((math.sqrt(2 * basis.size) + 8) / float(basis.scale) for basis in (new, old))
    points = float(old.centre) + np.arange(-reach, reach, step)
    return step * new.evaluate(points).T @ old.evaluate(points)
