"""A Gaussian prior on the coefficients of a regression, with its variances chosen by the evidence.

The coefficient of φ_k₁(x₁)⋯φ_k_d(x_d) has variance amplitude × ∏ⱼ variances[j][kⱼ], and the constant
function of each variable has variance 1. Weak variables, high degrees and high-order interactions are
therefore all unlikely, and the penalty of a tree tensor is a contraction like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import expit

from exacttensor.learn.regression.ridge_solver import HEAVIEST
from exacttensor.learn.regression.screening import Interaction, significant_terms

EVIDENCE_ROWS = 400
"""The evidence costs the cube of its rows, so it sees this many at most."""
SMALLEST_VARIANCE = 1e-40


@dataclass
class Prior:
    """Prior variances about the constant function `mean`, and the variance of the noise."""

    variances: list[np.ndarray]
    amplitude: float
    noise: float
    mean: float = 0.0

    def __post_init__(self) -> None:
        self._learned_noise = self.noise

    def renew(self, noise: float, least: float) -> None:
        """Take in the noise that a model leaves, but believe no less than `least`.

        The variances say nothing of details below the noise at which they were learned, so there the
        penalty gives way faster than the noise falls; otherwise it would hold up the error that sets it.
        """
        level = max(min(noise, self._learned_noise), least)
        self.noise = max(level * min(level / self._learned_noise, 1), 1e-32)

    def strength(self, rows: int) -> float:
        """Return λ, the weight of the squared prior norm beside the mean squared error of `rows` rows."""
        return self.noise / (self.amplitude * rows)

    def weights(self, variable: int, size: int, rows: int) -> np.ndarray:
        """Return the inverse variances of a variable's first functions, capped where they silence them."""
        return 1 / np.maximum(self.variances[variable][:size], self._silent(rows))

    def relax(self, variable: int, gains: np.ndarray, residual: np.ndarray) -> None:
        """Raise the variance of each degree that the rows want more of than noise can explain.

        `gains` is (size, rank), from the variable's core. If the prior is right, rows × gains / noise is
        no more than a χ² variable in each entry. The evidence saw few rows, so it misses faint terms.
        """
        (size, rank), rows = gains.shape, len(residual)
        noise = max(self.noise, residual @ residual / rows)
        excess = gains.sum(axis=1) * rows / noise / (rank + 3 * np.sqrt(rank) + 6)
        variances = self.variances[variable][:size]
        raised = np.minimum(np.maximum(variances, self._silent(rows)) * 4 * excess, 1)
        np.maximum(variances, raised, out=variances, where=excess > 1)

    def admit(self, term: Interaction) -> None:
        """Raise variances, evenly, until a term that the rows have shown is no longer unlikely."""
        present = np.array([self.variances[variable][degree] for variable, degree in term.degrees.items()])
        wanted = min(term.coefficient**2 / self.amplitude, 1)
        if present.prod() < wanted:
            least = min(wanted ** (1 / len(present)), wanted / present.max() if len(present) > 1 else 1)
            for variable, degree in term.degrees.items():
                self.variances[variable][degree] = max(self.variances[variable][degree], least)

    def centred(self, features: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        """Return the targets less the mean. The first feature is 1, or the root of a row's weight."""
        return targets - self.mean * features[0][:, 0]

    def covariance(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Return the covariance of the targets at some rows, noise included."""
        pairs = zip(features, self.variances, strict=True)
        kernel = self.amplitude * reduce(np.multiply, (f * v[: f.shape[1]] @ f.T for f, v in pairs))
        return kernel + np.diag(self.noise + 1e-11 * kernel.diagonal())

    def _silent(self, rows: int) -> float:
        return self.strength(rows) / HEAVIEST


def flat_prior(sizes: Sequence[int]) -> Prior:
    """Return the prior of plain least squares: no penalty."""
    return Prior([np.ones(size) for size in sizes], amplitude=np.inf, noise=1.0)


def evidence_prior(
    features: Sequence[np.ndarray], detail: Sequence[np.ndarray], targets: np.ndarray
) -> Prior:
    """Return the prior of greatest marginal likelihood on m rows, for targets of unit variance.

    The functions of variable j whose level in `detail[j]` is k share the variance γⱼ ρⱼᵏ equally.
    The strengths γ and decays ρ are drawn towards common values, which keeps a few rows from singling out
    a variable by chance. Cost O(d m² b + m³) an iteration, for b functions.
    """
    features = [np.ascontiguousarray(feature) for feature in features]
    roots, d = features[0][:, 0], len(features)
    mean = float(targets @ roots / (roots @ roots))
    targets = targets - mean * roots
    sizes = [feature.shape[1] for feature in features]
    # The product of d factors 1 + γ⋯ must stay in range, also on a row that is extreme in all of them.
    strongest = min(4.0, np.log(30 / d))
    first = Prior([np.full(size + 1, 0.1 / d) for size in sizes], amplitude=np.e, noise=1.0)
    for term in significant_terms(features, sizes, targets):
        first.admit(term)
    strengths = np.minimum([np.log(variances.max()) for variances in first.variances], strongest)
    start = np.concatenate([strengths, np.full(d, -1.5), [1.0, -1.5]])
    bounds = [(-16.0, strongest)] * d + [(-6.0, 3.0)] * d + [(-1.0, 8.0), (-13.0, 1.0)]
    best = minimize(
        _negative_log_posterior,
        start,
        args=(features, detail, targets),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxfun": 40, "ftol": 1e-4},
    )
    return replace(_prior(best.x, detail), mean=mean)


def _prior(parameters: np.ndarray, detail: Sequence[np.ndarray]) -> Prior:
    """Read (log γ, logit ρ, log amplitude, log noise)."""
    variances = []
    for strength, decay, levels in zip(*parameters[:-2].reshape(2, -1), detail, strict=True):
        shares = expit(decay) ** levels / np.bincount(levels)[levels]
        variances.append(np.append(1.0, np.maximum(np.exp(strength) * shares, SMALLEST_VARIANCE)))
    return Prior(variances, *np.exp(parameters[-2:]))


def _negative_log_posterior(
    parameters: np.ndarray, features: Sequence[np.ndarray], detail: Sequence[np.ndarray], targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return minus the log posterior of the parameters, and its gradient."""
    prior = _prior(parameters, detail)
    roots = [feature * np.sqrt(variance) for feature, variance in zip(features, prior.variances, strict=True)]
    kernel = np.full((len(targets),) * 2, prior.amplitude)
    factor = np.empty_like(kernel)
    for root in roots:
        kernel *= np.matmul(root, root.T.copy(), out=factor)
    cholesky, _ = lapack.dpotrf(kernel + np.diag(prior.noise + 1e-11 * np.diag(kernel)), lower=True)
    weights, _ = lapack.dpotrs(cholesky, targets, lower=True)
    value = targets @ weights / 2 + np.log(np.diag(cholesky)).sum()

    lower, _ = lapack.dpotri(cholesky, lower=True, overwrite_c=True)
    sensitivity = (lower + np.tril(lower, -1).T - np.outer(weights, weights)) / 2
    kernel *= sensitivity
    gradient = np.zeros_like(parameters)
    gradient[-2:] = kernel.sum(), prior.noise * np.trace(sensitivity)
    values, slopes = parameters[:-2].reshape(2, -1), gradient[:-2].reshape(2, -1)
    for j, root in enumerate(roots):
        np.matmul(root, root.T.copy(), out=factor)
        others = np.divide(kernel, factor, out=factor)
        by_degree = np.einsum("ik,ik->k", others @ root, root)[1:]
        slopes[:, j] = by_degree.sum(), by_degree @ detail[j] * expit(-values[1, j])

    spread = (values - values.mean(axis=1, keepdims=True)) / np.array([[2.5], [1.5]]) ** 2
    slopes += spread
    return value + (spread * values).sum() / 2, gradient
