"""What a formula's roots, logarithms and quotients ask of their arguments.

These are noted while the text is read, since the terms may no longer show them: √x · √x is x, but not for x < 0.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic.rigorous.functions import SWITCHES
from exacttensor.arithmetic.rigorous.intervals import Domain, covering_cells, ranges
from exacttensor.arithmetic.rigorous.zeros import is_plainly_positive
from exacttensor.errors import FormulaError
from exacttensor.formulas import sum_of_products as expansion
from exacttensor.formulas.conditions import Condition, Region
from exacttensor.formulas.values import Value


class Requirement(NamedTuple):
    """`margin(argument)` must be positive, or at least zero if that is allowed. `fault` says what it is if not."""

    margin: Callable[[sympy.Expr], sympy.Expr]
    allows_zero: bool
    fault: str


ROOT = Requirement(lambda z: z, True, "a root of a negative number (cbrt takes one)")
DIVISOR = Requirement(
    lambda z: sympy.Abs(z) if z.has(*SWITCHES) else sympy.S.One, False, "a division by zero"
)
_LOGARITHM = Requirement(lambda z: z, False, "the logarithm of a number that is not positive")
_INSIDE = Requirement(lambda z: 1 - z**2, True, "not real")
_OUTSIDE = Requirement(lambda z: z**2 - 1, True, "not real")

REQUIREMENTS = {
    "sqrt": ROOT,
    **dict.fromkeys(("log", "ln", "log2", "log10"), _LOGARITHM),
    **{f"{arc}{name}": _INSIDE for arc in ("a", "arc") for name in ("sin", "cos", "tanh")},
    **{f"{arc}{name}": _OUTSIDE for arc in ("a", "arc") for name in ("sec", "csc", "coth")},
    **dict.fromkeys(("acosh", "arccosh"), Requirement(lambda z: z - 1, True, "not real")),
    **dict.fromkeys(("asech", "arcsech"), Requirement(lambda z: z * (1 - z), True, "not real")),
}
"""By the name of a function."""


class Restriction(NamedTuple):
    """A requirement on an expression in one variable, where all the `regions` hold."""

    variable: int
    argument: sympy.Expr
    requirement: Requirement
    regions: tuple[sympy.Basic, ...]


def restrictions(
    argument: Value, requirement: Requirement, reached: Sequence[Condition]
) -> Iterator[Restriction]:
    """Yield the restriction of an argument in one variable, unless other variables decide whether it is reached."""
    if type(argument) is dict and len(used := expansion.variables(argument)) == 1:
        variable, argument = used.pop(), expansion.to_expression(argument)
    elif isinstance(argument, sympy.Expr) and not argument.is_number:
        variable = 0
    else:
        return
    regions = [one for one in reached if isinstance(one, Region) and one.variable in (variable, None)]
    if len(regions) == len(reached):
        yield Restriction(variable, argument, requirement, tuple(region.holds for region in regions))


def check(found: Mapping[Restriction, str], domains: Mapping[int, Domain]) -> None:
    """Refuse a formula that is proved to have no value on part of its domain. `found` quotes the text of each."""
    for restriction, quote in found.items():
        if restriction.variable in domains:
            place = _violation(*restriction[1:], domains[restriction.variable])
            if place is not None:
                name = f"x[{restriction.variable}]" if len(domains) > 1 else "x"
                raise FormulaError(f"{quote} is {restriction.requirement.fault} near {name} = {place:.6g}")


@lru_cache(maxsize=4096)
def _violation(
    argument: sympy.Expr, requirement: Requirement, regions: tuple[sympy.Basic, ...], domain: Domain
) -> float | None:
    margin = requirement.margin(argument)
    if is_plainly_positive(margin) or (not margin.has(*SWITCHES) and margin.is_nonnegative):
        return None
    starts, ends = (part[1:-1] for part in covering_cells(domain))  # the outermost may reach past the domain
    highs = ranges(sympy.Piecewise((margin, sympy.And(*regions)), (1, True)), starts, ends)[1]
    places = ((starts + ends) / 2)[highs < 0 if requirement.allows_zero else highs <= 0]
    return float(places[np.abs(places).argmin()]) if len(places) else None
