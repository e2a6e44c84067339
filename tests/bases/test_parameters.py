"""Integrals that hold symbols."""

import pickle

import pytest
import sympy

from exacttensor.arithmetic import RATIONALS, SYMBOLIC
from exacttensor.bases import (
    CustomBasis,
    DirichletLegendre,
    GeneralisedLaguerre,
    Hermite,
    Interval,
    Jacobi,
    Laguerre,
    Legendre,
    PiecewiseC0,
    PiecewiseC1,
    Sine,
    known_families,
    make_basis,
)
from exacttensor.bases.catalogue import basis_from_record
from exacttensor.errors import InputError, NotExactError
from exacttensor.operators.problem.problem import Problem

x, s, t, a, i, j = sympy.symbols("x s t a i j")
c = sympy.Symbol("c", positive=True)

POLYNOMIAL = ["legendre", "dirichlet-legendre", "neumann-legendre", "chebyshev", "chebyshev-u", "gegenbauer"]


def with_symbols(name, size=3):
    if name == "hermite":
        return Hermite(size, t, s)
    if "laguerre" in name:
        return make_basis(name, size, (s, "oo"), scale=t)
    return make_basis(
        name, size, (s, t), **({"breakpoints": [(2 * s + t) / 3]} if "piecewise" in name else {})
    )


@pytest.mark.parametrize(
    "basis", [*(make_basis(name, 2, (s, t)) for name in POLYNOMIAL), Jacobi(3, "3/2", 1, (s, t))]
)
def test_polynomial_families_agree_with_sympy(basis):
    matrix, (f, *_, g) = basis.matrix(a * x**2 + 1, (0, 1)), basis.expressions()
    expected = sympy.Poly((a * x**2 + 1) * f * g.diff(x), x).integrate()
    assert sympy.cancel(matrix[0, -1] - expected.eval(t) + expected.eval(s)) == 0


@pytest.mark.parametrize("basis", [Hermite(2, c, a), GeneralisedLaguerre(2, "1/2", scale=c)])
def test_scaled_families_agree_with_sympy(basis):
    integrand = (x**2 * basis.expression(1) ** 2).subs(x, getattr(basis, "centre", 0) + c * x) * c
    expected = sympy.integrate(integrand.expand(), (x, basis.domain.start, sympy.oo))
    assert sympy.expand(basis.moment(2)[1, 1] - expected) == 0


@pytest.mark.parametrize("name", sorted(known_families().keys() - {"indicator"}))
def test_substituting_numbers_gives_the_numeric_matrix(name):
    general, values = with_symbols(name), {s: sympy.Rational(-1, 2), t: 2, a: 3}
    assert basis_from_record(general.to_record()) == general
    for basis in (general, general.orthonormal()):
        orders = (int(basis.smoothness >= 0), 0)
        matrix, expected = basis.matrix(a * x + 1, orders), basis.subs(values).matrix("3*x + 1", orders)
        assert matrix.subs(s="-1/2", t=2).subs(a=3) == expected == matrix.to_sympy().subs(values)
        assert pickle.loads(pickle.dumps(matrix)).subs(values) == expected


def test_the_integrals_of_the_paper_read_as_printed():
    basis = DirichletLegendre(3, (s, t))
    assert str(basis.gram()[0, 0]) == "6*(-s + t)/5" and str(basis.stiffness()[1, 1]) == "20/(-s + t)"
    assert basis.stiffness().rounded(SYMBOLIC)[0, 0] == 12 / (t - s)
    assert basis.evaluate([s, t], SYMBOLIC).tolist() == [[0] * 3] * 2


def test_bands_are_sympy_expressions():
    view = DirichletLegendre(5, (s, t)).inspect(a)
    bands = view.bands()
    for offset in (0, 1, 2, -2):
        assert sympy.cancel(bands.band(offset).subs(i, 2) - view.matrix[2, 2 + offset]) == 0
    assert bands.band(2).free_symbols == {a, s, t, i}
    assert sympy.cancel(bands.to_sympy().subs({i: 3, j: 1}) - view.matrix[3, 1]) == 0
    with pytest.raises(InputError, match="rename the parameter i"):
        Legendre(2).inspect(i * x).bands()


@pytest.mark.parametrize(
    ("basis", "weight"),
    [
        (Hermite(3), sympy.exp(-c * x**2)),
        (Hermite(3, c), sympy.cos(a * x)),
        (Laguerre(3, scale=t), sympy.exp(-x / t) / sympy.sqrt(x)),
        (Legendre(3, (0, 1)), x**a),
        (Legendre(3, (s, t)), sympy.sqrt((x - s) * (t - x))),
        (Legendre(2, (s, t)), sympy.exp(a * x)),
        (Legendre(1, (s, t)), sympy.sin(x)),
        (Sine(3, (s, t)), sympy.cos(2 * sympy.pi * (x - s) / (t - s))),
        (PiecewiseC0(3, (0, 2 * c), [c]), x),
        (CustomBasis([sympy.exp(-c * x**2), x * sympy.exp(-(x**2))], "line"), x),
    ],
)
def test_closed_forms_of_other_weights(basis, weight):
    values = {s: -1, t: 2, a: sympy.Rational(3, 2), c: sympy.Rational(1, 3)}
    formulas = basis.matrix(weight).to_sympy().subs(values).evalf(20)
    assert sympy.matrix2numpy(formulas, float) == pytest.approx(
        basis.subs(values).matrix(weight.subs(values)).rounded(), abs=1e-14
    )


def test_substitution_is_right_where_the_formula_is_not():
    assert Legendre(2).matrix("cos(a*x)").subs(a, 0) == Legendre(2).gram()
    assert Hermite(2).matrix("a*sech(x) + 1").subs(a=2) == Hermite(2).matrix("2*sech(x) + 1")


def test_any_symbol_named_x_is_the_variable():
    assert sympy.integrate(Legendre(3).expression(2) ** 2, (x, -1, 1)) == sympy.Rational(2, 5)
    for assumptions in ({}, {"real": True}, {"positive": True}):
        own = sympy.Symbol("x", **assumptions)
        assert Legendre(3).matrix(own**2) == Legendre(3).moment(2)
        assert Legendre(3).expression(1, own) == own
    assert Legendre(3).matrix(a**2) == Legendre(3).gram() * a**2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Legendre(2, (s, t)).gram().rounded(), "parameters s, t"),
        (lambda: Legendre(2).matrix(a * x).rounded(RATIONALS), "parameter a"),
        (lambda: Legendre(2).matrix("a*sech(x)").rounded(digits=30), "parameter a"),
        (lambda: PiecewiseC1(6, (0, c), [c / 2]).orthonormal().gram().subs(c=1) * "x", "depend on x"),
        (lambda: Hermite(2, a).evaluate([0]), "parameter a"),
        (lambda: Legendre(2, (s + 1, s)), "reversed .* parameter s"),
        (lambda: Interval(c, 0), "reversed .* parameter c"),
        (lambda: Interval(0, -1 - a**2), "reversed .* parameter a"),
        (lambda: Hermite(2, -c), "positive, not -c"),
        (lambda: Legendre(2, (s, t)).gram().subs(s=1, t=0), "reversed"),
        (lambda: Hermite(2, c).gram() * Hermite(2, c).subs(c=-1), "c = -1"),
        (lambda: Legendre(2).matrix("abs(x - a)"), "parameter a"),
        (lambda: Laguerre(2).matrix(sympy.exp(-c * x) / x), "singular"),
        (lambda: Problem(1, Interval(s, t)), "parameters s, t"),
        (lambda: CustomBasis([1, a, a**2]), "written in x"),
    ],
)
def test_refusals_name_the_symbol(call, cause):
    with pytest.raises(InputError, match=cause) as caught:
        call()
    assert "\n" not in str(caught.value)


def test_an_unknown_sign_is_not_assumed():
    with pytest.raises(NotExactError, match="positive=True"):
        Hermite(2).matrix("exp(-a*x^2)")
