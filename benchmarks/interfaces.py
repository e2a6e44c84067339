"""Each command on a small and a large input that nothing was tuned to, in processor seconds.

A command is a fresh process with compiled bytecode, as after an install, but with no cached integrals or kernels.
Its peer is a whole process too. Renormalizer gets our size and rank and two passes, and proves no bound. tensap's
regression stops at its first step past our time, and the errors are compared. A density must be both faster and
closer to the truth.
"""

import compileall
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import exacttensor as et
from benchmarks.harness import ROOT, Row, at_most, duration, run_script, speedup, summary, tensap_python
from benchmarks.runs import call, children, command, python
from benchmarks.solve import peer_terms, renormalizer_python
from benchmarks.tensors import Case, comparisons, random_train, train_sum
from exacttensor.bases import Chebyshev

CHAIN = "sum(x[i]^2 + x[i]^4/11 for i in range(d)) + sum(x[i]*x[i+1] for i in range(d-1))/7"
TRAINS = ((5, 6, 3, 20), (24, 9, 11, 2000))
"""Dimension, size, rank and number of points."""
SYMPY = """import sympy as s
x = s.Symbol("x")
p = [s.legendre(k, x) for k in range({0})]
print([[s.integrate(s.expand(x**3 * p[i] * p[j]), (x, -1, 1)) for j in range(i + 1)] for i in range({0})])"""
ALONE = (
    "reproduce table1 --dimension 10",
    "reproduce table2 --dimension 512 --digits 50",
    "study --sizes 9 --assembly exact monomial --workers 1",
    "study --sizes 13 --dimensions 10000 --workers 1",
    "integrals matrix --basis legendre --weight 1/(2+x) --size 150 --digits 50",
    "integrate 'exp(-sum(x)^2/30)' --domain 0 1 --dimension 12",
    "solve --dimension 10000 --domain line --potential 'sum(t^2 + t^6/7 for t in x)' --digits 50",
    "solve-linear --dimension 9 --domain 0 2 --source 'cos(x[0]) + x[1]'",
    "evolve --dimension 2 --domain line --potential 'x^2 + y^4 + x*y/2' --start 'exp(-x^2 - y^2)' --until 3",
)
"""No peer does these jobs."""


def alone(folder: Path, line: str, case: str = "") -> Row:
    return Row(case or f"`{line}`", duration(command(folder, line)))


def start_up(folder: Path) -> Iterator[Row]:
    pairs = [(command(folder, "--help"), python(folder, "-c", "import numpy")) for _ in range(3)]
    ours, numpy = map(min, zip(*pairs, strict=True))
    yield at_most("`--help` over `import numpy`", ours / numpy, 3, "×", duration(ours), duration(numpy))
    yield from (alone(folder, line) for line in ALONE)
    line = "integrals moment --basis legendre --power 3 --size 7"
    yield speedup(f"`{line}`", command(folder, line), "sympy", python(folder, "-c", SYMPY.format(7)))


def eigenvalues(folder: Path) -> Iterator[Row]:
    for dimension in (3, 12):
        case, problem = f"anharmonic chain, d = {dimension}", et.Problem(dimension, "line", potential=CHAIN)
        (folder / "terms.json").write_text(json.dumps(peer_terms(problem)))
        arguments = renormalizer_python(), "dmrg.py", folder / "terms.json", 14, 8, 2, "qr"
        peer = children(partial(run_script, *arguments))[0]
        line = f"solve --dimension {dimension} --domain line --potential '{CHAIN}' --size 14 --rank 8"
        yield speedup(f"`solve`, {case}", command(folder, f"{line} --save result.npz"), "Renormalizer", peer)
    yield alone(folder, "verify result.npz", "`verify` of that result")


def _train_cases(dimension: int, size: int, rank: int, count: int) -> Iterator[Case]:
    name, generator = f"d = {dimension}, size {size}, rank {rank}", np.random.default_rng(5)
    train, other = (random_train(dimension, size, rank, seed) for seed in (5, 6))
    total = train_sum([train, other, train], [1, 1e-3, 2])
    yield Case(f"Rounding a sum of three trains; {name}", "round", [total], tol=1e-10)
    yield Case(f"Inner product; {name}", "inner", [train, other])
    yield Case(
        f"{count:,} entries; {name}", "entries", [train], generator.integers(0, size, (count, dimension))
    )
    yield Case(f"{count:,} values; {name}", "values", [train], generator.uniform(-1, 1, (count, dimension)))
    yield Case(f"Sobol indices; {name}", "sobol", [train])


def _beside_teneva(name: str, train: list[Any]) -> Iterator[Row]:
    import teneva

    tensor = et.TreeTensor.from_train(train)
    function = et.TreeFunction(tensor, Chebyshev(tensor.shape[0]))
    for task, ours, peer in (
        ("Sum", lambda: tensor + tensor, lambda: teneva.add(train, train)),
        ("Orthogonalisation", tensor.orthogonalised, lambda: teneva.orthogonalize(train)),
        ("Integral", function.integral, lambda: teneva.func_sum(train, -1, 1)),
    ):
        yield speedup(f"{task}; {name}", call(ours), "teneva", call(peer))


def trains() -> Iterator[Row]:
    yield from comparisons([case for sizes in TRAINS for case in _train_cases(*sizes)], target=1)
    for dimension, size, rank, _ in TRAINS if find_spec("teneva") else ():
        yield from _beside_teneva(
            f"d = {dimension}, size {size}, rank {rank}", random_train(dimension, size, rank, 5)
        )


def _response(rows: Any) -> Any:
    return np.sin(2 * rows[:, 0] * rows[:, 1]) + np.exp(rows[:, 2:].mean(axis=1))


def regression(folder: Path, count: int, dimension: int) -> Iterator[Row]:
    case = f"{count:,} rows of {dimension}"
    rows, tests = np.split(np.random.default_rng(5).uniform(-1, 1, (count + 1000, dimension)), [count])
    values, truth = _response(rows) + 0.01 * np.random.default_rng(6).standard_normal(count), _response(tests)
    pd.DataFrame(rows).add_prefix("x").assign(y=values).to_csv(folder / "rows.csv", index=False)
    np.savez(folder / "rows.npz", rows=rows, values=values, tests=tests, truth=truth)
    whole = command(folder, "fit rows.csv --target y --domain -1 1 --save model.npz")
    arguments = tensap_python(), "tensap_regression.py", folder / "rows.npz", 0, whole
    peer, steps = children(partial(run_script, *arguments))
    imports = peer - steps[-1]["seconds"]
    predicted = et.load(folder / "model.npz").predict(pd.DataFrame(tests).add_prefix("x"))
    error = np.linalg.norm(predicted - truth) / np.linalg.norm(truth)
    made = steps[: 1 + sum(imports + step["seconds"] < whole for step in steps)]
    least = min(step["error"] for step in made)
    theirs = f"tensap: {least:.2g} in {duration(imports + made[-1]['seconds'])}"
    yield at_most(
        f"`fit`, {case}: error over the peer's",
        error / least,
        1,
        "×",
        f"{error:.2g} in {duration(whole)}",
        theirs,
    )
    yield alone(folder, "sobol model.npz", "`sobol` of that model")


def mixed_tables(folder: Path) -> Iterator[Row]:
    """A model learns from 2,000 rows with a column of words, and predicts 100,000."""
    generator = np.random.default_rng(5)
    frame = pd.DataFrame(generator.uniform(-1, 1, (100_000, 4))).add_prefix("x")
    y = _response(frame.to_numpy())
    frame["state"] = generator.choice(["dry", "damp", "wet"], len(frame))
    frame["y"] = y + (frame["state"] == "wet") + 0.01 * generator.standard_normal(len(frame))
    frame["grade"] = np.where(frame["y"] > 1.4, "pass", "fail")
    frame.to_csv(folder / "rows.csv", index=False)
    frame[:2000].to_csv(folder / "few.csv", index=False)
    for target, other, kind in (("y", "grade", "numbers"), ("grade", "y", "classes")):
        line = f"fit few.csv --target {target} --ignore {other} --save model.npz"
        yield alone(folder, line, f"`fit`, {kind} from 2,000 rows with categories")
        yield alone(folder, "predict model.npz rows.csv", "`predict` for 100,000 rows")


def densities(folder: Path, count: int, dimension: int) -> Iterator[Row]:
    """The rows are a Markov chain on [−1, 1] with the transition density (1 + xy) / 2."""
    case, generator = f"{count:,} rows of {dimension}", np.random.default_rng(5)
    rows = generator.uniform(-1, 1, (count, dimension))
    for j in range(1, dimension):
        rows[:, j] *= np.where(generator.uniform(-1, 1, count) < rows[:, j - 1] * rows[:, j], 1, -1)
    pd.DataFrame(rows).add_prefix("x").to_csv(folder / "rows.csv", index=False)
    points = generator.uniform(-1, 1, (2000, dimension))
    true = np.prod(1 + points[:, 1:] * points[:, :-1], axis=1) / 2**dimension
    samples, further = np.split(rows, [count * 5 // 6])
    nodes = {"points": points, "weights": np.ones(2000), "true": true, "half_widths": np.ones(dimension)}
    np.savez(folder / "rows.npz", samples=samples, further=further, **nodes)
    arguments = tensap_python(), "tensap_density.py", folder / "rows.npz", 0, 4
    whole, peer = children(partial(run_script, *arguments))
    ours = command(folder, "density rows.csv --domain -1 1 --save density.npz")
    found = et.load(folder / "density.npz").pdf(pd.DataFrame(points).add_prefix("x"))
    error = np.linalg.norm(found - true) / np.linalg.norm(true)
    name = f"tensap, four steps, error {peer['error']:.2g}"
    row = speedup(f"`density`, {case}", ours, name, whole, note=f"error {error:.2g}")
    yield replace(row, met=bool(row.met and error <= peer["error"]))
    yield alone(folder, f"sample density.npz -n {count}", "`sample` of as many")


def rows() -> Iterator[Row]:
    compileall.compile_dir(ROOT / "exacttensor", quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in (start_up, eigenvalues, mixed_tables):
            yield from part(folder)
        for count, dimension in ((150, 3), (10_000, 6)):
            yield from regression(folder, count, dimension)
            yield from densities(folder, count, dimension)
    yield from summary("Eight operations on two small trains, as calls, beside the fastest peer", trains())
