"""Piecewise bases whose cells have different degrees, or are empty."""

import numpy as np
import pytest

from exacttensor.bases import PiecewiseC1
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X


def test_cells_get_their_lead_and_an_empty_one_hides_a_pole():
    basis = PiecewiseC1(1, (0, 3), [1, 2], "dirichlet", lead=[None, 5, 0]).with_degree(4)
    inside = [np.abs(basis.evaluate(np.linspace(k + 0.1, k + 0.9, 7))).any(axis=0).sum() for k in range(3)]
    assert inside == [0, 2 + 6, 3 + 1]
    assert basis.smoothness == 1
    nodes, weights = np.polynomial.legendre.leggauss(40)
    points = np.r_[1.5 + nodes / 2, 2.5 + nodes / 2]
    values = basis.evaluate(points)
    expected = (values.T * np.tile(weights, 2) / 2 / points**12) @ values
    np.testing.assert_allclose(basis.matrix(X**-12).rounded(), expected, atol=1e-15)
    np.testing.assert_allclose(basis.resized(6).evaluate(points), values[:, :6], atol=1e-14)


@pytest.mark.parametrize("lead", [[1], [None, None], [1, -1]])
def test_a_lead_must_fit_the_cells(lead):
    with pytest.raises(InputError, match="lead"):
        PiecewiseC1(8, (0, 2), [1], lead=lead)
