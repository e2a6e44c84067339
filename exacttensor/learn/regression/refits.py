"""Regressions on a sample, repeated with other columns where the first one's errors suggest them."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exacttensor.learn.growth.loop import Adapted, clearly_lower
from exacttensor.learn.growth.ranks import Importance
from exacttensor.learn.inputs.categories import Categories, as_codes
from exacttensor.learn.inputs.features import Column, Features
from exacttensor.learn.inputs.sampling import split_rows
from exacttensor.learn.regression.least_squares import Rows, alternate, residuals
from exacttensor.learn.regression.prior import Prior
from exacttensor.learn.regression.rows import Sample
from exacttensor.learn.regression.schedule import Columns, FitSettings, Schedule
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree_tensor import TreeTensor

_CURVED = 0.01


@dataclass(frozen=True)
class Fit:
    """A model in the features of its columns. It is for y over `scale`, which has unit variance."""

    adapted: Adapted[Any]
    columns: Columns
    scale: float
    size: float
    """The root mean square of y over `scale`."""
    errors: np.ndarray
    """y less its prediction, for every row; by leave-one-out, where that chose the model."""
    scatter: float
    """The part of the mean square error, over `scale` squared, that averaging replicates hid from the score."""
    prior: Prior
    held_out_rows: np.ndarray
    """Flags for the rows that judged the model."""
    held_out_errors: np.ndarray
    """Like `errors`, but for those rows as they were before the last fit saw them."""

    def values(self, X: np.ndarray) -> np.ndarray:
        """Return the model at rows inside its domain, in the units of y."""
        tensor = self.adapted.tensor
        features = Features(self.columns, X, np.ones(len(X)), tensor.shape)
        return -residuals(tensor, Rows(features, np.zeros(len(X)))) * self.scale

    def refitted(self, sample: Sample, share: float) -> "Fit":
        """Return the model after two sweeps on other targets and weights, with a `share` of the penalty."""
        tensor, roots = self.adapted.tensor, sample.roots / np.sqrt(np.mean(sample.roots**2))
        rows = Rows(Features(self.columns, sample.X, roots, tensor.shape), sample.y / self.scale * roots)
        prior = replace(deepcopy(self.prior), noise=share * self.prior.noise)
        return replace(self, adapted=replace(self.adapted, tensor=alternate(tensor, rows, prior, 2, 0)[0]))

    @property
    def unexplained(self) -> float:
        """The held-out error of one row, over `scale`."""
        return math.sqrt(self.adapted.score.risk + self.scatter)

    @property
    def tree_tensor(self) -> TreeTensor:
        tensor = self.adapted.tensor
        return TreeTensor.from_cp(tensor) if isinstance(tensor, CPTensor) else tensor

    def reaches(self) -> list[np.ndarray]:
        """Return how far each variable's trend may go on below and above its domain, in lengths of it.

        A curve says little of what lies beyond it. A straight line is followed much further.
        """
        tensor = self.tree_tensor
        degrees = Importance.of(tensor, [range(1, size + 1) for size in tensor.shape]).functions
        reaches = []
        for column, squares in zip(self.columns, degrees, strict=True):
            if isinstance(column, Categories):
                reaches.append(np.zeros(2))
                continue
            straight = column.warp is None and squares[2:].sum() <= _CURVED * squares[1:2].sum()
            reaches.append(np.where(column.closed, 0, 10 if straight else 0.25))
        return reaches


def regress_on_best_columns(
    sample: Sample, columns: Columns, plan: FitSettings, rng: np.random.Generator
) -> Fit:
    """Return the fit, with crowded columns evened out and codes as categories if that is clearly better."""

    def evened(fit: Fit, j: int) -> Column | Categories:
        column = fit.columns[j]
        return column.evened(sample.X[:, j]) if isinstance(column, Column) else column

    def coded(fit: Fit, j: int) -> Column | Categories:
        found = plan.undeclared[j] and as_codes(sample.X[:, j], fit.errors * sample.kept / fit.scale)
        return found or fit.columns[j]

    best = regress(sample, columns, plan, deepcopy(rng))  # copies, so that all fits hold out the same rows
    for revised in (evened, coded):
        if best.adapted.score.risk <= plan.search.target * best.size**2:
            break
        others = [revised(best, j) for j in range(len(columns))]
        if any(new is not old for new, old in zip(others, best.columns, strict=True)):
            other = regress(sample, others, plan, deepcopy(rng))
            best = other if clearly_lower(other.adapted.score, best.adapted.score) else best
    return best


def regress(given: Sample, columns: Columns, plan: FitSettings, rng: np.random.Generator) -> Fit:
    """Return the chosen model in these columns. The plan's target is relative to the mean square of y."""
    sample, places = given.merged()
    kept = np.flatnonzero(sample.kept)
    roots = sample.roots / np.sqrt(np.mean(sample.roots[kept] ** 2))
    scale = _deviation(sample.y[kept], roots[kept] ** 2)
    targets = sample.y / scale * roots
    size = float(np.sqrt(np.mean(targets[kept] ** 2))) or 1.0
    plan = replace(plan, search=replace(plan.search, target=plan.search.target * size**2))

    def rows(chosen: np.ndarray, sizes: Sequence[int]) -> Rows:
        return Rows(Features(columns, sample.X[chosen], roots[chosen], sizes), targets[chosen])

    if plan.held_out:
        count = math.ceil(plan.held_out * len(kept))
        fitted, held = (kept[part] for part in split_rows(len(kept), count, rng))
    else:
        fitted, held = rng.permutation(kept), None
    schedule = Schedule(rows, fitted, held, columns, plan, rng)
    adapted = schedule.run()
    errors = residuals(adapted.tensor, rows(np.arange(len(targets)), adapted.tensor.shape))
    judges, unseen = fitted if held is None else held, errors.copy()
    unseen[judges] = np.copysign(np.sqrt(adapted.score.held_out), errors[judges])
    within = (given.y - sample.y[places]) / scale
    # A row's variance is the scatter's sum of squares over its degrees of freedom. The score holds 1/m of it.
    scatter = np.average(within[given.kept] ** 2, weights=given.roots[given.kept] ** 2)
    errors, unseen = (((one / roots)[places] + within) * scale for one in (errors, unseen))
    errors = unseen if held is None else errors
    return Fit(
        adapted, columns, scale, size, errors, float(scatter), schedule.prior, np.isin(places, judges), unseen
    )


def _deviation(y: np.ndarray, weights: np.ndarray) -> float:
    """Return the standard deviation, or for a constant its size; no square leaves the range of float64."""
    largest = float(np.abs(y).max()) or 1.0
    centred = y / largest - y[0] / largest
    centred -= np.mean(weights * centred)
    return largest * (math.sqrt(np.mean(weights * centred**2)) or 1.0)
