"""The tree of a density: a squared tree function mixed with a little of an independent background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exacttensor.learn.density.tree.cumulative import squared_mass
from exacttensor.learn.density.tree.marginals import draw_squared, log_squared
from exacttensor.learn.density.variables.axes import Axis
from exacttensor.tensors.tree_tensor import TreeTensor


@dataclass(frozen=True)
class SquaredDensity:
    """p = (1 − ε) g² + ε Πⱼ qⱼ, integrated over the variables that are not `visible`.

    g has the unit `tensor` as coefficients in the orthonormal functions of `axes`, so ∫g² = 1, and
    each qⱼ is a density; hence p ≥ 0 and ∫p = 1. Columns are in the order of `visible`.
    """

    tensor: TreeTensor
    axes: tuple[Axis, ...]
    background_share: float
    visible: tuple[int, ...]

    @property
    def visible_axes(self) -> tuple[Axis, ...]:
        return tuple(self.axes[variable] for variable in self.visible)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return log p at (n, visible) points; a NaN is integrated out."""
        features, log_background, sizes = {}, np.zeros(len(points)), self.tensor.shape
        for variable, x in zip(self.visible, points.T, strict=True):
            absent = np.isnan(x)
            features[variable], log_q = self.axes[variable].features(np.where(absent, 0, x), sizes[variable])
            features[variable][0, absent], log_q[absent] = np.nan, 0
            log_background += log_q
        return log_background + self._log_ratio(log_squared(self.tensor.orthogonalised(), features))

    def _log_ratio(self, log_square: np.ndarray) -> np.ndarray:
        """Return log(p/q) from log(g²/q)."""
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log1p(-self.background_share) + log_square, np.log(self.background_share))

    def mass(self, sides: Sequence[np.ndarray]) -> np.ndarray:
        """Return the chance of n boxes, with a side for each column as in `Axis.grams`."""
        squared = squared_mass(self.tensor, self.axes, dict(zip(self.visible, sides, strict=True)))
        background = [axis.background_mass(side) for axis, side in zip(self.visible_axes, sides, strict=True)]
        return (1 - self.background_share) * squared + self.background_share * np.prod(background, axis=0)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, visible) independent draws."""
        points = draw_squared(self.tensor.orthogonalised(), self.axes, count, rng)[:, self.visible]
        background = np.flatnonzero(rng.random(count) < self.background_share)
        for column, variable in enumerate(self.visible):
            points[background, column] = self.axes[variable].draw_background(len(background), rng)
        return points

    def marginal(self, columns: Sequence[int]) -> Self:
        """Return the density of these columns, in this order."""
        return replace(self, visible=tuple(self.visible[column] for column in columns))

    def conditional(self, values: Mapping[int, float]) -> Self:
        """Return the density of the other columns, given `values[column]`."""
        given = {}
        for column, value in values.items():
            variable = self.visible[column]
            given[variable] = self.axes[variable].features(np.array([value]), self.tensor.shape[variable])[0]
        log_ratio = self._log_ratio(log_squared(self.tensor.orthogonalised(), given))[0]
        with np.errstate(divide="ignore"):
            share = min(float(np.exp(np.log(self.background_share) - log_ratio)), 1.0)
        kept = [variable for variable in range(len(self.axes)) if variable not in given]
        if share < 1:
            amplitude = self.tensor.contract({variable: one[:, 0] for variable, one in given.items()})
        else:  # g vanishes here, so the amplitude has no weight
            amplitude = TreeTensor.from_factors([self.axes[variable].marginal for variable in kept])
        return replace(
            self,
            tensor=amplitude.normalised(),
            axes=tuple(self.axes[variable] for variable in kept),
            background_share=share,
            visible=tuple(kept.index(variable) for variable in self.visible if variable not in given),
        )
