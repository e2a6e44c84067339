"""`solve`: the lowest levels of a problem, to a tolerance, with proved bounds."""

import math
import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike
from time import perf_counter
from typing import SupportsFloat, TypeAlias

from exacttensor.adapt.basis.centring import centred, shifted
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.budget import Contribution, ErrorBudget
from exacttensor.adapt.policy import MOST_DIGITS, Policy
from exacttensor.arithmetic import FLOAT64, Balls, chosen
from exacttensor.arithmetic.precision import isolated
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.certificate import Certificate
from exacttensor.certify.continuum import continuum
from exacttensor.certify.free_motion import free_direction
from exacttensor.certify.prove import certify
from exacttensor.checks import one_of, whole
from exacttensor.eigen.cost import check_cost
from exacttensor.eigen.methods import by_descent, by_sweeps
from exacttensor.eigen.outcome import STOPS, Outcome
from exacttensor.eigen.result import EigenResult
from exacttensor.eigen.settings import (
    DESCENT_TOLERANCE,
    MAX_RANK,
    MAX_STATES,
    Settings,
    States,
    read_positive,
    read_sizes,
)
from exacttensor.eigen.spectrum.barrier import escaped_levels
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
from exacttensor.progress import progress_bar
from exacttensor.storage import archive
from exacttensor.tabulation import some
from exacttensor.tensors import arguments

METHODS = ("sweep", "adam", "lbfgs", "gd", "tnn")

Number: TypeAlias = float | str | SupportsFloat


@isolated
def solve(
    problem: Problem | str | PathLike[str],
    method: str = "sweep",
    *,
    tol: Number | None = None,
    atol: Number | None = None,
    digits: int | None = None,
    states: int = 1,
    metastable: bool | None = None,
    size: int | Sequence[int] | None = None,
    rank: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    tree: arguments.TreeLike = None,
    start: EigenResult | str | PathLike[str] | None = None,
    learning_rate: Number | None = None,
    lower: bool = True,
    progress: bool = True,
    executor: Executor | None = None,
) -> EigenResult:
    """Return the lowest `states` levels of a problem, or of a problem file, with their states and bounds.

    Bases and ranks grow until the estimated error of each level is at most tol · max(|λ|, energy scale), or at
    most `atol`, unless `size` or `rank` fixes them. With neither, the solve goes near the working precision
    while that is cheap, and the result states what it reached. `start` is an earlier result or its file;
    `lower=False` skips the lower bounds. A missed tolerance warns, and Ctrl-C returns the best state so far.

    With `metastable`, which a force field implies, the levels are those of the well nearest the origin, whatever
    lies behind its barrier. With many states, `executor` applies the operator to several at once.
    """
    problem = Problem.of(problem)
    one_of(method, "method", METHODS)
    count = whole(states, "states", 1, MAX_STATES)
    if len(problem.levels) == problem.dimension and count > (total := math.prod(problem.levels.values())):
        raise InputError(f"the problem has only {total} states, not {count}")
    if method == "tnn":
        problem.require_schrodinger("the method tnn")
    earlier = None if start is None else earlier_result(start)
    if earlier and (earlier.problem.domains, earlier.problem.boundaries) != (
        problem.domains,
        problem.boundaries,
    ):
        raise MismatchError(
            "the start must have the dimension, domains and boundary conditions of the problem"
        )
    settings = Settings(
        method=method,
        arithmetic=chosen(digits=digits),
        tol=read_positive(tol, "tol"),
        atol=read_positive(atol, "atol"),
        states=count,
        sizes=read_sizes(size, problem.dimension, count),
        rank=None if rank is None else whole(rank, "rank", 1, MAX_RANK),
        steps=None if steps is None else whole(steps, "steps", 1, 10**9),
        seed=whole(seed, "seed", 0),
        tree=None if tree is None else arguments.tree(tree, problem.dimension),
        start=earlier and _starting_states(earlier, problem),
        continues=earlier is not None and earlier.problem == problem,
        start_is_whole=earlier is not None
        and (count == 1 or (earlier.converged and earlier.error <= earlier.allowed_error)),
        learning_rate=read_positive(learning_rate, "learning_rate"),
        progress=progress,
        metastable=problem.metastable if metastable is None else bool(metastable),
        executor=executor,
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

        result = by_network(problem, settings, solve)
    else:
        result = _on_bases(problem, settings, lower)
    if result.missed:
        asked = result.atol or result.tolerance
        warnings.warn(f"tolerance {asked:.2g} was not met: {result.reason}", ToleranceWarning, stacklevel=3)
    return result


def _is_unbounded(problem: Problem, settings: Settings) -> bool:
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


def _on_bases(problem: Problem, settings: Settings, lower: bool) -> EigenResult:
    """Return the result of a method that works in bases, with its bounds and its verdict."""
    began, count = perf_counter(), settings.states
    is_asked = settings.metastable
    settings = replace(settings, metastable=_is_unbounded(problem, settings) or is_asked)
    with progress_bar("Finding the wells", show=settings.progress):
        moved, wells, offsets = centred(problem, count, settings.metastable)
    policy = _policy(settings, wells)
    method = by_sweeps if settings.method == "sweep" else by_descent
    outcome = method(
        moved, replace(settings, start=settings.start and shifted(settings.start, offsets, -1)), policy, wells
    )
    outcome = replace(outcome, function=shifted(outcome.function, offsets, 1))
    solved = perf_counter()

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
    budget = _budget(problem, settings, outcome, certificate, policy)
    if outcome.stop in ("size", "stalled", "work") and any(well.profile.is_radial for well in wells):
        outcome = replace(outcome, stop="radial")
    tolerance, reason = _verdict(settings, policy, outcome, certificate, budget)
    reason = (settings.metastable and _escaped(outcome, wells)) or reason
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
        metastable=settings.metastable,
        false_levels=outcome.false_levels,
    )


def _escaped(outcome: Outcome, wells: Sequence[Well]) -> str:
    """Return which of the states live past the barrier, in words, or ""."""
    if not (false := escaped_levels(outcome, wells)):
        return ""
    return (
        f"the levels {some([f'{level:.8g}' for level in false])} are false, since their states live past the "
        "barrier; lower `size`, or leave `rank`, `tree`, `digits` and `method` to the solver"
    )


def _policy(settings: Settings, wells: Sequence[Well]) -> Policy:
    tol, digits = settings.tol, settings.arithmetic.digits
    # Temple's bound is wider than the error by the energy of what is missing, over the gap.
    # And results at neighbouring fixed ranks should differ by their ranks, not by where they stopped.
    margin = 1 if digits is None and (tol or settings.atol or not settings.rank) else 1e-3
    if settings.method != "sweep" and not (tol or settings.atol):
        tol = max(DESCENT_TOLERANCE, 10.0 ** min(2 - (digits or 16), -1))
    scale = sum(well.energy for well in wells)
    return Policy.of(tol, digits, scale, len(wells), atol=settings.atol, steps=settings.steps, margin=margin)


def earlier_result(start: EigenResult | str | PathLike[str]) -> EigenResult:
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


def _starting_states(start: EigenResult, problem: Problem) -> States:
    if not isinstance(start.function, States):
        raise InputError("start takes the result of a solve on a basis, not that of a network")
    return start.function if start.problem == problem else start.function.astype(FLOAT64)


def _proved(problem: Problem, outcome: Outcome, settings: Settings, lower: bool) -> Certificate:
    label = "Proving bounds (Ctrl-C skips the lower)" if lower else "Proving upper bounds (Ctrl-C gives up)"
    with progress_bar(label, show=settings.progress):
        return certify(
            problem, outcome.function, settings.arithmetic.digits, lower=lower, solver=_ground_state
        )


def _ground_state(problem: Problem, error: float) -> tuple[States, float]:
    """Return the ground state of a part of a long chain, and its energy."""
    with warnings.catch_warnings(action="ignore", category=ToleranceWarning):
        result = solve(problem, atol=error, lower=False, progress=False)
    return result.function, float(result.upper_bounds[0])


def _budget(
    problem: Problem, settings: Settings, outcome: Outcome, certificate: Certificate, policy: Policy
) -> ErrorBudget:
    balls = Balls((settings.arithmetic.digits or 17) + 10)
    with balls.context():
        rows = list(zip(certificate.upper_bounds, certificate.ritz_values, outcome.losses, strict=True))
        rounded_up = max(float((balls.scalar(str(bound)) - ritz).abs_upper()) for bound, ritz, _ in rows)
        slip = max(float(abs(balls.scalar(loss) - ritz.mid())) for _, ritz, loss in rows)
    # Rounded matrices move the raw loss by `slip`, but the true quotient of the state only by its square.
    iteration = outcome.iteration_error + min(slip, slip / policy.scale * slip * problem.dimension)
    products_suffice = problem.is_separable and not outcome.rank_error
    return ErrorBudget(
        basis=Contribution(outcome.basis_error + outcome.barrier_error, False, settings.sizes is None),
        rank=Contribution(outcome.rank_error, products_suffice, settings.rank is None),
        iteration=Contribution(iteration, False),
        rounding=Contribution(math.nextafter(rounded_up, math.inf), True),
    )


def _verdict(
    settings: Settings, policy: Policy, outcome: Outcome, certificate: Certificate, budget: ErrorBudget
) -> tuple[float, str]:
    """Return the tolerance to state, and why it was missed, or "" if it was met."""
    relative = budget.total / policy.unit(certificate.upper_bounds)
    tolerance = policy.tolerance
    is_default = not (settings.tol or settings.atol)
    if is_default and relative > tolerance and outcome.stop not in ("steps", "interrupted"):
        tolerance = min(10.0 ** math.ceil(math.log10(relative)), policy.needed)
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
    if budget.rounding.error > tolerance * policy.unit(certificate.upper_bounds):
        cause = "the tolerance is below the working precision; raise `digits`"
    if policy.is_absolute:
        return tolerance, f"the estimated error is {budget.total:.1e}; {cause}"
    return tolerance, f"the estimated relative error is {relative:.1e}; {cause}"
