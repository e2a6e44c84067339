"""The result of `evolve`: what was measured along the way."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.adapt.budget import Contribution, error_table
from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.arithmetic.precision import isolated
from exacttensor.arithmetic.text import decimal
from exacttensor.errors import InputError, LimitError, ToleranceWarning
from exacttensor.evolution.position import Errors, EvolutionSettings, Position, Reading, least_tolerance
from exacttensor.evolution.run import INTERRUPTED, Run
from exacttensor.evolution.spectrum import Spectrum, spectrum
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem.problem import Problem
from exacttensor.storage.archive import Record, Saveable, check_presentable
from exacttensor.tabulation import Printable, Table, csv_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_TIMES = 12
_ADVICE = {
    "basis": "no basis resolves the state; a start must be smooth and meet the boundary conditions",
    "rank": "the rank is too small",
    "step": "the steps lost too much",
    "rounding": "rounding is too coarse; give `digits`",
}


@dataclass(frozen=True, eq=False, repr=False)
class Motion(Printable, Saveable):
    """A state's motion. The arrays have a row for each of `times`, those of the wanted times that were reached.

    `converged` says that all were, and that the estimated L² `error` is within the tolerance; else see `reason`.
    """

    kind: ClassVar[str] = "motion"

    problem: Problem
    start: TreeFunction
    settings: EvolutionSettings
    wanted: tuple[Fraction, ...]
    readings: tuple[Reading, ...]
    position: Position
    stop: str = ""

    @property
    def arithmetic(self) -> Floating:
        return self.start.arithmetic  # type: ignore[return-value]

    @cached_property
    def _values(self) -> Array:
        rows = [reading.values for reading in self.readings]
        return np.stack(rows) if rows else self.arithmetic.zeros((0, 4 + len(self.settings.names)))

    def _real(self, values: Array) -> Array:
        return self.arithmetic.real.export(self.arithmetic.real_part(values))

    @property
    def times(self) -> Array:
        return self.arithmetic.real.export(self.arithmetic.real.array(self.wanted[: len(self.readings)]))

    @property
    def autocorrelation(self) -> Array:
        """⟨u(0), u(t)⟩: complex, but in imaginary time real."""
        with self.arithmetic.context():
            values = self._values[:, 0] * self._exp(self._values[:, 1] + self._values[:, 2])
        return self._real(values) if self.settings.imaginary else self.arithmetic.export(values)

    @property
    def norms(self) -> Array:
        """‖u‖. In float64 it can reach 0 or infinity in imaginary time, which `log_norms` does not."""
        return self._real(self._exp(self._values[:, 2]))

    @property
    def log_norms(self) -> Array:
        return self._real(self._values[:, 2])

    @np.errstate(over="ignore")
    def _exp(self, logarithms: Array) -> Array:
        return self.arithmetic.real.exp(self.arithmetic.real_part(logarithms))

    @property
    def energies(self) -> Array:
        """⟨u, Hu⟩ / ⟨u, u⟩."""
        return self._real(self._values[:, 3])

    @cached_property
    def _is_real(self) -> bool:
        return all(observable.is_symmetric for observable in self.settings.observables)

    @property
    def expectations(self) -> Array:
        """⟨u, Au⟩ / ⟨u, u⟩, of shape (times, observables): real, if every observable is symmetric."""
        values = self._values[:, 4:]
        return self._real(values) if self._is_real else self.arithmetic.export(values)

    @property
    def errors(self) -> Array:
        """The estimated L² error of the state at each time, relative to its norm."""
        return np.array([reading.error for reading in self.readings])

    @property
    def ranks(self) -> Array:
        return np.array([reading.rank for reading in self.readings], int)

    @property
    def states(self) -> tuple[TreeFunction, ...]:
        """The state at each time."""
        if not self.settings.states:
            raise InputError("only the last `state` was kept; pass states=True to keep all")
        return tuple(reading.state for reading in self.readings if reading.state)

    @property
    def time(self) -> Scalar:
        """The time of `state`: the last that was wanted, unless the run has stopped short."""
        time = self.position.time if self.stop else self.wanted[-1]
        return self.arithmetic.real.export(self.arithmetic.real.scalar(time))

    @cached_property
    @isolated
    def state(self) -> TreeFunction:
        """The state at `time`. A run that has needed to go only halfway takes the other half now."""
        if self.stop or self.position.time == self.wanted[-1]:
            return self.position.function()
        tolerance = min(max(self.error, least_tolerance(self.arithmetic)), self.tolerance)
        settings = replace(self.settings, tolerance=tolerance, halfway=False)
        run = Run(self.problem, self.start, settings, self.wanted[-1:], self.position)
        if stop := run.finish(progress=True):
            if stop == INTERRUPTED:
                raise KeyboardInterrupt
            raise LimitError(f"the last state is out of reach: {stop}")
        if (error := sum(run.position.errors)) > max(self.tolerance, self.error):
            warnings.warn(f"the error of the last state is about {error:.2g}", ToleranceWarning, stacklevel=4)
        return run.position.function()

    @property
    def steps(self) -> int:
        return self.position.steps

    @property
    def tolerance(self) -> float:
        return self.settings.tolerance

    @property
    def budget(self) -> Errors:
        """The estimated error at the last time reached, by source."""
        return Errors(*(self.settings.factor * error for error in self.position.errors))

    @property
    def error(self) -> float:
        return sum(self.budget)

    @property
    def converged(self) -> bool:
        return not self.reason

    @property
    def reason(self) -> str:
        """Why the run has not converged, or an empty text."""
        if self.stop:
            return f"at t = {float(self.settings.factor * self.position.time):.6g}, {self.stop}"
        source = max(Errors._fields, key=self.budget._asdict().__getitem__)
        return (
            "" if self.error <= self.tolerance else f"the error is about {self.error:.2g}: {_ADVICE[source]}"
        )

    def spectrum(self, energies: ArrayLike | None = None, damping: float | None = None) -> Spectrum:
        """Return the start's distribution of energy, from the autocorrelation at even times from 0.

        Each level becomes a peak whose area is its weight in the start, and whose width at half height is about
        5 over the last time. `damping` multiplies the autocorrelation by exp(−t / damping) first.
        """
        if self.settings.imaginary:
            raise InputError("a spectrum needs real time")
        floats = self.arithmetic.to_float(self._values)
        return spectrum(
            np.array(self.times, float), floats[:, 0], floats[:1, 3].real.sum(), energies, damping
        )

    def _series(self) -> dict[str, Array]:
        """Return each measured quantity by name; a complex one as its two parts."""
        columns = {"autocorrelation": self.autocorrelation, "norm": self.norms}
        if np.abs(self.arithmetic.to_float(self._values[:, 1:3])).max(initial=0) > 300:
            columns = {"log norm": self.log_norms}
        columns |= {"energy": self.energies} | dict(
            zip(self.settings.names, self.expectations.T, strict=True)
        )
        both = [
            *(() if self._is_real else self.settings.names),
            *["autocorrelation"] * (not self.settings.imaginary),
        ]
        series = {}
        for name, values in columns.items():
            if name in both:
                series[f"Re {name}"] = np.array([value.real for value in values])
                series[f"Im {name}"] = np.array([value.imag for value in values])
            else:
                series[name] = values
        return series

    def _rows(self, digits: int | None = None) -> list[dict[str, object]]:
        digits = digits or self.arithmetic.significant_digits
        columns = {name: [decimal(v, digits) for v in values] for name, values in self._series().items()}
        return [
            {"time": f"{float(time):.12g}"}
            | {name: values[row] for name, values in columns.items()}
            | {"error": f"{reading.error:.1e}", "rank": reading.rank}
            for row, (time, reading) in enumerate(zip(self.wanted, self.readings, strict=False))
        ]

    def _parts(self) -> Sequence[Table | str]:
        rows = self._rows(max(3, round(1 - np.log10(self.tolerance))))
        shown = rows[:: -(-len(rows) // SHOWN_TIMES) or 1]
        shown += rows[-1:] if rows and shown[-1] is not rows[-1] else []
        equation = "∂u/∂t = −Hu" if self.settings.imaginary else "i ∂u/∂t = Hu"
        title = equation + (f", at {len(shown)} of {len(rows)} times" if len(shown) < len(rows) else "")
        parts = {name: Contribution(error, False) for name, error in self.budget._asdict().items()}
        sizes = self.position.state.tensor.shape
        verdict = "met" if self.converged else f"not met; {self.reason}"
        return [
            Table(list(rows[0]), [list(row.values()) for row in shown], title) if rows else "",
            error_table(parts),
            f"Tolerance {self.tolerance:.2g}: {verdict}. {self.steps:,} steps, sizes up to {max(sizes)}.",
        ]

    def to_csv(self) -> str:
        """Return a row for every time, with all digits."""
        return csv_rows(self._rows())

    def to_json(self) -> dict[str, Any]:
        """Return the measurements as JSON data, with N-digit numbers as text."""
        number: Any = decimal if self.arithmetic.digits else float
        digits = (self.arithmetic.digits,) if self.arithmetic.digits else ()
        return {
            "imaginary": self.settings.imaginary,
            "times": [number(time, *digits) for time in self.times],
            "values": {name: [number(v, *digits) for v in values] for name, values in self._series().items()},
            "errors": self.errors.tolist(),
            "ranks": self.ranks.tolist(),
            "sizes": list(self.position.state.tensor.shape),
            "steps": self.steps,
            "budget": self.budget._asdict(),
            "tolerance": self.tolerance,
            "converged": self.converged,
            "reason": self.reason,
        }

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the expectations over time; without observables, the autocorrelation or the decaying norm."""
        from exacttensor.evolution.plots import plot_series

        series = self._series()
        own = [name for name in series if name.removeprefix("Re ").removeprefix("Im ") in self.settings.names]
        names = own or [
            name for name in series if name.endswith("norm" if self.settings.imaginary else "autocorrelation")
        ]
        return plot_series(self.times, {name: series[name] for name in names}, axes)

    def plot_errors(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the estimated error and the largest rank over time."""
        from exacttensor.evolution.plots import plot_errors

        return plot_errors(self.times, self.errors, self.ranks, self.tolerance, axes)

    def plot_spectrum(
        self, energies: ArrayLike | None = None, damping: float | None = None, axes: "Axes | None" = None
    ) -> "Axes":
        """Draw the `spectrum`."""
        from exacttensor.evolution.plots import plot_spectrum

        return plot_spectrum(self.spectrum(energies, damping), axes)

    def to_record(self) -> Record:
        settings, position, real = self.settings, self.position, self.arithmetic.real
        return {
            "problem": self.problem.to_record(),
            "start": self.start.to_record(),
            "settings": vars(settings) | {"observables": [one.to_record() for one in settings.observables]},
            "wanted": list(map(_hexadecimal, self.wanted)),
            "values": self.arithmetic.pack(self._values),
            "readings": [[one.error, one.rank, one.state and one.state.to_record()] for one in self.readings],
            "position": vars(position)
            | {
                "time": _hexadecimal(position.time),
                "state": position.state.to_record(),
                "growth": real.pack(real.array([position.growth])),
            },
            "stop": self.stop,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        start, settings, position = (
            TreeFunction.from_record(record["start"]),
            record["settings"],
            record["position"],
        )
        observables = tuple(map(Operator.from_record, settings["observables"]))
        rows = zip(start.arithmetic.unpack(record["values"]), record["readings"], strict=True)
        motion = cls(
            Problem.from_record(record["problem"]),
            start,
            EvolutionSettings(**settings | {"observables": observables, "names": tuple(settings["names"])}),
            tuple(map(_fraction, record["wanted"])),
            tuple(
                Reading(row, error, rank, state and TreeFunction.from_record(state))
                for row, (error, rank, state) in rows
            ),
            Position(
                _fraction(position["time"]),
                TreeFunction.from_record(position["state"]),
                start.arithmetic.real.unpack(position["growth"])[0],
                Errors(*position["errors"]),
                position["step"],
                position["steps"],
                tuple(map(tuple, position["extents"])),
                tuple(position["tails"]),
            ),
            record["stop"],
        )
        check_presentable(motion)
        return motion


def _hexadecimal(time: Fraction) -> list[str]:
    return [f"{time.numerator:x}", f"{time.denominator:x}"]


def _fraction(parts: Sequence[str]) -> Fraction:
    return Fraction(int(parts[0], 16), int(parts[1], 16))
