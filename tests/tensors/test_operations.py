"""Every operation against a dense oracle, on drawn trees, shapes and ranks."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import exacttensor as et
from exacttensor import TreeTensor
from exacttensor.arithmetic import FLOAT64, RATIONALS, Balls, floating
from exacttensor.strategies import trees
from exacttensor.tensors.cores.modes import unfold
from tests.tensors.dense import ARITHMETICS, assert_agrees, beside_dense, fraction, unfolding

every_arithmetic = pytest.mark.parametrize("arithmetic", ARITHMETICS, ids=str)
few = settings(max_examples=10)


@every_arithmetic
@given(st.data())
def test_algebra(arithmetic, data):
    (a, left), (b, right) = data.draw(beside_dense(arithmetic, 2, most=4))
    assert_agrees(a.to_dense(), left, arithmetic)
    assert_agrees((a + b).to_dense(), left + right, arithmetic)
    assert_agrees((Fraction(2, 3) * a - b / 7).to_dense(), left * Fraction(2, 3) - right / 7, arithmetic)
    assert_agrees((a * b).to_dense(), left * right, arithmetic)
    axes = list(range(a.dimension))
    assert_agrees(a.inner(b), np.tensordot(left, right, (axes, axes)), arithmetic)
    stacked = TreeTensor.sum_of([a, b], stack=True)
    assert_agrees(stacked.output(slice(a.outputs, None)).to_dense(), right, arithmetic)
    if arithmetic != RATIONALS:
        assert_agrees(fraction(a.norm()) ** 2, (left * left).sum(), arithmetic)


@every_arithmetic
@given(st.data())
def test_entries_slices_and_contraction(arithmetic, data):
    ((tensor, dense),) = data.draw(beside_dense(arithmetic))
    index = np.array([[data.draw(st.integers(-n, n - 1)) for n in tensor.shape] for _ in range(2)])
    assert_agrees(tensor.entries(index), dense[tuple(index.T)], arithmetic)
    chosen = sorted(data.draw(st.sets(st.integers(0, tensor.dimension - 1))), reverse=True)
    vectors = {variable: np.arange(tensor.shape[variable]) - 2 for variable in chosen}
    expected = dense
    for variable, vector in vectors.items():
        expected = np.tensordot(expected, vector.astype(object), (variable, 0))
    place = tuple(index[0, v] if v in chosen else slice(None, None, -1) for v in range(tensor.dimension))
    for found, wanted in [(tensor.contract(vectors), expected), (tensor[place], dense[place])]:
        assert_agrees(found if len(chosen) == tensor.dimension else found.to_dense(), wanted, arithmetic)


@every_arithmetic
@few
@given(st.data())
def test_conversions(arithmetic, data):
    ((tensor, dense),) = data.draw(beside_dense(arithmetic))
    tree = data.draw(trees(tensor.dimension))
    moved = tensor.to_tree(tree)
    built = TreeTensor.from_dense(dense, tree, arithmetic=arithmetic, output_axis=tensor.outputs > 1)
    assert moved.tree == built.tree == tree
    train = TreeTensor.from_train(tensor.to_train(), arithmetic)
    tucker = TreeTensor.from_tucker(*tensor.to_tucker(), arithmetic)
    for converted in (moved, built, train, tucker):
        assert_agrees(converted.to_dense(), dense, arithmetic)


@settings(max_examples=60)
@given(st.data())
def test_any_tree_to_any_other_has_the_exact_ranks(data):
    ((tensor, dense),) = data.draw(beside_dense(RATIONALS, least=4, most=7, size=2))
    tree = data.draw(trees(tensor.dimension))
    moved = tensor.to_tree(tree)
    assert (moved.to_dense() == dense).all()
    matrices = [unfolding(dense, tree.variables(node)).tolist() for node in range(len(tree))]
    ranks = tuple(sympy.Matrix(matrix).to_DM().rank() for matrix in matrices)
    assert moved.exact_ranks() == ranks
    if tree != tensor.tree:
        assert moved.ranks[:-1] == tuple(max(rank, 1) for rank in ranks[:-1])


@every_arithmetic
@few
@given(st.data())
def test_cp_factors(arithmetic, data):
    tree, terms = data.draw(trees(4)), data.draw(st.integers(1, 7))
    generator = np.random.default_rng(terms)
    weights, *factors = (generator.integers(-3, 4, s) for s in [terms, *((n, terms) for n in (2, 1, 4, 3))])
    tensor = TreeTensor.from_factors(factors, weights, tree, arithmetic)
    assert max(tensor.ranks) <= terms
    assert_agrees(tensor.to_dense(), np.einsum("r,ir,jr,kr,lr->ijkl", weights, *factors), arithmetic)


@pytest.mark.parametrize("arithmetic", [FLOAT64, floating(40)], ids=str)
@few
@given(st.data())
def test_orthogonalisation_and_singular_values(arithmetic, data):
    ((tensor, dense),) = data.draw(beside_dense(arithmetic))
    tree = tensor.tree
    centre = data.draw(st.integers(0, tree.root))
    centred = tensor.orthogonalised(centre)
    assert_agrees(centred.to_dense(), dense, arithmetic)
    for node, core in enumerate(centred.cores):
        if node != centre:
            towards = [
                k for k, child in enumerate(tree.children[node]) if tree.first[child] <= centre <= child
            ]
            matrix = unfold(core, towards[0] if towards else -1)
            gram = arithmetic.export(arithmetic.matmul(matrix.T, matrix))
            assert_agrees(gram, np.eye(len(gram), dtype=int), arithmetic)
    for node, values in enumerate(tensor.singular_values()):
        matrix = unfolding(dense, tree.variables(node))
        gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
        power = gram
        for k in (1, 2, 3):  # traces of powers of the exact Gram matrix pin the singular values down
            assert_agrees(sum(fraction(value) ** (2 * k) for value in values), power.trace(), arithmetic)
            power = power @ gram


@pytest.mark.parametrize("arithmetic", [*ARITHMETICS, Balls(25)], ids=str)
def test_files_are_bit_for_bit(arithmetic, tmp_path):
    tensor = TreeTensor.random([2, 3, 2], 2, outputs=2, arithmetic=arithmetic) / 3 * 10**400
    tensor.save(tmp_path / "tensor.npz")
    loaded = et.load(tmp_path / "tensor.npz")
    assert (loaded.tree, loaded.arithmetic, loaded.exponent) == (tensor.tree, arithmetic, tensor.exponent)
    for found, expected in zip(loaded.cores, tensor.cores, strict=True):
        assert found.shape == expected.shape
        for one, other in zip(found.flat, expected.flat, strict=True):
            assert (
                one.mid() == other.mid() and one.contains(other) if arithmetic == Balls(25) else one == other
            )


def test_balls_enclose_the_exact_inner_product_and_norm():
    exact = TreeTensor.random([3] * 5, 2, arithmetic=RATIONALS) / 3
    balls, square = exact.astype(Balls(20)), RATIONALS.scalar(exact.inner(exact))
    with Balls(60).context():
        assert balls.inner(balls).contains(square) and balls.inner(balls).rad() < 1e-18
        assert (balls.norm() ** 2).contains(square)


@settings(max_examples=40)
@given(st.data())
def test_channels_of_wildly_different_sizes_change_nothing(data):
    ((tensor, dense),) = data.draw(beside_dense(FLOAT64, most=6))
    tree, generator = tensor.tree, np.random.default_rng(data.draw(st.integers(0, 1000)))
    shifts = [generator.integers(-240, 240, rank) for rank in tensor.ranks[:-1]] + [
        np.zeros(tensor.outputs, int)
    ]
    cores = []
    for node, core in enumerate(tensor.cores):
        undone = [-shifts[child] for child in tree.children[node]] or [np.zeros(len(core), int)]
        cores.append(np.ldexp(core, sum(np.ix_(*undone, shifts[node]))))
    gauged, axes = tensor.with_cores(cores), list(range(tensor.dimension))
    for same in (
        gauged,
        gauged.truncate(),
        gauged.orthogonalised(),
        gauged.astype(floating(20)).astype(FLOAT64),
    ):
        assert_agrees(same.to_dense(), dense, FLOAT64)
    assert_agrees((gauged * gauged).to_dense(), dense * dense, FLOAT64)
    assert_agrees(gauged.inner(gauged), np.tensordot(dense, dense, (axes, axes)), FLOAT64)
    assert_agrees(gauged.entries(np.moveaxis(np.indices(tensor.shape), 0, -1)), dense, FLOAT64)
