"""`solve` beside Renormalizer 0.0.11, and its growth with the problem.

Each run is a fresh process on one thread, timed in processor seconds after its imports; ours has an empty cache
and includes reading the file. Both include building the operator. The peer runs one-site DMRG with whichever
operator build is faster for the problem, and only as many passes as bring it within twice its best error. We get
either its size and rank and no other option, or only its error as `tol`. Errors are against normal modes, and for
acetonitrile against a tighter solve of ours. A row also misses if our error is over twice the peer's, or the
upper bound takes longer than the solve.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import exacttensor as et
from benchmarks.harness import (
    ROOT,
    SHARED,
    Row,
    at_most,
    duration,
    peer_python,
    run_script,
    skipped,
    speedup,
    summary,
)
from benchmarks.operators import force_field

CASES = (
    (ROOT / "examples/coupled-oscillator-64.toml", 8, 16, "qr"),
    (ROOT / "examples/chain-32.toml", 16, 20, "Hopcroft-Karp"),
    (SHARED / "problems/acetonitrile.toml", 12, 40, "Hopcroft-Karp"),
)


def ours(path: Path, **options: Any) -> dict[str, float]:
    return run_script(sys.executable, "cold_solve.py", path, json.dumps(options))


def peer_terms(problem: et.Problem) -> dict[str, Any]:
    terms = [("p^2", [j], float(kinetic)) for j, kinetic in enumerate(problem.kinetics)]
    for coefficient, factors in problem.terms:
        symbol = " ".join(str(factor).replace("**", "^") for _, factor in factors)
        terms.append((symbol, [variable for variable, _ in factors], float(coefficient)))
    return {"dimension": problem.dimension, "terms": terms}


def normal_mode_energy(problem: et.Problem) -> float:
    form = np.zeros((problem.dimension, problem.dimension))
    for coefficient, factors in problem.terms:
        form[factors[0][0], factors[-1][0]] = float(coefficient)
    roots = np.sqrt([float(kinetic) for kinetic in problem.kinetics])
    return float(np.sqrt(np.linalg.eigvalsh(roots[:, None] * (form + form.T) / 2 * roots)).sum())


def renormalizer_python() -> Path:
    return peer_python("renormalizer", ["renormalizer==0.0.11", "numpy<2"])


def beside_peer(path: Path, size: int, rank: int, build: str, folder: Path) -> Iterator[Row]:
    python = renormalizer_python()
    problem, terms = et.Problem.from_file(path), folder / "terms.json"
    terms.write_text(json.dumps(peer_terms(problem)))
    is_quadratic = path.parent.name == "examples"
    exact = normal_mode_energy(problem) if is_quadratic else ours(path, size=size, tol=1e-10)["value"]

    trial = run_script(python, "dmrg.py", terms, size, rank, 7 if is_quadratic else 4, build)
    errors = [abs(energy / exact - 1) for energy in trial["energies"]]
    passes = max(2, 1 + next(k for k, error in enumerate(errors) if error <= 2 * min(errors)))
    peer_error = errors[passes - 1]
    modes = {f"size {size}, rank {rank}": ({"size": size, "rank": rank}, 4)}
    if is_quadratic:
        modes["tolerance only"] = ({"tol": peer_error}, 2)
    peer = run_script(python, "dmrg.py", terms, size, rank, passes, build)["seconds"]
    for mode, (options, target) in modes.items():
        case, run = f"{path.stem}, {mode}", ours(path, **options)
        error = abs(run["value"] / exact - 1)
        note = f"error {error:.0e}, upper bound {duration(run['bound'])} more"
        row = speedup(case, run["seconds"], f"Renormalizer, error {peer_error:.0e}", peer, target, note)
        yield replace(row, met=row.met and error <= 2 * peer_error and run["bound"] <= run["seconds"])


def growth() -> Iterator[Row]:
    path = ROOT / "examples/chain-32.toml"
    runs = [ours(path, keys={"dimension": d}, tol=1e-10) for d in (100, 1000)]
    for name, key, show in (
        ("time", "seconds", duration),
        ("added memory", "bytes", lambda n: f"{n / 1e6:.0f} MB"),
    ):
        short, long = (run[key] for run in runs)
        yield at_most(
            f"chain of 1,000 over 100: {name}", long / short, 12, "×", f"{show(short)} to {show(long)}"
        )


def long_force_field(folder: Path) -> Iterator[Row]:
    path = folder / "field.toml"
    potential = f"sum(50 * (3 + i) * x[i]^2 for i in range(d))\n{force_field(21, 10_000)}"
    path.write_text(f'dimension = 21\ndomain = "line"\nkinetic = "50*(3+i)"\npotential = """{potential}"""\n')
    for label, options in (("default rank and tolerance", {}), ("rank 10", {"rank": 10})):
        run = ours(path, size=6, **options)
        solving = run["seconds"] - run["build"]
        case = f"10,000 terms, size 6, {label}: reading and compressing over solving"
        yield at_most(
            case, run["build"] / solving, 1, "×", f"{duration(run['build'])} and {duration(solving)}"
        )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, *settings in CASES:
            if path.exists():
                yield from beside_peer(path, *settings, folder)
            else:
                yield skipped(path.stem, "its force field is not part of the project")
        yield from growth()
        yield from summary(
            "Reading a force field of 10,000 terms takes less than its solve", long_force_field(folder)
        )
