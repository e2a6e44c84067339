from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import FLOAT64, RATIONALS, floating
from exacttensor.arithmetic.digits.fixed_point import FixedPoint
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.bases import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.tree import DimensionTree

PROBLEM = et.Problem(
    4, (0, 1), kinetic="1+i", potential="3 + x[0]*x[3] - 2*x[0]^2*x[1]*x[2] + x[2]^3 + x[1]*x[3]"
)
BASIS = DirichletLegendre(3, (0, 1))
TREES = [
    et.DimensionTree.from_nested(t)
    for t in ([[[0, 1], 2], 3], [[3, 0], [2, 1]], [0, 1, 2, 3], [[0, 2, 1], 3])
]


def dense_pencil(arithmetic):
    """The overlap and the operator as Kronecker products, term by term."""
    gram = BASIS.gram().rounded(arithmetic)

    def product(factors):
        return reduce(np.kron, [factors.get(j, gram) for j in range(4)])

    operator = sum((1 + j) * product({j: BASIS.stiffness().rounded(arithmetic)}) for j in range(4))
    for coefficient, factors in PROBLEM.terms:
        operator = operator + int(coefficient) * product(
            {j: BASIS.matrix(f).rounded(arithmetic) for j, f in factors}
        )
    return product({}), operator


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_the_pencil_is_exactly_the_dense_one(tree):
    tensor = et.TreeTensor.random([3] * 4, 2, tree, outputs=2).astype(RATIONALS)
    contraction = Contraction(discretise(PROBLEM.operator(tree), [BASIS] * 4, RATIONALS))
    up, exponents = contraction.upward(tensor.cores)
    states = RATIONALS.array(tensor.to_dense()).reshape(-1, 2)
    for found, matrix in zip(RATIONALS.ldexp(up[-1], sum(exponents)), dense_pencil(RATIONALS), strict=True):
        assert (found == states.T @ matrix @ states).all()


def test_a_long_product_stays_in_range():
    problem = et.Problem(400, (0, 1))
    basis = DirichletLegendre(1, (0, 1))
    tensor = et.TreeTensor.from_factors([[1e3]] * 400)
    up, exponents = Contraction(discretise(problem.operator(), [basis] * 400, FLOAT64)).upward(tensor.cores)
    assert up[-1][1, 0, 0] / up[-1][0, 0, 0] == pytest.approx(400 * 10)
    assert np.log2(up[-1][0, 0, 0]) + sum(exponents) + 2 * tensor.exponent == pytest.approx(
        400 * np.log2(1.2e6)
    )


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_a_bra_and_a_ket_may_differ_around_matrices_that_are_not_square(tree):
    rng = np.random.default_rng(0)
    symmetric = Contraction(discretise(PROBLEM.operator(tree), [BASIS] * 4, FLOAT64))
    left, right = rng.normal(size=(2, 3)), rng.normal(size=(3, 4))
    bra, ket = et.TreeTensor.random([2] * 4, 2, tree), et.TreeTensor.random([4] * 4, 3, tree, seed=1)
    contraction = symmetric.with_matrices([left @ stack @ right for stack in symmetric.operator.matrices])
    contraction = contraction.against(ket.cores)
    dense = reduce(np.kron, [left] * 4) @ dense_pencil(FLOAT64)[1] @ reduce(np.kron, [right] * 4)
    expected = bra.to_dense().ravel() @ dense @ ket.to_dense().ravel()
    up, exponents = contraction.upward(bra.cores, rescale=False)
    down = contraction.downward(bra.cores, up, exponents, contraction.top())
    for node, core in enumerate(bra.cores):
        image = contraction.projected(node, contraction.environments(node, up, down[node]))
        assert (core * image).sum() == pytest.approx(expected)


def test_a_graded_core_is_applied_in_limbs_to_the_accuracy_of_its_norm():
    forty, tree = floating(40).working, DimensionTree.linear(2)
    problem = Problem(2, "line", potential="x[0]^4 + x[1]^2 + x[0]*x[1]")
    operator = discretise(problem.operator(tree), [Hermite(30).orthonormal()] * 2, forty)
    local, in_limbs = (
        one.local(tree.root, [one.leaf(0), one.leaf(1), one.top()])
        for one in (Contraction(operator), Contraction(replace(operator, arithmetic=FixedPoint(40))))
    )
    core = np.random.default_rng(0).standard_normal((30, 30, 1)) * 0.1 ** np.indices((30, 30, 1)).sum(0)
    with forty.context():
        block = forty.settle(forty.array(core.transpose(local.wiring.order)[None]) / 7)
        found, expected = in_limbs.apply(block), local.apply(block)
        assert isinstance(found, LimbArray)
        assert 0 < np.abs(forty.to_float(np.asarray(found) - expected)).max() < 1e-44
