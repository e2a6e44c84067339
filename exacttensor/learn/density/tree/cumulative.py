"""The mass of a squared tree function in boxes, by one pass of Gram matrices up the tree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.learn.density.variables.axes import Axis
from exacttensor.tensors.messages import MessagePass
from exacttensor.tensors.tree_tensor import TreeTensor


class _BoxGrams(MessagePass):
    """A message is (n, rank, rank): for each box, the Gram matrix over it of the functions below an edge."""

    def __init__(self, tensor: TreeTensor, axes: Sequence[Axis], sides: Mapping[int, np.ndarray]) -> None:
        self.tree, self.arithmetic, self.axes, self.sides = tensor.tree, FLOAT64, axes, sides

    def leaf(self, variable: int) -> int:
        return variable

    def top(self) -> np.ndarray:
        return np.ones((1, 1, 1))

    def message(self, node: int, leg: int, core: np.ndarray, environments: Sequence[Any]) -> np.ndarray:
        if not self.tree.children[node]:
            j = environments[0]
            return self.axes[j].grams(self.sides[j], core, core) if j in self.sides else (core.T @ core)[None]
        block = core[None]
        for gram in environments[:-1]:  # each child's axis leaves the front, and joins the back
            block = block.reshape(len(block), gram.shape[1], -1).mT @ gram
        return block.reshape(len(block), core.shape[-1], -1) @ core.reshape(-1, core.shape[-1])


def squared_mass(tensor: TreeTensor, axes: Sequence[Axis], sides: Mapping[int, np.ndarray]) -> np.ndarray:
    """Return ∫g² over n boxes, whose `sides` are as for `Axis.grams`. Cost O(n d r⁴)."""
    tensor = tensor.orthogonalised()
    up, _ = _BoxGrams(tensor, axes, sides).upward(tensor.cores, rescale=False)
    return np.ldexp(up[-1][:, 0, 0], 2 * tensor.exponent)
