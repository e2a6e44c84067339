"""Sample messages that also carry the prior norm of the whole function to the core in hand."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.learn.regression.core_problems import Messages
from exacttensor.learn.regression.prior import Prior
from exacttensor.learn.regression.ridge_solver import HEAVIEST, CoreProblem
from exacttensor.tensors.cores.gauge import edge_axis
from exacttensor.tensors.cores.modes import fold, mode_product, unfold
from exacttensor.tensors.tree_tensor import TreeTensor


class PenalisedMessages(Messages):
    """Each edge is rotated until the prior norm is diagonal on it, so every core sees a plain ridge."""

    def __init__(self, tensor: TreeTensor, features: Sequence[np.ndarray], prior: Prior) -> None:
        self.prior, self.rows = prior, len(features[0])
        self.strength = prior.strength(self.rows)
        self._heaviest = HEAVIEST / self.strength if self.strength else 1.0
        # Per edge, for each channel of its far side: the squared prior norm, and the mean.
        self._moments: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        super().__init__(tensor, features)

    def problems(self, faint: float = 0.0) -> Iterator[CoreProblem]:
        """Sweep, and yield the problem of each core, which may then be replaced.

        The function's prior norm about a constant m is Σ norms · core² − 2 m Σ means · core + m².
        Channels whose coefficients have a mean square near `faint` are shrunk as well.
        """
        for node in self.sweep():
            norms, means = self.moments(node, range(self.cores[node].ndim))
            penalty, pull = self.strength * norms, self.strength * self.prior.mean * means
            core, variable = self.cores[node], self.tree.variable[node]
            axes = [axis for axis in range(variable is not None, core.ndim) if faint and core.shape[axis] > 1]
            shrinkers = {axis: _shrinker(unfold(core, axis), faint) for axis in axes}
            yield CoreProblem(node, variable, self.factors(), penalty, pull, shrinkers)

    def moments(self, node: int, axes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared prior norms and the means of the products of some axes' channels."""
        variable, size = self.tree.variable[node], len(self.cores[node])
        each = [self._moments[child] for child in self.tree.children[node]]
        if variable is not None:
            each = [(self.prior.weights(variable, size, self.rows), np.eye(1, size)[0])]
        each.append(self._moments.get(node, (np.ones(1), np.ones(1))))
        norms, means = (reduce(np.multiply.outer, [each[axis][part] for axis in axes]) for part in (0, 1))
        return np.minimum(norms, self._heaviest), means

    def _send(self, source: int, target: int) -> None:
        tree, core = self.tree, self.cores[source]
        axis = edge_axis(tree, source, target) % core.ndim
        norms, means = self.moments(source, [other for other in range(core.ndim) if other != axis])
        frame = unfold(core, axis)
        # Singular values of the root keep the small norms right beside ones 1e30 times larger.
        _, roots, rotation = FLOAT64.svd(np.sqrt(norms).reshape(-1, 1) * frame)
        frame = frame @ rotation.T
        self.cores[source] = fold(frame, core.shape, axis)
        self.cores[target] = mode_product(self.cores[target], rotation, edge_axis(tree, target, source))
        self._moments[source if target == tree.parent[source] else target] = roots**2, means.ravel() @ frame
        super()._send(source, target)


def _shrinker(unfolding: np.ndarray, faint: float) -> np.ndarray:
    """Return the penalty faint / (faint + σ²/m) on the singular directions of an (m, rank) unfolding.

    It is one reweighting of a log-determinant penalty, akin to Grasedyck and Krämer's stable ALS: a small
    singular value is the prior scale of its channel, which then cannot swell to fit a few odd rows.
    """
    _, spectrum, directions = FLOAT64.svd(unfolding)
    kept = spectrum**2 / (spectrum**2 + faint * len(unfolding))
    return np.eye(unfolding.shape[1]) - (directions.T * kept) @ directions
