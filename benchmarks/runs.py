"""Processor time of calls and of whole processes."""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.peers.trains import least_seconds


def call(work: Callable[[], Any]) -> float:
    """Return the least processor seconds among the calls that start within 0.1 s."""
    return least_seconds(work, 0.1)[0]


def children(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the processor seconds of the processes that `work` runs, and its result."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime, result


def python(folder: Path, *arguments: str) -> float:
    """Return the processor seconds of an interpreter with no cached integrals and no compiled kernels."""
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"EXACTTENSOR_CACHE": cache, "NUMBA_CACHE_DIR": cache}
        line = [sys.executable, *arguments]
        return children(
            lambda: subprocess.run(line, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL)
        )[0]


def command(folder: Path, line: str) -> float:
    return python(folder, "-m", "exacttensor", *shlex.split(line))
