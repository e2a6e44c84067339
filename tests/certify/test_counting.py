"""High levels in one variable, enclosed from both sides without those below."""

import numpy as np
import pytest
from scipy.special import mathieu_b

from exacttensor import Problem
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.families.fourier import Fourier, Sine
from exacttensor.bases.families.hermite import Hermite
from exacttensor.certify import Certificate, certify
from exacttensor.certify.verification import replay
from exacttensor.errors import MismatchError
from tests.certify.states import leading, single

MATHIEU = Problem(1, (0, "pi"), potential="2*cos(2*x)")


def eigenfunctions(problem, basis, first, count):
    basis = basis.orthonormal()
    vectors = np.linalg.eigh(problem.one_dimensional(0).matrix(basis).rounded(FLOAT64))[1]
    return single(basis, *vectors.T[first : first + count])


def test_a_high_level_is_enclosed_and_verified():
    states = eigenfunctions(MATHIEU, Sine(70, (0, "pi")), 40, 2)
    certificate = Certificate.from_record(certify(MATHIEU, states, first=40).to_record())
    for k, (low, high) in enumerate(zip(certificate.lower_bounds, certificate.upper_bounds, strict=True)):
        assert low - 1e-11 <= mathieu_b(41 + k, 1) <= high + 1e-11 and high - low < 1e-11
    assert "level 41" in repr(certificate) and replay(MATHIEU, states, certificate)
    assert not replay(MATHIEU, states, Certificate.from_record(certificate.to_record() | {"first": 41}))


@pytest.mark.parametrize("first", [27, 29, 30, 31, 33])
def test_the_state_of_another_level_gets_true_bounds(first):
    problem = Problem(1, "line", potential="x^2 + 7")
    certificate = certify(problem, single(Hermite(33), [0] * 30 + [1, 0, 0.01]), first=first)
    (low,), (high,) = certificate.lower_bounds, certificate.upper_bounds
    assert low <= 2 * first + 8 <= high and (high - low < 0.02) == (first == 30)


def test_half_of_a_close_pair_gets_a_rough_bound_and_the_whole_pair_a_sharp_one():
    problem, basis = MATHIEU.replace(boundary="periodic"), Fourier(61, (0, "pi"))
    half, whole = (certify(problem, eigenfunctions(problem, basis, 19, count), first=19) for count in (1, 2))
    assert half.lower_bounds[0] <= mathieu_b(20, 1) <= half.upper_bounds[0] + 1e-11 and half.reasons[0]
    assert max(whole.widths) < 1e-13 and whole.reasons == (None, None)


def test_levels_are_counted_in_one_variable_only():
    with pytest.raises(MismatchError, match="one variable"):
        certify(Problem(2, "line", potential="x^2 + y^2"), leading(Hermite(2)), first=3)
