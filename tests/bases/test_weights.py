"""Weights that are not polynomials: the balls hold the truth, and are tight."""

import mpmath
import numpy as np
import pytest
import sympy
from flint import acb, arb, ctx

from exacttensor.arithmetic import FLOAT64, RATIONALS, Balls
from exacttensor.arithmetic.rigorous.intervals import growth
from exacttensor.bases import (
    Chebyshev,
    DirichletLaguerre,
    DirichletLegendre,
    Fourier,
    Hermite,
    Laguerre,
    Legendre,
    PiecewiseC1,
    Sine,
)
from exacttensor.bases.families.hermite import HERMITE
from exacttensor.bases.families.laguerre import LAGUERRE
from exacttensor.bases.integrals import quadrature
from exacttensor.bases.legendre import LEGENDRE
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import from_text

CLOSED = [
    (DirichletLegendre(6, (0, "pi/2")), "cos(2*x)"),
    (Legendre(6), "(1 + x)*exp(-x^2)"),
    (Legendre(5, (0, 2)), "floor(2*x) + min(x^2, 2)"),
    (Fourier(6, (0, "pi")), "abs(cos(x))"),
    (Sine(4, (0, 1)), "x*exp(-x)"),
    (Hermite(12, "1/2", 1), "(1 - exp(-x))^2"),
    (Hermite(8), "cos(3*x)"),
    (Hermite(8, 2, "1/3"), "-3 if abs(x) < 1 else x"),
    (DirichletLaguerre(12, scale="1/2"), "1/x^2 - exp(-x)/x + sqrt(x)"),
    (Laguerre(5, ("-oo", 1)), "sin(x)"),
    (PiecewiseC1(10, "line", [-1, 1]), "abs(x - 1/2)"),
    (DirichletLegendre(5, (0, 3)), "1/x^2 + 1/((x + 1)*(x - 4))"),
    (Legendre(5, (0, 1)), "log(x)*x^(1/3) + log(2 - x)^2"),
    (Legendre(5, (-1, 4)), "abs(x)^0.37 + sqrt(5 - x)"),
]
OPEN = [
    (DirichletLegendre(5, (0, 3)), "cos(x)/x^2", [0, 3]),
    (DirichletLegendre(5, (0, "pi")), "1/sin(x)^2", [0, 1, "pi"]),
    (Legendre(5, (0, 1)), "log(x)*x^(1/3)*exp(x)", [0, 1]),
    (Legendre(5), "1/(1/100 + x^2) + sin(x)/x", [-1, 0, 1]),
    (Fourier(5, (0, "pi")), "exp(cos(2*x))", [0, 1, "pi"]),
    (Hermite(5, "1/2", 1), "sech(x)^2", [-5, -1, 1, 3, 7]),
    (Hermite(5), "atan(x)^2/sqrt(1 + x^2)", [-10, -2, 0, 2, 10]),
    (DirichletLaguerre(5, scale="1/4"), "1/(exp(x) - 1)", [0, 2, 8, 30]),
]


@pytest.mark.parametrize(("basis", "weight"), CLOSED)
def test_closed_forms_lie_in_the_quadrature_balls(basis, weight):
    """The moment recurrences and the Gauss rule share no integration."""
    for matrix in (
        basis.matrix(weight),
        basis.matrix(f"x*({weight})", (1, 0)),
        basis.integrals(f"x*({weight})"),
    ):
        balls = matrix.rounded(Balls(40))
        for place in ((0, 0), (basis.size - 1, matrix.shape[1] - 1), (3, 0)):
            assert balls[place].overlaps(Balls(150).scalar(matrix.entry(*place)))
            assert balls[place].rad() < 1e-45


@pytest.mark.parametrize(("basis", "weight", "points"), OPEN)
def test_balls_against_mpmath(basis, weight, points):
    basis = basis.orthonormal()
    integrand = sympy.lambdify(
        X, from_text(weight) * basis.expression(2, X) * basis.expression(4, X), "mpmath"
    )
    with mpmath.workdps(30):
        expected = mpmath.quad(integrand, [mpmath.mpmathify(sympy.N(point, 30)) for point in points])
    matrix = basis.matrix(weight)
    assert not matrix.has_closed_form
    assert abs(matrix.entry(2, 4) - Balls(30).scalar(expected)) < 1e-22
    assert matrix.rounded()[2, 4] == float(expected)


def test_an_expanded_denominator_beside_its_zero_needs_few_nodes(monkeypatch):
    monkeypatch.setattr(quadrature, "MAX_NODES", 5000)
    balls = Legendre(2, (0, "0.999999")).matrix("1/(x^2 - 2*x + 1)").rounded(Balls(30))
    assert balls[0, 0].contains(10**6 - 1) and balls[0, 0].rad() < 1e-25


def test_singular_weight_makes_chebyshev_orthogonal():
    balls = Chebyshev(12).matrix("1/sqrt(1 - x^2)").rounded(Balls(150))
    with ctx.workprec(1000):
        assert balls[11, 11].contains(arb.pi() / 2) and balls[3, 11].contains(0)
    assert max(ball.rad() for ball in balls.flat) < 1e-150


def test_hydrogen_and_poschl_teller():
    for basis, weight, energy in (
        (DirichletLaguerre(30), "-2/x", -1),
        (Hermite(120, "1/2"), "-6*sech(x)^2", -4),
    ):
        basis = basis.orthonormal()
        matrix = (basis.stiffness() + basis.matrix(weight)).rounded()
        assert np.linalg.eigvalsh(matrix)[0] == pytest.approx(energy, abs=1e-10)


@pytest.mark.parametrize(("basis", "weight"), [CLOSED[1], CLOSED[4], CLOSED[5], CLOSED[8]])
def test_a_coarse_rule_still_encloses(basis, weight, monkeypatch):
    """With a loose goal the rule's error dwarfs rounding, so the stated bound is what holds the truth."""
    monkeypatch.setattr(quadrature.Quadrature, "_size", lambda self: 195)
    monkeypatch.setattr(quadrature, "_LATEST", {})
    matrix = basis._matrix(from_text(weight), (0, 0), basis)
    with ctx.workprec(200):
        balls, last = matrix.enclosure(), basis.size - 1
        truth = Balls(80).scalar(matrix.entry(last, last))
        assert balls[last, last].contains(truth) and abs(balls[last, last].mid() - truth) > 1e-40


@pytest.mark.parametrize("x", [0.25, 3.0, 40.0])
@pytest.mark.parametrize("y", [0.0, 0.5, 6.0])
def test_majorants(x, y):
    with ctx.workprec(200):
        z, n = acb(x, y), 19
        values = {
            LEGENDRE: z.legendre_p(n),
            HERMITE: z.hermite_h(n) * (-z * z / 2).exp() / (arb.fac_ui(n) * 2**n).sqrt(),
            LAGUERRE: z.laguerre_l(n) * (-z / 2).exp(),
        }
        for system, value in values.items():
            assert abs(value) < system.majorant(n + 1, arb(x), arb(x), arb(y))
            if system is not LEGENDRE and not y:
                size, rate = system.decay(n + 1, arb(x / 2))
                assert abs(value) < size * (-rate * x / 2).exp()


@pytest.mark.parametrize(
    "weight",
    [
        "x^3 - x",
        "exp(x - x^2)",
        "cosh(x/2)*sin(x)",
        "1/(x^2 - x + 1)",
        "log(x)/x",
        "sech(x - 2)^2",
        "1/(1 + exp(x))",
        "2^x",
        "exp(-sqrt(x))",
    ],
)
def test_tail_bounds(weight):
    size, rate = (arb(part[0]) for part in growth(from_text(weight), sympy.oo, 1, np.array([4.0])))
    assert size.is_finite() and rate.is_finite()
    for x in (4, 5, 9, 50, 1000):
        assert not abs(Balls(30).scalar(from_text(weight).subs(X, x))) > size * (rate * x).exp()


def test_small_and_cancelling_results_keep_their_digits():
    expected = sympy.sqrt(sympy.pi) / 2 * (sympy.erfc(20) - sympy.erfc(21))
    assert Legendre(2, (20, 21)).matrix("exp(-x^2)").rounded()[0, 0] == FLOAT64.scalar(expected)
    assert Hermite(1).matrix("tanh(x)").rounded()[0, 0] == 0
    assert str(Legendre(3).matrix("abs(x)").rounded(RATIONALS)[1, 1]) == "1/2"


@pytest.mark.parametrize(
    ("basis", "weight"),
    [
        (Laguerre(3), "1/x"),
        (DirichletLaguerre(3), "1/x^3"),
        (Laguerre(3), "exp(x)"),
        (Legendre(3), "1/x^2"),
        (Legendre(3, (0, 2)), "tan(x)"),
        (Legendre(3), "log(x)"),
        (Legendre(3, (0, 1)), "sin(1/x)"),
        (Hermite(3), "sqrt(900 - x)"),
        (Laguerre(3), "sqrt(-x)*sqrt(-x^3)"),
        (Legendre(3), "abs(x - cos(x))"),
    ],
)
def test_what_cannot_be_proved_is_refused(basis, weight):
    with pytest.raises(InputError):
        basis.matrix(weight).rounded()


@pytest.mark.parametrize(("domain", "weight"), [((-1, 1), "2^(10^9*x)"), ((0, 10**9), "x*exp(-x*log(3))")])
def test_a_power_with_too_many_digits_is_refused(domain, weight):
    with pytest.raises(InputError, match="100,000 digits"):
        Legendre(3, domain).matrix(weight).rounded()


def test_the_table_of_a_larger_basis_serves_a_smaller_one_and_its_derivatives(monkeypatch):
    large, small = Hermite(30, "3/4"), Hermite(9, "3/4")
    (kept := large.matrix("cos(3*x/7)")).rounded()
    monkeypatch.setattr(quadrature.Quadrature, "_table", None)
    matrix = small.matrix("cos(3*x/7)", (2, 0)).rounded()
    points, step = np.linspace(-9, 9, 901, retstep=True)
    summed = small.evaluate(points, derivative=2).T * np.cos(3 * points / 7) * step @ small.evaluate(points)
    assert kept.shape == (30, 30) and matrix == pytest.approx(summed, abs=1e-11)
