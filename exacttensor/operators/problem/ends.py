"""The condition at each end of a variable's domain."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import sympy

from exacttensor.bases.interval import Interval, Levels
from exacttensor.checks import Item, as_list, for_each, one_of
from exacttensor.errors import ProblemError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.signs import compare
from exacttensor.formulas.text import to_text
from exacttensor.formulas.values import Value
from exacttensor.operators.factors import ONE, power_at, value_at
from exacttensor.operators.local import ZERO, LocalOperator

_WORDS = ("dirichlet", "neumann", "periodic", "robin(c)")
_ROBIN = re.compile(r"robin\s*\((.*)\)", re.IGNORECASE | re.DOTALL)


class End(NamedTuple):
    """What holds at one end.

    `kind` is "dirichlet", "neumann", "periodic" or "robin", which is ∂u/∂n + coefficient · u = 0 with n outward.
    Nothing is imposed if it is "infinite"; "friedrichs", where the leading coefficient p vanishes so fast that
    1/p has no integral; or "discrete", for a variable with finitely many levels.
    """

    kind: str
    coefficient: sympy.Expr = sympy.S.Zero

    def __str__(self) -> str:
        return f"robin({to_text(self.coefficient)})" if self.kind == "robin" else self.kind


Ends: TypeAlias = tuple[End, End]


def read_ends(value: Any, domains: tuple[Interval, ...], names: Mapping[str, Value]) -> tuple[Ends, ...]:
    """Return the conditions that are stated for the two ends of each variable."""
    entries = as_list(value)
    if entries is not None and len(entries) == 2 and len(domains) == 1:
        value = [value]
    pairs = tuple(for_each(value, len(domains), partial(_pair, names=names)))
    for variable, (pair, domain) in enumerate(zip(pairs, domains, strict=True)):
        if pair[0].kind == "periodic" and not domain.bounded:
            raise ProblemError(f"x[{variable}] is periodic, so its domain must be bounded")
    return pairs


def _pair(value: Any, names: Mapping[str, Value]) -> Ends:
    entries = as_list(value)
    if entries is not None and len(entries) != 2:
        raise ProblemError(f"give one condition, or a pair with one for each end, not {len(entries)}")
    start, end = (_end(entry, names) for entry in entries or (value, value))
    if (start.kind == "periodic") != (end.kind == "periodic"):
        raise ProblemError("periodic holds at both ends or at neither")
    return start, end


def _end(value: Any, names: Mapping[str, Value]) -> End:
    if match := _ROBIN.fullmatch(str(value).strip()):
        coefficient = exact_number(match[1], names)
        return End("robin", coefficient) if coefficient != 0 else End("neumann")
    return End(one_of(str(value).strip().lower()[:60], "condition", _WORDS))


def settle_all(
    stated: Sequence[Ends], domains: Sequence[Interval], leading: Mapping[int, tuple[sympy.Expr, ...]]
) -> tuple[Ends, ...]:
    """Return the conditions that hold, given each variable's coefficients p of −D p D; by default they are 1."""
    constant = (ONE,)
    return tuple(
        by_identity(_settled, stated, domains, [leading.get(j, constant) for j in range(len(domains))])
    )


def by_identity(function: Callable[..., Item], *columns: Sequence[Any]) -> list[Item]:
    """Return `map(function, *columns)`, with one call for each row of the very same objects, and no hashing."""
    keys = list(zip(*(map(id, column) for column in columns), strict=True))
    found = {
        key: function(*row) for key, row in dict(zip(keys, zip(*columns, strict=True), strict=True)).items()
    }
    return [found[key] for key in keys]


@lru_cache(maxsize=4096)
def _settled(stated: Ends, domain: Interval, leading: tuple[sympy.Expr, ...]) -> Ends:
    if isinstance(domain, Levels):
        return End("discrete"), End("discrete")

    def at(side: int, point: sympy.Expr) -> End:
        if point.is_infinite:
            return End("infinite")
        if stated[side].kind == "periodic" or not _vanish_linearly(leading, domain, side):
            return stated[side]
        if stated[side].kind == "robin":
            raise ProblemError(
                f"the leading coefficient vanishes at {point}, so no Robin condition holds there"
            )
        return End("friedrichs")

    return at(0, domain.start), at(1, domain.end)


@lru_cache(maxsize=4096)
def described(ends: Ends, stated: Ends) -> str | tuple[str, str]:
    """Return the condition at the finite ends as text, or a pair of texts if they differ."""
    texts = [str(end) for end in ends if end.kind != "infinite"]
    if not texts:
        return "neumann" if stated == (End("neumann"),) * 2 else "dirichlet"
    return texts[0] if texts[0] == texts[-1] else (texts[0], texts[1])


def with_robin_terms(operator: LocalOperator, ends: Ends, domain: Interval) -> LocalOperator:
    """Return the operator with c · p · u · v at each Robin end, which integrating −(p u′)′ v by parts leaves."""
    if "robin" not in (ends[0].kind, ends[1].kind):
        return operator
    start, end = (
        one.coefficient * value_at(operator.kinetic, domain, side) if one.kind == "robin" else ZERO
        for side, one in enumerate(ends)
    )
    return replace(operator, ends=(start, end))


def _vanish_linearly(coefficients: Iterable[sympy.Expr], domain: Interval, side: int) -> bool:
    """Return whether each is O(distance to the end). Then cutting a function off there costs no energy."""
    found = (power_at(p, domain, side) for p in coefficients)
    return all(one is not None and compare(one[0], ONE) >= 0 for one in found)
