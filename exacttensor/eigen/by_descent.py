"""The methods adam, lbfgs and gd: descent on a CP or tree state, measured against sweeps."""

from collections.abc import Sequence
from dataclasses import replace

from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.loop import Step
from exacttensor.adapt.policy import FLOAT_TOLERANCE, Policy
from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.eigen.by_sweeps import by_sweeps
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.settings import DESCENT_RANK, DESCENT_STEPS, SolveSettings, States
from exacttensor.eigen.start.warm import projected
from exacttensor.errors import InputError
from exacttensor.functions.cp import CPFunction
from exacttensor.operators.problem.problem import Problem


def by_descent(problem: Problem, settings: SolveSettings, policy: Policy, wells: Sequence[Well]) -> Outcome:
    """Return the state that an optimiser reaches: in CP form, or on a tree if a tree or several states are asked.

    A descent cannot tell its own error. So a quick solve by sweeps chooses the bases and gives the levels to
    measure against; the descent starts from none of its cores. A fixed rank holds for the sweeps too: their trees
    include the CP states of that rank, so what they lose is due to the rank.
    """
    on_tree = settings.on_tree
    if 0 < settings.known_states < settings.states:
        raise InputError(
            f"the start holds {settings.known_states} states; a descent needs all {settings.states}"
        )
    sizes, start = settings.sizes, settings.start
    if start and settings.continues:
        sizes = sizes or tuple(basis.size for basis in start.bases)
    aim = max(policy.tolerance, FLOAT_TOLERANCE) / 10
    finer = replace(policy, tolerance=aim, needed=aim, aim=aim, steps=None)
    reference = by_sweeps(
        problem, replace(settings, arithmetic=FLOAT64, sizes=sizes, steps=None), finer, wells
    )
    bases, steps = reference.function.bases, settings.steps or DESCENT_STEPS
    if reference.stop == "interrupted":
        return replace(reference, function=reference.function.astype(settings.arithmetic))
    settings = replace(settings, start=start and projected(start, bases, wells, policy.depth))
    function: States
    if on_tree:
        from exacttensor.eigen.descent.tree import minimise_tree

        rank = settings.rank or max(core.shape[-1] for core in reference.function.tensor.arrays)
        function, values, minimum = minimise_tree(problem, bases, rank, steps, settings)
        losses = tuple(settings.arithmetic.export(values).tolist())
        trail = [float(loss) / settings.states for loss in minimum.history]
        interrupted = minimum.interrupted
    else:
        from exacttensor.eigen.cp_descent import minimise_cp

        earlier = settings.start if isinstance(settings.start, CPFunction) else None
        least = 1 if earlier is None else earlier.rank
        rank = settings.rank or max(least, 1 if problem.is_separable else DESCENT_RANK)
        descent = minimise_cp(
            *(problem, bases, rank, steps, settings.method, settings.arithmetic),
            learning_rate=settings.learning_rate,
            seed=settings.seed,
            start=earlier,
            progress=settings.progress,
        )
        norm = descent.function.tensor.scaled_norm()  # the bases are orthonormal
        function = descent.function * (Scaled(norm.arithmetic.scalar(1), 0, norm.arithmetic) / norm)
        losses = (descent.loss,)
        trail, interrupted = list(map(float, descent.history)), descent.interrupted
    lowest = [float(loss) for loss in reference.losses]
    known = reference.iteration_error + (0 if settings.rank else reference.rank_error)
    left = known + max(max(float(loss) - low, 0) for loss, low in zip(losses, lowest, strict=True))
    size, mean = max(basis.size for basis in bases), sum(lowest) / len(lowest)
    history = tuple(Step(loss, max(loss - mean, 0) + known, size, rank) for loss in trail)
    rank_error = reference.rank_error if settings.rank else 0.0
    stop = "interrupted" if interrupted else "crowded" if reference.stop == "crowded" else "steps"
    return Outcome(function, losses, reference.basis_error, rank_error, left, history, stop)
