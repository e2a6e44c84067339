"""Taking the zero or pole at u = 0 out of a formula, so that what is left is analytic there."""

from collections.abc import Callable

import sympy
from sympy import cos, cosh, exp, sin, sinc, sinh

from exacttensor.arithmetic.rigorous.analytic import U

_sinh_over = sympy.Function("sinhc")  # sinh(z)/z
_erf_over = sympy.Function("erf_over")  # erf(z)/z

Rule = Callable[[sympy.Expr], sympy.Expr]

_QUOTIENTS: dict[type, Rule] = {
    sympy.tan: lambda z: sin(z) / cos(z),
    sympy.cot: lambda z: cos(z) / sin(z),
    sympy.sec: lambda z: 1 / cos(z),
    sympy.csc: lambda z: 1 / sin(z),
}
# f(z) = zᵏ · g(z) with g(0) ≠ 0, as (k, g).
_ZEROS: dict[type, tuple[int, Rule]] = {
    sin: (1, sinc),
    sinh: (1, _sinh_over),
    sympy.erf: (1, _erf_over),
    sympy.tanh: (1, lambda z: _sinh_over(z) / cosh(z)),
    sympy.coth: (-1, lambda z: cosh(z) / _sinh_over(z)),
    sympy.csch: (-1, lambda z: 1 / _sinh_over(z)),
}
# f(z) − 1, as a product.
_LESS_ONE: dict[type, Rule] = {
    exp: lambda z: 2 * exp(z / 2) * sinh(z / 2),
    cos: lambda z: -2 * sin(z / 2) ** 2,
    cosh: lambda z: 2 * sinh(z / 2) ** 2,
}


def split_power(expression: sympy.Expr) -> tuple[sympy.Rational, sympy.Expr]:
    """Return (α, g) with expression = uᵅ · g for u > 0. A zero that no rule sees stays in g."""
    if not expression.has(U):
        return sympy.S.Zero, expression
    if expression.is_polynomial(U):
        terms = sympy.Poly(expression, U).terms()
        lowest = terms[-1][0][0]
        return sympy.Integer(lowest), sympy.Add(*(value * U ** (power - lowest) for (power,), value in terms))
    if expression.func in _QUOTIENTS:
        return split_power(_QUOTIENTS[expression.func](expression.args[0]))
    if (
        expression.is_Add
        and expression.subs(U, 0) == 0
        and (shorter := _without_ones(expression)) is not None
    ):
        return split_power(shorter)
    powers, rests = zip(*map(split_power, expression.args), strict=True)
    if expression.is_Mul:
        return sum(powers), sympy.Mul(*rests)
    if expression.is_Pow and expression.exp.is_Rational:
        return powers[0] * expression.exp, rests[0] ** expression.exp
    if expression.func is sympy.log:
        return sympy.S.Zero, powers[0] * sympy.log(U) + sympy.log(rests[0])
    lowest = min(powers) if expression.is_Add else sympy.S.Zero
    arguments = [U ** (power - lowest) * rest for power, rest in zip(powers, rests, strict=True)]
    if powers[0] > 0 and expression.func in _ZEROS:
        order, rule = _ZEROS[expression.func]
        return order * powers[0], rests[0] ** order * rule(arguments[0])
    return lowest, expression.func(*arguments)


def _without_ones(total: sympy.Expr) -> sympy.Expr | None:
    """Rewrite a sum such as 1 − exp(−u) so that its constants cancel, or return None."""
    addends = []
    for addend in total.args:
        constant, varying = addend.as_independent(U, as_Add=False)
        if varying.func in _LESS_ONE and varying.args[0].subs(U, 0) == 0:
            addends += [constant, constant * _LESS_ONE[varying.func](varying.args[0])]
        else:
            addends.append(addend)
    return sympy.Add(*addends) if len(addends) > len(total.args) else None
