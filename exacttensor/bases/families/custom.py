"""A basis from the user's own expressions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from math import inf
from typing import Any, Self

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, precision
from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.arguments import listed, x_expression
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.cell_basis import CellBasis, by_columns
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.classical import in_reference
from exacttensor.bases.cells.evaluation import as_balls
from exacttensor.bases.cells.recurrences import UNITY
from exacttensor.bases.derivation import gram_factor
from exacttensor.bases.exact.blocks import stacked
from exacttensor.bases.exact.guard_bits import guarded
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.exact.symmetric import ExactTensor
from exacttensor.bases.exact.terms import MatrixTerm
from exacttensor.bases.integrals.breakpoints import Segment, cut_at_poles, derivative_of, segments
from exacttensor.bases.integrals.dispatch import cell_integrals
from exacttensor.bases.interval import Domain, Interval
from exacttensor.bases.legendre import LEGENDRE, Legendre
from exacttensor.bases.parameters import Exact, is_infinite, names, parameters_of, symbolic_end
from exacttensor.bases.values import Points
from exacttensor.checks import whole
from exacttensor.errors import InputError, NonFiniteError
from exacttensor.formulas.symbols import X, terms_of

MAX_FUNCTIONS = 64
_CHECKED_DERIVATIVES = 4
_MAX_AMPLIFICATION = 1e3  # of rounding errors by a change of basis, above which floats are not used


@lru_cache(maxsize=8192)
def _integral(integrand: sympy.Expr, domain: Interval) -> ExactMatrix:
    if domain.bounded:
        return Legendre(1, domain).integrals(integrand)
    one = Cell(UNITY, sympy.S.Zero, sympy.S.One, ()).unity()
    if is_infinite(domain.start) and is_infinite(domain.end):
        return cell_integrals(one, one, integrand)
    return cell_integrals(
        one, one, sympy.Piecewise((integrand, (domain.start < X) & (domain.end > X)), (0, True))
    )


@dataclass(frozen=True)
class _Polynomials(CellBasis):
    """Polynomials on a bounded interval, expanded in Legendre's so that they share their engine."""

    functions: tuple[sympy.Expr, ...]
    domain: Interval
    size: int

    def _cells(self) -> list[Cell]:
        (place,) = Legendre(1, self.domain).cells
        parts = [in_reference(function, place.origin, place.scale) for function in self.functions]
        terms = [
            MatrixTerm(
                constant,
                [LEGENDRE.from_polynomial(part[constant]) if constant in part else {} for part in parts],
            )
            for constant in dict.fromkeys(constant for part in parts for constant in part) or [sympy.S.One]
        ]
        return [Cell(LEGENDRE, place.origin, place.scale, tuple(terms))]

    def _frame(self, count: int) -> CellBasis:
        return Legendre(count, self.domain)


@dataclass(frozen=True, init=False)
class CustomBasis(Basis):
    """Linearly independent functions of one variable, as sympy expressions or as text in x."""

    functions: tuple[sympy.Expr, ...]
    domain: Interval

    name = "custom"

    def __init__(self, functions: Iterable[Exact], domain: Domain = (-1, 1)) -> None:
        domain = Interval.of(domain, symbolic_end)
        given = listed(functions, "functions of a custom basis", 1, MAX_FUNCTIONS)
        read = tuple(x_expression(function, known=domain.parameters) for function in given)
        if len(read) > 1 and parameters_of(read) and not any(function.has(X) for function in read):
            raise InputError(
                f"the functions of a basis are written in x; these hold only {names(parameters_of(read))}"
            )
        self._settle(functions=read, domain=domain, size=len(read))

    @cached_property
    def _polynomials(self) -> _Polynomials | None:
        plain = self.domain.bounded and all(function.is_polynomial(X) for function in self.functions)
        return _Polynomials(self.functions, self.domain, self.size) if plain else None

    @property
    def _parts(self) -> list[list[Segment]]:
        """For each function, its formulas from left to right."""
        pieces = (segments(function, self.domain.start, self.domain.end) for function in self.functions)
        if self.parameters:
            return list(map(list, pieces))
        return [[part for segment in piece for part in cut_at_poles(segment)] for piece in pieces]

    def _derivatives(self, order: int) -> list[sympy.Expr]:
        return [derivative_of(function, self.domain, order) for function in self.functions]

    def _expression(self, i: int) -> sympy.Expr:
        return self.functions[i]

    def resized(self, size: int) -> Self:
        return type(self)(
            self.functions[: whole(size, "the size of a custom basis", 1, self.size)], self.domain
        )

    def orthonormal(self) -> Basis:
        if not self.parameters:
            gram_factor(self, False).change.rounded()  # raises if the functions are dependent
        return super().orthonormal()

    @cached_property
    def smoothness(self) -> float:
        """Count the derivatives that are shown to be continuous, up to a few."""
        with precision(32):
            # Quadrature proves each part analytic inside, or raises.
            for function in () if self.parameters else self.functions:
                _integral(function * sympy.exp(-(X**2)), self.domain).enclosure()
        joints = [pair for parts in self._parts for pair in pairwise(parts)]
        for order in range(_CHECKED_DERIVATIVES + 1):
            for before, after in joints:
                left = _limit(before.weight.diff(X, order), before.end, -1)
                if left is None or left != _limit(after.weight.diff(X, order), after.start, 1):
                    return order - 1
        return _CHECKED_DERIVATIVES if joints else inf

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        def column(position: int, point: sympy.Expr, side: int) -> ExactMatrix:
            values = [
                _limit(parts[position].weight.diff(X, derivative), point, side) for parts in self._parts
            ]
            if None in values:
                raise NonFiniteError(f"no finite limit at {point} is found for derivative {derivative}")
            return ExactMatrix.from_entries((self.size, 1), {(i, 0): value for i, value in enumerate(values)})

        return column(0, self.domain.start, 1), column(-1, self.domain.end, -1)

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        if self._polynomials:
            return self._polynomials.differentiation()
        # Distinct addends make the new basis, so that a constant's zero derivative does not enter it.
        entries: dict[tuple[int, int], sympy.Expr] = {}
        places: dict[sympy.Expr, int] = {}
        for j, derivative in enumerate(self._derivatives(1)):
            for function, constant in terms_of(sympy.expand_mul(derivative)).items():
                entries[places.setdefault(function, len(places)), j] = constant
        target = CustomBasis(list(places) or self.functions[:1], self.domain)
        return target, ExactMatrix.from_entries((target.size, self.size), entries)

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if not isinstance(other, CustomBasis):
            return other._matrix(weight, orders[::-1], self._polynomials or self).T
        if self._polynomials and other._polynomials:
            return self._polynomials._matrix(weight, orders, other._polynomials)
        return by_columns(self._integrals, weight, orders, other)

    def _integrals(self, weight: sympy.Expr, order: int = 0) -> ExactMatrix:
        if self._polynomials:
            return self._polynomials._integrals(weight, order)
        return stacked([_integral(weight * factor, self.domain) for factor in self._derivatives(order)])

    def _products(self, order: int, weight: sympy.Expr, change: ExactMatrix | None) -> ExactTensor:
        if self._polynomials:
            return self._polynomials._products(order, weight, change)
        return super()._products(order, weight, change)

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        if self._polynomials:
            return self._polynomials._evaluate(points, arithmetic, order, change)
        functions, change = self._derivatives(order), change or ExactMatrix.identity(self.size)
        if arithmetic == RATIONALS:
            exact = [sympy.Rational(str(point)) for point in RATIONALS.array(points)]
            values = RATIONALS.array([[function.subs(X, point) for function in functions] for point in exact])
            return RATIONALS.matmul(values.reshape(-1, self.size), change.rounded_in(RATIONALS).T)
        amplification = np.linalg.cond(change.rounded() / change.rounded().diagonal())
        if arithmetic == FLOAT64 and amplification < _MAX_AMPLIFICATION:
            x = FLOAT64.array(points)
            with np.errstate(all="ignore"):
                columns = np.broadcast_arrays(x, *_compiled(tuple(functions))(x))[1:]
            return FLOAT64.array(np.stack(columns, axis=1)) @ change.rounded().T
        balls = guarded(arithmetic.bits + int(np.log2(min(amplification, 1e300))))
        with balls.context():
            table = [
                [self._ball(function, point) for function in functions]
                for point in as_balls(points, arithmetic)
            ]
        values = np.array(table, dtype=object).reshape(-1, self.size)
        return arithmetic.array(balls.matmul(values, change.rounded(balls).T))

    def _ball(self, function: sympy.Expr, point: arb) -> arb:
        *inner, last = segments(function, self.domain.start, self.domain.end)
        value = None
        for segment in (*inner, last):
            edge = arb.pos_inf() if segment is last else enclose(segment.end)
            if not point >= edge:
                here = enclose(segment.weight, {X: point})
                value = here if value is None else value.union(here)
            if point < edge:
                break
        if value is None or not value.is_finite():
            raise NonFiniteError(f"{function} is not finite at {point}")
        return value


@lru_cache(maxsize=64)
def _compiled(functions: tuple[sympy.Expr, ...]) -> Any:
    return sympy.lambdify(X, list(functions), ["scipy", "numpy"])


def _limit(function: sympy.Expr, point: sympy.Expr, side: int) -> sympy.Expr | None:
    """Return a one-sided limit if it is found to be a finite real number."""
    try:
        if not parameters_of(function, point) and (leading := leading_power(function, point, side)):
            power, value = leading
            return None if power < 0 else sympy.S.Zero if power > 0 else sympy.simplify(value)
        value = sympy.simplify(sympy.limit(function, X, point, "+" if side > 0 else "-"))
    except (AttributeError, NotImplementedError, TypeError, ValueError, sympy.PoleError):
        return None  # sympy has no one error for a limit that it cannot take
    is_real = (value.is_real or parameters_of(value)) and not value.has(
        sympy.AccumBounds, sympy.Limit, sympy.oo, -sympy.oo, sympy.zoo, X
    )
    return value if is_real else None
