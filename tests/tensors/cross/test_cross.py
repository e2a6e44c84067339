import pickle
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import RATIONALS, Real
from exacttensor.errors import (
    FileFormatError,
    FunctionError,
    InputError,
    LimitError,
    MismatchError,
    NonFiniteError,
    ToleranceWarning,
)

TREES = ["linear", "balanced", "tucker", [[0, 3], [1, 2, 4]], [2, [[4, 0], [3, 1]]]]


def hilbert(indices):
    return 1 / (1 + indices.sum(axis=1))


def dense(function, shape):
    return function(np.indices(shape).reshape(len(shape), -1).T).reshape(shape)


def distance(tensor, array):
    scale = np.abs(array).max()
    return np.linalg.norm(tensor.to_dense() / scale - array / scale) / np.linalg.norm(array / scale)


class Watched:
    def __init__(self, function=hilbert, fails_after=np.inf):
        self.function, self.seen, self.fails_after = function, [], fails_after

    def __call__(self, indices):
        if len(self.seen) > self.fails_after:
            raise KeyboardInterrupt
        self.seen += map(tuple, indices.tolist())
        return self.function(indices)


@pytest.mark.parametrize("tree", TREES, ids=str)
def test_the_tolerance_is_met_on_any_tree_and_no_call_is_repeated(tree):
    watched, shape = Watched(), (9, 12, 7, 10, 11)
    found = et.cross(watched, shape, tol=1e-6, tree=tree)
    assert found.converged and distance(found.tensor, dense(hilbert, shape)) < 2e-6
    assert found.calls == len(watched.seen) == len(set(watched.seen)) < np.prod(shape)


@pytest.mark.parametrize("tree", TREES, ids=str)
def test_a_planted_tensor_is_recovered_at_its_own_ranks(tree):
    planted = et.TreeTensor.random([6] * 5, 3, tree, seed=1)
    found = et.cross(planted.entries, planted.shape, tree=tree)
    assert found.tensor.ranks == planted.ranks and distance(found.tensor, planted.to_dense()) < 1e-12


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda i: np.sin(i[:, 0] * i[:, 5] / 7), [6] * 6),  # only the two ends are coupled
        (lambda i: 1.0 * (i[:, 1] == i[:, 2]), [3, 9, 9, 2]),
        (lambda i: 1e200 * np.exp(-((i - 4.0) ** 2).sum(axis=1) - (i[:, 0] - i[:, 2]) ** 2), [9] * 4),
        (lambda i: 1e-200 * hilbert(i), [8, 1, 8]),
        (lambda i: i.max(axis=1), [5] * 5),
        (lambda i: i[:, 0] ** 2, [7]),
    ],
)
def test_awkward_tensors(function, shape):
    found = et.cross(function, shape, tol=1e-9)
    assert found.converged and distance(found.tensor, dense(function, shape)) < 1e-8


def test_a_needle_is_reported_as_unseen_and_found_from_a_start():
    def needle(indices):
        return 1.0 * (indices == [7, 2, 3] * 3).all(axis=1)

    with pytest.warns(ToleranceWarning, match="start"):
        assert not et.cross(needle, [10] * 9).converged
    assert et.cross(needle, [10] * 9, start=[[7, 2, 3] * 3]).tensor.sum() == 1


def test_n_digits():
    one = Real(1, 40)
    found = et.cross(lambda indices: one / (1 + indices.sum(axis=1)), [6] * 4, digits=40, tol=1e-33)
    assert abs(found.tensor[5, 0, 3, 4] * 13 - 1) < 1e-32
    with pytest.warns(ToleranceWarning, match="float64"):
        et.cross(hilbert, [30] * 4, digits=40)


def test_quantised_variables():
    found = et.cross(lambda i: np.exp(-((20 * (i[:, 0] / 2**40 - 0.3)) ** 2)), [2**40], quantise=True)
    assert found.converged and found.tensor.shape == (2,) * 40 and found.calls < 20_000
    assert found.tensor.sum() / 2**40 == pytest.approx(np.sqrt(np.pi) / 20, rel=1e-9)
    assert found.quantisation.indices(found.tensor.maximum().index) / 2**40 == pytest.approx(0.3, abs=1e-4)
    mixed = et.cross(lambda i: np.sin(i[:, 0] / 300 + i[:, 1] / 7), [1000, 12], quantise=True)
    assert mixed.tensor.shape == (2, 2, 2, 5, 5, 5, 2, 2, 3)
    assert mixed.entries([[999, 7], [1, 0]]) == pytest.approx(np.sin([999 / 300 + 1, 1 / 300]))


@pytest.mark.parametrize(("limit", "value"), [("max_calls", 3000), ("max_rank", 3)])
def test_a_limit_ends_the_run_with_what_it_has(limit, value):
    with pytest.warns(ToleranceWarning, match=limit):
        found = et.cross(hilbert, [20] * 4, tol=1e-12, **{limit: value})
    assert not found.converged and found.error / 5 < distance(found.tensor, dense(hilbert, [20] * 4)) < 0.1


def test_a_killed_run_resumes_without_repeating_a_call(tmp_path):
    first, second, file = Watched(fails_after=1500), Watched(), tmp_path / "calls.db"
    with pytest.raises(KeyboardInterrupt):
        et.cross(first, [10] * 4, checkpoint=file)
    resumed, whole = et.cross(second, [10] * 4, checkpoint=file), et.cross(hilbert, [10] * 4)
    assert not set(first.seen) & set(second.seen) and len(first.seen) + len(second.seen) == whole.calls
    assert np.array_equal(resumed.tensor.to_dense(), whole.tensor.to_dense())
    with pytest.raises(MismatchError, match="4 variables"):
        et.cross(hilbert, [10] * 3, checkpoint=file)


def test_another_file_is_refused_and_left_alone(tmp_path):
    text, database = tmp_path / "notes.txt", tmp_path / "other.db"
    text.write_text("These are my notes, and no database.")
    with sqlite3.connect(database) as other:
        other.execute("CREATE TABLE mine (x)")
    for file in (text, database):
        before = file.read_bytes()
        with pytest.raises(FileFormatError, match=file.name):
            et.cross(hilbert, [4, 4], checkpoint=file)
        assert file.read_bytes() == before


def test_executors_give_the_same_tensor():
    distributed = pytest.importorskip("distributed")
    serial = et.cross(hilbert, [5] * 3)
    with ThreadPoolExecutor(3) as threads:
        assert (
            et.cross(hilbert, [5] * 3, executor=threads).tensor.to_dense().tolist()
            == serial.tensor.to_dense().tolist()
        )
    with distributed.Client(
        processes=False, dashboard_address=None, n_workers=1, set_as_default=False
    ) as client:
        found = et.cross(lambda i: 1 / (1 + i.sum(axis=1)), [5] * 3, executor=client.get_executor())
    assert np.array_equal(pickle.loads(pickle.dumps(found)).tensor.to_dense(), serial.tensor.to_dense())


@pytest.mark.parametrize("vectorised", [True, False])
@pytest.mark.parametrize(
    ("fault", "error"), [("raise", FunctionError), (np.nan, NonFiniteError), (None, FunctionError)]
)
def test_a_fault_names_its_point_and_keeps_the_calls(fault, error, vectorised):
    def faulty(indices):
        rows = np.atleast_2d(indices)
        is_bad = (rows == [2, 3, 1]).all(axis=1)
        if fault == "raise" and is_bad.any():
            raise ZeroDivisionError("no mesh")
        values = np.where(is_bad, 0 if fault == "raise" else fault, hilbert(rows))
        return values if vectorised else values[0]

    with pytest.raises(error, match=r"\[2, 3, 1\]") as raised:
        et.cross(faulty, [5] * 3, vectorised=vectorised)
    kept, mended = len(raised.value.calls.values), Watched()
    assert (
        et.cross(mended, [5] * 3, checkpoint=raised.value.calls).calls == kept + len(mended.seen) == 125
        and kept
    )


@pytest.mark.parametrize(
    ("function", "settings", "error", "cause"),
    [
        (lambda i: i, {}, MismatchError, "one number a point"),
        (lambda i: 1j * i[:, 0], {}, FunctionError, "real"),
        ("x", {}, InputError, "function"),
        (hilbert, {"shape": 5}, InputError, "list of sizes"),
        (hilbert, {"shape": [2**40]}, LimitError, "quantise"),
        (hilbert, {"shape": [2] * 5000}, LimitError, "variables"),
        (hilbert, {"tol": 2}, InputError, "tol"),
        (hilbert, {"arithmetic": RATIONALS}, InputError, "floating point"),
        (hilbert, {"start": [[9, 9]]}, IndexError, "9"),
    ],
)
def test_bad_input_is_named(function, settings, error, cause):
    with pytest.raises((error, InputError) if error is IndexError else error, match=cause):
        et.cross(function, **{"shape": [4, 4], **settings})


@pytest.mark.parametrize("tree", TREES[:2])
def test_map_and_division_agree_with_dense_arrays(tree):
    a, b = (et.TreeTensor.random([5] * 5, 2, tree, seed=seed) for seed in (0, 1))
    b = et.CPTensor.random([5] * 5, 2) + 1 if tree == "linear" else b + 1
    x, y = a.to_dense(), b.to_dense()
    assert distance(a.map(lambda v: np.exp(10 * v), tol=1e-8), np.exp(10 * x)) < 3e-8
    assert distance(a.map(np.hypot, b), np.hypot(x, y)) < 3e-10
    assert distance(a / b, x / y) < 3e-10 and distance(2 / b, 2 / y) < 3e-10


def test_map_keeps_digits_and_names_a_bad_entry():
    tensor = et.TreeTensor.random([4] * 3, 2, digits=30)
    assert abs(tensor.map(np.exp)[1, 2, 3] - np.exp(tensor[1, 2, 3])) < 1e-24
    with pytest.raises(NonFiniteError, match=r"at \[\d, \d, \d\]"):
        tensor.map(np.log)
    with pytest.raises(MismatchError, match="shapes differ"):
        tensor.map(np.add, et.TreeTensor.random([4, 4, 5], 1))
