import json
import math

import mpmath
import numpy as np
import pytest
import sympy

import exacttensor as et
from benchmarks.genz import FAMILIES, integrand
from exacttensor.arithmetic import Real
from exacttensor.cli.app import run
from exacttensor.errors import FormulaError, InputError, NonFiniteError, ToleranceWarning


@pytest.mark.parametrize(
    ("formula", "domain", "dimension", "true"),
    [
        ("1/(1 + sum(x))", (0, 1), 20, 0.092215689461683709709),
        ("exp(-x^2 - y^2 - z^2 - x*y - y*z)", "line", 3, math.pi**1.5 * 2**0.5),
        ("prod(1/sqrt(1 - t^2) for t in x)", (-1, 1), 3, math.pi**3),
        ("x^-0.9 * log(y)", (0, 1), 2, -10),
        ("prod(1/(1 + t^2) for t in x)", "line", 4, math.pi**4),
        ("exp(-sum(x))/sqrt(sum(x))", "half-line", 3, math.gamma(2.5) / 2),
        ("1/(x + y)", (0, 1), 2, 2 * math.log(2)),
        ("exp(x + y) if x < 0.997 and not y > 0.31 else 0", (0, 1), 2, math.expm1(0.997) * math.expm1(0.31)),
        ("exp(-x^2 - y^2)", [(-1000, 1500), ("-oo", 38)], None, math.pi),
        ("x * exp(-(x - 800)^2/2) / sqrt(2*pi)", "line", 1, 800),
        ("sin(x)/x if x != 0 else 1", ("-pi", "pi"), 1, 2 * float(mpmath.si(mpmath.pi))),
        (
            "max(x, 0.3) * cbrt(y)^2 * erf(z) * log(4, z - z + 2)",
            [(0, 1), (-1, 1), (0, 1)],
            3,
            1.308 * 0.4860649581122559,
        ),
    ],
)
def test_integrals_and_their_estimates(formula, domain, dimension, true):
    found = et.integrate(formula, domain, dimension)
    assert found.converged and abs(found.value - true) <= 5 * found.error <= 5e-10 * abs(true)


@pytest.mark.parametrize("family", FAMILIES)
def test_genz_families(family):
    for dimension, tol in ((2, 1e-10), (9, 1e-6)):
        function, true = integrand(family, dimension, 7)
        found = et.integrate(function, (0, 1), dimension, tol=tol)
        assert found.converged and found.value == pytest.approx(true, rel=tol, abs=0)


def test_the_rules_are_refined_when_the_first_interpolant_is_exact():
    function, true = integrand("oscillatory", 5, 12)
    found = et.integrate(function, (0, 1), 5)
    assert found.converged and found.value == pytest.approx(true, rel=1e-10)


def test_an_ising_integral_takes_few_calls():
    def ising(X):
        return 2 / (1 + X.cumprod(axis=1).sum(axis=1)) / (1 + X[:, ::-1].cumprod(axis=1).sum(axis=1))

    found = et.integrate(ising, (0, 1), 7, tol=1e-12)
    assert found.value == pytest.approx(0.635484026759163226, rel=1e-12) and found.calls < 150_000


def test_n_digits_from_a_function_and_from_a_formula():
    two, three = Real(2, 50), Real(3, 50)
    found = et.integrate(lambda X: 1 / (1 + X.sum(axis=1)), (0, 1), 2, tol=1e-30, digits=40)
    assert abs(found.value - (3 * np.log(three) - 4 * np.log(two))) < 1e-30
    assert (
        abs(et.integrate("exp(-x)/sqrt(x)", "half-line", 1, digits=35).value ** 2 - 4 * np.arctan(two / 2))
        < 1e-28
    )


def test_an_integral_that_cancels_converges_to_rounding():
    found = et.integrate("sin(sum(x))", (-1, 1), 4)
    assert found.converged and abs(found.value) <= found.error < 1e-12


@pytest.mark.parametrize(
    ("formula", "domain", "settings", "reason"),
    [
        ("1/x + y", (0, 1), {}, r"along x\[0\].*too singular at 0"),
        ("exp(-x)/(1 + y)", "half-line", {}, r"along x\[1\].*too slowly"),
        (lambda x: mpmath.exp(x[0] * x[1]), (0, 1), {"digits": 30, "vectorised": False}, "digits of float64"),
        ("cos(200*(x + y))", (0, 1), {}, "cancels"),
        ("0*x*y", (0, 1), {}, "zero at every point"),
        ("abs(x - y)", (0, 1), {"max_rank": 10}, "max_rank"),
        ("1/(1 + x + y)", (0, 1), {"max_calls": 200}, "max_calls"),
        ("1/(1 + x + y)", (0, 1), {"tol": 1e-20}, "more digits"),
    ],
)
def test_a_miss_says_why(formula, domain, settings, reason):
    with pytest.warns(ToleranceWarning, match=reason):
        assert not et.integrate(formula, domain, 2, **settings).converged


def test_a_checkpoint_serves_a_finer_tolerance(tmp_path):
    seen = []

    def function(point):
        seen.append(tuple(point))
        return math.exp(point[0] * point[1])

    settings = {"vectorised": False, "checkpoint": tmp_path / "calls"}
    et.integrate(function, (0, 1), 2, tol=1e-4, **settings)
    found = et.integrate(function, (0, 1), 2, tol=1e-12, **settings)
    assert len(seen) == len(set(seen)) == found.calls
    assert found.value == pytest.approx(float(mpmath.ei(1) - mpmath.euler), rel=1e-12)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ((lambda X: np.where(X, 1, np.nan), (-1, 1), 1), NonFiniteError, r"nan at \[0.0\]"),
        (("sine(x)", (0, 1), 1), FormulaError, "did you mean 'sin'"),
        (("x < y", (0, 1), 2), FormulaError, "condition"),
        (("x", (1, 0), 1), InputError, "reversed"),
        (("x[0]", (0, 1)), InputError, "dimension"),
        (("x", (1e15, 1e15 + 1), 1), InputError, "too far from zero"),
    ],
)
def test_bad_input_is_named(arguments, error, cause):
    with pytest.raises(error, match=cause):
        et.integrate(*arguments)


def test_the_command(capsys):
    assert run(["integrate", "-exp(-x*y - y)/sqrt(x)", "--domain", "0", "1", "half-line", "--json"]) == 0
    assert float(json.loads(capsys.readouterr().out)["value"]) == pytest.approx(-math.pi / 2, rel=1e-10)
    assert run(["integrate", "1/x", "--domain", "0", "1"]) == 1 and "not converged" in capsys.readouterr().out
    assert run(["integrate", "x", "--domain", "0", "1", "2"]) == 2


def test_a_sympy_expression_is_a_formula():
    x, y, x0, x1 = sympy.symbols("x y x0 x1")
    assert float(et.integrate(x * sympy.exp(y), (0, 1))) == pytest.approx((np.e - 1) / 2)
    assert et.approximate(x0 + x1**2, (0, 1), 2).function([0.5, 0.25]) == pytest.approx(0.5625)


def test_a_formula_in_letters_gives_its_own_dimension():
    assert float(et.integrate("log(x)*log(1 - x)", (0, 1))) == pytest.approx(2 - np.pi**2 / 6)
    assert float(et.integrate("exp(-x^2 - y^2)", "line")) == pytest.approx(np.pi)
    for unknown in ("sum(x)", "x[0]", "x/d", "2", lambda points: points[:, 0]):
        with pytest.raises(InputError, match="the dimension"):
            et.integrate(unknown, (0, 1))
