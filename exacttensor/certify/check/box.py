"""Lower bounds for the levels of any potential on a box in a few variables, from standing waves.

Let P project on the eigenfunctions of the kinetic operator T whose energy is below Λ, so T ≥ PTP + Λ(1 − P). If
M = V + c is positive, then M ≥ (P M⁻¹ P)⁻¹ on the range of P (Cauchy–Schwarz; this is Bazley's method of
intermediate problems). So level n is at least min(λₙ, Λ) − c, for the eigenvalues λₙ of the matrix
PTP + (P M⁻¹ P)⁻¹. V is first replaced by a proved constant on each cell of a grid.

The matrices are in float64, and every rounding error is bounded in advance: a sum of n products is off by at most
2n·u times the sum of their sizes, in any order of addition, where u = 2⁻⁵³.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
import sympy
from flint import arb, fmpq

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import hull, ranges, times
from exacttensor.arithmetic.rigorous.limbs import SLACK
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.witness import require

_UNIT = 2.0**-53
_TINY = 1e-150  # added to a factor's size, so that the slack covers a product of two that underflows
_MOST_WAVES = 48  # along one variable
_SHIFT = 0.25  # the least value of M, in units of Λ
_HIGHEST = 30  # V counts as at most so many times Λ, which keeps the matrix well conditioned


@dataclass(frozen=True)
class Side:
    """The range of one variable in a box, with exact ends, and the boundary condition at each."""

    start: sympy.Expr
    end: sympy.Expr
    conditions: tuple[str, str]

    def waves(self, count: int) -> tuple[Array, Array]:
        """Return whole numbers m, ascending, and s: the eigenfunctions are cos(π(m·t − s)/2) for t in [0, 1]."""
        n = np.arange(count)
        if "periodic" in self.conditions:
            return 4 * ((n + 1) // 2), n % 2
        return 2 * n + self.conditions.count("dirichlet"), np.full(
            count, int(self.conditions[0] == "dirichlet")
        )

    def cells(self, count: int) -> tuple[Array, Array]:
        """Return floats below and above each of `count` equal cells, however loosely floats hold the ends."""
        starts, ends = hull(self.start), hull(self.end)
        lows, highs = np.linspace(starts, ends, count + 1).T
        error = 32 * _UNIT * max(map(abs, starts + ends))
        return np.maximum(lows[:-1] - error, starts[0]), np.minimum(highs[1:] + error, ends[1])


def box_bounds(operator: Hamiltonian, box: Sequence[Side], cells: int, waves: int) -> list[arb]:
    """Return lower bounds for the levels on the box; none if V has no lower bound.

    There are `cells` cells along each variable, an even number, and at most `waves` standing waves.
    """
    require(2 <= len(box) <= 4 and cells > 0 == cells % 2 and waves > 0, "the grid does not fit")
    require(cells ** len(box) <= 10**7 and waves <= 10**4, "the grid is too large")
    lows = _cell_lows(operator, [side.cells(cells) for side in box])
    bottom = float(lows.min())
    energies = [
        hull(part.kinetic * (sympy.pi / (2 * (side.end - side.start))) ** 2)[0]
        * side.waves(_MOST_WAVES + 1)[0] ** 2
        for side, part in zip(box, operator.parts, strict=True)
    ]
    cutoff, numbers, kinetic = _lowest_waves(energies, waves)
    if not (np.isfinite(lows).all() and len(kinetic) and 1e-200 < cutoff < 1e200):
        return []
    with np.errstate(over="ignore"):  # energies are from here on in units of Λ
        weights = 1 / (np.minimum((lows - bottom) / cutoff, _HIGHEST) + _SHIFT)
    matrix = _projection(weights, box, numbers)
    inverse = np.linalg.inv(matrix)
    inverse = (inverse + inverse.T) / 2
    # For symmetric X and positive definite G, G⁻¹ ≥ X + X·(1 − G·X).
    error = _norm(inverse) * _distance(matrix, inverse, np.eye(len(matrix))) + 2.0**-40
    values = _eigenvalue_floors(inverse + np.diag(kinetic / cutoff))
    with Balls(20).context():
        return [
            ((arb(min(value, 1.0)) - error - _SHIFT) * cutoff + bottom).lower() for value in values.tolist()
        ]


def _lowest_waves(energies: Sequence[Array], most: int) -> tuple[float, Array, Array]:
    """Return Λ, and for each wave below it the number of its factor in each variable, and its energy."""
    numbers, sums = np.zeros((0, 1), int), np.zeros(1)
    for ladder in energies:
        table = (sums[:, None] + ladder).ravel()
        lowest = np.argsort(table, kind="stable")[: most + 1]
        numbers, sums = np.vstack([numbers[:, lowest // len(ladder)], lowest % len(ladder)]), table[lowest]
    cutoff = float(sums[(numbers == _MOST_WAVES).any(0)].min(initial=sums[-1]))
    below = sums < cutoff * (1 - 1e-9)
    return float(sums[~below][0]), numbers[:, below], sums[below]


def _cell_lows(operator: Hamiltonian, cells: Sequence[tuple[Array, Array]]) -> Array:
    """Return a lower bound of V on each cell of a grid, as one sum of products.

    A product of factors m ± r is at least Πm + Π|m| − Π(|m| + r).
    """
    ones, factor_range = np.ones(len(cells[0][0])), cache(lambda j, factor: ranges(factor, *cells[j]))
    products = [{0: ones * hull(operator.constant)[0]}]
    with np.errstate(all="ignore"):
        for j in range(len(cells)):
            products.append({j: np.minimum(factor_range(j, operator.parts[j].potential)[0], 1e200)})
        for coefficient, factors in operator.terms:
            parts, first = {j: factor_range(j, factor) for j, factor in factors}, factors[0][0]
            parts[first] = times(parts[first], tuple(np.array(hull(coefficient))[:, None]))
            middles = {j: (low + high) / 2 for j, (low, high) in parts.items()}
            sizes = {j: np.maximum(-low, high) for j, (low, high) in parts.items()}
            products += [middles, {j: abs(m) for j, m in middles.items()}, sizes | {first: -sizes[first]}]
        columns = [np.stack([product.get(j, ones) for product in products], 1) for j in range(len(cells))]
        slack = 16 * (len(products) + len(cells)) * _UNIT
        columns = [np.hstack([c, (abs(c) + _TINY) * (1 if j else -slack)]) for j, c in enumerate(columns)]
        halves = columns[: len(cells) // 2], columns[len(cells) // 2 :]
        left, right = (reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), half) for half in halves)
        return (left @ right.T).reshape([len(ones)] * len(cells))


def _projection(weights: Array, box: Sequence[Side], numbers: Array) -> Array:
    """Return a symmetric matrix above that of a step function, which is at most 4, between the waves."""
    # Each variable adds less than 32·cells·u times the largest weight to an entry's error.
    places, error = [], 4 * 32 * len(box) * len(weights) * _UNIT
    for side, own in zip(box, numbers, strict=True):
        rows, columns = np.triu_indices(own.max() + 1)
        integrals = _cell_integrals(*side.waves(own.max() + 1), rows, columns, len(weights))
        weights = np.tensordot(weights, integrals, (0, 0))
        pairs = np.zeros((own.max() + 1,) * 2, int)
        pairs[rows, columns] = pairs[columns, rows] = np.arange(len(rows))
        places.append(pairs[own[:, None], own])
    return weights[tuple(places)] + len(numbers[0]) * error * np.eye(len(numbers[0]))


def _cell_integrals(numbers: Array, phases: Array, rows: Array, columns: Array, cells: int) -> Array:
    """Return the integral over each cell of the product of two normalised waves, to within 16u."""
    sines, edges, total = _sines(cells), np.arange(cells + 1)[:, None], 0.0
    for sign in (1, -1):  # the product is half the sum of two waves cos(π(q·t − s/2))
        q, s = (numbers[rows] + sign * numbers[columns]) // 2, phases[rows] + sign * phases[columns]
        steps = np.diff(sines[(q * edges - s * cells // 2) % (2 * cells)], axis=0)
        total += np.where(q == 0, (s == 0) / cells - (s == 2) / cells, steps / (np.pi * np.where(q, q, 1)))
    halves = np.where(numbers == 0, math.sqrt(0.5), 1.0)
    return total * (halves[rows] * halves[columns])


@cache
def _sines(cells: int) -> Array:
    """Return sin(πk/cells) over one period, from balls, so that nothing rests on the platform's libm."""
    with Balls(25).context():
        return np.array([float(arb.sin_pi_fmpq(fmpq(k, cells)).mid()) for k in range(2 * cells)])


def _eigenvalue_floors(matrix: Array) -> Array:
    """Return numbers below the eigenvalues of a symmetric matrix, by the inequalities of Weyl and Ostrowski."""
    values, vectors = np.linalg.eigh(matrix)
    defect = _distance(vectors.T, vectors, np.eye(len(matrix)))
    errors = _distance(vectors * values, vectors.T, matrix) + abs(values) * defect
    return values - 2 * errors if defect < 0.5 else np.zeros(0)


def _norm(matrix: Array) -> float:
    return float(np.linalg.norm(matrix)) * SLACK


def _distance(left: Array, right: Array, target: Array) -> float:
    """Bound the 2-norm of left·right − target."""
    return _norm(left @ right - target) + 2 * len(right) * _UNIT * _norm(left) * _norm(right)
