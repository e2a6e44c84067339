"""The functions that a formula may call, applied to sympy expressions with their results checked."""

from collections.abc import Callable
from functools import lru_cache
from math import log

import sympy

from exacttensor.arithmetic import precision
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.arithmetic.rigorous.functions import as_exponent
from exacttensor.arithmetic.rigorous.interval_arithmetic import polynomial_form
from exacttensor.arithmetic.rigorous.zeros import is_plainly_positive
from exacttensor.errors import FormulaError, LimitError, NonFiniteError
from exacttensor.formulas.extremes import Max, Min
from exacttensor.formulas.limits import MAX_COMPOSITION, MAX_DIGITS, MAX_ROOT_DIGITS
from exacttensor.formulas.rationals import too_many_digits
from exacttensor.formulas.signs import check_signs, compare
from exacttensor.formulas.sum_of_products import check_exponent

_TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc")
_CIRCULAR_AND_HYPERBOLIC = [
    f"{prefix}{name}{suffix}" for name in _TRIGONOMETRIC for prefix in ("", "a") for suffix in ("", "h")
]
_OTHERS = ["exp", "log", "sqrt", "cbrt", "Abs", "sign", "floor", "ceiling", "Heaviside", "erf"]

FUNCTIONS: dict[str, Callable[..., sympy.Expr]] = {
    **{name: getattr(sympy, name) for name in (*_CIRCULAR_AND_HYPERBOLIC, *_OTHERS, "erfc", "factorial")},
    **{f"arc{name[1:]}": getattr(sympy, name) for name in _CIRCULAR_AND_HYPERBOLIC if name[0] == "a"},
    "abs": sympy.Abs,
    **dict.fromkeys(("min", "Min"), Min),
    **dict.fromkeys(("max", "Max"), Max),
    "ln": sympy.log,
    "log2": lambda value: sympy.log(value, 2),
    "log10": lambda value: sympy.log(value, 10),
    "ceil": sympy.ceiling,
}
_ARGUMENTS = {sympy.log: (1, 2), sympy.Heaviside: (1, 2), Min: (2, 100), Max: (2, 100)}
_OF_RECIPROCAL = {
    FUNCTIONS[f"a{name}{suffix}"]: FUNCTIONS[f"a{other}{suffix}"]
    for name, other in (("cot", "tan"), ("sec", "cos"), ("csc", "sin"))
    for suffix in ("", "h")
}
"""acot(x) is atan(1/x), and so on. Ball arithmetic knows only the second kind."""
_LARGEST_LOGARITHM = MAX_DIGITS * log(10)
_LARGEST_ARGUMENT = {
    **dict.fromkeys((sympy.exp, sympy.sinh, sympy.cosh, sympy.sech, sympy.csch), _LARGEST_LOGARITHM),
    sympy.factorial: MAX_DIGITS // 4,
}


@lru_cache(maxsize=4096)
def call(function: Callable[..., sympy.Expr], *arguments: sympy.Expr) -> sympy.Expr:
    """Return the value of one of `FUNCTIONS`."""
    least, most = _ARGUMENTS.get(function, (1, 1))
    if not least <= len(arguments) <= most:
        expected = "one argument" if most == 1 else f"{least} to {most} arguments"
        raise FormulaError(f"the function takes {expected}, not {len(arguments)}")
    first = arguments[0]
    _check_composition(*arguments)
    if function is sympy.sqrt:
        return power(first, sympy.S.Half)
    if function is sympy.cbrt:  # the real root, which sympy's is not
        sign = sympy.S.One if not first.is_number and first.is_nonnegative else call(sympy.sign, first)
        return sign * power(first if sign == 1 else call(sympy.Abs, first), sympy.Rational(1, 3))
    if function is sympy.log and 0 in arguments:
        raise NonFiniteError("the value is not finite")
    if function in _OF_RECIPROCAL and first != 0:
        return call(_OF_RECIPROCAL[function], 1 / first)
    if function is sympy.factorial and not first.is_Integer:
        raise FormulaError("factorial takes a whole number")
    if function in _LARGEST_ARGUMENT and first.is_number and abs(first) > _LARGEST_ARGUMENT[function]:
        raise too_many_digits()
    if function in (sympy.floor, sympy.ceiling) and first.is_number and not first.is_Rational:
        return _floor(first) if function is sympy.floor else -_floor(-first)
    if function in (Min, Max) and all(argument.is_number for argument in arguments):
        return function(*arguments)
    if function in (sympy.Abs, sympy.sign, sympy.Heaviside) and first.is_number:
        sign = compare(first, sympy.S.Zero)
        return sign * first if function is sympy.Abs else function(sign, *arguments[1:])
    check_signs(*arguments)
    return _real(function(*arguments))


def _check_composition(*arguments: sympy.Expr) -> None:
    if max(map(_composition, arguments)) >= MAX_COMPOSITION:
        raise LimitError(f"functions and roots nest at most {MAX_COMPOSITION} deep")


@lru_cache(maxsize=4096)
def _composition(node: sympy.Basic) -> int:
    """Return how deep functions and powers that are not whole stand inside one another."""
    counts = isinstance(node, sympy.Function) or (isinstance(node, sympy.Pow) and not node.exp.is_Integer)
    return max(map(_composition, node.args), default=0) + counts


def _floor(number: sympy.Expr) -> sympy.Expr:
    """Return the proved floor of a constant. Sympy's own takes a number very near an integer for it."""
    with precision(8 * MAX_ROOT_DIGITS):
        ball = enclose(number)
        if abs(ball) > 10**MAX_ROOT_DIGITS:
            raise LimitError(f"a number to be rounded has at most {MAX_ROOT_DIGITS} digits")
        if (floor := ball.floor().unique_fmpz()) is not None:
            return sympy.Integer(int(floor))
        if (near := ball.unique_fmpz()) is not None and sympy.simplify(number - int(near)) == 0:
            return sympy.Integer(int(near))
    raise FormulaError("the number is too near a whole one to be rounded")


@lru_cache(maxsize=4096)
def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """Return base^exponent."""
    if base is sympy.E:
        return call(sympy.exp, exponent)
    if not exponent.is_Integer:
        _check_composition(base, exponent)
        exponent = as_exponent(exponent)
    coefficient = base.as_coeff_Mul(rational=True)[0]
    if not exponent.is_Integer and max(abs(coefficient.p), coefficient.q) > 10**MAX_ROOT_DIGITS:
        raise LimitError(f"a number under a root has at most {MAX_ROOT_DIGITS} digits")
    if base.is_Rational and base.p > 0 and exponent.is_Rational:
        if abs(exponent.p) * log(max(base.p, base.q)) > _LARGEST_LOGARITHM:
            raise too_many_digits()
        return base**exponent
    if exponent.is_number:
        check_exponent(exponent)
        if base.is_number and base != 0 and abs(sympy.log(abs(base.n())) * exponent) > _LARGEST_LOGARITHM:
            raise too_many_digits()
    elif base == 0:
        raise FormulaError("0 to a variable power is not allowed; write `1 if condition else 0`")
    elif base.is_negative:
        raise FormulaError("a negative number to a variable power is not real")
    if not exponent.is_Integer:
        check_signs(base)
        base = _with_squares(base)
    result = base**exponent
    if result.is_Pow and result.exp.is_number:
        check_exponent(result.exp)
    return _real(result)


def _with_squares(base: sympy.Expr) -> sympy.Expr:
    """Return a polynomial with its repeated factors shown, so that √(x² − 2x + 1) is |x − 1|."""
    form = base.is_Add and not is_plainly_positive(base) and polynomial_form(base)
    return sympy.sqf(base) if form and any(least <= 0 <= most for *_, least, most in form[1]) else base


def _real(value: sympy.Expr) -> sympy.Expr:
    if value.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.AccumBounds):
        raise NonFiniteError("the value is not finite")
    if value.has(sympy.I) or (value.is_number and not (value.is_real or value.n().is_real)):
        raise FormulaError("the value is not real")
    return value
