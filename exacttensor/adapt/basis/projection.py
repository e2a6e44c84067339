"""Carrying a function over to other bases, in float64, as the start of a solve."""

import math

import numpy as np
import sympy

from exacttensor.adapt.basis.discrete import DiscreteWell
from exacttensor.adapt.basis.potential_1d import sampler
from exacttensor.adapt.basis.sturm_liouville import cells_of
from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import Array
from exacttensor.bases.basis import Basis, Weighted


def weight_of(basis: Basis) -> sympy.Expr:
    """Return the weight under which a basis of a solve is orthonormal."""
    return basis.measure if isinstance(basis, Weighted) else sympy.S.One


def overlaps(new: Basis, old: Basis, well: Well, depth: float) -> Array:
    """Return about ∫ weight · newᵢ oldⱼ dx over the well's extent, by Gauss's rule between all breakpoints."""
    if new == old.resized(new.size):
        return np.eye(new.size, old.size)
    left, right = np.clip(well.extent(2 * depth)[:2], *well.profile.ends)
    breakpoints = [
        float(point) for basis in (new, old) for point in getattr(cells_of(basis), "breakpoints", ())
    ]
    edges = np.union1d(
        np.linspace(left, right, (new.size + old.size) // 8 + 2), np.clip(breakpoints, left, right)
    )
    nodes, weights = np.polynomial.legendre.leggauss(40)
    halves = np.diff(edges)[:, None] / 2
    points = (edges[:-1, None] + halves * (1 + nodes)).ravel()
    measure = (halves * weights).ravel() * sampler(weight_of(new))(points)
    return new.evaluate(points).T * measure @ old.evaluate(points)


def gaussian_coefficients(basis: Basis, mean: float, width: float) -> Array:
    """Return about the coefficients of the state of unit norm whose density is a Gaussian."""
    offsets, step = np.linspace(-6, 6, 4 * basis.size + 41, retstep=True)
    points = mean + width * offsets
    inside = (points >= float(basis.domain.start)) & (points <= float(basis.domain.end))
    heights = np.exp(-(offsets[inside] ** 2) / 4) * step * math.sqrt(width / math.sqrt(2 * math.pi))
    if isinstance(basis, Weighted):
        heights *= np.sqrt(sampler(basis.measure)(points[inside]))
    return heights @ basis.evaluate(points[inside])


def holds(basis: Basis, well: Well, packets: tuple[tuple[float, float], ...]) -> bool:
    """Tell whether a basis holds each Gaussian (mean, width) that lies clear of the ends of the well's domain."""
    if isinstance(well, DiscreteWell):
        return True
    start, end = well.profile.ends
    clear = [(mean, width) for mean, width in packets if start + 4 * width < mean < end - 4 * width]
    return all(np.linalg.norm(gaussian_coefficients(basis, *packet)) ** 2 > 0.98 for packet in clear)
