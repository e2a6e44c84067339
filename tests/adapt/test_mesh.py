"""Problems that need an adapted mesh, a wall, or a second look at the well."""

import math

import numpy as np
import pytest
from scipy.linalg import eigh_tridiagonal
from scipy.special import jn_zeros

import exacttensor as et
from exacttensor.errors import ToleranceWarning

CASES = {
    "narrow in a box": ((0, 1), "dirichlet", "1e12*(x[0] - 0.3)^2", 1e6),
    "narrow at the seam": ((0, "2*pi"), "periodic", "1e12*(1 - cos(x[0]))", math.sqrt(5e11) - 1 / 16),
    "fractional power": ((0, 1), "dirichlet", "0.75/x[0]^2", jn_zeros(1, 1)[0] ** 2),
    "far wall": ("half-line", "dirichlet", "100*(1 - exp(30 - x[0]))^2", 9.75),
    "sliver": ("line", "dirichlet", "-1e5 if 5 < x[0] < 5.00002 else 0", -1 + 4e-5 / 3),
    "cancelling at the end": ("half-line", "dirichlet", "-0.4/(exp(0.2*x[0]) - 1)", -0.81),
    "steep on a wide cell": ((-50, 50), "dirichlet", "-6e6*sech(1000*(x[0] - 17.123))^2", -4e6),
}


@pytest.mark.parametrize(("domain", "boundary", "potential", "level"), CASES.values(), ids=CASES)
def test_level_in_a_small_basis(domain, boundary, potential, level):
    result = et.solve(et.Problem(1, domain, boundary, potential=potential), tol=1e-7, lower=False)
    assert result.converged
    assert result.eigenvalues[0] == pytest.approx(level, rel=1e-7)
    assert result.sizes[0] < 120


def test_a_wall_too_singular_to_integrate_is_cut_off_and_saved(tmp_path):
    problem = et.Problem(1, "half-line", potential="400/x[0]^12 - 800/x[0]^6")
    x, step = np.linspace(0.5, 4, 20001, retstep=True)
    diagonal, beside = 2 / step**2 + 400 / x**12 - 800 / x**6, np.full(len(x) - 1, -1 / step**2)
    level = eigh_tridiagonal(diagonal, beside, True, "i", (0, 0))[0]
    result = et.solve(problem, tol=1e-8)
    assert [result.lower_bounds[0], result.eigenvalues[0]] == pytest.approx([level] * 2, rel=1e-6)
    result.save(tmp_path / "wall.npz")
    assert et.load(tmp_path / "wall.npz").function.bases == result.function.bases

    other = et.solve(problem.replace(potential="x[0]^2"), start=result, size=30, lower=False)
    assert other.eigenvalues[0] == pytest.approx(3)


def test_a_step_past_float64_is_reported():
    with pytest.warns(ToleranceWarning, match="orders of magnitude"):
        et.solve(et.Problem(1, "line", potential="0 if abs(x[0]) < 1 else 1e30"), lower=False)


def test_a_square_well_in_the_plane_has_its_continuum():
    potential = "-20*(1 if abs(x[0]) < 1 else 0)*(1 if abs(x[1]) < 1 else 0)"
    result = et.solve(et.Problem(2, "line", potential=potential), tol=1e-4, lower=False)
    assert list(result.certificate.is_eigenvalue) == [True]


def test_ranks_still_grow_in_a_stiff_basis():
    potential = "(x[0]^2 - 9)^2 + (x[1]^2 - 9)^2 + 0.31*x[0] + 0.3*x[1] + x[0]*x[1]"
    box, line = (
        et.solve(et.Problem(2, at, potential=potential), lower=False) for at in ((-200, 200), "line")
    )
    assert box.eigenvalues[0] == pytest.approx(line.eigenvalues[0], abs=6e-14)
