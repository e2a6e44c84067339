"""`study`: a sweep over sizes, digits, dimensions and assemblies."""

from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial
from itertools import islice, product, starmap
from math import prod
from pathlib import Path
from typing import Any, SupportsFloat

from exacttensor.checks import one_of, whole
from exacttensor.eigen.settings import read_positive
from exacttensor.errors import InputError, LimitError
from exacttensor.experiments.assemblies import ASSEMBLIES
from exacttensor.experiments.hu_jin import RUNS
from exacttensor.experiments.precision import sweep
from exacttensor.experiments.precision.cells import StudyCell
from exacttensor.experiments.precision.diagnosis import DEFAULT_ACCURACY
from exacttensor.experiments.precision.findings import Study
from exacttensor.experiments.precision.published import table2_verdict
from exacttensor.experiments.precision.reference import on_whole_space
from exacttensor.experiments.report import (
    MAX_DIGITS,
    MAX_DIMENSION,
    MAX_RANK,
    MAX_SIZE,
    MAX_STEPS,
    check_work,
)
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.atomic import PathLike
from exacttensor.workers import choose_workers

MAX_CELLS = 100_000
COUPLED_RANK = 4
SIZES = (10, 14, 18, 22, 26, 30)


def study(
    problem: Problem | PathLike | None = None,
    sizes: int | Iterable[int | str] = SIZES,
    digits: int | str | Iterable[int | str | None] | None = None,
    assemblies: str | Iterable[str] = "exact",
    dimensions: int | Iterable[int | str] | None = None,
    *,
    rank: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    accuracy: SupportsFloat | str = DEFAULT_ACCURACY,
    whole_space: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Study:
    """Minimise and diagnose the loss for every combination of the settings.

    The default problem is the oscillator of Hu and Jin at d = 10, as a truncation of the whole space. Among
    `digits`, None or "float64" is float64. With `steps`, each cell runs the paper's Adam; without, it goes
    straight to the minimum. Cells run on `executor`, on the Dask `scheduler`, or on `workers` local processes
    (by default, one for each core). They are saved as they end, in `checkpoint` if that is given.
    """
    paper = next(run for run in RUNS if run.table == 2)
    is_paper = problem is None
    problem = paper.problem() if problem is None else Problem.of(problem)
    problem.require_schrodinger("the precision study")
    counts = _distinct(problem.dimension if dimensions is None else dimensions, "dimension")
    counts = [whole(count, "the dimension of a study", 1, MAX_DIMENSION) for count in counts]
    sizes = [whole(size, "a size", 1, MAX_SIZE) for size in _distinct(sizes, "size")]
    precisions = [
        None if n in (None, "float64") else whole(n, "digits", 1, MAX_DIGITS)
        for n in _distinct(digits, "precision")
    ]
    assemblies = [one_of(name, "assembly", ASSEMBLIES) for name in _distinct(assemblies, "assembly")]
    rank = whole((1 if problem.is_separable else COUPLED_RANK) if rank is None else rank, "rank", 1, MAX_RANK)
    axes: tuple[list[Any], ...] = sizes, list(dict.fromkeys(precisions)), assemblies
    if (total := len(counts) * prod(map(len, axes))) > MAX_CELLS:
        raise LimitError(f"a sweep has at most {MAX_CELLS:,} cells, not {total:,}")
    check_work(max(counts), rank, max(sizes), any(precisions) and assemblies != ["exact"])
    problems = [
        problem if count == problem.dimension else problem.replace(dimension=count) for count in counts
    ]
    whole_space = is_paper if whole_space is None else whole_space
    if whole_space:
        on_whole_space(problems[0])
    cell = partial(
        StudyCell,
        rank=rank,
        steps=None if steps is None else whole(steps, "steps", 1, MAX_STEPS),
        seed=whole(seed, "seed", 0),
        whole_space=whole_space,
        accuracy=read_positive(accuracy, "accuracy") or DEFAULT_ACCURACY,
    )
    cells = list(starmap(cell, product(problems, *axes)))

    saved = sweep.Checkpoint(None if checkpoint is None else Path(checkpoint))
    with choose_workers(workers, executor, scheduler, len(cells)) as chosen:
        outcomes = sweep.run_cells(cells, chosen, saved, progress)
    repeats_paper = is_paper and paper.size in sizes and None in precisions and "monomial" in assemblies
    return Study(tuple(cells), tuple(outcomes), tuple(table2_verdict().notes) if repeats_paper else ())


def _distinct(values: Any, name: str) -> list[Any]:
    """Return one value, or several without repeats, as a list."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    result = list(dict.fromkeys(islice(values, MAX_CELLS + 1)))
    if not result:
        raise InputError(f"give at least one {name}")
    return result
