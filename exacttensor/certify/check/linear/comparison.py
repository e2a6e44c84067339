"""An operator that the lower bounds recognise, and that lies below a problem's own."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import starmap

import numpy as np
import sympy

from exacttensor.arithmetic.rigorous.intervals import Range, extent, hull, ranges, times
from exacttensor.bases.interval import Interval
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import require
from exacttensor.operators.problem.problem import Problem, Term

_CELLS = 2**16
"""Boxes on which a coefficient in a few variables is enclosed."""


@lru_cache(maxsize=4)
def below(problem: Problem) -> Hamiltonian:
    """Return the operator itself, or else that with each diffusion coefficient aⱼ(x) replaced by its infimum."""
    if problem.is_separable or problem.kinetic_matrix is not None:
        return Hamiltonian.of(problem)
    require(
        not problem.is_weighted and not problem.levels, "the variables are coupled, and weighted or discrete"
    )
    diffusion: dict[int, list[Term]] = defaultdict(list)
    cross = []
    for coefficient, factors in problem.couplings:
        derived = [(j, local) for j, local in factors if not local.is_function]
        if len(derived) == 1 and set(derived[0][1].orders) == {2}:
            diffusion[derived[0][0]].append(
                Term(coefficient, tuple((j, local.kinetic + local.potential) for j, local in factors))
            )
        elif derived:
            is_plain = len(factors) == 2 and all(local.orders == {1: 1} for _, local in factors)
            require(is_plain, "a term with first derivatives has a coefficient that varies")
            cross.append((factors[0][0], factors[1][0], -coefficient))
    parts = []
    for j, (domain, ends) in enumerate(zip(problem.domains, problem.ends, strict=True)):
        own = problem.one_dimensional(j)
        require(not own.derivatives, f"the operator in x[{j}] is not of Sturm–Liouville type")
        if not own.kinetic.is_number or diffusion[j]:
            least = _least([Term(sympy.S.One, ((j, own.kinetic),)), *diffusion[j]], problem.domains)
            require(least > 0, f"the coefficient of -D[{j}]^2 is not proved to stay above a positive number")
            require(
                all(hull(end.coefficient)[0] >= 0 for end in ends if end.kind == "robin"),
                "a Robin end attracts",
            )
            kinetic = sympy.Rational(math.floor(math.frexp(least)[0] * 1024), 1024) * 2 ** sympy.S(
                math.frexp(least)[1]
            )
            own = replace(
                own, kinetic=kinetic, ends=(kinetic * ends[0].coefficient, kinetic * ends[1].coefficient)
            )
        parts.append(SturmLiouville(own, domain, (ends[0].kind, ends[1].kind)))
    return Hamiltonian(tuple(parts), problem.constant, problem.coupled_terms, tuple(cross))


def _least(terms: Sequence[Term], domains: Sequence[Interval]) -> float:
    """Return a lower bound of a sum of terms, from their ranges on each box of a grid."""
    used = sorted({j for term in terms for j, factor in term.factors if not factor.is_number})
    cut = [j for j in used if domains[j].bounded][:8]
    count = min(int(_CELLS ** (1 / max(len(cut), 1))), 1024)

    def enclosure(j: int | None, factor: sympy.Expr) -> Range:
        whole = hull(factor) if j is None else extent(factor, domains[j])
        shape = [1, *(count if k == j else 1 for k in cut)]
        if j is None or j not in cut:
            return np.full(shape, whole[0]), np.full(shape, whole[1])
        edges = np.linspace(hull(domains[j].start)[0], hull(domains[j].end)[1], count + 1)
        low, high = ranges(factor, edges[:-1], edges[1:])
        return np.fmax(low, whole[0]).reshape(shape), np.fmin(high, whole[1]).reshape(shape)

    total = np.zeros(1)
    with np.errstate(all="ignore"):
        for coefficient, factors in terms:
            low = reduce(times, starmap(enclosure, factors), enclosure(None, coefficient))[0]
            total = np.nextafter(total + low, -np.inf)
    return float(total.min())
