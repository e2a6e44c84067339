"""Orthonormal bases of many cells, against quadrature of their values."""

import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import Balls
from exacttensor.bases import CustomBasis, Legendre, PiecewiseC1, gram_factor
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.errors import LimitError
from exacttensor.formulas.symbols import X


def test_sums_multiples_and_frames_pass_through_the_factor():
    basis = PiecewiseC1(30, (0, 4), [1, 2, 3], "dirichlet").orthonormal()
    nodes, weights = np.polynomial.legendre.leggauss(30)
    points, weights = (np.arange(4)[:, None] + (1 + nodes) / 2).ravel(), np.tile(weights, 4) / 2
    values, slopes = basis.evaluate(points), basis.evaluate(points, derivative=1)
    np.testing.assert_allclose(values.T * weights @ values, np.eye(30), atol=1e-13)

    matrix = 3 * basis.matrix("cos(x)", (1, 0)).T + basis.gram() - basis.matrix("x") * 2
    expected = (
        values.T * weights @ (3 * np.cos(points)[:, None] * slopes + (1 - 2 * points[:, None]) * values)
    )
    np.testing.assert_allclose(matrix.rounded(), expected, atol=1e-11)

    vectors, balls = np.random.default_rng(0).normal(size=(30, 2)), Balls(30)
    matrix = basis.stiffness() + basis.matrix("cos(x)")
    direct = balls.in_frame(matrix.rounded(balls), balls.array(vectors))
    for ours, theirs in zip(matrix.in_frame(balls.array(vectors), balls).flat, direct.flat, strict=True):
        assert ours.overlaps(theirs) and ours.rad() < 1e-30


def test_many_steps_are_cut_at_each():
    weight = sum(sympy.Piecewise((k, (k < X) & (k + 1 > X)), (0, True)) for k in range(1, 8))
    assert segments(weight, sympy.S.One, sympy.Integer(8)) == tuple((k, k + 1, k) for k in range(1, 8))


def test_a_costly_closed_form_is_refused_but_numbers_are_not(monkeypatch):
    monkeypatch.setattr(gram_factor, "MAX_EXACT_WORK", 1000)
    matrix = PiecewiseC1(41, (0, 7), range(1, 7)).orthonormal().moment(1)
    with pytest.raises(LimitError, match="ask for decimals"):
        matrix.entry(0, 0)
    levels = np.linalg.eigvalsh(matrix.rounded())
    assert 0 < levels[0] < levels[-1] < 7


def test_close_functions_are_not_taken_for_dependent_ones():
    """Each pivot is about 10⁻³⁰ of the one before, so the first two precisions fail."""
    close = CustomBasis([f"exp({k}e-15*x)" for k in range(1, 8)], (0, 1)).orthonormal()
    assert close.moment(1).rounded() == pytest.approx(Legendre(7, (0, 1)).orthonormal().moment(1).rounded())
