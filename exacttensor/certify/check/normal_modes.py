"""A solvable coupled operator below a given one: its quadratic part on the whole space.

Hypotheses: every variable is on the line or has Dirichlet ends, so that extension by zero embeds the form
domain; the kinetic matrix and the quadratic part are positive definite; and each other term has a proved infimum.
The zero-point energies are the roots of the eigenvalues of the product of the two matrices.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import inf

from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.certify.check import pencil
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.splitting import lowest_sums
from exacttensor.certify.check.witness import LevelBounds, Witness, remembered, require
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Term

MAX_DIMENSION = 400
_DEGREES = {X: 1, X**2: 2}


@dataclass(frozen=True, eq=False)
class NormalModes(Witness[Hamiltonian]):
    """The modes are found to `digits` digits, or else in float64."""

    digits: int | None = None

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        bottom, energies = self.modes(operator)
        spectra = [([((2 * n + 1) * energy).lower() for n in range(count)], 1) for energy in energies]
        return LevelBounds.of(lowest_sums(bottom, spectra, count), count)

    @remembered
    def modes(self, operator: Hamiltonian) -> tuple[arb, list[arb]]:
        """Return the least value of the quadratic, and a lower bound for each mode's zero-point energy."""
        require(
            operator.extends_by_zero and len(operator) <= MAX_DIMENSION, "an end is free, or d is too large"
        )
        infima = [operator.infimum(term) for term in operator.all_terms if not is_quadratic(term)]
        require(-inf not in infima, "a term has no proved infimum")
        balls = Balls((self.digits or 15) + 8)
        with balls.context():
            matrix, vector, bottom = quadratic(filter(is_quadratic, operator.all_terms), len(operator), balls)
            if operator.is_diagonal:
                roots = balls.sqrt(balls.array([part.kinetic for part in operator.parts]))
                pair = matrix * roots * roots[:, None], balls.eye(len(roots))
            else:
                kinetic = operator.kinetic_matrix(balls)
                pair = balls.in_frame(matrix, kinetic), kinetic
            squares = pencil.eigenvalues(*pair, balls, rough=self.digits is None)
            require(squares[0] > 0, "the quadratic part is not positive definite")
            if any(entry != 0 or not entry.is_exact() for entry in vector):
                bottom -= vector @ balls.solve(matrix, vector) / 4
            return sum(infima, bottom), [square.sqrt().lower() for square in squares]


def quadratic(terms: Iterable[Term], size: int, balls: Balls) -> tuple[Array, Array, arb]:
    """Return the sum of quadratic terms as (M, v, c) in xᵀ·M·x + v·x + c."""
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
    return matrix, vector, constant


def is_quadratic(term: Term) -> bool:
    """Return whether a term is a monomial of degree at most 2."""
    return len(_variables(term)) <= 2


def _variables(term: Term) -> list[int]:
    return [j for j, factor in term.factors for _ in range(_DEGREES.get(factor, 3))]
