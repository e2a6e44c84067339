"""Which rows a density holds out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exacttensor.learn.density.variables.axes import Axis, ContinuousAxis
from exacttensor.learn.inputs.sampling import copy_groups
from exacttensor.learn.inputs.settings import split_rows

_MAX_HELD_OUT = 100_000


class Split(NamedTuple):
    """Shuffled row numbers, and how many rows hold the evidence of one independent row."""

    fitting: np.ndarray
    held_out: np.ndarray
    copies: float = 1.0


def held_out_split(points: np.ndarray, axes: Sequence[Axis], rng: np.random.Generator) -> Split:
    """Hold out a sixth of the rows. Copies of a row stay together."""
    fitting, held_out = split_rows(len(points), min(len(points) // 6, _MAX_HELD_OUT), rng)
    order = np.concatenate([held_out, fitting])
    groups = copy_groups(points[np.ix_(order, [isinstance(axis, ContinuousAxis) for axis in axes])])
    if groups is None:
        return Split(fitting, held_out)
    order = order[np.argsort(groups, kind="stable")]
    return Split(order[len(held_out) :], order[: len(held_out)], float(np.bincount(groups)[groups].mean()))
