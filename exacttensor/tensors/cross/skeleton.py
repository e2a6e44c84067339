"""The entries that a cross interpolation holds at each node of a tree, and the multi-indices that select them.

An edge splits the variables in two. Each of its ends lists some multi-indices of the variables on the other side,
and each node holds the entries at all combinations of the lists on its legs. A multi-index has d entries, with
zeros for the variables that it leaves out, so that adding joins two.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exacttensor.arithmetic import Array


@dataclass(eq=False)
class Leg:
    """The indices along one axis of a node: all those of a `variable`, or else the multi-indices in `points`."""

    log_weights: Array = field(default_factory=lambda: np.zeros(0))
    variable: int | None = None
    points: Array = field(default_factory=lambda: np.zeros((0, 0), np.intp))
    pivots: tuple[int, ...] = ()
    cosines: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """Of the angles between the functions that interpolate at the pivots."""

    def __len__(self) -> int:
        return len(self.log_weights)

    def place(self, point: Array, log_weight: float) -> int:
        """Return the position of a multi-index in the list, to which it is added if it is new."""
        points = self.points.reshape(len(self), len(point))
        known = (points == point).all(axis=1)
        if known.any():
            return int(known.argmax())
        self.points = np.concatenate([points, point[None]])
        self.log_weights = np.append(self.log_weights, log_weight)
        return len(points)


class Lines(NamedTuple):
    """The rows that a node offers one of its edges, with their entries (n, rank) in the edge's pivot columns."""

    points: Array
    log_weights: Array
    values: Array

    def find(self, point: Array) -> int:
        """Return the place of a multi-index among the rows, or 0 if it is none of them."""
        return int((self.points == point).all(axis=1).argmax())


@dataclass(eq=False)
class Node:
    """`values` has an axis for each leg, and lags behind legs that have grown."""

    legs: list[Leg]
    values: Array
    dimension: int

    def _joined(self, legs: Sequence[Leg], positions: Sequence[Array]) -> Array:
        joined = np.zeros((len(positions[0]), self.dimension), np.intp)
        for leg, chosen in zip(legs, positions, strict=True):
            if leg.variable is None:
                joined += leg.points[chosen]
            else:
                joined[:, leg.variable] = chosen
        return joined

    def lines(self, axis: int) -> Lines:
        """Return all combinations of the legs but one."""
        others = [other for other in range(len(self.legs)) if other != axis]
        legs, shape = [self.legs[other] for other in others], [self.values.shape[other] for other in others]
        positions = np.unravel_index(np.arange(math.prod(shape)), shape)
        values = self.values.take(self.legs[axis].pivots, axis).transpose(*others, axis)
        return Lines(
            self._joined(legs, positions),
            np.add.reduce([leg.log_weights[at] for leg, at in zip(legs, positions, strict=True)]),
            values.reshape(len(positions[0]), -1),
        )

    def at_pivots(self) -> Array:
        """Return the entries at the pivots of every leg, and at all indices of a variable."""
        values = self.values
        for axis, leg in enumerate(self.legs):
            values = values if leg.variable is not None else values.take(leg.pivots, axis)
        return values

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.legs))

    def _is_new(self) -> Array:
        is_new = np.ones(self.shape, bool)
        is_new[tuple(map(slice, self.values.shape))] = False
        return is_new

    def missing(self) -> Array:
        """Return the multi-indices whose entries the node lacks."""
        return self._joined(self.legs, self._is_new().nonzero())

    def complete(self, fresh: Array) -> None:
        """Take the entries at `missing()`."""
        values = np.empty(self.shape, self.values.dtype)
        values[tuple(map(slice, self.values.shape))], values[self._is_new()] = self.values, fresh
        self.values = values

    def keep_pivots(self, axis: int, order: Sequence[int]) -> None:
        """Reorder the pivots of a leg. Those left out leave its list, and their entries the node."""
        leg = self.legs[axis]
        pivots = [leg.pivots[place] for place in order]
        self._keep(
            axis, [place for place in range(len(leg)) if place in pivots or place not in leg.pivots], pivots
        )

    def keep_spares(self, axis: int, count: int) -> None:
        """Drop all but the first few multi-indices of a leg that are no pivots."""
        leg = self.legs[axis]
        spares = [place for place in range(len(leg)) if place not in leg.pivots]
        self._keep(axis, sorted([*leg.pivots, *spares[:count]]), leg.pivots)

    def _keep(self, axis: int, kept: list[int], pivots: Sequence[int]) -> None:
        leg = self.legs[axis]
        leg.points, leg.log_weights, leg.pivots = (
            leg.points[kept],
            leg.log_weights[kept],
            tuple(map(kept.index, pivots)),
        )
        self.values = self.values.take([place for place in kept if place < self.values.shape[axis]], axis)
