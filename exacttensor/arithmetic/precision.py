"""The one place that changes flint's precision, which is a single setting for the whole process."""

import os
from threading import RLock

from flint import ctx

_lock = RLock()


def _renew_lock() -> None:
    """A forked process has none of the threads that could release the lock."""
    global _lock
    _lock = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class precision:
    """A block in which flint works with `bits` bits. Threads take turns, and the setting is put back."""

    __slots__ = ("bits", "held", "previous")

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def __enter__(self) -> None:
        self.held = _lock
        self.held.acquire()
        try:
            self.previous, ctx.prec = ctx.prec, self.bits
        except BaseException:
            self.held.release()
            raise

    def __exit__(self, *_: object) -> None:
        ctx.prec = self.previous
        self.held.release()
