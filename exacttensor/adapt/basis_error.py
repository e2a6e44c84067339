"""An estimate of the error of a nested basis, from the energy that its last functions hold."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exacttensor.arithmetic import Array

SAFETY = 4.0


class Tail(NamedTuple):
    """The estimated error, and the factor by which each further function lowers it."""

    error: float
    decay: float

    def size_for(self, target: float, size: int, stride: int) -> int:
        """Return the size at which the error should be `target`, at most about twice `size`."""
        if self.error <= target:
            return size
        more = (math.log(target) - math.log(self.error)) / math.log(self.decay)
        return size + math.ceil(min(max(1.1 * more, stride, size / 8), max(size, stride)))


class Calibration:
    """The factor by which the tails fell short of what the last growth of the bases really gained.

    A tail knows one variable's energy. At a corner of the potential, fine detail in several comes together.
    """

    def __init__(self) -> None:
        self.factor = 1.0
        self.before: tuple[Any, float, float] | None = None

    def expect(self, total: Any, basis_error: float, error: float) -> None:
        """Note the sum of the levels before a growth, with the errors that `applied` led to."""
        is_telling = 0 < error < 2 * basis_error
        self.before = (total, basis_error / self.factor, error - basis_error) if is_telling else None

    def applied(self, tails: Sequence[Tail], total: Any) -> list[Tail]:
        """Return the tails with the factor, given the present sum of the levels."""
        if self.before is not None:
            earlier, estimate, other = self.before
            gain = float(earlier - total) - other - 1e-14 * abs(float(total))
            fall = max(estimate - sum(tail.error for tail in tails), estimate / 10)
            if gain > 0:  # below rounding, the last factor stands
                self.factor = min(2 * gain / fall, 100.0) if gain > fall else 1.0
        return [Tail(self.factor * tail.error, tail.decay) for tail in tails]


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
