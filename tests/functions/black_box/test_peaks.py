"""Peaks that random nodes would miss, and poles inside the domain, against closed forms."""

import math

import mpmath
import numpy as np
import pytest

import exacttensor as et
from exacttensor.errors import LimitError, MismatchError

ROOT = math.sqrt(math.pi)


@pytest.mark.parametrize(
    ("formula", "domain", "dimension", "true"),
    [
        ("exp(-x^2) + exp(-(x - 40)^2)", "line", 1, 2 * ROOT),
        ("exp(-x^2) + exp(-x^2 + 80*x - 1600)", "line", 1, 2 * ROOT),
        ("exp(-x^2) + exp(-(x - 1e12)^2/1e16)/1e8", "line", 1, 2 * ROOT),
        ("exp(-x) + sech(x - 500)", "half-line", 1, 1 + math.pi),
        ("1001 if 0.4 < x < 0.401 else 1", (0, 1), 1, 2),
        ("sin(x)/x", (-1, 1), 1, 2 * float(mpmath.si(1))),
        ("log(abs(x))", (-1, 1), 1, -2),
        ("prod(1/sqrt(abs(t - 0.2)) for t in x)", (0, 1), 3, (2 * (0.2**0.5 + 0.8**0.5)) ** 3),
        ("1 + 1e12*exp(-1e8*sum((t - 0.3)^2 for t in x))", (0, 1), 3, 1 + ROOT**3),
        ("exp(-(x - 30)^2)*exp(-y^2) + exp(-x^2)*sech(y - 77)", "line", 2, math.pi * (1 + ROOT)),
        ("sum(exp(-sum((t - 25*k)^2 for t in x))/1e6^k for k in range(2))", "line", 12, 1.000001 * ROOT**12),
        ("sum(exp(-(x - 13*k)^2 - (y - 9*(k*k % 7))^2) for k in range(10))", "line", 2, 10 * math.pi),
    ],
)
def test_a_formula_shows_its_own(formula, domain, dimension, true):
    found = et.integrate(formula, domain, dimension)
    assert found.converged and found.value == pytest.approx(true, rel=1e-10)


def test_a_pole_is_placed_to_all_digits():
    found = et.integrate("1/sqrt(abs(x - 1/3))", (0, 1), 1, digits=30)
    with mpmath.workdps(40):
        assert found.converged and abs(found.value - 2 * (1 + mpmath.sqrt(2)) / mpmath.sqrt(3)) < 1e-23


def test_a_python_function_is_told_them():
    centre = [30, -50, 7]

    def two_peaks(X):
        return np.exp(-(X**2).sum(axis=1)) + np.exp(-((X - centre) ** 2).sum(axis=1))

    found = et.integrate(two_peaks, "line", 3, points=[centre])
    assert found.converged and found.value == pytest.approx(2 * ROOT**3, rel=1e-10)
    with pytest.raises(MismatchError, match="3 variables"):
        et.integrate(two_peaks, "line", 3, points=[30, -50])
    with pytest.raises(LimitError, match="number of points"):
        et.integrate(two_peaks, "line", 3, points=np.ones((51, 3)))


def test_cross_holds_each_start():
    centres = np.array([[3] * 10, [40] * 10, [80] * 10])

    def peaks(indices):
        return np.exp(-((indices[:, None] - centres) ** 2).sum(axis=2)) @ [1, 1e-3, 1e-6]

    found = et.cross(peaks, [100] * 10, start=centres)
    assert found.converged and found.entries(centres + 1) == pytest.approx(
        peaks(centres + 1), rel=1e-9, abs=0
    )
