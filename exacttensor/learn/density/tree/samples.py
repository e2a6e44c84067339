"""The rows that a density is fitted to, and their features."""

from collections.abc import Iterator, Sequence

import numpy as np

from exacttensor.learn.density.tree.passes import SampleValues
from exacttensor.learn.density.variables.axes import Axis
from exacttensor.learn.inputs.sampling import KEPT_BYTES
from exacttensor.tensors.tree import DimensionTree

_ROWS = 30_000
_CACHED_ENTRIES = 2**19
_LARGEST = 1e30
"""Products below this leave float32 room for the cores."""


class SampleFeatures:
    """Features are kept in float32, whose rounding lies far below the sampling error of any data."""

    def __init__(self, axes: Sequence[Axis], points: np.ndarray) -> None:
        self.axes, self.points = axes, points
        self.log_background = np.zeros(len(points))
        """log q of each row, once a sweep has passed it."""
        self._stored: dict[tuple[int, int], np.ndarray] = {}
        self._bounds: dict[tuple[int, int], float] = {}
        self._room = KEPT_BYTES

    def __len__(self) -> int:
        return len(self.points)

    def sweeps(self, tree: DimensionTree, cores: Sequence[np.ndarray]) -> Iterator[SampleValues]:
        """Yield the sweep of each block of rows; a block's messages fit in the processor's cache."""
        height = sum(core[..., 0].size for core in cores)
        width = _ROWS // min(-(-_ROWS * height // _CACHED_ENTRIES), 20) + 1
        single = [core.astype(np.float32) for core in cores]
        for start in range(0, len(self), _ROWS):
            features = [self._features(start, j, len(cores[node])) for j, node in enumerate(tree.leaf)]
            fits = sum(self._bounds[start, j] for j in range(tree.dimension)) < np.log(_LARGEST)
            for first in range(0, features[0].shape[1], width):
                block = [part[:, first : first + width] for part in features]
                yield SampleValues(tree, single if fits else cores, block)

    def _features(self, start: int, variable: int, size: int) -> np.ndarray:
        key, rows = (start, variable), slice(start, start + _ROWS)
        if len(self._stored.get(key, ())) >= size:
            return self._stored[key]
        exact, log_q = self.axes[variable].features(self.points[rows, variable], size + 2)
        features = exact.clip(-_LARGEST, _LARGEST, out=exact).astype(np.float32)
        if key not in self._bounds:
            self.log_background[rows] += log_q
        self._bounds[key] = np.log1p(np.einsum("kn,kn->n", exact, exact).max()) / 2
        if key in self._stored:
            self._room += self._stored.pop(key).nbytes
        if features.nbytes <= self._room:
            self._stored[key] = features
            self._room -= features.nbytes
        return features
