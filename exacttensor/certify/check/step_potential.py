"""Counting the levels of an operator in one variable, by comparison with step functions.

On each cell of a mesh, p and q − μ·w are replaced by proved lower bounds. If that form is positive on each cell
with Dirichlet ends, it has as many negative directions as a tridiagonal matrix (cyclic when periodic): the form on
the exact solutions in each cell. Its pivots are computed in balls. By the min-max principle, H has no more levels
below μ. With upper bounds in their place, and those solutions as trial functions, it has no fewer.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import Range, hull, plus, ranges, times
from exacttensor.certify.check.singular_end import end_form, tail_form
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import LevelBounds, Witness, remembered, require

_BALLS = Balls(40)
_STEEPEST = 1e30  # a decay across one cell, squared, past which a lower step loses nothing


class Steps:
    """The ranges of p, q/w and w on the cells between `nodes` and the ends of the domain."""

    def __init__(self, operator: SturmLiouville, nodes: Array) -> None:
        self.operator, domain = operator, operator.domain
        self.nodes = np.concatenate([[hull(domain.start)[0]], nodes, [hull(domain.end)[1]]])
        require(len(nodes) > 2 and (np.diff(self.nodes) > 0).all(), "the mesh does not ascend")
        self.kinetic, self.height, self.weight = (
            coefficient_ranges(function, self.nodes[:-1], self.nodes[1:])
            for function in (operator.kinetic, operator.height, operator.weight)
        )
        with _BALLS.context():
            ends = [_BALLS.scalar(end) if end.is_finite else None for end in (domain.start, domain.end)]
            places = [ends[0], *map(arb, self.nodes[1:-1].tolist()), ends[1]]
            self.lengths = [None if a is None or b is None else b - a for a, b in pairwise(places)]
        require(all(length is None or length > 0 for length in self.lengths), "a node is outside the domain")

    def at_most(self, level: float) -> int | None:
        """Return a proved upper bound on the number of levels below `level`, or None."""
        operator, kinetics, excess = self.operator, self.kinetic[0], self._excess(level)[0]
        with _BALLS.context():
            cells = list(map(_cell_form, self.lengths, kinetics.tolist(), excess.tolist()))
            free = [kind not in ("dirichlet", "infinite") for kind in operator.ends]
            for end, point, side in operator.finite_ends():
                if cells[-end] is None and operator.ends[end] in ("dirichlet", "friedrichs"):
                    form = end_form(operator, point, side, self.lengths[-end], level)
                    if form is None and min(kinetics[-end], excess[-end]) >= 0:
                        form = arb(0)  # a wall takes no energy away
                    cells[-end], free[end] = None if form is None else (form, arb(0)), False
            for end in (0, 1):
                if cells[-end] is None and operator.ends[end] == "infinite" and kinetics[-end] >= 0:
                    form = tail_form(operator, float(self.nodes[1 - 3 * end]), 2 * end - 1, level)
                    cells[-end] = None if form is None else (form, arb(0))
            return self._negative_pivots(cells, free)

    def at_least(self, level: float) -> int | None:
        """Return a proved lower bound on the number of levels below `level`, or None."""
        kinetics, excess = self.kinetic[1], self._excess(level)[1]
        with _BALLS.context():
            cells = list(map(_exact_cell_form, self.lengths, kinetics.tolist(), excess.tolist()))
            if all(cells):
                return self._negative_pivots(cells, [kind != "dirichlet" for kind in self.operator.ends])
            # The trial functions vanish on a cell that has no form.
            stops = [-1, *(n for n, cell in enumerate(cells) if cell is None), len(cells)]
            runs = [cells[first + 1 : stop] for first, stop in pairwise(stops) if stop > first + 2]
            return sum(self._negative_pivots(run, [False, False]) or 0 for run in runs)

    def _excess(self, level: float) -> Range:
        """Return the range of q − level·w."""
        with np.errstate(all="ignore"):
            return times(plus(self.height, (np.array([-level]),) * 2), self.weight)

    def _negative_pivots(self, cells: list[Any], free: list[bool]) -> int | None:
        if not all(cells):
            return None
        start, end = ((_BALLS.scalar(robin),) for robin in self.operator.operator.ends)
        diagonal = [before[0] + after[0] for before, after in pairwise([start, *cells, end])]
        couplings = [cell[1] for cell in cells]
        if "periodic" in self.operator.ends and all(free):
            pivots = _cyclic_pivots(diagonal, couplings)
        else:
            first, stop = 1 - free[0], len(cells) + free[1]
            pivots = _pivots(diagonal[first:stop], couplings[first : stop - 1])
        negative = sum(pivot < 0 for pivot in pivots)
        return negative if negative + sum(pivot > 0 for pivot in pivots) == len(pivots) else None


@dataclass(frozen=True, eq=False)
class Mesh:
    """The nodes inside the domain."""

    nodes: Array

    @remembered
    def steps(self, operator: SturmLiouville) -> Steps:
        return Steps(operator, np.asarray(self.nodes, float))

    @remembered
    def at_most(self, operator: SturmLiouville, level: float) -> int | None:
        return self.steps(operator).at_most(level)

    @remembered
    def at_least(self, operator: SturmLiouville, level: float) -> int | None:
        return self.steps(operator).at_least(level)


@dataclass(frozen=True, eq=False)
class StepPotential(Witness[SturmLiouville]):
    """If at most n levels lie below `level`, then level n is at least that."""

    mesh: Mesh
    level: float

    def levels(self, operator: SturmLiouville, count: int, balls: Balls) -> LevelBounds:
        below = self.mesh.at_most(operator, float(self.level))
        require(below is not None, "the step potential cannot be counted")
        return LevelBounds.of([*[arb.neg_inf()] * (below or 0), arb(float(self.level))], count)


def coefficient_ranges(function: sympy.Expr, starts: Array, ends: Array) -> Range:
    """Return `ranges`, at no cost for a constant."""
    if function.is_number:
        return np.full(len(starts), hull(function)[0]), np.full(len(starts), hull(function)[1])
    return ranges(function, starts, ends)


def _cell_form(length: arb | None, kinetic: float, excess: float) -> tuple[arb, arb] | None:
    """Return (a, b) such that ∫ kinetic·u′² + excess·u² over a cell is at least a(s² + t²) − 2bst.

    Here s and t are the end values, and equality holds for a solution. A tail has no length.
    """
    if length is None:
        return ((arb(kinetic) * min(excess, 1e300)).sqrt(), arb(0)) if min(kinetic, excess) >= 0 else None
    if not (0 < kinetic < inf and -inf < excess):
        return None
    if excess == 0:
        return kinetic / length, kinetic / length
    phase = (arb(abs(min(excess, 1e308))) / kinetic).sqrt() * length
    if excess > 0 and not phase * phase < _STEEPEST:
        phase = arb(_STEEPEST / 4).sqrt()
    if not (excess > 0 or phase < 3):
        return None
    odd, even = phase.sinh_cosh() if excess > 0 else phase.sin_cos()
    coupling = kinetic * phase / (length * odd)
    return coupling * even, coupling


def _exact_cell_form(length: arb | None, kinetic: float, excess: float) -> tuple[arb, arb] | None:
    """Return the form of a cell only where `_cell_form` lowers nothing."""
    is_exact = length is not None and excess < 1e300 and 2 * excess * length**2 / kinetic < _STEEPEST
    return _cell_form(length, kinetic, excess) if is_exact else None


def _pivots(diagonal: list[arb], couplings: list[arb]) -> list[arb]:
    pivots = diagonal[:1]
    for entry, coupling in zip(diagonal[1:], couplings, strict=True):
        pivots.append(entry - coupling * coupling / pivots[-1])
    return pivots


def _cyclic_pivots(diagonal: list[arb], couplings: list[arb]) -> list[arb]:
    """Eliminate the inner nodes first; the two ends are one node, which borders the tridiagonal matrix."""
    pivots = _pivots(diagonal[1:-1], couplings[1:-1])
    corner, border = diagonal[0] + diagonal[-1], -couplings[0]
    for pivot, coupling in zip(pivots[:-1], couplings[1:-1], strict=True):
        corner, border = corner - border * border / pivot, border * coupling / pivot
    border -= couplings[-1]
    return [*pivots, corner - border * border / pivots[-1]]
