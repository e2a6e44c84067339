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
from exacttensor.arithmetic.rigorous.intervals import hull, range_beside
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.certify.check import pencil
from exacttensor.certify.check.domains import is_continuous, meets_essential_conditions
from exacttensor.certify.check.squared_operator import image, image_products
from exacttensor.certify.check.sturm_liouville import FREE, SturmLiouville
from exacttensor.certify.check.witness import FAILURES, Levels, Witness, remembered, require
from exacttensor.formulas.symbols import X


@dataclass(frozen=True)
class TrialSpace:
    """The functions of a basis, times a power of the distance from each finite end."""

    basis: Basis
    powers: tuple[sympy.Expr, sympy.Expr] = (sympy.S.Zero, sympy.S.Zero)

    def envelope(self, operator: SturmLiouville) -> sympy.Expr:
        require(
            all(power.is_number and -inf < hull(power)[0] for power in self.powers), "a power is not real"
        )
        distances = ((side * (X - point)) ** self.powers[end] for end, point, side in operator.finite_ends())
        return sympy.Mul(*distances)

    def pencil(self, operator: SturmLiouville) -> tuple[ExactMatrix, ExactMatrix]:
        """Return ⟨u, v⟩ and ⟨u, Hv⟩. With an envelope, the second holds only on the operator's domain."""
        require(self.basis.domain == operator.domain, "the trial functions live on another domain")
        envelope = self.envelope(operator)
        if envelope == 1:
            require(
                meets_essential_conditions(self.basis, operator.ends), "a function is outside the form domain"
            )
            return self.basis.matrix(operator.weight), operator.operator.matrix(self.basis)
        overlap = image_products({0: envelope}, {0: envelope}, self.basis, operator.weight)
        return overlap, image_products({0: envelope}, image(operator.operator, envelope), self.basis)

    def square(self, operator: SturmLiouville) -> ExactMatrix:
        """Return ⟨Hu, Hv⟩, for functions that meet `conditions`."""
        require(self.basis.smoothness >= 1, "the trial functions are not C¹")
        require(is_continuous(operator.kinetic, operator.domain), "the leading coefficient may jump")
        envelope = self.envelope(operator)
        for end, point, side in operator.finite_ends() if envelope != 1 else ():
            kind, values = operator.ends[end], self.basis.end_values()[end]
            require(
                kind != "periodic" and (kind not in FREE or self.powers[end] == 0), "an envelope does not fit"
            )
            self.basis.end_values(1)  # raises unless the slopes are finite
            power = self.powers[end] + int(values.terms == ())
            size = range_beside(operator.kinetic, point, side, _short(operator), 2 * power - 1)[1]
            require(kind in FREE or size < inf, "the trial functions do not vanish fast enough at an end")
        images = image(operator.operator, envelope)
        return image_products(images, images, self.basis, 1 / operator.weight)

    def conditions(self, operator: SturmLiouville, balls: Balls) -> Array:
        """Return a row for each condition on the slope that the functions do not all meet."""
        envelope, rows = self.envelope(operator), []
        for end, point, side in operator.finite_ends():
            if operator.ends[end] in (*FREE, "periodic"):
                kinetic, growth = (f.subs(X, point) for f in (operator.kinetic, envelope.diff(X) / envelope))
                require(hull(kinetic)[0] > 0, "the leading coefficient vanishes at a free end")
                values, slopes = (self.basis.end_values(order)[end] for order in (0, 1))
                rows.append(
                    slopes * (side * kinetic)
                    + values * (side * kinetic * growth - operator.operator.ends[end])
                )
        rows = [rows[0] + rows[1]] if "periodic" in operator.ends else rows
        unmet = [row.rounded(balls).T for row in rows if row.terms != ()]
        return np.concatenate(unmet) if unmet else balls.zeros((0, self.basis.size))


@dataclass(frozen=True, eq=False)
class TrialFunctions(Witness[SturmLiouville]):
    """The columns of `vectors` stand for the lowest levels, and `below` proves a gap above them."""

    space: TrialSpace
    vectors: Array
    digits: int
    below: Witness[SturmLiouville]

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> Levels:
        found = self._levels(operator)
        return Levels.of(found.lower, count, found.upper)

    @remembered
    def _levels(self, operator: SturmLiouville) -> Levels:
        balls = Balls(self.digits)
        with balls.context():
            below = self.below.levels(operator, self.vectors.shape[1] + 1, balls)
            with suppress(*FAILURES):
                forms = enclosed_forms(operator, self.space, balls.array(self.vectors), balls)
                below = pencil.sharpened(below, forms, balls)
                return Levels.of(below.lower, len(below.lower), forms.lowest_values(balls))
            require(not any(self.space.powers), "the trial functions are outside the operator's domain")
            leading = balls.array(self.vectors[:, : pencil.WINDOW])
            overlap, energy = (matrix.in_frame(leading, balls) for matrix in self.space.pencil(operator))
            return Levels.of(below.lower, len(below.lower), pencil.eigenvalues(energy, overlap, balls))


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
