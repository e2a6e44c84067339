"""The numbers that users get keep their digits, whatever mpmath's own precision is."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import Complex, Real, floating
from exacttensor.errors import InputError

ORACLE = mpmath.mp.clone()
ORACLE.dps = 90
THIRDS = floating(50).export(floating(50).array(["1/3", "2/3"]))
FUNCTIONS = (
    "sqrt exp log sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh expm1 log1p log10 cbrt"
)


def close(value, expected):
    return isinstance(value, Real | Complex) and abs(ORACLE.convert(value) / expected - 1) < 1e-50


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_ufuncs_keep_the_digits(name):
    expected = getattr(ORACLE, name.replace("arc", "a"))(ORACLE.mpf(1) / 3)
    assert close(getattr(np, name)(THIRDS)[0], expected) and close(getattr(np, name)(THIRDS[0]), expected)


@pytest.mark.parametrize("other", [2, 2.0, np.float32(2), np.int8(2), Fraction(2), mpmath.mpf(2), 2 + 0j])
def test_operators_keep_the_digits_from_either_side(other):
    x, exact = THIRDS[0], ORACLE.mpf(1) / 3
    assert close(x + other, exact + 2) and close(other - x, 2 - exact) and close(other * x, 2 * exact)
    assert close(x / other, exact / 2) and close(other / x, 6) and close(x**other, exact**2)
    assert x != other and 0 * x + 2 == other


def test_reductions_constants_and_complex_numbers():
    third = ORACLE.mpf(1) / 3
    assert close(THIRDS @ THIRDS, 5 * third**2) and close(THIRDS.std(), third / 2)
    assert close(np.linalg.norm(THIRDS), ORACLE.sqrt(5) * third)
    assert close(THIRDS[0] * mpmath.pi, ORACLE.pi / 3) and close(np.hypot(*THIRDS), ORACLE.sqrt(5) / 3)
    assert close(np.exp(1j * THIRDS)[0], ORACLE.expj(third)) and close(abs(THIRDS[0] * 1j), third)
    assert close(np.expm1(Real("1e-40", 60)), ORACLE.expm1("1e-40")) and close(-THIRDS[0] % 1, 2 * third)
    assert mpmath.isnan(np.sqrt(-THIRDS[0])) and THIRDS[0] != Fraction(1, 3) and 1 // THIRDS[1] == 1


def test_they_print_pickle_and_convert():
    x = THIRDS[0]
    assert str(x) == "0." + "3" * 50 and f"{x:.30f}" == "0." + "3" * 30 and isinstance(x, mpmath.mpf)
    assert close(pickle.loads(pickle.dumps(x)) / 7, ORACLE.mpf(1) / 21)
    assert close(pickle.loads(pickle.dumps(x * 1j)) / 7, ORACLE.mpc(0, 1) / 21)
    assert abs(sympy.sympify(x) - sympy.Rational(1, 3)) < 1e-50 and {Real(2, 30), 2} == {2}
    assert close(Complex(x * 1j, 55) * 3, 1j) and close(Real("1/7", 55) * 7, 1)
    with pytest.raises(InputError, match="real number"):
        Real("x", 30)
    with mpmath.workdps(60):
        assert mpmath.mpf(x) == x
