"""Time evolution beside Renormalizer, on one thread, in CPU seconds of the whole call.

The chain has 16 oscillators with the coupling −0.2 xᵢxᵢ₊₁, and its first is displaced by 1. Its autocorrelation is
known in closed form. We are given only `tol`, and go halfway unless the states are kept. Renormalizer goes all the
way, is given the cheapest size, rank and step found that hold the autocorrelation to 1e-5, and estimates no error.
Random quadratic problems have Gaussians as exact states. Pyrazine's populations are compared with the published
ones, by MCTDH.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import mpmath
import numpy as np

import exacttensor as et
from benchmarks.harness import ROOT, Row, at_most, duration, run_script, speedup
from benchmarks.solve import renormalizer_python
from tests.evolution import oracles

PUBLISHED_POPULATIONS = [0.607, 0.365, 0.220, 0.282, 0.295, 0.150]
PEER_SETTINGS = 10, 20, 0.5
"""Renormalizer's size, rank and step."""


def cpu_timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def chain_autocorrelation(modes: int, t: int) -> Any:
    """Return the product of Mehler's kernel over the normal modes."""
    value = mpmath.mpf(1)
    for k in range(1, modes + 1):
        angle = k * mpmath.pi / (modes + 1)
        w, weight = mpmath.sqrt(1 - 2 * mpmath.cos(angle) / 5), 2 * mpmath.sin(angle) ** 2 / (modes + 1)
        z, squeeze = mpmath.expj(-w * t), (1 - w) / (1 + w)
        value *= 2 * mpmath.sqrt(w) / (1 + w) / mpmath.sqrt(1 - (squeeze * z) ** 2) * mpmath.expj(-w * t / 2)
        value *= mpmath.exp(-weight * w * (1 - z) / (1 + z + w * (1 - z)))
    return value


def chain_error(modes: int, values: Any) -> float:
    with mpmath.workdps(40):
        return float(max(abs(value - chain_autocorrelation(modes, t)) for t, value in enumerate(values, 1)))


def chain(modes: int, tol: float, digits: int | None = None, states: bool = False) -> tuple[float, float]:
    """Return the seconds to t = 10, and the largest error of the autocorrelation."""
    potential = "sum(x[i]^2/2 for i in range(d)) - 0.2*sum(x[i]*x[i+1] for i in range(d-1))"
    start = "exp(-(x[0] - 1)^2/2 - sum(x[i]^2 for i in range(1, d))/2)"
    problem = et.Problem(modes, "line", kinetic=0.5, potential=potential)
    seconds, motion = cpu_timed(
        lambda: et.evolve(problem, start, range(1, 11), tol=tol, digits=digits, states=states)
    )
    return seconds, chain_error(modes, motion.autocorrelation)


def quadratic_survey(count: int) -> tuple[float, float]:
    """Return the largest true error over its estimate, and the largest drift of norm or energy over `tol`."""
    ratios, drifts = [], []
    for seed in range(count):
        dimension, tol, imaginary = 1 + seed % 5, 10.0 ** -(2 + seed % 3), seed % 4 == 3
        matrix, widths, centres, momenta = oracles.random_case(seed, dimension)
        momenta *= seed % 3 != 1  # a real start goes only halfway at first
        problem = et.Problem(dimension, "line", kinetic=0.5, potential=oracles.quadratic_formula(matrix))
        start, tree = oracles.gaussian_formula(widths, centres), ["linear", "balanced"][seed % 2]
        motion = et.evolve(
            problem, start, [0, 1, 4], tol=tol, momentum=momenta, imaginary=imaginary, tree=tree
        )
        *shape, constant = oracles.gaussian_at(matrix, widths, centres, momenta, -4j if imaginary else 4)
        exact = *shape, constant - imaginary * np.log(widths / np.pi).sum() / 4
        ratios.append(oracles.distance(motion.state, exact) / motion.error if motion.converged else np.inf)
        if not imaginary:
            drifts.append(max(np.ptp(motion.norms), np.ptp(motion.energies)) / tol)
    return max(ratios), max(drifts)


def rows() -> Iterator[Row]:
    python = renormalizer_python()
    peer_seconds, parts = run_script(python, "renormalizer_chain.py", *PEER_SETTINGS)
    peer = f"Renormalizer, error {chain_error(16, [complex(*pair) for pair in parts]):.1g}"
    chain(3, 0.1)  # the imports are not timed, as the peer's are not
    for tol in (1e-3, 1e-5):
        seconds, error = chain(16, tol)
        yield speedup(
            f"16 modes to t = 10, tol = {tol:g}", seconds, peer, peer_seconds, 4, f"error {error:.1g}"
        )
    seconds, error = chain(16, 1e-3, states=True)
    yield Row("The same with every state, tol = 0.001", f"{duration(seconds)}, error {error:.1g}")
    seconds, error = chain(2, 1e-25, 30)
    yield at_most("Error of 2 modes to t = 10 at 30 digits", error, 1e-25, ours=duration(seconds))

    start = "x[2] * exp(-(x[0]^2 + x[1]^2 + x[3]^2 + x[4]^2)/2)"
    file, times = ROOT / "examples" / "pyrazine.toml", range(20, 121, 20)
    seconds, motion = cpu_timed(lambda: et.evolve(file, start, times, tol=0.1, observables="outer(2, 1, 1)"))
    deviation = np.abs(motion.expectations[:, 0] - PUBLISHED_POPULATIONS).max()
    yield at_most(
        "Pyrazine's populations to 120 fs, off the published", deviation, 0.005, ours=duration(seconds)
    )

    ratio, drift = quadratic_survey(30)
    yield at_most("True error over the estimate, worst of 30 quadratic problems", ratio, 2)
    yield at_most("Drift of norm and energy over `tol`, the same", drift, 1)
