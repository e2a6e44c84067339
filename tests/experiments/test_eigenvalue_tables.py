import csv
import json
from fractions import Fraction

import mpmath
import pytest

import exacttensor as et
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


def test_one_copy_follows_the_full_run():
    short = PaperRun(2, 3, size=22, steps=12)
    full, carried = (short.train(floating(50), one_copy).history for one_copy in (False, True))
    assert full[0] - full[-1] > 0.1
    assert max(abs(a - b) for a, b in zip(full, carried, strict=True)) < 1e-45


def test_a_changed_run_shows_no_published_value():
    changed = et.reproduce(
        "table2", dimension=10, size=12, rank=2, steps=300, learning_rate=0.01, start="1/2"
    )
    (row,) = changed.rows
    assert row["published"] is None and "10.00000345538101" not in str(changed)
    assert "size 12, rank 2, 300 Adam steps of 0.01 from c = 0.5" in str(changed)
    assert 1e-3 < float(row["galerkin_minimum"]) - 10 <= float(row["loss"]) - 10 < 0.5
    (unchanged,) = et.reproduce("table1", dimension=10, size=10, learning_rate="1e-3", start=1).rows
    assert unchanged["published"] == "98.69604401089354"
    (other,) = et.reproduce("table1", dimension=7).rows
    assert other["published"] is None and float(other["loss"]) == pytest.approx(7 * float(mpmath.pi**2))


def test_a_start_past_the_range_of_float64_runs_and_says_so():
    found = et.reproduce("table2", dimension=512, start=1, rank=1)
    assert "past the range of float64" in " ".join(str(found).split())
    assert 512 < float(found.rows[0]["upper_bound"]) < 513


def test_monomial_assembly_takes_the_loss_below_the_minimum_and_is_blamed():
    found = et.reproduce("table2", dimension=10, size=30, assembly="monomial", rank=1, steps=2000)
    (row,) = found.rows
    assert float(row["loss"]) < 10 < float(row["upper_bound"])
    assert "errors in the matrices" in " ".join(str(found).split())


def test_a_flag_between_numbers_that_print_alike_says_how_far():
    (line,) = (
        one for one in str(et.reproduce("table1", digits=16, dimension=10)).splitlines() if "our loss" in one
    )
    assert "BELOW" not in line or ", by " in line


def test_tables_come_as_latex_and_csv(tmp_path, capsys):
    rows, picture = tmp_path / "rows.csv", tmp_path / "losses.png"
    flags = ["--dimension", "10", "--latex", "--csv", str(rows), "--plot", str(picture)]
    assert run(["reproduce", "table1", *flags]) == 0
    assert r"$10$ & published & $98.69604401089354$ & $-4.68 \times 10^{-16}$" in capsys.readouterr().out
    (row,) = csv.DictReader(rows.read_text().splitlines())
    assert (row["published"], row["errors.published"]) == ("98.69604401089354", "-4.68e-16")
    assert picture.stat().st_size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--digits", "0"], "digits"),
        (["--digits", "99999999"], "limit"),
        (["--digits", "many"], "--digits"),
        (["table9"], "table9"),
        (["table1", "--samples", "5"], "--samples"),
        (["table1", "--size", "0"], "size"),
        (["table1", "--rank", "100"], "rank²"),
        (["table1", "--start", "0"], "start"),
        (["table1", "--learning-rate", "fast"], "learning rate"),
        (["table1", "--assembly", "monomials"], "did you mean 'monomial'"),
        (["markov", "--learning-rate", "0.1"], "--learning-rate does not apply"),
        (["--json", "--latex"], "not both"),
    ],
)
def test_bad_input_gets_one_line(capsys, arguments, cause):
    assert run(["reproduce", *arguments]) == 2
    output = capsys.readouterr()
    assert not output.out and len(output.err.splitlines()) == 1 and cause in output.err
