import math

import pytest

from exacttensor import Problem
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.laguerre import DirichletLaguerre
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.continuum import continuum
from exacttensor.eigen.solve import solve

CHAIN = "sum(x[i]^2 for i in range(d)) - {} * sum(x[i]*x[i+1] for i in range(d-1))"


@pytest.mark.parametrize(
    ("dimension", "domain", "potential"),
    [
        (1, "line", "x[0]^2 - x[0]^4/10^6"),
        (1, "line", "x[0]"),
        (1, "half-line", "-x[0]"),
        (1, "line", "x[0]^2 - exp(x[0])"),
        (1, "line", "x[0]*sin(x[0])"),
        (1, "line", "-log(1 + x[0]^2)"),
        (1, "half-line", "x[0]^2 - 0.26/x[0]^2"),
        (1, (0, 1), "-1/x[0]^3"),
        (1, (0, "pi"), "-1/sin(x[0])^2"),
        (1, (0, 1), "-1/sin(x[0])^3"),
        (1, (1, 4), "-cot(x[0])^2"),
        (1, (0, 1), "-1/(exp(x[0]) - 1)^2"),
        (2, (0, 1), "-(1 + x[1])/x[0]^2"),
        (2, (0, 1), "-0.26*x[1]/sinh(x[0])^2"),
        (1, (0, 2), "-1/(x[0] - 1)^2"),
        (2, "line", "x[0]^2 + x[1]^2 + (x[0]*x[1]^2 - x[0]^3/3)/sqrt(80)"),
        (2, "line", "x[0]^2 + x[1]^2 + 2.001*x[0]*x[1]"),
        (2, "line", "(x[0] - x[1])^2 + x[0]"),
        (3, "line", "sqrt(2)*(x[0] - x[1])^2 + (x[1] - 2*x[2])^2/3 + pi*x[0]"),
        (2, "line", "x[0]^4 + x[1]^4 - 2.1*x[0]^2*x[1]^2"),
        (2, "line", "x[0]^4 + x[1]^2 - 3*x[0]^2*x[1]"),
        (2, "line", "x[0]^2 + x[1]^2 + x[0]*x[1]^2/10"),
        (3, "line", "x[0]^2 + x[1]^2 + x[2]^2 + x[0]*x[1]*x[2]/100"),
        (2, "half-line", "x[0]^2 + x[1]^2 - 3*x[0]*x[1]"),
        (2, ["line", (0, 6)], "x[0]^2 * (cos(x[1]) + 0.1)"),
        (2, [(-5, "oo"), "line"], "x[0]^2 + (x[0] + 4)*x[1]^2"),
        (2, [("-oo", 40), "line"], "x[0]^3 + x[1]^2"),
        (40, "line", CHAIN.format(1.01)),
        (2, ["line", (1, 2)], "x^2 + exp(-x)*(y - 1.5)"),
        (1, "line", "x^2*(0.8 + sin(2*x)*cos(x)^2*2)"),
        (1, "line", "10*exp(-x^2) - sqrt(abs(x))"),
        (1, "line", "x^2 if x < 5 else 30 - x"),
        (1, "line", "x^4 - cosh(x)"),
        (1, "line", "x*tanh(x) - x^2*atan(x)"),
    ],
)
def test_operators_that_are_unbounded_below_are_found(dimension, domain, potential):
    assert "x[" in unbounded_reason(Problem(dimension, domain, potential=potential))


@pytest.mark.parametrize(
    ("dimension", "domain", "potential"),
    [
        (1, "line", "x[0]^4/10^6 - x[0]^3"),
        (1, "line", "0"),
        (1, "half-line", "x[0]"),
        (1, "half-line", "-2/x[0]"),
        (1, "half-line", "x[0]^2 - 0.24/x[0]^2"),
        (1, "half-line", "x[0]^-12 - x[0]^-6"),
        (1, (0, "pi"), "-1/(4*sin(x[0])^2)"),
        (1, (0, "pi"), "1/sin(x[0])^3 - 9/sin(x[0])^2"),
        (1, (0, 1), "-1/sin(x[0])"),
        (2, (0, 1), "-x[1]/(4*x[0]^2)"),
        (2, (0, 1), "(1 - x[1])^8/x[0]^4"),
        (1, "line", "exp(x[0]) - x[0]"),
        (1, "line", "-x[0]^2/(1 + x[0]^2)"),
        (1, "line", "-x[0]^2 if abs(x[0]) < 10^7 else 0"),
        (2, (-9, 9), "x[0]*x[1]^2 - x[0]^3"),
        (2, "line", "(x[0] - x[1])^2"),
        (2, "line", "(x[0] - x[1])^2 + x[0]^2/10^20 + x[0]"),
        (1, "line", "x[0]^4/10^60 - x[0]^2*(2 + tanh(x[0]))"),
        (2, ["line", (1, 2)], "x[0]^4*exp(-1000*x[1]) - x[0]^2"),
        (2, ["line", (1, 2)], "x[0]^2*(1 - cos(x[1])^2 - sin(x[1])^2 + 1e-30)"),
        (2, "line", "x[0]^2*x[1]^2 - x[0]/2"),
        (2, "line", "(x[1] - x[0]^2)^2 + x[0]^2"),
        (2, "line", "x[0]^4 + x[1]^4 - 2*x[0]^2*x[1]^2 + x[0]^2"),
        (2, "half-line", "x[0]^2 + x[1]^2 + 3*x[0]*x[1]"),
        (2, "line", "x[0]^2 + cosh(x[1]) + x[0]*x[1]^3"),
        (2, "line", "exp(x[0] + x[1]) + x[0]^2 + x[1]^2"),
        (2, [(5, "oo"), "line"], "x[0]^2 + (x[0] - 4)*x[1]^2"),
        (2, [("-oo", -5), "line"], "x[0]^2 - (x[0] + 4)*x[1]^2"),
        (2, (1, "oo"), "x[0]^2*x[1]^2 - x[0]^2/2 - x[1]^2/4"),
        (2, [(-50, "oo"), "line"], "x[0]^3 + x[1]^2"),
        (40, "line", CHAIN.format(1)),
        (2, ["line", (49, 51)], "x^2 + exp(-x)*(y - 50)^8"),
        (2, [(0, 1), (999, 1001)], "(y - 1000)^8/x^4"),
        (1, "line", "x^2/10^30 - log(1 + x^2)"),
        (1, "line", "-log(1 + x^2/(1 + x^2/10^40))"),
        (1, "line", "-abs(x)*exp(-x^2/10^700)"),
        (1, "line", "x^2*(1 + sin(x)) + 1"),
    ],
)
def test_operators_that_are_bounded_below_are_not_accused(dimension, domain, potential):
    assert unbounded_reason(Problem(dimension, domain, potential=potential)) is None


HERMITE = Hermite(20).orthonormal()


@pytest.mark.parametrize(
    ("domain", "potential", "bases", "start"),
    [
        ("line", "25*(1 - exp(-x[0]))^2", [HERMITE], 25),
        ("half-line", "3 - 2/x[0]", [DirichletLaguerre(4)], 3),
        ("line", "0", [HERMITE], 0),
        ("line", "x[0]^2 - 2*sech(x[1])^2", [HERMITE] * 2, 1),
        ("half-line", "-2/x[0] - 4/x[1]", [DirichletLaguerre(16, scale="1/3")] * 2, -4),
        (["line", (0, "pi")], "-sech(x[0])^2 * x[1]", [HERMITE, DirichletLegendre(4, (0, "pi"))], 1),
        ("line", "x[0]^2 + x[1]^2 + 1.9*x[0]*x[1]", [HERMITE] * 2, math.inf),
        ("line", "x[0]^4 + x[1]^4 + x[0]^2*x[1]^2", [HERMITE] * 2, math.inf),
    ],
)
def test_the_start_of_the_continuum(domain, potential, bases, start):
    found = continuum(Problem(len(bases), domain, potential=potential), bases)
    assert start - 1e-6 <= found.start <= start <= found.latest <= start + 1e-6


def test_a_periodic_potential_has_only_a_bound_for_its_first_band():
    found = continuum(Problem(1, "line", potential="cos(x[0])"), [HERMITE])
    assert found.start <= -1 and found.admits(-0.3) is None


def test_a_value_is_put_in_the_continuum_only_by_proof_at_any_scale():
    # The first band starts at −0.378e-12, so −0.5e-12 could be an eigenvalue of a well dug into it.
    found = continuum(Problem(1, "line", kinetic=1e-12, potential="1e-12*cos(x[0])"), [HERMITE])
    assert found.admits(-0.5e-12) is None and found.admits(2e-12) is False


def test_a_singularity_that_is_not_understood_leaves_the_spectrum_undecided():
    problem = Problem(1, (0, "pi"), potential="-1/sin(x[0])^2")
    assert continuum(problem, [DirichletLegendre(4, (0, "pi"))]) is None


def test_a_fixed_basis_does_not_chase_a_pole():
    # The one function x(1 − x) has ∫u′² = ∫u²/x² = 1/3, so the quotient is 10 − 2·10.
    result = solve(Problem(1, (0, 1), potential="-2/x[0]^2"), size=1)
    assert result.metastable
    assert float(result.eigenvalues[0]) == pytest.approx(-10)


def test_factors_that_cancel_where_a_variable_is_held_do_not_refuse_a_problem():
    problem = Problem(2, ["line", (49, 51)], potential="x^2 + exp(-x)*(y - 50)^8")
    result = solve(problem, tol=1e-8, lower=False)
    assert float(result.eigenvalues[0]) == pytest.approx(3.4792925623855, rel=1e-8)
