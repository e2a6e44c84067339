"""A search for the largest entry of a tree tensor. Finding it for certain is NP-hard, so nothing here is proved.

A beam search goes up the tree. Each node keeps the most promising values of the variables below it, judged by the
mean and the spread of the entries that they leave open. Coordinate ascent then improves those that reach the root.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array, Scalar
from exacttensor.tensors.cores.modes import mode_product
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
    """Return a few multi-indices (n, d) of large entries, best first, for float64 cores that are orthogonal."""
    return _ascend(tree, cores, beam(tree, cores, width))[:8]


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

    def selected(variable: int) -> Array:
        return 1.0 * (indices[:, variable, None] == np.arange(len(cores[tree.leaf[variable]])))

    features = list(map(selected, range(tree.dimension)))
    samples = Samples(tree, features)
    up, down, is_moving = samples.upward(cores)[0], {tree.root: samples.top()}, True

    def send(node: int, leg: int) -> Array:
        """Return a message whose rows are scaled apart, which changes no row's best place."""
        message = samples.message(node, leg, cores[node], samples.environments(node, up, down[node]))
        return message / np.abs(message).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)

    for _ in range(MAX_SWEEPS):
        if not is_moving:
            break
        path, is_moving = [(tree.root, 0)], False
        while path:
            node, leg = path.pop()
            if (variable := tree.variable[node]) is not None:
                fibres = down[node] @ cores[node].T
                held = np.take_along_axis(fibres, indices[:, variable, None], 1)[:, 0]
                if (gains := fibres.max(axis=1) > held + 1e-13 * np.abs(held)).any():
                    indices[gains, variable], is_moving = fibres.argmax(axis=1)[gains], True
                    features[variable] = selected(variable)
            if leg < len(tree.children[node]):
                down[tree.children[node][leg]] = send(node, leg)
                path += [(node, leg + 1), (tree.children[node][leg], 0)]
            else:
                up[node] = send(node, cores[node].ndim - 1)
    return indices[np.argsort(-samples.upward(cores)[0][-1][:, 0])]
