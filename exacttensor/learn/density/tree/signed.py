"""The L² estimate of a density: a plain tree function on a box, which may be negative."""

from dataclasses import dataclass

import numpy as np

from exacttensor.functions.tree import TreeFunction
from exacttensor.learn.density.variables.axes import Axis, DiscreteAxis
from exacttensor.tensors.messages import Samples
from exacttensor.tensors.tree_tensor import TreeTensor


@dataclass(frozen=True)
class SignedDensity:
    """`tensor` holds the density relative to the uniform probability measure, in bases orthonormal for it."""

    tensor: TreeTensor
    axes: tuple[Axis, ...]

    @property
    def visible(self) -> tuple[int, ...]:
        return tuple(range(len(self.axes)))

    @property
    def visible_axes(self) -> tuple[Axis, ...]:
        return self.axes

    def function(self) -> TreeFunction:
        """Return the density by Lebesgue measure, and by counting for discrete variables."""
        bases = [axis.basis(size) for axis, size in zip(self.axes, self.tensor.shape, strict=True)]
        cores = list(self.tensor.cores)
        for node, basis in zip(self.tensor.tree.leaf, bases, strict=True):
            cores[node] = cores[node] / np.sqrt(float(basis.domain.length))
        return TreeFunction(self.tensor.with_cores(cores), bases)

    def density(self, points: np.ndarray) -> np.ndarray:
        """Return the estimate at (n, d) points; 0 outside the box."""
        inside = np.isfinite([axis.log_broad(x) for axis, x in zip(self.axes, points.T, strict=True)]).all(
            axis=0
        )
        values = np.zeros(len(points))
        if inside.any():
            values[inside] = self.function()(points[inside], extrapolate=True)
        return values

    def cumulative(self, points: np.ndarray) -> np.ndarray:
        """Return the integral of the estimate below each of (n, d) points."""
        integrals = []
        for axis, x, size in zip(self.axes, points.T, self.tensor.shape, strict=True):
            constant = np.full((size, 1), size**-0.5) if isinstance(axis, DiscreteAxis) else np.eye(size, 1)
            integrals.append(axis.grams(axis.below(x), np.eye(size), constant)[:, :, 0])
        up, exponents = Samples(self.tensor.tree, integrals).upward(self.tensor.cores)
        return np.ldexp(up[-1][:, 0], sum(exponents) + self.tensor.exponent)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the logarithm of the estimate; −inf where it is not positive."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(self.density(points), 0))
