"""Lower bounds for the levels of a problem, or the reasons why there are none, or only rough ones."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from flint import arb

from exacttensor.arithmetic.text import decimal
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.check import pencil
from exacttensor.certify.check.domains import outside_operator_domain
from exacttensor.certify.check.forms import Ritz, rayleigh_ritz
from exacttensor.certify.check.separable import MAX_LINES, Separable
from exacttensor.certify.search.coupled import rising_floors
from exacttensor.certify.search.extra_states import MOST_EXTRA, can_extend, extended, next_states
from exacttensor.errors import DivergenceError, InputError, SingularError
from exacttensor.operators.problem.problem import Problem

RESIDUAL_WORK = 2 * 10**10
"""The most float64 multiplications spent on ‖Hu‖² for a residual alone."""
PROOF_WORK = 10**13
"""The most that are spent on it when a gap is proved."""

_FLOAT_NOISE = 1e-15  # of ‖Hu‖², below which a float64 variance means nothing
_ROUGH = 1e-6  # the relative width past which a bound that is not Lehmann's comes with a reason


@dataclass(frozen=True)
class LowerBounds:
    """For each level: an exact point below it or None, why that is missing or rough, and any residual."""

    bounds: list[arb | None]
    reasons: list[str | None]
    residuals: list[float | None]


def lower_bounds(
    problem: Problem, ritz: Ritz, digits: int, residuals: bool | None, enlargements: int
) -> LowerBounds:
    """Return what can be proved. `residuals` forces or forbids computing ‖Hu‖² where no bound needs it."""
    count = len(ritz.values)
    sharp: dict[int, arb] = {}
    floors: list[arb] = []
    wider = None
    if (reason := unbounded_reason(problem)) is not None:
        reason = f"the operator is unbounded below: {reason}"
    elif not problem.is_separable:
        floors, wider = _floors(problem, ritz, digits)
    elif (part := Separable.part_of(problem)).has_too_many_lines(ritz.balls):
        reason = f"more than {MAX_LINES} different operators in one variable would have to be enclosed"
    elif found := part.lower_bounds(ritz.states.bases, count, digits + 1, enlargements):
        sharp, residuals = dict(enumerate(found)), bool(residuals)
    else:
        reason = "no step potential is proved to lie below the potential, which may be too singular"

    gaps = _gaps(floors, ritz.values)
    forms, obstacle, rough = None, None, not gaps and not residuals
    if gaps or residuals is not False:
        limit = math.inf if residuals else RESIDUAL_WORK if rough else PROOF_WORK
        forms, obstacle = _forms(problem, ritz, rough, limit)
    if forms is not None and gaps:
        sharp = _lehmann(forms, ritz, floors)
    if wider is not None and (more := _forms(problem, wider, False, PROOF_WORK)[0]) is not None:
        for level, bound in _lehmann(more, wider, floors).items():
            if level < count:
                bound = _coarsened(bound, ritz.values[level])
                sharp[level] = max(bound, sharp.get(level, bound))

    bounds: list[arb | None] = []
    for level, value in enumerate(ritz.values):
        known = sharp.get(level), _coarsened(floors[level], value) if floors else None, *bounds[-1:]
        bounds.append(max((bound for bound in known if bound is not None), default=None))

    def explain(level: int, bound: arb | None, value: arb) -> str | None:
        if bound is not None and (level in sharp or value - bound < _ROUGH * abs(value)):
            return None
        if level < max(gaps, default=0):
            return obstacle or "Lehmann's pencil cannot be enclosed at this precision"
        cause = reason or _no_gap(floors[: count + 1])
        return cause if obstacle is None else f"{cause}; there is no residual, since {obstacle}"

    return LowerBounds(
        bounds,
        list(map(explain, range(count), bounds, ritz.values)),
        [None] * count if forms is None else list(pencil.residuals(forms, ritz.balls, _FLOAT_NOISE * rough)),
    )


def _floors(problem: Problem, ritz: Ritz, digits: int) -> tuple[list[arb], Ritz | None]:
    """Return lower bounds for more levels than there are states, and more states if only those reach a gap."""
    count, last = len(ritz.values), ritz.values[-1]
    extra = MOST_EXTRA if can_extend(ritz.states) else 0
    following = cache(lambda: next_states(problem, ritz.states))
    floors: list[arb] = []
    for floors in rising_floors(problem, ritz, count + 1 + extra, digits):
        if _is_fair_gap(floors[count], last, floors[count - 1]):
            break
        if extra and floors[-1] > last:
            with suppress(ValueError, SingularError):  # the search has failed, or found dependent functions
                values, vectors = following()
                for n, value in enumerate(values.tolist(), 1):
                    if _is_fair_gap(floors[count + n], max(last, arb(value)), floors[count + n - 1]):
                        states = extended(ritz.states, vectors[..., :n])
                        return floors, rayleigh_ritz(problem, states, ritz.bits)
    return floors, None


def _is_fair_gap(floor: arb, value: arb, own_floor: arb) -> bool:
    """Return whether a floor lies so far above a Ritz value that a better one would gain little."""
    return floor > value and 4 * (floor - value) > value - own_floor


def _gaps(floors: Sequence[arb], values: Sequence[arb]) -> list[int]:
    """Return each N for which level N is proved to lie above Ritz value N − 1."""
    return [n for n, (floor, value) in enumerate(zip(floors[1:], values, strict=False), 1) if floor > value]


def _lehmann(forms: pencil.Forms, ritz: Ritz, floors: Sequence[arb]) -> dict[int, arb]:
    """Return the best of Lehmann's bounds for each level that lies below a gap."""
    best: dict[int, arb] = {}
    for n in _gaps(floors, ritz.values):
        floor = _coarsened(floors[n], ritz.values[n - 1])
        for level, bound in enumerate(pencil.lehmann_bounds(forms.leading(n), floor, ritz.balls)):
            if bound is not None:
                best[level] = max(bound, best.get(level, bound))
    return best


def _coarsened(floor: arb, value: arb) -> arb:
    """Round down by a thousandth of the distance from `value` or less, so that other machines find the same."""
    mantissa, exponent = (floor - value).abs_lower().man_exp()
    step = arb((1, exponent + mantissa.bit_length() - 11))
    return ((floor / step).lower().floor() * step).lower() if mantissa else floor


def _no_gap(floors: list[arb]) -> str:
    if not floors:
        return "no gap is proved: no solvable operator is found below this one"
    return (
        f"no gap is proved: a solvable operator below this one puts level {len(floors) - 1} only above "
        f"{decimal(floors[-1], 6, 'down')}; the states may end inside a cluster, or the coupling is too strong"
    )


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
