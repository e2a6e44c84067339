"""One cell of a sweep: minimise the loss at one size, precision and assembly, and diagnose the outcome."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from exacttensor.arithmetic import FLOAT64, RATIONALS, floating
from exacttensor.errors import ExactTensorError, RangeError
from exacttensor.experiments.assemblies import Assembled
from exacttensor.experiments.precision.diagnose import diagnose, digits_needed
from exacttensor.experiments.precision.minimisers import minimiser
from exacttensor.experiments.precision.reference import study_bases
from exacttensor.operators.problem.problem import Problem

_RESULTS = (
    *("loss", "upper_bound", "galerkin_minimum", "true_eigenvalue", "below_minimum", "below_true", "cause"),
    *("parts", "estimates", "conditions", "rounding_bound", "digits_needed"),
)
_ONE_AT_A_TIME = threading.Lock()
"""flint has one precision for a whole process, so the threads of an executor must take turns."""


Row = dict[str, Any]


def excess(row: Row) -> Any:
    """Return loss − minimum of the space as a rational number, or None if the cell has no result."""
    if row["parts"] is None:
        return None
    return sum(RATIONALS.scalar(row["parts"][name]) for name in ("optimisation", "assembly", "contraction"))


def breaks_down(row: Row) -> bool:
    """Return whether a loss is further below the minimum than rounding with exact matrices could take it."""
    bound = row["rounding_bound"]
    return bool(row["below_minimum"]) and (bound is None or excess(row) < -RATIONALS.scalar(bound))


class CellOutcome(NamedTuple):
    """A row of JSON data, and the loss minus the minimum of the space at each step of the optimiser."""

    row: dict[str, Any]
    history: list[float]


@dataclass(frozen=True)
class StudyCell:
    """Everything that decides a row. `digits` None is float64, and `steps` None the direct minimiser."""

    problem: Problem
    size: int
    digits: int | None
    assembly: str
    rank: int
    steps: int | None
    seed: int
    whole_space: bool
    accuracy: float

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {"problem": self.problem.to_record()}

    def outcome(
        self, status: str, results: dict[str, Any], history: list[float], message: str | None = None
    ) -> CellOutcome:
        settings = {
            "dimension": self.problem.dimension,
            "size": self.size,
            "digits": self.digits or "float64",
            "assembly": self.assembly,
        }
        return CellOutcome(
            settings | dict.fromkeys(_RESULTS) | results | {"status": status, "message": message}, history
        )

    def failure(self, error: BaseException) -> CellOutcome:
        """Return the row that says why there is no result."""
        message = str(error) if isinstance(error, ExactTensorError) else f"{type(error).__name__}: {error}"
        status = "diverged" if isinstance(error, ArithmeticError) else "failed"
        return self.outcome(status, {}, [], " ".join(message.split()))


def run_cell(cell: StudyCell) -> CellOutcome:
    """Return the same outcome in any process; an error becomes a row too."""
    try:
        # BLAS adds in another order on more threads.
        with _ONE_AT_A_TIME, ThreadpoolController().limit(limits=1), np.errstate(all="ignore"):
            return _run(cell)
    except Exception as error:
        return cell.failure(error)


@lru_cache(maxsize=256)
def _digits_needed(problem: Problem, size: int, accuracy: float, assembly: str) -> int | None:
    try:
        return digits_needed(problem, size, accuracy, assembly)
    except RangeError:  # the estimate assembles in float64, whose range a cell in more digits can leave
        return None


def _run(cell: StudyCell) -> CellOutcome:
    problem, assembled = cell.problem, Assembled(cell.assembly, floating(cell.digits, "mpmath").working)
    state, losses = minimiser(
        problem, study_bases(problem, cell.size), assembled, cell.rank, cell.steps, cell.seed
    )
    diagnosis = diagnose(problem, state, assembly=cell.assembly, whole_space=cell.whole_space)
    needed = _digits_needed(problem, cell.size, cell.accuracy, cell.assembly)
    minimum = RATIONALS.scalar(diagnosis.galerkin_minimum.value)
    largest = RATIONALS.scalar(np.finfo(float).max)
    excess = [min(max(RATIONALS.scalar(loss) - minimum, -largest), largest) for loss in losses]
    return cell.outcome("ok", diagnosis.to_json() | {"digits_needed": needed}, FLOAT64.array(excess).tolist())
