import json
import math
from pathlib import Path

import pytest

from exacttensor.cli.app import run

QUARTIC = str(Path(__file__).parents[2] / "examples" / "quartic-2d.toml")


@pytest.fixture
def solve(capsys):
    def solve(*arguments, code=0):
        assert run(["solve", *map(str, arguments), "--json"]) == code
        captured = capsys.readouterr()
        return captured.err if code == 2 else json.loads(captured.out)

    return solve


def test_json_has_bounds_as_text(solve):
    data = solve(QUARTIC, "--tol", "1e-9")
    assert float(data["lower_bounds"][0]) < 2.952050091962874 < float(data["upper_bounds"][0])
    assert data["eigenvalues"] == data["upper_bounds"] and isinstance(data["eigenvalues"][0], str)
    assert data["converged"] is True and set(data["seconds"]) == {"solve", "certify"}


@pytest.mark.parametrize(
    ("domain", "potential", "level"),
    [
        (["-pi/2", "pi/2"], "-1", 0),
        (["line"], "x[0]^2", 1),
        (["half-line"], "x[0]^2", 3),
        (["0", "1"], "0", math.pi**2),
    ],
)
def test_flags_replace_the_file(solve, domain, potential, level):
    data = solve("--dimension", 1, "--domain", *domain, "--potential", potential, "--no-lower")
    assert float(data["eigenvalues"][0]) == pytest.approx(level, abs=1e-12)


@pytest.mark.parametrize("sizes", [["6", "8"], ["6,8"], ["6", "--size", "8"]])
def test_a_size_for_each_variable(solve, sizes):
    assert solve("--size", *sizes, QUARTIC, "--no-lower")["sizes"] == [6, 8]


def test_exit_codes(solve):
    assert solve(QUARTIC, "--steps", 1, "--no-lower")["converged"] is False
    assert "steps" in solve(QUARTIC, "--steps", 1, "--tol", "1e-12", "--no-lower", code=1)["reason"]
    assert "unbounded below" in solve(QUARTIC, "--potential", "x[0]^3 + x[1]^2", code=2)
    assert "does not confine" in solve(QUARTIC, "--potential", "sin(x[0]*x[1])", code=2)
    assert "--dimension and --domain" in solve(code=2)
    assert "--size takes whole numbers" in solve(QUARTIC, "--size", "many", code=2)
    assert "cannot write" in solve(QUARTIC, "--save", QUARTIC, code=2)


def test_save_plot_and_continue(solve, tmp_path):
    saved, picture = tmp_path / "first.npz", tmp_path / "first.svg"
    first = solve(QUARTIC, "--tol", "1e-2", "--states", 3, "--save", saved, "--plot", picture, "--no-lower")
    second = solve("--start", saved, "--save", saved, "--no-lower")
    assert float(second["eigenvalues"][2]) == pytest.approx(6.4629059998638721, rel=1e-13)
    assert float(second["eigenvalues"][2]) < float(first["eigenvalues"][2]) and "<svg" in picture.read_text()


def test_each_variable_may_have_its_own_boundary_and_kinetic_constant(solve):
    line = "--dimension 2 --domain 0 pi --boundary neumann dirichlet --kinetic 2 5 --states 2"
    data = solve(*line.split())
    assert list(map(float, data["eigenvalues"])) == pytest.approx([5, 7])


def test_a_descent_that_misses_by_default_exits_with_one(solve):
    line = "--dimension 2 --domain 0 1 --potential x*y --method gd --learning-rate 1e-9 --no-lower"
    assert not solve(*line.split(), code=1)["converged"]
    assert not solve(*line.split(), "--steps", 3)["converged"]
