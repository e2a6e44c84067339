"""Finite elements of high degree in float64 for −(P v′)′ + Q v = λ W v, on cells of any ratio of lengths.

Here v = u/m, where m holds the powers of the states at the ends. Nothing here enters a matrix.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy
from flint import acb, arb
from numpy.polynomial import legendre

from exacttensor.adapt.basis.potential_1d import Profile
from exacttensor.adapt.basis.singular_ends import end_behaviour
from exacttensor.adapt.basis.survey import unresolved
from exacttensor.arithmetic import Array, precision
from exacttensor.arithmetic.rigorous.analytic import analytic
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.arithmetic.rigorous.functions import as_exponent
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.formulas.symbols import X

MODES = 48
"""The most bubbles of a cell."""

_BITS = 256  # the terms of Q cancel beside a singular end
_HIGHEST = 1e200


class Rule(NamedTuple):
    """Points t in (−1, 1) as 1 + t and 1 − t, their weights, and there two hats and the bubbles, with slopes."""

    from_start: Array
    from_end: Array
    weights: Array
    values: Array
    slopes: Array


@cache
def _rule(is_singular: bool) -> Rule:
    """Return Gauss's rule, or the tanh-sinh rule for a cell with singular coefficients at an end."""
    if is_singular:
        steps, step = np.linspace(-3.6, 3.6, 7 * MODES, retstep=True)
        angles = np.pi / 2 * np.sinh(steps)
        after, before = 2 / (1 + np.exp(-2 * angles)), 2 / (1 + np.exp(2 * angles))
        weights = step * np.pi / 2 * np.cosh(steps) * after * before
    else:
        points, weights = legendre.leggauss(MODES + 16)
        after, before = 1 + points, 1 - points
    table = legendre.legvander((after - before) / 2, MODES + 1)
    degrees, derivatives = (
        np.arange(1, MODES + 1),
        table[:, :MODES] @ legendre.legder(np.eye(MODES + 1))[:, 1:],
    )
    # The integral of Pₖ from −1 is (t² − 1) Pₖ′ / (k (k + 1)), which keeps its digits beside the ends.
    bubbles = -(after * before)[:, None] * derivatives / (degrees * (degrees + 1))
    values = np.column_stack([before / 2, after / 2, bubbles])
    return Rule(after, before, weights, values, np.column_stack([table[:, :1] * [-0.5, 0.5], table[:, 1:-1]]))


class CellQuadrature(NamedTuple):
    """A cell's quadrature `points` and `weights` in x, the coefficients there, and its shape functions."""

    points: Array
    weights: Array
    p: Array
    q: Array
    w: Array
    values: Array
    slopes: Array

    @property
    def variation(self) -> float:
        """How much log P, or four times log(W/P), changes across the cell, its outermost twentieths aside."""
        inside = abs(self.values[:, 0] - 0.5) < 0.45
        return float(max(np.ptp(np.log(self.p[inside])), 4 * np.ptp(np.log(self.w / self.p)[inside])))

    def decay(self, level: float) -> float:
        """Return Agmon's distance across the cell."""
        return float(self.weights @ np.sqrt(np.maximum(self.q - level * self.w, 0) / self.p))

    @property
    def travel_time(self) -> float:
        """The length ∫ √(W/P) dx of the cell in Liouville's variable."""
        return float(self.weights @ np.sqrt(self.w / self.p))


class WeakForm:
    """The coefficients P, Q and W of a profile, and its conditions at the ends."""

    def __init__(self, profile: Profile) -> None:
        self.profile, domain = profile, profile.domain
        self.ends = domain.start, domain.end
        self.behaviours = [end_behaviour(profile, side) for side in (0, 1)]
        self.exponents = [
            end.exponent if end.exponent not in (None, 1) else sympy.S.Zero for end in self.behaviours
        ]
        distances = X - domain.start, domain.end - X
        self.envelope = sympy.Mul(
            *(d ** as_exponent(a) for d, a in zip(distances, self.exponents, strict=True) if a)
        )
        self.potential = sympy.Add(
            *(sympy.Rational(c.numerator, c.denominator) * f for c, f in profile.terms)
        )
        self.samples = cache(self._samples)
        self._coefficients = cache(self._compiled)

    def _compiled(self, p: sympy.Expr, potential: sympy.Expr, w: sympy.Expr) -> list:
        m = self.envelope
        coefficients = p * m**2, potential * w * m**2 - m * (p * m.diff(X)).diff(X), w * m**2
        return [analytic(coefficient, X) for coefficient in coefficients]

    def _samples(self, low: sympy.Expr, high: sympy.Expr) -> CellQuadrature:
        given = self.profile.leading, self.potential, self.profile.weight
        formulas = [segments(f, low, high)[0].weight if self.profile.kinks else f for f in given]
        rule = _rule(any(end in (*self.ends, *self.profile.kinks) for end in (low, high)))
        with precision(_BITS):
            start, end = enclose(low), enclose(high)
            half = (end - start) / 2
            pairs = zip(rule.from_start.tolist(), rule.from_end.tolist(), strict=True)
            points = [acb(start + half * arb(a) if a < b else end - half * arb(b)) for a, b in pairs]
            p, q, w = (
                np.array([float(f(x).real.mid()) for x in points]) for f in self._coefficients(*formulas)
            )
        p, w = (np.clip(np.nan_to_num(values, nan=1 / _HIGHEST), 1 / _HIGHEST, _HIGHEST) for values in (p, w))
        q = np.clip(np.nan_to_num(q, nan=_HIGHEST), -_HIGHEST, _HIGHEST)
        length = float(half)
        x = float(low) + length * rule.from_start
        return CellQuadrature(x, length * rule.weights, p, q, w, rule.values, rule.slopes / length)

    def end_term(self, side: int) -> float:
        """Return the coefficient of v² at an end: that of a Robin condition, and what the powers add to it."""
        profile, m, end = self.profile, self.envelope, self.ends[side]
        robin = profile.conditions[side].coefficient if profile.conditions else 0
        if self.behaviours[side].exponent != 0 or (robin == 0 and m == 1):
            return 0.0
        term = profile.leading * m * (robin * m - (-1) ** side * m.diff(X))
        inside = end + (-1) ** side * sympy.Rational(1, 10**30)
        with precision(_BITS):
            return float(enclose(term, {X: enclose(inside)}).mid())


class Solution(NamedTuple):
    """The lowest levels on a mesh, and for each cell what the states hold there.

    `tails[k][n]` is the largest energy that a state loses if cell k keeps only n bubbles. `energies` and `masses`
    have shape (cells, states), and `densities[k]` has W v² times the weights at the cell's points.
    """

    levels: Array
    tails: list[Array]
    energies: Array
    masses: Array
    densities: list[Array]
    lean: list[float]
    """For each cell, from −1 to 1, the end at which its highest modes pile up."""


def solve(
    equation: WeakForm, nodes: Sequence[sympy.Expr], modes: Sequence[int], count: int, shift: float
) -> Solution:
    """Return the `count` lowest states, given a guess of a shift a little below the lowest level.

    The pencil is inverted about the shift, and each cell's bubbles are made orthonormal in its own energy, so
    that tiny cells, high walls and steep weights cost no accuracy.
    """
    from scipy.linalg import eigh

    cells = [equation.samples(low, high) for low, high in pairwise(nodes)]
    firsts = np.cumsum([len(nodes), *modes])
    last = 0 if equation.profile.boundary == "periodic" else len(cells)
    places = [
        np.r_[firsts[k] : firsts[k + 1], k, k + 1 if k + 1 < len(cells) else last] for k in range(len(cells))
    ]
    unit = (math.pi / min(sum(cell.travel_time for cell in cells), 1e100)) ** 2
    mass, energy, local = *np.zeros((2, firsts[-1], firsts[-1])), []
    for cell, place, n in zip(cells, places, modes, strict=True):
        excess = np.minimum(
            cell.q - shift * cell.w,
            1e30 * (unit + abs(shift)) * cell.w + 1e30 * cell.p / cell.weights.sum() ** 2,
        )
        roots = np.sqrt(cell.weights * [cell.p, abs(excess) + unit * cell.w])
        shapes = np.vstack([roots[0][:, None] * cell.slopes, roots[1][:, None] * cell.values])[:, : n + 2]
        bubbles = np.linalg.qr(shapes[:, 2:])[0]
        frame = np.hstack([bubbles, shapes[:, :2] - bubbles @ (bubbles.T @ shapes[:, :2])])
        slopes, values = np.split(frame, 2)
        values = values * (np.sqrt(cell.weights * cell.w) / roots[1])[:, None]
        np.add.at(mass, np.ix_(place, place), values.T @ values)
        np.add.at(energy, np.ix_(place, place), slopes.T @ slopes + (values.T * (excess / cell.w)) @ values)
        local.append((frame, values, np.linalg.qr(shapes)[0][:, 2:]))
    free = np.ones(len(mass), bool)
    for side, node in enumerate((0, len(cells))):
        free[node] = equation.behaviours[side].exponent not in (None, 1)
        energy[node, node] += equation.end_term(side)
    free[len(cells)] &= last != 0
    scale = 1 / np.sqrt(abs(energy.diagonal()[free]) + unit * mass.diagonal()[free])
    mass, energy = (matrix[np.ix_(free, free)] * scale * scale[:, None] for matrix in (mass, energy))
    count = min(count, len(mass))
    for lift in (0, *(unit + abs(shift) / 100) * 8.0 ** np.arange(60)):
        try:
            wanted = len(mass) - count, len(mass) - 1
            inverses, vectors = eigh(mass, energy + lift * mass, subset_by_index=wanted)
            break
        except (np.linalg.LinAlgError, ValueError):
            continue
    else:
        raise unresolved(float(nodes[len(nodes) // 2]))
    inverses = np.maximum(inverses[::-1], inverses[-1] * 1e-16)
    states = np.zeros((len(free), count))
    states[free] = scale[:, None] * vectors[:, ::-1] / np.sqrt(inverses)
    energies, masses = np.zeros((2, len(cells), count))
    found = Solution(shift - lift + 1 / inverses, [], energies, masses, [], [])
    for k, (cell, place, (frame, values, nested)) in enumerate(zip(cells, places, local, strict=True)):
        sampled = frame @ states[place]
        parts = nested.T @ sampled
        found.tails.append(np.cumsum(parts[::-1] ** 2, axis=0)[::-1].max(axis=1))
        found.densities.append((values @ states[place]) ** 2)
        found.energies[k], found.masses[k] = (sampled**2).sum(axis=0), found.densities[-1].sum(axis=0)
        highest = ((nested[: len(values), -len(parts) // 4 :] @ parts[-len(parts) // 4 :]) ** 2).sum(axis=1)
        side = np.sign(cell.values[:, 1] - cell.values[:, 0])
        found.lean.append(float(side @ highest / (highest.sum() or 1)))
    return found
