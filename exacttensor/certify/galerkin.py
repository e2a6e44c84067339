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
from exacttensor.certify.check.separable import Separable
from exacttensor.certify.search.one_variable import GUARD_DIGITS, enclose_levels
from exacttensor.errors import ProblemError
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem

_ENLARGEMENTS = 8


def galerkin_minimum(problem: Problem, bases: Sequence[Basis], digits: int | None = None) -> arb:
    """Enclose the least Rayleigh quotient over the tensor product of `bases`, one for each variable.

    It is the sum of the lowest eigenvalues of the one-dimensional pencils, and is reached at rank one.
    """
    separable, balls = _separable(problem, bases), Balls((digits or FLOAT_DIGITS) + 2 * GUARD_DIGITS)
    spaces = Counter((line.operator, basis) for line, basis in zip(separable.lines, bases, strict=True))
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
        total = balls.scalar(separable.constant)
        for line, basis, times in separable.distinct(bases):
            levels = enclose_levels(line, basis, 1, digits + 1, _ENLARGEMENTS)
            upper = levels.upper[0] if levels.upper else _minimum(line.operator, basis, balls)
            total += times * upper.union(levels.lower[0] if levels.lower else arb.neg_inf())
        return total


def _separable(problem: Problem, bases: Sequence[Basis]) -> Separable:
    if not problem.is_separable:
        raise ProblemError("the exact minimum is known only for a separable problem, and this one is coupled")
    require_form_domain(problem, bases)
    return Separable.part_of(problem)


@lru_cache(maxsize=256)
def _minimum(operator: LocalOperator, basis: Basis, balls: Balls) -> arb:
    matrix = operator.matrix(basis.orthonormal()).rounded(balls)
    return pencil.eigenvalues(matrix, balls.eye(basis.size), balls)[0]
