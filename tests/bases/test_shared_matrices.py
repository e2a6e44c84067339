"""Weights that differ only in their coefficients, and bases only in their place, share their exact work."""

import pickle

import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import Balls
from exacttensor.bases import DirichletLaguerre, DirichletLegendre, Fourier, Hermite, PiecewiseC1
from exacttensor.bases.arguments import x_expression
from exacttensor.bases.derivation import derived

CASES = {
    "interval": lambda n: (DirichletLegendre(5, (f"-1/{n}", n)).orthonormal(), "x^2 - pi*x", (0, 1)),
    "line": lambda n: (Hermite(5, f"2/{n}", 1000 * n), f"(x - {1000 * n})^2 + 1", (1, 1)),
    "mirrored": lambda n: (DirichletLaguerre(4, ("-inf", n), f"1/{n}").orthonormal(), "x", (1, 0)),
    "waves": lambda n: (Fourier(5, (n, 3 * n)).orthonormal(), "1", (1, 1)),
    "balls": lambda n: (DirichletLegendre(5, (0, 2)), f"x/{n} + {n}*exp(-x^2)", (0, 0)),
    "cells": lambda n: (PiecewiseC1(7, (0, 2), ["1/3"]).orthonormal(), f"x/{n} + {n}*x^2", (0, 0)),
    "cancelling": lambda n: (Hermite(4), f"{n}*x^2 - {n}/2", (0, 0)),
    "tiny": lambda n: (Hermite(3), f"{n}*10^-305*x^2 + 10^-320", (0, 0)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_combination_is_the_matrix_that_the_family_derives(case):
    for n in range(2, 9):
        basis, weight, orders = CASES[case](n)
        matrix = basis.matrix(weight, orders)
    own = derived(basis, x_expression(weight), orders, basis)
    assert matrix.shares and matrix == own == pickle.loads(pickle.dumps(matrix))
    assert (matrix.rounded() == own.rounded()).all() and (matrix.T.rounded() == own.rounded().T).all()
    assert (matrix.rounded(digits=40) == own.rounded(digits=40)).all()
    assert all(
        a.overlaps(b)
        for a, b in zip(matrix.rounded(Balls(20)).flat, own.rounded(Balls(60)).flat, strict=True)
    )
    assert (matrix * sympy.Symbol("a")).subs(a=2) == own * 2


def test_integrals_that_diverge_apart_are_taken_together():
    basis = Hermite(2)
    for n in range(2, 8):
        found = basis.matrix(f"{n}/x^2 - {n}*cos(x)/x^2").rounded()
    assert np.allclose(found, 7 * basis.matrix("(1 - cos(x))/x^2").rounded(), rtol=1e-15)
