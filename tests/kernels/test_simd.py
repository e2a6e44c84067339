import numba
import numpy as np
import pytest

from exacttensor.kernels.simd import load, total


def test_numba_can_check_the_bounds_of_a_vector():
    summed = numba.njit(boundscheck=True)(lambda array, place: total(load(array, place, 1)))
    assert summed(np.arange(9.0), 1) == 36
    for place in (-1, 2):
        with pytest.raises(IndexError):
            summed(np.arange(9.0), place)
