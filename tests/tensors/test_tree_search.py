from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exacttensor import DimensionTree, TreeTensor
from exacttensor.arithmetic import FLOAT64, RATIONALS
from exacttensor.strategies import trees
from tests.tensors.dense import ARITHMETICS, assert_agrees, beside_dense


def markov_chain(dimension, arithmetic):
    """The law of a chain on five states, with a uniform start and a transition matrix of rank two."""
    weights = np.array([[1, 4], [2, 1], [3, 5], [7, 2], [1, 1]]) @ [[1, 3, 2, 8, 1], [5, 1, 4, 1, 2]]
    transition = weights.astype(object) * Fraction(1) / weights.sum(axis=1, keepdims=True).astype(object)
    same = np.eye(5, dtype=int)
    middle = [transition[:, :, None] * same] * (dimension - 2)
    return TreeTensor.from_train(
        [same[None] * Fraction(1, 5), *middle, transition[..., None]], arithmetic
    ).truncate()


def odd_even(dimension):
    return DimensionTree.linear(dimension, [*range(0, dimension, 2), *range(1, dimension, 2)])


def test_a_markov_chain_is_cheap_in_order_and_exponential_out_of_it():
    largest = []
    for dimension in (4, 6, 8):
        chain = markov_chain(dimension, RATIONALS)
        assert chain.contract(dict.fromkeys(range(dimension), [1] * 5)) == 1
        assert set(chain.exact_ranks()[:-1:2]) == {2}
        largest.append(max(chain.to_tree(odd_even(dimension)).exact_ranks()))
    assert largest[0] > 2 and largest[1] > 2 * largest[0] and largest[2] > 2 * largest[1]


@pytest.mark.parametrize(("dimension", "arithmetic"), [(8, RATIONALS), (10, FLOAT64)])
def test_the_search_finds_its_way_back_to_the_chain(dimension, arithmetic):
    chain = markov_chain(dimension, arithmetic)
    permuted = chain.to_tree(odd_even(dimension))
    found = permuted.search_tree()
    assert permuted.storage > 15 * chain.storage and found.storage <= chain.storage
    for node in range(len(found.tree)):  # every edge cuts off one variable, or cuts the chain in two
        inside = np.isin(range(dimension), found.tree.variables(node))
        assert inside.sum() in (1, dimension - 1) or np.count_nonzero(np.diff(inside)) <= 1
    difference = found.to_tree(chain.tree) - chain
    assert difference.norm() <= (0 if arithmetic == RATIONALS else 1e-12 * chain.norm())


@pytest.mark.parametrize("arithmetic", ARITHMETICS[:3], ids=str)
@settings(max_examples=10)
@given(st.data())
def test_the_search_keeps_the_tensor_and_never_costs_more(arithmetic, data):
    ((tensor, dense),) = data.draw(beside_dense(arithmetic))
    found = tensor.search_tree()
    assert_agrees(found.to_dense(), dense, arithmetic)
    assert found.storage <= tensor.storage


@settings(max_examples=10)
@given(trees(6), trees(6), st.sampled_from([0.1, 1e-3]))
def test_changes_of_tree_stay_within_their_tolerance(source, target, tol):
    grid = np.ix_(*[np.linspace(0, 1, 4)] * 6)
    dense = 1 / (1 + 3 * grid[0] * grid[3] + grid[1] * grid[5] + grid[2] + grid[4])
    tensor = TreeTensor.from_dense(dense, source)
    for moved in (tensor.to_tree(target, tol), tensor.search_tree(tol)):
        assert np.linalg.norm(moved.to_dense() - dense) <= tol * np.linalg.norm(dense)
        assert moved.storage < tensor.storage
