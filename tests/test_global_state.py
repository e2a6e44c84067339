"""The library neither changes nor depends on the process-wide settings of the libraries under it."""

import gc
import warnings

import mpmath
import numpy as np
import pytest
from flint import ctx

import exacttensor as et
from exacttensor.bases.legendre import Legendre


def settings():
    _, key, position, *_ = np.random.get_state()
    return mpmath.mp.prec, ctx.prec, np.geterr(), key.tobytes(), position, gc.isenabled()


def test_a_coarse_global_precision_changes_no_value():
    points = np.array([0.2, 0.6])
    with mpmath.workdps(3), ctx.workprec(10):
        values = Legendre(2, ("1/7", "5/7")).evaluate(points)
    np.testing.assert_allclose(values[:, 1], (points - 3 / 7) * 7 / 2, rtol=1e-14)


@pytest.mark.parametrize("digits", [None, 20])
def test_a_solve_and_a_refusal_leave_the_settings_alone(digits):
    with mpmath.workdps(7), ctx.workprec(19), warnings.catch_warnings(action="ignore"):
        before = settings()
        et.solve(et.Problem(2, (-3, 3), potential="cos(x[0]) + x[0]*x[1]"), size=3, digits=digits)
        with pytest.raises(ValueError, match="singular"):
            et.solve(et.Problem(1, (-1, 1), potential="1/x[0]"), size=3, digits=digits)
        with pytest.raises(ValueError, match="division by zero"):
            et.Problem(1, (-1, 1), potential="1/0")
        assert settings() == before
