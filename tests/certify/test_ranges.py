from math import inf

import mpmath
import numpy as np
import pytest
import sympy

from exacttensor.arithmetic.rigorous.intervals import at_infinity, extent, ranges
from exacttensor.bases.interval import Interval
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import from_text

LINE = Interval.of("line")


@pytest.mark.parametrize(
    "text",
    [
        "x^4 - 6*x^2 + x/3",
        "x^-3 - 1/(1 + x^2)",
        "sin(3*x)*cos(x^2) + tan(x)",
        "exp(-x^2)*x^2 - sech(x)^2 + tanh(x)",
        "sqrt(abs(x)) + log(1 + x^2) + 2^x",
        "atan(x) + erfc(x) + acos(x/9) + asinh(x) + csch(x)",
        "(x^2 if -1 < x < 0.3 else -x) + floor(x) + max(x, 1 - x) + Heaviside(x - 1)",
    ],
)
def test_ranges_contain_the_values(text):
    expression, rng = from_text(text), np.random.default_rng(0)
    starts = rng.uniform(-4, 4, 60)
    ends = starts + np.geomspace(1e-15, 4, 60)
    function = sympy.lambdify(X, expression, "mpmath")
    with mpmath.workdps(40):
        for start, end, low, high in zip(starts, ends, *ranges(expression, starts, ends), strict=True):
            assert all(
                low <= function(point) <= high for point in mpmath.linspace(float(start), float(end), 7)
            )
            assert end - start > 1e-9 or high - low < 1e-4 * (1 + abs(low))


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("1 - 2*exp(-x) + exp(-2*x)", [inf, 1]),
        ("x^2*exp(-x^2) - 3", [-3, -3]),
        ("x^2 + x*sin(x)", [inf, inf]),
        ("x^3 - x^2", [-inf, inf]),
        ("-1/sqrt(1 + x^2)", [0, 0]),
        ("x^2/(1 + x^2)", [1, 1]),
        ("x/sqrt(1 + x^2)", [-1, 1]),
        ("x^4 - 9*abs(x - 0.3) - log(1 + x^2)", [inf, inf]),
        ("(x^2 if x > 1 else 0) - x", [inf, inf]),
        ("-exp(x)/(1 + exp(x))^2", [0, 0]),
    ],
)
def test_limits_at_infinity(text, limits):
    for (low, high), limit in zip(at_infinity(from_text(text), LINE), limits, strict=True):
        assert low <= limit <= high
        assert low > 1e20 if limit == inf else high < -1e20 if limit == -inf else high - low < 1e-12


def test_a_square_has_the_infimum_zero_and_an_unknown_function_no_bound():
    assert extent(X**2, LINE) == (0, inf)
    assert extent(sympy.besselj(0, X), LINE) == (-inf, inf)


def test_the_result_shares_no_memory_with_the_cells():
    nodes = np.arange(4.0)
    assert not np.shares_memory(ranges(X, nodes[:-1], nodes[1:])[0], nodes)


def test_the_mean_value_form_does_not_cross_a_jump_that_the_slope_hides():
    low, high = ranges(from_text("atan(tan(x)) - x"), np.array([1.0]), np.array([2.0]))
    assert low[0] <= -np.pi and high[0] >= 0


def test_the_mean_value_form_does_not_cross_the_jump_of_a_bounded_function():
    low, high = ranges(sympy.acot(X) + X / 10, np.array([-0.1]), np.array([0.3]))
    assert low[0] <= -np.pi / 2 and high[0] >= np.pi / 2


def test_a_branch_need_not_be_real_where_it_is_not_taken():
    assert 0.9 < extent(from_text("max(log(-x), 1) if x < 0 else 1 + x"), LINE)[0] <= 1
