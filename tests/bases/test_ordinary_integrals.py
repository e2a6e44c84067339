"""Singular ends, removable singularities, far peaks and slow tails, against closed forms."""

import time
from fractions import Fraction

import mpmath
import pytest
import sympy

import exacttensor as et
from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.bases import CustomBasis, DirichletLegendre, Hermite, Laguerre, Legendre
from exacttensor.errors import InputError

INTEGRALS = [
    ((0, 1), "x^0.37", "100/137"),
    (
        (0, 24),
        "(x/24)^0.123456789012*12^0.987654321",
        "24/(1 + 123456789012/10**12)*exp(log(12)*987654321/10**9)",
    ),
    ((0, "123.45"), "x^0.377", "exp(log(12345/100)*1377/1000)*1000/1377"),
    ((0, 1), "x^sqrt(2)", "1/(1 + sqrt(2))"),
    ((0, 1), "x^(-0.99)*exp(-x)", "lowergamma(1/100, 1)"),
    ((0, 1), "x^(-0.9)*log(x)^2", "2000"),
    ((0, 1), "x^1.41*(1 - x)^0.123*(1 + x^0.37)", "beta(241/100, 1123/1000) + beta(278/100, 1123/1000)"),
    ((0, 1), "exp(-1/x)/x^3", "2/E"),
    ((0, 1), "log(x)/(x - 1)", "pi**2/6"),
    ((0, 1), "log(-log(x))", "-EulerGamma"),
    ((0, 1), "exp(x)*(1 - x)^2/(x - 1)", "2 - E"),
    ((0, 3), "sin(x - 1)/(x - 1)", "Si(1) + Si(2)"),
    ((-1, 1), "1/sin(x)^2 - 1/x^2", "2 - 2*cot(1)"),
    ((-1, 1), "(x - sin(x))/x^3", "Si(1) + sin(1) + cos(1) - 2"),
    ((-1, 1), "acos(x)^2", "pi**2 - 4"),
    ((0, 1), "exp(x) if 1/2 < x < 1/2 + 1e-70 else 0", "exp(1/2)/10**70"),
    ((-8, 1), "cbrt(x)", "-45/4"),
    ((-3, 3), "sqrt(x^4 - 2*x^2 + 1)", "44/3"),
    ((-1, 1), "sqrt(exp(2*x) - 2*exp(x) + 1)", "2*cosh(1) - 2"),
    (("-pi", "2*pi"), "sqrt(1 - cos(x))", "6*sqrt(2)"),
    ((0, "pi"), "log(sin(x))", "-pi*log(2)"),
    ((-1000, 5000), "exp(-1e6*(x - 1234.5)^2)", "sqrt(pi)/1000"),
    (("-oo", 38), "exp(-x^2)", "sqrt(pi)"),
    ("line", "x*exp(-(x - 800)^2/2)/sqrt(2*pi)", "800"),
    ("line", "sech(x - 300)", "pi"),
    ("line", "exp(7000)*exp(-x^2 + 160*x - 13400)", "sqrt(pi)"),
    ("line", "tanh(2000*x - 14000) - tanh(2000*x - 14002)", "1/500"),
    ("line", "(1 + (x - 50)^2/3)^(-2)", "pi*sqrt(3)/2"),
    ("line", "exp(-x - exp(-x))", "1"),
    ("line", "x/sinh(x)", "pi**2/2"),
    ("line", "min(1, 1/x^2)", "4"),
    ((1, "oo"), "x^(-1.1)", "10"),
    ("half-line", "exp(-log(x)^2/2)/x", "sqrt(2*pi)"),
    ("half-line", "x^(-0.3)*exp(-x^0.7)", "10/7"),
    ("half-line", "erfc(x)", "1/sqrt(pi)"),
    ("half-line", "1 - tanh(x)", "log(2)"),
    ("half-line", "exp(-3*floor(x))", "1/(1 - exp(-3))"),
    ("half-line", "exp(-2*x)*abs(sin(x))", "coth(pi)/5"),
]


def agrees(ball, exact):
    value = Balls(40).scalar(sympy.Rational(str(sympy.N(sympy.sympify(exact), 40))))
    with Balls(40).context():
        return abs(ball / value - 1) < 1e-25


@pytest.mark.parametrize(("domain", "weight", "exact"), INTEGRALS)
def test_an_integral_has_its_closed_form(domain, weight, exact):
    assert agrees(CustomBasis([1], domain).integrals(weight).rounded(Balls(25))[0, 0], exact)


@pytest.mark.parametrize(
    ("weight", "exact"),
    [
        ("(1 - exp(-x))/x", "log(2)"),
        ("sinh(x/2)/x", "log(3)/2"),
        ("(1 - exp(-3*x))/x^(3/2)", "2*sqrt(pi)"),
        ("(exp(-x) - 1 + x)/x^2", "2*log(2) - 1"),
        ("(1 - exp(-x))^3/x^3", "22*log(2) - 27*log(3)/2"),
    ],
)
def test_addends_that_cancel_a_pole_have_the_right_closed_form(weight, exact):
    """Frullani's integrals: each addend diverges alone."""
    matrix = Laguerre(3).matrix(weight)
    assert sympy.expand(matrix[0, 0] - sympy.sympify(exact)) == 0
    assert agrees(matrix.rounded(Balls(30))[2, 1], matrix[2, 1])


def test_parameters_do_not_cancel_a_pole_by_chance():
    x, a, b = sympy.Symbol("x"), *sympy.symbols("a b", positive=True)
    difference = sympy.exp(-a * x) - sympy.exp(-b * x)
    entry = Laguerre(1).matrix(difference / x)[0, 0]
    assert sympy.simplify(entry - sympy.log(1 + b) + sympy.log(1 + a)) == 0
    with pytest.raises(InputError, match="too singular"):
        Laguerre(1).matrix(difference / x**2)


def test_the_functions_cancel_a_pole_with_a_decimal_exponent():
    """The first function is −6x(1 − x), so the entry is 36 ∫ x^−0.99 (1 − x)² exp(−x)."""
    exact = "36*(lowergamma(1/100, 1) - 2*lowergamma(101/100, 1) + lowergamma(201/100, 1))"
    assert agrees(DirichletLegendre(4, (0, 1)).matrix("x^(-2.99)*exp(-x)").rounded(Balls(25))[0, 0], exact)


def test_a_zero_of_high_order_in_a_denominator():
    def integrand(x):
        with mpmath.workdps(150):
            return x**3 / (mpmath.sinh(mpmath.log1p(x)) - mpmath.log1p(x))

    found = Legendre(1, (0, 1)).integrals("x^3/(sinh(log(1 + x)) - log(1 + x))").rounded()[0, 0]
    assert found == pytest.approx(float(mpmath.quad(integrand, [0, 1], method="gauss-legendre")), rel=1e-13)


def test_a_peak_far_out_in_the_functions_tails_keeps_its_digits():
    assert agrees(Hermite(1).integrals("exp(-(x - 60)^2/2)").rounded(Balls(25))[0, 0], "pi**(1/4)*exp(-900)")


@pytest.mark.parametrize(
    ("basis", "weight", "first"),
    [
        (Legendre(3, (0, 1)), "sqrt(x)", "2/3"),
        (Legendre(3, (1, 4)), "sqrt(x)", "14/3"),
        (Legendre(3), "sqrt(abs(x))", "4/3"),
        (Legendre(3, (-8, 1)), "cbrt(x)", "-45/4"),
        (Legendre(3, (0, 1)), "log(x)", "-1"),
        (Legendre(1, (0, 1)), "1/(1 + x)^2", "1/2"),
        (DirichletLegendre(3, (0, 1)), "1/x^2 + 1/(1 - x)", "15"),
    ],
)
def test_rational_results_are_given_as_rationals(basis, weight, first):
    exact = basis.matrix(weight).rounded(RATIONALS)
    assert Fraction(str(exact[0, 0])) == Fraction(first)
    assert float(exact[-1, -1]) == pytest.approx(basis.matrix(weight).rounded()[-1, -1], rel=1e-15)


@pytest.mark.parametrize(
    ("domain", "weight", "cause"),
    [
        ((0, 1), "x^(-1.01)*exp(x)", "too singular"),
        ((0, 1), "exp(1/x)", "too singular"),
        ((0, "1/2"), "1/(x*log(x))", "too singular"),
        ((0, 1), "1/(x^3 + x - 1)", "near x = 0.682328"),
        ((-1, 1), "x^(1/3)", "not real|negative number"),
        ((0, 1), "floor(1/x)", "change its formula"),
        ("line", "1/sqrt(1 + x^2)", "diverge"),
        ("half-line", "floor(x)", "diverge"),
    ],
)
def test_a_refusal_names_its_cause_at_once(domain, weight, cause):
    start = time.process_time()
    with pytest.raises(InputError, match=cause):
        CustomBasis([1], domain).integrals(weight).rounded()
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("text", "density", "points"),
    [
        ("exp(-x)/(1 + x)", lambda x: mpmath.exp(-x) / (1 + x), [0, 1, 10, 50]),
        (
            "exp(-log(x)^2/2)/x",
            lambda x: mpmath.exp(-(mpmath.log(x) ** 2) / 2) / x,
            [0, 0.1, 1, 10, 1e3, 1e9],
        ),
        ("exp(-floor(x))", lambda x: mpmath.exp(-mpmath.floor(x)), range(35)),
        ("1/(1 + x^2)", lambda x: 1 / (1 + x * x), [0, 1, 10, 100, mpmath.inf]),
    ],
)
def test_the_mean_under_a_density_on_the_half_line(text, density, points):
    function = et.TreeFunction(et.TreeTensor.from_dense([0.0, 1.0]), [Laguerre(2)])
    mean = mpmath.quad(lambda x: (1 - x) * mpmath.exp(-x / 2) * density(x), points) / mpmath.quad(
        density, points
    )
    assert function.mean(text) == pytest.approx(float(mean), rel=1e-9)


@pytest.mark.parametrize(
    ("domain", "potential", "levels", "error"),
    [
        ("line", "abs(x)^1.37", [1.00384446], 1e-8),
        ((0, 1), "x^(-1.99)", [15.87305674], 1e-8),
        ("half-line", "(241 - 242*cosh(x))/(4*sinh(x)^2)", [-25, -16, -9, -4, -1], 1e-12),
    ],
)
def test_levels_of_singular_potentials(domain, potential, levels, error):
    result = et.solve(et.Problem(1, domain, potential=potential), states=len(levels))
    assert result.converged and list(map(float, result.eigenvalues)) == pytest.approx(levels, abs=error)


@pytest.mark.parametrize(
    ("text", "same"),
    [("3*cbrt(x)", "3*sign(x)*abs(x)^(1/3)"), ("3*sqrt(x^2 - 2*x + 1)", "3*abs(x - 1)")],
)
def test_real_roots_state_the_same_problem_as_their_pieces(text, same):
    assert et.Problem(1, (-3, 3.5), potential=text) == et.Problem(1, (-3, 3.5), potential=same)
