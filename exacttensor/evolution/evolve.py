"""`evolve`: reading its arguments, running, saving along the way, and resuming."""

import json
import time as clock
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from exacttensor.arithmetic import RATIONALS, Floating, chosen
from exacttensor.arithmetic.precision import isolated
from exacttensor.checks import as_list, positive, whole
from exacttensor.errors import InputError, LimitError, MismatchError, ToleranceWarning
from exacttensor.evolution.motion import INTERRUPTED, EvolutionSettings, Motion
from exacttensor.evolution.projection import StartSurvey
from exacttensor.evolution.start import StartLike, constants_of, read_start
from exacttensor.evolution.stepping import Run, TooSlow
from exacttensor.formulas.numbers import exact_number
from exacttensor.operators import parameters
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem.problem import Problem
from exacttensor.progress import progress_bar
from exacttensor.storage import archive
from exacttensor.storage.atomic import check_writable
from exacttensor.tensors import arguments

Observable: TypeAlias = str | Operator
File: TypeAlias = str | PathLike[str]

DEFAULT_TOLERANCE = 1e-6
MAX_DIGITS = 140
"""Squared errors are estimated in float64."""
MAX_TIMES = 100_000
SAVE_EVERY = 30.0
"""Seconds between two checkpoints."""


@isolated
def evolve(
    problem: Problem | File,
    start: StartLike,
    times: ArrayLike,
    *,
    tol: float | None = None,
    imaginary: bool = False,
    observables: Observable | Iterable[Observable] | Mapping[str, Observable] = (),
    momentum: ArrayLike | None = None,
    states: bool = False,
    digits: int | None = None,
    rank: int | None = None,
    tree: arguments.TreeLike = None,
    checkpoint: File | None = None,
    progress: bool = True,
) -> Motion:
    """Return the motion of a state under i ∂u/∂t = Hu or, if `imaginary`, under ∂u/∂t = −Hu.

    `start` is u at time 0, a formula, a function or a Python function of (n, d) points,
    times exp(i momentum · x); in real time it is normalised.
    `times` ascend from 0 or later. Steps, ranks and bases adapt so that the estimated L² error of the state stays
    within `tol` times its norm; a miss warns. `observables` are operators or their formulas, and `states` keeps
    the state at every time. `rank` limits the ranks.

    The run is saved to the file `checkpoint` as it goes, and the same call resumes from there, also with later
    times added. Ctrl-C, or ranks that outgrow the memory, end it with what it has reached.
    """
    problem = Problem.of(problem)
    arithmetic = chosen(digits=digits and whole(digits, "digits", 1, MAX_DIGITS))
    if not imaginary or momentum is not None or getattr(start, "arithmetic", arithmetic).is_complex:
        arithmetic = arithmetic.complex
    wanted = _read_times(times, arithmetic)
    operators, names = _read_observables(observables, problem)
    limit = None if rank is None else whole(rank, "rank", 1)
    settings = EvolutionSettings(
        _read_tolerance(tol, arithmetic), bool(imaginary), limit, bool(states), operators, names
    )
    layout = arguments.tree(tree, problem.dimension)
    function = read_start(start, momentum, problem, layout, arithmetic, settings.tolerance / 20)
    if not imaginary:
        function = function / StartSurvey(function, problem.weights).norm
    with arithmetic.context():
        run = Run(problem, function, settings, wanted, None)
    motion = Motion(problem, function, settings, wanted, (), run.position)
    if checkpoint is not None:
        check_writable(Path(checkpoint))
        if Path(checkpoint).exists():
            motion = _saved(checkpoint, motion)
            with arithmetic.context():
                run = Run(problem, function, settings, wanted, motion.position, motion.readings)
    return _finish(run, motion, checkpoint, progress)


def _finish(run: Run, motion: Motion, checkpoint: File | None, progress: bool) -> Motion:
    def reached(stop: str) -> Motion:
        result = replace(motion, readings=tuple(run.readings), position=run.position, stop=stop)
        if checkpoint is not None:
            result.save(checkpoint)
        return result

    stop, saved, shown = "", clock.monotonic(), 0
    try:
        with progress_bar("Evolving", 100, progress) as advance:
            while not run.is_done:
                with motion.arithmetic.context():
                    run.advance()
                position = run.position
                percent = int(100 * position.time / (run.times[-1] or 1))
                rank = max(position.state.tensor.ranks)
                advance(
                    f"t = {float(position.time):.6g}, error about {sum(position.errors):.1e}, rank {rank}",
                    percent - shown,
                )
                shown = percent
                if checkpoint is not None and clock.monotonic() - saved > SAVE_EVERY:
                    reached("the run had not yet ended")
                    saved = clock.monotonic()
    except KeyboardInterrupt:
        stop = INTERRUPTED
    except (LimitError, MemoryError) as error:
        stop = f"the run outgrew its limits or the memory ({error}); loosen `tol` or give a `rank`"
    except TooSlow:
        stop = "the steps became too short to reach the last time; loosen `tol`"
    result = reached("" if run.is_done else stop)
    if not result.converged:
        warnings.warn(
            f"tolerance {result.tolerance:.2g} was not met: {result.reason}", ToleranceWarning, stacklevel=4
        )
    return result


def _saved(path: File, fresh: Motion) -> Motion:
    """Return the run in a checkpoint, with the times of `fresh`. It must be the same run."""
    kind, record = archive.read(path)
    with archive.reading(path):
        saved = Motion.from_record(record) if kind == Motion.kind else None
    if saved is None:
        raise MismatchError(f"the checkpoint {path} holds a {kind}, not a motion; give another file")
    done = len(saved.readings)
    same = {
        "problem": saved.problem == fresh.problem,
        "settings": saved.settings == fresh.settings,
        "start, tree or digits": _contents(saved.start.to_record()) == _contents(fresh.start.to_record()),
        "times": saved.wanted[:done] == fresh.wanted[:done]
        and all(t > saved.position.time for t in fresh.wanted[done:] if t),
    }
    for what in (what for what, holds in same.items() if not holds):
        raise MismatchError(f"the checkpoint {path} is of another run: its {what} differ; give another file")
    return replace(saved, wanted=fresh.wanted)


def _contents(record: Any) -> str:
    return json.dumps(record, default=lambda array: array.tolist())


def _read_tolerance(tol: float | None, arithmetic: Floating) -> float:
    least = 10.0 ** (3 - (arithmetic.digits or 16))
    if tol is None:
        return min(100 * least, 1e-2) if arithmetic.digits else DEFAULT_TOLERANCE
    if (tolerance := positive(tol, "tol", below=1)) < least * 0.99:
        raise InputError(
            f"a tolerance of {tolerance:.2g} is below what {arithmetic.real} can reach; give more digits"
        )
    return tolerance


def _read_times(times: ArrayLike, arithmetic: Floating) -> tuple[Fraction, ...]:
    """Return the times exactly; a float is the decimal that it prints as."""
    listed = as_list(times)
    listed = [times] if listed is None else listed
    whole(len(listed), "the number of times", 1, MAX_TIMES)
    with parameters.reading("times"):
        numbers = (exact_number(time) for time in listed)
        exact = (one if one.is_Rational else one.evalf(arithmetic.significant_digits + 10) for one in numbers)
        wanted = tuple(map(RATIONALS.export, map(RATIONALS.scalar, exact)))
    if wanted[0] < 0:
        raise InputError(f"the state starts at time 0, so it has none at {listed[0]}")
    for place, (earlier, later) in enumerate(pairwise(wanted)):
        if later <= earlier:
            raise InputError(f"the times must increase, but {listed[place + 1]} follows {listed[place]}")
    return wanted


def _read_observables(given: Any, problem: Problem) -> tuple[tuple[Operator, ...], tuple[str, ...]]:
    """Return the operators and their names: the keys of a mapping, or else their formulas."""
    if not isinstance(given, Mapping):
        given = [(one, one) for one in ([given] if isinstance(given, str | Operator) else given or ())]
    pairs: Sequence[tuple[Any, Any]] = list(given.items()) if isinstance(given, Mapping) else given
    operators = []
    for name, one in pairs:
        with parameters.reading(f"the observable {name}"):
            operator = (
                one if isinstance(one, Operator) else Operator(one, problem.dimension, constants_of(problem))
            )
            operators.append(operator + 0 * problem.mass)  # which checks the variables and their levels
    return tuple(operators), tuple(str(name) for name, _ in pairs)
