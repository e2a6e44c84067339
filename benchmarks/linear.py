"""`solve_linear` beside torchTT, and a survey of its enclosures.

Times are processor seconds of one call, with the imports done and an empty cache folder. Ours includes choosing
the meshes and deriving the matrices. torchTT gets its matrices, the least basis and the loosest `eps` that reach
1e-8 in ∫u, and gives no bound. Reference values of Poisson's equation come from the heat kernel of the interval,
by mpmath. The survey has one to three variables, every boundary condition, boundary values, variable
diffusion, and solves that are cut short.
"""

import subprocess
import time
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import mpmath

import exacttensor as et
from benchmarks.harness import Row, at_most, duration, peer_python, run_script, speedup
from benchmarks.integrals import cold
from benchmarks.manufactured import manufactured

COUPLING = "1 + sum(x[i]*x[i+1] for i in range(d-1))"
PEER_SETTINGS = {("poisson", 16): (48, 1e-4), ("poisson", 64): (96, 1e-4), ("coupled", 16): (48, 1e-4)}


@cache
def poisson_reference(dimension: int) -> tuple[float, float]:
    """Return ∫u and u at the centre, as integrals over t of powers of the heat kernel's mean and middle."""

    def mean(t: mpmath.mpf) -> mpmath.mpf:
        if t < 0.004:  # the two ends do not yet feel each other
            return 1 - 4 * mpmath.sqrt(t / mpmath.pi)
        return sum(8 / (k * mpmath.pi) ** 2 * mpmath.exp(-t * (k * mpmath.pi) ** 2) for k in range(1, 41, 2))

    def middle(t: mpmath.mpf) -> mpmath.mpf:
        return 1 - 2 * sum((-1) ** k * mpmath.erfc((2 * k + 1) / (4 * mpmath.sqrt(t))) for k in range(40))

    with mpmath.workdps(20):
        edges = [0, *(2.0**k for k in range(-20, 3))]
        first, second = (float(mpmath.quad(lambda t, g=g: g(t) ** dimension, edges)) for g in (mean, middle))
    return first, second


def torchtt_python() -> Path:
    """torchTT builds against the installed torch, so it goes in second."""
    build = [
        "torch==2.13.0",
        "setuptools",
        "setuptools-scm",
        "wheel",
        "numpy",
        "scipy",
        "opt_einsum",
        "ninja",
    ]
    python = peer_python("torchtt", build)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "--no-build-isolation", "torchtt==0.5.0"], check=True
    )
    return python


def timed_solve(name: str, dimension: int) -> tuple[float, float, et.LinearSolution]:
    """Return the seconds of a solve, those of its proof, and the solution."""
    found = []

    def solve() -> None:
        problem = et.Problem(dimension, (0, 1), potential=COUPLING if name == "coupled" else 0)
        found.append(et.solve_linear(problem, "1", tol=1e-8))

    seconds, start = cold(solve, rounds=3, clock=time.process_time), time.process_time()
    assert found[-1].bounds
    return seconds, time.process_time() - start, found[-1]


def poisson_rows() -> Iterator[Row]:
    for d in (2, 16, 64, 640):
        (seconds, proof, solution), (integral, centre) = timed_solve("poisson", d), poisson_reference(d)
        assert solution.bounds[0] <= integral <= solution.bounds[1]
        times = f"{duration(seconds)}, proof {duration(proof)}"
        yield at_most(
            f"Poisson, d = {d}: error of ∫u",
            abs(solution.function.integral() / integral - 1),
            1e-8,
            "",
            times,
        )
        yield at_most("… of u at the centre", abs(solution.function([0.5] * d) / centre - 1), 1e-5)
        yield at_most("… width of the enclosure", solution.width, 1e-6)


def peer_rows(python: Path) -> Iterator[Row]:
    for (name, d), settings in PEER_SETTINGS.items():
        seconds, proof, solution = timed_solve(name, d)
        peer, integral, _ = run_script(python, "torchtt_poisson.py", name, d, *settings)
        label = f"torchTT, error {abs(integral / solution.value - 1):.0e}"
        yield speedup(f"{name.capitalize()} problem, d = {d}, ∫u to 1e-8", seconds, label, peer, 4)
        yield speedup("… with its proof", seconds + proof, label, peer, 4, f"to {solution.width:.0e}")


def survey_rows(count: int = 80) -> Iterator[Row]:
    misses = unproved = optimistic = 0
    for seed in range(count):
        problem, source, options, value = manufactured(seed)
        with warnings.catch_warnings(action="ignore"):
            solution = et.solve_linear(problem, source, **options)
        lower, upper = solution.bounds
        misses += not lower <= value <= upper
        unproved += solution.width == mpmath.inf
        is_plain = solution.converged and "boundary_values" not in options
        optimistic += is_plain and abs(solution.value / value - 1) > solution.tolerance
    yield at_most(f"Enclosures that miss, of {count} manufactured problems", misses, 0)
    yield at_most("… that lack a bound", unproved, 0)
    yield at_most("… converged, but off by more than the tolerance", optimistic, 0)


def rows() -> Iterator[Row]:
    yield from poisson_rows()
    yield from peer_rows(torchtt_python())
    start = time.process_time()
    problem = et.Problem(2, (0, 1), potential="x*y")
    width = et.solve_linear(problem, "(2*pi^2 + x*y)*sin(pi*x)*sin(pi*y)", tol=1e-30, digits=40).width
    yield at_most(
        "Width for a smooth coupled problem at 40 digits",
        width,
        1e-30,
        "",
        duration(time.process_time() - start),
    )
    yield from survey_rows()
