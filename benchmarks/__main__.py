"""Run benchmark suites, each in a fresh process on one thread, and print their tables.

    python -m benchmarks [SUITE ...] [--write]

`--write` also replaces those suites' sections in docs/figures.md. The exit code is 1 if a target is missed.
"""

import argparse
import multiprocessing
import os
import pkgutil
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from benchmarks.harness import ROOT

FIGURES = ROOT / "docs" / "figures.md"
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
ONE_THREAD = {
    **dict.fromkeys(THREADS, "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "NPROC": "1",  # the size of XLA's thread pool
}


def suites() -> list[str]:
    folder = ROOT / "benchmarks"
    names = (module.name for module in pkgutil.iter_modules([str(folder)]) if not module.ispkg)
    return [name for name in names if "\ndef rows(" in (folder / f"{name}.py").read_text(encoding="utf-8")]


def section(name: str) -> tuple[str, bool]:
    """Run one suite, printing as it goes; return its Markdown and whether every target was met."""
    suite = import_module(f"benchmarks.{name}")
    lines = [f"## {name}", "", suite.__doc__.strip(), "", "| Case | Ours | Peer | Figure | Target |"]
    lines.append("|---|---|---|---|---|")
    print("\n".join(lines), flush=True)
    met = True
    for row in suite.rows():
        met = met and row.met is not False
        target = f"{row.target}, **missed**" if row.met is False else row.target
        cells = (cell.replace("|", r"\|") for cell in (row.case, row.ours, row.peer, row.figure, target))
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)
    print(flush=True)
    return "\n".join(lines) + "\n", met


def write(name: str, text: str) -> None:
    preface, *sections = re.split(r"^(?=## )", FIGURES.read_text(encoding="utf-8"), flags=re.MULTILINE)
    kept = [part for part in sections if not part.startswith(f"## {name}\n")]
    parts = [preface, *sorted([*kept, text])]
    FIGURES.write_text("\n\n".join(part.strip() for part in parts) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(suites())}")
    parser.add_argument("--write", action="store_true", help="update docs/figures.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites()):
        parser.error(f"unknown suite: {', '.join(sorted(unknown))}")
    os.environ.update(ONE_THREAD)
    everything_met = True
    for name in arguments.suites or suites():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            text, met = pool.submit(import_module("benchmarks.__main__").section, name).result()
        everything_met = everything_met and met
        if arguments.write:
            write(name, text)
    return 0 if everything_met else 1


if __name__ == "__main__":
    sys.exit(main())
