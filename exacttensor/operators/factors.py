"""The factors of an operator that do not commute with functions: derivatives and given matrices.

They stand in a sum of products (`formulas.sum_of_products`) beside its powers and functions of X.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NoReturn, TypeAlias

import sympy

from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.bases.interval import Interval
from exacttensor.errors import FormulaError, LimitError, MismatchError, NonFiniteError
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import to_text
from exacttensor.operators.continuity import has_jumps

MAX_ORDER = 16
ONE, HALF = sympy.S.One, sympy.S.Half

Entries: TypeAlias = tuple[tuple[tuple[int, int], sympy.Expr], ...]
"""The ((row, column), value) of a matrix that are not zero, in ascending order."""


class Noncommuting:
    """A factor that is no function of X."""

    def _sympy_(self) -> NoReturn:
        raise FormulaError("an operator cannot stand in a function, a condition, a root or a denominator")


@dataclass(frozen=True)
class Word(Noncommuting):
    """w₀ D w₁ D … D wₙ as it was written, with D = d/dx and each weight an expression in X."""

    weights: tuple[sympy.Expr, ...]

    def __post_init__(self) -> None:
        if len(self.weights) > MAX_ORDER + 1:
            raise LimitError(f"the order of a derivative is at most {MAX_ORDER}")


@dataclass(frozen=True)
class Derivative(Noncommuting):
    """(−1)ᵐ Dᵐ w Dᵐ for the order 2m, and (−1)ᵐ Dᵐ ½(wD + Dw) Dᵐ for the order 2m + 1.

    Every differential operator is a sum of these and a function in one way only. Even orders are symmetric,
    and odd ones are skew.
    """

    order: int
    weight: sympy.Expr

    def words(self) -> list[tuple[sympy.Expr, Word]]:
        """Return the coefficients and words that add up to it."""
        m, odd = divmod(self.order, 2)
        sides, sign = (ONE,) * m, sympy.Integer(-1) ** m
        middles = [(self.weight, ONE), (ONE, self.weight)] if odd else [(self.weight,)]
        return [(sign / len(middles), Word((*sides, *middle, *sides))) for middle in middles]


KINETIC = Derivative(2, ONE)
"""−d²/dx²."""


@dataclass(frozen=True)
class Matrix(Noncommuting):
    """A matrix on the levels 0, 1, … of a discrete variable. `size` is their number, if the matrix fixes it."""

    entries: Entries
    size: int | None = None

    @classmethod
    def of(cls, entries: Mapping[tuple[int, int], sympy.Expr], size: int | None = None) -> "Matrix":
        """Return the matrix with the given entries, some of which may be zero."""
        return cls(tuple(sorted((place, value) for place, value in entries.items() if value != 0)), size)

    @cached_property
    def _hash(self) -> int:
        return hash(self.entries)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def T(self) -> "Matrix":
        """The transpose."""
        return Matrix.of({(b, a): value for (a, b), value in self.entries}, self.size)

    @cached_property
    def least_size(self) -> int:
        """The number of levels that it needs."""
        return self.size or 1 + max((max(place) for place, _ in self.entries), default=0)

    def __matmul__(self, other: "Matrix") -> "Matrix":
        size = self.size or other.size
        if size and (max(self.least_size, other.least_size) > size or (other.size or size) != size):
            raise MismatchError(f"matrices of {self.least_size} and {other.least_size} levels are multiplied")
        rows, products = defaultdict(list), defaultdict(list)
        for (k, b), value in other.entries:
            rows[k].append((b, value))
        for (a, k), first in self.entries:
            for b, second in rows[k]:
                products[a, b].append(first * second)
        return Matrix.of({place: sympy.expand_mul(sympy.Add(*p)) for place, p in products.items()}, size)

    def scaled(self, function: sympy.Expr, axis: int) -> "Matrix":
        """Return function · matrix for the axis 0, and matrix · function for the axis 1."""
        entries = {place: value * at_level(function, place[axis]) for place, value in self.entries}
        return Matrix.of(entries, self.size)


SX = Matrix.of({(0, 1): ONE, (1, 0): ONE}, 2)
SZ = Matrix.of({(0, 0): ONE, (1, 1): -ONE}, 2)


def at_level(function: sympy.Expr, level: int) -> sympy.Expr:
    """Return the value of an expression in X at a level."""
    value = function.subs(X, level)
    if not value.is_real:
        raise NonFiniteError(f"{to_text(function)} is not a finite real number at the level {level}")
    return value


@lru_cache(maxsize=4096)
def power_at(function: sympy.Expr, domain: Interval, side: int) -> tuple[sympy.Expr, ...] | None:
    """Return (α, c) if a function is like c · distanceᵅ at the start (side 0) or the end of a domain."""
    function = segments(function, domain.start, domain.end)[-side].weight
    if not function.has(X):
        return sympy.S.Zero, function
    return leading_power(function, (domain.start, domain.end)[side], (-1) ** side)


def value_at(function: sympy.Expr, domain: Interval, side: int) -> sympy.Expr | None:
    """Return the limit at the start (side 0) or the end of a domain; None if no finite one is found."""
    if (found := power_at(function, domain, side)) is None or (sign := compare(found[0], sympy.S.Zero)) < 0:
        return None
    return sympy.S.Zero if sign else found[1]


@lru_cache(maxsize=4096)
def normal_form(word: Word) -> tuple[tuple[int, sympy.Expr], ...]:
    """Return the (order, weight) of each `Derivative` in a word; the order 0 is a function.

    Weights move inwards by wD = Dw − w′, so one that stands in the middle, as in D w D, may have jumps.
    """
    weights, order = word.weights, len(word.weights) - 1
    low, high = order // 2, (order + 1) // 2
    outer = [place for place, weight in enumerate(weights) if weight != 1 and not low <= place <= high]
    if outer:
        place = outer[0]
        inwards = 1 if place < low else -1
        first = min(place, place + inwards)
        before, after = weights[:first], weights[first + 2 :]
        weight, neighbour = weights[place], weights[place + inwards]
        moved = (ONE, weight * neighbour)[::inwards]
        parts = [*normal_form(Word((*before, *moved, *after)))]
        if (change := -inwards * slope(weight) * neighbour) != 0:
            parts += normal_form(Word((*before, change, *after)))
    elif low == high:
        parts = [(order, (-1) ** low * weights[low])]
    else:  # a D b = ½(abD + Dab) + ½(ab′ − a′b)
        a, b = weights[low], weights[high]
        rest = HALF * (a * slope(b) - slope(a) * b)
        parts = [(order, (-1) ** low * a * b), (order - 1, (-1) ** low * rest)]
    totals: dict[int, sympy.Expr] = defaultdict(int)
    for degree, weight in parts:
        totals[degree] += weight
    return tuple((degree, weight) for degree, weight in totals.items() if weight != 0)


def slope(weight: sympy.Expr) -> sympy.Expr:
    """Return the derivative of a coefficient, refusing one that may hold a point mass."""
    if has_jumps(weight):
        raise FormulaError(
            f"the coefficient `{to_text(weight)[:60]}` may jump, so it has no derivative; "
            "such a coefficient stands between two derivatives, as in D[0]*(...)*D[0]"
        )
    return weight.diff(X)
