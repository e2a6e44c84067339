"""Lower bounds for the levels of a problem, or the reasons why there are none."""

import math
from dataclasses import dataclass

import numpy as np
from flint import arb

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.text import decimal
from exacttensor.certify import pencil
from exacttensor.certify.admissible import outside_operator_domain
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.comparison import comparisons
from exacttensor.certify.levels import continuum_start
from exacttensor.certify.normal_modes import normal_mode_bounds
from exacttensor.certify.ritz import Ritz
from exacttensor.certify.separable import MAX_LINES, Separable, lowest_sums
from exacttensor.certify.solvable import closed_form_levels
from exacttensor.errors import DivergenceError, InputError
from exacttensor.operators.problem import Problem

RESIDUAL_WORK = 2 * 10**10
"""The most float64 multiplications spent on ‖Hu‖² for a residual alone."""
PROOF_WORK = 10**13
"""The most that are spent on it when a gap is proved."""

_GAP_DIGITS = 8
_FLOAT_NOISE = 1e-15  # of ‖Hu‖², below which a float64 variance means nothing


@dataclass(frozen=True)
class LowerBounds:
    """For each level: an exact point below it, or else None and the reason; and the residual, if computed."""

    bounds: list[arb | None]
    reasons: list[str | None]
    residuals: list[float | None]


def lower_bounds(
    problem: Problem, ritz: Ritz, digits: int, residuals: bool | None, enlargements: int
) -> LowerBounds:
    """Return what can be proved. `residuals` forces or forbids computing ‖Hu‖² where no bound needs it."""
    count = len(ritz.values)
    bounds: list[arb | None] = [None] * count
    floors: list[arb] = []
    if (reason := unbounded_reason(problem)) is not None:
        reason = f"the operator is unbounded below: {reason}"
    elif not problem.is_separable:
        floors = _floors(problem, ritz, digits)
    elif _too_many_lines(part := Separable.part_of(problem), ritz):
        reason = f"more than {MAX_LINES} different operators in one variable would have to be enclosed"
    elif found := part.lower_bounds(ritz.states.bases, count, digits + 1, enlargements):
        bounds, residuals = list(found), bool(residuals)
    else:
        reason = "no step potential is proved to lie below the potential, which may be too singular"

    gaps = [n for n in range(1, len(floors)) if floors[n] > ritz.values[n - 1]]
    forms, obstacle, rough = None, None, not gaps and not residuals
    if gaps or residuals is not False:
        limit = math.inf if residuals else RESIDUAL_WORK if rough else PROOF_WORK
        forms, obstacle = _forms(problem, ritz, rough, limit)
    if forms is not None:
        for n in gaps:
            floor = _coarsened(floors[n], ritz.values[n - 1])
            for level, bound in enumerate(pencil.lehmann_bounds(forms.leading(n), floor, ritz.balls)):
                if bound is not None:
                    bounds[level] = max(b for b in (bound, floors[level], bounds[level]) if b is not None)

    def explain(level: int) -> str:
        if level < max(gaps, default=0):
            return obstacle or "Lehmann's pencil cannot be enclosed at this precision"
        cause = reason or _no_gap(floors)
        return cause if obstacle is None else f"{cause}; there is no residual, since {obstacle}"

    return LowerBounds(
        bounds,
        [explain(level) if bound is None else None for level, bound in enumerate(bounds)],
        [None] * count if forms is None else list(pencil.residuals(forms, ritz.balls, _FLOAT_NOISE * rough)),
    )


def _coarsened(floor: arb, value: arb) -> arb:
    """Round a floor down by a thousandth of the gap or less, so that other machines find the same one."""
    mantissa, exponent = (floor - value).lower().man_exp()
    step = arb((1, exponent + mantissa.bit_length() - 11))
    return ((floor / step).lower().floor() * step).lower()


def _no_gap(floors: list[arb]) -> str:
    if not floors:
        return "no gap is proved: no solvable operator is found closely enough below this one"
    return (
        f"no gap is proved: a solvable operator below this one puts level {len(floors) - 1} only above "
        f"{decimal(floors[-1], 6, 'down')}; the states may end inside a cluster, or the coupling is too strong"
    )


def _too_many_lines(separable: Separable, ritz: Ritz) -> bool:
    lines = set(separable.lines)
    unsolved = (closed_form_levels(line, 1, ritz.balls) is None for line in lines)
    return len(lines) > MAX_LINES and sum(unsolved) > MAX_LINES


def _floors(problem: Problem, ritz: Ritz, digits: int) -> list[arb]:
    """Return lower bounds for one level more than there are states, from the operators below the problem's."""
    count, bases = len(ritz.values) + 1, ritz.states.bases
    floors = normal_mode_bounds(problem, count, digits)
    candidates = comparisons(problem, bases)
    # Once the top floor is at least as far above the last state as that is above its own floor, it will do.
    while not (floors and floors[-1] + floors[-2] > 2 * ritz.values[-1]):
        below = next(candidates, None)
        if below is None:
            break
        if not _too_many_lines(below, ritz) and _promising(below, ritz):
            found = below.lower_bounds(bases, count, _GAP_DIGITS, enlargements=0) or floors
            floors = [max(pair) for pair in zip(floors or found, found, strict=True)]
    return floors


def _promising(below: Separable, ritz: Ritz) -> bool:
    """Return False if the operator's own Ritz values, which lie above its levels, leave no room for a gap."""
    count, ladders = len(ritz.values) + 1, []
    for line, basis, times in below.distinct(ritz.states.bases):
        if continuum_start(line)[0] == -np.inf:
            return False
        try:
            values = np.linalg.eigvalsh(line.operator.matrix(basis.orthonormal()).rounded(FLOAT64))
        except (InputError, DivergenceError):
            return False
        ladders.append(([arb(value) for value in np.append(values, [1e300] * count)[:count]], times))
    tops = lowest_sums(ritz.balls.scalar(below.constant), ladders, count, ritz.balls)
    return any(top > value for top, value in zip(tops[1:], ritz.values, strict=True))


def _forms(problem: Problem, ritz: Ritz, rough: bool, limit: float) -> tuple[pencil.Forms | None, str | None]:
    """Return the forms with ‖Hu‖², or else what is in the way."""
    obstacle = outside_operator_domain(problem, ritz.states.bases)
    if obstacle is not None:
        return None, obstacle
    if (work := ritz.squared_work(rough)) > limit:
        return None, f"‖Hu‖² takes about {work:.0e} operations (residuals=True spends them)"
    try:
        return ritz.forms(rough), None
    except (InputError, DivergenceError) as error:
        return None, f"Hu is not proved square integrable ({error})"
