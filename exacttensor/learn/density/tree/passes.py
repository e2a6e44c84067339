"""One sweep up and down a tree: a function's values or squared norm, and their gradient in every core."""

from collections.abc import Iterator, Sequence

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.tensors.cores.gauge import absorb
from exacttensor.tensors.cores.modes import mode_product, unfold
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor


def plain_cores(tensor: TreeTensor) -> list[np.ndarray]:
    """Return the cores with the tensor's power of two put into the root."""
    return [*tensor.cores[:-1], np.ldexp(tensor.cores[-1], tensor.exponent)]


class SampleSweep:
    """The values at a block of samples. `features[j]` is (functions, samples), with rows to spare.

    The products of messages are kept from the way up, so all gradients together cost twice the values.
    """

    def __init__(
        self, tree: DimensionTree, cores: Sequence[np.ndarray], features: Sequence[np.ndarray]
    ) -> None:
        self.tree, self.cores, self.features = tree, cores, features
        self.messages: list[np.ndarray] = []
        self.products: list[list[np.ndarray]] = []
        for core, children, variable in zip(cores, tree.children, tree.variable, strict=True):
            products = [self.messages[children[0]] if variable is None else features[variable][: len(core)]]
            for child in children[1:]:
                outer = products[-1][:, None] * self.messages[child]
                products.append(outer.reshape(-1, outer.shape[-1]))
            self.products.append(products)
            self.messages.append(core.reshape(-1, core.shape[-1]).T @ products[-1])
        self.values = self.messages[-1][0].astype(np.float64)

    def add_gradients(self, weights: np.ndarray, gradients: Sequence[np.ndarray]) -> None:
        """Add the gradient of Σᵢ weightsᵢ · valuesᵢ to `gradients`, one per core."""
        for node, message in self.downward(weights):
            gradients[node][...] += (self.products[node][-1] @ message.T).reshape(self.cores[node].shape)

    def downward(self, weights: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each node with the (rank, samples) contraction of the rest of the tree, times `weights`."""
        down = {self.tree.root: weights[None].astype(self.cores[-1].dtype)}
        for node in reversed(range(len(self.tree))):
            core, children, products = self.cores[node], self.tree.children[node], self.products[node]
            message = down.pop(node)
            yield node, message
            if not children:
                continue
            matrix = core.reshape(-1, core.shape[-1])
            message = matrix * message if len(message) == 1 else matrix @ message
            for child, earlier in zip(children[:0:-1], products[-2::-1], strict=True):
                block = message.reshape(len(earlier), -1, len(weights))
                down[child] = np.einsum("abn,an->bn", block, earlier)
                message = np.einsum("abn,bn->an", block, self.messages[child])
            down[children[0]] = message


class NormSweep:
    """The squared norm, its gradients, and per node the Gram matrix of the rest of the tree."""

    def __init__(self, tree: DimensionTree, cores: Sequence[np.ndarray]) -> None:
        grams: list[np.ndarray] = []
        weighted = []
        for core, children in zip(cores, tree.children, strict=True):
            weighted.append(absorb(core, [grams[child] for child in children], FLOAT64))
            grams.append(core.reshape(-1, core.shape[-1]).T @ weighted[-1].reshape(-1, core.shape[-1]))
        self.value = float(grams[-1][0, 0])
        self.environments = [np.ones((1, 1))] * len(tree)
        for node in reversed(range(len(tree))):
            children = tree.children[node]
            outer = cores[node] @ self.environments[node] if children else cores[node]
            for axis, child in enumerate(children):
                partial = outer
                for other, sibling in enumerate(children):
                    if other != axis:
                        partial = mode_product(partial, grams[sibling], other)
                self.environments[child] = unfold(cores[node], axis).T @ unfold(partial, axis)
        self.gradients = [2 * (core @ gram) for core, gram in zip(weighted, self.environments, strict=True)]
