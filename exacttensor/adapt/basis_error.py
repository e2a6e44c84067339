"""An estimate of the error of a nested basis, from the energy that its last functions hold."""

import math
from typing import NamedTuple

import numpy as np

from exacttensor.arithmetic import Array

SAFETY = 4.0


class Tail(NamedTuple):
    """The estimated error, and the factor by which each further function lowers it."""

    error: float
    decay: float

    def may_be_noise(self, noise: float) -> bool:
        """Whether it is as flat and as small as the tail that unsettled or truncated states have in any basis."""
        return self.error <= noise and self.decay >= 0.2

    def size_for(self, target: float, size: int, stride: int) -> int:
        """Return the size at which the error should be `target`, at most about twice `size`."""
        if self.error <= target:
            return size
        more = (math.log(target) - math.log(self.error)) / math.log(self.decay)
        return size + math.ceil(min(max(1.1 * more, stride, size / 8), max(size, stride)))


def estimate_tail(amplitudes: Array, levels: Array, frame: Array, spacing: float, stride: int) -> Tail:
    """Estimate the basis error of states whose reduced density is amplitudes · amplitudesᵀ."""
    return estimate_tails(amplitudes[None], levels, frame, spacing, stride)[0]


def estimate_tails(amplitudes: Array, levels: Array, frame: Array, spacing: float, stride: int) -> list[Tail]:
    """Estimate the basis error for each (size, n) matrix of amplitudes in a stack.

    `levels` and `frame` diagonalise the variable's mean-field operator h. Forcing the coefficients c_T in a
    set T to vanish costs the energy c_Tᵀ (G_TT)⁻¹ c_T, where G = (h − h₀ + spacing)⁻¹. The costs of the last
    two runs of functions are continued as a geometric series, at half their rate of decay. A complete basis
    has the stride 0, and no error.
    """
    if not stride:
        return [Tail(0.0, 0.5)] * len(amplitudes)
    size = len(levels)
    run = min(stride * max(1, round(size / (8 * stride))), size // 2)
    if not run:
        return [Tail(spacing, 0.5)] * len(amplitudes)
    # With too small a shift, the cheapest way to clear the tail would be to cancel the whole state.
    spacing = max(spacing, levels[:3][-1] - levels[0])
    root = frame[: -2 * run - 1 : -1] / np.sqrt(levels - levels[0] + spacing)
    # The inverse of a triangle is taken apart from the product, so that large rows never swamp tiny ones.
    inverse = np.tril(np.linalg.inv(np.linalg.qr(root.T, mode="r")).T)
    costs = ((inverse @ amplitudes[:, : -2 * run - 1 : -1]) ** 2).reshape(len(amplitudes), 2, -1).sum(axis=2)
    ratios = [
        (last, min(max(last / before, 1e-12), 0.8) if before else 0.8) for last, before in costs.tolist()
    ]
    return [
        Tail(SAFETY * last * math.sqrt(ratio) / (1 - ratio), ratio ** (1 / run)) for last, ratio in ratios
    ]
