"""Tree densities: accuracy, speed beside tensap, and scaling.

The truncated normal and the chain measure the tree alone (`max_components=0`). The truncated normal is the slides'
set-up: its box is given and the search starts from a permuted linear tree.
L² errors are Monte Carlo estimates on 40,000 points. tensap's time is when it first has the model that it
ends up choosing; ours is a whole `fit`, which must end at least as accurate. Both run on one thread, on the same
samples; tensap gets 2,000 more to choose its model by.
"""

import resource
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from scipy import stats

from benchmarks import harness
from benchmarks.harness import Row, at_least, at_most, duration, speedup, summary, timed
from exacttensor.experiments import density, markov, process, truncated_normal
from exacttensor.experiments.report import Settings
from exacttensor.learn import TreeDensity

SEEDS = range(10)
TARGETS = {10**3: 0.22, 10**4: 0.11, 10**5: 0.04}


def rows() -> Iterator[Row]:
    for part in (beside_tensap, accuracy, chain, curves, scaling):
        yield from part()
    yield from summary("Skewed and two-peaked laws: the divergence from the truth", shapes())


def beside_tensap(seed: int = 0) -> Iterator[Row]:
    points, weights, true = truncated_normal.error_nodes()
    nodes = {"points": points, "weights": weights, "true": true, "half_widths": truncated_normal.HALF_WIDTHS}
    density.trial(100, 0)  # imports are not timed on either side
    samples, further = np.split(truncated_normal.draw(12_000, np.random.default_rng(seed)), [10_000])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "density.npz"
        np.savez(path, samples=samples, further=further, **nodes)
        peer = harness.run_script(harness.tensap_python(), "tensap_density.py", path, seed, 15)
    model = TreeDensity(domain=truncated_normal.DOMAIN, tree="random", max_components=0, random_state=seed)
    seconds, _ = timed(partial(model.fit, samples))
    error = truncated_normal.relative_error(model.pdf)
    case = f"Truncated normal, n = 10,000: time to tensap's final error, {peer['error']:.2f}"
    if error <= peer["error"]:
        yield speedup(case, seconds, "tensap", peer["seconds"], 10, f"error {error:.3f}")
    else:
        yield at_most(case, error, peer["error"])


def _accuracy(count: int, **settings: None) -> Row:
    trials = [timed(partial(density.trial, count, seed, **settings)) for seed in SEEDS]
    errors = [figures["error"] for _, (_, figures) in trials]
    ours = f"{min(errors):.3g} to {max(errors):.3g}, {duration(median(t for t, _ in trials))} a fit"
    case = f"Truncated normal, n = {count:,}: median L² error of {len(SEEDS)} seeds"
    return at_most(case, median(errors), TARGETS[count], ours=ours)


def accuracy() -> Iterator[Row]:
    yield from map(_accuracy, TARGETS)
    unaided = (_accuracy(count, domain=None, tree=None) for count in (10**3, 10**4))
    yield from summary("The same up to n = 10,000, with no box or tree given", unaided)


def chain() -> Iterator[Row]:
    for loss in ("likelihood", "l2"):
        trials = [markov.trial(10**5, seed, loss) for seed in SEEDS]
        found = [trial["found_storage"] for trial in trials]
        case = f"Markov chain, {loss} loss: median storage of the law on the tree found, {len(SEEDS)} chains"
        own = trials[0]["chain_storage"]
        ours = (
            f"{sum(one <= own for one in found)} of {len(found)} at or under the chain's; worst {max(found)}"
        )
        yield at_most(case, median(found), own, ours=ours)


def shapes() -> Iterator[Row]:
    normal = stats.multivariate_normal(np.zeros(4), 0.6 ** np.abs(np.subtract.outer(range(4), range(4))))
    rng = np.random.default_rng(0)
    z, shift = normal.rvs(30_000, random_state=rng), np.array([6, -6, 6, 3])
    peaks = z + shift * (rng.random((len(z), 1)) < 0.4)
    laws = {
        "Log-normal": (np.exp(z), normal.logpdf(z) - z.sum(axis=1)),
        "Two peaks": (peaks, np.log(0.6 * normal.pdf(peaks) + 0.4 * normal.pdf(peaks - shift))),
    }
    for name, (points, true) in laws.items():
        default, product = (
            true[10_000:].mean()
            - TreeDensity(random_state=0, **limit).fit(points[:10_000]).score(points[10_000:])
            for limit in ({}, {"max_rank": 1})
        )
        case = f"{name}, d = 4, n = 10,000, defaults: Kullback–Leibler divergence"
        yield at_most(case, default, 0.05, peer=f"rank one: {product:.3g}")


def curves() -> Iterator[Row]:
    case, path = (
        "Power demand: held-out log density gained over rank one",
        harness.SHARED / "data/italy-power-demand.csv",
    )
    if not path.exists():
        yield harness.skipped(case, f"{path.name} is absent")
        return
    found = process.run(Settings(data=path)).rows
    risks = {row["model"]: row["log_risk"] for row in found if row["functions"] in ("automatic", None)}
    tree, default = risks.pop("tree"), risks.pop("tree and mixtures")
    peers = ", ".join(f"{name} {risk:.2f}" for name, risk in risks.items())
    yield at_least(case, risks["rank one"] - tree, 0, ours=f"the tree alone, risk {tree:.2f}", peer=peers)
    case = "Power demand, defaults: held-out log density gained over the best peer"
    yield at_least(case, min(risks.values()) - default, 0, ours=f"risk {default:.2f}", peer=peers)


def _correlated(count: int) -> np.ndarray:
    points = np.random.default_rng(0).standard_normal((count, 8))
    for j in range(1, 8):
        points[:, j] = 0.4 * points[:, j - 1] + np.sqrt(0.84) * points[:, j]
    return points


def _fit(count: int) -> tuple[float, float]:
    """Return the seconds of a fit, and the process's peak gigabytes."""
    seconds, _ = timed(partial(TreeDensity(random_state=0).fit, _correlated(count)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)


def scaling() -> Iterator[Row]:
    small, _ = _fit(10**5)
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        large, gigabytes = pool.submit(_fit, 10**6).result()
    case, times = "Defaults, d = 8, n = 1,000,000", f"{duration(small)} to {duration(large)}"
    yield at_most(f"{case}: time over that at a tenth", large / small, 12, "×", times)
    yield at_most(f"{case}: peak memory of the process", gigabytes, 2, " GB")
