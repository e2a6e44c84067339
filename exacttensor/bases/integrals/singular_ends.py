"""Segments of a cell as stretches of integration, each analytic in its own variable up to the ends."""

from dataclasses import dataclass
from math import lcm

import sympy
from flint import acb, arb, ctx

from exacttensor.arithmetic.rigorous.analytic import U, analytic
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.integrals.breakpoints import Segment
from exacttensor.bases.integrals.singularities import split_power
from exacttensor.errors import InputError, LimitError
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X

MAX_ROOT = 64
_LOGARITHM_ROOT = 8
"""A high power of u makes the part beside a logarithmic point negligible in a few halvings."""


@dataclass(frozen=True)
class Stretch:
    """∫ w(x) F(t) dt as ∫ u^power · weight(u) · F(start + direction · u^root) du over 0 < u < length."""

    start: sympy.Expr
    direction: int
    length: sympy.Expr
    weight: sympy.Expr
    root: int = 1
    power: int = 0


def stretches(segment: Segment, left: Cell, right: Cell) -> list[Stretch]:
    """Return the stretches of one segment, in the cells' reference variable t."""
    low, high = left.reference_ends(segment.start, segment.end)

    def weight_from(start: sympy.Expr, direction: int) -> sympy.Expr:
        x = sympy.expand(left.origin + left.scale * start) + direction * left.scale * U
        # Each part must be real: sympy would turn √(−u)·√(−u³) into −u², which no other reader of it does.
        if any(part.xreplace({X: x}).has(sympy.I) for part in sympy.preorder_traversal(segment.weight)):
            raise InputError(f"the weight {segment.weight} is not real from {segment.start} to {segment.end}")
        return segment.weight.xreplace({X: x})

    def is_singular(start: sympy.Expr, direction: int) -> bool:
        with ctx.workprec(256):
            near = acb(arb(0, (1, -128)), arb(0, (1, -128)))
            return bool(start.is_finite) and not analytic(weight_from(start, direction))(near).is_finite()

    def stretch(start: sympy.Expr, direction: int, length: sympy.Expr) -> Stretch:
        weight = weight_from(start, direction)
        if not is_singular(start, direction):
            return Stretch(start, direction, length, weight)
        side = (1 - direction) // 2
        at_end = compare(start, (left.system.lower, left.system.upper)[side]) == 0
        zeros = left.vanishing_order(side) + right.vanishing_order(side) if at_end else 0
        exponent, rest = split_power(weight)
        if exponent + zeros <= -1:
            raise InputError(
                f"the weight {segment.weight} is too singular at {sympy.expand(left.origin + left.scale * start)}: "
                f"it has the factor distance^({exponent}), and the functions together vanish to order {zeros}"
            )
        root = lcm(
            exponent.q,
            *(node.exp.q for node in rest.atoms(sympy.Pow) if node.base == U and node.exp.is_Rational),
        )
        if root > MAX_ROOT:
            raise LimitError(
                f"the exponents of {segment.weight} have denominator {root}; the limit is {MAX_ROOT}"
            )
        if rest.has(sympy.log(U)):
            root *= _LOGARITHM_ROOT
        rest = root * rest.xreplace({sympy.log(U): root * sympy.log(U), U: U**root})
        return Stretch(
            start, direction, length ** sympy.Rational(1, root), rest, root, int(root * (exponent + 1) - 1)
        )

    if low.is_finite and high.is_finite:
        if not is_singular(high, -1):
            return [stretch(low, 1, high - low)]
        return [stretch(low, 1, (high - low) / 2), stretch(high, -1, (high - low) / 2)]
    if not (low.is_finite or high.is_finite):
        return [
            Stretch(sympy.S.Zero, direction, sympy.oo, weight_from(sympy.S.Zero, direction))
            for direction in (-1, 1)
        ]
    start, direction = (low, 1) if low.is_finite else (high, -1)
    beyond = start + direction if is_singular(start, direction) else start
    near = [stretch(start, direction, sympy.S.One)] if beyond != start else []
    return [*near, Stretch(beyond, direction, sympy.oo, weight_from(beyond, direction))]
