"""One small tanh network for each variable, all evaluated at once, with their analytic gradients.

`layers` alternates weights (d, width, inputs) and biases (d, width, 1). Signals have shape (d, width, n).
These are the hidden layers; the linear output layer belongs to the tensor model that uses them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Signal:
    """The values of one layer at n points and, if wanted, their derivatives in the variable."""

    values: np.ndarray
    slopes: np.ndarray | None = None


def random_layers(dimension: int, widths: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Return layers for `widths` = (inputs, hidden widths...), scaled for inputs in [−1, 1]."""
    layers = []
    for inputs, width in pairwise(widths):
        layers.append(rng.normal(0, inputs**-0.5, (dimension, width, inputs)))
        layers.append(rng.uniform(-1, 1, (dimension, width, 1)))
    return layers


def forward(layers: Sequence[np.ndarray], inputs: Signal) -> list[Signal]:
    """Return the inputs and the signal after each layer a ↦ tanh(W a + b)."""
    signals = [inputs]
    for weights, biases in zip(layers[::2], layers[1::2], strict=True):
        # A matrix product with inner size one does not reach BLAS.
        product = np.multiply if weights.shape[2] == 1 else np.matmul
        below = signals[-1]
        values = product(weights, below.values)
        values += biases
        np.tanh(values, out=values)
        slopes = None if below.slopes is None else (1 - values**2) * product(weights, below.slopes)
        signals.append(Signal(values, slopes))
    return signals


def backward(layers: Sequence[np.ndarray], signals: Sequence[Signal], adjoint: Signal) -> list[np.ndarray]:
    """Return the gradient in `layers` of a scalar whose gradient in the last signal is `adjoint`."""
    gradients: list[np.ndarray] = []
    for depth in reversed(range(len(signals) - 1)):
        below, above = signals[depth], signals[depth + 1]
        derivative = 1 - above.values**2
        values, slopes = derivative * adjoint.values, None
        if adjoint.slopes is not None:
            values -= 2 * above.values * above.slopes * adjoint.slopes  # tanh″ = −2 tanh · tanh′
            slopes = derivative * adjoint.slopes
        weights = values @ below.values.mT
        if slopes is not None and below.slopes is not None:
            weights += slopes @ below.slopes.mT
        gradients[:0] = weights, values @ np.ones((values.shape[2], 1), values.dtype)
        if depth:
            back = layers[2 * depth].mT
            adjoint = Signal(back @ values, None if slopes is None else back @ slopes)
    return gradients
