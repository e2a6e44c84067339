"""Free parameters: symbols other than x in the ends, scales and weights of a basis."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, SupportsFloat, TypeAlias

import sympy

from exacttensor.errors import InputError, NonFiniteError
from exacttensor.formulas import values
from exacttensor.formulas.extremes import inert
from exacttensor.formulas.numbers import exact_end, exact_number
from exacttensor.formulas.reader import BUILT_IN, RESERVED, Formula
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X

Exact: TypeAlias = SupportsFloat | str | sympy.Expr
"""A number, a formula as text, or a sympy expression."""

Symbols = frozenset[sympy.Symbol]
Values: TypeAlias = Mapping[sympy.Symbol | str, Exact] | Iterable[tuple[sympy.Symbol, Exact]] | Exact
"""An argument of `subs`: a mapping, a list of pairs, or one of a symbol and its value."""

PLAIN_X = sympy.Symbol("x")
"""The x that users make, and in which they get expressions."""

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!\s*[(\[])")
_NO_PARAMETERS = {"x", *BUILT_IN, *RESERVED, *keyword.kwlist}
_NOT_FINITE = ("nan", "inf", "infinity", "oo")


def parameters_of(*parts: Any) -> Symbols:
    """Return the parameters of expressions, intervals, bases and matrices, and of lists of them."""
    found: set[sympy.Symbol] = set()
    for part in parts:
        if isinstance(part, sympy.Basic):
            found.update(() if part.is_Number else part.free_symbols)
        elif isinstance(part, tuple | list):
            found |= parameters_of(*part)
        else:
            found |= getattr(part, "parameters", set())
    return frozenset(found and found - {X})


def names(symbols: Iterable[sympy.Symbol]) -> str:
    """Return "the parameter a" or "the parameters s, t"."""
    ordered = sorted(map(str, symbols))
    return f"the parameter{'s' * (len(ordered) > 1)} {', '.join(ordered)}"


def refuse_parameters(holder: Any, what: str) -> None:
    """Raise if numbers are asked of something that has free parameters."""
    if free := parameters_of(holder):
        raise InputError(f"{what} depends on {names(free)}; give values with subs before asking for numbers")


def symbolic(value: Exact, known: Symbols = frozenset()) -> sympy.Expr:
    """Return an exact expression in `X` and parameters. Any symbol named x is `X`.

    In text, every name that is no function or constant is a parameter: the `known` one of that name, or else
    the plain `Symbol`.
    """
    if isinstance(value, str):
        return _read(value, known)
    return _exact(value) if isinstance(value, sympy.Expr) else exact_number(value)


@lru_cache(maxsize=4096)
def _read(text: str, known: Symbols) -> sympy.Expr:
    found = (name for name in set(_NAME.findall(text)) - _NO_PARAMETERS if name.lower() not in _NOT_FINITE)
    symbols = {name: sympy.Symbol(name) for name in found} | {str(symbol): symbol for symbol in known}
    return values.to_sympy(Formula(text).evaluate(symbols | {"x": X}))


@lru_cache(maxsize=4096)
def _exact(expression: sympy.Expr) -> sympy.Expr:
    addends = [addend.as_coeff_Mul(rational=True)[1] for addend in sympy.Add.make_args(expression)]
    if addends != [expression] and all(_exact(addend) == addend for addend in addends):
        return expression  # sums that differ only in rational coefficients share the work below
    if expression.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        raise NonFiniteError(f"{expression} is not finite")
    if expression.has(sympy.I):
        raise InputError(f"{expression} is complex; bases and weights are real")
    exact = {number: exact_number(number) for number in expression.atoms(sympy.Float)}
    return inert(inert(expression).xreplace(exact)).xreplace(
        {symbol: X for symbol in expression.free_symbols if str(symbol) == "x"}
    )


def constant(value: Exact) -> sympy.Expr:
    """Return a finite real number exactly, or an expression in parameters."""
    expression = symbolic(value)
    if expression.has(X):
        raise InputError(f"{value} must not depend on x, the variable of integration")
    return expression if expression.free_symbols or expression.is_real else exact_number(value)


def symbolic_end(value: Exact) -> sympy.Expr:
    """Return `constant(value)`, or ±oo for an infinity."""
    if parameters_of(value) or (isinstance(value, str) and not _is_infinity(value)):
        return constant(value)
    return exact_end(value)


def _is_infinity(text: str) -> bool:
    return text.strip().lstrip("+-−").lower() in (*_NOT_FINITE, "∞")


def is_infinite(point: sympy.Expr) -> bool:
    """Return whether an end is ±oo. sympy does not take a plain symbol for finite."""
    return point in (sympy.oo, -sympy.oo)


def may_precede(left: sympy.Expr, right: sympy.Expr) -> bool:
    """Return whether left < right; with parameters, whether that is not known to fail for all real values."""
    if not parameters_of(left, right):
        return compare(left, right) < 0
    if is_infinite(left) or is_infinite(right):
        return left == -sympy.oo or right == sympy.oo
    gap = sympy.expand((right - left).xreplace(real_stand_ins(parameters_of(left, right))))
    if gap.is_number:
        return compare(gap, sympy.S.Zero) > 0
    return not (gap.is_nonpositive or sympy.factor(gap).is_nonpositive)


def real_stand_ins(symbols: Symbols) -> dict[sympy.Symbol, sympy.Dummy]:
    """Return for each parameter a symbol that is known to be real, beside whatever else is known of it."""
    return {symbol: sympy.Dummy(str(symbol), **(symbol.assumptions0 | {"real": True})) for symbol in symbols}


def replacements(
    symbols: Symbols, given: Sequence[Values], by_name: Mapping[str, Exact]
) -> dict[Any, sympy.Expr]:
    """Return the exact values of those symbols that the arguments of `subs` name, in any of sympy's ways."""
    try:
        pairs = dict([given] if len(given) == 2 else given[0] if given else ())  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError("subs takes a dict from parameters to values, or keywords such as s=0") from None
    chosen = {str(name): constant(value) for name, value in {**pairs, **by_name}.items()}
    return {symbol: chosen[str(symbol)] for symbol in symbols if str(symbol) in chosen}


def substituted(part: Any, chosen: Mapping[sympy.Symbol, sympy.Expr]) -> Any:
    """Return what `parameters_of` takes, with values in the place of parameters."""
    if not parameters_of(part):
        return part
    if isinstance(part, tuple | list):
        return type(part)(substituted(item, chosen) for item in part)
    if not isinstance(part, sympy.Basic):
        return part.subs(chosen)
    for symbol, value in chosen.items():
        if value.is_number and not sympy.check_assumptions(value, against=symbol):
            raise InputError(f"{symbol} = {value} contradicts what was assumed of the symbol {symbol}")
    return _exact(part.xreplace(chosen))
