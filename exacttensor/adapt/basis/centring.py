"""Moving a far well to the origin, exactly, where the powers of x do not cancel each other in rounding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import sympy

from exacttensor.adapt.basis.general import find_wells
from exacttensor.adapt.basis.potential_1d import simple
from exacttensor.adapt.basis.projection import weight_of
from exacttensor.adapt.basis.survey import Well
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.end_powers import EndPowers
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.mapped import Mapped
from exacttensor.bases.families.piecewise import PiecewiseBasis
from exacttensor.bases.interval import Interval
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem

FAR = 30
"""Widths from the origin."""

Offsets = Mapping[int, sympy.Rational]


def centred(
    problem: Problem, levels: int, metastable: bool, places: Sequence[Mapping[int, float]] = ()
) -> tuple[Problem, list[Well], Offsets]:
    """Return the problem in the variables x − offset, its wells, and the offsets that are not zero."""
    offsets: dict[int, sympy.Rational] = {}
    moved, wells = problem, find_wells(problem, levels, metastable, places)
    for _ in range(12):  # rounding blurs the place of a far well, so look again from nearer
        far = {
            j: offsets.get(j, 0) + simple(well.mean, 100 * well.width)
            for j, well in enumerate(wells)
            if abs(well.mean) > FAR * well.width and any(map(_is_power, well.profile.terms))
        }
        if not far:
            break
        offsets |= far
        moved = problem.translated(offsets)
        nearer = [{j: at - float(offsets.get(j, 0)) for j, at in place.items()} for place in places]
        wells = find_wells(moved, levels, metastable, nearer)
    return moved, wells, offsets


def _is_power(term: tuple[Any, sympy.Expr]) -> bool:
    return bool(term[1].is_polynomial(X))


def _shifted(domain: Interval, offset: sympy.Expr) -> Interval:
    return Interval(domain.start + offset, domain.end + offset) if offset else domain


def shifted(function: Any, offsets: Offsets, sign: int) -> Any:
    """Return a CP or tree function moved by `sign` times the offsets: the same coefficients on moved bases."""
    if not offsets:
        return function
    bases: Sequence[Basis] = function.bases
    move = cache(_shifted_basis)
    moved = [move(basis, sign * offsets[j]) if j in offsets else basis for j, basis in enumerate(bases)]
    return type(function)(function.tensor, moved)


def _shifted_basis(basis: Basis, offset: sympy.Expr) -> Basis:
    return _shifted_family(basis.raw, offset).orthonormal_under(weight_of(basis).subs(X, X - offset))


def _shifted_family(raw: Any, offset: sympy.Expr) -> Basis:
    if isinstance(raw, Hermite | Mapped):
        return replace(raw, centre=raw.centre + offset)
    if isinstance(raw, EndPowers):
        return replace(raw, parent=_shifted_family(raw.parent, offset))
    changes: dict[str, Any] = {"domain": _shifted(raw.domain, offset)}
    if isinstance(raw, PiecewiseBasis):
        changes["breakpoints"] = [point + offset for point in raw.breakpoints]
    return replace(raw, **changes)
