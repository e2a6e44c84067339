"""Pieces that leave a separable operator when they are taken from a coupled one.

Each coupled term c·f₁⋯fₘ is left to its proved infimum, or joins powers of its factors in Young's inequality. A
term x²·y² can also be traded, with some kinetic energy, for the zero-point energy across its valleys.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.rigorous.intervals import hull
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.continuum import limits_at_infinity
from exacttensor.certify.check.hamiltonian import Hamiltonian, whole_power
from exacttensor.certify.check.pieces import Piece, Power, Square, Young, ZeroPoint
from exacttensor.certify.check.splitting import remainder, separable_part
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import FAILURES
from exacttensor.certify.search.coercive import coercive_pieces, size_of
from exacttensor.certify.search.trial_functions import float_spectrum
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Term

Pieces: TypeAlias = tuple[Piece, ...]


def comparisons(operator: Hamiltonian, bases: Sequence[Basis]) -> Iterator[tuple[Pieces, Hamiltonian]]:
    """Yield a few choices of pieces, the most promising first, each with the separable operator that it leaves."""
    rises = False

    def choices() -> Iterator[Pieces | None]:
        yield from replacements(operator, bases, operator.terms)
        walls = [term for term in operator.terms if _is_wall(term, operator)]
        if walls and not rises:
            others = [term for term in operator.terms if not _is_wall(term, operator)]
            yield (*_zero_point_energies(operator, walls), *next(replacements(operator, bases, others)))
        yield None if rises else coercive_pieces(operator)

    for pieces in choices():
        with suppress(*FAILURES):
            if pieces is not None:
                below = separable_part(remainder(operator, pieces))
                rises = rises or all(limits_at_infinity(part)[0] == math.inf for part in set(below.parts))
                yield pieces, below


def replacements(operator: Hamiltonian, bases: Sequence[Basis], terms: Sequence[Term]) -> Iterator[Pieces]:
    """Yield pieces that take away those of the `terms` that are not left to their infima."""
    infima = [operator.infimum(term) for term in terms]
    young = cache(lambda index: _young(terms[index], operator, bases))
    # A term whose infimum is at least this is left.
    for choice in dict.fromkeys(tuple(low < least for low in infima) for least in (0.0, -1e300, math.inf)):
        yield tuple(young(index) for index, is_taken in enumerate(choice) if is_taken)


def _is_wall(term: Term, operator: Hamiltonian) -> bool:
    """Return whether a term is c·x²·y² with c > 0, in variables that extension by zero takes to the line."""
    squares = [j for j, factor in term.factors if factor == X**2 and operator.parts[j].extends_by_zero]
    return len(squares) == len(term.factors) == 2 and hull(term.coefficient)[0] > 0


def _zero_point_energies(operator: Hamiltonian, walls: Sequence[Term]) -> Iterator[Piece]:
    """Spend half of the kinetic energy across the valleys, and half of each wall on either of its two."""
    uses = Counter(j for term in walls for j, _ in term.factors)
    for coefficient, ((i, _), (j, _)) in walls:
        for across, along in ((i, j), (j, i)):
            yield ZeroPoint(
                across, along, operator.parts[across].kinetic / (2 * uses[across]), coefficient / 2
            )


def _young(term: Term, operator: Hamiltonian, bases: Sequence[Basis]) -> Piece:
    if len(term.factors) == 2:
        # The square of t·(f − a) ± (g − b), about the means a and b, with t balancing the spreads.
        (i, f), (j, g) = term.factors
        (a, f_spread), (b, g_spread) = (moments(operator.parts[k], bases[k], h) for k, h in term.factors)
        size, ratio = _balanced(term.coefficient, g_spread / f_spread)
        return Square(size, (Term(sympy.S.One, ((i, f),)), Term(ratio, ((j, g),)), Term(-a - ratio * b, ())))
    # An odd degree n is shared between the powers n − 1 and n + 1.
    size, exponents = size_of(term.coefficient), {j: whole_power(factor)[1] for j, factor in term.factors}
    degree = sum(exponents.values())
    evens = (degree - 1, degree + 1) if degree % 2 else (degree,)
    weights = {j: sympy.Rational(exponent, degree * len(evens)) for j, exponent in exponents.items()}
    powers = (Power(j, even, weight, size * weight) for j, weight in weights.items() for even in evens)
    return Young(term, tuple(powers), sympy.S.Zero)


@lru_cache(maxsize=4096)
def _balanced(coefficient: sympy.Expr, ratio: float) -> tuple[sympy.Expr, sympy.Expr]:
    """Return s and r for which s·(f + r·g)² holds coefficient·f·g, with 1/|r| a simple number near `ratio`."""
    balance = sympy.Rational(Fraction(ratio).limit_denominator(64) or 1) * (
        1 if sum(hull(coefficient)) > 0 else -1
    )
    return coefficient * balance / 2, 1 / balance


@lru_cache(maxsize=4096)
def moments(operator: SturmLiouville, basis: Basis, factor: sympy.Expr) -> tuple[sympy.Expr, float]:
    """Return about the mean and spread of a factor in the ground state of an operator."""
    try:
        ground = float_spectrum(operator, basis)[1][:, 0]
        image = basis.orthonormal().matrix(factor).rounded(FLOAT64) @ ground
    except FAILURES:
        return sympy.S.Zero, 1.0
    mean = float(ground @ image)
    spread = float(np.linalg.norm(image - mean * ground)) or 1.0
    step = 2.0 ** (math.frexp(spread)[1] - 4)
    return sympy.Rational(round(mean / step) * step), spread
