"""Separable operators that lie below a coupled one. By the min-max principle, so do their levels.

Each coupled term c·f₁⋯fₘ is replaced by functions of one variable that add up to no more than it:
its proved infimum, or Young's inequality |f₁⋯fₘ| ≤ Σ |fᵢ|^(1/wᵢ)·wᵢ for weights that add up to 1. A term
x²·y² can also be traded, with some kinetic energy, for the zero-point energy across its valleys.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.rigorous.intervals import hull
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.domains import extends_by_zero
from exacttensor.certify.check.infimum import infimum
from exacttensor.certify.check.separable import Piece, Separable
from exacttensor.certify.check.step_potential import Line
from exacttensor.certify.search.coercive import coercive_comparison
from exacttensor.certify.search.one_variable import continuum_start
from exacttensor.errors import DivergenceError, InputError
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem, Term


def comparisons(problem: Problem, bases: Sequence[Basis]) -> Iterator[Separable]:
    """Yield a few distinct separable operators below the problem's, the most promising first."""
    part = Separable.part_of(problem)
    coupled = problem.coupled_terms
    rises = False
    for below in replacements(problem, bases, part, coupled):
        rises = rises or all(continuum_start(line)[0] == math.inf for line in set(below.lines))
        yield below
    if rises:
        return
    if walls := [term for term in coupled if _is_wall(term, problem)]:
        others = [term for term in coupled if not _is_wall(term, problem)]
        yield next(replacements(problem, bases, _with_zero_point_energy(part, walls), others))
    if (coercive := coercive_comparison(problem)) is not None:
        yield coercive


def replacements(
    problem: Problem, bases: Sequence[Basis], part: Separable, coupled: Sequence[Term]
) -> Iterator[Separable]:
    """Yield separable operators below `part` plus the `coupled` terms."""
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
            yield part.plus(piece for group in pieces for piece in group)


def _is_wall(term: Term, problem: Problem) -> bool:
    """Return whether a term is c·x²·y² with c > 0, in variables that extension by zero takes to the line."""
    squares = [j for j, factor in term.factors if factor == X**2 and extends_by_zero(problem, j)]
    return len(squares) == len(term.factors) == 2 and hull(term.coefficient)[0] > 0


def _with_zero_point_energy(part: Separable, walls: Sequence[Term]) -> Separable:
    """Spend half of the kinetic energy on the oscillator's bound −s·∂²/∂x² + (c/2)·y²·x² ≥ √(sc/2)·|y|."""
    uses = Counter(j for term in walls for j, _ in term.factors)
    pieces = [
        (j, _root_below(part.lines[i].operator.kinetic * coefficient / (4 * uses[i])), abs(X))
        for coefficient, factors in walls
        for (i, _), (j, _) in (factors, factors[::-1])
    ]
    lines = (
        replace(line, operator=replace(line.operator, kinetic=line.operator.kinetic / (2 if uses[j] else 1)))
        for j, line in enumerate(part.lines)
    )
    return Separable(tuple(lines), part.constant).plus(pieces)


def _root_below(constant: sympy.Expr) -> sympy.Expr:
    """Return at most the root of a positive constant, without asking sympy for its sign."""
    return sympy.sqrt(constant if constant.is_Rational else sympy.Rational(max(hull(constant)[0], 0)))


def mean_field(term: Term, a: sympy.Expr, b: sympy.Expr) -> list[Piece]:
    """Return c·f·g − c·(f − a)(g − b) for a term c·f·g."""
    c, ((i, f), (j, g)) = term
    return [(i, c * b, f), (j, c * a, g), (None, -c * a * b, sympy.S.One)] if a or b else []


def _young(term: Term, part: Separable, bases: Sequence[Basis]) -> list[Piece]:
    if len(term.factors) == 2:
        (i, f), (j, g) = term.factors
        (a, f_spread), (b, g_spread) = (moments(part.lines[k], bases[k], h) for k, h in term.factors)
        first, second = _balanced(term.coefficient, g_spread / f_spread)
        return [(i, first, _square(f, a)), (j, second, _square(g, b)), *mean_field(term, a, b)]
    size = _size(term.coefficient)
    powers = [factor.as_base_exp() for _, factor in term.factors]
    powers = [(base, p) if p.is_Integer and p > 0 else (base**p, sympy.S.One) for base, p in powers]
    degree = sum(power for _, power in powers)
    # |y|ⁿ ≤ (yⁿ⁻¹ + yⁿ⁺¹)/2 keeps an odd power smooth.
    return [
        (variable, -size * power / (2 * degree), base ** (degree + side * (degree % 2)))
        for (variable, _), (base, power) in zip(term.factors, powers, strict=True)
        for side in (-1, 1)
    ]


@lru_cache(maxsize=4096)
def _balanced(coefficient: sympy.Expr, ratio: float) -> tuple[sympy.Expr, sympy.Expr]:
    """Return the weights of p² and q² in c·pq ≥ −|c|·(t·p² + q²/t)/2, for a simple t > 0 near `ratio`."""
    size, balance = _size(coefficient), sympy.Rational(Fraction(ratio).limit_denominator(64) or 1)
    return -size * balance / 2, -size / (2 * balance)


def _size(constant: sympy.Expr) -> sympy.Expr:
    """Return at least |constant|. sympy's own `abs` takes the sign from a few digits, and can be negative."""
    low, high = hull(constant)
    return constant if low >= 0 else -constant if high <= 0 else sympy.Rational(max(-low, high))


@lru_cache(maxsize=1024)
def _square(factor: sympy.Expr, mean: sympy.Expr) -> sympy.Expr:
    return sympy.expand_mul(sympy.expand_multinomial((factor - mean) ** 2))


@lru_cache(maxsize=4096)
def moments(line: Line, basis: Basis, factor: sympy.Expr) -> tuple[sympy.Expr, float]:
    """Return about the mean and spread of a factor in the ground state of `line`. Any values would be valid."""
    try:
        ground = float_spectrum(line, basis)[1][:, 0]
        image = basis.orthonormal().matrix(factor).rounded(FLOAT64) @ ground
    except (InputError, DivergenceError):
        return sympy.S.Zero, 1.0
    mean = float(ground @ image)
    spread = float(np.linalg.norm(image - mean * ground)) or 1.0
    step = 2.0 ** (math.frexp(spread)[1] - 4)
    return sympy.Rational(round(mean / step) * step), spread


@lru_cache(maxsize=256)
def float_spectrum(line: Line, basis: Basis) -> tuple[Array, Array]:
    """Return the Galerkin eigenvalues and eigenvectors of a line in the orthonormalised basis, in float64."""
    return FLOAT64.eigh(line.operator.matrix(basis.orthonormal()).rounded(FLOAT64))
