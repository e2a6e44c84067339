"""The power with which the states of −(p u′)′ + q u = λ w u behave at an end, from its indicial equation."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import sympy

from exacttensor.adapt.basis.potential_1d import Profile
from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.arithmetic.rigorous.expressions import sign_of
from exacttensor.arithmetic.rigorous.functions import Opaque
from exacttensor.arithmetic.rigorous.intervals import range_beside
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.bases.interval import Interval
from exacttensor.errors import UnboundedError

EXPONENT_DIGITS = 40
"""To which an irrational constant is known here. The energy errs by the square of the exponent's error."""


class EndBehaviour(NamedTuple):
    """How a basis treats an end.

    Its functions are distance^`exponent` times polynomials. If the exponent is None, they vanish near the end,
    which is infinite or an irregular singular point. `gap` is the difference of the two powers that solutions have.
    """

    exponent: sympy.Expr | None
    gap: float = 1.0


REGULAR_FREE_END = EndBehaviour(sympy.S.Zero)
"""Where solutions start with the powers 0 and 1, and a Neumann or Robin condition ties the two."""


def end_behaviour(profile: Profile, side: int) -> EndBehaviour:
    """Return the behaviour at the start (side 0) or at the end (side 1) of a profile's domain."""
    boundary = profile.boundary[side] if isinstance(profile.boundary, tuple) else profile.boundary
    kind = profile.conditions[side].kind if profile.conditions else boundary
    own = [term for term in profile.terms if term[1] not in profile.averaged]
    found = _behaviour(profile.leading, profile.weight, tuple(own), profile.domain, side, kind)
    # A coefficient that is a mean over other variables gives no one power, so the functions must just vanish.
    if found.exponent is not None and any(
        _strength(factor * profile.weight / profile.leading, profile.domain, side) != 0
        for factor in profile.averaged
    ):
        return EndBehaviour(sympy.Max(found.exponent, 1), found.gap)
    return found


@lru_cache(maxsize=1024)
def _behaviour(
    p: sympy.Expr,
    w: sympy.Expr,
    terms: tuple[tuple[Fraction, sympy.Expr], ...],
    domain: Interval,
    side: int,
    kind: str,
) -> EndBehaviour:
    """With p ~ dᵏ and q/p ~ c/d² at the distance d, a solution is about dᵅ, where α (α + k − 1) = c."""
    end = (domain.start, domain.end)[side]
    if not end.is_finite:
        return EndBehaviour(None)
    power = leading_power(_formula_at(p, domain, side), end, (-1) ** side)
    if kind == "periodic" or (power is None and kind != "friedrichs"):
        return EndBehaviour(sympy.Integer(kind == "dirichlet"))
    potential = sympy.Add(*(sympy.Rational(c.numerator, c.denominator) * factor for c, factor in terms))
    strength = _strength(potential * w / p, domain, side)
    if power is None or strength is None or _strength(w / p, domain, side) != 0:
        return EndBehaviour(None)
    middle = (1 - power[0].replace(Opaque, lambda rational: rational)) / 2
    if strength == 0 and middle > 0 and kind != "dirichlet":
        return EndBehaviour(sympy.S.Zero, float(2 * middle))
    square = middle**2 + strength
    if abs(square) < sympy.Rational(1, 10 ** (EXPONENT_DIGITS - 5)):
        return EndBehaviour(middle, 0.0)
    if square < 0:
        raise UnboundedError(
            f"the operator is unbounded below, so it has no ground state: its solutions oscillate at x = {end}"
        )
    exponent = middle + sympy.sqrt(square, evaluate=False)
    exponent = sympy.Rational(str(exponent.n(EXPONENT_DIGITS))).limit_denominator(
        10 ** (EXPONENT_DIGITS // 2 - 2)
    )
    # Polynomials supply whole powers, so the least exponent of finite energy is enough, and keeps weights mild.
    spare = max(0, min(sympy.ceiling(exponent - middle) - 1, sympy.floor(exponent)))
    return EndBehaviour(exponent - spare, float(2 * (exponent - middle)))


def _formula_at(function: sympy.Expr, domain: Interval, side: int) -> sympy.Expr:
    end = (domain.start, domain.end)[side]
    near = (domain.start, domain.end) if domain.bounded else sorted((end, end + (-1) ** side), key=float)
    return segments(function, *near)[-side].weight


@lru_cache(maxsize=1024)
def _strength(function: sympy.Expr, domain: Interval, side: int) -> sympy.Expr | None:
    """Return the limit of distance² · function at an end, or None if no finite one is found."""
    end = (domain.start, domain.end)[side]
    if function.is_polynomial():
        return sympy.S.Zero
    if found := leading_power(_formula_at(function, domain, side), end, (-1) ** side):
        return {1: sympy.S.Zero, 0: found[1], -1: None}[sign_of(found[0] + 2)]
    is_small = max(map(abs, range_beside(function, end, (-1) ** side, 1e-300, 2))) < 1e-3
    return sympy.S.Zero if is_small else None
