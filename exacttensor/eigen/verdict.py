"""The error budget of a solve, and whether it has met its tolerance."""

import math
from collections.abc import Sequence

from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.budget import Contribution, ErrorBudget
from exacttensor.adapt.policy import Policy
from exacttensor.arithmetic import Balls
from exacttensor.certify.certificate import Certificate
from exacttensor.eigen.outcome import STOPS, Outcome
from exacttensor.eigen.settings import SolveSettings
from exacttensor.eigen.spectrum.barrier import escaped_levels
from exacttensor.operators.problem.problem import Problem
from exacttensor.tabulation import some


def error_budget(
    problem: Problem, settings: SolveSettings, outcome: Outcome, certificate: Certificate, policy: Policy
) -> ErrorBudget:
    balls = Balls((settings.arithmetic.digits or 17) + 10)
    with balls.context():
        rows = list(zip(certificate.upper_bounds, certificate.ritz_values, outcome.losses, strict=True))
        rounded_up = max(float((balls.scalar(str(bound)) - ritz).abs_upper()) for bound, ritz, _ in rows)
        slip = max(float(abs(balls.scalar(loss) - ritz.mid())) for _, ritz, loss in rows)
    # Rounded matrices move the raw loss by `slip`, but the true quotient of the state only by its square.
    iteration = outcome.iteration_error + min(slip, slip / policy.scale * slip * problem.dimension)
    products_suffice = problem.is_separable and not outcome.rank_error
    return ErrorBudget(
        basis=Contribution(outcome.basis_error + outcome.barrier_error, False, settings.sizes is None),
        rank=Contribution(outcome.rank_error, products_suffice, settings.rank is None),
        iteration=Contribution(iteration, False),
        rounding=Contribution(math.nextafter(rounded_up, math.inf), True),
        fit=Contribution(outcome.fit_error, not outcome.fit_error),
    )


def verdict(
    settings: SolveSettings,
    policy: Policy,
    wells: Sequence[Well],
    outcome: Outcome,
    certificate: Certificate,
    budget: ErrorBudget,
) -> tuple[float, str]:
    """Return the tolerance to state, and why it was missed, or "" if it was met."""
    relative = budget.total / policy.unit(certificate.upper_bounds)
    tolerance = policy.tolerance
    is_default = not (settings.tol or settings.atol)
    if is_default and relative > tolerance and outcome.stop not in ("steps", "interrupted"):
        tolerance = min(10.0 ** math.ceil(math.log10(relative)), policy.needed)
    if settings.metastable and (false := escaped_levels(outcome, wells)):
        return tolerance, (
            f"the levels {some([f'{level:.8g}' for level in false])} are false, since their states live past the "
            "barrier; lower `size`, or leave `rank`, `tree`, `digits` and `method` to the solver"
        )
    if False in certificate.is_eigenvalue and outcome.stop != "range":
        state = settings.first + list(certificate.is_eigenvalue).index(False)
        return tolerance, f"state {state} is not below the continuum, so its value is no eigenvalue"
    if outcome.stop == "unconfined" and not all(certificate.is_eigenvalue):
        return tolerance, STOPS["unconfined"]
    if outcome.stop == "crowded" and any(certificate.reasons):
        return tolerance, STOPS["crowded"]
    if relative <= tolerance:
        return tolerance, ""
    cause = STOPS.get(outcome.stop, "rounding is too coarse; raise `digits`")
    if outcome.stop == "steps" and settings.method != "sweep" and not settings.on_tree:
        cause += ", or `rank` if the potential is coupled"
    if budget.rounding.error > tolerance * policy.unit(certificate.upper_bounds):
        cause = "the tolerance is below the working precision; raise `digits`"
    if policy.is_absolute:
        return tolerance, f"the estimated error is {budget.total:.1e}; {cause}"
    return tolerance, f"the estimated relative error is {relative:.1e}; {cause}"
