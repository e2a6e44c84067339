"""Training a multi-output model by Adam on minibatches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from statistics import NormalDist

import numpy as np

from exacttensor.errors import DivergenceError
from exacttensor.learn.classification.calibration import best_factors, succession_smoothing
from exacttensor.learn.classification.labelled_rows import LabelledRows
from exacttensor.learn.classification.model import Disturbance, MultiOutputModel
from exacttensor.learn.inputs.sampling import FEW_ROWS
from exacttensor.optimize import Adam, minimise
from exacttensor.optimize.schedules import one_cycle
from exacttensor.progress import progress_bar

# One row with a large product must not fill Adam's second moments for the next thousand steps.
MAX_GRADIENT_NORM = 1.0

# Far below Adam's ε, yet it keeps the moments of a rarely active variable from turning subnormal and slow.
_TRICKLE = 1e-15
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((k + 0.5) / 256) for k in range(256)], np.float32)


@dataclass(frozen=True)
class Training:
    """The settings of one run; `LowRankClassifier` describes them."""

    epochs: int
    batch_size: int
    learning_rate: float
    noise: float
    dropout: float
    sparsity: float
    label_smoothing: float
    alpha: float
    verbose: bool

    def batches(self, rows: int) -> int:
        """Return the number of steps in an epoch."""
        return math.ceil(rows / self.batch_size)

    def disturbance(self, shape: tuple[int, ...], rng: np.random.Generator) -> Disturbance:
        """Return the noise and the dropout of one batch. Each takes one random byte an entry, for speed."""

        def draw() -> np.ndarray:
            size = math.prod(shape)
            return rng.bit_generator.random_raw(size // 8 + 1).view(np.uint8)[:size].reshape(shape[::-1])

        dropped = int(256 * self.dropout)
        return Disturbance(
            shifts=(2 * self.noise * _NORMAL_QUANTILES).take(draw()).T if self.noise else None,
            kept=dropped <= draw().T if dropped else None,
            boost=256 / (256 - dropped),  # u is linear in each factor, so its expected value stays
        )


def train(
    model: MultiOutputModel, data: LabelledRows, training: Training, rng: np.random.Generator
) -> tuple[MultiOutputModel, list[float]]:
    """Return the trained model and each epoch's mean loss. Only one batch of rows is copied at a time."""
    count = training.batches(len(data))
    steps = training.epochs * count
    compiled = model.worth_compiling(training.epochs * len(data), math.ceil(len(data) / count))
    classes, dtype = model.parameters[0].shape[1], model.parameters[0].dtype
    decays = [training.alpha / len(data) * scale**2 for scale in (1, model.gain)]
    shrinkage = training.sparsity * model.gain / math.sqrt(len(data))
    rng = np.random.default_rng(rng.integers(2**63))  # one whose raw words have 64 random bits

    def batches(smoothing: float) -> Iterator[tuple[np.ndarray, np.ndarray, Disturbance]]:
        while True:
            order = rng.permutation(len(data))
            for first in range(count):
                batch = data[order[first::count]]
                yield batch.X, batch.targets(smoothing, dtype), training.disturbance(batch.X.shape[::-1], rng)

    # Full smoothing would give a rare class more weight on the other classes' rows than on its own.
    rarest = data.shares().min()
    stream = batches(training.label_smoothing * max(float(classes * rarest), 0.1))

    def objective(parameters: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        rows, targets, disturbance = next(stream)
        current = replace(model, parameters=parameters)
        loss, gradients = current.loss_and_gradient(rows, targets, compiled, disturbance)
        norm = math.sqrt(sum(np.vdot(gradient, gradient) for gradient in gradients))
        if not math.isfinite(loss + norm):
            raise DivergenceError(f"training diverged; lower learning_rate from {training.learning_rate}")
        for gradient, parameter, decay in zip_longest(gradients, parameters, decays):
            if norm > MAX_GRADIENT_NORM:
                gradient *= MAX_GRADIENT_NORM / norm
            if decay:
                gradient += decay * parameter
            gradient += _TRICKLE
        if shrinkage:  # the norm is rounded off at zero, where it has no gradient
            lengths = np.sqrt(np.einsum("jki,jki->j", parameters[1], parameters[1]))[:, None, None]
            gradients[1] += parameters[1] * (shrinkage / (lengths + 1e-3))
        return loss, gradients

    adam = Adam(one_cycle(training.learning_rate, steps))
    with progress_bar("Training", steps, training.verbose) as advance, np.errstate(all="ignore"):
        minimum = minimise(
            objective, model.parameters, adam, steps, callback=lambda _, loss, __: advance(f"loss {loss:.3f}")
        )
        model = replace(model, parameters=minimum.parameters)
        if training.label_smoothing:
            pairs = [
                (model.logits(rows, compiled, disturbance), targets)
                for rows, targets, disturbance in islice(
                    batches(succession_smoothing(len(data))), 1 + FEW_ROWS // training.batch_size
                )
            ]
            logits, targets = map(np.concatenate, zip(*pairs, strict=True))
            model.parameters[0] *= best_factors(logits[None], targets).clip(1, 10)  # undoes the smoothing
    return model, np.reshape(minimum.history, (training.epochs, count)).mean(axis=1).tolist()
