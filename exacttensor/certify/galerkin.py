"""The least energy of a separable problem: over a Galerkin space, and over all functions."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.bases.basis import Basis
from exacttensor.certify.check import pencil
from exacttensor.certify.check.domains import require_form_domain
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import UnprovedError
from exacttensor.certify.search.families import distinct
from exacttensor.certify.search.one_variable import GUARD_DIGITS, enclose_levels
from exacttensor.errors import ProblemError
from exacttensor.operators.problem.problem import Problem

_ENLARGEMENTS = 8


def galerkin_minimum(problem: Problem, bases: Sequence[Basis], digits: int | None = None) -> arb:
    """Enclose the least Rayleigh quotient over the tensor product of `bases`, one for each variable.

    It is the sum of the lowest eigenvalues of the one-dimensional pencils, and is reached at rank one.
    """
    separable, balls = _separable(problem, bases), Balls((digits or FLOAT_DIGITS) + 2 * GUARD_DIGITS)
    spaces = Counter(zip(separable.parts, bases, strict=True))
    with balls.context():
        minima = (times * _minimum(operator, basis, balls) for (operator, basis), times in spaces.items())
        return sum(minima, balls.scalar(separable.constant))


def lowest_eigenvalue(problem: Problem, bases: Sequence[Basis], digits: int | None = None) -> arb:
    """Enclose the true lowest level, growing the families of `bases` until it has `digits` digits.

    The ball is wider if those families converge slowly, and is not finite if no bound is proved.
    """
    digits = digits or FLOAT_DIGITS
    separable, balls = _separable(problem, bases), Balls(digits + GUARD_DIGITS)
    with balls.context():
        total, times = balls.scalar(separable.constant), Counter(separable.parts)
        for part, basis in distinct(separable.parts, bases).items():
            levels = enclose_levels(part, basis, 1, digits + 1, _ENLARGEMENTS)
            upper = levels.upper[0] if levels.upper else _minimum(part, basis, balls)
            total += times[part] * upper.union(levels.lower[0])
        return total


def _separable(problem: Problem, bases: Sequence[Basis]) -> Hamiltonian:
    if not problem.is_separable:
        raise ProblemError("the exact minimum is known only for a separable problem, and this one is coupled")
    require_form_domain(problem, bases)
    try:
        return Hamiltonian.of(problem)
    except UnprovedError as error:
        raise ProblemError(str(error)) from None


@lru_cache(maxsize=256)
def _minimum(part: SturmLiouville, basis: Basis, balls: Balls) -> arb:
    energy, overlap = part.operator.matrix(basis.orthonormal()), basis.orthonormal().matrix(part.weight)
    return pencil.eigenvalues(energy.rounded(balls), overlap.rounded(balls), balls)[0]
