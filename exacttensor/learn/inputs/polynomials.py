"""Columns of data as polynomial features, and back to Legendre coefficients on the domain."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Interval
from exacttensor.bases.legendre import Legendre
from exacttensor.bases.piecewise import PiecewiseLegendre
from exacttensor.errors import InputError
from exacttensor.formulas.numbers import exact_number
from exacttensor.learn.inputs.categories import Categories
from exacttensor.learn.inputs.transforms import Warp, evening_warp

MAX_DEGREE = 200
MAX_VARIABLES = 1000
_SURVEYED_ROWS = 20_000
_UNIFORM_SHARE = 0.1
_STRAY_WIDTHS = 20
_KEPT_BYTES = 2**30
_CELLS, _CELL_SIZE = 24, 12


def legendre_scales(size: int) -> np.ndarray:
    """Return the factors √(2k + 1) that give Legendre's polynomials a mean square of one."""
    return np.sqrt(2 * np.arange(size) + 1)


def unit_legendre(points: np.ndarray, size: int) -> np.ndarray:
    """Return the polynomials that are orthonormal for the uniform law on [−1, 1], at points."""
    return Legendre(size, (-1, 1)).evaluate(points) * legendre_scales(size)


def piecewise(
    functions: Callable[[np.ndarray], np.ndarray], domain: Interval, edges: np.ndarray, size: int
) -> tuple[Basis, np.ndarray]:
    """Return a basis of `size` polynomials on each cell, and the coefficients that interpolate some functions."""
    basis = PiecewiseLegendre(size * (len(edges) - 1), domain, edges[1:-1].tolist())
    nodes = np.polynomial.legendre.leggauss(size)[0]
    points = (edges[:-1, None] + np.diff(edges)[:, None] * (1 + nodes) / 2).ravel()
    return basis, np.linalg.solve(basis.evaluate(points), functions(points))


@dataclass(frozen=True)
class Column:
    """One variable's interval, and polynomials that are orthonormal for its values."""

    domain: Interval
    closed: tuple[bool, bool]
    """For each end, whether stray values lie beyond it; they count as the end itself."""
    change: np.ndarray
    """Upper triangular: column k holds the Legendre coefficients of the polynomial of degree k."""
    adaptive: bool
    """Whether a fit may use fewer polynomials than all."""
    warp: Warp | None = None
    """A map of the domain onto [−1, 1], if the polynomials are in that and not in the variable itself."""

    unordered: ClassVar[bool] = False

    @property
    def ladder(self) -> range:
        """The sizes that the basis may take."""
        return range(1 if self.adaptive else len(self.change), len(self.change) + 1)

    @classmethod
    def of(
        cls, values: np.ndarray, domain: Interval | None, degree: int, adaptive: bool, name: str
    ) -> "Column":
        """Describe a column; `degree` is lowered to what its distinct values can tell apart."""
        survey = values[:: 1 + len(values) // _SURVEYED_ROWS]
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
        distinct = len(np.unique(survey))
        size = min(degree + 1, distinct if distinct > degree else len(np.unique(values)))
        return cls(domain, closed, np.eye(size), adaptive)._orthonormal(survey)

    def evened(self, values: np.ndarray) -> "Column":
        """Return the column on an asinh scale if its values are crowded, and otherwise itself."""
        ends = np.array([float(self.domain.start), float(self.domain.end)])
        survey = values[:: 1 + len(values) // _SURVEYED_ROWS].clip(*ends)
        if not self.adaptive or (warp := evening_warp(survey, ends[1] - ends[0])) is None:
            return self
        low, high = warp(ends)[0]
        return replace(self, warp=warp.then((low + high) / 2, (high - low) / 2))._orthonormal(survey)

    def _orthonormal(self, survey: np.ndarray) -> "Column":
        """The measure is the column's own, with a uniform part that keeps the polynomials tame in its gaps."""
        size = len(self.change)
        norms = legendre_scales(size)
        legendre = replace(self, change=np.diag(norms)).features(survey, size)
        gram = (1 - _UNIFORM_SHARE) * legendre.T @ legendre / len(survey) + _UNIFORM_SHARE * np.eye(size)
        return replace(self, change=norms[:, None] * np.triu(np.linalg.inv(np.linalg.cholesky(gram)).T))

    def expansion(self, size: int) -> tuple[Basis, np.ndarray]:
        """Return a basis in the variable itself, and in its columns the coefficients of the first polynomials.

        On an asinh scale they are interpolated by piecewise polynomials, whose integrals are exact too.
        """
        if self.warp is None or size == 1:
            return Legendre(size, self.domain), self.change[:size, :size]
        edges = np.unique(self.warp.inverse(np.linspace(-1, 1, _CELLS + 1)))
        return piecewise(lambda points: self.features(points, size), self.domain, edges, _CELL_SIZE)

    def features(self, values: np.ndarray, size: int) -> np.ndarray:
        """Return the (n, size) values of the first polynomials, in Fortran order."""
        start, end = float(self.domain.start), float(self.domain.end)
        centre, radius = start / 2 + end / 2, end / 2 - start / 2
        points = np.clip(self.warp(values)[0] if self.warp else (values - centre) / radius, -1, 1)
        return (self.change[:size, :size].T @ Legendre(size, (-1, 1)).evaluate(points).T).T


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
        self._room = _KEPT_BYTES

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


def float_ends(domain: Interval | None, name: str) -> tuple[float, float]:
    """Return the ends of a variable's domain, which float64 must hold and tell apart."""
    start, end = (math.nan, math.nan) if domain is None else (float(domain.start), float(domain.end))
    if not -math.inf < start < end < math.inf:
        raise InputError(f"the domain of {name} needs two distinct, finite ends within the range of float64")
    return start, end


def check_inside(least: float, greatest: float, domain: Interval, name: str) -> None:
    """Raise unless the values from `least` to `greatest` lie in a bounded domain."""
    start, end = float_ends(domain, name)
    slack = 1e-6 * (end - start)  # values rounded to float32, or to a few decimals
    if least < start - slack or greatest > end + slack:
        raise InputError(f"{name} runs from {least:g} to {greatest:g}, outside its domain {domain}")
