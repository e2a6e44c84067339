"""`solve`: the lowest levels of a problem, to a tolerance, with proved bounds."""

import math
import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from os import PathLike

from exacttensor.adapt.policy import MOST_DIGITS
from exacttensor.arithmetic import FLOAT64, chosen
from exacttensor.arithmetic.precision import isolated
from exacttensor.checks import one_of, whole
from exacttensor.eigen.cost import check_cost
from exacttensor.eigen.on_bases import solve_on_bases
from exacttensor.eigen.result import EigenResult
from exacttensor.eigen.settings import (
    MAX_RANK,
    MAX_STATES,
    Number,
    SolveSettings,
    States,
    read_positive,
    read_sizes,
)
from exacttensor.errors import FileFormatError, InputError, LimitError, MismatchError, ToleranceWarning
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage import archive
from exacttensor.tensors import arguments

MAX_FIRST = 1500
"""The number of the highest level, for which the largest basis leaves room."""

METHODS = ("sweep", "adam", "lbfgs", "gd", "tnn")


@isolated
def solve(
    problem: Problem | str | PathLike[str],
    method: str = "sweep",
    *,
    tol: Number | None = None,
    atol: Number | None = None,
    digits: int | None = None,
    states: int = 1,
    first: int = 0,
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

    In one variable, `first` is the number of the first level to return, counted from 0.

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
    settings = SolveSettings(
        method=method,
        arithmetic=chosen(digits=digits),
        tol=read_positive(tol, "tol"),
        atol=read_positive(atol, "atol"),
        states=count,
        first=whole(first, "first", 0, MAX_FIRST - count),
        sizes=read_sizes(size, problem.dimension, count),
        rank=None if rank is None else whole(rank, "rank", 1, MAX_RANK),
        steps=None if steps is None else whole(steps, "steps", 1, 10**9),
        seed=whole(seed, "seed", 0),
        tree=None if tree is None else arguments.tree(tree, problem.dimension),
        start=None if earlier is None else _starting_states(earlier, problem),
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
    if settings.first and (problem.dimension > 1 or method != "sweep" or settings.metastable):
        raise InputError(
            "first is for a problem in one variable that is not metastable, and the method sweep"
        )
    check_cost(problem, settings)
    if method == "tnn":
        from exacttensor.eigen.descent.network import by_network

        result = by_network(problem, settings, solve)
    else:
        result = solve_on_bases(problem, settings, lower)
    if result.missed:
        asked = result.atol or result.tolerance
        warnings.warn(f"tolerance {asked:.2g} was not met: {result.reason}", ToleranceWarning, stacklevel=3)
    return result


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
    return start.on_bases if start.problem == problem else start.on_bases.astype(FLOAT64)
