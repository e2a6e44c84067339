"""The truncated normal distribution of Nouy's slides, and the L² error of an estimate of it."""

from collections.abc import Callable

import numpy as np

COVARIANCE = np.array(
    [
        [2, 0, 0.5, 1, 0, 0.5],
        [0, 1, 0, 0, 0.5, 0],
        [0.5, 0, 2, 0, 0, 1],
        [1, 0, 0, 3, 0, 0],
        [0, 0.5, 0, 0, 1, 0],
        [0.5, 0, 1, 0, 0, 2],
    ]
)
HALF_WIDTHS = 5 * np.sqrt(COVARIANCE.diagonal())
DOMAIN = [(-half, half) for half in HALF_WIDTHS.tolist()]
VOLUME = float(np.prod(2 * HALF_WIDTHS))
LEAST_RISK = -VOLUME / float(np.sqrt(np.linalg.det(4 * np.pi * COVARIANCE)))
"""−‖p‖², relative to the uniform probability measure on the box."""


def draw(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (count, 6) samples."""
    points = rng.multivariate_normal(np.zeros(6), COVARIANCE, count + count // 1000 + 10, method="cholesky")
    return points[(np.abs(points) <= HALF_WIDTHS).all(axis=1)][:count]


def _normal(points: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    squares = ((points @ np.linalg.inv(covariance)) * points).sum(axis=1)
    return np.exp(-squares / 2) / np.sqrt(np.linalg.det(2 * np.pi * covariance))


def error_nodes(count: int = 40_000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points, weights and true densities, such that Σ weights · h(points) estimates ∫h.

    The points are drawn from the normal distribution, and a few uniformly, so that errors in the
    tails count too. The box cuts off a mass of 3e-6, which the true densities are not rescaled by.
    """
    rng = np.random.default_rng(2019)
    few = count // 10
    near = rng.multivariate_normal(np.zeros(6), COVARIANCE, count - few, method="cholesky")
    points = np.vstack([near, rng.uniform(-HALF_WIDTHS, HALF_WIDTHS, (few, 6))])
    inside = (np.abs(points) <= HALF_WIDTHS).all(axis=1)
    normal = _normal(points, COVARIANCE)
    return points, 1 / ((count - few) * normal + few * inside / VOLUME), normal * inside


def relative_error(pdf: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return a Monte Carlo estimate of ‖pdf − p‖ / ‖p‖ in L²."""
    points, weights, true = error_nodes()
    return float(np.sqrt((weights @ (pdf(points) - true) ** 2) / (weights @ true**2)))
