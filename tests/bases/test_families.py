import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from flint import arb

from exacttensor import errors
from exacttensor.arithmetic import FLOAT64, RATIONALS, Balls, floating
from exacttensor.bases import (
    CustomBasis,
    Hermite,
    Indicator,
    Interval,
    Laguerre,
    Legendre,
    Multiwavelet,
    PiecewiseC0,
    PiecewiseC1,
    make_basis,
)
from exacttensor.bases.catalogue import basis_from_record
from exacttensor.errors import NonFiniteError
from exacttensor.formulas.symbols import X
from tests.bases.examples import ALL, example

P, L = (lambda k: sympy.legendre(k, X)), (lambda k: sympy.laguerre(k, X) * sympy.exp(-X / 2))
FOURTH_FUNCTIONS = {
    "legendre": P(3),
    "dirichlet-legendre": P(5) - P(3),
    "neumann-legendre": P(3) - P(5) * 2 / 5,
    "chebyshev": sympy.chebyshevt(3, X),
    "fourier": sympy.cos(2 * sympy.pi * (X + 1)),
    "sine": sympy.sin(2 * sympy.pi * (X + 1)),
    "cosine": sympy.cos(3 * sympy.pi * (X + 1) / 2),
    "hermite": sympy.hermite(3, X) * sympy.exp(-(X**2) / 2) / sympy.sqrt(48 * sympy.sqrt(sympy.pi)),
    "laguerre": L(3),
    "dirichlet-laguerre": L(3) - L(4),
    "neumann-laguerre": L(3) - L(4) * 7 / 9,
}


@pytest.mark.parametrize("name", FOURTH_FUNCTIONS)
def test_symbolic_forms(name):
    assert sympy.expand(make_basis(name, 4).expressions(X)[3] - FOURTH_FUNCTIONS[name]) == 0


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("derivative", [0, 1])
def test_evaluation_in_every_arithmetic(name, derivative):
    basis, points = example(name, 8).orthonormal(), [-0.375, 0.25, 1.125]
    function = basis.expression(7, X).diff(X, derivative)
    expected = [function.subs(X, sympy.Rational(point)).evalf(60) for point in points]
    assert basis.evaluate(points, FLOAT64, derivative)[:, 7] == pytest.approx(
        np.array(expected, float), abs=1e-12
    )
    for arithmetic in (floating(40), floating(40, "mpmath"), Balls(40)):
        values = Balls(60).array(basis.evaluate(points, arithmetic, derivative)[:, 7])
        assert all(abs(v - e) < 1e-38 for v, e in zip(values, Balls(60).array(expected), strict=True))


def test_rational_evaluation():
    assert str(Legendre(3, (0, 1)).evaluate([Fraction(1, 3)], RATIONALS)[0, 2]) == "-1/3"
    with pytest.raises(errors.NotExactError):
        Hermite(3).evaluate([1], RATIONALS)


def test_high_degrees_are_stable():
    assert Legendre(45).evaluate([1.0])[0, 44] == 1
    with mpmath.workdps(30):
        hermite = (
            mpmath.hermite(999, 44)
            * mpmath.exp(-968)
            / mpmath.sqrt(2**999 * mpmath.factorial(999) * mpmath.sqrt(mpmath.pi))
        )
        laguerre = mpmath.laguerre(999, 0, 3000, maxprec=20000) * mpmath.exp(-1500)
    assert Hermite(1000).evaluate([44.0, 1e200])[:, -1] == pytest.approx([float(hermite), 0], rel=1e-11)
    assert Laguerre(1000).evaluate([3000.0])[0, -1] == pytest.approx(float(laguerre), rel=1e-11)


def test_many_points_keep_their_order():
    points = np.random.default_rng(0).uniform(-1, 1, 300_000)
    hats = PiecewiseC0(4, breakpoints=[-0.5, 0.25]).evaluate(points)
    assert abs(hats @ [-1, -0.5, 0.25, 1] - points).max() < 1e-15


def test_a_ball_on_a_jump_holds_both_sides():
    haar = Multiwavelet(2, degree=0).evaluate([arb(0, 1e-20)], Balls(20))[0, 1]
    assert haar.contains(1) and haar.contains(-1)


@pytest.mark.parametrize(
    ("basis", "form_domain", "operator_domain"),
    [
        (Legendre(5), "n", ""),
        (make_basis("dirichlet-legendre", 5), "dnp", "d"),
        (make_basis("neumann-legendre", 5), "n", "n"),
        (make_basis("fourier", 4), "np", "p"),
        (Laguerre(5), "n", ""),
        (make_basis("dirichlet-laguerre", 5, ("-oo", 2)), "dn", "d"),
        (make_basis("neumann-laguerre", 5), "n", "n"),
        (Hermite(5), "dn", "dn"),
        (Multiwavelet(6), "", ""),
        (PiecewiseC0(1, (0, 1), [0.5], "dirichlet"), "dnp", ""),
        (PiecewiseC0(7, (0, 1), [0.5], "periodic"), "np", ""),
        (PiecewiseC1(9, (0, "pi"), [1], "dirichlet"), "dnp", "d"),
        (PiecewiseC1(9, (0, "pi"), [1], "neumann"), "n", "n"),
        (PiecewiseC1(9, (0, "pi"), [1], "periodic"), "np", "p"),
        (PiecewiseC1(9, "line", [-1, "sqrt(2)"]), "dn", "dn"),
        (CustomBasis(["1 - abs(x)"]), "dnp", ""),
        (CustomBasis(["cos(pi*x/2)", "x*(1 - x^2)"]), "dnp", "d"),
        (CustomBasis(["sign(x)*(1 - x^2)"]), "", ""),
        (CustomBasis(["sqrt(x)*(1 - x)"], (0, 1)), "dnp", "d"),
        (CustomBasis(["(1 - x^2)*sqrt(x^2 + x^4)/x"]), "", ""),
        (Indicator(3), "", ""),
    ],
)
def test_domains_of_the_proofs(basis, form_domain, operator_domain):
    for boundary in ("dirichlet", "neumann", "periodic"):
        for form in (basis, basis.orthonormal()):
            assert form.in_form_domain(boundary) == (boundary[0] in form_domain)
            assert form.in_operator_domain(boundary) == (boundary[0] in operator_domain)


def test_a_hat_has_no_second_derivative():
    with pytest.raises(errors.InputError, match="no function"):
        PiecewiseC0(1, (0, 1), [0.5], "dirichlet").orthonormal().matrix(1, (2, 2))


def test_a_hidden_kink_is_not_called_smooth():
    for function in ("sqrt(x^2 + x^4)", "sqrt(exp(x) - 1 - x)"):
        assert CustomBasis([function]).smoothness == 0


def test_a_square_well_converges_on_infinite_cells():
    basis = PiecewiseC1(1, "line", [-1, 1], scale="1/4").with_degree(16).orthonormal()
    energy = np.linalg.eigvalsh((basis.stiffness() + basis.matrix("0 if abs(x) < 1 else 4")).rounded())[0]
    assert energy == pytest.approx(
        float(mpmath.findroot(lambda k: k * mpmath.tan(k) - mpmath.sqrt(4 - k * k), 1)) ** 2, abs=1e-11
    )


def test_wavelets_have_vanishing_moments():
    basis = Multiwavelet(12, (0, 3), degree=2)
    for j in range(3):
        moments = [basis.integrals(X**power).entry(9 + j) for power in range(4 + j)]
        assert not any(moments[:-1]) and moments[-1]


def test_indicator():
    basis = Indicator(3, levels=[2, 0.1, -1])
    assert basis.evaluate([0.1, 2, -1]).tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert basis.moment(2).to_sympy() == sympy.diag(4, sympy.Rational(1, 100), 1)
    assert basis.domain.length == 3
    with pytest.raises(errors.InputError, match="none of the levels"):
        basis.evaluate([1])


def test_custom_bases():
    y = sympy.Symbol("x")
    assert CustomBasis([y**k for k in range(4)], (0, 1)).gram().entry(2, 3) == sympy.Rational(1, 6)
    basis = CustomBasis(["exp(-x^2/2)", "x*exp(-x^2/2)", "x^2*exp(-x^2/2)"], "line").orthonormal()
    points = np.linspace(-2, 2, 5)
    assert basis.evaluate(points) == pytest.approx(Hermite(3).evaluate(points), abs=1e-14)
    assert floating(30).to_float(basis.evaluate(points, floating(30), 1)) == pytest.approx(
        Hermite(3).evaluate(points, derivative=1)
    )
    assert (basis.stiffness().rounded() == Hermite(3).stiffness().rounded()).all()
    target, matrix = basis.differentiation()
    assert target.evaluate(points) @ matrix.rounded() == pytest.approx(
        Hermite(3).evaluate(points, derivative=1)
    )
    for dependent in ([0], ["x", "2*x"], ["sin(x)^2", "cos(x)^2", "1"]):
        with pytest.raises(errors.SingularError):
            CustomBasis(dependent).orthonormal()


@pytest.mark.parametrize(
    "basis",
    [*(example(name, 5) for name in ALL), Indicator(1), CustomBasis(["abs(x)", "exp(x)"], (-1, "pi"))],
)
def test_records_and_pickles(basis):
    for form in (basis, basis.normalised(), basis.orthonormal()):
        assert basis_from_record(form.to_record()) == form == pickle.loads(pickle.dumps(form))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.InputError, lambda: Legendre(0)),
        (errors.InputError, lambda: Legendre(2.5)),
        (errors.LimitError, lambda: Legendre(10**9)),
        (errors.InputError, lambda: Legendre(3, (1, 0))),
        (errors.InputError, lambda: Legendre(3, "line")),
        (errors.InputError, lambda: Interval.of((0, float("nan")))),
        (errors.InputError, lambda: Interval.of("01")),
        (errors.InputError, lambda: Hermite(3, scale=0)),
        (errors.InputError, lambda: make_basis("hermite", 3, (0, 1))),
        (errors.InputError, lambda: make_basis("legendre", 3, scale=1)),
        (errors.InputError, lambda: PiecewiseC0(3, (0, 1), [2])),
        (errors.InputError, lambda: PiecewiseC0(3, (0, 1), 0.5)),
        (errors.InputError, lambda: Legendre(3).matrix([1, 2])),
        (errors.InputError, lambda: Legendre(3).expression(3)),
        (errors.LimitError, lambda: Legendre(3).matrix((1 + X) ** 10**9)),
        (errors.NonFiniteError, lambda: Legendre(3).evaluate([np.nan])),
        (errors.RangeError, lambda: Legendre(9).evaluate([1e300])),
        (errors.MismatchError, lambda: Legendre(3).evaluate(np.ones((2, 2)))),
        (errors.MismatchError, lambda: Legendre(3).embedding(make_basis("sine", 5))),
        (errors.NotExactError, lambda: Legendre(3, (0, "pi")).gram().rounded(RATIONALS)),
        (errors.FileFormatError, lambda: basis_from_record({"family": "legendre"})),
    ],
)
def test_bad_input_is_named(error, call):
    with pytest.raises(error):
        call()


def test_a_limit_that_sympy_cannot_take_is_refused():
    with pytest.raises(NonFiniteError, match="no finite limit at 1"):
        CustomBasis(["(1-x)^sin(1/(1-x))"]).end_values(1)
