import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import FLOAT64, floating
from exacttensor.bases.assembly import assemble, monomial_condition
from exacttensor.bases.catalogue import make_basis
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X

PAPER = make_basis("dirichlet-legendre", 22, (-5, 5))


def error(basis, arithmetic, method, *integrand):
    exact = assemble(basis, floating(60, "mpmath"), "exact", *integrand)
    return float(np.abs(exact - assemble(basis, arithmetic, method, *integrand)).max() / np.abs(exact).max())


@pytest.mark.parametrize("method", ["gauss", "monomial"])
@pytest.mark.parametrize(
    "basis",
    [
        make_basis("dirichlet-legendre", 4, (1, "pi")),
        make_basis("neumann-legendre", 4, (0, 1)).orthonormal(),
        make_basis("hermite", 5, "line", scale="1/2", centre=1),
        make_basis("laguerre", 4, "half-line"),
    ],
    ids=str,
)
def test_with_enough_digits_every_assembly_gives_the_integrals(basis, method):
    for integrand in [(1 + X**3 / 7, (0, 0)), (1, (1, 1)), (X, (0, 1))]:
        assert error(basis, floating(40, "mpmath"), method, *integrand) < 1e-33


def test_gauss_takes_other_weights_and_bases():
    assert error(make_basis("fourier", 5, (0, "pi")), FLOAT64, "gauss", sympy.cos(2 * X)) < 1e-14
    assert error(PAPER.resized(5), FLOAT64, "gauss", sympy.exp(X / 3)) < 1e-14
    assert 1e-9 < error(PAPER.resized(5), FLOAT64, "gauss", "x^2 if x < 1 else 1") < 1e-2


@pytest.mark.parametrize("digits", [5, 10, None, 25])
def test_monomials_lose_the_digits_of_their_condition_number_and_gauss_hardly_any(digits):
    basis, arithmetic = PAPER.resized(12), floating(digits, "mpmath")
    unit = float(arithmetic.epsilon) / 2
    assert 0 < error(basis, arithmetic, "exact", X**2) <= unit
    assert error(basis, arithmetic, "gauss", X**2) < 30 * unit
    assert 1e-4 < error(basis, arithmetic, "monomial", X**2) / unit / float(monomial_condition(basis)) < 1


def test_fifteen_digits_round_monomial_assembly_just_as_float64_does():
    plain = assemble(PAPER, floating(15, "mpmath"), "monomial", X**2)
    assert np.array_equal(plain.astype(float), assemble(PAPER, FLOAT64, "monomial", X**2))


def test_the_condition_number_of_a_legendre_polynomial():
    # P₂ = (3t² − 1)/2, with ‖t²‖² = 2/5, ‖1‖² = 2 and ‖P₂‖² = 2/5.
    expected = (1.5 * 0.4**0.5 + 0.5 * 2**0.5) ** 2 / 0.4
    assert float(monomial_condition(make_basis("legendre", 3, (2, 7)))) == pytest.approx(expected)


def test_what_has_no_monomials_is_refused():
    fourier = make_basis("fourier", 3, (0, 1))
    assert monomial_condition(fourier) is None
    for arguments in [
        (fourier, FLOAT64, "monomial"),
        (PAPER, FLOAT64, "monomial", sympy.cos(X)),
        (PAPER, FLOAT64, "simpson"),
    ]:
        with pytest.raises(InputError):
            assemble(*arguments)
