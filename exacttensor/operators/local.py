"""Operators in one variable."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.families.indicator import Indicator
from exacttensor.errors import MismatchError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.sum_of_products import Factor, factor_expression
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import to_text
from exacttensor.operators.factors import ONE, Derivative, Entries, Matrix, Word, normal_form

ZERO = sympy.S.Zero


@dataclass(frozen=True)
class LocalOperator(PrintsInFull):
    """u ↦ −(kinetic · u′)′ + potential · u, with exact expressions in X, and what else is given.

    `derivatives` holds the (order, weight) of each `Derivative` of an order other than 2. `ends` holds the
    coefficients of the terms u·v at the start and at the end of the domain, which Robin conditions add to the
    weak form. `entries` is a matrix on the levels of a discrete variable.
    """

    kinetic: sympy.Expr
    potential: sympy.Expr
    derivatives: tuple[tuple[int, sympy.Expr], ...] = ()
    ends: tuple[sympy.Expr, sympy.Expr] = (ZERO, ZERO)
    entries: Entries = ()

    def __post_init__(self) -> None:
        for name, value in (("kinetic", self.kinetic), ("potential", self.potential)):
            if not isinstance(value, sympy.Expr):
                object.__setattr__(self, name, exact_number(value))

    @staticmethod
    def of(terms: Iterable[tuple[Factor, sympy.Expr]]) -> "LocalOperator":
        """Return the sum of coefficient · factor over pairs (factor, coefficient). None or 0 is the factor 1."""
        return _combination(tuple(terms))

    @property
    def is_schrodinger(self) -> bool:
        """Whether it is a constant multiple of d²/dx² plus a function."""
        return not (self.kinetic.has(X) or self.derivatives or self.entries) and self.ends == (0, 0)

    @property
    def is_function(self) -> bool:
        """Whether it only multiplies by `potential`."""
        return self.kinetic == 0 and self.is_schrodinger

    @property
    def orders(self) -> dict[int, sympy.Expr]:
        """The weight of each order of `Derivative` that occurs; that of the order 0 is the potential."""
        parts = ((2, self.kinetic), (0, self.potential), *self.derivatives)
        return {order: weight for order, weight in parts if weight != 0}

    def times(self, function: sympy.Expr) -> "LocalOperator":
        """Return function · A, for an operator without `ends`."""
        if function == 1:
            return self
        terms: list[tuple[Factor, sympy.Expr]] = [(Matrix(self.entries).scaled(function, 0), ONE)]
        for order, weight in self.orders.items():
            for constant, word in Derivative(order, weight).words():
                parts = normal_form(Word((function * word.weights[0], *word.weights[1:])))
                terms += [(Derivative(*part), constant) for part in parts]
        return LocalOperator.of(terms)

    def weak_terms(self) -> list[tuple[sympy.Expr, int, int]]:
        """Return the (w, p, q) with ⟨u, Av⟩ = Σ ∫ w u⁽ᵖ⁾ v⁽ᵠ⁾ dx, apart from `ends` and `entries`."""
        terms = []
        for order, weight in self.orders.items():
            m, odd = divmod(order, 2)
            terms += [(weight / 2, m, m + 1), (-weight / 2, m + 1, m)] if odd else [(weight, m, m)]
        return terms

    def matrix(self, basis: Basis, other: Basis | None = None) -> ExactMatrix:
        """Return the weak form between the functions of `basis` and those of `other`, or else its own."""
        other = other or basis
        if isinstance(basis.raw, Indicator) and (self.kinetic != 0 or self.derivatives):
            raise MismatchError("functions on a finite set have no derivative")
        shape = basis.size, other.size
        terms, parts = self.weak_terms(), []
        joint = None if self.kinetic == 0 else basis.joint_energy(self.kinetic, self.potential, other)
        if joint is not None:
            terms, parts = replace(self, kinetic=ZERO, potential=ZERO).weak_terms(), [joint]
        parts += [basis.matrix(weight, (p, q), other) for weight, p, q in terms]
        for side, coefficient in enumerate(self.ends):
            if coefficient != 0:
                parts.append(basis.end_values()[side] @ other.end_values()[side].T * coefficient)
        if self.entries:
            given = self._given(basis.raw, shape)
            if basis.raw is not basis or other.raw is not other:
                given = basis.matrix(other=basis.raw) @ given @ other.raw.matrix(other=other)
            parts.append(given)
        return total(parts, shape) if parts else ExactMatrix.of(shape, ())

    def rounded(self, basis: Basis, arithmetic: Arithmetic) -> Array:
        """Return `matrix(basis)`, rounded once."""
        return self.matrix(basis).rounded_in(arithmetic)

    def _given(self, basis: Basis, shape: tuple[int, int]) -> ExactMatrix:
        needed = Matrix(self.entries).least_size
        if not isinstance(basis, Indicator) or len(basis.levels) < needed:
            raise MismatchError(f"a given matrix needs an indicator basis of {needed} levels, not {basis!r}")
        kept = {(a, b): value for (a, b), value in self.entries if a < shape[0] and b < shape[1]}
        return ExactMatrix.from_entries(shape, kept)

    def __str__(self) -> str:
        kinetic = to_text(self.kinetic)
        second = f"-d/dx ({kinetic}) d/dx" if self.kinetic.has(X) else f"-({kinetic}) d²/dx²"
        parts = [second] * (self.kinetic != 0) + [to_text(self.potential)]
        parts += [f"(order {order}, weight {to_text(weight)})" for order, weight in self.derivatives]
        parts += [f"({to_text(c)}) δ({end})" for c, end in zip(self.ends, ("start", "end"), strict=True) if c]
        parts += [f"({to_text(value)}) |{a}⟩⟨{b}|" for (a, b), value in self.entries]
        return " + ".join(parts)


IDENTITY = LocalOperator(ZERO, sympy.S.One)


@lru_cache(maxsize=4096)
def _combination(terms: tuple[tuple[Factor, sympy.Expr], ...]) -> LocalOperator:
    weights, entries = defaultdict(list), defaultdict(list)
    for factor, coefficient in terms:
        if isinstance(factor, Matrix):
            for place, value in factor.entries:
                entries[place].append(coefficient * value)
        elif isinstance(factor, Derivative):
            weights[factor.order].append(coefficient * factor.weight)
        else:
            weights[0].append(coefficient * factor_expression(factor or 0))
    sums = {order: sympy.Add(*parts) for order, parts in sorted(weights.items())}
    matrix = Matrix.of({place: sympy.Add(*parts) for place, parts in entries.items()})
    return LocalOperator(sums.pop(2, ZERO), sums.pop(0, ZERO), tuple(sums.items()), entries=matrix.entries)
