"""What every benchmark suite shares: its rows, fair timing, and environments for peers.

A suite is a module of this package with `rows() -> Iterator[Row]`, whose docstring states its method.
"""

import json
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import platformdirs

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
"""Optional data that is not part of the project; a row that needs it is skipped without it."""


@dataclass(frozen=True)
class Row:
    """One measured figure. `met` is None when there is no target, or when the row was skipped."""

    case: str
    ours: str
    peer: str = ""
    figure: str = ""
    target: str = ""
    met: bool | None = None


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def speedup(case: str, ours: float, peer_name: str, peer: float, target: float = 1, note: str = "") -> Row:
    """Return the row for our seconds beside a peer's; the target is the least ratio peer / ours."""
    ratio = peer / ours
    figure = f"{ratio:,.0f}× faster" if ratio >= 100 else f"{ratio:.3g}× faster"
    if ratio < 1:
        figure = f"{1 / ratio:.3g}× slower"
    mine = f"{duration(ours)}, {note}" if note else duration(ours)
    return Row(case, mine, f"{peer_name}: {duration(peer)}", figure, f"≥ {target:,g}×", bool(ratio >= target))


def at_most(case: str, value: float, limit: float, unit: str = "", ours: str = "", peer: str = "") -> Row:
    """Return the row for an error, a growth factor or a size that must not pass `limit`."""
    return Row(case, ours, peer, f"{value:.3g}{unit}", f"≤ {limit:g}{unit}", bool(value <= limit))


def at_least(case: str, value: float, limit: float, unit: str = "", ours: str = "", peer: str = "") -> Row:
    """Return the row for a score that must reach `limit`."""
    return Row(case, ours, peer, f"{value:.4g}{unit}", f"≥ {limit:g}{unit}", bool(value >= limit))


def skipped(case: str, reason: str) -> Row:
    return Row(case, f"skipped: {reason}")


def summary(case: str, rows: Iterable[Row], ours: str = "") -> Iterator[Row]:
    """Yield one row that counts the targets met, and then each row that misses. All go to standard error."""
    judged = []
    for row in rows:
        print("   ", *filter(None, (row.case, row.ours, row.peer, row.figure)), sep="  ", file=sys.stderr)
        judged += [row] * (row.met is not None)
    missed = [row for row in judged if not row.met]
    yield Row(case, ours, figure=f"{len(judged) - len(missed)} of {len(judged)} targets met")
    yield from missed


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the wall-clock seconds of one call, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def interleaved(*works: Callable[[], Any], rounds: int = 5) -> list[float]:
    """Return each callable's median seconds, after one warm-up call, taking turns so that noise hits all."""
    times = [[timed(work)[0] for work in works] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """Return the interpreter of a cached environment, for a peer whose requirements conflict with ours."""
    folder = platformdirs.user_cache_path("exacttensor-peers") / name
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    stamp = folder / "requirements.json"
    if not stamp.exists() or json.loads(stamp.read_text()) != list(requirements):
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True, stdout=sys.stderr)
        stamp.write_text(json.dumps(list(requirements)))
    return python


def tensap_python() -> Path:
    return peer_python("tensap", ["tensap==1.8", "numpy<2.4"])


def run_script(python: Path | str, script: str, *arguments: object) -> Any:
    """Run benchmarks/peers/`script` and return the JSON on the last line that it prints."""
    command = [python, Path(__file__).parent / "peers" / script, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])
