import json

import pytest

from exacttensor.cli.app import run

SQUARE = "solve-linear --dimension 2 --domain 0 1"


def test_solving_saving_and_verifying(tmp_path, capsys):
    saved, picture = tmp_path / "u.npz", tmp_path / "u.png"
    assert run([*SQUARE.split(), "--at", "1/2", "--save", str(saved), "--plot", str(picture), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert float(found["lower_bound"]) < 0.03514425373878843 < float(found["upper_bound"])
    assert float(found["points"][0]["value"]) == pytest.approx(0.0736713532815) and picture.stat().st_size
    assert run(["verify", str(saved)]) == 0 and "Verified" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::exacttensor.errors.ToleranceWarning")
def test_a_miss_exits_with_one(capsys):
    assert run([*SQUARE.split(), "--steps", "1"]) == 1
    assert "NOT met" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--boundary neumann", "singular"), ("--source 1/x[0]", "square integrable"), ("--at 1,2,3", "--at")],
)
def test_bad_input_gets_one_line(capsys, flags, cause):
    assert run(f"{SQUARE} {flags}".split()) == 2
    written = capsys.readouterr()
    assert not written.out and cause in written.err and written.err.count("\n") == 1
