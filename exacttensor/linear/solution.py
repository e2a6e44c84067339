"""The solution of a linear equation, with its proof."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import TYPE_CHECKING, Any, ClassVar, Self

from flint import arb
from numpy.typing import ArrayLike

from exacttensor.adapt.budget import ErrorBudget
from exacttensor.adapt.loop import Step
from exacttensor.arithmetic import Balls, Scalar, floating
from exacttensor.arithmetic.bounds import DigitsBound, lower_bound, texts, upper_bound
from exacttensor.arithmetic.precision import isolated
from exacttensor.arithmetic.text import decimal
from exacttensor.certify.check.linear.enclosure import Equation
from exacttensor.certify.linear_certificate import LinearCertificate, Trial, working_balls
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.linear.mesh import GradedMesh
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tabulation import Printable, Table
from exacttensor.tensors import arguments
from exacttensor.tensors.cp import CPTensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from exacttensor.certify.search.linear import Positivity

_EXACT = Balls(20)  # packing is bit for bit at any precision


@dataclass(frozen=True, eq=False, repr=False)
class LinearSolution(Printable, Saveable):
    """The result of `solve_linear`. Its estimated errors are those of ⟨f, u⟩, relative to that value.

    That is also the square of the relative error in the energy norm. `reason` says why the solve is not
    `converged`. `fit_error` is the estimated L² error of the fit, if the source had to be fitted.

    The proof is made when `bounds` or `energy_error` is first read, or when the solution is printed or saved.
    """

    kind: ClassVar[str] = "linear-solution"
    equation: Equation
    trials: tuple[Trial, ...]
    estimate: arb
    budget: ErrorBudget
    history: tuple[Step, ...]
    tolerance: float
    digits: int | None
    reason: str
    fit_error: float | None
    known: "LinearCertificate | Positivity" = field(compare=False)

    @property
    def problem(self) -> Problem:
        return self.equation.problem

    @property
    def converged(self) -> bool:
        """Whether the estimated error is within the tolerance."""
        return not self.reason

    @property
    def error(self) -> float:
        """The whole estimated relative error of `value`."""
        return self.budget.whole

    @cached_property
    def value(self) -> Scalar:
        """⟨f, u⟩: a float, or a number of `digits` digits."""
        arithmetic = floating(self._shown_digits)
        return arithmetic.export(arithmetic.working.scalar(self.estimate))

    @property
    def _shown_digits(self) -> int | None:
        """float64 gives way to 17 digits where the value is out of its range."""
        size = abs(self.estimate.mid())
        return self.digits or (None if size == 0 or 1e-290 < size < 1e290 else 17)

    @cached_property
    def function(self) -> TreeFunction | CPFunction:
        """The solution u, with its boundary values."""
        arithmetic, parts = floating(self.digits), [trial for trial in self.trials if trial is not None]
        summands: list[Any] = [part if len(self.trials) == 1 else part / len(self.trials) for part in parts]
        if (lifting := self.equation.lifting_function(working_balls(self.tolerance))) is not None:
            summands = [summand.to_tree(lifting.tree) for summand in summands] + [lifting.astype(arithmetic)]
        if summands:
            return reduce(add, summands)
        bases = [
            GradedMesh.first(*place).basis
            for place in zip(self.problem.domains, self.problem.ends, strict=True)
        ]
        return CPFunction(CPTensor([arithmetic.zeros((basis.size, 1)) for basis in bases], arithmetic), bases)

    @cached_property
    @isolated
    def certificate(self) -> LinearCertificate:
        """The enclosure with its witness, which `verify` replays."""
        if isinstance(self.known, LinearCertificate):
            return self.known
        from exacttensor.certify.search.linear import prove  # so that `verify` loads no search

        goal = min(max(self.budget.whole - self.budget.fit.error, self.tolerance / 20), 0.01)
        return prove(self.equation, self.trials, self.known, goal)

    @property
    def bounds(self) -> tuple[float | DigitsBound, float | DigitsBound]:
        """Proved (lower, upper) of ⟨f, u⟩, rounded outward. One that is not proved is infinite."""
        lower, upper, _ = self.certificate.enclosure
        return (
            lower_bound(lower, self._shown_digits) if lower.is_finite() else -math.inf,
            upper_bound(upper, self._shown_digits) if upper.is_finite() else math.inf,
        )

    @property
    def energy_error(self) -> float | DigitsBound:
        """A proved bound of ⟨e, He⟩^½ for the error e of `function`; infinite if there is none.

        With boundary values g, it leaves out the rounding of g and of its sum with the computed parts.
        """
        error = self.certificate.enclosure.error
        return upper_bound(error, self._shown_digits) if error.is_finite() else math.inf

    @property
    def width(self) -> float:
        """The distance between the bounds, relative to the larger in size."""
        lower, upper, _ = self.certificate.enclosure
        if not (lower.is_finite() and upper.is_finite()):
            return math.inf
        with working_balls(self.tolerance).context():
            return float((upper - lower) / max(abs(lower), abs(upper))) if upper > lower else 0.0

    def plot(
        self, variables: int | Iterable[int] | None = None, at: ArrayLike | None = None, **options: Any
    ) -> "Axes":
        """Draw u along one or two variables, by default the first two, through the point `at` or the middle."""
        from exacttensor.functions.plots import plot_slice

        shown = range(min(self.problem.dimension, 2)) if variables is None else variables
        axes = plot_slice(self.function, arguments.variables(shown, self.problem.dimension), at, **options)
        for one in axes.figure.axes:  # the source is f here
            one.set_ylabel(re.sub(r"^\$f\b", "$u", one.get_ylabel()))
        return axes

    def _parts(self) -> list[Table | str]:
        (lower, upper), error = self.bounds, self.energy_error
        fitted = "" if self.fit_error is None else ", for the fitted source"
        rows = [
            ("⟨f, u⟩", decimal(min(max(self.value, lower), upper), self.digits or 14), "estimated"),
            *(
                (name, str(bound), f"proved{fitted}")
                for name, bound in (("at least", lower), ("at most", upper))
            ),
            ("error in the energy norm", f"{error:.1e}", f"proved{fitted}"),
        ]
        size, rank = self.history[-1][2:] if self.history else (1, 1)
        verdict = "met" if self.converged else f"NOT met, as {self.reason}"
        cause = self.certificate.cause
        return [
            Table(("quantity", "value", "status"), rows),
            f"The enclosure is not sharp: {cause}." if cause else "",
            self.budget.table(),
            f"Tolerance {self.tolerance:g}: {verdict}. Relative error about {self.error:.1e}, with up to {size} "
            f"functions a variable and rank {rank}.",
        ]

    def to_json(self) -> dict[str, Any]:
        """Return JSON data, with every bound as text that is rounded outward, or None."""
        lower, upper, error = texts(
            None if abs(one) == math.inf else one for one in (*self.bounds, self.energy_error)
        )
        return {
            "problem": self.problem.to_record(),
            "value": decimal(self.value, self.digits or 17),
            "lower_bound": lower,
            "upper_bound": upper,
            "energy_error": error,
            "bound_reason": self.certificate.cause or None,
            "converged": self.converged,
            "reason": self.reason or None,
            "tolerance": self.tolerance,
            "digits": self.digits,
            "budget": self.budget.to_json(),
            "fit_error": self.fit_error,
            "history": [step._asdict() for step in self.history if math.isfinite(step.loss)],
        }

    def to_record(self) -> Record:
        equation = self.equation
        parts = {name: getattr(equation, name) for name in ("problem", "formula", "function", "lifting")}
        return (
            {name: None if part is None else part.to_record() for name, part in parts.items()}
            | {
                "balance": equation.balance,
                "trials": [trial and {trial.kind: trial.to_record()} for trial in self.trials],
                "estimate": _EXACT.pack(_EXACT.array([self.estimate])),
                "budget": self.budget.to_json(),
                "history": [[float(number).hex() for number in step] for step in self.history],
                "certificate": self.certificate.to_record(),
            }
            | {name: getattr(self, name) for name in ("tolerance", "digits", "reason", "fit_error")}
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        function, lifting = record["function"], record["lifting"]
        equation = Equation(
            Problem.from_record(record["problem"]),
            Operator.from_record(record["formula"]),
            function and TreeFunction.from_record(function),
            lifting and Operator.from_record(lifting),
            int(record["balance"]),
        )
        formats: dict[str, Any] = {one.kind: one for one in (TreeFunction, CPFunction)}
        trials = [trial and formats[min(trial)].from_record(trial[min(trial)]) for trial in record["trials"]]
        steps = (list(map(float.fromhex, step)) for step in record["history"])
        return cls(
            equation,
            tuple(trials),
            _EXACT.unpack(record["estimate"])[0],
            ErrorBudget.from_json(record["budget"]),
            tuple(Step(value, error, int(size), int(rank)) for value, error, size, rank in steps),
            known=LinearCertificate.from_record(record["certificate"]),
            **{name: record[name] for name in ("tolerance", "digits", "reason", "fit_error")},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_record, (self.to_record(),)


@dataclass(frozen=True, eq=False, repr=False)
class SolutionAtPoints(Printable):
    """A solution with its values at some points, which are estimates."""

    solution: LinearSolution
    points: Sequence[Sequence[object]]

    @cached_property
    def _rows(self) -> list[tuple[str, str]]:
        function, digits = self.solution.function, self.solution.digits or 16
        values = function(function.arithmetic.array(self.points))
        labels = (", ".join(map(str, point[:1] if len(set(point)) == 1 else point)) for point in self.points)
        return [(label, decimal(value, digits)) for label, value in zip(labels, values, strict=True)]

    def _parts(self) -> list[Table | str]:
        return [*self.solution._parts(), Table(("point", "u, estimated"), self._rows)]

    def to_json(self) -> dict[str, Any]:
        return self.solution.to_json() | {"points": [{"at": at, "value": value} for at, value in self._rows]}
