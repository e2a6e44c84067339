"""Wells for a problem that is not of Schrödinger form, from problems that are and stand in for it.

Each discrete variable is held in one state, first derivatives are left out, and each coefficient of a second
derivative is averaged over the other variables. Nothing here enters a matrix.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.discrete import DiscreteTerm, DiscreteWell, discrete_wells, trial_states
from exacttensor.adapt.basis.mean_field import hartree_wells
from exacttensor.adapt.basis.potential_1d import Profile, sampler
from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import Array
from exacttensor.bases.families.indicator import Indicator
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.errors import ProblemError, UnboundedError
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import to_text
from exacttensor.operators.factors import power_at
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.problem.samples import sample_points

ROUNDS = 4
"""In which the kinetic coefficients and the wells that they are averaged over may settle."""


class _Term(NamedTuple):
    coefficient: sympy.Expr
    matrices: tuple[tuple[int, Array], ...]  # on discrete variables
    factors: tuple[tuple[int, LocalOperator], ...]  # on continuous ones


class _Surface(NamedTuple):
    """The wells of the continuous variables with the discrete ones in given states, and the energy there."""

    energy: float
    wells: dict[int, Well]
    states: Mapping[int, Array]


def find_wells(
    problem: Problem, levels: int, metastable: bool = False, places: Sequence[Mapping[int, float]] = ()
) -> list[Well]:
    """Return a well for each variable of any problem, with the arguments of `hartree_wells`.

    Where the states of the discrete variables move the others, each low potential surface gives its own wells.
    """
    if problem.is_schrodinger:
        return hartree_wells(problem, levels, metastable, places)
    _check_free_ends(problem)
    terms = _terms(problem)
    alone = [DiscreteTerm(float(t.coefficient), t.matrices) for t in terms if not t.factors]
    moving = [DiscreteTerm(float(t.coefficient), t.matrices) for t in terms if t.factors and t.matrices]
    with np.errstate(all="ignore"):
        surfaces = [
            _surface(problem, terms, states, levels, metastable, places)
            for states in trial_states(problem.levels, alone, moving)
        ]
    best, *rest = sorted(surfaces, key=lambda one: (not _binds(one), one.energy))
    energies = [well.energy for well in best.wells.values()]
    reach = best.energy + 8 * (1 + levels) * max(energies, default=0)
    kept = [best, *(one for one in rest if _binds(one) and one.energy < reach)]
    fields = [one.wells | discrete_wells(problem, one.states, alone, sum(energies)) for one in kept]
    # Every variable lists the same minima: those of each surface in turn.
    counts = [max((len(well.others) for well in one.wells.values()), default=0) for one in kept]
    packets = max((len(well.packets) for well in best.wells.values()), default=0)

    def merged(j: int) -> Well:
        first, *others = (
            well
            for field, count in zip(fields, counts, strict=True)
            for well in (field[j], *(field[j].others or (field[j],) * count))
        )
        if isinstance(first, DiscreteWell):
            first = replace(first, packets=((first.mean, first.width),) * packets)
        return replace(first, others=tuple(others)) if others else first

    return list(map(merged, range(problem.dimension)))


def _check_free_ends(problem: Problem) -> None:
    """Refuse a free end at which only a coupling is singular: some states vanish there, and others do not."""

    def is_singular(local: LocalOperator, j: int, side: int) -> bool:
        power = power_at(local.potential, problem.domains[j], side)
        return power is not None and bool(power[0] <= -1)

    for _, factors in problem.couplings:
        for (j, local), side in product(factors, (0, 1)):
            is_free = problem.ends[j][side].kind == "friedrichs"
            if (
                is_free
                and is_singular(local, j, side)
                and not is_singular(problem.one_dimensional(j), j, side)
            ):
                raise ProblemError(
                    f"a coupling holds {to_text(local.potential)} of x[{j}], which is singular at an end where the "
                    "states need not vanish, so no one basis suits them all. If the other variable is an angle, "
                    "solve for each m apart, with m^2 in place of its -D^2; or use Cartesian coordinates"
                )


def _binds(surface: _Surface) -> bool:
    return all(well.confined for well in surface.wells.values())


def _terms(problem: Problem) -> list[_Term]:
    @cache
    def matrix(local: LocalOperator, size: int, weight: sympy.Expr) -> Array:
        return local.matrix(Indicator(size).orthonormal_under(weight)).rounded()

    def term(coefficient: sympy.Expr, factors: Sequence[tuple[int, LocalOperator]]) -> _Term:
        discrete = problem.levels
        matrices = tuple(
            (j, matrix(local, discrete[j], problem.weights[j])) for j, local in factors if j in discrete
        )
        return _Term(coefficient, matrices, tuple(pair for pair in factors if pair[0] not in discrete))

    own = (term(sympy.S.One, [(j, problem.one_dimensional(j))]) for j in range(problem.dimension))
    return [*own, *(term(*coupling) for coupling in problem.couplings)]


def _surface(
    problem: Problem,
    terms: Sequence[_Term],
    states: Mapping[int, Array],
    levels: int,
    metastable: bool,
    places: Sequence[Mapping[int, float]],
) -> _Surface:
    variables = [j for j in range(problem.dimension) if j not in states]
    number = {j: k for k, j in enumerate(variables)}

    @cache
    def text(j: int, function: sympy.Expr) -> str:
        divided = sympy.expand_mul(function / problem.weights[j], deep=False)
        return f"({to_text(divided, lambda _: f'x[{number[j]}]')})"

    constant, potential = 0.0, []
    kinetic: dict[int, list[tuple[sympy.Expr, list[tuple[int, sympy.Expr]]]]] = defaultdict(list)
    for coefficient, matrices, factors in terms:
        if matrices:
            mean = np.prod([states[j] @ matrix @ states[j] for j, matrix in matrices])
            coefficient = sympy.Rational(f"{float(coefficient) * mean:.12g}") if abs(mean) > 1e-14 else 0 * X
        if not factors:
            constant += float(coefficient)
        elif coefficient != 0:
            if all(local.potential != 0 for _, local in factors):
                parts = (text(j, local.potential) for j, local in factors)
                potential.append("*".join([f"({to_text(coefficient)})", *parts]))
            for j, local in factors:
                if local.kinetic != 0:
                    others = [(k, other.potential / problem.weights[k]) for k, other in factors if k != j]
                    kinetic[j].append((coefficient * local.kinetic, others))
    if not variables:
        return _Surface(constant, {}, states)

    stand_in = Problem(
        len(variables), [problem.domains[j] for j in variables], potential=" + ".join(potential) or 0
    )
    seen = [{number[j]: at for j, at in place.items() if j in number} for place in places]
    wells: dict[int, Well] = {}
    used: list[Profile] = []
    for _ in range(ROUNDS):
        bare = [_bare_profile(problem, j, kinetic[j], wells) for j in variables]
        if used and all(0.8 < new.kinetic / old.kinetic < 1.25 for new, old in zip(bare, used, strict=True)):
            break
        if not (used or metastable or any(profile.conditions for profile in bare)):
            _check_bounded(stand_in.replace(kinetic=[profile.kinetic for profile in bare]), variables)
        used = bare
        wells = dict(zip(variables, hartree_wells(stand_in, levels, metastable, seen, bare), strict=True))
    return _Surface(constant + _mean_energy(stand_in, list(wells.values())), wells, states)


def _check_bounded(stand_in: Problem, variables: Sequence[int]) -> None:
    if reason := unbounded_reason(stand_in):
        reason = re.sub(r"x\[(\d+)\]", lambda match: f"x[{variables[int(match[1])]}]", reason)
        raise UnboundedError(
            f"no ground state is found, since {reason}. Give a box as the domain, or ask for the levels of one "
            "well with metastable (--metastable)"
        )


def _bare_profile(
    problem: Problem,
    variable: int,
    kinetic: Sequence[tuple[sympy.Expr, list[tuple[int, sympy.Expr]]]],
    wells: Mapping[int, Well],
) -> Profile:
    """Return a variable's profile without its potential, with means over `wells` or else over the domains."""

    def mean(j: int, function: sympy.Expr) -> float:
        if function.is_number:
            return float(function)
        if j not in wells:
            return float(np.nanmedian(sampler(function)(sample_points(problem.domains[j]))))
        values, weights = sampler(function)(wells[j].points), wells[j].weights
        kept = np.isfinite(values) & (weights > 1e-12)
        return float(weights[kept] @ values[kept])

    domain, weight, ends = problem.domains[variable], problem.weights[variable], problem.ends[variable]
    leading = sympy.Add(
        *(p * sympy.Rational(f"{np.prod([mean(*other) for other in others]):.3g}") for p, others in kinetic)
    )
    ratio = leading / weight
    typical = float(ratio) if ratio.is_number else np.exp(mean(variable, sympy.log(abs(ratio))))
    typical = typical if 0 < typical < np.inf else 1.0
    boundary = problem.boundaries[variable]
    if boundary not in ("dirichlet", "neumann", "periodic"):
        start, end = (end.kind if end.kind in ("dirichlet", "neumann") else None for end in ends)
        return Profile(typical, (), domain, (start, end), leading=leading, weight=weight, conditions=ends)
    if leading.is_number and weight == 1:
        return Profile(typical, (), domain, boundary, leading=leading)
    return Profile(typical, (), domain, boundary, leading=leading, weight=weight, conditions=ends)


def _mean_energy(problem: Problem, wells: Sequence[Well]) -> float:
    couplings, total = Couplings(problem), float(problem.constant)
    for variable, well in enumerate(wells):
        couplings.place(variable, well.points, well.weights)
        kept = well.weights > 1e-12
        for factor, coefficient in couplings.own[variable].items():
            total += float(coefficient) * float(well.weights[kept] @ sampler(factor)(well.points[kept]))
    return total + couplings.energy() + sum(well.energy for well in wells)
