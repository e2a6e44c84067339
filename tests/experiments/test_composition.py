from functools import partial

import numpy as np
import pytest

from exacttensor import DimensionTree
from exacttensor.experiments import composition
from exacttensor.experiments.report import Settings


def test_the_function_and_its_tree():
    assert composition.composition(np.array([[1.0] * 8, [0.0] * 8])) == pytest.approx(
        [1, (2 + ((2 + 16 / 81) ** 2 / 9) ** 2) ** 2 / 9]
    )
    assert composition.is_true_tree(DimensionTree.balanced(8, [7, 6, 4, 5, 0, 1, 3, 2]))
    assert not composition.is_true_tree(DimensionTree.from_nested([[0, 1], [[2, 3], [[4, 5], [6, 7]]]]))


def test_the_pairs_are_found_from_a_permuted_tree(monkeypatch, tmp_path):
    monkeypatch.setattr(composition, "trial", partial(composition.trial, tol=2e-5))
    report = composition.run(Settings(samples=1000, plot=tmp_path / "tree.png"))
    (row,) = report.rows
    assert row["error"] < 1e-4
    assert row["storage"] < 800
    assert "Published" in repr(report)
    assert (tmp_path / "tree.png").stat().st_size
