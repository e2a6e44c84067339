"""Solves out of reach are refused before any work, and those that users bring are not."""

import pytest

import exacttensor as et
from exacttensor.cli.app import run
from exacttensor.eigen import on_bases
from exacttensor.errors import LimitError

CHAIN = "sum(x[i]^2 for i in range(d)) + sum(x[i]*x[i+1] for i in range(d-1))/3"


class BeganError(Exception):
    """The solve got past its checks."""


@pytest.fixture(autouse=True)
def no_work(monkeypatch):
    def begin(problem):
        raise BeganError

    monkeypatch.setattr(on_bases, "unbounded_reason", begin)


@pytest.mark.parametrize(
    ("dimension", "options", "message"),
    [
        (2, {"digits": 300}, "at most 250 digits"),
        (2, {"digits": 10_000, "tol": 1e-40}, "at most 250 digits"),
        (2, {"method": "adam", "digits": 10_000}, "at most 1,000 digits.*lower digits"),
        (2, {"size": 2000, "digits": 100}, "multiplications.*lower size, or digits"),
        (100, {"size": 2000}, "bytes of memory.*lower size"),
        (10, {"method": "adam", "rank": 1000}, "bytes of memory.*lower rank"),
        (12, {"method": "lbfgs", "rank": 1000, "tree": "balanced"}, "lower rank"),
        (300, {"states": 500}, "fewer states"),
    ],
)
def test_a_solve_out_of_reach_names_what_to_change(dimension, options, message):
    with pytest.raises(LimitError, match=message):
        et.solve(et.Problem(dimension, "line", potential=CHAIN), **options)


@pytest.mark.parametrize(
    ("dimension", "options"),
    [
        (2, {"digits": 250}),
        (2, {"method": "adam", "digits": 1000}),
        (1, {"method": "adam", "digits": 10_000}),
        (2, {"size": 2000}),
        (1, {"states": 500, "digits": 50}),
        (12, {"states": 100}),
        (512, {"method": "adam", "rank": 50, "size": 22, "digits": 50}),
    ],
)
def test_large_solves_are_let_through(dimension, options):
    with pytest.raises(BeganError):
        et.solve(et.Problem(dimension, "line", potential=CHAIN), **options)


def test_too_many_variables_are_refused_before_the_formula_is_read(capsys):
    assert run(["solve", "--dimension", "1000000", "--domain", "line", "--potential", "("]) == 2
    assert "at most 100,000 variables" in capsys.readouterr().err
