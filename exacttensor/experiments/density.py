"""Nouy's graphical model: a six-dimensional truncated normal density, learned from samples."""

from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from exacttensor.experiments import truncated_normal
from exacttensor.experiments.report import Report, Settings
from exacttensor.learn.estimators import TreeDensity
from exacttensor.progress import progress_bar
from exacttensor.tabulation import Table

OPTIONS = ("samples", "trials")
PUBLISHED = {
    10**2: {"risk": (-550, 11900), "error": (0.53, 4.06), "storage": (311, 311)},
    10**3: {"risk": (-729, -593), "error": (0.22, 0.47), "storage": (311, 637)},
    10**4: {"risk": (-760, -685), "error": (0.11, 0.33), "storage": (521, 911)},
    10**5: {"risk": (-768, -766), "error": (0.04, 0.07), "storage": (911, 1213)},
    10**6: {"risk": (-770, -769), "error": (0.01, 0.01), "storage": (1283, 1546)},
}
"""The slides' ranges over ten trials, for comparison only."""
_FORMATS = {"risk": ".0f", "error": ".3g", "storage": "d"}


def trial(
    samples: int, seed: int, loss: str = "likelihood", **settings: Any
) -> tuple[TreeDensity, dict[str, Any]]:
    """Return one fit of the tree alone in the slides' set-up, from a permuted linear tree, and its figures."""
    points = truncated_normal.draw(samples, np.random.default_rng([seed, samples]))
    settings = {"domain": truncated_normal.DOMAIN, "tree": "random", "max_components": 0, **settings}
    model = TreeDensity(loss=loss, random_state=seed, **settings).fit(points)
    error = truncated_normal.relative_error(model.pdf)
    tree = model.tree_
    return model, {
        "error": error,
        "risk": truncated_normal.LEAST_RISK * (1 - error**2),
        "storage": model.storage_,
        "split_found": any(set(tree.variables(node)) in ({1, 4}, {0, 2, 3, 5}) for node in range(len(tree))),
    }


def run(settings: Settings) -> Report:
    """Fit both estimators at each number of samples, three times unless told otherwise."""
    counts = [settings.samples] if settings.samples else [10**2, 10**3, 10**4, 10**5]
    seeds = range(settings.seed, settings.seed + (settings.trials or 3))
    rows, lines = [], []
    with progress_bar("density", 2 * len(counts) * len(seeds), settings.progress) as advance:
        for count in counts:
            published = PUBLISHED.get(count)
            if published:
                lines.append([f"{count:,}", "slides (published)", *_ranges(published), None, None])
            for loss in ("l2", "likelihood"):
                trials = []
                for seed in seeds:
                    trials.append(trial(count, seed, loss)[1])
                    advance(f"{count:,} samples")
                figures = {key: [one[key] for one in trials] for key in trials[0]}
                middle = median(figures["error"])
                rows.append(
                    {
                        "samples": count,
                        "loss": loss,
                        **figures,
                        "median_error": middle,
                        "published": published,
                    }
                )
                found = f"{sum(figures['split_found'])} of {len(trials)}"
                lines.append([f"{count:,}", f"ours, {loss}", *_ranges(figures), f"{middle:.3g}", found])
    header = [
        "samples",
        "estimator",
        "risk",
        "relative L² error",
        "storage",
        "median error",
        "{2,5} split off",
    ]
    notes = [
        "Risk is ‖f‖² − 2⟨f, p⟩ relative to the uniform probability measure on the box; "
        f"its least value is {truncated_normal.LEAST_RISK:.2f}. Our risks and errors are Monte Carlo estimates.",
        "l2 is the slides' estimator. likelihood is a true density: the default one's tree, with no mixtures.",
        "The slides have ten trials a row, and a row for a million samples: --trials 10, --samples 1000000.",
    ]
    return Report(
        "density", rows, [Table(header, lines, f"Truncated normal, ranges over {len(seeds)} trials")], notes
    )


def _ranges(figures: dict[str, Any]) -> Sequence[str]:
    return [f"[{min(figures[key]):{form}}, {max(figures[key]):{form}}]" for key, form in _FORMATS.items()]
