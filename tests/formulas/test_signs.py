"""Decisions about constants are proved. sympy alone gets each of these wrong."""

import pytest
import sympy

from exacttensor.bases.interval import Interval
from exacttensor.errors import FormulaError, InputError
from exacttensor.formulas.numbers import exact_number
from exacttensor.operators.problem.problem import Problem

TINY = "log(1 + 1e-10)"  # 1e-10 − 5e-21 + …
POSITIVE = f"({TINY} - 1e-20)"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (f"1 if {TINY} > 0 else 5", 1),
        (f"1 if {TINY} <= 1e-20 else 5", 5),
        ("1 if log(6) == log(2) + log(3) else 5", 1),
        (f"sign({POSITIVE})", 1),
        (f"Heaviside({POSITIVE})", 1),
        (f"abs({POSITIVE}) - {POSITIVE}", 0),
        (f"min({TINY}, 1e-20)", sympy.Rational(1, 10**20)),
        (f"max({TINY}, 1e-20) - {TINY}", 0),
    ],
)
def test_a_constant_near_zero_has_its_true_sign(text, value):
    assert exact_number(text) == value


@pytest.mark.parametrize("text", ["sqrt({0}^2)", "max({0}*x[0]^2, 0)", "max({0} + x[0], x[0])"])
def test_nothing_is_simplified_by_a_wrong_sign(text):
    with pytest.raises(FormulaError, match="too near zero"):
        Problem(1, (0, 1), potential=text.format(POSITIVE))


def test_the_ends_of_an_interval_are_ordered_by_proof():
    assert Interval(0, POSITIVE).bounded
    with pytest.raises(InputError, match="reversed"):
        Interval(POSITIVE, 0)
