"""Operators as formulas, in which factors compose in the order written."""

from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import groupby

import sympy

from exacttensor.arithmetic.rigorous.intervals import Domain
from exacttensor.bases.arguments import MAX_SIZE
from exacttensor.errors import FormulaError, LimitError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas import values
from exacttensor.formulas.reader import Formula
from exacttensor.formulas.sum_of_products import Expansion, Factor, Monomial
from exacttensor.formulas.syntax import collector_paused
from exacttensor.formulas.text import to_text
from exacttensor.formulas.values import Value
from exacttensor.operators import algebra
from exacttensor.operators.factors import ONE, SX, SZ, Derivative, Matrix, Word

_LISTS = {"D": Word((ONE, ONE)), "sx": SX, "sz": SZ}
_ROTATION = SX @ SZ
"""A real matrix whose square is −1. On one variable past the last, it stands for the imaginary unit."""


def _commutes(value: Value) -> bool:
    return type(value) is not dict or all(map(algebra.multiplies, value))


class _OperatorFormula(Formula):
    @staticmethod
    def multiply(operands: Iterable[Value]) -> Value:
        runs = groupby(operands, _commutes)
        parts = [part for commutes, run in runs for part in ([values.multiply(run)] if commutes else run)]
        if len(parts) < 2:
            return parts[0] if parts else 1
        return reduce(algebra.product, map(values.to_expansion, parts))

    @staticmethod
    def power(base: Value, exponent: Value) -> Value:
        if _commutes(base) or type(exponent) is not int or exponent < 0:
            return values.power(base, exponent)
        sums.check_exponent(exponent)
        return _OperatorFormula.multiply([base] * exponent)


def read_operator(
    text: str, dimension: int, constants: Mapping[str, Value], domains: Mapping[int, Domain] | None = None
) -> Expansion:
    """Return the normal form of a formula in x[i], D[i], sx[i], sy[i], sz[i], outer(i, a, b) and matrix(i, rows).

    It must have a value on the `domains` of its variables, and be real once the factors `I` are multiplied out.
    """

    def index(value: Value, count: int, what: str) -> int:
        if type(value) is not int or not 0 <= value < count:
            raise FormulaError(f"{what} must be a whole number from 0 to {count - 1}")
        return value

    def outer(*arguments: Value) -> Expansion:
        if len(arguments) != 3:
            raise FormulaError("outer takes a variable's number and two levels, as in outer(0, 1, 2)")
        a, b = (index(level, MAX_SIZE, "a level") for level in arguments[1:])
        return algebra.term(index(arguments[0], dimension, "the variable"), Matrix.of({(a, b): ONE}))

    def matrix(*arguments: Value) -> Expansion:
        if len(arguments) != 2:
            raise FormulaError("matrix takes a variable's number and rows, as in matrix(0, [[0, 1], [1, 0]])")
        return algebra.matrix_term(index(arguments[0], dimension, "the variable"), read_matrix(arguments[1]))

    def listed(name: str, factor: Factor, *after: tuple[int, Factor]) -> Value:
        each = tuple({((variable, factor), *after): 1} for variable in range(dimension))
        return each[0] if dimension == 1 and not formula.uses_list(name) else each

    with collector_paused():
        formula = _OperatorFormula(text)
        names: dict[str, Value] = {"outer": outer, "matrix": matrix}
        names |= {name: listed(name, factor) for name, factor in _LISTS.items()}
        for name in names.keys() & constants.keys():
            if formula.uses(name):
                raise FormulaError(
                    f"the constant {name} clashes with the operator {name}; rename the constant"
                )
        unit = (dimension, _ROTATION)
        names |= {"I": {(unit,): 1}, "sy": listed("sy", _ROTATION, unit)}
        names |= {**constants, **formula.variables(dimension, constants)}
        terms = values.to_expansion(formula.evaluate(names))
        formula.check_defined(domains or {})
        terms = algebra.normalised(terms)
    if imaginary := {m[:-1]: value for m, value in terms.items() if m and m[-1][0] == dimension}:
        raise FormulaError(
            f"an operator must be real, but `I` or `sy` leaves i times {quoted_term(imaginary)}"
        )
    return terms


def read_matrix(rows: Value) -> Matrix:
    """Return the square matrix of a tuple of rows of exact numbers."""
    if type(rows) is not tuple or not rows or any(type(r) is not tuple or len(r) != len(rows) for r in rows):
        raise FormulaError("a matrix is a list of n rows of n numbers")
    if len(rows) > MAX_SIZE:
        raise LimitError(f"a matrix has at most {MAX_SIZE:,} rows")
    entries = {(a, b): value for a, row in enumerate(rows) for b, value in enumerate(row) if value != 0}
    if any(type(value) is dict for value in entries.values()):
        raise FormulaError("the entries of a matrix are numbers; multiply it by a function of x instead")
    return Matrix.of({place: values.to_sympy(value) for place, value in entries.items()}, len(rows))


def write_operator(operator: Expansion) -> str:
    """Return a formula that reads back as the operator."""
    first, *rest = [_term_text(*term) for term in sums.coefficients(operator).items()] or ["0"]
    return first + "".join(f" - {text[1:]}" if text[0] == "-" else f" + {text}" for text in rest)


def quoted_term(operator: Expansion) -> str:
    """Return the first term of an operator, for a message."""
    text = _term_text(*next(iter(sums.coefficients(operator).items())))
    return f"`{text if len(text) <= 80 else text[:77] + '...'}`"


def _term_text(monomial: Monomial, coefficient: sympy.Expr) -> str:
    for _, factor in monomial:
        if isinstance(factor, Derivative):
            halved = factor.order % 2 and factor.weight != 1
            coefficient = coefficient * (-1) ** (factor.order // 2) / (2 if halved else 1)
    factors = [_factor_text(variable, factor) for variable, factor in monomial]
    if abs(coefficient) == 1 and factors:
        return ("-" if coefficient == -1 else "") + "*".join(factors)
    return "*".join([_bracketed(coefficient), *factors])


def _bracketed(expression: sympy.Expr, variable: int = 0) -> str:
    text = to_text(expression, lambda _: f"x[{variable}]")
    return f"({text})" if expression.is_Add or expression.is_Piecewise else text


def _factor_text(variable: int, factor: Factor) -> str:
    """Return a factor; a `Derivative` without its sign and its half."""
    if isinstance(factor, Matrix):
        return _matrix_text(variable, factor)
    weight = _bracketed(algebra.coefficient_of(factor), variable)
    if not isinstance(factor, Derivative):
        return weight

    def power(exponent: int) -> list[str]:
        return [f"D[{variable}]" + (f"^{exponent}" if exponent > 1 else "")] if exponent else []

    if factor.weight == 1:
        return power(factor.order)[0]
    middle = f"({weight}*D[{variable}] + D[{variable}]*{weight})" if factor.order % 2 else weight
    return "*".join([*power(factor.order // 2), middle, *power(factor.order // 2)])


def _matrix_text(variable: int, matrix: Matrix) -> str:
    if matrix in (SX, SZ):
        return f"{'sx' if matrix == SX else 'sz'}[{variable}]"
    if matrix.size is None:
        parts = [
            ("" if value == 1 else f"{_bracketed(value)}*") + f"outer({variable}, {a}, {b})"
            for (a, b), value in matrix.entries
        ]
        return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"
    rows = [["0"] * matrix.size for _ in range(matrix.size)]
    for (a, b), value in matrix.entries:
        rows[a][b] = to_text(value)
    return f"matrix({variable}, [{', '.join('[' + ', '.join(row) + ']' for row in rows)}])"
