"""A solvable coupled operator below a given one: its quadratic part on the whole space.

Hypotheses: every variable is on the line or has Dirichlet ends, so that extension by zero embeds the form
domain; the quadratic part is positive definite; and each other term has a proved infimum.
"""

from dataclasses import dataclass

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.certify import pencil
from exacttensor.certify.comparison import infimum
from exacttensor.certify.separable import lowest_sums
from exacttensor.errors import SingularError
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem import Problem

MAX_DIMENSION = 200
_MOST_WORK = 5000  # of dimension times digits, past which float64 eigenvectors have to do
_DEGREES = {X: 1, X**2: 2}


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """xᵀ·matrix·x + vector·x + constant, in balls."""

    matrix: Array
    vector: Array
    constant: arb


def normal_mode_bounds(problem: Problem, count: int, digits: int = 15) -> list[arb]:
    """Return lower bounds for the `count` lowest levels, or none if a hypothesis fails."""
    free_ends = (
        boundary != "dirichlet" and (domain.start.is_finite or domain.end.is_finite)
        for domain, boundary in zip(problem.domains, problem.boundaries, strict=True)
    )
    if problem.dimension > MAX_DIMENSION or any(free_ends):
        return []
    balls, rough = Balls(digits + 8), digits <= 15 or problem.dimension * digits > _MOST_WORK
    with balls.context():
        quadratic = _quadratic_below(problem, balls)
        if quadratic is None:
            return []
        roots = balls.sqrt(balls.array(list(problem.kinetics)))
        try:
            scaled = quadratic.matrix * roots * roots[:, None]
            squares = pencil.eigenvalues(scaled, balls.eye(problem.dimension), balls, rough)
            if not squares[0] > 0:
                return []
            bottom = quadratic.constant
            if any(entry != 0 or not entry.is_exact() for entry in quadratic.vector):
                bottom -= quadratic.vector @ balls.solve(quadratic.matrix, quadratic.vector) / 4
        except SingularError:
            return []
        ladders = (
            ([((2 * n + 1) * square.sqrt().lower()).lower() for n in range(count)], 1) for square in squares
        )
        return lowest_sums(bottom, ladders, count, balls)


def _quadratic_below(problem: Problem, balls: Balls) -> _Quadratic | None:
    size = problem.dimension
    matrix, vector, constant = balls.zeros((size, size)), balls.zeros(size), arb(0)
    rounded: dict[sympy.Expr, arb] = {}
    for term in problem.terms:
        variables = [j for j, factor in term.factors for _ in range(_DEGREES.get(factor, 3))]
        if len(variables) > 2:
            least = infimum(term, problem)
            if not np.isfinite(least):
                return None
            constant += least
            continue
        if term.coefficient not in rounded:
            rounded[term.coefficient] = balls.scalar(term.coefficient)
        value = rounded[term.coefficient]
        if len(variables) == 2:
            matrix[variables[0], variables[1]] += value / 2
            matrix[variables[1], variables[0]] += value / 2
        elif variables:
            vector[variables[0]] += value
        else:
            constant += value
    return _Quadratic(matrix, vector, constant)
