"""The symbolic arithmetic against sympy's own matrices."""

import numpy as np
import pytest
import sympy

import exacttensor as et
from exacttensor.arithmetic import FLOAT64, SYMBOLIC
from exacttensor.bases import Legendre
from exacttensor.errors import FileFormatError, InputError, SingularError

a, b = sympy.Symbol("a", positive=True), sympy.Symbol("b")
MATRIX = SYMBOLIC.array([[a, b, 0.5], [b, sympy.pi, "1/3"], [0.5, "1/3", a * b]])


def vanishes(values):
    return all(sympy.cancel(value) == 0 for value in np.ravel(values))


def test_products_solutions_and_factors():
    square = SYMBOLIC.matmul(MATRIX, MATRIX)
    assert vanishes(square - np.array(sympy.Matrix(MATRIX) ** 2))
    assert vanishes(SYMBOLIC.solve(MATRIX, square) - MATRIX)
    lower, pivots = SYMBOLIC.ldl(MATRIX)
    assert vanishes(lower * pivots @ lower.T - MATRIX)
    with pytest.raises(SingularError):
        SYMBOLIC.solve(SYMBOLIC.array([[a + 1, a**2 - 1], [1, a - 1]]), SYMBOLIC.ones(2))


@pytest.mark.parametrize("bases", [None, [Legendre(3).orthonormal()] * 2])
def test_a_polynomial_with_parameters_becomes_a_function(bases):
    x, y = sympy.symbols("x y")
    polynomial = a * x * y + (b + sympy.pi) * x**2 + 1
    f = et.TreeFunction.from_sympy(polynomial, [x, y], bases, arithmetic=SYMBOLIC)
    assert vanishes(f.inner(f) - sympy.integrate(polynomial**2, (x, -1, 1), (y, -1, 1)))
    assert vanishes(f.to_sympy([x, y]) - polynomial)


def test_what_needs_a_number_names_the_symbol():
    assert SYMBOLIC.sign([a, -a, 0]).tolist() == [1, -1, 0]
    for call in (SYMBOLIC.sign, SYMBOLIC.to_float, FLOAT64.array):
        with pytest.raises(InputError, match="depends on b"):
            call([2 * b])


def test_files_hold_expressions_as_data():
    values = MATRIX * sympy.exp(-b / 2) + sympy.sqrt(a) * 0.25
    packed = SYMBOLIC.pack(values)
    assert (SYMBOLIC.unpack(packed) == values).all()
    with pytest.raises(FileFormatError):
        SYMBOLIC.unpack(np.frombuffer(packed.tobytes().replace(b"exp", b"var"), np.uint8))
    with pytest.raises(InputError, match="besselj"):
        SYMBOLIC.pack(SYMBOLIC.array([sympy.besselj(0, a)]))
