"""Functions on an unbounded domain that are another family's on a bounded one, by a change of variable."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic import RATIONALS, Arithmetic, Array
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.arguments import MAX_DERIVATIVE, Orders, positive
from exacttensor.bases.basis import Basis, ChangedBasis, DerivedBasis
from exacttensor.bases.cell_basis import by_columns
from exacttensor.bases.cells.evaluation import as_balls
from exacttensor.bases.exact.guard_bits import guarded
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.integrals.breakpoints import derivative_of
from exacttensor.bases.interval import Interval
from exacttensor.bases.legendre import Legendre
from exacttensor.bases.parameters import Exact, refuse_parameters
from exacttensor.bases.values import Points
from exacttensor.checks import one_of, whole
from exacttensor.errors import InputError, NotExactError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.symbols import X


@cache
def _maps() -> dict[str, dict[tuple[int, int], tuple[sympy.Expr, sympy.Expr]]]:
    """Return (x − centre)/scale in t, and its inverse, by the kind of map and the ends of t."""
    return {
        "algebraic": {
            (0, 1): (X / (1 - X), X / (1 + X)),
            (-1, 0): (X / (1 + X), X / (1 - X)),
            (-1, 1): (X / ((1 - X) * (1 + X)), 2 * X / (1 + sympy.sqrt(1 + 4 * X**2))),
        },
        "exponential": {
            (0, 1): (-sympy.log(1 - X), 1 - sympy.exp(-X)),
            (-1, 0): (sympy.log(1 + X), sympy.exp(X) - 1),
            (-1, 1): (sympy.log(1 + X) / 2 - sympy.log(1 - X) / 2, sympy.tanh(X)),
        },
    }


class ChangeOfVariable(NamedTuple):
    """An increasing map x = g(t) from (0, 1), (−1, 0) or (−1, 1), which takes ±1 to ±∞ and 0 to `centre`."""

    kind: str
    ends: tuple[int, int]
    scale: sympy.Expr
    centre: sympy.Expr

    @property
    def forward(self) -> sympy.Expr:
        """g, with `X` for t."""
        return self.centre + self.scale * _maps()[self.kind][self.ends][0]

    @property
    def inverse(self) -> sympy.Expr:
        """t as an expression in `X`."""
        return _maps()[self.kind][self.ends][1].xreplace({X: (X - self.centre) / self.scale})

    @property
    def slope(self) -> sympy.Expr:
        """g′, with `X` for t."""
        return sympy.factor(self.forward.diff(X))

    def pulled_back(self, function: sympy.Expr, power: int = 0) -> sympy.Expr:
        """Return function(g(t)) · g′(t)ᵖᵒʷᵉʳ."""
        result = function.xreplace({X: self.forward}) * self.slope**power
        return sympy.factor(result) if result.is_rational_function(X) else result


@dataclass(frozen=True, init=False)
class Mapped(DerivedBasis):
    """The functions φₖ(t(x)) of a `parent` on (0, 1), (−1, 0) or (−1, 1), on a half-line or the line.

    With y = (x − centre)/scale, the "algebraic" map has y = t/(1 − |t|) on a half-line and t/(1 − t²) on the line.
    The "exponential" one has |t| = 1 − exp(−|y|) on a half-line and t = tanh y on the line. They suit functions
    that tend to their limits like powers of x, or of exp(−|y|). With an `order`, they are the derivatives in x.
    """

    kind: str
    scale: sympy.Expr
    centre: sympy.Expr
    order: int

    name = "mapped"

    def __init__(
        self, parent: Basis, kind: str = "algebraic", scale: Exact = 1, centre: Exact = 0, order: int = 0
    ) -> None:
        kind = one_of(kind, "map", _maps())
        is_raw = isinstance(parent, Basis) and parent.raw is parent
        if not is_raw or (parent.domain.start, parent.domain.end) not in _maps()[kind]:
            raise InputError(f"a map takes raw functions on (0, 1), (-1, 0) or (-1, 1), not {parent!r}")
        scale = positive(scale, "the scale of a basis")
        order = whole(order, "a derivative order", 0, MAX_DERIVATIVE)
        self._settle(parent=parent, kind=kind, scale=scale, centre=exact_number(centre), order=order)
        refuse_parameters(self, "a mapped basis")

    @cached_property
    def map(self) -> ChangeOfVariable:
        """The change of variable."""
        ends = int(self.parent.domain.start), int(self.parent.domain.end)
        return ChangeOfVariable(self.kind, ends, self.scale, self.centre)

    @cached_property
    def domain(self) -> Interval:  # type: ignore[override]
        return Interval(*(end * sympy.oo if end else self.centre for end in self.map.ends))

    @property
    def smoothness(self) -> float:
        return max(self.parent.smoothness - self.order, -1)

    def multiplies_with(self, other: "Mapped") -> bool:
        """Return whether products of the two families' functions are the mapped products of their parents'."""
        return self.map == other.map and self.order == other.order == 0

    def _chain_rule(self, order: int) -> list[tuple[sympy.Expr, int]]:
        """Return the (c, k), with c an expression in t, for which a derivative in x is Σ c φ⁽ᵏ⁾."""
        factors, rate = [sympy.S.One], 1 / self.map.slope
        for _ in range(self.order + order):
            pairs = zip([*factors, sympy.S.Zero], [sympy.S.Zero, *factors], strict=True)
            factors = [sympy.factor(rate * (own.diff(X) + lower)) for own, lower in pairs]
        return [(factor, k) for k, factor in enumerate(factors) if factor != 0]

    def _expression(self, i: int) -> sympy.Expr:
        function, inverse = self.parent.expression(i, X), {X: self.map.inverse}
        terms = (c * derivative_of(function, self.parent.domain, k) for c, k in self._chain_rule(0))
        return sympy.Add(*terms).xreplace(inverse)

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if isinstance(other, ChangedBasis):
            return other.matrix(weight, orders[::-1], self).T
        if not (isinstance(other, Mapped) and other.map == self.map):
            return by_columns(self._integrals, weight, orders, other)
        measure = self.map.pulled_back(weight, 1)
        parts = [
            self.parent.matrix(measure * a * b, (k, n), other.parent)
            for a, k in self._chain_rule(orders[0])
            for b, n in other._chain_rule(orders[1])
        ]
        return total(parts, (self.size, other.size))

    def _integrals(self, weight: sympy.Expr, order: int = 0) -> ExactMatrix:
        measure, one = self.map.pulled_back(weight, 1), Legendre(1, self.parent.domain)
        parts = [self.parent.matrix(measure * a, (k, 0), one) for a, k in self._chain_rule(order)]
        return total(parts, (self.size, 1))

    def _joint_energy(self, p: sympy.Expr, q: sympy.Expr, other: Basis) -> ExactMatrix | None:
        if not (isinstance(other, Mapped) and self.multiplies_with(other)):
            return None
        return self.parent.joint_energy(self.map.pulled_back(p, -1), self.map.pulled_back(q, 1), other.parent)

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        def column(side: int, end: int) -> ExactMatrix:
            values = self.parent.end_values()[side]
            if end and derivative + self.order:  # these functions settle towards their limits
                return values * 0
            terms = self._chain_rule(derivative)
            return total([self.parent.end_values(k)[side] * c.subs(X, end) for c, k in terms], values.shape)

        return column(0, self.map.ends[0]), column(1, self.map.ends[1])

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        return replace(self, order=self.order + 1), ExactMatrix.identity(self.size)

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        if arithmetic == RATIONALS:
            raise NotExactError("these basis functions take irrational values; use floats or balls")
        balls = guarded(arithmetic.bits)
        with balls.context():
            places = np.array([enclose(self.map.inverse, {X: x}) for x in as_balls(points, arithmetic)])
            terms = [(np.array([enclose(c, {X: t}) for t in places]), k) for c, k in self._chain_rule(order)]
        t = arithmetic.array(places)
        tables = [(self.parent._evaluate(t, arithmetic, k, change), arithmetic.array(c)) for c, k in terms]
        with arithmetic.context():
            return arithmetic.array(sum(table * factor[:, None] for table, factor in tables))
