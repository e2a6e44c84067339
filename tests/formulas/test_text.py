from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational, exp, pi, sin, sqrt

from exacttensor.errors import FormulaError, NonFiniteError
from exacttensor.formulas.extremes import Max
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import from_text, to_text

EXPRESSIONS = [
    Rational(-7, 3),
    -sympy.oo,
    sqrt(2) / 3 - pi * sympy.E,
    sympy.Integer(7) ** 9000 / 3,
    X**2 - 3 * X / 2,
    sympy.Mul(-1, X + 1, sin(X)),
    sympy.Mul(Rational(2, 3), X + 1, 1 / (2 * X + 1)),
    exp(-(X**2) / 2) * abs(X) ** Rational(-3, 2),
    Rational(1, 2) ** X + Max(X, 1) + sympy.Heaviside(X),
    sympy.Piecewise((X, X < 1), (-2, (X > 2) & (pi >= X)), (0, True)),
    X * sympy.Piecewise((1, (X < 0) | (X > 1)), (0, True)) - 1,
]


@pytest.mark.parametrize("index", range(len(EXPRESSIONS)))
def test_text_gives_back_the_same_expression(index):
    assert from_text(to_text(EXPRESSIONS[index])) == EXPRESSIONS[index]


def test_text_is_never_run(tmp_path):
    with pytest.raises(FormulaError):
        from_text(f"open({str(tmp_path / 'made')!r}, 'w')")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "value", [0.1, "0.1", "1/10", Decimal("0.1"), Fraction(1, 10), np.float32(0.1), sympy.Float(0.1)]
)
def test_a_tenth_is_a_tenth_however_it_is_written(value):
    assert exact_number(value) == Rational(1, 10)


def test_other_numbers_keep_their_value():
    values = ["pi/2", np.int64(3), mpmath.mpf(-0.375), 0.5 * pi]
    assert list(map(exact_number, values)) == [pi / 2, 3, Rational(-3, 8), pi / 2]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "nan", sympy.nan, sympy.oo, mpmath.mpf("inf")])
def test_non_finite_numbers_are_refused(value):
    with pytest.raises(NonFiniteError):
        exact_number(value)


@pytest.mark.parametrize("value", [1j, True, None, [1], X, "x", sympy.I])
def test_what_is_no_real_number_is_refused(value):
    with pytest.raises(FormulaError):
        exact_number(value)
