"""Cores near the ends of float64's range, against dense arrays of fractions."""

from fractions import Fraction

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from exacttensor import CPTensor, DimensionTree, TreeFunction, TreeTensor, errors
from exacttensor.arithmetic import FLOAT64, floating
from exacttensor.bases import Legendre
from tests.tensors.dense import contracted

exact = np.frompyfunc(Fraction, 1, 1)
TWO = Fraction(2)
TREES = [DimensionTree.from_nested(nested) for nested in (0, [1, 0], [[0, 1], 2], [0, 1, 2])]
KINDS = ["huge", "tiny", "gauged", "zero", "far down"]


@pytest.fixture(autouse=True)
def no_floating_point_flags(monkeypatch):
    """No operation reports an overflow or underflow, as products do not on Apple silicon."""
    enter = np.errstate.__init__
    monkeypatch.setattr(np.errstate, "__init__", lambda self, **_: enter(self, all="ignore"))
    with np.errstate():
        yield


def dense(tensor):
    if isinstance(tensor, CPTensor):
        terms = np.full(tensor.rank, TWO**tensor.exponent)
        for factor in tensor.factors:
            terms = terms[..., None, :] * exact(factor)
        return terms.sum(axis=-1)
    return contracted(tensor.tree, list(map(exact, tensor.cores)))[..., 0] * TWO**tensor.exponent


def assert_close(found, expected):
    assert abs(found - expected).max() <= abs(expected).max() / 10**13


def wild_factors(kind, dimension):
    """Return positive factors of rank 3, so that nothing cancels, and a power of two."""
    factors = list(np.random.default_rng(0).uniform(0.6, 1, (dimension, 2, 3)))
    factors[0] *= {"huge": 1.7e308, "tiny": 1e-300, "gauged": [1e300, 1, 1e-300], "zero": 0}.get(kind, 1)
    if kind == "gauged" and dimension > 1:
        factors[-1] *= [1e-300, 1, 1e300]
    return factors, {"zero": 5000, "far down": -5000}.get(kind, 0)


def wild_tensor(kind, tree):
    factors, exponent = wild_factors(kind, tree.dimension)
    if tree.dimension == 1:
        return TreeTensor(tree, [factors[0][:, :1]], exponent=exponent)
    cores = []
    for children in tree.children:
        core = np.zeros([3] * (len(children) + 1))
        core[(np.arange(3),) * core.ndim] = 1
        cores.append(core if children else np.ones((2, 3)))
    # The first variable's scales go to its leaf, and the last one's to the root.
    cores[tree.leaf[0]] = factors[0]
    cores[-1] = cores[-1] @ factors[-1][:1].T
    return TreeTensor(tree, cores, exponent=exponent)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_sums_and_products_lose_no_term(kind, tree):
    tensor, plain = wild_tensor(kind, tree), wild_tensor("plain", tree)
    cp, other = (
        CPTensor(f, exponent=e) for f, e in (wild_factors(k, tree.dimension) for k in (kind, "far down"))
    )
    for one, partner in ((tensor, plain / 2**5000), (cp, other)):
        values = dense(one)
        assert_close(dense(one * 3), values * 3)
        assert_close(dense(one + one), values * 2)
        assert_close(dense(one + partner), values + dense(partner))
        for scale in (1e-200, 1e200):
            matrix = np.array([[1, 2], [3, 1.0]]) * scale
            assert_close(dense(one.apply({0: matrix})), np.tensordot(exact(matrix), values, 1))
            total = one.scaled_total(dict.fromkeys(range(tree.dimension), np.full(2, scale)))
            expected = values.sum() * Fraction(scale) ** tree.dimension
            assert abs(Fraction(total.mantissa) * TWO ** int(total.exponent) - expected) <= expected / 10**13
    assert_close(dense(tensor * tensor), dense(tensor) ** 2)
    assert_close(dense(TreeTensor.from_cp(cp, tree)), dense(cp))
    weighted = TreeTensor.from_factors(cp.factors, [1e200] * 3, tree)
    assert_close(dense(weighted) * TWO**cp.exponent, dense(cp) * Fraction(1e200))


def test_a_hadamard_product_of_tails():
    left, right = (TreeTensor.from_factors([one, [1.0]]) for one in ([1, 1e-200, 0], [0, 1e-200, 1]))
    assert_close(dense(left * right), dense(left) * dense(right))


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_other_formats_hold_the_tensor_or_are_refused(tree):
    for tensor in (wild_tensor("gauged", tree) / 2**200, wild_tensor("huge", tree) / 2**900):
        assert_close(dense(TreeTensor.from_train(tensor.to_train())), dense(tensor))
        assert_close(dense(TreeTensor.from_tucker(*tensor.to_tucker())), dense(tensor))
    assert not TreeTensor.from_train(wild_tensor("zero", tree).to_train()).norm()
    cp = CPTensor(wild_factors("gauged", tree.dimension)[0], exponent=-200)
    assert_close(dense(CPTensor(cp.to_factors())), dense(cp))
    for export in (wild_tensor("far down", tree).to_train, (cp * 2**5000).to_factors):
        with pytest.raises(errors.RangeError):
            export()


def test_a_cp_tensor_survives_rounding_and_many_multiples():
    tensor = CPTensor([[["1e-400"]], [["1e400"]]], floating(30)).astype(FLOAT64)
    for _ in range(1100):
        tensor = -tensor
    assert tensor.to_dense() == pytest.approx(1, rel=1e-14)


def test_a_function_with_a_huge_leaf():
    function = TreeFunction(
        TreeTensor(TREES[1], [[[1e-300]], [[1.7e308]] * 2, [[[1.0]]]]), [Legendre(2), Legendre(1)]
    )
    assert function([1, 0]) == pytest.approx(3.4e8)


@pytest.mark.parametrize(
    ("rank", "size", "shifts"), [(48, 32, [-10, -545, 555, 0]), (800, 2, [-280, -900, 590, 590])]
)
def test_a_term_that_underflows_in_another_thread(rank, size, shifts):
    rng = np.random.default_rng(0)
    u, v = (
        [rng.uniform(size=one) for one in [(1, size, r), (r, size, r), (r, 2, 2), (2, 2, 1)]]
        for r in (rank, 2)
    )
    u[0][:, size // 2 :] = v[0][:, : size // 2] = 0
    u[0] /= rank**2
    plain, scaled = (
        TreeTensor.from_train(u) + TreeTensor.from_train(w) for w in (v, map(np.ldexp, v, shifts))
    )

    def measure(tensor):
        return tensor.inner(tensor) if rank < 100 else tensor[-1, 1, 1, 1]

    with threadpool_limits(2):
        assert measure(scaled) == pytest.approx(measure(plain), rel=1e-12)
