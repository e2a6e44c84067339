"""Choosing, in float64, what each ridge trades with the normal modes. No proof rests on this choice.

The quadratic part has a Gaussian ground state. A ridge takes a share of that Gaussian's own oscillator in its
variable y, and the quadratic is refitted until both give y the same mean and variance. What the bound then loses
is of second order in the anharmonicity, where a tangent quadratic loses the first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.hermite import Hermite
from exacttensor.certify.check.pieces import Ridge
from exacttensor.formulas.symbols import X

_STEPS = 12
_BOND_SIZE = 24
_BITS = 10  # rounded trades coincide along a uniform chain, and on other machines


class Trade(NamedTuple):
    """The ridge becomes −kinetic·d²/dy² + f(y) − curvature·y² − slope·y."""

    kinetic: float
    curvature: float
    slope: float


@dataclass(frozen=True, eq=False)
class Plan:
    """Each ridge's trade and, as a column, the direction of its derivative; and estimates of two levels."""

    trades: list[Trade]
    directions: Array
    ground: float
    excited: float


class Planner:
    """Plans for one problem. `bases` gives each ridge functions of y to work in."""

    def __init__(
        self,
        kinetic: Array,
        matrix: Array,
        vector: Array,
        constant: float,
        ridges: Sequence[Ridge],
        bases: Sequence[Basis],
    ) -> None:
        """The operator is −∇ᵀ·kinetic·∇ + xᵀ·matrix·x + vector·x + constant, plus the ridges."""
        self.kinetic, self.matrix, self.vector, self.constant = kinetic, matrix, vector, constant
        self.root, self.ridges = np.linalg.cholesky(kinetic), ridges
        self.inverse_root = np.linalg.inv(self.root)
        self.forms = np.zeros((len(kinetic), len(ridges)))
        for column, ridge in zip(self.forms.T, ridges, strict=True):
            column[list(ridge.variables)] = ridge.weights
        self._matrices, self._lowest = cache(_matrices), cache(self._ground_state)
        first = [self._matrices(sympy.S.Zero, basis.orthonormal())[2:, 0, 0] for basis in bases]
        squares, means = np.transpose(first)
        self.start = means, np.diag(squares - means**2)
        spreads = np.sqrt((squares - means**2) @ self.forms**2)
        self.bases = [
            bases[ridge.variables[0]].orthonormal()
            if len(ridge.variables) == 1
            else Hermite(_BOND_SIZE, sympy.Rational(_rounded(s, 64 * s)), sympy.Rational(_rounded(m, 64 * s)))
            for ridge, m, s in zip(ridges, means @ self.forms, spreads, strict=True)
        ]

    def plan(self, share: float) -> Plan:
        """Return a plan in which the ridges take at most this share of the kinetic energy in any direction."""
        forms, (centre, covariance) = self.forms, self.start
        curvatures, slopes = np.zeros((2, len(self.ridges)))
        trades: list[Trade] = []
        for _ in range(_STEPS):
            directions = covariance @ forms
            means, variances = centre @ forms, (forms * directions).sum(0)
            directions /= variances
            kinetics = share * self._most_kinetic(directions)
            springs = kinetics / (4 * variances**2)
            wanted = kinetics, curvatures - springs, slopes + 2 * means * curvatures, means, variances
            trades, earlier = list(map(_trade, *wanted)), trades
            found = map(self._lowest, (ridge.function for ridge in self.ridges), self.bases, trades)
            energies, means, variances = np.transpose(list(found))
            kinetics, curvatures, slopes = np.transpose(trades)
            if trades == earlier:
                break
            springs = kinetics / (4 * variances**2)
            curvatures, slopes = curvatures + springs, slopes - 2 * means * springs
            centre, covariance = self._gaussian(curvatures, slopes, centre, covariance)
        return self._assessed(trades, directions, float(energies.sum()))

    def _most_kinetic(self, directions: Array) -> Array:
        """Return weights μ for which Σ μ·w·wᵀ just fits below the kinetic matrix; overlapping ridges get less."""
        scaled = self.inverse_root @ directions
        lengths = np.linalg.norm(scaled, axis=0)
        units = scaled / lengths
        weights = 1 / ((units @ units.T @ units) * units).sum(0)
        return weights / lengths**2 / np.linalg.eigvalsh(units * weights @ units.T)[-1]

    def _ground_state(self, function: sympy.Expr, basis: Basis, trade: Trade) -> tuple[float, float, float]:
        """Return the energy of a traded ridge, and the mean and variance of y."""
        matrices = self._matrices(function, basis)
        weights = [trade.kinetic, 1, -trade.curvature, -trade.slope]
        values, vectors = np.linalg.eigh(np.tensordot(weights, matrices, 1))
        square, mean = matrices[2:] @ vectors[:, 0] @ vectors[:, 0]
        return values[0], mean, square - mean**2

    def _potential(self, curvatures: Array, slopes: Array) -> tuple[Array, Array]:
        return self.matrix + self.forms * curvatures @ self.forms.T, self.vector + self.forms @ slopes

    def _gaussian(self, curvatures: Array, slopes: Array, centre: Array, last: Array) -> tuple[Array, Array]:
        """Return the mean and covariance in the quadratic's ground state, no more than twice as wide as `last`."""
        matrix, vector = self._potential(curvatures, slopes)
        squares, modes = np.linalg.eigh(self.root.T @ matrix @ self.root)
        duals, modes = self.inverse_root.T @ modes, self.root @ modes
        squares = np.maximum(squares, (4 * (last @ duals * duals).sum(0)) ** -2.0)
        step = modes / squares @ (modes.T @ (matrix @ centre + vector / 2))
        return centre - step, modes / (2 * np.sqrt(squares)) @ modes.T

    def _assessed(self, trades: list[Trade], directions: Array, energy: float) -> Plan:
        kinetics, curvatures, slopes = np.transpose(trades)
        matrix, vector = self._potential(curvatures, slopes)
        factor = np.linalg.cholesky(self.kinetic - directions * kinetics @ directions.T)
        squares = np.linalg.eigvalsh(factor.T @ matrix @ factor)
        if not squares[0] > 0:
            return Plan(trades, directions, -math.inf, -math.inf)
        ground = (
            self.constant + energy + np.sqrt(squares).sum() - vector @ np.linalg.solve(matrix, vector) / 4
        )
        return Plan(trades, directions, ground, ground + 2 * math.sqrt(squares[0]))


def _matrices(function: sympy.Expr, basis: Basis) -> Array:
    parts = basis.stiffness(), basis.matrix(function), basis.matrix(X**2), basis.matrix(X)
    return np.stack([part.rounded(FLOAT64) for part in parts])


def _trade(kinetic: float, curvature: float, force: float, mean: float, variance: float) -> Trade:
    """Return the rounded trade whose quadratic has the slope `force` at `mean`."""
    spring, spread = kinetic / variance**2, math.sqrt(variance)
    curvature = _rounded(curvature, spring / 8)
    return Trade(
        _rounded(kinetic, kinetic), curvature, _rounded(force - 2 * curvature * mean, spring * spread / 8)
    )


def _rounded(value: float, scale: float) -> float:
    """Round to `_BITS` bits of a scale."""
    step = math.ldexp(1, math.frexp(1.3 * scale)[1] - _BITS)
    return float(np.rint(value / step) * step)
