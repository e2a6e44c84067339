import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_circles
from sklearn.utils.estimator_checks import check_estimator

import exacttensor as et
from exacttensor.errors import (
    DivergenceError,
    ExtrapolationWarning,
    FileFormatError,
    InputError,
    LimitError,
    RangeError,
)
from exacttensor.learn import LowRankClassifier
from exacttensor.storage import archive

X, Y = make_circles(200, noise=0.08, factor=0.5, random_state=0)
NEW_X, NEW_Y = make_circles(200, noise=0.08, factor=0.5, random_state=1)


def small(**settings):
    return LowRankClassifier(**{"rank": 8, "epochs": 60, "random_state": 0, **settings})


def test_scikit_learn_accepts_it():
    check_estimator(LowRankClassifier(rank=4, epochs=15, learning_rate=0.1), on_skip=None)


def test_the_defaults_read_small_digits():
    images, digits = load_digits(return_X_y=True)
    model = LowRankClassifier(random_state=0).fit(images[::2], digits[::2])
    assert model.score(images[1::2], digits[1::2]) >= 0.97


@pytest.mark.parametrize("settings", [{}, {"dtype": "float64"}, {"factors": "network", "epochs": 150}])
def test_it_separates_circles_and_leaves_its_input_alone(settings):
    rows = X.copy()
    model = small(**settings).fit(rows, Y)
    assert model.score(NEW_X, NEW_Y) >= 0.97
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2
    assert np.array_equal(rows, X)
    assert np.array_equal(small(**settings).fit(X, Y).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(("scale", "shift"), [(1e-150, 0), (1e150, 0), (1, 1e10)])
def test_units_do_not_matter(scale, shift):
    expected = small().fit(X, Y).predict_proba(NEW_X)
    found = small().fit(X * scale + shift, Y).predict_proba(NEW_X * scale + shift)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_stray_value_and_a_constant_feature_do_no_harm():
    rows = np.c_[X, np.full(len(X), 7)]
    rows[0, 0] = 1e9
    assert small(epochs=400).fit(rows, Y).score(np.c_[NEW_X, np.arange(200)], NEW_Y) >= 0.95


def test_pilot_runs_switch_idle_features_off():
    rows = np.random.default_rng(0).normal(size=(2000, 50))
    model = small().fit(rows[:1000], rows[:1000, 0] > 0)
    assert (model.training_.noise, model.training_.sparsity) == (0, 0.1)
    assert model.score(rows[1000:], rows[1000:, 0] > 0) > 0.95


def test_pilot_runs_drop_noise_that_would_move_the_boundary():
    rows = np.random.default_rng(0).normal(size=(8000, 10))
    outside = (rows**2).sum(axis=1) > 9.3
    assert small(epochs=15).fit(rows[:6000], outside[:6000]).score(rows[6000:], outside[6000:]) > 0.9


def test_features_that_span_orders_of_magnitude_are_evened_out(tmp_path):
    rows = np.random.default_rng(0).lognormal(0, 2.5, (2000, 3))
    above = rows[:, 0] * rows[:, 1] > rows[:, 2]
    small().fit(rows[:1000], above[:1000]).save(tmp_path / "model.npz")
    assert et.load(tmp_path / "model.npz").score(rows[1000:], above[1000:]) > 0.94


def test_pilot_runs_raise_the_degree_for_category_codes():
    codes = np.random.default_rng(0).integers(0, 8, (1000, 2))
    chosen = np.isin(codes[:, 0], (1, 2, 4, 6))
    assert small(epochs=200).fit(codes[:600], chosen[:600]).score(codes[600:], chosen[600:]) == 1


def test_a_parity_is_found_after_its_plateau():
    bits = np.random.default_rng(1).integers(0, 2, (2500, 12))
    odd = bits[:, :5].sum(axis=1) % 2
    assert (
        LowRankClassifier(random_state=0).fit(bits[:2000], odd[:2000]).score(bits[2000:], odd[2000:]) > 0.99
    )


def test_label_smoothing_does_not_drown_a_rare_class():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 1))
    chances = 1 / (1 + np.exp(7 - 3 * x[:, 0]))
    model = small(epochs=15, degree=1, noise=0, sparsity=0).fit(x, rng.random(6000) < chances)
    assert np.abs(model.predict_proba(x)[:, 1] - chances)[chances > 0.1].mean() < 0.08


def test_label_smoothing_does_not_stay_in_the_probabilities():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4000, 1))
    chances = 1 / (1 + np.exp(-4 * x[:, 0]))
    model = small(epochs=10, degree=1, label_smoothing=0.3).fit(x, rng.random(4000) < chances)
    assert np.abs(model.predict_proba(x)[:, 1] - chances).max() < 0.04


def test_ten_thousand_factors_neither_explode_nor_vanish():
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 2
    rows = rng.normal(size=(80, 10_000)) + labels[:, None] * 0.3
    model = small(rank=2, epochs=20, linear=False).fit(rows[:40], labels[:40])
    assert model.score(rows[40:], labels[40:]) == 1

    model.model_.parameters[1][...] = 0.5 / model.model_.gain
    extreme = np.full((1, 10_000), 10.0)
    assert sorted(model.predict_proba(extreme)[0]) == [0, 1]
    with pytest.raises(RangeError):
        model.decision_function(extreme)


def test_the_data_is_never_copied_whole():
    rows = np.random.default_rng(0).integers(0, 256, (40_000, 200), np.uint8)
    small(epochs=1).fit(X, Y)  # imports are not counted
    tracemalloc.start()
    small(rank=2, epochs=1).fit(rows, rows[:, 0] > 127).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * rows.size / 2  # half of one float32 copy


@pytest.mark.parametrize("factors", ["polynomial", "network"])
@pytest.mark.parametrize("names", [["inner", "outér"], np.array(["a", "b"], object), [False, True], [7, -3]])
def test_a_saved_model_predicts_the_same(tmp_path, factors, names):
    frame, labels = pd.DataFrame(X, columns=["width", "height"]), np.asarray(names)[Y]
    model = small(factors=factors, epochs=3, domain=[(-2, 2), None]).fit(frame, labels)
    model.save(tmp_path / "model.npz")
    loaded = et.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert loaded.predict(frame).dtype == labels.dtype
    assert set(loaded.classes_) == set(names)
    assert np.array_equal(loaded.fit(frame, labels).predict_proba(frame), model.predict_proba(frame))
    with pytest.raises(ValueError, match="feature names"):
        et.load(tmp_path / "model.npz").predict(frame[["height", "width"]])


@pytest.mark.parametrize("place", [0, 1])
def test_a_file_whose_arrays_do_not_fit_is_named(tmp_path, place):
    record = small(epochs=1).fit(X, Y).to_record()
    parameters = record["fitted"]["model"]["parameters"]
    parameters[place] = parameters[place][..., :-1]
    archive.write(tmp_path / "bad.npz", LowRankClassifier.kind, record)
    with pytest.raises(FileFormatError, match=r"bad\.npz"):
        et.load(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rank": 0}, "rank"),
        ({"degree": 1.5}, "degree"),
        ({"factors": "spline"}, "factors"),
        ({"factors": "network", "hidden": ()}, "hidden"),
        ({"epochs": 0}, "epochs"),
        ({"batch_size": -1}, "batch_size"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"dropout": 1}, "dropout"),
        ({"noise": float("nan")}, "noise"),
        ({"dtype": "float16"}, "dtype"),
        ({"class_weight": "even"}, "balanced"),
        ({"class_weight": {0: 0}}, "positive"),
        ({"class_weight": {"1": 2}}, "no label"),
        ({"domain": "line"}, "bounded"),
        ({"domain": (0, 1)}, "x0 runs from"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        small(**settings).fit(X, Y)


def test_noise_does_not_blow_up_a_high_degree():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    assert max(small(degree=32, epochs=10, linear=False).fit(rows, rows[:, 0] > 0).loss_curve_) < 2


def test_one_class_and_divergence_are_named():
    with pytest.raises(InputError, match="one class"):
        small().fit(X, Y * 0)
    with pytest.raises(DivergenceError, match="learning_rate"):
        small(learning_rate=1e15).fit(X, Y)


def test_a_flat_boundary_in_skewed_features_is_as_sharp_as_a_line():
    rows = np.random.default_rng(0).lognormal(0, 1.5, (4200, 4))
    above = rows[:, 0] + rows[:, 2] > rows[:, 1] + rows[:, 3]
    assert small(epochs=10).fit(rows[:1200], above[:1200]).score(rows[1200:], above[1200:]) > 0.985


def test_products_that_overfit_do_not_make_it_too_sure():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2090, 30))
    labels = rows[:, 0] + rng.logistic(size=2090) > 0
    model = small(rank=4, noise=0, sparsity=0).fit(rows[:90], labels[:90])
    assert model.predict_proba(rows[90:]).max(axis=1).mean() < model.score(rows[90:], labels[90:]) + 0.1


@pytest.mark.parametrize("linear", [False, True])
def test_weights_set_the_odds_in_discrete_data(linear):
    bits, labels = np.tile([[0], [0], [1], [1]], (100, 1)), np.tile([0, 1, 0, 1], 100)
    model = small(rank=2, epochs=40, noise=0, sparsity=0, degree=1, linear=linear)
    model.fit(bits, labels, sample_weight=np.tile([1, 3, 4, 1], 100) * 1e-200)
    assert model.predict_proba([[0], [1]])[:, 1] == pytest.approx([3 / 4, 1 / 5], abs=0.03)


def test_copies_and_rows_of_no_weight_change_nothing():
    expected = small(epochs=3).fit(X[:50], Y[:50]).predict_proba(NEW_X)
    rows, labels = np.r_[X[:50], X[:50], X[50:60]], np.r_[Y[:50], Y[:50], [2] * 10]
    found = small(epochs=3).fit(rows, labels, np.arange(110) < 100).predict_proba(NEW_X)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize(("class_weight", "ratio"), [("balanced", 4), ({"rare": 2.5}, 2.5)])
def test_a_class_weight_multiplies_the_odds(tmp_path, class_weight, ratio):
    labels = np.where(np.arange(50) < 10, "rare", "common")
    plain = small(epochs=3).fit(X[:50], labels)
    small(epochs=3, class_weight=class_weight).fit(X[:50], labels).save(tmp_path / "model.npz")
    gained = et.load(tmp_path / "model.npz").decision_function(NEW_X) - plain.decision_function(NEW_X)
    np.testing.assert_allclose(np.exp(gained), ratio)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_row_or_two_of_each_class_are_enough(count):
    rows, labels = np.arange(count)[:, None], np.minimum(np.arange(count) // max(count // 2, 1), 1)
    assert list(small(epochs=20).fit(rows, labels).predict([[0], [count - 1]])) == [0, 1]


def test_a_level_of_no_weight_is_unseen():
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "site": ["old"] * 20 + ["north", "south"] * 90})
    weighted = small(epochs=5).fit(frame, Y, sample_weight=frame.site != "old")
    shortened = small(epochs=5).fit(frame[20:], Y[20:])
    with pytest.warns(ExtrapolationWarning, match="'site'"):
        assert weighted.predict_proba(frame) == pytest.approx(shortened.predict_proba(frame))


def test_values_whose_mean_would_overflow_are_refused():
    assert small().fit(X * 5e299, Y).score(NEW_X * 5e299, NEW_Y) > 0.9
    assert small().fit(np.r_[[[1e300, -1e300]], X[1:] / 1e20], Y).score(NEW_X / 1e20, NEW_Y) > 0.9
    with pytest.raises(LimitError, match="'x1'"):
        small().fit(np.column_stack([X[:, 0], np.r_[1e308, X[1:, 1]]]), Y)


def test_labels_that_no_file_holds_are_refused_by_name(tmp_path):
    model = small().fit(X, np.datetime64("2020-01-01") + Y)
    with pytest.raises(InputError, match="not datetime64"):
        model.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_float32_rows_in_a_domain_beyond_float32():
    rows = (X * 1e35).astype(np.float32)
    wide, narrow = (small(domain=(-2e38, 2e39)).fit(one, Y) for one in (rows.astype(float), rows))
    np.testing.assert_allclose(narrow.predict_proba(rows), wide.predict_proba(rows), atol=1e-3)
