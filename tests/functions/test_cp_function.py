from fractions import Fraction

import numpy as np
import pytest
import sympy

import exacttensor as et
from exacttensor.arithmetic import FLOAT64, RATIONALS, floating
from exacttensor.bases.families.fourier import Sine
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.errors import LimitError, MismatchError, RangeError
from exacttensor.formulas.symbols import X

x, y = sympy.symbols("x y")
POLYNOMIAL = [
    [(Legendre(2, (0, 1)), [1, 2]), (DirichletLegendre(2, (0, 2)), [3, 1])],
    [(Legendre(4, (0, 1)), [1, 0, -1, 5]), (Legendre(3, (0, 2)), [2, 1, 1])],
]


def symbolic(terms):
    return sum(
        sympy.prod(
            np.dot(basis.expressions(X), c).subs(X, s) for (basis, c), s in zip(term, (x, y), strict=True)
        )
        for term in terms
    )


def test_terms_with_their_own_bases_are_exact():
    function, u = et.CPFunction.from_terms(POLYNOMIAL, RATIONALS), symbolic(POLYNOMIAL)
    point, box = {x: Fraction(1, 3), y: Fraction(5, 7)}, [(x, 0, 1), (y, 0, 2)]
    assert function(list(point.values())) == u.subs(point)
    assert function.derivative(1, 2).derivative(0)([list(point.values())]) == [u.diff(y, 2, x).subs(point)]
    assert function.integral() == sympy.integrate(u.expand(), *box)
    assert function.inner(function.derivative(1)) == sympy.integrate((u * u.diff(y)).expand(), *box)
    assert function.to_tree()(list(point.values())) == u.subs(point)


def test_a_polynomial_and_a_sine_term_share_a_variable():
    terms = [[(DirichletLegendre(1, (0, 1)), [1])], [(Sine(2, (0, 1)), [1, 2])]]
    u = sum(np.dot(basis.expressions(X), c) for [(basis, c)] in terms)
    energy, norm = (sympy.Integral(f**2, (X, 0, 1)).evalf(20) for f in (u.diff(X), u))
    loss, _ = et.rayleigh_quotient(et.Problem(1, (0, 1)), et.CPFunction.from_terms(terms))
    assert loss == pytest.approx(float(energy / norm), rel=1e-14)


@pytest.mark.parametrize("arithmetic", [FLOAT64, RATIONALS, floating(40)], ids=str)
def test_files_are_bit_for_bit(arithmetic, tmp_path):
    function = et.CPFunction.from_terms(POLYNOMIAL, arithmetic) * Fraction(1, 3)
    function.save(tmp_path / "u.npz")
    loaded = et.load(tmp_path / "u.npz")
    assert loaded.bases == function.bases and (loaded.tensor.to_dense() == function.tensor.to_dense()).all()


def test_long_products_carry_their_exponent():
    ones = et.CPTensor([np.ones((10, 1))] * 400)
    assert ones.norm() == pytest.approx(1e200) and (ones + ones * 1e-30).norm() == pytest.approx(1e200)
    with pytest.raises(RangeError):
        ones.inner(ones)
    with pytest.raises(LimitError):
        ones.to_dense()
    function = et.CPFunction(et.CPTensor([[[10.0]]] * 400), Legendre(1, (0, 1)))
    assert function.scaled(np.zeros(400)).log() == pytest.approx(400 * np.log(10))


def test_mismatches_are_named():
    with pytest.raises(MismatchError, match="factor 1"):
        et.CPTensor([np.ones((2, 2)), np.ones((2, 3))])
    with pytest.raises(MismatchError, match="domain"):
        et.CPFunction.from_terms([[(Legendre(1, (0, 1)), [1])], [(Legendre(1, (0, 2)), [1])]])
