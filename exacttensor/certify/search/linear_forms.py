"""Ridges: functions of one linear form. A bond is a ridge f(xᵢ + r·xⱼ) in two variables.

A problem holds its potential expanded, so powers (xᵢ + r·xⱼ)ⁿ and exponentials are recognised again, exactly.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, inf

import sympy

from exacttensor.arithmetic.rigorous.intervals import extent
from exacttensor.bases.interval import Interval
from exacttensor.certify.check.separable import Piece, Separable
from exacttensor.formulas.symbols import X, power_of
from exacttensor.operators.problem.problem import Problem, Term

LINE = Interval.of("line")


@dataclass(frozen=True)
class Ridge:
    """function(y) for y = Σ weights[n]·x[variables[n]]."""

    variables: tuple[int, ...]
    weights: tuple[sympy.Expr, ...]
    function: sympy.Expr


def without_bonds(problem: Problem) -> tuple[Separable, list[Term]]:
    """Return a separable operator and coupled terms whose sum is below H: each bond is replaced by its infimum.

    If one has none, all stay as they are.
    """
    part, coupled = Separable.part_of(problem), list(problem.coupled_terms)
    bonds, pieces, others = find_bonds(coupled)
    infima = [extent(bond.function, LINE)[0] for bond in bonds]
    if not bonds or -inf in infima:
        return part, coupled
    return part.plus([*pieces, *((None, sympy.Rational(least), sympy.S.One) for least in infima)]), others


def find_bonds(terms: Sequence[Term]) -> tuple[list[Ridge], list[Piece], list[Term]]:
    """Return ridges in two variables, pieces in one and the terms left over, which add up to `terms`."""
    functions: dict[tuple[int, int, sympy.Expr], list[sympy.Expr]] = defaultdict(list)
    forms: dict[tuple[int, int, int], dict[int, Term]] = defaultdict(dict)
    pieces: list[Piece] = []
    others = []
    for term in terms:
        (i, f), (j, g) = term.factors[:2]
        if len(term.factors) == 2 and (p := power_of(f)) and (q := power_of(g)) and p + q > 2:
            forms[i, j, p + q][q] = term
        elif len(term.factors) == 2 and (a := _rate(f)) and (b := _rate(g)):
            functions[i, j, b / a].append(term.coefficient * f)
        else:
            others.append(term)
    for (i, j, degree), form in forms.items():
        # c·(x + r·y)ⁿ has the coefficient c·binomial(n, q)·r^q at xⁿ⁻ᵠ·y^q.
        scaled = [form[q].coefficient / comb(degree, q) for q in sorted(form)]
        ratio = scaled[1] / scaled[0] if len(form) == degree - 1 else None
        if ratio is None or any(sympy.expand(c - scaled[0] * ratio**q) != 0 for q, c in enumerate(scaled)):
            others += form.values()
            continue
        size = scaled[0] / ratio
        functions[i, j, ratio].append(size * X**degree)
        pieces += [(i, -size, X**degree), (j, -size * ratio**degree, X**degree)]
    ridges = [Ridge((i, j), (sympy.S.One, r), sympy.Add(*f)) for (i, j, r), f in functions.items()]
    return ridges, pieces, others


def _rate(factor: sympy.Expr) -> sympy.Expr | None:
    """Return a if the factor is exp(a·X)."""
    rate = factor.args[0] / X if factor.func is sympy.exp else X
    return None if rate.has(X) else rate
