"""Proving that a sum of functions of one variable falls to −∞ towards an end of the line.

The sum is Σ cₖ·fₖ(x), and each cₖ is known only to lie in a range. If some g tends to +∞ and Σ cₖ·fₖ/g stays below
a negative number on a whole tail, the sum falls. Periodic factors may be held at one phase: the sum then falls on
a sequence of intervals of equal length, which is all that a wave packet needs.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
from math import inf, pi
from typing import TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic.rigorous.intervals import Range, plus, ranges, times
from exacttensor.formulas.symbols import X

Section: TypeAlias = tuple[tuple[sympy.Expr, tuple[float, float]], ...]
"""Functions of X, each with the range of its coefficient."""

_TAILS = np.array([2.0**70, 2.0**1000]), np.full(2, inf)
_PHASES = 16


@lru_cache(maxsize=1024)
def falls(section: Section, side: int) -> bool:
    """Return True if the sum is proved to fall to −∞ as x → side·∞."""
    mirrored = [
        (part, (np.full(2, low), np.full(2, high)))
        for function, (low, high) in section
        for part in _summands(function.subs(X, side * X))
    ]
    with np.errstate(all="ignore"):
        for terms in _at_each_phase(mirrored):
            for scale in {X, *(function.as_independent(X, as_Add=False)[1] for function, _ in terms)}:
                if sign := _limit_sign(scale):
                    ratios = (times(size, _ratio(function, sign * scale)) for function, size in terms)
                    if (reduce(plus, ratios)[1] < 0).any():
                        return True
    return False


def _summands(function: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """Return the terms, with sinh and cosh as exponentials, whose quotients simplify."""
    return sympy.Add.make_args(sympy.expand_mul(function.rewrite((sympy.sinh, sympy.cosh), sympy.exp)))


@lru_cache(maxsize=4096)
def _ratio(function: sympy.Expr, scale: sympy.Expr) -> Range:
    return ranges(sympy.powsimp(function / scale), *_TAILS)


@lru_cache(maxsize=1024)
def _limit_sign(function: sympy.Expr) -> int:
    """Return ±1 if the function is proved to tend to ±∞ as X → ∞, or else 0."""
    rising = function.func in (sympy.log, sympy.exp, sympy.asinh, sympy.acosh, sympy.floor, sympy.ceiling)
    rising |= function.is_Pow and function.exp.is_Rational and function.exp.p > 0
    if function == X or (rising and _limit_sign(function.args[0]) > 0):
        return 1
    for scale in (X, sympy.log(X)) if function.has(X) else ():
        lows, highs = _ratio(function, scale)
        if sign := int((lows > 0).any()) - int((highs < 0).any()):
            return sign
    return 0


def _at_each_phase(terms: list[tuple[sympy.Expr, Range]]) -> Iterator[list[tuple[sympy.Expr, Range]]]:
    """Yield the terms, and then the terms with the factors of one period held at each of some phases."""
    yield terms
    atoms = sorted({atom for f, _ in terms for atom in f.atoms(sympy.sin, sympy.cos)}, key=str)
    rates = {atom: atom.args[0].diff(X) for atom in atoms if atom.has(X) and atom.args[0].is_polynomial(X)}
    first = next((rate for rate in rates.values() if rate.is_number), None)
    if first is None:
        return
    waves = {atom: sympy.Dummy() for atom, rate in rates.items() if (rate / first).is_Rational}
    for phase in (np.arange(_PHASES) + 0.5) * (2 * pi / _PHASES / float(first)):
        held, start = [], np.full(2, phase)
        for function, size in terms:
            periodic = [part for part in sympy.Mul.make_args(function) if not part.xreplace(waves).has(X)]
            values = ranges(sympy.Mul(*periodic), start, np.nextafter(start, inf))
            held.append((function / sympy.Mul(*periodic), times(size, values)))
        yield held
