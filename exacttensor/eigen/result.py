"""The result of a solve."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from exacttensor.adapt.budget import ErrorBudget
from exacttensor.arithmetic import RATIONALS
from exacttensor.arithmetic.bounds import texts
from exacttensor.arithmetic.text import decimal, to_decimal
from exacttensor.certify.certificate import Certificate
from exacttensor.eigen.outcome import Step
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.archive import Record, Saveable, check_presentable
from exacttensor.tabulation import Printable, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FUNCTIONS: dict[str, Any] = {kind.kind: kind for kind in (TreeFunction, CPFunction)}


@dataclass(frozen=True, eq=False, repr=False)
class EigenResult(Printable, Saveable):
    """The lowest levels of a problem, their states, and what is known of their errors.

    `function` holds the states as its outputs, and `losses` their raw Rayleigh quotients, which are no bounds.
    `converged` says that the budget's total is within `tolerance` · max(|λ|, `energy_scale`); if it is not,
    `reason` says why, and `missed` is true unless the steps ran out that were asked for in place of a tolerance.
    `metastable` marks levels of an operator that is unbounded below.
    """

    problem: Problem
    function: Any
    certificate: Certificate
    losses: tuple[Any, ...]
    method: str
    converged: bool
    tolerance: float
    energy_scale: float
    budget: ErrorBudget
    history: tuple[Step, ...]
    seconds: Mapping[str, float]
    reason: str = ""
    missed: bool = False
    interrupted: bool = False
    metastable: bool = False

    kind: ClassVar[str] = "eigen-result"

    @property
    def digits(self) -> int | None:
        """The working precision; None is float64."""
        return self.function.arithmetic.digits

    @property
    def eigenvalues(self) -> tuple[Any, ...]:
        """The Ritz values of the states, enclosed from exact matrices and rounded up."""
        return self.upper_bounds

    @property
    def upper_bounds(self) -> tuple[Any, ...]:
        """A proved upper bound of each level."""
        return tuple(self.certificate.upper_bounds)

    @property
    def lower_bounds(self) -> tuple[Any, ...]:
        """A proved lower bound of each level, or None; `certificate.reasons` says why one is None or rough."""
        return tuple(self.certificate.lower_bounds)

    @cached_property
    def states(self) -> tuple[Any, ...]:
        """The orthonormal eigenfunctions, to be called on points of shape (…, d)."""
        count = len(self.losses)
        return (self.function,) if count == 1 else tuple(map(self.function.output, range(count)))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of basis functions of each variable."""
        return tuple(basis.size for basis in self.function.bases)

    @property
    def rank(self) -> int:
        """The CP rank, or the largest rank of an edge of the tree."""
        if isinstance(self.function, CPFunction):
            return self.function.rank
        return max(self.function.tensor.ranks[:-1], default=1)

    @cached_property
    def multiplicities(self) -> tuple[int, ...]:
        """For each state, an estimate of how many of the computed states share its level."""
        blur = 3 * sum(part.error for part in self.budget[1:]) + 3 * self.budget.basis.error
        runs = [1]
        for below, above, least in zip(
            self.eigenvalues, self.eigenvalues[1:], self.lower_bounds[1:], strict=False
        ):
            if float(above - below) <= blur and (least is None or least <= below):
                runs[-1] += 1
            else:
                runs.append(1)
        return tuple(run for run in runs for _ in range(run))

    @property
    def _right_digits(self) -> int:
        """The digits that the whole budget leaves right, counted from max(|λ|, energy scale)."""
        unit = max(min(abs(float(value)) for value in self.eigenvalues), self.energy_scale)
        error = sum(part.error for part in self.budget)
        return int(max(math.log10(unit) - math.log10(error), 0))

    def _proof(self) -> str:
        """Say what the bounds prove of the error, which can be far less than the estimates claim."""
        unproved = "a lower level that the search missed is not excluded"
        if any(low is None for low in self.lower_bounds):
            return f"No error is proved, and {unproved}."
        widths = RATIONALS.array(self.upper_bounds) - RATIONALS.array(self.lower_bounds)
        width = f"{to_decimal(widths.max(), 2, 'up'):.1e}"
        if any(self.certificate.reasons):
            return f"The bounds prove only an error of at most {width}, so {unproved}."
        return f"The bounds prove an error of at most {width}."

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know beside the numbers."""
        notes = [f"Not converged: {self.reason}."] if self.reason else []
        if self.metastable:
            notes.append(
                "The operator is unbounded below: these levels were found in this basis, not proved lowest."
            )
        if self.digits and (right := self._right_digits) < self.digits - 3:
            notes.append(
                f"Every digit shown belongs to a bound, but only about {right} of the {self.digits} are "
                "estimated to be the eigenvalue's."
            )
        missing: dict[str, list[float]] = {}
        explained = self.lower_bounds, self.certificate.reasons, self.certificate.residuals
        for bound, reason, residual in zip(*explained, strict=True):
            if reason:
                kind = "No lower bound" if bound is None else "Only a rough lower bound"
                missing.setdefault(f"{kind}: {reason.rstrip('.')}", []).extend(
                    [] if residual is None else [residual]
                )
        for reason, residuals in missing.items():
            residual_note = (
                f" The residual ‖Hu − λu‖ is up to about {max(residuals):.1e}." if residuals else ""
            )
            notes.append(f"{reason}.{residual_note}")
        return tuple(notes)

    def plot_convergence(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the estimated error, and the distance from the last loss, step by step."""
        from exacttensor.eigen.plots import plot_convergence

        return plot_convergence(self, axes)

    def plot_states(self, variable: int = 0, at: Any = None, axes: "Axes | None" = None) -> "Axes":
        """Draw every eigenfunction along one variable, through the point `at`."""
        from exacttensor.eigen.plots import plot_states

        return plot_states(self, variable, at, axes)

    def _parts(self) -> list[Table | str]:
        smallest, largest = min(self.sizes), max(self.sizes)
        sizes = f"size {largest}" if smallest == largest else f"sizes {smallest} to {largest}"
        title = (
            f"Dimension {self.problem.dimension}, method {self.method}, {self.function.arithmetic}, "
            f"{sizes}, rank {self.rank}"
        )
        rows = list(
            zip(
                range(len(self.losses)), self.eigenvalues, self.lower_bounds, self.multiplicities, strict=True
            )
        )
        header = ("state", "eigenvalue (proved upper bound)", "proved lower bound", "multiplicity (estimate)")
        shown = 4 if len(rows) > 1 else 3
        fixed = [name for name, part in self.budget._asdict().items() if not part.counted]
        proviso = f", leaving out the error of the fixed {' and '.join(fixed)}" if fixed else ""
        verdict = (
            f"Tolerance {self.tolerance:.2g} · max(|λ|, {self.energy_scale:.3g}): "
            f"{'met' if self.converged else 'NOT met'}, by the estimates above{proviso}."
        )
        times = f"Solved in {self.seconds['solve']:.2g} s, certified in {self.seconds['certify']:.2g} s."
        levels = Table(header[:shown], [row[:shown] for row in rows], title)
        return [levels, self.budget.table(), "\n".join([verdict, self._proof(), *self.notes, times])]

    def _facts(self) -> dict[str, Any]:
        names = (
            "method",
            "converged",
            "tolerance",
            "energy_scale",
            "reason",
            "missed",
            "interrupted",
            "metastable",
        )
        return {name: getattr(self, name) for name in names}

    def to_json(self) -> dict[str, Any]:
        """Return the result as JSON data, with every eigenvalue and bound as text that is rounded outward."""
        return {
            "eigenvalues": texts(self.eigenvalues),
            "upper_bounds": texts(self.upper_bounds),
            "lower_bounds": texts(self.lower_bounds),
            "lower_bound_reasons": [reason or None for reason in self.certificate.reasons],
            "residuals": texts(self.certificate.residuals),
            "losses": [decimal(loss, self.digits) for loss in self.losses],
            "multiplicities": list(self.multiplicities),
            **self._facts(),
            "error_budget": self.budget.to_json(),
            "digits": self.digits,
            "sizes": list(self.sizes),
            "rank": self.rank,
            "steps": len(self.history),
            "notes": list(self.notes),
            "seconds": dict(self.seconds),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_record, (self.to_record(),)

    def to_record(self) -> Record:
        arithmetic = self.function.arithmetic
        return {
            "problem": self.problem.to_record(),
            "function": {"kind": self.function.kind, "record": self.function.to_record()},
            "certificate": self.certificate.to_record(),
            "losses": arithmetic.pack(arithmetic.array(self.losses)),
            "budget": self.budget.to_json(),
            "history": np.array(self.history, float).reshape(-1, len(Step._fields)),
            "seconds": dict(self.seconds),
            "facts": self._facts(),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        function = _FUNCTIONS[record["function"]["kind"]].from_record(record["function"]["record"])
        arithmetic = function.arithmetic
        steps = record["history"].tolist()
        result = cls(
            problem=Problem.from_record(record["problem"]),
            function=function,
            certificate=Certificate.from_record(record["certificate"]),
            losses=tuple(arithmetic.export(arithmetic.unpack(record["losses"])).tolist()),
            budget=ErrorBudget.from_json(record["budget"]),
            history=tuple(Step(loss, error, int(size), int(rank)) for loss, error, size, rank in steps),
            seconds={name: float(value) for name, value in record["seconds"].items()},
            **record["facts"],
        )
        check_presentable(result)
        return result
