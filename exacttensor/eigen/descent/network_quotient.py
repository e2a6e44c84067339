"""The Rayleigh quotient of a tensor neural network by composite Gauss quadrature, and its gradient.

Quadrature errs either way, so the quotient is no bound of the eigenvalue.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from exacttensor.adapt.basis.potential_1d import sampler
from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.errors import NonFiniteError
from exacttensor.functions.network import Windows
from exacttensor.operators.cp.contraction import CPContraction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.cores.terms import long_product
from exacttensor.tensors.tree import DimensionTree

GAUSS_POINTS = 12
BLOCK = 10
"""Variables whose networks are evaluated together: few enough to stay in the cache."""


def composite_gauss(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of Gauss's rule on each panel between `edges`, along the last axis."""
    nodes, weights = leggauss(GAUSS_POINTS)
    radii = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + radii * (nodes + 1)).reshape(shape), (radii * weights).reshape(shape)


class _Block:
    """The quadrature of a few consecutive variables. A row is one channel of one of them."""

    def __init__(
        self, windows: Windows, edges: np.ndarray, potentials: Sequence[np.ndarray], kinetics: list[float]
    ) -> None:
        nodes, weights = composite_gauss(edges)
        self.probe, self.weights = windows.at(nodes), weights[:, None]
        self._potentials, self._kinetics = (
            np.concatenate(potentials)[:, None],
            np.reshape(kinetics, (-1, 1, 1)),
        )
        self._variables = np.repeat(np.arange(len(edges)), list(map(len, potentials)))
        self._starts = np.searchsorted(self._variables, np.arange(len(edges)))

    def overlaps(self, parameters: Sequence[np.ndarray]) -> np.ndarray:
        """Return ∫ kinetic φᵢ′φₖ′ + potential φᵢφₖ for each row, with shape (rows, r, r)."""
        values, slopes, self._pull_back = self.probe.jets(parameters)
        each = values[self._variables]
        self._weighted, self._weighted_slopes = each * self._potentials, slopes * self.weights
        return (
            self._weighted @ each.mT + self._kinetics * (self._weighted_slopes @ slopes.mT)[self._variables]
        )

    def gradient(self, adjoints: np.ndarray) -> list[np.ndarray]:
        """Return the gradient in the parameters, given the symmetric adjoints of the last overlaps."""
        return self._pull_back(
            np.add.reduceat(2 * adjoints @ self._weighted, self._starts),
            np.add.reduceat(2 * self._kinetics * adjoints, self._starts) @ self._weighted_slopes,
        )


class NetworkQuotient:
    """⟨u, Hu⟩ / ⟨u, u⟩ as an objective. `edges` (d, panels + 1) divide each window into panels.

    With n nodes, width w and c channels a variable, a call costs O(d n (w² + w r + c r²)).
    """

    def __init__(self, problem: Problem, windows: Windows, edges: np.ndarray, rank: int) -> None:
        operator = problem.operator(DimensionTree.balanced(problem.dimension))
        # On the nodes a potential is a diagonal matrix, so the panels stand in for a basis.
        panels: list[Any] = list(map(tuple, edges))
        sampled = discretise(operator, panels, FLOAT64, _weighted_potential)
        self._contraction = CPContraction(sampled, rank)
        self._blocks = []
        for first in range(0, problem.dimension, BLOCK):
            j = slice(first, first + BLOCK)
            kinetics = [float(local.kinetic) for leaf in operator.leaves[j] for local in leaf]
            self._blocks.append((j, _Block(windows[j], edges[j], sampled.matrices[j], kinetics)))

    def __call__(self, parameters: Sequence[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """Return the quotient and its gradient."""
        overlaps = [block.overlaps([array[j] for array in parameters]) for j, block in self._blocks]
        loss, adjoints = self._contraction.quotient_of(np.concatenate(overlaps))
        parts = np.split(adjoints, self._contraction.starts[BLOCK:-1:BLOCK])
        gradients = [block.gradient(part) for (_, block), part in zip(self._blocks, parts, strict=True)]
        return float(loss), list(map(np.concatenate, zip(*gradients, strict=True)))

    def squared_norm(self, parameters: Sequence[np.ndarray]) -> Scaled:
        """Return ⟨u, u⟩."""
        grams: list[np.ndarray] = []
        for j, block in self._blocks:
            values = block.probe.values([array[j] for array in parameters])
            grams.extend((values * block.weights) @ values.mT)
        return long_product(grams, FLOAT64).sum()


def _weighted_potential(local: LocalOperator, edges: Any) -> np.ndarray:
    nodes, weights = composite_gauss(np.array(edges))
    with np.errstate(all="ignore"):
        values = sampler(local.potential)(nodes)
    for node in nodes[~np.isfinite(values)][:1]:
        raise NonFiniteError(f"the potential's factor {local.potential} has no float64 value at x = {node:g}")
    return values * weights
