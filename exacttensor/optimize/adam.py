"""Adam (Kingma and Ba, 2014)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.errors import InputError
from exacttensor.kernels.adam import advance, in_place
from exacttensor.optimize.driver import Objective
from exacttensor.optimize.schedules import Rate, rates, setting

COMPILED_SIZE = 40_000
"""Entries from which a compiled loop repays loading numba, even if the objective has not loaded it."""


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
        compiled = getattr(objective, "is_compiled", False) or sum(map(len, flats)) >= COMPILED_SIZE
        for step, rate in enumerate(rates(self.learning_rate, arithmetic), start=1):
            value, gradients = objective(parameters)
            root = arithmetic.sqrt((1 - beta2**step) / (1 - beta2))
            constants = beta1, beta2, rate * root * (1 - beta1) / (1 - beta1**step), epsilon * root
            for state, gradient in zip(states, gradients, strict=True):
                _update(state, np.asarray(gradient).ravel(), constants, arithmetic, compiled)
            yield value


def _update(
    state: tuple[Array, ...], gradient: Array, constants: Any, arithmetic: Floating, compiled: bool
) -> None:
    parameter, first, second = state
    if parameter.dtype != object:
        constants = np.array(constants, parameter.dtype)
        if compiled and parameter.dtype.char in "fd":
            in_place()(parameter, gradient, first, second, constants)
            return
    advanced, first[:], second[:] = advance(parameter, arithmetic.settle(gradient), first, second, constants)
    parameter[:] = arithmetic.settle(advanced)
