"""Losses against sympy's integrals of the same formula, and their gradients against differences."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import exacttensor as et
from exacttensor.arithmetic import FLOAT64, RATIONALS, SYMBOLIC, floating
from exacttensor.bases import DirichletLegendre, Hermite, Legendre, Sine
from exacttensor.errors import DivergenceError, InputError, MismatchError, NotExactError
from exacttensor.operators.cp import overlaps
from exacttensor.optimize import Adam, check_gradient

x, y = sympy.symbols("x y")
A = et.Operator("-D[0]^2 + x[1]*D[0] + x[0]*x[1]", 2)
BASES = [DirichletLegendre(2, (0, 1)), Legendre(3, (0, 2))]


def drawn(bases, rank, seed, arithmetic=RATIONALS, on_tree=False):
    rng = np.random.default_rng(seed)
    factors = [rng.integers(-4, 5, (basis.size, rank)) / 4 for basis in bases]
    function = et.CPFunction(et.CPTensor(factors, arithmetic), bases)
    return function.to_tree() if on_tree else function


def laplacian(dimension):
    return et.Operator("-sum(D[i]^2 for i in range(d))", dimension)


def integral(expression):
    terms = sympy.Poly(expression, x, y).terms()
    return sum(c * 2 ** (n + 1) / ((m + 1) * (n + 1)) for (m, n), c in terms)


def mixture(f):
    def formula(u, v):
        wells = ((u**2 - 1) ** 2).integral() + (u * v * v).integral(["x", 1])
        wells += ((u * v).derivative(1) * u.laplacian()).integral()
        return (
            A.form(u, v) / (u.norm() ** 2 + 0.1) + wells * (f * u).integral() - (-(f - v)).inner(A @ u) ** 2
        )

    return formula


@pytest.mark.parametrize("trees", [(False, False), (True, True), (False, True), (True, False)])
@pytest.mark.parametrize("arithmetic", [RATIONALS, FLOAT64, floating(40)], ids=str)
def test_values_match_sympy_and_gradients_match_differences(arithmetic, trees):
    shapes = [(BASES, 2, 1), (BASES, 1, 2), ([Legendre(2, (0, 1)), Legendre(2, (0, 2))], 2, 3)]
    u, v, f = (drawn(*shape, on_tree=True).to_sympy([x, y]) for shape in shapes)

    def applied(g):
        return -g.diff(x, 2) + y * g.diff(x) + x * y * g

    wells = integral((u**2 - 1) ** 2 + x * u * v * v + (u * v).diff(y) * (u.diff(x, 2) + u.diff(y, 2)))
    expected = integral(u * applied(v)) / (integral(u * u) + sympy.Rational(1, 10)) + wells * integral(u * f)
    expected = Fraction(expected - integral((v - f) * applied(u)) ** 2)
    starts = [drawn(*shape, arithmetic, trees[0]) for shape in shapes[:2]]
    loss = et.Loss(mixture(drawn(*shapes[2], on_tree=trees[1])), *starts)
    if arithmetic is RATIONALS:
        assert loss.value() == expected
    else:
        assert abs(loss.value() / expected - 1) < (1e-39 if arithmetic.digits else 1e-12)
        assert (arithmetic.digits and any(trees)) or check_gradient(loss, loss.parameters, directions=1)


@pytest.mark.parametrize("basis", [Hermite(4), Sine(4, (0, 1))], ids=repr)
def test_powers_on_other_families_match_quadrature(basis):
    u = drawn([basis], 2, 0, FLOAT64)
    ends = (-9, 0, 9) if isinstance(basis, Hermite) else (0, 0.5, 1)
    expected = mpmath.quad(lambda t: u([float(t)])[0] ** 5, ends, method="gauss-legendre", maxdegree=5)
    assert et.Loss(lambda u: (u**5).integral(), u).value() == pytest.approx(float(expected), rel=1e-11)


def test_compiled_kernels_give_the_same_gradient(monkeypatch):
    bases = [DirichletLegendre(5, (0, 1 + j % 2)) for j in range(10)]
    kinetic, f = laplacian(10), drawn(bases, 2, 5, FLOAT64)

    def energy(u):
        return np.log(kinetic.form(u, u)) + (u**4).integral() / u.inner(u) ** 2 + abs(f.inner(u)) ** 0.5

    start = drawn(bases, 3, 4, FLOAT64)
    plain = et.Loss(energy, start).value_and_gradient()
    monkeypatch.setattr(overlaps, "COMPILED_WORK", 0)
    loss = et.Loss(energy, start)
    value, gradient = loss.value_and_gradient()
    assert loss.is_compiled and value == pytest.approx(plain[0], rel=1e-12)
    np.testing.assert_allclose(gradient, plain[1], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("on_tree", [False, True])
def test_integrals_may_leave_the_range_of_float64(on_tree):
    start = et.CPFunction(et.CPTensor([[[30.0], [0.0]]] * 200), Sine(2, (0, 1)))
    loss = et.Loss(lambda u: np.log((u**4).integral() / u.inner(u)), start.to_tree() if on_tree else start)
    value, gradient = loss.value_and_gradient()
    assert value == pytest.approx(200 * np.log(900 * 3 / 4))
    assert on_tree or gradient[7][0, 0] == pytest.approx(2 / 30)


def test_poisson_at_fifty_digits_reaches_the_exact_energy(tmp_path):
    kinetic = laplacian(1)
    start = et.CPFunction(et.CPTensor([np.ones((3, 1))], digits=50), DirichletLegendre(3, (0, 1)))
    loss = et.Loss(lambda u: kinetic.form(u, u) / 2 - u.integral(), start)
    found = pickle.loads(pickle.dumps(loss)).minimise()
    assert abs(found.loss + Fraction(1, 24)) < 1e-50 and abs(found.function([0.5])[0] - 0.125) < 1e-25
    assert loss.value(found.function * 2**70 * 2**-70) == found.loss
    found.save(tmp_path / "descent")
    assert et.load(tmp_path / "descent").history == found.history


def test_a_loss_with_no_minimum_is_named():
    with pytest.raises(DivergenceError, match="unbounded"):
        et.Loss(lambda u: u.integral() + (A - A).form(u, u), drawn(BASES, 2, 1, FLOAT64)).minimise()


def test_adam_lowers_a_loss_on_a_tree():
    kinetic, start = laplacian(3), drawn([Sine(3, (0, 1))] * 3, 2, 3, FLOAT64, on_tree=True)
    found = et.Loss(lambda u: kinetic.form(u, u) / u.inner(u), start).minimise(Adam(0.05), 250)
    assert found.loss == pytest.approx(3 * np.pi**2, rel=1e-3)


def test_the_rayleigh_quotient_and_its_gradient_as_formulas():
    a, b = sympy.symbols("a b")
    state = et.CPFunction(et.CPTensor([[[a], [b]], [[1], [0]]], SYMBOLIC), Sine(2, (0, 1)))
    value, gradient = et.rayleigh_quotient(et.Problem(2, (0, 1)), state)
    expected = sympy.pi**2 * (2 * a**2 + 5 * b**2) / (a**2 + b**2)
    assert sympy.cancel(value - expected) == 0 == sympy.cancel(gradient[0][1, 0] - expected.diff(b))


def test_the_check_finds_a_small_missing_term():
    def objective(parameters, slip):
        a, b = parameters
        return np.exp(a * b).sum(), [b * np.exp(a * b), a * np.exp(a * b) + slip]

    point = [np.array([0.3, 1.2]), np.array([2.0, -1.0])]
    assert check_gradient(lambda p: objective(p, 0), point) and check_gradient(
        lambda p: objective(p, 1e-20), point
    )
    assert check_gradient(lambda p: objective(p, 1e-6), point).failures == (1,)
    assert check_gradient(lambda p: objective(p, 0), point, digits=50)
    assert "WRONG" in str(check_gradient(lambda p: objective(p, 1e-20), point, digits=50))


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        (lambda u: u, InputError, "number made of integrals"),
        (lambda u: max(u.integral(), 0), InputError, "no value to compare"),
        (lambda u: (u**0.5).integral(), InputError, "whole number"),
        (lambda u: (A @ u).norm(), InputError, "compose operators"),
        (lambda u: laplacian(3).form(u, u), MismatchError, "3 variables"),
        (lambda u: u.inner(drawn(BASES[::-1], 1, 0)), MismatchError, "one domain"),
        (lambda u: u([0, 0]), InputError, "not their values"),
        (lambda u: u.norm(), NotExactError, "root"),
        (lambda u: 1 / (u - u).integral(), DivergenceError, "zero"),
    ],
)
def test_what_is_no_loss_is_refused_by_name(formula, error, words):
    with pytest.raises(error, match=words):
        et.Loss(formula, drawn(BASES, 1, 0)).value()
