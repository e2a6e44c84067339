"""Nouy's Markov chain: finding, from samples, a tree as cheap as the chain's own order."""

from typing import Any

import numpy as np

from exacttensor.experiments.report import Report, Settings
from exacttensor.learn.estimators import TreeDensity
from exacttensor.progress import progress_bar
from exacttensor.tabulation import Table
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

OPTIONS = ("samples", "trials")
STEPS, STATES = 8, 5
_ROUNDING = 1e-12


def trial(samples: int, seed: int, loss: str) -> dict[str, Any]:
    """Return the figures of one fit of the tree alone to a random chain whose transition matrix has rank 2."""
    rng = np.random.default_rng([seed, samples])
    transition = rng.dirichlet(np.ones(2), STATES) @ rng.dirichlet(np.ones(STATES), 2)
    paths = np.empty((samples, STEPS), dtype=int)
    paths[:, 0] = rng.integers(STATES, size=samples)
    law = np.full(STATES, 1 / STATES)
    for step in range(1, STEPS):
        thresholds = transition.cumsum(axis=1)[paths[:, step - 1], :-1]
        paths[:, step] = (rng.random((samples, 1)) > thresholds).sum(axis=1)
        law = law[..., None] * transition
    start = DimensionTree.linear(STEPS, rng.permutation(STEPS).tolist())
    model = TreeDensity(loss=loss, basis="discrete", tree=start, max_components=0, random_state=seed).fit(
        paths
    )
    estimate = model.pdf(np.indices(law.shape).reshape(STEPS, -1).T)
    trees = {"chain": DimensionTree.linear(STEPS), "start": start, "found": model.tree_}
    return {
        "seed": seed,
        "loss": loss,
        "samples": samples,
        **{
            f"{name}_storage": TreeTensor.from_dense(law, tree, _ROUNDING).storage
            for name, tree in trees.items()
        },
        "model_storage": model.storage_,
        "error": float(np.linalg.norm(estimate - law.ravel()) / np.linalg.norm(law)),
        "tree": str(model.tree_).removeprefix("DimensionTree"),
    }


def run(settings: Settings) -> Report:
    """Fit both estimators to each of three chains, unless told otherwise."""
    seeds = range(settings.seed, settings.seed + (settings.trials or 3))
    samples = settings.samples or 10**5
    rows = []
    with progress_bar("markov", 2 * len(seeds), settings.progress) as advance:
        for seed in seeds:
            for loss in ("l2", "likelihood"):
                rows.append(trial(samples, seed, loss))
                advance()
    storages = [f"{name}_storage" for name in ("chain", "start", "found", "model")]
    header = [
        "seed",
        "loss",
        "chain's tree",
        "starting tree",
        "tree found",
        "model",
        "L² error",
        "tree found",
    ]
    lines = [
        [row["seed"], row["loss"], *(row[key] for key in storages), f"{row['error']:.3g}", row["tree"][1:-1]]
        for row in rows
    ]
    title = f"Markov chain of {STEPS} steps and {STATES} states, {samples:,} samples: storage"
    notes = [
        "The first three storages are those of the true law on each tree; the fourth is the fitted model's.",
        "The slides give no figures here, only that the chain's order is cheap and a permuted one is not.",
        "likelihood fits the root of the law, whose ranks are higher than the law's.",
    ]
    return Report("markov", rows, [Table(header, lines, title)], notes)
