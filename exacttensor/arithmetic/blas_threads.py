"""Holding BLAS to one thread, which is a setting of the whole process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from exacttensor.arithmetic.precision import locked

_limit = ExitStack()
_blocks = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A block in which BLAS has one thread. Blocks may overlap; the last to end puts the setting back."""
    global _blocks
    with locked():
        if not _blocks:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _blocks += 1
    try:
        yield
    finally:
        with locked():
            _blocks -= 1
            if not _blocks:
                _limit.close()
