"""The complex arithmetics against products in plain mpmath."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import COMPLEX128, FLOAT64, RATIONALS, floating, from_spec
from exacttensor.errors import InputError, SingularError

ORACLE = mpmath.mp.clone()
ORACLE.dps = 80
ARITHMETICS = [COMPLEX128, floating(40).complex, floating(40).working.complex]
each = pytest.mark.parametrize("arithmetic", ARITHMETICS, ids=repr)


def drawn(*shape):
    parts = np.random.default_rng(sum(shape)).integers(-9, 10, (2, *shape))
    return (parts[0] + 1j * parts[1]).astype(object) * ORACLE.mpf(1) / 7


def plain(arithmetic, *arrays):
    return [np.vectorize(ORACLE.convert, "O")(arithmetic.export(array)) for array in arrays]


def close(arithmetic, values, expected):
    return np.abs(values - expected).max() < (1e-39 if arithmetic.digits else 1e-13)


def matrices():
    decaying = drawn(6, 6) * [ORACLE.mpf(10) ** (-9 * k) for k in range(6)] @ drawn(6, 7) / 9
    return [
        drawn(7, 4),
        drawn(3, 6),
        drawn(1, 1),
        decaying,
        np.full((4, 3), 1j),
        np.zeros((2, 2)),
        1j * np.eye(3),
    ]


@each
@pytest.mark.parametrize("matrix", matrices(), ids=lambda matrix: str(matrix.shape))
def test_factorisations_at_any_rank(arithmetic, matrix):
    identity, given = np.eye(min(matrix.shape)), arithmetic.array(matrix)
    orthonormal, triangle = plain(arithmetic, *arithmetic.qr(given))
    assert close(arithmetic, orthonormal @ triangle, matrix) and not np.tril(triangle, -1).any()
    left, values, right = plain(arithmetic, *arithmetic.svd(given))
    assert close(arithmetic, left * values @ right, matrix) and (np.diff([*values, 0]) <= 0).all()
    for factor in (orthonormal, left, right.T):
        assert close(arithmetic, factor.conj().T @ factor, identity)
    gram = matrix.conj().T @ matrix
    (alone,) = plain(arithmetic, arithmetic.triangle(given))
    assert close(arithmetic, alone.conj().T @ alone, gram)
    values, vectors = plain(arithmetic, *arithmetic.eigh(arithmetic.matmul(arithmetic.adjoint(given), given)))
    assert close(arithmetic, vectors * values @ vectors.conj().T, gram) and (np.diff(values) >= 0).all()
    assert close(arithmetic, vectors.conj().T @ vectors, np.eye(len(gram)))


@each
def test_solve_ldl_split_and_files(arithmetic):
    matrix, solution = drawn(5, 5), drawn(5)
    given = arithmetic.array(matrix)
    assert close(
        arithmetic, *plain(arithmetic, arithmetic.solve(given, arithmetic.array(matrix @ solution))), solution
    )
    with pytest.raises(SingularError):
        arithmetic.solve(arithmetic.array([[1j, 1], [1, -1j]]), arithmetic.ones(2))
    lower, pivots = plain(arithmetic, *arithmetic.ldl(arithmetic.array(matrix @ matrix.conj().T)))
    assert close(arithmetic, lower * pivots @ lower.conj().T, matrix @ matrix.conj().T)
    mantissas, exponents = arithmetic.split(given, axis=1)
    largest = np.abs(arithmetic.to_float(mantissas)).max(axis=1)
    assert ((largest >= 0.5) & (largest < 1)).all()
    assert (arithmetic.ldexp(mantissas, exponents[:, None]) == given).all()
    assert (arithmetic.unpack(arithmetic.pack(given)) == given).all()
    assert (pickle.loads(pickle.dumps(given)) == given).all()
    assert from_spec(arithmetic.spec()) == arithmetic == pickle.loads(pickle.dumps(arithmetic))


@each
def test_real_and_complex_go_to_and_fro(arithmetic):
    assert arithmetic.real.complex == arithmetic == arithmetic.complex != arithmetic.real
    turn = arithmetic.exp(arithmetic.array([sympy.I * sympy.pi / 3]))
    assert close(arithmetic, *plain(arithmetic.real, arithmetic.real_part(turn)), 0.5)
    assert arithmetic.sign(arithmetic.array([0, -1j, 2 - 1j])).tolist() == [0, -1, 1]
    with pytest.raises(InputError, match="complex"):
        arithmetic.real.array(turn)


def test_exact_arithmetic_has_no_complex_numbers():
    assert FLOAT64.complex is COMPLEX128
    with pytest.raises(InputError, match="complex"):
        _ = RATIONALS.complex
