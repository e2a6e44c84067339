"""Tree regression: accuracy, speed beside tensap, scaling, and the calls that a black box takes.

The composition is learned from a randomly permuted linear tree, and errors are relative, in L², on 10,000
new points. tensap 1.8 has the same samples and up to 40 s. Its final error is the least test error of any
of its steps, and its time is that of the first step within 1.5 times that. Ours is a whole `fit`, with `tol`
set to end at or below that error. Both are processor seconds on one thread. R² is the mean of five folds.
On few rows, errors are root mean squares on 500 new rows, and figures are geometric means over ten seeds.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import harness
from benchmarks.harness import Row, at_least, at_most, duration, speedup, summary
from exacttensor.errors import ToleranceWarning
from exacttensor.experiments.composition import composition, sample, trial
from exacttensor.learn import TreeRegressor, approximate

SEEDS = range(10)
PEER_SECONDS = 40


def rows() -> Iterator[Row]:
    yield from beside_tensap()
    yield from recovery()
    yield from scaling()
    yield from ishigami()
    yield from black_box()
    yield from summary("Small, noisy data: R² beside ridge regression and gradient boosting", small_data())
    yield from summary(
        "12 to 40 rows: the error beside ridge and a Gaussian process, and its estimate", few_rows()
    )
    yield from summary("Sobol indices under stated laws", stated_laws())


def recovery() -> Iterator[Row]:
    few, many = ([trial(count, seed)[0] for seed in SEEDS] for count in (10**3, 10**4))
    error, seconds = (median(run[key] for run in few) for key in ("error", "seconds"))
    case = "Composition, n = 1,000: median error of 10 seeds"
    yield at_most(case, error, 2e-5, ours=f"{duration(seconds)} a fit")
    error, seconds = (median(run[key] for run in many) for key in ("error", "seconds"))
    found = sum(run["true_tree"] and run["error"] <= 1e-12 for run in many)
    case = "Composition, n = 10,000: seeds of 10 with the true tree and an error ≤ 1e-12"
    yield at_least(case, found, 9, ours=f"{duration(seconds)} a fit, median error {error:.2g}")


def beside_tensap(count: int = 10**3) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.npz"
        np.savez(path, **dict(zip(("rows", "values", "tests", "truth"), sample(count, 0), strict=True)))
        steps = harness.run_script(harness.tensap_python(), "tensap_regression.py", path, 0, PEER_SECONDS)
    final = min(step["error"] for step in steps)
    peer = next(step["seconds"] for step in steps if step["error"] <= 1.5 * final)
    case = f"Composition, n = {count:,}: time to tensap's final error, {final:.2g}"
    for tol in (final, final / 3, final / 10):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ToleranceWarning):
            error = trial(count, 0, tol=tol)[0]["error"]
        if error <= final:
            yield speedup(case, time.process_time() - start, "tensap", peer, 10, f"error {error:.2g}")
            return
    yield at_most(case, error, final)


def small_data() -> Iterator[Row]:
    folds = KFold(5, shuffle=True, random_state=0)
    cases = [("Diabetes, unscaled", load_diabetes(return_X_y=True, scaled=False), "ridge", RidgeCV(), -0.03)]
    for count in (100, 500, 2000):
        data = make_friedman1(count, noise=1, random_state=0)
        boosting = GradientBoostingRegressor(random_state=0)
        cases.append((f"Friedman #1, n = {count:,}, noise 1", data, "gradient boosting", boosting, 0))
    for case, data, name, peer, margin in cases:
        ours, theirs = (
            cross_val_score(one, *data, cv=folds).mean() for one in (TreeRegressor(random_state=0), peer)
        )
        yield at_least(
            f"{case}: R² less the peer's", ours - theirs, margin, "", f"{ours:.3f}", f"{name}: {theirs:.3f}"
        )


def few_rows() -> Iterator[Row]:
    cases = {  # the rows, the columns, and the target as a function of the columns and some random weights
        "a plane": (12, 6, lambda x, w: w @ x),
        "a plane in more columns than rows": (30, 45, lambda x, w: w @ x),
        "a curve and a slope": (25, 4, lambda x, w: np.cos(4 * x[0]) + w[1] * x[1]),
        "3 active columns": (40, 200, lambda x, w: x[0] - x[1] + 2 * x[2] ** 2),
    }
    for name, (count, width, formula) in cases.items():
        kernel = 1.0 * kernels.RBF(np.full(width if width < 20 else 1, width**0.5)) + kernels.WhiteKernel(0.1)
        peers = RidgeCV(np.logspace(-3, 4)), GaussianProcessRegressor(kernel, normalize_y=True)
        models, runs = (
            [TreeRegressor(random_state=0), *(make_pipeline(StandardScaler(), p) for p in peers)],
            [],
        )
        for rng in map(np.random.default_rng, SEEDS):
            X = rng.random((count + 500, width))
            y = formula(X.T, rng.normal(size=width))
            y = y / y.std() + 0.15 * rng.normal(size=len(y))
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                seconds = [harness.timed(partial(model.fit, X[:count], y[:count]))[0] for model in models]
            errors = [np.mean((model.predict(X[count:]) - y[count:]) ** 2) ** 0.5 for model in models]
            runs.append([*errors, models[0].unexplained_ * y[:count].std(), seconds[0]])
        ours, ridge, process, claimed, seconds = np.exp(np.log(runs).mean(axis=0))
        case, beside = f"{count} × {width}, {name}", f"ridge {ridge:.3f}, Gaussian process {process:.3f}"
        text = f"{ours:.3f}, {duration(seconds)} a fit"
        yield at_most(
            f"{case}: error over the better peer's", ours / min(ridge, process), 1.25, "×", text, beside
        )
        yield at_most(f"{case}: true error over the estimate", ours / claimed, 1.4, "×")


def stated_laws() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=2000), rng.lognormal(0, 0.25, 2000)]
    seconds, model = harness.timed(lambda: TreeRegressor(random_state=0).fit(X, (1 + X[:, 0]) / X[:, 1]))
    square, second = np.exp(0.25**2), np.exp(2 * 0.25**2)  # (E 1/x)² and E 1/x²
    true = np.array([square, second - square]) / (2 * second - square)
    error = np.abs(model.sobol_indices(["normal(0, 1)", "lognormal(0, 0.25)"]).first_order - true).max()
    case = "Normal over log-normal, n = 2,000: largest error of a Sobol index"
    yield at_most(case, error, 1e-3, ours=duration(seconds))


def _ishigami(X: np.ndarray) -> np.ndarray:
    return np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2


def ishigami() -> Iterator[Row]:
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (2000, 3))
    seconds, model = harness.timed(
        lambda: TreeRegressor(domain=("-pi", "pi"), random_state=0).fit(X, _ishigami(X))
    )
    first, second, joint = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22500
    true = np.array([first, second, 0, first + joint, second, joint]) / (first + second + joint)
    found = model.sobol_indices()
    error = np.abs(np.append(found.first_order, found.total) - true).max()
    yield at_most("Ishigami, n = 2,000: largest error of a Sobol index", error, 1e-6, ours=duration(seconds))


def black_box() -> Iterator[Row]:
    cases = [
        (
            "composition, variables permuted",
            lambda X: composition(X[:, [0, 4, 2, 6, 1, 5, 3, 7]]),
            (-1, 1),
            8,
        ),
        ("Ishigami", _ishigami, (-np.pi, np.pi), 3),
        ("sine of a sum, d = 50", lambda X: np.sin(X.sum(axis=1)), (0, 1), 50),
    ]
    for name, function, ends, dimension in cases:
        found = approximate(function, ends, dimension, tol=1e-10, random_state=0)
        X = np.random.default_rng(1).uniform(*ends, (10_000, dimension))
        error = np.linalg.norm(found.function(X) - function(X)) / np.linalg.norm(function(X))
        yield at_most(f"Black box, {name}: error", error, 1e-10, ours=f"{found.calls:,} calls")


def scaling() -> Iterator[Row]:
    small, large = trial(10**5, 0)[0], harness.run_script(sys.executable, "regression_memory.py", 10**6)
    case = "Composition, n = 1,000,000"
    times = f"{duration(small['seconds'])} to {duration(large['seconds'])}"
    yield at_most(f"{case}: time over that at a tenth", large["seconds"] / small["seconds"], 12, "×", times)
    ours = f"error {large['error']:.2g}"
    yield at_most(f"{case}: peak memory of the process", large["bytes"] / 1e9, 2, " GB", ours)
