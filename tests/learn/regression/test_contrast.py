"""Regression under other contrasts, against scikit-learn's linear models and known conditional laws."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, PoissonRegressor, QuantileRegressor

import exacttensor as et
from exacttensor.errors import InputError
from exacttensor.learn import TreeRegressor

RNG = np.random.default_rng(0)
X = RNG.random((500, 2))
SMOOTH = np.sin(3 * X[:, 0]) * (1 + X[:, 1])
LINE = 4 * X[:, 0] - 1


def fit(contrast, X, y, weights=None, **settings):
    return TreeRegressor(contrast=contrast, patience=2, random_state=0, **settings).fit(X, y, weights)


@pytest.mark.parametrize(
    ("contrast", "y", "peer", "tolerance"),
    [
        ("poisson", RNG.poisson(np.exp(LINE)), PoissonRegressor(alpha=0, tol=1e-10), 1e-4),
        ("log(1 + exp(f)) - y*f", RNG.logistic(LINE) > 0, LogisticRegression(C=1e12, tol=1e-10), 1e-4),
        ("quantile(0.8)", 1e6 * RNG.normal(LINE), QuantileRegressor(quantile=0.8, alpha=0), 5e4),
    ],
)
def test_a_line_is_that_of_the_generalised_linear_model(contrast, y, peer, tolerance):
    weights = 1 + np.arange(len(y)) % 3
    peer.fit(X[:, :1], y, sample_weight=weights)
    model = fit(contrast, X[:, :1], y, weights, degree=1, regularise=False)
    assert model.predict(X[:, :1]) == pytest.approx(
        X[:, 0] * peer.coef_.item() + peer.intercept_, abs=tolerance
    )


def test_a_users_function_finds_a_quantile_and_its_risk_and_the_model_is_saved(tmp_path):
    def pinball(y, f):
        return np.maximum(0.9 * (y - f), 0.1 * (f - y))

    noise = stats.norm(scale=0.1 + 0.3 * X[:, 1])
    model = fit(pinball, X, SMOOTH + noise.rvs(random_state=1))
    assert np.sqrt(np.mean((model.predict(X) - SMOOTH - noise.ppf(0.9)) ** 2)) < 0.1
    assert model.risks_[0] == pytest.approx(0.25 * stats.norm.pdf(stats.norm.ppf(0.9)), rel=0.15)
    model.save(tmp_path / "model.npz")
    loaded = et.load(tmp_path / "model.npz")
    assert (loaded.predict(X) == model.predict(X)).all() and loaded.summary() == model.summary()
    with pytest.raises(InputError, match="pinball, which is not saved"):
        loaded.fit(X, SMOOTH)


@pytest.mark.parametrize("contrast", ["absolute", "huber(0.1)", lambda y, f: np.log1p((y - f) ** 2)])
def test_robust_contrasts_withstand_gross_errors(contrast):
    y = SMOOTH + np.random.default_rng(2).normal(0, 0.05, 500) + 1e4 * (np.arange(500) % 20 == 0)
    assert np.sqrt(np.mean((fit(contrast, X[:300], y[:300]).predict(X) - SMOOTH) ** 2)) < 0.04


def test_exact_data_is_recovered_in_any_units():
    y = 1e-30 * (X[:200, 0] * X[:200, 1] + 5)
    assert fit("(y - f)^2", X[:200], y).predict(X[:200]) == pytest.approx(y, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("contrast", "cause"),
    [
        ("absolut", "did you mean 'absolute'"),
        ("quantile(1)", "below 1"),
        ("y - f", "no least value"),
        ("logistic", "not finite at these targets"),
        ("__import__('os')", "the contrast"),
        (lambda y, f: np.mean((y - f) ** 2), "one number a row"),
        (3, "a name, a formula"),
    ],
)
def test_a_bad_contrast_is_named(contrast, cause):
    with pytest.raises(InputError, match=cause):
        fit(contrast, X, LINE)


@pytest.mark.parametrize("contrast", ["absolute", "quantile(0.6)"])
def test_targets_that_are_mostly_zero_do_not_pin_the_fit(contrast):
    y = (LINE - 1.7).clip(0)
    assert fit(contrast, X[:200, :1], y[:200]).predict([[0.2], [0.9]]) == pytest.approx([0, 0.9], abs=0.05)
