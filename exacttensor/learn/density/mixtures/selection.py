"""Mixtures of more and more components in several coordinates, each judged on rows that it did not see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from exacttensor.learn.density.mixtures.em import Clusters, fit_gaussians
from exacttensor.learn.density.mixtures.gaussians import Coded, Coordinate, Gaussians, log_sum
from exacttensor.learn.density.mixtures.marginal_transform import fit_transforms
from exacttensor.learn.density.mixtures.ordinal import fit_ordinal
from exacttensor.learn.density.variables.axes import Axis, ContinuousAxis, DiscreteAxis
from exacttensor.learn.density.variables.choose_axis import TAILED_ROWS
from exacttensor.learn.growth.loss import NEGLIGIBLE, clear_gain

MAX_COMPONENTS = 256
_ROWS_PER_COMPONENT = 8
_TRANSFORMED_ENTRIES = 100_000
_NODES = 24
_THIN = 5
"""A variable's variance over what the others leave of it."""


@dataclass(frozen=True)
class Candidate:
    """A mixture as fitted without the first fold, and the log density of each fold's rows when held out.

    `grid` is the number of factors of an ordinal mixture, and of nodes in each.
    """

    model: Gaussians
    knots: int
    held_out: np.ndarray
    grid: tuple[int, int] | None = None

    @property
    def size(self) -> float:
        """About how many components' worth of numbers were fitted."""
        return self.grid[0] + 0.5 if self.grid else len(self.model.weights)


@dataclass(frozen=True)
class _Coordinates:
    """One kind of coordinates: for each fold, those fitted to the other rows, and both sets of rows in them."""

    name: str
    knots: int
    columns: list[tuple[Coordinate, ...]]
    seen: list[Coded]
    new: list[Coded]

    def _judged(self, models: Sequence[Gaussians], grid: tuple[int, int] | None = None) -> Candidate:
        logs = [
            log_sum(model.log_terms(rows))[0] + rows.log_slope
            for model, rows in zip(models, self.new, strict=True)
        ]
        return Candidate(models[0], self.knots, np.concatenate(logs), grid)

    def fitted(self, starts: Sequence[np.ndarray]) -> Candidate:
        return self._judged(list(map(partial(fit_gaussians, self.name), self.columns, self.seen, starts)))

    def clustered(self, counts: Sequence[int], whitened: bool) -> Iterator[Candidate]:
        """Yield a mixture of each count."""
        starts = [Clusters(rows, whitened) for rows in self.seen] if counts else []
        for count in counts:
            yield self.fitted([clusters.memberships(count) for clusters in starts])

    def ordinal(self, most_factors: int, most_components: int) -> Iterator[Candidate]:
        """Yield the ordinal mixtures of 1, 2, … factors."""
        for factors in range(1, min(most_factors + 1, int(most_components).bit_length())):
            grid = factors, min(int((most_components + 0.5) ** (1 / factors)), _NODES)
            fit = partial(fit_ordinal, f"ordinal {self.name}", grid)
            yield self._judged(list(map(fit, self.columns, self.seen)), grid)


def _while_paying(single: Candidate, larger: Iterator[Candidate]) -> Iterator[Candidate]:
    """Yield until two in a row have not paid."""
    best, idle = single.held_out, 0
    for found in larger:
        yield found
        best, idle = (found.held_out, 0) if _better(found.held_out, best) else (best, idle + 1)
        if idle == 2:
            return


def candidates(
    axes: Sequence[Axis], rows: np.ndarray, folds: np.ndarray, max_components: int
) -> list[Candidate]:
    """Return the mixtures in linear, skewed and finely transformed coordinates; `folds` has row numbers."""
    fitting = [np.delete(rows, fold, axis=0) for fold in folds]
    fine = int(np.clip(1.5 * len(rows) ** (1 / 3), 5, 24))
    kinds = {"Gaussian": 0, "skewed Gaussian": 3, "copula Gaussian": fine}
    if all(isinstance(axis, DiscreteAxis) for axis in axes):
        kinds = {"product": 0}
    elif len(rows) < TAILED_ROWS:
        kinds = {"Gaussian": 0}
    most = min(max_components, len(fitting[0]) // _ROWS_PER_COMPONENT)
    counts = [1]
    while counts[-1] < most:  # half as many again each time
        counts.append(min(max(3 * counts[-1] // 2, 2), most))
    found: list[Candidate] = []
    useful: list[tuple[_Coordinates, Candidate]] = []
    for name, knots in kinds.items():
        columns = [_columns(axes, own, knots) for own in fitting]
        seen, new = (list(map(Coded.of, columns, each)) for each in (fitting, list(rows[folds])))
        kind = _Coordinates(name, knots, columns, seen, new)
        found.append(single := kind.fitted([np.ones((1, len(own))) for own in fitting]))
        if not useful or _better(single.held_out, useful[-1][1].held_out):
            useful.append((kind, single))
    for kind, single in reversed(useful):
        found += _while_paying(single, kind.clustered(counts[1:], whitened=False))
    # Groups that differ in a thin direction show only in distances that take out the correlations.
    kind, single = useful[-1]
    covariance = single.model.covariances[0]
    if (covariance.diagonal() * np.linalg.inv(covariance).diagonal() > _THIN).any():
        found += _while_paying(single, kind.clustered(counts[1:], whitened=True))
    discrete = sum(isinstance(axis, DiscreteAxis) and len(axis.levels) > 1 for axis in axes)
    found += _while_paying(single, kind.ordinal(min(discrete, len(axes) - 1), max_components))
    return found


def refitted(kept: Sequence[Candidate], axes: Sequence[Axis], points: np.ndarray) -> Iterator[Gaussians]:
    """Yield each mixture as fitted to all `points`."""
    kinds = {knots: _columns(axes, points, knots) for knots in {one.knots for one in kept}}
    for one in kept:
        model, columns = one.model, kinds[one.knots]
        rows = Coded.of(columns, points)
        if one.grid:
            yield fit_ordinal(model.name, one.grid, columns, rows)
        else:
            shares = log_sum(model.log_terms(Coded.of(model.columns, points)))[1]
            yield fit_gaussians(model.name, columns, rows, shares)


def _columns(axes: Sequence[Axis], points: np.ndarray, knots: int) -> tuple[Coordinate, ...]:
    supports = {j: (axis.start, axis.end) for j, axis in enumerate(axes) if isinstance(axis, ContinuousAxis)}
    some = points[: max(_TRANSFORMED_ENTRIES // len(axes), 4000), list(supports)]
    transforms = iter(fit_transforms(np.ascontiguousarray(some.T), np.array([*supports.values()]), knots))
    return tuple(axis.levels if isinstance(axis, DiscreteAxis) else next(transforms) for axis in axes)


def _better(logs: np.ndarray, others: np.ndarray) -> bool:
    """Say whether held-out log densities are clearly above the others."""
    return clear_gain(logs - others, margin=NEGLIGIBLE)
