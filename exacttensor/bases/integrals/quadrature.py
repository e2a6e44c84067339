"""One Gauss–Legendre rule with a proved error for all the integrals over a cell.

If an integrand is analytic and at most M in size on the ellipse with foci ±1 and semi-axes that add up to ρ,
the n-point rule on [−1, 1] errs by at most (64/15) · M · ρ^(2−2n) / (ρ² − 1) (Gauss quadrature is exact to
degree 2n − 1, and Chebyshev coefficients are at most 2M·ρ⁻ᵏ). M is the weight's bound from ball arithmetic
times the systems' majorants, so one error covers every pair of reference functions.

Beside a pole of the weight, single reference integrals diverge. There the balls are valid once combined into
functions that cancel the pole: those integrands are analytic, and take their maximum on the box's edge.
"""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import count as counting
from math import ceil, log2
from weakref import WeakValueDictionary

import numpy as np
import sympy
from flint import acb, arb, arb_mat, ctx, fmpq

from exacttensor.arithmetic import Array, precision
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.arithmetic.rigorous.analytic import Analytic, supremum
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.arithmetic.rigorous.functions import SWITCHES, Deflated
from exacttensor.arithmetic.rigorous.intervals import growth, hull, tail_sizes
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.exact.guard_bits import magnitude
from exacttensor.bases.integrals.breakpoints import Segment, cut_at_poles, segments
from exacttensor.bases.integrals.stretches import (
    LogarithmicStretch,
    Singular,
    Stretch,
    stretches,
    towards_infinity,
)
from exacttensor.checks import whole
from exacttensor.errors import InputError, LimitError
from exacttensor.formulas.symbols import X

MAX_NODES = 200_000
MAX_FUNCTIONS = 1024
MAX_DIGITS = 1000
_MAX_DEPTH = 160
_REACHES = np.unique(np.ceil(4 * 1.25 ** np.arange(120)))
"""The distances at which an unbounded stretch may be cut off."""
_ELLIPSES = (2, 4, 16)
_PLANNING_BITS = 96
_SPARE_BITS = 32
_FEW_TERMS = 4

Panel = tuple[fmpq, fmpq, int]
"""A centre and a half-width, as fractions of a stretch's length, and a number of nodes."""
Rule = list[tuple[arb, arb]]
"""Distances from the start of a stretch, each with its weight."""


@lru_cache(maxsize=64)
def _gauss(count: int, bits: int) -> list[tuple[arb, arb]]:
    """Return the positive nodes of the rule with an even number of them, and their weights."""
    with precision(bits):
        return [arb.legendre_p_root(count, k, weight=True) for k in range(count // 2)]


def _rung(count: float) -> int:
    """Round a number of nodes up to one of a few even values, so that rules are shared."""
    step = max(4, 1 << int(log2(max(count, 8))) - 2)
    return step * ceil(max(count, 4) / step)


class Quadrature:
    """Encloses ∫ weight · leftᵢ · rightⱼ dt over a cell, by way of the reference functions. `name` is for messages.

    A segment that reaches infinity may hold a weight that changes its formula without end.
    """

    def __init__(self, left: Cell, right: Cell, pieces: list[Segment], name: sympy.Expr) -> None:
        whole(max(left.count, right.count), "the size for a weight that is no polynomial", 1, MAX_FUNCTIONS)
        self.left, self.right, self.name = left, right, name
        self.factors = [(left.system, left.count), (right.system, right.count)]
        self.zeros = {t: k + right.vanishing_orders.get(t, 0) for t, k in left.vanishing_orders.items()}
        self.is_damped = any(left.system.envelope + right.system.envelope)
        in_reference = {X: left.origin + left.scale * X}
        self.segments = [
            Segment(*left.reference_ends(start, end), weight.xreplace(in_reference))
            for start, end, weight in pieces
        ]
        self._plans: dict[int, tuple[list[Stretch], arb]] = {}
        self._known, found = (0, np.zeros((0, 0)), 0), []
        try:
            for start, end, weight in self.segments:  # a pole that is too strong is refused at once
                if start.is_finite or end.is_finite:
                    near = (start if start.is_finite else end - 1), (end if end.is_finite else start + 1)
                    found += self._stretches(Segment(*near, weight))
        except Singular as error:
            raise self._refusal(error) from None
        self._key = left.system, right.system, *self.segments, *found

    def integrals(self) -> arb_mat:
        """Return the balls, with an error near 2^−precision times the size of the integrands."""
        rows, columns = self.left.count, self.right.count
        bits, table, cancelled = _LATEST.get(self._key, self)._known
        if bits < ctx.prec or len(table) < rows or table.shape[1] < columns:
            _, table, cancelled = self._known = ctx.prec, *self._table()
            _LATEST[self._key] = self
        with precision(ctx.prec + cancelled):
            half = _combined(self.left, table[:rows, :columns])
            return arb_mat(_combined(self.right, half.T).T.tolist())

    def _table(self) -> tuple[Array, int]:
        """Return the integrals of the scaled reference functions, and the bits that combining them cancels."""
        bits, shape, system = ctx.prec, (self.left.count, self.right.count), self.left.system
        if bits > 8 * MAX_DIGITS:  # room for guard bits, and for one doubling
            raise LimitError(f"a weight that is no polynomial is integrated to at most {MAX_DIGITS} digits")
        try:
            goal = self._size() - bits - 8
            with precision(_PLANNING_BITS):
                bounded, error = self._bounded(goal)
                plans = [list(self._panels(stretch, arb((1, goal)), bits)) for stretch in bounded]
                error += sum(bound for plan in plans for _, bound in plan)
        except Singular as fault:
            raise self._refusal(fault) from None
        cancelled = max((_cancelled_bits(stretch, bits) for stretch in bounded), default=0)
        lost = system.lost_bits(sum(shape)) + cancelled
        nodes, weights = [arb(0)], [arb(0)]
        with precision(-(-(bits + lost + _SPARE_BITS) // 64) * 64):
            for stretch, plan in zip(bounded, plans, strict=True):
                rule = _rule(stretch, [panel for panel, _ in plan])
                if isinstance(stretch, LogarithmicStretch) and stretch.root < 0:
                    rule, moved = self._gathered(stretch, rule, bits)
                    error += moved
                start = enclose(stretch.start)
                nodes += [start + stretch.direction * distance for distance, _ in rule]
                weights += [weight for _, weight in rule]
            table = system.products(
                system.moments(nodes, weights, self.right.system, shape), self.right.system, shape
            )
        with precision(bits + cancelled):
            for axis, (factor, count) in enumerate(self.factors):
                if squares := factor.squares(count):
                    table = table * np.expand_dims([arb(square).sqrt() for square in squares], 1 - axis)
            return table + arb(0, error.upper()), cancelled

    def _refusal(self, error: Singular) -> InputError:
        x = float(self.left.origin) + float(self.left.scale) * float(error.place)
        place = "at infinity" if np.isinf(x) else f"near x = {round(x, 12) + 0.0:.6g}"
        return InputError(f"the weight {self.name} {error.fault} {place}")

    def _stretches(self, segment: Segment) -> list[Stretch]:
        return _stretches(segment, tuple(self.zeros.items()))

    def _size(self) -> int:
        """Return about the binary exponent of the integrals, or 0 if that is moderate. It only sets the goal.

        Where they are small, the bulk of the integrands may lie beyond the point at which a tail was cut off.
        """
        bits, size = ctx.prec, 0
        with precision(_PLANNING_BITS):
            while True:
                bounded, tails = self._bounded(size - bits - 8)
                found = self._largest_part(bounded)
                if found is None or found >= size - bits or tails == 0:
                    break
                size = found
        # Rows differ in size, so large integrals keep an absolute goal for as long as the precision can meet it.
        return min(found or 0, 0) + max((found or 0) - 2 * _SPARE_BITS, 0)

    def _largest_part(self, bounded: list[Stretch]) -> int | None:
        """Halve the panel with the largest bound until a sample comes near that bound, however narrow the peak."""
        if not bounded:
            return None
        order, best = counting(), arb(0)
        pending: list[tuple[float, int, Stretch, Analytic, arb, arb]] = []

        def push(stretch: Stretch, weight: Analytic, centre: arb, half: arb) -> None:
            nonlocal best
            stretch = replace(stretch, power=max(stretch.power, 0))  # the functions cancel a pole
            bound = self._crude(stretch, weight, centre, half)
            sample = (
                abs(weight(acb(centre))) * centre**stretch.power * self._majorant(stretch, acb(centre)) * half
            )
            if sample.is_finite():
                best = best.max(sample.lower()).mid()
            height = magnitude(bound.upper()) if bound.is_finite() else np.inf
            heapq.heappush(pending, (-height, next(order), stretch, weight, centre, half))

        for stretch in bounded:
            low, high = enclose(stretch.low), enclose(stretch.high)
            push(stretch, stretch.function(), ((low + high) / 2).mid(), ((high - low) / 2).mid())
        for _ in range(_MAX_DEPTH):
            height, _, stretch, weight, centre, half = heapq.heappop(pending)
            if best > 0 and -height < magnitude(best) + _SPARE_BITS:
                break
            for side in (-1, 1):
                push(stretch, weight, (centre + side * half / 2).mid(), half / 2)
        return magnitude(best) if best > 0 else None

    def _bounded(self, goal: int) -> tuple[list[Stretch], arb]:
        """Return stretches of finite length, and a bound on what lies beyond them: 2^goal for each tail."""
        if goal not in self._plans:
            tolerance, found, error = arb((1, goal)), [], arb(0)
            for segment in self.segments:
                ends = [segment.start, segment.end]
                for side, direction in enumerate((-1, 1)):
                    if not ends[side].is_finite:
                        other = direction * hull(ends[1 - side])[side]
                        reach, beyond = self._tail(segment.weight, direction, max(other, 0), tolerance)
                        ends[side] = direction * reach
                        if isinstance(beyond, Stretch):
                            found.append(beyond)
                        else:
                            error += beyond
                found += self._stretches(Segment(ends[0], ends[1], segment.weight))
            for k, stretch in enumerate(found):
                if isinstance(stretch, LogarithmicStretch):
                    found[k], beyond = self._cut_off(stretch, tolerance)
                    error += beyond
            self._plans[goal] = found, error
        return self._plans[goal]

    def _tail(
        self, weight: sympy.Expr, direction: int, least: float, tolerance: arb
    ) -> tuple[sympy.Expr, arb | Stretch]:
        """Return a distance from 0 with a bound on the integral beyond; or, if it decays slowly, its stretch."""
        for reach, size, rate in _growth(weight, direction, ceil(least), self.is_damped):
            if size < np.inf and rate < np.inf:
                size, rate = arb(size) * (arb(rate) * reach).exp(), arb(rate)
                decays = {factor: factor[0].decay(factor[1], arb(reach)) for factor in set(self.factors)}
                for bound, decay in map(decays.__getitem__, self.factors):
                    size, rate = size * bound, rate - decay
                if size == 0 or (rate < 0 and size / -rate < tolerance):
                    return sympy.Integer(int(reach)), size if size == 0 else size / -rate
        if weight.has(*SWITCHES) or self.is_damped or any(count > 1 for _, count in self.factors):
            raise Singular("makes the integral diverge, or cannot be bounded,", direction * sympy.oo)
        poles = [part.end for part in cut_at_poles(Segment(-sympy.oo, sympy.oo, weight))[:-1]]
        reach = sympy.Integer(
            ceil(max([_REACHES[0] + least, *(2 * direction * float(pole) for pole in poles)]))
        )
        return reach, towards_infinity(weight, direction, reach)

    def _cut_off(self, stretch: LogarithmicStretch, tolerance: arb) -> tuple[Stretch, arb]:
        """Return a stretch up to where the rest of its integral is small, and a bound on that rest."""
        reaches = _REACHES + ceil(hull(stretch.low)[1])
        for reach, size, rate in zip(reaches, *stretch.growth(reaches), strict=True):
            if size < np.inf and rate < 0:
                rest = arb(size) * (arb(rate) * reach).exp() / -rate * self._majorant(stretch, acb(reach))
                if rest < tolerance:
                    return replace(stretch, high=sympy.Integer(int(reach))), rest
        place = stretch.start if stretch.root < 0 else stretch.direction * sympy.oo
        raise Singular("makes the integral diverge, or cannot be bounded,", place)

    def _majorant(self, stretch: Stretch, box: acb) -> arb:
        """Return a bound on the product of two reference functions, over u^zeros, for v in a box."""
        distance = stretch.distance(box)
        if isinstance(stretch, LogarithmicStretch) and stretch.root < 0:
            return self._on_disc(stretch, distance.abs_upper().max(self._radius))
        return self._on_box(enclose(stretch.start) + stretch.direction * distance)

    @property
    def _radius(self) -> arb:
        """A distance over which the reference functions change little."""
        return 1 / arb(self.left.count + self.right.count) ** 2

    def _on_disc(self, stretch: LogarithmicStretch, radius: arb) -> arb:
        """By the maximum principle, F / u^zeros is largest on the edge of the disc |u| ≤ radius."""
        side = radius * arb(0, 1)
        return self._on_box(acb(enclose(stretch.start) + side, side)) / radius**stretch.zeros

    def _on_box(self, t: acb) -> arb:
        corners = t.real.lower(), t.real.upper(), t.imag.abs_upper()
        bounds = {factor: factor[0].majorant(factor[1], *corners) for factor in set(self.factors)}
        return bounds[self.factors[0]] * bounds[self.factors[1]]

    def _gathered(self, stretch: LogarithmicStretch, rule: Rule, bits: int) -> tuple[Rule, arb]:
        """Return the rule for F itself, with the nodes nearest to the point moved to one, and the error of that.

        On half the disc, Cauchy's estimate bounds the slope of F / u^zeros.
        """
        nearest = (self._radius / arb(2) ** (bits + _SPARE_BITS // 2)).mid()
        moved, kept = sympy.sift(rule, lambda node: bool(node[0] < nearest), binary=True)
        slope = self._on_disc(stretch, self._radius) * 2 / self._radius
        error = sum((abs(weight) for _, weight in moved), arb(0)) * nearest * slope
        kept.append((nearest, sum((weight for _, weight in moved), arb(0))))
        return [(distance, weight / distance**stretch.zeros) for distance, weight in kept], error

    def _panels(self, stretch: Stretch, tolerance: arb, bits: int) -> Iterator[tuple[Panel, arb]]:
        """Halve the stretch until a rule of moderate size meets the tolerance on each part."""
        most = 32 + (bits + self.left.count + self.right.count) // 2
        pending, used = [(fmpq(1, 2), fmpq(1, 2), 0)], 0
        with precision(_PLANNING_BITS + _MAX_DEPTH):
            weight, low = stretch.function(), enclose(stretch.low)
            span = enclose(stretch.high) - low
        while pending:
            centre, half, depth = pending.pop()
            with precision(_PLANNING_BITS + depth):
                count, bound = self._nodes(stretch, weight, low + span * centre, span * half, tolerance)
                if count > most or not bound <= tolerance:
                    count, bound = 0, self._crude(stretch, weight, low + span * centre, span * half)
            if bound <= tolerance:
                used += (
                    count or 4 * most
                )  # it takes few panels to pass a region where the weight is negligible
                yield (centre, half, count), bound
            elif depth < _MAX_DEPTH:
                pending += [(centre + side * half / 2, half / 2, depth + 1) for side in (-1, 1)]
            else:
                t = enclose(stretch.start) + stretch.direction * stretch.distance(low + span * centre)
                raise Singular("is singular, not real or oscillates too fast", t)
            if used > MAX_NODES:
                raise LimitError(f"the weight {self.name} varies too fast for {MAX_NODES} quadrature nodes")

    def _crude(self, stretch: Stretch, weight: Analytic, centre: arb, half: arb) -> arb:
        """Return a bound on the integral over a panel from the integrand's size there, with no rule."""
        ball = centre + half * arb(0, 1)
        size = abs(weight(acb(ball)))
        size = size if size.is_finite() else abs(enclose(stretch.weight, {stretch.variable: ball}))
        factor = (ball.abs_upper() if stretch.power >= 0 else ball.abs_lower()) ** stretch.power
        return (size.upper() * factor * self._majorant(stretch, acb(ball)) * 2 * half).upper()

    def _nodes(
        self, stretch: Stretch, weight: Analytic, centre: arb, half: arb, tolerance: arb
    ) -> tuple[int, arb]:
        """Return the fewest nodes that any ellipse shows to be enough on a panel, and the error bound."""
        best = (1 << 62, arb.pos_inf())
        for rho in map(arb, _ELLIPSES):
            width, height = half * (rho + 1 / rho) / 2, half * (rho - 1 / rho) / 2
            # The weight is real on the axis, so the lower half of the box mirrors the upper.
            box = acb((centre - width).union(centre + width), height.union(0))
            size = supremum(weight, box)
            if size is None:
                break
            edge = abs(centre - width) if centre > width else abs(centre - width).min(height)
            size *= (edge if stretch.power < 0 else box.abs_upper()) ** stretch.power
            size *= self._majorant(stretch, box) * half * 64 / (15 * (rho * rho - 1))
            if not size.is_finite() or (excess := magnitude(size.upper() / tolerance)) > 1 << 40:
                break
            count = _rung(1 + excess / (2 * log2(float(rho))))
            if count > best[0]:
                break
            best = count, size * rho ** (2 - 2 * count)
        return best


_LATEST: WeakValueDictionary[tuple, Quadrature] = WeakValueDictionary()
"""Who last integrated each weight. Its table holds those of smaller bases, and of the functions' derivatives."""


def _combined(cell: Cell, table: Array) -> Array:
    """Return the cell's coefficients times a table of balls. Most functions are sums of very few others."""
    coefficients, places = cell.coefficients.enclosure(), cell.coefficients.support()
    if len(places) > _FEW_TERMS * cell.size:
        return from_matrix(coefficients * arb_mat(table.tolist()))
    rows: dict[int, Array] = {}
    for i, n in places:
        term = table[n] * coefficients[i, n]
        rows[i] = rows[i] + term if i in rows else term
    zeros = np.full(table.shape[1], arb(0))
    return np.array([rows.get(i, zeros) for i in range(cell.size)])


@lru_cache(maxsize=256)
def _stretches(segment: Segment, zeros: tuple[tuple[sympy.Expr, int], ...]) -> list[Stretch]:
    pieces = (piece for piece in segments(segment.weight, segment.start, segment.end) if piece.weight != 0)
    parts = (part for piece in pieces for part in cut_at_poles(piece))
    return [stretch for part in parts for stretch in stretches(part, dict(zeros))]


@lru_cache(maxsize=256)
def _growth(
    weight: sympy.Expr, direction: int, least: int, is_damped: bool
) -> list[tuple[float, float, float]]:
    """Return distances past `least`, each with the (C, β) that bound a weight from there on."""
    reaches = _REACHES + least
    sizes, rates = tail_sizes(weight, direction, reaches), np.zeros(len(reaches))
    if not (is_damped and np.isfinite(sizes).all()):  # where the functions decay, a bounded weight need not
        sizes, rates = growth(weight, direction * sympy.oo, 1, reaches)
    return list(zip(reaches, sizes, rates, strict=True))


def _cancelled_bits(stretch: Stretch, bits: int) -> int:
    """Return an estimate of the bits lost at the nodes nearest to a zero that is divided out."""
    orders = sum(node.order for node in stretch.weight.atoms(Deflated))
    if isinstance(stretch, LogarithmicStretch):
        return (orders + stretch.zeros) * (bits + _SPARE_BITS)
    return orders * _SPARE_BITS // 2


def _rule(stretch: Stretch, panels: list[Panel]) -> Rule:
    """Return the Gauss rules of the panels, with the weight function multiplied in."""
    function, low = stretch.function(), enclose(stretch.low)
    span, rule = enclose(stretch.high) - low, []
    for centre, half, count in panels:
        middle, radius = low + span * centre, span * half
        for node, weight in _gauss(count, ctx.prec):
            offset, share = radius * node, radius * weight
            for v in (middle - offset, middle + offset):
                rule.append((stretch.distance(v), share * function(acb(v)).real * v**stretch.power))
    return rule
