"""Exact products, adjoints and equality of operators that are held as sums of products.

An operator is in normal form if no factor is a `Word`. Sums and multiples are those of `sum_of_products`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import TypeAlias

import sympy

from exacttensor.errors import MismatchError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas import symbols
from exacttensor.formulas.limits import MAX_STEPS
from exacttensor.formulas.signs import compare
from exacttensor.formulas.sum_of_products import CONSTANT, Expansion, Factor, Monomial, factor_expression
from exacttensor.formulas.symbols import X
from exacttensor.operators.factors import (
    ONE,
    Derivative,
    Matrix,
    Noncommuting,
    Word,
    at_level,
    normal_form,
)

Rule: TypeAlias = Callable[[int, Factor], Expansion | None]
"""What stands in the place of a variable's factor, or None to keep it."""


def multiplies(monomial: Monomial) -> bool:
    """Return whether a term is a function, with no derivative and no matrix."""
    return not [factor for _, factor in monomial if isinstance(factor, Noncommuting)]


def term(variable: int, factor: Factor, coefficient: sympy.Expr = ONE) -> Expansion:
    """Return a constant times one factor."""
    constant = sums.from_expression(coefficient)
    return {(*irrational, (variable, factor)): value for irrational, value in constant.items()}


def matrix_term(variable: int, matrix: Matrix) -> Expansion:
    """Return a matrix as a term, scaled so that rational multiples of one matrix merge."""
    if not matrix.entries:
        return {}
    first = matrix.entries[0][1].as_coeff_Mul(rational=True)[0]
    if first != 1:
        matrix = Matrix(tuple((place, value / first) for place, value in matrix.entries), matrix.size)
    if len(matrix.entries) == matrix.size and all(a == b and v == 1 for (a, b), v in matrix.entries):
        return sums.from_expression(first)
    return term(variable, matrix, first)


def product(left: Expansion, right: Expansion) -> Expansion:
    """Return left ∘ right. Where both act on one variable, no factor may be a `Derivative`."""
    if len(left) * len(right) > MAX_STEPS:
        raise sums.too_many_steps()
    return sums.add(_of_terms(a, b, s * t) for a, s in left.items() for b, t in right.items())


def _of_terms(left: Monomial, right: Monomial, value: sums.Rational) -> Expansion:
    first, second = dict(left), dict(right)
    composed = [
        _composed(variable, first.pop(variable), second.pop(variable))
        for variable in first.keys() & second.keys()
        if isinstance(first[variable], Noncommuting) or isinstance(second[variable], Noncommuting)
    ]
    return sums.multiply([{tuple(first.items()): 1}, {tuple(second.items()): 1}, *composed], value)


@lru_cache(maxsize=4096)
def _composed(variable: int, left: Factor, right: Factor) -> Expansion:
    """Return the product of two factors of one variable, as at most one term."""
    kinds = {type(left), type(right)}
    if kinds == {Word, Matrix}:
        raise MismatchError(f"x[{variable}] has both a derivative and a matrix, but only one can apply")
    if Word in kinds:
        a, b = (f.weights if isinstance(f, Word) else (factor_expression(f),) for f in (left, right))
        return term(variable, Word((*a[:-1], a[-1] * b[0], *b[1:])))
    if kinds == {Matrix}:
        return matrix_term(variable, left @ right)
    matrix, function, axis = (left, right, 1) if isinstance(left, Matrix) else (right, left, 0)
    return matrix_term(variable, matrix.scaled(factor_expression(function), axis))


def substituted(operator: Expansion, rule: Rule) -> Expansion:
    """Return the operator with factors replaced by sums in the same variable."""

    def terms() -> Iterator[Expansion]:
        for monomial, value in operator.items():
            found = [rule(*pair) for pair in monomial]
            kept = tuple(pair for pair, new in zip(monomial, found, strict=True) if new is None)
            yield reduce(product, (new for new in found if new is not None), {kept: value})

    return sums.add(terms())


def normalised(operator: Expansion) -> Expansion:
    """Return the normal form."""

    def rule(variable: int, factor: Factor) -> Expansion | None:
        if not isinstance(factor, Word):
            return None
        return sums.add(
            term(variable, Derivative(order, weight), constant) if order else function
            for order, total in normal_form(factor)
            for constant, weight, function in _summands(total, variable)
        )

    return substituted(operator, rule)


@lru_cache(maxsize=4096)
def _summands(weight: sympy.Expr, variable: int) -> list[tuple[sympy.Expr, sympy.Expr, Expansion]]:
    """Return each summand of a weight as a constant, an expression in X, and their product as a term."""
    parts = sympy.Add.make_args(sympy.expand_mul(weight, deep=False))
    pairs = (part.as_independent(X, as_Add=False) for part in parts)
    return [(constant, rest, sums.single_term(constant * rest, variable)) for constant, rest in pairs]


def _in_words(operator: Expansion) -> Expansion:
    def rule(variable: int, factor: Factor) -> Expansion | None:
        if not isinstance(factor, Derivative):
            return None
        return sums.add(term(variable, word, coefficient) for coefficient, word in factor.words())

    return substituted(operator, rule)


def composition(left: Expansion, right: Expansion) -> Expansion:
    """Return left ∘ right, all in normal form."""
    return normalised(product(_in_words(left), _in_words(right)))


def commutator(left: Expansion, right: Expansion) -> Expansion:
    """Return left ∘ right − right ∘ left in normal form, from the pairs of terms that share a variable."""
    touching: dict[int, Expansion] = defaultdict(dict)
    for monomial, value in _in_words(right).items():
        for variable, _ in sums.split_irrational(monomial)[1]:
            touching[variable][monomial] = value

    def terms() -> Iterator[Expansion]:
        for monomial, value in _in_words(left).items():
            near = {m: v for variable, _ in monomial for m, v in touching[variable].items()}
            yield product({monomial: value}, near)
            yield product(near, {monomial: -value})

    return normalised(sums.add(terms()))


def adjoint(operator: Expansion) -> Expansion:
    """Return the formal adjoint in L² of an operator in normal form."""

    def rule(variable: int, factor: Factor) -> Expansion | None:
        if isinstance(factor, Matrix) and factor != factor.T:
            return matrix_term(variable, factor.T)
        return term(variable, factor, -ONE) if isinstance(factor, Derivative) and factor.order % 2 else None

    return substituted(operator, rule)


def difference(left: Expansion, right: Expansion, sizes: Mapping[int, int]) -> Expansion:
    """Return left − right without the terms that are proved to cancel, so that equal operators leave none.

    `sizes` gives the number of levels of discrete variables. Linear relations among matrices are all found;
    those among functions, such as sin² + cos² = 1, are left to sympy.
    """
    rest = sums.add([left, sums.scale(right, -1)])
    for variable in {v for monomial in rest for v, factor in monomial if isinstance(factor, Matrix)} | set(
        sizes.keys() & sums.variables(rest)
    ):
        rest = _in_independent_matrices(rest, variable, sizes.get(variable))
    groups: dict[Monomial, Expansion] = defaultdict(dict)
    for monomial, value in rest.items():
        kinds = tuple(
            (variable, factor.order if isinstance(factor, Derivative) else factor)
            for variable, factor in monomial
            if isinstance(factor, Noncommuting)
        )
        groups[kinds][monomial] = value
    return sums.add(group for group in groups.values() if not _vanishes(group))


def _in_independent_matrices(operator: Expansion, variable: int, size: int | None) -> Expansion:
    """Return the operator with each factor of a variable that depends on others written in those."""
    factors = [0, *(factor for monomial in operator for v, factor in monomial if v == variable)]
    echelon: list[tuple[tuple[int, int], dict[Factor, sympy.Expr]]] = []
    relations: dict[Factor, Expansion] = {}
    for factor in dict.fromkeys(factors):
        if isinstance(factor, Matrix):
            row: dict[Factor, sympy.Expr] = dict(factor.entries)
        elif size and not isinstance(factor, Noncommuting):
            row = {(a, a): at_level(factor_expression(factor), a) for a in range(size)}
        else:
            continue
        row[factor] = ONE  # beside its entries, a row records which combination of factors it is
        for pivot, other in echelon:
            if (ratio := row.get(pivot, 0) / other[pivot]) != 0:
                row |= {key: sympy.expand(row.get(key, 0) - ratio * value) for key, value in other.items()}
        row = {key: value for key, value in row.items() if compare(value, sympy.S.Zero)}
        if (place := next((key for key in row if type(key) is tuple), None)) is not None:
            echelon.append((place, row))
        else:
            del row[factor]
            parts = (term(variable, f, -c) if f else sums.from_expression(-c) for f, c in row.items())
            relations[factor] = sums.add(parts)
    return substituted(operator, lambda v, factor: relations.get(factor) if v == variable else None)


def _vanishes(group: Expansion) -> bool:
    """Return whether the coefficients of terms with the same derivatives and matrices add up to zero."""
    if all(type(factor) is int for monomial in group for _, factor in monomial):
        return False
    total = sympy.Add(
        *(
            sympy.Mul(constant, *(coefficient_of(f).subs(X, symbols.variable(v)) for v, f in monomial))
            for monomial, constant in sums.coefficients(group).items()
        )
    )
    point = {symbol: sympy.Rational(5 + k, 13 + 2 * k) for k, symbol in enumerate(total.free_symbols)}
    sample = total.xreplace(point).n(15, chop=True)
    return not (sample.is_finite and sample != 0) and sympy.simplify(total) == 0


def coefficient_of(factor: Factor) -> sympy.Expr:
    """Return the function of X in a factor."""
    if isinstance(factor, Derivative):
        return factor.weight
    return ONE if isinstance(factor, Matrix) else factor_expression(factor)


def order(monomial: Monomial) -> int:
    """Return the number of derivatives in a term."""
    return sum(factor.order for _, factor in monomial if isinstance(factor, Derivative))


def matrix_sizes(operator: Expansion, known: Mapping[int, int]) -> dict[int, int]:
    """Return `known` and the numbers of levels that matrices fix. All factors of a variable must agree."""
    pairs = {
        p for monomial in operator for p in monomial if p[0] != CONSTANT and isinstance(p[1], Noncommuting)
    }
    matrices = [(variable, factor) for variable, factor in pairs if isinstance(factor, Matrix)]
    sizes = {variable: matrix.size for variable, matrix in matrices if matrix.size} | dict(known)
    for variable, matrix in matrices:
        size = sizes.get(variable, matrix.least_size)
        if matrix.least_size > size or (matrix.size or size) != size:
            raise MismatchError(
                f"x[{variable}] has {size} levels, but a matrix of {matrix.least_size} acts on it"
            )
    discrete = sizes.keys() | {variable for variable, _ in matrices}
    for variable, factor in pairs:
        if isinstance(factor, Derivative) and variable in discrete:
            raise MismatchError(f"x[{variable}] is discrete, so it has no derivative D[{variable}]")
    return sizes
