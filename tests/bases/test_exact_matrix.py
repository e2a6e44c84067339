import pickle

import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import FLOAT64, Balls, floating
from exacttensor.bases import DirichletLegendre, Hermite, Legendre, PiecewiseC1, Sine
from exacttensor.errors import InputError, MismatchError, RangeError


@pytest.mark.parametrize(
    "basis",
    [
        DirichletLegendre(12, (0, 3)),
        DirichletLegendre(12, (1, "pi/2")).orthonormal(),
        Sine(12, (0, 1)).orthonormal(),
        Hermite(12, "1/3", 2),
        PiecewiseC1(12, (0, 2), ["1/3"], "dirichlet").orthonormal(),
    ],
)
@pytest.mark.parametrize("arithmetic", [FLOAT64, floating(30, "mpmath")])
def test_entries_are_rounded_once(basis, arithmetic):
    matrix = basis.stiffness() + sympy.sqrt(2) * basis.moment(3)
    rows = [0, 5, 11]
    for case in (matrix, basis.stiffness()):
        expected = arithmetic.array([[case.entry(i, j) for j in range(12)] for i in rows])
        assert (case.rounded(arithmetic)[rows] == expected).all()


def test_cancellation_between_terms_costs_no_digits():
    gram = Legendre(2).gram()
    close = sympy.Rational(str(sympy.pi.evalf(100)))
    assert (gram * sympy.pi - gram * close).rounded()[0, 0] == FLOAT64.scalar(2 * (sympy.pi - close))


def test_irrational_breakpoints_are_orthonormalised_in_balls():
    basis = PiecewiseC1(40, (0, "pi"), [1, 2], "periodic")
    identity = basis.orthonormal().change @ basis.gram() @ basis.orthonormal().change.T
    assert (identity.rounded() == np.eye(40)).all()
    assert max(ball.rad() for ball in identity.rounded(Balls(60)).flat) < 1e-60


def test_results_are_the_callers_own():
    Legendre(3).gram().rounded()[0, 0] = 7
    assert Legendre(3).gram().rounded()[0, 0] == 2


def test_faults_are_named():
    with pytest.raises(MismatchError):
        Legendre(2).gram() + Legendre(3).gram()
    with pytest.raises(RangeError):
        Legendre(2, (0, 10**100)).moment(8).rounded()


MATRICES = [
    lambda: DirichletLegendre(4, (0, "pi")).stiffness(),
    lambda: Hermite(3).matrix("exp(-x^2)"),
    lambda: Hermite(3).matrix("sech(x)") * 2 + Hermite(3).gram(),
    lambda: PiecewiseC1(9, (0, "pi"), [1]).orthonormal().moment(1) * 3,
    lambda: PiecewiseC1(9, (0, 2), [1]).orthonormal().stiffness().T,
]


@pytest.mark.parametrize("build", MATRICES)
def test_matrices_compare_by_value_and_pickle(build):
    matrix = build()
    assert matrix == matrix.T == pickle.loads(pickle.dumps(matrix)) and hash(matrix) == hash(matrix.T)
    assert matrix - matrix.T == 0 and matrix != "text" and matrix != matrix[:2, :2]
    assert matrix != matrix * (1 + sympy.Rational(1, 10**40))


def test_changes_of_basis_pickle():
    basis = PiecewiseC1(7, (0, "pi"), [1]).orthonormal()
    for matrix in (basis.differentiation()[1], basis.end_values()[0], basis.raw.embedding(basis)):
        assert (pickle.loads(pickle.dumps(matrix)).rounded() == matrix.rounded()).all()


def test_matrices_take_indices():
    gram = DirichletLegendre(4, (0, 1)).gram()
    assert gram[0, 2] == gram[np.int64(-2), 0] == sympy.Rational(-1, 5)
    assert gram[1:, ::2] == gram.to_sympy()[1:, ::2] and Legendre(2).integrals()[0] == 2
    for place in ((0, 4), (0.5, 0), 1, (0, 0, 0)):
        with pytest.raises(InputError):
            gram[place]


@pytest.mark.parametrize("strength", ["3/7", "1", "1 + 1/10^25", "pi"])
def test_a_sum_of_shared_matrices_rounds_as_its_closed_form(strength):
    basis = Hermite(6).orthonormal()
    matrix = basis.stiffness() + basis.matrix(f"({strength})*x^2")
    exact = np.array(matrix.to_sympy().tolist())
    for arithmetic in (FLOAT64, floating(30)):
        found, expected = matrix.rounded(arithmetic), arithmetic.array(exact)
        assert (np.abs(found - expected) <= 2.0**-60 * arithmetic.epsilon * np.abs(expected).max()).all()
        assert ((found == 0) == (expected == 0)).all()
    assert all(
        a.overlaps(b)
        for a, b in zip(matrix.rounded(Balls(30)).flat, Balls(90).array(exact).flat, strict=True)
    )
