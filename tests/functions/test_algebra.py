"""Functions form a ring with derivations, across bases, trees and formats."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import exacttensor as et
from exacttensor import bases as b
from exacttensor import errors
from exacttensor.arithmetic import COMPLEX128, FLOAT64, RATIONALS, SYMBOLIC
from exacttensor.strategies import trees

UNIT = (0, 1)
POLYNOMIALS = [
    b.Legendre(2, UNIT),
    b.Chebyshev(3, UNIT),
    b.DirichletLegendre(2, UNIT),
    b.Jacobi(3, "3/2", "1/2", UNIT),
]
PIECEWISE = [b.PiecewiseLegendre(4, UNIT, ["1/2"]), b.PiecewiseLegendre(2, UNIT, ["1/3"])]
BOUNDED = [
    *POLYNOMIALS,
    *PIECEWISE,
    b.Fourier(3, UNIT),
    b.Sine(2, UNIT),
    b.Cosine(3, UNIT),
    b.Multiwavelet(4, UNIT),
]
BOUNDED += [b.DirichletLegendre(3, UNIT).orthonormal(), b.Legendre(3, UNIT).normalised()]
exactly = settings(max_examples=15, deadline=None, derandomize=True)


@st.composite
def functions(draw, count, families):
    """Exact functions of one dimension, each with its own bases, and its own tree or as a sum of products."""
    dimension, found = draw(st.integers(1, 3)), []
    for _ in range(count):
        chosen = [draw(st.sampled_from(families)) for _ in range(dimension)]
        rng = np.random.default_rng(draw(st.integers(0, 99)))
        function = et.CPFunction(
            et.CPTensor([rng.integers(-3, 4, (one.size, 2)) for one in chosen], RATIONALS), chosen
        )
        found.append(function.to_tree(draw(trees(dimension))) if draw(st.booleans()) else function)
    return found


def vanishes(function):
    return function.inner(function) == 0


@exactly
@given(functions(3, POLYNOMIALS + PIECEWISE))
def test_ring_laws(three):
    f, g, h = three
    point = [Fraction(2, 7)] * f.dimension
    assert (f * g - h + 3)(point if f.dimension > 1 else point[0]) == (
        f([point]) * g([point]) - h([point]) + 3
    )[0]
    assert vanishes(f * g - g * f)
    assert vanishes((f + g) * h - f * h - g * h)
    assert vanishes((f * g) * h - f * (g * h))
    assert vanishes((1 - f) * (1 + f) - (f**0 - f**2))


@exactly
@given(functions(2, POLYNOMIALS))
def test_the_product_rule_and_integration_by_parts(two):
    f, g = two
    assert vanishes((f * g).derivative(0) - f.derivative(0) * g - f * g.derivative(0))
    ends = (f * g).fix({0: 1}) - (f * g).fix({0: 0})
    assert f.derivative(0).inner(g) + f.inner(g.derivative(0)) == (
        ends.integral() if f.dimension > 1 else ends
    )
    assert vanishes(f.laplacian() - sum(f.derivative(j, 2) for j in range(f.dimension)))


def random_function(bases, seed, outputs=1):
    return et.TreeFunction(
        et.TreeTensor.random([one.size for one in bases], 2, seed=seed, outputs=outputs), bases
    )


PAIRS = [(one, BOUNDED[(3 * k + 1) % len(BOUNDED)]) for k, one in enumerate(BOUNDED)]
PAIRS += [
    (b.Hermite(3), b.Hermite(4).orthonormal()),
    (b.Hermite(3), b.Hermite(2, 2, 1)),
    (b.Laguerre(3), b.Laguerre(2, scale=2)),
]


@pytest.mark.parametrize(("left", "right"), PAIRS, ids=lambda one: one.raw.name)
def test_any_two_families_add_and_multiply(left, right):
    f, g = random_function([left, right], 0, outputs=2), random_function([right, left], 1)
    points = np.random.default_rng(0).random((5, 2))
    first, second = f(points), g(points)[:, None]
    assert (f * g - g + f)(points) == pytest.approx(first * second - second + first)
    assert (f + g + f).truncate()(points) == pytest.approx(2 * first + second)
    assert ((f + g) - g - f).norm() < 1e-13 * (f.norm() + g.norm())
    if left.domain.bounded:
        assert (2 - f)(points) == pytest.approx(2 - first)


def test_the_laplacian_of_a_solved_state():
    state = et.solve(et.Problem(3, (0, 1), potential="0"), progress=False).states[0]
    assert (state.laplacian() + 3 * np.pi**2 * state).norm() < 1e-4
    assert (state**2).integral() == pytest.approx(1)


def test_complex_functions_have_parts_and_a_modulus():
    f, g = (random_function(POLYNOMIALS[:3], seed) for seed in (0, 1))
    wave, points = f + g.astype(COMPLEX128) * 1j, np.random.default_rng(0).random((5, 3))
    assert wave.real.arithmetic is FLOAT64
    assert wave.real(points) == pytest.approx(f(points))
    assert wave.imag.gradient(points) == pytest.approx(wave.gradient(points).imag)
    assert (wave.conjugate() * wave).real.integral() == pytest.approx(f.norm() ** 2 + g.norm() ** 2)
    assert wave.inner(f) == pytest.approx(f.inner(f) - 1j * g.inner(f))
    assert complex(
        wave.to_sympy().subs(dict(zip(sympy.symbols("x:3"), points[0], strict=True)))
    ) == pytest.approx(wave(points[0]))
    assert wave.plot(0).get_ylabel() == "$|f|$"


def test_functions_of_discrete_variables():
    f = random_function([b.Indicator(3), b.Legendre(3)], 0)
    assert (f**2 - 1 + f.laplacian())([2, 0.5]) == pytest.approx(
        f([2, 0.5]) ** 2 - 1 + f.derivative(1, 2)([2, 0.5])
    )


def test_symbolic_functions():
    a, x0, x1 = sympy.symbols("a x0 x1")
    f = et.CPFunction(et.CPTensor([[[a], [1]], [[0], [1]]], SYMBOLIC), b.Legendre(2))
    assert sympy.expand((f**2 + a).to_sympy() - ((a + x0) * x1) ** 2 - a) == 0
    assert sympy.expand(f.norm() ** 2 - (f * f).integral()) == 0


def test_a_cp_function_with_outputs_does_what_a_tree_function_does():
    f = et.CPFunction(et.CPTensor.random([3] * 3, 2, outputs=2), b.Legendre(3))
    tree, point = f.to_tree("balanced"), [0.1, 0.2, 0.3]
    assert f.fix({1: 0.2})([0.1, 0.3]) == pytest.approx(tree(point))
    assert f.marginal(0)(0.5) == pytest.approx(tree.marginal(0)(0.5))
    assert (f + f).truncate(1e-9).norm() == pytest.approx(2 * tree.norm())
    for name in ("mean", "variance", "integral"):
        assert getattr(f, name)() == pytest.approx(getattr(tree, name)())


def test_what_has_no_meaning_is_refused():
    f = random_function([b.Hermite(2)] * 2, 0)
    with pytest.raises(errors.InputError, match="constant"):
        f + 1
    with pytest.raises(errors.InputError, match="power"):
        f**-1
    with pytest.raises(errors.MismatchError, match="domains"):
        f * random_function([b.Legendre(2)] * 2, 0)
    with pytest.raises(errors.MismatchError, match="arithmetics"):
        f * f.astype(digits=30)
