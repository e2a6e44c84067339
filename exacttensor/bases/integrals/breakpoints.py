"""Cutting an interval wherever a weight changes its formula."""

from contextlib import suppress
from functools import cmp_to_key, lru_cache
from itertools import pairwise
from typing import NamedTuple

import sympy

from exacttensor.bases.interval import Interval
from exacttensor.errors import FormulaError, LimitError
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X

MAX_SEGMENTS = 512

_STEPS = (sympy.floor, sympy.ceiling)
_SWITCHES = (sympy.Rel, sympy.Abs, sympy.sign, sympy.Heaviside, sympy.Min, sympy.Max, *_STEPS)
_INVERSES = {
    sympy.exp: sympy.log,
    sympy.log: sympy.exp,
    sympy.sinh: sympy.asinh,
    sympy.asinh: sympy.sinh,
    sympy.tanh: sympy.atanh,
    sympy.atan: sympy.tan,
}


class Segment(NamedTuple):
    """An interval on which the weight is one formula, free of conditions, `Abs` and the like."""

    start: sympy.Expr
    end: sympy.Expr
    weight: sympy.Expr


@lru_cache(maxsize=1024)
def segments(weight: sympy.Expr, start: sympy.Expr, end: sympy.Expr) -> tuple[Segment, ...]:
    """Return the segments of a weight from left to right. Values at single points are ignored."""
    done: list[Segment] = []
    pending = [Segment(start, end, weight)]
    while pending:
        segment = pending.pop()
        if switches := _innermost(segment.weight):
            pending += reversed(_resolved(segment, switches))
        elif segment.weight.has(sympy.nan, sympy.zoo):
            raise FormulaError(f"{weight} is undefined between {segment.start} and {segment.end}")
        elif done and done[-1].weight == segment.weight:
            done[-1] = done[-1]._replace(end=segment.end)
        else:
            done.append(segment)
        _check_count(len(done) + len(pending))
    return tuple(done)


def derivative_of(function: sympy.Expr, domain: Interval, order: int) -> sympy.Expr:
    """Return a derivative, segment by segment."""
    *inner, last = segments(function, domain.start, domain.end)
    branches = [(segment.weight.diff(X, order), segment.end > X) for segment in inner]
    return sympy.Piecewise(*branches, (last.weight.diff(X, order), True))


def cut_at_poles(segment: Segment) -> list[Segment]:
    """Return a segment cut where a polynomial that the weight divides by is zero, as far as that is found."""
    points = []
    for power in segment.weight.atoms(sympy.Pow):
        if power.exp.is_negative and power.base.is_polynomial(X):
            with suppress(FormulaError):
                points += _roots(power.base)
    return _cut(segment, points)


def _cut(segment: Segment, points: list[sympy.Expr]) -> list[Segment]:
    inner = [point for point in points if compare(segment.start, point) < 0 < compare(segment.end, point)]
    ends = pairwise([segment.start, *sorted(inner, key=cmp_to_key(compare)), segment.end])
    return [Segment(start, end, segment.weight) for start, end in ends if compare(start, end)]


def _check_count(count: sympy.Expr) -> None:
    if count > MAX_SEGMENTS:
        raise LimitError(f"a weight may change its formula at most {MAX_SEGMENTS} times on a cell")


@lru_cache(maxsize=4096)
def _innermost(node: sympy.Basic) -> tuple[sympy.Basic, ...]:
    """Return the switches that depend on x and hold no other."""
    inner = tuple(dict.fromkeys(switch for argument in node.args for switch in _innermost(argument)))
    return inner or (node,) * (isinstance(node, _SWITCHES) and node.has(X))


def _resolved(segment: Segment, switches: tuple[sympy.Basic, ...]) -> list[Segment]:
    """Replace the switches that cannot flip by their branches, or else cut where the first may.

    A later switch may be undecidable, or undefined, only where an earlier one hides it.
    """
    parts = _cut(segment, _crossings(_test(switches[0]), sympy.S.Zero, segment))
    if len(parts) > 1:
        return parts
    sample = _inside(segment.start, segment.end)
    branches: dict[sympy.Basic, sympy.Basic] = {}
    for switch in switches:
        test = _test(switch)
        if not branches or (_is_linear(test) and len(_cut(segment, _roots(test))) == 1):
            branches[switch] = _branch(switch, compare(test.xreplace({X: sample}), sympy.S.Zero), sample)
    return [segment._replace(weight=segment.weight.xreplace(branches))]


@lru_cache(maxsize=4096)
def _test(switch: sympy.Basic) -> sympy.Expr:
    """Return an expression whose sign changes wherever the switch flips."""
    first, *rest = switch.args
    if isinstance(switch, _STEPS):
        return sympy.sin(sympy.pi * first, evaluate=False)
    return first - rest[0] if isinstance(switch, sympy.Rel | sympy.Min | sympy.Max) else first


@lru_cache(maxsize=4096)
def _is_linear(test: sympy.Expr) -> bool:
    return bool(test.is_polynomial(X) and sympy.degree(test, X) <= 1)


def _inside(start: sympy.Expr, end: sympy.Expr) -> sympy.Expr:
    if start.is_finite and end.is_finite:
        return (start + end) / 2
    return start + 1 if start.is_finite else end - 1 if end.is_finite else sympy.S.Zero


def _branch(switch: sympy.Basic, sign: int, sample: sympy.Expr) -> sympy.Basic:
    first, *rest = switch.args
    if isinstance(switch, sympy.Rel):
        return switch.func(sign, 0)
    if isinstance(switch, sympy.Min | sympy.Max):
        return switch.func(first if (sign > 0) == isinstance(switch, sympy.Max) else rest[0], *rest[1:])
    if isinstance(switch, _STEPS):
        return switch.subs(X, sample)
    return sign * first if isinstance(switch, sympy.Abs) else switch.func(sign, *rest)


def _crossings(expression: sympy.Expr, level: sympy.Expr, segment: Segment) -> list[sympy.Expr]:
    """Return points among which are all those of a segment where an expression meets a level or has a pole.

    Every rule is an identity; sympy's general solver is not used, since it can miss solutions.
    """
    if not expression.has(X) or level.is_real is False:
        return []
    if expression.is_rational_function(X):
        return [root for part in sympy.together(expression - level).as_numer_denom() for root in _roots(part)]
    for additive in (True, False):
        constant, rest = expression.as_independent(X, as_Add=additive)
        if rest != expression:
            return _crossings(rest, level - constant if additive else level / constant, segment)
    argument = expression.args[0]
    if expression.is_Mul and level == 0:
        return [point for factor in expression.args for point in _crossings(factor, level, segment)]
    if expression.is_Pow and expression.exp.is_number:
        root = abs(level) ** (1 / expression.exp) if level != 0 else level
        return [
            point for value in {root, -root, sympy.S.Zero} for point in _crossings(argument, value, segment)
        ]
    if expression.func in _INVERSES:
        return _crossings(argument, _INVERSES[expression.func](level), segment)
    if expression.func in (sympy.sin, sympy.cos) and not argument.diff(X).has(X):
        return [point for angle in _angles(expression, level, segment) for point in _roots(argument - angle)]
    raise FormulaError(
        f"cannot find exactly where {expression} equals {level}; write the breakpoints as numbers"
    )


def _angles(wave: sympy.Expr, level: sympy.Expr, segment: Segment) -> list[sympy.Expr]:
    if compare(abs(level), sympy.S.One) > 0:
        return []
    low, high = sorted(wave.args[0].subs(X, end) / (2 * sympy.pi) for end in segment[:2])
    _check_count(high - low)
    centre = sympy.pi / 2 if wave.func is sympy.sin else 0
    turns = range(sympy.floor(low) - 1, sympy.ceiling(high) + 2)
    return [centre + sign * sympy.acos(level) + 2 * sympy.pi * turn for turn in turns for sign in (-1, 1)]


@lru_cache(maxsize=4096)
def _roots(expression: sympy.Expr) -> list[sympy.Expr]:
    """Return the real roots of a polynomial, in radicals."""
    polynomial = sympy.Poly(expression, X)
    if polynomial.degree() < 1:
        return []
    if polynomial.degree() > 2 and (polynomial.domain.is_ZZ or polynomial.domain.is_QQ):
        roots = polynomial.real_roots()
        if not any(root.has(sympy.CRootOf) for root in roots):
            return list(roots)
    else:
        roots = sympy.roots(polynomial, multiple=True, cubics=False, quartics=False)
        if len(roots) == polynomial.degree() and all(root.is_real is not None for root in roots):
            return [root for root in roots if root.is_real]
    raise FormulaError(f"cannot find the zeros of {expression} exactly; write the breakpoints as numbers")
