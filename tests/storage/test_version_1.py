"""Files of each kind, saved by release 0.1.0 in format version 1, give the values that they gave there."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import exacttensor as et

FOLDER = Path(__file__).parent / "version_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
POINTS = np.array([[0.1, 0.2, 0.3], [0.7, 0.5, 0.9], [0.4, 0.8, 0.05]])
TABLE = pd.DataFrame({"metal": ["steel", "tin", "tin"], "load": [3.5, 0.4, 40.0], "rain": [0.0, 0.7, 2.0]})
CURVES = np.exp(-(((np.linspace(0, 1, 20) - np.array([[0.45], [0.55]])) / 0.2) ** 2))


def numbers(*values):
    return [float(v) for value in values for v in np.ravel(np.asarray(value, dtype=object))]


def bounds(result):
    return [str(v) for v in (*result.upper_bounds, *result.lower_bounds)]


def at(function, dimension):
    return numbers(function(POINTS[:, :dimension]))


PROBES = {
    "result-float64": lambda r: [bounds(r), at(r.states[1], 2)],
    "result-digits": lambda r: [bounds(r), at(r.states[0], 1)],
    "result-piecewise": lambda r: [bounds(r), at(r.states[0], 1)],
    "result-chain": lambda r: [bounds(r)],
    "result-adam": lambda r: [bounds(r), at(r.states[0], 2)],
    "result-network": lambda r: [numbers(r.eigenvalues), at(r.states[0], 2)],
    "certificate": lambda c: [bounds(c)],
    "network-function": lambda f: [at(f, 2)],
    "tensor-float64": lambda t: [numbers(t.to_dense())],
    "tensor-digits": lambda t: [numbers(t.to_dense())],
    "tensor-rational": lambda t: [[str(t[1, 2, 0])]],
    "tree-function": lambda f: [[str(f.variance())]],
    "cp-tensor": lambda t: [numbers(t.to_dense())],
    "cp-function": lambda f: [at(f, 3)],
    "regressor": lambda m: [numbers(m.predict(POINTS), m.sobol_indices().total)],
    "regressor-cp": lambda m: [numbers(m.predict(POINTS))],
    "regressor-table": lambda m: [numbers(m.predict(TABLE))],
    "classifier": lambda m: [numbers(m.predict_proba(POINTS)), list(map(str, m.predict(POINTS)))],
    "classifier-table": lambda m: [numbers(m.predict_proba(TABLE))],
    "density": lambda m: [numbers(m.score_samples(POINTS), m.marginal([0, 2]).pdf(POINTS[:, :2]))],
    "density-tree": lambda m: [numbers(m.score_samples(POINTS))],
    "density-l2": lambda m: [numbers(m.pdf(POINTS))],
    "density-table": lambda m: [numbers(m.score_samples(TABLE))],
    "density-ratings": lambda m: [numbers(m.score_samples([[1, 2, 2, 1, 3], [0, 0, 1, 0, 0]]))],
    "curves": lambda m: [numbers(m.transform(CURVES))],
}


@pytest.mark.filterwarnings("ignore::exacttensor.errors.ExtrapolationWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_opens_whole_and_survives_saving_again(name, tmp_path):
    opened = et.load(FOLDER / f"{name}.npz")
    opened.save(tmp_path / "again.npz")
    for one in (opened, et.load(tmp_path / "again.npz")):
        for found, expected in zip(PROBES[name](one), EXPECTED[name], strict=True):
            assert found == (expected if isinstance(expected[0], str) else pytest.approx(expected, rel=1e-9))


@pytest.mark.parametrize("name", ["float64", "digits", "piecewise", "chain", "adam"])
def test_a_result_still_verifies(name):
    assert et.verify(FOLDER / f"result-{name}.npz")
