import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import RATIONALS
from exacttensor.bases import Hermite, Indicator, Legendre
from exacttensor.errors import InputError


@pytest.mark.parametrize("offset", [0, -1])
@pytest.mark.parametrize("tree", ["linear", "balanced", "tucker", [[0, 3, 5], [1, [2, 4]]]], ids=str)
def test_extrema_agree_with_dense_arrays(tree, offset):
    for seed in range(4):
        tensor = et.TreeTensor.random([7] * 6, 3, tree, seed=seed) + offset
        array = tensor.to_dense()
        for found, place in ((tensor.maximum(), array.argmax()), (tensor.minimum(), array.argmin())):
            assert found.index == np.unravel_index(place, array.shape)
            assert found.value == pytest.approx(array.flat[place])


def test_large_entries_are_distinct_local_maxima_in_descending_order():
    tensor = et.TreeTensor.random([10] * 5, 4, seed=6)
    array, found = tensor.to_dense(), list(map(tuple, tensor.large_entries().tolist()))
    assert len(set(found)) == len(found) > 1
    assert (np.diff([array[index] for index in found]) <= 0).all()
    for axis in range(5):
        assert all(
            array[index] == array[(*index[:axis], slice(None), *index[axis + 1 :])].max() for index in found
        )


def test_a_sum_of_many_variables_peaks_where_each_does():
    tables = np.random.default_rng(0).normal(size=(100, 5))
    tensor = et.cross(lambda i: tables[np.arange(100), i].sum(axis=1), [5] * 100, checks=10).tensor
    assert tensor.maximum().index == tuple(tables.argmax(axis=1))


def test_other_formats_and_arithmetics():
    exact = et.CPTensor([[[1, 2], [3, -1], ["1/3", 0]]] * 3, RATIONALS)
    assert exact.maximum().value == exact.to_dense().max() and exact.minimum().value == exact.to_dense().min()
    with pytest.raises(InputError, match="one output"):
        et.TreeTensor.random([3, 3], 2, outputs=2).maximum()


def test_extrema_of_functions():
    f = et.approximate("cos(x - 0.3) * exp(-(y - z)^2 - z^2)", (-1, 2), 3, tol=1e-10).function
    assert f.maximum().point == pytest.approx((0.3, 0, 0), abs=1e-6)
    assert f.minimum().value == pytest.approx(np.cos(1.7))
    first = et.TreeFunction(et.TreeTensor.from_factors([[0, 1]]), Hermite(2))
    assert first.maximum().point == pytest.approx([1]) and first.minimum().point == pytest.approx([-1])
    mixed = et.TreeFunction(et.TreeTensor.from_factors([[1, -3, 2], [0, 0, 1]]), [Indicator(3), Legendre(3)])
    assert mixed.maximum().value == pytest.approx(2) and mixed.minimum().value == pytest.approx(-3)
