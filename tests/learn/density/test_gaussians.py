import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from exacttensor.learn.density.mixtures.gaussians import Gaussians
from exacttensor.learn.density.mixtures.marginal_transform import MarginalTransform, fit_transforms
from exacttensor.learn.density.mixtures.shrinkage import shrunk_covariances

SAME = MarginalTransform(np.array([-1.0, 0, 1]), np.ones(3), np.zeros(2))
LOG = MarginalTransform(np.array([0, 0.1, 1, 1e6]), np.array([0, 0.1, 1, 1e6]), np.array([0.01, 1]))
MEANS = np.array([[0.0, 1.0], [2.0, -0.5]])
COVARIANCES = np.array([[[1, 0.5], [0.5, 0.6]], [[0.5, -0.2], [-0.2, 0.3]]])
CHANCES = np.array([[0.2, 0.3, 0.5], [0.7, 0.2, 0.1]])
LEVELS = np.array([1.0, 4, 5])
MIXTURE = Gaussians("Gaussian", (SAME, LEVELS, LOG), np.array([0.4, 0.6]), MEANS, COVARIANCES, CHANCES)


def law(x, level, y):
    z = np.stack(np.broadcast_arrays(x, np.log(y)), axis=-1)
    parts = zip((0.4, 0.6), MEANS, COVARIANCES, CHANCES[:, level], strict=True)
    return (
        sum(weight * chance * stats.multivariate_normal(*normal).pdf(z) for weight, *normal, chance in parts)
        / y
    )


def test_values_marginals_and_conditionals_match_quadrature():
    x, y = np.linspace(-12, 12, 481), 1.7
    assert np.exp(MIXTURE.log_density(np.c_[x, 0 * x + 4, 0 * x + y])) == pytest.approx(
        law(x, 1, y), rel=1e-9
    )
    masses = np.array([law(x, level, y).sum() / 20 for level in range(3)])
    assert np.exp(MIXTURE.marginal([2, 1]).log_density(np.c_[[y] * 3, LEVELS])) == pytest.approx(masses)
    given = MIXTURE.conditional({2: y, 1: 5.0})
    assert np.exp(given.log_density(x[:, None])) == pytest.approx(law(x, 2, y) / masses[2])
    assert MIXTURE.log_density(np.array([[0, 2, 1], [0, 4, -1.0]])).tolist() == [-np.inf] * 2


def test_draws_follow_the_law():
    x, level, y = MIXTURE.sample(40_000, np.random.default_rng(0)).T
    shares = np.array([0.4, 0.6]) * CHANCES[:, 0]
    assert np.mean(level == 1) == pytest.approx(shares.sum(), abs=0.01)
    products = COVARIANCES[:, 0, 1] + MEANS.prod(axis=1)
    assert (x * np.log(y))[level == 1].mean() == pytest.approx(shares @ products / shares.sum(), abs=0.04)


@pytest.mark.parametrize("knots", [0, 3, 9])
@pytest.mark.parametrize("support", [(-np.inf, np.inf), (0, np.inf), (0, 1)])
def test_a_fitted_stretch_maps_its_support_onto_the_line(support, knots):
    x = np.append(np.random.default_rng(0).beta(2, 4, 200), 0)
    (stretch,) = fit_transforms(x[None], np.array([support], float), knots)
    z = np.linspace(-4, 4, 4001)
    back, log_slope = stretch(stretch.inverse(z))
    assert back == pytest.approx(z, abs=1e-6)
    lengths = cumulative_trapezoid(np.exp(-log_slope), z, initial=0)
    assert lengths == pytest.approx(stretch.inverse(z) - stretch.inverse(z[:1]), abs=1e-4)
    ends = stretch.inverse(np.array([-300.0, 300]))
    assert support[0] <= ends[0] and ends[1] <= support[1]
    assert np.isfinite(stretch(x)).all()


def test_three_knots_find_the_logarithm():
    z = np.random.default_rng(0).normal(size=(3, 2000))
    logs = z[:2] + 2 * z[2]
    stretches = fit_transforms(np.exp(logs), np.array([[-np.inf, np.inf]] * 2), 3)
    assert np.corrcoef(stretches[0](np.exp(logs[0]))[0], logs[0])[0, 1] > 0.999


def test_shrinking_spares_the_thinnest_direction():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 20)) * np.append(np.ones(19), 1e-3)
    turn = stats.ortho_group.rvs(20, random_state=0)
    thin = turn @ shrunk_covariances((turn.T @ x.T @ x @ turn)[None], np.array([301]))[0] @ turn.T
    assert 1 / np.linalg.inv(thin)[-1, -1] == pytest.approx(1e-6, rel=0.25)
