"""Weights as functions of a complex ball, finite only where they are proved analytic."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce

import sympy
from flint import acb, arb

from exacttensor.arithmetic.enclosure import enclose
from exacttensor.errors import FormulaError

U = sympy.Symbol("u", positive=True)
"""The distance from the point where a stretch of integration starts."""

Analytic = Callable[[acb], acb]

_MEROMORPHIC = {
    *("exp", "sin", "cos", "tan", "cot", "sec", "csc", "sinc", "erf", "erfc", "erfi", "gamma"),
    *("sinh", "cosh", "tanh", "coth", "sech", "csch"),
}


def _log(z: acb) -> acb:
    return z.log(analytic=True)


def _sqrt(z: acb) -> acb:
    return z.sqrt(analytic=True)


def _atan(z: acb) -> acb:
    return 0.5j * (_log(1 - 1j * z) - _log(1 + 1j * z))


def _asin(z: acb) -> acb:
    return 2 * _atan(z / (1 + _sqrt(1 - z * z)))


# flint does not check the inverse functions for branch cuts, so they are built on its checked log and root.
_COMPOSED: dict[str, Analytic] = {
    "log": _log,
    "atan": _atan,
    "acot": lambda z: _atan(1 / z),
    "asin": _asin,
    "acos": lambda z: acb.pi() / 2 - _asin(z),
    "atanh": lambda z: (_log(1 + z) - _log(1 - z)) / 2,
    "asinh": lambda z: _log(z + _sqrt(z * z + 1)),
    "acosh": lambda z: _log(z + _sqrt(z - 1) * _sqrt(z + 1)),
    "sinhc": lambda z: (1j * z).sinc(),
    "factorial": lambda z: (z + 1).gamma(),
}


def analytic(expression: sympy.Expr, constants: Mapping[sympy.Symbol, arb] | None = None) -> Analytic:
    """Return an expression in `U` as a function on balls, with its constants at the current precision."""
    if not expression.has(U):
        value = acb(enclose(expression, constants))
        return lambda z: value
    if expression == U:
        return lambda z: z
    if expression.is_Pow and expression.exp.is_Integer:
        power, base = int(expression.exp), expression.base
        if power < 0 and base.func is sympy.cosh:  # a wide ball of cosh holds zero, where sech stays tight
            return analytic(sympy.sech(base.args[0]) ** -power, constants)
        inner = analytic(base, constants)
        return lambda z: inner(z) ** power if power > 0 else (1 / inner(z)) ** -power
    parts = [analytic(argument, constants) for argument in expression.args]
    if expression.is_Add or expression.is_Mul:
        combine = operator.add if expression.is_Add else operator.mul
        return lambda z: reduce(combine, [part(z) for part in parts])
    if expression.is_Pow:
        return lambda z: _finite_only(acb.exp, parts[1](z) * _log(parts[0](z)))
    name = type(expression).__name__
    if name not in _MEROMORPHIC and name not in _COMPOSED:
        raise FormulaError(f"{name} cannot be integrated with a proved error")
    function = _COMPOSED.get(name) or getattr(acb, name)
    return lambda z: _finite_only(function, parts[0](z))


def _finite_only(function: Analytic, z: acb) -> acb:
    """A bounded function must not hide that its argument is singular."""
    return function(z) if z.is_finite() else acb(arb.nan(), arb.nan())


def supremum(function: Analytic, box: acb, depth: int = 4) -> arb | None:
    """Return a bound on |function| over a box on which it is proved analytic, or None."""
    value = function(box)
    if value.is_finite():
        return value.abs_upper()
    if not depth:
        return None
    wide = box.real.rad() > box.imag.rad()
    side, largest = box.real if wide else box.imag, arb(0)
    for end in (side.lower(), side.upper()):
        half = side.mid().union(end)
        bound = supremum(function, acb(half, box.imag) if wide else acb(box.real, half), depth - 1)
        if bound is None:
            return None
        largest = max(largest, bound)
    return largest


def split_power(expression: sympy.Expr) -> tuple[sympy.Rational, sympy.Expr]:
    """Return (α, g) with expression = uᵅ · g for u > 0, taking out the zeros and poles at 0 that can be seen."""
    if not expression.has(U):
        return sympy.S.Zero, expression
    if expression.is_polynomial(U):
        terms = sympy.Poly(expression, U).terms()
        lowest = terms[-1][0][0]
        return sympy.Integer(lowest), sympy.Add(*(value * U ** (power - lowest) for (power,), value in terms))
    if expression.func in (sympy.tan, sympy.cot, sympy.sec, sympy.csc):
        sine, cosine = sympy.sin(expression.args[0]), sympy.cos(expression.args[0])
        ratios = {
            sympy.tan: sine / cosine,
            sympy.cot: cosine / sine,
            sympy.sec: 1 / cosine,
            sympy.csc: 1 / sine,
        }
        return split_power(ratios[expression.func])
    powers, rests = zip(*map(split_power, expression.args), strict=True)
    if expression.is_Mul:
        return sum(powers), sympy.Mul(*rests)
    if expression.is_Pow and expression.exp.is_Rational:
        return powers[0] * expression.exp, rests[0] ** expression.exp
    if expression.func is sympy.log:
        return sympy.S.Zero, powers[0] * sympy.log(U) + sympy.log(rests[0])
    lowest = min(powers) if expression.is_Add else sympy.S.Zero
    arguments = [U ** (power - lowest) * rest for power, rest in zip(powers, rests, strict=True)]
    if powers[0] > 0 and expression.func is sympy.sin:
        return powers[0], rests[0] * sympy.sinc(arguments[0])
    if powers[0] > 0 and expression.func in (sympy.sinh, sympy.tanh, sympy.csch, sympy.coth):
        over, cosh = rests[0] * sinhc(arguments[0]), sympy.cosh(arguments[0])
        forms = {sympy.sinh: over, sympy.tanh: over / cosh, sympy.csch: 1 / over, sympy.coth: cosh / over}
        return powers[0] * (1 if expression.func in (sympy.sinh, sympy.tanh) else -1), forms[expression.func]
    return lowest, expression.func(*arguments)


class sinhc(sympy.Function):
    """sinh(z)/z, an entire function."""
