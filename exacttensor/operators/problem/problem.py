"""An eigenvalue problem for H = −Σᵢ kineticᵢ ∂²/∂xᵢ² + potential on a product of intervals."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import sympy

from exacttensor.errors import InputError, MismatchError
from exacttensor.formulas import sum_of_products as expansion
from exacttensor.formulas import values
from exacttensor.formulas.reader import Formula
from exacttensor.formulas.sum_of_products import Expansion
from exacttensor.formulas.syntax import collector_paused
from exacttensor.operators.compression import KINETIC, compress
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem import parameters
from exacttensor.operators.problem.file import check_keys, read_settings
from exacttensor.operators.problem.parameters import reading
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.tree import DimensionTree


class Term(NamedTuple):
    """An exact constant times factors (variable, expression in X), variables ascending."""

    coefficient: sympy.Expr
    factors: tuple[tuple[int, sympy.Expr], ...]


class Problem:
    """H = −Σᵢ kineticᵢ ∂²/∂xᵢ² + potential, held exactly: a float such as 0.1 means that decimal.

    `domain` is (start, end), "line" or "half-line"; `boundary` is "dirichlet", "neumann" or "periodic";
    `kinetic` is a positive number or a formula in `i`. Each may also be a list with one entry a variable.
    `potential` is a formula in x[0] … x[d-1], or a sympy expression. `constants` names numbers and lists.
    """

    def __init__(
        self,
        dimension: int,
        domain: Any,
        boundary: Any = "dirichlet",
        kinetic: Any = 1,
        potential: Any = 0,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        with reading("dimension"):
            self.dimension = parameters.read_dimension(dimension)
        with reading("constants"):
            names = parameters.read_constants({} if constants is None else constants, self.dimension)
        with reading("domain"):
            self.domains = parameters.read_domains(domain, self.dimension, names)
        with reading("boundary"):
            self.boundaries = parameters.read_boundaries(boundary, self.domains)
        with reading("kinetic"):
            self.kinetics = parameters.read_kinetics(kinetic, self.dimension, names)
        with reading("domain"):
            parameters.check_widths(self.domains, self.kinetics)
        with reading("potential"), collector_paused():
            self.potential = parameters.formula_text(potential, self.dimension, names)
            formula = Formula(self.potential)
            value = formula.evaluate(names | formula.variables(self.dimension, names))
            self._expansion = values.to_expansion(value)
            parameters.check_coefficients(self._expansion)
        self._operator: TreeOperator | None = None
        self._record = {
            "dimension": self.dimension,
            "domain": parameters.as_text(domain),
            "boundary": parameters.as_text(boundary),
            "kinetic": parameters.as_text(kinetic),
            "potential": self.potential,
            "constants": {str(name): parameters.as_text(value) for name, value in (constants or {}).items()},
        }

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ and not name.startswith("_"):
            raise AttributeError(f"a Problem cannot be changed; make a new one with another {name}")
        super().__setattr__(name, value)

    @classmethod
    def of(cls, value: Any) -> "Problem":
        """Return a problem that is given as itself or as the path of its file."""
        if isinstance(value, str | PathLike):
            return cls.from_file(value)
        if not isinstance(value, Problem):
            raise InputError(f"expected a Problem or the path of a problem file, not {type(value).__name__}")
        return value

    @classmethod
    def from_file(cls, path: str | PathLike[str], **overrides: Any) -> "Problem":
        """Return the problem in a TOML file. A keyword, such as `dimension=10`, replaces that key."""
        with reading(str(path)):
            return cls.from_record(read_settings(Path(path)) | overrides)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Problem":
        """Return the problem that `to_record` wrote. Its formulas are read afresh, and never run."""
        check_keys(record)
        return cls(**record)

    def to_record(self) -> dict[str, Any]:
        """Return the problem as JSON data, with the keys of a problem file."""
        return deepcopy(self._record)

    def replace(self, **changes: Any) -> "Problem":
        """Return the problem with some keys changed, and every formula read afresh."""
        return Problem.from_record(self._record | changes)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The potential as a sum of products, like terms merged. A constant term has no factors."""
        return tuple(
            Term(coefficient, tuple([(v, expansion.factor_expression(f)) for v, f in monomial]))
            for monomial, coefficient in expansion.coefficients(self._expansion).items()
        )

    @cached_property
    def coupled_terms(self) -> tuple[Term, ...]:
        """The terms in two or more variables."""
        return tuple(term for term in self.terms if len(term.factors) > 1)

    @property
    def is_separable(self) -> bool:
        """Whether no term couples two variables."""
        return not self.coupled_terms

    @cached_property
    def constant(self) -> sympy.Expr:
        """The constant term of the potential."""
        return next((term.coefficient for term in self.terms if not term.factors), sympy.S.Zero)

    def one_dimensional(self, variable: int) -> LocalOperator:
        """Return the kinetic term of a variable plus the terms in that variable alone, without `constant`."""
        return self._one_dimensional[variable]

    @cached_property
    def _one_dimensional(self) -> tuple[LocalOperator, ...]:
        own: list[list[tuple[sympy.Expr, sympy.Expr]]] = [[] for _ in range(self.dimension)]
        for coefficient, factors in self.terms:
            if len(factors) == 1:
                own[factors[0][0]].append((coefficient, factors[0][1]))

        @cache
        def local(kinetic: sympy.Expr, terms: tuple[tuple[sympy.Expr, sympy.Expr], ...]) -> LocalOperator:
            return LocalOperator(kinetic, sympy.Add(*(coefficient * factor for coefficient, factor in terms)))

        return tuple(map(local, self.kinetics, map(tuple, own)))

    def operator(self, tree: DimensionTree | None = None) -> TreeOperator:
        """Return H, exact and compressed, on a tree (linear by default). The last result is kept."""
        tree = DimensionTree.linear(self.dimension) if tree is None else tree
        if tree.dimension != self.dimension:
            raise MismatchError(f"the tree has {tree.dimension} variables, the problem {self.dimension}")
        if self._operator is None or self._operator.tree != tree:
            parts = {kinetic: expansion.from_expression(kinetic) for kinetic in set(self.kinetics)}
            kinetic_terms: Expansion = {
                (*constant, (variable, KINETIC)): value
                for variable, kinetic in enumerate(self.kinetics)
                for constant, value in parts[kinetic].items()
            }
            self._operator = compress(kinetic_terms | self._expansion, tree)
        return self._operator

    def __eq__(self, other: object) -> bool:
        fields = ("domains", "boundaries", "kinetics", "_expansion")
        return isinstance(other, Problem) and all(getattr(self, f) == getattr(other, f) for f in fields)

    def __hash__(self) -> int:
        return hash((self.dimension, self.domains[0], self.kinetics[0], len(self._expansion)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem.from_record, (self.to_record(),)

    def __repr__(self) -> str:
        def short(value: Any) -> str:
            text = repr(" ".join(value.split()) if isinstance(value, str) else value)
            return text if len(text) <= 100 else text[:97] + "..."

        return f"Problem({', '.join(f'{key}={short(value)}' for key, value in self.to_record().items())})"
