"""Cutting an interval wherever a weight changes its formula."""

from collections.abc import Iterable
from functools import cmp_to_key, lru_cache
from itertools import pairwise
from math import ceil, floor
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic.rigorous.intervals import extent
from exacttensor.arithmetic.rigorous.zeros import check_count, critical_parts, crossings, likely_zeros, roots
from exacttensor.bases.interval import Interval
from exacttensor.errors import FormulaError
from exacttensor.formulas.elementary import call
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X

_STEPS = (sympy.floor, sympy.ceiling)
_SWITCHES = (sympy.Rel, sympy.Abs, sympy.sign, sympy.Heaviside, sympy.Min, sympy.Max, *_STEPS)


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
        check_count(len(done) + len(pending))
    return tuple(part for segment in done for part in _cut_at_zeros(segment, _radicands(segment.weight)))


def derivative_of(function: sympy.Expr, domain: Interval, order: int) -> sympy.Expr:
    """Return a derivative, segment by segment."""
    *inner, last = segments(function, domain.start, domain.end)
    branches = [(segment.weight.diff(X, order), segment.end > X) for segment in inner]
    return sympy.Piecewise(*branches, (last.weight.diff(X, order), True))


def cut_at_poles(segment: Segment) -> list[Segment]:
    """Return a segment cut wherever its weight may be singular, as far as such points are found."""
    return _cut_at_zeros(segment, critical_parts(segment.weight))


def _radicands(weight: sympy.Expr) -> list[sympy.Expr]:
    """A root has a kink where its argument touches zero, as in √(1 − cos x)."""
    return [node.base for node in weight.atoms(sympy.Pow) if node.base.has(X) and not node.exp.is_Integer]


def _cut_at_zeros(segment: Segment, parts: Iterable[sympy.Expr]) -> list[Segment]:
    return _cut(
        segment, [point for part in parts for point in likely_zeros(part, segment.start, segment.end)]
    )


def _cut(segment: Segment, points: list[sympy.Expr]) -> list[Segment]:
    inner = [point for point in points if compare(segment.start, point) < 0 < compare(segment.end, point)]
    ends = pairwise([segment.start, *sorted(inner, key=cmp_to_key(compare)), segment.end])
    return [Segment(start, end, segment.weight) for start, end in ends if compare(start, end)]


@lru_cache(maxsize=4096)
def _innermost(node: sympy.Basic) -> tuple[sympy.Basic, ...]:
    """Return the switches that depend on x and hold no other. A branch waits until it has been chosen."""
    arguments = [condition for _, condition in node.args] if isinstance(node, sympy.Piecewise) else node.args
    inner = tuple(dict.fromkeys(switch for argument in arguments for switch in _innermost(argument)))
    return inner or (node,) * (isinstance(node, _SWITCHES) and node.has(X))


def _resolved(segment: Segment, switches: tuple[sympy.Basic, ...]) -> list[Segment]:
    """Cut where a switch may flip, or else replace it by its branch, along with the linear ones that cannot flip.

    A switch may be undecidable, or undefined, where another one hides it.
    """
    sample, refusal = _inside(segment.start, segment.end), None
    for switch in switches:
        try:
            if len(parts := _cut(segment, _flips(switch, segment))) > 1:
                return parts
            branches = {switch: _branch(switch, sample)}
        except FormulaError as error:
            refusal = refusal or error
            continue
        for other in switches:
            if _is_linear(other) and len(_cut(segment, roots(_test(other)))) == 1:
                branches[other] = _branch(other, sample)
        try:
            return [segment._replace(weight=segment.weight.xreplace(branches))]
        except (TypeError, ValueError):  # sympy will not compare what is not real, even in a branch not taken
            refusal = refusal or FormulaError(
                f"{segment.weight} has no real value near x = {float(sample):.6g}"
            )
    raise refusal or AssertionError


def _flips(switch: sympy.Basic, segment: Segment) -> list[sympy.Expr]:
    """Return points among which are all those at which a switch flips."""
    test = _test(switch)
    if isinstance(switch, _STEPS):
        low, high = extent(test, segment)
        check_count(high - low)
        levels = map(sympy.Integer, range(ceil(low), floor(high) + 1))
        return [point for level in levels for point in crossings(test, level, segment.start, segment.end)]
    try:
        return crossings(test, sympy.S.Zero, segment.start, segment.end)
    except FormulaError:
        if np.prod(np.sign(extent(test, segment))) > 0:
            return []
        raise


@lru_cache(maxsize=4096)
def _test(switch: sympy.Basic) -> sympy.Expr:
    """Return the expression whose sign, or whole part, decides a switch."""
    first, *rest = switch.args
    return first - rest[0] if isinstance(switch, sympy.Rel | sympy.Min | sympy.Max) else first


@lru_cache(maxsize=4096)
def _is_linear(switch: sympy.Basic) -> bool:
    test = _test(switch)
    return not isinstance(switch, _STEPS) and bool(test.is_polynomial(X) and sympy.degree(test, X) <= 1)


def _inside(start: sympy.Expr, end: sympy.Expr) -> sympy.Expr:
    if start.is_finite and end.is_finite:
        return (start + end) / 2
    return start + 1 if start.is_finite else end - 1 if end.is_finite else sympy.S.Zero


def _branch(switch: sympy.Basic, sample: sympy.Expr) -> sympy.Basic:
    first, *rest = switch.args
    value = _test(switch).xreplace({X: sample})
    if value.is_real is False or value is sympy.nan:
        raise FormulaError(f"{_test(switch)} is not a real number at x = {float(sample):.6g}")
    if isinstance(switch, _STEPS):
        return call(switch.func, value)
    sign = compare(value, sympy.S.Zero)
    if isinstance(switch, sympy.Rel):
        return switch.func(sign, 0)
    if isinstance(switch, sympy.Min | sympy.Max):
        return switch.func(first if (sign > 0) == isinstance(switch, sympy.Max) else rest[0], *rest[1:])
    return sign * first if isinstance(switch, sympy.Abs) else switch.func(sign, *rest)
