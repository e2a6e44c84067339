"""Assignments and intensities, against a dense matrix in the harmonic basis."""

import json
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import exacttensor as et
from exacttensor.cli.app import run
from exacttensor.eigen.assignments import large_entries
from exacttensor.errors import InputError

WATER = Path(__file__).parents[2] / "examples" / "water.toml"
FREQUENCIES, SIZE = [1000, 2010], 14
ROWS = {(0, 0, 1): 60, (0, 0, 0, 0): 3, (1, 1, 1, 1): 2}
"""A Fermi resonance of 2ν₁ and ν₂."""


def product(*powers):
    ladder = np.diag(np.sqrt(np.arange(1, SIZE + 4) / 2), 1)
    return reduce(np.kron, (np.linalg.matrix_power(ladder + ladder.T, n)[:SIZE, :SIZE] for n in powers))


@pytest.fixture(scope="module")
def resonance():
    problem = et.Problem.from_force_field(ROWS, FREQUENCIES, first_index=0, convention="coefficients")
    quanta = np.indices((SIZE, SIZE)).reshape(2, -1).T
    terms = (value * product(key.count(0), key.count(1)) for key, value in ROWS.items())
    levels, states = np.linalg.eigh(np.diag((quanta + 0.5) @ FREQUENCIES) + sum(terms))
    return et.solve(problem, states=4, atol=1e-6, lower=False), levels[:4], states[:, :4].T


def test_assignments_are_the_overlaps_with_harmonic_products(resonance):
    result, _, states = resonance
    for assignment, state in zip(result.assignments, states, strict=True):
        state = (state * np.sign(state[np.abs(state).argmax()])).reshape(SIZE, SIZE)
        expected = {tuple(index): state[tuple(index)] for index in np.argwhere(state**2 >= 0.02)}
        assert dict(assignment.components) == pytest.approx(expected, abs=1e-4)
    assert [str(one) for one in result.assignments[:2]] == ["1.00 ground", "1.00 ν₁"]
    assert all(name in str(result.assignments[2]) for name in ("2ν₁", "ν₂")) and "1.00 ν₁" in str(result)


def test_intensities_are_those_of_the_dense_states(resonance):
    result, levels, states = resonance
    moments = [
        states @ dipole @ states[0] for dipole in (product(1, 0) + product(2, 0) / 10, product(0, 1) / 2)
    ]
    expected = 2.506643 * (levels - levels[0]) * np.sum(np.square(moments), axis=0)
    assert result.intensities(["x[0] + x[0]^2/10", "x[1]/2"]) == pytest.approx(expected, rel=1e-3)
    with pytest.raises(InputError, match="need a dipole"):
        result.plot_spectrum()


@pytest.mark.parametrize("tree", ["linear", "balanced", "tucker", [[2, 0], [3, 1]]])
def test_no_large_entry_is_missed(tree):
    dense = np.random.default_rng(0).standard_t(2, size=(3, 4, 2, 5))
    dense /= np.linalg.norm(dense)
    indices, entries = large_entries(et.TreeTensor.from_dense(dense, tree), 0.01)
    assert sorted(indices.tolist()) == np.argwhere(dense**2 >= 0.01).tolist()
    assert entries[:, 0] == pytest.approx(dense[tuple(indices.T)])


def test_only_normal_coordinates_have_assignments():
    with pytest.raises(InputError, match="normal coordinates"):
        _ = et.solve(et.Problem(1, "line", potential="x^2 + x"), lower=False).assignments


def test_the_command_assigns_water_and_draws_its_spectrum(tmp_path, capsys):
    line = [
        "solve",
        str(WATER),
        "--states",
        "5",
        "--size",
        "12",
        "--json",
        "--save",
        str(tmp_path / "w.npz"),
    ]
    assert run([*line, "--dipole", "0.1*x[2]", "--spectrum", str(tmp_path / "w.png")]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [one.split(" ")[1].rstrip(",") for one in facts["assignments"]] == [
        "ground",
        "ν₁",
        "2ν₁",
        "ν₂",
        "ν₃",
    ]
    assert facts["intensities"] == pytest.approx([0, 0, 0, 0, 2.5066 * 3900 * 0.01 / 2], rel=0.03, abs=1e-3)
    assert et.load(tmp_path / "w.npz").intensities() == pytest.approx(facts["intensities"], abs=1e-9)
    assert (tmp_path / "w.png").stat().st_size > 5000
