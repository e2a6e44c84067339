"""Nouy's composition of functions: finding its tree, and then the function itself, from samples."""

import time
from statistics import median
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from exacttensor.experiments.report import Report, Settings
from exacttensor.learn.estimators import TreeRegressor
from exacttensor.progress import progress_bar
from exacttensor.storage.figures import check_format, save_figure
from exacttensor.tabulation import Table
from exacttensor.tensors.tree import DimensionTree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OPTIONS = ("samples", "trials", "plot")
DIMENSION, DEGREE = 8, 8
PUBLISHED = {79: 3.38e-2, 100: 2.95e-2, 121: 2.45e-2, 142: 1.85e-2, 188: 3.97e-3, 308: 1.55e-4, 364: 1.18e-4}
"""From the slides' run with 10⁵ samples: a storage, and the last test error that they list for it."""
_TEST_ROWS = 10_000


def composition(points: np.ndarray) -> np.ndarray:
    """Return h(h(h(x₁, x₂), h(x₃, x₄)), h(h(x₅, x₆), h(x₇, x₈))), with h(t, s) = (2 + t s)² / 9."""
    values = points.T
    while len(values) > 1:
        values = (2 + values[::2] * values[1::2]) ** 2 / 9
    return values[0]


def sample(count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return training rows and values, then test rows and values."""
    rng = np.random.default_rng([seed, count])
    rows, tests = rng.uniform(-1, 1, (count, DIMENSION)), rng.uniform(-1, 1, (_TEST_ROWS, DIMENSION))
    return rows, composition(rows), tests, composition(tests)


def is_true_tree(tree: DimensionTree) -> bool:
    """Say whether a tree groups the variables as the composition does, root included."""
    mine, true = (
        {frozenset(one.variables(node)) for node in range(len(one))}
        for one in (tree, DimensionTree.balanced(DIMENSION))
    )
    return mine == true


def trial(samples: int, seed: int, **options: Any) -> tuple[dict[str, Any], TreeRegressor]:
    """Return the figures of one fit from a randomly permuted linear tree, and the model."""
    rows, values, tests, truth = sample(samples, seed)
    start = time.perf_counter()
    model = TreeRegressor(DEGREE, domain=(-1, 1), tree="random", random_state=seed, **options).fit(
        rows, values
    )
    figures = {
        "samples": samples,
        "seed": seed,
        "seconds": time.perf_counter() - start,
        "error": float(np.linalg.norm(model.predict(tests) - truth) / np.linalg.norm(truth)),
        "true_tree": is_true_tree(model.function_.tree),
        "storage": model.function_.tensor.storage,
    }
    return figures, model


def run(settings: Settings) -> Report:
    """Fit once at each of 10³, 10⁴ and 10⁵ samples, unless told otherwise."""
    if settings.plot:
        check_format(settings.plot)
    counts = [settings.samples] if settings.samples else [10**3, 10**4, 10**5]
    seeds = range(settings.seed, settings.seed + (settings.trials or 1))
    rows, lines = [], []
    with progress_bar("composition", len(counts) * len(seeds), settings.progress) as advance:
        for count in counts:
            for seed in seeds:
                figures, model = trial(count, seed)
                rows.append(figures)
                advance(f"{count:,} samples")
            errors = [row["error"] for row in rows[-len(seeds) :]]
            found = sum(row["true_tree"] for row in rows[-len(seeds) :])
            storage = median(row["storage"] for row in rows[-len(seeds) :])
            spread = (f"{error:.2g}" for error in (min(errors), median(errors), max(errors)))
            lines.append([f"{count:,}", f"{found} of {len(seeds)}", *spread, f"{storage:g}"])
    if settings.plot:
        save_figure(cast("Figure", model.plot_tree().figure), settings.plot)
    history = model.history_.table()
    header = ["samples", "true tree", "least test error", "median", "greatest", "median storage"]
    tables = [
        Table(header, lines, "Composition of functions, from a randomly permuted linear tree"),
        Table(history.header, history.rows, f"Steps of the last fit, with {counts[-1]:,} samples"),
        Table(["storage", "test error"], list(PUBLISHED.items()), "Published steps, with 100,000 samples"),
    ]
    notes = [f"Errors are relative, in L²; the test error is an estimate from {_TEST_ROWS:,} new points."]
    return Report("composition", rows, tables, notes)
