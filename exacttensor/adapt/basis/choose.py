"""The orthonormal basis that suits a well: its family, scale, centre and breakpoints."""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import lru_cache

import numpy as np

from exacttensor.adapt.basis.discrete import DiscreteWell
from exacttensor.adapt.basis.mesh import (
    FINE,
    FLOAT_DEPTH,
    adapted_mesh,
    narrow_features,
    plain_mesh,
    wall_points,
)
from exacttensor.adapt.basis.potential_1d import simple
from exacttensor.adapt.basis.preset import PresetWell
from exacttensor.adapt.basis.sturm_liouville import ElementWell, cells_of, element_basis
from exacttensor.adapt.basis.survey import SurveyedWell, Well
from exacttensor.arithmetic import Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.families.laguerre import DirichletLaguerre, Laguerre, NeumannLaguerre
from exacttensor.bases.families.piecewise import PiecewiseBasis, PiecewiseC1
from exacttensor.bases.legendre import DirichletLegendre, Legendre, NeumannLegendre

LARGEST_SIZE = 1000
"""That a basis grows to by itself."""

COVERING = 0.7
"""The share of a basis on an infinite domain that must reach as far as the states do."""

NARROW = 3
"""A well this many times shorter than its box, or than its distance from the wall, may be better off with cells."""

HERMITE_AREA = 300
"""The Hermite functions that a polynomial potential may need before cells are considered."""

ROUNDS = 4
"""The last rounds of bubbles, one a cell, from which the error of a piecewise basis is estimated."""


def choose_basis(well: Well, size: int, depth: float) -> Basis:
    """Return `size` functions in H's domain for states that matter until they have decayed by exp(−depth).

    They are orthonormal under the profile's weight. A discrete variable gets all its levels, whatever the size.
    """
    well, weight = well.design, well.profile.weight
    if isinstance(well, PresetWell):
        return well.family.resized(size).orthonormal_under(weight)
    if isinstance(well, DiscreteWell):
        return Indicator(len(well.vector)).orthonormal_under(weight)
    if not _has_mesh(well, depth):
        return _plain_family(well, size, depth).orthonormal_under(weight)
    while (cells := _on_mesh(well, depth)).size > size + stride(cells, well) // 2 and depth > 3:
        depth *= 0.8  # a small fixed size takes a coarser mesh
    return cells.resized(size).orthonormal_under(weight)


def _plain_family(well: Well, size: int, depth: float) -> Basis:
    """Return the classical family of the domain and its boundary condition, or one cell for each formula."""
    profile = well.profile
    start, end = profile.ends
    is_free = profile.boundary == (None, None)
    is_mixed = isinstance(profile.boundary, tuple) and not is_free
    if profile.kinks or is_mixed or (profile.boundary == "periodic" and not profile.is_periodic):
        left, right, _ = well.extent(depth)
        nodes = [point for point in (start, *map(float, profile.kinks), end) if math.isfinite(point)]
        beyond = max(nodes[0] - left, right - nodes[-1], well.width)
        scale = beyond / (4 * COVERING * max(4, size / (len(profile.kinks) + 1)))
        return PiecewiseC1(size, profile.domain, profile.kinks, profile.boundary, simple(scale, scale))
    if profile.boundary == "periodic":
        return Fourier(size, profile.domain)
    dirichlet = profile.boundary == "dirichlet"
    if profile.domain.bounded:
        return (Legendre if is_free else DirichletLegendre if dirichlet else NeumannLegendre)(
            size, profile.domain
        )
    if math.isfinite(start) or math.isfinite(end):
        left, right, _ = well.extent(min(depth, size))
        scale = (right - start if math.isfinite(start) else end - left) / (4 * COVERING * size)
        family = Laguerre if is_free else DirichletLaguerre if dirichlet else NeumannLaguerre
        return family(size, profile.domain, simple(scale, scale))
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


def _has_mesh(well: Well, depth: float) -> bool:
    return isinstance(well, ElementWell) or (isinstance(well, SurveyedWell) and _needs_mesh(well, depth))


@lru_cache(maxsize=256)
def _needs_mesh(well: SurveyedWell, depth: float) -> bool:
    """Tell whether cells adapted to the states beat the plain family, if need be by a trial in float64."""
    profile = well.profile
    walls = [
        (wall, end) for wall, end in zip(wall_points(well), profile.ends, strict=True) if wall is not None
    ]
    if walls and profile.averaged:
        # The wall of a mean field moves with the other variables, so the states may well pass it.
        points = np.array([float(wall) for wall, _ in walls])
        own = replace(profile, terms=tuple(term for term in profile.terms if term[1] not in profile.averaged))
        is_own = bool((own(points) > profile(points) / 2).all())
        return is_own and any(math.isfinite(end) or profile.kinks for _, end in walls)
    if walls or not well.levels or _suits_plain_family(well, depth):
        return bool(walls)
    if profile.kinks or narrow_features(well, depth):  # with kinks, the plain family has cells too
        return True
    return _plain_size(well, depth) is None


@lru_cache(maxsize=256)
def _plain_size(well: SurveyedWell, depth: float) -> int | None:
    """Return how many functions of the plain family hold the states; None if cells take fewer."""
    # The plain families are cheaper to integrate, but some fall behind at depths that float64 cannot see.
    seen = min(depth, FLOAT_DEPTH)
    mesh, size = adapted_mesh(well, seen), _on_mesh(well, seen).size * (1.2 if seen == depth else 0.95)
    plain = _plain_family(well, math.ceil(size), seen).orthonormal()
    coefficients = (plain.evaluate(mesh.points).T * mesh.weights) @ mesh.states
    slopes = plain.evaluate(mesh.points, derivative=1)

    def suffices(count: int) -> bool:
        missed = mesh.slopes - slopes[:, :count] @ coefficients[:count]
        return well.profile.kinetic * (mesh.weights @ missed**2).max() <= well.energy * math.exp(3 - 2 * seen)

    return bisect_left(range(plain.size), True, key=suffices) if suffices(plain.size) else None


@lru_cache(maxsize=256)
def _on_mesh(well: SurveyedWell | ElementWell, depth: float) -> Basis:
    """Return the basis on the adapted mesh, at about the size needed."""
    if isinstance(well, ElementWell):
        return element_basis(well, depth, ROUNDS)
    profile = well.profile
    breakpoints, degrees = adapted_mesh(well, depth)[:2] if well.levels else plain_mesh(well)
    left, right, _ = well.extent(depth)
    scale = (right - left) / (4 * depth)
    lead = [None if degree is None else max(degree - 1 - ROUNDS, 0) for degree in degrees]
    cells = PiecewiseC1(1, profile.domain, breakpoints, profile.boundary, simple(scale, scale), lead)
    return cells.with_degree(3 + ROUNDS)


def _suits_plain_family(well: SurveyedWell, depth: float) -> bool:
    """Tell without a trial that the potential is a polynomial or a wave, and that its states fill the domain."""
    profile = well.profile
    left, right, momentum = well.extent(depth)
    if profile.ends == (-math.inf, math.inf):
        return not profile.others and (right - left) * momentum / 4 < max(HERMITE_AREA, 15 * depth)
    gaps = (left - profile.ends[0], profile.ends[1] - right)
    is_narrow = sum(filter(math.isfinite, gaps)) > (NARROW - 1) * (right - left)
    is_narrow |= right - left > FINE * well.feature
    return not is_narrow and (not profile.others or (profile.boundary == "periodic" and not profile.kinks))


def first_size(well: Well, levels: int, depth: float) -> int:
    """Return a size to start from: small, but enough to see the fastest oscillation of the potential."""
    well, profile = well.design, well.profile
    if isinstance(well, PresetWell):
        return well.family.size + 2 * levels
    if isinstance(well, DiscreteWell):
        return len(well.vector)
    if well.is_harmonic:
        return 7 + levels
    if isinstance(well, ElementWell):
        return max(_on_mesh(well, depth).size, 2 * levels)
    left, right, momentum = well.extent(depth)
    waves = profile.wavenumber(left, right) * (right - left)
    if isinstance(well, SurveyedWell) and _needs_mesh(well, depth):
        return max(_on_mesh(well, depth).size, math.ceil(waves) + 2 * levels)
    if (
        isinstance(well, SurveyedWell)
        and well.levels
        and not _suits_plain_family(well, depth)
        and not any(wall_points(well))
    ):
        return max(_plain_size(well, depth) or 0, math.ceil(waves) + 2 * levels)
    pieces = len(profile.kinks) + 1
    area = (right - left) * momentum / 4 if profile.ends == (-math.inf, math.inf) and pieces == 1 else 0
    return math.ceil(max(pieces * (12 + levels + waves), min(area, 4 * depth) * COVERING))


def stride(basis: Basis, well: Well) -> int:
    """Return how many consecutive functions make a run that no symmetry or periodicity leaves empty.

    It is 0 for a complete basis, which has no tail.
    """
    if isinstance(well, DiscreteWell):
        return 0
    if isinstance(basis.raw, Fourier):
        start, end = well.profile.ends
        return 2 * max(2, round(well.profile.wavenumber(start, end) * (end - start) / (2 * math.pi)))
    return 2 * len(cells.leads) if isinstance(cells := cells_of(basis), PiecewiseBasis) else 2


def is_dense(basis: Basis, well: Well) -> bool:
    """Tell whether the matrices are dense balls, whose cost grows as size³, and not rational bands."""
    return isinstance(cells_of(basis), PiecewiseBasis) or bool(well.profile.others or well.profile.conditions)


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
