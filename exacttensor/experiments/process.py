"""Nouy's stochastic process: Karhunen–Loève scores of curves, their density, and new curves."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KernelDensity

from exacttensor.datasets.selection import select_columns
from exacttensor.datasets.table import read_table
from exacttensor.errors import InputError
from exacttensor.experiments.report import Report, Settings
from exacttensor.learn.estimators import KarhunenLoeve, TreeDensity
from exacttensor.progress import progress_bar
from exacttensor.storage.figures import check_format, save_figure
from exacttensor.tabulation import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OPTIONS = ("data", "dimension", "plot")
PUBLISHED = [
    ("rank one", "polynomials", -1350, 131, 1),
    ("rank one", "multiwavelets", -1640, 197, 1),
    ("tree", "polynomials", -5110, 8251, 26),
    ("tree", "multiwavelets", -9740, 9214, 21),
]
"""The slides' model, functions, L² risk, storage and highest rank on the rocket booster, for comparison only."""
_BASES = {"polynomials": "legendre", "multiwavelets": "multiwavelet", "automatic": "auto"}
_MODELS: dict[str, dict[str, Any]] = {
    "rank one": {"max_rank": 1, "adapt_tree": False},
    "tree": {"max_components": 0},
}
_DEFAULT = "tree and mixtures"
_LEAST_CURVES = 40
_SHOWN = 60


def synthetic_curves(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return made-up curves of 48 points: a rise, a sagging plateau, and a fall at a random time."""
    time = np.linspace(0, 1, 48)
    end, sag, level = rng.uniform(0.6, 0.85, (count, 1)), *rng.normal(0, 1, (2, count, 1))
    plateau = (0.7 / end + 0.04 * level) * (1 - (0.25 + 0.06 * sag) * np.sin(np.pi * time / end) ** 2)
    return np.tanh(time / 0.05) * plateau / (1 + np.exp((time - end) / 0.04)) + rng.normal(
        0, 0.01, (count, 48)
    )


def run(settings: Settings) -> Report:
    """Fit every model to three quarters of the curves, and judge it on the rest."""
    if settings.plot:
        check_format(settings.plot)
    rng = np.random.default_rng(settings.seed)
    curves = _read(settings.data) if settings.data else synthetic_curves(1000, rng)
    source = settings.data.name if settings.data else "synthetic curves"
    test, training = np.split(rng.permutation(curves), [len(curves) // 4])
    modes = settings.dimension or min(5, curves.shape[1])
    processes, rows = {}, []
    with progress_bar("process", len(_MODELS) * len(_BASES), settings.progress) as advance:
        for name, limits in _MODELS.items():
            for functions, basis in _BASES.items():
                density = TreeDensity(basis=basis, random_state=settings.seed, **limits)
                process = processes[name] = KarhunenLoeve(modes, density=density).fit(training)
                scores, held_out = process.transform(training), process.transform(test)
                box = 1.02 * np.quantile(process.transform(curves), [0, 1], axis=0).T
                rows.append(_row(name, functions, "likelihood", process.density_, held_out, box))
                if basis != "auto":
                    density.set_params(loss="l2", domain=box).fit(scores)
                    rows.append(_row(name, functions, "l2", density, held_out, box))
                advance()
    process = processes[_DEFAULT] = KarhunenLoeve(modes, random_state=settings.seed).fit(training)
    rows.append(_row(_DEFAULT, "automatic", "likelihood", process.density_, held_out, box))
    rows += [
        _row(name, None, "likelihood", peer, held_out, box) for name, peer in _peers(scores, settings.seed)
    ]
    notes = [
        f"{modes} modes hold {process.variance_share_:.1%} of the variance of {len(training):,} training curves; "
        f"risks are means over {len(test):,} others, and lower is better.",
        "The L² risk ‖f‖² − 2 mean f is relative to the uniform probability measure on a box around all scores. "
        "For the true densities, ‖f‖² is a Monte Carlo estimate.",
        f"'{_DEFAULT}' is the default model; its tree has the weight {process.density_.parts_[0][1]:.2g}.",
        "The rocket booster's curves are not public, so only the pattern of the two tables compares.",
    ]
    if not settings.data:
        notes.append(
            "These curves are SYNTHETIC. Pass --data FILE.csv: a row of column names, then a curve a row."
        )
    if settings.plot:
        drawn = {f"Sampled: {name}": process.sample(_SHOWN) for name, process in processes.items()}
        save_figure(plot_curves({f"Given: {source}": test[:_SHOWN], **drawn}), settings.plot)
    else:
        notes.append("--plot FILE.png draws given against sampled curves.")
    return Report("process", [{"data": source, **row} for row in rows], _tables(rows, source), notes)


def _read(path: Path) -> np.ndarray:
    table = read_table(path)
    if len(table) < _LEAST_CURVES:
        raise InputError(f"{path} has {len(table)} curves; the comparison needs at least {_LEAST_CURVES}")
    return table.frame(select_columns(table).variables).to_numpy()


def _peers(scores: np.ndarray, seed: int) -> Iterator[tuple[str, Any]]:
    """Yield scikit-learn's estimators, each tuned by cross-validation on the training scores."""
    folds = KFold(3, shuffle=True, random_state=seed)
    sizes = [size for size in (1, 2, 4, 6, 9, 12, 16) if 4 * size <= len(scores)]
    mixture = GridSearchCV(GaussianMixture(random_state=seed), {"n_components": sizes}, cv=folds)
    yield "Gaussian mixture", mixture.fit(scores).best_estimator_
    kernel = GridSearchCV(KernelDensity(rtol=1e-6), {"bandwidth": np.geomspace(0.05, 1, 12)}, cv=folds)
    yield "kernel estimate", kernel.fit(scores).best_estimator_


def _row(
    name: str, functions: str | None, loss: str, model: Any, held_out: np.ndarray, box: np.ndarray
) -> dict[str, Any]:
    if loss == "l2":
        values, norm, log_risk = model.pdf(held_out), float(model.function_.norm()) ** 2, None
    else:
        logs = model.score_samples(held_out)
        values, log_risk = np.exp(logs), -float(logs.mean())
        drawn = model.sample(5000)[0] if isinstance(model, GaussianMixture) else model.sample(5000, 0)
        norm = np.exp(model.score_samples(drawn)).mean()
    ours = isinstance(model, TreeDensity)
    return {
        "model": name,
        "functions": functions,
        "loss": loss,
        "l2_risk": float((norm - 2 * values.mean()) * np.ptp(box, axis=1).prod()),
        "log_risk": log_risk if log_risk != np.inf else None,
        "storage": model.history_[model.history_.selected].storage if ours else None,
        "max_rank": max(model.ranks_) if ours else None,
    }


def _tables(rows: list[dict[str, Any]], source: str) -> list[Table]:
    header = ["model", "functions", "loss", "L² risk", "−log density", "storage", "highest rank"]
    ordered = sorted(rows, key=lambda row: row["loss"])
    lines = [
        [f"{value:.4g}" if isinstance(value, float) else value for value in row.values()] for row in ordered
    ]
    return [
        Table(header, lines, f"Held-out risk on {source}"),
        Table([*header[:2], header[3], *header[5:]], PUBLISHED, "Published in the slides, on other data"),
    ]


def plot_curves(panels: dict[str, np.ndarray]) -> "Figure":
    """Return a figure with a panel of curves under each title, on common axes."""
    import matplotlib.pyplot as plt

    size = (3.6 * len(panels), 3.2)
    figure, row = plt.subplots(1, len(panels), figsize=size, sharey=True, squeeze=False, layout="constrained")
    for index, (axes, (title, curves)) in enumerate(zip(row[0], panels.items(), strict=True)):
        axes.plot(curves.T, color=f"C{index}", alpha=0.35, linewidth=0.8)
        axes.set_title(title, parse_math=False)
        axes.set_xlabel("point of the curve")
    row[0, 0].set_ylabel("value")
    return figure
