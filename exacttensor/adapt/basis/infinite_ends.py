"""A change of variable that brings an infinite end in, where Liouville's variable ∫ √(w/p) dx stays finite.

There the states tend to a limit like powers, which cells in x would follow only over many decades.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy

from exacttensor.adapt.basis.potential_1d import Profile, sampler, simple
from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.bases.families.mapped import ChangeOfVariable
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.bases.interval import Interval
from exacttensor.operators.problem.ends import End


@lru_cache(maxsize=256)
def change_of_variable(ratio: sympy.Expr, domain: Interval) -> ChangeOfVariable | None:
    """Return the map for the ratio w/p, or None if no end needs one."""
    rates, powers = [], []
    for side, end in enumerate((domain.start, domain.end)):
        if not end.is_finite:
            formula = segments(ratio, domain.start, domain.end)[-side].weight
            if (found := leading_power(sympy.log(formula), end)) and found[0] < 0 and found[1] < 0:
                rates.append(-found[1] / 2 if found[0] == -1 else None)
            elif (found := leading_power(formula, end)) and found[0] > 2:
                powers.append(found[0])
    if not (rates or powers):
        return None
    ends = -int(not domain.start.is_finite), int(not domain.end.is_finite)
    anchor = next((end for end in (domain.start, domain.end) if end.is_finite), None)
    is_finite = len(rates + powers) == np.count_nonzero(ends)
    lower, middle, upper = _quartiles(ratio, float(anchor or 0), ends) if is_finite else (-1, 0, 1)
    width = (upper - lower) / 2 if anchor is None else abs(middle - float(anchor))
    centre, scale = simple(middle, 300 * width) if anchor is None else anchor, simple(width, 300 * width)
    if powers:
        return ChangeOfVariable("algebraic", ends, scale, centre)
    # Then 1 − |t| is in proportion to Liouville's distance from the end.
    exact = [(2 if anchor is None else 1) / rate for rate in rates if rate is not None]
    return ChangeOfVariable("exponential", ends, max(exact, default=2 * scale), centre)


def _quartiles(ratio: sympy.Expr, anchor: float, ends: tuple[int, int]) -> list[float]:
    """Return the points that cut Liouville's length into quarters."""
    distances = np.geomspace(1e-12, 1e12, 5000)
    points = anchor + np.sort(np.concatenate([end * distances for end in ends if end]))
    with np.errstate(all="ignore"):
        lengths = np.nan_to_num(np.sqrt(sampler(ratio)(points)) * np.gradient(points), posinf=0)
    return list(np.interp([0.25, 0.5, 0.75], lengths.cumsum() / lengths.sum(), points))


@lru_cache(maxsize=256)
def brought_in(profile: Profile) -> tuple[Profile, ChangeOfVariable | None]:
    """Return the profile in the variable t of its map, and the map; or itself and None."""
    change = profile.conditions and change_of_variable(profile.weight / profile.leading, profile.domain)
    if not (profile.conditions and change):
        return profile, None
    leading, conditions = change.pulled_back(profile.leading, -1), []
    for end, condition in zip(change.ends, profile.conditions, strict=True):
        if end:  # the Friedrichs condition is Dirichlet's wherever 1/p has an integral
            piece = segments(leading, *map(sympy.Integer, change.ends))[-(end > 0)].weight
            found = leading_power(piece, sympy.Integer(end), -end)
            conditions.append(End("dirichlet" if found and found[0] < 1 else "friedrichs"))
        else:
            conditions.append(condition._replace(coefficient=condition.coefficient * change.scale))
    with np.errstate(all="ignore"):
        marks = sampler(change.inverse)(np.array(profile.marks))
    return replace(
        profile,
        terms=tuple((c, change.pulled_back(factor)) for c, factor in profile.terms),
        domain=Interval(*change.ends),
        averaged=frozenset(map(change.pulled_back, profile.averaged)),
        marks=tuple(marks.tolist()),
        leading=leading,
        weight=change.pulled_back(profile.weight, 1),
        conditions=(conditions[0], conditions[1]),
    ), change
