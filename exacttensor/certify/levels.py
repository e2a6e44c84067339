"""Two-sided enclosures of the lowest levels of an operator in one variable.

A step potential proves a gap, and Lehmann's method on Galerkin eigenvectors then gives all the digits. "Level"
means a value of the min-max principle: an eigenvalue, or the start of the continuum once those run out.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from flint import arb

from exacttensor.arithmetic import FLOAT64, Array, Balls
from exacttensor.arithmetic.fast_digits import FastDigits
from exacttensor.bases.basis import Basis
from exacttensor.certify import pencil
from exacttensor.certify.ranges import at_infinity, extent, hull
from exacttensor.certify.solvable import closed_form_levels
from exacttensor.certify.squares import image_products
from exacttensor.certify.staircase import Line, Staircase
from exacttensor.errors import DivergenceError, InputError

GUARD_DIGITS = 15
_LOOK_AHEAD = 5  # how many levels past the last one wanted may be needed to pass a cluster
_CELLS = (48, 192, 768, 3072)


@dataclass(frozen=True)
class Levels:
    """Exact points below and above each level. `lower` is empty if nothing is proved; `upper` may be short."""

    lower: tuple[arb, ...]
    upper: tuple[arb, ...]


@lru_cache(maxsize=1024)
def enclose_levels(line: Line, basis: Basis, count: int, digits: int, enlargements: int = 1) -> Levels:
    """Enclose `count` levels, aiming at `digits` digits.

    The trial functions come from the family of `basis`, which must lie in the form domain. They start a little
    larger than `basis`, and grow by half at most `enlargements` times.
    """
    balls = Balls(digits + GUARD_DIGITS)
    with balls.context():
        exact = closed_form_levels(line, count, balls)
        if exact is not None:
            return Levels(tuple(level.lower() for level in exact), tuple(level.upper() for level in exact))
        basis = _resized(basis.orthonormal(), max(basis.size + basis.size // 8 + 4, count + 2 * _LOOK_AHEAD))
        lower: list[arb] = []
        upper: list[arb] = []
        gap, width = None, math.inf
        for attempt in range(enlargements + 1):
            larger = _resized(basis, basis.size * 3 // 2) if attempt else basis
            if attempt and larger.size == basis.size:
                break
            basis = larger
            values, vectors = FLOAT64.eigh(line.operator.matrix(basis).rounded(FLOAT64))
            gap = gap or _proved_gap(line, values, count)
            if gap is None or gap[0] >= basis.size:
                continue
            found, upper = _lehmann(line, basis, values, vectors, gap, balls)
            lower = [max(pair) for pair in zip(found, lower, strict=True)] if lower else found
            scale = max(abs(values[0]), abs(gap[1] - values[0]) / 16)
            previous, width = (
                width,
                max(((u - v) / scale).upper() for u, v in zip(upper[:count], lower, strict=False)),
            )
            if width < arb(10) ** -digits or not width < previous / 2:
                break
        lower = _completed(line, lower[:count], values, count, arb(gap[1]) if gap and lower else None)
        return Levels(tuple(lower), tuple(upper[:count]))


def continuum_start(line: Line) -> tuple[float, float]:
    """Return proved bounds on the start of the continuum; both are infinite if there is none (Persson)."""
    potential = line.operator.potential
    limits = at_infinity(potential, line.domain)
    if potential.is_polynomial() and potential.free_symbols and all(low > -math.inf for low, _ in limits):
        return math.inf, math.inf
    return min((low for low, _ in limits), default=math.inf), min(
        (high for _, high in limits), default=math.inf
    )


def _resized(basis: Basis, size: int) -> Basis:
    try:
        return basis.resized(size)
    except InputError:  # a list of expressions cannot grow
        return basis


def _spread(line: Line, values: Array) -> float:
    return float(values[:3].max() - values[0]) or abs(float(values[0])) or hull(line.operator.kinetic)[1]


def _proved_gap(line: Line, values: Array, count: int) -> tuple[int, float] | None:
    """Return N and a proved lower bound for level N that lies above Ritz value N − 1; N ≥ `count` if possible."""
    top = continuum_start(line)[0]
    tops = np.minimum(values, top)[1 : count + _LOOK_AHEAD]
    gaps = tops - values[: len(tops)]  # gaps[N − 1] lies below level N
    later = gaps[count - 1 :]
    if later.max(initial=0.0) > 0:
        index = count + int(np.argmax(later >= later.max() / 8))
    elif (gaps > 0).any():
        index = 1 + int(np.flatnonzero(gaps > 0)[-1])
    else:
        return None
    level = values[index] if values[index] < top - gaps[index - 1] / 8 else top - gaps[index - 1] / 8
    staircase = Staircase(line, float(level), _spread(line, values))
    for cells in _CELLS:
        staircase.refine(cells)
        floor = staircase.lower_bound(index, float(values[index - 1]))
        if floor is not None:
            return index, floor
    return None


def _lehmann(
    line: Line, basis: Basis, values: Array, vectors: Array, gap: tuple[int, float], balls: Balls
) -> tuple[list[arb], list[arb]]:
    """Return lower bounds (−∞ where there is none) and upper bounds for the levels below the gap."""
    count, floor = gap
    energy = line.operator.matrix(basis).rounded(balls)
    trial = _refined(energy, values, vectors, count, balls.digits)
    overlap, energy = balls.matmul(trial.T, trial), pencil.congruence(energy, trial, balls)
    upper = [value.upper() for value in pencil.eigenvalues(energy, overlap, balls)]
    unproved = [arb.neg_inf()] * count
    if not basis.in_operator_domain(line.boundary):
        return unproved, upper
    try:
        square = image_products(line.operator, line.operator, basis).rounded(balls)
    except (InputError, DivergenceError):  # Vφ is not square integrable
        return unproved, upper
    forms = pencil.Forms(overlap, energy, pencil.congruence(square, trial, balls))
    bounds = pencil.lehmann_bounds(forms, arb(floor), balls)
    return [arb.neg_inf() if bound is None else bound for bound in bounds], upper


def _refined(matrix: Array, values: Array, vectors: Array, count: int, digits: int) -> Array:
    """Return the lowest eigenvectors to half of `digits`, by Newton steps with the float64 decomposition."""
    work = FastDigits(digits)
    trial, others = work.array(np.ascontiguousarray(vectors[:, :count])), vectors[:, count:]
    size, wanted = math.inf, math.log2(values[count] - values[count - 1]) - work.bits / 2
    with work.context():
        while True:
            images = work.matmul(matrix, trial)
            levels, rotation = pencil.eigenpairs(
                work.matmul(trial.T, images), work.matmul(trial.T, trial), digits
            )
            trial = work.matmul(trial, rotation)
            residual, exponent = work.split(work.settle(work.matmul(images, rotation) - trial * levels))
            if exponent < wanted or exponent > size - 2:
                return trial
            size = int(exponent)
            weights = others.T @ work.to_float(residual) / (values[count:, None] - values[:count])
            trial = work.settle(trial - work.ldexp(work.array(others @ weights), exponent))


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
