"""Sympy expressions as formula text, and back. Reading never runs the text."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import sympy

from exacttensor.arithmetic.rigorous.intervals import Domain
from exacttensor.errors import FormulaError, NonFiniteError
from exacttensor.formulas import values
from exacttensor.formulas.elementary import FUNCTIONS
from exacttensor.formulas.reader import Formula
from exacttensor.formulas.symbols import X

_INFINITIES = {"oo": sympy.oo, "-oo": -sympy.oo}
_CHOICE, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
"""How tightly a piece of text binds."""


@lru_cache(maxsize=4096)
def from_text(text: str) -> sympy.Expr:
    """Return the constant, the expression in X (written `x`) or the `oo` or `-oo` that a text states."""
    if text in _INFINITIES:
        return _INFINITIES[text]
    return values.to_sympy(Formula(text).evaluate({"x": X}))


@lru_cache(maxsize=1024)
def check_defined(text: str, domain: Domain) -> None:
    """Refuse a formula in x that is proved to have no value on part of a domain, even if its terms cancel."""
    formula = Formula(text)
    try:
        formula.evaluate({"x": X})
    except FormulaError:  # it holds parameters, or has a fault that its reader reports
        return
    formula.check_defined({0: domain})


def to_text(expression: Any, name: Callable[[sympy.Symbol], str] = str) -> str:
    """Return a formula that reads back as the same expression. `name` spells each symbol."""
    expression = sympy.sympify(expression, strict=True)
    if expression in _INFINITIES.values():
        return str(expression)
    return _Writer(name).text(expression)


def _integer(number: int) -> str:
    """Python reads at most 4,300 decimal digits, but any number of hexadecimal ones."""
    return str(number) if number.bit_length() < 10_000 else hex(number)


class _Writer:
    """Unlike sympy's printers, keeps the structure of products, and takes linear time on long sums."""

    def __init__(self, name: Callable[[sympy.Symbol], str]) -> None:
        self.name = name

    def text(self, node: Any, binding: int = _CHOICE) -> str:
        text, own = self.written(node)
        return text if own >= binding else f"({text})"

    def written(self, node: Any) -> tuple[str, int]:
        if node in (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
            raise NonFiniteError(f"{node} is not a finite number")
        if isinstance(node, sympy.UnevaluatedExpr):
            return self.text(node.args[0], _ATOM), _ATOM
        if isinstance(node, sympy.Indexed):
            return f"{node.base.label}[{', '.join(map(self.text, node.indices))}]", _ATOM
        if isinstance(node, sympy.Symbol | sympy.Idx):
            return self.name(node), _ATOM
        if node in (sympy.pi, sympy.E):  # a problem may give the name E to a constant of its own
            return "pi" if node is sympy.pi else "exp(1)", _ATOM
        if node.is_Float:  # the shortest decimal that gives it, as for a Python float
            return (repr(float(node)) if node == sympy.Float(float(node)) else str(node)), _SUM
        if node.is_Integer:
            return _integer(node.p), _ATOM if node.p >= 0 else _PRODUCT
        if node.is_Rational or node.is_Mul:
            return self.product(node), _PRODUCT
        if node.is_Add:
            first, *rest = (self.text(term, _SUM) for term in node.args)
            return first + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in rest), _SUM
        if node.is_Pow:
            if node.exp is sympy.S.Half:
                return f"sqrt({self.text(node.base)})", _ATOM
            return f"{self.text(node.base, _ATOM)}^{self.text(node.exp, _ATOM)}", _POWER
        if FUNCTIONS.get(type(node).__name__) is type(node) or isinstance(node, sympy.Min | sympy.Max):
            return f"{type(node).__name__}({', '.join(map(self.text, node.args))})", _ATOM
        return self.compound(node), _CHOICE

    def product(self, node: Any) -> str:
        coefficient, rest = node.as_coeff_Mul(rational=True)
        factors = [] if rest is sympy.S.One else [self.text(f, _POWER) for f in sympy.Mul.make_args(rest)]
        # A minus straight before a bracket would be multiplied into it on reading.
        if not factors or abs(coefficient.p) != 1 or (coefficient.p < 0 and factors[0][0] == "("):
            factors.insert(0, _integer(abs(coefficient.p)))
        denominator = f"/{_integer(coefficient.q)}" if coefficient.q != 1 else ""
        return ("-" if coefficient.p < 0 else "") + "*".join(factors) + denominator

    def compound(self, node: Any) -> str:
        if isinstance(node, sympy.Piecewise):
            *pieces, (last, always) = node.args
            if always is not sympy.true:
                raise FormulaError(f"{node} needs a last piece with the condition True")
            chosen = "".join(f"{self.text(value, _SUM)} if {self.text(test)} else " for value, test in pieces)
            return chosen + self.text(last, _SUM)
        if node.is_Relational:
            return f"{self.text(node.lhs, _SUM)} {node.rel_op} {self.text(node.rhs, _SUM)}"
        if isinstance(node, sympy.And | sympy.Or):
            return f" {type(node).__name__.lower()} ".join(self.text(part, _SUM) for part in node.args)
        if isinstance(node, sympy.Not):
            return f"not {self.text(node.args[0], _SUM)}"
        if isinstance(node, sympy.ITE):
            return self.text(node.to_nnf())
        if isinstance(node, sympy.Sum | sympy.Product):
            loops = "".join(
                f" for {self.text(index)} in range({self.text(first)}, {self.text(last + 1)})"
                for index, first, last in reversed(node.limits)
            )
            return (
                f"{'sum' if isinstance(node, sympy.Sum) else 'prod'}({self.text(node.function, _SUM)}{loops})"
            )
        cause = "is not real" if node is sympy.I else "is not allowed in a formula"
        raise FormulaError(f"{str(node)[:80]} {cause}")
