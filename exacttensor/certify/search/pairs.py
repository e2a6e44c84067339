"""Lower bounds from overlapping pairs of variables (Anderson's bound).

With any numbers a and b, a term c·f·g is c·(f − a)(g − b) plus functions of one variable. So H = Σ hⱼ + Σ Wᵢⱼ.
Each hⱼ keeps a share of itself and hands the rest evenly to its pairs. A pair's operator is at least its lowest
level, so level n of H is at least level n of the kept, separable operator plus those. With the mean fields as a
and b, the loss is of second order in the coupling, where Young's inequality loses the first.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.outside_box import expression_of
from exacttensor.certify.check.separable import Separable
from exacttensor.certify.check.step_potential import Line
from exacttensor.certify.search.bracketing import bracketed_bounds, reach
from exacttensor.certify.search.one_variable import continuum_start
from exacttensor.certify.search.young import float_spectrum, mean_field, moments, replacements
from exacttensor.errors import DivergenceError, InputError
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem, Term

MAX_PAIRS = 50
"""The most distinct pairs that are bounded."""
_KEPT = sympy.Rational(2, 5)  # which gives a chain the widest gap for the energy that it loses
_GRID = (1024, 150)
_ROUNDS = 3
_DIGITS = 6

Coupling = tuple[sympy.Expr, ...]
"""c, f, g, a and b."""


def cluster_bounds(problem: Problem, bases: Sequence[Basis], count: int) -> list[arb]:
    """Return lower bounds for the `count` lowest levels, or none. Terms in more variables are replaced first."""
    pairs = [term for term in problem.terms if len(term.factors) == 2]
    others = [term for term in problem.terms if len(term.factors) > 2]
    sites = part = next(replacements(problem, bases, Separable.part_of(problem), others))
    for _ in range(_ROUNDS):
        means = [[moments(sites.lines[j], bases[j], f)[0] for j, f in term.factors] for term in pairs]
        sites = part.plus(p for term, ab in zip(pairs, means, strict=True) for p in mean_field(term, *ab))
    couplings: dict[tuple[int, int], list[Coupling]] = defaultdict(list)
    for (coefficient, ((i, f), (j, g))), (a, b) in zip(pairs, means, strict=True):
        couplings[i, j].append((coefficient, f, g, a, b))
    degrees, scaled = Counter(j for pair in couplings for j in pair), cache(_scaled)
    clusters = Counter(
        (tuple((scaled(sites.lines[j], (1 - _KEPT) / degrees[j]), bases[j]) for j in pair), tuple(terms))
        for pair, terms in couplings.items()
    )
    kept = Separable(
        tuple(scaled(line, _KEPT) if degrees[j] else line for j, line in enumerate(sites.lines)),
        sites.constant,
    )
    balls = Balls(20)
    if not 0 < len(clusters) <= MAX_PAIRS or kept.has_too_many_lines(balls):
        return []
    if any(continuum_start(line)[0] == -float("inf") for line in set(kept.lines)):
        return []
    with balls.context():
        total = arb(0)
        try:
            for cluster, times in clusters.items():
                if not (levels := _lowest(*cluster)):
                    return []
                total += times * levels[0]
            return [(level + total).lower() for level in kept.lower_bounds(bases, count, _DIGITS, 0)]
        except (InputError, DivergenceError):
            return []


def _scaled(line: Line, share: sympy.Expr) -> Line:
    operator = LocalOperator(share * line.operator.kinetic, sympy.expand_mul(share * line.operator.potential))
    return replace(line, operator=operator)


def _lowest(sites: Sequence[tuple[Line, Basis]], couplings: Sequence[Coupling]) -> list[arb]:
    """Return a lower bound for the lowest level of a pair, or none."""
    lines = [line for line, _ in sites]
    terms = [Term(1, ((j, line.operator.potential),)) for j, line in enumerate(lines)]
    terms += [Term(c, ((0, f - a), (1, g - b))) for c, f, g, a, b in couplings]
    domains, boundaries = [line.domain for line in lines], [line.boundary for line in lines]
    pair = Problem(2, domains, boundaries, [line.operator.kinetic for line in lines], expression_of(terms))
    reaches = [reach(basis.orthonormal(), float_spectrum(line, basis)[1][:, :1], 2) for line, basis in sites]
    value = sum(float_spectrum(*site)[0][0] for site in sites)
    return next(bracketed_bounds(pair, reaches, [_GRID], value, 2), [])
