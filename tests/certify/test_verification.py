import json
from dataclasses import replace

import pytest
from flint import arb

import exacttensor as et
from exacttensor.arithmetic import Balls
from exacttensor.bases import derivation
from exacttensor.bases.exact.cache import cached
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.certify import certify
from exacttensor.certify.continuum import Continuum
from exacttensor.cli.app import run
from exacttensor.errors import InputError
from tests.certify.states import leading


@pytest.fixture(scope="module")
def result():
    return et.solve(et.Problem.from_file("examples/quartic-2d.toml"), size=10, rank=4)


def claiming(result, **fields):
    return replace(result, certificate=replace(result.certificate, **fields))


def moved(values, step):
    with Balls(60).context():
        return tuple(value + step for value in values)


def verify_file(result, tmp_path, capsys):
    """Save through the library, so that every checksum is in order."""
    result.save(tmp_path / "result.npz")
    code = run(["verify", str(tmp_path / "result.npz"), "--json"])
    return code, json.loads(capsys.readouterr().out)


def test_an_honest_result_is_verified(result, tmp_path, capsys):
    code, output = verify_file(result, tmp_path, capsys)
    assert code == 0 and output["verified"] and not output["failures"]
    assert output["upper_bounds"] == [str(result.upper_bounds[0])]
    assert output["lower_bounds"] == [str(result.lower_bounds[0])]
    assert et.Problem.from_record(output["problem"]) == result.problem
    assert et.verify(result) and "Verified" in repr(et.verify(tmp_path / "result.npz"))


def test_weaker_claims_are_implied(result):
    stored = result.certificate
    assert et.verify(claiming(result, ritz_values=moved(stored.ritz_values, 1), lower_points=(arb(-5),)))


FORGERIES = {
    "upper bound": lambda r: claiming(r, ritz_values=moved(r.certificate.ritz_values, -2e-15)),
    "lower bound": lambda r: claiming(r, lower_points=moved(r.certificate.lower_points, 2e-15)),
    "no such state": lambda r: claiming(
        replace(r, losses=(3.0, 9.0)),
        ritz_values=(arb(3), arb(9)),
        lower_points=(arb(2), None),
        reasons=(None, "none"),
        residuals=(None, None),
    ),
    "states give": lambda r: replace(r, function=r.function.truncate(ranks=1)),
    "none is proved": lambda r: replace(
        r, problem=et.Problem(2, "line", potential="x[0]^2 + x[1]^2 + x[0]^3")
    ),
    "lives on": lambda r: replace(r, function=et.TreeFunction(r.function.tensor, Legendre(10))),
    "zero": lambda r: replace(r, function=r.function * 0),
}


@pytest.mark.parametrize("words", FORGERIES)
def test_a_claim_that_is_not_implied_fails(words, result, tmp_path, capsys):
    code, output = verify_file(FORGERIES[words](result), tmp_path, capsys)
    assert code == 1 and not output["verified"] and words in " ".join(output["failures"])


def test_the_last_digit_counts_at_high_precision():
    result = et.solve(et.Problem(3, (0, 1)), digits=40)
    assert et.verify(result)
    assert not et.verify(claiming(result, ritz_values=moved(result.certificate.ritz_values, -1e-38)))
    assert not et.verify(claiming(result, lower_points=moved(result.certificate.lower_points, 1e-38)))


def test_a_false_continuum_fails():
    result = et.solve(et.Problem(1, "half-line", potential="-2/x[0]"))
    assert et.verify(result)
    for forged in (Continuum(1.0), Continuum(-9.0, -8.0)):
        assert "continuum" in et.verify(claiming(result, continuum=forged)).failures[0]


def test_other_files_are_bad_input(result, tmp_path, capsys):
    result.function.save(tmp_path / "function.npz")
    with pytest.raises(InputError, match="TreeFunction"):
        et.verify(tmp_path / "function.npz")
    for path in (tmp_path / "function.npz", tmp_path / "missing.npz", "examples/mathieu.toml"):
        assert run(["verify", str(path)]) == 2
        assert capsys.readouterr().err.count("\n") == 1


def test_a_poisoned_cache_is_not_believed(tmp_path, monkeypatch):
    monkeypatch.setenv("EXACTTENSOR_CACHE", str(tmp_path))
    problem, space = et.Problem(1, (0, "7/9")), DirichletLegendre(1, (0, "7/9"))
    honest = et.solve(problem, size=1, lower=False)
    with monkeypatch.context() as patch:  # halve the stiffness on its way to the folder
        patch.setattr(
            derivation, "cached", lambda key, build: cached(key, lambda: build() * (1 - key[3][0] / 2))
        )
        monkeypatch.setenv("EXACTTENSOR_CACHE", str(tmp_path / "poisoned"))
        derivation.remembered.cache_clear()
        certify(problem, leading(space), lower=False)
    derivation.remembered.cache_clear()
    forged = replace(
        honest, function=leading(space), certificate=certify(problem, leading(space), lower=False)
    )
    assert forged.upper_bounds[0] < 0.6 * honest.upper_bounds[0]
    assert "upper bound" in et.verify(forged).failures[0]
