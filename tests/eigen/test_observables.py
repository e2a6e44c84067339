import json

import mpmath
import numpy as np
import pytest

import exacttensor as et
from exacttensor.cli.app import run
from exacttensor.errors import InputError

FORCES = np.array([[1, 0.3, 0], [0.3, 1.2, 0.3], [0, 0.3, 1.5]])
CHAIN = et.Problem(
    3, "line", potential="sum(A[i][j]*x[i]*x[j] for i in range(d) for j in range(d))", constants={"A": FORCES}
)
SQUARES, MODES = np.linalg.eigh(FORCES)
COVARIANCE = MODES * (0.5 / np.sqrt(SQUARES)) @ MODES.T


def solve(problem, **options):
    return et.solve(problem, lower=False, progress=False, **options)


@pytest.fixture(scope="module")
def chain():
    return solve(CHAIN, states=3)


def test_transition_moments_match_the_normal_modes(chain):
    moments = chain.matrix("x[0]")
    np.testing.assert_allclose(abs(moments[0, 1:]), abs(MODES[0, :2]) / (4 * SQUARES[:2]) ** 0.25, atol=1e-10)
    np.testing.assert_allclose(
        moments, et.Operator("x[0]", 3).form(chain.function, chain.function), atol=1e-6
    )
    gaps = np.subtract.outer(chain.eigenvalues, chain.eigenvalues)
    np.testing.assert_allclose(-2 * chain.matrix("D[0]"), gaps * moments, atol=1e-10)  # [H, x] = −2D
    assert chain.matrix("A[0][1]*x[0]*x[1]")[0, 0] == pytest.approx(0.3 * COVARIANCE[0, 1], abs=1e-10)


@pytest.mark.parametrize("options", [{"tol": 1e-5}, {"tol": 1e-9}, {"rank": 2}, {"size": 3}, {}])
def test_the_estimated_error_covers_the_true_one(options):
    found = solve(CHAIN, **options).observe("x[1]^2")
    assert abs(found.matrix[0, 0] - COVARIANCE[1, 1]) <= found.errors[0, 0] < (0.5 if options else 1e-9)


def test_an_observable_keeps_the_digits_of_the_solve():
    found = solve(et.Problem(1, "half-line", potential="-2/x"), states=2, digits=30).observe("x")
    with mpmath.workdps(40):
        assert abs(abs(found.matrix[0, 1]) - 32 * mpmath.sqrt(2) / 81) <= found.errors[0, 1] < 1e-15
    assert "0.55870165427085" in str(found)


@pytest.mark.parametrize("tree", ["linear", "balanced", "tucker"])
def test_a_density_is_the_marginal_of_the_square(tree):
    result = solve(CHAIN, tree=tree, tol=1e-12)
    point = np.array([0.3, -0.7, 0.5])
    for variables in ([1], [2, 0], [1, 2, 0]):
        block, at = COVARIANCE[np.ix_(variables, variables)], point[: len(variables)]
        normal = np.exp(-at @ np.linalg.solve(block, at) / 2) / np.sqrt(np.linalg.det(2 * np.pi * block))
        assert result.density(variables)(at[None]) == pytest.approx([normal], abs=1e-5)


def test_densities_are_drawn_and_bad_requests_refused(chain):
    assert chain.density(2, state=1).integral() == pytest.approx(1)
    assert chain.plot_density([2, 0], state=1).get_xlabel() == "$x_{2}$"
    assert chain.plot_density(1).get_ylabel() == "density"
    for call, cause in [
        (lambda: chain.density([0, 0]), "not distinct"),
        (lambda: chain.density(0, state=3), "the state"),
        (lambda: chain.plot_density([0, 1, 2]), "one or two"),
        (lambda: chain.matrix("x[3]"), "the observable: .*index 3"),
        (lambda: chain.matrix("sx[0]"), "indicator basis"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_the_command_shows_observables(capsys):
    flags = ["solve", "--dimension", "1", "--domain", "0", "1", "--states", "2", "--json"]
    assert run([*flags, "--observe", "x", "--observe", "-D[0]^2"]) == 0
    position, kinetic = (
        np.array(one["matrix"], float) for one in json.loads(capsys.readouterr().out)["observables"]
    )
    assert abs(position[0, 1]) == pytest.approx(16 / (9 * np.pi**2), abs=1e-10)
    assert kinetic[1, 1] == pytest.approx(4 * np.pi**2)
