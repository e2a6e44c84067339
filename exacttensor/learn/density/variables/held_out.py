"""Which rows a density holds out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exacttensor.learn.density.variables.axes import Axis, ContinuousAxis
from exacttensor.learn.inputs.sampling import copy_groups, split_rows


class RowSplit(NamedTuple):
    """Shuffled row numbers, and how many rows hold the evidence of one independent row."""

    fitting: np.ndarray
    held_out: np.ndarray
    copies: float = 1.0


def held_out_split(points: np.ndarray, axes: Sequence[Axis], rng: np.random.Generator) -> RowSplit:
    """Hold out a sixth of the rows. Copies of a row stay together."""
    fitting, held_out = split_rows(len(points), len(points) // 6, rng)
    order = np.concatenate([held_out, fitting])
    groups = copy_groups(points[order][:, [isinstance(axis, ContinuousAxis) for axis in axes]])
    if groups is None:
        return RowSplit(fitting, held_out)
    order = order[np.argsort(groups, kind="stable")]
    return RowSplit(order[len(held_out) :], order[: len(held_out)], float(np.bincount(groups)[groups].mean()))
