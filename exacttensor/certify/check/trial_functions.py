"""Lehmann's bounds in one variable, from trial functions that are proved to lie in the operator's domain.

A function u lies in it if it is C¹ with a square integrable image (−(p·u′)′ + q·u)/√w, p has no jump, and each end
is in order. At a Dirichlet or Friedrichs end, u must be in the form domain, or p·u² must be O(t), which marks the
principal solution (Rellich). At any other, one linear condition on the slope is imposed here, in balls.
"""

from contextlib import suppress
from dataclasses import dataclass
from math import inf

import numpy as np
import sympy

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import extent, hull, range_beside
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.families.piecewise import PiecewiseBasis
from exacttensor.certify.check import pencil
from exacttensor.certify.check.domains import meets_essential_conditions, suits_infinity
from exacttensor.certify.check.hamiltonian import is_real
from exacttensor.certify.check.squared_operator import ITSELF, image, image_products
from exacttensor.certify.check.sturm_liouville import FREE, SturmLiouville
from exacttensor.certify.check.witness import FAILURES, LevelBounds, Witness, remembered, require
from exacttensor.formulas.symbols import X
from exacttensor.operators.continuity import is_continuous


@dataclass(frozen=True)
class TrialSpace:
    """The functions of a basis times an envelope: a power of the distance from each end, over a polynomial."""

    basis: Basis
    powers: tuple[sympy.Expr, sympy.Expr] = (sympy.S.Zero, sympy.S.Zero)
    divisor: sympy.Expr = sympy.S.One

    def envelope(self, operator: SturmLiouville) -> tuple[sympy.Expr, sympy.Expr]:
        """Return g² and g′/g for the envelope g."""
        require(
            all(is_real(f, frozenset()) for f in (*self.powers, self.divisor)), "the envelope is not real"
        )
        require(self.divisor.is_polynomial(X) and not any(f.has(X) for f in self.powers), "no envelope")
        require(self.divisor == 1 or extent(self.divisor, operator.domain)[0] > 0, "the divisor may vanish")
        square, growth = self.divisor**-2, -self.divisor.diff(X) / self.divisor
        for end, point, side in operator.finite_ends():
            square *= (side * (X - point)) ** (2 * self.powers[end])
            growth += self.powers[end] / (X - point)
        return square, growth

    def pencil(self, operator: SturmLiouville) -> tuple[ExactMatrix, ExactMatrix]:
        """Return ⟨u, v⟩ and the form of H. With an envelope, that holds only if `square` exists."""
        require(self.basis.domain == operator.domain, "the trial functions live on another domain")
        square, growth = self.envelope(operator)
        if square == 1:
            require(
                meets_essential_conditions(self.basis, operator.ends), "a function is outside the form domain"
            )
            require(suits_infinity(self.basis, [operator.kinetic]), "a function does not vanish at infinity")
            return self.basis.matrix(operator.weight), operator.operator.matrix(self.basis)
        require(
            operator.domain.bounded or isinstance(self.basis.raw, PiecewiseBasis), "the tails may be heavy"
        )
        energy = image_products(ITSELF, self.basis, image(operator.operator, growth), self.basis, square)
        for end, point, _ in operator.finite_ends():
            if operator.ends[end] in FREE:  # what integration by parts leaves there
                fluxes = self._fluxes(operator, self.basis)[end]
                energy -= self.basis.end_values()[end] @ fluxes.T * square.subs(X, point)
        return self.basis.matrix(square * operator.weight), energy

    def square(self, operator: SturmLiouville) -> ExactMatrix:
        """Return ⟨Hu, Hv⟩, for functions that meet `conditions`."""
        require(self.basis.smoothness >= 1, "the trial functions are not C¹")
        require(is_continuous(operator.kinetic, operator.domain), "the leading coefficient may jump")
        square, growth = self.envelope(operator)
        for end, point, side in operator.finite_ends() if square != 1 else ():
            kind, raw = operator.ends[end], self.basis.raw
            require(
                kind != "periodic" and (kind not in FREE or self.powers[end] == 0), "an envelope does not fit"
            )
            raw.end_values(1)  # raises unless the slopes are finite
            power = self.powers[end] + int(raw.end_values()[end].terms == ())
            size = range_beside(operator.kinetic, point, side, _short(operator), 2 * power - 1)[1]
            require(kind in FREE or size < inf, "the trial functions do not vanish fast enough at an end")
        images = image(operator.operator, growth)
        return image_products(images, self.basis, images, self.basis, square / operator.weight)

    def conditions(self, operator: SturmLiouville, balls: Balls) -> Array:
        """Return a row for each condition on the slope that the functions do not all meet."""
        fluxes = [list(self._fluxes(operator, basis).values()) for basis in (self.basis, self.basis.raw)]
        rows, raw = ([each[0] + each[1]] for each in fluxes) if "periodic" in operator.ends else fluxes
        unmet = [row.rounded(balls).T for row, exact in zip(rows, raw, strict=True) if exact.terms != ()]
        return np.concatenate(unmet) if unmet else balls.zeros((0, self.basis.size))

    def _fluxes(self, operator: SturmLiouville, basis: Basis) -> dict[int, ExactMatrix]:
        """Return, at each end with a condition on the slope, p·u′/g inwards less the Robin term."""
        growth, fluxes = self.envelope(operator)[1], {}
        for end, point, side in operator.finite_ends():
            if operator.ends[end] in (*FREE, "periodic"):
                kinetic, rate = operator.kinetic.subs(X, point), growth.subs(X, point)
                require(
                    kinetic.is_finite and rate.is_finite and hull(kinetic)[0] > 0, "a free end is singular"
                )
                values, slopes = (basis.end_values(order)[end] for order in (0, 1))
                fluxes[end] = slopes * (side * kinetic) + values * (
                    side * kinetic * rate - operator.operator.ends[end]
                )
        return fluxes


@dataclass(frozen=True, eq=False)
class TrialFunctions(Witness[SturmLiouville]):
    """The columns of `vectors` stand for the lowest levels, and `below` proves a gap above them."""

    space: TrialSpace
    vectors: Array
    digits: int
    below: Witness[SturmLiouville]

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        found = self._levels(operator)
        return LevelBounds.of(found.lower, count, found.upper)

    @remembered
    def _levels(self, operator: SturmLiouville) -> LevelBounds:
        balls = Balls(self.digits)
        with balls.context():
            below = self.below.levels(operator, self.vectors.shape[1] + 1, balls)
            with suppress(*FAILURES):
                forms = enclosed_forms(operator, self.space, balls.array(self.vectors), balls)
                below = pencil.sharpened(below, forms, balls)
                return LevelBounds.of(below.lower, len(below.lower), forms.lowest_values(balls))
            require(
                self.space.envelope(operator)[0] == 1, "the trial functions are outside the operator's domain"
            )
            leading = balls.array(self.vectors[:, : pencil.WINDOW])
            overlap, energy = (matrix.in_frame(leading, balls) for matrix in self.space.pencil(operator))
            return LevelBounds.of(below.lower, len(below.lower), pencil.eigenvalues(energy, overlap, balls))


def enclosed_forms(operator: SturmLiouville, space: TrialSpace, vectors: Array, balls: Balls) -> pencil.Forms:
    """Return the forms of the functions in the operator's domain whose coefficients are nearest to `vectors`."""
    matrices = *space.pencil(operator), space.square(operator)
    if len(rows := space.conditions(operator, balls)):
        vectors = vectors - balls.matmul(
            rows.T, balls.solve(balls.matmul(rows, rows.T), balls.matmul(rows, vectors))
        )
    return pencil.Forms(*(matrix.in_frame(vectors, balls) for matrix in matrices))


def _short(operator: SturmLiouville) -> float:
    return hull(operator.domain.length)[0] / 2**20 if operator.domain.bounded else 2.0**-20
