"""The default density on data that a tree alone gets wrong. Few steps keep the tree cheap."""

import numpy as np
import pytest
from scipy import stats

from exacttensor.learn import TreeDensity
from exacttensor.learn.density.mixtures.stacking import sparse_weights


def alike(count, dimension, correlation, seed=0):
    z = np.random.default_rng(seed).normal(size=(count, dimension + 1))
    return correlation**0.5 * z[:, :1] + (1 - correlation) ** 0.5 * z[:, 1:]


def fit(points, **settings):
    return TreeDensity(**{"max_steps": 1, "random_state": 0, **settings}).fit(points)


def test_weights_are_the_likeliest_and_a_needless_part_gets_none():
    x = np.random.default_rng(0).normal(np.repeat([0, 4], [600, 1400]))
    logs = stats.norm.logpdf(x, np.array([[0], [4], [4.01], [20]]))
    assert sparse_weights(logs, 1) == pytest.approx([0.3, 0.7, 0, 0], abs=0.01)


def test_many_correlations_are_learned():
    mixing = np.random.default_rng(0).normal(size=(6, 6))
    points, new = np.split(np.random.default_rng(1).normal(size=(4000, 6)) @ mixing, [1000])
    model = fit(points)
    assert model.score(new) > stats.multivariate_normal(cov=mixing.T @ mixing).logpdf(new).mean() - 0.04
    assert np.corrcoef(model.sample(20_000).T) == pytest.approx(np.corrcoef(points.T), abs=0.03)
    assert [step.action for step in model.history_][-2:] == ["1 Gaussian", "blend"]
    assert "1 Gaussian 1" in model.summary()


def test_a_beaten_tree_stops_early():
    points = alike(1000, 2, 0.9999)
    blended, alone = (fit(points, max_steps=40, max_components=most).history_ for most in (1, 0))
    assert len(blended) < 0.7 * len(alone)


def test_a_tree_does_not_win_by_the_luck_of_a_few_rows():
    points = alike(100, 5, 0.5, seed=14)
    model = fit(points, max_steps=40)  # its 16 held-out rows alone would give the tree all the weight
    assert model.parts_[0][1] < 0.01
    assert np.corrcoef(model.sample(5000).T).mean() == pytest.approx(np.corrcoef(points.T).mean(), abs=0.05)


def test_the_tree_carries_what_mixtures_cannot():
    bits = np.random.default_rng(0).integers(2, size=(600, 4))
    points = np.c_[bits, bits[:, :2].sum(axis=1) % 2, bits[:, 2:].sum(axis=1) % 2]
    model = fit(points, max_steps=40, max_components=2)
    assert model.parts_[0][1] > 0.9
    assert model.score(points) == pytest.approx(-np.log(16), abs=0.05)


def test_a_blend_conditions_by_bayes_rule():
    model = fit(stats.norm.cdf(alike(400, 2, 0.6)), domain=(0, 1), max_steps=4)
    assert len(model.parts_) > 1
    y = np.linspace(0.01, 0.99, 7)[:, None]
    expected = model.pdf(np.c_[0 * y + 0.8, y]) / model.marginal(0).pdf([[0.8]])
    assert model.conditional({0: 0.8}).pdf(y) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("limit", [{"max_components": 0}, {"max_rank": 1}])
def test_the_tree_can_stand_alone(limit):
    assert fit(alike(100, 2, 0.9), **limit).parts_ == [("tree", 1)]


def test_an_exact_relation_survives_in_the_samples():
    points = alike(200, 2, 0.3) @ [[1, 0, 1], [0, 1, 2]]
    model = fit(points)
    assert np.quantile(np.abs(model.sample(2000) @ [1, 2, -1]), 0.99) < 1e-4
    assert model.parts_[1][0] == "1 Gaussian"


def test_copies_of_rows_are_not_learned_by_heart():
    points, new = np.split(alike(2080, 3, 0.6), [80])
    true = stats.multivariate_normal(cov=0.6 + 0.4 * np.eye(3)).logpdf(new).mean()
    assert fit(np.tile(points, (4, 1))).score(new) > true - 0.2


def test_groups_that_differ_in_a_thin_direction_are_found():
    rng = np.random.default_rng(0)
    size, gap = rng.normal(0, 5, 600), rng.normal(rng.integers(2, size=600), 0.08)
    drawn = fit(np.c_[size, size + gap]).sample(2000)
    assert np.mean(np.abs(drawn @ [-1, 1] - 0.5) < 0.2) < 0.02


def test_a_stray_value_sends_no_samples_far_beyond_itself():
    points = alike(500, 3, 0.6)
    points[0, 0], points[1, 1] = -9999, 1e7
    for mixture in fit(points).model_.mixtures:
        assert np.abs(mixture.sample(5000, np.random.default_rng(0))).max() < 1e9


def test_a_wide_domain_does_not_spread_the_samples():
    points = 1000 + alike(100, 2, 0.5)
    drawn = fit(points, domain=[(0, 1e9), (0, np.inf)], max_components=0).sample(20_000)
    assert drawn.std(axis=0) == pytest.approx(points.std(axis=0), rel=0.2)


def test_a_dozen_rows_give_no_wild_samples():
    points = alike(12, 3, 0.6)
    assert fit(points).sample(20_000).std(axis=0) == pytest.approx(points.std(axis=0), rel=0.2)


@pytest.mark.filterwarnings("error")
def test_a_fill_value_at_the_end_of_the_domain_and_tiny_units_are_scored():
    points = alike(30, 2, 0.5) * [1, 1e-100]
    points[0, 0] = 1e30
    model = fit(points, domain=[(-10, 1e30), None])
    assert np.isfinite(model.score_samples(np.vstack([points, model.sample(50)]))).all()
    assert model.pdf([[0, 1e300]]) == 0


def test_no_mass_piles_up_against_an_end_of_the_domain():
    rng = np.random.default_rng(0)
    points = np.c_[rng.exponential(size=500), rng.random(500)]
    for mixture in fit(points, domain=[(0, np.inf), (0, 1)], max_components=1).model_.mixtures:
        x, y = mixture.sample(100_000, rng).T
        assert np.mean(np.c_[x, y, 1 - y] < 1e-8, axis=0).max() < 1e-4


@pytest.mark.parametrize("domain", [None, [None, (0, np.inf)]])
def test_a_column_that_is_often_zero_keeps_its_moments(domain):
    points = alike(200, 2, 0.3).clip([-np.inf, -0.2]) + np.array([0, 0.2])
    drawn = fit(points, domain=domain, max_components=6).sample(10_000)
    assert drawn.std(axis=0) == pytest.approx(points.std(axis=0), rel=0.15)


@pytest.mark.parametrize(("fill", "count"), [(1e20, 1), (-1e20, 1), (-1e20, 200)])
def test_fill_values_leave_the_other_rows_their_law(fill, count):
    points, new = np.split(alike(1300, 2, 0.5), [300])
    points[:count, 0] = fill
    model, share = fit(points, max_components=3), 1 - count / 300
    assert np.mean(np.abs(model.sample(4000)[:, 0]) < 8) == pytest.approx(share, abs=0.06)
    true = stats.multivariate_normal(cov=0.5 + 0.5 * np.eye(2)).logpdf(new).mean() + np.log(share)
    assert true - 0.4 < model.score(new) < true + 0.03


def test_a_few_rows_in_many_copies_are_not_replayed():
    points = alike(15, 3, 0.5)
    drawn = fit(np.tile(points, (20, 1))).sample(1000)
    assert np.mean(np.linalg.norm(drawn[:, None] - points, axis=2).min(axis=1) < 0.05) < 0.02


@pytest.mark.parametrize("continuous", [0, 2])
def test_ratings_keep_their_correlations(continuous):
    points = alike(100, 5, 0.6)
    points[:, continuous:] = np.digitize(points[:, continuous:], [-1.2, -0.4, 0.4, 1.2])
    drawn = fit(points).sample(10_000)
    assert np.corrcoef(drawn.T).mean() == pytest.approx(np.corrcoef(points.T).mean(), abs=0.05)


def test_a_peak_among_few_rows_does_not_throw_the_trees_samples_far_out():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(40, 1)) * (rng.random((40, 1)) < 0.5)
        assert fit(points, max_components=0).sample(20_000).std() < 4 * points.std()


def test_few_uniform_rows_leave_no_tall_peak_next_to_the_ends():
    near = np.geomspace(1e-7, 0.1, 50)
    peaks = [
        mixture.log_density(np.r_[near, 1 - near][:, None]).max()
        for seed in range(8)
        for mixture in fit(np.random.default_rng(seed).random((150, 1)), domain=(0, 1)).model_.mixtures
    ]
    assert np.exp(np.median(peaks)) < 3
