import numpy as np
import pytest

from exacttensor import CPTensor, TreeTensor
from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.errors import InputError, MismatchError, NotExactError, RangeError


def test_factors_whose_squares_leave_the_range_still_give_the_norm():
    tensor = CPTensor([np.array([[3.0], [4.0]]) * 2.0**-600, [[2.0**600]]])
    assert tensor.norm() == 5 and tensor.inner(tensor * 2) == 50


def test_a_zero_term_does_not_hide_a_small_one():
    tensor = CPTensor([[[2.0**-600, 0]]] * 3 + [[[2.0**-600, 1]]], exponent=2400)
    assert tensor.to_dense().item() == 1 == tensor.norm()


def test_entries_below_the_range_are_not_given_as_zero():
    with pytest.raises(RangeError):
        CPTensor([[[2.0**-600]]] * 4).to_dense()
    assert not CPTensor([np.zeros((2, 2))] * 3).to_dense().any()


def test_the_norm_of_a_vanishing_difference_is_enclosed():
    third = CPTensor([[[1]], [["1/3"]]], Balls(20))
    norm = (third - third).norm()
    assert norm.contains(0) and norm.rad() < 1e-9


def test_a_rational_norm_is_exact_or_refused():
    assert CPTensor([[[3], [4]]], RATIONALS, exponent=3).norm() == 40
    with pytest.raises(NotExactError):
        CPTensor([[[1], [1]]], RATIONALS).norm()


def test_bad_operands_are_named():
    tensor = CPTensor([np.eye(2)] * 2)
    with pytest.raises(MismatchError, match="TreeTensor"):
        tensor.inner(TreeTensor.from_cp(tensor))
    with pytest.raises(MismatchError, match="variable 0 has size 2"):
        tensor.apply({0: np.eye(3)})
    with pytest.raises(InputError, match="a variable"):
        tensor.apply({5: np.eye(2)})
    with pytest.raises(InputError, match="exponent"):
        CPTensor([np.eye(2)], exponent=1.5)
