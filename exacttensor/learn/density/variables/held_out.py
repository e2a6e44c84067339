"""Which rows a density holds out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exacttensor.learn.density.variables.axes import Axis, ContinuousAxis
from exacttensor.learn.inputs.settings import split_rows

_MAX_HELD_OUT = 100_000
_ATOM = 0.05
"""A row that makes up more than this share of the data, and far more than most do, belongs to the law."""


class Split(NamedTuple):
    """Shuffled row numbers, and how many rows hold the evidence of one independent row."""

    fitting: np.ndarray
    held_out: np.ndarray
    copies: float = 1.0


def held_out_split(points: np.ndarray, axes: Sequence[Axis], rng: np.random.Generator) -> Split:
    """Hold out a sixth of the rows.

    Copies of a row stay together: held out from its twin, a row would reward a model that learns rows by heart.
    """
    fitting, held_out = split_rows(len(points), min(len(points) // 6, _MAX_HELD_OUT), rng)
    continuous = [j for j, axis in enumerate(axes) if isinstance(axis, ContinuousAxis)]
    ties = min((_tied_pairs(points[:, j]) for j in continuous), default=0)
    if len(continuous) < 2 or not ties:
        return Split(fitting, held_out)
    order = np.concatenate([held_out, fitting])
    _, first, group, counts = np.unique(points[order], True, True, True, axis=0)
    if 2 * _tied_pairs(group) <= ties:  # rows agree by chance, as rounded ones do
        return Split(fitting, held_out)
    places = np.where(
        counts[group] > max(_ATOM * len(points), 8, 4 * np.median(counts)),
        np.arange(len(points)),
        first[group],
    )
    order = order[np.argsort(places, kind="stable")]
    return Split(order[len(held_out) :], order[: len(held_out)], 1 + _tied_pairs(places) / len(points))


def _tied_pairs(values: np.ndarray) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int(counts @ (counts - 1))
