"""Lower bounds from sharing the kinetic energy between normal modes and operators in one variable.

Let V ≥ quadratic + Σ f(a·x). For any vectors w with a·w = 1 and any numbers μ > 0, β and γ,

    H ≥ Q + Σ [−μ·(w·∇)² + f(y) − β·y² − γ·y],  y = a·x,

where Q has the kinetic matrix K − Σ μ·w·wᵀ and the potential quadratic + Σ (β·y² + γ·y). On each line along w a
bracket is an operator in y alone, so it is at least that operator's lowest level e. Hence level n of H is at
least level n of Q, plus Σ e. Hypotheses: no variable has a free end, and both matrices of Q are positive definite.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.normal_modes import Quadratic, has_normal_modes, is_quadratic
from exacttensor.certify.check.separable import MAX_LINES, Separable
from exacttensor.certify.check.step_potential import Line
from exacttensor.certify.search.kinetic_shares import Plan, Planner, Trade
from exacttensor.certify.search.linear_forms import LINE, Ridge, find_bonds
from exacttensor.certify.search.one_variable import continuum_start, enclose_levels
from exacttensor.certify.search.young import replacements
from exacttensor.errors import DivergenceError
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem, Term

_SHARES = (0.4, 0.7, 0.15, 0.9)  # a large share loses less energy, a small one leaves Q a wider gap
_DIGITS = 6
_BALLS = Balls(20)


@dataclass(frozen=True, eq=False)
class Sharing:
    """A way to share the kinetic energy. `plan` estimates what `lower_bounds` will prove."""

    problem: Problem
    quadratic: Quadratic
    ridges: Sequence[Ridge]
    bases: Sequence[Basis]
    plan: Plan

    @staticmethod
    def of(problem: Problem, bases: Sequence[Basis], value: float) -> "Sharing | None":
        """Return the sharing that is likeliest to put level 1 above `value`, or None if none applies."""
        if not has_normal_modes(problem):
            return None
        terms, ridges = _ridge_form(problem, bases)
        if not 0 < len(ridges) <= 2 * MAX_LINES:
            return None
        try:
            with _BALLS.context(), np.errstate(all="ignore"):
                quadratic = Quadratic.of(terms, problem.dimension, _BALLS)
                planner = Planner(np.array(problem.kinetics, dtype=float), quadratic, ridges, bases)
                plan = _best_plan(planner, value)
        except (ValueError, ArithmeticError, DivergenceError):  # the fit has run away, or a matrix is refused
            return None
        return Sharing(problem, quadratic, ridges, planner.bases, plan) if plan.ground > -np.inf else None

    def lower_bounds(self, count: int) -> list[arb]:
        """Return lower bounds for the `count` lowest levels, or none."""
        with _BALLS.context():
            lines = Counter(map(_traded, self.ridges, self.bases, self.plan.trades))
            energy = arb(0)
            for (line, basis), times in lines.items():
                bounded = continuum_start(line)[0] > -np.inf
                if not (levels := enclose_levels(line, basis, 1, _DIGITS, 0).lower if bounded else ()):
                    return []
                energy += times * levels[0]
            kinetic, potential = self._remainder()
            modes = potential.modes(kinetic, _BALLS)
            return [(level + energy).lower() for level in modes.levels(count)] if modes else []

    def _remainder(self) -> tuple[Array, Quadratic]:
        """Return the kinetic matrix and the potential of Q."""
        matrix, vector = self.quadratic.matrix.copy(), self.quadratic.vector.copy()
        directions, shares = _BALLS.array(self.plan.directions), []
        for ridge, trade, direction in zip(self.ridges, self.plan.trades, directions.T, strict=True):
            places, form = list(ridge.variables), _BALLS.array(list(ridge.weights))
            matrix[np.ix_(places, places)] += np.outer(form, form) * trade.curvature
            vector[places] += form * trade.slope
            shares.append(trade.kinetic / (form @ direction[places]) ** 2)  # so a·w = 1 holds exactly
        kinetic = _BALLS.eye(len(vector)) * _BALLS.array(list(self.problem.kinetics))
        kinetic -= _BALLS.matmul(directions * np.array(shares), directions.T)
        return kinetic, Quadratic(matrix, vector, self.quadratic.constant)


def _ridge_form(problem: Problem, bases: Sequence[Basis]) -> tuple[list[Term], list[Ridge]]:
    """Return quadratic terms and ridges whose sum is at most the potential, on the problem's domain."""
    coupled = problem.coupled_terms
    bonds, pieces, others = find_bonds([term for term in coupled if not is_quadratic(term)])
    sites = next(replacements(problem, bases, Separable.part_of(problem).plus(pieces), others))
    quadratic, ridges = [Term(sites.constant, ()), *filter(is_quadratic, coupled)], []
    split = cache(lambda potential: potential.as_coefficients_dict(X))
    for j, line in enumerate(sites.lines):
        parts = split(line.operator.potential).items()
        terms = [Term(sympy.S(value), () if factor == 1 else ((j, factor),)) for factor, value in parts]
        if line.domain == LINE and all(map(is_quadratic, terms)):
            quadratic += terms
        else:
            ridges.append(Ridge((j,), (sympy.S.One,), line.operator.potential))
    return quadratic, ridges + bonds


def _best_plan(planner: Planner, value: float) -> Plan:
    """Return the first plan that leaves a fair gap, or else the widest gap, or else the highest ground level."""
    plans = []
    for share in _SHARES:
        plans.append(plan := planner.plan(share))
        if plan.excited - value > (plan.excited - plan.ground) / 8:
            break
    return max(plans, key=lambda plan: (max(plan.excited, value), plan.ground))


def _traded(ridge: Ridge, basis: Basis, trade: Trade) -> tuple[Line, Basis]:
    """Return a bracket as an operator in y. The basis lives on the whole range of y."""
    kinetic, curvature, slope = map(sympy.Rational, trade)
    operator = LocalOperator(kinetic, ridge.function - curvature * X**2 - slope * X)
    return Line(operator, basis.domain, "dirichlet"), basis
