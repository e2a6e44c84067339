import numpy as np
import pytest
from scipy import stats

from exacttensor.errors import ExtrapolationWarning, InputError
from exacttensor.learn import TreeRegressor

X = np.random.default_rng(0).uniform([-8, 0], [8, 20], (400, 2))


@pytest.fixture(scope="module")
def model():
    return TreeRegressor(2, domain=[(-8, 8), (0, 20)], random_state=0).fit(X, X[:, 0] ** 2 * X[:, 1])


@pytest.mark.parametrize(
    ("law", "first", "second"),
    [
        ("lognormal(0, 0.4)", np.exp(0.08), np.exp(0.32)),
        ("uniform(1, 4)", 2.5, 7),
        ("triangular(0, 3, 3)", 2, 4.5),
        ("weibull(1, 1/2)", 0.5, 0.5),
        ("gumbel(3, 0.5)", 3 + np.euler_gamma / 2, (3 + np.euler_gamma / 2) ** 2 + np.pi**2 / 24),
        (stats.poisson(2), 2, 6),
        (stats.randint(0, 2, loc=0.1), 0.6, 0.61),
        (stats.rv_discrete(values=([0.5, 1.25], [0.2, 0.8]))(loc=1), 2.1, 4.5),
        ({1: 1, 3: 1}, 2, 5),
    ],
)
def test_averages_under_stated_laws_match_the_moments(model, law, first, second):
    laws, variance = {"x0": "normal(0, 1)", 1: law}, 3 * second - first**2
    assert (model.mean(laws), model.variance(laws)) == pytest.approx((first, variance), rel=1e-8)
    expected = np.array([2 * first**2, second - first**2]) / variance
    assert model.sobol_indices(laws).first_order == pytest.approx(expected, abs=1e-8)


def test_the_columns_own_marginals(model):
    assert model.mean("data") == pytest.approx(np.mean(X[:, 0] ** 2) * X[:, 1].mean(), rel=1e-4)
    assert "norm(0, scale=2)" in model.summary([stats.norm(0, scale=2), "data"])


def test_a_law_that_leaves_the_domain_warns(model):
    with pytest.warns(ExtrapolationWarning, match="'x1' has ..% of its variance outside"):
        model.mean("normal(-0.01, 1)")


def test_a_slight_tail_warns_only_if_the_response_makes_much_of_it():
    rows = np.random.default_rng(0).uniform(0, 1, (60, 1))
    gentle, steep = (TreeRegressor(8, random_state=0).fit(rows, rows[:, 0] ** power) for power in (1, 8))
    assert gentle.variance("normal(0.5, 0.22)") == pytest.approx(0.22**2)
    assert gentle.mean([{0: 1}]) == pytest.approx(0, abs=1e-9)  # a value just past the least row
    with pytest.warns(ExtrapolationWarning, match="comes from tails of the laws"):
        steep.variance("normal(0.5, 0.22)")


@pytest.mark.parametrize(
    "laws",
    ["normal", "gauss(0, 1)", "normal(0)", "normal(0, -1)", "normal(0, a)", 3, ["data"], {"z": "data"}],
)
def test_bad_laws_are_named(model, laws):
    with pytest.raises(InputError):
        model.mean(laws)
