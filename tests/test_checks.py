from fractions import Fraction

import numpy as np
import pytest

from exacttensor import TreeTensor, fit_cp
from exacttensor.checks import generator, one_of, positive, whole
from exacttensor.errors import InputError, LimitError


def test_a_whole_number_comes_back_as_an_int():
    assert type(whole(np.int8(3), "rank", 3, 3)) is int


@pytest.mark.parametrize("value", [0, 2.0, True, "2", None])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(InputError, match="rank must be a whole number from 1 to 5, not") as caught:
        whole(value, "rank", 1, 5)
    assert not isinstance(caught.value, LimitError)


def test_too_large_a_number_is_past_a_limit():
    with pytest.raises(LimitError, match="from 1 to 5; 6 is past"):
        whole(np.int64(6), "rank", 1, 5)


@pytest.mark.parametrize(("value", "hint"), [("Adams", "did you mean 'adam'"), ([], "choose from adam, gd")])
def test_an_unknown_name_gets_a_hint(value, hint):
    with pytest.raises(InputError, match=f"unknown method .*{hint}"):
        one_of(value, "method", {"adam": 1, "gd": 2})


def test_a_random_state_gives_one_stream():
    assert generator(np.random.RandomState(1)).random() == generator(np.random.RandomState(1)).random()


@pytest.mark.parametrize("seed", [-1, 0.5, "0"])
def test_a_bad_seed_is_a_named_error(seed):
    with pytest.raises(InputError, match="seed"):
        TreeTensor.random([2, 2], 1, seed=seed)
    with pytest.raises(InputError, match="seed"):
        fit_cp(np.eye(2), 1, seed=seed)


def test_positive_numbers_of_any_type_are_read():
    assert positive(Fraction(1, 4), "tol") == 0.25 and positive(0, "dropout", 1, or_zero=True) == 0
    for value in (0, -1, 1, float("nan"), "0.1", None, True, 0.5j):
        with pytest.raises(InputError, match="tol"):
            positive(value, "tol", 1)
    with pytest.raises(LimitError, match="range"):
        positive(Fraction(1, 10**400), "tol")
