"""Witnesses that many operators in one variable share, when they differ only in their coefficients or place."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import extent
from exacttensor.arithmetic.rigorous.limbs import WIDTH
from exacttensor.bases.basis import Basis
from exacttensor.bases.cells.classical import in_reference
from exacttensor.bases.interval import Interval
from exacttensor.certify.check import pencil
from exacttensor.certify.check.cp_forms import pair_forms
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.trial_functions import TrialSpace
from exacttensor.certify.check.witness import LevelBounds, Witness, remembered, require
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.symbols import X, terms_of
from exacttensor.operators.cp.overlaps import pair_numbers
from exacttensor.operators.local import LocalOperator


@dataclass(frozen=True, eq=False)
class Lowered(Witness[SturmLiouville]):
    """A witness for an operator with the same functions in its potential, and a kinetic term that is no higher."""

    kinetic: sympy.Expr
    potential: sympy.Expr
    witness: Witness[SturmLiouville]

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        require(operator.is_schrodinger, "a coefficient varies")
        require(
            balls.scalar(self.kinetic) > 0 and balls.scalar(operator.kinetic - self.kinetic) >= 0,
            "the kinetic term is higher",
        )
        own, lowered = {sympy.S.One: 0} | terms_of(operator.potential), terms_of(self.potential)
        require(lowered.keys() <= own.keys(), "a function of the witness may not be real")
        least = arb(0)
        for function, constant in own.items():
            if (excess := constant - lowered.get(function, 0)) != 0:
                ball, (low, high) = balls.scalar(excess), extent(function, operator.domain)
                least += ball * (low if ball > 0 else high if ball < 0 else arb(low).union(high))
        if not least.is_finite():  # one term may outgrow another
            least = arb(extent(operator.potential - self.potential, operator.domain)[0])
        lower = self._lower(operator.domain, operator.ends, count, balls)
        return LevelBounds.of((level + least for level in lower), count)

    @remembered
    def _lower(self, domain: Interval, ends: tuple[str, str], count: int, balls: Balls) -> tuple[arb, ...]:
        lowered = SturmLiouville(LocalOperator(self.kinetic, self.potential), domain, ends)
        return self.witness.levels(lowered, count, balls).lower


@dataclass(frozen=True, eq=False)
class TrialFamily:
    """Trial functions for many operators in one basis: `vectors` has shape (operators, functions, size)."""

    basis: Basis
    vectors: Array
    digits: int

    @remembered
    def forms(self, domain: Interval, ends: tuple[str, str], functions: tuple[sympy.Expr, ...]) -> Array:
        """Return the forms of 1, of each Aₖ, and of AₖAₗ + AₗAₖ for k < l and Aₖ², where A is −d²/dx² and then
        each function. The shape is (operators, forms, pairs of trial functions).
        """
        space, basis, balls = TrialSpace(self.basis), self.basis, Balls(self.digits)
        require(
            self.vectors.dtype == object or np.isfinite(self.vectors).all(), "a coefficient is not finite"
        )
        free = SturmLiouville(LocalOperator(sympy.S.One, sympy.S.Zero), domain, ends)
        require(not len(space.conditions(free, balls)), "a function misses a condition on the slope")
        matrices = [*space.pencil(free), *map(basis.matrix, functions), space.square(free)]
        matrices += [-(mixed := basis.matrix(f, (2, 0))) - mixed.T for f in functions]
        pairs = combinations_with_replacement(functions, 2)
        matrices += [basis.matrix(f * g) * (1 + (f != g)) for f, g in pairs]
        # Limbs hold fixed-point numbers, and the low states see only the smallest rows.
        stack = np.stack([matrix.rounded(balls) for matrix in matrices])
        sizes = np.frexp(np.abs(stack.astype(float)).max(axis=-1))[1]
        return pair_forms(
            stack, self.vectors, balls, 2 + (balls.bits + int(np.ptp(sizes, axis=1).max())) // WIDTH
        )


@dataclass(frozen=True, eq=False)
class Member(Witness[SturmLiouville]):
    """Lehmann's bounds from the trial functions at one `index` of a family; `below` proves a gap above them."""

    family: TrialFamily
    index: int
    below: Witness[SturmLiouville]

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        found = self._levels(operator)
        return LevelBounds.of(found.lower, count, found.upper)

    @remembered
    def _levels(self, operator: SturmLiouville) -> LevelBounds:
        require(operator.is_schrodinger, "a coefficient varies")
        require(0 <= self.index < len(self.family.vectors), "the family has no such member")
        balls, terms = Balls(self.family.digits), terms_of(operator.potential)
        count = self.family.vectors.shape[1]
        with balls.context():
            table = self.family.forms(operator.domain, operator.ends, tuple(terms))[self.index]
            constants = list(map(balls.scalar, (operator.kinetic, *terms.values())))
            products = [a * b for a, b in combinations_with_replacement(constants, 2)]
            sums = table[0], constants @ table[1 : -len(products)], products @ table[-len(products) :]
            forms = pencil.Forms(*(packed[pair_numbers(count)] for packed in sums))
            below = pencil.sharpened(self.below.levels(operator, count + 1, balls), forms, balls)
            return LevelBounds.of(below.lower, len(below.lower), forms.lowest_values(balls))


@dataclass(frozen=True, eq=False)
class Moved(Witness[SturmLiouville]):
    """A witness for the same operator in t, where x = origin + scale · t."""

    origin: sympy.Expr
    scale: sympy.Expr
    witness: Witness[SturmLiouville]

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        return self.witness.levels(moved(operator, self.origin, self.scale), count, balls)


@lru_cache(maxsize=4096)
def moved(operator: SturmLiouville, origin: sympy.Expr, scale: sympy.Expr) -> SturmLiouville:
    """Return a Schrödinger operator with a polynomial potential in t, where x = origin + scale · t."""
    require(origin.is_Rational and scale.is_Rational and scale > 0, "the map is not rational and rising")
    require(operator.is_schrodinger and operator.potential.is_polynomial(X), "a coefficient is no polynomial")
    parts = in_reference(operator.potential, origin, scale).items()
    terms = (unit * to_sympy(c) * X**k for unit, part in parts for k, c in enumerate(part.coeffs()) if c)
    domain = Interval(*((end - origin) / scale for end in (operator.domain.start, operator.domain.end)))
    return SturmLiouville(
        LocalOperator(operator.kinetic / scale**2, sympy.Add(*terms)), domain, operator.ends
    )
