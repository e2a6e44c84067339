"""The CP Rayleigh quotient against sympy, dense tensors and itself in other arithmetics."""

from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import exacttensor as et
from exacttensor.arithmetic import FLOAT64, RATIONALS, floating
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.eigen.cp_descent import minimise_cp
from exacttensor.eigen.cp_quotient import Copies, CPQuotient, cp_operator
from exacttensor.eigen.descent import scaled_coordinates
from exacttensor.formulas.symbols import X
from exacttensor.operators.cp.overlaps import COMPILED_WORK

OSCILLATOR = "sum(x[i]^2 for i in range(d))"
COUPLED = f"{OSCILLATOR} + sum(x[i]*x[j]/(i+j) for i in range(d) for j in range(i)) + x[0]^3*x[d-1] - 2"


@st.composite
def states(draw, domain=(-1, 2), dimensions=(1, 3)):
    sizes = draw(st.lists(st.integers(1, 3), min_size=dimensions[0], max_size=dimensions[1]))
    rank = draw(st.integers(1, 3))
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    tensor = et.CPTensor([generator.integers(-9, 10, (size, rank)) * 2 + 1 for size in sizes], RATIONALS)
    return et.CPFunction(tensor, [DirichletLegendre(size, domain) for size in sizes])


@settings(max_examples=8)
@given(states())
def test_quotient_and_gradient_equal_symbolic_integration_and_differentiation(state):
    d, t = state.dimension, sympy.Symbol("t")
    x = sympy.symbols(f"x:{d}")
    factors = [sympy.Matrix(RATIONALS.export(factor)) for factor in state.tensor.factors]
    direction = [np.arange(factor.size).reshape(factor.shape) % 3 - 1 for factor in state.tensor.factors]
    rows = [
        sympy.Matrix([basis.expressions(X)]).subs(X, symbol) * (factor + t * sympy.Matrix(step))
        for basis, symbol, factor, step in zip(state.bases, x, factors, direction, strict=True)
    ]
    u = sum(sympy.prod(sympy.Poly(row[i], t, *x) for row in rows) for i in range(state.rank))
    u = sympy.Poly.from_dict({k: v for k, v in u.terms() if k[0] < 2}, t, *x)  # first order in t is enough
    potential = sum(s**2 for s in x) + x[0] ** 3 * x[-1] - 2
    potential += sum(x[i] * x[j] / (i + j) for i in range(d) for j in range(i))

    def integral(polynomial):
        for symbol in x:
            antiderivative = polynomial.integrate(symbol)
            polynomial = antiderivative.eval(symbol, 2) - antiderivative.eval(symbol, -1)
        return polynomial.as_expr()

    quotient = integral(sum(u.diff(s) ** 2 for s in x) + u**2 * potential) / integral(u**2)
    loss, gradients = et.rayleigh_quotient(et.Problem(d, (-1, 2), potential=COUPLED), state)
    assert loss == quotient.subs(t, 0)
    assert sum((g * step).sum() for g, step in zip(gradients, direction, strict=True)) == quotient.diff(
        t
    ).subs(t, 0)


@given(states(domain=(0, 1), dimensions=(1, 5)))
def test_no_coefficients_beat_the_variational_bound(state):
    loss, _ = et.rayleigh_quotient(et.Problem(state.dimension, (0, 1)), state)
    assert sympy.Rational(loss) > state.dimension * sympy.pi**2


@pytest.mark.parametrize("arithmetic", [FLOAT64, floating(50), floating(50, "mpmath")], ids=str)
@settings(max_examples=5)
@given(state=states(dimensions=(2, 6)))
def test_each_arithmetic_agrees_with_the_rationals(arithmetic, state):
    problem = et.Problem(state.dimension, (-1, 2), potential=COUPLED)
    exact, found = (et.rayleigh_quotient(problem, one) for one in (state, state.astype(arithmetic)))
    for expected, value in zip([exact[0], *exact[1]], [found[0], *found[1]], strict=True):
        error = np.max(np.abs(RATIONALS.export(RATIONALS.array(value)) - expected))
        assert error < Fraction(1, 10 ** ((arithmetic.digits or 16) - 5))


def evaluated(problem, bases, tensor, arithmetic=FLOAT64, **options):
    quotient = CPQuotient(cp_operator(problem, bases, arithmetic), tensor.rank, **options)
    loss, gradients = quotient(quotient.parameters(tensor))
    return float(loss), np.concatenate(quotient.tensor(gradients).astype(FLOAT64).factors)


@pytest.mark.parametrize(("rank", "kinetic"), [(1, "1 + i"), (2, 1), (3, 1), (7, "1 + i"), (10, 1), (13, 1)])
def test_compiled_kernels_agree_with_numpy(rank, kinetic):
    bases = [DirichletLegendre(size, (-1, 2)) for size in [9] * 13 + [4] * 5 + [2]]
    problem = et.Problem(len(bases), (-1, 2), kinetic=kinetic, potential=f"{OSCILLATOR} + x[0]*x[5]/3")
    generator = np.random.default_rng(rank)
    tensor = et.CPTensor([1 + generator.standard_normal((basis.size, rank)) / 3 for basis in bases])
    plain, compiled = (evaluated(problem, bases, tensor, steps=steps) for steps in (1, COMPILED_WORK))
    assert compiled[0] == pytest.approx(plain[0], rel=1e-14)
    np.testing.assert_allclose(compiled[1], plain[1], atol=1e-13 * np.abs(plain[1]).max())


def test_a_wide_banded_basis_agrees_with_dense_matrices():
    basis, problem = DirichletLegendre(150, (-1, 2)), et.Problem(1, (-1, 2), potential="x[0]^3")
    vector = np.random.default_rng(0).standard_normal(150)
    energy, gram = problem.one_dimensional(0).matrix(basis).rounded(), basis.gram().rounded()
    loss, _ = evaluated(problem, [basis], et.CPTensor([vector[:, None]]))
    assert loss == pytest.approx(vector @ energy @ vector / (vector @ gram @ vector), rel=1e-12)


@pytest.mark.parametrize("steps", [1, COMPILED_WORK], ids=["numpy", "compiled"])
@pytest.mark.parametrize(("scale", "orthogonal"), [(1e-3, 1), (1e100, 2), (1e-3, 10_000)])
def test_long_products_and_orthogonal_factors_stay_finite(steps, scale, orthogonal, d=10_000):
    # The Rayleigh quotients of the first two functions on [0, 1] are 10 and 42, and they are orthogonal.
    equal, apart = np.array([[1.0, 1], [0, 0]]) * scale, np.diag([1, 1.4**0.5]) * scale
    tensor = et.CPTensor([apart] * orthogonal + [equal] * (d - orthogonal))
    problem = et.Problem(d, (0, 1))
    loss, gradient = evaluated(problem, [DirichletLegendre(2, (0, 1))] * d, tensor, steps=steps)
    gram = DirichletLegendre(2, (0, 1)).gram().rounded()
    share = 1 / (1 + (gram[0, 0] / (1.4 * gram[1, 1])) ** orthogonal) if orthogonal < 3 else 0
    assert loss == pytest.approx(10 * d + 32 * orthogonal * share, rel=1e-12)
    assert np.isfinite(gradient).all()


def test_an_orthogonal_factor_still_has_its_gradient():
    problem, bases = et.Problem(3, (0, 1)), [DirichletLegendre(2, (0, 1))] * 3
    tensor = et.CPTensor([np.eye(2), [[3, 1], [1, 2]], [[1, 1], [0, 2]]])
    exact = evaluated(problem, bases, tensor, RATIONALS)[1]
    for steps in (1, COMPILED_WORK):
        np.testing.assert_allclose(evaluated(problem, bases, tensor, steps=steps)[1], exact, atol=1e-13)


def test_one_copy_with_multiplicities_gives_the_full_gradient_exactly():
    problem = et.Problem(7, (-1, 2), potential=f"{OSCILLATOR} + x[3] + 5")
    first, second = np.array([[1, 2, 1, 1], [3, 1, 3, 3]]), np.array([[2, 1, 2, 2], [1, -1, 1, 1]])
    tensor = et.CPTensor([first, second, first, first, second, first, first], RATIONALS)
    state = et.CPFunction(tensor, DirichletLegendre(2, (-1, 2)))
    copies = Copies.of(problem, state)
    assert copies == Copies((0, 1, 0, 3, 1, 0, 0), (0, 1, 0, 0))
    quotient = CPQuotient(cp_operator(problem, state.bases, RATIONALS), 4, copies)
    loss, gradients = quotient(quotient.parameters(tensor))
    expected_loss, expected = et.rayleigh_quotient(problem, state)
    assert RATIONALS.export(loss) == expected_loss
    assert (RATIONALS.export(np.array(quotient.tensor(gradients).factors)) == np.array(expected)).all()
    assert Copies.of(et.Problem(7, (-1, 2), potential="x[0]*x[1]"), state).variables == tuple(range(7))


@given(states(dimensions=(1, 4)))
def test_contraction_equals_that_of_the_dense_tensor(state):
    factors = [RATIONALS.export(factor) for factor in state.tensor.factors]
    dense = sum(reduce(np.multiply.outer, [factor[:, i] for factor in factors]) for i in range(state.rank))
    assert (state.tensor.to_dense() == dense).all()
    gram = reduce(np.kron, [RATIONALS.export(basis.gram().rounded(RATIONALS)) for basis in state.bases])
    assert state.inner(state) == dense.ravel() @ gram @ dense.ravel()
    assert (state.tensor * 3 - state.tensor).inner(state.tensor) == 2 * (dense**2).sum()


@pytest.mark.parametrize("arithmetic", [FLOAT64, floating(30)], ids=str)
def test_a_frame_keeps_the_band_outside_the_functions_that_hold_the_ground_state(monkeypatch, arithmetic):
    monkeypatch.setattr(scaled_coordinates, "LEADING", 6)
    basis, local = Hermite(40), et.Problem(1, "line", potential="x[0]^2 - 4*x[0]").one_dimensional(0)
    frame, energy = scaled_coordinates.ScaledCoordinates.of(local, basis), local.matrix(basis)
    found = arithmetic.to_float(frame.transformed(energy.rounded(arithmetic)[None], arithmetic))[0]
    change = frame.matrix(FLOAT64)
    np.testing.assert_allclose(found, change.T @ energy.rounded() @ change, atol=1e-13)
    assert len(frame.modes) == 24 and found[0, 0] == pytest.approx(1 - 2**2, abs=1e-9)
    assert not np.triu(found[24:, 24:], 2).any()


def test_a_descent_reaches_functions_past_the_leading_ones(monkeypatch):
    monkeypatch.setattr(scaled_coordinates, "LEADING", 3)
    problem = et.Problem(2, "line", potential="x[0]^2 + x[1]^2 + x[0]*x[1]")
    loss = minimise_cp(problem, [Hermite(60)] * 2, 6, 150, "lbfgs").loss
    assert loss == pytest.approx(1.5**0.5 + 0.5**0.5, abs=1e-7)
