"""Genz's six families of test integrands on the unit cube, with their integrals in closed form."""

from collections.abc import Callable

import mpmath
import numpy as np
from scipy.special import erf

SMOOTH = ("oscillatory", "product peak", "corner peak", "Gaussian")
FAMILIES = (*SMOOTH, "continuous", "discontinuous")
DIFFICULTY = dict(zip(FAMILIES, (9.0, 7.25, 1.85, 7.03, 20.4, 4.3), strict=True))
"""The sum of the steepnesses, as Novak and Ritter chose it."""


def integrand(family: str, dimension: int, seed: int, harder: float = 1) -> tuple[Callable, float]:
    """Return a function of (n, d) points with random parameters, and its integral."""
    rng = np.random.default_rng([seed, dimension])
    a, u = rng.uniform(size=(2, dimension))
    a *= harder * DIFFICULTY[family] / a.sum()
    if family == "oscillatory":
        phase = 2 * np.pi * u[0]
        return lambda X: np.cos(phase + X @ a), np.cos(phase + a.sum() / 2) * np.prod(np.sinc(a / 2 / np.pi))
    if family == "product peak":
        integral = np.prod(a * (np.arctan(a * (1 - u)) + np.arctan(a * u)))
        return lambda X: 1 / (a**-2 + (X - u) ** 2).prod(axis=1), integral
    if family == "corner peak":  # s^-(d+1) is the Laplace transform of t^d / d!

        def transformed(t: mpmath.mpf) -> mpmath.mpf:
            return (
                mpmath.exp(-t)
                * mpmath.fprod(-mpmath.expm1(-t * k) / k for k in a)
                / mpmath.factorial(dimension)
            )

        with mpmath.workdps(20):
            scale = transformed(mpmath.mpf(dimension))
            integral = scale * mpmath.quad(
                lambda t: transformed(t) / scale, np.linspace(0, 3 * dimension + 60, 8)
            )
        return lambda X: (1 + X @ a) ** -(dimension + 1.0), float(integral)
    if family == "Gaussian":
        integral = np.prod(np.sqrt(np.pi) / 2 / a * (erf(a * (1 - u)) + erf(a * u)))
        return lambda X: np.exp(-((X - u) ** 2) @ a**2), integral
    if family == "continuous":
        return lambda X: np.exp(-np.abs(X - u) @ a), np.prod((-np.expm1(-a * u) - np.expm1(-a * (1 - u))) / a)
    ends = np.concatenate([u[:2], np.ones(dimension - 2)])
    return lambda X: np.exp(X @ a) * (X[:, :2] <= u[:2]).all(axis=1), np.prod(np.expm1(a * ends) / a)
