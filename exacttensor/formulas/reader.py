"""Evaluate a formula by walking its syntax tree. Only the nodes that have a method here are allowed."""

import ast
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from functools import partial
from types import FunctionType
from typing import Any, ClassVar

import sympy
from flint import fmpq

from exacttensor.arithmetic.rigorous.intervals import Domain
from exacttensor.checks import suggestion
from exacttensor.errors import FormulaError, InputError, LimitError, NonFiniteError
from exacttensor.formulas import conditions, rationals, restrictions, values
from exacttensor.formulas.elementary import FUNCTIONS
from exacttensor.formulas.limits import MAX_FUNCTIONS, MAX_FUNCTIONS_PER_VARIABLE, MAX_STEPS
from exacttensor.formulas.sum_of_products import too_many_steps
from exacttensor.formulas.syntax import Parsed, parse
from exacttensor.formulas.values import Value

BUILT_IN = {"pi": sympy.pi, "π": sympy.pi, "E": sympy.E}
RESERVED = frozenset({"pi", "sum", "prod", "range", "len", *FUNCTIONS})
"""Names that cannot be given another meaning."""

RELATIONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_LISTS = (tuple, range)
_ONLY_REAL = "formulas are real, and a wave packet gets its factor exp(ipx) from `momentum`"


def coordinates(dimension: int) -> tuple[Value, ...]:
    """Return the list that a formula calls `x`."""
    return tuple({((variable, 1),): 1} for variable in range(dimension))


class Formula:
    """A parsed formula, which can be evaluated for several values of its names.

    A name whose value is a Python function can be called. A subclass with other values replaces the
    operations below; `multiply` gets its operands in the order written.
    """

    add = staticmethod(values.add)
    negative = staticmethod(values.negative)
    call = staticmethod(values.call)
    multiply = staticmethod(values.multiply)
    power = staticmethod(values.power)

    def __init__(self, text: str | Parsed) -> None:
        self._parsed = parse(text) if isinstance(text, str) else text
        self._names: dict[str, Value] = {}
        self._steps = 0
        self._functions: set[sympy.Expr] = set()
        self._most_functions = MAX_FUNCTIONS
        self._repeats = 1
        self._culprit: ast.expr | None = None
        self._reached: list[conditions.Condition] = []
        self._restrictions: dict[restrictions.Restriction, str] = {}

    def uses(self, name: str) -> bool:
        """Return whether a name occurs."""
        return name in self._parsed.names

    def uses_list(self, name: str) -> bool:
        """Return whether a name is indexed, summed or looped over."""
        return name in self._parsed.lists

    def lettered_dimension(self) -> int | None:
        """Return the number of variables up to the last of x, y and z that occurs, if the formula is in those."""
        used = [count for count, letter in enumerate("xyz", 1) if self.uses(letter)]
        return used[-1] if used and not (self.uses_list("x") or self.uses("d")) else None

    def variables(self, dimension: int, constants: Collection[str]) -> dict[str, Value]:
        """Return the list `x`, or else the single variables `x`, `y` and `z` if the formula is written in those.

        A lone `x` among several variables stays a list, since x² could mean |x|².
        """
        letters = [letter for letter in "xyz"[:dimension] if letter not in constants]
        if (
            dimension <= 3
            and (dimension == 1 or any(map(self.uses, letters[1:])))
            and not self.uses_list("x")
        ):
            return {letter: coordinates(3)["xyz".index(letter)] for letter in letters}
        return {"x": coordinates(dimension)}

    def evaluate(self, names: Mapping[str, Value]) -> Value:
        """Return the exact value. An error quotes the innermost part that caused it."""
        self._names, self._repeats, self._culprit = {**BUILT_IN, **names}, 1, None
        if type(dimension := names.get("d")) is int:
            self._most_functions = MAX_FUNCTIONS + MAX_FUNCTIONS_PER_VARIABLE * max(dimension, 0)
        try:
            return self._value(self._parsed.tree)
        except InputError as error:
            raise type(error)(
                f"in {self._parsed.quote(self._culprit or self._parsed.tree)}: {error}"
            ) from None
        except RecursionError:
            raise LimitError("the formula nests too many operations") from None

    def check_defined(self, domains: Mapping[int, Domain]) -> None:
        """After `evaluate`, refuse a formula that is proved to have no value on part of a variable's domain."""
        restrictions.check(self._restrictions, domains)

    def _require(self, argument: Value, requirement: restrictions.Requirement, node: ast.expr) -> None:
        if type(argument) not in values.RATIONAL_TYPES:
            for restriction in restrictions.restrictions(argument, requirement, self._reached):
                if restriction not in self._restrictions:
                    self._restrictions[restriction] = self._parsed.quote(node)

    def _where(self, reached: Sequence[conditions.Condition], node: ast.expr) -> Value:
        """Return the value of a part that counts only where some conditions hold."""
        outer, self._reached = self._reached, self._reached + [one for one in reached if one is not True]
        value = self._value(node)
        self._reached = outer
        return value

    def _value(self, node: ast.expr) -> Value:
        try:
            return self._METHODS.get(type(node), Formula._refuse)(self, node)
        except (ValueError, TypeError, ArithmeticError) as error:
            self._culprit = self._culprit or node
            if isinstance(error, InputError):
                raise
            # Sympy refuses in these ways to compare or round what it finds not to be real.
            raise FormulaError("the value cannot be shown to be finite and real") from error

    def _refuse(self, node: ast.expr) -> Value:
        hint = "; call functions by their bare names" if isinstance(node, ast.Attribute) else ""
        raise FormulaError(f"this is not allowed in a formula{hint}")

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise too_many_steps()

    def _number(self, node: ast.Constant) -> Value:
        if type(node.value) is int:
            return rationals.checked(node.value)
        if type(node.value) is not float:
            raise FormulaError(
                "this is not a real number" + f"; {_ONLY_REAL}" * (type(node.value) is complex)
            )
        try:
            return rationals.from_decimal(Decimal(self._parsed.literal(node)))
        except InvalidOperation:
            raise rationals.too_many_digits() from None

    def _name(self, node: ast.Name) -> Value:
        name = node.id
        if name in self._names:
            return self._names[name]
        if name.lower() in ("nan", "inf", "infinity", "oo"):
            raise NonFiniteError("this is not a finite number")
        if name in RESERVED:
            raise FormulaError("the function needs an argument in brackets")
        if type(self._names.get("x")) in (tuple, dict) and (
            name in ("y", "z") or name.strip("_0123456789") == "x"
        ):
            raise FormulaError("unknown name; the variables are x[0], x[1], ... x[d-1]")
        if name == "i":
            raise FormulaError("unknown name; a sum is written sum(x[i]^2 for i in range(d))")
        if name == "I":
            raise FormulaError(f"unknown name; {_ONLY_REAL}")
        hint = suggestion(name, self._names) or "; the variable is x" * (
            self._names.get("d") == 1 and "x" in self._names
        )
        raise FormulaError(f"unknown name{hint}")

    def _list(self, node: ast.List | ast.Tuple) -> Value:
        return tuple(map(self._value, node.elts))

    def _entry(self, node: ast.Subscript) -> Value:
        value = self._value(node.value)
        indices = self._value(node.slice)
        for index in indices if type(indices) is tuple else (indices,):
            if type(value) not in _LISTS:
                raise FormulaError("only a list takes an index")
            if type(index) is not int:
                raise FormulaError("an index must be a whole number")
            if not 0 <= index < len(value):
                shown = f"index {index}" if abs(index) < 10**18 else "the index"
                raise FormulaError(f"{shown} is outside 0 to {len(value) - 1}")
            value = value[index]
        return value

    def _unary(self, node: ast.UnaryOp) -> Value:
        operand = self._value(node.operand)
        if isinstance(node.op, ast.Not):
            return conditions.negation(conditions.as_condition(operand))
        if isinstance(node.op, ast.Invert):
            return self._refuse(node)
        return self.negative(operand) if isinstance(node.op, ast.USub) else operand

    def _binary(self, node: ast.BinOp) -> Value:
        kind = type(node.op)
        if kind is ast.Mult or kind is ast.Div:
            chain = self._chain(node, ast.Mult, ast.Div, partial(self._reciprocal, node=node))
            return self._counted(self.multiply(chain))
        if kind is ast.Add or kind is ast.Sub:
            return self.add(self._chain(node, ast.Add, ast.Sub, self.negative))
        left, right = self._value(node.left), self._value(node.right)
        if kind is ast.Pow:
            value = self._counted(self.power(left, right))
            if type(right) is fmpq or isinstance(right, sympy.Expr):
                self._require(left, restrictions.ROOT, node)
            return value
        if kind is not ast.Mod and kind is not ast.FloorDiv:
            return self._refuse(node)
        if type(left) not in values.RATIONAL_TYPES or type(right) not in values.RATIONAL_TYPES:
            raise FormulaError("% and // take rational numbers")
        quotient = int(fmpq(left * values.power(right, -1)).floor())
        return quotient if kind is ast.FloorDiv else rationals.checked(left - quotient * right)

    def _reciprocal(self, divisor: Value, node: ast.expr) -> Value:
        reciprocal = values.reciprocal(divisor)
        self._require(divisor, restrictions.DIVISOR, node)
        return reciprocal

    def _chain(self, node: Any, direct: type, inverse: type, invert: Callable[[Value], Value]) -> list[Value]:
        """Return the operands of a + b − c … or a * b / c …, without recursing along it."""
        links = []
        while type(node) is ast.BinOp and type(node.op) in (direct, inverse):
            links.append(node)
            node = node.left
        operands = [self._value(node)]
        for link in reversed(links):
            value = self._value(link.right)
            operands.append(value if type(link.op) is direct else invert(value))
        return operands

    def _counted(self, value: Value) -> Value:
        if type(value) is dict:
            self._spend(sum(map(rationals.bits, value.values())) // 64 + (len(value) > 1) * len(value))
            for monomial in value:
                for _, factor in monomial:
                    if type(factor) is not int:
                        self._note(factor)
        elif type(value) in values.RATIONAL_TYPES:
            self._spend(rationals.bits(value) // 64)
        else:
            self._note(value)
        return value

    def _note(self, function: sympy.Expr) -> None:
        self._functions.add(function)
        if len(self._functions) > self._most_functions:
            raise LimitError(
                f"the formula has more than {self._most_functions:,} different functions and irrational numbers"
            )

    def _comparison(self, node: ast.Compare) -> Value:
        if any(type(relation) not in RELATIONS for relation in node.ops):
            return self._refuse(node)
        sides = [self._value(side) for side in (node.left, *node.comparators)]
        relations = [RELATIONS[type(relation)] for relation in node.ops]
        return conditions.connect(list(map(conditions.compare, relations, sides, sides[1:])), every=True)

    def _connective(self, node: ast.BoolOp) -> Value:
        every, parts, reached = isinstance(node.op, ast.And), [], list[conditions.Condition]()
        for operand in node.values:
            parts.append(conditions.as_condition(self._where(reached, operand)))
            reached.append(parts[-1] if every else conditions.negation(parts[-1]))
            if parts[-1] is (not every):
                break
        return conditions.connect(parts, every)

    def _piecewise(self, node: ast.IfExp) -> Value:
        condition = conditions.as_condition(self._value(node.test))
        if isinstance(condition, bool):
            return self._value(node.body if condition else node.orelse)
        inside = self._where([condition], node.body)
        return conditions.select(
            condition, inside, self._where([conditions.negation(condition)], node.orelse)
        )

    def _call(self, node: ast.Call) -> Value:
        if not isinstance(node.func, ast.Name):
            self._value(node.func)
            raise FormulaError("only a function can be called; a product needs *")
        name = node.func.id
        given = self._names.get(name) if isinstance(self._names.get(name), FunctionType) else None
        if not given and (name not in RESERVED or name in BUILT_IN):
            hint = "; a product needs *, an index []" if name in self._names else suggestion(name, RESERVED)
            raise FormulaError(f"unknown function {name!r}{hint}")
        if node.keywords:
            raise FormulaError("functions take no keywords")
        if name == "sum" and len(node.args) == 1 and isinstance(node.args[0], ast.GeneratorExp):
            return self.add(self._elements(node.args[0]))  # one by one, to stop as soon as a limit is passed
        arguments = [self._value(argument) for argument in node.args]
        if given:
            return given(*arguments)
        if name in FUNCTIONS:
            value = self._counted(self.call(FUNCTIONS[name], arguments))
            if name in restrictions.REQUIREMENTS:
                self._require(arguments[0], restrictions.REQUIREMENTS[name], node)
            return value
        if name == "range":
            return _range(arguments)
        if len(arguments) != 1 or type(arguments[0]) not in _LISTS:
            raise FormulaError(f"{name} takes one list, as in {name}(x[i] for i in range(d))")
        if name == "len":
            return len(arguments[0])
        self._spend(0 if isinstance(node.args[0], ast.GeneratorExp) else len(arguments[0]))
        return self.add(arguments[0]) if name == "sum" else self._counted(self.multiply(arguments[0]))

    def _comprehension(self, node: ast.GeneratorExp | ast.ListComp) -> Value:
        return tuple(self._elements(node))

    def _elements(self, node: ast.GeneratorExp | ast.ListComp) -> Iterator[Value]:
        outer_names, outer_repeats = self._names, self._repeats
        self._names = dict(outer_names)
        # Counting first refuses a loop that is too long before any of its terms is built.
        passes = self._count(node.generators)
        self._repeats *= max(passes, 1)
        if self._repeats > 10 * MAX_STEPS:  # the inner loops of nested sums may get shorter
            raise too_many_steps()
        self._names = dict(outer_names)
        for _ in self._passes(node.generators):
            yield self._value(node.elt)
        self._names, self._repeats = outer_names, outer_repeats

    def _count(self, loops: Sequence[ast.comprehension]) -> int:
        passes = 0
        for _ in self._passes(loops[:-1]):
            length = len(self._items(loops[-1]))
            self._spend(max(length, 1))
            passes += length
        return passes

    def _items(self, loop: ast.comprehension) -> Sequence[Value]:
        items = self._value(loop.iter)
        if type(items) not in _LISTS or loop.is_async:
            raise FormulaError("a loop runs over range(...) or a list")
        return items

    def _passes(self, loops: Sequence[ast.comprehension]) -> Iterator[None]:
        """Bind the names of the loops to each of their values in turn."""
        if not loops:
            yield
            return
        loop, inner = loops[0], loops[1:]
        items = self._items(loop)
        if inner or loop.ifs:
            self._spend(len(items) // 2)  # half each time: loops are walked to count, then to evaluate
        names = self._names
        for item in items:
            self._names = dict(names) if inner else names  # an inner loop's names end with that loop
            self._bind(loop.target, item)
            if not loop.ifs or all(map(self._holds, loop.ifs)):
                yield from self._passes(inner) if inner else (None,)

    def _holds(self, test: ast.expr) -> bool:
        condition = conditions.as_condition(self._value(test))
        if not isinstance(condition, bool):
            raise FormulaError("a loop's condition cannot depend on x; write `a if condition else 0`")
        return condition

    def _bind(self, target: ast.expr, item: Value) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = item
        elif isinstance(target, ast.Tuple) and type(item) is tuple and len(item) == len(target.elts):
            for part, entry in zip(target.elts, item, strict=True):
                self._bind(part, entry)
        else:
            raise FormulaError("the loop's names do not match the entries of its list")

    _METHODS: ClassVar[dict[type, Callable[..., Value]]] = {
        ast.Constant: _number,
        ast.Name: _name,
        ast.List: _list,
        ast.Tuple: _list,
        ast.Subscript: _entry,
        ast.UnaryOp: _unary,
        ast.BinOp: _binary,
        ast.Compare: _comparison,
        ast.BoolOp: _connective,
        ast.IfExp: _piecewise,
        ast.Call: _call,
        ast.GeneratorExp: _comprehension,
        ast.ListComp: _comprehension,
    }


def _range(arguments: Sequence[Value]) -> range:
    if not 1 <= len(arguments) <= 3 or any(type(argument) is not int for argument in arguments):
        raise FormulaError("range takes one to three whole numbers")
    if list(arguments[2:]) == [0]:
        raise FormulaError("the step of a range cannot be 0")
    items = range(*arguments)
    if items[MAX_STEPS:]:
        raise too_many_steps()
    return items
