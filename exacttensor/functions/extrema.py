"""A search for the largest value of a tree function: on a grid first, and then along the gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Scalar
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Levels
from exacttensor.functions.extent import spanning_points, visible_range


@dataclass(frozen=True)
class FunctionExtremum:
    """The best value that a search found: a better one may exist."""

    value: Scalar
    point: tuple[float, ...]


def _grid(basis: Basis) -> Array:
    """Return a few points for each function of a basis, crowded at the ends as a polynomial's extrema are."""
    if isinstance(basis.domain, Levels):
        return spanning_points(basis, 0)
    start, end = visible_range(basis)
    return np.clip(
        start + (end - start) * np.sin(np.linspace(0, np.pi / 2, 4 * basis.size + 1)) ** 2, start, end
    )


def highest_point(function: Any, sign: int, width: int) -> Array:
    """Return the point where `sign` times a tree function was found to be largest, in float64."""
    from scipy.optimize import minimize

    rough = function.astype(FLOAT64) * sign
    grids = {basis: _grid(basis) for basis in set(rough.bases)}
    values = {basis: basis.evaluate(grid, FLOAT64) for basis, grid in grids.items()}
    table = rough.tensor.apply({variable: values[basis] for variable, basis in enumerate(rough.bases)})
    indices = table.large_entries(width)
    starts = np.column_stack(
        [grids[basis][column] for basis, column in zip(rough.bases, indices.T, strict=True)]
    )
    scale = table.scaled_entries(indices[0])
    rough = rough / scale * np.sign(scale.working) if scale.working else rough
    moving = np.array([not isinstance(basis.domain, Levels) for basis in rough.bases])
    if not moving.all():  # a finite set has no derivative, so the best values of its variables are kept
        point = starts[0]
        if moving.any():
            fixed = {int(variable): point[variable] for variable in np.flatnonzero(~moving)}
            point[moving] = highest_point(rough.fix(fixed), 1, width)
        return point
    ends = np.array([[float(one.domain.start), float(one.domain.end)] for one in rough.bases]).T
    spans = np.array([np.ptp(grids[basis]) for basis in rough.bases])

    def loss(shares: Array) -> tuple[float, Array]:
        point = np.clip(shares * spans, *ends)[None]
        return -rough.scaled(point).unscaled()[0], -rough.scaled_gradient(point).unscaled()[0] * spans

    bounds, options = np.transpose(ends / spans), {"ftol": 1e-15, "gtol": 1e-12}
    found = [minimize(loss, start / spans, jac=True, bounds=bounds, options=options) for start in starts[:3]]
    return np.clip(min(found, key=lambda one: one.fun).x * spans, *ends)
