"""The regressor on designed experiments: grids, replicates, and one factor at a time."""

from itertools import product

import numpy as np
import pytest

import exacttensor as et
from exacttensor.errors import ExtrapolationWarning, OutlierWarning
from exacttensor.learn import TreeRegressor


def grid(*levels):
    return np.array(list(product(*levels)), float)


def fitted(X, y, **settings):
    return TreeRegressor(max_steps=8, patience=2, random_state=0, **settings).fit(X, y)


def true_error(model, X, law):
    points = np.random.default_rng(1).uniform(X.min(axis=0), X.max(axis=0), (2000, X.shape[1]))
    return np.sqrt(np.mean((model.predict(points) - law(points)) ** 2)) / law(X).std()


@pytest.mark.parametrize(
    ("levels", "jitter", "curve", "format"),
    [
        ([0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100], 0, lambda x: x / (3 + x), "tree"),
        ([0, 1, 2, 4, 8, 24], 1e-3, lambda x: np.exp(-x / 9), "tree"),
        (range(1, 14), 2e-16, lambda x: 1 / (1 + 10 ** (7.3 - x)), "tree"),
        ([1, 3, 10, 30, 100, 300], 0, np.log, "cp"),
    ],
)
def test_nothing_swings_between_the_levels_of_a_grid(tmp_path, levels, jitter, curve, format):
    def law(X):
        return curve(X[:, 0]) * X[:, 1]

    X = grid(levels, range(20, 60, 5))
    X[:, 0] *= 1 + jitter * np.random.default_rng(2).normal(size=len(X))
    fitted(X, law(X) + np.random.default_rng(0).normal(0, 0.1, len(X)), format=format).save(
        tmp_path / "m.npz"
    )
    model = et.load(tmp_path / "m.npz")
    assert true_error(model, X, law) < min(0.05, 2 * model.unexplained_)
    assert model.mean() == pytest.approx(
        37.5 * curve(np.linspace(levels[0], levels[-1], 9999)).mean(), rel=0.02
    )


def test_a_coarse_grid_is_not_called_exact_but_a_formula_with_levels_to_spare_is():
    def law(X):
        return np.exp(2 * X[:, 0] * X[:, 1]) + np.sin(3 * X[:, 1])

    X = np.tile(grid([0, 0.5, 1], [0, 0.5, 1]), (3, 1))
    model = fitted(X, law(X))
    assert model.unexplained_ > true_error(model, X, law) / 4
    X = grid(np.linspace(-1, 1, 9), range(5))
    model = fitted(X, np.cos(6 * np.arccos(X[:, 0])) + X[:, 1])
    assert (
        model.predict([[0.9, 1.0]]) == pytest.approx(np.cos(6 * np.arccos(0.9)) + 1) and model.error_ < 1e-9
    )


def test_replicates_do_not_vouch_for_each_other_and_one_of_them_may_be_an_outlier():
    def law(X):
        return np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2] + np.exp(X[:, 3] * X[:, 0])

    rng = np.random.default_rng(0)
    X = np.repeat(rng.random((20, 4)), 5, axis=0)
    y = law(X) + 0.01 * rng.normal(size=100)
    y[33] = 999
    with pytest.warns(OutlierWarning):
        model = fitted(X, y, robust=True)
    assert model.outliers_.tolist() == [33] and true_error(model, X, law) < min(0.2, 2 * model.unexplained_)


def test_the_error_is_that_of_one_row_and_not_of_a_mean_of_replicates():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.random((40, 2)), 10, axis=0)
    y = 3 * X[:, 0] + 0.3 * rng.normal(size=400)
    assert fitted(X, y).unexplained_ * y.std() == pytest.approx(0.3, rel=0.15)


def test_one_factor_at_a_time_gives_no_sobol_indices():
    X = np.vstack([step * np.eye(3) for step in (-1, -0.5, 0, 0.5, 1)])
    model = fitted(X, X[:, 0] + X[:, 1] * X[:, 2])
    assert "No mean or Sobol indices, since the rows vary one column at a time" in model.summary()
    with pytest.warns(ExtrapolationWarning, match="one column at a time"):
        model.sobol_indices()
