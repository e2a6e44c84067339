"""The two density losses, as plug-ins of the adaptation loop.

Both see a tensor through t(x) = g(x)/√q(x), its function g over the root of the background density q.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from exacttensor.learn.densities.axes import Axis
from exacttensor.learn.densities.descent import descend
from exacttensor.learn.densities.pairs import PairResidual
from exacttensor.learn.densities.passes import NormSweep, SampleSweep, plain_cores
from exacttensor.learn.enrichment import padded
from exacttensor.learn.loss import Score
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_ROWS = 30_000
_STORED_ENTRIES = 10**8
"""Features past this many are computed again at each sweep, so memory stays bounded."""
_CACHED_ENTRIES = 2**19
_SCALE, _GROW, _ORDER = 0.01, 2, 0


class Samples:
    """Rows of data, whose features are computed as far as the tensors need them."""

    def __init__(self, axes: Sequence[Axis], points: np.ndarray) -> None:
        self.axes, self.points = axes, points
        self.log_background = np.zeros(len(points))
        self._stored: dict[tuple[int, int], np.ndarray] = {}
        self._room = _STORED_ENTRIES
        self._seen: set[tuple[int, int]] = set()

    def __len__(self) -> int:
        return len(self.points)

    def sweeps(self, tree: DimensionTree, cores: Sequence[np.ndarray]) -> Iterator[SampleSweep]:
        """Yield the sweep of each block of rows; a block's messages fit in the processor's cache."""
        height = sum(len(core) if core.ndim == 2 else core[..., 0].size for core in cores)
        width = _ROWS // min(-(-_ROWS * height // _CACHED_ENTRIES), 30) + 1
        for start in range(0, len(self), _ROWS):
            features = [self._features(start, j, len(cores[node])) for j, node in enumerate(tree.leaf)]
            for first in range(0, features[0].shape[1], width):
                yield SampleSweep(tree, cores, [part[:, first : first + width] for part in features])

    def _features(self, start: int, variable: int, size: int) -> np.ndarray:
        key, rows = (start, variable), slice(start, start + _ROWS)
        if len(self._stored.get(key, ())) >= size:
            return self._stored[key]
        features, log_q = self.axes[variable].features(self.points[rows, variable], size + 2)
        if key not in self._seen:
            self._seen.add(key)
            self.log_background[rows] += log_q
        self._room += np.size(self._stored.pop(key, ()))
        if features.size <= self._room:
            self._stored[key] = features
            self._room -= features.size
        return features


class DensityLoss(ABC):
    """A mean over rows of a function of t(x) and ‖g‖²."""

    curvature: ClassVar[int]
    """The expected Hessian of the risk, as a multiple of the L² metric."""

    def __init__(self, training: Samples, held_out: Samples) -> None:
        self.training, self.held_out = training, held_out

    @abstractmethod
    def _terms(self, values: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each row's loss, its slope in t, and the summed slope in the squared norm."""

    @abstractmethod
    def _noise(self, tensor: TreeTensor) -> tuple[float, float]:
        """Return the squared norm that sampling puts in one coefficient, and what that gains in risk."""

    def risk(self, tree: DimensionTree, cores: Sequence[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """Return the training risk, up to a constant, and its gradient in every core: one sweep."""
        norm = NormSweep(tree, cores)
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
        return descend(self.risk, tensor, self._noise(tensor)[1])

    def enrich(self, tensor: TreeTensor, rng: np.random.Generator) -> TreeTensor:
        """Correct the worst pairs of variables, and add a random term for what pairs cannot show."""
        tree, cores, count = tensor.tree, plain_cores(tensor), len(self.training)
        norm = NormSweep(tree, cores)
        residual, norm_slope = PairResidual(tree, cores, norm), 0.0
        for sweep in self.training.sweeps(tree, cores):
            _, slopes, in_norm = self._terms(sweep.values, norm.value)
            residual.add_samples(sweep.features, slopes)
            norm_slope += in_norm
        residual.add_model(norm_slope)
        ranks = [rank + _GROW for rank in tensor.ranks[:-1]] + [1]
        if _ORDER:
            return padded(residual.corrected(tensor, 1 / (self.curvature * count), ranks), rng, _SCALE)
        return residual.corrected(padded(tensor, rng, _SCALE), 1 / (self.curvature * count), ranks)

    def score(self, tensor: TreeTensor) -> Score:
        training = float(self._losses(tensor, self.training).mean())
        return Score(training, self._losses(tensor, self.held_out), self._noise(tensor)[0])

    def _losses(self, tensor: TreeTensor, samples: Samples) -> np.ndarray:
        cores = plain_cores(tensor)
        norm = NormSweep(tensor.tree, cores).value
        sweeps = samples.sweeps(tensor.tree, cores)
        return np.concatenate([self._terms(sweep.values, norm)[0] for sweep in sweeps])


def background_share(rows: int) -> float:
    """Return ε, which falls as fast as the sampling error of g."""
    return float(_EPS / np.sqrt(rows))


class Likelihood(DensityLoss):
    """−log p for p = (1 − ε) g²/‖g‖² + ε q. The background lets g change sign at a sample at finite cost."""

    curvature = 4

    def _terms(self, values: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray, float]:
        share = background_share(len(self.training))
        scaled = values * ((1 - share) / norm)
        ratio = scaled * values + share
        slopes = -2 * scaled / ratio
        return -np.log(ratio), slopes, -(slopes @ values) / (2 * norm)

    def _noise(self, tensor: TreeTensor) -> tuple[float, float]:
        return _RES / (4 * len(self.training)), 1 / (2 * len(self.training))  # the Fisher information is 4·I

    def fit(self, tensor: TreeTensor) -> TreeTensor:
        return super().fit(tensor.normalised()).normalised()

    def _losses(self, tensor: TreeTensor, samples: Samples) -> np.ndarray:
        return super()._losses(tensor, samples) - samples.log_background


_EPS, _RES = 0.3, 1.0


class LeastSquares(DensityLoss):
    """‖t‖² − 2 t(x), where t is the density relative to q, the uniform probability measure."""

    curvature = 2

    def _terms(self, values: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray, float]:
        return norm - 2 * values, np.full(len(values), -2.0), len(values)

    def _noise(self, tensor: TreeTensor) -> tuple[float, float]:
        """A coefficient is a sample mean of some φ; with φ = t/‖t‖ for scale, its variance is E[φ²]/n."""
        centred = tensor.orthogonalised()
        sweep = next(self.training.sweeps(tensor.tree, centred.cores))
        variance = float(np.mean(sweep.products[-1][-1] ** 2))
        return variance / len(self.training), variance / len(self.training)
