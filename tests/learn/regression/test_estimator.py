from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.utils.estimator_checks import check_estimator

import exacttensor as et
from exacttensor.errors import ExtrapolationWarning, InputError, LimitError, MismatchError, ToleranceWarning
from exacttensor.learn import TreeRegressor


def uniform(count, dimension, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, dimension))


def polynomial(X):
    return X[:, 0] * X[:, 2] / 3 + X[:, 1] ** 2 * X[:, 3] + 1


@pytest.fixture(scope="module")
def exact():
    X = uniform(200, 4)
    return X, TreeRegressor(domain=(-1, 1), random_state=0).fit(X, polynomial(X))


def test_a_polynomial_is_recovered_with_its_degrees_and_moments(exact):
    _, model = exact
    fresh = uniform(500, 4, seed=1)
    assert model.predict(fresh) == pytest.approx(polynomial(fresh), abs=1e-11)
    assert model.function_.tensor.shape == (2, 3, 2, 2)
    assert (model.mean(), model.variance()) == pytest.approx((1, 1 / 81 + 1 / 15), abs=1e-12)
    assert "[-1, 1]" in model.summary()
    assert f"{model.history_.selected + 1}*" in repr(model.history_)


def test_refinement_reaches_fifty_digits(exact):
    X, model = exact
    rows = np.vectorize(Fraction, otypes=[object])(X)
    refined = model.refine(rows, polynomial(rows), 50)
    assert refined.error < 1e-48
    with mpmath.workdps(60):
        assert abs(refined.function.variance() - mpmath.mpf(32) / 405) < 1e-47
    assert 1e-18 < model.refine(X, polynomial(X), 50).error < 1e-15  # float values hold no more
    with pytest.raises(InputError, match="more rows"):
        model.refine(rows[:5], polynomial(rows[:5]), 50)
    with pytest.raises(MismatchError):
        model.refine(X[:, :2], polynomial(X), 50)


def test_ishigami_sobol_indices():
    X = np.pi * uniform(2000, 3)
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    found = TreeRegressor(domain=("-pi", "pi"), tol=1e-8, random_state=0).fit(X, y).sobol_indices()
    first, second, joint = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22500
    variance = first + second + joint
    assert found.first_order * variance == pytest.approx([first, second, 0], abs=1e-6)
    assert found.total * variance == pytest.approx([first + joint, second, joint], abs=1e-6)


@pytest.mark.parametrize(
    ("data", "peer", "margin"),
    [
        (load_diabetes(return_X_y=True, scaled=False), RidgeCV(), -0.03),
        (make_friedman1(200, noise=1, random_state=0), GradientBoostingRegressor(random_state=0), 0),
    ],
)
def test_defaults_on_small_noisy_data(data, peer, margin):
    X, y = data
    ours, theirs = (
        m.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for m in (TreeRegressor(random_state=0), peer)
    )
    assert ours > theirs + margin


def test_pure_interactions_among_idle_variables_are_found():
    X, noise = uniform(1200, 10), uniform(1200, 1, seed=1)[:, 0]
    model = TreeRegressor(patience=2, random_state=0).fit(
        X, X[:, 0] * X[:, 9] + X[:, 3] * X[:, 6] + noise / 10
    )
    assert model.sobol_indices().total[[0, 9, 3, 6]] == pytest.approx([0.5] * 4, abs=0.03)


def test_units_offsets_and_degenerate_columns_do_not_matter():
    X = uniform(160, 2)
    y = X[:, 0] + X[:, 0] * X[:, 1]
    odd = np.column_stack([1e-200 * X[:, 0], 1.7e9 + X[:, 1], np.full(160, 7), X[:, 0], X[:, 1] > 0])
    noisy = 1e100 * (y + 1e6 + uniform(160, 1, seed=1)[:, 0] / 100)
    model = TreeRegressor(patience=2, random_state=0).fit(odd[:100], noisy[:100])
    assert model.predict(odd[100:]) / 1e100 - 1e6 == pytest.approx(y[100:], abs=0.05)


def test_a_stray_value_does_not_flatten_its_column():
    X = uniform(200, 1)
    y = np.sin(3 * X[:, 0])
    X[0], y[0] = 1e9, np.sin(3)
    model = TreeRegressor(random_state=0).fit(X, y)
    assert model.predict(X) == pytest.approx(y, abs=0.02)


@pytest.mark.parametrize("form", ["tree", "cp"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_very_few_rows_give_bounded_predictions(form, count):
    X = uniform(count, 3)
    model = TreeRegressor(format=form, patience=1, random_state=0).fit(X, 5 + X[:, 0])
    assert model.predict(3 * uniform(50, 3)) == pytest.approx(np.full(50, 5), abs=3)


def test_a_constant_has_a_summary_and_three_rows_claim_no_accuracy():
    X = uniform(30, 4)
    assert "mean 3.3," in TreeRegressor(random_state=0).fit(X, np.full(30, 3.3)).summary()
    assert TreeRegressor(random_state=0).fit(X[:3], [1, -2, 0.5]).error_ > 0.1


def test_outside_the_range_the_trend_goes_on_and_levels_off():
    X = np.linspace(0, 1, 300)[:, None]
    model = TreeRegressor(random_state=0).fit(X, np.exp(X[:, 0]))
    assert model.predict([[-0.05], [1.05]]) == pytest.approx(np.exp([-0.05, 1.05]), abs=0.01)
    assert model.predict([[1e300]]) == model.predict([[2]]) < 3 * np.e


def test_the_cp_format_finds_the_rank():
    X = uniform(400, 3)
    y = np.exp(X.sum(axis=1)) + X.prod(axis=1) ** 2
    model = TreeRegressor(format="cp", tol=1e-5, random_state=0).fit(X, y)
    assert model.cp_.rank <= 3
    assert model.cp_(X) == pytest.approx(y, abs=1e-3)
    assert model.cp_(X) == pytest.approx(model.predict(X), abs=1e-10)


def test_many_rows_are_fitted_in_stages():
    X = uniform(30_000, 2)
    noise = uniform(30_000, 1, seed=1)[:, 0]
    model = TreeRegressor(patience=2, random_state=0).fit(X, X[:, 0] * X[:, 1] + noise)
    assert "more rows" in [step.action for step in model.history_]
    assert np.std(model.predict(X) - X[:, 0] * X[:, 1]) < 0.02


def test_limits_are_kept_and_a_missed_tolerance_warns():
    X, tree = uniform(200, 4), [0, 1, 2, 3]
    with pytest.warns(ToleranceWarning, match="was not met"):
        model = TreeRegressor(1, tree=tree, adapt_tree=False, max_rank=1, tol=1e-6, regularise=False).fit(
            X, polynomial(X)
        )
    assert model.function_.tree == et.DimensionTree.tucker(4)
    assert (model.function_.tensor.shape, max(model.function_.tensor.ranks)) == ((2, 2, 2, 2), 1)


@pytest.mark.parametrize("form", ["tree", "cp"])
def test_saving_keeps_predictions_names_and_history(form, tmp_path):
    frame = pd.DataFrame(uniform(60, 2), columns=["speed", "$ a_b_c $"])
    before = frame.copy()
    settings = {"format": form, "domain": [(-1, 1), None], "patience": 1, "random_state": 3}
    model, twin = (TreeRegressor(**settings).fit(frame, frame["speed"] ** 2) for _ in range(2))
    model.save(tmp_path / "model.npz")
    loaded = et.load(tmp_path / "model.npz")
    assert frame.equals(before)
    assert loaded.sobol_indices().names == tuple(frame) and "speed" in str(loaded.sobol_indices())
    assert loaded.predict(frame).tolist() == model.predict(frame).tolist() == twin.predict(frame).tolist()
    assert (loaded.history_, loaded.summary()) == (model.history_, model.summary())
    assert {label.get_text() for label in loaded.plot_tree().get_xticklabels()} == set(frame)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"domain": (0, 1)}, "x0 runs from"),
        ({"domain": "line"}, "finite ends"),
        ({"domain": (-1, "1e400")}, "finite end"),
        ({"domain": [(-1, 1)] * 3}, "not of 3"),
        ({"degree": -1}, "degree"),
        ({"degree": [1, 2, 3]}, "not of 3"),
        ({"tree": "bushy"}, "unknown tree"),
        ({"tree": [0, 1, 2]}, "3 variables"),
        ({"format": "tt"}, "format"),
        ({"tol": 0}, "tol"),
        ({"selection": "best"}, "selection"),
        ({"validation_fraction": 1}, "validation_fraction"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        TreeRegressor(**settings).fit(uniform(20, 2), np.arange(20))


def test_too_many_columns_are_refused():
    with pytest.raises(LimitError):
        TreeRegressor().fit(np.zeros((2, 1001)), [0, 1])


def test_scikit_learn_conventions():
    check_estimator(TreeRegressor(max_degree=2, max_steps=1), on_skip=None)


@pytest.mark.parametrize("format", ["tree", "cp"])
def test_a_column_that_spans_orders_of_magnitude_is_evened_out(tmp_path, format):
    X = 10 ** (2 * uniform(500, 2))
    model = TreeRegressor(domain=(0.01, 100), format=format, max_steps=8, random_state=0)
    model.fit(X[:300], np.log(X[:300]).prod(axis=1)).save(tmp_path / "model.npz")
    loaded = et.load(tmp_path / "model.npz")
    assert loaded.score(X[300:], np.log(X[300:]).prod(axis=1)) > 0.999
    mean_of_log = (100 * np.log(100) - 0.01 * np.log(0.01)) / 99.99 - 1
    assert loaded.function_.mean() == pytest.approx(mean_of_log**2, rel=0.01)
    assert "piecewise" in loaded.summary()


def test_an_offset_does_not_hide_that_nothing_was_learned():
    model = TreeRegressor(random_state=0).fit(uniform(100, 2), 1e9 + uniform(100, 1, seed=1)[:, 0])
    assert model.error_ < 1e-8
    assert model.unexplained_ == pytest.approx(1, abs=0.1)


def test_averages_over_a_domain_that_the_rows_do_not_fill_are_withheld():
    a, b, noise = uniform(200, 3).T
    model = TreeRegressor(degree=1, random_state=0).fit(np.c_[a, a + 0.1 * b], b + 0.01 * noise)
    assert "No mean or Sobol indices" in model.summary()
    with pytest.warns(ExtrapolationWarning, match="fill too little"):
        model.sobol_indices()
