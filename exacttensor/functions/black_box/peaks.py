"""Showing a cubature the peaks that a user or a formula knows of, which random nodes would miss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exacttensor.arithmetic import Array, Floating
from exacttensor.bases.interval import Interval
from exacttensor.checks import whole
from exacttensor.formulas.breakpoints import breakpoints
from exacttensor.formulas.pointwise import PointwiseFormula
from exacttensor.functions.black_box.grid import NodeGrid
from exacttensor.functions.black_box.panels import MAX_BREAKPOINTS, AdaptiveRule
from exacttensor.functions.points import read_points
from exacttensor.tensors.cross.calls import BlackBox
from exacttensor.tensors.cross.greedy import fibres


class Peaks(NamedTuple):
    """Where to cut each variable's domain, and the (n, d) float64 points at which the function may peak."""

    cuts: list[list[Any]]
    points: Array

    @classmethod
    def of(cls, function: BlackBox, points: Any, dimension: int, arithmetic: Floating) -> "Peaks":
        """Return those of a user's `points`, and of a formula.

        The k-th breakpoints of all variables make one point, as the k-th term of a sum of peaks has them.
        """
        given = np.zeros((0, dimension)) if points is None else points
        given = read_points(given, [Interval.of("line")] * dimension, arithmetic)[0]
        whole(len(given), "the number of points", 0, MAX_BREAKPOINTS)
        own = breakpoints(function) if isinstance(function, PointwiseFormula) else [[]] * dimension
        count = min(max(map(len, own)), MAX_BREAKPOINTS)
        columns = [np.resize([float(one.place) for one in found] or [0.0], count) for found in own]
        # A rule looks at the origin anyway, so only a kink or a pole there needs a cut.
        cuts = [[one.place for one in found if one.place or not one.is_smooth] for found in own]
        return cls(
            [[*column, *more] for column, more in zip(given.T, cuts, strict=True)],
            np.vstack([np.zeros(dimension), arithmetic.to_float(given), np.transpose(columns)]),
        )

    def resolved(self, rules: Sequence[AdaptiveRule], grid: NodeGrid) -> Array:
        """Refine the rules until they see each peak along its fibres, and return the peaks' multi-indices."""
        arithmetic, variables = grid.arithmetic, np.arange(len(rules))
        if not any(rule.cuts for rule in rules):
            return np.zeros((0, len(rules)), np.intp)
        nearest = [
            np.abs(arithmetic.to_float(rule.nodes) - column[:, None]).argmin(axis=1)
            for rule, column in zip(rules, self.points.T, strict=True)
        ]
        places = np.unique(np.transpose(nearest), axis=0)
        for place in places:
            is_coarse = True
            while is_coarse:
                with arithmetic.context():
                    grid.use([rule.nodes for rule in rules])
                lengths = [len(rule.nodes) for rule in rules]
                along = np.split(grid(fibres(place, variables, lengths)), np.cumsum(lengths)[:-1])
                with arithmetic.context():
                    is_coarse = bool(sum(map(AdaptiveRule.refine_roughly, rules, along)))
        return places
