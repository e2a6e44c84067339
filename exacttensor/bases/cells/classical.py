"""Closed forms on a cell, for polynomials, those times powers of the distances to the ends, and waves."""

from collections import defaultdict
from functools import lru_cache
from itertools import product
from typing import cast

import numpy as np
import sympy
from flint import fmpq, fmpq_poly

from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.recurrences import RecurrenceSystem
from exacttensor.bases.cells.trigonometric import Waves
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.terms import MatrixTerm, rational_parts, to_fmpq
from exacttensor.bases.parameters import may_precede
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.symbols import X, terms_of

Exponents = tuple[sympy.Expr, sympy.Expr]
"""The powers of the distances to the lower and to the upper end of the reference interval."""


@lru_cache(maxsize=1024)
def in_reference(weight: sympy.Expr, origin: sympy.Expr, scale: sympy.Expr) -> dict[sympy.Expr, fmpq_poly]:
    """Return the polynomial weight(origin + scale·t) as a rational polynomial in t for each irrational part."""
    rational_map = origin.is_Rational and scale.is_Rational
    terms = terms_of(weight if rational_map else weight.subs(X, origin + scale * X))
    parts: dict[sympy.Expr, fmpq_poly] = defaultdict(fmpq_poly)
    for function, constant in terms.items():
        rational, rest = constant.as_coeff_Mul()
        for unit, polynomial in _expanded(rest * function).items():
            parts[unit] += polynomial * to_fmpq(rational)
    if not rational_map:
        return parts
    line = fmpq_poly([to_fmpq(origin), to_fmpq(scale)])
    return {constant: polynomial(line) for constant, polynomial in parts.items()}


@lru_cache(maxsize=1024)
def _expanded(polynomial: sympy.Expr) -> dict[sympy.Expr, fmpq_poly]:
    parts: dict[sympy.Expr, fmpq_poly] = defaultdict(fmpq_poly)
    for monomial, value in rational_parts(polynomial).items():
        unit, power = monomial.as_coeff_exponent(X)
        parts[unit] += fmpq_poly([value]).left_shift(int(power))
    return parts


def classical_integrals(left: Cell, right: Cell, weight: sympy.Expr) -> list[MatrixTerm] | None:
    """Return the closed form of ∫ weight · leftᵢ · rightⱼ dx over a cell, or None for another kind of weight."""
    if weight.is_polynomial(X):
        return _polynomial(left, right, weight)
    if isinstance(left.system, Waves):
        return _with_waves(left, right, weight)
    if not left.system.is_classical:
        return None
    addends = [_split(addend, left) for addend in sympy.Add.make_args(weight)]
    if None in addends:
        return None
    return [term for addend in filter(None, addends) for term in _with_end_powers(left, right, *addend)]


def _polynomial(left: Cell, right: Cell, weight: sympy.Expr) -> list[MatrixTerm] | None:
    terms = []
    for factor, polynomial in in_reference(weight, left.origin, left.scale).items():
        for a, b in product(left.parts, right.parts):
            paired = left.system.pairing(a.rows, right.system, b.rows, polynomial.coeffs())
            if paired is None:
                return None
            outside = factor * left.jacobian * a.constant * b.constant
            terms += [MatrixTerm(outside * constant, rows, a.left, b.left) for constant, rows in paired]
    return terms


def _with_waves(left: Cell, right: Cell, weight: sympy.Expr) -> list[MatrixTerm] | None:
    """Return the bands of a sum of products of the system's own sines and cosines, or None for another weight."""
    terms = []
    for addend in sympy.Add.make_args(weight):
        constant, rest = addend.as_independent(X, as_Add=False)
        waves: list[tuple[int, bool]] = []
        for wave, power in (factor.as_base_exp() for factor in sympy.Mul.make_args(rest) if factor != 1):
            if not (isinstance(wave, sympy.cos | sympy.sin) and power.is_Integer and power > 0):
                return None
            angle = sympy.expand(wave.args[0].subs(X, left.origin + left.scale * X))
            sign, wave = wave.func(angle).as_coeff_Mul()  # a phase of some quarter turns leaves a plain wave
            if not (isinstance(wave, sympy.cos | sympy.sin) and (k := wave.args[0] / X).is_Integer and k > 0):
                return None
            constant, waves = (
                constant * sign**power,
                waves + [(int(k), isinstance(wave, sympy.sin))] * int(power),
            )
        for a, b in product(left.parts, right.parts):
            system, rows = cast(Waves, left.system), a.rows
            for k, kind in waves:
                system, rows = system.times_wave(rows, k, int(kind))
            if system is not right.system:
                return None
            ((unit, paired),) = system.pairing(rows, system, b.rows, [fmpq(1)])
            terms.append(
                MatrixTerm(constant * unit * left.jacobian * a.constant * b.constant, paired, a.left, b.left)
            )
    return terms


def _split(weight: sympy.Expr, cell: Cell) -> tuple[sympy.Expr, sympy.Expr, Exponents] | None:
    """Return (c, p, exponents) with weight = c · p(x) · Π uᵉˣᵖᵒⁿᵉⁿᵗ, if it has that form and is integrable.

    Here u is t on a half-line, and (1 ± t)/2 on an interval.
    """
    constant, rest = weight.as_independent(X, as_Add=False)
    polynomial, exponents = sympy.S.One, [sympy.S.Zero, sympy.S.Zero]
    distances = [(1 + X) / 2, (1 - X) / 2] if cell.system.upper.is_finite else [X]
    for factor in sympy.Mul.make_args(rest):
        base, exponent = factor.as_base_exp()
        if factor.is_polynomial(X):
            polynomial *= factor
            continue
        if exponent.has(X) or not base.is_polynomial(X):
            return None
        mapped = sympy.Poly(base.subs(X, cell.origin + cell.scale * X), X, field=True)
        for side, distance in enumerate(distances):
            while mapped.degree() > 0 and not (division := mapped.div(sympy.Poly(distance, X)))[1]:
                mapped, exponents[side] = division[0], exponents[side] + exponent
        if mapped.degree() != 0 or not may_precede(sympy.S.Zero, scale := sympy.factor(mapped.as_expr())):
            return None
        constant *= scale**exponent
    if not all(may_precede(-sympy.S.One, exponent) for exponent in exponents):
        return None
    return constant, polynomial, (exponents[0], exponents[1])


def _with_end_powers(
    left: Cell, right: Cell, constant: sympy.Expr, polynomial: sympy.Expr, exponents: Exponents
) -> list[MatrixTerm]:
    system, terms = left.system, []
    assert isinstance(system, RecurrenceSystem)
    for factor, weight in in_reference(polynomial, left.origin, left.scale).items():
        shape = left.count + weight.degree(), right.count
        weighted = [[row and system.multiply(row, weight.coeffs()) for row in a.rows] for a in left.parts]
        for unit, moments in _moments(left, right, exponents, sum(shape) - 1).items():
            table = sparse.from_dense(system.products(np.array(moments, dtype=object), right.system, shape))
            for (a, rows), b in product(zip(left.parts, weighted, strict=True), right.parts):
                half = sparse.product(rows, table, shape[1])
                whole = sparse.product(half, sparse.transpose(b.rows, shape[1]), right.size)
                outside = constant * factor * unit * left.jacobian * a.constant * b.constant
                terms.append(MatrixTerm(outside, whole, a.left, b.left))
    return terms


def _moments(left: Cell, right: Cell, exponents: Exponents, count: int) -> dict[sympy.Expr, list[fmpq]]:
    """Return ∫ tᵏ · Π uᵉˣᵖᵒⁿᵉⁿᵗ · envelopes dt for k < count, as rational multiples of a few constants.

    On a half-line these are Γ(a + k + 1)/rateᵃ⁺ᵏ⁺¹. On an interval ∫ uᵃ⁺ᵏ (1 − u)ᵇ du is Euler's beta function,
    and t = 2u − 1.
    """
    (a, b), bounded = exponents, left.system.upper.is_finite
    rate = to_sympy(left.system.envelope[1] + right.system.envelope[1])
    if not bounded:
        moment = reduced_gamma(a + 1) / rate ** (a + 1)
    elif whole := [exponent for exponent in exponents if exponent.is_Integer]:
        moment = 2 * sympy.factorial(whole[0]) / sympy.prod(a + b + 1 - k for k in range(whole[0] + 1))
    else:
        moment = 2 * reduced_gamma(a + 1) * reduced_gamma(b + 1) / reduced_gamma(a + b + 2)
    parts: dict[sympy.Expr, list[fmpq]] = defaultdict(lambda: [fmpq(0)] * count)
    for k in range(count):
        rational, unit = moment.as_coeff_Mul()
        parts[unit][k] = to_fmpq(rational)
        moment = sympy.Mul(moment, a + k + 1, 1 / (a + b + k + 2 if bounded else rate))
    for values in parts.values() if bounded else ():
        for k in range(1, count):
            values[k:] = [
                2 * upper - lower for lower, upper in zip(values[k - 1 :], values[k:], strict=False)
            ]
    return parts


def reduced_gamma(z: sympy.Expr) -> sympy.Expr:
    """Return Γ(z), for a rational z as a rational multiple of Γ on (0, 1], so that like terms are seen."""
    steps = sympy.ceiling(z) - 1 if z.is_Rational else 0
    return sympy.gamma(z - steps) * sympy.rf(z - steps, steps)
