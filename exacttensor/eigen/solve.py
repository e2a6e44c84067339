"""`solve`: the lowest levels of a problem, to a tolerance, with proved bounds."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from time import perf_counter
from typing import Any, cast

from exacttensor.adapt.basis.centring import centred, shifted
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.budget import Contribution, ErrorBudget
from exacttensor.adapt.policy import Goal
from exacttensor.arithmetic import FLOAT64, Balls, chosen
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.certificate import Certificate, certify
from exacttensor.certify.continuum import continuum
from exacttensor.certify.free_motion import free_direction
from exacttensor.checks import one_of, whole
from exacttensor.eigen.cost import check_cost
from exacttensor.eigen.methods import by_descent, by_sweeps
from exacttensor.eigen.outcome import STOPS, Outcome
from exacttensor.eigen.result import EigenResult
from exacttensor.eigen.settings import (
    MAX_RANK,
    MAX_STATES,
    MOST_DIGITS,
    Settings,
    read_positive,
    read_sizes,
    read_tree,
)
from exacttensor.errors import (
    FileFormatError,
    InputError,
    LimitError,
    MismatchError,
    ProblemError,
    ToleranceWarning,
    UnboundedError,
)
from exacttensor.operators.problem.problem import Problem
from exacttensor.optimize.progress import progress_bar
from exacttensor.storage import archive

METHODS: dict[str, Callable[[Problem, Settings, Goal, Sequence[Well]], Outcome]] = {
    "sweep": by_sweeps,
    "adam": by_descent,
    "lbfgs": by_descent,
    "gd": by_descent,
}
_NAMES = (*METHODS, "tnn")


def solve(
    problem: Problem | str | PathLike[str],
    method: str = "sweep",
    *,
    tol: Any = None,
    digits: int | None = None,
    states: int = 1,
    size: int | Sequence[int] | None = None,
    rank: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    tree: Any = None,
    start: EigenResult | str | PathLike[str] | None = None,
    learning_rate: Any = None,
    lower: bool = True,
    progress: bool = True,
) -> EigenResult:
    """Return the lowest `states` levels of a problem, or of a problem file, with their states and bounds.

    Bases and ranks grow until the estimated error is at most tol · max(|λ|, energy scale), unless `size` or
    `rank` fixes them. Without `tol` the solve goes near the working precision while that is cheap, and the
    result states what it reached. `start` is an earlier result or its file; `lower=False` skips the lower
    bounds. A missed tolerance warns, and Ctrl-C returns the best state so far.

    The method "tnn" returns a `NetworkResult`, which has the main names of this result and no bounds.
    """
    began = perf_counter()
    problem = Problem.of(problem)
    problem.require_schrodinger("solve")
    one_of(method, "method", _NAMES)
    count = whole(states, "states", 1, MAX_STATES)
    settings = Settings(
        method=method,
        arithmetic=chosen(digits=digits),
        tol=read_positive(tol, "tol"),
        states=count,
        sizes=read_sizes(size, problem.dimension, count),
        rank=None if rank is None else whole(rank, "rank", 1, MAX_RANK),
        steps=None if steps is None else whole(steps, "steps", 1, 10**9),
        seed=whole(seed, "seed", 0),
        tree=read_tree(tree, problem.dimension),
        start=None if start is None else _starting_function(earlier_result(start), problem, method),
        learning_rate=read_positive(learning_rate, "learning_rate"),
        progress=progress,
    )
    if (settings.tol or 0) >= 1:
        raise InputError(f"tol is a relative error, so it must be below 1, not {tol}")
    if method in ("sweep", "lbfgs") and learning_rate is not None:
        raise InputError(f"the method {method} has no learning_rate")
    if method == "sweep" and (settings.arithmetic.digits or 0) > MOST_DIGITS:
        raise LimitError(f"sweeps find at most {MOST_DIGITS} digits of a level, not {digits}; lower digits")
    check_cost(problem, settings)
    if method == "tnn":
        from exacttensor.eigen.descent.network import by_network

        return cast(EigenResult, by_network(problem, settings, solve))
    unbounded = unbounded_reason(problem)
    if unbounded and settings.sizes is None:
        raise UnboundedError(
            f"the operator is unbounded below, so it has no ground state: {unbounded}. "
            "Give a box as the domain, or fix the basis with size (--size)"
        )
    if direction := free_direction(problem):
        moves = [f"x[{j}] by {float(step):.6g}" for j, step in direction.items()]
        raise ProblemError(
            f"the potential stays the same on moving {', '.join(moves[:3])}{', …' * (len(moves) > 3)}, so that "
            "motion is free, like a centre of mass, and there is no eigenvalue. Use relative coordinates, confine "
            "one variable, or give a box"
        )
    with progress_bar("Finding the wells", show=progress):
        moved, wells, offsets = centred(problem, count, metastable=bool(unbounded))
    goal = Goal.of(settings, wells)
    settings = replace(settings, start=settings.start and shifted(settings.start, offsets, -1))
    outcome = METHODS[method](moved, settings, goal, wells)
    outcome = replace(outcome, function=shifted(outcome.function, offsets, 1))
    solved = perf_counter()

    interrupted = outcome.stop == "interrupted"
    try:
        certificate = _proved(problem, outcome, settings, lower and not interrupted)
    except KeyboardInterrupt:
        if interrupted or not lower:
            raise
        certificate, interrupted = _proved(problem, outcome, settings, False), True
    if interrupted and lower:
        certificate = replace(certificate, reasons=("the solve was interrupted",) * count)
    if certificate.continuum is None and not unbounded:
        certificate = replace(certificate, continuum=continuum(problem, outcome.function.bases))
    budget = _budget(problem, settings, outcome, certificate, goal)
    if outcome.stop in ("size", "stalled", "work") and any(well.profile.is_radial for well in wells):
        outcome = replace(outcome, stop="radial")
    tolerance, reason = _verdict(settings, goal, outcome, certificate, budget)
    result = EigenResult(
        problem=problem,
        function=outcome.function,
        certificate=certificate,
        losses=outcome.losses,
        method=method,
        converged=not reason,
        tolerance=tolerance,
        energy_scale=goal.scale,
        budget=budget,
        history=outcome.history,
        seconds={"solve": solved - began, "certify": perf_counter() - solved},
        reason=reason,
        missed=bool(reason) and not (outcome.stop == "steps" and steps is not None and tol is None),
        interrupted=interrupted,
        metastable=bool(unbounded),
    )
    if result.missed:
        warnings.warn(f"tolerance {tolerance:.2g} was not met: {reason}", ToleranceWarning, stacklevel=2)
    return result


def earlier_result(start: Any) -> EigenResult:
    """Return the result of a solve, given as itself or as its file."""
    if isinstance(start, str | PathLike):
        kind, record = archive.read(start)
        with archive.reading(start):
            if kind != EigenResult.kind:
                raise FileFormatError(f"holds a {kind}, not the result of a solve on a basis")
            return EigenResult.from_record(record)
    if not isinstance(start, EigenResult):
        raise InputError(f"start takes the result of a solve or its file, not {type(start).__name__}")
    return start


def _starting_function(start: EigenResult, problem: Problem, method: str) -> Any:
    if (start.problem.domains, start.problem.boundaries) != (problem.domains, problem.boundaries):
        raise MismatchError(
            "the start must have the dimension, domains and boundary conditions of the problem"
        )
    if start.problem == problem:
        return start.function
    if any(None in getattr(basis.raw, "lead", ()) for basis in start.function.bases):
        return None  # its bases end at the walls of another potential
    # Levels of another problem may have crossed, so sweeps look for several states afresh, in the same bases.
    return (start.states[0] if method == "sweep" else start.function).astype(FLOAT64)


def _proved(problem: Problem, outcome: Outcome, settings: Settings, lower: bool) -> Certificate:
    label = "Proving bounds (Ctrl-C skips the lower)" if lower else "Proving upper bounds (Ctrl-C gives up)"
    with progress_bar(label, show=settings.progress):
        return certify(problem, outcome.function, settings.arithmetic.digits, lower=lower)


def _budget(
    problem: Problem, settings: Settings, outcome: Outcome, certificate: Certificate, goal: Goal
) -> ErrorBudget:
    balls = Balls((settings.arithmetic.digits or 17) + 10)
    with balls.context():
        rows = list(zip(certificate.upper_bounds, certificate.ritz_values, outcome.losses, strict=True))
        rounded_up = max(float((balls.scalar(str(bound)) - ritz).abs_upper()) for bound, ritz, _ in rows)
        slip = max(float(abs(balls.scalar(loss) - ritz.mid())) for _, ritz, loss in rows)
    # Rounded matrices move the raw loss by `slip`, but the true quotient of the state only by its square.
    iteration = outcome.iteration_error + min(slip, slip / goal.scale * slip * problem.dimension)
    products_suffice = problem.is_separable and not outcome.rank_error
    return ErrorBudget(
        basis=Contribution(outcome.basis_error, False, settings.sizes is None),
        rank=Contribution(outcome.rank_error, products_suffice, settings.rank is None),
        iteration=Contribution(iteration, False),
        rounding=Contribution(math.nextafter(rounded_up, math.inf), True),
    )


def _verdict(
    settings: Settings, goal: Goal, outcome: Outcome, certificate: Certificate, budget: ErrorBudget
) -> tuple[float, str]:
    """Return the tolerance to state, and why it was missed, or "" if it was met."""
    relative = budget.total / goal.unit(certificate.upper_bounds)
    tolerance = goal.nominal
    if settings.tol is None and relative > tolerance and outcome.stop not in ("steps", "interrupted"):
        tolerance = min(10.0 ** math.ceil(math.log10(relative)), goal.needed)
    if False in certificate.is_eigenvalue and outcome.stop != "range":
        state = list(certificate.is_eigenvalue).index(False)
        return tolerance, f"state {state} is not below the continuum, so its value is no eigenvalue"
    if outcome.stop == "unconfined" and not all(certificate.is_eigenvalue):
        return tolerance, STOPS["unconfined"]
    if outcome.stop == "crowded" and any(certificate.reasons):
        return tolerance, STOPS["crowded"]
    if relative <= tolerance:
        return tolerance, ""
    cause = STOPS.get(outcome.stop, "rounding is too coarse; raise `digits`")
    if outcome.stop == "steps" and settings.method != "sweep" and not settings.on_tree:
        cause += ", or `rank` if the potential is coupled"
    if budget.rounding.error > tolerance * goal.unit(certificate.upper_bounds):
        cause = "the tolerance is below the working precision; raise `digits`"
    return tolerance, f"the estimated relative error is {relative:.1e}; {cause}"
