"""Places where the search for a lower bound leaves room for a state that a solver may have missed."""

from contextlib import suppress

import numpy as np

from exacttensor.certify.certificate import Certificate
from exacttensor.certify.check.bracketing import Potential
from exacttensor.certify.check.forms import States
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.witness import FAILURES
from exacttensor.certify.search.boxes import GRIDS, MAX_TERMS, state_reaches
from exacttensor.certify.search.coercive import coercive_pieces
from exacttensor.certify.search.meshes import Refinement
from exacttensor.certify.search.one_variable import spread_of
from exacttensor.certify.search.trial_functions import float_spectrum
from exacttensor.operators.problem.problem import Problem

_CELLS = 192
_MOST_PLACES = 8


def room_for_lower_states(
    problem: Problem, states: States, certificate: Certificate
) -> list[dict[int, float]]:
    """Return {variable: coordinate} for wells, deepest first, that lie below the levels and away from the states.

    There are none if every bound is sharp. A coupled problem is searched in up to four variables.
    """
    with suppress(*FAILURES):
        if any(certificate.reasons) and (operator := Hamiltonian.of(problem)).is_schrodinger:
            if problem.is_separable:
                return _in_each_variable(operator, states, len(certificate.reasons))
            if len(operator) in GRIDS and len(operator.all_terms) <= MAX_TERMS:
                value = float(certificate.upper_bounds[-1])
                potential = Potential(operator, coercive_pieces(operator))
                well = potential.least_outside(state_reaches(states), value, value)[1]
                return [dict(enumerate(well.tolist()))] if len(well) and np.isfinite(well).all() else []
    return []


def _in_each_variable(operator: Hamiltonian, states: States, count: int) -> list[dict[int, float]]:
    """Return the local minima of the step potential that lie below a level, outside the range of the states."""
    found, reaches = [], state_reaches(states)
    for (part, basis), j in {
        pair: j for j, pair in enumerate(zip(operator.parts, states.bases, strict=True))
    }.items():
        values = float_spectrum(part, basis)[0]
        refinement = Refinement(part, float(values[:count][-1]), spread_of(part, values))
        refinement.refine(_CELLS)
        heights = np.concatenate([[np.inf], refinement.ranges[1, 1], [np.inf]])
        centres = (refinement.nodes[:-1] + refinement.nodes[1:]) / 2
        is_well = (heights[1:-1] < np.fmin(heights[:-2], refinement.level)) & (heights[1:-1] <= heights[2:])
        for cell in np.flatnonzero(is_well & np.isfinite(centres)):
            if not reaches[j][0] <= centres[cell] <= reaches[j][1]:
                found.append((heights[cell + 1] - refinement.level, j, float(centres[cell])))
    return [{j: centre} for _, j, centre in sorted(found)[:_MOST_PLACES]]
