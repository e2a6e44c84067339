"""Products of three and four functions, and the multiplication of two bases."""

import itertools
import pickle

import numpy as np
import pytest
import sympy
from sympy.physics.wigner import wigner_3j

from exacttensor.bases import (
    Chebyshev,
    Cosine,
    CustomBasis,
    DirichletLaguerre,
    DirichletLegendre,
    Fourier,
    Hermite,
    Indicator,
    Jacobi,
    Laguerre,
    Legendre,
    Multiwavelet,
    PiecewiseC0,
    PiecewiseC1,
    Sine,
    known_families,
    make_basis,
)
from exacttensor.bases.catalogue import basis_from_record
from exacttensor.bases.joined import Joined
from exacttensor.bases.multiplication import multiplication
from exacttensor.errors import InputError, LimitError, MismatchError

UNIT = (0, 1)


def gauss_rule(domain):
    """A composite rule whose panels end at every breakpoint that these tests use."""
    start, end = float(max(domain.start, -12)), float(min(domain.end, 60))
    edges = np.linspace(start, end, 1 + round(12 * (end - start)))
    nodes, weights = np.polynomial.legendre.leggauss(16)
    half = (edges[1] - edges[0]) / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), np.tile(half * weights, len(edges) - 1)


def example(name):
    return make_basis(name, 4, **({"breakpoints": ["1/3"]} if "piecewise" in name else {}))


def test_legendre_products_are_squares_of_3j_symbols():
    products = Legendre(7).products(3)
    for indices in itertools.product(range(7), repeat=3):
        assert products[indices] == 2 * wigner_3j(*indices, 0, 0, 0) ** 2
    assert len(products.nonzero()) == sum(
        (i + j + k) % 2 == 0 and k <= i + j
        for i, j, k in itertools.combinations_with_replacement(range(7), 3)
    )


@pytest.mark.parametrize(
    "basis",
    [
        *(example(name) for name in known_families() if name != "indicator"),
        DirichletLegendre(4, (0, 2)).orthonormal(),
        PiecewiseC1(5, UNIT, ["1/4"]).orthonormal(),
        CustomBasis(["1", "exp(x)"], UNIT).orthonormal(),
    ],
    ids=repr,
)
def test_products_against_quadrature(basis):
    points, weights = gauss_rule(basis.domain)
    values = basis.evaluate(points)
    triple = np.einsum("n,ni,nj,nk->ijk", weights * points, values, values, values)
    assert basis.products(3, "x").rounded() == pytest.approx(triple, abs=1e-11)
    quadruple = np.einsum("n,ni,nj,nk,nl->ijkl", weights, *[values] * 4)
    assert basis.products(4).rounded() == pytest.approx(quadruple, abs=1e-11)


def test_products_are_exact_and_sparse():
    assert Hermite(3).products(4)[0, 0, 0, 0] == 1 / sympy.sqrt(2 * sympy.pi)
    assert Sine(3, (0, "L")).products(4)[0, 1, 0, 1] == sympy.Symbol("L") / 4
    chebyshev = Chebyshev(9)
    products = chebyshev.products(3, chebyshev.weight)
    assert {(i + j - k) for i, j, k in products.nonzero()} == {0} and products[5, 8, 3] == sympy.pi / 4
    assert products == pickle.loads(pickle.dumps(products)) != chebyshev.products(3)
    assert products.to_sympy()[8, 5, 3] == sympy.pi / 4 and "[0, 1, 1]  pi/2" in repr(products)
    assert Indicator(2).products(3).nonzero() == {(0, 0, 0): 1, (1, 1, 1): 1}


PAIRS = [
    (DirichletLegendre(4, UNIT).orthonormal(), Jacobi(6, "1/2", 2, UNIT)),
    (PiecewiseC0(5, UNIT, ["1/3"]), Multiwavelet(6, UNIT)),
    (PiecewiseC1(6, (0, "pi"), [1]).orthonormal(), Legendre(2, (0, "pi"))),
    (Hermite(3), Hermite(4)),
    (Hermite(3, "1/2", 1), Hermite(4, 2, "-1/2")),
    (Laguerre(3), DirichletLaguerre(3, scale="1/2").orthonormal()),
    (PiecewiseC0(5, "line", [0, 1]), PiecewiseC1(7, "line", [0, "1/2", 1], scale=2)),
    (Sine(3, UNIT), Cosine(4, UNIT)),
    (Sine(3, UNIT).orthonormal(), Sine(2, UNIT)),
    (Fourier(5, UNIT), Fourier(4, UNIT)),
    (Fourier(3, UNIT), Sine(2, UNIT)),
    (Sine(2, UNIT), Legendre(3, UNIT).orthonormal()),
    (Joined((Sine(2, UNIT), Legendre(2, UNIT))), CustomBasis(["exp(x)"], UNIT)),
]


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_multiplication_holds_pointwise(left, right):
    target, matrix = multiplication(left, right)
    points = np.array([0.1, 0.4, 0.7, 0.95])
    expected = (left.evaluate(points)[:, :, None] * right.evaluate(points)[:, None, :]).reshape(4, -1)
    assert target.evaluate(points) @ matrix.rounded() == pytest.approx(expected, abs=1e-12)
    assert (matrix.T @ target.integrals()).rounded().ravel() == pytest.approx(
        left.matrix(other=right).rounded().ravel(), abs=1e-13
    )
    assert basis_from_record(target.to_record()) == target


def test_products_without_a_family_have_exact_calculus():
    basis, _ = multiplication(Sine(2, UNIT), Legendre(2, UNIT))
    target, derivative = basis.differentiation()
    assert derivative.T @ target.gram() @ derivative == basis.stiffness()
    points, weights = gauss_rule(basis.domain)
    slopes = basis.evaluate(points, derivative=1)
    assert basis.stiffness().rounded() == pytest.approx(slopes.T * weights @ slopes)
    assert basis.in_operator_domain("dirichlet") and not basis.satisfies("neumann")


def test_faults_are_named():
    for error, call in (
        (InputError, lambda: Legendre(3).products(3)[0, 1]),
        (InputError, lambda: Legendre(3).products(3)[0, 1, 3]),
        (LimitError, lambda: Legendre(3).products(5)),
        (LimitError, lambda: Legendre(200).products(4)),
        (MismatchError, lambda: multiplication(Legendre(2), Legendre(2, UNIT))),
    ):
        with pytest.raises(error):
            call()
