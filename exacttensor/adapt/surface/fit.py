"""A tree of piecewise polynomials that matches a potential where the states live, by cross interpolation."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.families.piecewise import PiecewiseLegendre
from exacttensor.bases.interval import Interval, Levels
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.series import gauss_legendre
from exacttensor.tensors.cross.greedy import GreedyCross
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

WHOLE_NODES, CELL_NODES = 48, 20
"""The most on a variable with one cell, and on each of several."""

MAX_CELLS, MAX_CORE = 16, 48**3
"""The most cells of a variable, and the most entries of a core, which set the cost of a solve."""

POWERS = (0.5, 0.25, 0)
"""Of the amplitudes, which are tried in turn as the weights of the error."""

CHECKS = 400

Pointwise = Callable[[Array], Array]


class FitAxis(NamedTuple):
    """A variable's domain, the logarithm of the states' amplitude on it, and the (mean, width) of each well."""

    domain: Interval
    log_amplitude: Pointwise
    wells: Sequence[tuple[float, float]]


def fit_tree(
    potential: Pointwise,
    axes: Sequence[FitAxis],
    anchors: Array,
    tree: DimensionTree,
    error: float,
    rng: np.random.Generator,
) -> TreeFunction:
    """Return a fit whose error, times the product of the amplitudes, is about `error`.

    The cells and degrees of each variable are chosen on the lines through the (n, d) `anchors`. Where the
    amplitude is small the fit may be poor, but it must not dip so low as to trap a state. So if a dip is found,
    the fit is made again with flatter weights.
    """
    logs = np.column_stack([axis.log_amplitude(at) for axis, at in zip(axes, anchors.T, strict=True)])
    importance = np.exp(logs.sum(axis=1)[:, None] - logs)
    meshes = [
        _mesh(_lines(potential, anchors, j, importance[:, j]), axis, error) for j, axis in enumerate(axes)
    ]
    bases, nodes, lengths = zip(*meshes, strict=True)
    offsets, joined = np.cumsum([0, *map(len, nodes[:-1])]), np.concatenate(nodes)

    def entries(indices: Array) -> Array:
        return potential(joined[indices + offsets])

    starts = np.column_stack(
        [abs(at[:, None] - one).argmin(axis=1) for at, one in zip(anchors.T, nodes, strict=True)]
    )
    everywhere = rng.integers(list(map(len, nodes)), size=(CHECKS, len(nodes)))
    heights = entries(everywhere)
    floor = heights - (heights - min(heights.min(), entries(starts).min())) / 4
    for power in POWERS:
        weights = [
            power * np.maximum(axis.log_amplitude(at), -30) for axis, at in zip(axes, nodes, strict=True)
        ]
        roots = [np.exp(weight) * np.sqrt(length) for weight, length in zip(weights, lengths, strict=True)]
        roots = [root / np.linalg.norm(root) for root in roots]
        values = _interpolated(entries, tree, roots, starts, error, rng)
        values = values.apply({j: np.diag(root) for j, root in enumerate(roots)})
        values = values.truncate(min(max(error / (values.norm() or 1) / 4, 1e-15), 0.1))
        values = values.apply({j: np.diag(1 / root) for j, root in enumerate(roots)})
        if (values.scaled_entries(everywhere).unscaled() >= floor - 100 * error).all():
            break
    projections = (basis.evaluate(points).T * length for basis, points, length in meshes)
    return TreeFunction(_with_diagonal_root(values.apply(dict(enumerate(projections)))), bases)


def _with_diagonal_root(tensor: TreeTensor) -> TreeTensor:
    """Move a root that is a matrix into a child, so that as an operator it has r products, not r²."""
    tree, cores = tensor.tree, list(tensor.cores)
    if len(children := tree.children[tree.root]) == 2:
        matrix = cores[tree.root][..., 0]
        cores[children[1]], cores[tree.root] = cores[children[1]] @ matrix.T, np.eye(len(matrix))[..., None]
    return tensor.with_cores(cores)


def _interpolated(
    entries: Pointwise,
    tree: DimensionTree,
    roots: Sequence[Array],
    starts: Array,
    error: float,
    rng: np.random.Generator,
) -> TreeTensor:
    """Return the cross interpolant whose mean square error, under the product of the `roots` squared, is `error`².

    Each round lowers the threshold for a pivot, and shows the cross the random entries that it misses most.
    """
    max_rank = round(MAX_CORE ** (1 / min(len(roots), 3)))
    cross = GreedyCross(entries, tree, list(map(np.log, roots)), starts, FLOAT64, rng, max_rank)
    tests = np.column_stack([rng.choice(len(root), CHECKS, p=root**2) for root in roots])
    values = entries(tests)
    last = min(error / 3 / (np.linalg.norm(values) / math.sqrt(CHECKS) or 1), 1e-3)
    for threshold in [*np.geomspace(1e-3, last, 3), last / 3, last / 10]:
        cross.grow(threshold)
        tensor = TreeTensor(tree, cross.cores())
        misses = np.abs(tensor.scaled_entries(tests).unscaled() - values)
        if np.linalg.norm(misses) < error * math.sqrt(CHECKS) or cross.rank >= max_rank:
            break
        cross.include(tests[np.argsort(-misses)[:2]])
    return tensor


def _lines(potential: Pointwise, anchors: Array, variable: int, importance: Array) -> Pointwise:
    """Return the map from places of a variable to the values on each line, times its importance."""

    def values(places: Array) -> Array:
        points = np.tile(anchors, (len(places), 1, 1))
        points[..., variable] = places[:, None]
        return potential(points.reshape(-1, anchors.shape[1])).reshape(len(places), -1) * importance

    return values


def _mesh(lines: Pointwise, axis: FitAxis, error: float) -> tuple[Basis, Array, Array]:
    """Return an orthonormal basis for one variable, and the nodes and weights of its Gauss rule.

    The cell whose last Legendre coefficients matter most is halved, until none does.
    """
    domain, log_amplitude, wells = axis
    if isinstance(domain, Levels):
        return Indicator(len(domain.points)), np.arange(float(domain.length)), np.ones(len(domain.points))

    def excess(start: sympy.Expr, end: sympy.Expr, count: int) -> Array:
        """Return for each degree the size of the coefficients from there on, over what is allowed."""
        if any(
            float(start) <= mean <= float(end) and float(end - start) > 2 * count * width
            for mean, width in wells
        ):
            return np.full(count, np.inf)  # a well could hide between the nodes
        nodes, weights = gauss_legendre(count)
        points = float(start + end) / 2 + float(end - start) / 2 * nodes
        values = lines(points)
        transform = np.polynomial.legendre.legvander(nodes, count - 1).T * weights
        sizes = np.abs(transform @ values).max(axis=1) * np.sqrt(np.arange(count) + 0.5)
        allowed = error * math.exp(min(-log_amplitude(points).max(), 100)) + 4e-15 * np.abs(values).max()
        return np.maximum.accumulate(sizes[::-1])[::-1] / allowed

    cells = {(domain.start, domain.end): excess(domain.start, domain.end, WHOLE_NODES)}
    while len(cells) < MAX_CELLS and cells[worst := max(cells, key=lambda cell: cells[cell][-3])][-3] > 1:
        del cells[worst]
        cells |= {half: excess(*half, CELL_NODES) for half in pairwise([worst[0], sum(worst) / 2, worst[1]])}
    count = max(min(int((tail > 1).sum()) + 2, len(tail)) for tail in cells.values())
    edges = [domain.start, *sorted((end for _, end in cells), key=float)]
    nodes, weights = gauss_legendre(count)
    ends = np.array(edges, float)
    middles, halves = (ends[1:, None] + ends[:-1, None]) / 2, np.diff(ends)[:, None] / 2
    basis = PiecewiseLegendre(count * len(cells), domain, edges[1:-1]).orthonormal()
    return basis, (middles + halves * nodes).ravel(), (halves * weights).ravel()
