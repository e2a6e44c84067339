"""Time teneva, tntorch or tensap on the cases in a file; see benchmarks/tensors.py.

    python trains.py LIBRARY FOLDER

FOLDER holds cases.json and cases.npz. The results go to FOLDER/LIBRARY.npz, and their seconds are printed.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np


def least_seconds(work, budget=0.8):
    """Return the least CPU time of a call, among as many as start within the budget, and its result."""
    times = []
    while sum(times) < budget and len(times) < 30:
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def teneva_methods(task, trains, points, tol, rank):
    import teneva

    train = trains[0]
    if task == "round":
        for name, gram in (("SVD", False), ("Gram", True)):
            yield f"teneva ({name})", partial(teneva.truncate, train, tol, rank or 1e12, is_eigh=gram), list
    elif task == "inner":
        yield "teneva", partial(teneva.mul_scalar, *trains), np.asarray
    elif task == "entries":
        # In one piece, its gathered cores would take gigabytes and run slower.
        blocks = np.array_split(points, max(len(points) // 500, 1))
        yield "teneva", lambda: [teneva.get_many(train, block) for block in blocks], np.concatenate
    elif task == "values":
        yield "teneva", partial(teneva.func_get, points, train), np.asarray


def tntorch_methods(task, trains, points, tol, rank):
    import tntorch
    import torch

    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    first, *rest = (tntorch.Tensor([torch.from_numpy(core) for core in train]) for train in trains)
    if task == "round":
        for name, algorithm in (("SVD", "svd"), ("Gram", "eig")):
            work = partial(tntorch.round_tt, first, eps=tol, rmax=rank, algorithm=algorithm)
            yield f"tntorch ({name})", work, lambda result: [core.numpy() for core in result.cores]
    elif task == "inner":
        yield "tntorch", partial(tntorch.dot, first, *rest), np.asarray
    elif task == "entries":
        blocks = np.array_split(points, max(len(points) // 2000, 1))
        yield "tntorch", lambda: [first[block].torch().numpy() for block in blocks], np.concatenate
    elif task == "sobol":  # of a series in orthonormal Legendre polynomials, from its values at Gauss nodes
        size = first.shape[0]
        nodes, weights = np.polynomial.legendre.leggauss(size)
        table = np.polynomial.legendre.legvander(nodes, size - 1) * np.sqrt(np.arange(size) + 0.5)
        grid = tntorch.Tensor([torch.from_numpy(table @ core) for core in trains[0]])
        masks = [tntorch.only(symbol) for symbol in tntorch.symbols(grid.dim())]
        marginals = [torch.from_numpy(weights)] * grid.dim()
        yield "tntorch", lambda: [float(tntorch.sobol(grid, mask, marginals)) for mask in masks], np.asarray


def tensap_methods(task, trains, points, tol, rank):
    import tensap

    def on_tree(train):
        cores = [train[0][0], *train[1:-1], train[-1][:, :, 0]]
        return tensap.TreeBasedTensor.tensor_train([tensap.FullTensor(core) for core in cores])

    def as_train(tensor):
        cores, node = [], tensor.tree.dim2ind[0]
        while node:
            cores.append(tensor.tensors[node - 1].numpy())
            node = tensor.tree.parent(node)
        return [cores[0][None], *cores[1:-1], cores[-1][:, :, None]]

    first, *rest = map(on_tree, trains)
    if task == "round":
        yield "tensap", lambda: tensap.Truncator(tol, rank or np.inf).hsvd(first), as_train
    elif task == "inner":
        yield "tensap", partial(first.dot, *rest), np.asarray
    elif task == "entries":
        yield "tensap", partial(first.eval_at_indices, points), np.ravel
    elif task == "values":  # its conditional variances raise an AttributeError, so it has no Sobol indices

        def values():
            columns = zip(points.T, first.shape, strict=True)
            features = [np.polynomial.chebyshev.chebvander(column, size - 1) for column, size in columns]
            return tensap.FunctionalTensor(first, features).eval_with_bases_evals(features)

        yield "tensap", values, np.ravel


def main(library, folder):
    methods = {"teneva": teneva_methods, "tntorch": tntorch_methods, "tensap": tensap_methods}[library]
    arrays, results, report = np.load(folder / "cases.npz"), {}, []
    for number, case in enumerate(json.loads((folder / "cases.json").read_text())):
        trains = [[arrays[name] for name in names] for names in case["trains"]]
        points = arrays.get(f"points{number}")
        for method, work, convert in methods(case["task"], trains, points, case["tol"], case["rank"]):
            seconds, result = least_seconds(work)
            result = convert(result)
            parts = result if isinstance(result, list) else [result]
            names = [f"{len(results) + k}" for k in range(len(parts))]
            results.update(zip(names, parts, strict=True))
            report.append({"case": number, "method": method, "seconds": seconds, "arrays": names})
    np.savez(folder / f"{library}.npz", **results)
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
