"""Where a density model is most wrong about two variables: the directions in which to raise its ranks.

A new channel is a saddle of the risk, which a random start leaves slowly or towards noise. So the residual R,
the gradient in the whole space, is contracted with the model's leading function hₘ in all variables but two.
The leading singular vectors of each such matrix give a correction a(xᵢ) b(xⱼ) Πₘ hₘ(xₘ).
"""

from collections.abc import Sequence

import numpy as np

from exacttensor.learn.density.tree.passes import SampleValues, SquaredNorm
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

MAX_FUNCTIONS = 2500
"""Past this many in all variables, the matrix of pairs costs far more than a fit."""
_TERMS_AT_ONCE = 8


class PairResidual:
    """The matrices of all pairs, as the blocks of one."""

    def __init__(self, tree: DimensionTree, cores: Sequence[np.ndarray], norm: SquaredNorm) -> None:
        self.tree, self.cores = tree, cores
        self.leading = [
            np.linalg.eigh(cores[node] @ norm.above[node] @ cores[node].T)[1][:, -1] for node in tree.leaf
        ]
        ends = np.cumsum([len(vector) for vector in self.leading])
        self.blocks = [slice(end - len(vector), end) for end, vector in zip(ends, self.leading, strict=True)]
        self.matrix = np.zeros((ends[-1], ends[-1]))

    def add_samples(self, sweep: SampleValues, weights: np.ndarray) -> None:
        """Add the gradient of Σᵢ weightsᵢ · t(xᵢ)."""
        ratios, dtype = [], sweep.cores[-1].dtype
        for vector, part in zip(self.leading, sweep.features, strict=True):
            values = vector.astype(dtype) @ part[: len(vector)]
            values[np.abs(values) < 1e-4] = 1e-4
            ratios.append(part[: len(vector)] / values)
            weights = weights * values
        stacked = np.vstack(ratios)
        self.matrix += (stacked * weights.astype(dtype)) @ stacked.T

    def add_model(self, weight: float) -> None:
        """Add the gradient of weight · ‖g‖²."""
        probes = [np.repeat(vector[:, None], len(self.matrix), axis=1) for vector in self.leading]
        for probe, block in zip(probes, self.blocks, strict=True):
            probe[:, block] = np.eye(len(probe))
        sweep = SampleValues(self.tree, self.cores, probes)
        for node, message in enumerate(sweep.down(np.full(len(self.matrix), 2 * weight))):
            if (variable := self.tree.variable[node]) is not None:
                self.matrix[self.blocks[variable]] += self.cores[node] @ message

    def corrected(self, tensor: TreeTensor, step: float, ranks: Sequence[int]) -> TreeTensor:
        """Return the tensor moved by `step` against the residual of the worst pairs, cut to `ranks`."""
        for vector, block in zip(self.leading, self.blocks, strict=True):  # one variable alone is no pair
            self.matrix[block] -= np.outer(vector, vector @ self.matrix[block])
            self.matrix[:, block] -= np.outer(self.matrix[:, block] @ vector, vector)
        starts = [block.start for block in self.blocks]
        squares = np.add.reduceat(np.add.reduceat(self.matrix**2, starts), starts, axis=1)
        first, second = np.triu_indices(len(starts), 1)
        worst = np.argsort(-squares[first, second])[: len(starts)]
        for start in range(0, len(worst), _TERMS_AT_ONCE):
            batch = worst[start : start + _TERMS_AT_ONCE]
            factors = [np.repeat(vector[:, None], len(batch), axis=1) for vector in self.leading]
            for term, (i, j) in enumerate(zip(first[batch], second[batch], strict=True)):
                left, values, right = np.linalg.svd(self.matrix[self.blocks[i], self.blocks[j]])
                factors[i][:, term], factors[j][:, term] = -step * values[0] * left[:, 0], right[0]
            tensor = (tensor + TreeTensor.from_factors(factors, tree=self.tree)).truncate(ranks=ranks)
        return tensor
