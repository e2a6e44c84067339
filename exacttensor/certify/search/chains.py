"""A gap for long chains with a convex potential, whose lower bound loses one bond whatever the length.

Convexity puts level 1 a fixed distance γ above level 0. So any bound within γ of level 0 proves a gap, and Temple's
inequality then makes it sharp. Cutting the middle bond gives such a bound from the sharp bounds of the two halves.
A bond that costs more than γ is weakened in steps.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TypeAlias

import sympy

from exacttensor.arithmetic.rigorous.intervals import hull
from exacttensor.certify.check.bounds import Lehmann
from exacttensor.certify.check.convexity import ConvexGap, convex_gap
from exacttensor.certify.check.forms import States
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.normal_modes import is_quadratic
from exacttensor.certify.check.pieces import Ridge
from exacttensor.certify.check.splitting import Blocks, Splitting, remainder, split_into
from exacttensor.certify.check.witness import Best, Witness, require
from exacttensor.certify.search.families import separable_witness
from exacttensor.certify.search.linear_forms import find_bonds
from exacttensor.certify.search.one_variable import GAP_DIGITS, proved
from exacttensor.certify.search.shared_kinetic import Sharing
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem

Solver: TypeAlias = Callable[[Problem, float], tuple[States, float]]
"""Returns a ground state and its energy, to about an absolute error."""

_MOST_CUT = 4  # pairs of variables between two halves
_MOST_STEPS = 16
_USED = 0.9  # of the gap, by the loss of a bound
_ACCURACY = 1e-4  # of the energy of a part, relative to the gap
_BITS = 30


def chain_witness(
    operator: Hamiltonian, states: States, value: float, solver: Solver | None
) -> Witness[Hamiltonian]:
    """Return a witness that level 1 lies above `value`, the energy of the states; or raise."""
    gap = float(convex_gap(operator, _bonds(operator)))

    @cache
    def solved(part: Hamiltonian) -> tuple[States, float]:
        require(solver is not None, "the halves of the chain need a solver")
        return solver(part.problem, _ACCURACY * gap)  # type: ignore[misc]

    @cache
    def sharp(part: Hamiltonian) -> Witness[Hamiltonian]:
        states, value = solved(part)
        if not part.terms:
            return separable_witness(part, states.bases, 1, GAP_DIGITS)
        return Lehmann(states, _BITS, with_gap(part, states, value))

    def with_gap(part: Hamiltonian, states: States, value: float) -> Witness[Hamiltonian]:
        bonds = _bonds(part)
        needed = value - _USED * float(convex_gap(part, bonds))
        sharing = Sharing.of(part, states.bases)
        witness = sharing.witness() if sharing is not None and sharing.plan.ground > needed else Best()
        if proved(witness, part, 1).lower[0] > needed:
            return ConvexGap(bonds, witness)
        middle = len(part) // 2
        cut = tuple(bond for bond in bonds if bond.variables[0] < middle <= bond.variables[1])
        require(len({bond.variables for bond in cut}) <= _MOST_CUT, "the variables do not form a chain")
        groups = tuple(range(middle)), tuple(range(middle, len(part)))
        constant, halves = split_into(remainder(part, cut), groups)
        cost = value - float(constant) - sum(solved(half)[1] for half in halves)
        require(cost < _MOST_STEPS * gap, "a bond is too strong")
        if cost < value - needed:
            return ConvexGap(bonds, Splitting(cut, Blocks(groups, tuple(map(sharp, halves)))))
        # The energy is concave in the strength of the bond, so the first share of it costs less than its part.
        share = sympy.Rational(int(64 * (value - needed) / cost), 64)
        weakened = tuple(replace(bond, function=sympy.expand_mul(share * bond.function)) for bond in cut)
        return ConvexGap(bonds, Splitting(weakened, sharp(remainder(part, weakened))))

    return with_gap(operator, states, value)


def _bonds(operator: Hamiltonian) -> tuple[Ridge, ...]:
    """Return the coupling as bonds. A term c·x·y becomes a square, along its variables' bond if it can."""
    bonds, others = find_bonds(operator.terms)
    ratios = {bond.variables: bond.weights[1] for bond in bonds}
    for coefficient, factors in filter(is_quadratic, others):
        variables, sign = (
            (factors[0][0], factors[1][0]),
            sympy.Integer(1 if sum(hull(coefficient)) > 0 else -1),
        )
        ratio = ratios[variables] if variables in ratios and hull(ratios[variables] * sign)[0] > 0 else sign
        bonds.append(Ridge(variables, (sympy.S.One, ratio), coefficient / (2 * ratio) * X**2))
    return tuple(bonds)
