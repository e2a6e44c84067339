"""Neumann bracketing: cutting the domain along the faces of a box only widens the form domain.

So level n of H is at least the lesser of level n on the box, with free ends at the cuts, and the infimum of V
outside it. That infimum comes from interval arithmetic on cells that reach to infinity. Expanded, a potential such
as (y − x²)² is ∞ − ∞ on far cells. So each cell gets the best bound of several expressions: the formula as it was
typed, its expansion, and what is left when the witness's pieces are taken away.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from itertools import product
from math import inf
from typing import TypeAlias

import numpy as np
import sympy
from flint import arb
from sympy.simplify.fu import TR10

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import Range, hull, plus, power, ranges, times
from exacttensor.certify.check.box import Side, box_bounds
from exacttensor.certify.check.hamiltonian import Hamiltonian, expression_of
from exacttensor.certify.check.pieces import Piece
from exacttensor.certify.check.splitting import remainder, separable_part
from exacttensor.certify.check.witness import LevelBounds, Witness, remembered, require
from exacttensor.errors import InputError
from exacttensor.formulas import values
from exacttensor.formulas.reader import Formula, coordinates
from exacttensor.formulas.symbols import X, variable
from exacttensor.operators.parameters import read_constants
from exacttensor.operators.problem.problem import Problem, Term

Cuts: TypeAlias = tuple[tuple[float | None, float | None], ...]
"""Where each variable is cut below and above; None where the box reaches the end of the domain."""

_LEVELS = 9  # of halving; each side of the box, and each part beyond it, has 2⁹ smallest cells
_FIRST_CELLS, _MOST_CELLS = 1500, 40_000


@dataclass(frozen=True, eq=False)
class Grid:
    """The number of cells along each variable of a box, and of standing waves."""

    cells: int
    waves: int

    @remembered
    def bounds(self, operator: Hamiltonian, cuts: Cuts) -> list[arb]:
        return box_bounds(operator, sides(operator, cuts), self.cells, self.waves)


@dataclass(frozen=True, eq=False)
class Outside:
    """Pieces that leave a separable potential, if there are such; and the values that `least_outside` aims at."""

    pieces: tuple[Piece, ...] | None
    low: float
    high: float

    @remembered
    def least(self, operator: Hamiltonian, cuts: Cuts) -> tuple[float, Array]:
        box = [(hull(side.start)[0], hull(side.end)[1]) for side in sides(operator, cuts)]  # cuts are floats
        return Potential(operator, self.pieces).least_outside(box, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Box(Witness[Hamiltonian]):
    """A box, with the means to bound H on it and V outside it."""

    cuts: Cuts
    grid: Grid
    outside: Outside

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        outside = arb(self.outside.least(operator, self.cuts)[0])
        return LevelBounds.of((min(level, outside) for level in self.grid.bounds(operator, self.cuts)), count)


@dataclass(frozen=True, eq=False)
class Shifted(Witness[Hamiltonian]):
    """A witness for the same operator with its origin at `offsets`, where expanded powers do not cancel."""

    offsets: tuple[float, ...]
    witness: Witness[Hamiltonian]

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        return self.witness.levels(shifted(operator, self.offsets), count, balls)


@lru_cache(maxsize=4)
def shifted(operator: Hamiltonian, offsets: tuple[float, ...]) -> Hamiltonian:
    """Return the operator in the variables x − offsets."""
    require(operator.is_schrodinger and operator.is_diagonal, "the kinetic energy is not diagonal")
    require(len(offsets) == len(operator) and np.isfinite(offsets).all(), "the offsets do not fit")
    steps = list(map(sympy.Rational, offsets))
    moved = Potential(operator).expression.xreplace(
        {variable(j): variable(j) + s for j, s in enumerate(steps)}
    )
    return Hamiltonian.of(operator.with_potential(moved, steps))


def sides(operator: Hamiltonian, cuts: Cuts) -> list[Side]:
    """Return the box, having checked that it is bounded and lies in the domain."""
    require(operator.is_schrodinger and operator.is_diagonal, "the kinetic energy is not diagonal")
    box = []
    for part, pair in zip(operator.parts, cuts, strict=True):
        low, high = (None if cut is None else float(cut) for cut in pair)
        places = [
            hull(part.domain.start)[1],
            *(cut for cut in (low, high) if cut is not None),
            hull(part.domain.end)[0],
        ]
        require(
            len(places) == 2 or ("periodic" not in part.ends and (np.diff(places) > 0).all()),
            "a cut is outside",
        )
        start, first = (part.domain.start, part.ends[0]) if low is None else (sympy.Rational(low), "neumann")
        end, last = (part.domain.end, part.ends[1]) if high is None else (sympy.Rational(high), "neumann")
        require("infinite" not in (first, last), "the box is not bounded")
        box.append(Side(start, end, (first, last)))
    return box


class Potential:
    """The potential of an operator in a few variables, as an `expression` in `symbols`, and others below it."""

    def __init__(self, operator: Hamiltonian, pieces: tuple[Piece, ...] | None = None) -> None:
        self.operator, self.symbols = operator, [variable(j) for j in range(len(operator))]
        expanded = expression_of(operator.all_terms)
        self.expression, self.minorants = _as_typed(operator.origin, expanded), [expanded]
        if pieces is not None:
            below = separable_part(remainder(operator, pieces))
            kinetics = ([part.kinetic for part in each.parts] for each in (operator, below))
            require(next(kinetics) == next(kinetics), "a piece takes kinetic energy")
            parts = (Term(1, ((j, part.potential),)) for j, part in enumerate(below.parts))
            self.minorants.append(below.constant + expression_of(parts))

    def least_outside(
        self, box: Sequence[tuple[float, float]], low: float, high: float
    ) -> tuple[float, Array]:
        """Return a lower bound of V outside the box, and a point there at which V is below `low`, if one is met.

        Cells are halved until the bound is near `high`, or near the least value.
        """
        nodes = [
            _nodes(*side, hull(part.domain.start)[0], hull(part.domain.end)[1])
            for side, part in zip(box, self.operator.parts, strict=True)
        ]
        size, part, halves = len(nodes), 2**_LEVELS, np.array(list(product((0, 1), repeat=len(nodes))))
        corners = part * np.array([c for c in product(range(3), repeat=size) if c != (1,) * size])
        step, floor, well = part, inf, np.zeros(0)
        while True:
            ends = [(n[c], n[c + step]) for n, c in zip(nodes, corners.T, strict=True)]
            corners = corners[np.all([start < end for start, end in ends], axis=0)]
            if not len(corners):
                return floor, well
            if step < 2 or len(corners) * len(halves) > _FIRST_CELLS or step < part / 16:
                lows, highs = self._range(self.expression, nodes, corners, step)
                if highs.min() < min(low, high):
                    well = np.array(
                        [n[c + step // 2] for n, c in zip(nodes, corners[highs.argmin()], strict=True)]
                    )
                high = min(high, float(highs.min()))
                goal = high - abs(high - float(low)) / 4
                for minorant in self.minorants:
                    if minorant != self.expression and (short := lows < goal).any():
                        lows[short] = np.maximum(
                            lows[short], self._range(minorant, nodes, corners[short], step)[0]
                        )
                short = lows < goal
                if step < 2 or not 0 < short.sum() * len(halves) <= _MOST_CELLS:
                    return min(floor, lows.min()), well
                floor, corners = lows[~short].min(initial=floor), corners[short]
            step //= 2
            corners = (corners[:, None] + step * halves).reshape(-1, size)

    def _range(self, expression: sympy.Expr, nodes: Sequence[Array], corners: Array, step: int) -> Range:
        distinct = [np.unique(column, return_inverse=True) for column in corners.T]

        @cache
        def of(part: sympy.Expr) -> Range:
            if len(part.free_symbols) <= 1:
                j = self.symbols.index(min(part.free_symbols, default=self.symbols[0]))
                firsts, places = distinct[j]
                low, high = ranges(
                    part.xreplace({self.symbols[j]: X}), nodes[j][firsts], nodes[j][firsts + step]
                )
                return low[places], high[places]
            if part.is_Add:
                groups = defaultdict(list)  # a sum in one variable is best bounded as a whole
                for term in part.args:
                    groups[frozenset(term.free_symbols) if len(term.free_symbols) < 2 else term].append(term)
                return reduce(plus, (of(sympy.Add(*group)) for group in groups.values()))
            if part.is_Mul:
                return reduce(times, map(of, part.args))
            if part.is_Pow and part.exp.is_Integer:
                return power(of(part.base), int(part.exp))
            return np.full(len(corners), -inf), np.full(len(corners), inf)

        with np.errstate(all="ignore"):
            return of(expression)


def _nodes(start: float, end: float, least: float, most: float) -> Array:
    """Return even nodes across the box, and on each side as many that run ever faster to the domain's end."""
    shares = np.arange(1, 2**_LEVELS) / 2**_LEVELS
    reach = np.append((end - start) / 2 * np.expm1(np.minimum(shares / (1 - shares), 60)), inf)
    nodes = [start - reach[::-1], np.linspace(start, end, 2**_LEVELS + 1), end + reach]
    return np.clip(np.maximum.accumulate(np.concatenate(nodes)), least, most)


def _as_typed(problem: Problem | None, expanded: sympy.Expr) -> sympy.Expr:
    """Return the potential with its brackets kept, if that is seen to equal the expansion; or else that."""
    if problem is None:
        return expanded
    symbols = [variable(j) for j in range(problem.dimension)]
    formula, names = (
        Formula(problem.potential),
        read_constants(problem.to_record()["constants"], len(symbols)),
    )
    for name, value in formula.variables(len(symbols), names).items():
        names[name] = (
            tuple(symbols) if type(value) is tuple else symbols[coordinates(len(symbols)).index(value)]
        )
    try:
        typed = values.to_sympy(formula.evaluate(names))
    except InputError:
        return expanded
    typed = sympy.expand_power_exp(TR10(typed))  # TR10 applies the addition theorems of sin and cos
    return typed if sympy.expand(typed - TR10(expanded)) == 0 else expanded
