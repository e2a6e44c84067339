"""One input of a fitted regression: its basis functions at any value, and their moments under a law."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.indicator import Indicator
from exacttensor.errors import InputError, MismatchError
from exacttensor.functions.laws import Law, quadrature
from exacttensor.functions.statistics import Moments, basis_moments
from exacttensor.storage.archive import Record

InputLaw: TypeAlias = Law | Mapping[str, float] | Mapping[float, float]
"""The text "uniform" or "data", a named law, or {level: probability}."""
Laws: TypeAlias = (
    InputLaw | Sequence[InputLaw | None] | Mapping[str, InputLaw] | Mapping[int, InputLaw] | None
)
"""One law for all inputs, a list, or {name or position: law}."""

_GROUPS = 256
_NARROW = 0.1
"""A narrower law, in lengths of the domain, is judged as if it had this deviation, so it may sit on an end."""


def continued(
    function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, inputs: Sequence["Input"]
) -> np.ndarray:
    """Return a function at any rows X, continued past the inputs' ends as f(end + t) = 2 f(end) − f(end − t).

    That has the right value and slope, and unlike the polynomial it stays within three times the largest
    value inside. Once t is a whole interval, the secant across it goes on. t stops at an input's `reach`.
    A periodic input repeats instead.
    """
    ends = np.array([one.ends for one in inputs]).T
    ordered = [not isinstance(one.basis, Indicator) for one in inputs]
    if any(periodic := [one.periodic for one in inputs]):
        X = np.where(periodic, ends[0] + (X - ends[0]) % np.where(periodic, ends[1] - ends[0], 1), X)
    nearest = np.where(ordered, X.clip(*ends), X)
    beyond = np.where(ordered, X.clip(*np.transpose([one.limits for one in inputs])) - nearest, 0)
    result, outside = function(nearest), beyond.any(axis=1)
    if outside.any():
        beyond = beyond[outside]
        lengths = np.abs(beyond / np.where(ordered, ends[1] - ends[0], 1)).max(axis=1, initial=1)
        mirrored = function(nearest[outside] - beyond / lengths[:, None])
        result[outside] += ((result[outside] - mirrored).T * lengths).T
    return result


def marginal_of(values: np.ndarray) -> np.ndarray:
    """Return a row of points and one of shares: the distinct values, or the means of up to 256 groups.

    The groups shrink towards the tails, where a polynomial changes fastest.
    """
    points, counts = np.unique(values, return_counts=True)
    shares = counts / len(values)
    if len(points) <= _GROUPS:
        return np.array([points, shares])
    starts = np.unique((len(points) * np.sin(np.arange(_GROUPS) * np.pi / 2 / _GROUPS) ** 2).astype(int))
    totals = np.add.reduceat(shares, starts)
    return np.array([np.add.reduceat(points * shares, starts) / totals, totals])


@dataclass(frozen=True)
class Input:
    """A basis, and what goes on where it ends."""

    name: str
    basis: Basis
    marginal: np.ndarray
    """The training column, as from `marginal_of`."""
    reach: np.ndarray
    """How far a trend goes on below and above the domain, as shares of its length."""
    nominal: bool
    """Whether the values only name categories, so that one between two levels is like neither."""
    labels: list[str] | None
    """For a column of text, the label of each code."""

    @property
    def ends(self) -> np.ndarray:
        return np.array([float(self.basis.domain.start), float(self.basis.domain.end)])

    @property
    def levels(self) -> list[str | float] | None:
        """The labels or codes of a category, over which the law "uniform" is; None for an interval."""
        if not isinstance(self.basis, Indicator):
            return None
        return [self.labels[int(x)] if self.labels else x for x in self.marginal[0].tolist()]

    @property
    def periodic(self) -> bool:
        return self.basis.name == "fourier"

    @property
    def limits(self) -> np.ndarray:
        """The values at which a trend levels off."""
        with np.errstate(over="ignore"):
            return self.ends + self.reach * [-1, 1] * np.diff(self.ends)

    def unseen(self, x: np.ndarray) -> np.ndarray:
        """Flag the values that name no known category."""
        return ~np.isin(x, self.marginal[0]) if self.nominal else np.zeros(len(x), bool)

    def values(self, x: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return inside the domain the functions whose coefficients are the columns of a matrix.

        An unseen category is the average of the training rows. Codes that may be quantities are joined by lines.
        """
        if isinstance(self.basis, Indicator):
            levels, shares = self.marginal
            result = np.column_stack([np.interp(x, levels, column) for column in coefficients.T])
            result[self.unseen(x)] = shares @ coefficients
            return result
        return (coefficients.T @ self.basis.evaluate(x).T).T

    def moments(self, law: InputLaw) -> tuple[Moments, float]:
        """Return the basis functions' moments, and the share of the law's variance that lies past the domain."""
        if isinstance(law, str) and law == "uniform":
            return basis_moments(self.basis, sympy.S.One, FLOAT64), 0.0
        points, shares = self._rule(law)
        shares = shares / shares.sum()
        values = continued(lambda x: self.values(x[:, 0], np.eye(self.basis.size)), points[:, None], [self])
        moments = Moments.of_values(values, shares)
        if self.periodic or (isinstance(law, str) and law == "data"):
            return moments, 0.0
        inside = points.clip(*self.ends)
        spreads = np.sqrt(shares) * [points - inside, points - shares @ inside]
        outside, whole = map(np.hypot.reduce, np.abs(spreads))
        return moments, float(outside / (max(whole, _NARROW * np.ptp(self.ends)) or 1.0)) ** 2

    def _rule(self, law: InputLaw) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        if isinstance(law, str) and law == "data":
            return self.marginal
        if isinstance(law, Mapping):
            codes: dict[str | float, int] = {label: code for code, label in enumerate(self.labels or ())}
            try:
                pairs = [(float(codes[level] if codes else level), float(p)) for level, p in law.items()]
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"it must map levels of the column to probabilities ({error})") from None
            points, shares = np.reshape(pairs, (-1, 2)).T
            if not (np.isfinite(pairs).all() and (shares >= 0).all() and shares.any()):
                raise InputError(
                    "its values must be finite, and their probabilities at least 0 and not all 0"
                )
            if shares.max() < 1 and abs(shares.sum() - 1) > 0.02:  # a slip, or a forgotten level
                raise InputError(f"its probabilities sum to {shares.sum():g}, not to 1")
            shares /= shares.max()
        elif self.labels:
            raise InputError("a column of text takes 'uniform', 'data' or {label: probability}")
        else:
            points, shares = quadrature(
                law, np.append(self.limits, np.linspace(self.ends[0], self.ends[1], 33))
            )
        if (strangers := points[self.unseen(points)]).size:
            raise InputError(f"it takes the value {strangers[0]:g}, none of the levels {self.basis.domain}")
        return points, shares

    def description(self, size: int) -> tuple[str, str]:
        """Return the domain and the degree as text, for a fit with `size` functions."""
        if self.levels:
            levels = [x if isinstance(x, str) else f"{x:.15g}" for x in self.levels]
            return "{" + ", ".join(levels[:4]) + (", …}" if size > 4 else "}"), f"{size} levels"
        named = {
            "legendre": str(size - 1),
            "piecewise-legendre": "piecewise",
            "fourier": f"fourier {size // 2}",
        }
        degree = named.get(self.basis.name, self.basis.name)
        return f"[{self.ends[0]:.8g}, {self.ends[1]:.8g}]", degree

    def to_record(self) -> Record:
        return {
            "marginal": self.marginal,
            "reach": self.reach,
            "nominal": self.nominal,
            "labels": self.labels,
        }

    @classmethod
    def from_record(cls, record: Record, name: str, basis: Basis) -> Self:
        marginal, labels = record["marginal"].astype(float).reshape(2, -1), record["labels"]
        levels = FLOAT64.array(basis.levels) if isinstance(basis, Indicator) else marginal[0]
        if (
            not np.array_equal(levels, marginal[0])
            or not np.isfinite(marginal).all()
            or not marginal[1].any()
        ):
            raise MismatchError(f"the stored values of {name!r} do not fit its basis")
        if labels is not None and not (
            set(map(type, labels)) == {str} and np.isin(levels, range(len(labels))).all()
        ):
            raise MismatchError(f"the levels of {name!r} do not have one label each")
        return cls(
            name, basis, marginal, record["reach"].astype(float).reshape(2), bool(record["nominal"]), labels
        )
