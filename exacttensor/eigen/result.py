"""The result of a solve."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.adapt.budget import ErrorBudget
from exacttensor.adapt.loop import Step
from exacttensor.certify.certificate import Certificate
from exacttensor.checks import as_list, whole
from exacttensor.eigen import infrared, observables
from exacttensor.eigen.assignments import Assignment, assign, oscillator_lengths
from exacttensor.eigen.report import EigenReport, arithmetic_of
from exacttensor.errors import InputError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.network import NetworkFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.density import reduced_density
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.archive import Record, Saveable, check_presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FUNCTIONS = {kind.kind: kind for kind in (TreeFunction, CPFunction, NetworkFunction)}


@dataclass(frozen=True, eq=False, repr=False)
class EigenResult(EigenReport, Saveable):
    """The lowest levels of a problem, their states, and what is known of their errors.

    `function` holds the states as its outputs, and `losses` their raw Rayleigh quotients, which are no bounds.
    `converged` says that the budget's total is within `tolerance` · max(|λ|, `energy_scale`), or within `atol`;
    if it is not, `reason` says why, and `missed` is true unless the steps ran out that were asked for in place of
    a tolerance. `error` also counts what a fixed size or rank costs. `metastable` marks the levels of one well of
    an operator that may be unbounded below, and `false_levels` are some that fixed bases hold past its barrier.
    If the potential had to be fitted, `fit` says how, and `problem` and the bounds are the fit's.
    A network has no `certificate`, and no bounds.
    """

    kind: ClassVar[str] = "eigen-result"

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
        states = self._on_tree
        error = self.error - self.budget.rounding.error  # printing a level does not change its state
        is_free = (
            self.converged
            and self.error == self.budget.total
            and not (self.metastable or self.problem.surface)
        )
        if is_free and not self.digits and self.tolerance < 1e-12 and not self.problem.is_separable:
            from exacttensor.eigen.polish import polished  # loading a result imports no solver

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
        return np.array(self.excitation_energies)

    @property
    def _on_tree(self) -> TreeFunction:
        if isinstance(self.function, NetworkFunction):
            raise InputError(
                "observables, densities, assignments and intensities need a basis, not a network"
            )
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

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_record, (self.to_record(),)

    def to_record(self) -> Record:
        arithmetic = arithmetic_of(self.function)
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
        arithmetic = arithmetic_of(function)
        steps, is_on_bases = record["history"].tolist(), not isinstance(function, NetworkFunction)
        result = cls(
            problem=Problem.from_record(record["problem"]),
            function=function,
            certificate=Certificate.from_record(record["certificate"]) if is_on_bases else None,
            losses=tuple(arithmetic.export(arithmetic.unpack(record["losses"])).tolist()),
            budget=ErrorBudget.from_json(record["budget"]),
            history=tuple(Step(loss, error, int(size), int(rank)) for loss, error, size, rank in steps),
            seconds={name: float(value) for name, value in record["seconds"].items()},
            **record["facts"] | {"false_levels": tuple(map(float, record["facts"].get("false_levels", ())))},
        )
        check_presentable(result)
        return result
