"""Finding a witness for the lowest levels of an operator in one variable.

A step potential proves a gap, and Lehmann's method on Galerkin eigenvectors then gives all the digits. "Level"
means a value of the min-max principle: an eigenvalue, or the start of the continuum once those run out.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

import numpy as np
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import hull
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.mapped import Mapped
from exacttensor.bases.families.piecewise import PiecewiseBasis
from exacttensor.bases.gram_factor import MAX_BALL_SIZE
from exacttensor.certify.check.domains import meets_essential_conditions
from exacttensor.certify.check.step_potential import StepPotential
from exacttensor.certify.check.sturm_liouville import (
    ChangedVariable,
    ClosedForm,
    Infimum,
    SturmLiouville,
    pulled_back,
)
from exacttensor.certify.check.witness import FAILURES, Best, LevelBounds, Subject, Witness
from exacttensor.certify.search.meshes import Refinement, lowest_tail
from exacttensor.certify.search.trial_functions import float_spectrum, trial_functions

GUARD_DIGITS = 9
GAP_DIGITS = 6
"""The digits of the levels in one variable that serve only to prove a gap."""
_DENSE_SIZE = 120  # weights that are no polynomials give dense matrices, at a cost that grows as size³
_LOOK_AHEAD = 5  # how far past the last level wanted a gap is sought at first
_LARGEST_CLUSTER = 64  # and at most
_CELLS = (48, 192, 768, 3072)
CLOSED_FORM, INFIMUM = ClosedForm(), Infimum()


def enclose_levels(
    operator: SturmLiouville, basis: Basis, count: int, digits: int, enlargements: int = 1
) -> LevelBounds:
    """Return what the witness of `find_witness` proves."""
    return proved(find_witness(operator, basis, count, digits, enlargements), operator, count, digits)


def proved(witness: Witness[Subject], operator: Subject, count: int, digits: int = 15) -> LevelBounds:
    """Return what the checker makes of a witness: bounds of −∞ if it refuses."""
    balls = Balls(digits + GUARD_DIGITS)
    with balls.context():
        return Best((witness,)).levels(operator, count, balls)


@lru_cache(maxsize=1024)
def find_witness(
    operator: SturmLiouville, basis: Basis, count: int, digits: int, enlargements: int = 1
) -> Witness[SturmLiouville]:
    """Return a witness for `count` levels, aiming at `digits` digits. It may prove nothing.

    The trial functions come from `basis`, which must lie in the form domain. If that is not enough, it grows by
    half at most `enlargements` times.
    """
    if proved(CLOSED_FORM, operator, 1).upper:
        return CLOSED_FORM
    if isinstance(raw := basis.raw, Mapped):
        return ChangedVariable(
            raw, find_witness(pulled_back(operator, raw), raw.parent, count, digits, enlargements)
        )
    best: Witness[SturmLiouville] = Best()
    gap, width, values = None, math.inf, np.zeros(0)
    with Balls(digits + GUARD_DIGITS).context(), suppress(*FAILURES):
        for trial in _growing(operator, basis.orthonormal_under(operator.weight), count, enlargements):
            values = float_spectrum(operator, trial)[0]
            if (gap := gap or _gap(operator, values, count)) is None:
                continue
            index, step = gap
            witness = trial_functions(operator, trial, index, step, digits + GUARD_DIGITS)
            levels = proved(witness, operator, count, digits)
            scale = max(abs(values[0]), abs(step.level - values[0]) / 16)
            highs = [*levels.upper, *map(arb, values[len(levels.upper) : min(index, count)].tolist())]
            widths = (((high - low) / scale).upper() for high, low in zip(highs, levels.lower, strict=False))
            previous, width = width, max(widths, default=math.inf)
            best = witness if width <= previous else best
            if width < arb(10) ** -digits or not width < previous / 2:
                break
    return _completed(operator, best, values, count, digits, enlargements)


def _growing(operator: SturmLiouville, basis: Basis, count: int, enlargements: int) -> Iterator[Basis]:
    """Yield a basis that can hold the levels and a gap above them, and then larger ones."""
    basis = _resized(operator, basis, max(basis.size, count + 2 * _LOOK_AHEAD))
    yield basis
    is_banded = all(f.is_polynomial() for f in (operator.kinetic, operator.potential, 1 / operator.weight))
    largest = math.inf if is_banded else _DENSE_SIZE * min(enlargements, 3)
    if isinstance(basis.raw, PiecewiseBasis):
        largest = min(largest, MAX_BALL_SIZE)
    for _ in range(enlargements):
        larger = _resized(operator, basis, basis.size + max(basis.size // 2, 16))
        if larger.size == basis.size or larger.size > largest:
            return
        yield (basis := larger)


def _resized(operator: SturmLiouville, basis: Basis, size: int) -> Basis:
    """Return the family at another size if that is in the form domain too: one Legendre polynomial is periodic."""
    with suppress(*FAILURES):  # a list of expressions cannot grow
        if meets_essential_conditions(larger := basis.resized(size), operator.ends):
            return larger
    return basis


def spread_of(operator: SturmLiouville, values: Array) -> float:
    """Return a typical distance between the first of some ascending levels."""
    spread = float(values[:3].max() - values[0]) or abs(float(values[0]))
    return spread or (hull(operator.kinetic)[1] if operator.kinetic.is_number else 1.0)


def _gap(operator: SturmLiouville, values: Array, count: int) -> tuple[int, StepPotential] | None:
    """Return N and a witness that level N lies above Ritz value N − 1; N ≥ `count` if possible."""
    top = lowest_tail(operator)[1]
    gaps = np.minimum(values[1:], top) - values[:-1]  # gaps[N − 1] lies below level N
    windows = _LOOK_AHEAD, min(len(values) // 3, _LARGEST_CLUSTER)
    for index in dict.fromkeys(_wide_gap(gaps[: count - 1 + window], count) for window in windows):
        if index is None:
            continue
        level = min(values[index], top - gaps[index - 1] / 8)
        refinement = Refinement(operator, float(level), spread_of(operator, values[max(0, index - 2) :]))
        for cells in _CELLS:
            refinement.refine(max(cells, index * cells // 128))
            if (step := refinement.lower_bound(index, float(values[index - 1]), float(level))) is not None:
                return index, step
    return None


def _wide_gap(gaps: Array, count: int) -> int | None:
    """Return the first level from `count` on with a fairly wide gap below it, or else the last with any gap."""
    later = gaps[count - 1 :]
    if later.max(initial=0.0) > 0:
        return count + int(np.argmax(later >= later.max() / 8))
    return 1 + int(np.flatnonzero(gaps > 0)[-1]) if (gaps > 0).any() else None


def _completed(
    operator: SturmLiouville,
    witness: Witness[SturmLiouville],
    values: Array,
    count: int,
    digits: int,
    enlargements: int,
) -> Witness[SturmLiouville]:
    """Add the bounds of the potential's infimum and of step potentials, where those of a witness are poor.

    Without enlargements the bounds serve only a gap, and all share the mesh of the highest level.
    """
    if not len(values):
        return Best((INFIMUM,))
    spread, top = spread_of(operator, values), lowest_tail(operator)[1]
    witnesses, lower = [witness], proved(witness, operator, count, digits).lower
    levels = np.minimum(values.take(range(count), mode="clip"), top - spread / 1024).tolist()

    @cache
    def refined(level: float) -> Refinement:
        refinement = Refinement(operator, level, spread)
        refinement.refine(_CELLS[2 + (enlargements > 1)])
        return refinement

    for index, level in enumerate(levels):
        if lower[index] < level - spread / 64:
            refinement = refined(level if enlargements else levels[-1])
            step = refinement.lower_bound(index, level - 4096 * (spread + abs(level)), level)
            finer = step and refinement.lower_bound(index, step.level, level)  # within what that has left
            witnesses += [*[INFIMUM] * (INFIMUM not in witnesses), *filter(None, [finer or step])]
            lower = proved(Best(tuple(witnesses)), operator, count, digits).lower
    if not lower[0].is_finite() and INFIMUM not in witnesses:
        witnesses.append(INFIMUM)
    return Best(tuple(witnesses)) if len(witnesses) > 1 else witness
