"""Where the continuum of an operator on an unbounded domain starts. A value not below it is no eigenvalue."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.bounds import lower_bound, upper_bound
from exacttensor.arithmetic.rigorous.intervals import at_infinity, extent, hull
from exacttensor.bases.basis import Basis
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.check.normal_modes import normal_mode_bounds
from exacttensor.certify.check.separable import MAX_LINES, Separable
from exacttensor.certify.check.step_potential import Line
from exacttensor.certify.search.one_variable import continuum_start, enclose_levels
from exacttensor.certify.search.young import comparisons
from exacttensor.errors import InputError
from exacttensor.operators.problem.problem import Problem, Term

_DIGITS = 13
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Continuum:
    """The essential spectrum is proved to begin from `start` to `latest`; both are infinite if there is none."""

    start: float
    latest: float = math.inf

    def admits(self, upper_bound: float) -> bool | None:
        """Return True if a level with this upper bound is an eigenvalue, False if the value is not below the
        continuum, and None if that is undecided."""
        return True if upper_bound < self.start else False if upper_bound >= self.latest else None


def continuum(problem: Problem, bases: Sequence[Basis]) -> Continuum | None:
    """Return what is proved of the continuum, or None. `bases` must lie in the form domain."""
    if unbounded_reason(problem) is not None:
        return None
    far = sum((_far_size(term, problem) for term in problem.coupled_terms), arb(0))
    if far.is_finite():
        return _of_separable(Separable.part_of(problem), bases, far)
    if normal_mode_bounds(problem, 1):
        return Continuum(math.inf)
    best = None
    for below in comparisons(problem, bases):
        found = _of_separable(below, bases, arb(0))
        if found is not None and found.start == math.inf:
            return found
        if found is not None and (best is None or found.start > best.start):
            best = Continuum(found.start)
    return best


def _far_size(term: Term, problem: Problem) -> arb:
    """Bound a term outside a compact set, if it is bounded and all but vanishes there; or else return infinity.

    A bounded term moves the start of the continuum by no more than that (Weyl).
    """
    sizes = {j: max(map(abs, extent(factor, problem.domains[j]))) for j, factor in term.factors}
    factors, far = dict(term.factors), arb(0)
    if math.inf in sizes.values() or not all(j in factors for j in _infinite_variables(problem)):
        return arb.pos_inf()
    for j in _infinite_variables(problem):
        tail = max(max(-low, high) for low, high in at_infinity(factors[j], problem.domains[j]))
        if not tail <= _NEGLIGIBLE * sizes[j]:
            return arb.pos_inf()
        far += arb(tail) / sizes[j]
    return math.prod(sizes.values(), start=far * max(map(abs, hull(term.coefficient))))


@lru_cache(maxsize=4)
def _infinite_variables(problem: Problem) -> list[int]:
    return [j for j, domain in enumerate(problem.domains) if not domain.bounded]


def _semibounded(line: Line, basis: Basis) -> bool:
    """Return whether an operator that does not fall at infinity is proved bounded below at its singularities."""
    potential = line.operator.potential
    if potential.is_polynomial() or extent(potential, line.domain)[0] > -math.inf:
        return True
    try:
        return bool(enclose_levels(line, basis, 1, _DIGITS).lower)
    except InputError:  # a comparison can be more singular than the problem
        return False


def _of_separable(separable: Separable, bases: Sequence[Basis], doubt: arb) -> Continuum | None:
    """The continuum starts, to within `doubt`, where one variable escapes and the others stay lowest."""
    lines = separable.distinct(bases)
    starts = [continuum_start(line) for line, _, _ in lines]
    if any(low == -math.inf for low, _ in starts):
        return None
    if not all(_semibounded(line, basis) for line, basis, _ in lines):
        return None
    if all(low == math.inf for low, _ in starts):
        return Continuum(math.inf)
    if len(lines) > MAX_LINES:
        return None
    balls = Balls(_DIGITS + 10)
    with balls.context():
        least, most = (balls.scalar(separable.constant) + side * doubt for side in (-1, 1))
        escapes = [(arb(low), arb(high)) for low, high in starts]
        if len(separable.lines) > 1:
            for n, (line, basis, times) in enumerate(lines):
                levels = enclose_levels(line, basis, 1, _DIGITS)
                if not levels.lower:
                    return None
                low, high = levels.lower[0], min([*levels.upper, escapes[n][1]])
                least, most = least + times * low, most + times * high
                escapes[n] = escapes[n][0] - low, escapes[n][1] - high
        finite = [escape for escape, (low, _) in zip(escapes, starts, strict=True) if low < math.inf]
        start = float(lower_bound(least + min(low.lower() for low, _ in finite), 10))
        ends = (most + high for _, high in finite)
        latest = min((float(upper_bound(end, 10)) for end in ends if end.is_finite()), default=math.inf)
    return Continuum(start, latest)
