"""The three solvers take the same flags for a problem."""

import json

import numpy as np
import pytest

from exacttensor.cli.app import run


def output(capsys, line):
    assert run([*line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_each_variable_may_have_its_own_domain(capsys):
    data = output(capsys, "solve --dimension 3 --domain 0 pi line -pi pi --potential y^2 --no-lower")
    assert float(data["upper_bounds"][0]) == pytest.approx(1 + 1 + 1 / 4, rel=1e-12)


def test_an_end_without_a_partner_is_named(capsys):
    assert run(["solve", "--dimension", "2", "--domain", "line", "0"]) == 2
    assert "'0' has no partner" in capsys.readouterr().err


def test_evolve_needs_no_file(capsys):
    problem = "--dimension 1 --domain line --kinetic 1/2 --potential x^2/2"
    data = output(capsys, f"evolve {problem} --start exp(-(x-1)^2/2) --times 1 2 --observable x")
    assert data["values"]["x"] == pytest.approx(np.cos([1, 2]), abs=1e-5)
