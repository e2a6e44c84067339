import math

import numpy as np
import pytest

from exacttensor.errors import InputError, LimitError, MismatchError, NonFiniteError, ToleranceWarning
from exacttensor.learn import approximate


def smooth(X):
    return np.exp(X[:, 0] * X[:, 2]) + 1 / (3 + X[:, 1] + X[:, 3])


@pytest.mark.parametrize("tol", [1e-3, 1e-10])
def test_the_tolerance_is_met_and_every_call_counted_once(tol):
    seen = []

    def watched(X):
        seen.extend(map(tuple, X))
        return smooth(X)

    found = approximate(watched, (0, 1), 4, tol=tol, random_state=0)
    X = np.random.default_rng(1).uniform(size=(3000, 4))
    assert found.converged
    assert np.linalg.norm(found.function(X) - smooth(X)) <= tol * np.linalg.norm(smooth(X))
    assert found.calls == len(seen) == len(set(seen)) < 5000


def test_the_tree_adapts_and_saves_calls():
    fixed, free = (
        approximate(smooth, (0, 1), 4, tol=1e-10, adapt_tree=a, checks=200, random_state=0)
        for a in (False, True)
    )
    assert free.calls < 0.7 * fixed.calls


def test_one_point_at_a_time_on_a_box():
    found = approximate(
        lambda x: math.sin(x[0]) * x[1], [(0, "pi"), (1, 3)], tol=1e-12, vectorised=False, random_state=0
    )
    assert found.function.integral() == pytest.approx(8, abs=1e-10)


def test_a_miss_warns_and_returns_the_best_pass():
    with pytest.warns(ToleranceWarning, match="max_calls"):
        found = approximate(smooth, (0, 1), 4, tol=1e-12, max_calls=700, random_state=0)
    assert (found.converged, found.calls <= 700, found.error < 0.02) == (False, True, True)
    with pytest.warns(ToleranceWarning, match="not smooth"):
        assert not approximate(lambda X: abs(X[:, 0]), [(-1, 1)], tol=1e-8, random_state=0).converged


@pytest.mark.parametrize(
    ("function", "settings", "error"),
    [
        (lambda X: X, {}, MismatchError),
        (lambda X: np.where(X[:, 0] > 0.5, np.nan, 1), {}, NonFiniteError),
        (lambda X: X[:, 0] * 1j, {}, InputError),
        (smooth, {"max_calls": 10}, LimitError),
        (smooth, {"tol": 0}, InputError),
        (smooth, {"domain": "line"}, InputError),
        (smooth, {"domain": (0, "1e400")}, InputError),
        (smooth, {"dimension": None}, InputError),
    ],
)
def test_bad_input_is_named(function, settings, error):
    with pytest.raises(error):
        approximate(function, **{"domain": (0, 1), "dimension": 4, "random_state": 0, **settings})


def test_a_large_constant_does_not_use_up_the_tolerance():
    found = approximate(
        lambda X: 1e9 + np.sin(3 * X[:, 0]) + np.sin(9 * X[:, 1]), (0, 2 * np.pi / 3), 2, random_state=0
    )
    assert found.function.sobol_indices().first_order == pytest.approx([0.5, 0.5], abs=1e-4)


def test_noise_is_measured_and_not_interpolated():
    rng = np.random.default_rng(0)
    with pytest.warns(ToleranceWarning, match="have noise"):
        found = approximate(lambda X: X.sum(axis=1) + rng.normal(0, 0.01, len(X)), (0, 1), 4, random_state=0)
    assert found.calls < 2000 and found.error < 0.03


@pytest.mark.parametrize(
    ("function", "settings", "reason"),
    [
        (lambda X: X[:, 0] + (X.sum(axis=1) > 3.75), {}, "rare event"),
        (lambda X: 1.0 * (X.min(axis=1) > 0.999), {}, "one value"),
        (lambda X: X[:, 0], {"max_calls": 1000}, "left room for only"),
    ],
)
def test_a_rare_event_is_not_taken_for_convergence(function, settings, reason):
    with pytest.warns(ToleranceWarning, match=reason):
        assert not approximate(function, (0, 1), 4, random_state=0, **settings).converged


def bump(X):
    u, v = X[:, 0] - 0.1, X[:, 1] - 0.17
    return X[:, 0] * X[:, 1] + np.exp(-225 * (u * u + u * v + v * v))


@pytest.mark.parametrize(
    ("function", "ends", "dimension", "settings"),
    [
        (lambda X: 1 / (1 + X.sum(axis=1)), (0, 1), 10, {"tol": 1e-10}),
        *((bump, (-1, 1), 2, {"tol": 1e-6, "max_degree": 200, "random_state": seed}) for seed in range(3)),
    ],
)
def test_smooth_functions_converge(function, ends, dimension, settings):
    found = approximate(function, ends, dimension, **settings)
    X = np.random.default_rng(9).uniform(*ends, (5000, dimension))
    assert found.converged
    assert np.linalg.norm(found.function(X) - function(X)) < 2 * settings["tol"] * np.linalg.norm(function(X))


def test_n_digits():
    found = approximate("exp(x*y)", (0, 1), 2, tol=1e-25, digits=32, checks=200)
    value = found.function(["0.5", "0.25"])
    assert found.converged and abs(np.log(value) - 0.125) < 1e-24
