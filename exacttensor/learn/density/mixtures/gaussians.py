"""A mixture of Gaussians in transformed coordinates, with a categorical factor for each discrete variable."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from exacttensor.errors import MismatchError
from exacttensor.learn.density.mixtures.marginal_transform import MarginalTransform
from exacttensor.learn.inputs.sampling import row_blocks
from exacttensor.storage.archive import Record

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Coordinate = MarginalTransform | np.ndarray
"""The transform of a continuous variable, or the ascending levels of a discrete one."""


class Coded(NamedTuple):
    """n rows: (continuous, n) coordinates, (n, levels) indicators, and the log of each row's Jacobian."""

    z: np.ndarray
    indicators: "csr_array"
    log_slope: np.ndarray

    @classmethod
    def of(cls, columns: Sequence[Coordinate], points: np.ndarray) -> "Coded":
        from scipy.sparse import csr_array

        z, codes, log_slope, levels = [], [], np.zeros(len(points)), 0
        for column, x in zip(columns, points.T, strict=True):
            if isinstance(column, MarginalTransform):
                value, slope = column(x)
                z.append(value)
                slope[np.isnan(x)] = 0
            else:
                code = np.searchsorted(column[:-1], x)
                slope = np.where(column[code] == x, 0, -np.inf)
                codes.append(levels + code)
                levels += len(column)
            log_slope += slope
        places, starts = np.array(codes, int).T.ravel(), len(codes) * np.arange(len(points) + 1)
        indicators = csr_array((np.ones(len(places)), places, starts), (len(points), levels))
        return cls(np.reshape(z, (-1, len(points))), indicators, log_slope)

    def centred(self, means: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield blocks of rows, with their (components, continuous, rows) offsets from the means."""
        for rows in row_blocks(self.z.shape[1], 2 * means.size):
            yield rows, self.z[:, rows] - means[:, :, None]

    def log_normal(self, means: np.ndarray, covariances: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """Return the (components, n) logarithms of weighted normal densities at z."""
        roots = np.linalg.cholesky(covariances)
        white = np.linalg.inv(roots) / np.sqrt(2)
        logs = np.empty((len(roots), self.z.shape[1]))
        for block, offsets in self.centred(means):
            scores = white @ offsets
            logs[:, block] = -np.einsum("kan,kan->kn", scores, scores)
        volumes = np.log(np.sqrt(2 * np.pi) * roots.diagonal(0, 1, 2)).sum(axis=1)
        logs += (log_weights - volumes)[:, None]
        return logs


def log_sum(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log Σₖ exp(logs[k]), and each term's share of the sum; scipy would take two slow passes."""
    top = logs.max(axis=0)
    shares = np.exp((logs - np.where(top > -np.inf, top, 0)).clip(-600))
    total = shares.sum(axis=0)
    return top + np.log(total), shares / total


def _normal_chances(limits: np.ndarray, correlations: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the chance that standard normal variables lie below each row of limits; 0 for a row of no weight."""
    from scipy.special import ndtr
    from scipy.stats import multivariate_normal

    singles = ndtr(limits)
    chances, binding = singles.prod(axis=1) * (weights > 0), singles < 1
    joint = (singles.min(axis=1, initial=1) * weights > 1e-16) & (binding.sum(axis=1) > 1)
    for kept in np.unique(binding[joint], axis=0):
        rows = joint & (binding == kept).all(axis=1)
        law = multivariate_normal(None, correlations[np.ix_(kept, kept)], allow_singular=True, seed=0)
        chances[rows] = law.cdf(limits[np.ix_(rows, kept)])
    return chances


def check_chances(chances: np.ndarray, count: int) -> None:
    """Refuse rows that are not `count` positive numbers with the sum 1."""
    if chances.shape[-1] != count or not ((chances > 0).all() and np.allclose(chances.sum(axis=-1), 1, 1e-9)):
        raise MismatchError("the weights of a mixture are not positive with the sum 1")


@dataclass(frozen=True)
class Gaussians:
    """p(x) = Σₖ weightsₖ N(z(x); meansₖ, covariancesₖ) |dz/dx| Πⱼ chancesₖⱼ(xⱼ).

    Each coordinate of z depends on one variable, so marginals and conditionals are of the same form.
    `chances` is (components, levels), with the levels of all discrete variables side by side.
    """

    name: str
    columns: tuple[Coordinate, ...]
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    chances: np.ndarray

    def log_terms(self, rows: Coded) -> np.ndarray:
        """Return the (components, n) logarithms of the terms of p, without the Jacobian."""
        logs = rows.log_normal(self.means, self.covariances, np.log(self.weights))
        return logs + (rows.indicators @ np.log(self.chances).T).T if self.chances.size else logs

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return log p at (n, d) points; a NaN in a continuous variable is integrated out."""
        rows = Coded.of(self.columns, points)
        if not np.isnan(points).any():
            return log_sum(self.log_terms(rows))[0] + rows.log_slope
        logs = (rows.indicators @ np.log(self.chances).T).T
        present, log_weights = ~np.isnan(rows.z), np.log(self.weights)
        order = np.lexsort(present)
        for alike in np.split(order, 1 + np.flatnonzero(np.diff(present[:, order]).any(axis=0))):
            kept = np.flatnonzero(present[:, alike[0]])
            own = rows._replace(z=rows.z[kept[:, None], alike])
            means, covariances = self.means[:, kept], self.covariances[:, kept[:, None], kept]
            logs[:, alike] += own.log_normal(means, covariances, log_weights)
        return log_sum(logs)[0] + rows.log_slope

    def mass(self, sides: Sequence[np.ndarray]) -> np.ndarray:
        """Return the chance of n boxes, with a side for each column as in `Axis.grams`.

        From three bounded continuous variables on, scipy estimates it by quasi-random points, to about 1e-5.
        """
        chances, limits = np.repeat(self.weights[:, None], len(sides[0]), axis=1), []
        for position, (column, side) in enumerate(zip(self.columns, sides, strict=True)):
            if isinstance(column, MarginalTransform):
                limits.append(column.upper_limits(side))
            else:
                chances *= self.chances[:, self._places([position])[1]] @ side.T
        z = np.reshape(limits, (-1, len(sides[0]))).T
        for own, mean, covariance in zip(chances, self.means, self.covariances, strict=True):
            deviations = np.sqrt(covariance.diagonal())
            own *= _normal_chances(
                (z - mean) / deviations, covariance / np.outer(deviations, deviations), own
            )
        return chances.sum(axis=0)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, d) draws, in the order of the components."""
        counts = rng.multinomial(count, self.weights)
        parts = list(zip(counts, self.means, np.linalg.cholesky(self.covariances), strict=True))
        z = np.hstack([mean[:, None] + root @ rng.normal(size=(len(mean), n)) for n, mean, root in parts])
        points = np.empty((count, len(self.columns)), order="F")
        for position, column in enumerate(self.columns):
            continuous, levels = self._places([position])
            if isinstance(column, MarginalTransform):
                points[:, position] = column.inverse(z[continuous[0]])
            else:
                draws = zip(counts, self.chances[:, levels], strict=True)
                points[:, position] = np.concatenate([rng.choice(column, n, p=p) for n, p in draws])
        return points

    def _places(self, positions: Sequence[int]) -> tuple[list[int], list[int]]:
        """Return where these variables are in `means` and in `chances`."""
        sizes = [0 if isinstance(column, MarginalTransform) else len(column) for column in self.columns]
        continuous = [sizes[:j].count(0) for j in positions if not sizes[j]]
        return continuous, [k for j in positions for k in range(sum(sizes[:j]), sum(sizes[: j + 1]))]

    def marginal(self, positions: Sequence[int]) -> Self:
        """Return the density of these variables, in this order."""
        continuous, levels = self._places(positions)
        return replace(
            self,
            columns=tuple(self.columns[j] for j in positions),
            means=self.means[:, continuous],
            covariances=self.covariances[:, continuous][:, :, continuous],
            chances=self.chances[:, levels],
        )

    def conditional(self, values: Mapping[int, float]) -> Self:
        """Return the density of the other variables, given `values[position]`."""
        others = [j for j in range(len(self.columns)) if j not in values]
        given, rest = self.marginal(list(values)), self.marginal(others)
        row = Coded.of(given.columns, np.array([list(values.values())]))
        known = len(row.z)
        roots = np.linalg.cholesky(self.marginal([*values, *others]).covariances)
        scores = np.linalg.solve(roots[:, :known, :known], row.z - given.means[:, :, None])
        return replace(
            rest,
            weights=log_sum(given.log_terms(row))[1][:, 0],
            means=rest.means + (roots[:, known:, :known] @ scores)[:, :, 0],
            covariances=roots[:, known:, known:] @ roots[:, known:, known:].swapaxes(1, 2),
        )

    @property
    def storage(self) -> int:
        return self.weights.size + self.means.size * (self.means.shape[1] + 3) // 2 + self.chances.size

    def __str__(self) -> str:
        count = len(self.weights)
        return f"{count} {self.name}{'s' * (count > 1)}"

    def to_record(self) -> Record:
        return asdict(self)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        columns = tuple(
            MarginalTransform(**one) if isinstance(one, dict) else one for one in record["columns"]
        )
        found = cls(**{**record, "columns": columns})
        count, (continuous, levels) = len(found.means), found._places(range(len(columns)))
        shapes = [part.shape for part in (found.means, found.covariances, found.chances)]
        if shapes != [(count, len(continuous)), (count, *[len(continuous)] * 2), (count, len(levels))]:
            raise MismatchError("the components of a mixture do not fit its variables")
        check_chances(found.weights, count)
        for position, column in enumerate(columns):
            if not isinstance(column, MarginalTransform):
                check_chances(found.marginal([position]).chances, len(column))
        return found
