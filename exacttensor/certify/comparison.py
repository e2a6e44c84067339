"""Separable operators that lie below a coupled one. By the min-max principle, so do their levels.

Each coupled term c·f₁⋯fₘ is replaced by functions of one variable that add up to no more than it:
its proved infimum, or Young's inequality |f₁⋯fₘ| ≤ Σ |fᵢ|^(1/wᵢ)·wᵢ for weights that add up to 1.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, lru_cache, reduce
from typing import TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.basis import Basis
from exacttensor.certify.ranges import extent, times
from exacttensor.certify.separable import Separable
from exacttensor.certify.staircase import Line
from exacttensor.errors import DivergenceError, InputError
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem import Problem, Term

Piece: TypeAlias = tuple[int | None, sympy.Expr, sympy.Expr]
"""A variable, a constant and a function of X; the variable None stands for a constant term."""


def comparisons(problem: Problem, bases: Sequence[Basis]) -> Iterator[Separable]:
    """Yield a few distinct separable operators below the problem's, the most promising first."""
    part = Separable.part_of(problem)
    coupled = [term for term in problem.terms if len(term.factors) > 1]
    infima = [infimum(term, problem) for term in coupled]
    young = cache(lambda index: _young(coupled[index], part, bases))
    seen = set()
    for least in (0.0, -1e300, math.inf):  # a term whose infimum is at least this is replaced by it
        choice = tuple(low >= least for low in infima)
        if choice not in seen:
            seen.add(choice)
            pieces = (
                [(None, sympy.Rational(low), sympy.S.One)] if constant else young(index)
                for index, (constant, low) in enumerate(zip(choice, infima, strict=True))
            )
            yield _with_pieces(part, (piece for group in pieces for piece in group))


def infimum(term: Term, problem: Problem) -> float:
    """Return a proved lower bound of a term over the domain, which may be −∞."""
    parts = [(term.coefficient, problem.domains[0]), *((f, problem.domains[j]) for j, f in term.factors)]
    return _least_product(tuple(extent(*part) for part in parts))


@lru_cache(maxsize=4096)
def _least_product(extents: tuple[tuple[float, float], ...]) -> float:
    with np.errstate(all="ignore"):
        return float(reduce(times, (tuple(np.array(pair)[:, None]) for pair in extents))[0][0])


def _young(term: Term, part: Separable, bases: Sequence[Basis]) -> list[Piece]:
    coefficient, size = term.coefficient, abs(term.coefficient)
    if len(term.factors) == 2:
        # With means a and b: f·g = (f − a)(g − b) + b·f + a·g − a·b, and |pq| ≤ (t·p² + q²/t)/2 for t > 0.
        (i, f), (j, g) = term.factors
        (a, f_spread), (b, g_spread) = (
            _moments(part.lines[i], bases[i], f),
            _moments(part.lines[j], bases[j], g),
        )
        balance = _simple(g_spread / f_spread, 64) or sympy.S.One
        pieces: list[Piece] = [
            (i, -size * balance / 2, _square(f, a)),
            (j, -size / (2 * balance), _square(g, b)),
        ]
        if a or b:
            pieces += [
                (i, coefficient * b, f),
                (j, coefficient * a, g),
                (None, -coefficient * a * b, sympy.S.One),
            ]
        return pieces
    powers = [factor.as_base_exp() for _, factor in term.factors]
    powers = [(base, p) if p.is_Integer and p > 0 else (base**p, sympy.S.One) for base, p in powers]
    degree = sum(power for _, power in powers)
    # |y|ⁿ ≤ (yⁿ⁻¹ + yⁿ⁺¹)/2 keeps an odd power smooth.
    return [
        (variable, -size * power / (2 * degree), base ** (degree + side * (degree % 2)))
        for (variable, _), (base, power) in zip(term.factors, powers, strict=True)
        for side in (-1, 1)
    ]


@lru_cache(maxsize=1024)
def _square(factor: sympy.Expr, mean: sympy.Expr) -> sympy.Expr:
    return sympy.expand_mul(sympy.expand_multinomial((factor - mean) ** 2))


@lru_cache(maxsize=4096)
def _moments(line: Line, basis: Basis, factor: sympy.Expr) -> tuple[sympy.Expr, float]:
    """Return about the mean and spread of a factor in the ground state of `line`. Any values would be valid."""
    basis = basis.orthonormal()
    try:
        ground = FLOAT64.eigh(line.operator.matrix(basis).rounded(FLOAT64))[1][:, 0]
        image = basis.matrix(factor).rounded(FLOAT64) @ ground
    except (InputError, DivergenceError):
        return sympy.S.Zero, 1.0
    mean = float(ground @ image)
    spread = float(np.linalg.norm(image - mean * ground)) or 1.0
    step = 2.0 ** (math.frexp(spread)[1] - 4)
    return sympy.Rational(round(mean / step) * step), spread


def _simple(value: float, denominator: int) -> sympy.Expr:
    return sympy.Rational(Fraction(value).limit_denominator(denominator))


def _with_pieces(part: Separable, pieces: Iterator[Piece]) -> Separable:
    collected: dict[int | None, dict[sympy.Expr, list[sympy.Expr]]] = defaultdict(lambda: defaultdict(list))
    for variable, constant, function in pieces:
        collected[variable][function].append(constant)

    def added(variable: int | None, start: sympy.Expr) -> sympy.Expr:
        parts = (sympy.Add(*constants) * function for function, constants in collected[variable].items())
        return sympy.expand_mul(sympy.Add(start, *parts))

    lines = (
        Line(
            LocalOperator(line.operator.kinetic, added(j, line.operator.potential)),
            line.domain,
            line.boundary,
        )
        for j, line in enumerate(part.lines)
    )
    return Separable(tuple(lines), added(None, part.constant))
