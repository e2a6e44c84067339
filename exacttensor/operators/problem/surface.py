"""Potentials that are no sum of products: a Python function, a table, a tree function, or any other formula."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.precision import unlocked
from exacttensor.bases.interval import Interval
from exacttensor.checks import as_list
from exacttensor.errors import InseparableError, MismatchError, ProblemError
from exacttensor.formulas.pointwise import PointwiseFormula
from exacttensor.formulas.sum_of_products import Expansion
from exacttensor.formulas.values import Value
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.parameters import formula_text, read_function
from exacttensor.operators.problem.table import interpolants, read_table
from exacttensor.operators.series import is_piecewise_polynomial

Pointwise = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Surface:
    """A potential that is known by its values at (n, d) points.

    `given` is what `Problem` takes to make it again, and `name` says what that is. It has values between the
    (d, 2) `limits`. `tree` is the same function if its matrices are exact, so that it needs no fit. `cruder` is a
    worse interpolant of a table, whose distance estimates the error of `function`.
    """

    given: Any
    name: str
    function: Pointwise = field(repr=False)
    limits: Array = field(repr=False)
    tree: TreeFunction | None = None
    cruder: Pointwise | None = field(default=None, repr=False)

    def __call__(self, points: Array) -> Array:
        """Return n floats, which may be NaN or infinite where the potential has no value."""
        with unlocked(), np.errstate(all="ignore"):
            values = np.asarray(self.function(points.copy()))
        if values.shape not in ((len(points),), (len(points), 1)) or values.dtype.kind not in "fiubO":
            raise ProblemError(
                f"the potential must map an array of shape (n, {points.shape[1]}) to n real numbers, but for "
                f"n = {len(points)} it returned {values.dtype} values of shape {values.shape}"
            )
        return values.astype(float).ravel()

    def to_record(self) -> Any:
        """Return the potential as plain data and arrays; a Python function stays as it is."""
        return {"tree": self.given.to_record()} if isinstance(self.given, TreeFunction) else self.given

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Surface) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def _key(self) -> Any:
        """What two surfaces have in common just if they are the same."""
        digest = sha256()

        def visit(value: Any) -> None:
            if isinstance(value, Mapping | list | tuple):
                for item in value.values() if isinstance(value, Mapping) else value:
                    visit(item)
            else:
                digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())

        if callable(self.given) and not isinstance(self.given, TreeFunction):
            return self.given
        visit([self.to_record(), getattr(self.function, "constants", {})])
        return digest.digest()


def read_potential(
    value: Any, domains: tuple[Interval, ...], names: Mapping[str, Value]
) -> tuple[Any, Expansion, Surface | None]:
    """Return what a problem records of its potential, and either its terms or its surface."""
    if surface := _given_by_values(value, domains):
        return surface.given, {}, surface
    try:
        return *read_function(value, domains, names), None
    except InseparableError:
        text = formula_text(value, len(domains), names)
    function = PointwiseFormula(text, len(domains), constants=names)
    return text, {}, Surface(text, "a formula that does not split", function, _ends(domains))


def _given_by_values(value: Any, domains: Sequence[Interval]) -> Surface | None:
    if isinstance(value, Mapping) and value.keys() == {"tree"}:
        value = TreeFunction.from_record(value["tree"])
    if isinstance(value, TreeFunction | CPFunction):
        return _of_function(value.to_tree() if isinstance(value, CPFunction) else value, domains)
    if isinstance(value, Mapping) or as_list(value) is not None:
        points, values = read_table(value, len(domains))
        function, cruder = interpolants(points, values)
        limits = _covered(np.column_stack([points.min(axis=0), points.max(axis=0)]), domains, "table")
        given = {"points": points, "values": values}
        return Surface(given, f"a table of {len(values):,} points", function, limits, cruder=cruder)
    if callable(value) and not hasattr(value, "free_symbols"):
        return Surface(value, "a function", value, _ends(domains))
    return None


def _of_function(function: TreeFunction, domains: Sequence[Interval]) -> Surface:
    if function.dimension != len(domains) or function.outputs != 1 or function.arithmetic.is_complex:
        raise MismatchError(
            f"expected a real function of {len(domains)} variables with one output, not {function}"
        )
    own = [basis.domain for basis in function.bases]
    is_exact = own == list(domains) and all(map(is_piecewise_polynomial, function.bases))
    limits = _covered(_ends(own), domains, "function")
    return Surface(
        function,
        "a tree function",
        partial(_values, function.astype(FLOAT64)),
        limits,
        function if is_exact else None,
    )


def _values(function: TreeFunction, points: Array) -> Array:
    return function.scaled(points).unscaled()


def _ends(domains: Sequence[Interval]) -> Array:
    return np.array([(float(domain.start), float(domain.end)) for domain in domains])


def _covered(known: Array, domains: Sequence[Interval], what: str) -> Array:
    """Return the part of the domains on which a potential is known."""
    ends = _ends(domains)
    limits = np.column_stack([np.maximum(known[:, 0], ends[:, 0]), np.minimum(known[:, 1], ends[:, 1])])
    for j in np.flatnonzero(limits[:, 0] >= limits[:, 1]).tolist():
        raise ProblemError(
            f"the {what} covers x[{j}] from {known[j, 0]:g} to {known[j, 1]:g}, outside {domains[j]}"
        )
    return limits
