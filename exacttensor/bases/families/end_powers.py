"""Another family's functions times powers of the distances to the ends, as solutions have at a singular end."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array
from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.arithmetic.rigorous.expressions import enclose, sign_of
from exacttensor.arithmetic.rigorous.functions import as_exponent
from exacttensor.bases.arguments import Orders, listed
from exacttensor.bases.basis import Basis, DerivedBasis
from exacttensor.bases.cell_basis import CellBasis
from exacttensor.bases.cells.evaluation import as_balls
from exacttensor.bases.exact.guard_bits import guarded
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.bases.parameters import Exact, refuse_parameters
from exacttensor.bases.values import Points
from exacttensor.errors import InputError, NonFiniteError, NotExactError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.symbols import X


@dataclass(frozen=True, init=False)
class EndPowers(DerivedBasis):
    """The functions m · φₖ, where φ is `parent` and m = (x − start)ᵃ (end − x)ᵇ for `exponents` (a, b).

    An infinite end takes the exponent 0. Integrals that diverge are refused, as for any family. `smoothness` is
    that inside the domain; the ends are judged by `end_values`.
    """

    exponents: tuple[sympy.Expr, sympy.Expr]

    name = "end-powers"

    def __init__(self, parent: Basis, exponents: Iterable[Exact]) -> None:
        if not isinstance(parent, CellBasis):
            raise InputError(
                f"end powers multiply the raw functions of a family such as Legendre, not {parent!r}"
            )
        refuse_parameters(parent, "a basis with end powers")
        powers = tuple(map(exact_number, listed(exponents, "exponents", 2, 2)))
        ends = parent.domain.start, parent.domain.end
        if any(power != 0 and not end.is_finite for power, end in zip(powers, ends, strict=True)):
            raise InputError("the exponent at an infinite end is 0")
        self._settle(parent=parent, exponents=powers)

    @cached_property
    def envelope(self) -> sympy.Expr:
        """The factor m, as an expression in `X`."""
        return sympy.Mul(*(distance ** as_exponent(power) for distance, power in self._factors))

    @property
    def _factors(self) -> list[tuple[sympy.Expr, sympy.Expr]]:
        distances = X - self.domain.start, self.domain.end - X
        return [(distance, power) for distance, power in zip(distances, self.exponents, strict=True) if power]

    def _leibniz(self, order: int) -> list[tuple[sympy.Expr, int]]:
        """Return the (c, k) with (m φ)⁽ᵒʳᵈᵉʳ⁾ = Σ c φ⁽ᵏ⁾."""
        terms = [(comb(order, i) * self.envelope.diff(X, i), order - i) for i in range(order + 1)]
        return [term for term in terms if term[0] != 0]

    def _expression(self, i: int) -> sympy.Expr:
        return self.envelope * self.parent.expression(i, X)

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        p, q = orders
        parts = [self.parent.matrix(weight * factor, (k, q), other) for factor, k in self._leibniz(p)]
        return total(parts, (self.size, other.size))

    def _integrals(self, weight: sympy.Expr) -> ExactMatrix:
        return self.parent.integrals(weight * self.envelope)

    def _joint_energy(self, p: sympy.Expr, q: sympy.Expr, other: Basis) -> ExactMatrix | None:
        """Return the Friedrichs form ∫ p u′v′ + q u v between these functions and others with the same powers.

        At an end where p m m′ tends to some ℓ ≠ 0, as for −u″ − u/(4x²) with m = √x, the two integrals diverge
        apart. There ∫ dx/(p m²) diverges, so that m φ is a limit of functions that vanish near the end, and its
        form is ∫ p m² φ′² + (q m − (p m′)′) m φ². By parts, that is the joint integral plus ℓ φ² at the start,
        or minus ℓ φ² at the end.
        """
        if not (isinstance(other, EndPowers) and other.envelope == self.envelope):
            return None
        m, slope, left, right = self.envelope, self.envelope.diff(X), self.parent, other.parent
        flux = p * m * slope
        cross = left.matrix(flux, (0, 1), right)
        parts = [
            left.matrix(p * m**2, (1, 1), right),
            cross,
            cross.T if left == right else left.matrix(flux, (1, 0), right),
            left.matrix(p * slope**2 + q * m**2, (0, 0), right),
        ]
        pieces = segments(flux, self.domain.start, self.domain.end)
        for side, end in enumerate((self.domain.start, self.domain.end)):
            if self.exponents[side] != 0:
                found = leading_power(pieces[-side].weight, end, (-1) ** side)
                if found is None or sign_of(found[0]) < 0:
                    return None
                if sign_of(found[0]) == 0:
                    values = left.end_values()[side] @ right.end_values()[side].T
                    parts.append(values * ((-1) ** side * found[1]))
        return total(parts, (self.size, other.size))

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        """Return the columns of a derivative's values. One that is not finite raises when its entries are used."""

        def column(side: int, end: sympy.Expr) -> ExactMatrix:
            def refuse() -> None:
                raise NonFiniteError(f"derivative {derivative} of these functions is not finite at {end}")

            if not end.is_finite or self.exponents[side] > derivative:
                return ExactMatrix.of((self.size, 1), ())
            if self.exponents[side] not in range(derivative + 1):
                return ExactMatrix((self.size, 1), refuse)
            terms = self._leibniz(derivative)
            return total([self.parent.end_values(k)[side] * c.subs(X, end) for c, k in terms], (self.size, 1))

        return column(0, self.domain.start), column(1, self.domain.end)

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        """Each power drops by one, and what is left is again a series on each cell."""
        lowered = [power - 1 if power else power for power in self.exponents]
        frame = self.parent.differentiation()[0]
        frame = frame.resized(frame.size + 3 * len(self.parent.cells))  # type: ignore[attr-defined]
        target, unit = EndPowers(frame, lowered), frame.normalised()
        parts = [
            unit.matrix(sympy.expand_mul(factor / target.envelope, deep=False), (0, k), self.parent)
            for factor, k in self._leibniz(1)
        ]
        return target, unit.change.T @ total(parts, (frame.size, self.size))

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        if arithmetic == RATIONALS:
            raise NotExactError("these basis functions take irrational values; use floats or balls")
        balls, terms = guarded(arithmetic.bits), []
        for factor, k in self._leibniz(order):
            if arithmetic == FLOAT64:
                x = np.clip(FLOAT64.array(points), float(self.domain.start), float(self.domain.end))
                with np.errstate(all="ignore"):
                    values = np.broadcast_to(_in_floats(factor, x), x.shape)
            else:
                with balls.context():
                    values = np.array([enclose(factor, {X: x}) for x in as_balls(points, arithmetic)])
            terms.append((arithmetic.array(values), self.parent._evaluate(points, arithmetic, k, change)))
        with arithmetic.context():
            return arithmetic.array(sum(table * values[:, None] for values, table in terms))


def _in_floats(node: sympy.Expr, x: Array) -> Array:
    """Return a sum of products of powers of linear functions, each of which is exactly 0 at its rounded end."""
    if node.is_number or node == X:
        return x if node == X else np.array(float(node))
    parts = np.broadcast_arrays(*(_in_floats(argument, x) for argument in node.args))
    return parts[0] ** parts[1] if node.is_Pow else (np.sum if node.is_Add else np.prod)(parts, axis=0)
