"""Adapting ranks, degrees and the tree to samples, for any loss.

After Grelier, Nouy and Chevreuil, "Learning with tree-based tensor formats". A step grows every rank and
basis, fits, keeps the additions whose higher-order singular values are largest for their parameters, looks
for a tree that holds the result more cheaply, and fits again. Held-out losses choose among the steps.
"""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

import numpy as np

from exacttensor.learn.growth.history import FitStep, History
from exacttensor.learn.growth.loss import SampleLoss, Score, clear_gain
from exacttensor.learn.growth.ranks import AllowedSizes, Importance, grown_sizes, resized
from exacttensor.progress import progress_bar
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree_tensor import TreeTensor

Model = TypeVar("Model", TreeTensor, CPTensor)
_risk = attrgetter("risk")
_SUSPECT = 1e4
"""An inner channel whose square is below this many times the held-out risk must prove itself."""
_LARGE = 1000
_ROUNDING = 2e-15


@dataclass(frozen=True)
class SearchRules:
    """When to stop, and what may change."""

    max_steps: int = 60
    patience: int = 4
    """Stop after this many steps in a row without a lower held-out risk."""
    max_rank: int | None = None
    max_storage: float = np.inf
    """Stop once a model is larger than this."""
    adapt_tree: bool = True
    target: float = -np.inf
    """Stop once the held-out risk is this low."""
    share: float = 0.1
    """An addition is kept if it has this share of the best one's importance, and more than noise would give it."""
    sparse: Collection[int] = ()
    """Variables in which one late function may matter alone, such as a harmonic. An idle step tries them all."""
    futile: Callable[[list[FitStep]], bool] = lambda _: False
    """Stop once this says so of the steps taken."""
    progress: bool = False

    def next_sizes(self, sizes: Sequence[int], allowed_sizes: AllowedSizes, idle: int) -> list[int]:
        """Return the sizes of the bases to try after `idle` steps in vain."""
        grown = grown_sizes(sizes, allowed_sizes, 1 + idle)
        return [allowed_sizes[j][-1] if idle and j in self.sparse else size for j, size in enumerate(grown)]


@dataclass(frozen=True)
class Adapted(Generic[Model]):
    """The chosen model, and all that were tried."""

    tensor: Model
    score: Score
    history: History


def adapt(
    loss: SampleLoss,
    start: TreeTensor,
    allowed_sizes: AllowedSizes,
    rng: np.random.Generator,
    search: SearchRules,
    earlier: History | None = None,
) -> Adapted[TreeTensor]:
    """Return the least model whose held-out risk equals the lowest found, beginning with `start`.

    To go on with more samples, pass the last result's tensor as `start` and its history as `earlier`.
    """

    return select(
        lambda: loss.fit(start), _Growth(loss, allowed_sizes, rng, search), loss.score, search, earlier
    )


class _Growth:
    """One step of the adaptation of a tree tensor."""

    def __init__(
        self, loss: SampleLoss, allowed_sizes: AllowedSizes, rng: np.random.Generator, search: SearchRules
    ) -> None:
        self.loss, self.allowed_sizes, self.rng, self.search = loss, allowed_sizes, rng, search
        self.resolution = 0.0

    def __call__(self, tensor: TreeTensor, score: Score, idle: int) -> tuple[str, TreeTensor]:
        """Return the next model. A whole level of wavelets can overfit at once, so it is also tried without."""
        grown = self.search.next_sizes(tensor.shape, self.allowed_sizes, idle)
        fine = [size + 1 in allowed for size, allowed in zip(tensor.shape, self.allowed_sizes, strict=True)]
        cautious = np.where(fine, grown, tensor.shape).tolist()
        step = self._step(tensor, score, grown)
        if cautious == grown or clearly_lower(bold := self.loss.score(step[1]), score):
            return step
        other = self._step(tensor, score, cautious)
        return step if clearly_lower(bold, self.loss.score(other[1])) else other

    def _step(self, tensor: TreeTensor, score: Score, sizes: list[int]) -> tuple[str, TreeTensor]:
        loss, search = self.loss, self.search
        larger = loss.enrich(resized(tensor, sizes), self.rng)
        if tensor.storage > _LARGE and 10 * score.resolution < self.resolution:
            # While the error falls fast, the leaves try alone first: spare inner channels slow a fit most.
            inner = {node: tensor.ranks[node] for node, below in enumerate(tensor.tree.children) if below}
            larger = larger.truncate(0, inner)
        self.resolution = score.resolution
        larger = loss.fit(larger)

        importance = Importance.of(larger, self.allowed_sizes)
        gain, share, floor = importance.best_addition(tensor), search.share, 0.0
        if score.overfit or score.risk < 1e8 * search.target:
            # Channels below the error may be artefacts of a few rows, and sweeps do not shake those off.
            share, floor = share / 10, loss.score(larger).overfit / 5
        threshold = max(min(gain, max(share * gain, 2 * score.resolution)), (_ROUNDING * larger.norm()) ** 2)
        moved = importance.on_cheaper_tree(threshold, self.rng) if search.adapt_tree else importance
        result = loss.fit(moved.pruned(threshold, search.max_rank, floor))
        if result.storage > _LARGE:
            result = self._without_spare_channels(result)
        return "ranks" if moved is importance else "tree", result

    def _without_spare_channels(self, tensor: TreeTensor) -> TreeTensor:
        """Drop the faintest inner channel and fit again, for as long as held-out rows do not miss it.

        A spare channel can hold a spike in a corner that has no row. That is nearly free, so fits keep it.
        """
        score = self.loss.score(tensor)
        while score.overfit:
            squares = Importance.of(tensor, self.allowed_sizes).squares
            inner = [node for node, own in enumerate(squares) if tensor.tree.children[node] and len(own) > 1]
            node = min(inner, key=lambda node: squares[node][-1], default=None)
            if node is None or squares[node][-1] > _SUSPECT * score.risk:
                break
            leaner = self.loss.fit(tensor.truncate(0, {node: len(squares[node]) - 1}))
            judged = self.loss.score(leaner)
            if clearly_lower(score, judged):
                break
            tensor, score = leaner, judged
        return tensor


def select(
    first: Callable[[], Model],
    advance: Callable[[Model, Score, int], tuple[str, Model]],
    judge: Callable[[Model], Score],
    search: SearchRules,
    earlier: History | None = None,
) -> Adapted[Model]:
    """Run a sequence of models until it stops paying, and return the least of the best.

    `advance(model, score, idle)` returns an action's name and the next model; `idle` steps have been in vain.
    """
    steps = list(earlier or ())
    origin = time.perf_counter() - (steps[-1].seconds if steps else 0)
    tried: list[tuple[int, Model, Score]] = []
    action, model, idle = "more rows" if steps else "start", first(), 0
    with progress_bar("Adapting", search.max_steps + 1, search.progress) as tick:
        while True:
            score = judge(model)
            lowest = min((other for _, _, other in tried), key=_risk, default=None)
            idle = 0 if lowest is None or clearly_lower(score, lowest, score.resolution) else idle + 1
            tried.append((len(steps), model, score))
            steps.append(FitStep.of(action, time.perf_counter() - origin, model, score.training, score.risk))
            tick(f"storage {model.storage}, held-out risk {score.risk:.3g}")
            exhausted = (
                len(tried) > search.max_steps or model.storage > search.max_storage or search.futile(steps)
            )
            if exhausted or idle >= search.patience or score.risk <= search.target:
                break
            action, model = advance(model, score, idle)
    lowest = min((score for _, _, score in tried), key=_risk)
    equals = [entry for entry in tried if not clearly_lower(lowest, entry[2])]
    index, model, score = min(equals, key=lambda entry: (entry[1].storage, entry[2].risk))
    return Adapted(model, score, History(tuple(steps), index))


def clearly_lower(score: Score, other: Score, margin: float = 0.0) -> bool:
    """Say whether one held-out risk is below another by `margin`, beyond the scatter of their rows."""
    return clear_gain(other.held_out - score.held_out, margin=margin)
