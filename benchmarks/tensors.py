"""Tensor trains in float64 beside teneva, tntorch and tensap, each in its own process on one thread.

A time is the least CPU time of repeated calls. The peer shown is the fastest method that is as accurate. A
rounding is as accurate if its error is within the tolerance (or within 1% of ours, at a given rank) and it
keeps at most 10% more entries than ours. A value is as accurate if it is within 1e-10 of ours.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, at_most, duration, run_script, skipped, speedup, tensap_python
from benchmarks.peers.trains import least_seconds
from exacttensor import TreeFunction, TreeTensor
from exacttensor.arithmetic import floating
from exacttensor.bases.families.chebyshev import Chebyshev
from exacttensor.bases.legendre import Legendre

Train = list[np.ndarray]
POINTS = 10**5


@dataclass(frozen=True)
class Case:
    name: str
    task: str
    trains: list[Train]
    points: Any = None
    tol: float = 0.0
    rank: int | None = None


def random_train(dimension: int, size: int, rank: int, seed: int) -> Train:
    generator = np.random.default_rng(seed)
    ranks = [1, *[rank] * (dimension - 1), 1]
    shapes = [(ranks[k], size, ranks[k + 1]) for k in range(dimension)]
    return [generator.standard_normal(shape) / np.sqrt(shape[0] * size) for shape in shapes]


def train_sum(terms: list[Train], weights: Any) -> Train:
    tensors = [TreeTensor.from_train(term) * weight for term, weight in zip(terms, weights, strict=True)]
    return TreeTensor.sum_of(tensors).to_train()


def decaying_train(dimension: int, size: int, rank: int) -> Train:
    """Return a sum of rank-two trains whose weights fall from 1 to 1e-18."""
    terms = [random_train(dimension, size, 2, seed) for seed in range(rank // 2)]
    norms = np.array([TreeTensor.from_train(term).norm() for term in terms])
    return train_sum(terms, np.logspace(0, -18, len(terms)) / norms)


def cases() -> list[Case]:
    generator = np.random.default_rng(0)
    half, decaying = random_train(64, 16, 16, 0), decaying_train(64, 16, 32)
    pair, small = ([random_train(*sizes, seed) for seed in (1, 2)] for sizes in [(64, 16, 32), (20, 8, 8)])
    sampled = [random_train(10, 16, 16, 3)]
    wide, narrow = "d = 64, size 16, rank 32", "d = 20, size 8"
    return [
        Case(f"Rounding u + u to rank 16; {wide}", "round", [train_sum([half] * 2, [1, 1])], None, 1e-12, 16),
        Case(f"Rounding a decaying sum to 1e-12; {wide}", "round", [decaying], tol=1e-12),
        Case(f"Rounding a random train to rank 16; {wide}", "round", pair[:1], rank=16),
        Case(
            f"Rounding a decaying sum to 1e-12; {narrow}, rank 12",
            "round",
            [decaying_train(20, 8, 12)],
            tol=1e-12,
        ),
        Case(
            "Rounding a decaying sum to 1e-12; d = 16, size 16, rank 96",
            "round",
            [decaying_train(16, 16, 96)],
            tol=1e-12,
        ),
        Case(f"Inner product; {wide}", "inner", pair),
        Case(f"Inner product; {narrow}, rank 8", "inner", small),
        Case(
            "10⁵ entries; d = 10, size 16, rank 16",
            "entries",
            sampled,
            generator.integers(0, 16, (POINTS, 10)),
        ),
        Case(
            "Chebyshev series at 10⁵ points; the same",
            "values",
            sampled,
            generator.uniform(-1, 1, (POINTS, 10)),
        ),
    ]


def our_work(case: Case) -> Callable[[], Any]:
    first, *rest = map(TreeTensor.from_train, case.trains)
    function = TreeFunction(first, Chebyshev(first.shape[0], (-1, 1)))
    orthonormal = TreeFunction(first, Legendre(first.shape[0]).orthonormal())
    return {
        "round": lambda: first.truncate(case.tol, case.rank),
        "inner": lambda: first.inner(*rest),
        "entries": lambda: first.entries(case.points),
        "values": lambda: function(case.points),
        "sobol": lambda: orthonormal.sobol_indices().first_order,
    }[case.task]


def run_peers(every: list[Case], pythons: dict[str, Any]) -> Iterator[tuple[int, str, float, Train]]:
    """Yield the case number, method, seconds and resulting arrays of each peer's runs."""
    arrays, described = {}, []
    for number, case in enumerate(every):
        names = [[f"core{number}-{t}-{k}" for k in range(len(train))] for t, train in enumerate(case.trains)]
        for train_names, train in zip(names, case.trains, strict=True):
            arrays.update(zip(train_names, train, strict=True))
        if case.points is not None:
            arrays[f"points{number}"] = case.points
        described.append({"task": case.task, "trains": names, "tol": case.tol, "rank": case.rank})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "cases.npz", **arrays)
        (folder / "cases.json").write_text(json.dumps(described))
        for library, python in pythons.items():
            report = run_script(python, "trains.py", library, folder)
            with np.load(folder / f"{library}.npz") as results:
                for run in report:
                    yield run["case"], run["method"], run["seconds"], [results[key] for key in run["arrays"]]


def rounding_quality(case: Case, train: Train) -> tuple[float, int]:
    """Return the relative error of a rounded train, and its number of entries."""
    original = TreeTensor.from_train(case.trains[0])
    return (original - TreeTensor.from_train(train)).norm() / original.norm(), sum(
        core.size for core in train
    )


def as_accurate(case: Case, ours: Any, theirs: Train) -> bool:
    if not all(np.isfinite(part).all() for part in theirs):
        return False
    if case.task != "round":
        return bool(np.abs(theirs[0] - ours).max() <= 1e-10 * np.abs(ours).max())
    (our_error, our_size), (error, size) = (rounding_quality(case, one) for one in (ours.to_train(), theirs))
    return error <= max(case.tol, 1.01 * our_error) and size <= 1.1 * our_size


def comparisons(every: list[Case], target: float = 2) -> Iterator[Row]:
    pythons: dict[str, Any] = {name: sys.executable for name in ("teneva", "tntorch") if find_spec(name)}
    for missing in sorted({"teneva", "tntorch"} - set(pythons)):
        yield skipped(f"Beside {missing}", "it is not installed")
    runs = list(run_peers(every, pythons | {"tensap": tensap_python()}))
    for number, case in enumerate(every):
        seconds, ours = least_seconds(our_work(case))
        peers = sorted((run[2], run[1], run[3]) for run in runs if run[0] == number)
        accurate = (peer for peer in peers if as_accurate(case, ours, peer[2]))
        note = f"error {rounding_quality(case, ours.to_train())[0]:.2g}" if case.task == "round" else ""
        if best := next(accurate, None):
            yield speedup(case.name, seconds, best[1], best[0], target, note)
        else:
            yield Row(case.name, f"{duration(seconds)}, {note}", "none is as accurate")


def rows() -> Iterator[Row]:
    yield from comparisons(cases())
    arithmetic = floating(60)
    dense = arithmetic.array(1 + sum(np.ix_(*[np.arange(12)] * 4)))
    with arithmetic.context():
        tensor = TreeTensor.from_dense(1 / (dense + 1000), arithmetic=arithmetic, tol=0)
    seconds, rounded = least_seconds(lambda: tensor.truncate("1e-50"))
    error = float((rounded - tensor).norm() / tensor.norm())
    name = "Error of rounding 1/(1001+i+j+k+l) on 12⁴ to 1e-50 at 60 digits"
    yield at_most(name, error, 1e-50, ours=f"{duration(seconds)}, ranks up to {max(rounded.ranks)}")
