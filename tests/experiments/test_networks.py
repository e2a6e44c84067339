import json
import math
import struct

import numpy as np
import pytest
from sklearn.datasets import load_digits

from exacttensor.cli.app import run
from exacttensor.experiments import tnn


@pytest.fixture
def folder(tmp_path):
    """The small digits, under MNIST's names."""
    digits = load_digits()
    for prefix, rows in (("train", slice(1500)), ("t10k", slice(1500, None))):
        for name, array in (("images-idx3", 15 * digits.images[rows]), ("labels-idx1", digits.target[rows])):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (tmp_path / f"{prefix}-{name}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())
    return tmp_path


def test_table3_trains_four_models_on_the_files_given(folder, capsys):
    assert run(["reproduce", "table3", "--data", str(folder), "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    accuracies = {row["model"]: row["accuracy"] for row in output["rows"]}
    assert list(accuracies) == ["fnn", "linear", "pltm", "tnn"]
    assert min(accuracies.values()) > 0.3  # a few dozen steps; guessing gives 0.1
    assert accuracies["pltm"] > 0.9
    assert "not MNIST's" in output["notes"][-1]


def test_table3_names_a_truncated_file(folder, capsys):
    path = folder / "t10k-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-1])
    assert run(["reproduce", "table3", "--data", str(folder)]) == 2
    assert f"{path} is truncated" in capsys.readouterr().err


def test_the_comparison_measures_each_model_from_the_true_level(monkeypatch, capsys):
    monkeypatch.setattr(tnn, "STEPS", 200)
    assert run(["reproduce", "tnn", "--dimension", "2", "--json"]) == 0
    rows = {(row["problem"], row["model"]): row for row in json.loads(capsys.readouterr().out)["rows"]}
    levels = {"laplacian": 2 * math.pi**2, "oscillator": 2 * 1.000000000153434264}
    assert len(rows) == 6
    for (problem, model), row in rows.items():
        assert row["error"] == pytest.approx(abs(float(row["eigenvalue"]) / levels[problem] - 1), abs=1e-15)
        assert row["error"] < 1e-2
        assert (row["upper_bound"] is None) == (model == "tnn")
    assert rows["laplacian", "pltm"]["accuracy_gain"] > 1000
