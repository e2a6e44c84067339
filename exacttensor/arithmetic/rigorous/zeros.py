"""The exact points at which an expression in x meets a level, or may be singular.

Every rule is an identity. sympy's general solver is not used, since it can miss solutions.
"""

from contextlib import suppress
from functools import lru_cache

import sympy

from exacttensor.arithmetic.rigorous.expressions import VARIABLE as X
from exacttensor.arithmetic.rigorous.expressions import sign_of
from exacttensor.arithmetic.rigorous.functions import TABLE
from exacttensor.errors import FormulaError, InputError, LimitError

MAX_POINTS = 2048

_INVERSES = {
    sympy.exp: sympy.log,
    sympy.log: sympy.exp,
    sympy.sinh: sympy.asinh,
    sympy.asinh: sympy.sinh,
    sympy.tanh: sympy.atanh,
    sympy.atan: sympy.tan,
}


def check_count(count: sympy.Expr | int) -> None:
    """Refuse more pieces than the limit."""
    if count > MAX_POINTS:
        raise LimitError(f"a weight may change its formula at most {MAX_POINTS} times on a cell")


def crossings(
    expression: sympy.Expr, level: sympy.Expr, start: sympy.Expr, end: sympy.Expr
) -> list[sympy.Expr]:
    """Return points among which are all those in (start, end) where an expression meets a level or has a pole."""

    def of(part: sympy.Expr, *levels: sympy.Expr) -> list[sympy.Expr]:
        return [point for value in dict.fromkeys(levels) for point in crossings(part, value, start, end)]

    if not expression.has(X) or level.is_real is False:
        return []
    if expression.is_rational_function(X):
        return [root for part in sympy.together(expression - level).as_numer_denom() for root in roots(part)]
    for additive in (True, False):
        constant, rest = expression.as_independent(X, as_Add=additive)
        if rest != expression:
            return of(rest, level - constant if additive else level / constant)
    argument, zero = expression.args[0], sympy.S.Zero
    if expression.is_Mul and level == 0:
        return [point for factor in expression.args for point in of(factor, zero)]
    if expression.is_Add and (function := _only_function(expression)) is not None:
        # A polynomial in one function, such as exp(2x) − 2 exp(x) + 1.
        polynomial = sympy.Poly(expression - level, function).all_coeffs()
        return of(function, *roots(sympy.Poly(polynomial, X).as_expr()))
    if expression.is_Pow and expression.exp.is_number:
        root = sign_of(level) and (sign_of(level) * level) ** (1 / expression.exp)
        return of(argument, zero + root, zero - root, zero)
    if expression.is_Pow and argument.is_number:
        return of(expression.exp * sympy.log(argument), sympy.log(level))
    if isinstance(expression, sympy.Abs):
        return of(argument, level, -level)
    if expression.func is sympy.cosh:
        return of(argument, sympy.acosh(level), -sympy.acosh(level))
    if expression.func in _INVERSES:
        return of(argument, _INVERSES[expression.func](level)) + of(argument, zero) * (
            expression.func is sympy.log
        )
    if expression.func in (sympy.sin, sympy.cos) and not (slope := argument.diff(X)).has(X):
        offset = argument.xreplace({X: zero})
        return [(angle - offset) / slope for angle in _angles(expression, level, start, end)]
    raise FormulaError(
        f"cannot find exactly where {expression} equals {level}; write the breakpoints as numbers"
    )


def _only_function(expression: sympy.Expr) -> sympy.Expr | None:
    """Return the function of x in which a sum is a polynomial of moderate degree, if there is one."""
    ring, polynomial = sympy.sring(expression)  # sparse, since exp(10⁹·x) counts as a power of exp(x)
    found = [pair for pair in zip(ring.symbols, polynomial.degrees(), strict=True) if pair[0].has(X)]
    return found[0][0] if len(found) == 1 and found[0][1] <= MAX_POINTS else None


def _angles(wave: sympy.Expr, level: sympy.Expr, start: sympy.Expr, end: sympy.Expr) -> list[sympy.Expr]:
    if sign_of(level**2 - 1) > 0:
        return []
    low, high = sorted(wave.args[0].xreplace({X: at}) / (2 * sympy.pi) for at in (start, end))
    check_count(2 * (high - low))
    centre = sympy.pi / 2 if wave.func is sympy.sin else 0
    turns = range(sympy.floor(low) - 1, sympy.ceiling(high) + 2)
    return [centre + sign * sympy.acos(level) + 2 * sympy.pi * turn for turn in turns for sign in (-1, 1)]


@lru_cache(maxsize=4096)
def roots(expression: sympy.Expr) -> list[sympy.Expr]:
    """Return the real roots of a polynomial, in radicals."""
    polynomial = sympy.Poly(expression, X)
    if polynomial.degree() < 1:
        return []
    if polynomial.degree() > 2 and (polynomial.domain.is_ZZ or polynomial.domain.is_QQ):
        found = polynomial.real_roots()
        if not any(root.has(sympy.CRootOf) for root in found):
            return list(found)
    else:
        found = sympy.roots(polynomial, multiple=True, cubics=False, quartics=False)
        if len(found) == polynomial.degree() and all(root.is_real is not None for root in found):
            return [root for root in found if root.is_real]
    raise FormulaError(f"cannot find the zeros of {expression} exactly; write the breakpoints as numbers")


@lru_cache(maxsize=4096)
def critical_parts(node: sympy.Basic) -> frozenset[sympy.Expr]:
    """Return the denominators, radicands and arguments of logarithms, at whose zeros all singularities lie."""
    if not node.has(X):
        return frozenset()
    row = TABLE.get(type(node).__name__)
    if row and row.definition and not row.regular:
        return critical_parts(row.definition(node.args[0]))
    is_critical = node.func is sympy.log or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0))
    own = [node.args[0]] if is_critical and node.args[0].has(X) else []
    return frozenset(own).union(*map(critical_parts, node.args))


def is_plainly_positive(node: sympy.Expr, or_zero: bool = False) -> bool:
    """Return whether an expression is built from positive rationals, even powers and exponentials, as 1 + x² is."""
    if node.is_Add:
        return all(is_plainly_positive(term, True) for term in node.args) and (
            or_zero or any(map(is_plainly_positive, node.args))
        )
    if node.is_Mul:
        return all(is_plainly_positive(factor, or_zero) for factor in node.args)
    if node.is_Pow:
        return is_plainly_positive(node.base, or_zero) or (
            or_zero and node.exp.is_Integer and node.exp.p % 2 == 0
        )
    return node.p > 0 if node.is_Rational else isinstance(node, sympy.exp | sympy.cosh)


@lru_cache(maxsize=4096)
def likely_zeros(part: sympy.Expr, start: sympy.Expr, end: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """Return points that may be zeros. Where `crossings` fails, as for x − sin x, they are guesses."""
    if is_plainly_positive(part):
        return ()
    with suppress(InputError, TypeError):
        return tuple(dict.fromkeys(crossings(part, sympy.S.Zero, start, end)))
    inner = (likely_zeros(argument, start, end) for argument in part.args if isinstance(argument, sympy.Expr))
    return tuple(dict.fromkeys([sympy.S.Zero, *(point for points in inner for point in points)]))
