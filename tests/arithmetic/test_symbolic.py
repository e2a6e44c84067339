"""The symbolic arithmetic against sympy's own matrices."""

import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import FLOAT64, SYMBOLIC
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
