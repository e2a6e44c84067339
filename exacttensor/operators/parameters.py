"""Each parameter of a problem, from whatever a user may pass to its exact, checked form."""

import keyword
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache, partial
from typing import Any, TypeAlias

import sympy
from flint import arb
from numpy.typing import ArrayLike

from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.arguments import MAX_SIZE
from exacttensor.bases.families.indicator import Indicator, Levels
from exacttensor.bases.interval import Interval, each_domain
from exacttensor.checks import as_list, for_each, whole
from exacttensor.errors import InputError, LimitError, MismatchError, NonFiniteError, ProblemError
from exacttensor.formulas import values
from exacttensor.formulas.numbers import exact_end, exact_number, exact_value
from exacttensor.formulas.reader import RESERVED, Formula
from exacttensor.formulas.sum_of_products import Expansion, split_irrational
from exacttensor.formulas.text import to_text
from exacttensor.formulas.values import Value

Number: TypeAlias = float | str | Fraction | sympy.Expr
"""A number, or a formula for one."""

Constant: TypeAlias = Number | ArrayLike | Sequence["Constant"]

MAX_DIMENSION = 100_000
MAX_LIST_DEPTH = 8
MIN_RELATIVE_WIDTH = 1e-12
MAX_DECADES = 100
"""Coefficients, ends and kinetic constants stay below 10 to this power, so that float64 can guide a solve."""
_LEVELS = re.compile(r"levels\s*\((.*)\)", re.IGNORECASE)
_INDEXED = re.compile(r"x(?:_?(\d+)|\[(\d+)\]|_\{(\d+)\})")


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Start the message of any input error with the place where it arose."""
    try:
        yield
    except InputError as error:
        kind = ProblemError if type(error) in (InputError, MismatchError) else type(error)
        raise kind(f"{place}: {error}") from None


def _enclosed(number: sympy.Expr) -> arb:
    """Return a ball around a constant, refusing one that is absurd or hides a division by zero."""
    with precision(1000):
        return _moderate(enclose(number))


def _moderate(ball: arb) -> arb:
    if not ball.is_finite():
        raise NonFiniteError("a number cannot be shown to be finite and real")
    if abs(ball) > 10.0**MAX_DECADES:
        raise LimitError(f"a number is larger than 1e{MAX_DECADES}; choose other units")
    return ball


def check_coefficients(potential: Expansion) -> None:
    """Refuse a potential with an absurd coefficient."""
    for monomial, value in potential.items():
        irrational = split_irrational(monomial)[0]
        _moderate(arb(value) if irrational is None else _enclosed(irrational) * value)


def check_widths(domains: tuple[Interval, ...], kinetics: tuple[sympy.Expr, ...]) -> None:
    """Refuse an interval within which float64 cannot tell points apart, or hold the kinetic energy."""
    pairs = {
        (id(domain), id(kinetic)): (domain, kinetic)
        for domain, kinetic in zip(domains, kinetics, strict=True)
    }
    for domain, kinetic in pairs.values():
        if domain.bounded and not isinstance(domain, Levels):
            width = _enclosed(domain.length / 2) * 2
            if not width > abs(_enclosed(domain.start)) * MIN_RELATIVE_WIDTH:
                raise LimitError("an interval is too narrow for its distance from 0; shift the variable")
            if not _enclosed(kinetic) / width**2 < 10.0**MAX_DECADES:
                raise LimitError(f"kinetic / width² is larger than 1e{MAX_DECADES}; choose other units")


def read_dimension(value: object) -> int:
    """Return the number of variables."""
    dimension = exact_value(value)
    if type(dimension) is not int or dimension < 1:
        raise ProblemError(f"{str(value)[:60]} is not a whole number of at least 1")
    if dimension > MAX_DIMENSION:
        raise LimitError(f"a problem has at most {MAX_DIMENSION:,} variables")
    return dimension


def read_constants(constants: object, dimension: int) -> dict[str, Value]:
    """Return the exact value of `d` and of each constant, which may be a formula in the names before it."""
    if not isinstance(constants, Mapping):
        raise ProblemError("give a table of names and values")
    names: dict[str, Value] = {"d": dimension}
    for key, value in constants.items():
        name = unicodedata.normalize("NFKC", str(key))  # as Python reads the names in a formula
        if not name.isidentifier() or keyword.iskeyword(name) or name in RESERVED or name in ("x", "d"):
            raise ProblemError(f"{name!r} cannot be the name of a constant; choose another")
        with reading(name):
            names[name] = read_constant(value, names)
    return names


def read_constant(value: object, names: Mapping[str, Value], depth: int = 0) -> Value:
    """Return the exact value of a number, or of nested lists of numbers as tuples."""
    entries = as_list(value)
    if entries is None:
        return exact_value(value, names)
    if depth == MAX_LIST_DEPTH:
        raise LimitError(f"lists nest at most {MAX_LIST_DEPTH} deep")
    return tuple(read_constant(entry, names, depth + 1) for entry in entries)


def as_text(value: object) -> Any:
    """Return a checked parameter as text or nested lists of texts. A formula stays a formula."""
    if isinstance(value, Levels):
        if value != _levels(len(value.points)):
            raise ProblemError(f"the levels of a discrete variable are 0, 1, …, not {value}")
        return f"levels({len(value.points)})"
    if isinstance(value, Interval):
        return value.to_record()
    if (entries := as_list(value)) is not None:
        return list(map(as_text, entries))
    if isinstance(value, str):
        return value
    return to_text(value if isinstance(value, sympy.Basic) else exact_end(value))


def read_domains(value: object, dimension: int, names: Mapping[str, Value]) -> tuple[Interval, ...]:
    """Return the interval or the levels of each variable."""

    def levels(entry: Any) -> Any:
        if not (isinstance(entry, str) and (match := _LEVELS.fullmatch(entry.strip()))):
            return entry
        return _levels(whole(exact_value(match[1], names), "the number of levels", 1, MAX_SIZE))

    value = [levels(entry) for entry in value] if isinstance(value, list | tuple) else levels(value)
    return tuple(each_domain(value, dimension, partial(Interval.of, read_end=partial(_end, names=names))))


@cache
def _levels(count: int) -> Levels:
    return Indicator(count).domain


def _end(end: object, names: Mapping[str, Value]) -> sympy.Expr:
    number = exact_end(end, names)
    if number not in (sympy.oo, -sympy.oo):
        _enclosed(number)
    return number


def read_kinetics(value: object, dimension: int, names: Mapping[str, Value]) -> tuple[sympy.Expr, ...]:
    """Return the positive coefficient of each −∂²/∂xᵢ²."""
    formula = Formula(as_text(value)) if isinstance(value, str | sympy.Basic) and not as_list(value) else None
    if formula is not None and any(map(formula.uses, set("xyz") - names.keys())):
        raise ProblemError("it is constant; state a coefficient p that varies as operator='-D[0]*p*D[0]'")
    if formula is not None and formula.uses("i"):
        kinetics = tuple(values.to_sympy(formula.evaluate({**names, "i": i})) for i in range(dimension))
    else:
        kinetics = tuple(for_each(value, dimension, partial(exact_number, names=names)))
    for kinetic in dict.fromkeys(kinetics):
        if not _enclosed(kinetic) > 10.0**-MAX_DECADES:
            fault = f"below 1e-{MAX_DECADES}" if _enclosed(kinetic) > 0 else "not positive"
            raise ProblemError(f"{to_text(kinetic)[:60]} is {fault}, for x[{kinetics.index(kinetic)}]")
    return kinetics


def read_function(
    value: object, domains: tuple[Interval, ...], names: Mapping[str, Value]
) -> tuple[str, Expansion]:
    """Return a function of the variables as a formula and as a sum of products."""
    dimension = len(domains)
    text = formula_text(value, dimension, names)
    formula = Formula(text)
    terms = values.to_expansion(formula.evaluate({**names, **formula.variables(dimension, names)}))
    check_coefficients(terms)
    formula.check_defined({j: domain for j, domain in enumerate(domains) if not isinstance(domain, Levels)})
    return text, terms


def formula_text(value: object, dimension: int, names: Mapping[str, Value]) -> str:
    """Return a text, a number or a sympy expression as a formula.

    In an expression the variables are x0, x1, … (or x_0, or an indexed x[0]), or else x, y, z.
    """
    if isinstance(value, str):
        return value
    if not isinstance(value, sympy.Basic):
        return to_text(exact_number(value))
    free = {str(symbol) for symbol in value.free_symbols} - set(names)
    lettered = dimension <= 3 and not any(map(_INDEXED.fullmatch, free))

    def spelled(symbol: sympy.Symbol) -> str:
        name = str(symbol)
        if name in free and (match := _INDEXED.fullmatch(name)):
            return f"x[{int(match[match.lastindex or 0])}]"
        if name in free and lettered and name in ("x", "y", "z"):
            return f"x[{'xyz'.index(name)}]"
        if not name.isidentifier() or (name == "E" and name in free):
            raise ProblemError(f"the symbol {name[:60]!r} is neither a variable nor a constant")
        return name

    return to_text(value, spelled)
