"""The comparison behind Hu and Jin's conclusions: the polynomial model against the tensor neural network."""

from time import perf_counter
from typing import Any

from exacttensor.adapt.basis.mean_field import hartree_wells
from exacttensor.arithmetic import Balls
from exacttensor.certify.galerkin import lowest_eigenvalue
from exacttensor.certify.prove import certify
from exacttensor.eigen.descent.network_quotient import GAUSS_POINTS
from exacttensor.eigen.descent.network_training import (
    ADAM_STEPS,
    PANELS,
    WIDTH,
    random_network,
    train_network,
)
from exacttensor.eigen.report import NO_BOUND
from exacttensor.eigen.solve import solve
from exacttensor.experiments.hu_jin import RANK, PaperRun
from exacttensor.experiments.report import Report, Settings
from exacttensor.tabulation import Table

OPTIONS = ("dimension",)
STEPS = 1500
DIGITS = 25
PROBLEMS = {1: "laplacian", 2: "oscillator"}

QUOTED = {(1, 512): "1.6e-7", (2, 512): "8.5e-6"}
"""The network's relative errors by table and dimension, which the paper quotes from Wang, Jin and Xie."""


def run(settings: Settings) -> Report:
    dimension = settings.dimension or 10
    rows = [row for table in PROBLEMS for row in _rows(PaperRun.nearest(table, dimension), settings)]
    columns = ("problem", "model", "eigenvalue", "which is", "relative error", "paper's error", "seconds")
    lines = [
        (
            *(row["problem"], row["model"], row["eigenvalue"]),
            "a proved upper bound" if row["upper_bound"] else "an estimate",
            *(f"{row['error']:.1e}", row["published_error"], f"{row['seconds']:.3f}"),
        )
        for row in rows
    ]
    gains = [
        (row["problem"], row["model"], _times(row["speedup"]), _times(row["accuracy_gain"]))
        for row in rows
        if row["model"] != "tnn"
    ]
    tables = [
        Table(columns, lines, f"Polynomials against a tensor neural network, d = {dimension}"),
        Table(("problem", "model", "faster", "more accurate"), gains, "What polynomials gain on the network"),
    ]
    notes = [
        f"pltm: the polynomial model as the paper trains it in Tables 1 and 2, with rank {RANK}.",
        "sweep: the polynomial model by `solve`, which chooses its own size and rank.",
        f"tnn: rank {RANK}, two tanh layers of width {WIDTH}, {PANELS} panels of {GAUSS_POINTS} Gauss points, "
        f"{ADAM_STEPS} Adam and {STEPS - ADAM_STEPS} L-BFGS steps.",
        NO_BOUND,
        "Errors are measured from the eigenvalue of the box, and times leave out the proofs.",
        "The paper quotes the network's errors only for --dimension 512.",
    ]
    return Report("tnn", rows, tables, notes)


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if 10 <= ratio < 1e6 else f"{ratio:.2g}×"


def _rows(paper: PaperRun, settings: Settings) -> list[dict[str, Any]]:
    """Return the rows of one problem: the polynomial model twice, then the network."""
    began = perf_counter()
    polynomial = paper.train(progress=settings.progress).function
    between = perf_counter()
    problem = paper.problem()
    wells = hartree_wells(problem, 1, metastable=False)
    start = random_network(problem, wells, RANK, WIDTH, settings.seed)
    network = train_network(problem, wells, start, STEPS, progress=settings.progress)
    ended = perf_counter()
    if network.interrupted:
        raise KeyboardInterrupt

    swept = solve(paper.problem(), lower=False, progress=settings.progress)
    bound = certify(problem, polynomial, lower=False).upper_bounds[0]
    true, balls = lowest_eigenvalue(problem, polynomial.bases, DIGITS), Balls(DIGITS)

    def row(model: str, value: Any, seconds: float, published: str | None) -> dict[str, Any]:
        with balls.context():
            error = float(abs(balls.scalar(value) / true - 1).abs_upper())
        return {
            "problem": PROBLEMS[paper.table],
            "dimension": paper.dimension,
            "model": model,
            "eigenvalue": str(value),
            "upper_bound": None if model == "tnn" else str(value),
            "error": error,
            "published_error": published or None,
            "seconds": seconds,
        }

    baseline = row("tnn", network.quotient, ended - between, QUOTED.get((paper.table, paper.dimension)))
    rows = [
        row("pltm", bound, between - began, paper.published_error),
        row("sweep", swept.upper_bounds[0], swept.seconds["solve"], None),
    ]
    for one in rows:
        one["speedup"] = baseline["seconds"] / one["seconds"]
        one["accuracy_gain"] = baseline["error"] / one["error"]
    return [*rows, baseline]
