"""`evolve`: reading its arguments, running, saving along the way, and resuming."""

import json
import time as clock
import warnings
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from numpy.typing import ArrayLike

from exacttensor.arithmetic import RATIONALS, Floating, chosen
from exacttensor.arithmetic.precision import isolated
from exacttensor.checks import as_list, positive, whole
from exacttensor.errors import InputError, MismatchError, ToleranceWarning
from exacttensor.evolution.motion import Motion
from exacttensor.evolution.position import EvolutionSettings, least_tolerance
from exacttensor.evolution.projection import StartSurvey
from exacttensor.evolution.run import Run
from exacttensor.evolution.space import has_exact_steps
from exacttensor.evolution.start import StartLike, constants_of, read_start
from exacttensor.formulas.numbers import exact_number
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators import parameters
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage import archive
from exacttensor.storage.atomic import check_writable
from exacttensor.tensors import arguments

Observable: TypeAlias = str | Operator
Observables: TypeAlias = Observable | Iterable[Observable] | Mapping[str, Observable]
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
    observables: Observables = (),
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
    the state at every time. `rank` limits the ranks. With neither observables nor `states`, a real start in
    three or more coupled variables goes only halfway, since ⟨u(0), u(t)⟩ = ∫ u(t/2)², until its `state` is read.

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
    tolerance, layout = _read_tolerance(tol, arithmetic), arguments.tree(tree, problem.dimension)
    function = read_start(start, momentum, problem, layout, arithmetic, tolerance / 20)
    if not imaginary:
        function = function / StartSurvey(function, problem.weights).norm
    is_complex = any(
        arithmetic.real.sign(arithmetic.imaginary_part(one)).any() for one in function.tensor.arrays
    )
    halfway = not (is_complex or imaginary or states or operators or has_exact_steps(problem))
    settings = EvolutionSettings(tolerance, bool(imaginary), limit, bool(states), operators, names, halfway)
    saved = None if checkpoint is None else _saved(Path(checkpoint), problem, function, settings, wanted)
    if saved is None:
        run = Run(problem, function, settings, wanted)
    else:
        run = Run(problem, function, saved.settings, wanted, saved.position, saved.readings)

    def reached(stop: str) -> Motion:
        motion = Motion(problem, function, run.settings, wanted, tuple(run.readings), run.position, stop)
        if checkpoint is not None:
            motion.save(checkpoint)
        return motion

    last_save = clock.monotonic()

    def save_if_due() -> None:
        nonlocal last_save
        if clock.monotonic() - last_save > SAVE_EVERY:
            reached("the run had not yet ended")
            last_save = clock.monotonic()

    motion = reached(run.finish(progress, save_if_due))
    if not motion.converged:
        warnings.warn(
            f"tolerance {tolerance:.2g} was not met: {motion.reason}", ToleranceWarning, stacklevel=3
        )
    return motion


def _saved(
    path: Path,
    problem: Problem,
    start: TreeFunction,
    settings: EvolutionSettings,
    times: tuple[Fraction, ...],
) -> Motion | None:
    """Return the run in a checkpoint, if the file exists. It must be the same run, but for later times."""
    check_writable(path)
    if not path.exists():
        return None
    kind, record = archive.read(path)
    with archive.reading(path):
        saved = Motion.from_record(record) if kind == Motion.kind else None
    if saved is None:
        raise MismatchError(f"the checkpoint {path} holds a {kind}, not a motion; give another file")
    done = len(saved.readings)
    same = {
        "problem": saved.problem == problem,
        "settings": saved.settings == settings,
        "start, tree or digits": _contents(saved.start.to_record()) == _contents(start.to_record()),
        "times": saved.wanted[:done] == times[:done]
        and all(t > saved.settings.factor * saved.position.time for t in times[done:] if t),
    }
    for what in (what for what, holds in same.items() if not holds):
        raise MismatchError(f"the checkpoint {path} is of another run: its {what} differ; give another file")
    return saved


def _contents(record: archive.Record) -> str:
    return json.dumps(record, default=lambda array: array.tolist())


def _read_tolerance(tol: float | None, arithmetic: Floating) -> float:
    least = least_tolerance(arithmetic)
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


def _read_observables(given: Observables, problem: Problem) -> tuple[tuple[Operator, ...], tuple[str, ...]]:
    """Return the operators and their names: the keys of a mapping, or else their formulas."""
    listed = [given] if isinstance(given, str | Operator) else given or ()
    pairs = list(given.items()) if isinstance(given, Mapping) else [(one, one) for one in listed]
    operators = []
    for name, one in pairs:
        with parameters.reading(f"the observable {name}"):
            operator = (
                one if isinstance(one, Operator) else Operator(one, problem.dimension, constants_of(problem))
            )
            operators.append(operator + 0 * problem.mass)  # which checks the variables and their levels
    return tuple(operators), tuple(str(name) for name, _ in pairs)
