import json
from fractions import Fraction

import mpmath
import pytest

from exacttensor.arithmetic import floating
from exacttensor.cli.app import run
from exacttensor.experiments.hu_jin import PaperRun

# Per dimension, from the generalised eigenproblem in mpmath and from a root of 1F1.
MINIMA = {
    1: Fraction("9.8696044010893587028990673249208795483056400069"),
    2: Fraction("1.0000000403390499256621933954666567953142099536"),
}
TRUE_OSCILLATOR = Fraction("1.000000000153434263978237227567344572058137225189489369458489588")


def rows_of(capsys, *arguments):
    assert run(["reproduce", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)["rows"]


def test_float64_tables(capsys):
    rows = rows_of(capsys)
    assert [(row["table"], row["dimension"]) for row in rows] == [(1, 10), (1, 512), (2, 10), (2, 512)]
    for row in rows:
        assert Fraction(row["upper_bound"]) >= MINIMA[row["table"]] * row["dimension"]
        assert float(row["upper_bound"]) == pytest.approx(float(row["loss"]), rel=1e-13)
        assert "upper_bound" not in row["flags"]
    for row, tolerance in zip(rows, (1e-14, 1e-13), strict=False):
        assert float(row["loss"]) == pytest.approx(row["dimension"] * float(mpmath.pi**2), rel=tolerance)
    impossible = [sorted(key for key in row["flags"] if key.startswith("published")) for row in rows]
    assert impossible == [["published"], [], ["published_error"], ["published", "published_error"]]


def test_fifty_digit_minima(capsys):
    rows = rows_of(capsys, "--digits", "50", "--dimension", "512")
    for row in rows:
        assert abs(Fraction(row["galerkin_minimum"]) / 512 / MINIMA[row["table"]] - 1) < 1e-45
        assert Fraction(row["upper_bound"]) > Fraction(row["galerkin_minimum"])
        assert row["one_copy"] and "loss" not in row["flags"]
    assert abs(Fraction(rows[1]["true_value"]) / 512 - TRUE_OSCILLATOR) < 1e-49


def test_one_copy_follows_the_full_run(monkeypatch):
    monkeypatch.setattr(PaperRun, "steps", 12)
    short = PaperRun(2, 3, "", "")
    full, carried = (short.train(floating(50), one_copy).history for one_copy in (False, True))
    assert full[0] - full[-1] > 0.1
    assert max(abs(a - b) for a, b in zip(full, carried, strict=True)) < 1e-45


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--digits", "0"], "digits"),
        (["--digits", "99999999"], "limit"),
        (["--digits", "many"], "--digits"),
        (["table9"], "table9"),
        (["table1", "--samples", "5"], "--samples"),
        (["table1", "--dimension", "7"], "10 and 512"),
    ],
)
def test_bad_input_gets_one_line(capsys, arguments, cause):
    assert run(["reproduce", *arguments]) == 2
    output = capsys.readouterr()
    assert not output.out and len(output.err.splitlines()) == 1 and cause in output.err
