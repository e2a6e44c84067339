"""Weights as functions of a complex ball, finite only where they are proved analytic."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce

import sympy
from flint import acb, acb_poly, arb

from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.errors import FormulaError

U = sympy.Symbol("u", positive=True)
"""The distance from the point where a stretch of integration starts."""

Analytic = Callable[[acb], acb]

_MAX_POWER = 33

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
    "erf_over": lambda z: 2 * (-z * z).hypgeom_1f1(0.5, 1.5) / acb.pi().sqrt(),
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

        def combined(z: acb) -> acb:
            return reduce(combine, [part(z) for part in parts])

        may_cancel = expression.is_Add and expression.count(U) > 1 and _is_plain_polynomial(expression)
        return _centred(combined) if may_cancel else combined
    if expression.is_Pow:
        return lambda z: _finite_only(acb.exp, parts[1](z) * _log(parts[0](z)))
    name = type(expression).__name__
    if name not in _MEROMORPHIC and name not in _COMPOSED:
        raise FormulaError(f"{name} cannot be integrated with a proved error")
    function = _COMPOSED.get(name) or getattr(acb, name)
    return lambda z: _finite_only(function, parts[0](z))


def _is_plain_polynomial(expression: sympy.Expr) -> bool:
    """Say whether an expression is a polynomial in `U` as it is written, with no high power."""
    nodes = (node for node in sympy.preorder_traversal(expression) if node.has(U) and node != U)
    return all(
        node.is_Add or node.is_Mul or (node.is_Pow and node.exp in range(_MAX_POWER)) for node in nodes
    )


def _centred(polynomial: Analytic) -> Analytic:
    """Return a polynomial that turns to its Taylor series about a ball's midpoint where its terms cancel.

    Term by term, u² − 2u + 1 excludes zero at a distance δ from 1 only on balls of radius δ², not δ.
    """

    def evaluate(z: acb) -> acb:
        value = polynomial(z)
        if isinstance(z, acb_poly) or value.rel_accuracy_bits() > 2:
            return value
        shifted = polynomial(acb_poly([z.mid(), 1]))(z - z.mid())
        return shifted if shifted.rad() < value.rad() else value

    return evaluate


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
