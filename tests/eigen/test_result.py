import dataclasses
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from flint import arb

import exacttensor as et
from exacttensor.errors import InputError, LimitError, MismatchError, ToleranceWarning

PROBLEM = et.Problem(2, "line", potential="x[0]^2 + x[1]^2 + 0.2*x[0]*x[1]")


@pytest.fixture(scope="module")
def result():
    return et.solve(PROBLEM, states=2, digits=20)


@pytest.mark.parametrize("options", [{"digits": 20, "states": 2}, {"method": "lbfgs", "steps": 5, "rank": 2}])
def test_a_saved_result_is_the_same_and_verifies(options, tmp_path):
    result = et.solve(PROBLEM, **options)
    result.save(tmp_path / "result.npz")
    for copy in (et.load(tmp_path / "result.npz"), pickle.loads(pickle.dumps(result))):
        assert (
            copy.to_json() == result.to_json()
            and copy.history == result.history
            and repr(copy) == repr(result)
        )
        assert copy.states[-1]([[0.3, 0.4]]) == result.states[-1]([[0.3, 0.4]])
    assert et.verify(tmp_path / "result.npz").verified


def test_a_result_is_frozen_and_shows_its_bounds(result):
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.converged = False
    for text in (repr(result), result._repr_html_()):
        assert all(str(bound) in text for bound in (*result.upper_bounds, *result.lower_bounds) if bound)
    assert "<script>" not in dataclasses.replace(result, reason="<script>")._repr_html_()


def test_plots(result):
    curves = result.plot_states(1, at=[0, 0]).get_lines()
    middle = np.abs(curves[0].get_ydata()).max()
    assert len(curves) == 2 and middle == pytest.approx(0.99**0.125 / np.sqrt(np.pi), rel=1e-3)
    assert list(result.plot_convergence().get_lines()[0].get_ydata()) == [
        step.error for step in result.history
    ]
    plt.close("all")


def test_a_tolerance_below_the_precision_is_missed_aloud():
    with pytest.warns(ToleranceWarning, match="raise `digits`"):
        result = et.solve(PROBLEM, tol=1e-20, lower=False)
    assert result.missed and result.eigenvalues[0] == pytest.approx(np.sqrt(1.1) + np.sqrt(0.9), rel=1e-15)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"method": "swep"}, InputError, "did you mean 'sweep'"),
        ({"tol": 0}, InputError, "tol must be positive"),
        ({"tol": float("nan")}, InputError, "tol"),
        ({"tol": "1e-999"}, LimitError, "tol"),
        ({"tol": 5}, InputError, "below 1"),
        ({"learning_rate": 0.1}, InputError, "no learning_rate"),
        ({"states": 0}, InputError, "states"),
        ({"states": 5, "size": 2}, InputError, "hold only 4 states"),
        ({"size": [4, 5, 6]}, MismatchError, "one value or 2"),
        ({"size": 10**6}, LimitError, "size"),
        ({"rank": 2.5}, InputError, "rank"),
        ({"tree": [[0, 1], 2]}, MismatchError, "3 variables"),
        ({"start": 3}, InputError, "start"),
    ],
)
def test_bad_options_are_named(options, error, words):
    with pytest.raises(error, match=words):
        et.solve(PROBLEM, **options)


def test_a_start_on_another_domain_is_refused(result):
    with pytest.raises(MismatchError, match="domains"):
        et.solve(et.Problem(2, (0, 1)), start=result)


def test_the_text_says_how_much_of_the_error_is_proved():
    problem = et.Problem(1, "line", potential="x^4")
    result = et.solve(problem, tol=1e-8)
    proved = float(re.search(r"The bounds prove an error of at most (\S+)\.\n", str(result))[1])
    assert 1 <= proved / (result.upper_bounds[0] - result.lower_bounds[0]) < 1.11
    rough = dataclasses.replace(result.certificate, lower_points=(arb(0.5),), reasons=("no gap is proved",))
    assert "only an error of at most 5.7e-1, so a lower level" in str(
        dataclasses.replace(result, certificate=rough)
    )
    assert "No error is proved" in str(et.solve(problem, tol=1e-8, lower=False))


def test_digits_that_are_not_the_eigenvalues_are_named():
    problem = et.Problem(1, "line", potential="x^4")
    short, full = (et.solve(problem, digits=30, size=size, lower=False) for size in (20, None))
    right = int(re.search(r"only about (\d+) of the 30", short.notes[0])[1])
    assert 10.0 ** -(right + 4) < short.eigenvalues[0] - full.eigenvalues[0] < 10.0 ** (1 - right)
    assert not any("only about" in note for note in full.notes)


def test_the_verdict_counts_a_fixed_size_and_claims_no_multiplicity():
    """Twelve polynomials on a wide box are far from resolving the oscillator, whose levels are simple."""
    result = et.solve(et.Problem(1, (-300, 300), potential="x^2"), size=12, states=10, lower=False)
    assert result.converged and result.error > 100 and result.multiplicities == (1,) * 10
    assert "NOT met" in str(result) and "due to the fixed basis" in str(result) and "?" in str(result)
    assert ": met" in str(et.solve(PROBLEM, size=30, tol=1e-8, lower=False))


def test_an_absolute_tolerance_holds_for_a_level_far_from_zero():
    result = et.solve(PROBLEM.replace(potential=f"{PROBLEM.potential} + 1e6"), atol=1e-7, lower=False)
    assert result.converged and "Tolerance 1e-07: met" in str(result)
    assert result.eigenvalues[0] - 1e6 == pytest.approx(np.sqrt(1.1) + np.sqrt(0.9), abs=1e-7)


def test_a_splitting_is_shown_to_the_digits_of_the_levels():
    """The oracle is shooting with a Taylor series, in mpmath."""
    result = et.solve(et.Problem(1, "line", potential="(x^2 - 9)^2"), states=2, digits=38, lower=False)
    assert " 0.000000000000044872248602366267468772" in str(result)
