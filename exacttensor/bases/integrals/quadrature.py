"""One Gauss–Legendre rule with a proved error for all the integrals over a cell.

If an integrand is analytic and at most M in size on the ellipse with foci ±1 and semi-axes that add up to ρ,
the n-point rule on [−1, 1] errs by at most (64/15) · M · ρ^(2−2n) / (ρ² − 1) (Gauss quadrature is exact to
degree 2n − 1, and Chebyshev coefficients are at most 2M·ρ⁻ᵏ). M is the weight's bound from ball arithmetic
times the systems' majorants, so one error covers every pair of reference functions.

Beside a pole of the weight, single reference integrals diverge. There the balls are valid once combined into
functions that cancel the pole: those integrands are analytic, and take their maximum on the box's edge.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import ceil, log2

import numpy as np
import sympy
from flint import acb, arb, arb_mat, ctx, fmpq

from exacttensor.arithmetic.rigorous.analytic import Analytic, U, analytic, supremum
from exacttensor.arithmetic.rigorous.at_infinity import NoBound, growth
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.exact.guard_bits import magnitude
from exacttensor.bases.integrals.breakpoints import Segment, cut_at_poles
from exacttensor.bases.integrals.singular_ends import Stretch, stretches
from exacttensor.bases.integrals.singularities import split_power
from exacttensor.checks import whole
from exacttensor.errors import InputError, LimitError

MAX_NODES = 200_000
MAX_FUNCTIONS = 1024
MAX_DIGITS = 1000
_MAX_DEPTH = 160
_MAX_REACH = 1e12
_ELLIPSES = (2, 3, 5, 10, 40)
_PLANNING_BITS = 96
_ZOOMS = 30

Panel = tuple[fmpq, fmpq, int]
"""A centre and a half-width, as fractions of a stretch's length, and a number of nodes."""


@lru_cache(maxsize=64)
def _gauss(count: int, bits: int) -> list[tuple[arb, arb]]:
    """Return the positive nodes of the rule with an even number of them, and their weights."""
    with ctx.workprec(bits):
        return [arb.legendre_p_root(count, k, weight=True) for k in range(count // 2)]


def _rung(count: float) -> int:
    """Round a number of nodes up to one of a few even values, so that rules are shared."""
    step = max(4, 1 << int(log2(max(count, 8))) - 2)
    return step * ceil(max(count, 4) / step)


class Quadrature:
    """Encloses ∫ weight · f̂ᵢ · ĝⱼ dt for the reference functions of two cells."""

    def __init__(self, left: Cell, right: Cell, segments: list[Segment]) -> None:
        whole(max(left.count, right.count), "the size for a weight that is no polynomial", 1, MAX_FUNCTIONS)
        self.left, self.right = left, right
        self.factors = [(left.system, left.count), (right.system, right.count)]
        self.stretches = [
            (stretch, segment)
            for segment in segments
            for part in cut_at_poles(segment)
            for stretch in stretches(part, left, right)
        ]

    def products(self) -> arb_mat:
        """Return the balls, with an error near 2^−precision times the weight's size."""
        bits, shape, system = ctx.prec, (self.left.count, self.right.count), self.left.system
        if bits > 8 * MAX_DIGITS:  # room for guard bits, and for one doubling
            raise LimitError(f"a weight that is no polynomial is integrated to at most {MAX_DIGITS} digits")
        nodes: list[arb] = []
        weights: list[arb] = []
        work = -(-(bits + system.lost_bits(sum(shape)) + 32) // 64) * 64
        error = arb(0)
        with ctx.workprec(_PLANNING_BITS):
            tolerance = arb((1, self._size() - bits - 8))
        for stretch, segment in self.stretches:
            with ctx.workprec(_PLANNING_BITS):
                length, tail = self._reach(stretch, segment, tolerance)
                plan = list(self._panels(stretch, segment, length, tolerance, bits))
                error += tail + sum(bound for _, bound in plan)
            with ctx.workprec(work):
                _sample(stretch, enclose(length), [panel for panel, _ in plan], nodes, weights)
        with ctx.workprec(work):
            table = system.products(
                system.moments(nodes, weights, self.right.system, shape), self.right.system, shape
            )
        for axis, (factor, count) in enumerate(self.factors):
            if squares := factor.squares(count):
                table = table * np.expand_dims(np.array([arb(square).sqrt() for square in squares]), 1 - axis)
        return arb_mat((table + arb(0, error.upper())).tolist())

    def _size(self) -> int:
        """Return the binary exponent of a small weight, from samples, and 0 otherwise. It only sets the goal."""
        sizes = []
        for stretch, _ in self.stretches:
            weight, length = analytic(stretch.weight), enclose(sympy.Min(stretch.length, 4))
            centre, step = length / 2, length / 3
            for _ in range(_ZOOMS):  # towards the peak of a weight that falls by far more than any precision
                samples = ((abs(weight(acb(at))), at) for at in (centre + step * k for k in (-1, 0, 1)))
                found = [(magnitude(size), at) for size, at in samples if size.is_finite() and size > 0]
                if not found:
                    break
                size, centre = max(found, key=lambda sample: sample[0])
                sizes.append(size)
                if size - min(sample[0] for sample in found) < 8:
                    break
                step /= 3
        return min(max(sizes, default=0), 0)

    def _reach(self, stretch: Stretch, segment: Segment, tolerance: arb) -> tuple[sympy.Expr, arb]:
        """Return how far to integrate, and a bound on the integral beyond."""
        if stretch.length.is_finite:
            return stretch.length, arb(0)
        reach = 1 + max(0, ceil(float(-stretch.direction * stretch.start)))
        while reach < _MAX_REACH:
            decays = {
                factor: factor[0].decay(factor[1], stretch.direction * enclose(stretch.start) + reach)
                for factor in set(self.factors)
            }
            try:
                size, rate = growth(stretch.weight, arb(reach))
            except NoBound:
                reach *= 4
                continue
            for bound, decay in map(decays.__getitem__, self.factors):
                size, rate = size * bound, rate - decay
            if rate < 0 and size / -rate < tolerance:
                return sympy.Integer(reach), size / -rate
            reach += 1 + reach // 4
        raise InputError(
            f"the integral with weight {segment.weight} diverges at infinity, or cannot be bounded there"
        )

    def _majorant(self, stretch: Stretch, box: acb) -> arb:
        t = enclose(stretch.start) + stretch.direction * box**stretch.root
        corners = t.real.lower(), t.real.upper(), t.imag.abs_upper()
        bounds = {factor: factor[0].majorant(factor[1], *corners) for factor in set(self.factors)}
        return bounds[self.factors[0]] * bounds[self.factors[1]]

    def _panels(
        self, stretch: Stretch, segment: Segment, length: sympy.Expr, tolerance: arb, bits: int
    ) -> Iterator[tuple[Panel, arb]]:
        """Halve the stretch until a rule of moderate size meets the tolerance on each part."""
        most = 32 + (bits + self.left.count + self.right.count) // 2
        pending, used = [(fmpq(1, 2), fmpq(1, 2), 0)], 0
        logarithmic = stretch.weight.has(sympy.log(U))
        with ctx.workprec(_PLANNING_BITS + _MAX_DEPTH):
            weight, span = analytic(stretch.weight), enclose(length)
        while pending:
            centre, half, depth = pending.pop()
            with ctx.workprec(_PLANNING_BITS + depth):
                if logarithmic and centre == half:
                    count, bound = 0, self._beside_logarithm(stretch, 2 * span * half)
                else:
                    count, bound = self._rule(stretch, weight, span * centre, span * half, tolerance)
            if count <= most and bound <= tolerance:
                used += count
                yield (centre, half, count), bound
            elif depth < _MAX_DEPTH + logarithmic * bits:
                pending += [(centre + side * half / 2, half / 2, depth + 1) for side in (1, -1)]
            else:
                t = enclose(stretch.start) + stretch.direction * (span * centre) ** stretch.root
                x = round(float(enclose(self.left.origin) + enclose(self.left.scale) * t), 12) + 0.0
                raise InputError(f"the weight {segment.weight} is singular or not real near x = {x:.6g}")
            if used > MAX_NODES:
                raise LimitError(f"the weight {segment.weight} needs more than {MAX_NODES} quadrature nodes")

    def _rule(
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

    def _beside_logarithm(self, stretch: Stretch, end: arb) -> arb:
        """Bound the integral over (0, end): for u < 1, log u = θ/u with some θ in [−1, 0]."""
        theta = sympy.Symbol("theta", real=True)
        exponent, rest = split_power(stretch.weight.xreplace({sympy.log(U): theta / U}))
        power, box = int(exponent) + stretch.power, acb(end.union(0))
        size = supremum(analytic(rest, {theta: arb(-0.5, 0.5)}), box, depth=0)
        if size is None or power < 0 or not end < 1:
            return arb.pos_inf()
        return size * self._majorant(stretch, box) * end ** (power + 1)


def _sample(stretch: Stretch, length: arb, panels: list[Panel], nodes: list[arb], weights: list[arb]) -> None:
    """Append the nodes in t, and the rule's weights times the weight function."""
    function, start = analytic(stretch.weight), enclose(stretch.start)
    for centre, half, count in panels:
        middle, radius = length * centre, length * half
        for node, weight in _gauss(count, ctx.prec):
            offset, share = radius * node, radius * weight
            for u in (middle - offset, middle + offset):
                nodes.append(start + stretch.direction * u**stretch.root)
                weights.append(share * function(acb(u)).real * u**stretch.power)
