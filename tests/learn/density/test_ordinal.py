import numpy as np
import pytest
from scipy import stats

from exacttensor.learn.density.mixtures.gaussians import Coded
from exacttensor.learn.density.mixtures.ordinal import fit_ordinal


def test_the_chances_are_those_of_a_cut_normal_law():
    loadings, cuts = np.array([0.9, -0.7, 0.5]), np.array([-np.inf, -0.3, 1.1, np.inf])
    law = stats.multivariate_normal(cov=np.outer(loadings, loadings) + np.diag(1 - loadings**2), seed=0)
    columns = (*[np.arange(3.0)] * 3, np.zeros(1))  # the last one is constant
    points = np.c_[np.digitize(law.rvs(50_000), cuts[1:-1]), np.zeros(50_000)]
    model = fit_ordinal("product", (1, 24), columns, Coded.of(columns, points))
    cells = np.indices((3, 3, 3, 1)).reshape(4, -1).T
    exact = [law.cdf(cuts[cell + 1], lower_limit=cuts[cell]) for cell in cells[:, :3]]
    assert np.exp(model.log_density(cells)) == pytest.approx(exact, abs=0.004)
