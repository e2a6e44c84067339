"""Plain gradient descent."""

from collections.abc import Iterator
from dataclasses import dataclass

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.optimize.driver import Objective
from exacttensor.optimize.schedules import Rate, rates


@dataclass(frozen=True)
class GradientDescent:
    """θ ← θ − η ∇L(θ)."""

    learning_rate: Rate = 1e-3

    def iterate(
        self, objective: Objective, parameters: list[Array], arithmetic: Floating
    ) -> Iterator[Scalar]:
        for rate in rates(self.learning_rate, arithmetic):
            value, gradients = objective(parameters)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter[...] = arithmetic.settle(parameter - gradient * rate)
            yield value
