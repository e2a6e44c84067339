"""Which mixtures join the tree, and with what weights: rows that a part was not fitted to decide."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exacttensor.learn.density.mixtures.blend import Blend
from exacttensor.learn.density.mixtures.gaussians import log_sum
from exacttensor.learn.density.mixtures.selection import candidates, refitted
from exacttensor.learn.density.tree.squared import SquaredDensity
from exacttensor.learn.density.variables.axes import Axis
from exacttensor.learn.density.variables.held_out import RowSplit
from exacttensor.learn.growth.history import FitStep, History
from exacttensor.learn.growth.loop import Adapted
from exacttensor.learn.growth.loss import NEGLIGIBLE
from exacttensor.learn.inputs.sampling import ENOUGH_HELD_OUT, FEW_ROWS, SURVEYED_ROWS
from exacttensor.tensors.tree_tensor import TreeTensor

_FINAL_ROWS = 200_000
_PRICE = 1.5
"""What a part must add to the log-likelihood of all held-out rows."""
_OUT_OF_REACH = 0.5
"""A tree whose risk stays this far above the mixtures' earns no weight."""


class Stack:
    """The mixtures that earn a weight.

    The tree's held-out rows are the first fold; few rows get more folds.
    """

    def __init__(self, axes: Sequence[Axis], points: np.ndarray, split: RowSplit, most: int) -> None:
        self.origin, self.count, self.copies = time.perf_counter(), len(points), split.copies
        self.size = size = min(len(split.held_out), SURVEYED_ROWS // 2)
        self.rows = points[np.append(split.held_out, split.fitting)[:_FINAL_ROWS]]
        folds = np.arange(min(-(-ENOUGH_HELD_OUT // size), len(points) // size) * size).reshape(-1, size)
        tried = candidates(axes, self.rows[: size + SURVEYED_ROWS], folds, most)
        found = sorted(tried, key=lambda one: (one.size, one.knots))
        logs = np.array([one.held_out for one in found])
        weights = sparse_weights(logs, self.copies)
        kept = np.flatnonzero(weights)
        self.kept = [found[index] for index in kept]
        self.logs, self.weights = logs[kept], weights[kept]
        self.mixed = log_sum(self.logs + np.log(self.weights)[:, None])[0]

    def outruns(self, steps: Sequence[FitStep]) -> bool:
        """Say whether a tree would stay far behind, even if it repeated its last three steps' gain thrice."""
        risks = np.minimum.accumulate([step.held_out for step in steps])
        hoped = risks[-1] - 3 * (risks[-4] - risks[-1]) if len(risks) > 3 else -np.inf
        return bool(hoped > _OUT_OF_REACH - self.mixed[: self.size].mean())

    def blended(self, tree: SquaredDensity, adapted: Adapted[TreeTensor]) -> tuple[Blend, History]:
        """Return the blend, and the history of the tree's search with a row for each part and for the whole."""
        history, size = adapted.history, self.size
        logs = -adapted.score.held_out[:size]
        share = sparse_weights(np.array([self.mixed[:size], logs]), self.copies)[1]
        if share and len(self.mixed) > size:
            # So few rows can favour the tree by luck. The other folds judge it too, by Akaike's correction.
            seen = tree.log_density(self.rows[size : len(self.mixed)])
            corrected = seen - tree.tensor.storage * self.copies / self.count
            share = sparse_weights(np.array([self.mixed, np.append(logs, corrected)]), self.copies)[1]
        share = max(share, 0.3 / self.count)  # the tree's broad background is what far points get
        mixtures = tuple(refitted(self.kept, tree.axes, self.rows)) if share < 1 else ()
        blend = Blend(tree, mixtures, np.append(share, (1 - share) * self.weights[: len(mixtures)]))

        training, held_out = (
            (-np.vstack([each, log_sum(each + np.log(blend.weights)[:, None])[0]]).mean(axis=1)).tolist()
            for each in (
                blend.log_parts(self.rows[-FEW_ROWS:]),
                np.vstack([logs, self.logs[: len(blend.mixtures), :size]]),
            )
        )
        seconds = time.perf_counter() - self.origin
        steps = [
            FitStep.of(f"tree of step {history.selected + 1}", seconds, tree.tensor, training[0], held_out[0])
        ]
        for part, *risks in zip((*blend.mixtures, None), training[1:], held_out[1:], strict=True):
            storage = part.storage if part else sum(step.storage for step in steps)
            steps.append(FitStep(str(part or "blend"), seconds, "", (), (), storage, *risks))
        return blend, replace(history, steps=(*history, *steps), selected=len(history) + len(steps) - 1)


def sparse_weights(logs: np.ndarray, copies: float) -> np.ndarray:
    """Return the likeliest weights of (parts, n) log densities; last first, parts that add little get 0."""
    ratios = log_sum(logs)[1]
    price = max(_PRICE * copies, NEGLIGIBLE * logs.shape[1])

    def fitted(weights: np.ndarray) -> tuple[np.ndarray, float]:
        for _ in range(40):
            weights = weights * (ratios @ (1 / (weights @ ratios))) / logs.shape[1]
        return weights, np.log(weights @ ratios).sum()

    present = np.ones(len(logs))
    weights, likelihood = fitted(present)
    for part in reversed(range(len(logs))):
        fewer = present * (np.arange(len(logs)) != part)
        if fewer.any() and (trial := fitted(fewer * (weights + 0.01)))[1] > likelihood - price:
            present, (weights, likelihood) = fewer, trial
    return weights / weights.sum()
