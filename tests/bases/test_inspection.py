import itertools

import pytest
import sympy

from exacttensor.bases import DirichletLegendre, Hermite, Legendre, make_basis
from exacttensor.cli.app import run
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X
from tests.bases.examples import example

SMOOTH = ["legendre", "dirichlet-legendre", "neumann-legendre", "chebyshev", "fourier", "sine", "cosine"]
SMOOTH += ["hermite", "laguerre", "dirichlet-laguerre", "neumann-laguerre"]
CASES = [(name, X**2 + X, (0, 0)) for name in SMOOTH] + [(name, 1, (1, 1)) for name in SMOOTH]
CASES += [(name, X, (1, 2)) for name in SMOOTH if name != "chebyshev"]


def assert_bands_match(basis, weight, orders):
    view = basis.inspect(weight, orders)
    bands, matrix = view.bands(), view.matrix
    for i, j in itertools.product((0, 1, 2, 6), range(basis.size)):
        assert sympy.expand(bands.at(i, j) - matrix.entry(i, j)) == 0, (i, j)


@pytest.mark.parametrize(("name", "weight", "orders"), CASES)
def test_closed_forms_give_every_entry(name, weight, orders):
    assert_bands_match(example(name, 7), weight, orders)


@pytest.mark.parametrize(
    "basis",
    [Legendre(7).orthonormal(), DirichletLegendre(7).normalised(), make_basis("cosine", 7).orthonormal()],
)
def test_closed_forms_of_normalised_bases(basis):
    assert_bands_match(basis, X, (0, 0))


def test_closed_forms_hold_beyond_the_size():
    assert DirichletLegendre(2, (0, 1)).inspect(1, (1, 1)).bands().at(10**6, 10**6) == 8 * 10**6 + 12


@pytest.mark.parametrize("basis", [DirichletLegendre(3).orthonormal(), make_basis("multiwavelet", 6)])
def test_missing_closed_forms_are_named(basis):
    with pytest.raises(InputError, match="closed form"):
        basis.inspect().bands()


def test_an_entry_shows_its_integrand():
    entry = DirichletLegendre(4, (0, 1)).inspect(X**2, (1, 0)).entry(1, 2)
    assert sympy.integrate(entry.integrand, (sympy.Symbol("x"), 0, 1)) == entry.value != 0
    assert str(entry.value) in str(entry) and r"\int" in entry._repr_latex_()


def test_summaries_are_short_and_balls_are_labelled():
    view = Hermite(30).inspect("sech(x)")
    assert "balls" in repr(view) and len(repr(view).splitlines()) == 10
    assert r"\pm" in view._repr_latex_() and r"\vdots" in Hermite(30)._repr_latex_()
    assert r"\frac{2}{3}" in Legendre(3).gram()._repr_latex_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gram --basis hermite --size 2 --scale (10^4400+7)/(3*10^4399+1) --latex", "at most 500 digits"),
        ("functions --basis legendre --form orthonormal --size 2 --domain 0 10^4400+7", "at most 500 digits"),
        ("functions --basis piecewise-c1 --breakpoints 0 --form orthonormal --size 2000", "symbolic terms"),
        ("moment --basis piecewise-c1 --breakpoints 0.3,0.5 --form orthonormal --size 300", "long numbers"),
        ("moment --basis piecewise-c0 --breakpoints 0 --form orthonormal --size 1025 --digits 9", "1,024"),
        ("moment --basis fourier --size 300 --power 30", "size²·degree"),
        ("moment --basis legendre --size 200 --digits 10000", "characters"),
    ],
)
def test_a_text_that_would_take_minutes_is_refused(arguments, message, capsys):
    assert run(["integrals", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
