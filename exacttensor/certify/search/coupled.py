"""Lower bounds for the levels of a coupled problem that need no gap, from the cheapest theorem to the dearest."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from flint import arb

from exacttensor.certify.check.forms import Ritz
from exacttensor.certify.check.normal_modes import is_quadratic, normal_mode_bounds
from exacttensor.certify.check.separable import Separable, lowest_sums
from exacttensor.certify.search.bracketing import GRIDS, bracketed_bounds, state_reaches
from exacttensor.certify.search.one_variable import continuum_start
from exacttensor.certify.search.pairs import cluster_bounds
from exacttensor.certify.search.shared_kinetic import Sharing
from exacttensor.certify.search.young import comparisons, float_spectrum
from exacttensor.errors import DivergenceError, InputError
from exacttensor.operators.problem.problem import Problem

_GAP_DIGITS = 8


def rising_floors(problem: Problem, ritz: Ritz, count: int, digits: int) -> Iterator[list[arb]]:
    """Yield ever better lower bounds for the `count` lowest levels. The caller stops when they will do."""
    floors: list[arb] = []
    for found in _candidates(problem, ritz, count, digits):
        if found:
            yield (floors := [max(pair) for pair in zip(found, floors or found, strict=True)])


def _candidates(problem: Problem, ritz: Ritz, count: int, digits: int) -> Iterator[list[arb]]:
    bases, values = ritz.states.bases, ritz.values
    yield (modes := normal_mode_bounds(problem, count, digits))
    walls = any(domain.start.is_finite or domain.end.is_finite for domain in problem.domains)
    if modes and not walls and all(map(is_quadratic, problem.terms)):
        return  # those were the levels themselves
    spare: list[tuple[float, Callable[[], list[arb]]]] = []  # these prove no gap, but one gives a rough bound
    for below in comparisons(problem, bases):
        if ceilings := _ceilings(below, ritz):
            prove = partial(below.lower_bounds, bases, count, _GAP_DIGITS, enlargements=0)
            if any(ceiling > value for ceiling, value in zip(ceilings[1:], values, strict=True)):
                yield prove()
            else:
                spare.append((float(ceilings[0]), prove))
    if (sharing := Sharing.of(problem, bases, float(values[0]))) is not None:
        if sharing.plan.excited > values[0]:
            yield sharing.lower_bounds(count)
        else:
            spare.append((sharing.plan.ground, partial(sharing.lower_bounds, count)))
    if grids := GRIDS.get(problem.dimension):
        with suppress(InputError, DivergenceError):
            yield from bracketed_bounds(problem, state_reaches(ritz.states), grids, float(values[-1]), count)
    if problem.dimension > 2:
        yield cluster_bounds(problem, bases, count)
    for _, rough in sorted(spare, key=lambda pair: -pair[0]):
        if found := rough():
            yield found
            return


def _ceilings(below: Separable, ritz: Ritz) -> list[arb]:
    """Return an operator's own Ritz values, which lie above its levels; none if those are not worth enclosing."""
    if below.has_too_many_lines(ritz.balls):
        return []
    count, ladders = len(ritz.values) + 1, []
    for line, basis, times in below.distinct(ritz.states.bases):
        if continuum_start(line)[0] == -np.inf:
            return []
        try:
            values = float_spectrum(line, basis)[0]
        except (InputError, DivergenceError):
            return []
        ladders.append(([arb(value) for value in np.append(values, [1e300] * count)[:count]], times))
    return lowest_sums(ritz.balls.scalar(below.constant), ladders, count, ritz.balls)
