"""The keys of a problem: read, checked, changed and written."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import sympy
from numpy.typing import ArrayLike

from exacttensor.bases.interval import Domain, Interval, Levels
from exacttensor.checks import as_list
from exacttensor.errors import InputError, MismatchError, ProblemError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.sum_of_products import Expansion
from exacttensor.formulas.syntax import collector_paused
from exacttensor.formulas.values import Value
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators import parameters
from exacttensor.operators.algebra import multiplies
from exacttensor.operators.factors import KINETIC, ONE
from exacttensor.operators.formula import read_operator, write_operator
from exacttensor.operators.operator import Operator
from exacttensor.operators.parameters import Constant, Number, reading
from exacttensor.operators.problem import ends, validity, weights
from exacttensor.operators.problem.file import check_keys, read_settings
from exacttensor.operators.problem.force_field import Constants, with_force_field
from exacttensor.operators.problem.surface import read_potential

Potential: TypeAlias = (
    Number | Callable[[np.ndarray], ArrayLike] | tuple[ArrayLike, ArrayLike] | Mapping[str, object]
)


class Statement:
    """What was stated of a `Problem`, which adds what follows from it."""

    def __init__(
        self,
        dimension: int,
        domain: Domain | Sequence[Domain],
        boundary: str | Sequence[str | Sequence[str]] = "dirichlet",
        kinetic: Number | Sequence[Number] | np.ndarray | None = None,
        potential: Potential = 0,
        constants: Mapping[str, Constant] | None = None,
        *,
        operator: Operator | str | None = None,
        weight: Number | None = None,
        metastable: bool = False,
        dipole: str | sympy.Expr | Sequence[str | sympy.Expr] | None = None,
    ) -> None:
        with reading("dimension"):
            self.dimension = parameters.read_dimension(dimension)
        with reading("constants"):
            names = parameters.read_constants({} if constants is None else constants, self.dimension)
        with reading("domain"):
            self.domains = parameters.read_domains(domain, self.dimension, names)
        with reading("boundary"):
            self._stated = ends.read_ends(boundary, self.domains, names)
        self._record: dict[str, Any] = {
            "dimension": self.dimension,
            "domain": parameters.as_text(domain),
            "boundary": parameters.as_text(boundary),
        }
        if operator is None:
            self._kinetic = self._read_kinetic(1 if kinetic is None else kinetic, names)
        elif kinetic is not None:
            raise ProblemError("operator stands in place of kinetic; give only one of the two")
        with reading("potential"), collector_paused():
            text, self._potential, self.surface = read_potential(potential, self.domains, names)
        self._moved = False
        if operator is not None:
            with reading("operator"):
                self._read_operator(operator, names)
        self._record["potential"] = text
        with reading("weight"):
            if weight is None:
                self.weights: tuple[sympy.Expr, ...] = (ONE,) * self.dimension
            else:
                self._record["weight"], product = parameters.read_function(weight, self.domains, names)
                self.weights = weights.factorised(product, self.domains)
        if not isinstance(metastable, bool):
            raise ProblemError(f"metastable is true or false, not {metastable!r}")
        self.metastable = metastable
        if metastable:
            self._record["metastable"] = True
        with reading("dipole"):
            self.dipole = () if dipole is None else self._read_dipole(dipole, names)
        self._record["constants"] = {str(k): parameters.as_text(v) for k, v in (constants or {}).items()}

    def _read_dipole(self, dipole: object, names: Mapping[str, Value]) -> tuple[Operator, ...]:
        listed = as_list(dipole)
        if listed is not None and not 1 <= len(listed) <= 3:
            raise ProblemError(
                f"give a formula, or one for each of up to three directions, not {len(listed)}"
            )
        parts = [parameters.read_function(one, self.domains, names) for one in listed or [dipole]]
        self._record["dipole"] = [text for text, _ in parts]
        return tuple(Operator.from_terms(terms, self.dimension, self.domains) for _, terms in parts)

    def _read_kinetic(self, kinetic: object, names: Mapping[str, Value]) -> Expansion:
        """Return −Σ kineticᵢ ∂ᵢ² over the continuous variables, and settle the conditions at their ends."""
        with reading("kinetic"):
            kinetics = parameters.read_kinetics(kinetic, self.dimension, names)
        with reading("domain"):
            parameters.check_widths(self.domains, kinetics)
        self._record["kinetic"] = parameters.as_text(kinetic)
        self._constant_kinetics = kinetics
        self.ends = ends.settle_all(self._stated, self.domains, {})
        parts = {value: sums.from_expression(value) for value in set(kinetics)}
        return {
            (*constant, (variable, KINETIC)): rational
            for variable, value in enumerate(kinetics)
            if not isinstance(self.domains[variable], Levels)
            for constant, rational in parts[value].items()
        }

    def _read_operator(self, operator: Operator | str, names: Mapping[str, Value]) -> None:
        """Check an operator, settle the conditions at the ends, and move its functions to the potential."""
        if not isinstance(operator, Operator | str):
            raise ProblemError(f"give a formula in quotes or an Operator, not {type(operator).__name__}")
        if isinstance(operator, Operator) and operator.dimension != self.dimension:
            raise MismatchError(f"it has {operator.dimension} variables, the problem {self.dimension}")
        self._record["operator"] = text = str(operator)
        intervals = {j: domain for j, domain in enumerate(self.domains) if not isinstance(domain, Levels)}
        whole = read_operator(text, self.dimension, names if isinstance(operator, str) else {}, intervals)
        parameters.check_coefficients(whole)
        whole = validity.symmetric(whole, self.domains)
        validity.check_elliptic(whole, self.domains)
        self.ends = ends.settle_all(self._stated, self.domains, validity.leading_coefficients(whole))
        validity.check_ends(whole, self.domains, self.ends)
        functions = {monomial: value for monomial, value in whole.items() if multiplies(monomial)}
        self._kinetic = {monomial: value for monomial, value in whole.items() if monomial not in functions}
        self._potential, self._moved = sums.add([self._potential, functions]), bool(functions)
        with reading("domain"):
            parameters.check_widths(self.domains, self._constant_kinetics or (ONE,) * self.dimension)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and (name in self.__dict__ or hasattr(type(self), name)):
            raise AttributeError(f"a Problem cannot be changed; make a new one with another {name}")
        super().__setattr__(name, value)

    @classmethod
    def of(cls, value: Self | str | PathLike[str]) -> Self:
        """Return a problem that is given as itself or as the path of its file."""
        if isinstance(value, str | PathLike):
            return cls.from_file(value)
        if not isinstance(value, cls):
            raise InputError(f"expected a Problem or the path of a problem file, not {type(value).__name__}")
        return value

    @classmethod
    def from_file(cls, path: str | PathLike[str], **overrides: object) -> Self:
        """Return the problem in a TOML file. A keyword, such as `dimension=10`, replaces that key."""
        with reading(str(path)):
            keys = _changed(read_settings(Path(path)), overrides)
            if isinstance(table := keys.get("potential"), dict) and isinstance(table.get("table"), str):
                keys["potential"] = table | {"table": Path(path).parent / table["table"]}
            return cls.from_record(
                with_force_field(keys, Path(path).parent) if "force_field" in keys else keys
            )

    @classmethod
    def from_force_field(
        cls,
        table: Constants,
        frequencies: ArrayLike | None = None,
        *,
        first_index: int,
        convention: Literal["derivatives", "coefficients"],
        **keys: object,
    ) -> Self:
        """Return the metastable problem Σ ωᵢ (−∂ᵢ² + xᵢ²)/2 + V of a molecule in dimensionless normal coordinates.

        `table` is a file, or rows (i, j, k, …, value) with each set of indices once; `first_index` is the number
        of the first mode. A value is the derivative ∂ⁿV/∂xᵢ∂xⱼ⋯, or the coefficient of xᵢxⱼ⋯, as `convention`
        says. The ωᵢ are `frequencies`, or rows (i, i, ωᵢ). Other keys, such as `dipole`, pass on.
        """
        field = {
            "table": table,
            "frequencies": frequencies,
            "first_index": first_index,
            "convention": convention,
        }
        return cls.from_record(with_force_field(keys | {"force_field": field}, Path()))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Return the problem that `to_record` wrote. Its formulas are read afresh, and never run."""
        check_keys(record)
        return cls(**record)

    def to_record(self) -> dict[str, Any]:
        """Return the problem as JSON data with the keys of a problem file; a tree or a table holds arrays."""
        potential = self.surface.to_record() if self.surface else self._record["potential"]
        return deepcopy(self._record | {"potential": None}) | {"potential": potential}

    def to_json(self) -> dict[str, Any]:
        """Return `to_record`, with a potential that is no formula only named."""
        return self.to_record() | ({"potential": self.potential} if self.surface else {})

    def replace(self, **changes: object) -> Self:
        """Return the problem with some keys changed, and every formula read afresh."""
        return self.from_record(_changed(self._record, changes))

    def restricted(self, domains: Sequence[Interval], potential: TreeFunction) -> Self:
        """Return the problem on smaller domains, with the Dirichlet condition at each new end, and a potential."""
        boundary = [
            [
                str(start) if new.start == old.start else "dirichlet",
                str(end) if new.end == old.end else "dirichlet",
            ]
            for (start, end), new, old in zip(self._stated, domains, self.domains, strict=True)
        ]
        return self.replace(domain=list(domains), boundary=boundary, potential=potential)

    @cached_property
    def formula_part(self) -> Self:
        """The problem without its `surface`."""
        return self.replace(potential=0) if self.surface else self

    @cached_property
    def levels(self) -> dict[int, int]:
        """The number of levels of each discrete variable."""
        return {j: len(domain.points) for j, domain in enumerate(self.domains) if isinstance(domain, Levels)}

    @cached_property
    def potential(self) -> str:
        """The potential as a formula, with the terms of `operator` that only multiply; or what it is instead."""
        if self.surface:
            return self.surface.given if isinstance(self.surface.given, str) else f"<{self.surface.name}>"
        return write_operator(self._potential) if self._moved else self._record["potential"]

    @cached_property
    def boundaries(self) -> tuple[str | tuple[str, str], ...]:
        """The condition of each variable as text, or a pair of texts where its finite ends differ."""
        return tuple(ends.by_identity(ends.described, self.ends, self._stated))

    @cached_property
    def _constant_kinetics(self) -> tuple[sympy.Expr, ...] | None:
        found = {
            monomial[0][0]: coefficient
            for monomial, coefficient in sums.coefficients(self._kinetic).items()
            if len(monomial) == 1 and monomial[0][1] == KINETIC
        }
        return tuple(found[j] for j in range(self.dimension)) if len(found) == self.dimension else None

    def __eq__(self, other: object) -> bool:
        fields = ("domains", "boundaries", "weights", "_kinetic", "_potential", "surface")
        return isinstance(other, Statement) and all(getattr(self, f) == getattr(other, f) for f in fields)

    def __hash__(self) -> int:
        return hash((self.dimension, self.domains[0], len(self._kinetic), len(self._potential)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_record, (self.to_record(),)

    def __repr__(self) -> str:
        def short(value: object) -> str:
            text = repr(" ".join(value.split()) if isinstance(value, str) else value)
            return text if len(text) <= 100 else text[:97] + "..."

        return f"Problem({', '.join(f'{key}={short(value)}' for key, value in self.to_json().items())})"


def _changed(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys with some replaced. An `operator` displaces `kinetic`."""
    return {k: v for k, v in keys.items() if k != "kinetic" or "operator" not in changes} | dict(changes)
