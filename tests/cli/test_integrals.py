import json

import pytest

from exacttensor.bases.catalogue import known_families
from exacttensor.cli.app import run

PAPER = "--basis dirichlet-legendre --size 4 --domain 0 1"


@pytest.fixture
def output(capsys):
    def output(line):
        assert run(["integrals", *line.split()]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in line else text

    return output


def test_matrices(output):
    assert output(f"gram {PAPER} --json")["matrix"][0] == ["6/5", "0", "-1/5", "0"]
    assert output(f"stiffness {PAPER} --json")["matrix"][1][1] == "20"
    assert output(f"moment {PAPER} --power 2 --digits 30 --json")["matrix"][0][1] == "0." + "142857" * 5
    assert r"\frac{6}{5} & 0" in output(f"gram {PAPER} --latex")
    assert output("gram --basis sine --size 1 --domain -pi pi --digits 20 --json")["matrix"] == [
        ["3.1415926535897932385"]
    ]


def test_other_views(output):
    assert "6*x**2 - 6*x" in output(f"functions {PAPER}")
    assert output(f"stiffness {PAPER} --entry 0 0 --json")["integrand"] == "(12*x - 6)**2"
    assert output(f"stiffness {PAPER} --bands --json")["bands"] == [
        {"where": "j = i", "formula": "4*(2*i + 3)"}
    ]
    assert output("matrix --basis hermite --size 2 --weight sech(x) --json")["kind"] == "balls"
    assert output("gram --function exp(-x) --domain 0 oo --json")["matrix"] == [["1/2"]]
    hats = "stiffness --basis piecewise-c0 --size 1 --breakpoints 0 --boundary dirichlet --json"
    assert output(hats)["matrix"] == [["2"]]


def test_parameters(output):
    paper = "--basis dirichlet-legendre --size 2 --domain s t --json"
    assert output(f"gram {paper}")["matrix"][0] == ["6*(-s + t)/5", "0"]
    assert output(f"stiffness {paper} --bands")["bands"][0]["formula"] == "4*(2*i + 3)/(-s + t)"
    assert output("matrix --basis laguerre --size 1 --weight exp(-a*x) --positive a --json")["matrix"] == [
        ["1/(a + 1)"]
    ]


def test_products_and_own_weights(output):
    assert output("products --basis legendre --size 2 --json")["entries"] == [
        {"indices": [0, 0, 0], "value": "2"},
        {"indices": [0, 1, 1], "value": "2/3"},
    ]
    assert "1 1 1 1:  3*pi/8" in output("products --basis chebyshev --size 2 --factors 4 --weight own")


@pytest.mark.parametrize("name", known_families())
def test_every_family_is_offered(output, name):
    assert len(output(f"moment --basis {name} --size 3 --json")["matrix"]) == 3
    assert name in output("families --json")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gram --basis legendr --size 3", "did you mean"),
        ("gram --basis legendre --size 1000000000", "size"),
        ("gram --basis legendre --size 0", "size"),
        ("gram --basis legendre", "--size"),
        ("gram --basis legendre --size 3 --domain 1 0", "reversed"),
        ("gram --basis legendre --size 3 --domain nan 1", "finite"),
        ("gram --basis legendre --size 3 --digits 100000000", "digits"),
        ("gram --basis legendre --size 3 --power 2", "--power"),
        ("gram --basis legendre --size 3 --entry 3 0", "outside"),
        ("moment --basis legendre --size 3 --power 100000", "power"),
        ("moment --basis legendre --size 2000 --power 200", "limit"),
        ("matrix --basis legendre --size 3 --weight y --digits 5", "parameter y"),
        ("gram --basis legendre --size 3 --domain s+1 s", "parameter s"),
        ("gram --basis legendre --size 3 --domain a 0 --positive a", "parameter a"),
        ("gram --basis jacobi --size 3 --alpha -1", "alpha"),
    ],
)
def test_bad_input_gets_one_line(capsys, line, cause):
    assert run(["integrals", *line.split()]) == 2
    written = capsys.readouterr()
    assert not written.out and cause in written.err and written.err.count("\n") == 1


@pytest.mark.parametrize("points", ["-1/2 0 1/2", "-0.5,0,0.5"])
def test_breakpoints_are_listed_with_spaces_or_commas(output, points):
    line = f"--basis piecewise-c0 --size 3 --boundary dirichlet --breakpoints {points} stiffness --json"
    assert output(line)["matrix"][1] == ["-2", "4", "-2"]
