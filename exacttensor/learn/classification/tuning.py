"""Choosing the box, the degree and the regulariser of a multi-output model, by short runs on a sample.

Noise and dropout help where many features say the same thing, as pixels do. Where a few features decide,
they hurt, and a penalty that switches the others off helps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from exacttensor.learn.classification.labelled_rows import LabelledRows
from exacttensor.learn.classification.model import MultiOutputModel
from exacttensor.learn.classification.training import Training, train
from exacttensor.learn.growth.loss import clear_gain
from exacttensor.learn.inputs.sampling import split_rows

LEAST_ROWS = 100
MOST_ROWS = 8192
USUAL_STEPS = 1400
"""Of a whole run, and of a long pilot. A short one takes a quarter."""
STANDARD_ERRORS = 1.5


@dataclass(frozen=True)
class Choice:
    """Positions in the lists of boxes, degrees and regularisers, each of which begins with the usual one."""

    box: int = 0
    degree: int = 0
    regulariser: int = 0


def best_choice(
    run_of: Callable[[Choice], tuple[MultiOutputModel, Training]],
    counts: Sequence[int],
    rows: LabelledRows,
    rng: np.random.Generator,
) -> Choice:
    """Return the usual choice, unless another has a clearly lower Brier score on held-out rows.

    `run_of` gives a choice's starting model and settings, and `counts` the lengths of the three lists.
    """
    if max(counts) == 1 or len(rows) < LEAST_ROWS:
        return Choice()
    others, quarter = split_rows(len(rows), min(len(rows), MOST_ROWS) // 4, rng)
    fitted, held_out, seed = rows[others[: MOST_ROWS - len(quarter)]], rows[quarter], rng.integers(2**63)

    @cache
    def scores(choice: Choice, long: bool = False) -> np.ndarray:
        model, training = run_of(choice)
        steps = min(training.epochs * training.batches(len(rows)), USUAL_STEPS) // (1 if long else 4)
        brief = replace(training, epochs=max(steps // training.batches(len(fitted)), 1), verbose=False)
        pilot, _ = train(model, fitted, brief, np.random.default_rng(seed))
        return held_out.brier(np.exp(pilot.log_probabilities(held_out.X)))

    sharp = [k for k in range(counts[2]) if not run_of(Choice(regulariser=k))[1].noise]
    best = _search(scores, counts, sharp)
    guessing = held_out.brier(rows.shares())
    plain, usual = replace(best, regulariser=counts[2] - 1), replace(best, regulariser=0)
    if plain == usual:
        return best
    if best == plain:  # a short run has no time to overfit, so it flatters the lack of a regulariser
        return plain if clearly_lower(scores(plain, long=True), scores(usual, long=True)) else usual
    # An interaction of many features, such as a parity, shows only after a long plateau.
    stuck = not clearly_lower(scores(best), 0.9 * guessing)
    return plain if stuck and clearly_lower(scores(plain, long=True), 0.9 * guessing) else best


def _search(scores: Callable[[Choice], np.ndarray], counts: Sequence[int], sharp: list[int]) -> Choice:
    """Settle the regulariser, the box and the degree in turn. `sharp` lists the regularisers without noise."""

    def winner(best: Choice, *others: Choice) -> Choice:
        for other in others:
            if other != best and clearly_lower(scores(other), scores(best)):
                best = other
        return best

    boxes, degrees, regularisers = counts
    best = winner(*(Choice(regulariser=k) for k in range(regularisers)))
    best = winner(best, *(replace(best, box=k) for k in range(1, boxes)))
    for degree in range(1, degrees):
        higher = replace(best, degree=degree)
        if sharp and best.regulariser not in sharp:  # noise would blur the detail that the degree is for
            higher = replace(higher, regulariser=sharp[0])
        if winner(best, higher) != higher:
            break
        best = higher
    return best


def clearly_lower(scores: np.ndarray, others: np.ndarray) -> bool:
    """Say whether the mean of paired scores is lower by more than chance."""
    return clear_gain(others - scores, STANDARD_ERRORS)
