"""Seeded coupled problems in two to four variables, with mixed boundaries, Gaussian wells and up to eight states.

Each is one default `solve` with its proofs, timed in processor seconds with empty caches, after one small solve has
loaded the libraries. The unit is block2's time for `chain-32`. The levels in two variables are checked against
collocation on Gauss–Lobatto points, which shares no code with the package.
"""

import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy.sparse.linalg import lobpcg

import exacttensor as et
from benchmarks.harness import Row, at_most, duration
from benchmarks.lobatto import lobatto
from benchmarks.spectra import block2_unit

SEEDS = range(20)
POINTS = 161
REACH = 9
"""At which the oracle cuts an infinite domain."""

FACTORS = ("sin({})", "cos({})", "tanh({})", "{}", "exp(-{}^2)", "1/(1 + {}^2)")


class Case(NamedTuple):
    domains: list[Any]
    boundaries: list[str]
    kinetics: list[float]
    potential: str
    states: int = 1

    def problem(self) -> et.Problem:
        return et.Problem(
            len(self.domains), self.domains, self.boundaries, kinetic=self.kinetics, potential=self.potential
        )


SAMPLES = {
    "Rotor and half-line": Case(
        [(0, "2*pi"), "half-line"],
        ["periodic", "dirichlet"],
        [0.5, 1],
        "5.1*cos(2*x[0]) + 1.2*(x[1]^2 - 0.81^2)^2 - 0.71*x[1] - 0.07*sin(x[0])*cos(x[1])"
        " + 0.71*cos(x[0])*tanh(x[1])",
    ),
    "Two Gaussian wells in a box": Case(
        [(-5, 5)] * 2,
        ["dirichlet"] * 2,
        [0.5, 0.5],
        "-12*exp(-((x[0] + 3)^2 + (x[1] - 0.4)^2)/0.36) - 14*exp(-((x[0] - 3)^2 + (x[1] + 2)^2)/0.36)",
    ),
}


def draw(seed: int) -> Case:
    """Return a trap for each variable, couplings along a chain and one more, and up to two Gaussian wells."""
    rng = np.random.default_rng(seed)

    def number(low: float, high: float) -> float:
        return round(rng.uniform(low, high), 2)

    d = 2 + seed % 3
    kinds = rng.choice(["dirichlet", "neumann", "periodic", "line", "half-line"], d).tolist()
    domains: list[Any] = []
    terms, spans = [], []
    for j, kind in enumerate(kinds):
        x = f"x[{j}]"
        traps = [f"{number(0.5, 2)}*{x}^2", f"{number(0.3, 1.5)}*({x}^2 - {number(0.5, 1.5)}^2)^2"]
        if kind == "periodic":
            domains.append((0, "2*pi"))
            terms.append(f"{number(1, 6)}*cos({rng.integers(1, 4)}*{x})")
            spans.append((2.5, 3.8))
        else:
            half = number(1.5, 5)
            domains.append(kind if kind.endswith("line") else (-half, half))
            terms.append(f"{rng.choice(traps)} + ({number(-1, 1)})*{x}")
            spans.append((0.5, 2) if kind == "half-line" else (-1.5, 1.5))

    def factor(j: int) -> str:
        return str(rng.choice(FACTORS[: 2 if kinds[j] == "periodic" else None])).format(f"x[{j}]")

    for j, k in [*pairwise(range(d)), rng.choice(d, 2, replace=False)]:
        terms.append(f"({number(-0.8, 0.8)})*{factor(j)}*{factor(k)}")
    for _ in range(rng.integers(3)):
        chosen = rng.choice(d, rng.integers(2, d + 1), replace=False)
        squares = " + ".join(f"(x[{j}] - ({number(*spans[j])}))^2" for j in chosen)
        terms.append(f"(-{number(2, 14)})*exp(-({squares})/{number(0.3, 1.5)})")
    boundaries = ["dirichlet" if kind.endswith("line") else kind for kind in kinds]
    kinetics = rng.choice([0.5, 1], d).tolist()
    return Case(domains, boundaries, kinetics, " + ".join(terms), int(rng.choice([1, 1, 2, 3, 4, 6, 8])))


def collocation(domain: Any, boundary: str) -> tuple[Any, Any, Any]:
    """Return points, their weights in each orthonormal cardinal function, and the matrix of −d²/dx² in those.

    One function joins the ends of a circle, where a Gaussian well leaves a jump that Fourier points would smear.
    """
    domain = (0, 2 * np.pi) if boundary == "periodic" else domain
    start, end = {"line": (-REACH, REACH), "half-line": (0, REACH)}.get(domain, domain)
    (nodes, weights, slopes), half = lobatto(POINTS), (end - start) / 2
    slopes = slopes * np.sqrt(weights[:, None] / weights)
    functions = np.eye(POINTS + 1)[slice(None) if boundary == "neumann" else slice(1, -1)]
    if boundary == "periodic":
        functions = np.vstack([functions, (abs(nodes) == 1) / np.sqrt(2)])
    return start + half * (1 + nodes), functions**2, functions @ slopes.T @ slopes @ functions.T / half**2


def oracle(case: Case) -> Any:
    """Return the levels of a problem in two variables, by LOBPCG in the states of the potential's low sections."""
    (xs, rows, first), (ys, columns, second) = map(collocation, case.domains, case.boundaries)
    text = case.potential.replace("x[0]", "x").replace("x[1]", "y")
    heights = rows @ sympy.lambdify(sympy.symbols("x y"), sympy.sympify(text))(xs[:, None], ys) @ columns.T
    own = heights.min(axis=1), heights.min(axis=0)
    a, left = np.linalg.eigh(case.kinetics[0] * first + np.diag(own[0]))
    b, right = np.linalg.eigh(case.kinetics[1] * second + np.diag(own[1]))
    diagonal, rest = np.add.outer(a, b).reshape(-1, 1), heights - np.add.outer(*own)

    def apply(block: Any) -> Any:
        on_grid = left @ block.T.reshape(-1, *heights.shape) @ right.T
        return diagonal * block + (left.T @ (rest * on_grid) @ right).reshape(-1, heights.size).T

    damping = 1 / (diagonal - diagonal.min() + 10)
    start = damping**3 * np.random.default_rng(0).normal(size=(heights.size, case.states + 3))
    with warnings.catch_warnings(action="ignore"):
        values, _ = lobpcg(apply, start, M=damping.__mul__, tol=1e-6, maxiter=100, largest=False)
    return np.sort(values)[: case.states]


def measured(case: Case) -> tuple[float, bool, float, Any]:
    """Return the seconds of a solve, whether it converged, the error that it allows, and its levels."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EXACTTENSOR_CACHE"] = folder
        et.solve(et.Problem(2, (0, 1), potential="sinh(x[0])*x[1]"), progress=False)
        began = time.process_time()
        result = et.solve(case.problem(), states=case.states, progress=False)
        seconds = time.process_time() - began
    return seconds, result.converged, result.allowed_error, np.array(result.eigenvalues, float)


def rows() -> Iterator[Row]:
    unit, cases = block2_unit(), [*SAMPLES.values(), *map(draw, SEEDS)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = list(pool.map(measured, cases))
    for name, (seconds, *_) in zip(SAMPLES, runs, strict=False):
        yield at_most(f"{name}: time", seconds / unit, 1, " units", duration(seconds))
    times = [seconds for seconds, *_ in runs[len(SAMPLES) :]]
    note = f"{duration(max(times))}; median {duration(float(np.median(times)))}"
    yield at_most(f"Slowest of {len(times)} random problems", max(times) / unit, 10, " units", note)
    yield at_most("Not converged", sum(not converged for _, converged, *_ in runs), 0)
    excess = [
        np.abs(levels - oracle(case)).max() / max(allowed, 1e-9)
        for case, (*_, allowed, levels) in zip(cases, runs, strict=True)
        if len(case.domains) == 2
    ]
    yield at_most("Largest distance from collocation, over the allowed error or 10⁻⁹", max(excess), 1, "×")
