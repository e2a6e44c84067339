"""The course of a regression: prior, start, adaptation on more and more rows, and a last fit on all."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exacttensor.learn.adaptation import Adapted, Search, adapt, clearly_lower, select
from exacttensor.learn.canonical import random_product
from exacttensor.learn.enrichment import Ladders, Worth, grown_sizes
from exacttensor.learn.history import History
from exacttensor.learn.loss import Score
from exacttensor.learn.polynomials import Column, Features
from exacttensor.learn.posterior import posterior_mean
from exacttensor.learn.prior import EVIDENCE_ROWS, Prior, evidence_prior, flat_prior
from exacttensor.learn.search_space import split_rows
from exacttensor.learn.squares import Rows, SquaredLoss
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.modes import with_rows
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_FIRST_ROWS = 10_000
"""Adaptation begins on about this many rows; more can only pay once these are exhausted."""
_GROWTH = 10
_FIRST_RANK = 4


@dataclass(frozen=True)
class Plan:
    """The checked settings of one regression. `tree` is None for the CP format."""

    tree: DimensionTree | None
    ladders: Ladders
    search: Search
    held_out: int
    """The number of validation rows; 0 selects by leave-one-out."""
    regularised: bool


def regress_on_best_scale(
    X: np.ndarray, y: np.ndarray, columns: Sequence[Column], plan: Plan, rng: np.random.Generator
) -> tuple[Adapted[Any], Sequence[Column]]:
    """Return the model and its columns: with the crowded ones evened out, if that is clearly better."""
    twin = deepcopy(rng)  # so that both fits hold out the same rows
    plain = regress(X, y, columns, plan, rng)
    evened = [
        column.evened(x) if len(ladder) > 1 else column
        for column, x, ladder in zip(columns, X.T, plan.ladders, strict=True)
    ]
    if plain.score.risk > plan.search.target and any(column.warp for column in evened):
        other = regress(X, y, evened, plan, twin)
        if clearly_lower(other.score, plain.score):
            return other, evened
    return plain, columns


def regress(
    X: np.ndarray, y: np.ndarray, columns: Sequence[Column], plan: Plan, rng: np.random.Generator
) -> Adapted[Any]:
    """Return the chosen model in the columns' polynomials, for targets of unit variance."""

    def rows(chosen: np.ndarray, ladders: Ladders) -> Rows:
        return Rows(Features(columns, X[chosen], [ladder[-1] for ladder in ladders]), y[chosen])

    fitted, held = (
        split_rows(len(y), plan.held_out, rng) if plan.held_out else (rng.permutation(len(y)), None)
    )
    validation = None if held is None else rows(held, plan.ladders)
    few = rows(fitted[:EVIDENCE_ROWS], plan.ladders)
    prior = evidence_prior(few.features, few.targets)
    start = _start(few, prior, plan, rng)
    if not plan.regularised:
        prior = flat_prior([ladder[-1] for ladder in plan.ladders])

    result: Any = None
    for count in _stages(len(fitted)):
        ladders, search = plan.ladders, plan.search
        if result is not None:
            ladders = _near(result.tensor.shape, ladders) if count > _GROWTH * _FIRST_ROWS * 2 else ladders
            search = replace(search, patience=min(search.patience, 2))
        loss = SquaredLoss(rows(fitted[:count], ladders), validation, prior)
        course = _adapt_products if plan.tree is None else adapt
        result = course(loss, start, ladders, rng, search, result and result.history)
        start = result.tensor
        del loss  # its features may be most of the memory
        if result.score.risk <= search.target:
            break
    prior.renew(result.score.risk, least=0)
    everything = rows(np.arange(len(y)), [[size] for size in result.tensor.shape])
    effort = 1 if result.score.risk <= plan.search.target else 3
    return replace(result, tensor=SquaredLoss(everything, None, prior).fit(result.tensor, effort))


def _stages(count: int) -> list[int]:
    stages = [count]
    while stages[0] > 2 * _FIRST_ROWS:
        stages.insert(0, max(stages[0] // _GROWTH, _FIRST_ROWS))
    return stages


def _near(sizes: Sequence[int], ladders: Ladders) -> Ladders:
    """Cut the ladders a little above the present sizes, since every function costs a column of n."""
    tops = grown_sizes(sizes, ladders, reach=2)
    return [[rung for rung in ladder if rung <= top] for ladder, top in zip(ladders, tops, strict=True)]


def _start(few: Rows, prior: Prior, plan: Plan, rng: np.random.Generator) -> Any:
    sizes = _likely_sizes(prior, plan.ladders, len(few.targets))
    if plan.tree is None:
        return random_product(sizes, rng, spread=0.1 / (1 + abs(prior.mean))) * (prior.mean or 1.0)
    features = [feature[:, :size] for feature, size in zip(few.features, sizes, strict=True)]
    widest = max(map(len, plan.tree.children))
    rank = min(_FIRST_RANK if widest <= 4 else 2, plan.search.max_rank or _FIRST_RANK)
    return posterior_mean(features, few.targets, prior, plan.tree, rank)


def _likely_sizes(prior: Prior, ladders: Ladders, rows: int) -> list[int]:
    """Return sizes up to 6 that hold the functions whose prior variance the rows can resolve."""
    seen = [np.count_nonzero(variances[:6] > 0.1 * prior.strength(rows)) for variances in prior.variances]
    return [min(max(int(size), ladder[0]), ladder[-1]) for size, ladder in zip(seen, ladders, strict=True)]


def _adapt_products(
    loss: SquaredLoss,
    start: CPTensor,
    ladders: Ladders,
    rng: np.random.Generator,
    search: Search,
    earlier: History | None,
) -> Adapted[CPTensor]:
    """Adapt a CP tensor: each step tries higher degrees, and adds a term unless they gain enough."""

    def resized(tensor: CPTensor, sizes: Sequence[int]) -> CPTensor:
        return CPTensor(with_rows(f, size) for size, f in zip(sizes, tensor.factors, strict=True))

    def advance(tensor: CPTensor, score: Score, idle: int) -> tuple[str, CPTensor]:
        larger = loss.fit(resized(tensor, grown_sizes(tensor.shape, ladders, reach=1 + idle)), effort=3)
        sizes = Worth.of(TreeTensor.from_cp(larger), ladders).sizes(2 * score.resolution)
        larger = resized(larger, sizes)
        if loss.score(larger).risk < score.risk / 2 or tensor.rank == search.max_rank:
            return "degrees", larger
        return "ranks", loss.fit(loss.enrich(larger, rng), effort=3)

    return select(lambda: loss.fit(start, effort=3), advance, loss.score, search, earlier)
