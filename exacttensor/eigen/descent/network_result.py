"""The result of a solve by a tensor neural network, of which nothing is proved."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from exacttensor.arithmetic.text import decimal
from exacttensor.checks import whole
from exacttensor.eigen.descent.network_quotient import GAUSS_POINTS
from exacttensor.eigen.outcome import Step
from exacttensor.functions.network import NetworkFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.archive import Record, Saveable, check_presentable
from exacttensor.tabulation import Printable, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NO_BOUND = "The network's value comes from Gauss quadrature: it is an estimate, not a proved bound."


@dataclass(frozen=True, eq=False, repr=False)
class NetworkResult(Saveable, Printable):
    """A trained network and its quadrature Rayleigh quotient, under the names that `EigenResult` uses.

    `trail` is the loss of each step, on `panels` panels, and `quotient` the last one on twice as many.
    `reference` is the level that sweeps found, with its estimated error and any doubt about it.
    """

    problem: Problem
    function: NetworkFunction
    quotient: float
    trail: tuple[float, ...]
    panels: int
    reference: float
    reference_error: float
    reference_doubt: str
    tolerance: float
    energy_scale: float
    tolerance_binds: bool
    interrupted: bool
    seconds: Mapping[str, float]

    kind: ClassVar[str] = "tnn-result"
    method: ClassVar[str] = "tnn"
    upper_bounds: ClassVar[tuple[None]] = (None,)
    lower_bounds: ClassVar[tuple[None]] = (None,)

    @property
    def eigenvalues(self) -> tuple[float]:
        """The quadrature quotient. It may lie on either side of the level."""
        return (self.quotient,)

    @property
    def states(self) -> tuple[NetworkFunction]:
        """The network, of norm one by quadrature, to be called on points of shape (…, d)."""
        return (self.function,)

    @property
    def errors(self) -> dict[str, float]:
        """The estimated absolute errors, by source."""
        return {
            "network": abs(self.quotient - self.reference) + self.reference_error,
            "quadrature": abs(self.quotient - self.trail[-1]),
        }

    @property
    def reason(self) -> str:
        """Why the tolerance was missed, or "" if it was met."""
        errors = self.errors
        relative = sum(errors.values()) / max(abs(self.quotient), self.energy_scale)
        if self.reference_doubt:
            return f"the sweeps that the error is measured against did not converge: {self.reference_doubt}"
        if relative <= self.tolerance:
            return ""
        cause = "raise `steps`, `rank` or `size`"
        if self.interrupted:
            cause = "the solve was interrupted"
        elif 2 * errors["quadrature"] > errors["network"]:
            cause = "the quadrature does not resolve this potential; use the method sweep"
        return f"the estimated relative error is {relative:.1e}; {cause}"

    @property
    def converged(self) -> bool:
        """Whether the estimated error is within `tolerance` · max(|λ|, `energy_scale`)."""
        return not self.reason

    @property
    def missed(self) -> bool:
        """Whether it is not, unless a number of steps was asked for in place of a tolerance."""
        return not self.converged and (self.tolerance_binds or self.interrupted)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know beside the numbers."""
        return (NO_BOUND,) if self.converged else (NO_BOUND, f"Not converged: {self.reason}.")

    @property
    def history(self) -> tuple[Step, ...]:
        """The loss and the estimated error of each step."""
        shape = self.function.hidden[-1], self.function.rank
        return tuple(
            Step(loss, abs(loss - self.reference) + self.reference_error, *shape) for loss in self.trail
        )

    def plot_convergence(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the estimated error, and the distance from the last loss, step by step."""
        from exacttensor.eigen.plots import plot_convergence

        return plot_convergence(self, axes)

    def plot_states(self, variable: int = 0, at: Any = None, axes: "Axes | None" = None) -> "Axes":
        """Draw the network along one variable, through the point `at` or the middle of its windows."""
        from exacttensor.tensors.plots import new_axes

        variable = whole(variable, "the variable", 0, self.function.dimension - 1)
        ends = self.function.windows.ends
        points = np.tile(ends.mean(axis=1) if at is None else np.asarray(at, float), (401, 1))
        points[:, variable] = np.linspace(ends[variable, 0], ends[variable, 1], len(points))
        axes = new_axes(axes)
        axes.plot(points[:, variable], self.function(points), label=f"λ ≈ {self.quotient:.8g}")
        axes.set(xlabel=f"x[{variable}]")
        axes.legend(fontsize="small")
        return axes

    def _parts(self) -> list[Table | str]:
        function = self.function
        title = (
            f"Dimension {function.dimension}, method tnn, float64, rank {function.rank}, hidden widths "
            f"{function.hidden}, {self.panels} panels of {GAUSS_POINTS} Gauss points"
        )
        errors = [(name, decimal(error, 2, "up"), "estimated") for name, error in self.errors.items()]
        verdict = (
            f"Tolerance {self.tolerance:.2g} · max(|λ|, {self.energy_scale:.3g}): "
            f"{'met' if self.converged else 'NOT met'}, by the estimates above."
        )
        times = f"Solved in {self.seconds['solve']:.2g} s, {len(self.trail) - 1} steps."
        return [
            Table(("state", "eigenvalue (quadrature, not a proved bound)"), [(0, self.quotient)], title),
            Table(("source", "error", "status"), errors),
            "\n".join([verdict, *self.notes, times]),
        ]

    def to_json(self) -> dict[str, Any]:
        """Return the result as JSON data. Both bounds are null."""
        names = "method upper_bounds lower_bounds converged tolerance energy_scale reason missed interrupted"
        return {
            "eigenvalues": [repr(self.quotient)],
            **{name: getattr(self, name) for name in names.split()},
            "losses": [repr(self.trail[-1])],
            "error_budget": {name: {"error": error, "proved": False} for name, error in self.errors.items()},
            "rank": self.function.rank,
            "hidden": self.function.hidden,
            "panels": self.panels,
            "steps": len(self.trail) - 1,
            "notes": self.notes,
            "seconds": dict(self.seconds),
        }

    def to_record(self) -> Record:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        return plain | {"problem": self.problem.to_record(), "function": self.function.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        revived: Record = {
            "problem": Problem.from_record(record["problem"]),
            "function": NetworkFunction.from_record(record["function"]),
            "trail": tuple(record["trail"]),
        }
        result = cls(**record | revived)
        check_presentable(result)
        return result
