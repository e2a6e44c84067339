"""The levels of a potential that is no sum of products: fit it, solve, and check the fit where the states live."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.policy import Policy
from exacttensor.adapt.surface.fitting import FitErrors, Fitting
from exacttensor.eigen.by_sweeps import by_sweeps
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.settings import SolveSettings
from exacttensor.errors import InputError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.progress import progress_bar
from exacttensor.tabulation import some

FEW_VARIABLES, TOLERANCES = 3, (1e-10, 1e-7)
"""The default aims of a fit, in few variables and in more."""

ROUNDS = 5


def solve_fitted(
    problem: Problem, settings: SolveSettings, policy_for: Callable[[SolveSettings, Sequence[Well]], Policy]
) -> tuple[Problem, list[Well], Outcome]:
    """Return the problem with a tree for its potential, its wells, and its states with the error of the fit."""
    surface = problem.surface
    assert surface is not None
    if settings.method != "sweep":
        raise InputError(f"a potential that is {surface.name} is solved by sweeps, not by {settings.method}")
    if settings.first:
        raise InputError(f"first needs a potential that is a formula, not {surface.name}")
    is_fitted = surface.tree is None
    if is_fitted and settings.start is not None:
        raise InputError(
            "each solve fits this potential anew; to go on from a result, solve its own `problem`"
        )
    if is_fitted and not (settings.tol or settings.atol):
        settings = replace(settings, tol=TOLERANCES[problem.dimension > FEW_VARIABLES])
    tree = settings.tree or (surface.tree.tree if surface.tree else settings.tree_for(problem.dimension))
    if settings.metastable != problem.metastable:
        problem = problem.replace(metastable=settings.metastable)
    settings = replace(settings, tree=tree, metastable=False)  # the box ends at the barrier
    with progress_bar("Finding the wells", show=settings.progress):
        fitting = Fitting(problem, settings.states, settings.tol, settings.atol, tree, settings.seed)
    best = None
    for _ in range(ROUNDS):
        with progress_bar("Fitting the potential", show=settings.progress):
            fitted = fitting.problem()
        wells = fitting.wells(fitted)
        policy = policy_for(settings, wells)
        share = 0.5 if is_fitted else 1
        floor = fitting.floor / policy.unit([fitting.level])
        needed, aim = (max(share * error, floor) for error in (policy.needed, policy.aim))
        outcome = by_sweeps(
            fitted, settings, replace(policy, needed=needed, aim=aim, tolerance=needed), wells
        )
        assert isinstance(outcome.function, TreeFunction)
        errors = fitting.check(fitted, outcome.function)
        allowed = policy.tolerance * policy.unit(outcome.losses) / 2
        if is_fitted:
            outcome = replace(outcome, fit_error=errors.total, fit=_described(problem, fitted, fitting.calls))
            if errors.total > allowed and outcome.stop in ("", "stalled", "size"):
                outcome = replace(outcome, stop=_cause(errors))
        has_gained = best is None or errors.total < best[2].fit_error / 10
        if best is None or errors.total < best[2].fit_error:
            best = fitted, wells, outcome
        if errors.total <= allowed or outcome.stop not in ("fit", "box", "table") or not has_gained:
            break
        if not fitting.improve(fitted, errors, allowed):
            break
    assert best is not None
    return best


def _cause(errors: FitErrors) -> str:
    return max(
        {"fit": errors.fit, "box": errors.cuts.sum(), "table": errors.table}.items(), key=lambda pair: pair[1]
    )[0]


def _described(problem: Problem, fitted: Problem, calls: int) -> str:
    assert problem.surface is not None and fitted.surface is not None and fitted.surface.tree is not None
    rank = max(fitted.surface.tree.tensor.ranks)
    cuts = [
        f"x[{j}] in [{float(box.start):g}, {float(box.end):g}]"
        for j, (box, domain) in enumerate(zip(fitted.domains, problem.domains, strict=True))
        if box != domain
    ]
    return (
        f"The potential, {problem.surface.name}, was fitted by a tree of rank {rank} "
        f"from {calls:,} values{', for ' * bool(cuts)}{some(cuts, 3)}. The bounds are those of the fit, which is "
        "the result's `problem`."
    )
