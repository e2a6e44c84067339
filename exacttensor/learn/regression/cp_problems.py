"""A sum of products seen one factor at a time: the CP format, and the rank-one corrections of trees."""

from collections.abc import Iterator, Sequence

import numpy as np

from exacttensor.learn.regression.prior import Prior
from exacttensor.learn.regression.ridge_solver import HEAVIEST, CoreProblem
from exacttensor.tensors.cp import CPTensor


def random_product(sizes: Sequence[int], rng: np.random.Generator, spread: float = 1.0) -> CPTensor:
    """Return a product near the constant 1, from which any few variables can come forward."""
    spread /= np.sqrt(len(sizes))
    factors = [
        np.eye(size)[0] + spread * rng.standard_normal(size) * 0.5 ** np.arange(size) for size in sizes
    ]
    return CPTensor(factor[:, None] for factor in factors)


class ProductProblems:
    """The factors of a CP tensor at samples, with the interface of `TreeProblems`.

    Each term pays its own prior norm, the first one about the prior's mean, so that terms gain nothing by
    cancelling. The scale travels with the factor in hand, and products of the others never divide.
    """

    def __init__(self, tensor: CPTensor, features: Sequence[np.ndarray], prior: Prior) -> None:
        self.features, self.prior, self.rows = features, prior, len(features[0])
        self.cores = [np.ldexp(tensor.factors[0], tensor.exponent), *tensor.factors[1:]]

    def tensor(self) -> CPTensor:
        """Return the present tensor."""
        return CPTensor(self.cores)

    def values(self) -> np.ndarray:
        """Return the function at the samples."""
        return self.tensor().contract_rows(map(self._feature, range(len(self.cores)))).to_float()

    def problems(self, noise_level: float = 0.0) -> Iterator[CoreProblem]:
        """Yield the problem of each factor, which may then be replaced. `noise_level` is for trees only."""
        prior, rows = self.prior, self.rows
        strength = prior.strength(rows)
        before = np.ones((self.cores[0].shape[1], rows + 2))
        after = [before]
        for variable in range(len(self.cores) - 1, 0, -1):
            after.append(self._passed(after[-1], variable, variable - 1))
        for variable in range(len(self.cores)):
            others, size = before * after.pop(), len(self.cores[variable])
            norms = np.minimum(strength * others[:, -2], HEAVIEST)
            penalty = np.minimum(np.outer(prior.weights(variable, size, rows), norms), HEAVIEST)
            linear = np.zeros_like(penalty)
            linear[0, 0] = strength * prior.mean * others[0, -1]
            yield CoreProblem(
                variable, variable, [self._feature(variable), others[:, :rows].T], penalty, linear
            )
            if after:
                before = self._passed(before, variable, variable + 1)

    def _feature(self, variable: int) -> np.ndarray:
        return self.features[variable][:, : len(self.cores[variable])]

    def _passed(self, product: np.ndarray, source: int, target: int) -> np.ndarray:
        """Hand a factor's scale to the next, and multiply its values, prior norms and means into `product`."""
        factor = self.cores[source]
        scales = np.linalg.norm(factor, axis=0)
        constants = np.eye(len(factor), 1).repeat(len(scales), axis=1)
        self.cores[source] = factor = np.divide(factor, scales, out=constants, where=scales > 0)
        self.cores[target] = self.cores[target] * scales
        norms = self.prior.weights(source, len(factor), self.rows) @ factor**2
        summary = np.column_stack([factor.T @ self._feature(source).T, norms, factor[0]])
        return np.minimum(product * summary, 1e100)
