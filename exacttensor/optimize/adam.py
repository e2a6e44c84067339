"""Adam (Kingma and Ba, 2014)."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.errors import InputError
from exacttensor.optimize.driver import Objective
from exacttensor.optimize.schedules import Rate, rates, setting

COMPILED_SIZE = 40_000
"""Arrays with this many entries are updated by a compiled loop, which gives the same bits.

Smaller ones never load the compiler, but use it once another kernel has.
"""


def _advance(parameter: Any, gradient: Any, first: Any, second: Any, constants: Any) -> tuple[Any, Any, Any]:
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
        parameter[k], first[k], second[k] = _advance(parameter[k], gradient[k], first[k], second[k], numbers)


@cache
def _compiled() -> Callable[..., None]:
    from numba.extending import register_jitable

    from exacttensor.kernels.cache import compiled

    register_jitable(error_model="numpy")(_advance)
    return compiled(error_model="numpy")(_advance_entries)


@dataclass(frozen=True)
class Adam:
    """θ ← θ − η m̂ / (√v̂ + ε), with m̂ and v̂ the bias-corrected running means of the gradient and its square."""

    learning_rate: Rate = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def iterate(
        self, objective: Objective, parameters: list[Array], arithmetic: Floating
    ) -> Iterator[Scalar]:
        beta1, beta2, epsilon = (
            setting(value, arithmetic) for value in (self.beta1, self.beta2, self.epsilon)
        )
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon >= 0):
            raise InputError(f"Adam needs beta1 and beta2 in [0, 1) and no negative epsilon, but got {self}")
        flats, zero = [array.reshape(-1) for array in parameters], arithmetic.scalar(0)
        states = [(one, *np.full((2, one.size), zero, one.dtype)) for one in flats]
        for step, rate in enumerate(rates(self.learning_rate, arithmetic), start=1):
            value, gradients = objective(parameters)
            root = arithmetic.sqrt((1 - beta2**step) / (1 - beta2))
            constants = beta1, beta2, rate * root * (1 - beta1) / (1 - beta1**step), epsilon * root
            for state, gradient in zip(states, gradients, strict=True):
                _update(state, np.asarray(gradient).ravel(), constants, arithmetic)
            yield value


def _update(state: tuple[Array, ...], gradient: Array, constants: Any, arithmetic: Floating) -> None:
    parameter, first, second = state
    if parameter.dtype != object:
        constants = np.array(constants, parameter.dtype)
        worthwhile = parameter.size >= COMPILED_SIZE or "exacttensor.kernels.cache" in sys.modules
        if worthwhile and parameter.dtype.char in "fd":
            _compiled()(parameter, gradient, first, second, constants)
            return
    advanced, first[:], second[:] = _advance(parameter, arithmetic.settle(gradient), first, second, constants)
    parameter[:] = arithmetic.settle(advanced)
