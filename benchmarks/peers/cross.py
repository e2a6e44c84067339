"""Cross approximation by seemps and teneva. Prints [CPU seconds, …] as JSON.

usage: ising N NODES TOL | map FILE TOL | maximum FILE, where FILE holds the cores of a train.
"""

import json
import sys
import time

import numpy as np


def ising(order: int, count: int, tol: float) -> list[float]:
    """Return the seconds, the calls and the value of seemps's greedy cross on Gauss nodes."""
    from seemps.analysis.cross import CrossStrategyGreedy, cross_greedy
    from seemps.analysis.cross.black_box import BlackBox

    nodes, weights = np.polynomial.legendre.leggauss(count)
    calls = []

    class Box(BlackBox):
        def __getitem__(self, index):
            X = (nodes[np.asarray(index)] + 1) / 2
            calls.append(len(X))
            return 2 / (1 + X.cumprod(1).sum(1)) / (1 + X[:, ::-1].cumprod(1).sum(1))

    settings = {"error_relative": True, "range_iters": (1, 60), "rng": np.random.default_rng(0)}
    start, value = time.process_time(), np.ones(1)
    strategy = CrossStrategyGreedy(tol=tol, pivot_tol=tol / 100, **settings)
    for core in cross_greedy(Box(None, [count] * (order - 1)), strategy, np.full(order - 1, count // 2)).mps:
        value = value @ np.einsum("anb,n->ab", core, weights / 2)
    return [time.process_time() - start, sum(calls), value.item()]


def on_train(task: str, file: str, tol: float) -> list[float]:
    """Return teneva's best time of up to three, and the error of its map or the largest entry that it finds."""
    import teneva

    cores, times = list(np.load(file).values()), []
    shape = [core.shape[1] for core in cores]

    def function(indices):
        return np.exp(teneva.get_many(cores, indices))

    while len(times) < 3 and sum(times) < 1:
        start = time.process_time()
        if task == "map":
            found = teneva.cross(function, teneva.rand(shape, 2, seed=0), e=tol, nswp=100, dr_min=2, dr_max=4)
        else:
            found = teneva.optima_tt(cores)
        times.append(time.process_time() - start)
    if task == "maximum":
        return [min(times), float(found[1]), float(found[3])]
    indices = np.random.default_rng(1).integers(shape, size=(5000, len(shape)))
    true = function(indices)
    return [min(times), float(np.linalg.norm(teneva.get_many(found, indices) - true) / np.linalg.norm(true))]


task, *rest = sys.argv[1:]
if task == "ising":
    print(json.dumps(ising(int(rest[0]), int(rest[1]), float(rest[2]))))
else:
    print(json.dumps(on_train(task, rest[0], float(rest[1]) if task == "map" else 0)))
