"""Columns of numbers as features, and back to the coefficients of a basis on the domain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError
from exacttensor.formulas.numbers import exact_number
from exacttensor.learn.inputs.categories import Categories
from exacttensor.learn.inputs.families import Family, Polynomials, piecewise
from exacttensor.learn.inputs.sampling import KEPT_BYTES, SURVEYED_ROWS
from exacttensor.learn.inputs.transforms import Warp, evening_warp

MAX_VARIABLES = 1000
MAX_VALUE = 1e300
_UNIFORM_SHARE = 0.1
_STRAY_WIDTHS = 20
_CELLS, _CELL_SIZE = 24, 12


@dataclass(frozen=True)
class Column:
    """One variable's interval, and functions that are orthonormal for its values."""

    domain: Interval
    closed: tuple[bool, bool]
    """For each end, whether stray values lie beyond it; they count as the end itself."""
    change: np.ndarray
    """Upper triangular: column k holds the coefficients of feature k in the `family`."""
    family: Family
    warp: Warp | None = None
    """A map of the domain onto [−1, 1], if the polynomials are in that and not in the variable itself."""

    @property
    def sizes(self) -> Sequence[int]:
        """The numbers of features that a fit may use."""
        return [size for size in self.family.sizes if size <= len(self.change)]

    @property
    def detail(self) -> np.ndarray:
        """The level of detail of each feature after the constant."""
        return self.family.detail[: len(self.change) - 1]

    @property
    def largest_start(self) -> int | None:
        return self.family.largest_start

    @property
    def is_default(self) -> bool:
        """Whether the family and the degree were left open, so that other functions may replace them."""
        return isinstance(self.family, Polynomials) and self.family.adaptive

    @classmethod
    def of(cls, values: np.ndarray, domain: Interval | None, family: Family, name: str) -> "Column":
        """Describe a column. It gets no more functions than its distinct values can tell apart."""
        survey = values[:: 1 + len(values) // SURVEYED_ROWS]
        least, greatest, closed = float(values.min()), float(values.max()), (False, False)
        if domain is not None:
            check_inside(least, greatest, domain, name)
        elif least == greatest:
            centre = exact_number(least)
            domain = Interval(centre - max(abs(centre), 1), centre + max(abs(centre), 1))
        else:
            # One stray value would otherwise squeeze all the others into a point.
            low, high = np.quantile(survey, [0.02, 0.98], method="nearest")
            reach = _STRAY_WIDTHS * (high - low) if high > low else np.inf
            inside = values[(values >= low - reach) & (values <= high + reach)]
            domain = Interval(float(inside.min()), float(inside.max()))
            closed = bool(inside.min() > least), bool(inside.max() < greatest)
        distinct = len(np.unique(survey if len(np.unique(survey)) >= family.sizes[-1] else values))
        if isinstance(family, Polynomials):
            family = replace(family, degree=min(family.degree, distinct - 1))
        size = max(size for size in family.sizes if size <= max(distinct, family.sizes[0]))
        return cls(domain, closed, np.eye(size), family)._orthonormal(survey)

    def evened(self, values: np.ndarray) -> "Column":
        """Return the column on an asinh scale if its values are crowded, and otherwise itself."""
        ends = np.array([float(self.domain.start), float(self.domain.end)])
        survey = values[:: 1 + len(values) // SURVEYED_ROWS].clip(*ends)
        if not self.is_default or (warp := evening_warp(survey, ends[1] - ends[0])) is None:
            return self
        low, high = warp(ends)[0]
        return replace(self, warp=warp.then((low + high) / 2, (high - low) / 2))._orthonormal(survey)

    def _orthonormal(self, survey: np.ndarray) -> "Column":
        """The measure is the column's own, with a uniform part that keeps the functions tame in its gaps."""
        size = len(self.change)
        plain = replace(self, change=np.eye(size)).features(survey, size)
        gram = (1 - _UNIFORM_SHARE) * plain.T @ plain / len(survey) + _UNIFORM_SHARE * np.eye(size)
        return replace(self, change=np.triu(np.linalg.inv(np.linalg.cholesky(gram)).T))

    def expansion(self, size: int) -> tuple[Basis, np.ndarray]:
        """Return a basis in the variable itself, and in its columns the coefficients of the first features.

        On an asinh scale they are interpolated by piecewise polynomials, whose integrals are exact too.
        """
        if self.warp is None or size == 1:
            basis, coefficients = self.family.expansion(self.domain, size)
            return basis, coefficients @ self.change[:size, :size]
        edges = np.unique(self.warp.inverse(np.linspace(-1, 1, _CELLS + 1)))
        return piecewise(lambda points: self.features(points, size), self.domain, edges, _CELL_SIZE)

    def features(self, values: np.ndarray, size: int) -> np.ndarray:
        """Return the (n, size) values of the first features, in Fortran order."""
        start, end = float(self.domain.start), float(self.domain.end)
        centre, radius = start / 2 + end / 2, end / 2 - start / 2
        points = np.clip(self.warp(values)[0] if self.warp else (values - centre) / radius, -1, 1)
        return (self.change[:size, :size].T @ self.family.values(points, size).T).T


class Features(Sequence[np.ndarray]):
    """The features of some rows, variable by variable. Past 1 GiB they are made anew and not kept.

    The first variable's are multiplied by `roots`, the square roots of the rows' weights. Every product of
    features then is, so a plain fit to the targets times `roots` is the weighted fit.
    """

    def __init__(
        self, columns: Sequence[Column | Categories], X: np.ndarray, roots: np.ndarray, sizes: Sequence[int]
    ) -> None:
        self.columns, self.X, self.roots, self.sizes = columns, X, roots, sizes
        self._kept: dict[int, np.ndarray] = {}
        self._room = KEPT_BYTES

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, variable: Any) -> Any:
        if variable in self._kept:
            return self._kept[variable]
        result = self.columns[variable].features(self.X[:, variable], self.sizes[variable])
        if variable == 0:
            result *= self.roots[:, None]
        if result.nbytes <= self._room:
            self._kept[variable], self._room = result, self._room - result.nbytes
        return result


def float_ends(domain: Interval, name: str) -> tuple[float, float]:
    """Return the ends of a variable's domain, which float64 must hold and tell apart."""
    start, end = float(domain.start), float(domain.end)
    if not -math.inf < start < end < math.inf:
        raise InputError(f"the domain of {name} must be bounded, by two distinct, finite ends within float64")
    return start, end


def check_inside(least: float, greatest: float, domain: Interval, name: str) -> None:
    """Raise unless the values from `least` to `greatest` lie in a bounded domain."""
    start, end = float_ends(domain, name)
    slack = 1e-6 * (end - start)  # values rounded to float32, or to a few decimals
    if least < start - slack or greatest > end + slack:
        raise InputError(f"{name} runs from {least:g} to {greatest:g}, outside its domain {domain}")
