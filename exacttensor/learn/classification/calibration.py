"""Fitting the factors on a few sets of logits, so that their sum gives calibrated probabilities."""

import numpy as np

from exacttensor.learn.classification.model import log_softmax
from exacttensor.learn.growth.loss import MOST_ITERATIONS
from exacttensor.optimize import LBFGS, minimise


def succession_smoothing(count: int) -> float:
    """Return the smoothing for `count` rows, by the rule of succession: separable rows prove no certainty."""
    return 2 / (count + 2)


def best_factors(
    logits: np.ndarray, targets: np.ndarray, base: np.ndarray | float = 0.0, stiffness: float = 0.0
) -> np.ndarray:
    """Return the m factors c ≥ 0 for which base + Σ c · logits has the least softmax loss on `targets`.

    `logits` has shape (m, n, classes). The summed loss gains ½ stiffness ‖c − 1/m‖².
    """
    logits, weights, even = logits.astype(float), targets.sum(axis=1, keepdims=True), 1 / len(logits)

    def objective(parameters: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        factors = parameters[0] ** 2
        logarithms = log_softmax(base + np.tensordot(factors, logits, 1))
        gradient = np.tensordot(logits, np.exp(logarithms) * weights - targets) + stiffness * (factors - even)
        loss = stiffness * np.sum((factors - even) ** 2) / 2 - np.vdot(logarithms, targets)
        return loss, [2 * parameters[0] * gradient]

    # No step of unit length from this start lands on zero, where the gradient in the roots vanishes.
    start = np.full(len(logits), 1.5)
    return minimise(objective, [start], LBFGS(tolerance=1e-9), MOST_ITERATIONS).parameters[0] ** 2
