"""What a user would fit in the place of a tree density: Gaussian mixtures, and a Gaussian copula."""

import warnings

import numpy as np
from scipy import special, stats
from sklearn.covariance import LedoitWolf
from sklearn.mixture import GaussianMixture

COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
KERNELS = 3000
KNOTS = 600
"""The normal scores are interpolated between so many quantiles."""


def peer_scores(X: np.ndarray, new_X: np.ndarray) -> dict[str, float]:
    """Return each peer's mean log density on the new rows."""
    centre, scale = X.mean(axis=0), X.std(axis=0)
    X, new_X = (X - centre) / scale, (new_X - centre) / scale
    with warnings.catch_warnings(action="ignore"):
        scores = {"Gaussian mixture": _mixture(X, new_X), "Gaussian copula": _copula(X, new_X)}
    return {name: score - np.log(scale).sum() for name, score in scores.items()}


def _mixture(X: np.ndarray, new_X: np.ndarray) -> float:
    """The better of scikit-learn's mixtures whose size BIC chooses, and a fifth of the rows chooses."""
    held_out, rest = np.split(X, [len(X) // 5])
    fits, checks = [], []
    for count in (count for count in COUNTS if 4 * count <= len(X)):
        fits.append(GaussianMixture(count, random_state=0).fit(X))
        checks.append(GaussianMixture(count, random_state=0).fit(rest).score(held_out))
        if np.argmax(checks) < len(checks) - 3:
            break
    return max(min(fits, key=lambda fit: fit.bic(X)).score(new_X), fits[np.argmax(checks)].score(new_X))


def _copula(X: np.ndarray, new_X: np.ndarray) -> float:
    """Kernel estimates in asinh of the robustly scaled columns; the better of a plain and a shrunk correlation."""
    low, middle, high = np.quantile(X, [0.25, 0.5, 0.75], axis=0)
    width = np.where(high > low, high - low, 1)
    seen, new = (np.arcsinh((rows - middle) / width) for rows in (X[:KERNELS], new_X))
    total = -np.log(width * np.cosh(new)).sum(axis=1).mean()
    scores = np.empty((len(seen) + len(new), X.shape[1]))
    for j, x in enumerate(seen.T):
        bandwidth = 1.06 * x.std() * len(x) ** -0.2
        points = np.r_[x, new[:, j]]
        knots = np.quantile(points, special.ndtr(np.linspace(-5, 5, KNOTS)), method="nearest")
        chances = special.ndtr((knots[:, None] - x) / bandwidth).mean(axis=1)
        scores[:, j] = np.interp(points, knots, special.ndtri(chances.clip(1e-12, 1 - 1e-12)))
        squares = ((new[:, [j]] - x) / bandwidth) ** 2 / 2
        least = squares.min(axis=1)
        sums = np.exp(least[:, None] - squares).mean(axis=1)
        total += np.mean(np.log(sums / (bandwidth * np.sqrt(2 * np.pi))) - least)
    z, new_z = np.split(scores, [len(seen)])
    gaussians = (GaussianMixture().fit(z), LedoitWolf().fit(z))
    return total + max(one.score(new_z) for one in gaussians) - stats.norm.logpdf(new_z).sum(axis=1).mean()
