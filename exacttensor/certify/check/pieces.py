"""Forms that are proved non-negative, so that an operator stays above what is left when they are taken away."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.bounds import lower_bound
from exacttensor.arithmetic.rigorous.intervals import extent, hull
from exacttensor.bases.interval import Interval
from exacttensor.certify.check import pencil
from exacttensor.certify.check.hamiltonian import Directional, Form, Hamiltonian, summands, whole_power
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import Witness, require
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Term

LINE = Interval.of("line")
BALLS = Balls(20)
_LARGEST_DENOMINATOR = 10_000


class Piece(ABC):
    """A part of an operator that is no less than zero."""

    @abstractmethod
    def form(self, operator: Hamiltonian) -> Form:
        """Return the form, having proved it non-negative on the operator's form domain."""


@dataclass(frozen=True, eq=False)
class Square(Piece):
    """size·(Σ terms)², where each term is a constant or lies in a variable of its own."""

    size: sympy.Expr
    terms: tuple[Term, ...]

    def form(self, operator: Hamiltonian) -> Form:
        operator.require_real(Term(self.size, tuple(pair for term in self.terms for pair in term.factors)))
        require(hull(self.size)[0] >= 0, "a square has a negative weight")
        found = []
        for coefficient, factors in self.terms:
            operator.require_real(Term(coefficient, ()))
            require(len(factors) <= 1, "a term of a square couples variables")
            found.append(Term(self.size * coefficient**2, tuple((j, _square(f)) for j, f in factors)))
        pairs = combinations(self.terms, 2)
        return Form(found + [Term(2 * self.size * a * b, left + right) for (a, left), (b, right) in pairs])


class Power(NamedTuple):
    """coefficient·bᵉˣᵖᵒⁿᵉⁿᵗ, for the base b of a term's factor in one variable, and its weight in a mean."""

    variable: int
    exponent: int
    weight: sympy.Expr
    coefficient: sympy.Expr


@dataclass(frozen=True, eq=False)
class Young(Piece):
    """term + Σ powers + constant, by the inequality of the weighted arithmetic and geometric means.

    If the weights wₖ add up to 1, then Σ sₖ·yₖ ≥ Π (sₖ/wₖ)^wₖ · Π yₖ^wₖ. The constant takes the weight that
    is left. The last product must be the size of the term's factors, apart from those that are bounded.
    """

    term: Term
    powers: tuple[Power, ...]
    constant: sympy.Expr

    def form(self, operator: Hamiltonian) -> Form:
        operator.require_real(self.term)
        factors, size = dict(self.term.factors), _size(self.term.coefficient)
        for j, factor in factors.items():
            if own := [power.weight * power.exponent for power in self.powers if power.variable == j]:
                require(sum(own) == whole_power(factor)[1], "the powers do not make up the term")
            else:
                largest = max(map(abs, extent(factor, operator.parts[j].domain)))
                require(largest < math.inf, "a factor is not bounded")
                size *= Fraction(largest)
        found = [self.term, Term(self.constant, ())]
        for j, exponent, _, coefficient in self.powers:
            require(j in factors and exponent > 0 and exponent % 2 == 0, "a power is not even")
            found.append(Term(coefficient, ((j, whole_power(factors[j])[0] ** exponent),)))
        means = [(power.weight, power.coefficient) for power in self.powers]
        means.append((1 - sympy.Add(*(weight for weight, _ in means)), self.constant))
        require(_outweighs(tuple(means), size), "the powers do not outweigh the term")
        return Form(found)


@dataclass(frozen=True, eq=False)
class Product(Piece):
    """(f − inf f)·g, for a sum f in one variable and a function g ≥ 0 in another."""

    first: tuple[int, sympy.Expr]
    second: tuple[int, sympy.Expr]

    def form(self, operator: Hamiltonian) -> Form:
        (i, f), (j, g) = self.first, self.second
        operator.require_real(
            Term(sympy.S.One, tuple(sorted([self.first, self.second], key=lambda pair: pair[0])))
        )
        least = extent(f, operator.parts[i].domain)[0]
        require(least > -math.inf and extent(g, operator.parts[j].domain)[0] >= 0, "a factor may be negative")
        terms = summands(f - sympy.Rational(least), i)
        return Form(
            [Term(c, tuple(sorted([*own, self.second], key=lambda pair: pair[0]))) for c, own in terms]
        )


@dataclass(frozen=True, eq=False)
class ZeroPoint(Piece):
    """−k·∂ᵢ² + c·xⱼ²·xᵢ² − √(kc)·|xⱼ|, with i `across` and j `along` a valley: an oscillator less level 0."""

    across: int
    along: int
    kinetic: sympy.Expr
    coefficient: sympy.Expr

    def form(self, operator: Hamiltonian) -> Form:
        i, j = self.across, self.along
        wall = Term(self.coefficient, ((min(i, j), X**2), (max(i, j), X**2)))
        operator.require_real(wall)
        operator.require_real(Term(self.kinetic, ()))
        require(operator.parts[i].extends_by_zero, "an end is free")
        require(min(hull(self.kinetic)[0], hull(self.coefficient)[0]) > 0, "the oscillator is not positive")
        slope = sympy.sqrt(sympy.Rational(_size(self.kinetic * self.coefficient, least=True)))
        return Form([wall, Term(-slope, ((j, abs(X)),))], [(i, i, self.kinetic)])


@dataclass(frozen=True, eq=False)
class Ridge(Piece):
    """−share·(w·∇)² + function(y) − e, for y = a·x, where a has the `weights` at its `variables`.

    With w parallel to `direction` and a·w = 1, this acts on each line along w as an operator in y alone, on a
    function extended by zero. `witness` bounds its lowest level e. With no share, e is the infimum.
    """

    variables: tuple[int, ...]
    weights: tuple[sympy.Expr, ...]
    function: sympy.Expr
    share: sympy.Expr = sympy.S.Zero
    direction: Array | None = None
    witness: Witness[SturmLiouville] | None = None

    def domain(self, operator: Hamiltonian) -> Interval:
        """Return an interval that holds every value of y."""
        return operator.parts[self.variables[0]].domain if self.weights == (1,) else LINE

    def terms(self, operator: Hamiltonian) -> list[Term]:
        """Return function(y) as a sum of products."""
        operator.require_variables(self.variables)
        if self.weights == (1,):
            (j,) = self.variables
            operator.require_real(Term(sympy.S.One, ((j, self.function),)))
            return summands(self.function, j)
        found = []
        for weight in self.weights:
            operator.require_real(Term(weight, ()))
        for coefficient, own in summands(self.function, 0):
            operator.require_real(Term(coefficient, ()))
            for constant, factors in _expanded(own[0][1] if own else sympy.S.One, self.weights):
                pairs = zip(self.variables, factors, strict=True)
                found.append(Term(coefficient * constant, tuple(pair for pair in pairs if pair[1] != 1)))
        return found

    def line_operator(self, operator: Hamiltonian) -> SturmLiouville:
        """Return the operator in y."""
        domain = self.domain(operator)
        start, end = ("dirichlet" if end.is_finite else "infinite" for end in (domain.start, domain.end))
        return SturmLiouville(LocalOperator(self.share, self.function), domain, (start, end))

    def form(self, operator: Hamiltonian) -> Form:
        terms = self.terms(operator)
        if self.witness is None or self.direction is None:
            return Form([*terms, _less(extent(self.function, self.domain(operator))[0])])
        operator.require_real(Term(self.share, ()))
        require(
            operator.extends_by_zero and hull(self.share)[0] > 0, "an end is free, or the share is negative"
        )
        require(self.direction.shape == (len(operator),), "the direction has another dimension")
        least = self.witness.levels(self.line_operator(operator), 1, BALLS).lower[0]
        derivative = Directional(self.share, self.direction, self.variables, self.weights)
        return Form([*terms, _less(least)], directional=[derivative])


@dataclass(frozen=True, eq=False)
class Cluster(Piece):
    """An operator in a few `variables`, less its lowest level. Its terms number those variables from 0."""

    variables: tuple[int, ...]
    kinetics: tuple[sympy.Expr, ...]
    terms: tuple[Term, ...]
    witness: Witness[Hamiltonian]

    def own_operator(self, operator: Hamiltonian) -> Hamiltonian:
        """Return the operator in the cluster's variables."""
        operator.require_variables(self.variables)
        require(operator.is_schrodinger, "the kinetic energy is not constant")
        pairs = zip(self.variables, self.kinetics, strict=True)
        return _cluster(tuple(operator.parts[j].having(k, sympy.S.Zero) for j, k in pairs), self.terms)

    def form(self, operator: Hamiltonian) -> Form:
        own = self.own_operator(operator)
        terms = [Term(c, tuple((self.variables[n], f) for n, f in factors)) for c, factors in self.terms]
        for term in terms + [Term(kinetic, ()) for kinetic in self.kinetics]:
            operator.require_real(term)
        require(all(hull(kinetic)[0] > 0 for kinetic in self.kinetics), "a kinetic constant is negative")
        kinetic = [(j, j, k) for j, k in zip(self.variables, self.kinetics, strict=True)]
        return Form([*terms, _less(self.witness.levels(own, 1, BALLS).lower[0])], kinetic)


@dataclass(frozen=True, eq=False)
class CrossDerivatives(Piece):
    """The kinetic matrix less a diagonal one, if that difference is positive definite apart from rows of zeros."""

    diagonal: tuple[sympy.Expr, ...]

    def form(self, operator: Hamiltonian) -> Form:
        require(not operator.lent and len(self.diagonal) == len(operator), "the diagonal does not fit")
        own = enumerate(zip(operator.parts, self.diagonal, strict=True))
        taken = [
            *operator.cross,
            *((j, j, part.kinetic - kept) for j, (part, kept) in own if kept != part.kinetic),
        ]
        rows = sorted({j for entry in taken for j in entry[:2]})
        difference = operator.kinetic_matrix(BALLS) - BALLS.eye(len(operator)) * BALLS.array(
            list(self.diagonal)
        )
        require(
            rows
            and pencil.eigenvalues(difference[np.ix_(rows, rows)], BALLS.eye(len(rows)), BALLS, rough=True)[0]
            > 0,
            "the diagonal is too large",
        )
        return Form(kinetic=taken)


def _less(least: object) -> Term:
    """Return the constant term that takes away no more than a lower bound."""
    require(least > -math.inf, "a piece has no lower bound")  # type: ignore[operator]
    return Term(-sympy.Rational(float(lower_bound(least))), ())


def _size(constant: sympy.Expr, least: bool = False) -> Fraction:
    """Return at least |constant|; or with `least`, at most a positive constant."""
    if constant.is_Rational:
        return Fraction(abs(constant.p), constant.q)
    return Fraction(max(hull(constant)[0], 0) if least else max(map(abs, hull(constant))))


@lru_cache(maxsize=1024)
def _outweighs(means: tuple[tuple[sympy.Expr, sympy.Expr], ...], size: Fraction) -> bool:
    """Return whether Π (s/w)^w ≥ size for the pairs (w, s), in whole numbers."""
    if not all(number.is_Rational and number.p >= 0 for pair in means for number in pair):
        return False
    denominator = int(np.lcm.reduce([weight.q for weight, _ in means], dtype=object))
    powers = ((s / weight) ** (weight * denominator) for weight, s in means if weight)
    return denominator <= _LARGEST_DENOMINATOR and bool(
        math.prod(powers) >= sympy.Rational(size**denominator)
    )


@lru_cache(maxsize=1024)
def _square(factor: sympy.Expr) -> sympy.Expr:
    return sympy.expand_multinomial(factor**2)


@lru_cache(maxsize=1024)
def _expanded(
    factor: sympy.Expr, weights: tuple[sympy.Expr, ...]
) -> list[tuple[sympy.Expr, list[sympy.Expr]]]:
    """Return a power or an exponential of a·x + b·y as constants times a factor in x and one in y."""
    require(len(weights) == 2, "a ridge has one or two variables")
    a, b = weights
    base, degree = (X, 0) if factor == 1 else whole_power(factor)
    if base == X:
        return [
            (math.comb(degree, n) * a ** (degree - n) * b**n, [X ** (degree - n), X**n])
            for n in range(degree + 1)
        ]
    is_exponential = isinstance(factor, sympy.exp) and (rate := factor.args[0] / X).is_number
    require(is_exponential and math.isfinite(hull(rate)[0]), "a ridge is no sum of powers and exponentials")
    return [(sympy.S.One, [sympy.exp(rate * a * X), sympy.exp(rate * b * X)])]


@lru_cache(maxsize=256)
def _cluster(parts: tuple[SturmLiouville, ...], terms: tuple[Term, ...]) -> Hamiltonian:
    return Hamiltonian(parts).minus([Form([Term(-coefficient, factors) for coefficient, factors in terms])])
