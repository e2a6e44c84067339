"""The method sweep: products for a separable problem, and one of two sweeps for a coupled one."""

from collections.abc import Sequence
from dataclasses import replace

from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.policy import Policy
from exacttensor.adapt.variable_order import coupling_tree
from exacttensor.arithmetic import FLOAT64
from exacttensor.eigen.coupled import solve_coupled
from exacttensor.eigen.outcome import Outcome
from exacttensor.eigen.separable import solve_separable
from exacttensor.eigen.settings import SolveSettings
from exacttensor.eigen.spectrum.barrier import escaped_levels
from exacttensor.eigen.spectrum.levels import solve_shared
from exacttensor.eigen.start.states import largest_size
from exacttensor.eigen.start.warm import choose_start
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem

MANY_STATES = 6
"""From so many on, it is quicker to keep the states at the root than to carry them round the tree."""


def by_sweeps(problem: Problem, settings: SolveSettings, policy: Policy, wells: Sequence[Well]) -> Outcome:
    """Return the lowest states by sweeps, or as products of 1-D states if nothing couples the variables."""
    fits_products = problem.dimension == 1 or (settings.rank or settings.states) >= settings.states
    if problem.is_separable and fits_products:
        return solve_separable(problem, settings, policy, wells)
    start = choose_start(settings, wells, policy.depth, largest_size(wells))
    is_free = settings.arithmetic is FLOAT64 and settings.tree is None and settings.rank is None
    may_share = (
        is_free and settings.method == "sweep" and (settings.metastable or settings.states >= MANY_STATES)
    )
    # One state in fixed bases seldom needs a wall, and is quicker without.
    if not may_share or (settings.states == 1 and settings.sizes):
        has_tree = settings.tree is not None or isinstance(settings.start, TreeFunction)
        on_tree = settings if has_tree else replace(settings, tree=coupling_tree(problem, wells))
        outcome = solve_coupled(problem, on_tree, policy, wells, start)
        if not (may_share and escaped_levels(outcome, wells)):
            return outcome
    return solve_shared(problem, settings, policy, wells, start)
