"""The Rayleigh quotient of a tensor neural network by composite Gauss quadrature, and its gradient.

Quadrature errs either way, so the quotient is no bound of the eigenvalue.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.eigen.profiles import sampler
from exacttensor.errors import NonFiniteError
from exacttensor.functions.network_function import Windows
from exacttensor.operators.cp_contraction import CPContraction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem import Problem
from exacttensor.tensors.cp import long_product
from exacttensor.tensors.tree import DimensionTree

GAUSS_POINTS = 12


def composite_gauss(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of Gauss's rule on each panel between `edges`, along the last axis."""
    nodes, weights = leggauss(GAUSS_POINTS)
    radii = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + radii * (nodes + 1)).reshape(shape), (radii * weights).reshape(shape)


class NetworkQuotient:
    """⟨u, Hu⟩ / ⟨u, u⟩ as an objective. `edges` (d, panels + 1) divide each window into panels.

    With n nodes, width w and c channels a variable, a call costs O(d n (w² + w r + c r²)).
    """

    def __init__(self, problem: Problem, windows: Windows, edges: np.ndarray, rank: int) -> None:
        nodes, weights = composite_gauss(edges)
        self.probe, self._weights = windows.at(nodes), weights[:, None]
        operator = problem.operator(DimensionTree.balanced(problem.dimension))
        # On the nodes a potential is a diagonal matrix, so the panels stand in for a basis.
        panels: list[Any] = list(map(tuple, edges))
        sampled = discretise(operator, panels, FLOAT64, _weighted_potential)
        self._potentials = np.concatenate(sampled.matrices)[:, None]
        kinetics = [float(local.kinetic) for leaf in operator.leaves for local in leaf]
        self._kinetics = np.reshape(kinetics, (-1, 1, 1))
        self._variables = np.repeat(np.arange(problem.dimension), list(map(len, operator.leaves)))
        self._contraction = CPContraction(sampled, rank)

    def __call__(self, parameters: Sequence[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """Return the quotient and its gradient."""
        values, slopes, pull_back = self.probe.jets(parameters)
        each = values[self._variables]
        weighted, weighted_slopes = each * self._potentials, slopes * self._weights
        overlaps = weighted @ each.mT + self._kinetics * (weighted_slopes @ slopes.mT)[self._variables]
        loss, adjoints = self._contraction.quotient_of(overlaps)
        adjoints, starts = 2 * adjoints, self._contraction.starts[:-1]
        to_values = np.add.reduceat(adjoints @ weighted, starts)
        to_slopes = np.add.reduceat(self._kinetics * adjoints, starts) @ weighted_slopes
        return float(loss), pull_back(to_values, to_slopes)

    def squared_norm(self, parameters: Sequence[np.ndarray]) -> Scaled:
        """Return ⟨u, u⟩."""
        values = self.probe.values(parameters)
        return long_product((values * self._weights) @ values.mT, FLOAT64).sum()


def _weighted_potential(local: LocalOperator, edges: Any) -> np.ndarray:
    nodes, weights = composite_gauss(np.array(edges))
    with np.errstate(all="ignore"):
        values = sampler(local.potential)(nodes)
    for node in nodes[~np.isfinite(values)][:1]:
        raise NonFiniteError(f"the potential's factor {local.potential} has no float64 value at x = {node:g}")
    return values * weights
