"""A witness that shares the kinetic energy between normal modes and operators in one variable.

Let V ≥ quadratic + Σ f(a·x). Each f becomes a `Ridge` with some kinetic energy and some of the quadratic, and what
is left has normal modes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import sympy

from exacttensor.bases.basis import Basis
from exacttensor.certify.check.continuum import limits_at_infinity
from exacttensor.certify.check.hamiltonian import Form, Hamiltonian, summands
from exacttensor.certify.check.normal_modes import MAX_DIMENSION, NormalModes, is_quadratic, quadratic
from exacttensor.certify.check.pieces import BALLS, LINE, Ridge
from exacttensor.certify.check.splitting import Splitting, remainder
from exacttensor.certify.check.witness import FAILURES, Best, Witness
from exacttensor.certify.search.families import distinct, find_witnesses
from exacttensor.certify.search.kinetic_shares import Plan, Planner, Trade
from exacttensor.certify.search.linear_forms import find_bonds
from exacttensor.certify.search.one_variable import GAP_DIGITS
from exacttensor.certify.search.young import Pieces, replacements
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Term

_SHARES = (0.4, 0.7)  # of the kinetic energy: a small one leaves the modes a wider gap
_NEARLY_ALL = 0.99  # which leaves no gap, and loses the least energy
_MOST_RIDGES = 1000


@dataclass(frozen=True, eq=False)
class Sharing:
    """A way to share the kinetic energy, once `pieces` are taken away. `plan` estimates what it will prove."""

    operator: Hamiltonian
    pieces: Pieces
    ridges: Sequence[Ridge]
    bases: Sequence[Basis]
    plan: Plan

    @staticmethod
    def of(operator: Hamiltonian, bases: Sequence[Basis], value: float | None = None) -> "Sharing | None":
        """Return a sharing that seems to put level 1 above `value`, or else the best one for level 0; or None."""
        if not operator.extends_by_zero or len(operator) > MAX_DIMENSION:
            return None
        try:
            pieces, terms, ridges = _ridge_form(operator, bases)
            if not 0 < len(ridges) <= _MOST_RIDGES:
                return None
            with BALLS.context(), np.errstate(all="ignore"):
                kinetic = operator.kinetic_matrix(BALLS).astype(float)
                matrix, vector, constant = quadratic(terms, len(operator), BALLS)
                planner = Planner(
                    kinetic, matrix.astype(float), vector.astype(float), float(constant), ridges, bases
                )
                plan = _best_plan(planner, value)
        except (ValueError, ArithmeticError, *FAILURES):  # the fit has run away, or a matrix is refused
            return None
        return Sharing(operator, pieces, ridges, planner.bases, plan) if plan.ground > -np.inf else None

    def witness(self) -> Witness[Hamiltonian]:
        traded, ridges = cache(_traded), []
        for ridge, trade, direction in zip(
            self.ridges, self.plan.trades, self.plan.directions.T, strict=True
        ):
            share, function = traded(ridge.function, trade)
            ridges.append(
                replace(ridge, function=function, share=share, direction=np.ascontiguousarray(direction))
            )
        lines = [ridge.line_operator(self.operator) for ridge in ridges]
        if any(limits_at_infinity(line)[0] == -np.inf for line in lines):
            return Best()
        found = find_witnesses(distinct(lines, self.bases), 1, GAP_DIGITS, 0)
        bounded = (replace(ridge, witness=found[line]) for ridge, line in zip(ridges, lines, strict=True))
        return Splitting(self.pieces, Splitting(tuple(bounded), NormalModes()))


def _ridge_form(operator: Hamiltonian, bases: Sequence[Basis]) -> tuple[Pieces, list[Term], list[Ridge]]:
    """Return pieces, and quadratic terms and ridges whose sum is at most the potential that the pieces leave."""
    bonds, others = find_bonds([term for term in operator.terms if not is_quadratic(term)])
    forms = [Form(bond.terms(operator)) for bond in bonds]
    pieces = next(replacements(operator.minus(forms), bases, others))
    sites = remainder(operator, pieces).minus(forms).keeping(is_quadratic)
    terms, ridges = [Term(sites.constant, ()), *sites.terms], []
    for j, part in enumerate(sites.parts):
        own = summands(part.potential, j)
        if part.domain == LINE and all(map(is_quadratic, own)):
            terms += own
        else:
            ridges.append(Ridge((j,), (sympy.S.One,), part.potential))
    return pieces, terms, ridges + bonds


def _best_plan(planner: Planner, value: float | None) -> Plan:
    """Return the first plan that leaves a fair gap, or else the widest gap, or else the highest ground level."""
    plans = []
    if value is not None:
        for plan in map(planner.plan, _SHARES):
            if plan.excited - value > (plan.excited - plan.ground) / 8:
                return plan
            plans.append(plan)
        if (widest := max(plans, key=lambda plan: plan.excited)).excited > value:
            return widest
    return max([*plans, planner.plan(_NEARLY_ALL)], key=lambda plan: plan.ground)


def _traded(function: sympy.Expr, trade: Trade) -> tuple[sympy.Expr, sympy.Expr]:
    """Return a ridge's share of the kinetic energy, and its function less what the modes take."""
    kinetic, curvature, slope = map(sympy.Rational, trade)
    return kinetic, function - curvature * X**2 - slope * X
