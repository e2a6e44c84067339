"""The least energy in the cell at an end where p vanishes, or q or the weight is unbounded.

For any function y of the distance t from the end, and any u that vanishes near it, ∫ p·u′² + Q·u² up to ℓ is
at least y(ℓ)·u(ℓ)² if Q − y′ − y²/p ≥ 0 (Jacobi's condition; Hardy's inequality is one case). With s = tᵝ, let

    1/p ≤ t⁻ᵃ·(1/P + E·s)   and   Q = q − μ·w ≥ tᵃ⁻²·(c − D·s).

Let α = (1 − a)/2 + r be the larger exponent of Frobenius, where r² = (1 − a)²/4 + c/P. Then y = tᵃ⁻¹·(P·α − B·s)
meets the condition if B·(2r + β) − B²·s/P − E·(P·α − B·s)² ≥ D on the cell.

On an infinite tail where q/w lies below the level, y = −p·g′/g with g⁴ = p·w meets the condition if Liouville's
potential lies above the level.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import inf, isfinite, nextafter
from typing import NamedTuple

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.arithmetic.rigorous.intervals import hull, range_beside, ranges
from exacttensor.bases.interval import Interval
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.formulas.symbols import X
from exacttensor.operators.continuity import is_continuous

_BALLS = Balls(40)


class EndBounds(NamedTuple):
    """a, β, P and r², exactly; E; and the parts of D that come from q and from each unit of μ."""

    order: sympy.Expr
    step: sympy.Expr
    kinetic: sympy.Expr
    discriminant: sympy.Expr
    kinetic_slack: float
    potential_slack: float
    weight: float


def end_form(operator: SturmLiouville, point: sympy.Expr, side: int, length: arb, level: float) -> arb | None:
    """Return y(ℓ) for the level μ, or None if Jacobi's condition is not proved."""
    with _BALLS.context():
        bounds = end_bounds(operator, point, side, nextafter(float(length.upper()), inf))
        if bounds is None:
            return None
        order, step, kinetic, discriminant = map(_BALLS.scalar, bounds[:4])
        root = discriminant.sqrt()
        start = kinetic * ((1 - order) / 2 + root)
        deficit = bounds.potential_slack + arb(bounds.weight) * max(level, 0.0)
        slope = (1.5 * (deficit + bounds.kinetic_slack * start * start) / (2 * root + step)).upper()
        fall = slope * length**step
        loss = slope * fall / kinetic + bounds.kinetic_slack * (start * start).max(
            (start - fall) * (start - fall)
        )
        return length ** (order - 1) * (start - fall) if slope * (2 * root + step) - loss >= deficit else None


@lru_cache(maxsize=1024)
def end_bounds(operator: SturmLiouville, point: sympy.Expr, side: int, length: float) -> EndBounds | None:
    """Return constants that are proved for 0 < t < length, with r² ≥ 0; or None."""
    order, weight_order = (power_beside(f, point, side) for f in (operator.kinetic, operator.weight))
    largest = min(sympy.S.One, weight_order - order + 2, key=float)
    if hull(largest)[0] > 0:
        for step, kinetic, strength, inverse, rest in _candidates(
            operator, point, side, length, order, largest
        ):
            discriminant = sympy.expand((1 - order) ** 2 / 4 + strength / kinetic)
            weight = range_beside(operator.weight, point, side, length, 2 - order - step)[1]
            if hull(kinetic)[0] > 0 <= hull(discriminant)[0] and all(map(isfinite, (inverse, rest, weight))):
                return EndBounds(order, step, kinetic, discriminant, inverse, rest, weight)
    return None


@lru_cache(maxsize=1024)
def power_beside(function: sympy.Expr, point: sympy.Expr, side: int) -> sympy.Expr:
    """Return the power of t that a function seems to have beside a point. No proof rests on it."""
    leading = leading_power(function, point, side) if function.has(X) else None
    return leading[0] if leading else sympy.S.Zero


def _candidates(
    operator: SturmLiouville, point: sympy.Expr, side: int, length: float, order: sympy.Expr, step: sympy.Expr
) -> Iterator[tuple[sympy.Expr, sympy.Expr, sympy.Expr, float, float]]:
    """Yield β, P, c, E and the part of D from q: first with the infima on the cell as P and c, then the limits.

    The limits are needed where r = 0, as for −1/(4t²), which leaves no room for an infimum.
    """
    p, q, distance = operator.kinetic, operator.potential, side * (X - point)
    least = (
        range_beside(p, point, side, length, -order)[0],
        range_beside(q, point, side, length, 2 - order)[0],
    )
    if not (0 < least[0] < inf and -inf < least[1]):
        return
    yield step, sympy.Rational(least[0]), sympy.Rational(min(least[1], 1e30)), 0.0, 0.0
    kinetic = (leading_power(p, point, side) or (0, sympy.Rational(least[0])))[1]
    power, strength = leading_power(q, point, side) or (None, None)
    strength = strength if power == order - 2 else sympy.S.Zero
    for smaller in (step, step / 2, step / 16):
        inverse = range_beside(1 / p - distance**-order / kinetic, point, side, length, order - smaller)[1]
        rest = range_beside(q - strength * distance ** (order - 2), point, side, length, 2 - order - smaller)[
            0
        ]
        yield smaller, kinetic, strength, max(inverse, 0.0), max(-rest, 0.0)


def tail_form(operator: SturmLiouville, node: float, side: int, level: float) -> arb | None:
    """Return the least energy on the tail from `node` to side·∞, over u(node)²; None if it is not proved."""
    if operator.is_schrodinger:
        return None
    flux, height = liouville_potential(operator)
    tail = Interval(*(sympy.Rational(node), side * sympy.oo)[::side])
    if not (is_continuous(operator.kinetic, tail) and is_continuous(flux, tail)):
        return None
    with _BALLS.context():
        form = side * enclose(flux, {X: arb(node)})
    least = ranges(height, *np.sort([node, side * inf])[:, None])[0][0]
    return form if form.is_finite() and least >= level else None


@lru_cache(maxsize=256)
def liouville_potential(operator: SturmLiouville) -> tuple[sympy.Expr, sympy.Expr]:
    """Return −y, and (q − y′ − y²/p)/w."""
    p, w = operator.kinetic, operator.weight
    rate = sympy.factor(p.diff(X) / p + w.diff(X) / w) / 4
    gain = sympy.factor(p / w) * sympy.factor(rate.diff(X) + rate * (p.diff(X) / p - rate))
    return p * rate, operator.height + sympy.powsimp(gain)
