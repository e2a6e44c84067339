import io
import json

import numpy as np
import pandas as pd
import pytest

import exacttensor as et
from exacttensor.cli.app import run
from exacttensor.errors import ExtrapolationWarning


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables")
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    frame = pd.DataFrame(
        {"id": range(200), "=a": a, "b": b, "y": a + 2 * b, "side": np.where(a > 0, "+", "left")}
    )
    frame.to_csv(path / "data.csv", index=False)
    fit = ["fit", f"{path}/data.csv", "--target", "y", "--ignore", "side", "--domain", "-1", "1"]
    assert run([*fit, "--degree", "2", "--save", f"{path}/y.npz"]) == 0
    density = ["density", f"{path}/data.csv", "--ignore", "y"]
    assert run([*density, "--save", f"{path}/density.npz"]) == 0
    return path


@pytest.fixture
def call(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def command(line, code=0):
        capsys.readouterr()
        assert run(line.split()) == code
        output = capsys.readouterr()
        return output.err if code else json.loads(output.out) if "--json" in line else output.out

    return command


def test_predict_matches_columns_by_name(call, folder):
    (folder / "new.csv").write_text("\ufeffNew runs\nnote;B;=a;id\nx;0,25;-0,5;007\n\n;0,5;0,1;008\n")
    assert call("predict y.npz new.csv --json")["predictions"] == pytest.approx([0, 1.1], abs=1e-6)
    assert call("predict y.npz new.csv --keep id").splitlines()[1].startswith("'007,")


@pytest.mark.parametrize("ids", [["1.1", "1.10", "1E5"], ["1.0", "2.0", "-0"], ["+4930123", "+49 30", "=1"]])
def test_a_kept_column_is_the_text_as_typed(call, folder, ids):
    (folder / "ids.csv").write_text("id,=a,b\n" + "".join(f"{one},0.5,0\n" for one in ids))
    assert call("predict y.npz ids.csv --keep id --json")["kept"] == {"id": ids}
    written = [line.split(",")[0] for line in call("predict y.npz ids.csv --keep id").splitlines()[1:]]
    assert written == [f"'{one}" if one[0] in "+=" else one for one in ids]
    assert call("predict y.npz data.csv --keep id --json")["kept"]["id"][:2] == [0, 1]


def test_predict_notes_rows_far_outside_the_domain(folder, capsys):
    (folder / "far.csv").write_text("=a,b\n0,1.01\n0,3\n")
    assert run(["predict", f"{folder}/y.npz", f"{folder}/far.csv"]) == 0
    assert "1 of 2 rows lie well outside the model's domain in 'b'" in capsys.readouterr().err


def test_sobol_gives_the_shares_of_a_sum(call, folder):
    result = call("sobol y.npz --json --output indices.csv")
    assert result["first_order"] == pytest.approx([0.2, 0.8], abs=1e-6)
    assert (result["columns"], result["domain"]) == (["=a", "b"], [[-1, 1]] * 2)
    assert (folder / "indices.csv").read_text().splitlines()[1].startswith("'=a,")
    assert "uniform" in call("sobol y.npz")


def test_declared_categories_may_mix_numbers_and_words(call, folder):
    (folder / "doses.csv").write_text("dose,y\n" + "1,5\n2,7\ncontrol,0\n" * 8)
    assert call("fit doses.csv --target y --discrete dose --json")["domain"] == [["1", "2", "control"]]
    (folder / "grades.csv").write_text("x,grade\n" + "0.1,1\n0.5,2\n0.9,3a\n" * 3)
    assert call("fit grades.csv --target grade --classify --json")["classes"] == ["1", "2", "3a"]


def test_categories_weights_and_outliers_reach_the_fit(call, folder):
    rng = np.random.default_rng(1)
    x, wet, line = rng.uniform(0, 1, 120), rng.random(120) < 0.5, rng.choice([10, 20, 30], 120)
    y, weights = x + wet + (line == 20) + 1e-4 * rng.standard_normal(120), np.ones(120)
    y[5], y[60:], weights[60:] = 1000, -y[60:], 0
    columns = {"x": x, "state": np.where(wet, "wet", "dry"), "line": line, "w": weights, "y": y}
    (folder / "mixed.csv").write_text("A title\n" + pd.DataFrame(columns).to_csv(index=False))
    fit = "fit mixed.csv --target y --weights w --discrete line --domain 0 1 --degree 1 --json"
    facts = call(f"{fit} --robust --save mixed.npz")
    assert (facts["categories"], facts["outlier_lines"]) == (["state", "line"], [8])
    plain = call(f"{fit} --max-rank 1")
    assert (plain["outlier_lines"], plain["suspect_lines"]) == ([], [8])
    (folder / "next.csv").write_text("line,state,x\n20,Wet,0.5\n30,dry,0.25\n")
    assert call("predict mixed.npz next.csv --json")["predictions"] == pytest.approx([2.5, 0.25], abs=1e-2)

    result = call('sobol mixed.npz --law x=normal(0.5,0.1) --law state={"wet":0.1,"dry":0.9} --json')
    assert result["domain"][2] == [10, 20, 30] and "set aside as outliers" in result["warning"]
    assert result["held_out_error"] < result["unexplained"] < 0.01
    variances = np.array([0.01, 0.09, 2 / 9])
    assert result["mean"] == pytest.approx(0.5 + 0.1 + 1 / 3, abs=1e-2)
    assert result["total"] == pytest.approx(variances / variances.sum(), abs=1e-2)


def test_a_basis_a_contrast_and_the_distribution_function_have_flags(call, folder):
    facts = call(
        "fit data.csv --target y --column b --basis b=spline --contrast quantile(0.8) --save q.npz --json"
    )
    assert facts["held_out_risk"] < facts["constant_risk"] / 2
    (folder / "one.csv").write_text("=a,b,side\n2,0,left\n")
    below = pd.read_csv(folder / "data.csv")["y"] < call("predict q.npz data.csv --json")["predictions"]
    assert below.mean() == pytest.approx(0.8, abs=0.03)
    assert call("predict density.npz one.csv --cdf --json")["predictions"] == pytest.approx([0.5], abs=0.1)


def test_a_text_target_makes_a_classifier(call, folder):
    assert call("fit data.csv --target side --ignore y --max-rank 2 --save side.npz --json")["classes"] == [
        "+",
        "left",
    ]
    (folder / "two.csv").write_text("=a,b\n0.7,0\n-0.7,0\n")
    assert call("predict side.npz two.csv") == "prediction\n'+\nleft\n"
    assert call("predict side.npz two.csv --probabilities --json")["probabilities"][0][0] > 0.9


def test_a_classifier_takes_categories(call, folder):
    rng = np.random.default_rng(2)
    x, metal, line = rng.uniform(-1, 1, 90), rng.choice(["Na", "K", "Li"], 90), rng.choice([1, 2, 3], 90)
    grade = np.where((metal == "Li") ^ (line == 2), "pass", "fail")
    pd.DataFrame({"x": x, "metal": metal, "line": line, "grade": grade}).to_csv(folder / "g.csv", index=False)
    facts = call(
        "fit g.csv --target grade --discrete line --domain -1 1 --balanced --max-rank 8 --save g.npz --json"
    )
    assert facts["categories"] == ["metal", "line"] and facts["held_out_accuracy"] > 0.9
    (folder / "h.csv").write_text("x,metal,line\n0,Li,1\n0,Li,2\n0,Na,2\n0,K,3\n")
    assert call("predict g.npz h.csv --json")["predictions"] == ["pass", "fail", "pass", "fail"]
    with pytest.warns(ExtrapolationWarning, match="'metal' that the fit never saw"):
        et.load(folder / "g.npz").predict(pd.DataFrame({"x": [0], "metal": ["Rb"], "line": [1]}))


def test_samples_can_be_read_back_and_conditioned(call):
    call("sample density.npz -n 30 --output drawn.csv")
    logs = call("predict density.npz drawn.csv --json")["predictions"]
    assert np.median(logs) == pytest.approx(np.log(1 / 4), abs=0.4)
    drawn = pd.read_csv(io.StringIO(call("sample density.npz -n 300 --given side=left --given b=0.5")))
    assert list(drawn) == ["'=a", "b", "side"]
    assert (drawn["'=a"] < 0).mean() > 0.85 and set(drawn["b"]) == {0.5}


def test_rows_as_curves(call, folder):
    assert (
        call("density data.csv --ignore side --modes 0.999 --max-rank 1 --save kl.npz --json")["modes"] == 2
    )
    a, b, y = np.array(call("sample kl.npz --json")["samples"]).T
    assert y == pytest.approx(a + 2 * b)
    (folder / "vast.csv").write_text("=a,b,y\n1.7e308,1.7e308,1.7e308\n")
    assert "infinite" in call("predict kl.npz vast.csv", code=2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit data.csv --target z", "no column 'z'"),
        ("density data.csv --ignore id --modes 2", "leave 'side' out"),
        ("sample density.npz -n 50000000", "past that limit"),
        ("fit data.csv --target y --classify", "whole numbers"),
        ("fit data.csv --target y --save data.csv", "input of this command"),
        ("fit absent.csv --target y", "absent.csv"),
        ("predict data.csv data.csv", "not an exacttensor file"),
        ("predict y.npz data.csv --probabilities", "needs a classifier"),
        ("predict y.npz data.csv --cdf", "needs a density"),
        ("fit data.csv --target side --basis spline", "numeric target"),
        ("sample y.npz", "needs a model from density"),
        ("sample density.npz --given side=up", "no label 'up'"),
        ("sample density.npz --given c=1", "NAME=VALUE"),
        ("fit data.csv --target y --weights b", "column 'b': '-0."),
        ("fit data.csv --target y --weights Y", "names the target"),
        ("fit data.csv --target side --robust", "numeric target"),
        ("fit data.csv --target y --balanced", "target of classes"),
        ("sobol y.npz --law data --law uniform", "write NAME=LAW"),
        ("sobol y.npz --law b={1:", "probabilities as"),
        ("sobol density.npz", "numeric target"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(call, line, cause):
    message = call(line, code=2)
    (error,) = (line for line in message.splitlines() if not line.startswith("exacttensor: note:"))
    assert cause in error
