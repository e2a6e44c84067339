"""Comparisons, and the piecewise factors that they select.

A condition is a `bool`, a `Region` of one variable, or the `RegionIndicator` of a region of several.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import sympy

from exacttensor.errors import FormulaError
from exacttensor.formulas import signs, values
from exacttensor.formulas import sum_of_products as expansion
from exacttensor.formulas.separation import inseparable
from exacttensor.formulas.sum_of_products import Expansion
from exacttensor.formulas.values import Value


@dataclass(frozen=True)
class Region:
    """Where a sympy condition in X holds. The variable is None in a formula written in x alone."""

    variable: int | None
    holds: Any


@dataclass(frozen=True)
class RegionIndicator:
    """The function that is 1 where a condition on several variables holds, and 0 elsewhere."""

    value: Expansion


Condition: TypeAlias = bool | Region | RegionIndicator


def compare(relation: Callable[[Any, Any], Any], left: Value, right: Value) -> Condition:
    """Return the condition `relation(left, right)`, for one of the six comparison operators."""
    if type(left) in values.RATIONAL_TYPES and type(right) in values.RATIONAL_TYPES:
        return bool(relation(left, right))
    variable = None
    if dict in (type(left), type(right)):
        left, right = values.to_expansion(left), values.to_expansion(right)
        used = expansion.variables(left) | expansion.variables(right)
        if len(used) > 1:
            raise inseparable()
        variable = max(used, default=None)
        left, right = expansion.to_expression(left), expansion.to_expression(right)
    return _region(variable, _relation(relation.__name__, values.to_sympy(left), values.to_sympy(right)))


@lru_cache(maxsize=4096)
def _relation(name: str, left: sympy.Expr, right: sympy.Expr) -> Any:
    if (left - right).is_number:
        return sympy.Rel(signs.compare(left, right), 0, name)
    signs.check_signs(left, right)
    return sympy.Rel(left, right, name)


def _region(variable: int | None, holds: Any) -> Condition:
    return Region(variable, holds) if holds.free_symbols else bool(holds)


def as_condition(value: Value) -> Condition:
    """Return a value that stands after `if`. As in Python, a rational number is true unless it is 0."""
    if type(value) in values.RATIONAL_TYPES:
        return bool(value)
    if isinstance(value, bool | Region | RegionIndicator):
        return value
    raise FormulaError("a comparison is needed")


def negation(condition: Condition) -> Condition:
    """Return `not condition`."""
    if isinstance(condition, Region):
        return Region(condition.variable, ~condition.holds)
    if isinstance(condition, RegionIndicator):
        return RegionIndicator(select(condition, 0, 1))
    return not condition


def connect(conditions: Sequence[Condition], every: bool) -> Condition:
    """Return the condition that every one, or at least one, of those given holds."""
    if (not every) in conditions:
        return not every
    open_ = [condition for condition in conditions if not isinstance(condition, bool)]
    regions = [condition for condition in open_ if isinstance(condition, Region)]
    if not open_:
        return every
    if len(regions) == len(open_) and len({region.variable for region in regions}) == 1:
        connective = sympy.And if every else sympy.Or
        return _region(regions[0].variable, connective(*(region.holds for region in regions)))
    if not every:
        return negation(connect([negation(condition) for condition in open_], every=True))
    return RegionIndicator(
        values.to_expansion(values.multiply(select(condition, 1, 0) for condition in open_))
    )


def select(condition: Region | RegionIndicator, inside: Value, outside: Value) -> Value:
    """Return `inside if condition else outside`."""
    if isinstance(condition, RegionIndicator):
        step = values.add([inside, values.negative(outside)])
        return values.add([outside, values.multiply([condition.value, step])])
    variable, holds = condition.variable, condition.holds
    if variable is None:
        return values.from_sympy(_piecewise(values.to_sympy(inside), holds, values.to_sympy(outside)))
    branches = values.to_expansion(inside), values.to_expansion(outside)
    if all(expansion.variables(branch) <= {variable} for branch in branches):
        first, second = map(expansion.to_expression, branches)
        return expansion.single_term(_piecewise(first, holds, second), variable)
    return expansion.add([_masked(branches[0], variable, holds), _masked(branches[1], variable, ~holds)])


@lru_cache(maxsize=4096)
def _piecewise(inside: sympy.Expr, holds: Any, outside: sympy.Expr) -> sympy.Expr:
    rest = outside.args if isinstance(outside, sympy.Piecewise) else [(outside, True)]
    return sympy.Piecewise((inside, holds), *rest)


def _masked(branch: Expansion, variable: int, holds: Any) -> Expansion:
    """Return the branch where the condition holds and 0 elsewhere, where it need not be defined."""
    terms = []
    for monomial, value in branch.items():
        factors = dict(monomial)
        own = expansion.factor_expression(factors.pop(variable, 0))
        mask = expansion.single_term(_piecewise(own, holds, sympy.S.Zero), variable)
        terms.append(expansion.multiply([{tuple(factors.items()): value}, mask]))
    return expansion.add(terms)
