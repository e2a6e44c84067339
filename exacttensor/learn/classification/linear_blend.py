"""Adding a logistic regression to a sum of products, each by as much as it earns on held-out rows.

Products learn a flat boundary with needless variance, and are too sure of themselves where they overfit. With
π the classes' shares, the pooled logits are ln π + α (u − ln π) + β · linear, and α, β ≥ 0 cure both.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from exacttensor.learn.classification.calibration import best_factors, succession_smoothing
from exacttensor.learn.classification.feature_box import FeatureBox
from exacttensor.learn.classification.labelled_rows import LabelledRows
from exacttensor.learn.classification.model import LinearPart, MultiOutputModel, log_softmax
from exacttensor.learn.classification.training import Training, train
from exacttensor.learn.growth.loss import MOST_ITERATIONS
from exacttensor.optimize import LBFGS, minimise

MOST_WORK = 2**25
"""Of rows × features × classes, counting at least 16 classes. Larger data is never copied whole."""

PENALTIES = 2 * 5.0 ** -np.arange(6)
"""Weights of ½‖slopes‖² against the summed loss, for features of deviation one. β stands in for larger ones."""

STIFFNESS = 12.0  # holds α and β near their start where a few dozen rows cannot settle them
_LEAST_DEVIATION = 0.01  # in coordinates, so that a feature that is almost always blank is not blown up


def is_moderate(rows: LabelledRows, features: int) -> bool:
    """Say whether the rows are few enough for `pooled`."""
    return len(rows) * features * max(len(rows.classes), 16) <= MOST_WORK


def pooled(
    model: MultiOutputModel,
    start: MultiOutputModel,
    training: Training,
    boxes: Sequence[FeatureBox],
    rows: LabelledRows,
    rng: np.random.Generator,
) -> MultiOutputModel:
    """Return `model`, which `training` made from `start`, pooled with a regression in the best of `boxes`."""
    folds, prior = rows.folds(rng), np.log(rows.shares())
    _, linear, offsets, lines = min((_regression(box, rows, folds) for box in boxes), key=lambda fit: fit[0])
    products = [train(start, rows[~fold], training, rng)[0].log_probabilities(rows.X[fold]) for fold in folds]
    # One row with a runaway product must not settle α alone.
    logits = np.stack([np.maximum(np.concatenate(products), -50) - prior, lines])
    held_out = rows[np.nonzero(folds)[1]]
    targets = held_out.targets()
    targets += succession_smoothing(len(rows)) * (
        targets.sum(axis=1, keepdims=True) * rows.shares() - targets
    )
    alpha, beta = best_factors(logits, targets, prior, STIFFNESS).tolist()
    return replace(
        model,
        parameters=[alpha * model.parameters[0], *model.parameters[1:]],
        linear=replace(linear, slopes=beta * linear.slopes),
        offsets=(1 - alpha) * prior + beta * offsets,
    )


def _regression(
    box: FeatureBox, rows: LabelledRows, folds: np.ndarray
) -> tuple[float, LinearPart, np.ndarray, np.ndarray]:
    """Fit what a ridge logistic regression adds to ln π. Return its held-out loss, itself, and its held-out values.

    The fits without each fold and the fit to all rows descend together, through the penalties, for as long as
    the held-out loss falls. Arrays have the axes (fit, class, row or feature).
    """
    points, prior = box.coordinates(rows.X, np.float64)[:, :-1], np.log(rows.shares())[:, None]
    means, deviations = points.mean(axis=1), np.maximum(points.std(axis=1), _LEAST_DEVIATION)
    features = np.vstack([(points - means[:, None]) / deviations[:, None], np.ones(len(rows))])
    targets = np.ascontiguousarray(rows.targets().T)
    seen = targets * np.vstack([~folds, np.ones(len(rows), bool)])[:, None]
    weights = seen.sum(axis=1, keepdims=True)

    def objective(penalty: float, parameters: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        (slopes,) = parameters
        logarithms = log_softmax(slopes @ features + prior, axis=1)
        gradient = (np.exp(np.maximum(logarithms, -40)) * weights - seen) @ features.T + penalty * slopes
        return penalty * np.vdot(slopes, slopes) / 2 - np.vdot(logarithms, seen), [gradient]

    least, best = math.inf, np.zeros((len(seen), len(prior), len(features)))
    for penalty in PENALTIES:
        (slopes,) = minimise(partial(objective, penalty), [best], LBFGS(6, 1e-5), MOST_ITERATIONS).parameters
        loss = -np.vdot(log_softmax(slopes @ features + prior, axis=1), targets - seen)
        if loss >= least:
            break
        least, best = loss, slopes
    slopes = best[-1, :, :-1] / deviations
    held_out = (best[:-1] @ features).mT[folds]
    return least, LinearPart(box, slopes.T), best[-1, :, -1] - slopes @ means, held_out
