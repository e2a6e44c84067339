"""Entries with parameters as tables print them: rational functions in lowest terms, factorised by flint."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod

import sympy
from flint import fmpq_mpoly, fmpq_mpoly_ctx

from exacttensor.bases.exact.terms import MatrixTerm, to_fmpq
from exacttensor.bases.parameters import Symbols
from exacttensor.formulas.rationals import to_sympy


class FactoredEntries:
    """The entries of a sum of terms. The constants are put over one denominator once, for all entries."""

    def __init__(self, terms: Sequence[MatrixTerm], parameters: Symbols) -> None:
        # A factor's first variable gets the plus sign, so later letters go first: t − s, and not s − t.
        self._symbols = sorted(parameters, key=str, reverse=True)
        self._ring = fmpq_mpoly_ctx.get(("p", len(parameters)))
        self._factors: dict[str, sympy.Expr] = {}
        rests, numerators, denominators = zip(*(self._split(term.constant) for term in terms), strict=True)
        self._denominator = reduce(lambda a, b: a * b / a.gcd(b), denominators)
        self._terms = [
            (replace(term, constant=rest), numerator * self._denominator / denominator)
            for term, rest, numerator, denominator in zip(terms, rests, numerators, denominators, strict=True)
        ]

    def _split(self, constant: sympy.Expr) -> tuple[sympy.Expr, fmpq_mpoly, fmpq_mpoly]:
        """Return (c, p, q) with constant = c · p/q, where p and q are polynomials in the parameters."""
        rest, sides = sympy.S.One, [self._ring.constant(1)] * 2
        for factor in sympy.Mul.make_args(constant):
            base, exponent = factor.as_base_exp()
            polynomial = base.as_poly(*self._symbols) if exponent.is_Integer else None
            if polynomial is None or not (polynomial.domain.is_ZZ or polynomial.domain.is_QQ):
                rest *= factor
            else:
                coefficients = {powers: to_fmpq(value) for powers, value in polynomial.terms()}
                sides[int(exponent.p < 0)] *= self._ring.from_dict(coefficients) ** abs(exponent.p)
        return rest, sides[0], sides[1]

    def entry(self, i: int, j: int) -> sympy.Expr:
        """Return one entry."""
        numerators: dict[sympy.Expr, fmpq_mpoly] = defaultdict(lambda: self._ring.constant(0))
        for term, numerator in self._terms:
            if j in term.rows[i]:
                rational, rest = term.entry(i, j).as_coeff_Mul()
                numerators[rest] += numerator * to_fmpq(rational)
        return sympy.Add(
            *(self._product(rest, numerator) for rest, numerator in numerators.items() if numerator)
        )

    def _product(self, rest: sympy.Expr, numerator: fmpq_mpoly) -> sympy.Expr:
        common = numerator.gcd(self._denominator)
        (upper, above), (lower, below) = (numerator / common).factor(), (self._denominator / common).factor()
        powers = [
            self._written(factor) ** (sign * int(n))
            for sign, side in ((1, above), (-1, below))
            for factor, n in side
        ]
        rational, others = to_sympy(upper / lower), sympy.Mul(rest, *powers)
        # sympy would multiply a rational into a lone sum.
        return (
            sympy.Mul(rational, others, evaluate=False)
            if others.is_Add and rational != 1
            else rational * others
        )

    def _written(self, polynomial: fmpq_mpoly) -> sympy.Expr:
        if (key := str(polynomial)) not in self._factors:
            self._factors[key] = sympy.Add(
                *(
                    to_sympy(value)
                    * prod(symbol ** int(n) for symbol, n in zip(self._symbols, powers, strict=True))
                    for powers, value in polynomial.terms()
                )
            )
        return self._factors[key]
