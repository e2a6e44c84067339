"""Two-sided enclosures of the lowest levels of an operator in one variable.

A step potential proves a gap, and Lehmann's method on Galerkin eigenvectors then gives all the digits. "Level"
means a value of the min-max principle: an eigenvalue, or the start of the continuum once those run out.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import FLOAT64, Array, Balls
from exacttensor.arithmetic.graded import graded_eigh
from exacttensor.arithmetic.rigorous.intervals import at_infinity, extent, hull
from exacttensor.bases.basis import Basis
from exacttensor.bases.gram_factor import MAX_BALL_SIZE
from exacttensor.bases.piecewise import PiecewiseBasis
from exacttensor.certify.check.solvable import closed_form_levels
from exacttensor.certify.check.step_potential import Line, Staircase
from exacttensor.certify.search.trial_functions import galerkin_bounds
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X, power_of

GUARD_DIGITS = 9
_DENSE_SIZE = 120  # weights that are no polynomials give dense matrices, at a cost that grows as size³
_LOOK_AHEAD = 5  # how far past the last level wanted a gap is sought at first
_LARGEST_CLUSTER = 64  # and at most
_CELLS = (48, 192, 768, 3072)


@dataclass(frozen=True)
class Levels:
    """Exact points below and above each level. `lower` is empty if nothing is proved; `upper` may be short."""

    lower: tuple[arb, ...]
    upper: tuple[arb, ...]


@lru_cache(maxsize=1024)
def enclose_levels(line: Line, basis: Basis, count: int, digits: int, enlargements: int = 1) -> Levels:
    """Enclose `count` levels, aiming at `digits` digits.

    The trial functions come from `basis`, which must lie in the form domain. If that is not enough, it grows by
    half at most `enlargements` times.
    """
    balls = Balls(digits + GUARD_DIGITS)
    with balls.context():
        exact = closed_form_levels(line, count, balls)
        if exact is not None:
            return Levels(tuple(level.lower() for level in exact), tuple(level.upper() for level in exact))
        lower: list[arb] = []
        upper: list[arb] = []
        gap, width = None, math.inf
        for trial in _growing(line, basis.orthonormal(), count, enlargements):
            values, vectors = graded_eigh(line.operator.matrix(trial).rounded(FLOAT64))
            gap = gap or _proved_gap(line, values, count)
            if gap is None:
                continue
            found, upper = galerkin_bounds(line, trial, (values, vectors), *gap, balls)
            lower = [max(pair) for pair in zip(found, lower or found, strict=True)]
            scale = max(abs(values[0]), abs(gap[1] - values[0]) / 16)
            widths = (((high - low) / scale).upper() for high, low in zip(upper[:count], lower, strict=False))
            previous, width = width, max(widths)
            if width < arb(10) ** -digits or not width < previous / 2:
                break
        lower = _completed(line, lower[:count], values, count, arb(gap[1]) if gap else None)
        return Levels(tuple(lower), tuple(upper[:count]))


@lru_cache(maxsize=1024)
def continuum_start(line: Line) -> tuple[float, float]:
    """Return proved bounds on the start of the continuum; both are infinite if there is none (Persson)."""
    potential, domain = line.operator.potential, line.domain
    degree, (least, most) = leading_power(potential)
    if degree and (least > 0 or most < 0) and potential.is_polynomial():
        sides = [side for side, end in ((-1, domain.start), (1, domain.end)) if end.is_infinite]
        start = min((math.copysign(math.inf, most * side**degree) for side in sides), default=math.inf)
        return start, start
    lows, highs = zip((math.inf, math.inf), *at_infinity(potential, domain), strict=True)
    return min(lows), min(highs)


@lru_cache(maxsize=4096)
def leading_power(potential: sympy.Expr) -> tuple[int, tuple[float, float]]:
    """Return the highest power of X among the terms and the range of its coefficient.

    The power is 0 if there is none, and for a polynomial that is not expanded.
    """
    parts = potential.as_coefficients_dict(X)
    degrees = {0: sympy.S.One} | {power_of(part) or 0: part for part in parts}
    if any(part.is_polynomial() and part != 1 and not power_of(part) for part in parts) or not max(degrees):
        return 0, (0.0, 0.0)
    return max(degrees), hull(sympy.S(parts[degrees[max(degrees)]]))


def _growing(line: Line, basis: Basis, count: int, enlargements: int) -> Iterator[Basis]:
    """Yield a basis that can hold the levels and a gap above them, and then larger ones."""
    basis = _resized(line, basis, max(basis.size, count + 2 * _LOOK_AHEAD))
    yield basis
    largest = math.inf if line.operator.potential.is_polynomial() else _DENSE_SIZE * min(enlargements, 3)
    if isinstance(basis.raw, PiecewiseBasis):
        largest = min(largest, MAX_BALL_SIZE)
    for _ in range(enlargements):
        larger = _resized(line, basis, basis.size + max(basis.size // 2, 16))
        if larger.size == basis.size or larger.size > largest:
            return
        yield (basis := larger)


def _resized(line: Line, basis: Basis, size: int) -> Basis:
    """Return the family at another size if that is in the form domain too: one Legendre polynomial is periodic."""
    try:
        larger = basis.resized(size)
    except InputError:  # a list of expressions cannot grow
        return basis
    return larger if larger.in_form_domain(line.boundary) else basis


def _spread(line: Line, values: Array) -> float:
    return float(values[:3].max() - values[0]) or abs(float(values[0])) or hull(line.operator.kinetic)[1]


def _proved_gap(line: Line, values: Array, count: int) -> tuple[int, float] | None:
    """Return N and a proved lower bound for level N that lies above Ritz value N − 1; N ≥ `count` if possible."""
    top = continuum_start(line)[0]
    gaps = np.minimum(values[1:], top) - values[:-1]  # gaps[N − 1] lies below level N
    windows = _LOOK_AHEAD, min(len(values) // 3, _LARGEST_CLUSTER)
    for index in dict.fromkeys(_wide_gap(gaps[: count - 1 + window], count) for window in windows):
        if index is None:
            continue
        level = min(values[index], top - gaps[index - 1] / 8)
        staircase = Staircase(line, float(level), _spread(line, values[max(0, index - 2) :]))
        for cells in _CELLS:
            staircase.refine(cells)
            floor = staircase.lower_bound(index, float(values[index - 1]))
            if floor is not None:
                return index, floor
    return None


def _wide_gap(gaps: Array, count: int) -> int | None:
    """Return the first level from `count` on with a fairly wide gap below it, or else the last with any gap."""
    later = gaps[count - 1 :]
    if later.max(initial=0.0) > 0:
        return count + int(np.argmax(later >= later.max() / 8))
    return 1 + int(np.flatnonzero(gaps > 0)[-1]) if (gaps > 0).any() else None


def _completed(line: Line, lower: list[arb], values: Array, count: int, floor: arb | None) -> list[arb]:
    """Fill in, or improve where they are poor, with the bounds of a step potential and of V itself."""
    spread, top = _spread(line, values), continuum_start(line)[0]
    bounds, known = [], arb(extent(line.operator.potential, line.domain)[0])
    for index in range(count):
        known = max(known, lower[index] if index < len(lower) else known if floor is None else floor)
        level = float(min(values[min(index, len(values) - 1)], top - spread / 1024))
        if known < level - spread / 64 and math.isfinite(level):
            staircase = Staircase(line, level, spread)
            staircase.refine(_CELLS[2])
            least: float | None = level - 4096 * (spread + abs(level))
            for _ in range(2):  # the second search is finer, within what the first has left
                least = None if least is None else staircase.lower_bound(index, least)
                known = known if least is None else max(known, arb(least))
        bounds.append(known)
    return bounds if bounds[0].is_finite() else []
