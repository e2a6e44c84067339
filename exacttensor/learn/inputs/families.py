"""The families of functions in which a regression can expand a variable.

Each is nested, begins with the constant 1, and is orthonormal for the uniform law on [−1, 1].
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from exacttensor.bases.basis import Basis
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.multiwavelet import Multiwavelet
from exacttensor.bases.families.piecewise import PiecewiseLegendre
from exacttensor.bases.interval import Interval
from exacttensor.bases.legendre import Legendre
from exacttensor.checks import one_of, whole
from exacttensor.errors import InputError

MAX_DEGREE = 200
MAX_PIECE_DEGREE = 5
MAX_GIVEN_SIZE = 256
_HALVINGS = 5
"""Splines and wavelets have up to 2⁵ equal cells."""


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


def _orthonormalising(values: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return the upper triangular matrix that makes functions on [−1, 1] orthonormal, the first one positive."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    cells = 2 << _HALVINGS
    points = (np.arange(1 - cells, cells, 2)[:, None] + nodes).ravel() / cells
    root = np.linalg.qr(values(points) * np.sqrt(np.tile(weights, cells) / (2 * cells))[:, None]).R
    return np.triu(np.linalg.inv(root * np.sign(root.diagonal())[:, None]))


class Family(ABC):
    """Functions of t in [−1, 1]."""

    largest_start: ClassVar[int | None] = None
    """The most functions in the first model. Where detail may lie in one late function, it has no limit."""

    @property
    @abstractmethod
    def sizes(self) -> Sequence[int]:
        """The ascending numbers of functions that a fit may use."""

    @abstractmethod
    def values(self, t: np.ndarray, size: int) -> np.ndarray:
        """Return the (n, size) values of the first functions."""

    @abstractmethod
    def expansion(self, domain: Interval, size: int) -> tuple[Basis, np.ndarray]:
        """Return a basis on a domain, and in its columns the coefficients of the first functions."""

    @property
    def detail(self) -> np.ndarray:
        """For each function after the constant, its level of detail from 0. The prior decays with the level."""
        return np.arange(self.sizes[-1] - 1)


@dataclass(frozen=True)
class Polynomials(Family):
    """Legendre's polynomials up to a degree, which a fit may lower if they are `adaptive`."""

    degree: int
    adaptive: bool

    largest_start = 6

    @property
    def sizes(self) -> range:
        return range(1 if self.adaptive else self.degree + 1, self.degree + 2)

    def values(self, t: np.ndarray, size: int) -> np.ndarray:
        return unit_legendre(t, size)

    def expansion(self, domain: Interval, size: int) -> tuple[Basis, np.ndarray]:
        return Legendre(size, domain), np.diag(legendre_scales(size))


@dataclass(frozen=True)
class FourierSeries(Family):
    """Cosines and sines of up to `degree` periods in the domain."""

    degree: int
    adaptive: bool

    @property
    def sizes(self) -> range:
        return range(1 if self.adaptive else 2 * self.degree + 1, 2 * self.degree + 2)

    @property
    def detail(self) -> np.ndarray:
        return np.arange(2 * self.degree) // 2

    def values(self, t: np.ndarray, size: int) -> np.ndarray:
        basis, scales = self.expansion(Interval(-1, 1), size)
        return basis.evaluate(t) * scales.diagonal()

    def expansion(self, domain: Interval, size: int) -> tuple[Basis, np.ndarray]:
        return Fourier(size, domain), np.diag([1, *[2**0.5] * (size - 1)])


@dataclass(frozen=True)
class _Dyadic(Family):
    """Polynomials of a degree, and then piecewise ones on cells that are halved level by level."""

    degree: int

    @abstractmethod
    def _raw(self, t: np.ndarray, size: int) -> np.ndarray:
        """Return the (n, size) values of functions with the right nested spans."""

    @cached_property
    def _change(self) -> np.ndarray:
        return _orthonormalising(lambda t: self._raw(t, self.sizes[-1]))

    @property
    def detail(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes) - 1), np.diff(self.sizes))

    def values(self, t: np.ndarray, size: int) -> np.ndarray:
        return self._raw(t, size) @ self._change[:size, :size]


class Wavelets(_Dyadic):
    """Alpert's multiwavelets, which may jump at the ends of their cells."""

    @property
    def sizes(self) -> list[int]:
        return [*range(1, self.degree + 1), *((self.degree + 1) << level for level in range(_HALVINGS + 1))]

    def _raw(self, t: np.ndarray, size: int) -> np.ndarray:
        return Multiwavelet(size, (-1, 1), self.degree).evaluate(t)

    def expansion(self, domain: Interval, size: int) -> tuple[Basis, np.ndarray]:
        return Multiwavelet(size, domain, self.degree), self._change[:size, :size]


class Splines(_Dyadic):
    """Splines with degree − 1 continuous derivatives. Each new knot brings a B-spline of its level."""

    @property
    def sizes(self) -> list[int]:
        return [*range(1, self.degree + 1), *(self.degree + (1 << level) for level in range(_HALVINGS + 1))]

    def _raw(self, t: np.ndarray, size: int) -> np.ndarray:
        from scipy.interpolate import BSpline

        order = self.degree + 1
        shape = BSpline.basis_element(np.arange(order + 1) - order // 2, extrapolate=False)
        knots = np.arange(1, size - order + 1)
        cells = 2 ** np.frexp(knots)[1]  # knot k is the (2k + 1 − cells)-th among so many cells
        distances = (np.minimum(t, 1 - 1e-15)[:, None] + 1) * cells / 2 - (2 * knots + 1 - cells)
        return np.hstack([Legendre(min(size, order), (-1, 1)).evaluate(t), np.nan_to_num(shape(distances))])

    def expansion(self, domain: Interval, size: int) -> tuple[Basis, np.ndarray]:
        edges = np.linspace(-1, 1, 1 + (1 << max(size - self.degree - 1, 0).bit_length()))
        basis, coefficients = piecewise(
            lambda t: self.values(t, size), Interval(-1, 1), edges, self.degree + 1
        )
        breakpoints = [domain.start + domain.length * k / (len(edges) - 1) for k in range(1, len(edges) - 1)]
        return PiecewiseLegendre(basis.size, domain, breakpoints), coefficients


@dataclass(frozen=True)
class Given(Family):
    """All the functions of a user's basis, whose span must hold the constants."""

    basis: Basis

    def _raw(self, t: np.ndarray) -> np.ndarray:
        start, end = float(self.basis.domain.start), float(self.basis.domain.end)
        return self.basis.evaluate((start + (end - start) * (t + 1) / 2).clip(start, end))

    @cached_property
    def _change(self) -> np.ndarray:
        values = self._raw(np.linspace(-1, 1, 16 * MAX_GIVEN_SIZE))
        norms = np.linalg.norm(values, axis=0).clip(1e-300)
        constant, _, rank, _ = np.linalg.lstsq(values / norms, np.ones(len(values)))
        if rank < self.basis.size or not np.allclose(values / norms @ constant, 1, 1e-9):
            raise InputError(
                f"a regression needs independent functions that span the constants, unlike {self.basis}"
            )
        others = np.delete(np.eye(self.basis.size), np.abs(constant).argmax(), axis=1)
        leading = np.column_stack([constant / norms, others])
        return leading @ _orthonormalising(lambda t: self._raw(t) @ leading)

    @property
    def sizes(self) -> list[int]:
        return [self.basis.size]

    def values(self, t: np.ndarray, size: int) -> np.ndarray:
        return self._raw(t) @ self._change[:, :size]

    def expansion(self, domain: Interval, size: int) -> tuple[Basis, np.ndarray]:
        return self.basis, self._change[:, :size]


def read_family(basis: str | Basis, degree: int | None, max_degree: int) -> Family:
    """Return the family that a name or a basis stands for; `degree` is that of its pieces, if it has any."""
    if isinstance(basis, Basis):
        if not basis.domain.bounded or basis.name == "indicator":
            raise InputError(f"a regression needs a basis on a bounded interval, not {basis}")
        whole(basis.size, "the size of a regression's basis", 1, MAX_GIVEN_SIZE)
        return Given(basis)
    name = one_of(basis, "basis", ("legendre", "fourier", "spline", "multiwavelet", "wavelet"))
    if name in ("legendre", "fourier"):
        setting, value = ("max_degree", max_degree) if degree is None else ("degree", degree)
        return (FourierSeries if name == "fourier" else Polynomials)(
            whole(value, setting, 0, MAX_DEGREE), degree is None
        )
    kind, usual = (Splines, 3) if name == "spline" else (Wavelets, 2)
    return kind(whole(usual if degree is None else degree, f"the degree of a {name}", 0, MAX_PIECE_DEGREE))
