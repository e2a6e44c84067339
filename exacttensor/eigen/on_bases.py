"""A solve in bases, from the survey of its wells to its bounds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

from exacttensor.adapt.basis.centring import Offsets, centred, shifted
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.policy import Policy
from exacttensor.arithmetic import FLOAT64
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.certificate import Certificate
from exacttensor.certify.continuum import continuum
from exacttensor.certify.free_motion import free_direction
from exacttensor.certify.prove import certify
from exacttensor.certify.search.room import room_for_lower_states
from exacttensor.eigen.by_descent import by_descent
from exacttensor.eigen.by_sweeps import MANY_STATES, by_sweeps
from exacttensor.eigen.fitted import solve_fitted
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.result import EigenResult
from exacttensor.eigen.settings import (
    DESCENT_TOLERANCE,
    SolveSettings,
    States,
)
from exacttensor.eigen.verdict import error_budget, verdict
from exacttensor.errors import (
    ProblemError,
    UnboundedError,
)
from exacttensor.operators.problem.problem import Problem
from exacttensor.progress import progress_bar


class _Search(NamedTuple):
    """The states of a problem, which is the fitted one if the potential is no formula, and how they were sought."""

    problem: Problem
    wells: list[Well]
    outcome: Outcome


def solve_on_bases(problem: Problem, settings: SolveSettings, lower: bool) -> EigenResult:
    """Return the result of a method that works in bases, with its bounds and its verdict.

    Where the search for lower bounds leaves room for a lower state, a second solve looks there.
    """
    began, is_asked, levels = perf_counter(), settings.metastable, settings.first + settings.states
    settings = replace(settings, metastable=_is_unbounded(problem, settings) or is_asked)
    if problem.surface:
        search = _Search(*solve_fitted(problem, settings, _policy))
    else:
        with progress_bar("Finding the wells", show=settings.progress):
            survey = centred(problem, levels, settings.metastable)
        search = _searched(problem, settings, *survey)
    result = _judged(search, settings, lower, is_asked, began)
    if not lower or not result.certificate or result.interrupted or result.metastable or settings.first:
        return result
    began, best = perf_counter(), result
    with suppress(KeyboardInterrupt):
        if problem.surface or not (
            places := room_for_lower_states(problem, result.on_bases, result.certificate)
        ):
            return result
        moved, wells, offsets = centred(problem, levels, False, places)
        if offsets != survey[2] or not all(map(Well.covers, search.wells, wells)):
            second = _searched(problem, settings, moved, wells, offsets)
            pairs = zip(result.losses, second.outcome.losses, strict=True)
            if max(float(old - new) for old, new in pairs) > result.error:
                best = _judged(second, settings, lower, is_asked, began)
    return replace(
        best, seconds={**result.seconds, "solve": result.seconds["solve"] + perf_counter() - began}
    )


def _searched(
    problem: Problem, settings: SolveSettings, moved: Problem, wells: list[Well], offsets: Offsets
) -> _Search:
    """Return the states of a problem, found in the variables that are `moved` by the offsets."""
    method = by_sweeps if settings.method == "sweep" else by_descent
    start = settings.start and shifted(settings.start, offsets, -1)
    outcome = method(moved, replace(settings, start=start), _policy(settings, wells), wells)
    return _Search(problem, wells, replace(outcome, function=shifted(outcome.function, offsets, 1)))


def _judged(
    search: _Search, settings: SolveSettings, lower: bool, is_asked: bool, began: float
) -> EigenResult:
    """Return a search with its bounds and its verdict. `is_asked` says that the caller wants one well's levels."""
    (problem, wells, outcome), solved, count = search, perf_counter(), settings.states
    policy = _policy(settings, wells)
    interrupted = outcome.stop == "interrupted"
    try:
        certificate = _proved(problem, outcome, settings, lower and not (interrupted or is_asked))
    except KeyboardInterrupt:
        if interrupted or not lower:
            raise
        certificate, interrupted = _proved(problem, outcome, settings, False), True
    if interrupted and lower:
        certificate = replace(certificate, reasons=("the solve was interrupted",) * count)
    elif is_asked and lower:
        certificate = replace(certificate, reasons=("none is sought for the levels of one well",) * count)
    if certificate.continuum is None and not settings.metastable:
        certificate = replace(certificate, continuum=continuum(problem, outcome.function.bases))
    budget = error_budget(problem, settings, outcome, certificate, policy)
    tolerance, reason = verdict(settings, policy, wells, outcome, certificate, budget)
    scale = sum(well.energy for well in wells)
    if settings.atol and not settings.tol:
        tolerance = settings.atol / max(scale, min(abs(float(value)) for value in certificate.upper_bounds))
    return EigenResult(
        problem=problem,
        function=outcome.function,
        certificate=certificate,
        losses=outcome.losses,
        method=settings.method,
        converged=not reason,
        tolerance=tolerance,
        atol=settings.atol,
        energy_scale=scale,
        budget=budget,
        history=outcome.history,
        seconds={"solve": solved - began, "certify": perf_counter() - solved},
        reason=reason,
        missed=bool(reason) and (outcome.stop != "steps" or settings.tolerance_binds),
        interrupted=interrupted,
        fit=outcome.fit,
        metastable=settings.metastable,
        false_levels=outcome.false_levels,
    )


def _is_unbounded(problem: Problem, settings: SolveSettings) -> bool:
    """Say whether a problem is unbounded below, and refuse it if it has no levels to find."""
    unbounded = not settings.metastable and unbounded_reason(problem)
    if unbounded and settings.sizes is None:
        raise UnboundedError(
            f"the operator is unbounded below, so it has no ground state: {unbounded}. "
            "Give a box as the domain, ask for the levels of one well with metastable (--metastable), or fix the "
            "basis with size (--size)"
        )
    if not settings.metastable and (direction := free_direction(problem)):
        moves = [f"x[{j}] by {float(step):.6g}" for j, step in direction.items()]
        raise ProblemError(
            f"the potential stays the same on moving {', '.join(moves[:3])}{', …' * (len(moves) > 3)}, so that "
            "motion is free, like a centre of mass, and there is no eigenvalue. Use relative coordinates, confine "
            "one variable, or give a box"
        )
    return bool(unbounded)


def _policy(settings: SolveSettings, wells: Sequence[Well]) -> Policy:
    tol, digits = settings.tol, settings.arithmetic.digits
    # Temple's bound is wider than the error by the energy of what is missing, over the gap.
    # And results at neighbouring fixed ranks should differ by their ranks, not by where they stopped.
    margin = 1 if digits is None and (tol or settings.atol or not settings.rank) else 1e-3
    if settings.method != "sweep" and not (tol or settings.atol):
        tol = max(DESCENT_TOLERANCE, 10.0 ** min(2 - (digits or 16), -1))
    scale = sum(well.energy for well in wells)
    return Policy.of(tol, digits, scale, len(wells), atol=settings.atol, steps=settings.steps, margin=margin)


def _proved(problem: Problem, outcome: Outcome, settings: SolveSettings, lower: bool) -> Certificate:
    label = "Proving bounds (Ctrl-C skips the lower)" if lower else "Proving upper bounds (Ctrl-C gives up)"
    # For many coupled states the proof would cost as much as the search, if it went far below their error.
    error = outcome.basis_error + outcome.rank_error + outcome.iteration_error
    is_large = settings.states >= MANY_STATES and not problem.is_separable and settings.arithmetic is FLOAT64
    with progress_bar(label, show=settings.progress):
        return certify(
            problem,
            outcome.function,
            settings.arithmetic.digits,
            lower=lower,
            first=settings.first,
            accuracy=error / 100 if is_large and error else None,
            solver=_ground_state,
        )


def _ground_state(problem: Problem, error: float) -> tuple[States, float]:
    """Return the ground state of a part of a long chain, and its energy."""
    settings = SolveSettings("sweep", FLOAT64, atol=error)
    outcome = _searched(problem, settings, *centred(problem, 1, False)).outcome
    return outcome.function, float(outcome.losses[0])
