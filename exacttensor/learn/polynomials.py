"""Columns of data as polynomial features, and back to Legendre coefficients on the domain."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.bases.interval import Interval
from exacttensor.bases.legendre import Legendre
from exacttensor.errors import InputError
from exacttensor.formulas.numbers import exact_number
from exacttensor.learn.search_space import given_domains

MAX_DEGREE = 200
MAX_VARIABLES = 1000
_SURVEYED_ROWS = 20_000
_UNIFORM_SHARE = 0.1
_STRAY_WIDTHS = 20
_KEPT_BYTES = 2**30


def legendre_scales(size: int) -> np.ndarray:
    """Return the factors √(2k + 1) that give Legendre's polynomials a mean square of one."""
    return np.sqrt(2 * np.arange(size) + 1)


def unit_legendre(points: np.ndarray, size: int) -> np.ndarray:
    """Return the polynomials that are orthonormal for the uniform law on [−1, 1], at points."""
    return Legendre(size, (-1, 1)).evaluate(points) * legendre_scales(size)


@dataclass(frozen=True)
class Column:
    """One variable's interval, and polynomials that are orthonormal for its values."""

    domain: Interval
    closed: tuple[bool, bool]
    """For each end, whether stray values lie beyond it; they count as the end itself."""
    change: np.ndarray
    """Upper triangular: column k holds the Legendre coefficients of the polynomial of degree k."""

    @classmethod
    def of(cls, values: np.ndarray, domain: Interval | None, degree: int, name: str) -> "Column":
        """Describe a column; `degree` is lowered to what its distinct values can tell apart.

        The measure is the column's own, with a uniform part that keeps the polynomials tame in its gaps.
        """
        survey = values[:: 1 + len(values) // _SURVEYED_ROWS]
        least, greatest, closed = float(values.min()), float(values.max()), (False, False)
        if domain is not None:
            _check_inside(least, greatest, domain, name)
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
        distinct = len(np.unique(survey))
        size = min(degree + 1, distinct if distinct > degree else len(np.unique(values)))
        norms = legendre_scales(size)
        legendre = cls(domain, closed, np.diag(norms)).features(survey, size)
        gram = (1 - _UNIFORM_SHARE) * legendre.T @ legendre / len(survey) + _UNIFORM_SHARE * np.eye(size)
        return cls(domain, closed, norms[:, None] * np.triu(np.linalg.inv(np.linalg.cholesky(gram)).T))

    def features(self, values: np.ndarray, size: int) -> np.ndarray:
        """Return the (n, size) values of the first polynomials, in Fortran order."""
        start, end = float(self.domain.start), float(self.domain.end)
        points = np.clip((values - (start / 2 + end / 2)) / (end / 2 - start / 2), -1, 1)
        return (self.change[:size, :size].T @ Legendre(size, (-1, 1)).evaluate(points).T).T


def columns_of(X: np.ndarray, domain: Any, degrees: Sequence[int], names: Sequence[str]) -> list[Column]:
    """Return a `Column` for each column of X, on the estimator's `domain` setting."""
    domains = given_domains(domain, X.shape[1])
    return [Column.of(*column) for column in zip(X.T, domains, degrees, names, strict=True)]


class Features(Sequence[np.ndarray]):
    """The features of some rows, variable by variable. Past 1 GiB they are made anew and not kept."""

    def __init__(self, columns: Sequence[Column], X: np.ndarray, sizes: Sequence[int]) -> None:
        self.columns, self.X, self.sizes = columns, X, sizes
        self._kept: dict[int, np.ndarray] = {}
        self._room = _KEPT_BYTES

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, variable: Any) -> Any:
        if variable in self._kept:
            return self._kept[variable]
        result = self.columns[variable].features(self.X[:, variable], self.sizes[variable])
        if result.nbytes <= self._room:
            self._kept[variable], self._room = result, self._room - result.nbytes
        return result


def continued(
    function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, ends: np.ndarray, closed: np.ndarray
) -> np.ndarray:
    """Return the function at X, continued past the (d, 2) `ends` as f(end + t) = 2 f(end) − f(end − t).

    The continuation has the right value and slope, and unlike the polynomial it never exceeds three times
    the largest value inside. t stops at a quarter of the interval, and at zero beyond a `closed` end.
    """
    nearest = np.clip(X, *ends.T)
    reach = np.where(closed, 0, np.diff(ends / 4))
    beyond = np.clip(X, ends[:, 0] - reach[:, 0], ends[:, 1] + reach[:, 1]) - nearest
    result, outside = function(nearest), beyond.any(axis=1)
    if outside.any():
        result[outside] += result[outside] - function(nearest[outside] - beyond[outside])
    return result


def float_ends(domain: Interval | None, name: str) -> tuple[float, float]:
    """Return the ends of a variable's domain, which float64 must hold and tell apart."""
    start, end = (math.nan, math.nan) if domain is None else (float(domain.start), float(domain.end))
    if not -math.inf < start < end < math.inf:
        raise InputError(f"the domain of {name} needs two distinct, finite ends within the range of float64")
    return start, end


def _check_inside(least: float, greatest: float, domain: Interval, name: str) -> None:
    start, end = float_ends(domain, name)
    slack = 1e-6 * (end - start)  # values rounded to float32, or to a few decimals
    if least < start - slack or greatest > end + slack:
        raise InputError(f"{name} runs from {least:g} to {greatest:g}, outside its domain {domain}")
