"""`solve(method="tnn")`: the lowest level by a tensor neural network."""

import warnings
from collections.abc import Callable
from time import perf_counter

from exacttensor.adapt.basis.mean_field import hartree_wells
from exacttensor.adapt.policy import DESCENT_DEFAULT
from exacttensor.arithmetic import FLOAT64
from exacttensor.eigen.descent.network_result import NetworkResult
from exacttensor.eigen.descent.network_training import (
    LEARNING_RATE,
    RANK,
    WIDTH,
    random_network,
    train_network,
)
from exacttensor.eigen.result import EigenResult
from exacttensor.eigen.settings import Settings
from exacttensor.errors import InputError, ToleranceWarning
from exacttensor.operators.problem.problem import Problem

STEPS = 5000


def by_network(problem: Problem, settings: Settings, solve: Callable[..., EigenResult]) -> NetworkResult:
    """Return the network that training reaches.

    A descent cannot tell its own error. So a quick `solve` by sweeps gives a level to measure against, and
    training stops within half the tolerance of it. The network takes nothing from that solve's state.
    """
    began = perf_counter()
    for refused, what in (
        (settings.arithmetic != FLOAT64, "works in float64, so it takes no digits"),
        (settings.states > 1, "finds only the lowest state"),
        (settings.tree is not None, "is a sum of products, so it takes no tree"),
        (settings.start is not None, "cannot start from a state on a basis"),
        (len(set(settings.sizes or ())) > 1, "takes one size, the width of its hidden layers"),
    ):
        if refused:
            raise InputError(f"the method tnn {what}")
    tolerance = settings.tol or DESCENT_DEFAULT
    with warnings.catch_warnings(action="ignore", category=ToleranceWarning):  # its miss becomes ours
        reference = solve(problem, tol=max(tolerance / 10, 1e-14), lower=False, progress=settings.progress)
    if reference.interrupted:
        raise KeyboardInterrupt
    level, wells = float(reference.eigenvalues[0]), hartree_wells(problem, 1, metastable=False)
    width = settings.sizes[0] if settings.sizes else WIDTH
    descent = train_network(
        problem,
        wells,
        random_network(problem, wells, settings.rank or RANK, width, settings.seed),
        settings.steps or STEPS,
        learning_rate=settings.learning_rate or LEARNING_RATE,
        target=level + tolerance * max(abs(level), reference.energy_scale) / 2,
        progress=settings.progress,
    )
    result = NetworkResult(
        problem=problem,
        function=descent.function,
        quotient=descent.quotient,
        trail=descent.history,
        panels=descent.panels,
        reference=level,
        reference_error=reference.budget.total,
        reference_doubt=reference.reason,
        tolerance=tolerance,
        energy_scale=reference.energy_scale,
        tolerance_binds=settings.tol is not None or settings.steps is None,
        interrupted=descent.interrupted,
        seconds={"solve": perf_counter() - began, "certify": 0.0},
    )
    if result.missed:
        warnings.warn(f"tolerance {tolerance:.2g} was not met: {result.reason}", ToleranceWarning, 3)
    return result
