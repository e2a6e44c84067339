"""The result of a solve."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.adapt.budget import Contribution, ErrorBudget, error_table
from exacttensor.adapt.loop import Step
from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Scalar
from exacttensor.arithmetic.bounds import texts
from exacttensor.arithmetic.text import decimal, to_decimal
from exacttensor.certify.certificate import Certificate
from exacttensor.checks import as_list, whole
from exacttensor.eigen import infrared, observables
from exacttensor.eigen.assignments import Assignment, assign, oscillator_lengths
from exacttensor.eigen.polish import polished
from exacttensor.errors import InputError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.network import NetworkFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.density import reduced_density
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.archive import Record, Saveable, check_presentable
from exacttensor.tabulation import Printable, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Eigenfunctions: TypeAlias = TreeFunction | CPFunction | NetworkFunction

NO_BOUND = "The network's value comes from Gauss quadrature: it is an estimate, not a proved bound."

_FUNCTIONS = {kind.kind: kind for kind in (TreeFunction, CPFunction, NetworkFunction)}
_FACTS = [
    "method",
    "converged",
    "tolerance",
    "atol",
    "energy_scale",
    "reason",
    "missed",
    "interrupted",
    "metastable",
    "fit",
    "false_levels",
]


@dataclass(frozen=True, eq=False, repr=False)
class EigenResult(Printable, Saveable):
    """The lowest levels of a problem, their states, and what is known of their errors.

    `function` holds the states as its outputs, and `losses` their raw Rayleigh quotients, which are no bounds.
    `converged` says that the budget's total is within `tolerance` · max(|λ|, `energy_scale`), or within `atol`;
    if it is not, `reason` says why, and `missed` is true unless the steps ran out that were asked for in place of
    a tolerance. `error` also counts what a fixed size or rank costs. `metastable` marks the levels of one well of
    an operator that may be unbounded below, and `false_levels` are some that fixed bases hold past its barrier.
    A network has no `certificate`, and no bounds.
    """

    problem: Problem
    function: Eigenfunctions
    certificate: Certificate | None
    losses: tuple[Scalar, ...]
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
    atol: float | None = None
    fit: str = (
        ""  # how the potential was fitted, if it had to be; `problem` and the bounds are then the fit's
    )
    false_levels: tuple[float, ...] = ()

    kind: ClassVar[str] = "eigen-result"

    @property
    def digits(self) -> int | None:
        """The working precision; None is float64."""
        return getattr(_arithmetic(self.function), "digits", None)

    @property
    def eigenvalues(self) -> tuple[Scalar, ...]:
        """The Ritz values of the states, enclosed from exact matrices and rounded up; or a network's estimate."""
        return self.upper_bounds if self.certificate else self.losses

    @property
    def upper_bounds(self) -> tuple[Scalar | None, ...]:
        """A proved upper bound of each level."""
        return tuple(self.certificate.upper_bounds) if self.certificate else (None,)

    @property
    def lower_bounds(self) -> tuple[Scalar | None, ...]:
        """A proved lower bound of each level, or None; `certificate.reasons` says why one is None or rough."""
        return tuple(self.certificate.lower_bounds) if self.certificate else (None,)

    @property
    def on_bases(self) -> TreeFunction | CPFunction:
        """`function`, for callers that need its bases; a network has none."""
        if isinstance(self.function, NetworkFunction):
            raise InputError("this needs the result of a solve on a basis, not that of a network")
        return self.function

    @property
    def first(self) -> int:
        """The number of the first level, counted from 0."""
        return self.certificate.first if self.certificate else 0

    @property
    def excitation_energies(self) -> tuple[float, ...]:
        """E − E₀ for each level, with E₀ the first one returned. A difference of upper bounds is no bound."""
        values = self.eigenvalues
        return tuple(float(value - values[0]) for value in values)

    @property
    def error(self) -> float:
        """An estimate of the largest absolute error of a level, from all sources."""
        return self.budget.whole

    @property
    def allowed_error(self) -> float:
        """The absolute error that the tolerance allows."""
        return max(self.atol or 0, self.tolerance * self._unit)

    @property
    def _unit(self) -> float:
        return max(min(abs(float(value)) for value in self.eigenvalues), self.energy_scale)

    @cached_property
    def states(self) -> tuple[Eigenfunctions, ...]:
        """The orthonormal eigenfunctions, to be called on points of shape (…, d)."""
        function = self.function
        if isinstance(function, TreeFunction) and len(self.losses) > 1:
            return tuple(map(function.output, range(len(self.losses))))
        return (function,)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of basis functions of each variable, or the width of its network."""
        if isinstance(self.function, NetworkFunction):
            return self.function.hidden[-1:] * self.function.dimension
        return tuple(basis.size for basis in self.function.bases)

    @property
    def rank(self) -> int:
        """The number of products, or the largest rank of an edge of the tree."""
        if isinstance(self.function, TreeFunction):
            return max(self.function.tensor.ranks[:-1], default=1)
        return self.function.rank

    @cached_property
    def multiplicities(self) -> tuple[int, ...]:
        """For each state, an estimate of how many of the computed states share its level.

        They agree within the error, and in any case to a thousandth of a variable's share of the energy scale:
        a large error is no evidence that two levels are one.
        """
        blur = min(3 * self.error, 1e-3 * self.energy_scale / self.problem.dimension)
        blur += 3 * self.budget.rounding.error
        values, runs = self.eigenvalues, [[0]]
        for k, least in enumerate(self.lower_bounds[1:], 1):
            if float(values[k] - values[runs[-1][0]]) <= blur and (least is None or least <= values[k - 1]):
                runs[-1].append(k)
            else:
                runs.append([k])
        return tuple(len(run) for run in runs for _ in run)

    def _multiplicity_cells(self) -> list[object]:
        """Return the multiplicities, with a question mark where the error could join a level to its neighbour."""
        cells: list[object] = list(self.multiplicities)
        firsts = [0]
        while firsts[-1] < len(cells):
            firsts.append(firsts[-1] + self.multiplicities[firsts[-1]])
        for (low, middle), (_, high) in pairwise(pairwise(firsts)):
            below, least = self.eigenvalues[middle - 1], self.lower_bounds[middle]
            if float(self.eigenvalues[middle] - below) <= self.error and (least is None or least <= below):
                cells[low:high] = "?" * (high - low)
        return cells

    def _proof(self) -> str:
        """Say what the bounds prove of the error, which can be far less than the estimates claim."""
        unproved = "a lower level that the search missed is not excluded"
        if not self.certificate or any(low is None for low in self.lower_bounds):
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
        notes += [self.fit] * bool(self.fit)
        if not self.certificate:
            return (NO_BOUND, *notes)
        if self.metastable:
            notes.append(
                "These are the levels of one well, not proved lowest: the operator may be unbounded below."
            )
        if self.false_levels:
            notes.append(
                "Left out as false, since their states live past the barrier: levels near "
                f"{', '.join(f'{level:.6g}' for level in self.false_levels)}."
            )
        right = int(max(math.log10(self._unit) - math.log10(self.error), 0))
        if self.digits and right < self.digits - 3:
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

    def matrix(self, observable: Operator | str) -> np.ndarray:
        """Return the (K, K) matrix ⟨uᵢ, A uⱼ⟩ of an operator or its formula, under the problem's weight.

        The integrals are exact, so its error is that of the states; `observe` estimates it. After a small solve
        to float64's precision, the first call polishes a copy of the states by a few more sweeps.
        """
        operator = observables.read_observable(self.problem, observable)
        return observables.between_states(self.problem, operator, self._observed_states[0])

    def observe(self, observable: Operator | str) -> observables.Observable:
        """Return `matrix(observable)` with an estimate of each entry's error."""
        operator = observables.read_observable(self.problem, observable)
        matrix, spacing = self.matrix(operator), 4 * self.energy_scale / self.problem.dimension
        states, error = self._observed_states
        errors = observables.estimate_errors(
            self.problem, operator, states, matrix, self.eigenvalues, error, self.error, spacing
        )
        is_degenerate = any(float(b - a) <= 3 * self.error for a, b in pairwise(self.eigenvalues))
        return observables.Observable(str(observable), matrix, errors, self.digits, is_degenerate)

    def density(self, variables: int | Sequence[int] = 0, state: int = 0) -> TreeFunction:
        """Return |u|² of one state, integrated over all variables but those given, as a function of them.

        Its integral under the problem's weight is 1. For a discrete variable it holds the populations.
        """
        listed = [
            whole(j, "a variable", 0, self.problem.dimension - 1) for j in as_list(variables) or [variables]
        ]
        if len(set(listed)) < len(listed):
            raise InputError(f"the variables {listed} are not distinct")
        function = self._observed_states[0].output(whole(state, "the state", 0, len(self.losses) - 1))
        return reduced_density(function, listed, self.problem.weights)

    @cached_property
    def _observed_states(self) -> tuple[TreeFunction, float]:
        """The states on a tree, polished after a solve to float64's precision, and the error of their levels."""
        if isinstance(self.function, NetworkFunction):
            raise InputError("observables and densities need states on a basis, not a network")
        states = self.function if isinstance(self.function, TreeFunction) else self.function.to_tree()
        error = self.error - self.budget.rounding.error  # printing a level does not change its state
        is_free = (
            self.converged
            and self.error == self.budget.total
            and not (self.metastable or self.problem.surface)
        )
        if is_free and not self.digits and self.tolerance < 1e-12 and not self.problem.is_separable:
            return polished(self.problem, states, self.energy_scale, error)
        return states, error

    def plot_density(
        self, variables: int | Sequence[int] = 0, state: int = 0, axes: "Axes | None" = None
    ) -> "Axes":
        """Draw `density` of one or two variables, over the range where it is visible."""
        from exacttensor.eigen.plots import plot_density

        return plot_density(self.density(variables, state), as_list(variables) or [variables], axes)

    def plot_convergence(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the estimated error, and the distance from the last loss, step by step."""
        from exacttensor.eigen.plots import plot_convergence

        return plot_convergence(self.history, self.allowed_error, self.method, axes)

    def plot_states(
        self, variable: int = 0, at: ArrayLike | None = None, axes: "Axes | None" = None
    ) -> "Axes":
        """Draw every eigenfunction along one variable, through the point `at`."""
        from exacttensor.eigen.plots import plot_states

        return plot_states(self.function, list(map(float, self.eigenvalues)), variable, at, axes)

    @cached_property
    def assignments(self) -> tuple[Assignment, ...]:
        """For each state of a problem in normal coordinates, its overlaps with products of harmonic oscillators."""
        return assign(self.problem, self._on_tree)

    def intensities(self, dipole: str | Sequence[str] | None = None) -> np.ndarray:
        """Return the intensity of each transition from the ground state, in km/mol for cm⁻¹ and debye.

        `dipole` is one to three formulas; by default the problem's.
        """
        if dipole is None:
            return self._own_intensities.copy()
        return infrared.intensities(self._on_tree, self._gaps, self.problem.replace(dipole=dipole).dipole)

    def plot_spectrum(
        self,
        dipole: str | Sequence[str] | None = None,
        width: float | None = None,
        axes: "Axes | None" = None,
    ) -> "Axes":
        """Draw the `intensities` as lines and as Lorentzians of this full width, and name the strongest."""
        names = [one.name for one in self.assignments] if oscillator_lengths(self.problem) else []
        return infrared.plot_spectrum(self._gaps, self.intensities(dipole), names, width, axes)

    @cached_property
    def _own_intensities(self) -> np.ndarray:
        return infrared.intensities(self._on_tree, self._gaps, self.problem.dipole)

    @property
    def _gaps(self) -> np.ndarray:
        return np.array([float(value - self.eigenvalues[0]) for value in self.eigenvalues])

    @property
    def _on_tree(self) -> TreeFunction:
        if isinstance(self.function, NetworkFunction):
            raise InputError("a network's state has no assignment or intensity; solve by sweeps")
        return self.function if isinstance(self.function, TreeFunction) else self.function.to_tree()

    def _spectroscopy(self) -> dict[str, list[Any]]:
        """Return the assignments of a molecule's states, and the intensities if there is a dipole."""
        found: dict[str, list[Any]] = {}
        if (
            self.certificate
            and (self.metastable or self.problem.metastable)
            and oscillator_lengths(self.problem)
        ):
            found["assignments"] = list(map(str, self.assignments))
        if self.certificate and self.problem.dipole:
            found["intensities"] = self._own_intensities.tolist()
        return found

    def _verdict(self) -> str:
        """Say whether the whole estimated error meets the tolerance."""
        tolerance = f"{self.tolerance:.2g} · max(|λ|, {self.energy_scale:.3g})"
        if self.atol and self.atol >= self.allowed_error:
            tolerance = f"{self.atol:.2g}"
        is_met = self.converged and (self.error <= self.allowed_error or self.error == self.budget.total)
        error = f"{to_decimal(self.error, 2, 'up'):.1e}"
        word = "met" if is_met else "NOT met"
        verdict = f"Tolerance {tolerance}: {word}, with an estimated error of {error} in all."
        fixed = [name for name, part in self.budget.parts().items() if part.error and not part.counted]
        if self.converged and not is_met:
            verdict += f" The search has converged; the rest is due to the fixed {' and '.join(fixed)}."
        return verdict

    def _sources(self) -> dict[str, Contribution]:
        if self.certificate:
            return self.budget.parts()
        return {"network": self.budget.iteration, "quadrature": self.budget.rounding}

    def _columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"state": range(self.first, self.first + len(self.losses))}
        if not self.certificate:
            return columns | {"eigenvalue (quadrature, not a proved bound)": self.eigenvalues}
        columns[f"eigenvalue (proved upper bound{' of the fit' * bool(self.fit)})"] = self.eigenvalues
        if not self.metastable or any(bound is not None for bound in self.lower_bounds):
            columns["proved lower bound"] = self.lower_bounds
        if len(self.losses) > 1:
            places = max(1 - math.floor(math.log10(self.error)), 0)
            places = places if self.digits else min(places, 15)
            levels = RATIONALS.array(self.eigenvalues)
            units = [round((level - levels[0]) * 10**places) for level in levels]
            columns[f"E − E{_subscript(self.first)} (estimate)"] = [
                f"{Decimal(f'{n}e-{places}'):f}" for n in units
            ]
            columns["multiplicity (estimate)"] = self._multiplicity_cells()
        spectroscopy = self._spectroscopy()
        if "intensities" in spectroscopy:
            columns["intensity (estimate)"] = [f"{value:.4g}" for value in spectroscopy["intensities"]]
        return columns | (
            {"assignment": spectroscopy["assignments"]} if "assignments" in spectroscopy else {}
        )

    def _parts(self) -> list[Table | str]:
        smallest, largest = min(self.sizes), max(self.sizes)
        sizes = f"size {largest}" if smallest == largest else f"sizes {smallest} to {largest}"
        title = (
            f"Dimension {self.problem.dimension}, method {self.method}, {_arithmetic(self.function)}, "
            f"{sizes}, rank {self.rank}"
        )
        columns = self._columns()
        levels = Table(list(columns), list(zip(*columns.values(), strict=True)), title)
        times = f"Solved in {self.seconds['solve']:.2g} s, certified in {self.seconds['certify']:.2g} s."
        paragraph = "\n".join([self._verdict(), self._proof(), *self.notes, times])
        return [levels, error_table(self._sources()), paragraph]

    def _facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FACTS}

    def to_json(self) -> dict[str, Any]:
        """Return the result as JSON data, with every eigenvalue and bound as text that is rounded outward."""
        proof, losses = self.certificate, [decimal(loss, self.digits) for loss in self.losses]
        return {
            "eigenvalues": texts(self.eigenvalues) if proof else losses,
            "first": self.first,
            "upper_bounds": texts(self.upper_bounds),
            "lower_bounds": texts(self.lower_bounds),
            "lower_bound_reasons": [reason or None for reason in proof.reasons] if proof else [NO_BOUND],
            "residuals": texts(proof.residuals) if proof else [None],
            "excitation_energies": list(self.excitation_energies),
            "losses": losses,
            "multiplicities": list(self.multiplicities),
            **self._spectroscopy(),
            **self._facts(),
            "error": self.error,
            "error_budget": {name: part._asdict() for name, part in self._sources().items()},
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
        arithmetic = _arithmetic(self.function)
        return {
            "problem": self.problem.to_record(),
            "function": {"kind": self.function.kind, "record": self.function.to_record()},
            "certificate": self.certificate and self.certificate.to_record(),
            "losses": arithmetic.pack(arithmetic.array(self.losses)),
            "budget": self.budget.to_json(),
            "history": np.array(self.history, float).reshape(-1, len(Step._fields)),
            "seconds": dict(self.seconds),
            "facts": self._facts(),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        function = _FUNCTIONS[record["function"]["kind"]].from_record(record["function"]["record"])
        arithmetic = _arithmetic(function)
        steps = record["history"].tolist()
        result = cls(
            problem=Problem.from_record(record["problem"]),
            function=function,
            certificate=None
            if isinstance(function, NetworkFunction)
            else Certificate.from_record(record["certificate"]),
            losses=tuple(arithmetic.export(arithmetic.unpack(record["losses"])).tolist()),
            budget=ErrorBudget.from_json(record["budget"]),
            history=tuple(Step(loss, error, int(size), int(rank)) for loss, error, size, rank in steps),
            seconds={name: float(value) for name, value in record["seconds"].items()},
            **record["facts"] | {"false_levels": tuple(map(float, record["facts"].get("false_levels", ())))},
        )
        check_presentable(result)
        return result


def _arithmetic(function: Eigenfunctions) -> Arithmetic:
    return FLOAT64 if isinstance(function, NetworkFunction) else function.arithmetic


def _subscript(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
