import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import RATIONALS
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.eigen.descent.tree import TreeQuotient
from exacttensor.errors import ToleranceWarning
from exacttensor.operators.discrete import discretise
from exacttensor.operators.tree_contraction import Contraction

PAIR = et.Problem(2, (-5, 5), potential="x[0]^2 + x[1]^2 + x[0]*x[1]")
TRIPLE = et.Problem(3, "line", potential="x[0]^2 + x[1]^2 + x[2]^2 + 0.5*x[0]*x[2]")


@pytest.mark.parametrize(("nested", "outputs"), [([[0, 2], 1], 1), ([0, 1, 2], 2)])
def test_the_gradient_matches_exact_difference_quotients(nested, outputs):
    tree = et.DimensionTree.from_nested(nested)
    problem = et.Problem(3, (0, 1), potential="x[0]*x[1]*x[2] + x[1]^2")
    operator = discretise(problem.operator(tree), [DirichletLegendre(3, (0, 1))] * 3, RATIONALS)
    quotient = TreeQuotient(Contraction(operator))
    cores, direction = (
        et.TreeTensor.random([3] * 3, 2, tree, seed=seed, outputs=outputs).astype(RATIONALS).cores
        for seed in (0, 1)
    )
    value, gradients = quotient(cores)
    step = RATIONALS.scalar(2.0**-100)
    for node, change in enumerate(direction):
        moved = [core + step * change if place == node else core for place, core in enumerate(cores)]
        assert abs(float((quotient(moved)[0] - value) / step - (gradients[node] * change).sum())) < 1e-20


@pytest.mark.parametrize("method", ["adam", "lbfgs"])
def test_descent_on_a_tree(method):
    result = et.solve(TRIPLE, method, tree="balanced", states=2, steps=200, lower=False)
    slow = np.sqrt(0.75)
    errors = np.array(result.eigenvalues) - (1 + slow + np.sqrt(1.25) + np.array([0, 2 * slow]))
    assert 0 < errors.max() < 1e-4 and errors.max() <= 2 * result.budget.total
    assert np.allclose(result.function.inner(result.function), np.eye(2))


def test_adam_on_cp_from_the_default_start_and_sweeps_from_its_result():
    result = et.solve(PAIR, "adam", lower=False)
    assert result.converged and result.eigenvalues[0] == pytest.approx(1.93185, abs=1e-4)
    assert len(result.history) > 100 and result.history[-1].loss < result.history[0].loss
    assert et.solve(PAIR, start=result, lower=False).eigenvalues[0] < result.eigenvalues[0]


def test_too_few_steps_for_a_tolerance_warn():
    with pytest.warns(ToleranceWarning, match="steps ran out"):
        assert not et.solve(PAIR, "adam", steps=5, tol=1e-8, lower=False).converged


def test_the_error_of_a_fixed_cp_rank_is_not_counted():
    result = et.solve(PAIR, "adam", rank=1, lower=False)
    assert result.converged and result.eigenvalues[0] == pytest.approx(2, abs=1e-5)  # xy averages to 0
