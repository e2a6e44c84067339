"""Taking a cross interpolant to a tolerance, which is confirmed at points that played no part in it."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating, chosen
from exacttensor.checks import positive
from exacttensor.errors import InputError, LimitError, ToleranceWarning
from exacttensor.tensors.cross.calls import Calls, OutOfCalls
from exacttensor.tensors.cross.greedy import NOISE, GreedyCross

MAX_DIMENSION = 1000
MAX_DIGITS = 250
"""Pivots are chosen by their sizes in float64."""
MAX_RANK = 1000
FIRST_THRESHOLD = 1e-3
PATIENCE = 3
"""Rounds in a row that may neither halve the error nor raise a rank."""
STALLED = "more pivots did not help; the function may be not smooth, have a rare event, or be noisy"


class Check(NamedTuple):
    """An estimated relative error, and the few multi-indices (n, d) that it blames most.

    `obstacle` says why more pivots cannot help.
    """

    error: float
    suspects: Array
    obstacle: str = ""
    is_coarse: bool = False
    """Whether the grid is to blame, and will be refined."""


@dataclass(frozen=True, repr=False)
class BlackBoxResult:
    """What every result from a black box has. `reason` says why a tolerance was missed."""

    error: float
    calls: int
    converged: bool
    reason: str

    def _outcome(self) -> str:
        outcome = "converged" if self.converged else f"not converged: {self.reason}"
        return f"estimated error {self.error:.2g}, {self.calls:,} calls, {outcome}"

    def warn(self, tol: float, stack_level: int = 3) -> None:
        """Warn the caller of a public function if it has not converged."""
        if not self.converged:
            message = f"tol={tol:g} is not confirmed, the estimated error is {self.error:.2g}: {self.reason}"
            warnings.warn(message, ToleranceWarning, stack_level)


def read_precision(tol: Any, arithmetic: Any, digits: int | None) -> tuple[float, Floating]:
    """Return the tolerance, by default six digits short of the precision, and the working arithmetic."""
    working = chosen(arithmetic, digits)
    if not isinstance(working, Floating) or working.is_complex:
        raise InputError(f"cross approximation works in real floating point, not in {working}")
    if (working.digits or 0) > MAX_DIGITS:
        raise LimitError(f"cross approximation has at most {MAX_DIGITS} digits, not {working.digits}")
    default = 1e-10 if working is FLOAT64 else 10.0 ** -max((working.digits or 0) - 6, 2)
    return default if tol is None else positive(tol, "tol", below=1), working


def root_mean_square(values: Array) -> float:
    """Return it raised by three standard errors, since a few points may hold most of it."""
    total = np.hypot.reduce(values)
    return float(
        total and total * np.sqrt(1 / len(values) + 3 * np.std((values / total) ** 2) / np.sqrt(len(values)))
    )


def converge(
    cross: GreedyCross,
    calls: Calls,
    tol: float,
    check: Callable[[], Check],
    reserve: int,
    resolve: Callable[[], bool] = lambda: False,
) -> tuple[float, str]:
    """Add pivots until `check` confirms `tol`. Return the error, and the reason if that is above it.

    Each round lowers the threshold for a pivot, and shows the edges the worst points of the last check. Those
    spread the pivots over the whole tensor; pivots near the first one would extrapolate, and magnify rounding.
    `resolve` refines the grid if need be, and says whether it did. `reserve` calls are left for the last check.
    """
    step = float(cross.arithmetic.epsilon) ** 0.25  # four rounds reach any precision
    threshold = max(tol / 3, min(FIRST_THRESHOLD, cross.threshold * step))
    lowest, most, idle = math.inf, 0, 0
    found: Check | None = None
    while True:
        shortage = ""
        calls.reserved = reserve
        try:
            if found is not None and not found.is_coarse:
                cross.include(found.suspects)
            cross.grow(threshold)
            while resolve():
                cross.grow(threshold)
        except LimitError as error:
            shortage = str(error)
        calls.reserved = 0
        try:
            found = check()
        except OutOfCalls as error:
            return math.inf, str(error)
        if found.error <= tol:
            return found.error, ""
        has_grown = cross.total_rank > most and found.error > NOISE * float(cross.arithmetic.epsilon)
        idle = 0 if found.error < lowest / 2 or has_grown else idle + (not found.is_coarse)
        lowest, most = min(lowest, found.error), max(most, cross.total_rank)
        if calls.rounded_to_float and tol < NOISE * FLOAT64.epsilon:
            return (
                found.error,
                "the function returned values with the digits of float64; compute with numpy, not math or mpmath",
            )
        if cross.rank >= cross.max_rank and cross.error > threshold:
            shortage = shortage or f"max_rank={cross.max_rank} is too low"
        if shortage or found.obstacle or idle >= PATIENCE:
            too_fine = tol < 1e3 * float(cross.arithmetic.epsilon)
            return found.error, shortage or found.obstacle or (
                "the tolerance needs more digits" if too_fine else STALLED
            )
        if not found.is_coarse:
            threshold = max(threshold * np.clip(tol / found.error / 3, step, 0.2), tol / 1000)
