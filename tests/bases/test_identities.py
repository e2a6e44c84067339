"""Integral identities, in exact arithmetic."""

from itertools import pairwise

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import fixed_quad

from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.bases import Chebyshev, DirichletLegendre, Legendre, make_basis
from exacttensor.formulas.symbols import X
from exacttensor.strategies import POLYNOMIAL, bases, intervals, weights
from tests.bases.examples import ALL, CONTINUOUS, example

x = sympy.Symbol("x")
few = settings(max_examples=4)


def is_zero(matrix):
    return matrix.terms == () or matrix.to_sympy().expand().is_zero_matrix


def test_published_entries():
    basis = DirichletLegendre(10, (0, 1))
    assert list(map(str, basis.gram().rounded(RATIONALS)[0, :3])) == ["6/5", "0", "-1/5"]
    assert list(basis.stiffness().rounded(RATIONALS).diagonal()[:2]) == [12, 20]
    assert list(map(str, basis.moment(2).rounded(RATIONALS)[0, :4])) == ["12/35", "1/7", "-1/30", "-3/70"]


@pytest.mark.parametrize(
    "name", ["legendre", "fourier", "sine", "cosine", "hermite", "laguerre", "multiwavelet"]
)
@few
@given(data=st.data())
def test_orthogonality(name, data):
    assert data.draw(bases(name, min_size=2, max_size=14)).gram().bandwidth == 0


@pytest.mark.parametrize("name", ALL)
@few
@given(data=st.data(), weight=weights())
def test_symmetry_definiteness_and_nesting(name, data, weight):
    basis = data.draw(bases(name, max_size=10))
    matrix = basis.matrix(weight)
    assert is_zero(matrix - matrix.T)
    assert Balls(40).inertia(basis.matrix(weight**2).rounded(Balls(40))) == (0, basis.size)
    padding = basis.embedding(larger := basis.resized(basis.size + 3))
    assert is_zero(padding.T @ larger.matrix(weight) @ padding - matrix)


@pytest.mark.parametrize("name", CONTINUOUS)
@few
@given(data=st.data(), weight=weights())
def test_integration_by_parts(name, data, weight):
    basis = data.draw(bases(name, max_size=10))
    total = basis.matrix(weight, (1, 0)) + basis.matrix(weight, (0, 1)) + basis.matrix(sympy.diff(weight, x))
    for sign, end, values in zip(
        (1, -1), (basis.domain.start, basis.domain.end), basis.end_values(), strict=True
    ):
        if end.is_finite:
            total += values @ values.T * (sign * weight.subs(x, end))
    assert is_zero(total)


@pytest.mark.parametrize("name", [*POLYNOMIAL, "sine", "fourier"])
@few
@given(domain=intervals(), orders=st.tuples(st.integers(0, 2), st.integers(0, 2)))
def test_change_of_interval(name, domain, orders):
    start, length = domain.start, sympy.pi * domain.length
    moved = make_basis(name, 5, (start, start + length)).matrix(X**2, orders)
    unit = make_basis(name, 5, (0, 1)).matrix((start + length * X) ** 2, orders)
    assert is_zero(moved - unit * length ** (1 - sum(orders)))


@given(power=st.integers(0, 6), size=st.integers(10, 30))
def test_bandwidth(power, size):
    assert DirichletLegendre(size, (0, 1)).moment(power).bandwidth == power + 2
    assert DirichletLegendre(size, (0, 1)).orthonormal().moment(power).bandwidth == power
    assert make_basis("hermite", size).moment(power).bandwidth == power
    assert DirichletLegendre(size).stiffness().bandwidth == 0


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=2)
@given(data=st.data())
def test_entries_against_direct_integration(name, data):
    basis = example(name, 7)
    i, j = data.draw(st.integers(1, 3)), data.draw(st.integers(2, 6))
    p, q = (data.draw(st.integers(0, int(min(2, basis.smoothness + 1)))) for _ in range(2))
    expected = 0
    for start, end in (cell.ends for cell in basis.cells):
        f, g = (basis.expression(k, X) for k in (i, j))
        f, g = (
            next(e for e, c in h.args if c.subs(X, (start + end) / 2)) if h.is_Piecewise else h
            for h in (f, g)
        )
        integrand = X * f.diff(X, p) * g.diff(X, q)
        if integrand.is_polynomial(X):
            expected += sympy.integrate(integrand.expand(), (X, start, end))
        else:
            points = np.linspace(float(max(start, -10)), float(min(end, 50)), 31)
            function = sympy.lambdify(X, integrand, "numpy")
            expected += sum(fixed_quad(function, a, b, n=40)[0] for a, b in pairwise(points))
    actual = basis.matrix(X, (p, q)).entry(i, j)
    assert (
        actual == expected
        if integrand.is_polynomial(X)
        else float(actual) == pytest.approx(expected, 1e-12, 1e-11)
    )


def test_a_power_is_projected_whole():
    basis = make_basis("hermite", 6)
    assert basis.moment(4).entry(5, 5) == sympy.Rational(3, 4) * (2 * 25 + 2 * 5 + 1)
    assert (basis.moment(2) @ basis.moment(2)).entry(5, 5) < basis.moment(4).entry(5, 5)


@pytest.mark.parametrize("name", ALL)
def test_changes_of_coordinates(name):
    raw = example(name, 9)
    orthonormal, normalised = raw.orthonormal(), raw.normalised()
    into = raw.embedding(orthonormal)
    assert is_zero(into.T @ into - raw.gram())
    assert is_zero(into.T @ orthonormal.moment(1) @ into - raw.moment(1))
    assert is_zero(orthonormal.embedding(raw) @ into - raw.embedding(raw))
    assert (normalised.gram().rounded().diagonal() == 1).all()
    there = orthonormal.embedding(normalised).rounded()
    assert there.T @ normalised.gram().rounded() @ there == pytest.approx(
        orthonormal.gram().rounded(), abs=1e-12
    )


@pytest.mark.parametrize("name", CONTINUOUS)
def test_differentiation_gives_the_stiffness(name):
    basis = example(name, 9).orthonormal()
    target, matrix = basis.differentiation()
    assert is_zero(matrix.T @ target.gram() @ matrix - basis.stiffness())


def test_cross_matrices():
    left, right = Legendre(4, (0, 1)), Chebyshev(3, (0, 1))
    assert left.matrix(other=right).entry(2, 2) == sympy.Rational(4, 15)
    sines = make_basis("sine", 2, (0, 1))
    assert left.matrix(other=sines).entry(1, 1) == -1 / sympy.pi
    assert sines.orthonormal().matrix(1, (1, 0), left).entry(0, 1) == -4 * sympy.sqrt(2) / sympy.pi
