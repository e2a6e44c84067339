"""The gap of a convex potential.

Theorem (Brascamp and Lieb, 1976, theorems 6.1 and 4.1). If V − m·|x|² is convex on a convex domain with Dirichlet
conditions, the ground state of −Δ + V is exp(−√m·|x|²/2) times a log-concave function. The Poincaré inequality of
its square then puts level 1 at least 2√m above level 0. Scaling each variable gives 2·min √(kⱼ·mⱼ) for the kinetic
constants kⱼ, if V − Σ mⱼ·xⱼ² is convex.
"""

from dataclasses import dataclass
from functools import lru_cache

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.rigorous.intervals import extent
from exacttensor.bases.interval import Interval
from exacttensor.certify.check.hamiltonian import Form, Hamiltonian
from exacttensor.certify.check.pieces import BALLS, Ridge
from exacttensor.certify.check.witness import LevelBounds, Witness, require
from exacttensor.formulas.symbols import X, terms_of
from exacttensor.operators.continuity import is_continuous


@dataclass(frozen=True, eq=False)
class ConvexGap(Witness[Hamiltonian]):
    """Convex `bonds` that hold all the coupling, and a witness for level 0."""

    bonds: tuple[Ridge, ...]
    below: Witness[Hamiltonian]

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        lower = self.below.levels(operator, max(count, 2), balls).lower
        return LevelBounds.of(
            [lower[0], max(lower[1], (lower[0] + convex_gap(operator, self.bonds)).lower()), *lower[2:]],
            count,
        )


@lru_cache(maxsize=32)
def convex_gap(operator: Hamiltonian, bonds: tuple[Ridge, ...]) -> arb:
    """Return a positive lower bound for the distance from level 0 to level 1, or raise."""
    require(operator.extends_by_zero and operator.is_diagonal, "an end is free, or derivatives couple")
    sites = operator.minus(Form(bond.terms(operator)) for bond in bonds)
    require(not sites.terms, "the bonds do not hold all the coupling")
    require(
        all(_curvature(bond.function, bond.domain(operator)) >= 0 for bond in bonds), "a bond is not convex"
    )
    stiffnesses = {(part.kinetic, _curvature(part.potential, part.domain)) for part in set(sites.parts)}
    require(all(curvature > 0 for _, curvature in stiffnesses), "a site is not strictly convex")
    with BALLS.context():
        return min(
            (2 * BALLS.scalar(kinetic) * curvature).sqrt().lower() for kinetic, curvature in stiffnesses
        )


@lru_cache(maxsize=4096)
def _curvature(function: sympy.Expr, domain: Interval) -> float:
    """Return a lower bound for the second derivative of a function that is proved to have no jump or kink."""
    terms = (constant * _second_derivative(term, domain) for term, constant in terms_of(function).items())
    return extent(sympy.Add(*terms), domain)[0]


@lru_cache(maxsize=256)
def _second_derivative(function: sympy.Expr, domain: Interval) -> sympy.Expr:
    slope = function.diff(X)
    require(is_continuous(function, domain) and is_continuous(slope, domain), "the potential may have a kink")
    return slope.diff(X)
