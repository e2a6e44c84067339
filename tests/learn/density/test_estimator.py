import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import check_estimator

import exacttensor as et
from exacttensor.errors import ExtrapolationWarning, InputError
from exacttensor.experiments.process import synthetic_curves
from exacttensor.learn import KarhunenLoeve, TreeDensity

NORMAL = stats.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], seed=0)
POINTS = NORMAL.rvs(1500)


@pytest.fixture(scope="module")
def fitted():
    return TreeDensity(random_state=0).fit(POINTS)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    steel = rng.random(900) < 0.3
    columns = {
        "load": rng.normal(4 * steel),
        "metal": np.where(steel, "steel", "tin"),
        "shift": rng.integers(3, size=900),
    }
    return TreeDensity(basis={"load": "hermite"}, random_state=0).fit(pd.DataFrame(columns))


def test_check_estimator():
    check_estimator(TreeDensity(max_steps=2, max_components=2), on_skip=None)


def test_mass_is_one_and_marginals_integrate_the_density(fitted):
    x = np.arange(-30, 30, 0.125)
    joint = fitted.pdf(np.stack(np.meshgrid(x, x, indexing="ij"), axis=-1).reshape(-1, 2)).reshape(len(x), -1)
    assert joint.min() > 0
    assert joint.sum() / 64 == pytest.approx(1, abs=1e-6)
    assert fitted.marginal(1).pdf(x[:, None]) == pytest.approx(joint.sum(axis=0) / 8, abs=1e-6)


def test_a_normal_conditional_is_recovered(fitted):
    drawn = fitted.conditional({0: 1.0}).sample(5000)
    assert (drawn.mean(), drawn.std()) == pytest.approx((0.6, 0.8), abs=0.08)


def skewed(count, rng):
    logs = NORMAL.rvs(count, random_state=rng)
    return np.exp(logs), NORMAL.logpdf(logs) - logs.sum(axis=1)


def two_peaked(count, rng):
    points = NORMAL.rvs(count, random_state=rng) + np.array([9, -6]) * (rng.random((count, 1)) < 0.3)
    return points, np.log(0.7 * NORMAL.pdf(points) + 0.3 * NORMAL.pdf(points - [9, -6]))


@pytest.mark.parametrize("law", [skewed, two_peaked])
def test_defaults_fit_other_shapes(law):
    rng = np.random.default_rng(1)
    model = TreeDensity(random_state=0).fit(law(3000, rng)[0])
    points, true = law(4000, rng)
    assert true.mean() - model.score(points) < 0.03  # independence costs 0.22 or more


def test_units_do_not_matter_and_a_seed_repeats(fitted):
    points = POINTS * [2.0**-40, 2.0**41]
    untouched = points.copy()
    model = TreeDensity(random_state=0).fit(points)
    assert model.score_samples(points) == pytest.approx(fitted.score_samples(POINTS) - np.log(2), abs=1e-3)
    assert (points == untouched).all()
    assert (TreeDensity(random_state=0).fit(POINTS).sample(5) == fitted.sample(5)).all()


def test_far_points_have_a_finite_log_density(fitted):
    assert np.isfinite(fitted.score_samples([[50, -50], [1e200, 0]])).all()
    with pytest.warns(ExtrapolationWarning, match="almost no rows"):
        assert fitted.conditional({0: 1e6}).sample(1000).std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("basis", ["auto", "multiwavelet"])
def test_a_given_domain_is_the_support(basis):
    points = np.random.default_rng(0).beta(1, 3, (500, 2))
    model = TreeDensity(basis=basis, domain=[(0, 1), (0, np.inf)], random_state=0).fit(points)
    drawn = model.sample(5000)
    assert drawn.min() >= 0 and drawn[:, 0].max() <= 1
    assert model.pdf([[1.01, 0.1], [0.1, -0.01]]).tolist() == [0, 0]


@pytest.mark.parametrize("domain", [(0, np.inf), (0, 1e4)])
def test_data_may_touch_its_domain_and_fill_little_of_it(domain):
    points = np.random.default_rng(0).exponential(size=(3000, 1))
    points[:3] = 0
    model = TreeDensity(domain=domain, random_state=0).fit(points[:1000])
    assert model.score(points[1000:]) == pytest.approx(-points[1000:].mean(), abs=0.03)


def test_rounded_values_do_not_make_a_comb():
    model = TreeDensity(random_state=0).fit(np.round(4 * POINTS[:, :1]))
    assert model.pdf([[0], [0.5]]) == pytest.approx(stats.norm.pdf([0, 0.5], scale=4), rel=0.15)


def test_text_and_few_valued_columns_are_discrete(mixed):
    metal = mixed.marginal("metal").pdf(pd.DataFrame({"metal": ["steel", "tin", "gold"]}))
    assert metal == pytest.approx([0.3, 0.7, 0], abs=0.04) and metal.sum() == pytest.approx(1, abs=1e-12)
    drawn = mixed.conditional({"metal": "steel"}).sample(2000, as_frame=True)
    assert drawn["load"].mean() == pytest.approx(4, abs=0.25)
    assert set(drawn["shift"]) == {0, 1, 2}


def test_the_l2_estimate_is_a_tree_function():
    model = TreeDensity(loss="l2", domain=(-5, 5), random_state=0).fit(POINTS)
    assert model.function_.integral() == pytest.approx(1, abs=0.05)
    assert model.pdf(POINTS) == pytest.approx(NORMAL.pdf(POINTS), abs=0.04)
    assert model.pdf([[6, 0]]).tolist() == [0]
    with pytest.raises(InputError, match="may be negative"):
        model.sample()


def test_saved_models_load_bit_for_bit(tmp_path, mixed):
    signed = TreeDensity(loss="l2", degree=3, max_steps=1).fit(POINTS)
    for model in (mixed, mixed.marginal(["metal", "load"]), signed):
        rows = POINTS if model is signed else model.sample(20, as_frame=True)
        model.save(tmp_path / "model.npz")
        loaded = et.load(tmp_path / "model.npz")
        assert (loaded.pdf(rows) == model.pdf(rows)).all()
        assert (loaded.summary(), loaded.basis) == (model.summary(), model.basis)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "kl"}, "loss"),
        ({"basis": "fourier"}, "basis"),
        ({"basis": {"z": "discrete"}}, "no variable 'z'"),
        ({"basis": "discrete"}, "1,500 levels"),
        ({"degree": 64}, "degree"),
        ({"max_components": -1}, "max_components"),
        ({"domain": (0, 1)}, "outside its domain"),
        ({"domain": (-9, np.inf), "basis": "hermite"}, "whole line"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        TreeDensity(**settings).fit(POINTS)


@pytest.mark.parametrize("given", [{"metal": "gold"}, {"shift": 7}, {"load": np.nan}, {"x": 1}, {}])
def test_impossible_conditions_are_refused(mixed, given):
    with pytest.raises(InputError):
        mixed.conditional(given)


def test_new_curves_keep_a_dependence_that_the_modes_miss(tmp_path):
    rng = np.random.default_rng(0)
    first = rng.uniform(-2, 2, 1000)
    shapes = np.linalg.qr(rng.standard_normal((12, 2)))[0].T
    curves = 5 + np.column_stack([2 * first, first**2 + rng.normal(0, 0.2, 1000)]) @ shapes
    process = KarhunenLoeve(0.99, random_state=0).fit(curves)
    assert len(process.modes_) == 2
    assert process.inverse_transform(process.transform(curves)) == pytest.approx(curves)
    process.save(tmp_path / "process.npz")
    new = (et.load(tmp_path / "process.npz").sample(2000) - 5) @ shapes.T
    assert np.median(np.abs(new[:, 1] - (new[:, 0] / 2) ** 2)) < 0.2  # about 1.2 for independent scores
    with pytest.raises(InputError, match="up to the 2"):
        KarhunenLoeve(3).fit(curves)


def test_a_strong_correlation_survives_in_the_samples():
    rng = np.random.default_rng(1)
    points = 0.1 * rng.normal(size=(1500, 3)) + rng.normal(size=(1500, 1))
    drawn = TreeDensity(random_state=0).fit(points).sample(1000)
    assert np.corrcoef(drawn.T).min() > 0.98  # the data's is 0.99


def test_samples_stay_near_a_curved_ridge():
    rng = np.random.default_rng(1)
    x = rng.normal(size=4000)
    points = np.c_[x, x * x + 0.05 * rng.normal(size=4000)][:2000]
    drawn = TreeDensity(random_state=0).fit(points).sample(4000)
    assert drawn.std(axis=0) == pytest.approx([1, 2**0.5], rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_alone_keeps_the_mean_of_a_skewed_column_on_a_half_line(seed):
    X = np.random.default_rng(seed).gamma(0.7, size=(200, 1))
    model = TreeDensity(domain=(0, np.inf), max_components=0, random_state=0).fit(X)
    assert model.sample(10_000).mean() == pytest.approx(X.mean(), rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_skewed_rows_keep_their_deviation_and_their_sign(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.lognormal(0, 1.5, 30), -rng.pareto(2.5, 30), rng.gamma(0.6, size=30) - 0.2]
    drawn = TreeDensity(max_steps=2, random_state=0).fit(X).sample(20_000)
    assert np.abs(np.log(drawn.std(axis=0) / X.std(axis=0))).max() < np.log(1.5)
    assert drawn[:, 0].min() >= 0 >= drawn[:, 1].max()


def test_a_domain_allows_the_other_sign():
    X = np.random.default_rng(0).exponential(size=(60, 1))
    assert TreeDensity(domain=(-np.inf, np.inf), max_steps=1).fit(X).pdf([[-0.1]]) > 1e-6
    assert -50 < TreeDensity(max_steps=1).fit(X).score([[-0.1]]) < -35


def test_ranks_go_on_growing_when_a_finer_level_of_wavelets_overfits():
    scores = PCA(5, whiten=True).fit_transform(synthetic_curves(6000, np.random.default_rng(3)))
    box = 1.02 * np.quantile(scores, [0, 1], axis=0).T
    wavelets, polynomials = (
        float(model.function_.norm()) ** 2 - 2 * model.pdf(scores[750:]).mean()
        for basis in ("multiwavelet", "legendre")
        for model in [TreeDensity(loss="l2", basis=basis, domain=box, random_state=3).fit(scores[:750])]
    )
    assert wavelets < 0.5 * polynomials < 0
