"""Optimisers for any list of arrays and any objective, in any floating arithmetic."""

from exacttensor.optimize.adam import Adam
from exacttensor.optimize.driver import Minimum, Objective, Optimiser, minimise
from exacttensor.optimize.gradient_check import GradientCheck, check_gradient
from exacttensor.optimize.gradient_descent import GradientDescent
from exacttensor.optimize.lbfgs import LBFGS

__all__ = [
    "LBFGS",
    "Adam",
    "GradientCheck",
    "GradientDescent",
    "Minimum",
    "Objective",
    "Optimiser",
    "check_gradient",
    "minimise",
]
