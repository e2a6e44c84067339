import numpy as np
import pytest

import exacttensor as et
from exacttensor.bases import Hermite, Indicator, Legendre, PiecewiseC1
from exacttensor.bases.catalogue import basis_from_record


@pytest.mark.parametrize(
    ("raw", "weight"),
    [
        (Legendre(6, (0, 1)), "2*x"),
        (Hermite(5), "2 + cos(x)"),
        (Hermite(5), "1 + x^2"),
        (Indicator(3), "1 + x"),
    ],
)
def test_a_basis_is_made_orthonormal_under_a_weight(raw, weight):
    basis = raw.orthonormal_under(weight)
    change = basis.change.rounded()
    np.testing.assert_allclose(change @ raw.matrix(weight).rounded() @ change.T, np.eye(raw.size), atol=1e-13)
    assert basis_from_record(basis.to_record()) == basis
    function = et.TreeFunction(et.TreeTensor.random((raw.size,) * 2, 2), basis)
    assert function.truncate()([1, 0]) == pytest.approx(function([1, 0]))
    assert function.inner(function, weight) == pytest.approx(function.tensor.norm() ** 2)


def test_each_end_of_a_piecewise_basis_takes_its_own_condition():
    basis = PiecewiseC1(9, (0, 1), [0.5], ("dirichlet", "neumann"))
    values, slopes = (np.abs(basis.evaluate([0, 1], derivative=k)).max(axis=1) > 1e-12 for k in (0, 1))
    assert (values.tolist(), slopes.tolist()) == ([False, True], [True, False])
    assert basis_from_record(basis.to_record()) == basis
