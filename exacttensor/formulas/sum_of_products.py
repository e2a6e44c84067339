"""Sums of products of one-variable factors, with rational coefficients.

An expansion maps monomials to coefficients. A monomial is a tuple of (variable, factor), variables
ascending. A factor is an `int` n for xⁿ, so that polynomials never touch sympy, or else an expression
in X. An irrational coefficient is the factor of the extra variable `CONSTANT`.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import comb, prod
from operator import itemgetter
from typing import Any, TypeAlias

import sympy

from exacttensor.errors import LimitError
from exacttensor.formulas.limits import MAX_EXPONENT, MAX_FACTORS, MAX_STEPS
from exacttensor.formulas.rationals import SHORT_BITS, Rational, bits, checked, from_sympy, to_sympy
from exacttensor.formulas.symbols import X

Factor: TypeAlias = Any
Monomial: TypeAlias = tuple[tuple[int, Factor], ...]
Expansion: TypeAlias = dict[Monomial, Rational]

CONSTANT = -1
_EXPAND_UP_TO = 256
"""A product of sums in separate variables that has more terms than this stays a single term."""

_variable_of = itemgetter(0)


def too_many_steps() -> LimitError:
    """Return the error for a formula that expands past the limit."""
    return LimitError(f"expanding the formula takes more than {MAX_STEPS:,} steps")


def check_exponent(exponent: Any) -> None:
    """Refuse a power past the limit."""
    if abs(exponent) > MAX_EXPONENT:
        raise LimitError(f"an exponent is at most {MAX_EXPONENT:,} in size")


def variables(expansion: Expansion) -> set[int]:
    """Return the variables that occur."""
    return {variable for monomial in expansion for variable, _ in monomial} - {CONSTANT}


@lru_cache(maxsize=4096)
def factor_expression(factor: Factor) -> sympy.Expr:
    """Return a factor as an expression in X."""
    return X**factor if type(factor) is int else factor


def to_expression(expansion: Expansion) -> sympy.Expr:
    """Return an expansion in at most one variable as an expression in X."""
    return _expression(
        tuple(
            (int(value.numerator), int(value.denominator), *(factor for _, factor in monomial))
            for monomial, value in expansion.items()
        )
    )


@lru_cache(maxsize=4096)
def _expression(terms: tuple[tuple[Factor, ...], ...]) -> sympy.Expr:
    return sympy.Add(
        *(sympy.Mul(sympy.Rational(p, q), *map(factor_expression, factors)) for p, q, *factors in terms)
    )


def from_expression(expression: sympy.Expr, variable: int = CONSTANT) -> Expansion:
    """Return a constant, or an expression in X put in one variable, with a term for each summand."""
    return add(single_term(term, variable) for term in sympy.Add.make_args(expression))


def single_term(expression: sympy.Expr, variable: int) -> Expansion:
    """Return an expression in X as one term, even if it is a sum."""
    coefficient, constant, factor = _split(expression)
    monomial = tuple(pair for pair in ((CONSTANT, constant), (variable, factor)) if pair[1] is not None)
    return {monomial: coefficient} if coefficient else {}


@lru_cache(maxsize=4096)
def _split(expression: sympy.Expr) -> tuple[Rational, Factor, Factor]:
    """Return the rational, the irrational and the variable part of a product; None for a part that is 1."""
    coefficient, rest = expression.as_coeff_Mul(rational=True)
    constant, factor = rest.as_independent(X, as_Add=False) if rest.has(X) else (rest, sympy.S.One)
    if factor.is_Mul and len(factor.args) > MAX_FACTORS:
        raise LimitError(f"a product holds at most {MAX_FACTORS} functions of one variable")
    base, exponent = factor.as_base_exp()
    if base == X and exponent.is_Integer and exponent > 0:
        check_exponent(exponent)
        factor = int(exponent)
    return (
        from_sympy(coefficient),
        None if constant is sympy.S.One else constant,
        None if factor is sympy.S.One else factor,
    )


def add(expansions: Iterable[Expansion]) -> Expansion:
    """Return the sum, like terms merged."""
    total: Expansion = {}
    long: Expansion = {}
    for expansion in expansions:
        for monomial, value in expansion.items():
            if monomial not in total:
                total[monomial] = value
            elif bits(recent := total[monomial] + value) > SHORT_BITS:
                long[monomial], total[monomial] = checked(long.get(monomial, 0) + recent), 0
            else:
                total[monomial] = checked(recent)
    for monomial, value in long.items():
        total[monomial] = checked(total[monomial] + value)
    return {monomial: value for monomial, value in total.items() if value}


def scale(expansion: Expansion, number: Rational) -> Expansion:
    """Return the product with a rational number."""
    return {monomial: checked(value * number) for monomial, value in expansion.items()} if number else {}


def multiply(expansions: Sequence[Expansion], coefficient: Rational = 1) -> Expansion:
    """Return `coefficient` times the product, in time linear in the number of single-term operands."""
    pairs: list[tuple[int, Factor]] = []
    sums = []
    for expansion in _unexpanded(expansions):
        if len(expansion) == 1:
            ((monomial, value),) = expansion.items()
            pairs += monomial
            if value != 1:
                coefficient = checked(coefficient * value)
        else:
            sums.append(expansion)
    monomial, coefficient = _merged(pairs, coefficient)
    product = {monomial: coefficient} if coefficient else {}
    _check_work(sums)
    for expansion in sums:
        product = add(_shifted(product, monomial, value) for monomial, value in expansion.items())
    return product


def _shifted(expansion: Expansion, monomial: Monomial, number: Rational) -> Expansion:
    """Return the product with one term."""
    product: Expansion = {}
    for other, value in expansion.items():
        merged, value = _merged([*other, *monomial], checked(value * number))
        product[merged] = product.get(merged, 0) + value
    return product


def _merged(pairs: list[tuple[int, Factor]], coefficient: Rational) -> tuple[Monomial, Rational]:
    """Return the monomial and the coefficient of a product of factors."""
    factors = dict(pairs)
    if len(factors) < len(pairs):
        factors = {}
        while pairs:
            variable, factor = pairs.pop()
            other = factors.pop(variable, None)
            if other is None:
                factors[variable] = factor
            elif type(factor) is int and type(other) is int:
                check_exponent(factor + other)
                factors[variable] = factor + other
            else:
                product = single_term(factor_expression(factor) * factor_expression(other), variable)
                monomial, value = next(iter(product.items()), ((), 0))
                pairs += monomial
                coefficient = checked(coefficient * value)
    return tuple(sorted(factors.items(), key=_variable_of)), coefficient


def _unexpanded(expansions: Sequence[Expansion]) -> Sequence[Expansion]:
    """Turn each one-variable sum into one factor where expanding would explode, as in ∏(1 + xᵢ²)."""
    if prod(map(len, expansions)) <= _EXPAND_UP_TO:
        return expansions
    operands, by_variable = [], dict[int, list[Expansion]]()
    for expansion in expansions:
        if len(expansion) > 1 and len(used := variables(expansion)) == 1:
            by_variable.setdefault(used.pop(), []).append(expansion)
        else:
            operands.append(expansion)
    if len(by_variable) < 2:
        return expansions
    return operands + [
        single_term(to_expression(multiply(group)), variable) for variable, group in by_variable.items()
    ]


def _check_work(sums: Sequence[Expansion]) -> None:
    """Refuse a product that is too long to expand, before starting on it.

    A partial product has no more terms than there are monomials of its degree in its generators.
    """
    if len(sums) < 2 or prod(map(len, sums)) <= MAX_STEPS // len(sums):
        return
    generators: set[tuple[int, Factor]] = set()
    size, degree, work = 1, 0, 0
    for expansion in sums:
        work += size * len(expansion)
        if work > MAX_STEPS:
            raise too_many_steps()
        generators.update((v, 1 if type(f) is int else f) for monomial in expansion for v, f in monomial)
        degree += max((sum(f if type(f) is int else 1 for _, f in m) for m in expansion), default=0)
        size = min(size * len(expansion), comb(len(generators) + degree, degree))


def split_irrational(monomial: Monomial) -> tuple[sympy.Expr | None, Monomial]:
    """Return a monomial's irrational coefficient, if it has one, and its factors."""
    return (monomial[0][1], monomial[1:]) if monomial and monomial[0][0] == CONSTANT else (None, monomial)


def collect(terms: Iterable[tuple[Any, sympy.Expr | None, Rational]]) -> dict[Any, sympy.Expr]:
    """Return for each key the sum of irrational × rational over its terms (key, irrational, rational)."""
    parts: dict[Any, list[sympy.Expr]] = {}
    for key, irrational, value in terms:
        number = to_sympy(value) if irrational is None else to_sympy(value) * irrational
        parts.setdefault(key, []).append(number)
    return {key: sympy.Add(*numbers) if len(numbers) > 1 else numbers[0] for key, numbers in parts.items()}


def coefficients(expansion: Expansion) -> dict[Monomial, sympy.Expr]:
    """Return the whole coefficient, as a sympy constant, of each product of factors."""
    parts = zip(map(split_irrational, expansion), expansion.values(), strict=True)
    return collect((factors, irrational, value) for (irrational, factors), value in parts)


def as_product(expansion: Expansion) -> dict[int, sympy.Expr] | None:
    """Return one expression for each variable and for `CONSTANT` whose product is the expansion, if any.

    The coefficients of such a product form a tensor of rank one, which its fibres through any entry fix.
    """
    terms = [(dict(monomial), value) for monomial, value in coefficients(expansion).items()]
    fixed, pivot = terms[0]
    fibres: dict[int, dict[Factor, sympy.Expr]] = {variable: {} for variable in variables(expansion)}
    for factors, value in terms:
        differing = {variable for variable, _ in factors.items() ^ fixed.items()}
        if len(differing) <= 1:
            for variable in differing or fibres:
                fibres[variable][factors.get(variable, 0)] = value / pivot
    if prod(map(len, fibres.values())) != len(terms):
        return None
    for factors, value in terms:
        parts = (fibre.get(factors.get(variable, 0), 0) for variable, fibre in fibres.items())
        if sympy.expand(prod(parts, start=pivot) - value) != 0:
            return None
    return {CONSTANT: pivot} | {
        variable: sympy.Add(*(value * factor_expression(factor) for factor, value in fibre.items()))
        for variable, fibre in fibres.items()
    }
