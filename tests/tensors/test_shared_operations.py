"""What CP and tree tensors share, in real, complex and symbolic arithmetic, against numpy on dense arrays."""

import pickle

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import exacttensor as et
from exacttensor import CPTensor, TreeTensor, errors
from exacttensor.arithmetic import COMPLEX128, FLOAT64, RATIONALS, SYMBOLIC, floating
from exacttensor.strategies import trees

FORMATS = ["cp", "tree"]


def example(form, arithmetic, shape, outputs=1, seed=0, tree="balanced"):
    """A tensor of small whole numbers, and its dense array."""
    rng = np.random.default_rng(seed)
    imaginary = 1j if arithmetic.is_complex else 0
    factors = [
        rng.integers(-3, 4, (size, 2)) + imaginary * rng.integers(-3, 4, (size, 2))
        for size in (*shape, outputs)
    ]
    operands = [part for axis, factor in enumerate(factors) for part in (factor, [axis, 50])]
    dense = 2 * np.einsum(*operands, range(len(factors)))
    tensor = CPTensor(factors[:-1], arithmetic, 1, weights=factors[-1])
    return tensor if form == "cp" else tensor.to_tree(tree), dense if outputs > 1 else dense[..., 0]


def assert_equal(found, expected):
    found = found.to_dense() if hasattr(found, "to_dense") else found
    assert np.shape(found) == np.shape(expected)
    assert np.array(found, complex) == pytest.approx(expected, abs=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    "arithmetic", [FLOAT64, RATIONALS, SYMBOLIC, COMPLEX128, floating(30), floating(30).complex], ids=str
)
def test_operations_agree_with_dense_arrays(arithmetic, form, outputs, tmp_path):
    (a, first), (b, second) = (example(form, arithmetic, (2, 3, 2), outputs, seed) for seed in (1, 2))
    a.save(tmp_path / "a.npz")
    flat = [array.reshape(12, -1) for array in (first, second)]
    for found, expected in [
        (1 - (a + 2) * b / 4, 1 - (first + 2) * second / 4),
        (a**2 - b**0, first**2 - 1),
        (a.conjugate() * b.output(0), (first.conj().T * second.reshape(2, 3, 2, -1)[..., 0].T).T),
        (a.inner(b), (flat[0].conj().T @ flat[1]).squeeze()),
        (a.sum(), first.sum((0, 1, 2))),
        (a.sum([0, 2]), first.sum((0, 2))),
        (a[1, :, :1], first[1, :, :1]),
        (a[1, 2, 0], first[1, 2, 0]),
        (a.entries([[0, 1, 1], [1, -1, 0]]), first[[0, 1], [1, -1], [1, 0]]),
        (a.contract({1: [1, 2, 3]}), np.tensordot([1, 2, 3], first, (0, 1))),
        (type(a).sum_of([a, b], stack=True), np.hstack(flat).reshape(2, 3, 2, -1)),
        (et.load(tmp_path / "a.npz"), first),
        (pickle.loads(pickle.dumps(a)), first),
    ]:
        assert_equal(found, expected)
    if arithmetic != RATIONALS:
        assert_equal(a.normalised(), first / np.linalg.norm(first))


@pytest.mark.parametrize("arithmetic", [COMPLEX128, floating(30).complex], ids=str)
def test_complex_tensors_are_truncated_and_moved(arithmetic):
    tensor, dense = example("tree", arithmetic, (3, 4, 3, 4))
    doubled = (tensor + tensor * 1j).truncate(1e-12)
    assert max(doubled.ranks) == 2
    assert_equal(doubled.to_tree([[0, 2], [1, 3]]), dense * (1 + 1j))
    assert_equal(TreeTensor.from_dense(dense, arithmetic=arithmetic), dense)
    assert_equal(tensor.singular_values()[2][:2], np.linalg.svd(dense.reshape(12, 12))[1][:2])
    assert_equal(tensor.astype(COMPLEX128), dense)


def test_complex_tensors_keep_their_range():
    terms = [
        TreeTensor.from_factors([[scale * 1j, 0]] * 4 + [[1 / scale, 0]] * 4, arithmetic=COMPLEX128)
        for scale in (1e150, 1e-150)
    ]
    total = terms[0] + terms[1] * 1j
    assert total[(0,) * 8] == pytest.approx(1 + 1j)
    assert (total.inner(total), total.truncate().norm() ** 2) == pytest.approx((2, 2))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(FORMATS), st.sampled_from([FLOAT64, RATIONALS]), st.integers(1, 2))
def test_a_contraction_is_numpys_on_any_two_trees(data, form, arithmetic, outputs):
    sizes = st.lists(st.integers(1, 3), min_size=1, max_size=4)
    left, right = data.draw(sizes), data.draw(sizes)
    orders = (data.draw(st.permutations(range(len(shape)))) for shape in (left, right))
    pairs = dict(list(zip(*orders, strict=False))[: data.draw(st.integers(0, 4))])
    for mine, theirs in pairs.items():
        right[theirs] = left[mine]
    a, first = example(form, arithmetic, left, tree=data.draw(trees(len(left))))
    b, second = example(form, arithmetic, right, outputs, 1, data.draw(trees(len(right))))
    assert_equal(a.tensordot(b, pairs), np.tensordot(first, second, (list(pairs), list(pairs.values()))))


def test_a_long_contraction_multiplies_no_ranks_where_it_sums():
    a, b = (TreeTensor.random([2] * 300, 40, seed=seed) for seed in (0, 1))
    assert a.tensordot(b, range(299)).to_dense().trace() == pytest.approx(a.inner(b), rel=1e-6, abs=0)


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_cp_tensor_is_truncated_to_its_rank(outputs):
    tensor = CPTensor.random([4, 5, 6], 2, outputs=outputs)
    shorter = (tensor + tensor + tensor).truncate(1e-9)
    assert shorter.rank == 2
    assert shorter.to_dense() == pytest.approx(3 * tensor.to_dense(), abs=1e-8)
    assert tensor.truncate(1e-9) is tensor
    assert et.fit_cp(tensor.to_tree(), 2, 1e-9).tensor.to_dense() == pytest.approx(
        tensor.to_dense(), abs=1e-8
    )


def test_symbolic_entries_give_formulas():
    s, t = sympy.symbols("s t")
    tensor = TreeTensor.from_factors([[s, 1], [t, 2]], arithmetic=SYMBOLIC)
    assert sympy.expand((tensor / s).inner(tensor) - (s**2 + 1) * (t**2 + 4) / s) == 0


def test_a_train_stores_no_identities():
    shapes = [(1, 64, 3), (3, 64, 3), (3, 64, 1)]
    assert TreeTensor.from_train(map(np.ones, shapes)).storage == 64 * 15


@pytest.mark.parametrize("form", FORMATS)
def test_bad_operands_are_named(form):
    tensor, _ = example(form, FLOAT64, (2, 3))
    with pytest.raises(errors.MismatchError, match="size 2, but its partner has 3"):
        tensor.tensordot(tensor, {0: 1})
    with pytest.raises(errors.InputError, match="power"):
        tensor**0.5
    with pytest.raises(errors.InputError, match="variable"):
        tensor.sum(2)
