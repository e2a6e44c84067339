"""Exact matrices beside `sympy.integrate`, and how their cost grows.

Every timing of ours starts cold: an empty cache folder, every in-memory cache of the bases and of sympy
cleared, imports done. It includes writing the cache entry and forming the dense matrix of rationals, and it is
the median of several runs (of processor time, for growth). sympy integrates the expanded products of the same
polynomials, the upper triangle only, once; its result must equal ours.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import sympy
from numpy.polynomial.legendre import legvander

from benchmarks.harness import Row, at_most, duration, interleaved, speedup, timed
from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.bases import DirichletLegendre, Hermite, Legendre
from exacttensor.formulas.symbols import X

MATRICES = {"Gram": (1, 0), "stiffness": (1, 1), "x²": (X**2, 0)}
DOMAIN = (-5, 5)


def cold(work: Callable[[], Any], rounds: int = 7, clock: Callable[[], float] = time.perf_counter) -> float:
    times = []
    for _ in range(rounds + 1):
        sympy.core.cache.clear_cache()
        for name, module in list(sys.modules.items()):
            for member in vars(module).values() if name.startswith("exacttensor.") else ():
                if hasattr(member, "cache_clear"):
                    member.cache_clear()
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, EXACTTENSOR_CACHE=folder):
            start = clock()
            work()
            times.append(clock() - start)
    return median(times[1:])


def ours(size: int, weight: Any, order: int) -> Any:
    return DirichletLegendre(size, DOMAIN).matrix(weight, (order, order))


def by_sympy(size: int, weight: Any, order: int) -> dict[tuple[int, int], sympy.Expr]:
    functions = [
        (sympy.legendre(k + 2, X / 5) - sympy.legendre(k, X / 5)).diff(X, order) for k in range(size)
    ]
    return {
        (i, j): sympy.integrate(sympy.expand(weight * functions[i] * functions[j]), (X, *DOMAIN))
        for i in range(size)
        for j in range(i, size)
    }


def rows() -> Iterator[Row]:
    for name, case in MATRICES.items():
        seconds = cold(lambda case=case: ours(22, *case).rounded(RATIONALS))
        peer, expected = timed(partial(by_sympy, 22, *case))
        assert all(ours(22, *case).entry(*place) == value for place, value in expected.items())
        yield speedup(f"Exact {name} matrix, b = 22, cold cache", seconds, "sympy.integrate", peer, 1000)
    for name, case in MATRICES.items():
        small, large = (cold(partial(ours, size, *case), clock=time.process_time) for size in (100, 1000))
        figures = f"{duration(small)} and {duration(large)}"
        yield at_most(f"Exact {name} bands, time at b = 1,000 over b = 100", large / small, 13, "×", figures)

    for size, digits in ((50, 150), (200, 30)):
        seconds = cold(lambda s=size, d=digits: Hermite(s).matrix("sech(x)^2").rounded(Balls(d)), rounds=1)
        yield Row(f"sech² in {size} Hermite functions as {digits}-digit balls, cold", duration(seconds))

    points, basis = np.random.default_rng(0).uniform(-1, 1, 10**6), Legendre(16).orthonormal()
    norms = np.sqrt(np.arange(16) + 0.5)
    seconds, peer = interleaved(
        lambda: basis.evaluate(points), lambda: legvander(points, 15) * norms, rounds=3
    )
    yield speedup("16 orthonormal Legendre polynomials at 10⁶ points", seconds, "numpy legvander", peer)
