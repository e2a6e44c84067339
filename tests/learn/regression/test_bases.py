"""Regression in splines, wavelets, Fourier series and a user's own basis. Each holds some function exactly."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import exacttensor as et
from exacttensor.bases import Chebyshev, DirichletLegendre, Hermite, PiecewiseC0
from exacttensor.errors import InputError
from exacttensor.learn import TreeRegressor

X = pd.DataFrame(np.random.default_rng(0).random((700, 2)), columns=["a", "b"])


@pytest.mark.parametrize(
    ("settings", "curve", "mean"),
    [
        ({"basis": {"a": "fourier"}}, lambda a: 1 + np.sin(2 * np.pi * a) - np.cos(18 * np.pi * a), 1),
        ({"basis": {"a": "spline"}}, lambda a: 1 + 20 * (a - 3 / 8).clip(0) ** 3, 1 + 5 * (5 / 8) ** 4),
        ({"basis": "spline", "degree": 1}, lambda a: abs(a - 1 / 4), 5 / 16),
        ({"basis": ["multiwavelet", "legendre"]}, lambda a: a + 2.0 * (a > 5 / 8), 1.25),
        ({"basis": {"a": PiecewiseC0(3, (0, 1), ["3/10"])}}, lambda a: abs(a - 0.3), 0.29),
    ],
)
def test_a_function_of_the_basis_is_recovered_and_saved(tmp_path, settings, curve, mean):
    y = curve(X["a"]) * (1 + X["b"])
    TreeRegressor(domain=(0, 1), random_state=0, **settings).fit(X[:400], y[:400]).save(tmp_path / "m.npz")
    model = et.load(tmp_path / "m.npz")
    assert model.predict(X[400:]) == pytest.approx(y[400:], abs=1e-8)
    assert (model.mean(), model.function_.mean()) == pytest.approx((1.5 * mean,) * 2, abs=1e-8)
    assert clone(model).basis == settings["basis"] and "Sobol" in model.summary()


def test_a_fourier_model_repeats_beyond_its_domain():
    angle = 2 * np.pi * X[["a"]].to_numpy()[:40]
    model = TreeRegressor(basis="fourier", domain=(0, "2*pi"), random_state=0).fit(angle, np.cos(angle[:, 0]))
    assert model.predict([[-1], [20]]) == pytest.approx(np.cos([-1, 20]), abs=1e-6)
    assert model.mean("normal(0, 1)") == pytest.approx(np.exp(-1 / 2), abs=1e-6)


@pytest.mark.parametrize("format", ["tree", "cp"])
def test_wavelets_beat_polynomials_on_a_noisy_jump(format):
    y = 1.0 * (X["a"] > 0.5) + X["b"]
    noisy = y + np.random.default_rng(1).normal(0, 0.1, len(y))
    wavelets, polynomials = (
        np.std(
            TreeRegressor(basis=basis, domain=(0, 1), format=format, patience=2, random_state=0)
            .fit(X[:300], noisy[:300])
            .predict(X)
            - y
        )
        for basis in ("multiwavelet", "legendre")
    )
    assert wavelets < polynomials / 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"basis": "splines"}, "did you mean 'spline'"),
        ({"basis": "spline", "degree": 9}, "degree of a spline"),
        ({"basis": Hermite(4)}, "bounded interval"),
        ({"basis": DirichletLegendre(4, (0, 1))}, "span the constants"),
        ({"basis": Chebyshev(4, (0, 2)), "domain": (0, 1)}, "its basis lives on"),
    ],
)
def test_a_bad_basis_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        TreeRegressor(**settings).fit(X, X["a"])


def test_a_constant_column_gets_no_share_of_the_variance():
    model = TreeRegressor(basis="spline", patience=1, random_state=0).fit(
        X[:80].assign(b=3.0), X["b"][:80] + X["a"][:80]
    )
    assert model.sobol_indices().total[1] == pytest.approx(0, abs=1e-12)
