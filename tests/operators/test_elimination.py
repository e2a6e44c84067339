from fractions import Fraction

import numpy as np
import sympy
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

from exacttensor.operators.elimination import rank_factorisation


def factors(dense):
    """Return the left and right factor as object arrays of fractions."""
    rows = {
        i: {j: fmpq(*Fraction(v).as_integer_ratio()) for j, v in enumerate(row) if v}
        for i, row in enumerate(dense)
    }
    products = rank_factorisation({i: row for i, row in rows.items() if row})
    left, right = (
        np.zeros((len(dense), len(products)), object),
        np.zeros((len(products), len(dense[0])), object),
    )
    for k, (column, row) in enumerate(products):
        for target, vector in ((left[:, k], column), (right[k], row)):
            for index, value in vector.items():
                target[index] = Fraction(str(value))
    return left, right


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 7), st.integers(1, 6))
def test_the_factorisation_is_exact_and_has_the_rank(seed, rows, columns, inner):
    rng = np.random.default_rng(seed)
    left, right = (rng.choice([0, 0, 0, 1, -1, 2, 30], shape) for shape in ((rows, inner), (inner, columns)))
    dense = (left @ right).tolist()
    left, right = factors(dense)
    assert (left @ right).tolist() == dense
    assert len(right) == sympy.Matrix(dense).rank()


def test_an_arrow_matrix_needs_no_fill_in():
    dense = [[2, 3, 5, 7], [11, 0, 0, 0], [13, 0, 0, 0], [17, 0, 0, 0]]
    left, right = factors(dense)
    assert np.count_nonzero(left) + np.count_nonzero(right) == 7 + 2


def test_nearly_parallel_rows_do_not_become_the_basis():
    first, second = np.array([4, 4, 4], object), np.array([1, 2, 3], object)
    dense = np.array([first, first + Fraction(1, 10**12) * second, second])
    left, right = factors(dense.tolist())
    assert (left @ right == dense).all()
    assert (abs(left) @ abs(right)).max() < 20
