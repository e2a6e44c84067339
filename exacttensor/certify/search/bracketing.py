"""Lower bounds for any potential in a few variables, by cutting out a box around the states.

Neumann bracketing: cutting the domain along the faces of a box only widens the form domain. So level n of H is
at least the lesser of level n on the box, with free ends at the cuts, and the infimum of V outside it.
The states only steer the choice of the box.
"""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.rigorous.intervals import hull
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.box import Side, box_bounds
from exacttensor.certify.check.forms import States, orthonormal_tree
from exacttensor.certify.check.outside_box import Landscape
from exacttensor.formulas.symbols import X, power_of
from exacttensor.operators.problem.problem import Problem

Reach: TypeAlias = tuple[float, float]
Grid: TypeAlias = tuple[int, int]
"""The number of cells along each variable, and of standing waves."""

GRIDS = {2: ((256, 150), (1024, 500)), 3: ((64, 250), (160, 700)), 4: ((24, 300), (44, 900))}
"""A first and a second try for each dimension."""
MAX_TERMS = 200
_GROWTHS = 4


def bracketed_bounds(
    problem: Problem, reaches: Sequence[Reach], grids: Sequence[Grid], value: float, count: int
) -> Iterator[list[arb]]:
    """Yield lower bounds for `count` levels from each grid.

    The box starts as `reaches`, and grows to hold other places where V is below `value`.
    """
    if len(problem.terms) > MAX_TERMS:
        return
    landscape, reaches = _centred(Landscape(problem), reaches)
    problem, ends, outside = landscape.problem, reaches, None
    for cells, waves in grids:
        for _ in range(_GROWTHS):
            box = [_side(problem, j, *pair) for j, pair in enumerate(ends)]
            levels = box_bounds(problem, box, cells, max(waves, 2 * count))[:count]
            if len(levels) < count:
                return
            if outside is not None:
                break
            within = [(hull(side.start)[0], hull(side.end)[1]) for side in box]  # cuts are floats
            outside, well = landscape.least_outside(within, value, max(float(levels[-1]), value))
            if not (len(well) and np.isfinite(well).all()):
                break
            ends, outside = (
                [
                    (min(start, at - (high - low) / 2), max(end, at + (high - low) / 2))
                    for (start, end), (low, high), at in zip(ends, reaches, well.tolist(), strict=True)
                ],
                None,
            )
        if outside is None or outside == -math.inf:
            return
        yield [min(level, arb(outside)) for level in levels]
        if outside <= value:
            return


def state_reaches(states: States) -> list[Reach]:
    """Return for each variable the range outside which the states are small."""
    function = orthonormal_tree(states).astype(FLOAT64)
    cores = (function.tensor.orthogonalised(leaf).cores[leaf] for leaf in function.tree.leaf)
    return [reach(basis, core, function.dimension) for basis, core in zip(function.bases, cores, strict=True)]


def reach(basis: Basis, columns: Array, dimension: int) -> Reach:
    """Return the range outside which some functions are small. A grid in more variables has less to spare."""
    columns = columns / np.linalg.norm(columns)
    mean, square = (np.vdot(columns, basis.matrix(X**n).rounded(FLOAT64) @ columns) for n in (1, 2))
    step = 2.0 ** (math.frexp(1.3 * math.sqrt(abs(square - mean**2)))[1] - 4)
    limits = hull(basis.domain.start)[1], hull(basis.domain.end)[0]
    points = np.clip(step * (round(mean / step) + np.arange(-128, 129)), *limits)
    density = np.square(basis.evaluate(points) @ columns).sum(1)
    seen = points[density >= density.max() * 10 ** (-14 / dimension)]
    return float(seen[0] - step), float(seen[-1] + step)


def _centred(landscape: Landscape, reaches: Sequence[Reach]) -> tuple[Landscape, Sequence[Reach]]:
    """Move a box that lies off the origin there, where the expanded powers do not cancel each other."""
    problem = landscape.problem
    powers = {j for term in problem.terms for j, factor in term.factors if power_of(factor)}
    offsets = [
        (low + high) / 2 if j in powers and low * high > 0 else 0.0 for j, (low, high) in enumerate(reaches)
    ]
    if not any(offsets):
        return landscape, reaches
    steps = list(map(sympy.Rational, offsets))
    domains = [(domain.start - s, domain.end - s) for domain, s in zip(problem.domains, steps, strict=True)]
    potential = landscape.potential.xreplace(
        {x: x + s for x, s in zip(landscape.symbols, steps, strict=True)}
    )
    moved = Problem(problem.dimension, domains, problem.boundaries, problem.kinetics, potential)
    return Landscape(moved), [(low - s, high - s) for (low, high), s in zip(reaches, offsets, strict=True)]


def _side(problem: Problem, variable: int, start: float, end: float) -> Side:
    """Return the range from `start` to `end`, or to the domain's own ends where those are near."""
    domain, boundary, margin = problem.domains[variable], problem.boundaries[variable], (end - start) / 8
    if boundary == "periodic":
        return Side(domain.start, domain.end, (boundary, boundary))
    first = (
        (sympy.Rational(start), "neumann")
        if start - margin > hull(domain.start)[1]
        else (domain.start, boundary)
    )
    last = (sympy.Rational(end), "neumann") if end + margin < hull(domain.end)[0] else (domain.end, boundary)
    return Side(first[0], last[0], (first[1], last[1]))
