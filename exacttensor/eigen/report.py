"""What a solve has found, and how that is put into words, tables and JSON."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

from exacttensor.adapt.budget import Contribution, ErrorBudget, error_table
from exacttensor.adapt.loop import Step
from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Scalar
from exacttensor.arithmetic.bounds import texts
from exacttensor.arithmetic.text import decimal, to_decimal
from exacttensor.certify.certificate import Certificate
from exacttensor.errors import InputError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.network import NetworkFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.tabulation import Printable, Table

Eigenfunctions: TypeAlias = TreeFunction | CPFunction | NetworkFunction

NO_BOUND = "The network's value comes from Gauss quadrature: it is an estimate, not a proved bound."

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
class EigenReport(Printable):
    """The fields of an `EigenResult`, with all that follows from them without an integral."""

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
    fit: str = ""
    false_levels: tuple[float, ...] = ()

    @property
    def digits(self) -> int | None:
        """The working precision; None is float64."""
        return getattr(arithmetic_of(self.function), "digits", None)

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
        width += " before they are rounded for print" * bool(self.digits)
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

    @abstractmethod
    def _spectroscopy(self) -> dict[str, list[Any]]:
        """Return further columns for a molecule's states."""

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
            f"Dimension {self.problem.dimension}, method {self.method}, {arithmetic_of(self.function)}, "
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


def arithmetic_of(function: Eigenfunctions) -> Arithmetic:
    return FLOAT64 if isinstance(function, NetworkFunction) else function.arithmetic


def _subscript(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
