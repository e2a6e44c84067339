"""Ground states beside block2 0.5.4, the levels of molecules, and high levels in one variable.

Each run is a fresh process on one thread, timed in processor seconds after its imports; ours has an empty cache.
The ground states get block2's size and rank, must match its error, and count the operator's build. block2 runs
one-site DMRG with tuned thresholds, split and start. Its time for `chain-32` is the unit of the other rows, which
count the reading and the proof. Molecules get only `states` and `atol`, and are compared with published lists.
"""

import json
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import exacttensor as et
from benchmarks.harness import ROOT, SHARED, Row, at_most, duration, peer_python, run_script, skipped, speedup
from benchmarks.solve import normal_mode_energy, ours

ROUNDS = 3
GROUND_STATES = (("coupled-oscillator-64", 8, 16, 1e-8), ("chain-32", 16, 20, 1e-4))
MOLECULES = (
    ("acetonitrile", 20, 0.05, 8),
    ("acetonitrile", 70, 0.1, 60),
    ("chlorine-dioxide", 20, 0.002, None),
    ("ethylene", 30, 0.3, None),
)


def typical(runs: list[dict[str, float]], key: str = "seconds") -> float:
    return median(run[key] for run in runs)


def block2(name: str, size: int, rank: int, threshold: float) -> dict[str, float]:
    """Return the peer's seconds and value for the ground state of an example."""
    problem = et.Problem.from_file(ROOT / f"examples/{name}.toml")
    couplings = [[factors[0][0], factors[1][0], float(c)] for c, factors in problem.coupled_terms]
    frequencies = [2 * float(k) for k in problem.kinetics]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.json"
        model.write_text(json.dumps({"frequencies": frequencies, "couplings": couplings}))
        python = peer_python("block2", ["block2==0.5.4", "scipy"])
        return run_script(python, "block2_dmrg.py", model, size, rank, threshold)


def block2_unit() -> float:
    """Return the seconds that count as one unit."""
    return typical([block2(*GROUND_STATES[-1]) for _ in range(ROUNDS)])


def beside_block2(name: str, size: int, rank: int, threshold: float) -> Generator[Row, None, float]:
    """Yield the rows of one ground state, and return the peer's time."""
    path, peer, runs = ROOT / f"examples/{name}.toml", [], []
    problem = et.Problem.from_file(path)
    for _ in range(ROUNDS):
        peer.append(block2(name, size, rank, threshold))
        runs.append(ours(path, size=size, rank=rank))
    case, exact = f"{name}, size {size}, rank {rank}", normal_mode_energy(problem)
    error, theirs = (some[0]["value"] - exact for some in (runs, peer))
    note = f"error {error:.0e}, upper bound {duration(typical(runs, 'bound'))} more"
    row = speedup(
        case, typical(runs) - typical(runs, "read"), f"block2, error {theirs:.0e}", typical(peer), 3, note
    )
    yield replace(row, met=row.met and error <= theirs)
    return typical(peer)


def in_units(case: str, run: dict[str, Any], unit: float, limit: float, note: str, holds: bool) -> Row:
    seconds = run["seconds"] + run["bound"]
    row = at_most(case, seconds / unit, limit, " units", f"{duration(seconds)}, {note}")
    return replace(row, met=row.met and holds)


def molecule(
    name: str, count: int, atol: float, limit: float | None, unit: float, folder: Path
) -> Iterator[Row]:
    table, path, case = (
        SHARED / f"data/force-fields/{name}.txt",
        folder / "field.toml",
        f"{name}, {count} levels",
    )
    if not table.exists():
        yield skipped(case, "its force field is not part of the project")
        return
    path.write_text(
        f'[force_field]\ntable = {json.dumps(str(table))}\nfirst_index = 1\nconvention = "derivatives"\n'
    )
    run, listed = (
        ours(path, states=count, atol=atol),
        np.loadtxt(table.with_name(f"{name}-levels.txt"))[:count],
    )
    listed[1:] += listed[0]
    note = f"{duration(run['seconds'] + run['bound'])}, estimated error {run['error']:.2g}"
    yield at_most(
        f"{case}: distance from the list", np.abs(run["values"] - listed).max(), atol, " cm⁻¹", note
    )
    if limit:
        gigabytes = run["resident"] / 1e9
        yield in_units(
            f"{case}: time, in at most 1.5 GB", run, unit, limit, f"{gigabytes:.2f} GB", gigabytes <= 1.5
        )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for settings in GROUND_STATES:
            unit = yield from beside_block2(*settings)
        for case, options, limit in (("level 1,000", {"first": 1000}, 2), ("200 levels", {"states": 200}, 3)):
            run = ours(
                ROOT / "examples/mathieu.toml",
                keys={"boundary": "dirichlet"},
                tol=1e-10,
                lower=True,
                **options,
            )
            width = max(run["widths"])
            yield in_units(
                f"2 cos 2x, {case}, proved to 1e-10", run, unit, limit, f"width {width:.0e}", width <= 1e-10
            )
        for field in MOLECULES:
            yield from molecule(*field, unit, Path(name))
