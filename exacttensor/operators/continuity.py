"""Whether a coefficient is continuous on a domain, and whether it jumps anywhere."""

from contextlib import suppress
from functools import lru_cache
from math import inf

import sympy

from exacttensor.arithmetic.rigorous.intervals import extent, range_beside
from exacttensor.arithmetic.rigorous.zeros import critical_parts, crossings, likely_zeros
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X

_JUMPS = (sympy.Piecewise, sympy.Heaviside, sympy.floor, sympy.ceiling, sympy.sign, sympy.Derivative)
_LINE = Interval.of("line")
_WINDOW = sympy.Integer(-8), sympy.Integer(8)  # in which the zeros of a periodic function are listed
_BESIDE = 2.0**-100


def is_continuous(function: sympy.Expr, domain: Interval) -> bool:
    """Return whether a function has no switch that jumps, and no pole or branch point inside the domain."""
    if function.is_polynomial(X):
        return True
    return not function.has(*_JUMPS) and not any(
        _may_vanish(part, domain) for part in critical_parts(function)
    )


def _may_vanish(function: sympy.Expr, domain: Interval) -> bool:
    """Return False if a function is proved to have no zero in the open domain."""
    with suppress(InputError, TypeError):
        points = crossings(function, sympy.S.Zero, domain.start, domain.end)
        if all(compare(point, domain.start) <= 0 or compare(point, domain.end) >= 0 for point in points):
            return False
    low, high = extent(function, domain)
    return low <= 0 <= high


@lru_cache(maxsize=4096)
def has_jumps(function: sympy.Expr) -> bool:
    """Return whether a part of a coefficient may jump on the line, as sign(x), |x|/x and atan(1/x) do.

    A pole is no jump: it may be an end of the domain, and inside it the derivative has no integral.
    """
    if not function.has(X) or is_continuous(function, _LINE):
        return False
    if isinstance(function, _JUMPS) or any(map(has_jumps, function.args)):
        return True
    for part in critical_parts(function):
        try:
            points = crossings(part, sympy.S.Zero, _LINE.start, _LINE.end)
        except (InputError, TypeError):
            # Where the poles cannot be listed, a bounded function of them is taken to jump.
            low, high = extent(function, _LINE)
            if high - low < inf and max(map(abs, extent(function.args[0], _LINE))) == inf:
                return True
            points = list(likely_zeros(part, *_WINDOW))
        for point in points:
            (a, b), (c, d) = (range_beside(function, point, side, _BESIDE) for side in (-1, 1))
            if (b < c or d < a) and max(b, d) - min(a, c) < inf:
                return True
    return False
