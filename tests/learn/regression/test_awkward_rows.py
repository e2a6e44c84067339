"""The regressor on few rows, categories, weights and outliers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

import exacttensor as et
from exacttensor.errors import ExtrapolationWarning, InputError, LimitError, MismatchError, OutlierWarning
from exacttensor.learn import TreeRegressor


def quick(**settings):
    return TreeRegressor(**{"max_steps": 3, "patience": 1, "random_state": 0} | settings)


def smooth(X):
    return np.sin(4 * X[:, 0]) + X[:, 1]


def noisy(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((count, 2))
    return X, smooth(X) + 0.05 * rng.normal(size=count)


@pytest.mark.parametrize(("count", "width", "seeds"), [(12, 6, 4), (205, 26, 1)])
def test_few_rows_of_linear_data_come_near_ridge_and_know_their_error(count, width, seeds):
    ratios = []
    for rng in map(np.random.default_rng, range(seeds)):
        X = rng.normal(size=(count + 300, width))
        y = X @ rng.normal(size=width) / width**0.5 + 0.2 * rng.normal(size=len(X))
        models = quick(max_steps=0, max_degree=4), RidgeCV(np.logspace(-3, 3))
        ours, ridge = (np.std(m.fit(X[:count], y[:count]).predict(X[count:]) - y[count:]) for m in models)
        ratios.append((ours / ridge, models[0].unexplained_ * y[:count].std() / ours))
    accuracy, calibration = np.median(ratios, axis=0)
    assert accuracy < 1.5 and 0.6 < calibration < 1.7


def test_more_columns_than_rows_need_no_search():
    X = np.random.default_rng(0).normal(size=(230, 60))
    y = X[:, 7] - X[:, 31] + 0.1 * X[::-1, 0]
    model = TreeRegressor(random_state=0).fit(X[:30], y[:30])
    assert [step.action for step in model.history_] == ["average"]
    assert model.score(X[30:], y[30:]) > 0.95


def test_a_straight_trend_goes_on_and_curves_do_not_multiply_outside_the_range():
    X = np.random.default_rng(0).random((200, 3))
    line = quick().fit(X[:, :1], 2 * X[:, 0])
    assert line.predict([[-3], [4], [1e300]]) == pytest.approx([-6, 8, 22], rel=0.02)
    product = quick(degree=2).fit(X, np.prod((2 * X - 1) ** 2, axis=1))
    assert abs(product.predict([[9, 9, 9]])[0]) < 2


def test_text_columns_have_indices_labels_and_a_rule_for_strangers(tmp_path):
    kind, x = np.tile([0, 1, 2, 2], 25), np.random.default_rng(0).uniform(-1, 1, 100)
    frame = pd.DataFrame({"metal": np.array(["tin", "iron", "zinc"])[kind], "x": x})
    y = np.array([1, -2, 4])[kind] + np.array([3, 0, 0])[kind] * x
    quick(domain=(-1, 1), max_steps=10, patience=3).fit(frame, y).save(tmp_path / "model.npz")
    model = et.load(tmp_path / "model.npz")
    assert model.labels_ == [["iron", "tin", "zinc"], None]
    assert model.predict(frame.astype({"metal": "category"})) == pytest.approx(y, abs=1e-6)
    assert model.sobol_indices().first_order == pytest.approx([6 / 7, 1 / 21], abs=1e-6)
    assert model.mean({"metal": "data"}) == pytest.approx(1.75, abs=1e-6)
    assert model.mean({"metal": {"tin": 1e308, "iron": 1e308}}) == pytest.approx(-0.5, abs=1e-6)
    assert "{iron, tin, zinc}" in model.summary()
    with pytest.warns(ExtrapolationWarning, match="'metal' that the fit never saw"):
        assert model.predict(pd.DataFrame({"metal": ["gold"], "x": [0.0]})) == pytest.approx(1.75, abs=1e-6)
    for law in ("normal(0, 1)", {"gold": 1}, {"tin": [1]}, {"tin": -1}, {"tin": 0.7, "iron": 0.03}):
        with pytest.raises(InputError, match="the law of 'metal'"):
            model.mean({"metal": law})


@pytest.mark.parametrize("settings", [{}, {"categorical": [0], "format": "cp"}])
def test_codes_are_found_or_declared(settings):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(25, size=(200, 1)), rng.normal(size=25)
    model = quick(**settings).fit(codes, effects[codes[:, 0]] + 0.02 * rng.normal(size=200))
    assert model.predict(np.arange(25)[:, None]) == pytest.approx(effects, abs=0.05)


def test_a_column_of_names_is_refused():
    with pytest.raises(LimitError, match="'id' has 300 levels"):
        quick().fit(pd.DataFrame({"id": [f"r{k}" for k in range(300)]}), np.arange(300))


def test_weights_give_weighted_least_squares():
    (X, y), weights = noisy(80), np.arange(80) % 4
    model = quick(degree=3, regularise=False).fit(X[:, :1], y, weights)
    expected = np.polyval(np.polyfit(X[:, 0], y, 3, w=np.sqrt(weights)), X[weights > 0, 0])
    assert model.predict(X[weights > 0, :1]) == pytest.approx(expected, abs=1e-6)


def test_one_heavy_row_is_met_and_leaves_the_others_their_say():
    X, y = noisy(80)
    model = quick().fit(X, y, np.r_[1e9, np.ones(79)])
    assert model.predict(X[:1]) == pytest.approx(y[0], abs=0.005) and model.score(X, y) > 0.97


def test_values_whose_differences_overflow_are_refused():
    with pytest.raises(LimitError, match="at most 1e"):
        quick().fit([[1e308], [-1e308]], [0, 1])


def test_copies_of_a_row_do_not_vouch_for_it():
    X, y = noisy(70)
    once, thrice = quick().fit(X, y), quick().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert thrice.error_ == pytest.approx(once.error_, rel=0.2)


def test_by_default_a_far_row_is_kept_and_named():
    X, y = noisy(150)
    y[7] += 30
    with pytest.warns(OutlierWarning, match="robust=True"):
        model = quick().fit(X, y)
    assert (model.outliers_.size, model.suspects_.tolist()) == (0, [7])
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.05)
    assert "extreme rows" in model.summary()
    with pytest.warns(OutlierWarning, match="extreme rows"):
        model.variance()


def test_a_heavy_tail_is_not_averaged_past_the_rows_in_silence():
    X = np.random.default_rng(2).normal(size=(200, 2))
    model = quick(degree=3).fit(X, X[:, 0] ** 3 * X[:, 1] ** 2)
    assert model.error_ < 1e-9 and model.suspects_.size == 0
    with pytest.warns(ExtrapolationWarning, match="extreme rows"):
        model.variance("normal(0, 1)")


@pytest.mark.parametrize("errors", [[9999], [4, 5, -6, 1e5, 30]])
def test_gross_outliers_are_set_aside_with_a_warning(errors):
    X, y = noisy(150)
    y[: len(errors)] += errors
    with pytest.warns(OutlierWarning, match="robust=False"):
        model = quick(robust=True).fit(X, y)
    assert model.outliers_.tolist() == list(range(len(errors)))
    assert model.score(X, smooth(X)) > 0.99 and "set aside" in model.summary()
    with pytest.warns(OutlierWarning, match="wrong if those are true extremes"):
        model.variance()


def test_a_peak_and_skewed_noise_are_no_outliers():
    X, y = noisy(300)
    peak = 30 * np.exp(-300 * ((X - 0.5) ** 2).sum(axis=1))
    for extra in (peak, np.random.default_rng(0).lognormal(-2, 1.3, 300)):
        assert quick(robust=True).fit(X, y + extra).outliers_.size == 0
    with pytest.warns(OutlierWarning):
        assert quick(robust=True).fit(X, np.r_[1e9, (y + peak)[1:]]).outliers_.tolist() == [0]


@pytest.mark.parametrize(
    "extra",
    [
        lambda a, b: 10 * (abs(a + b - 1) < 0.03),  # a slanting band
        lambda a, b: (a - b) / ((a - b) ** 2 + 0.02**2) / 3,  # a pole
    ],
)
def test_thin_features_are_no_outliers(extra):
    X, y = noisy(250)
    assert quick(robust=True).fit(X, y + extra(*X.T)).outliers_.size == 0


def test_scattered_jumps_of_a_simulator_are_kept_and_its_failed_runs_are_not():
    X = np.random.default_rng(0).random((100, 2))
    y, rare = X[:, 0] + X[:, 1], np.arange(100) < 5
    with pytest.warns(OutlierWarning, match="are kept"):
        model = quick(robust=True).fit(X, y + 10 * rare)
    assert (model.outliers_.size, model.suspects_.tolist()) == (
        0,
        [0, 1, 2, 3, 4],
    ) and model.unexplained_ > 0.5
    with pytest.warns(OutlierWarning, match="set aside"):
        assert quick(robust=True).fit(X, np.where(rare, -9999, y)).outliers_.tolist() == [0, 1, 2, 3, 4]


def test_failed_runs_in_one_corner_stay_but_are_named():
    X, y = noisy(150)
    corner = X.max(axis=1) < 0.25
    with pytest.warns(OutlierWarning, match="if they are errors, remove them"):
        model = quick(robust=True).fit(X, np.where(corner, 1e6, y))
    assert model.suspects_.tolist() == np.flatnonzero(corner).tolist()


def test_a_mask_names_categories_and_numbers_in_text_do_not():
    X = np.random.default_rng(0).integers(3, size=(30, 3))
    summary = quick(categorical=[False, False, True], max_steps=0).fit(X, X.sum(axis=1)).summary()
    assert ["3 levels" in line for line in summary.splitlines()[-3:]] == [False, False, True]
    with pytest.raises(MismatchError, match="2 flags"):
        quick(categorical=[False, True]).fit(X, X[:, 0])
    with pytest.raises(InputError, match="'c' holds numbers as text, such as '<0"):
        quick().fit(pd.DataFrame({"c": ["<0.1", *map(str, np.arange(1, 30) / 7)]}), np.arange(30))


def test_a_label_may_come_back_as_the_number_that_pandas_makes_of_it():
    model = quick().fit(pd.DataFrame({"dose": ["1", "2", "control"] * 8}), [5, 7, 0] * 8)
    assert model.predict(pd.DataFrame({"dose": [2, 1]})) == pytest.approx([7, 5], abs=1e-3)
