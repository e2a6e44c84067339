"""Adam's update of one array, for numpy and for numba, which give the same bits. numba is loaded on first use."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array


def advance(parameter: Any, gradient: Any, first: Any, second: Any, constants: Any) -> tuple[Any, Any, Any]:
    """Return the next parameter and moments, of whole arrays or of single entries.

    The moments are kept without their factors 1 − β, which the step size and the guard absorb.
    """
    beta1, beta2, size, guard = constants
    first = first * beta1 + gradient
    second = second * beta2 + gradient * gradient
    return parameter - first * size / (np.sqrt(second) + guard), first, second


def _advance_entries(parameter: Array, gradient: Array, first: Array, second: Array, constants: Any) -> None:
    if len(gradient) != len(parameter):  # the loop checks no bounds
        raise ValueError("a gradient has changed its size")
    numbers = constants[0], constants[1], constants[2], constants[3]
    for k in range(len(parameter)):
        parameter[k], first[k], second[k] = advance(parameter[k], gradient[k], first[k], second[k], numbers)


@cache
def in_place() -> Callable[..., None]:
    """Return the compiled `advance` of flat float arrays, which overwrites them."""
    from numba.extending import register_jitable

    from exacttensor.kernels.cache import entry_point

    register_jitable(error_model="numpy")(advance)
    return entry_point(error_model="numpy")(_advance_entries)
