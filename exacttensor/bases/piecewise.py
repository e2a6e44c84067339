"""Piecewise polynomials on given breakpoints, with Laguerre functions on a cell that reaches infinity."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cmp_to_key
from itertools import chain, count, islice, pairwise
from typing import Any, ClassVar, Self

import sympy
from flint import fmpq

from exacttensor.bases.arguments import MAX_SIZE, boundary_name, listed, positive
from exacttensor.bases.cell_basis import CellBasis, shifted
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.system import System
from exacttensor.bases.exact.sparse import Series, accumulate
from exacttensor.bases.exact.terms import Term, to_fmpq
from exacttensor.bases.interval import Interval
from exacttensor.bases.laguerre import LAGUERRE
from exacttensor.bases.legendre import LEGENDRE
from exacttensor.checks import whole
from exacttensor.errors import InputError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.signs import compare

MAX_BREAKPOINTS = 255

Shape = list[tuple[int, sympy.Expr, Series]]
"""One function: for each cell that it lives on, (cell, constant, series)."""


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


@dataclass(frozen=True)
class PiecewiseBasis(CellBasis):
    """First the functions that belong to the nodes, then one bubble for each cell, degree by degree.

    `breakpoints` lie inside the domain. `boundary` removes or joins the functions of the two end nodes.
    An infinite cell holds polynomials times exp(−distance/(2·scale)).

    `lead` gives each cell so many bubbles, dealt out in proportion, before they go round one by one. On a cell
    whose entry is None every function vanishes.
    """

    size: int
    domain: Any = (-1, 1)
    breakpoints: Any = ()
    boundary: str | None = None
    scale: Any = 1
    lead: Any = ()

    continuity: ClassVar[int]

    def __post_init__(self) -> None:
        domain = Interval.of(self.domain)
        given = listed(self.breakpoints, "breakpoints", 0, MAX_BREAKPOINTS)
        points = sorted(set(map(exact_number, given)) - {domain.start, domain.end}, key=cmp_to_key(compare))
        if points and not compare(domain.start, points[0]) < 0 < compare(domain.end, points[-1]):
            raise InputError(f"the breakpoints {points} do not all lie in {domain}")
        if not (points or domain.start.is_finite or domain.end.is_finite):
            raise InputError("a piecewise basis on the line needs a breakpoint")
        if self.boundary is not None and boundary_name(self.boundary) and self.continuity < 0:
            raise InputError("a discontinuous basis takes no boundary condition")
        if self.boundary == "periodic" and not domain.bounded:
            raise InputError(f"a periodic basis needs a bounded interval, not {domain}")
        lead = tuple(
            None if entry is None else whole(entry, "a cell's lead", 0, MAX_SIZE)
            for entry in listed(self.lead, "lead", 0, MAX_BREAKPOINTS + 1)
        )
        if lead and (len(lead) != len(points) + 1 or set(lead) == {None}):
            raise InputError(f"lead needs an entry for each of the {len(points) + 1} cells, not all None")
        scale = positive(self.scale, "the scale of a basis")
        self._settle(domain=domain, breakpoints=tuple(points), scale=scale, lead=lead)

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
        places = []
        for start, end in pairwise([self.domain.start, *self.breakpoints, self.domain.end]):
            if start.is_finite and end.is_finite:
                places.append(Cell(LEGENDRE, (start + end) / 2, (end - start) / 2, ()))
            else:
                places.append(
                    Cell(LAGUERRE, *((start, self.scale) if start.is_finite else (end, -self.scale)), ())
                )
        return places

    def _nodal(self, places: list[Cell]) -> list[Shape]:
        """Return a function for each node and derivative. Slopes are in units of the first cell's scale."""
        nodes: list[list[tuple[int, int]]] = [[] for _ in range(len(places) + 1)]
        for position, cell in enumerate(places):
            for step, (end, side) in enumerate(zip(cell.ends, cell.sides, strict=True)):
                if end.is_finite:
                    nodes[position + step].append((position, side))
        if self.boundary == "periodic":
            nodes[0] += nodes.pop()
        removed = {"dirichlet": 0, "neumann": 1}.get(self.boundary or "")
        used = self.leads.keys()
        return [
            [
                (
                    position,
                    (places[position].scale / abs(places[0].scale)) ** order,
                    _NODAL[places[position].system, self.continuity][side][order],
                )
                for position, side in node
            ]
            for node in nodes
            for order in range(self.continuity + 1)
            if node and not (len(node) == 1 and order == removed) and all(cell in used for cell, _ in node)
        ]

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
            for position, constant, series in shape:
                rational, rest = constant.as_coeff_Mul()
                if rest not in parts[position]:
                    parts[position][rest] = self._empty()
                accumulate(parts[position][rest][i], series, to_fmpq(rational))
        return [
            Cell(cell.system, cell.origin, cell.scale, tuple(map(Term, part, part.values())))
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
