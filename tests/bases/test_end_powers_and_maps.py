"""Families under powers at the ends and under changes of variable, against their own symbolic functions."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import Balls
from exacttensor.bases import DirichletLegendre, EndPowers, Hermite, Laguerre, Legendre, Mapped, PiecewiseC1
from exacttensor.bases.catalogue import basis_from_record
from exacttensor.bases.multiplication import multiplication
from exacttensor.errors import InputError, NonFiniteError
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import LocalOperator

BASES = [
    (EndPowers(Legendre(3, (0, 2)), ("0.7", "3/2")), [0, 1, 2]),
    (EndPowers(PiecewiseC1(6, "half-line", [1]), ("sqrt(2)", 0)), [0, 1, 10, 90]),
    (Mapped(DirichletLegendre(3), "algebraic", 2, 1), [-mpmath.inf, -2, 1, 4, mpmath.inf]),
    (Mapped(EndPowers(Legendre(3, (-1, 0)), ("3/2", 0)), "exponential", "1/2"), [-30, -2, 0]),
]


@pytest.mark.parametrize(("basis", "points"), BASES)
def test_matrices_values_and_derivatives_agree_with_the_expressions(basis, points):
    first, last = basis.expression(1, X), basis.expression(2, X)
    integrand = sympy.lambdify(X, first.diff(X) * last.diff(X) + first * last / (1 + X**2), "mpmath")
    form = LocalOperator(1, 1 / (1 + X**2)).matrix(basis).rounded()
    with mpmath.workdps(40):
        assert form[1, 2] == pytest.approx(float(mpmath.quad(integrand, points, maxdegree=5)), rel=1e-9)
    assert np.allclose(form, (basis.stiffness() + basis.matrix("1/(1 + x^2)")).rounded(), rtol=1e-13)
    point = (points[1] + points[2]) / 2
    slope = float(last.diff(X).subs(X, point))
    target, derivative = basis.differentiation()
    assert (target.evaluate([point]) @ derivative.rounded())[0, 2] == pytest.approx(slope)
    assert float(basis.evaluate([point], Balls(30), 1)[0, 2]) == pytest.approx(slope)
    products, expansion = multiplication(basis, basis)
    product = (products.evaluate([point]) @ expansion.rounded())[0, basis.size + 2]
    assert product == pytest.approx(float((first * last).subs(X, point)))
    assert basis_from_record(basis.to_record()) == basis == pickle.loads(pickle.dumps(basis))


def test_a_mapped_family_pairs_with_a_plain_one():
    mapped = Mapped(DirichletLegendre(2), "exponential")
    integrand = sympy.lambdify(X, mapped.expression(1, X) * Hermite(2).expression(1, X), "mpmath")
    expected = float(mpmath.quad(integrand, [-9, 0, 9]))
    assert Hermite(2).matrix(other=mapped).rounded()[1, 1] == pytest.approx(expected)


def test_the_friedrichs_form_holds_where_its_two_integrals_diverge():
    """For u = √x (1 − x) the form of −u″ − u/(4x²) is ∫ x dx, and for u = √x (1 − x)² it is ∫ 4x (1 − x)² dx."""
    basis = EndPowers(Legendre(2, (0, 1)), ("1/2", 1))
    form = LocalOperator(1, -1 / (4 * X**2)).matrix(basis).rounded()
    assert form[0, 0] == pytest.approx(1 / 2)
    assert np.array([0.5, -0.5]) @ form @ [0.5, -0.5] == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="too singular"):
        basis.stiffness().rounded()


def test_the_lesser_power_has_no_energy_although_its_integrals_cancel():
    """x^(1/4) solves −u″ − 3u/(16x²) = 0 and vanishes at 0, but it is not in the Friedrichs domain."""
    with pytest.raises(InputError, match="too singular"):
        LocalOperator(1, -3 / (16 * X**2)).matrix(EndPowers(Legendre(2, (0, 1)), ("1/4", 1))).rounded()


def test_end_values():
    start, end = EndPowers(Legendre(2, (0, 4)), ("1/2", 0)).end_values()
    assert start.terms == () and end.rounded().tolist() == [[2], [2]]
    with pytest.raises(NonFiniteError):
        EndPowers(Legendre(2, (0, 4)), ("1/2", 0)).end_values(1)[0].rounded()


@pytest.mark.parametrize(
    "build",
    [
        lambda: EndPowers(Laguerre(3), (0, 1)),
        lambda: EndPowers(Legendre(3).orthonormal(), (1, 0)),
        lambda: Mapped(Legendre(3, (0, 2))),
        lambda: Mapped(Legendre(3), "linear"),
    ],
)
def test_bad_arguments_are_refused(build):
    with pytest.raises(InputError):
        build()
