"""Whole calls, in processor time. Cₙ is the Ising integral over [0, 1]ⁿ⁻¹; seemps gets 33 Gauss nodes a variable,
and we choose our own. Genz's families have seeded parameters, 2 to 50 variables and tolerances from 1e-4 to 1e-10.
`map` takes the exponential of a train, and teneva runs at the loosest tolerance that comes within three times our
error at 5,000 random entries. The extrema are the maximum and the minimum of random trains.
"""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import exacttensor as et
from benchmarks.genz import FAMILIES, SMOOTH, integrand
from benchmarks.harness import Row, at_least, at_most, duration, peer_python, run_script, speedup
from exacttensor.errors import ToleranceWarning

ISING = {
    8: "0.635484026759163226139684899936898393485446",
    32: "0.630473504207339806379189843197962510193081",
    128: "0.630473503374386796122040192710878904393136",
}
"""Published by Bailey, Borwein and Crandall, for comparison."""
RECIPROCAL = "0.09221568946168370970857584399067962787650"
"""∫ 1/(1 + Σx) over [0, 1]²⁰, from its Laplace transform."""


def ising(X: np.ndarray) -> np.ndarray:
    return 2 / (1 + X.cumprod(axis=1).sum(axis=1)) / (1 + X[:, ::-1].cumprod(axis=1).sum(axis=1))


def clocked(work: Callable[[], Any], rounds: int = 1) -> tuple[float, Any]:
    times = []
    for _ in range(rounds):
        start, result = time.process_time(), work()
        times.append(time.process_time() - start)
    return min(times), result


def peer(*arguments: object) -> Any:
    return run_script(peer_python("cross", ["seemps==3.0.0", "mpmath", "teneva"]), "cross.py", *arguments)


def accuracy(
    case: str, function: Callable, dimension: int, true: str, tol: float, digits: int | None = None
) -> Row:
    seconds, found = clocked(lambda: et.integrate(function, (0, 1), dimension, tol=tol, digits=digits))
    error = abs(float(Fraction(*found.value.as_integer_ratio()) / Fraction(true) - 1))
    return at_most(f"{case}: error", error, tol, ours=f"{duration(seconds)}, {found.calls:,} calls")


def integrals() -> Iterator[Row]:
    seconds, found = clocked(lambda: et.integrate(ising, (0, 1), 31, tol=1e-12), 2)
    theirs, calls, value = peer("ising", 32, 33, 1e-12)
    errors = [abs(one / float(ISING[32]) - 1) for one in (found.value, value)]
    yield at_most("C₃₂: error", errors[0], 1e-12, peer=f"seemps: {errors[1]:.1g}")
    yield speedup("C₃₂", seconds, "seemps", theirs, 2)
    yield at_least(
        "C₃₂: fewer calls by", calls / found.calls, 2, "×", f"{found.calls:,}", f"seemps: {calls:,}"
    )
    yield accuracy("C₁₂₈", ising, 127, ISING[128], 1e-12)


def many_digits() -> Iterator[Row]:
    yield accuracy(
        "1/(1 + Σx), d = 20, 45 digits", lambda X: 1 / (1 + X.sum(axis=1)), 20, RECIPROCAL, 1e-35, 45
    )
    yield accuracy("C₈, 30 digits", ising, 7, ISING[8], 1e-20, 30)


def genz() -> Iterator[Row]:
    cases = list(product(FAMILIES, (2, 5, 12, 25, 50), enumerate((1e-4, 1e-7, 1e-10), 10)))
    worst, missed = 0.0, dict.fromkeys(FAMILIES, 0)
    for family, dimension, (seed, tol) in cases:
        function, true = integrand(family, dimension, seed)
        with warnings.catch_warnings(action="ignore", category=ToleranceWarning):
            found = et.integrate(function, (0, 1), dimension, tol=tol)
        missed[family] += not found.converged
        worst = max(worst, found.converged * abs(found.value / true - 1) / tol)
    ours = f"{len(cases) - sum(missed.values())} of {len(cases)} converge"
    yield at_most("Genz: worst error over the tolerance, where converged", worst, 10, "×", ours)
    yield at_most("Genz: smooth cases that do not converge", sum(missed[family] for family in SMOOTH), 0)


def smooth_train(dimension: int, size: int) -> et.TreeTensor:
    """Return Σ sin(xᵢ + xᵢ₊₁) / √d on a grid, whose exponential has moderate ranks."""
    grid = np.linspace(0, 1, size)

    def entries(indices: np.ndarray) -> np.ndarray:
        return np.sin(grid[indices[:, 1:]] + grid[indices[:, :-1]]).sum(axis=1) / dimension**0.5

    return et.TreeTensor.from_train(et.cross(entries, [size] * dimension, tol=1e-13).tensor.to_train())


def trains(file: Path) -> Iterator[Row]:
    small = et.TreeTensor.random([10] * 6, 2, seed=1) * 100
    for tensor, tol in ((smooth_train(10, 32), 1e-8), (smooth_train(30, 100), 1e-10), (small, 1e-6)):
        np.savez(file, *tensor.to_train())
        seconds, found = clocked(partial(tensor.map, np.exp, tol=tol), 3)
        indices = np.random.default_rng(1).integers(tensor.shape, size=(5000, tensor.dimension))
        true = np.exp(tensor.entries(indices))
        error = np.linalg.norm(found.entries(indices) - true) / np.linalg.norm(true)
        runs = (peer("map", file, tol * 10.0**power) for power in range(4, -4, -1))
        theirs = next(run[0] for run in runs if run[1] <= 3 * error)
        case = f"map, d = {tensor.dimension}, size {tensor.shape[0]}"
        yield speedup(case, seconds, "teneva", theirs, 2, f"error {error:.1g}")
    for dimension, size, rank in ((6, 10, 4), (20, 16, 10), (100, 32, 8)):
        tensor = et.TreeTensor.random([size] * dimension, rank, seed=dimension) * size ** (dimension / 2)
        np.savez(file, *tensor.to_train())
        seconds, (least, most) = clocked(lambda one=tensor: (one.minimum().value, one.maximum().value), 3)
        theirs, low, high = peer("maximum", file)
        note = f"a range {(most - least) / (high - low):.3g} times as wide"
        yield speedup(
            f"Extrema, d = {dimension}, size {size}, rank {rank}", seconds, "teneva", theirs, 2, note
        )


def rows() -> Iterator[Row]:
    yield from integrals()
    yield from many_digits()
    yield from genz()
    with tempfile.TemporaryDirectory() as folder:
        yield from trains(Path(folder) / "train.npz")
