"""Growing the ranks and bases of a tensor, and keeping only the parts that earn their parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from exacttensor.tensors.cores import truncation
from exacttensor.tensors.cores.gauge import move_centre
from exacttensor.tensors.cores.modes import with_rows
from exacttensor.tensors.tree_tensor import TreeTensor

AllowedSizes: TypeAlias = Sequence[Sequence[int]]
"""For each variable, the basis sizes that it may take, ascending."""


def plain_cores(tensor: TreeTensor) -> list[np.ndarray]:
    """Return the cores with the tensor's power of two put into the root."""
    return [*tensor.cores[:-1], np.ldexp(tensor.cores[-1], tensor.exponent)]


def centred_cores(tensor: TreeTensor) -> list[np.ndarray]:
    """Return cores that are isometries towards the root, which holds the tensor's whole scale."""
    return plain_cores(tensor.orthogonalised())


def cheapest_tree(tensor: TreeTensor, tolerance: float | None = None) -> TreeTensor:
    """Return the tensor, within `tolerance`, on the cheapest tree that a short search finds."""
    return tensor.search_tree(tolerance, max_moves=min(60 * tensor.dimension, 3000))


def resized(tensor: TreeTensor, sizes: Sequence[int]) -> TreeTensor:
    """Return the tensor with each variable's basis cut, or padded with zeros, to `sizes`."""
    cores = list(tensor.cores)
    for node, size in zip(tensor.tree.leaf, sizes, strict=True):
        cores[node] = with_rows(cores[node], size)
    return tensor.with_cores(cores)


def grown_sizes(sizes: Sequence[int], allowed_sizes: AllowedSizes, reach: int = 1) -> list[int]:
    """Return the next sizes to try: two more functions at least, since symmetry silences every other one."""
    return [
        next((step for step in allowed if step >= size + reach * max(2, size // 4)), allowed[-1])
        for size, allowed in zip(sizes, allowed_sizes, strict=True)
    ]


@dataclass(frozen=True)
class Importance:
    """What each part of a tensor holds: its squared norm over the number of parameters that it takes."""

    tensor: TreeTensor
    allowed_sizes: AllowedSizes
    squares: list[np.ndarray]
    """Per node but the root, the squares of its higher-order singular values."""
    channels: list[np.ndarray]
    """The importance of each of those."""
    functions: list[np.ndarray]
    """Per variable, for the functions up to each allowed size that the tensor has; the first is never given up."""

    @classmethod
    def of(cls, tensor: TreeTensor, allowed_sizes: AllowedSizes) -> "Importance":
        tree, cores = tensor.tree, centred_cores(tensor)
        spectra = [spectrum**2 for spectrum in truncation.singular_values(tree, cores)[:-1]]
        channels = []
        for node, spectrum in enumerate(spectra):
            rank = cores[node].shape[-1]
            upper = tree.parent[node]
            parameters = (cores[node].size + cores[upper].size) / rank - (2 * np.arange(len(spectrum)) + 1)
            channels.append(spectrum / np.maximum(parameters, 1))
        functions: dict[int, np.ndarray] = {}
        centre = tree.root
        for node, variable in enumerate(tree.variable):
            if variable is None:
                continue
            size = len(cores[node])
            ends = np.array([step for step in allowed_sizes[variable] if step < size] + [size])
            if len(ends) > 1:
                move_centre(tree, cores, centre, node)
                centre = node
            squares = np.add.reduceat((cores[node] ** 2).sum(axis=1), [0, *ends[:-1]])
            functions[variable] = np.append(np.inf, squares[1:] / (np.diff(ends) * cores[node].shape[1]))
        return cls(
            tensor,
            allowed_sizes,
            spectra,
            channels,
            [functions[variable] for variable in range(tree.dimension)],
        )

    def best_addition(self, before: TreeTensor) -> float:
        """Return the greatest importance among the parts that `before`, on the same tree, lacks."""
        new = [importance[rank:] for importance, rank in zip(self.channels, before.ranks, strict=False)]
        for importance, allowed, size in zip(self.functions, self.allowed_sizes, before.shape, strict=True):
            new.append(importance[max(sum(step <= size for step in allowed), 1) :])
        return float(np.concatenate(new).max(initial=0))

    def sizes(self, threshold: float) -> list[int]:
        """Return the size of each basis without the trailing functions whose importance is below `threshold`."""
        return [
            min(allowed[np.flatnonzero(importance >= threshold)[-1]], size)
            for importance, allowed, size in zip(
                self.functions, self.allowed_sizes, self.tensor.shape, strict=True
            )
        ]

    def on_cheaper_tree(self, threshold: float, rng: np.random.Generator) -> "Importance":
        """Return the tensor on a tree that is cheaper for its parts above `threshold`, or itself if none is found.

        The precision at which trees are compared is drawn at random, so each search sees other local minima.
        """
        tensor, norm = self.tensor, self.tensor.norm()
        if tensor.dimension < 3 or not norm > 0:
            return self
        tolerance = min(np.sqrt(threshold * tensor.storage) / norm * 10 ** rng.uniform(-0.5, 0.3), 0.3)
        tree = cheapest_tree(tensor, max(tolerance, 1e-14)).tree
        if tree == tensor.tree:
            return self
        return Importance.of(tensor.to_tree(tree, max(tolerance / 3, 1e-14)), self.allowed_sizes)

    def pruned(self, threshold: float, max_rank: int | None, floor: float = 0.0) -> TreeTensor:
        """Return it without trailing parts less important than `threshold`, or of a square below `floor`."""
        limits = {}
        for node, (importance, squares) in enumerate(zip(self.channels, self.squares, strict=True)):
            rank = int(np.flatnonzero((importance >= threshold) & (squares >= floor)).max(initial=0)) + 1
            limits[node] = min(rank, max_rank or rank)
        return resized(self.tensor, self.sizes(threshold)).truncate(0, limits)
