"""The schedule of a regression: prior, start, adaptation on more and more rows, and a last fit on all.

The prior is that of greatest evidence or, on scarce rows, an average. The first model is its posterior mean.
"""

import math
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from exacttensor.learn.growth.history import FitStep, History
from exacttensor.learn.growth.loop import Adapted, SearchRules, adapt, select
from exacttensor.learn.growth.loss import Score
from exacttensor.learn.growth.ranks import AllowedSizes, Importance, grown_sizes
from exacttensor.learn.inputs.categories import Categories
from exacttensor.learn.inputs.features import Column
from exacttensor.learn.inputs.sampling import SURVEYED_ROWS, growing_samples
from exacttensor.learn.regression.cp_problems import random_product
from exacttensor.learn.regression.least_squares import NEARLY_EXACT, Rows, SquaredLoss, residuals
from exacttensor.learn.regression.posterior import posterior_mean
from exacttensor.learn.regression.prior import EVIDENCE_ROWS, Prior, evidence_prior, flat_prior
from exacttensor.learn.regression.prior_sampling import CHAIN_ROWS, averaged_prior
from exacttensor.tensors.cores.modes import with_rows
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_MEAN_RANK = 4
"""The highest rank to which the posterior mean is compressed."""
_AVERAGED_ROWS, _ROWS_PER_VARIABLE = (60, 1000), 8
"""The prior is averaged up to 8 rows a variable, but always up to the first count and never past the second."""

Columns: TypeAlias = Sequence[Column | Categories]


@dataclass(frozen=True)
class FitSettings:
    """The checked settings of one regression. `tree` is None for the CP format."""

    tree: DimensionTree | None
    search: SearchRules
    held_out: float
    """The share of validation rows; 0 selects by leave-one-out."""
    regularised: bool
    undeclared: Sequence[bool]
    """For each column, whether nothing was said of it, so that it may prove to hold codes."""


class Schedule:
    """The ways from rows to a model. `rows(numbers, sizes)` gives their features and targets."""

    def __init__(
        self,
        rows: Callable[[np.ndarray, Sequence[int]], Rows],
        fitted: np.ndarray,
        held: np.ndarray | None,
        columns: Columns,
        plan: FitSettings,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.fitted, self.held, self.plan, self.rng = rows, fitted, held, plan, rng
        self.allowed_sizes = [column.sizes for column in columns]
        self.detail = [column.detail for column in columns]
        self.largest_starts = [column.largest_start for column in columns]
        self.sizes = [allowed[-1] for allowed in self.allowed_sizes]

    def run(self) -> Adapted[Any]:
        """Return the chosen model, and set `prior` to the one under which it was fitted."""
        scarce = len(self.fitted) <= np.clip(_ROWS_PER_VARIABLE * len(self.sizes), *_AVERAGED_ROWS)
        if scarce and self.held is None and self.plan.regularised:
            return self._averaged()
        few = self.rows(self.fitted[:EVIDENCE_ROWS], self.sizes)
        prior = evidence_prior(few.features, self.detail, few.targets)
        start = self._start(few, prior)
        return self._search(start, prior if self.plan.regularised else flat_prior(self.sizes))

    def _averaged(self) -> Adapted[Any]:
        """Return the mean under the averaged prior, unless a search finds something better."""
        began, count, rows = time.perf_counter(), len(self.fitted), self.rows(self.fitted, self.sizes)
        prior, errors = averaged_prior(rows.features, self.detail, rows.targets, self.rng)
        risk, steps = float(np.mean(errors**2)), tuple[FitStep, ...]()
        # With under two rows a variable, a search is slow, and can only pay where there is little noise.
        if self.plan.tree is None or count > min(2 * len(self.sizes), CHAIN_ROWS) or risk < NEARLY_EXACT:
            if count > CHAIN_ROWS:  # such a search has over 25 variables, so each idle step is dear
                self.plan = replace(self.plan, search=_impatient(self.plan.search))
            found = self._search(self._start(rows, prior), deepcopy(prior))
            corrected, steps = _corrected_for_search(found.score), found.history.steps
            if corrected.risk < risk or self.plan.tree is None:
                return replace(found, score=corrected)
        share = 0.1 / math.sqrt(len(self.sizes))  # many variables can matter together, and none alone
        sizes = _likely_sizes(prior, self.allowed_sizes, count, share**2, [None] * len(self.sizes))
        tensor = self._mean(rows, prior, sizes, share)
        squares = residuals(tensor, rows) ** 2  # the larger, if a limit on the ranks has cut the mean
        training = float(squares.mean())
        score = Score(training, squares if training > risk else errors**2, prior.noise / count)
        step = FitStep.of("average", time.perf_counter() - began, tensor, training, score.risk)
        self.prior = prior
        return Adapted(tensor, score, History((*steps, step), len(steps)))

    def _start(self, rows: Rows, prior: Prior) -> Any:
        sizes = _likely_sizes(prior, self.allowed_sizes, len(rows.targets), 0.1, self.largest_starts)
        if self.plan.tree is None:
            return random_product(sizes, self.rng, spread=0.1 / (1 + abs(prior.mean))) * (prior.mean or 1.0)
        return self._mean(rows, prior, sizes, 1.0)

    def _mean(self, rows: Rows, prior: Prior, sizes: Sequence[int], share: float) -> TreeTensor:
        tree = self.plan.tree
        assert tree is not None
        features = [feature[:, :size] for feature, size in zip(rows.features, sizes, strict=True)]
        rank = min(
            _MEAN_RANK if max(map(len, tree.children)) <= 4 else 2, self.plan.search.max_rank or _MEAN_RANK
        )
        return posterior_mean(features, rows.targets, prior, tree, rank, share)

    def _search(self, start: Any, prior: Prior) -> Adapted[Any]:
        """Adapt on more and more rows, and fit the chosen model to all."""
        validation = None if self.held is None else self.rows(self.held, self.sizes)
        schedule = _adapt_products if self.plan.tree is None else adapt
        result: Any = None
        for count in growing_samples(len(self.fitted)):
            allowed_sizes: AllowedSizes = self.allowed_sizes
            search = self.plan.search
            if result is not None:
                search = _impatient(search)
                if count > 10 * SURVEYED_ROWS:
                    allowed_sizes = _near(start.shape, allowed_sizes)
            sizes = [allowed[-1] for allowed in allowed_sizes]
            loss = SquaredLoss(self.rows(self.fitted[:count], sizes), validation, prior)
            result = schedule(loss, start, allowed_sizes, self.rng, search, result and result.history)
            start = result.tensor
            del loss  # its features may be most of the memory
            if result.score.risk <= search.target:
                break
        prior.renew(result.score.risk, least=0)
        self.prior = prior
        numbers = self.fitted if self.held is None else np.union1d(self.fitted, self.held)
        everything = self.rows(numbers, start.shape)
        return replace(result, tensor=SquaredLoss(everything, None, prior).fit(start))


def _impatient(search: SearchRules) -> SearchRules:
    return replace(search, patience=min(search.patience, 2))


def _corrected_for_search(score: Score) -> Score:
    """Raise the leave-one-out errors of a model that was itself chosen on very few rows.

    A fit that spends a share s of the rows' freedom has a training error 1 − s times the left-out one. The
    choice of ranks, degrees and tree was measured to hide about the same factor again.
    """
    return replace(score, held_out=score.held_out * np.clip(score.risk / (score.training + 1e-300), 1, 1e3))


def _near(sizes: Sequence[int], allowed_sizes: AllowedSizes) -> AllowedSizes:
    """Cut the allowed sizes a little above the present sizes, since every function costs a column of n."""
    tops = grown_sizes(sizes, allowed_sizes, reach=2)
    return [
        [step for step in allowed if step <= top] for allowed, top in zip(allowed_sizes, tops, strict=True)
    ]


def _likely_sizes(
    prior: Prior, allowed_sizes: AllowedSizes, rows: int, share: float, limits: Sequence[int | None]
) -> list[int]:
    """Return sizes that hold the functions whose prior variance is a `share` of what the rows can resolve."""
    seen = [
        np.count_nonzero(variances[:most] > share * prior.strength(rows))
        for variances, most in zip(prior.variances, limits, strict=True)
    ]
    return [
        min(max(int(size), allowed[0]), allowed[-1])
        for size, allowed in zip(seen, allowed_sizes, strict=True)
    ]


def _adapt_products(
    loss: SquaredLoss,
    start: CPTensor,
    allowed_sizes: AllowedSizes,
    rng: np.random.Generator,
    search: SearchRules,
    earlier: History | None,
) -> Adapted[CPTensor]:
    """Adapt a CP tensor: each step tries higher degrees, and adds a term unless they gain enough."""

    def resized(tensor: CPTensor, sizes: Sequence[int]) -> CPTensor:
        return CPTensor(with_rows(f, size) for size, f in zip(sizes, tensor.factors, strict=True))

    def advance(tensor: CPTensor, score: Score, idle: int) -> tuple[str, CPTensor]:
        larger = loss.fit(resized(tensor, search.next_sizes(tensor.shape, allowed_sizes, idle)), effort=3)
        sizes = Importance.of(TreeTensor.from_cp(larger), allowed_sizes).sizes(2 * score.resolution)
        larger = resized(larger, sizes)
        if loss.score(larger).risk < score.risk / 2 or tensor.rank == search.max_rank:
            return "degrees", larger
        return "ranks", loss.fit(loss.enrich(larger, rng), effort=3)

    return select(lambda: loss.fit(start, effort=3), advance, loss.score, search, earlier)
