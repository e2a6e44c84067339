"""The pieces of a regression, each against dense linear algebra."""

from functools import reduce

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from exacttensor import DimensionTree, TreeTensor
from exacttensor.learn.growth.ranks import Importance, resized
from exacttensor.learn.regression import prior as priors
from exacttensor.learn.regression.core_problems import TreeProblems, tree_values
from exacttensor.learn.regression.gauss_newton import Tangent
from exacttensor.learn.regression.least_squares import Rows, alternate
from exacttensor.learn.regression.posterior import posterior_mean
from exacttensor.learn.regression.ridge_solver import (
    CoreProblem,
    design,
    gradient,
    improve,
    joint_steps,
    leverage_complements,
    values,
)
from exacttensor.learn.regression.screening import significant_terms

SHAPE = (3, 4, 2, 3)
TREES = [DimensionTree.from_nested(n) for n in ([[0, 2], [3, 1]], [[[1, 0], 2], 3], [0, [1, 2, 3]])]


def samples(count):
    rng = np.random.default_rng(0)
    features = [np.column_stack([np.ones(count), rng.standard_normal((count, size - 1))]) for size in SHAPE]
    return features, np.einsum("si,sj,sk,sl->sijkl", *features).reshape(count, -1), rng.standard_normal(count)


def some_prior():
    return priors.Prior([0.3 ** np.arange(size) for size in SHAPE], amplitude=2.0, noise=0.5, mean=4.0)


@pytest.mark.parametrize("tree", TREES)
def test_every_core_sees_the_same_function_and_prior_norm(tree):
    features, dense, weights = samples(30)
    tensor, prior = TreeTensor.random(SHAPE, 3, tree) * 1e3, some_prior()
    entries = tensor.to_dense().ravel()
    norm = entries**2 @ (1 / reduce(np.kron, prior.variances))
    state = TreeProblems(tensor, features, prior)
    for problem in state.problems():
        core = state.cores[problem.place]
        assert values(problem.factors, core) == pytest.approx(dense @ entries)
        assert gradient(problem.factors, weights).ravel() == pytest.approx(weights @ design(problem.factors))
        assert np.sum(problem.penalty * core**2) == pytest.approx(prior.strength(30) * norm)
        assert np.sum(problem.linear * core) == pytest.approx(prior.strength(30) * prior.mean * entries[0])


def test_at_full_rank_sweeps_and_the_first_model_are_the_dense_ridge_solution():
    (features, dense, noise), prior = samples(60), some_prior()
    targets, tree = 4 + noise, TREES[0]
    penalty = prior.noise / prior.amplitude / reduce(np.kron, prior.variances)
    expected = (
        np.linalg.solve(dense.T @ dense + np.diag(penalty), dense.T @ (targets - 4)) + 4 * np.eye(72)[0]
    )
    first = posterior_mean(features, targets, prior, tree, 99)
    assert np.linalg.norm(first.to_dense().ravel() - expected) < 3 * np.sqrt(prior.noise / 60)
    fitted, _ = alternate(TreeTensor.random(SHAPE, 99, tree), Rows(features, targets), prior, 3, 0)
    assert fitted.to_dense().ravel() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("tree", TREES)
def test_gauss_newton_converges_quadratically(tree):
    features, dense, _ = samples(300)
    true = TreeTensor.random(SHAPE, 2, tree)
    tensor = (true + TreeTensor.random(SHAPE, 1, tree, seed=1) * 1e-3).truncate(0, true.ranks)
    for _ in range(3):
        state = TreeProblems(tensor, features, priors.flat_prior(SHAPE))
        residual = dense @ true.to_dense().ravel() - state.values()
        tangent = Tangent(state)
        tensor = tangent.moved(joint_steps(tangent.problems, residual, np.float64)).truncate(0, true.ranks)
    assert (tensor - true).norm() < 1e-12


@pytest.mark.parametrize("count", [8, 40, 2000])
def test_one_core_and_its_leave_one_out_residual(count):
    features, _, targets = samples(count)
    problem = CoreProblem(0, None, features[:2], np.full((3, 4), 0.1), np.zeros((3, 4)))
    matrix, core, residual = design(problem.factors), np.zeros((3, 4)), targets.copy()
    for _ in range(12):
        core = improve(problem, core, residual).core
    without = np.linalg.solve(
        matrix[1:].T @ matrix[1:] + 0.1 * count * np.eye(12), matrix[1:].T @ targets[1:]
    )
    assert residual[0] / leverage_complements([problem])[0] == pytest.approx(targets[0] - matrix[0] @ without)


def test_the_gradient_of_the_evidence():
    features, _, targets = samples(20)
    point, detail = (
        np.random.default_rng(1).normal(-1, 0.5, 10),
        [np.arange(2), np.zeros(3, int), np.arange(1), np.arange(2)],
    )
    numeric = approx_fprime(point, lambda p: priors._negative_log_posterior(p, features, detail, targets)[0])
    assert priors._negative_log_posterior(point, features, detail, targets)[1] == pytest.approx(
        numeric, abs=1e-4
    )


def test_screening_finds_a_planted_pair_and_nothing_in_noise():
    features, _, noise = samples(500)
    assert significant_terms(features, SHAPE, noise) == []
    surest = significant_terms(features, SHAPE, noise + 2 * features[0][:, 2] * features[3][:, 1])[0]
    assert (surest.degrees, surest.coefficient) == ({0: 2, 3: 1}, pytest.approx(2, abs=0.2))


def test_growing_keeps_the_function_and_pruning_undoes_it():
    features, _, _ = samples(10)
    small = TreeTensor.random((2, 3, 2, 3), 2, TREES[0])
    large = resized(small, SHAPE)
    assert tree_values(large, features) == pytest.approx(tree_values(small, features))
    pruned = Importance.of(large, [range(1, 5)] * 4).pruned(1e-20, None)
    assert (pruned.shape, pruned.ranks) == (small.shape, small.ranks)
