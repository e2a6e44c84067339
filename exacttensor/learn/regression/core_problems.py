"""The least-squares problem of each core of a tree tensor, on the alternating sweep.

Two passes lead to the centre: the samples, and the prior norm. Each edge is rotated until that norm is
diagonal on it, so every core sees a plain ridge regression.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.learn.growth.ranks import centred_cores, plain_cores
from exacttensor.learn.regression.prior import Prior
from exacttensor.learn.regression.ridge_solver import HEAVIEST, CoreProblem, values
from exacttensor.tensors.cores.modes import fold, mode_product, unfold
from exacttensor.tensors.messages import MessagePass, Samples
from exacttensor.tensors.sweep import LocalUpdate, Split, Sweep
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

PriorMoments = tuple[np.ndarray, np.ndarray]
"""For each of some functions, its squared prior norm and its mean."""


class _LeanSamples(Samples):
    """A leaf sends its core, and is evaluated when its parent needs it: leaves hold most of the memory."""

    def __init__(self, tree: DimensionTree, features: Sequence[np.ndarray]) -> None:
        super().__init__(tree, features)
        self._evaluated: dict[int, tuple[Any, Any]] = {}

    def message(self, node: int, leg: int, core: np.ndarray, environments: Sequence[Any]) -> np.ndarray:
        deferred = node != self.tree.root and not self.tree.children[node]
        return core if deferred else super().message(node, leg, core, environments)

    def environments(self, node: int, up: Sequence[Any], above: Any) -> list[Any]:
        children = self.tree.children[node]
        if not children:
            return super().environments(node, up, above)
        known, result = {}, []
        for child in children:
            message, variable = up[child], self.tree.variable[child]
            if variable is not None:
                core, evaluated = self._evaluated.get(child, (None, None))
                if core is not message:
                    evaluated = (message.T @ self.features[variable].T[: len(message)]).T
                known[child], message = (message, evaluated), evaluated
            result.append(message)
        self._evaluated = known
        return [*result, above]


def tree_values(tensor: TreeTensor, features: Sequence[np.ndarray]) -> np.ndarray:
    """Return a scalar tensor at n samples; `features[j]` is (n, at least its size), in Fortran order."""
    return _LeanSamples(tensor.tree, features).upward(plain_cores(tensor), rescale=False)[0][-1][:, 0]


class _PriorNorm(MessagePass):
    """The `PriorMoments` of an edge's channels. They are the whole norm if the channels are orthogonal in it."""

    def __init__(self, tensor: TreeTensor, prior: Prior, rows: int) -> None:
        self.tree, self.arithmetic, self.sizes = tensor.tree, FLOAT64, tensor.shape
        self.prior, self.rows, self.strength = prior, rows, prior.strength(rows)

    def leaf(self, variable: int) -> PriorMoments:
        size = self.sizes[variable]
        return self.prior.weights(variable, size, self.rows), np.eye(1, size)[0]

    def top(self) -> PriorMoments:
        return np.ones(1), np.ones(1)

    def joined(self, legs: Sequence[PriorMoments]) -> PriorMoments:
        """Return the moments of the products of some legs' channels, with an axis for each leg."""
        norms, means = legs[0]
        for leg_norms, leg_means in legs[1:]:
            norms, means = norms[..., None] * leg_norms, means[..., None] * leg_means
        return np.minimum(norms, HEAVIEST / self.strength if self.strength else 1.0), means

    def message(
        self, node: int, leg: int, core: np.ndarray, environments: Sequence[PriorMoments]
    ) -> PriorMoments:
        return self.diagonalised(core, leg, environments).messages[self]

    def diagonalised(self, isometry: np.ndarray, leg: int, environments: Sequence[PriorMoments]) -> Split:
        """Return the isometry with the channels along `leg` rotated to be orthogonal in the prior norm."""
        norms, means = self.joined([*environments[:leg], *environments[leg + 1 :]])
        frame = unfold(isometry, leg)
        if frame.shape[1] == 1:
            return Split(isometry, np.ones((1, 1)), {self: (norms.ravel() @ frame**2, means.ravel() @ frame)})
        # Singular values of the root keep the small norms right beside ones 1e30 times larger.
        _, roots, rotation = FLOAT64.svd(np.sqrt(norms).reshape(-1, 1) * frame)
        frame = frame @ rotation.T
        return Split(fold(frame, isometry.shape, leg), rotation, {self: (roots**2, means.ravel() @ frame)})


class TreeProblems(LocalUpdate):
    """A scalar float64 tensor at samples. Only the core of the problem in hand may be replaced in `cores`."""

    def __init__(self, tensor: TreeTensor, features: Sequence[np.ndarray], prior: Prior) -> None:
        tree = self.tree = tensor.tree
        self.prior = prior
        self._empty = tensor.with_cores((), -tensor.exponent)
        self.norm, self._samples = _PriorNorm(tensor, prior, len(features[0])), _LeanSamples(tree, features)
        cores, up = centred_cores(tensor), list[Any]()
        for node, upper in enumerate(tree.parent[:-1]):
            split = self.norm.diagonalised(
                cores[node], cores[node].ndim - 1, self.norm.environments(node, up, None)
            )
            cores[node] = split.isometry
            cores[upper] = mode_product(cores[upper], split.weights, tree.children[upper].index(node))
            up.append(split.messages[self.norm])
        self._sweep = Sweep(tree, cores, FLOAT64, [self._samples, self.norm], known={self.norm: [*up, None]})
        self.cores = self._sweep.cores

    def split(self, sweep: Sweep, leg: int) -> Split:
        plain = super().split(sweep, leg)
        rotated = self.norm.diagonalised(plain.isometry, leg, self.moments())
        return Split(rotated.isometry, rotated.weights @ plain.weights, rotated.messages)

    def tensor(self) -> TreeTensor:
        """Return the present tensor."""
        return self._empty.with_cores(self.cores)

    def values(self) -> np.ndarray:
        """Return the function at the samples."""
        return values(self._factors(), self._sweep.core)

    def moments(self) -> list[PriorMoments]:
        """Return the moments along each leg of the centre."""
        return self._sweep.environments(self.norm)

    def problems(self, noise_level: float = 0.0) -> Iterator[CoreProblem]:
        """Yield the problem of each core, parents first.

        The function's prior norm about a constant m is Σ norms · core² − 2 m Σ means · core + m².
        Channels whose coefficients have a mean square near `noise_level` are shrunk as well.
        """
        for node in self._sweep.visit(reversed(range(len(self.tree))), self):
            norms, means = self.norm.joined(self.moments())
            penalty, linear = self.norm.strength * norms, self.norm.strength * self.prior.mean * means
            core, variable = self.cores[node], self.tree.variable[node]
            axes = [
                axis
                for axis in range(variable is not None, core.ndim)
                if noise_level and core.shape[axis] > 1
            ]
            shrinkers = {axis: _shrinker(unfold(core, axis), noise_level) for axis in axes}
            yield CoreProblem(node, variable, self._factors(), penalty, linear, shrinkers)

    def _factors(self) -> list[np.ndarray]:
        pairs = zip(self._sweep.environments(self._samples), self._sweep.core.shape, strict=True)
        return [factor[:, :length] for factor, length in pairs]


def _shrinker(unfolding: np.ndarray, noise_level: float) -> np.ndarray:
    """Return the penalty noise_level / (noise_level + σ²/m) on the singular directions of an (m, rank) unfolding.

    It is one reweighting of a log-determinant penalty, akin to Grasedyck and Krämer's stable ALS: a small
    singular value is the prior scale of its channel, which then cannot swell to fit a few odd rows.
    """
    _, spectrum, directions = FLOAT64.svd(unfolding)
    kept = spectrum**2 / (spectrum**2 + noise_level * len(unfolding))
    return np.eye(unfolding.shape[1]) - (directions.T * kept) @ directions
