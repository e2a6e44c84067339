"""Lower bounds for the levels of a problem, or the reasons why there are none."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from flint import arb

from exacttensor.arithmetic import FLOAT64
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


@dataclass(frozen=True)
class LowerBounds:
    """For each level: an exact point below it, or else None and the reason; and the residual, if computed."""

    bounds: list[arb | None]
    reasons: list[str | None]
    residuals: list[float | None]


def lower_bounds(problem: Problem, ritz: Ritz, digits: int, residuals: bool | None = None) -> LowerBounds:
    """Return what can be proved. `residuals` forces or forbids computing ‖Hu‖² where no bound needs it."""
    count = len(ritz.values)
    floors: list[arb] = []
    reason = unbounded_reason(problem)
    if reason is not None:
        reason = f"the operator is unbounded below: {reason}"
    elif problem.is_separable:
        part = Separable.part_of(problem)
        reason = _too_many_lines(part, ritz)
        found = [] if reason else part.lower_bounds(ritz.states.bases, count, digits + 1)
        if found and not residuals:
            return LowerBounds(list(found), [None] * count, [None] * count)
        if found:
            forms, _ = _forms(problem, ritz, None)
            return LowerBounds(list(found), [None] * count, _residuals(forms, ritz))
        reason = reason or "no step potential is proved to lie below the potential, which may be too singular"
    else:
        floors = _floors(problem, ritz)
    proved = [n for n in range(1, len(floors)) if floors[n] > ritz.values[n - 1]]
    limit = None if residuals else PROOF_WORK if proved else 0 if residuals is False else RESIDUAL_WORK
    forms, obstacle = _forms(problem, ritz, limit)
    bounds: list[arb | None] = [None] * count
    for n in proved if forms is not None else ():
        assert forms is not None
        leading = pencil.Forms(forms.overlap[:n, :n], forms.energy[:n, :n], forms.square[:n, :n])
        for level, bound in enumerate(pencil.lehmann_bounds(leading, floors[n], ritz.balls)):
            if bound is not None:
                bounds[level] = max(
                    known for known in (bound, floors[level], bounds[level]) if known is not None
                )
    reasons = [
        None if bound is not None else _explained(reason or _no_gap(level, floors, proved), obstacle)
        for level, bound in enumerate(bounds)
    ]
    return LowerBounds(bounds, reasons, _residuals(forms, ritz))


def _explained(reason: str | None, obstacle: str | None) -> str:
    if reason is None:
        return obstacle or "Lehmann's pencil cannot be enclosed at this precision"
    return reason if obstacle is None else f"{reason}; there is no residual, since {obstacle}"


def _no_gap(level: int, floors: list[arb], proved: list[int]) -> str | None:
    if any(n > level for n in proved):
        return None
    if not floors:
        return "no gap is proved: no solvable operator is found below this one"
    return (
        f"no gap is proved: a solvable operator below this one puts level {len(floors) - 1} only above "
        f"{float(floors[-1]):.6g}; the states may end inside a cluster, or the coupling is too strong"
    )


def _too_many_lines(separable: Separable, ritz: Ritz) -> str | None:
    lines = [line for line, _, _ in separable.distinct(ritz.states.bases)]
    if (
        len(lines) > MAX_LINES
        and sum(closed_form_levels(line, 1, ritz.balls) is None for line in lines) > MAX_LINES
    ):
        return f"more than {MAX_LINES} different operators in one variable would have to be enclosed"
    return None


def _floors(problem: Problem, ritz: Ritz) -> list[arb]:
    """Return lower bounds for one level more than there are states, from the operators below the problem's."""
    floors: list[arb] = []
    for found in _compared(problem, ritz):
        floors = (
            [max(pair) for pair in zip(floors, found, strict=True)] if floors and found else floors or found
        )
        if floors and floors[-1] > ritz.values[-1]:
            break
    return floors


def _compared(problem: Problem, ritz: Ritz) -> Iterator[list[arb]]:
    count, bases = len(ritz.values) + 1, ritz.states.bases
    yield normal_mode_bounds(problem, count)
    for below in comparisons(problem, bases):
        if _too_many_lines(below, ritz) is None and _promising(below, ritz):
            yield below.lower_bounds(bases, count, _GAP_DIGITS, enlargements=0)


def _promising(below: Separable, ritz: Ritz) -> bool:
    """Return False where the operator's own Ritz values, which lie above its levels, show that it proves nothing."""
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


def _forms(problem: Problem, ritz: Ritz, limit: int | None) -> tuple[pencil.Forms | None, str | None]:
    """Return the forms with ‖Hu‖², or else what is in the way."""
    if limit == 0:
        return None, None
    obstacle = outside_operator_domain(problem, ritz.states.bases)
    if obstacle is not None:
        return None, obstacle
    if limit is not None and (work := ritz.squared_work()) > limit:
        return None, f"‖Hu‖² takes about {work:.0e} operations (residuals=True spends them)"
    try:
        return ritz.forms(), None
    except (InputError, DivergenceError) as error:
        return None, f"Hu is not proved square integrable ({error})"


def _residuals(forms: pencil.Forms | None, ritz: Ritz) -> list[float | None]:
    return [None] * len(ritz.values) if forms is None else list(pencil.residuals(forms, ritz.balls))
