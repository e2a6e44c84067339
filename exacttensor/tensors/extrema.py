"""A search for the largest entry of a tree tensor. Finding it for certain is NP-hard, so nothing here is proved.

A beam search goes up the tree. Each node keeps the most promising values of the variables below it, judged by the
mean and the spread of the entries that they leave open. Coordinate ascent then improves those that reach the root.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Scalar
from exacttensor.arithmetic.wide_range import WideArray
from exacttensor.tensors.cores.modes import mode_product
from exacttensor.tensors.entries import entries
from exacttensor.tensors.messages import Overlap, Samples
from exacttensor.tensors.tree import DimensionTree

WIDTH = 300
MAX_WIDTH = 2000
MAX_SWEEPS = 20


@dataclass(frozen=True)
class Extremum:
    """The best entry that a search found: a better one may exist."""

    value: Scalar
    index: tuple[int, ...]


def largest_entries(tree: DimensionTree, cores: Sequence[Array], width: int) -> Array:
    """Return a few distinct local maxima as multi-indices (n, d), best first, for orthogonal float64 cores."""
    peaks = np.array(list(dict.fromkeys(map(tuple, _ascend(tree, cores, beam(tree, cores, width)).tolist()))))
    mantissas, exponents = entries(tree, cores, FLOAT64, peaks)
    heights = WideArray.of(mantissas, exponents).split()[0][:, 0]
    return peaks[np.argsort(-heights, kind="stable")[:8]]


def beam(tree: DimensionTree, cores: Sequence[Array], width: int) -> Array:
    """Return up to `width` multi-indices, by descending entry, in O(d width² r²) operations."""
    sizes = [len(cores[leaf]) for leaf in tree.leaf]
    means, squares = Samples(tree, [np.full((1, size), size**-0.5) for size in sizes]), Overlap(tree)
    below, unscaled = means.upward(cores, rescale=False)
    above = means.downward(cores, below, unscaled, means.top())
    grams = squares.downward(cores, [np.eye(core.shape[-1]) for core in cores], unscaled, squares.top())
    beams: dict[int, tuple[Array, Array]] = {}
    for node, children in enumerate(tree.children):
        parts: list[Any] = [beams.pop(child) for child in children] or [
            (np.arange(len(cores[node]))[:, None], None)
        ]
        indices, states = np.zeros((1, 0), np.intp), cores[node][None]
        for place, (own, vectors) in enumerate(parts):
            states = states if vectors is None else mode_product(states, vectors, 1, means.arithmetic)
            states = states.reshape(-1, *states.shape[2:])
            # The children still to come are orthonormal, so they leave the sum of squares as it is.
            mean = states @ above[node][0]
            for child in reversed(children[place + 1 :]):
                mean = mean @ below[child][0]
            square = ((states @ grams[node]) * states).reshape(len(states), -1).sum(axis=1)
            kept = _promising(mean, np.sqrt(np.maximum(square - mean**2, 0)), width)
            indices, states = np.hstack([indices[kept // len(own)], own[kept % len(own)]]), states[kept]
        beams[node] = indices, states / (np.abs(states).max() or 1)
    indices, states = beams[tree.root]
    return indices[np.argsort(-states[:, 0])][:, np.argsort(tree.variables(tree.root))]


def _promising(mean: Array, spread: Array, width: int) -> Array:
    """Return the candidates that lead by a cautious, a hopeful and a wild guess of their largest entry."""
    if len(mean) <= width:
        return np.arange(len(mean))
    share = math.ceil(width / 2)
    return np.unique([np.argpartition(-mean - hope * spread, share)[:share] for hope in (0.5, 3, 30)])


def _ascend(tree: DimensionTree, cores: Sequence[Array], indices: Array) -> Array:
    """Move each coordinate in turn to the best place, for all rows at once, until none moves."""
    samples, moving = _Slices(tree, indices), np.arange(len(indices))
    up = samples.upward(cores[:-1], rescale=False)[0]
    for _ in range(MAX_SWEEPS):
        rows = samples.indices = indices[moving]
        for variable, above in samples.at_leaves(cores, up):
            fibres, every = above @ cores[tree.leaf[variable]].T, np.arange(len(rows))
            held, best = fibres[every, rows[:, variable]], fibres.argmax(axis=1)
            np.putmask(rows[:, variable], fibres[every, best] > held + 1e-13 * np.abs(held), best)
        moved = (rows != indices[moving]).any(axis=1)
        if not moved.any():
            break
        indices[moving] = rows
        moving, up = moving[moved], [message[moved] for message in up]
    return indices


class _Slices(Samples):
    """The pass of multi-indices. The rows of a message are scaled apart, which changes no row's best place."""

    def __init__(self, tree: DimensionTree, indices: Array) -> None:
        super().__init__(tree, [])
        self.indices = indices

    def leaf(self, variable: int) -> Array:
        return self.indices[:, variable]

    def top(self) -> Array:
        return np.ones((len(self.indices), 1))

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Array]) -> Array:
        if not self.tree.children[node]:
            return core.T.take(environments[0], 1).T
        message = super().message(node, leg, core, environments)
        return message / (np.abs(message).max(axis=1, keepdims=True) + sys.float_info.min)
