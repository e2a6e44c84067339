"""Piecewise polynomials on given breakpoints, with Laguerre functions on a cell that reaches infinity."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cmp_to_key
from itertools import chain, count, islice, pairwise
from typing import ClassVar, Self

import sympy
from flint import fmpq

from exacttensor.bases.arguments import MAX_SIZE, boundary_name, listed, positive
from exacttensor.bases.cell_basis import CellBasis, shifted
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.system import System
from exacttensor.bases.exact.sparse import Series, accumulate
from exacttensor.bases.exact.terms import MatrixTerm, to_fmpq
from exacttensor.bases.families.laguerre import LAGUERRE, half_line_cell
from exacttensor.bases.interval import Domain, Interval
from exacttensor.bases.legendre import LEGENDRE
from exacttensor.bases.parameters import (
    Exact,
    constant,
    is_infinite,
    may_precede,
    parameters_of,
    symbolic_end,
)
from exacttensor.checks import one_of, whole
from exacttensor.errors import InputError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.signs import compare
from exacttensor.formulas.text import to_text

MAX_BREAKPOINTS = 255
_REMOVED = {"dirichlet": 0, "neumann": 1}
"""The derivative whose function at an end a condition removes."""

Shape = list[tuple[int, sympy.Expr, Series]]
"""One function: for each cell that it lives on, (cell, constant, series)."""


def _robin(condition: str | None) -> sympy.Expr | None:
    """Return the c of "robin(c)", and None for another condition."""
    match = re.fullmatch(r"robin\((.*)\)", str(condition))
    return match and exact_number(match[1])


def _end_condition(value: str) -> str:
    coefficient = _robin(value)
    return one_of(value, "condition", _REMOVED) if coefficient is None else f"robin({to_text(coefficient)})"


def _series(denominator: int, *numerators: int) -> Series:
    return {n: fmpq(value, denominator) for n, value in enumerate(numerators) if value}


# By system, continuity, side and derivative: the series whose only non-zero end datum is a 1 there.
_NODAL: dict[tuple[System, int], list[list[Series]]] = {
    (LEGENDRE, 0): [[_series(2, 1, -1)], [_series(2, 1, 1)]],
    (LEGENDRE, 1): [
        [_series(10, 5, -6, 0, 1), _series(30, 5, -3, -5, 3)],
        [_series(10, 5, 6, 0, -1), _series(30, -5, -3, 5, 3)],
    ],
    (LAGUERRE, 0): [[_series(1, 1)]],
    (LAGUERRE, 1): [[_series(2, 3, -1), _series(1, 1, -1)]],
}


def _bubble(system: System, continuity: int, k: int) -> Series:
    """Return the k-th function that vanishes at the finite ends with `continuity` derivatives."""
    if system is LAGUERRE:
        stencils = [_series(1, 1), _series(1, 1, -1), _series(1, 1, -2, 1)]
    else:
        stencils = [
            _series(1, 1),
            _series(1, -1, 0, 1),
            _series(2 * k + 7, 2 * k + 7, 0, -4 * k - 10, 0, 2 * k + 3),
        ]
    return shifted(stencils[continuity + 1], k)


@dataclass(frozen=True, init=False)
class PiecewiseBasis(CellBasis):
    """First the functions that belong to the nodes, then one bubble for each cell, degree by degree.

    `breakpoints` lie inside the domain. `boundary` removes or joins the functions of the two end nodes;
    a pair states the condition at each end, with None for a free one; there "robin(c)" is ∂u/∂n + cu = 0.
    Breakpoints that hold parameters are given in ascending order.
    An infinite cell holds polynomials times exp(−distance/(2·scale)).

    `lead` gives each cell so many bubbles, dealt out in proportion, before they go round one by one. On a cell
    whose entry is None every function vanishes.
    """

    size: int
    domain: Interval
    breakpoints: tuple[sympy.Expr, ...]
    boundary: str | tuple[str | None, str | None] | None
    scale: sympy.Expr
    lead: tuple[int | None, ...]

    continuity: ClassVar[int]

    def __init__(
        self,
        size: int,
        domain: Domain = (-1, 1),
        breakpoints: Iterable[Exact] = (),
        boundary: str | tuple[str | None, str | None] | None = None,
        scale: Exact = 1,
        lead: Iterable[int | None] = (),
    ) -> None:
        domain = Interval.of(domain, symbolic_end)
        given = dict.fromkeys(map(constant, listed(breakpoints, "breakpoints", 0, MAX_BREAKPOINTS)))
        points = [point for point in given if point not in (domain.start, domain.end)]
        if not parameters_of(points):
            points.sort(key=cmp_to_key(compare))
        if not all(may_precede(*ends) for ends in pairwise([domain.start, *points, domain.end])):
            order = " in ascending order" if parameters_of(points) else ""
            raise InputError(f"the breakpoints {points} do not all lie in {domain}{order}")
        if not points and is_infinite(domain.start) and is_infinite(domain.end):
            raise InputError("a piecewise basis on the line needs a breakpoint")
        if isinstance(boundary, list | tuple):
            first, last = (one and _end_condition(one) for one in listed(boundary, "ends", 2, 2))
            boundary = first, last
        elif boundary is not None:
            boundary_name(boundary)
        if boundary is not None and self.continuity < 0:
            raise InputError("a discontinuous basis takes no boundary condition")
        if boundary == "periodic" and not domain.bounded:
            raise InputError(f"a periodic basis needs a bounded interval, not {domain}")
        lead = tuple(
            None if entry is None else whole(entry, "a cell's lead", 0, MAX_SIZE)
            for entry in listed(lead, "lead", 0, MAX_BREAKPOINTS + 1)
        )
        if lead and (len(lead) != len(points) + 1 or set(lead) == {None}):
            raise InputError(f"lead needs an entry for each of the {len(points) + 1} cells, not all None")
        scale = positive(scale, "the scale of a basis")
        self._settle(
            size=size, domain=domain, breakpoints=tuple(points), boundary=boundary, scale=scale, lead=lead
        )

    @property
    def leads(self) -> dict[int, int]:
        """The lead of each cell that is not empty, by its position."""
        entries = self.lead or (0,) * (len(self.breakpoints) + 1)
        return {position: entry for position, entry in enumerate(entries) if entry is not None}

    def with_degree(self, degree: int) -> Self:
        """Return the basis of the size at which every bounded cell has all polynomials of a degree.

        A cell's lead comes on top of that.
        """
        bubbles = (
            whole(degree, "the degree", max(2 * self.continuity + 1, 0), MAX_SIZE) - 2 * self.continuity - 1
        )
        return self.resized(len(self._nodal(self._places())) + sum(bubbles + n for n in self.leads.values()))

    def _places(self) -> list[Cell]:
        return [
            half_line_cell(start, end, self.scale)
            if is_infinite(start) or is_infinite(end)
            else Cell(LEGENDRE, (start + end) / 2, (end - start) / 2, ())
            for start, end in pairwise([self.domain.start, *self.breakpoints, self.domain.end])
        ]

    def _nodal(self, places: list[Cell]) -> list[Shape]:
        """Return a function for each node and derivative. Slopes are in units of the first cell's scale."""
        nodes: list[list[tuple[int, int]]] = [[] for _ in range(len(places) + 1)]
        for position, cell in enumerate(places):
            for step, (end, side) in enumerate(zip(cell.ends, cell.sides, strict=True)):
                if not is_infinite(end):
                    nodes[position + step].append((position, side))
        if self.boundary == "periodic":
            nodes[0] += nodes.pop()
        first, last = self.boundary if isinstance(self.boundary, tuple) else (self.boundary,) * 2
        conditions, used = {0: first, len(places): last}, self.leads.keys()

        def datum(node: list[tuple[int, int]], order: int, factor: sympy.Expr = sympy.S.One) -> Shape:
            return [
                (
                    position,
                    sympy.cancel(factor * places[position].scale / places[0].jacobian) if order else factor,
                    _NODAL[places[position].system, self.continuity][side][order],
                )
                for position, side in node
            ]

        shapes = []
        for index, node in enumerate(nodes):
            if not node or any(cell not in used for cell, _ in node):
                continue
            condition = conditions.get(index)
            if self.continuity == 1 and (robin := _robin(condition)) is not None:
                shapes.append(
                    datum(node, 0) + datum(node, 1, (-robin if index else robin) * places[0].jacobian)
                )
            else:
                orders = range(self.continuity + 1)
                shapes += [datum(node, order) for order in orders if order != _REMOVED.get(condition or "")]
        return shapes

    def bubbles(self) -> list[list[int]]:
        """Return for each cell the indices of its bubbles, by rising degree."""
        places = self._places()
        indices: list[list[int]] = [[] for _ in places]
        for i, shape in islice(enumerate(self._shapes(places)), len(self._nodal(places)), self.size):
            indices[shape[0][0]].append(i)
        return indices

    def _shapes(self, places: list[Cell]) -> Iterator[Shape]:
        yield from self._nodal(places)
        leads = self.leads.items()
        dealt = sorted((fmpq(k, lead), position, k) for position, lead in leads for k in range(lead))
        rounds = ((position, lead + k) for k in count() for position, lead in leads)
        for position, k in chain((entry[1:] for entry in dealt), rounds):
            yield [(position, sympy.S.One, _bubble(places[position].system, self.continuity, k))]

    def _cells(self) -> list[Cell]:
        places = self._places()
        parts: list[dict[sympy.Expr, list[Series]]] = [{sympy.S.One: self._empty()} for _ in places]
        for i, shape in enumerate(islice(self._shapes(places), self.size)):
            for position, factor, series in shape:
                rational, rest = factor.as_coeff_Mul()
                if rest not in parts[position]:
                    parts[position][rest] = self._empty()
                accumulate(parts[position][rest][i], series, to_fmpq(rational))
        return [
            replace(cell, parts=tuple(map(MatrixTerm, part, part.values())))
            for cell, part in zip(places, parts, strict=True)
        ]

    def _empty(self) -> list[Series]:
        return [{} for _ in range(self.size)]

    def _frame(self, count: int) -> CellBasis:
        return PiecewiseLegendre(count * len(self.cells), self.domain, self.breakpoints, scale=self.scale)


class PiecewiseLegendre(PiecewiseBasis):
    """Discontinuous: each cell's own Legendre polynomials."""

    name = "piecewise-legendre"
    continuity = -1


class PiecewiseC0(PiecewiseBasis):
    """Continuous: hats and bubbles. A Neumann condition is natural here, so it constrains nothing."""

    name = "piecewise-c0"
    continuity = 0


class PiecewiseC1(PiecewiseBasis):
    """With a continuous slope: cubic Hermite functions and bubbles."""

    name = "piecewise-c1"
    continuity = 1
