"""The one table of the functions that rigorous evaluation knows: on balls, on complex balls and on intervals."""

from collections.abc import Callable
from functools import cache, lru_cache, reduce
from math import inf
from typing import ClassVar, NamedTuple

import sympy
from flint import acb, arb
from sympy import asin, atan, cos, cosh, erf, exp, log, pi, sin, sinh, sqrt, tanh

LONGEST_DENOMINATOR = 1000
"""Of an exponent that sympy is shown."""

V = sympy.Symbol("v", positive=True)
"""The argument in the formula of a `Deflated` function."""


class Row(NamedTuple):
    """What is known of a function. An evaluation that finds no entry of its own uses the `definition`."""

    ball: Callable[[arb], arb] | None = None
    analytic: Callable[[acb], acb] | None = None
    """The function on complex balls, not finite unless it is analytic there."""
    increasing: tuple[float, float, float, float] | None = None
    """The ends of the domain of an increasing function, then bounds on its values."""
    definition: Callable[[sympy.Expr], sympy.Expr] | None = None
    """An identity in terms of other rows."""
    regular: bool = False
    """Whether the function is analytic on the whole real line."""


def analytic_log(z: acb) -> acb:
    """Return the logarithm, which is not finite on a ball that touches the branch cut."""
    return z.log(analytic=True)


def _analytic_atan(z: acb) -> acb:
    """flint does not check its inverse functions for branch cuts, so they are built on the logarithm."""
    return 0.5j * (analytic_log(1 - 1j * z) - analytic_log(1 + 1j * z))


def _method(name: str) -> Callable:
    return lambda ball: getattr(ball, name)()


def _meromorphic(name: str, *fields: object, **named: object) -> Row:
    return Row(_method(name), _method(name), *fields, **named)  # type: ignore[arg-type]


def _sinc(z: sympy.Expr) -> sympy.Expr:
    return deflated(sin(V), 1)(z)


_LINE, _HALF_PI = (-inf, inf), 1.5707963267948968

TABLE: dict[str, Row] = {
    "exp": _meromorphic("exp", (*_LINE, 0.0, inf), regular=True),
    "log": Row(_method("log"), analytic_log, (0.0, inf, *_LINE)),
    "sin": _meromorphic("sin", regular=True),
    "cos": _meromorphic("cos", regular=True),
    "tan": _meromorphic("tan", definition=lambda z: sin(z) / cos(z)),
    "cot": _meromorphic("cot", definition=lambda z: cos(z) / sin(z)),
    "sec": _meromorphic("sec", definition=lambda z: 1 / cos(z)),
    "csc": _meromorphic("csc", definition=lambda z: 1 / sin(z)),
    "sinc": _meromorphic("sinc", definition=_sinc),
    "sinh": _meromorphic("sinh", (*_LINE, *_LINE), lambda z: (exp(z) - exp(-z)) / 2, regular=True),
    "cosh": _meromorphic("cosh", (0.0, inf, 1.0, inf), lambda z: (exp(z) + exp(-z)) / 2, regular=True),
    "tanh": _meromorphic("tanh", (*_LINE, -1.0, 1.0), lambda z: sinh(z) / cosh(z), regular=True),
    "coth": _meromorphic("coth", definition=lambda z: 1 / tanh(z)),
    "sech": _meromorphic("sech", definition=lambda z: 1 / cosh(z), regular=True),
    "csch": _meromorphic("csch", definition=lambda z: 1 / sinh(z)),
    "atan": Row(
        _method("atan"),
        _analytic_atan,
        (*_LINE, -_HALF_PI, _HALF_PI),
        lambda z: 2 * atan(z / (1 + sqrt(1 + z * z))),
        regular=True,
    ),
    "acot": Row(definition=lambda z: atan(1 / z)),
    "asin": Row(
        _method("asin"), None, (-1.0, 1.0, -_HALF_PI, _HALF_PI), lambda z: 2 * atan(z / (1 + sqrt(1 - z * z)))
    ),
    "acos": Row(_method("acos"), definition=lambda z: pi / 2 - asin(z)),
    "asinh": Row(_method("asinh"), None, (*_LINE, *_LINE), lambda z: log(z + sqrt(z * z + 1)), regular=True),
    "acosh": Row(_method("acosh"), None, (1.0, inf, 0.0, inf), lambda z: log(z + sqrt(z - 1) * sqrt(z + 1))),
    "atanh": Row(_method("atanh"), None, (-1.0, 1.0, *_LINE), lambda z: (log(1 + z) - log(1 - z)) / 2),
    "erf": _meromorphic("erf", (*_LINE, -1.0, 1.0), regular=True),
    "erfc": _meromorphic("erfc", definition=lambda z: 1 - erf(z), regular=True),
    "erfi": _meromorphic("erfi", regular=True),
    "gamma": _meromorphic("gamma"),
    "factorial": Row(definition=lambda z: sympy.gamma(z + 1)),
    "Abs": Row(abs),
    "sign": Row(_method("sgn")),
    "floor": Row(_method("floor")),
    "ceiling": Row(_method("ceil")),
    **{name: Row(_method(name.lower())) for name in ("Si", "Ci", "Ei")},
    "Opaque": Row(definition=lambda rational: rational),
    "FractionalPart": Row(lambda y: y - y.floor()),
    "ScaledErfc": Row(definition=lambda z: sympy.erfc(z) * exp(z * z)),
    "LogOverRoot": Row(definition=lambda y: log(y) / y ** sympy.Rational(1, 3)),
}
"""By the name of the sympy class. The entry `increasing` of cosh is for the absolute value of its argument."""

SWITCHES = (
    *(sympy.Piecewise, sympy.Abs, sympy.Min, sympy.Max),
    *(sympy.Heaviside, sympy.floor, sympy.ceiling, sympy.sign),
)
"""The functions that change their formula from place to place."""


class Opaque(sympy.UnevaluatedExpr):
    """A rational between 0 and 1, hidden from sympy, which for 12^(p/q) builds integers of about q digits."""

    is_extended_positive = is_finite = True
    is_integer = False

    def doit(self, **hints: object) -> "Opaque":
        return self

    def _eval_evalf(self, bits: int) -> sympy.Expr:
        return sympy.Float(self.args[0], precision=bits)


def as_exponent(value: sympy.Expr) -> sympy.Expr:
    """Return a constant in a form to which sympy can raise any number."""
    if not value.is_Rational or value.q <= LONGEST_DENOMINATOR:
        return value
    return sympy.sign(value) * (abs(value) // 1 + Opaque(abs(value) % 1))


class FractionalPart(sympy.Function):
    """y − floor(y), which lies in [0, 1]."""


class ScaledErfc(sympy.Function):
    """erfc(y) · exp(y²), which lies in [0, 1] for y ≥ 0."""


class LogOverRoot(sympy.Function):
    """log(y) / y^(1/3), which lies in [0, 3/e] for y ≥ 1."""


class Deflated(sympy.Function):
    """f(z) / zᵏ, for a formula f in `V` that has a zero of order k or more at 0.

    By Taylor's theorem this is a mean of f⁽ᵏ⁾/k! between 0 and z, which encloses it where the quotient is 0/0.
    """

    formula: ClassVar[sympy.Expr]
    order: ClassVar[int]
    mean_of: ClassVar[sympy.Expr]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        numerator = V * derivative(self.formula) - self.order * self.formula
        return deflated(numerator, self.order + 1)(*self.args)

    @classmethod
    def eval(cls, argument: sympy.Expr) -> sympy.Expr | None:
        return cls.mean_of.xreplace({V: sympy.S.Zero}) if argument == 0 else None


@lru_cache(maxsize=16384)
def derivative(node: sympy.Expr) -> sympy.Expr:
    """Return the derivative in `V` of a smooth formula. Unlike `diff`, it does each recurring part once."""
    if not node.has(V):
        return sympy.S.Zero
    if node.is_Add:
        return sympy.Add(*map(derivative, node.args))
    if node.is_Mul:
        factors = node.args
        return sympy.Add(
            *(sympy.Mul(*factors[:k], derivative(f), *factors[k + 1 :]) for k, f in enumerate(factors))
        )
    if node.is_Pow and not node.exp.has(V):
        return node.exp * node.base ** (node.exp - 1) * derivative(node.base)
    return (
        node.fdiff() * derivative(node.args[0]) if node.is_Function and len(node.args) == 1 else node.diff(V)
    )


@cache
def deflated(formula: sympy.Expr, order: int) -> type[Deflated]:
    """Return the function formula / V^order. The caller has proved that the zero has at least this order."""
    highest = reduce(lambda lower, _: derivative(lower), range(order), formula)
    fields = {"formula": formula, "order": order, "mean_of": highest / sympy.factorial(order)}
    # sympy tells functions apart by their names.
    return type(f"[({formula})/v^{order}]", (Deflated,), fields)
