"""Coordinates for a descent: along one variable's own levels, scaled so that all have like curvature."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating, lapack
from exacttensor.arithmetic.interface import once_each
from exacttensor.bases.basis import Basis
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.optimize import LBFGS, Adam, GradientDescent, Optimiser
from exacttensor.optimize.schedules import one_cycle

LEADING = 256
"""The basis functions that are first tried for the levels, where the matrices are banded."""

_SHORTFALL = 1e-6
"""In gaps: how far the leading functions' ground level may lie above that of the whole basis."""


@dataclass(frozen=True, eq=False)
class ScaledCoordinates:
    """A change of coordinates that is `modes` on the leading basis functions, and `scales` on the others.

    So a banded matrix keeps its band outside the leading block. `gap` is the spacing of the lowest levels.
    """

    modes: Array
    scales: Array
    gap: float

    @classmethod
    def of(cls, local: LocalOperator, basis: Basis) -> "ScaledCoordinates":
        """Return the coordinates whose modes span enough functions to hold the ground state."""
        gram, energy = basis.gram().rounded(FLOAT64), local.matrix(basis).rounded(FLOAT64)
        count = basis.size if np.triu(energy, LEADING).any() else LEADING
        while True:
            whitening = np.linalg.inv(np.linalg.cholesky(gram[:count, :count])).T
            levels, vectors = np.linalg.eigh(whitening.T @ energy[:count, :count] @ whitening)
            gap = level_spacing(levels)
            excitation = (energy - levels[0] * gram) / gap
            if count >= basis.size or lapack.cholesky(excitation + _SHORTFALL * gram) is not None:
                break
            count *= 2
        modes = whitening @ vectors / np.sqrt(np.maximum(1, (levels - levels[0]) / gap))
        # By Gershgorin's theorem, these row sums keep the curvature of the other functions at most one.
        sums = (np.abs(excitation[count:, count:]) + np.abs(gram[count:, count:])).sum(axis=1)
        # Adam jitters in every coordinate, so they fade: together they then cost no more than the modes.
        return cls(modes, count / np.arange(count, basis.size) / np.sqrt(sums), gap)

    def matrix(self, arithmetic: Floating) -> Array:
        """Return the matrix that takes coordinates to coefficients."""
        count = len(self.modes)
        matrix = arithmetic.zeros((count + len(self.scales),) * 2)
        matrix[:count, :count] = arithmetic.array(self.modes)
        np.fill_diagonal(matrix[count:, count:], arithmetic.array(self.scales))
        return matrix

    def transformed(self, matrices: Array, arithmetic: Floating) -> Array:
        """Return Fᵀ M F for a stack of symmetric matrices, without multiplying by the zeros of F.

        In float64, what is within the rounding error of that product is zero, so the variable's own operator and
        its Gram matrix come out diagonal, and cost next to nothing in a step.
        """
        count, modes, scales = len(self.modes), arithmetic.array(self.modes), arithmetic.array(self.scales)
        sizes = np.abs(matrices).max(axis=(-2, -1), keepdims=True) if arithmetic is FLOAT64 else None
        with arithmetic.context():
            for _ in range(2):
                leading = arithmetic.matmul(matrices[..., :count], modes)
                matrices = np.concatenate([leading, arithmetic.settle(matrices[..., count:] * scales)], -1).mT
        if sizes is not None:
            lengths = np.concatenate([np.linalg.norm(self.modes, axis=0), self.scales])
            noise = 4 * count**0.5 * arithmetic.epsilon * sizes * np.outer(lengths, lengths)
            matrices = np.where((np.abs(matrices) > noise) | np.eye(len(lengths), dtype=bool), matrices, 0)
        return np.ascontiguousarray(matrices)


def in_scaled_coordinates(
    problem: Problem, bases: Sequence[Basis], matrices: Sequence[Array], arithmetic: Floating
) -> tuple[list[Array], list[Array], list[float]]:
    """Return each variable's stack of `matrices` in its scaled coordinates, their `matrix`, and its gap."""
    frames: list[Any] = list(
        map(cache(ScaledCoordinates.of), map(problem.one_dimensional, range(len(bases))), bases)
    )
    stacks = once_each(lambda frame, stack: frame.transformed(stack, arithmetic), frames, matrices)
    return stacks, once_each(lambda frame: frame.matrix(arithmetic), frames), [frame.gap for frame in frames]


def level_spacing(levels: Array) -> float:
    """Return a positive gap typical of ascending levels: half way to the third, as the first two may coincide."""
    return float((levels[:3][-1] - levels[0]) / 2) or float(abs(levels[0])) or 1.0


def descent_optimiser(
    method: str,
    steps: int,
    learning_rate: float | None,
    gaps: Sequence[float],
    resumes: bool,
    slope: float,
    step: float,
) -> Optimiser:
    """Return the optimiser of a method, for `ScaledCoordinates`.

    `slope` is the size of a small gradient, and `step` a stable step of gradient descent.
    """
    if method == "lbfgs":
        return LBFGS()
    if method == "gd":
        return GradientDescent(learning_rate or step)
    # A step of η in every coordinate changes the product of d factors by about η √d.
    rate = learning_rate or (0.003 if resumes else 0.03) / math.sqrt(len(gaps))
    return Adam(one_cycle(rate, steps), epsilon=1e-8 * slope)
