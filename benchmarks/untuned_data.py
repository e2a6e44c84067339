"""The learners, with their defaults, on awkward data sets.

Each target is for one fit, scored on 2,000 new rows (a third of the rows, for scikit-learn's sets) beside a formula
or the better of two baselines. The sets were made after the defaults were first chosen; several then showed faults
that were mended, so they guard against those faults and are no longer a blind test.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Row, at_least, at_most, duration, summary, timed
from exacttensor.errors import OutlierWarning, ToleranceWarning
from exacttensor.learn import LowRankClassifier, TreeRegressor, approximate

NEW_ROWS = 2000
SLACK = 0.03
"""How far a score may trail the better baseline."""
WEIGHTS = np.random.default_rng(3).normal(size=50)


def rows() -> Iterator[Row]:
    yield from summary(f"Regression: R² within {SLACK} of the better of ridge and boosting", regressions())
    yield from summary("Quantile, absolute and Poisson contrasts: no more error than boosting", contrasts())
    yield from summary(
        f"Classification: balanced accuracy within {SLACK} of the better of logistic regression and boosting",
        classifications(),
    )
    yield from summary("Black boxes with kinks, offsets, noise and rare events", black_boxes())


def _draw(count: int, dimension: int, law: str, *parameters: float) -> np.ndarray:
    return getattr(np.random.default_rng(1), law)(*parameters, size=(count + NEW_ROWS, dimension))


def _made(X: np.ndarray, formula: Callable[..., Any], noise: float = 0) -> tuple[np.ndarray, ...]:
    """Return X, new X, y and new y, for a formula of the columns. Only y has noise, a share of its deviation."""
    y = formula(X.T)
    seen = y + noise * y.std() * np.random.default_rng(2).normal(size=len(y)) if noise else y
    return X[:-NEW_ROWS], X[-NEW_ROWS:], seen[:-NEW_ROWS], y[-NEW_ROWS:]


def _bundled(load: Callable[..., Any]) -> tuple[np.ndarray, ...]:
    return tuple(train_test_split(*load(return_X_y=True), test_size=1 / 3, random_state=0))


def _compared(title: str, cases: dict[str, Any], model: Any, baselines: dict[str, Any]) -> Iterator[Row]:
    scorer = get_scorer({"R²": "r2", "balanced accuracy": "balanced_accuracy"}[title])
    for name, (X, new_X, y, new_y) in cases.items():
        seconds, _ = timed(partial(model.fit, X, y))
        scores = {label: scorer(other.fit(X, y), new_X, new_y) for label, other in baselines.items()}
        beside = ", ".join(f"{label} {score:.3f}" for label, score in scores.items())
        least = round(max(scores.values()) - SLACK, 3)
        yield at_least(f"{name}: {title}", scorer(model, new_X, new_y), least, "", duration(seconds), beside)


def regressions() -> Iterator[Row]:
    box = partial(_draw, law="random")
    codes = _draw(600, 3, "integers", 0, 20)
    cases = {
        "Scales 1e-12 and 1e15, offset 1e9": _made(
            box(300, 3) * [1e-12, 1e15, 1] + [0, 0, 1e9],
            lambda x: x[0] * x[1] / 1e3 + np.sin(3 * (x[2] - 1e9)),
        ),
        "Log-normal columns": _made(_draw(1000, 4, "lognormal", 0, 2), lambda x: np.log(x[0] / x[1]), 0.1),
        "Cauchy columns": _made(
            _draw(1000, 3, "standard_cauchy"), lambda x: np.arctan(x[0]) + np.tanh(x[1]), 0.1
        ),
        "Constant and duplicate columns": _made(
            box(200, 2)[:, [0, 0, 1, 1, 0]] * [1, 1, 1, -3, 0], lambda x: np.exp(2 * x[0]) * x[2], 0.05
        ),
        "12 rows, 6 columns": _made(box(12, 6), lambda x: WEIGHTS[:6] @ x, 0.1),
        "27 idle columns of 30": _made(box(300, 30), lambda x: np.sin(4 * x[0] * x[17]) + x[29] ** 2, 0.1),
        "Pure noise": _made(
            _draw(200, 8, "normal"), lambda x: np.random.default_rng(4).normal(size=len(x.T))
        ),
        "Two jumps": _made(box(2000, 3), lambda x: 2.0 * (x[0] > 0.6) + (x[1] + x[2] > 1)),
        "One-hot, coded and counted columns": _made(
            np.c_[np.eye(5)[codes[:, 0] % 5], codes[:, 1:]],
            lambda x: WEIGHTS[:5] @ x[:5] + WEIGHTS[x[5].astype(int)] + x[6] / 5,
            0.1,
        ),
        "Diabetes": _bundled(datasets.load_diabetes),
    }
    X, *_ = cases["Stray values"] = _made(box(500, 4), lambda x: np.sin(6 * x[0]) + x[1] ** 2, 0.1)
    X[0, 0], X[1, 1] = -9999, 15
    cases["Log-normal columns, 30 rows"] = _made(_draw(30, 4, "lognormal"), lambda x: WEIGHTS[:4] @ x, 0.1)
    cases["250 rows, 100 columns"] = _made(_draw(250, 100, "normal"), lambda x: np.tile(WEIGHTS, 2) @ x, 0.2)
    baselines = {
        "ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 4))),
        "boosting": HistGradientBoostingRegressor(max_leaf_nodes=12, min_samples_leaf=5),
    }
    yield from _compared("R²", cases, TreeRegressor(random_state=0), baselines)
    X, new_X, y, new_y = _made(box(400, 4), lambda x: np.sin(4 * x[0]) + 2 * x[1] * x[2], 0.1)
    y[:12] += 10 ** np.linspace(0.5, 4, 12)
    with warnings.catch_warnings(action="ignore", category=OutlierWarning):
        robust = {"boosting on the absolute error": HistGradientBoostingRegressor(loss="absolute_error")}
        case = {"3% gross outliers, `robust=True`": (X, new_X, y, new_y)}
        found = list(_compared("R²", case, TreeRegressor(robust=True, random_state=0), robust))
    yield from found


def contrasts() -> Iterator[Row]:
    rng = np.random.default_rng(5)
    X = rng.random((1000 + NEW_ROWS, 5))
    smooth = np.sin(3 * X[:, 0]) * (1 + X[:, 1]) + X[:, 4] ** 2
    cases = {  # the targets, the function that the contrast estimates, and the peer's loss
        "quantile(0.05)": (
            rng.normal(smooth, 0.3),
            smooth - 0.3 * 1.645,
            {"loss": "quantile", "quantile": 0.05},
        ),
        "absolute": (smooth + 0.1 * rng.standard_cauchy(len(X)), smooth, {"loss": "absolute_error"}),
        "poisson": (rng.poisson(np.exp(smooth)), smooth, {"loss": "poisson"}),
    }
    for contrast, (y, truth, loss) in cases.items():
        ours = TreeRegressor(contrast=contrast, random_state=0)
        peer = HistGradientBoostingRegressor(max_leaf_nodes=12, **loss)
        seconds = [timed(partial(model.fit, X[:1000], y[:1000]))[0] for model in (ours, peer)]
        link = np.log if contrast == "poisson" else np.asarray
        errors = [
            np.sqrt(np.mean((values - truth[1000:]) ** 2))
            for values in (ours.predict(X[1000:]), link(peer.predict(X[1000:])))
        ]
        mine, theirs = (
            f"{error:.3f} in {duration(time)}" for error, time in zip(errors, seconds, strict=True)
        )
        yield at_most(
            f"Contrast {contrast}, 1,000 rows: error over the peer's",
            errors[0] / errors[1],
            1,
            "×",
            mine,
            f"boosting {theirs}",
        )


def classifications() -> Iterator[Row]:
    def noisy(logits: np.ndarray) -> np.ndarray:
        return logits + np.random.default_rng(4).logistic(size=len(logits)) > 0

    cases = {
        "Log-normal, a flat boundary": _made(
            _draw(2000, 6, "lognormal", 0, 1.5), lambda x: x[0] + x[2] > x[1] + x[3]
        ),
        "Log-normal, a power law": _made(
            _draw(2000, 6, "lognormal", 0, 2.5), lambda x: WEIGHTS[:6] @ np.log(x) > 0
        ),
        "Parity of 5 bits in 12": _made(_draw(2000, 12, "integers", 0, 2), lambda x: x[:5].sum(axis=0) % 2),
        "A ring in 2 columns of 40": _made(_draw(1500, 40, "normal"), lambda x: np.hypot(x[0], x[1]) > 1.2),
        "Category codes": _made(
            _draw(1000, 3, "integers", 0, 12), lambda x: WEIGHTS[x[0]] + WEIGHTS[20 + x[1]] > 0
        ),
        "A class of 2%": _made(_draw(3000, 6, "normal"), lambda x: noisy(3 * (x[0] + x[1] - 3.2))),
        "Logistic law, 300 rows": _made(_draw(300, 10, "normal"), lambda x: noisy(0.4 * WEIGHTS[:10] @ x)),
        "Breast cancer": _bundled(datasets.load_breast_cancer),
        "Wine": _bundled(datasets.load_wine),
        "Iris": _bundled(datasets.load_iris),
        "20 overlapping classes, 300 rows": train_test_split(
            *datasets.make_blobs(300 + NEW_ROWS, 5, centers=20, cluster_std=3, random_state=1),
            train_size=300,
            shuffle=False,
        ),
    }
    baselines = {
        "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
        "boosting": HistGradientBoostingClassifier(max_leaf_nodes=12),
    }
    yield from _compared("balanced accuracy", cases, LowRankClassifier(random_state=0), baselines)


def black_boxes() -> Iterator[Row]:
    a, rng = np.array([0, 1, 4.5, 9, 99, 99]), np.random.default_rng(0)
    parts = 1 / (3 * (1 + a) ** 2)
    cases = {  # the function on the unit cube, its first-order indices, and the error allowed
        "Sobol's g function": (
            lambda X: np.prod((np.abs(4 * X - 2) + a) / (1 + a), axis=1),
            parts / (np.prod(1 + parts) - 1),
            1e-3,
        ),
        "1e9 + exp(x) + exp(y)": (lambda X: 1e9 + np.exp(X).sum(axis=1), [0.5] * 2, 1e-4),
        "A sum with 1% noise": (lambda X: X.sum(axis=1) + rng.normal(0, 0.006, len(X)), [0.25] * 4, 0.02),
    }
    for name, (function, indices, limit) in cases.items():
        with warnings.catch_warnings(action="ignore", category=ToleranceWarning):
            seconds, found = timed(partial(approximate, function, (0, 1), len(indices), random_state=0))
        error = np.abs(found.function.sobol_indices().first_order - indices).max()
        ours = f"{duration(seconds)}, {found.calls:,} calls"
        yield at_most(f"Black box, {name}: error in the Sobol indices", error, limit, "", ours, "formula")
    events = (
        lambda X: X[:, 0] + (X.sum(axis=1) > 3.78),  # of probability 1e-4
        lambda X: X[:, 1] + (((X[:, :3] - 0.3) ** 2).sum(axis=1) < 0.008),  # 3e-3
        lambda X: 1.0 * (X.min(axis=1) > 0.99),  # 1e-8
    )
    with warnings.catch_warnings(action="ignore", category=ToleranceWarning):
        wrong = sum(
            approximate(f, (0, 1), 4, max_calls=20_000, random_state=k).converged
            for f in events
            for k in range(5)
        )
    yield at_most("Black box, three rare events, five seeds: false reports of convergence", wrong, 0)
