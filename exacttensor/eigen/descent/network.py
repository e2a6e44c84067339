"""`solve(method="tnn")`: the lowest level by a tensor neural network."""

import warnings
from collections.abc import Callable
from time import perf_counter

from exacttensor.adapt.basis.mean_field import hartree_wells
from exacttensor.adapt.budget import Contribution, ErrorBudget
from exacttensor.adapt.loop import Step
from exacttensor.adapt.policy import FLOAT_TOLERANCE
from exacttensor.arithmetic import FLOAT64
from exacttensor.eigen.descent.network_training import (
    LEARNING_RATE,
    WIDTH,
    random_network,
    train_network,
)
from exacttensor.eigen.result import EigenResult
from exacttensor.eigen.settings import DESCENT_RANK, DESCENT_TOLERANCE, SolveSettings
from exacttensor.errors import InputError, ToleranceWarning
from exacttensor.operators.problem.problem import Problem

STEPS = 5000


def by_network(problem: Problem, settings: SolveSettings, solve: Callable[..., EigenResult]) -> EigenResult:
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
    tolerance = settings.tol or (0.0 if settings.atol else DESCENT_TOLERANCE)
    with warnings.catch_warnings(action="ignore", category=ToleranceWarning):  # its miss becomes ours
        reference = solve(
            problem,
            tol=max(tolerance / 10, FLOAT_TOLERANCE),
            atol=settings.atol and settings.atol / 10,
            lower=False,
            progress=settings.progress,
        )
    if reference.interrupted:
        raise KeyboardInterrupt
    level, wells = float(reference.eigenvalues[0]), hartree_wells(problem, 1, metastable=False)
    unit = max(abs(level), reference.energy_scale)
    allowed = max(tolerance * unit, settings.atol or 0)
    width = settings.sizes[0] if settings.sizes else WIDTH
    descent = train_network(
        problem,
        wells,
        random_network(problem, wells, settings.rank or DESCENT_RANK, width, settings.seed),
        settings.steps or STEPS,
        learning_rate=settings.learning_rate or LEARNING_RATE,
        target=level + allowed / 2,
        progress=settings.progress,
    )
    network = abs(descent.quotient - level) + reference.budget.total
    quadrature = abs(descent.quotient - descent.history[-1])
    reason = ""
    if reference.reason:
        reason = f"the sweeps that the error is measured against did not converge: {reference.reason}"
    elif network + quadrature > allowed:
        cause = "raise `steps`, `rank` or `size`"
        if descent.interrupted:
            cause = "the solve was interrupted"
        elif 2 * quadrature > network:
            cause = "the quadrature does not resolve this potential; use the method sweep"
        reason = f"the estimated relative error is {(network + quadrature) / unit:.1e}; {cause}"
    none, rank = Contribution(0.0, False), descent.function.rank
    return EigenResult(
        problem=problem,
        function=descent.function,
        certificate=None,
        losses=(descent.quotient,),
        method="tnn",
        converged=not reason,
        tolerance=allowed / unit,
        atol=settings.atol,
        energy_scale=reference.energy_scale,
        budget=ErrorBudget(none, none, Contribution(network, False), Contribution(quadrature, False)),
        history=tuple(
            Step(loss, abs(loss - level) + reference.budget.total, width, rank) for loss in descent.history
        ),
        seconds={"solve": perf_counter() - began, "certify": 0.0},
        reason=reason,
        missed=bool(reason) and (descent.interrupted or settings.tolerance_binds),
        interrupted=descent.interrupted,
    )
