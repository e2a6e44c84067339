"""No level is skipped because its symmetry, or its place in the tree, is missing from the start."""

import numpy as np
import pytest

import exacttensor as et
from exacttensor.eigen.start import states as starts
from exacttensor.errors import ToleranceWarning
from tests.eigen.test_coupled import normal_modes, quadratic

RING = """sum(x[i]^2 + (0.4 + 0.1*cos(2*i))*x[i]^2*x[(i+1)%d]^2
    - 0.04*cos(2*i)*(x[i]^2 + x[(i+1)%d]^2) for i in range(d))"""


@pytest.mark.parametrize("link", [0, 1e-4])
def test_a_soft_mode_of_two_stiff_variables(link):
    form = np.diag([9, 9, 1, 1.3, 1.6, 2]) + link * (np.eye(6, k=1) + np.eye(6, k=-1))
    form[0, 1] = form[1, 0] = 8.6
    result = et.solve(quadratic(form), states=2, tol=1e-5, lower=False)
    assert result.eigenvalues == pytest.approx(normal_modes(form, count=2), rel=1e-5)


@pytest.mark.parametrize("stiffness", [1.835078537, 1.835078737])
def test_two_parities_that_cross_within_the_error_of_the_first_basis(stiffness):
    """The levels lie 7e-8 apart. The oracle is dense, in oscillator functions."""
    lowering = np.diag(np.sqrt(np.arange(1, 40) / 2), 1)
    x, slope = (lowering + lowering.T) / 1.5, (lowering - lowering.T) * 1.5
    kinetic, square, fourth = (m[:30, :30] for m in (-slope @ slope, x @ x, x @ x @ x @ x))
    matrix = np.kron(kinetic + fourth, np.eye(30)) + np.kron(np.eye(30), kinetic + stiffness * square)
    level = np.linalg.eigvalsh(matrix + np.kron(square, square) / 2)[1]
    problem = et.Problem(2, "line", potential=f"x^4 + {stiffness}*y^2 + x^2*y^2/2")
    assert et.solve(problem, states=2, lower=False).eigenvalues[1] == pytest.approx(level, abs=1e-9)


def test_a_cluster_of_parities_is_compared_whole_or_reported(monkeypatch):
    """The oracle asks for one quantum in every variable, which leaves nothing to choose."""
    problem = et.Problem(8, "line", potential=RING)
    levels = et.solve(problem, states=9, tol=1e-5, lower=False).eigenvalues
    result = et.solve(problem, states=2, tol=1e-5, lower=False)
    assert result.converged and result.eigenvalues == pytest.approx(levels[:2], rel=1e-5)
    monkeypatch.setattr(starts, "CLUSTER", 2)
    with pytest.warns(ToleranceWarning, match="end at a gap"):
        et.solve(problem, states=2, tol=1e-5, lower=False)


def test_the_first_basis_of_a_soft_variable_holds_all_the_levels_that_it_supplies():
    form = np.array([[0.0003, 0, 0], [0, 1, 0.25], [0, 0.25, 2]])
    result = et.solve(quadratic(form), states=24, tol=1e-7, lower=False, tree="linear")
    assert result.eigenvalues == pytest.approx(normal_modes(form, count=24), rel=1e-7)
