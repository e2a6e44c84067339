from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import mathieu_a

from exacttensor import CPFunction, CPTensor, Problem
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.hermite import Hermite
from exacttensor.certify import prove
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.witness import Best
from exacttensor.certify.prove import certify
from exacttensor.certify.search import coupled
from exacttensor.certify.search.young import comparisons
from exacttensor.formulas.symbols import X
from tests.certify.states import galerkin_states, normal_mode_levels, potential_at


@st.composite
def quadratics(draw):
    """Draw (problem, kinetics, matrix, vector) with a positive definite matrix, from weak coupling to strong."""
    size = draw(st.integers(1, 3))
    tenths = st.integers(-10, 10).map(lambda n: Fraction(n, 10))
    strength = draw(st.sampled_from([0, Fraction(1, 10), 1]))
    factor = np.array([[draw(tenths) * strength for _ in range(size)] for _ in range(size)])
    matrix = factor @ factor.T + np.diag([1 + draw(tenths) / 2 for _ in range(size)])
    kinetics, vector = [1 + draw(tenths) / 2 for _ in range(size)], [draw(tenths) for _ in range(size)]
    terms = [f"({matrix[i, j]})*x[{i}]*x[{j}]" for i in range(size) for j in range(size)]
    terms += [f"({value})*x[{i}]" for i, value in enumerate(vector)]
    return Problem(size, "line", kinetic=kinetics, potential=" + ".join(terms)), kinetics, matrix, vector


@settings(max_examples=60)
@given(
    quadratics(),
    st.integers(1, 4),
    st.sampled_from([0, 1e-6, 1e-2, 0.1, 10]),
    st.integers(4, 6),
    st.booleans(),
)
def test_no_bound_excludes_the_normal_mode_value(drawn, count, noise, size, separable_only):
    problem, *data = drawn
    states = galerkin_states(problem, [Hermite(size).orthonormal()] * problem.dimension, count, noise)
    with pytest.MonkeyPatch.context() as patch:
        if separable_only:  # otherwise the normal modes themselves would prove most of the bounds
            patch.setattr(coupled, "normal_modes", lambda *_: Best())
        certificate = certify(problem, states)
    with mpmath.workdps(40):
        numbers = (np.vectorize(mpmath.mpmathify, otypes=[object])(part).tolist() for part in data)
        for k, level in enumerate(normal_mode_levels(*numbers, count)):
            low, slack = certificate.lower_bounds[k], mpmath.mpf(10) ** -35
            assert level - slack <= certificate.upper_bounds[k]
            assert low <= level + slack if low is not None else certificate.reasons[k]
            assert low is not None or certificate.residuals[k] >= 0


def test_a_separable_operator_alone_proves_a_weak_chain(monkeypatch):
    monkeypatch.setattr(coupled, "normal_modes", lambda *_: Best())
    problem = Problem.from_file("examples/weak-chain-8.toml", dimension=3)
    certificate = certify(problem, galerkin_states(problem, [Hermite(7).orthonormal()] * 3, 1))
    level = 1 + np.sqrt(1 + 0.1 / np.sqrt(2)) + np.sqrt(1 - 0.1 / np.sqrt(2))
    assert certificate.lower_bounds[0] <= level <= certificate.upper_bounds[0]
    assert certificate.widths[0] < 1e-12


def test_a_cp_state_gets_the_same_temple_bound_as_its_tree():
    problem, bases = Problem.from_file("examples/quartic-2d.toml"), [Hermite(10, "0.6").orthonormal()] * 2
    tree = galerkin_states(problem, bases, 1)
    cp = CPFunction(CPTensor([tree.tensor.to_dense(), np.eye(10)]), bases)
    assert certify(problem, cp).lower_bounds == pytest.approx(certify(problem, tree).lower_bounds, rel=1e-13)
    assert 2.95 < certify(problem, cp).lower_bounds[0] < 2.95205009196


def test_coupled_rotors_are_enclosed_around_the_mathieu_value():
    # In x − y the ground state solves −2u″ + 2q·cos(t)·u = λu, so λ = a₀(4q)/2; here q = 1/16.
    problem = Problem(2, (0, "2*pi"), "periodic", potential="cos(x[0] - x[1])/8")
    certificate = certify(problem, galerkin_states(problem, [Fourier(9, (0, "2*pi")).orthonormal()] * 2, 1))

    level = mathieu_a(0, 1 / 8) / 2
    assert certificate.lower_bounds[0] - 1e-15 <= level <= certificate.upper_bounds[0] + 1e-15
    assert certificate.widths[0] < 1e-9


@pytest.mark.parametrize(
    "potential",
    [
        "x[0]^4 + x[1]^4 + x[2]^4 - 3*x[0]*x[1]^2*x[2] + x[0]*x[1]*x[2] - x[0]^2*x[1]^2",
        "(x[0]-1)^2 + (x[1]+2)^2 + x[2]^2 - x[0]*x[1]/2 + x[1]^2*x[2]^2",
        "x[0]^2 + x[1]^2 + x[2]^2 - 2*cos(x[0])*sin(x[1])*tanh(x[2]) + x[0]*cos(x[1])",
        "x[0]^2/2 + x[1]^2 + x[1]^4/20 + x[0]*x[1]^2/4 + x[2]^6/900 + x[2]*x[1]*cos(x[0])",
        "x[0]^2 + x[1]^2*(1 + x[0]/5 + x[0]^2/3) + x[2]^2 + (x[0] - 2*x[2])^4 + (x[0] - 2*x[2])^3",
    ],
)
def test_every_comparison_lies_below_the_potential(potential):
    problem = Problem(3, "line", potential=potential)
    points = np.random.default_rng(0).standard_normal((3, 2000)) * np.geomspace(0.05, 5, 2000)

    def at(expression, variable):
        return sympy.lambdify(X, expression)(points[variable])

    values = potential_at(problem, points)
    found = [below for _, below in comparisons(Hamiltonian.of(problem), [Hermite(4).orthonormal()] * 3)]
    assert found
    for below in found:
        total = float(below.constant) + sum(
            at(line.operator.potential, j) for j, line in enumerate(below.parts)
        )
        assert (total <= values + 1e-9 * (1 + abs(values))).all()


def test_a_costly_residual_is_left_out_unless_asked_for(monkeypatch):
    monkeypatch.setattr(prove, "RESIDUAL_WORK", 10)
    problem = Problem(2, "line", potential="x[0]^2 + x[1]^2 + x[0]*x[1]^2/10")
    state = galerkin_states(problem, [Hermite(4).orthonormal()] * 2, 1)
    assert "residuals=True" in certify(problem, state).reasons[0]
    assert certify(problem, state, residuals=True).residuals[0] > 0
