"""Mixtures for ordered levels, such as ratings: each is a normal variable cut at thresholds.

Given a few common factors the discrete variables are independent, and Gauss–Hermite nodes stand for the factors.
So the result is a mixture like any other, but its many components cost one number a variable and factor.
"""

from itertools import product

import numpy as np
import scipy

from exacttensor.learn.density.mixtures.em import fit_gaussians
from exacttensor.learn.density.mixtures.gaussians import Coded, Coordinate, Gaussians
from exacttensor.learn.density.variables.axes import reference_basis

_TERMS = 24
_EXPLAINED = 0.97
"""The most of a variable's variance that the factors may hold."""
_STRAY = 0.002
"""The share of answers that do not follow the factors."""


def fit_ordinal(name: str, grid: tuple[int, int], columns: tuple[Coordinate, ...], rows: Coded) -> Gaussians:
    """Return a mixture on a `grid` of (factors, nodes), with the rows' marginals and about their correlations."""
    factors, nodes = grid
    single = fit_gaussians(name, columns, rows, np.ones((1, rows.z.shape[1])))
    sizes = [len(column) for column in columns if isinstance(column, np.ndarray)]
    marginals = np.split(single.chances[0], np.cumsum(sizes[:-1]))
    cuts = [scipy.special.ndtri(chances.cumsum()[:-1]) for chances in marginals]
    covariance, continuous = single.covariances[0], len(rows.z)
    loadings = _loadings(_latent_correlations(rows, marginals, cuts), continuous, factors)

    root = np.linalg.cholesky(covariance)
    white = np.linalg.solve(root, np.sqrt(covariance.diagonal())[:, None] * loadings[:continuous])
    left, links, right = np.linalg.svd(white, full_matrices=False)
    slopes = root @ (left * links.clip(max=_EXPLAINED**0.5)) @ right

    line, masses = np.polynomial.hermite_e.hermegauss(nodes)
    index = np.array(list(product(range(nodes), repeat=factors)))
    places, weights = line[index], (masses / masses.sum())[index].prod(axis=1)
    chances = [
        _chances(own, marginal, places @ loading, np.sqrt(1 - loading @ loading), weights)
        for own, marginal, loading in zip(cuts, marginals, loadings[continuous:], strict=True)
    ]
    means, left_over = single.means + places @ slopes.T, covariance - slopes @ slopes.T
    covariances = np.tile(left_over, (len(index), 1, 1))
    return Gaussians(name, columns, weights, means, covariances, np.hstack(chances))


def _latent_correlations(rows: Coded, marginals: list[np.ndarray], cuts: list[np.ndarray]) -> np.ndarray:
    """Return the correlations ρ of the normal variables, the continuous ones first.

    A level scores the mean of its interval. By Mehler's formula, scores with the coefficients a and b in
    Hermite polynomials have the covariance Σₙ aₙ bₙ ρⁿ.
    """
    scores, series = [], [np.eye(_TERMS)[0]] * len(rows.z)
    for chances, own in zip(marginals, cuts, strict=True):
        # Each Hermite function times the first is a normalised polynomial times the normal density.
        values = reference_basis("hermite", _TERMS, 0).evaluate(own / np.sqrt(2))
        values = values * values[:, :1] / np.sqrt(2)
        score = -np.diff(np.pad(values[:, 0], 1)) / chances
        scores.append(score[:, None])
        series.append(np.diff(score) @ values / np.sqrt(np.arange(1, _TERMS + 1) * (chances @ score**2 or 1)))
    scored = np.vstack([rows.z, (rows.indicators @ scipy.linalg.block_diag(*scores)).T])
    scored -= scored.mean(axis=1, keepdims=True)
    scored /= np.linalg.norm(scored, axis=1, keepdims=True).clip(1e-9)
    seen, terms = scored @ scored.T, np.einsum("in,jn->nij", series, series)
    found = np.zeros_like(seen)
    for step in 0.5 ** np.arange(1, 12):
        found += step * np.sign(seen - found * np.polynomial.polynomial.polyval(found, terms, tensor=False))
    return found


def _loadings(correlations: np.ndarray, continuous: int, factors: int) -> np.ndarray:
    """Return (d, factors) loadings by principal axes. Pairs of continuous variables need no factor."""
    free = np.eye(len(correlations), dtype=bool)
    free[:continuous, :continuous] = True
    for _ in range(12):
        values, vectors = np.linalg.eigh(correlations)
        loadings = (vectors * np.sqrt(values.clip(0)))[:, -factors:]
        loadings /= np.sqrt((loadings**2).sum(axis=1, keepdims=True) / _EXPLAINED).clip(1)
        correlations = np.where(free, loadings @ loadings.T, correlations)
    return loadings


def _chances(
    cuts: np.ndarray, marginal: np.ndarray, centres: np.ndarray, noise: float, weights: np.ndarray
) -> np.ndarray:
    """Return one variable's (components, levels) chances, scaled so that few nodes still give its marginal."""
    below = scipy.special.ndtr((cuts - centres[:, None]) / noise)
    chances = (1 - _STRAY) * np.diff(below, prepend=0, append=1) + _STRAY * marginal
    for _ in range(12):
        chances *= marginal / (weights @ chances)
        chances /= chances.sum(axis=1, keepdims=True)
    return chances
