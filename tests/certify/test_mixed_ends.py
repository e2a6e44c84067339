"""Coupled problems with a Robin end, or with unlike ends, get sharp and true lower bounds."""

import numpy as np
import pytest
from numpy.polynomial import legendre
from scipy.linalg import eigh, null_space

import exacttensor as et
from exacttensor.bases import PiecewiseC1
from exacttensor.certify import certify
from tests.certify.states import galerkin_states

SIZE = 24


def matrices(ends):
    """Return the form of −d²/dx², and the matrix of x, in orthonormal polynomials on (−1, 1).

    An end is None for Dirichlet's condition, or else its Robin coefficient.
    """
    nodes, weights = legendre.leggauss(SIZE + 1)
    series = np.diag(np.sqrt(np.arange(SIZE) + 0.5))
    fixed = [legendre.legval(at, series) for at, c in zip((-1, 1), ends, strict=True) if c is None]
    series = series @ null_space(np.array(fixed)) if fixed else series
    values, slopes = legendre.legval(nodes, series), legendre.legval(nodes, legendre.legder(series))
    form = slopes * weights @ slopes.T
    for at, c in zip((-1, 1), ends, strict=True):
        form += (c or 0) * np.outer(legendre.legval(at, series), legendre.legval(at, series))
    return form, values * (weights * nodes) @ values.T


def levels(first, second, coupling):
    (a, x), (b, y) = matrices(first), matrices(second)
    form = np.kron(a, np.eye(len(b))) + np.kron(np.eye(len(a)), b) + coupling * np.kron(x, y)
    return eigh(form, eigvals_only=True, subset_by_index=(0, 1))


def problem(first, second, coupling):
    boundary = [["dirichlet" if c is None else f"robin({c})" for c in ends] for ends in (first, second)]
    return et.Problem(2, (-1, 1), boundary, potential=f"{coupling}*x*y")


@pytest.mark.parametrize(("first", "second"), [((None, 0), (0, 0)), ((2, -1), (None, 0.5))])
def test_the_bounds_are_sharp_and_hold_the_levels(first, second):
    result = et.solve(problem(first, second, 2), states=2)
    lower, upper = np.array([result.lower_bounds, result.upper_bounds], float)
    assert np.abs([lower, upper] - levels(first, second, 2)).max() < 1e-8
    assert et.verify(result)


@pytest.mark.parametrize(
    "ends", [("robin(-2)", "robin(1)"), ("robin(1)", "robin(2)"), ("robin(2)", "neumann")]
)
def test_a_basis_with_another_condition_on_the_slope_is_outside_the_domain(ends):
    coupled, free = problem((2, 1), (2, 1), 1), problem((0, 0), (0, 0), 1)
    basis = PiecewiseC1(8, (-1, 1), boundary=ends).orthonormal()
    certificate = certify(coupled, galerkin_states(free, [basis] * 2, 1))
    assert "domain of H" in certificate.reasons[0]
    assert certificate.lower_bounds[0] < levels((2, 1), (2, 1), 1)[0]
