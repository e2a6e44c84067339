"""Compiling with numba, and keeping the machine code on disk where that is possible."""

from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.errors import NumbaError

_KERNELS: list[Any] = []


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(**options)`, with a cache if numba finds a folder that it can write."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            _KERNELS.append(numba.njit(cache=True, **options)(function))
        except RuntimeError:
            _KERNELS.append(numba.njit(**options)(function))
        return _KERNELS[-1]

    return decorate


def entry_point(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `compiled` for a kernel that Python calls, which outlives a damaged cache and a full disk.

    numba meets either before the kernel starts, so the call can be made again.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = compiled(**options)(function)

        def call(*arguments: Any) -> Any:
            for _ in _KERNELS:
                try:
                    return kernel(*arguments)
                except OSError:  # one more kernel is in memory now, though it could not be saved
                    continue
                except (EOFError, UnpicklingError, NumbaError):
                    for each in _KERNELS:
                        each.recompile()  # which empties its cache
                    break
            return kernel(*arguments)

        return call

    return decorate
