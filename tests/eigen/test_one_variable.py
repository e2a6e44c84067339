"""High levels, many levels and metastable ones in one variable, against closed forms and series."""

import numpy as np
import pytest
from scipy.integrate import quad

import exacttensor as et
from exacttensor.bases.families.fourier import Cosine, Fourier, Sine
from exacttensor.errors import InputError, ToleranceWarning

MATHIEU = et.Problem(1, (0, "pi"), potential="2*cos(2*x)")
CUBIC = et.Problem(1, "line", potential="x^2 - x^3/10")


def mathieu(level):
    """Two terms of the series in q = 1, which leave about n⁻⁶."""
    n = level + 1
    return n * n + 1 / (2 * (n * n - 1))


@pytest.mark.parametrize("basis", [Sine(5, (1, 3)), Cosine(5, (1, 3)), Fourier(5, (1, 3))])
def test_the_bands_of_a_wave(basis):
    def weight(x):
        return 3 * np.cos(np.pi * x) ** 2 * np.cos(2 * np.pi * x) + np.sin(np.pi * x) ** 2

    matrix = basis.matrix("3*cos(pi*x)^2*cos(2*pi*x) + sin(pi*x)^2").rounded()
    for i, j in zip(*np.triu_indices(5), strict=True):
        entry = quad(lambda x, i=i, j=j: weight(x) * basis.evaluate([x])[0, [i, j]].prod(), 1, 3)[0]
        assert matrix[i, j] == pytest.approx(entry, abs=1e-12)


def test_high_levels_are_enclosed_without_those_below(tmp_path):
    result = et.solve(MATHIEU, first=200, states=2, tol=1e-10)
    for k, (low, high) in enumerate(zip(result.lower_bounds, result.upper_bounds, strict=True), 200):
        assert low - 1e-11 <= mathieu(k) <= high + 1e-11 and high - low < 1e-10 * high
    result.save(tmp_path / "high.npz")
    assert result.converged and "\n201 " in str(result) and et.verify(tmp_path / "high.npz").verified


def test_a_high_level_at_thirty_digits():
    result = et.solve(et.Problem(1, "line", potential="x^2 + 2*x"), first=30, digits=30)
    assert result.lower_bounds[0] <= 60 <= result.upper_bounds[0] < result.lower_bounds[0] + 1e-25


def test_a_fast_wave_is_seen_among_many_levels():
    """The wave couples sin kx to sin (k ± 300)x, which is 300² ± 600k away."""
    result = et.solve(MATHIEU.replace(potential="2*cos(300*x)"), states=60, tol=1e-9, lower=False)
    k = np.arange(1, 61)
    assert result.eigenvalues == pytest.approx(k * k - 2 / (300**2 - 4 * k * k), abs=1e-9)


def test_first_needs_one_variable():
    with pytest.raises(InputError, match="one variable"):
        et.solve(et.Problem(2, (0, 1)), first=3)


def test_the_well_of_a_cubic_is_found_in_any_basis():
    """The series is 1 − 11g²/16 − 465g⁴/256 − …, and the barrier lies at 400/27."""
    grown, forced = et.solve(CUBIC, metastable=True, tol=1e-10), et.solve(CUBIC, size=150)
    assert grown.converged and grown.eigenvalues[0] == pytest.approx(1 - 11e-2 / 16 - 465e-4 / 256, abs=2e-5)
    assert forced.eigenvalues == pytest.approx(grown.eigenvalues, abs=1e-9)
    assert forced.false_levels[0] < 0 and not grown.false_levels
    with pytest.warns(ToleranceWarning, match="barrier"):
        et.solve(CUBIC, metastable=True, states=7, tol=1e-10)
