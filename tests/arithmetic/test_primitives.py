"""Every arithmetic against exact fractions."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.linalg
import sympy
from flint import arb, ctx

from exacttensor.arithmetic import FLOAT64, RATIONALS, Balls, floating, from_spec
from exacttensor.errors import InputError, LimitError, NonFiniteError, NotExactError, SingularError

FLOATING = [FLOAT64, floating(50), floating(50).working, floating(50, "mpmath")]
ALL = [*FLOATING, RATIONALS, Balls(50)]


def exact(values):
    return RATIONALS.export(RATIONALS.array(values))


def close(arithmetic, values, expected, scale=1):
    tolerance = {"float64": 1e-13, "rationals": 0}.get(arithmetic.name, 1e-48)
    assert np.shape(values) == np.shape(expected)
    assert np.max(np.abs(exact(values) - exact(expected)), initial=0) <= Fraction(tolerance) * scale


def sevenths(*shape):
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(object) * Fraction(1, 7)


@pytest.mark.parametrize("arithmetic", ALL, ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        ((6, 7), (7, 8)),
        ((2, 2), (2, 1)),
        ((5,), (5,)),
        ((5,), (3, 5, 2)),
        ((3, 4, 5), (5,)),
        ((3, 6, 7), (7, 6)),
        ((6, 7), (2, 7, 6)),
        ((2, 1, 6, 7), (3, 7, 6)),
    ],
)
def test_products_broadcast_like_numpy(arithmetic, shapes):
    left, right = (sevenths(*shape) for shape in shapes)
    close(arithmetic, arithmetic.matmul(arithmetic.array(left), arithmetic.array(right)), left @ right)


@pytest.mark.parametrize("arithmetic", ALL, ids=str)
def test_tensordot_solve_and_ldl(arithmetic):
    left, right = sevenths(3, 4, 5), sevenths(5, 2, 3)
    axes = ((0, -1), (2, 0))
    product = arithmetic.tensordot(arithmetic.array(left), arithmetic.array(right), axes)
    close(arithmetic, product, np.tensordot(left, right, axes))
    band = np.triu(np.tril(sevenths(7, 7), 2), -2)
    matrix, solution = band + band.T + 9 * np.diag([1, -1, 1, 1, -1, 1, 1]), sevenths(7)
    found = arithmetic.solve(arithmetic.array(matrix), arithmetic.array(matrix @ solution))
    close(arithmetic, found, solution)
    lower, pivots = map(exact, arithmetic.ldl(arithmetic.array(matrix)))
    close(arithmetic, lower * pivots @ lower.T, matrix)
    with pytest.raises(SingularError):
        arithmetic.solve(arithmetic.ones((2, 2)), arithmetic.ones(2))


@pytest.mark.parametrize("arithmetic", ALL, ids=str)
def test_split_is_lossless_and_files_are_bit_for_bit(arithmetic):
    values = arithmetic.array(sevenths(3, 4) * [[2**70], [0], [Fraction(1, 2**90)]])
    mantissas, exponents = arithmetic.split(values, axis=1)
    largest = np.abs(arithmetic.to_float(mantissas)).max(axis=1)
    assert 0.5 <= largest[0] < 1 and largest[1] == 0 and 0.5 <= largest[2] < 1
    assert (exact(arithmetic.ldexp(mantissas, exponents[:, None])) == exact(values)).all()
    assert (exact(arithmetic.unpack(arithmetic.pack(values))) == exact(values)).all()
    assert from_spec(arithmetic.spec()) == arithmetic == pickle.loads(pickle.dumps(arithmetic))


@pytest.mark.parametrize("arithmetic", ALL, ids=str)
def test_bad_values_are_refused_by_name(arithmetic):
    for value in (float("nan"), mpmath.inf, sympy.oo, sympy.nan, "inf"):
        with pytest.raises(NonFiniteError):
            arithmetic.array([1, value])
    with pytest.raises(InputError, match="complex"):
        arithmetic.array(np.array([1 + 2j]))


def hard_matrices():
    graded = np.array([[Fraction(1, 1 + i + j) ** 9 for j in range(8)] for i in range(11)])
    decaying = sevenths(9, 9) * [Fraction(1, 10 ** (8 * k)) for k in range(9)] @ sevenths(9, 10)
    yield from (sevenths(9, 6), sevenths(4, 7), sevenths(5, 1), sevenths(1, 1), graded, decaying)
    yield from (np.ones((5, 4), int), np.zeros((3, 3), int), np.eye(4, dtype=int)[::-1] * [1, 0, 1, 1])


@pytest.mark.parametrize("arithmetic", FLOATING, ids=str)
@pytest.mark.parametrize("matrix", list(hard_matrices()), ids=lambda matrix: str(matrix.shape))
def test_factorisations_at_any_rank(arithmetic, matrix):
    identity = np.eye(min(matrix.shape), dtype=int)
    orthonormal, triangle = map(exact, arithmetic.qr(arithmetic.array(matrix)))
    close(arithmetic, orthonormal @ triangle, matrix)
    close(arithmetic, orthonormal.T @ orthonormal, identity)
    assert not np.tril(triangle, -1).any()
    left, values, right = map(exact, arithmetic.svd(arithmetic.array(matrix)))
    close(arithmetic, left * values @ right, matrix)
    close(arithmetic, left.T @ left, identity)
    close(arithmetic, right @ right.T, identity)
    assert (np.diff([*values, 0]) <= 0).all()
    gram = matrix.T @ matrix
    values, vectors = map(exact, arithmetic.eigh(arithmetic.array(gram)))
    close(arithmetic, vectors * values @ vectors.T, gram, scale=10)
    close(arithmetic, vectors.T @ vectors, np.eye(len(gram), dtype=int))
    assert (np.diff(values) >= 0).all()


@pytest.mark.parametrize("arithmetic", FLOATING, ids=str)
def test_hadamard_matrix_has_two_fourfold_eigenvalues(arithmetic):
    values, _ = arithmetic.eigh(arithmetic.array(scipy.linalg.hadamard(8)))
    close(arithmetic, values, floating(80).array([-sympy.sqrt(8)] * 4 + [sympy.sqrt(8)] * 4))


@pytest.mark.parametrize("backend", ["flint", "mpmath"])
def test_precision_is_explicit(backend):
    before = mpmath.mp.prec, ctx.prec
    arithmetic = floating(60, backend)
    root = pickle.loads(pickle.dumps(arithmetic.export(arithmetic.sqrt(arithmetic.scalar(2)))))
    assert (mpmath.mp.prec, ctx.prec) == before
    assert isinstance(root, mpmath.mpf) and abs(exact(root) ** 2 - 2) < Fraction(1, 10**59)


def test_constants_are_rounded_once():
    assert FLOAT64.scalar(sympy.pi) == np.pi
    assert FLOAT64.scalar(sympy.sqrt(10**40 + 1) - 10**20) == 5e-21
    assert FLOAT64.scalar(Fraction(1, 10)) == FLOAT64.scalar("0.1") == 0.1
    with pytest.raises(NotExactError):
        RATIONALS.scalar(sympy.pi)


def test_rank_factorisation_is_exact():
    matrix = sevenths(6, 3) @ sevenths(3, 7)
    columns, rows = map(exact, RATIONALS.rank_factorisation(RATIONALS.array(matrix)))
    assert len(rows) == 3 and (columns @ rows == matrix).all()


def test_balls_decide_only_what_they_can_prove():
    balls = Balls(20)
    assert balls.inertia(balls.array([[2, 1], [1, -3]])) == (1, 1)
    assert balls.inertia(balls.array([[1, 1], [1, arb(1.5, 1)]])) is None
    assert balls.inertia(balls.array([[1, arb(0, 2)], [arb(0, 2), 1]])) is None
    assert balls.sign(balls.array([arb(1, 2), arb(1, 0.5), -1])).tolist() == [0, 1, -1]


def test_absurd_digit_counts_are_refused():
    for digits in (0, -3, 2.5, True):
        with pytest.raises(InputError, match="digits"):
            floating(digits)
    with pytest.raises(LimitError):
        floating(10**9)


@pytest.mark.parametrize("digits", [5, 30, 320])
@pytest.mark.parametrize("decades", [(0, 0, 3, 3, 9, 20, 20, 400), (0, 1e-9, 2e-9, 8, 8 + 1e-7, 14, 28, 29)])
def test_planted_singular_values_are_found(digits, decades):
    fine, arithmetic = floating(digits + 20), floating(digits)
    left, right = (fine.qr(fine.array(sevenths(rows, 8)))[0] for rows in (12, 8))
    with fine.context():
        planted = fine.exp(fine.array(decades) * -fine.log(fine.scalar(10)))
        matrix = arithmetic.array(fine.matmul(left * planted, right))
    left, values, right = map(exact, arithmetic.svd(matrix))
    errors = values - exact(planted), left * values @ right - exact(matrix)
    for error in (*errors, left.T @ left - np.eye(8, dtype=int), right @ right.T - np.eye(8, dtype=int)):
        assert np.abs(error).max() < Fraction(1, 10 ** (digits + 2))


def test_eigenvectors_of_a_near_identity_are_orthonormal():
    arithmetic = floating(50)
    matrix = np.eye(3, dtype=int) + (sevenths(3, 3) + sevenths(3, 3).T) / 10**45
    vectors = exact(arithmetic.eigh(arithmetic.array(matrix))[1])
    close(arithmetic, vectors.T @ vectors, np.eye(3, dtype=int))
