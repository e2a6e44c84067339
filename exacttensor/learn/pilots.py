"""Choosing how to regularise a multi-output model, by short runs on a sample.

Noise and dropout help where many features say the same thing, as pixels do. Where a few features decide,
they hurt, and a penalty that switches the others off helps.
"""

import math
from dataclasses import replace

import numpy as np

from exacttensor.learn.minibatch import Training, train
from exacttensor.learn.multi_output import MultiOutputModel
from exacttensor.learn.search_space import split_rows

LEAST_ROWS = 100
MOST_ROWS = 8192
MOST_STEPS = 350
STANDARD_ERRORS = 1.5


def best_training(
    model: MultiOutputModel,
    X: np.ndarray,
    labels: np.ndarray,
    candidates: list[Training],
    rng: np.random.Generator,
) -> Training:
    """Return the first candidate, unless a later one has a clearly lower Brier score on held-out rows."""
    if len(candidates) == 1 or len(X) < LEAST_ROWS:
        return candidates[0]
    fitted, held_out = split_rows(len(X), min(len(X), MOST_ROWS) // 4, rng)
    fitted, seed = fitted[: MOST_ROWS - len(held_out)], rng.integers(2**63)

    def scores(training: Training) -> np.ndarray:
        steps = min(training.epochs * training.batches(len(X)) // 4, MOST_STEPS)
        short = replace(training, epochs=max(steps // training.batches(len(fitted)), 1), verbose=False)
        pilot, _ = train(model, X[fitted], labels[fitted], short, np.random.default_rng(seed))
        misses = np.exp(pilot.log_probabilities(X[held_out]))
        misses[np.arange(len(held_out)), labels[held_out]] -= 1
        return (misses**2).sum(axis=1)

    best, best_scores = candidates[0], scores(candidates[0])
    for candidate in candidates[1:]:
        gains = best_scores - (found := scores(candidate))
        if gains.mean() > STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)):
            best, best_scores = candidate, found
    return best
