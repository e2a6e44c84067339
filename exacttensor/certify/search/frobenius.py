"""Trial functions with the shape of a solution at a regular singular end.

Let p ~ P·tᵃ, w ~ tᵇ and q ~ c·tᵃ⁻² at distance t. The principal solution starts as tᵅ·(1 + κ·t), and the image of a
function that starts as tᵅ alone is square integrable if 2α + 2a − b > 1. Otherwise the envelope takes κ as well,
and the basis has no slope at that end. High powers make the integrals costly, so the envelope leaves whole powers
of t to the basis, as long as each function keeps a square integrable image.
"""

import math
from dataclasses import replace
from functools import lru_cache

import sympy

from exacttensor.arithmetic.rigorous.asymptotics import leading_power
from exacttensor.arithmetic.rigorous.intervals import hull
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.end_powers import EndPowers
from exacttensor.bases.families.piecewise import PiecewiseC1
from exacttensor.certify.check.singular_end import power_beside
from exacttensor.certify.check.squared_operator import image
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.trial_functions import TrialSpace
from exacttensor.formulas.symbols import X

_ZERO = sympy.S.Zero


def frobenius_space(operator: SturmLiouville, basis: Basis) -> TrialSpace | None:
    """Return such functions, orthonormal, as many as `basis` has and on its cells; None if polynomials will do."""
    shapes = {end: _shape(operator, end, *place) for end, *place in operator.finite_ends()}
    plain = [(int(kind == "dirichlet"), False) for kind in operator.ends]
    if not (ends := {end: shape for end, shape in shapes.items() if shape not in (None, plain[end])}):
        return None
    powers = ends.get(0, (_ZERO,))[0], ends.get(1, (_ZERO,))[0]
    kept = ["dirichlet" if kind == "dirichlet" else None for kind in operator.ends]
    left, right = (("neumann" if ends[end][1] else None) if end in ends else kept[end] for end in (0, 1))
    raw = basis.raw.parent if isinstance(basis.raw, EndPowers) else basis.raw
    if isinstance(raw, PiecewiseC1):
        family = replace(raw, boundary=(left, right))
    else:
        family = PiecewiseC1(
            basis.size, operator.domain, boundary=(left, right), scale=getattr(raw, "scale", 1)
        )
    space = TrialSpace(family, powers)
    exponent = _ZERO
    for end, point, side in operator.finite_ends():
        if end in ends and ends[end][1]:
            distance = side * (X - point)
            fading = (1 - distance / operator.domain.length) ** 2 if operator.domain.bounded else 1
            exponent += _slope(operator, space, powers[end], point, side) * distance * fading
    space = replace(space, divisor=((1 - exponent) ** 2 + 1) / 2)
    return replace(space, basis=family.orthonormal_under(space.envelope(operator)[0] * operator.weight))


@lru_cache(maxsize=1024)
def _shape(
    operator: SturmLiouville, end: int, point: sympy.Expr, side: int
) -> tuple[sympy.Expr, bool] | None:
    """Return the envelope's power, and whether κ matters; None at a free end or an irregular singular point."""
    if operator.ends[end] not in ("dirichlet", "friedrichs"):
        return None
    if operator.is_schrodinger and operator.potential.is_polynomial(X):
        return sympy.S.One, False
    order, kinetic = leading_power(operator.kinetic, point, side) or (None, None)
    power, strength = leading_power(operator.potential, point, side) or (sympy.oo, _ZERO)
    if order is None or power < order - 2:
        return None
    discriminant = sympy.expand((1 - order) ** 2 / 4 + (strength / kinetic if power == order - 2 else 0))
    if hull(discriminant)[0] < 0:
        return None
    exponent = (1 - order) / 2 + sympy.sqrt(discriminant)
    spare = exponent + order - (3 + max(power_beside(operator.weight, point, side), order - 2, key=float)) / 2
    if (whole := math.ceil(hull(spare)[0]) - 1) > 0:
        return exponent - whole, False
    return exponent, hull(2 * exponent + 2 * order - power_beside(operator.weight, point, side))[0] <= 1


def _slope(
    operator: SturmLiouville, space: TrialSpace, exponent: sympy.Expr, point: sympy.Expr, side: int
) -> sympy.Expr:
    """Return κ, which cancels the leading term of the envelope's own image."""
    order, kinetic = leading_power(operator.kinetic, point, side)  # type: ignore[misc]
    own = image(operator.operator, space.envelope(operator)[1]).get(0, _ZERO)
    power, size = leading_power(own, point, side) or (None, _ZERO)
    return size / (kinetic * (order + 2 * exponent)) if power == order - 1 else _ZERO
