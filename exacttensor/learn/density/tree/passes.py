"""A tree function's values at samples and its squared norm, with their gradients in every core."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exacttensor.tensors.messages import Overlap, Samples
from exacttensor.tensors.tree import DimensionTree


class SampleValues(Samples):
    """The values at a block of samples. Here features and messages are (functions, samples).

    Each node keeps the product of its children's messages from the way up, and shares one matrix product
    among them on the way down, so all gradients together cost twice the values.
    """

    def __init__(
        self, tree: DimensionTree, cores: Sequence[np.ndarray], features: Sequence[np.ndarray]
    ) -> None:
        super().__init__(tree, features)
        self.cores, self.products = cores, list[np.ndarray]()
        self.up = self.upward(cores, rescale=False)[0]
        self.values = self.up[-1][0].astype(np.float64)

    def message(self, node: int, leg: int, core: np.ndarray, environments: Sequence[Any]) -> np.ndarray:
        matrix, (*below, above) = core.reshape(-1, core.shape[-1]), environments
        if leg == len(below):
            product = below[0][: len(core)]
            for message in below[1:]:
                product = (product[:, None] * message).reshape(-1, product.shape[-1])
            self.products.append(product)
            return matrix.T @ product
        if leg == 0:
            self._shared = (matrix * above if len(above) == 1 else matrix @ above).reshape(
                *core.shape[:-1], -1
            )
        result, last = self._shared, len(below)
        others = [part for other in range(last) if other != leg for part in (below[other], [other, last])]
        return np.einsum(result, list(range(last + 1)), *others, [leg, last])

    def down(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return for each node the (rank, samples) contraction of the rest of the tree, times `weights`."""
        return self.downward(
            self.cores, self.up, [0] * len(self.up), weights[None].astype(self.cores[-1].dtype)
        )

    def add_gradients(self, weights: np.ndarray, gradients: Sequence[np.ndarray]) -> None:
        """Add the gradient of Σᵢ weightsᵢ · valuesᵢ to `gradients`, one per core."""
        for gradient, product, message in zip(gradients, self.products, self.down(weights), strict=True):
            gradient += (product @ message.T).reshape(gradient.shape)


class SquaredNorm(Overlap):
    """The squared norm, its gradients, and per node the Gram matrix of the rest of the tree, in `above`."""

    def __init__(self, tree: DimensionTree, cores: Sequence[np.ndarray]) -> None:
        super().__init__(tree)
        self._weighted: list[np.ndarray] = []
        up, exponents = self.upward(cores, rescale=False)
        self.value = float(up[-1][0, 0])
        self.above = self.downward(cores, up, exponents, self.top())
        self.gradients = [2 * (core @ gram) for core, gram in zip(self._weighted, self.above, strict=True)]

    def message(self, node: int, leg: int, core: np.ndarray, environments: Sequence[Any]) -> np.ndarray:
        if leg < core.ndim - 1:
            return super().message(node, leg, core, environments)
        self._weighted.append(self.projected(node, environments[:-1], core))
        return core.reshape(-1, core.shape[-1]).T @ self._weighted[-1].reshape(-1, core.shape[-1])
