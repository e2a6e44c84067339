"""The distribution function, against quadrature of the density, the model's own samples and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import cumulative_simpson

from exacttensor.errors import InputError
from exacttensor.learn import TreeDensity

NORMAL = stats.multivariate_normal(cov=0.5 + 0.5 * np.eye(3))
POINTS = NORMAL.rvs(600, random_state=0)


def fit(X, **settings):
    return TreeDensity(**{"max_steps": 2, "max_components": 2, "random_state": 0, **settings}).fit(X)


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({}, 1e-6),
        ({"max_components": 0, "basis": "hermite"}, 1e-6),
        ({"max_components": 0, "basis": "multiwavelet", "domain": (-4, 4)}, 2e-3),
        ({"loss": "l2", "domain": (-4, 4)}, 1e-6),
    ],
)
def test_it_is_the_integral_of_the_density(settings, tolerance):
    model, x = fit(POINTS[:, :2], **settings), np.linspace(*settings.get("domain", (-16, 4)), 401)
    grid = np.stack(np.meshgrid(x, x, indexing="ij"), axis=-1)
    inner = cumulative_simpson(model.pdf(grid.reshape(-1, 2)).reshape(401, 401), x=x, axis=0, initial=0)
    integrals = cumulative_simpson(inner, x=x, initial=0)[::50, ::50]
    assert model.cdf(grid[::50, ::50].reshape(-1, 2)) == pytest.approx(integrals.ravel(), abs=tolerance)


def test_infinite_limits_give_marginals_and_the_truth_is_near():
    model, limits = fit(POINTS), [[0.3, -0.2, 1.0], [0.3, np.inf, np.inf], [np.inf] * 3, [0, -np.inf, 0]]
    joint, single, everything, nothing = model.cdf(limits)
    assert joint == pytest.approx(NORMAL.cdf(limits[0]), abs=0.04)
    assert [single, everything, nothing] == pytest.approx([*model.marginal(0).cdf([[0.3]]), 1, 0], abs=1e-12)
    assert model.conditional({0: 1, 1: 1}).cdf([[2 / 3]]) == pytest.approx(0.5, abs=0.06)
    with pytest.raises(InputError, match="missing"):
        model.cdf([[0, np.nan, 0]])


@pytest.mark.parametrize("most", [0, 2])
def test_atoms_and_labels_count_up_to_their_own_value(most):
    a, b, c = POINTS.T
    frame = pd.DataFrame({"rain": a.clip(0), "load": np.exp(b), "state": np.where(c > 0, "wet", "dry")})
    model = fit(frame, max_components=most)
    drawn, limits = model.sample(40_000, as_frame=True), frame[:8]
    shares = [(drawn <= row).all(axis=1).mean() for _, row in limits.iterrows()]
    assert model.cdf(limits) == pytest.approx(shares, abs=0.008)
    rain = model.marginal("rain")
    below, at = rain.cdf(pd.DataFrame({"rain": [-1e-9, 0]}))
    assert (below, at) == pytest.approx((0, *rain.pdf(pd.DataFrame({"rain": [0]}))), abs=1e-12)
    with pytest.raises(InputError, match="only the labels"):
        model.cdf(limits.assign(state="damp"))
