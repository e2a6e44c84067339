"""Columns with atoms. The oracle is a pair of normals at 0.8, the second censored to [FLOOR, CEILING]."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import exacttensor as et
from exacttensor.cli.app import run
from exacttensor.errors import InputError
from exacttensor.learn import KarhunenLoeve, TreeDensity
from exacttensor.learn.density.variables.atoms import find_atoms

FLOOR, CEILING = -0.25, 1.3


def censored(count, seed=0):
    points = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], count)
    return points.clip([-np.inf, FLOOR], [np.inf, CEILING])


def fit(points, **settings):
    return TreeDensity(**{"max_steps": 2, "max_components": 4, "random_state": 0, **settings}).fit(points)


def atoms_of(x):
    return find_atoms(*np.unique(x, return_counts=True)).tolist()


@pytest.fixture(scope="module")
def fitted():
    return fit(censored(2000), max_steps=4, max_components=9)


def test_samples_have_the_shares_the_bounds_and_the_moments(fitted):
    y = fitted.sample(20_000)[:, 1]
    assert fitted.atoms_ == {1: [FLOOR, CEILING]} and (y.min(), y.max()) == (FLOOR, CEILING)
    shares = [stats.norm.cdf(FLOOR), stats.norm.sf(CEILING)]
    assert [np.mean(y == FLOOR), np.mean(y == CEILING)] == pytest.approx(shares, abs=0.025)
    exact = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000).clip(FLOOR, CEILING)
    assert (y.mean(), y.std()) == pytest.approx((exact.mean(), exact.std()), abs=0.03)
    assert fitted.pdf([[0, FLOOR - 1e-9], [0, CEILING + 1e-9]]).tolist() == [0, 0]


def test_the_log_density_and_the_reported_risk_are_near_the_truth(fitted):
    x, y = (new := censored(3000, seed=1)).T
    law = stats.norm(0.8 * x, 0.6)
    logs = np.select([y == FLOOR, y == CEILING], [law.logcdf(y), law.logsf(y)], law.logpdf(y))
    true = np.mean(logs + stats.norm.logpdf(x))
    assert true - 0.04 < fitted.score(new) < true
    assert -fitted.history_[fitted.history_.selected].held_out == pytest.approx(true, abs=0.1)


def test_conditionals_on_either_column(fitted):
    for x in (-1, 0, 1):
        chance = fitted.conditional({0: x}).pdf([[FLOOR]])[0]
        assert chance == pytest.approx(stats.norm.cdf(FLOOR, 0.8 * x, 0.6), abs=0.06)
    below = -0.8 * stats.norm.pdf(FLOOR) / stats.norm.cdf(FLOOR)
    for y, mean in ((FLOOR, below), (0.5, 0.4)):
        assert fitted.conditional({1: y}).sample(5000).mean() == pytest.approx(mean, abs=0.08)
    with pytest.raises(InputError, match="never takes"):
        fitted.conditional({1: -1})


@pytest.mark.parametrize("most", [0, 4])
def test_mass_is_one_by_quadrature(most):
    model = fit(censored(300), max_components=most)
    x, t = np.arange(-20, 20, 0.1), np.arange(-25, 25, 0.1)
    y = np.r_[FLOOR, CEILING, FLOOR + (CEILING - FLOOR) * stats.logistic.cdf(t)]
    weights = np.r_[1, 1, 0.1 * (CEILING - FLOOR) * stats.logistic.pdf(t)]
    joint = model.pdf(np.stack(np.meshgrid(x, y, indexing="ij"), -1).reshape(-1, 2)).reshape(len(x), -1)
    assert 0.1 * joint.sum(axis=0) @ weights == pytest.approx(1, abs=1e-3)
    assert model.marginal(0).pdf(x[:, None]) == pytest.approx(joint @ weights, abs=1e-3)
    assert model.marginal(1).pdf(y[:2, None]) == pytest.approx(0.1 * joint.sum(axis=0)[:2], abs=1e-4)


def test_several_columns_with_atoms_obey_bayes_rule_and_survive_saving(tmp_path):
    points = np.c_[censored(300)[:, ::-1], censored(300, seed=1).clip(0)[:, 0]]
    model = fit(points, tree=[[0, 1], 2])
    model.save(tmp_path / "model.npz")
    loaded = et.load(tmp_path / "model.npz")
    assert loaded.summary() == model.summary() and "0 = -0.25 or 1.3?" in model.summary()
    logs = model.score_samples(points[:12])
    assert loaded.marginal([2, 0, 1]).score_samples(points[:12, [2, 0, 1]]) == pytest.approx(logs)
    for (a, b, c), log in zip(points, logs, strict=False):
        parts = model.marginal([2, 1]).score([[c, b]]) + model.conditional({2: c, 1: b}).score([[a]])
        assert parts == pytest.approx(log)


def test_a_few_claims_among_zeros_are_not_replayed():
    claims = np.r_[np.zeros(190), np.random.default_rng(0).gamma(3, 100, 10)]
    drawn = fit(claims[:, None]).sample(10_000)[:, 0]
    assert np.mean(drawn == 0) == pytest.approx(0.95, abs=0.02) and drawn.min() == 0
    assert not np.isin(drawn, claims[190:]).any()


def test_an_inner_atom_bounds_nothing_and_the_l2_loss_has_none():
    points = np.r_[np.zeros(100), np.random.default_rng(0).normal(size=200)][:, None]
    drawn = fit(points).sample(5000)
    assert [np.mean(drawn < 0), np.mean(drawn == 0)] == pytest.approx([1 / 3, 1 / 3], abs=0.06)
    assert fit(points, loss="l2").atoms_ == {}


@pytest.mark.parametrize("count", [40, 300, 20_000])
def test_rounding_and_copies_make_no_atoms(count):
    rng = np.random.default_rng(0)
    for _ in range(20):
        ages = rng.normal(40, 14, 2 * count).round()
        heaped = np.where(rng.random(2 * count) < 0.3, ages.round(-1), ages)
        resampled = rng.choice(rng.normal(size=count // 4), count)
        partly = np.r_[rng.integers(1, 5, size=200), rng.uniform(0, 5, 200)]
        for x in (partly, ages[ages >= 18], heaped, rng.exponential(4, count) // 1, resampled):
            assert atoms_of(x) == []


def test_atoms_are_found_among_rounded_values_and_beside_each_other():
    rng = np.random.default_rng(0)
    assert atoms_of(rng.normal(50, 20, 5000).round().clip(max=80)) == [80]
    assert atoms_of(rng.gamma(0.7, 6, 1000).round(1) * (rng.random(1000) < 0.6)) == [0]
    assert atoms_of(np.r_[[-999] * 9, [0] * 10, rng.random(40)]) == [-999, 0]


def test_a_repeated_curve_is_scored_alike_in_any_batch():
    rng = np.random.default_rng(0)
    curves = np.outer(rng.normal(size=200).clip(0), rng.random(37))
    process = KarhunenLoeve(1, density=TreeDensity(max_steps=1), random_state=0).fit(curves)
    for count in range(1, 9):
        assert np.exp(process.score(np.zeros((count, 37)))) == pytest.approx(0.5, abs=0.07)


def test_the_commands_keep_the_atom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(censored(200).clip([-9, 0]), columns=["cloud", "rain"]).to_csv("days.csv", index=False)
    assert run(["density", "days.csv", "--max-components", "2", "--save", "days.npz", "--json"]) == 0
    assert '"atoms":[[],[0.0,1.3]]' in "".join(capsys.readouterr().out.split())
    assert run(["sample", "days.npz", "-n", "2000", "--given", "cloud=0", "--output", "new.csv"]) == 0
    assert (pd.read_csv("new.csv")["rain"] == 0).mean() == pytest.approx(0.5, abs=0.15)
    assert run(["sample", "days.npz", "-n", "500", "--given", "rain=0", "--output", "dry.csv"]) == 0
    assert pd.read_csv("dry.csv")["cloud"].mean() < -0.4


def test_many_detection_limits_keep_their_correlations():
    z = np.random.default_rng(0).normal(size=(300, 7))
    points = (z[:, 1:] + 1.5 * z[:, :1]).clip(-2.5)
    drawn = fit(points, max_components=24).sample(10_000)
    assert np.corrcoef(drawn.T) == pytest.approx(np.corrcoef(points.T), abs=0.07)


def test_the_tree_keeps_the_moments_of_skewed_rain():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rain = (rng.gamma(0.7, 6, (3000, 1)) * (rng.random((3000, 1)) < 0.6)).round(1)
        drawn = fit(rain, max_components=0).sample(20_000)
        assert (drawn.mean(), drawn.std()) == pytest.approx((rain.mean(), rain.std()), rel=0.06)
