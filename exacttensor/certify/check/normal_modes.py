"""A solvable coupled operator below a given one: its quadratic part on the whole space.

Hypotheses: every variable is on the line or has Dirichlet ends, so that extension by zero embeds the form
domain; the quadratic part is positive definite; and each other term has a proved infimum.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.certify.check import pencil
from exacttensor.certify.check.domains import extends_by_zero
from exacttensor.certify.check.infimum import infimum
from exacttensor.certify.check.separable import lowest_sums
from exacttensor.errors import SingularError
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Problem, Term

MAX_DIMENSION = 400
_MOST_WORK = 5000  # of dimension times digits, past which float64 eigenvectors have to do
_DEGREES = {X: 1, X**2: 2}


@dataclass(frozen=True, eq=False)
class Quadratic:
    """xᵀ·matrix·x + vector·x + constant, in balls."""

    matrix: Array
    vector: Array
    constant: arb

    @staticmethod
    def of(terms: Iterable[Term], size: int, balls: Balls) -> "Quadratic":
        """Return the sum of terms for which `is_quadratic` holds."""
        matrix, vector, constant = balls.zeros((size, size)), balls.zeros(size), arb(0)
        rounded = cache(balls.scalar)
        for term in terms:
            variables, value = _variables(term), rounded(term.coefficient)
            if len(variables) == 2:
                matrix[variables[0], variables[1]] += value / 2
                matrix[variables[1], variables[0]] += value / 2
            elif variables:
                vector[variables[0]] += value
            else:
                constant += value
        return Quadratic(matrix, vector, constant)

    def modes(self, kinetic: Array, balls: Balls, rough: bool = True) -> "Modes | None":
        """Return the normal modes of −∇ᵀ·kinetic·∇ plus this potential on the whole space.

        `kinetic` is a matrix or its diagonal. There are none unless both matrices are proved positive
        definite. The squared frequencies are the eigenvalues of their product.
        """
        try:
            if kinetic.ndim == 1:
                roots = balls.sqrt(kinetic)
                pair = self.matrix * roots * roots[:, None], balls.eye(len(roots))
            else:
                pair = balls.in_frame(self.matrix, kinetic), kinetic
            squares = pencil.eigenvalues(*pair, balls, rough)
            if not squares[0] > 0:
                return None
            bottom = self.constant
            if any(entry != 0 or not entry.is_exact() for entry in self.vector):
                bottom -= self.vector @ balls.solve(self.matrix, self.vector) / 4
        except SingularError:
            return None
        return Modes(bottom, [square.sqrt().lower() for square in squares], balls)


@dataclass(frozen=True, eq=False)
class Modes:
    """The least value of a quadratic potential, and a lower bound for each mode's zero-point energy."""

    bottom: arb
    energies: list[arb]
    balls: Balls

    def levels(self, count: int) -> list[arb]:
        """Return lower bounds for the `count` lowest levels."""
        with self.balls.context():
            ladders = [
                ([((2 * n + 1) * energy).lower() for n in range(count)], 1) for energy in self.energies
            ]
        return lowest_sums(self.bottom, ladders, count, self.balls)


def is_quadratic(term: Term) -> bool:
    """Return whether a term is a monomial of degree at most 2."""
    return len(_variables(term)) <= 2


def has_normal_modes(problem: Problem) -> bool:
    """Return whether the boundary conditions and the size allow a comparison on the whole space."""
    variables = range(problem.dimension)
    return problem.dimension <= MAX_DIMENSION and all(extends_by_zero(problem, j) for j in variables)


def normal_mode_bounds(problem: Problem, count: int, digits: int = 15) -> list[arb]:
    """Return lower bounds for the `count` lowest levels, or none if a hypothesis fails."""
    modes = _modes_below(problem, max(digits, 15))
    return modes.levels(count) if modes else []


@lru_cache(maxsize=2)
def _modes_below(problem: Problem, digits: int) -> Modes | None:
    if not has_normal_modes(problem):
        return None
    infima = [infimum(term, problem) for term in problem.terms if not is_quadratic(term)]
    if not np.isfinite(infima).all():
        return None
    balls, rough = Balls(digits + 8), digits <= 15 or problem.dimension * digits > _MOST_WORK
    with balls.context():
        part = Quadratic.of(filter(is_quadratic, problem.terms), problem.dimension, balls)
        below = Quadratic(part.matrix, part.vector, sum(infima, part.constant))
        return below.modes(balls.array(list(problem.kinetics)), balls, rough)


def _variables(term: Term) -> list[int]:
    return [j for j, factor in term.factors for _ in range(_DEGREES.get(factor, 3))]
