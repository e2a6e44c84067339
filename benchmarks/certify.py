"""Widths of the proved enclosures, and how the upper bound's ball and cost behave at d = 10,000.

Each enclosure comes from `solve` with only `digits` given. Its width is taken between the printed bounds, and it
must overlap an independent value: a closed form, a root found by mpmath, or published digits.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import mpmath
import numpy as np

import exacttensor as et
from benchmarks.harness import ROOT, Row, at_most, duration
from exacttensor.bases.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify.certificate import certify


def _example(name: str, **overrides: Any) -> et.Problem:
    return et.Problem.from_file(ROOT / "examples" / f"{name}.toml", **overrides)


def _box_oscillator() -> Any:
    return 512 * mpmath.findroot(
        lambda level: mpmath.hyp1f1((1 - level) / 4, 0.5, 25), 1 + mpmath.mpf("1.5e-10")
    )


def _weak_chain() -> Any:
    return sum(mpmath.sqrt(1 + mpmath.cos(mpmath.pi * k / 9) / 10) for k in range(1, 9))


def _enclosure(
    case: str, problem: et.Problem, digits: int, limit: float, value: str | Callable[[], Any]
) -> Row:
    result = et.solve(problem, digits=digits)
    with mpmath.workdps(100):
        low, high = (mpmath.mpf(str(bounds[0])) for bounds in (result.lower_bounds, result.upper_bounds))
        if isinstance(value, str):  # published, and good to one unit in its last place
            reference, doubt = mpmath.mpf(value), mpmath.mpf(10) ** -len(value.partition(".")[2])
        else:
            reference, doubt = value(), 0
        agrees = low - doubt <= reference <= high + doubt and bool(et.verify(result))
        width = float((high - low) / high) if agrees else math.inf
    seconds = f"solve {duration(result.seconds['solve'])}, certify {duration(result.seconds['certify'])}"
    return at_most(f"{case}, {digits} digits: relative width", width, limit, ours=seconds)


def _ball(case: str, problem: et.Problem, states: Any) -> Row:
    start = time.perf_counter()
    (value,) = certify(problem, states, lower=False).ritz_values
    seconds = duration(time.perf_counter() - start)
    return at_most(
        f"{case}: relative radius of the upper bound", float(value.rad() / value), 1e-13, ours=seconds
    )


def rows() -> Iterator[Row]:
    quartic = et.Problem(1, "line", potential="x[0]^4")
    yield _enclosure("Laplacian, d = 512", et.Problem(512, (0, 1)), 55, 1e-50, lambda: 512 * mpmath.pi**2)
    yield _enclosure("oscillator-box-512", _example("oscillator-box-512"), 55, 1e-50, _box_oscillator)
    yield _enclosure("−u″ + x⁴u", quartic, 50, 1e-45, "1.0603620904841828996470460166926635455152087285290")
    yield _enclosure("quartic-2d", _example("quartic-2d"), 32, 1e-25, "2.952050091962874287056570387045522")
    yield _enclosure("weak-chain-8", _example("weak-chain-8"), 25, 1e-20, _weak_chain)

    dimension = 10_000
    factors = np.random.default_rng(0).standard_normal((dimension, 22, 10))
    terms = et.CPFunction(et.CPTensor(factors), DirichletLegendre(22, (-5, 5)))
    yield _ball(
        "Random CP, d = 10,000, rank 10, size 22", _example("oscillator-box-512", dimension=dimension), terms
    )
    train = et.TreeFunction(et.TreeTensor.random([6] * dimension, 5).orthogonalised(), Hermite(6))
    yield _ball("Random train, d = 10,000, rank 5, size 6", _example("chain-32", dimension=dimension), train)
