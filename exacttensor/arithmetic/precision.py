"""The one place that changes flint's precision, which is a single setting for the whole process.

Threads take turns under one lock, which guards the other process-wide settings too: mpmath's precision, which
sympy changes as it evaluates, BLAS's threads, the garbage collector, and Python's limit on an integer's digits.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from threading import RLock, get_ident
from typing import ParamSpec, TypeVar

from flint import ctx

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_lock = RLock()
_open: list[tuple[int, int]] = []
"""The thread and the previous precision of each open block, outermost first. Only the lock's holder changes it."""

_blas_limit, _blas_blocks = ExitStack(), 0


def _after_fork() -> None:
    """A forked process has only the forking thread, so no other could release the lock."""
    global _lock
    if not _lock.acquire(blocking=False):
        _lock = RLock()
        if _open:
            ctx.prec = _open[0][1]
        _open.clear()
    else:
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class precision:
    """A block in which flint works with `bits` bits. Threads take turns, and the setting is put back."""

    __slots__ = ("bits",)

    def __init__(self, bits: int) -> None:
        self.bits = max(2, int(bits))

    def __enter__(self) -> None:
        _lock.acquire()
        _open.append((get_ident(), ctx.prec))
        ctx.prec = self.bits

    def __exit__(self, *_: object) -> None:
        ctx.prec = _open.pop()[1]
        _lock.release()


@contextmanager
def locked() -> Iterator[None]:
    """Take a turn, to change another process-wide setting and put it back."""
    with precision(53):
        ctx.prec = _open[-1][1]
        yield


def isolated(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Return a function that runs while no other thread is in such a function or block, with flint at 53 bits."""

    @wraps(function)
    def alone(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with precision(53):
            return function(*arguments, **options)

    return alone


@contextmanager
def unlocked() -> Iterator[None]:
    """Leave this thread's blocks for a while, to run a user's function, which may wait for threads of its own."""
    blocks = _open.copy()
    if not blocks or blocks[0][0] != get_ident():
        yield
        return
    inner, ctx.prec = ctx.prec, blocks[0][1]
    _open.clear()
    for _ in blocks:
        _lock.release()
    try:
        yield
    finally:
        for _ in blocks:
            _lock.acquire()
        _open.extend(blocks)
        ctx.prec = inner


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A block in which BLAS has one thread. Blocks may overlap; the last to end puts the setting back."""
    from threadpoolctl import threadpool_limits

    global _blas_blocks
    with locked():
        if not _blas_blocks:
            _blas_limit.enter_context(threadpool_limits(1, "blas"))
        _blas_blocks += 1
    try:
        yield
    finally:
        with locked():
            _blas_blocks -= 1
            if not _blas_blocks:
                _blas_limit.close()
