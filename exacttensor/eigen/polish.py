"""A few more sweeps for the states of a small solve, since an observable has only half the digits of a level."""

from dataclasses import replace

import numpy as np

from exacttensor.adapt.basis.centring import centred, shifted
from exacttensor.adapt.policy import Policy
from exacttensor.arithmetic import FLOAT64
from exacttensor.eigen.by_sweeps import by_sweeps
from exacttensor.eigen.settings import SolveSettings
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem

TOLERANCE = 1e-21
"""Of the levels, relative to the energy scale. Float64 states can be this good, though their levels cannot."""

MOST_ENTRIES, MOST_SWEEPS = 100_000, 6


def polished(
    problem: Problem, states: TreeFunction, scale: float, error: float
) -> tuple[TreeFunction, float]:
    """Return float64 states improved by further sweeps, and the estimated error of their levels.

    They keep their signs, and their choice within a level. Large states, and those that gain nothing, stay.
    """
    if states.tensor.storage > MOST_ENTRIES or error < TOLERANCE * scale:
        return states, error
    moved, wells, offsets = centred(problem, states.outputs, False)
    policy = Policy.of(TOLERANCE, None, scale, problem.dimension, steps=MOST_SWEEPS)
    policy = replace(policy, needed=TOLERANCE, aim=TOLERANCE, is_absolute=True)
    start = shifted(states, offsets, -1)
    settings = SolveSettings(
        "sweep", FLOAT64, states=states.outputs, start=start, continues=True, start_is_whole=True
    )
    outcome = by_sweeps(moved, settings, policy, wells)
    better, left = shifted(outcome.function, offsets, 1), outcome.basis_error + outcome.rank_error
    left += outcome.iteration_error
    overlaps = np.atleast_2d(better.inner(states, list(problem.weights)))
    # Within a level the two sets differ by a rotation; between levels, by the error that has just been removed.
    losses = np.array(outcome.losses, float)
    is_alike = np.abs(losses[:, None] - losses) <= 1e-12 * np.maximum(np.abs(losses), scale).max()
    rows, singular, columns = np.linalg.svd(overlaps * is_alike)
    if left >= error or singular.min() < 0.99:
        return states, error
    *cores, root = better.tensor.arrays
    return TreeFunction(better.tensor.with_cores([*cores, root @ rows @ columns]), better.bases), left
