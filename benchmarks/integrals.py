"""Exact matrices beside `sympy.integrate`, and how their cost grows.

Every timing of ours starts cold: an empty cache folder, every in-memory cache of the bases and of sympy
cleared, imports done. It includes writing the cache entry and forming the dense matrix of rationals, and it is
the median of several runs (of processor time, for growth). sympy integrates the expanded products of the same
polynomials, the upper triangle only, once; its result must equal ours. With symbolic ends sympy
would take very long, so it integrates only the last column of the leading 3 × 3 block. That
time is scaled to the whole triangle, most of whose entries have far higher degrees; ours includes
writing the sympy matrix. The 3j symbols are computed for ascending indices only, and again for every entry.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement, product
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import sympy
from numpy.polynomial.legendre import legvander
from sympy.physics.wigner import wigner_3j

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


def symbolic_rows(size: int = 22, block: int = 3) -> Iterator[Row]:
    x, s, t = sympy.symbols("x s t")
    reference = (2 * x - s - t) / (t - s)
    places = list(combinations_with_replacement(range(size), 2))
    sample = [(i, block - 1) for i in range(block)]
    for name, (weight, order) in MATRICES.items():
        weight = sympy.S(weight).subs(X, x)
        functions = [
            (sympy.legendre(k + 2, reference) - sympy.legendre(k, reference)).diff(x, order)
            for k in range(block)
        ]

        def matrix(weight: sympy.Expr = weight, order: int = order) -> sympy.Matrix:
            return DirichletLegendre(size, (s, t)).matrix(weight, (order, order)).to_sympy()

        seconds, peer, found = cold(matrix, clock=time.process_time), 0.0, matrix()
        for i, j in sample:
            start = time.process_time()
            value = sympy.integrate(weight * functions[i] * functions[j], (x, s, t))
            peer += (time.process_time() - start) * len(places) / len(sample)
            assert (value - found[i, j]).subs({s: sympy.Rational(-2, 7), t: 3}) == 0
        yield speedup(
            f"{name} matrix on [s, t], b = {size}, cold", seconds, "sympy.integrate, at least", peer, 500
        )


def product_rows(size: int = 30) -> Iterator[Row]:
    seconds = cold(lambda: Legendre(size).products(3).rounded(RATIONALS), clock=time.process_time)
    found = Legendre(size).products(3)
    for label, indices in (
        ("ascending indices", combinations_with_replacement(range(size), 3)),
        ("every entry", product(range(size), repeat=3)),
    ):
        sympy.core.cache.clear_cache()
        start = time.process_time()
        expected = {at: 2 * wigner_3j(*at, 0, 0, 0) ** 2 for at in indices}
        peer = time.process_time() - start
        assert all(found[at] == value for at, value in expected.items())
        yield speedup(f"Legendre triple products, b = {size}, cold", seconds, f"wigner_3j, {label}", peer, 20)


def rows() -> Iterator[Row]:
    yield from symbolic_rows()
    yield from product_rows()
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
