"""The piecewise polynomials of one variable, and their refinement where the last bubbles hold energy."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, cmp_to_key
from itertools import pairwise
from typing import Self, cast

import numpy as np
import sympy

from exacttensor.adapt.basis.features import features
from exacttensor.arithmetic import Array
from exacttensor.bases.arguments import degree
from exacttensor.bases.basis import Basis
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.families.piecewise import PiecewiseBasis, PiecewiseC0, PiecewiseC1
from exacttensor.bases.integrals.breakpoints import cut_at_poles, segments
from exacttensor.bases.interval import Interval, Levels
from exacttensor.errors import FormulaError, LimitError
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.ends import Ends

MAX_SIZE = 1000

_LEAST_BUBBLES = 4  # two pairs, of either parity, show a rate of decay
_FIRST_BUBBLES, _MOST_FIRST_BUBBLES = 6, 100
_SLOW = 0.1  # the ratio of the energies of two such pairs past which a cell is split
_GRADING = sympy.Rational(1, 8)
_NARROW = 16  # a feature gets cells of its own if the domain is so many times as wide
_MOST_FEATURES = 16
_SAFETY = 2


@dataclass(frozen=True)
class GradedMesh:
    """Cells between `points`, with so many `bubbles` each. Cells shrink geometrically towards `singular` points."""

    domain: Interval
    ends: Ends
    is_smooth: bool
    points: tuple[sympy.Expr, ...] = ()
    bubbles: tuple[int, ...] = ()
    singular: frozenset[sympy.Expr] = frozenset()

    @classmethod
    def first(
        cls,
        domain: Interval,
        ends: Ends,
        is_smooth: bool = True,
        functions: Collection[sympy.Expr] = (),
        sources: Collection[Cell] = (),
    ) -> Self:
        """Return a mesh for the formulas of the coefficients and the source, and for the cells of a given source.

        It is cut where they break or change fast. Its degree passes theirs, or a source could be orthogonal to it.
        """
        if isinstance(domain, Levels):
            return cls(domain, ends, is_smooth)
        kinks, flanks = {cell.ends[1] for cell in sources}, set()
        for function in {function for function in functions if not function.is_polynomial(X)}:
            with suppress(FormulaError):  # its integrals will say what is wrong
                parts = (cut_at_poles(part) for part in segments(function, domain.start, domain.end))
                kinks |= {piece.end for part in parts for piece in part}
            flanks |= set(features(function, float(domain.start), float(domain.end)))
        points = [point for point in kinks if compare(domain.start, point) < 0 < compare(domain.end, point)]
        narrow = [one for one in flanks if _NARROW * one.width < float(domain.length) and one.width > 0]
        for position, width in sorted(narrow, key=lambda one: (one.width, one.position))[:_MOST_FEATURES]:
            unit = sympy.S(2) ** math.floor(math.log2(width))
            for point in (unit * round((position + side * width) / unit) for side in (-2, 0, 2)):
                is_apart = all(
                    abs(float(point - other)) > width for other in (domain.start, domain.end, *points)
                )
                if is_apart and domain.start < point < domain.end:
                    points.append(point)
        finite = [end for end in (domain.start, domain.end) if end.is_finite]
        while (
            not domain.bounded and len(finite) + len(points) < 2
        ):  # a tail takes its scale from a bounded cell
            inner = [*points, *finite, -sympy.S.One][0]
            points.append(inner - 1 if domain.end.is_finite else inner + 2)
        points.sort(key=cmp_to_key(compare))
        degrees = [*map(degree, functions), *(cell.count for cell in sources)]
        bubbles = (max(_FIRST_BUBBLES, min(max(degrees, default=0) + 1, _MOST_FIRST_BUBBLES)),) * (
            len(points) + 1
        )
        return cls(domain, ends, is_smooth, tuple(points), bubbles, frozenset(kinks | set(finite)))

    @property
    def _edges(self) -> list[sympy.Expr]:
        return [self.domain.start, *self.points, self.domain.end]

    @cached_property
    def basis(self) -> Basis:
        """The functions that meet every boundary condition, with a continuous slope if `is_smooth`."""
        if isinstance(self.domain, Levels):
            return Indicator(len(self.domain.points), levels=self.domain.points)
        first, last = (
            str(end) if end.kind in ("dirichlet", "neumann", "robin") else None for end in self.ends
        )
        boundary = "periodic" if self.ends[0].kind == "periodic" else (first, last)
        edges = self._edges
        outer = [edges[2] - edges[1]] if not edges[0].is_finite else []
        outer += [edges[-2] - edges[-3]] if not edges[-1].is_finite else []
        scale = sympy.S(2) ** round(math.log2(max(outer) / 8)) if outer else 1
        family = PiecewiseC1 if self.is_smooth else PiecewiseC0
        return family(1, self.domain, self.points, boundary, scale, self.bubbles).with_degree(
            1 + 2 * self.is_smooth
        )

    def fitted(self, other: Basis) -> Array:
        """Return in float64 the coefficients, as columns, of a coarser basis. Its tails are only fitted."""
        if other == self.basis:
            return np.eye(other.size)
        nodes = np.polynomial.legendre.leggauss(max(self.bubbles) + 6)[0]
        cells = cast(PiecewiseBasis, self.basis).cells
        places = [nodes if cell.system.is_polynomial else 2 * len(nodes) * (1 + nodes) for cell in cells]
        points = np.concatenate(
            [float(c.origin) + float(c.scale) * t for c, t in zip(cells, places, strict=True)]
        )
        values = self.basis.evaluate(points)
        norms = np.linalg.norm(values, axis=0)
        return np.linalg.lstsq(values / norms, other.evaluate(points))[0] / norms[:, None]

    def _tails(self, energies: Array) -> list[tuple[float, float]]:
        """Return for each cell the energy that it seems to miss, and the ratio by which two bubbles lower it."""
        tails = []
        for indices in self._bubbles:
            before, last = energies[indices[-4:]].reshape(2, 2).sum(axis=1).tolist()
            ratio = min(max(last / before, 1e-6), 0.7) if before else 0.7
            tails.append((_SAFETY * last * math.sqrt(ratio) / (1 - ratio), ratio))
        return tails

    @cached_property
    def _bubbles(self) -> list[list[int]]:
        return self.basis.bubbles() if isinstance(self.basis, PiecewiseBasis) else []

    def error(self, energies: Array) -> float:
        """Return the estimated energy that the basis misses, from that which each of its functions holds."""
        return sum(error for error, _ in self._tails(energies))

    def refined(self, energies: Array, target: float) -> Self:
        """Return a mesh whose error should be `target`. Energies are relative to that of the whole solution.

        A cell gets more bubbles, up to a limit; but one at a singular point is split unless they fall fast.
        """
        if self.error(energies) <= target:
            return self
        share = target / len(self.bubbles)
        most = _LEAST_BUBBLES + math.ceil(-1.1 * math.log10(share))
        edges, bubbles = [self.domain.start], []
        for ends, count, (error, ratio) in zip(
            pairwise(self._edges), self.bubbles, self._tails(energies), strict=True
        ):
            needed = (
                count + math.ceil(2 * math.log(share / error) / math.log(ratio)) if error > share else count
            )
            # Between singular points the solution is analytic, so a high degree will do even if none has yet.
            is_regular = self.singular.isdisjoint(ends) and ends[0].is_finite and ends[1].is_finite
            if error <= share or (ratio < _SLOW and needed <= most) or (is_regular and count < most):
                cuts: Sequence[sympy.Expr] = []
                counts = [min(needed, 2 * count, max(most, count))]
            else:
                cuts = self._cuts(*ends)
                counts = [min(count, most)] * (len(cuts) + 1)
            edges += [*cuts, ends[1]]
            bubbles += counts
        if sum(bubbles) + 2 * len(bubbles) > MAX_SIZE:
            raise LimitError(f"a variable would need more than {MAX_SIZE} functions")
        return replace(self, points=tuple(edges[1:-1]), bubbles=tuple(bubbles))

    def _cuts(self, start: sympy.Expr, end: sympy.Expr) -> Sequence[sympy.Expr]:
        edges = self._edges
        if not start.is_finite:
            return [end - 2 * (edges[2] - edges[1])]
        if not end.is_finite:
            return [start + 2 * (edges[-2] - edges[-3])]
        shares = [_GRADING] * (start in self.singular) + [1 - _GRADING] * (end in self.singular)
        return [sympy.expand(start + share * (end - start)) for share in shares or [sympy.S.Half]]
