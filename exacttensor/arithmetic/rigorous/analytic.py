"""Expressions as functions of a complex ball, finite only where they are proved analytic."""

from collections.abc import Callable
from functools import cache
from typing import Any

import sympy
from flint import acb, acb_poly, arb

from exacttensor.arithmetic.rigorous.expressions import Evaluation, enclose
from exacttensor.arithmetic.rigorous.functions import TABLE, Deflated, Row, V, analytic_log, derivative
from exacttensor.errors import FormulaError

Analytic = Callable[[acb], acb]

_MAX_POWER = 33
_TOLERATED_LOSS = 32  # bits, which a quotient may lose before its Taylor form is tried


def analytic(expression: sympy.Expr, variable: sympy.Symbol) -> Analytic:
    """Return an expression in one variable as a function on balls, with its constants at the current precision."""
    return _AsFunctions(variable).of(expression)


class _AsFunctions(Evaluation[Analytic]):
    """The values are functions, so that one walk serves thousands of nodes."""

    def __init__(self, variable: sympy.Symbol) -> None:
        super().__init__({variable: lambda z: z})
        self.known: dict[sympy.Expr, Analytic] = {}

    def of(self, node: Any) -> Analytic:
        if node not in self.known:
            function = self._compiled(node)
            is_costly = node.is_Function or (node.is_Pow and not node.base.is_Symbol)
            self.known[node] = _remembering(function) if is_costly and not node.is_number else function
        return self.known[node]

    def _compiled(self, node: Any) -> Analytic:
        if node.is_number:
            return self.constant(node)
        if node.is_Pow and node.exp.is_Integer and node.exp < 0 and node.base.func is sympy.cosh:
            return self.of(sympy.sech(*node.base.args) ** -node.exp)  # a wide ball of cosh holds zero
        function = super().of(node)
        may_cancel = node.is_Add and node.count(*self.symbols) > 1 and _is_plain_polynomial(node)
        return _centred(function) if may_cancel else function

    def constant(self, node: Any) -> Analytic:
        value = acb(enclose(node))
        return lambda z: value

    def plus(self, first: Analytic, second: Analytic) -> Analytic:
        return lambda z: first(z) + second(z)

    def times(self, first: Analytic, second: Analytic) -> Analytic:
        return lambda z: first(z) * second(z)

    def whole_power(self, base: Analytic, exponent: int) -> Analytic:
        return lambda z: base(z) ** exponent if exponent > 0 else (1 / base(z)) ** -exponent

    def power(self, base: Analytic, exponent: Analytic) -> Analytic:
        return _composed(TABLE["exp"].analytic, self.times(exponent, _composed(analytic_log, base)))

    def function(self, name: str, row: Row, argument: sympy.Expr) -> Analytic | None:
        return row.analytic and _composed(row.analytic, self.of(argument))

    def deflated(self, function: type[Deflated], argument: Analytic) -> Analytic:
        numerator, mean_of = analytic(function.formula, V), analytic(function.mean_of, V)
        slope = cache(lambda: analytic(derivative(function.mean_of), V))

        def evaluate(z: acb) -> acb:
            quotient = numerator(z) / z**function.order
            if quotient.rel_accuracy_bits() > z.rel_accuracy_bits() - _TOLERATED_LOSS > 0:
                return quotient
            between = acb(z.real.union(0), z.imag.union(0))
            mean = mean_of(between)
            if not (mean.is_finite() and numerator(between).is_finite()):
                return quotient
            found = [value for value in (quotient, mean) if value.is_finite()]
            if all(value.contains(0) for value in found):
                # The slope is a mean of the next derivative, and does not suffer from the cancellation.
                change = slope()(between) * (z - z.mid()) / (function.order + 1)
                found.append(numerator(z.mid()) / z.mid() ** function.order + change)
            return min((value for value in found if value.is_finite()), key=lambda value: value.rad())

        return _composed(evaluate, argument)

    def unknown(self, node: Any) -> Analytic:
        raise FormulaError(f"{type(node).__name__} cannot be integrated with a proved error")


def _remembering(function: Analytic) -> Analytic:
    """Return a function that keeps its last value, since a part recurs many times in a derivative."""
    last: list[Any] = [None, None]

    def evaluate(z: acb) -> acb:
        if last[0] is not z:
            last[:] = z, function(z)
        return last[1]

    return evaluate


def _composed(outer: Any, inner: Analytic) -> Analytic:
    """A bounded function must not hide that its argument is singular."""
    return lambda z: outer(value) if (value := inner(z)).is_finite() else acb(arb.nan(), arb.nan())


def _is_plain_polynomial(expression: sympy.Expr) -> bool:
    """Say whether an expression is a polynomial as it is written, with no high power."""
    nodes = (node for node in sympy.preorder_traversal(expression) if not (node.is_number or node.is_Symbol))
    return all(
        node.is_Add or node.is_Mul or (node.is_Pow and node.exp in range(_MAX_POWER)) for node in nodes
    )


def _centred(polynomial: Analytic) -> Analytic:
    """Return a polynomial that, on a wide ball, also tries its Taylor series about the midpoint.

    Term by term, u² − 2u + 1 excludes zero at a distance δ from 1 only on balls of radius δ², not δ.
    """

    def evaluate(z: acb) -> acb:
        value = polynomial(z)
        if isinstance(z, acb_poly) or (value.rel_accuracy_bits() > 2 and value.rad() < 1):
            return value
        shifted = polynomial(acb_poly([z.mid(), 1]))(z - z.mid())
        return shifted if shifted.rad() < value.rad() else value

    return evaluate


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
