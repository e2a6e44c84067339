"""Closed forms for weights made of powers, logarithms, exponentials, Gaussians, sines and cosines."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import sympy
from flint import fmpq

from exacttensor.arithmetic import Array
from exacttensor.arithmetic.rigorous.functions import SWITCHES
from exacttensor.arithmetic.rigorous.zeros import critical_parts
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.classical import reduced_gamma
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.terms import MatrixTerm, rational_parts, to_fmpq
from exacttensor.bases.integrals.breakpoints import Segment
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X

_T = sympy.Symbol("t", real=True)
_Y = sympy.Symbol("y", positive=True)
_WAVES = (sympy.sin, sympy.cos, sympy.sinh, sympy.cosh)


class _NoClosedForm(Exception):
    pass


def closed_products(left: Cell, right: Cell, segments: list[Segment]) -> list[MatrixTerm] | None:
    """Return ∫ weight · f̂ᵢ · ĝⱼ dt for the reference functions of two cells, or None without a closed form.

    A moment that diverges at a pole is Hadamard's finite part, always in the distance of t from the pole. That is
    linear, so it gives the integral wherever the functions, or the addends of the weight, cancel the pole.
    """
    shape, system = (left.count, right.count), left.system
    quadratic, linear = (to_sympy(a + b) for a, b in zip(system.envelope, right.system.envelope, strict=True))

    def integral(frequency: int, count: int) -> list[sympy.Expr]:
        totals = np.full(count, sympy.S.Zero, dtype=object)
        for (low, high), weight in pieces:
            if not (frequency or quadratic or linear) and low.is_finite and high.is_finite:
                weight, sums = _algebraic_moments(weight, low, high, count)
                totals += sums
            for constant, power, exponent in _atoms(weight):
                total = exponent - quadratic * _T**2 + (sympy.I * frequency - linear) * _T
                offset, b, a = (sympy.expand(total).coeff(_T, k) for k in range(3))
                totals += np.array(_moments(power, -a, b, low, high, count)) * (constant * sympy.exp(offset))
        return list(totals)

    pieces = [
        (left.reference_ends(*s[:2]), s.weight.subs(X, left.origin + left.scale * _T)) for s in segments
    ]
    try:
        moments = system.closed_moments(integral, right.system, shape)
    except _NoClosedForm:
        return None
    parts: dict[sympy.Expr, list[fmpq]] = defaultdict(lambda: [fmpq(0)] * len(moments))
    for k, moment in enumerate(moments):
        for constant, value in rational_parts(
            moment.as_real_imag()[0] if moment.has(sympy.I) else moment
        ).items():
            parts[constant][k] = value
    squares = system.squares(shape[0]), right.system.squares(shape[1])
    return [
        MatrixTerm(
            constant,
            sparse.from_dense(system.products(np.array(values, dtype=object), right.system, shape)),
            *squares,
        )
        for constant, values in parts.items()
    ]


def _algebraic_moments(
    weight: sympy.Expr, low: sympy.Expr, high: sympy.Expr, count: int
) -> tuple[sympy.Expr, Array]:
    """Return the other addends, and ∫ tᵏ · addend for k < count summed over the addends Σ c · yᵖ · logᵐ y.

    Here y = ±(t − root) is the distance from a rational point, which may differ from addend to addend.
    """
    others, totals = [], np.full(count, sympy.S.Zero, dtype=object)
    for addend in sympy.Add.make_args(_partial_fractions(weight)):
        parts = critical_parts(addend.xreplace({_T: X}))
        zeros = {sympy.cancel(X - part / part.diff(X)) for part in parts if part.is_polynomial(X)}
        if len(zeros) != 1 or not (root := zeros.pop()).is_Rational or addend.free_symbols != {_T}:
            others.append(addend)
            continue
        side = 1 if compare(high, root) > 0 else -1
        near, far = (side * (end - root) for end in (low, high)[::side])
        if compare(near, sympy.S.Zero) < 0:
            raise _NoClosedForm
        moments: dict[sympy.Expr, list[fmpq]] = defaultdict(lambda: [fmpq(0)] * count)
        shifted = addend.xreplace({_T: root + side * _Y}).replace(lambda node: node.is_Add, sympy.expand_mul)
        for term in sympy.Add.make_args(sympy.expand(shifted)):
            rest, logarithms = term.as_coeff_exponent(sympy.log(_Y))
            constant, power = rest.as_coeff_exponent(_Y)
            if constant.has(_Y) or power.has(_Y) or not (logarithms.is_Integer and logarithms >= 0):
                raise _NoClosedForm
            for k in range(count):
                ends = [_antiderivative(power + k + 1, int(logarithms), y) for y in (near, far)]
                for unit, value in rational_parts(constant * side**k * (ends[1] - ends[0])).items():
                    moments[unit][k] += value
        for unit, values in moments.items():  # from the powers of t − root to those of t
            for k in range(1, count):
                values[k:] = [upper + to_fmpq(root) * lower for lower, upper in pairwise(values[k - 1 :])]
            totals += [unit * to_sympy(value) for value in values]
    return sympy.Add(*others), totals


def _partial_fractions(weight: sympy.Expr) -> sympy.Expr:
    is_plain = weight.is_rational_function(_T) and all(atom.is_Rational for atom in weight.atoms() - {_T})
    return sympy.apart(weight, _T) if is_plain and not weight.is_polynomial(_T) else weight


def _antiderivative(order: sympy.Expr, logarithms: int, y: sympy.Expr) -> sympy.Expr:
    """Return ∫ y^(order − 1) · logᵐ y dy, whose finite part at y = 0 is 0."""
    if y == 0:
        return sympy.S.Zero
    if order == 0:
        return _logarithm(y) ** (logarithms + 1) / (logarithms + 1)
    if not logarithms:
        return y**order / order
    below = logarithms * _antiderivative(order, logarithms - 1, y)
    return (y**order * _logarithm(y) ** logarithms - below) / order


def _logarithm(y: sympy.Expr) -> sympy.Expr:
    """Return log y in the logarithms of primes, so that like terms are seen."""
    return sympy.expand_log(sympy.log(y), factor=True)


def _gamma_integral(order: sympy.Expr, rate: sympy.Expr) -> sympy.Expr:
    """Return the finite part of ∫ t^(order − 1) · exp(−rate · t) dt over the half-line."""
    if order.is_Integer and order <= 0:
        return (-rate) ** -order / sympy.factorial(-order) * (sympy.digamma(1 - order) - _logarithm(rate))
    return reduced_gamma(order) / rate**order


def _atoms(weight: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr, sympy.Expr]]:
    """Return a weight as a sum of constant · t^power · exp(exponent), with exponents of degree 2 at most."""
    if weight.has(*SWITCHES):
        raise _NoClosedForm
    waves = {node: node.rewrite(sympy.exp) for node in weight.atoms(*_WAVES) if node.has(_T)}
    atoms = []
    for addend in sympy.Add.make_args(sympy.expand(weight.xreplace(waves))) if weight != 0 else ():
        constant, varying = addend.as_independent(_T, as_Add=False)
        power = exponent = sympy.S.Zero
        for base, raised in (factor.as_base_exp() for factor in sympy.Mul.make_args(varying) if factor != 1):
            if base == _T and raised.is_Rational:
                power += raised
            elif base.is_number and raised.is_polynomial(_T) and sympy.degree(raised, _T) <= 2:
                exponent += raised * sympy.log(base)
            else:
                raise _NoClosedForm
        atoms.append((constant, power, exponent))
    return atoms


def _moments(
    power: sympy.Expr, a: sympy.Expr, b: sympy.Expr, low: sympy.Expr, high: sympy.Expr, count: int
) -> list[sympy.Expr]:
    """Return ∫ t^(power + k) · exp(−a t² + b t) from low to high for k < count, integrating by parts."""
    natural = power.is_Integer and power >= 0
    orders = [power + k + 1 for k in range(count)]
    if a == b == 0 and low.is_finite and high.is_finite and (natural or low.is_nonnegative):
        return [_antiderivative(order, 0, high) - _antiderivative(order, 0, low) for order in orders]
    if (a, low, high) == (0, 0, sympy.oo) and b.is_negative:
        return [_gamma_integral(order, -b) for order in orders]
    infinite = [end for end in (low, high) if not end.is_finite]
    linear = a == 0 and b != 0 and all((sympy.re(b) * end).is_extended_negative for end in infinite)
    if not (natural and (linear or (a.is_positive and (b.is_real or len(infinite) == 2)))):
        raise _NoClosedForm

    def boundary(k: int) -> sympy.Expr:
        ends = ((high, 1), (low, -1))
        return sympy.Add(*(sign * t**k * sympy.exp(-a * t**2 + b * t) for t, sign in ends if t.is_finite))

    moments = [sympy.S.Zero]
    if linear:
        inverse = sympy.expand_complex(1 / b)
        for k in range(power + count):
            moments.append(sympy.expand_mul((boundary(k) - k * moments[-1]) * inverse))
    else:
        ends = [
            sympy.erf(sympy.sqrt(a) * (t - b / (2 * a))) if t.is_finite else sympy.sign(t)
            for t in (low, high)
        ]
        moments.append(
            sympy.sqrt(sympy.pi / a) / 2 * sympy.exp(sympy.expand(b * b / (4 * a))) * (ends[1] - ends[0])
        )
        for k in range(power + count - 1):
            moments.append(sympy.expand_mul((k * moments[-2] + b * moments[-1] - boundary(k)) / (2 * a)))
    return moments[-count:]
