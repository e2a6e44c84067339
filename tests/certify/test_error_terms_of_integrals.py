"""Each error term of the interval arithmetic and of the quadrature, on an input whose truth it alone holds."""

from fractions import Fraction
from itertools import pairwise

import mpmath
import numpy as np
import pytest
import sympy
from flint import arb

from exacttensor.arithmetic import Balls, precision
from exacttensor.arithmetic.rigorous.intervals import growth, hull, range_beside, ranges
from exacttensor.bases import CustomBasis, DirichletLegendre, Laguerre, Legendre
from exacttensor.bases.integrals.dispatch import cell_integrals
from exacttensor.bases.integrals.quadrature import Quadrature
from exacttensor.formulas.text import from_text


@pytest.fixture(autouse=True)
def no_shared_tables(monkeypatch):
    monkeypatch.setattr("exacttensor.bases.integrals.quadrature._LATEST", {})


def range_of(text, start, end):
    low, high = ranges(from_text(text), np.array([start]), np.array([end]))
    return low[0], high[0]


@pytest.mark.parametrize(("name", "phase"), [("sin", 0.25), ("cos", 0)])
@pytest.mark.parametrize("far", [2.0**40, 1.8 * 2.0**53, 2.0**54])
def test_a_far_crest_is_found_although_the_turns_are_counted_in_floats(name, phase, far):
    nodes = far + 4.0 * np.arange(200)
    ranged = zip(pairwise(nodes), *ranges(from_text(f"{name}(x)"), nodes[:-1], nodes[1:]), strict=True)
    with mpmath.workdps(40):
        for cell, low, high in ranged:
            first, last = (mpmath.mpf(float(end)) / (2 * mpmath.pi) - phase for end in cell)
            assert high == 1 or mpmath.floor(first) == mpmath.floor(last)
            assert low == -1 or mpmath.floor(first + 0.5) == mpmath.floor(last + 0.5)


def test_taylors_theorem_is_not_used_across_a_jump_that_the_slope_hides():
    assert range_of("atan(tan(20*x))/x", 0.0, 0.2)[0] < -15


@pytest.mark.parametrize(
    ("text", "exact"), [("x + 1", lambda x: x + 1), ("3*x", lambda x: 3 * x), ("1/x", lambda x: 1 / x)]
)
def test_each_operation_rounds_outward(text, exact):
    points = np.random.default_rng(0).uniform(0.01, 0.1, 50)
    for point, low, high in zip(points, *ranges(from_text(text), points, points), strict=True):
        assert Fraction(low) <= exact(Fraction(point)) <= Fraction(high)


def test_a_ball_rounds_outward_to_floats():
    for n in range(3, 50, 2):
        low, high = hull(sympy.Rational(1, n))
        assert Fraction(low) < Fraction(1, n) < Fraction(high)


def test_a_polynomial_has_its_turning_points_in_its_range():
    low, high = range_of("x^3 - 3*x", -1.5, 1.5)
    assert -2.001 < low <= -2 and 2 <= high < 2.001


def test_the_mean_value_form_holds_the_change_over_the_cell():
    low, high = range_of("exp(x) - sin(x)", 1.0, 2.0)
    assert low <= np.e - np.sin(1) and high >= np.e**2 - np.sin(2)


@pytest.mark.parametrize("text", ["3*sin(x)/x", "(exp(x) - 1 - x)/x^2", "x*log(abs(x))", "exp(-1/x^2)/x^2"])
@pytest.mark.parametrize(("start", "end"), [(-0.1, 0.2), (0.0, 1e-3), (-2.0, 3.0)])
def test_ranges_through_a_removable_singularity(text, start, end):
    low, high = range_of(text, start, end)
    with mpmath.workdps(40):
        function = sympy.lambdify(*from_text(text).free_symbols, from_text(text), "mpmath")
        assert all(low <= function(x) <= high for x in mpmath.linspace(start + 1e-9, end, 30))
    assert high - low < (2e4 if end > 1 else 1.5)


def test_another_symbol_is_not_taken_for_the_variable():
    assert range_beside(from_text("x") / sympy.Symbol("a"), sympy.S.Zero, 1, 0.1) == (-np.inf, np.inf)


def test_the_strength_of_a_pole_is_enclosed_sharply():
    low, high = range_beside(from_text("-sec(x)^2/4"), sympy.pi / 2, -1, 1e-3, 2)
    assert -0.250001 < low <= -0.25 * (1e-3 / np.sin(1e-3)) ** 2 and -0.25 <= high < -0.249999


def test_the_bound_on_a_logarithm_over_a_power_holds_at_its_worst():
    """log s / s^(1/3) is largest at s = e³."""
    start = float(np.exp(np.e**3))
    assert range_of("log(log(x))/log(x)^(1/3)", start, np.inf)[1] >= 3 / np.e
    size, rate = growth(from_text("x^5"), sympy.oo, 1, np.array([start]))
    assert np.log(size[0]) + rate[0] * start >= 5 * np.log(start)


def encloses_only_just(basis, weight, exact):
    """Say whether a ball holds the truth while its midpoint is visibly off."""
    (cell,) = basis.cells
    with precision(200):
        ball = cell_integrals(cell, cell.unity(), from_text(weight)).enclosure()[0, 0]
        truth = Balls(70).scalar(sympy.Rational(str(sympy.N(exact, 70))))
        return ball.contains(truth) and abs(ball.mid() - truth) > 1e-40


@pytest.fixture
def coarse_tails(monkeypatch):
    panels = Quadrature._panels
    monkeypatch.setattr(Quadrature, "_size", lambda self: 180)
    monkeypatch.setattr(
        Quadrature, "_panels", lambda self, part, _, bits: panels(self, part, arb((1, -180)), bits)
    )


def test_the_tail_at_infinity_is_part_of_the_error(coarse_tails):
    assert encloses_only_just(Laguerre(1), "exp(-x)", "2/3")


def test_the_sliver_beside_a_singular_end_is_part_of_the_error(coarse_tails):
    assert encloses_only_just(Legendre(1, (0, 1)), "x^(-0.37)*exp(-x)", "lowergamma(63/100, 1)")


def test_the_nodes_that_are_moved_together_are_part_of_the_error(monkeypatch):
    gathered = Quadrature._gathered
    monkeypatch.setattr(Quadrature, "_gathered", lambda self, part, rule, _: gathered(self, part, rule, 0))
    exact = "6*(lowergamma(163/100, 1) - lowergamma(63/100, 1))"
    assert encloses_only_just(DirichletLegendre(1, (0, 1)), "x^(-1.37)*exp(-x)", exact)


def test_a_panel_that_is_left_out_is_part_of_the_error(monkeypatch):
    monkeypatch.setattr(Quadrature, "_size", lambda self: 210)
    monkeypatch.setattr(Quadrature, "_nodes", lambda *_: (8, arb(99)))
    assert encloses_only_just(Legendre(1, (0, 1)), "exp(x)", "E - 1")


def test_a_tail_that_is_not_real_has_no_bound():
    with pytest.raises(ValueError, match=r"at infinity|not real|negative number"):
        CustomBasis([1], "half-line").integrals(from_text("exp(-x)*sqrt(2 + cos(x) - x/10^6)")).rounded()
