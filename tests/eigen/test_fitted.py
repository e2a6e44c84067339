"""Potentials that are no sum of products, against the same ones as formulas, and against closed forms."""

import json
import pickle

import numpy as np
import pytest
import sympy
from scipy.fft import dstn, idstn
from scipy.sparse.linalg import LinearOperator, eigsh

import exacttensor as et
from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.bases import DirichletLegendre, PiecewiseC1, PiecewiseLegendre
from exacttensor.errors import InputError, ToleranceWarning
from exacttensor.operators.series import Series, enclosed_between

WAVY = "x^2 + y^2 + cos(x - y)"


def wavy(x):
    return (x**2).sum(axis=1) + np.cos(x[:, 0] - x[:, 1])


def solve(problem, **options):
    return et.solve(problem, progress=False, **options)


def assert_close(result, levels):
    assert result.converged
    assert (
        np.abs(np.array(result.eigenvalues, float) - np.array(levels, float)).max()
        <= 2 * result.error + 1e-13
    )


@pytest.fixture(scope="module")
def wavy_levels():
    return solve(et.Problem(2, "line", potential=WAVY), states=2, lower=False).eigenvalues


@pytest.mark.parametrize("basis", [DirichletLegendre(5, (0, 2)), PiecewiseC1(9, (0, 2), [1.5]).orthonormal()])
def test_the_matrix_of_a_series_is_enclosed(basis):
    series = Series(PiecewiseLegendre(8, (0, 2), [0.5]), np.random.default_rng(0).normal(size=8))
    exact, balls = series.matrix(basis).rounded(Balls(80)), Balls(25)
    framed = enclosed_between([series], basis, balls.eye(basis.size), balls)[0]
    for found in (series.rounded(basis, balls), framed):
        assert all(
            ball.overlaps(true) and ball.rad() < 1e-22
            for ball, true in zip(found.flat, exact.flat, strict=True)
        )


def test_a_python_function_is_fitted_and_its_bounds_are_labelled(wavy_levels, tmp_path):
    result = solve(et.Problem(2, "line", potential=wavy), states=2, tol=1e-8)
    assert_close(result, wavy_levels)
    assert 0 < result.budget.fit.error < 1e-8
    assert result.lower_bounds == (None, None)
    assert "upper bound of the fit" in str(result)
    assert "bounds are those of the fit" in json.dumps(result.to_json())
    assert result.matrix("x[0]")[0, 0] == pytest.approx(0, abs=1e-4)
    result.save(tmp_path / "result.npz")
    loaded = et.load(tmp_path / "result.npz")
    assert (loaded.problem, loaded.budget, loaded.fit) == (result.problem, result.budget, result.fit)
    assert json.loads(json.dumps(et.verify(loaded).to_json()))["verified"]


def test_a_formula_that_does_not_split_is_fitted():
    # Turned by 45 degrees, it separates.
    problem = et.Problem(2, "line", potential="x^2 + y^2 + a/(3 + (x + y)^2/2)", constants={"a": 2})
    assert pickle.loads(pickle.dumps(problem)) == problem != problem.replace(constants={"a": 3})
    alone = solve(et.Problem(1, "line", potential="x^2 + 2/(3 + x^2)"), lower=False)
    assert_close(solve(problem, tol=1e-7), [1 + alone.eigenvalues[0]])


def test_ten_variables_are_fitted():
    problem = et.Problem(10, "line", potential=lambda x: (x**2).sum(axis=1) + 0.2 * x.sum(axis=1) ** 2)
    assert_close(solve(problem, tol=1e-4), [9 + np.sqrt(3)])


def test_a_tree_function_is_exact_and_needs_no_fit():
    x, y = sympy.symbols("x y")
    tree = et.TreeFunction.from_sympy(x * y**2, [x, y], domain=(0, 1), arithmetic=RATIONALS)
    result = solve(et.Problem(2, (0, 1), potential=tree), digits=20)
    exact = solve(et.Problem(2, (0, 1), potential="x*y^2"), digits=20)
    assert not result.fit
    assert float(et.rayleigh_quotient(result.problem, result.function)[0]) == pytest.approx(
        float(exact.losses[0])
    )
    assert exact.lower_bounds[0] <= result.eigenvalues[0] < exact.eigenvalues[0] + 1e-16


def test_both_wells_of_a_tilted_double_well_are_found():
    formula = et.Problem(2, "line", potential="(x^2 - 9)^2/2 + (y - x/3)^2 + x/100")
    function = formula.replace(
        potential=lambda x: (x[:, 0] ** 2 - 9) ** 2 / 2 + (x[:, 1] - x[:, 0] / 3) ** 2 + x[:, 0] / 100
    )
    assert_close(solve(function, states=2, tol=1e-6), solve(formula, states=2, lower=False).eigenvalues)


def test_a_fit_goes_with_a_weight_and_with_a_discrete_variable():
    radial = et.Problem(
        1, "half-line", operator="-D[0]*x^2*D[0]", weight="x^2", potential=lambda x: x[:, 0] ** 4
    )
    assert_close(solve(radial, states=2), [3, 7])
    formula = et.Problem(2, ["levels(2)", "line"], operator="sx[0]/2 - D[1]^2", potential="(y - 2*x)^2")
    function = formula.replace(potential=lambda x: (x[:, 1] - 2 * x[:, 0]) ** 2)
    assert_close(solve(function, tol=1e-7), solve(formula).eigenvalues)


def test_a_table_in_a_file_is_as_good_as_its_points(wavy_levels, tmp_path):
    axis = np.linspace(-6, 6, 31)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    np.savetxt(
        tmp_path / "v.csv",
        np.column_stack([points, wavy(points)]),
        delimiter=",",
        header="x,y,V",
        comments="",
    )
    (tmp_path / "p.toml").write_text('dimension = 2\ndomain = "line"\npotential = {table = "v.csv"}')
    problem = et.Problem.from_file(tmp_path / "p.toml")
    assert problem == et.Problem(2, "line", potential=(points, wavy(points)))
    assert_close(solve(problem, states=2, tol=1e-6), wavy_levels)
    with pytest.warns(ToleranceWarning, match="too sparse"):
        assert not solve(problem, tol=1e-11).converged


def test_scattered_points_carry_their_error():
    points = np.random.default_rng(0).uniform(-6, 6, 80)
    result = solve(et.Problem(1, "line", potential=(points, points**4)), tol=1e-3)
    assert_close(result, [1.0603620904841829])


@pytest.mark.parametrize(
    ("potential", "cause"),
    [
        (lambda x: x[0] ** 2, r"shape \(n, 2\) to n real numbers"),
        (lambda x: 1j * x[:, 0], "complex"),
        (lambda x: wavy(x) + x[:, 0] ** 3 / 20, "keeps falling"),
        (lambda x: np.sqrt(-1 - x[:, 0] ** 2), "no finite value"),
        (lambda x: np.where(x[:, 0] > x[:, 1] - 1, wavy(x), np.nan), "nan at|no finite value"),
        ("-1/sqrt((x - 0.3)^2 + y^2)", "pole"),
        ("sin(x*y)", "does not confine"),
        (lambda x: 0 * x[:, 0], "does not confine"),
        ((np.zeros((5, 3)), np.zeros(5)), r"pair of \(n, 2\) points"),
        ((np.zeros((5, 2)), np.arange(5)), "two values"),
        ({"table": "missing.csv"}, "cannot be read"),
    ],
)
def test_a_faulty_potential_gets_one_line(potential, cause):
    with pytest.raises(InputError, match=cause):
        solve(et.Problem(2, "line", potential=potential))


def test_a_fit_in_two_variables_takes_the_rank_that_it_needs():
    softened = "-2/sqrt(1 + x^2) - 2/sqrt(1 + y^2) + 1/sqrt(1 + (x - y)^2)"
    result = et.solve(et.Problem(2, (-10, 10), kinetic=0.5, potential=softened), tol=1e-8)
    # Sines on a grid, in which the kinetic energy is diagonal after a sine transform.
    x, waves = np.linspace(-10, 10, 121)[1:-1], (np.arange(1, 120) * np.pi / 20) ** 2 / 2
    own = -2 / np.sqrt(1 + x**2)
    heights = own[:, None] + own + 1 / np.sqrt(1 + (x[:, None] - x) ** 2)

    def apply(vector):
        u = vector.reshape(heights.shape)
        return (idstn(np.add.outer(waves, waves) * dstn(u, 1), 1) + heights * u).ravel()

    (lowest,), _ = eigsh(LinearOperator((heights.size,) * 2, apply), 1, which="SA", v0=np.ones(heights.size))
    assert result.converged and abs(result.eigenvalues[0] - lowest) < 3e-8
