import mpmath
import pytest
import sympy

from exacttensor.arithmetic import RATIONALS, floating
from exacttensor.bases import Chebyshev, ChebyshevU, Gegenbauer, GeneralisedLaguerre, Jacobi, Legendre
from exacttensor.errors import InputError

x, R = sympy.Symbol("x"), sympy.Rational


@pytest.mark.parametrize(
    ("basis", "function"),
    [
        (Jacobi(5, "3/2", "1/2"), sympy.jacobi(4, R(3, 2), R(1, 2), x)),
        (Jacobi(5, "-1/3", "1/3", (0, 2)), sympy.jacobi_poly(4, R(-1, 3), R(1, 3), x).subs(x, x - 1)),
        (Gegenbauer(5, "-1/4"), sympy.gegenbauer(4, R(-1, 4), x)),
        (Chebyshev(5), sympy.chebyshevt(4, x)),
        (ChebyshevU(5), sympy.chebyshevu(4, x)),
        (GeneralisedLaguerre(5, "5/2"), sympy.assoc_laguerre(4, R(5, 2), x) * sympy.exp(-x / 2)),
    ],
)
def test_functions_and_values(basis, function):
    assert sympy.expand(basis.expression(4) - function) == 0
    for order in range(3):
        expected = function.diff(x, order).subs(x, R(3, 8)).evalf(40)
        assert basis.evaluate([0.375], derivative=order)[0, 4] == pytest.approx(float(expected), rel=1e-13)
        assert abs(sympy.Float(basis.evaluate([0.375], floating(35), order)[0, 4], 40) - expected) < 1e-32


@pytest.mark.parametrize(
    ("a", "b"), [(0, 0), (2, 1), ("3/2", "1/2"), ("-1/2", "1/2"), ("1/2", 3), ("1/3", "-3/4")]
)
def test_jacobi_norms(a, b):
    basis, a, b, gamma = Jacobi(9, a, b, (1, 4)), R(a), R(b), sympy.gamma
    norms = [
        R(3, 2) * 2 ** (a + b + 1) / (2 * n + a + b + 1) * gamma(n + a + 1) * gamma(n + b + 1)
        / (gamma(n + a + b + 1) * sympy.factorial(n))
        for n in range(9)
    ]  # fmt: skip
    gram = basis.matrix(basis.weight)
    assert gram == sympy.diag(*norms) and gram.bandwidth == 0
    assert basis.matrix(basis.weight * x**2).bandwidth == 2


def test_half_integers_give_rational_multiples_of_pi():
    assert Chebyshev(4).matrix("1/sqrt(1 - x^2)").to_sympy() == sympy.pi / 2 * sympy.diag(2, 1, 1, 1)
    assert ChebyshevU(3, (0, 1)).matrix("sqrt(x*(1 - x))").to_sympy() == sympy.pi / 8 * sympy.eye(3)
    laguerre = GeneralisedLaguerre(3, "1/2", ("-oo", 1), 2)
    expected = [2 * sympy.gamma(n + R(3, 2)) / sympy.factorial(n) for n in range(3)]
    assert laguerre.matrix(laguerre.weight).to_sympy() == sympy.diag(*expected)


def test_powers_of_the_distance_to_an_end():
    assert str(Legendre(3, (0, 1)).matrix("sqrt(x)").rounded(RATIONALS)[0, 0]) == "2/3"
    assert Legendre(1, (0, 1)).integrals("x^0.37")[0] == R(100, 137)


def test_values_stay_accurate_far_below_their_maximum():
    expected = mpmath.jacobi(99, 40, 30, 0.125)
    assert Jacobi(100, 40, 30).evaluate([0.125])[0, -1] == pytest.approx(float(expected), rel=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Jacobi(3, -1),
        lambda: Jacobi(3, "pi"),
        lambda: Gegenbauer(3, 0),
        lambda: Jacobi(3, 1, 1, "line"),
    ],
)
def test_bad_arguments_are_named(call):
    with pytest.raises(InputError):
        call()
