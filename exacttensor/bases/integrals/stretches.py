"""A segment as stretches of integration, each in a variable in which the integrand is analytic up to the ends.

F is the product of two reference functions, and u the distance of t from the start of a stretch.
"""

from dataclasses import dataclass
from math import lcm

import numpy as np
import sympy
from flint import acb, arb

from exacttensor.arithmetic import precision
from exacttensor.arithmetic.rigorous.analytic import Analytic, analytic
from exacttensor.arithmetic.rigorous.asymptotics import S, U, dominant
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.arithmetic.rigorous.intervals import NEAR, growth
from exacttensor.bases.integrals.breakpoints import Segment
from exacttensor.errors import InputError
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X

MAX_ROOT = 4
"""Past this root, the logarithm of the distance is the cheaper variable."""


class Singular(InputError):
    """The integrand cannot be handled at a value of t."""

    def __init__(self, fault: str, place: sympy.Expr | arb) -> None:
        super().__init__(fault)
        self.fault, self.place = fault, place


@dataclass(frozen=True)
class Stretch:
    """∫ vᵖᵒʷᵉʳ · weight(v) · F dv over low < v < high, where u = vʳᵒᵒᵗ. The weight is an expression in v."""

    start: sympy.Expr
    direction: int
    low: sympy.Expr
    high: sympy.Expr
    weight: sympy.Expr
    root: int = 1
    power: int = 0
    variable: sympy.Symbol = U

    def function(self) -> Analytic:
        """Return the weight as a function of a complex ball, at the working precision."""
        return analytic(self.weight, self.variable)

    def distance(self, v: arb | acb) -> arb | acb:
        """Return u."""
        return v**self.root


@dataclass(frozen=True)
class LogarithmicStretch(Stretch):
    """∫ weight(v) · F / uᶻᵉʳᵒˢ dv, where u = exp(root · v) and root is −1 towards a point or 1 towards infinity.

    Here any power of u or of its logarithm is analytic. `original` is the weight as an expression in t.
    """

    zeros: int = 0
    original: sympy.Expr = sympy.S.Zero

    def distance(self, v: arb | acb) -> arb | acb:
        return (v * self.root).exp()

    def growth(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (C, β) with |weight(v)| ≤ C[i] · exp(β[i] · v) for v ≥ starts[i]."""
        point = self.start if self.root < 0 else self.direction * sympy.oo
        return growth(self.original, point, self.direction, starts, -self.root * (self.zeros + 1))


def stretches(segment: Segment, zeros: dict[sympy.Expr, int]) -> list[Stretch]:
    """Return the stretches of a bounded segment in t. `zeros` has the order of F's zero at the cell's ends."""
    low, high, weight = segment
    inside = low + (high - low) / sympy.pi  # a place that no formula singles out
    with precision(256):
        is_finite = enclose(weight, {X: enclose(inside)}).is_finite()
    if not is_finite and weight.xreplace({X: inside}).is_real is False:
        raise Singular("is not real", inside)
    if _is_analytic_at(high, weight, X):
        if _is_analytic_at(low, weight, X):  # then v is t itself, which spares sympy a substitution
            return [Stretch(sympy.S.Zero, 1, low, high, weight, variable=X)]
        return _from_end(weight, low, 1, high - low, zeros)
    return [
        stretch
        for start, direction in ((low, 1), (high, -1))
        for stretch in _from_end(weight, start, direction, (high - low) / 2, zeros)
    ]


def towards_infinity(weight: sympy.Expr, direction: int, beyond: sympy.Expr) -> LogarithmicStretch:
    """Return the stretch on which direction · t > beyond > 1."""
    form = dominant(weight, direction * sympy.oo).times_power(-1).in_logarithm().xreplace({S: U})
    return LogarithmicStretch(sympy.S.Zero, direction, sympy.log(beyond), sympy.oo, form, 1, original=weight)


def _shifted(weight: sympy.Expr, start: sympy.Expr, direction: int) -> sympy.Expr:
    # Each part must be real: sympy would turn √(−u)·√(−u³) into −u², which the text does not mean.
    place = {X: start + direction * U}
    parts = (part for part in weight.atoms(sympy.Pow, sympy.log) if not (part.is_Pow and part.exp.is_Integer))
    if any(part.xreplace(place).has(sympy.I) for part in parts):
        raise Singular("is not real", start)
    return weight.xreplace(place)


def _is_analytic_at(point: sympy.Expr, weight: sympy.Expr, variable: sympy.Symbol = U) -> bool:
    with precision(256):
        near = arb(0, (1, -128))
        return bool(analytic(weight, variable)(acb(enclose(point) + near, near)).is_finite())


def _from_end(
    weight: sympy.Expr, start: sympy.Expr, direction: int, length: sympy.Expr, orders: dict[sympy.Expr, int]
) -> list[Stretch]:
    zero, shifted = sympy.S.Zero, _shifted(weight, start, direction)
    if _is_analytic_at(zero, shifted):
        return [Stretch(start, direction, zero, length, shifted)]
    zeros = next((order for end, order in orders.items() if compare(end, start) == 0), 0)
    try:
        form = dominant(weight, start, direction)
    except InputError:
        raise Singular("is not real", start) from None
    exponent, rest = form.power, form.bounded_part()
    if exponent is not None and compare(exponent + zeros, -sympy.S.One) <= 0:
        raise Singular(
            f"has the factor distance^({exponent}), while the functions together vanish to order {zeros}, "
            "so it is too singular",
            start,
        )
    exponents = [node.exp for node in rest.atoms(sympy.Pow) if node.base == U]
    if (
        exponent is not None
        and not rest.has(S)
        and all(value.is_Rational for value in (exponent, *exponents))
    ):
        root = lcm(exponent.q, *(value.q for value in exponents))
        if root <= MAX_ROOT and _is_analytic_at(zero, rest := root * rest.xreplace({U: U**root})):
            end = length ** sympy.Rational(1, root)
            return [Stretch(start, direction, zero, end, rest, root, int(root * (exponent + 1) - 1))]
    near = sympy.Rational(NEAR)
    beyond = [Stretch(start, direction, near, length, shifted)] * (compare(length, near) > 0)
    for used in range(zeros + 1):  # each zero that is divided out costs precision
        in_logarithm = form.times_power(used + 1).in_logarithm().xreplace({S: U})
        first = -sympy.log(near if beyond else length)
        stretch = LogarithmicStretch(start, direction, first, sympy.oo, in_logarithm, -1, 0, U, used, weight)
        size, rate = stretch.growth(np.array([1e9]))
        if size[0] < np.inf and rate[0] < 0:
            return [stretch, *beyond]
    raise Singular("is too singular, or cannot be bounded,", start)
