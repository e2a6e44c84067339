"""The variables of a density: functions that are orthonormal in x, and a one-dimensional background."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cache

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.basis import Basis
from exacttensor.bases.catalogue import make_basis
from exacttensor.bases.families.indicator import Indicator
from exacttensor.errors import MismatchError
from exacttensor.learn.inputs.sampling import row_blocks
from exacttensor.learn.inputs.transforms import Warp
from exacttensor.storage.archive import Record

CELLS = 4096
"""A continuous variable is drawn uniformly within one of this many cells, which has its own mass."""
HERMITE_REACH = 14.0
"""Hermite function 64 keeps 1e-20 of its mass beyond this."""
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Axis(ABC):
    """One variable. Its background density is q = (1 − broad_share)·h² + broad_share·b.

    h has the unit vector `marginal` as coefficients, and b is a broad density, positive on the whole support.
    """

    marginal: np.ndarray
    broad_share: float

    @abstractmethod
    def basis(self, size: int) -> Basis:
        """Return the functions as a basis in x; a continuous variable must be unwarped and on a box."""

    @abstractmethod
    def functions(self, x: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (size, n) values and n logarithms w, such that values·exp(w/2) are orthonormal in x."""

    @abstractmethod
    def cells(self, size: int) -> np.ndarray:
        """Return V of shape (cells, nodes, size): V[c]ᵀV[c] is the Gram matrix over cell c."""

    @abstractmethod
    def grams(self, side: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the (n, a, b) integrals over n sets of the products of two (size, ·) matrices' functions.

        A continuous variable's sets are the half-lines below the n values of `side`. A discrete one's are
        the rows of an (n, levels) mask.
        """

    @abstractmethod
    def broad_mass(self, side: np.ndarray) -> np.ndarray:
        """Return the mass of b in the sets of `grams`."""

    def below(self, x: np.ndarray) -> np.ndarray:
        """Return the sets of the values up to x, for `grams`."""
        return x

    def background_mass(self, side: np.ndarray) -> np.ndarray:
        """Return the mass of q in the sets of `grams`."""
        fitted = self.grams(side, self.marginal[:, None], self.marginal[:, None])[:, 0, 0]
        return (1 - self.broad_share) * fitted + self.broad_share * self.broad_mass(side)

    @abstractmethod
    def within(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a random point in each of these cells."""

    @abstractmethod
    def log_broad(self, x: np.ndarray) -> np.ndarray:
        """Return log b(x), which is −inf outside the support."""

    @abstractmethod
    def draw_broad(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws from b."""

    def features(self, x: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the first `size` functions over √q, of shape (size, n), and log q.

        Products of many functions leave the range of floats; products of these ratios stay near 1.
        """
        values, log_weight = self.functions(x, max(size, len(self.marginal)))
        log_broad = self.log_broad(x)
        with np.errstate(divide="ignore"):
            fitted = np.log((1 - self.broad_share) * (self.marginal @ values[: len(self.marginal)]) ** 2)
        inside = log_broad > -np.inf
        log_q = np.where(inside, np.logaddexp(fitted + log_weight, log_broad + np.log(self.broad_share)), 0)
        scale = inside * np.exp(np.minimum((log_weight - log_q) / 2, 300))
        return np.multiply(values[:size], scale, order="C"), np.where(inside, log_q, -np.inf)

    def is_remote(self, value: float) -> bool:
        """Say whether a value of the support lies far from all the samples."""
        return False

    def draw(self, leaf: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return, for each of the (n, rank) `states`, a draw from the square of the function leaf · state."""
        values = self.cells(len(leaf)) @ leaf
        rows, columns = np.triu_indices(leaf.shape[1])
        masses = np.einsum("cna,cnb->cab", values, values)[:, rows, columns] * np.where(rows == columns, 1, 2)
        cumulative = masses.cumsum(axis=0)
        cells = np.empty(len(states), dtype=int)
        for block in row_blocks(len(states), len(rows)):
            pairs = states[block, rows] * states[block, columns]
            level = rng.random(len(pairs)) * (pairs @ cumulative[-1])
            low, high = np.zeros(len(pairs), dtype=int), np.full(len(pairs), len(masses) - 1)
            for _ in range((len(masses) - 1).bit_length()):
                middle = (low + high) // 2
                above = np.einsum("np,np->n", cumulative.take(middle, axis=0), pairs) > level
                low, high = np.where(above, low, middle + 1), np.where(above, middle, high)
            cells[block] = high
        return self.within(cells, rng)

    def draw_background(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws from q."""
        fitted = self.draw(self.marginal[:, None], np.ones((count, 1)), rng)
        return np.where(rng.random(count) < self.broad_share, self.draw_broad(count, rng), fitted)

    def to_record(self) -> Record:
        return asdict(self)

    @staticmethod
    def from_record(record: Record) -> "Axis":
        if "levels" in record:
            levels, labels = FLOAT64.array(record["levels"]), record["labels"]
            if labels is not None and [type(label) for label in labels] != [str] * len(levels):
                raise MismatchError("the levels of a variable do not have one label each")
            return DiscreteAxis(**record)
        return ContinuousAxis(**{**record, "warp": Warp(**record["warp"])})


@dataclass(frozen=True)
class DiscreteAxis(Axis):
    """A variable with ascending `levels` and the counting measure; `labels` name them if they were text."""

    levels: np.ndarray
    labels: list[str] | None = None

    def basis(self, size: int) -> Basis:
        return Indicator(len(self.levels), levels=self.levels.tolist())

    def functions(self, x: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        return (self.levels[:, None] == x).astype(float), np.zeros(len(x))

    def cells(self, size: int) -> np.ndarray:
        return np.eye(size)[:, None]

    def grams(self, side: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.tensordot(side, left[:, :, None] * right[:, None], 1)

    def below(self, x: np.ndarray) -> np.ndarray:
        return self.levels <= x[:, None]

    def broad_mass(self, side: np.ndarray) -> np.ndarray:
        return side.mean(axis=1)

    def within(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.levels[cells]

    def log_broad(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isin(x, self.levels), -np.log(len(self.levels)), -np.inf)

    def draw_broad(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.levels, count)

    def __str__(self) -> str:
        return f"{len(self.levels)} levels"


@dataclass(frozen=True)
class ContinuousAxis(Axis):
    """A variable on [start, end], expanded in z = warp(x): Hermite functions, or a family on [−1, 1].

    The broad density is Laplace's about `centre`, cut to the support; an infinite `spread` makes it uniform.
    """

    family: str
    cell_degree: int
    warp: Warp
    start: float
    end: float
    centre: float
    spread: float
    signed: bool = False
    """Whether the support ends at 0 only because no sample had the other sign."""

    def basis(self, size: int) -> Basis:
        return family_basis(self.family, size, self.cell_degree, (self.start, self.end))

    def functions(self, x: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        z, log_slope = self.warp(x)
        reach = 40 if self.family == "hermite" else 1
        if self.family != "hermite":
            # Where the box ends with the support, rounding must not push a point out.
            ends = self.warp(np.array([self.start, self.end]))[0]
            z = z.clip(*np.where(np.abs(ends) < 1 + _ROUNDING, [-1, 1], [-np.inf, np.inf]))
        values = reference_basis(self.family, size, self.cell_degree).evaluate(z.clip(-reach, reach)).T
        return values, np.where(np.abs(z) <= reach, log_slope, -np.inf)

    def is_remote(self, value: float) -> bool:
        return bool(self.features(np.array([value]), 1)[1][0] + np.log(self.spread) < np.log(1e-6))

    @property
    def _reach(self) -> float:
        return HERMITE_REACH if self.family == "hermite" else 1.0

    def cells(self, size: int) -> np.ndarray:
        edges = np.linspace(-self._reach, self._reach, CELLS + 1)
        return self._at_gauss_nodes(edges[:-1], edges[1:], size, 2)

    def _at_gauss_nodes(self, starts: np.ndarray, ends: np.ndarray, size: int, count: int) -> np.ndarray:
        """Return the (intervals, count, size) functions of z at Gauss's nodes, times the roots of the weights."""
        (nodes, weights), halves = np.polynomial.legendre.leggauss(count), (ends - starts)[:, None] / 2
        points = starts[:, None] + halves * (1 + nodes)
        values = reference_basis(self.family, size, self.cell_degree).evaluate(points.ravel())
        return np.sqrt(halves * weights)[:, :, None] * values.reshape(-1, count, size)

    def grams(self, side: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        # These rules are exact for the polynomials, and reach rounding level for Hermite functions.
        edges = np.linspace(-self._reach, self._reach, 33)
        z = self.warp(side)[0].clip(edges[0], edges[-1])
        cell = np.searchsorted(edges[1:-1], z)
        values = self._at_gauss_nodes(
            np.r_[edges[:-1], edges[cell]], np.r_[edges[1:], z], len(left), max(len(left), 16)
        )
        whole, last = np.split((values @ left).mT @ (values @ right), [len(edges) - 1])
        return (whole.cumsum(axis=0) - whole)[cell] + last

    @np.errstate(over="ignore")
    def broad_mass(self, side: np.ndarray) -> np.ndarray:
        (below, above), offset = self._broad_masses(), side.clip(self.start, self.end) - self.centre
        return (below - np.sign(offset) * self.spread * np.expm1(-np.abs(offset) / self.spread)) / (
            below + above
        )

    def within(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        z = self._reach * (2 * (cells + rng.random(len(cells))) / CELLS - 1)
        return self.warp.inverse(z).clip(self.start, self.end)

    @np.errstate(over="ignore")
    def _broad_masses(self) -> np.ndarray:
        """Return ∫exp(−|x − centre|/spread) over the support, below and above the centre."""
        lengths = np.array([self.centre - self.start, self.end - self.centre])
        return lengths if self.spread == np.inf else -self.spread * np.expm1(-lengths / self.spread)

    @np.errstate(over="ignore")
    def log_broad(self, x: np.ndarray) -> np.ndarray:
        value = -np.abs(x - self.centre) / self.spread - np.log(self._broad_masses().sum())
        return np.where((self.start <= x) & (x <= self.end), value, -np.inf)

    def draw_broad(self, count: int, rng: np.random.Generator) -> np.ndarray:
        below, above = self._broad_masses() / self.spread
        mass = rng.uniform(-below, above, count)
        return (self.centre - np.sign(mass) * self.spread * np.log1p(-np.abs(mass))).clip(
            self.start, self.end
        )

    def __str__(self) -> str:
        return self.family + ("" if self.warp.shape == "linear" else f" in {self.warp.shape}")


def family_basis(family: str, size: int, cell_degree: int, domain: tuple[float, float] | None) -> Basis:
    """Return the orthonormal functions of a family; `cell_degree` is for multiwavelets."""
    options = {"degree": cell_degree} if family == "multiwavelet" else {}
    return make_basis(family, size, domain, "orthonormal", **options)


@cache
def reference_basis(family: str, size: int, cell_degree: int) -> Basis:
    return family_basis(family, size, cell_degree, None if family == "hermite" else (-1, 1))
