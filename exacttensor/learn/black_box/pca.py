"""Higher-order principal component analysis: a tree tensor from chosen values, from the leaves up.

After Nouy, "Higher-order principal component analysis for the approximation of tensors in tree-based
low-rank formats". At each node, the function is frozen at random values of the other variables and
interpolated in the children's spaces; the principal components of those slices are the node's space.
"""

from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np
from scipy.linalg import qr

from exacttensor.arithmetic import FLOAT64
from exacttensor.learn.black_box.evaluations import Evaluations
from exacttensor.learn.inputs.polynomials import unit_legendre
from exacttensor.tensors.cores.gauge import absorb
from exacttensor.tensors.cores.ranks import choose_rank
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor


@cache
def leja_points(count: int) -> np.ndarray:
    """Return nested interpolation points inside (−1, 1); each is as far as can be from those before."""
    candidates = np.cos(np.pi * (np.arange(2001) + 0.5) / 2001)
    points, distance = [], np.ones(len(candidates))
    for _ in range(count):
        # The weight keeps the points off the ends, where users' functions tend to be singular.
        points.append(candidates[np.argmax(distance * (1 - candidates**2) ** 0.25)])
        distance *= 2 * np.abs(candidates - points[-1])
    return np.array(points)


@dataclass(frozen=True)
class _Space:
    """Interpolation in a space of dimension r: r points in its variables, in the order of the leaves."""

    points: np.ndarray
    values: np.ndarray
    """The space's orthonormal functions at the points: (r, r)."""


@dataclass
class PrincipalComponents:
    """One pass over a tree. Row k of `frozen` gives the other variables in the k-th slice of every node."""

    evaluations: Evaluations
    frozen: np.ndarray
    tolerance: float
    spare: int
    """Slices beyond the rank, and as many again for every four channels; they confirm the rank."""
    max_size: int
    max_rank: int
    noise: float
    """The deviation of the noise in a value. Degrees and channels that it could explain are left out."""

    def __call__(self, tree: DimensionTree) -> TreeTensor:
        """Return the coefficients on `unit_legendre`."""
        cores, spaces = [], dict[int, _Space]()
        for node, children in enumerate(tree.children):
            variables, size = list(tree.variables(node)), min(5, self.max_size)
            count = 1 if node == tree.root else 1 + self.spare
            below = [spaces.pop(child) for child in children]
            while True:
                if not children:
                    points = leja_points(self.max_size)[:size]
                    below = [_Space(points[:, None], unit_legendre(points, size))]
                grid, slices = self._slices(below, variables, count)
                scale = np.abs(slices).max() or 1.0
                floor = 3 * self.noise / scale * np.sqrt(count)
                threshold = max(self.tolerance * np.linalg.norm(slices / scale), floor)
                if not children and size < self.max_size and np.linalg.norm(slices[-2:] / scale) > threshold:
                    size = min(size + max(2, size // 4), self.max_size)
                    continue
                vectors, spectrum, _ = FLOAT64.svd(slices / scale)
                rank = choose_rank(spectrum, threshold, self.max_rank)
                wanted = min(rank + self.spare * (1 + rank // 4), len(self.frozen))
                if node == tree.root or count >= wanted:
                    break
                count = wanted
            frame = slices if node == tree.root else vectors[:, :rank]
            cores.append(frame.reshape(*(len(space.points) for space in below), -1))
            values = absorb(cores[-1], [space.values for space in below], FLOAT64).reshape(frame.shape)
            chosen = qr(values.T, mode="r", pivoting=True)[1][:rank]
            spaces[node] = _Space(grid[chosen], values[chosen])
        return TreeTensor(tree, cores)

    def _slices(self, below: list[_Space], variables: list[int], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the product grid of some spaces, and in its columns the interpolants of `count` slices."""
        shape = [len(space.points) for space in below]
        self.evaluations.require(prod(shape) * count)
        indices = np.indices(shape).reshape(len(shape), -1)
        grid = np.hstack([space.points[index] for space, index in zip(below, indices, strict=True)])
        points = np.tile(self.frozen[:count], (len(grid), 1, 1))
        points[:, :, variables] = grid[:, None]
        values = self.evaluations(points.reshape(len(grid) * count, -1)).reshape(*shape, count)
        slices = absorb(values, [np.linalg.inv(space.values) for space in below], FLOAT64)
        return grid, slices.reshape(-1, count)
