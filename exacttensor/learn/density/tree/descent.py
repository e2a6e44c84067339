"""Minimising a density loss over all cores at once.

In an orthonormal gauge, changes of different cores are orthogonal in L², and the expected Hessian of both
losses is a multiple of the L² metric. Scaled by the singular values, the problem is therefore nearly
isotropic, and L-BFGS needs a handful of sweeps.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from exacttensor.learn.density.tree.passes import SquaredNorm
from exacttensor.learn.growth.loss import MOST_ITERATIONS, SETTLED
from exacttensor.learn.growth.ranks import plain_cores
from exacttensor.optimize.driver import minimise
from exacttensor.optimize.lbfgs import LBFGS
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

Risk: TypeAlias = Callable[[DimensionTree, Sequence[np.ndarray]], tuple[float, list[np.ndarray]]]
"""Cores → the empirical risk, and its gradient in each."""

_DAMPING = 5e-3


def descend(risk: Risk, tensor: TreeTensor, noise: float) -> TreeTensor:
    """Return a tensor of lower risk. `noise` is what one needless parameter lowers the risk by."""
    tolerance = noise * (0.5 + SETTLED * tensor.storage)
    tensor = tensor.orthogonalised()
    tree = tensor.tree
    start = plain_cores(tensor)
    norm = SquaredNorm(tree, start)
    # Weak channels are damped: steps that are large for them multiply along the tree.
    scalings = [_inverse_root(gram, _DAMPING * norm.value) for gram in norm.above[:-1]] + [np.eye(1)]

    def scaled(changes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Scale each change, and drop its part along the core: that only turns the gauge."""
        result = []
        for core, change, scaling in zip(start[:-1], changes, scalings, strict=False):
            basis, matrix = core.reshape(-1, len(scaling)), change.reshape(-1, len(scaling))
            result.append(((matrix - basis @ (basis.T @ matrix)) @ scaling).reshape(core.shape))
        return [*result, changes[-1]]

    first_value, first = risk(tree, start)
    first = scaled(first)
    unit = np.sqrt(sum((part * part).sum() for part in first)) / 4  # L-BFGS starts with a unit step

    def moved(steps: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [core + unit * step for core, step in zip(start, scaled(steps), strict=True)]

    def objective(steps: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        if not any(step.any() for step in steps):
            return first_value, [unit * part for part in first]
        with np.errstate(all="ignore"):  # the line search backs away from an overflow
            value, gradients = risk(tree, moved(steps))
        values.append(value)
        return value, [unit * part for part in scaled(gradients)]

    values, reached = [first_value], [first_value]

    def stalled(*_: object) -> bool:
        reached.append(min(values))
        return len(reached) > 2 and bool(reached[-3] - reached[-1] < tolerance)

    zeros = [np.zeros_like(core) for core in start]
    found = minimise(objective, zeros, LBFGS(), MOST_ITERATIONS, callback=stalled)
    return tensor.with_cores(moved(found.parameters), -tensor.exponent)


def _inverse_root(gram: np.ndarray, damping: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(gram)
    return (vectors / np.sqrt(np.abs(values) + damping)) @ vectors.T
