"""An adaptive quadrature rule for one variable, whose list of nodes only grows.

The domain is covered by panels with Fejér's second rule, whose nodes are nested. A panel doubles its nodes while
its Chebyshev coefficients fall geometrically, and is halved otherwise. Towards a singular or infinite end the
panels lie in the logarithm of the distance, and the last piece is extrapolated as a power law.

Use the methods inside the context of the arithmetic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, fmpq

from exacttensor.arithmetic import FLOAT64, Array, Floating, Scalar, precision
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError
from exacttensor.tensors.cross.greedy import NOISE

FIRST_ORDER = 16
MAX_NODES = 4000
MAX_BREAKPOINTS = 50
FARTHEST = 330
"""A logarithmic panel stays within 2 to the power of plus or minus this, times its scale; more at N digits."""


@lru_cache(maxsize=32)
def _fejer(order: int, arithmetic: Floating) -> tuple[Array, Array, Array]:
    """Return order + 1 Chebyshev points of [0, 1], weights that leave out both ends, and the cosine transform."""
    with precision(arithmetic.bits + 20):
        cosines = np.array([arb.cos_pi_fmpq(fmpq(k, order)) for k in range(2 * order)], dtype=object)
        sines, places, odd = np.roll(cosines, order // 2), np.arange(order + 1), np.arange(1, order, 2)
        weights = sines[places] * (sines[np.outer(places, odd) % (2 * order)] / odd.astype(object)).sum(
            axis=1
        )
        points, weights, cosines = (1 - cosines[places]) / 2, weights * 2 / order, cosines * 2 / order
        points, weights, cosines = (
            arithmetic.array([one.mid() for one in part]) for part in (points, weights, cosines)
        )
    transform = cosines[np.outer(places, places) % (2 * order)]
    transform[:, [0, -1]] = transform[:, [0, -1]] / 2
    return points, weights, transform


class LogarithmicMap(NamedTuple):
    """The map from t to x = origin + scale · 2ᵗ."""

    origin: Scalar
    scale: Scalar


class Verdict(NamedTuple):
    """A piece's weights and estimated error for given values, and the pieces that would do better, if any."""

    weights: Array
    error: float
    better: tuple["Piece", ...]


@dataclass(frozen=True, eq=False)
class Panel:
    """The values from `start` to `end` of x, or of t if there is a `side`. `outer` marks the ends of the domain."""

    start: Scalar
    end: Scalar
    side: LogarithmicMap | None = None
    outer: tuple[bool, bool] = (False, False)
    order: int = FIRST_ORDER

    def nodes(self, rule: "AdaptiveRule") -> Array:
        """Return the nodes, and at each end a point without weight, which shows a jump beyond them."""
        arithmetic, width = rule.arithmetic, self.end - self.start
        nodes = self.start + width * _fejer(self.order, arithmetic)[0]
        nodes[0], nodes[-1] = self.start, self.end
        for place, sign in ((0, 1), (-1, -1)):
            if self.outer[place]:  # the function may have no value at the very end
                nodes[place] += sign * arithmetic.scalar(
                    max(float(width) * rule.margin, 2 * rule.spacing(nodes[place]))
                )
        return (
            nodes
            if self.side is None
            else self.side.origin + self.side.scale * arithmetic.exp(nodes * rule.log2)
        )

    def judge(self, rule: "AdaptiveRule", nodes: Array, values: Array) -> Verdict:
        arithmetic, width = rule.arithmetic, self.end - self.start
        _, weights, transform = _fejer(self.order, arithmetic)
        slopes = width * (
            arithmetic.ones(len(nodes)) if self.side is None else abs(nodes - self.side.origin) * rule.log2
        )
        masses, quarter = values * slopes, self.order // 4
        sizes = np.abs(_fejer(self.order, FLOAT64)[2] @ arithmetic.to_float(masses))
        # Only these coefficients need all digits: the first few of the last quarter, and of the second.
        error, earlier = (
            np.abs(arithmetic.to_float(arithmetic.matmul(rows[:FIRST_ORDER], masses))).max()
            for rows in (transform[3 * quarter :], transform[quarter : 2 * quarter])
        )
        # Rounding a node changes the value by its slope, which the first coefficients show.
        blur = max(map(rule.spacing, nodes[[0, -1]])) / np.abs(arithmetic.to_float(slopes)).max()
        # Coefficients that level off near the precision are noise, of which the integral gets a small share.
        if earlier / 10 < error < NOISE * float(arithmetic.epsilon) * sizes.sum():
            return Verdict(weights * slopes, error / 8, ())
        if error <= 8 * blur * sizes[1:].sum():
            return Verdict(weights * slopes, error, ())
        is_geometric = error < earlier * 0.02 ** (self.order / FIRST_ORDER) and self.order < 1024
        better = (replace(self, order=2 * self.order),) if is_geometric else self._halves(rule)
        return Verdict(weights * slopes, error, better)

    def _halves(self, rule: "AdaptiveRule") -> tuple["Piece", ...]:
        middle = rule.arithmetic.settle((self.start + self.end) / 2)
        halves: list[Piece] = []
        for place, (start, end) in enumerate(((self.start, middle), (middle, self.end))):
            if self.outer[place] and not all(self.outer):  # the trouble may lie at the end of the domain
                origin = (start, end)[place]
                halves += PowerTail(
                    LogarithmicMap(origin, rule.arithmetic.settle(middle - origin)), 0, -8
                ).extended(rule)
            else:
                outer = (self.outer[0] and not place, self.outer[1] and bool(place))
                halves.append(Panel(start, end, self.side, outer))
        return tuple(halves)


@dataclass(frozen=True, eq=False)
class PowerTail:
    """All of a side from t = `start` on, in the direction of `step`, which parts its three nodes."""

    side: LogarithmicMap
    start: int
    step: int

    def nodes(self, rule: "AdaptiveRule") -> Array:
        powers = self.start + self.step * np.arange(3)
        return self.side.origin + self.side.scale * rule.arithmetic.ldexp(rule.arithmetic.ones(3), powers)

    def judge(self, rule: "AdaptiveRule", nodes: Array, values: Array) -> Verdict:
        """The first two nodes give the power, and the last two its error."""
        arithmetic, distances = rule.arithmetic, abs(nodes - self.side.origin)
        masses, weights = arithmetic.settle(values * distances), arithmetic.zeros(3)
        floats = arithmetic.to_float(masses)
        weights[0], error = distances[0], abs(floats).max() * 2.0 ** abs(self.step)
        if len(set(np.sign(floats))) == 1 and (np.diff(abs(floats)) < 0).all():
            lengths = abs(arithmetic.log(distances[1:] / distances[:-1])) / arithmetic.log(
                masses[:-1] / masses[1:]
            )
            weights[0], error = (
                distances[0] * lengths[0],
                4 * abs(float((lengths[0] - lengths[1]) * masses[0])),
            )
        return Verdict(weights, error, self.extended(rule))

    def extended(self, rule: "AdaptiveRule") -> tuple["Piece", ...]:
        """Return a panel and a tail beyond it, or nothing if the arithmetic cannot tell further nodes apart."""
        reach = max(FARTHEST, min(3 * rule.arithmetic.bits, 900))
        if self.step < 0 and (spacing := rule.spacing(self.side.origin)):
            reach = min(reach, int(math.log2(abs(float(self.side.scale)) / spacing)) + 2 * self.step - 1)
        further = min(abs(self.start) + max(abs(self.start) // 2, 2 * abs(self.step)), reach) * (
            1 if self.step > 0 else -1
        )
        if further * self.step <= self.start * self.step:
            return ()
        start, end = map(rule.arithmetic.scalar, sorted((self.start, further)))
        return Panel(start, end, self.side), replace(self, start=further)


Piece: TypeAlias = Panel | PowerTail


class AdaptiveRule:
    """`nodes` is every node that the rule has had. `margin` is the share of a panel that an end may hide.

    The domain is cut at the `breakpoints` inside it, and each is then an end on both of its sides.
    """

    def __init__(
        self, domain: Interval, breakpoints: Sequence[Any], arithmetic: Floating, margin: float
    ) -> None:
        self.arithmetic, self.margin, self.log2 = arithmetic, margin, arithmetic.log(arithmetic.scalar(2))
        self.nodes, self.weights = arithmetic.zeros(0), arithmetic.zeros(0)
        self._places: dict[Piece, Array] = {}
        self._known: dict[Any, int] = {}
        start, end = (
            arithmetic.scalar(one) if one.is_finite else float(one) for one in (domain.start, domain.end)
        )
        self.ends = [one for one in (start, end) if math.isfinite(one)]
        if self.ends and self._least_length(self.ends[0]) > (float(end - start) if domain.bounded else 1):
            raise InputError(
                f"the domain {domain} is too far from zero for {arithmetic}; shift it, or add digits"
            )
        self.cuts: list[Scalar] = []
        for point in map(arithmetic.scalar, breakpoints):
            is_apart = all(abs(float(point - other)) > self._least_length(point) for other in self.ends)
            if is_apart and float(start) < float(point) < float(end) and len(self.cuts) < MAX_BREAKPOINTS:
                self.cuts.append(point)
                self.ends.append(point)
        limits = [start, *sorted(self.cuts, key=float), end]
        self._add([piece for pair in pairwise(limits) for piece in self._first_pieces(pair)])

    def _least_length(self, x: Scalar) -> float:
        """Return the length of the shortest interval at x that holds enough numbers for a rule."""
        return self.spacing(x) * 2.0 ** min(30, self.arithmetic.bits * 3 // 5)

    def _first_pieces(self, ends: Sequence[Scalar]) -> list[Piece]:
        """Return a panel in the middle of an interval, and the pieces on both sides of it.

        Most integrands live near the origin, so an interval that reaches far past it has a panel there.
        """
        arithmetic, limits = self.arithmetic, list(map(float, ends))
        has_origin = limits[0] < -2 and limits[1] > 2 and limits[1] - limits[0] > 16
        centre = arithmetic.scalar(0) if has_origin else ends[0] if math.isfinite(limits[0]) else ends[1]
        unit = arithmetic.scalar(max(1, self._least_length(centre)))
        middle, outer, others = [], [], list[Piece]()
        for sign, limit, own in zip((-1, 1), limits, ends, strict=True):
            near = arithmetic.settle(centre + sign * unit)
            outer.append(math.isfinite(limit) and not has_origin)
            middle.append(own if outer[-1] else near)
            if not math.isfinite(limit):
                side = LogarithmicMap(centre, sign * unit)
                others += [Panel(arithmetic.scalar(0), arithmetic.scalar(3), side), PowerTail(side, 3, 1)]
            elif has_origin:
                start, end = (near, own)[::sign]
                others.append(Panel(start, end, None, (sign < 0, sign > 0)))
        return [Panel(middle[0], middle[1], None, (outer[0], outer[1])), *others]

    def spacing(self, x: Scalar) -> float:
        """Return the distance between numbers near x."""
        return float(self.arithmetic.epsilon) * abs(float(x))

    def _add(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            nodes, places = self.arithmetic.settle(piece.nodes(self)), []
            for key, node in zip(self.arithmetic.export(nodes).tolist(), nodes, strict=True):
                places.append(self._known.setdefault(key, len(self.nodes)))
                if places[-1] == len(self.nodes):
                    self.nodes = np.append(self.nodes, node)
            self._places[piece] = np.array(places)
        self.weigh(self.arithmetic.zeros(len(self.nodes)))

    def log_weights(self) -> Array:
        """Return the logarithm of each node's factor in the norm in which the integrand is interpolated.

        Its square is the node's weight times the distance from the nearest end, or from zero, so that a function
        with an integral has a norm. A node that only serves to judge a piece has that piece's least weight.
        """
        to_float = self.arithmetic.to_float
        from_ends = [np.abs(to_float(self.nodes - end)) for end in self.ends]
        distances = np.min(from_ends, axis=0) if from_ends else np.hypot(1, to_float(self.nodes))
        weights = np.zeros(len(self.nodes))
        for piece, verdict in self._verdicts.items():
            own = np.abs(to_float(verdict.weights))
            weights[self._places[piece]] = np.maximum(own, own[own > 0].min())
        with np.errstate(divide="ignore"):
            return (np.log(np.minimum(weights, distances)) + np.log(distances)) / 2

    def weigh(self, values: Array) -> float:
        """Set `weights` for an integrand with these values at the nodes, and return the estimated error."""
        self._verdicts = {
            piece: piece.judge(self, self.nodes[at], values[at]) for piece, at in self._places.items()
        }
        self.weights = self.arithmetic.zeros(len(self.nodes))
        for piece, verdict in self._verdicts.items():
            np.add.at(self.weights, self._places[piece], verdict.weights)
        return sum(verdict.error for verdict in self._verdicts.values())

    def refine(self, allowed: float) -> bool:
        """Improve the worst pieces of the last `weigh`, unless the rule is good or full. Say whether any was."""
        open_ = sorted((one for one in self._verdicts.items() if one[1].better), key=lambda one: one[1].error)
        beyond_help = sum(verdict.error for verdict in self._verdicts.values() if not verdict.better)
        totals = np.cumsum([verdict.error for _, verdict in open_])
        worst = [
            one for one, total in zip(open_, totals, strict=True) if total > max(allowed, beyond_help / 4)
        ]
        if not worst or len(self.nodes) > MAX_NODES:
            return False
        for piece, _ in worst:
            del self._places[piece]
        self._add([piece for _, verdict in worst for piece in verdict.better])
        return True

    def refine_roughly(self, values: Array) -> bool:
        """Refine towards two digits of the integral of these values' size. Say whether any piece was."""
        self.weigh(values)
        return self.refine(np.abs(self.arithmetic.to_float(self.weights * values)).sum() / 100)

    def explore(self) -> bool:
        """Double the nodes of every panel and extend the tails, to look for an integrand that seems to be zero."""
        if len(self.nodes) > MAX_NODES / 2:
            return False
        pieces, self._places = self._places, {}
        more = [
            (replace(one, order=2 * one.order),) if isinstance(one, Panel) else one.extended(self)
            for one in pieces
        ]
        self._add([piece for several in more for piece in several])
        return True

    def obstacle(self) -> str:
        """Say what limits the rule, by its worst piece."""
        worst = max(self._verdicts, key=lambda piece: self._verdicts[piece].error)
        if worst.side is not None and (isinstance(worst, PowerTail) or not self._verdicts[worst].better):
            if float(abs(self.nodes[self._places[worst][0]] - worst.side.origin)) > abs(
                float(worst.side.scale)
            ):
                return "falls off too slowly at infinity; the integral may diverge"
            return f"is too singular at {float(worst.side.origin):g}; the integral may diverge, or need more digits"
        if not self._verdicts[worst].better:
            return "needs more digits"
        return f"is not resolved by {MAX_NODES:,} nodes near {float(self.nodes[self._places[worst][1]]):.6g}"
