"""The two density losses, as plug-ins of the adaptation loop.

Both see a tensor through t(x) = g(x)/√q(x), its function g over the root of the background density q.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from exacttensor.learn.density.tree.descent import descend
from exacttensor.learn.density.tree.passes import SquaredNorm
from exacttensor.learn.density.tree.rank_growth import MAX_FUNCTIONS, PairResidual
from exacttensor.learn.density.tree.samples import SampleFeatures
from exacttensor.learn.growth.loss import Score
from exacttensor.learn.growth.ranks import plain_cores
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_RANDOM_SHARE = 0.04


class DensityLoss(ABC):
    """A mean over rows of a function of t(x) and ‖g‖²."""

    curvature: ClassVar[int]
    """The expected Hessian of the risk, as a multiple of the L² metric."""

    def __init__(self, training: SampleFeatures, held_out: SampleFeatures) -> None:
        self.training, self.held_out = training, held_out

    @abstractmethod
    def _terms(self, values: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each row's loss, its slope in t, and the summed slope in the squared norm."""

    @abstractmethod
    def _resolution(self, tensor: TreeTensor) -> float:
        """Return the squared norm that sampling noise puts in one coefficient."""

    def risk(self, tree: DimensionTree, cores: Sequence[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """Return the training risk, up to a constant, and its gradient in every core: one sweep."""
        norm = SquaredNorm(tree, cores)
        gradients = [np.zeros_like(core) for core in cores]
        total = norm_slope = 0.0
        for sweep in self.training.sweeps(tree, cores):
            losses, slopes, in_norm = self._terms(sweep.values, norm.value)
            sweep.add_gradients(slopes, gradients)
            total, norm_slope = total + losses.sum(), norm_slope + in_norm
        count = len(self.training)
        parts = zip(gradients, norm.gradients, strict=True)
        return total / count, [(gradient + norm_slope * other) / count for gradient, other in parts]

    def fit(self, tensor: TreeTensor) -> TreeTensor:
        return descend(self.risk, tensor, self.curvature / 2 * self._resolution(tensor))

    def enrich(self, tensor: TreeTensor, rng: np.random.Generator) -> TreeTensor:
        """Correct the worst pairs of variables, and add a random term for what pairs cannot show."""
        if sum(tensor.shape) > MAX_FUNCTIONS:
            return _padded(tensor, rng)
        tree, cores, count = tensor.tree, plain_cores(tensor), len(self.training)
        norm = SquaredNorm(tree, cores)
        residual, norm_slope = PairResidual(tree, cores, norm), 0.0
        for sweep in self.training.sweeps(tree, cores):
            _, slopes, in_norm = self._terms(sweep.values, norm.value)
            residual.add_samples(sweep, slopes)
            norm_slope += in_norm
        residual.add_model(norm_slope)
        ranks = [rank + 1 for rank in tensor.ranks[:-1]] + [1]
        return residual.corrected(_padded(tensor, rng), 1 / (self.curvature * count), ranks)

    def score(self, tensor: TreeTensor) -> Score:
        training = float(self._losses(tensor, self.training).mean())
        return Score(training, self._losses(tensor, self.held_out), self._resolution(tensor))

    def _losses(self, tensor: TreeTensor, samples: SampleFeatures) -> np.ndarray:
        cores = plain_cores(tensor)
        norm = SquaredNorm(tensor.tree, cores).value
        sweeps = samples.sweeps(tensor.tree, cores)
        return np.concatenate([self._terms(sweep.values, norm)[0] for sweep in sweeps])


def _padded(tensor: TreeTensor, rng: np.random.Generator) -> TreeTensor:
    """Return the tensor plus a small random product that favours low degrees."""
    factors = [rng.standard_normal(size) * 0.7 ** np.arange(size) for size in tensor.shape]
    term = TreeTensor.from_factors([factor / np.linalg.norm(factor) for factor in factors], tree=tensor.tree)
    return (tensor + term * (_RANDOM_SHARE * tensor.norm())).truncate()


def background_share(rows: int) -> float:
    """Return ε, which falls as fast as the sampling error of g."""
    return float(0.3 / np.sqrt(rows))


class Likelihood(DensityLoss):
    """−log p for p = (1 − ε) g²/‖g‖² + ε q. The background lets g change sign at a sample at finite cost."""

    curvature = 4

    def _terms(self, values: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray, float]:
        share = background_share(len(self.training))
        scaled = values * ((1 - share) / norm)
        ratio = scaled * values + share
        slopes = -2 * scaled / ratio
        return -np.log(ratio), slopes, -(slopes @ values) / (2 * norm)

    def _resolution(self, tensor: TreeTensor) -> float:
        return 1 / (self.curvature * len(self.training))  # the Hessian is the Fisher information

    def fit(self, tensor: TreeTensor) -> TreeTensor:
        return super().fit(tensor.normalised()).normalised()

    def _losses(self, tensor: TreeTensor, samples: SampleFeatures) -> np.ndarray:
        return super()._losses(tensor, samples) - samples.log_background


class LeastSquares(DensityLoss):
    """‖t‖² − 2 t(x), where t is the density relative to q, the uniform probability measure."""

    curvature = 2

    def _terms(self, values: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray, float]:
        return norm - 2 * values, np.full(len(values), -2.0), len(values)

    def _resolution(self, tensor: TreeTensor) -> float:
        """A coefficient is the sample mean of a unit function φ, so its variance is about E[φ²]/n."""
        cores = tensor.orthogonalised().cores
        environments = SquaredNorm(tensor.tree, cores).above
        sweep, total = next(self.training.sweeps(tensor.tree, cores)), 0.0
        for node, message in enumerate(sweep.down(np.ones(len(sweep.values)))):
            outside = (message * (np.linalg.pinv(environments[node], 1e-10, True) @ message)).sum(axis=0)
            total += np.mean(outside * (sweep.products[node] ** 2).sum(axis=0))
        return float(total / tensor.storage / len(self.training))
