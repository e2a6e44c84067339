"""The density that a fit by likelihood returns: a weighted sum of a squared tree and Gaussian mixtures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exacttensor.learn.density.mixtures.gaussians import Gaussians, check_chances, log_sum
from exacttensor.learn.density.tree.squared import SquaredDensity

_ROWS = 2**14


@dataclass(frozen=True)
class Blend:
    """p = Σᵢ weightsᵢ pᵢ, with the tree first. The weights are positive and sum to 1, so p is a density."""

    tree: SquaredDensity
    mixtures: tuple[Gaussians, ...]
    weights: np.ndarray

    def __post_init__(self) -> None:
        check_chances(self.weights, len(self.parts))

    @property
    def parts(self) -> tuple[SquaredDensity | Gaussians, ...]:
        return (self.tree, *self.mixtures)

    def log_parts(self, points: np.ndarray) -> np.ndarray:
        """Return the (parts, n) log pᵢ at (n, d) points."""
        blocks = np.split(points, range(_ROWS, len(points), _ROWS))
        return np.hstack([[part.log_density(block) for part in self.parts] for block in blocks])

    def _log_sum(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return log_sum(self.log_parts(points) + np.log(self.weights)[:, None])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return log p at (n, d) points; a NaN in a continuous variable is integrated out."""
        return self._log_sum(points)[0]

    def density(self, points: np.ndarray) -> np.ndarray:
        """Return p at (n, d) points."""
        return np.exp(self.log_density(points))

    def mass(self, sides: Sequence[np.ndarray]) -> np.ndarray:
        """Return the chance of n boxes, with a side for each column as in `Axis.grams`."""
        return self.weights @ [part.mass(sides) for part in self.parts]

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, d) independent draws."""
        counts = zip(self.parts, rng.multinomial(count, self.weights), strict=True)
        return np.vstack([part.sample(n, rng) for part, n in counts if n])[rng.permutation(count)]

    def marginal(self, columns: Sequence[int]) -> Self:
        """Return the density of these columns, in this order."""
        mixtures = tuple(mixture.marginal(columns) for mixture in self.mixtures)
        return replace(self, tree=self.tree.marginal(columns), mixtures=mixtures)

    def conditional(self, values: Mapping[int, float]) -> Self:
        """Return the density of the other columns, given `values[column]`."""
        weights = self.marginal(list(values))._log_sum(np.array([list(values.values())]))[1][:, 0]
        mixtures = tuple(mixture.conditional(values) for mixture in self.mixtures)
        return replace(self, tree=self.tree.conditional(values), mixtures=mixtures, weights=weights)
