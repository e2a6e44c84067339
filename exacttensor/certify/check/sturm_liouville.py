"""Operators in one variable, and the bounds for their levels that need no computation."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.rigorous.intervals import extent, range_beside
from exacttensor.bases.families.mapped import Mapped
from exacttensor.bases.interval import Interval
from exacttensor.certify.check.witness import LevelBounds, Witness, require
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import LocalOperator

FREE = ("neumann", "robin")
"""The kinds of end at which the form domain asks for nothing, and the operator's domain for a slope."""


@dataclass(frozen=True)
class SturmLiouville:
    """−(p·u′)′ + q·u = λ·weight·u, with p and q from `operator`, and the kind of condition at each end."""

    operator: LocalOperator
    domain: Interval
    ends: tuple[str, str]
    weight: sympy.Expr = sympy.S.One

    @property
    def kinetic(self) -> sympy.Expr:
        return self.operator.kinetic

    @property
    def potential(self) -> sympy.Expr:
        return self.operator.potential

    @property
    def is_schrodinger(self) -> bool:
        """Whether p is constant, and there is no weight and no Robin condition."""
        return self.weight == 1 and self.operator.is_schrodinger

    @property
    def extends_by_zero(self) -> bool:
        """Whether the form domain embeds in that of the line."""
        return set(self.ends) <= {"dirichlet", "infinite"}

    @property
    def height(self) -> sympy.Expr:
        """q / weight, which a level must exceed somewhere."""
        return _quotient(self.potential, self.weight)

    def finite_ends(self) -> list[tuple[int, sympy.Expr, int]]:
        """Return the number of each finite end, its place, and the sign of the direction into the domain."""
        ends = (0, self.domain.start, 1), (1, self.domain.end, -1)
        return [end for end in ends if end[1].is_finite]

    def having(self, kinetic: sympy.Expr, potential: sympy.Expr) -> "SturmLiouville":
        """Return the operator with other coefficients p and q."""
        return replace(self, operator=replace(self.operator, kinetic=kinetic, potential=potential))


@lru_cache(maxsize=1024)
def _quotient(potential: sympy.Expr, weight: sympy.Expr) -> sympy.Expr:
    if weight == 1:
        return potential
    return sympy.Add(*(sympy.powsimp(term / weight) for term in sympy.Add.make_args(potential)))


@dataclass(frozen=True, eq=False)
class ChangedVariable(Witness[SturmLiouville]):
    """A witness for the operator in the variable of a mapped basis, which brings the infinite ends in."""

    basis: Mapped
    witness: Witness[SturmLiouville]

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        return self.witness.levels(pulled_back(operator, self.basis), count, balls)


@lru_cache(maxsize=256)
def pulled_back(operator: SturmLiouville, basis: Mapped) -> SturmLiouville:
    """Return the operator with the same form in t. An infinite end keeps the Friedrichs condition."""
    require(isinstance(basis, Mapped) and basis.domain == operator.domain, "the map has another range")
    change, ends = basis.map, list(operator.ends)
    p, q, w = map(change.pulled_back, (operator.kinetic, operator.potential, operator.weight), (-1, 1, 1))
    for end, point in enumerate(change.ends):
        if point:  # nothing is imposed where p = O(t)
            is_free = range_beside(p, sympy.Integer(point), -point, 2.0**-20, -1)[1] < math.inf
            ends[end] = "friedrichs" if is_free else "dirichlet"
    return SturmLiouville(operator.having(p, q).operator, Interval(*change.ends), (ends[0], ends[1]), w)


@dataclass(frozen=True, eq=False)
class Infimum(Witness[SturmLiouville]):
    """No level lies below the infimum of q / weight, if no Robin condition attracts."""

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        require(all(balls.scalar(c) >= 0 for c in operator.operator.ends), "a Robin condition attracts")
        require(extent(operator.kinetic, operator.domain)[0] >= 0, "the leading coefficient may be negative")
        least = extent(operator.height, operator.domain)[0]
        require(least > -math.inf, "the potential has no proved infimum")
        return LevelBounds.of([arb(least)], count)


@dataclass(frozen=True, eq=False)
class ClosedForm(Witness[SturmLiouville]):
    """A constant potential on a box; or a harmonic one, on the line or a half-line that ends at its minimum."""

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        coefficients = operator.potential.as_coefficients_dict(X)
        constant, linear, square = (sympy.S(coefficients.pop(power, 0)) for power in (sympy.S.One, X, X**2))
        require(operator.is_schrodinger and not any(coefficients.values()), "there is no closed form")
        kinetic, bottom = balls.scalar(operator.kinetic), balls.scalar(constant)
        fixed = operator.ends.count("dirichlet")
        if operator.domain.bounded and linear == 0 and square == 0:
            periodic, step = "periodic" in operator.ends, arb.pi() / balls.scalar(2 * operator.domain.length)
            quarters = (2 * (n + n % 2) if periodic else 2 * n + fixed for n in range(count))
            levels = [bottom + kinetic * (n * step) ** 2 if n else bottom for n in quarters]
        else:
            stiffness, ends = balls.scalar(square), operator.finite_ends()
            is_centred = all(2 * square * end + linear == 0 for _, end, _ in ends)
            require(stiffness > 0 and is_centred, "there is no closed form")
            bottom -= balls.scalar(linear**2) / (4 * stiffness)
            quanta = range(fixed, 2 * count, 2) if ends else range(count)
            levels = [bottom + (2 * n + 1) * (kinetic * stiffness).sqrt() for n in quanta]
        return LevelBounds.of(levels, count, levels)
