"""Covariances from few rows: posterior means, under priors whose weight has the most evidence."""

import numpy as np
import scipy

_WEIGHTS = 4.0 ** np.arange(-18, 9)
"""What a prior may be worth, in rows."""
_FLOOR = 1e-11
"""The width² of an exact relation, where the bulk of the data has about 1. It is the same in all components,
or splitting one would seem to pay."""


def _evidence(spectra: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the (k, weights) log evidence of inverse Wishart priors of mean Ψ, up to a constant for each k.

    `spectra` are the (k, d) eigenvalues of Ψ⁻¹S, for scatter matrices S with `rows` degrees of freedom.
    """
    halves = (_WEIGHTS[:, None] + 2 + np.arange(spectra.shape[1])) / 2
    more, weights = rows[:, None, None] / 2, _WEIGHTS[:, None]
    misfit = (halves[:, -1:] + more) * np.log1p(spectra.clip(0)[:, None] / weights)
    return (
        scipy.special.gammaln(halves + more) - scipy.special.gammaln(halves) - more * np.log(weights) - misfit
    ).sum(axis=2)


def shrunk_covariances(scatters: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return (k, d, d) covariances, each drawn towards a multiple of the pooled one, and that to its diagonal."""
    dimension, rows = scatters.shape[1], (counts - 1).clip(0)
    if not dimension:
        return scatters
    scatters = scatters + _FLOOR * rows.clip(1)[:, None, None] * np.eye(dimension)
    freedom = max(rows.sum(), 1)
    total = scatters.sum(axis=0)
    deviations = np.sqrt(total.diagonal() / freedom)[:, None]
    total = total[None] / deviations / deviations.T
    pooled = _squared(deviations * _towards_identity(total, np.array([freedom]), np.zeros(1)))
    if len(counts) == 1:
        return pooled
    root = np.linalg.cholesky(pooled[0])
    white = np.linalg.inv(root)
    spreads = white @ scatters @ white.T
    sizes = ((np.trace(spreads, 0, 1, 2) + 1) / (rows * dimension + 1))[:, None, None]
    # A component of very few rows lies in a subspace by chance, so its prior has a least weight.
    return sizes * _squared(root @ _towards_identity(spreads / sizes, rows, dimension + 2 - rows))


def _towards_identity(scatters: np.ndarray, rows: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Return roots of covariances that keep the eigenvectors of the scatters, with less spread eigenvalues."""
    spectra, vectors = np.linalg.eigh(scatters)
    evidence = np.where(least[:, None] > _WEIGHTS, -np.inf, _evidence(spectra, rows))
    weights, dimension = _WEIGHTS[evidence.argmax(axis=1)], spectra.shape[1]
    values = (spectra.clip(0) + weights[:, None]) / (rows + weights)[:, None]
    # A light prior swamps the thinnest directions. With rows enough, none is needed.
    free = (weights < np.maximum(dimension, rows / 4)) & (rows > 1.2 * dimension + 10)
    if free.any():
        values[free] = _deconvolved(spectra[free] / rows[free, None], dimension / rows[free, None])
    return vectors * np.sqrt(values)[:, None]


def _deconvolved(spectra: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Return Ledoit and Wolf's quadratic-inverse shrinkage of (k, d) sample eigenvalues; `ratios` is d/n < 1."""
    spectra = spectra.clip(1e-30)
    widths = (ratios**2 / spectra.shape[1]) ** 0.35
    transform = (1 / (1 - spectra[:, None] / spectra[:, :, None] - 1j * widths[:, :, None])).mean(axis=2)
    values = spectra / np.abs(1 - ratios + ratios * transform) ** 2
    return values * (spectra.sum(axis=1) / values.sum(axis=1))[:, None]


def _squared(roots: np.ndarray) -> np.ndarray:
    """Return each R Rᵀ, with a diagonal raised past its rounding errors, so that it has a Cholesky factor."""
    return roots @ roots.swapaxes(1, 2) * (1 + 1e-14 * roots.shape[1] * np.eye(roots.shape[1]))
