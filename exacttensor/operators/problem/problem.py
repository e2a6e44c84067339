"""An eigenvalue problem Hu = λwu on a product of intervals and finite sets."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sympy
from numpy.typing import ArrayLike

from exacttensor.bases.interval import Interval, Levels
from exacttensor.checks import as_list
from exacttensor.errors import InputError, MismatchError, ProblemError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.sum_of_products import Expansion, Factor, Monomial
from exacttensor.formulas.syntax import collector_paused
from exacttensor.formulas.text import to_text
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators import parameters
from exacttensor.operators.compression import compress
from exacttensor.operators.factors import KINETIC, ONE, Derivative, Noncommuting
from exacttensor.operators.formula import read_operator, write_operator
from exacttensor.operators.local import ZERO, LocalOperator
from exacttensor.operators.operator import Operator
from exacttensor.operators.parameters import reading
from exacttensor.operators.problem import ends, validity, weights
from exacttensor.operators.problem.file import check_keys, read_settings
from exacttensor.operators.problem.force_field import Constants, with_force_field
from exacttensor.operators.problem.surface import read_potential
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.tree import DimensionTree


class Term(NamedTuple):
    """An exact constant times factors (variable, expression in X), variables ascending."""

    coefficient: sympy.Expr
    factors: tuple[tuple[int, sympy.Expr], ...]


class Coupling(NamedTuple):
    """An exact constant times operators (variable, operator) on two or more variables, ascending."""

    coefficient: sympy.Expr
    factors: tuple[tuple[int, LocalOperator], ...]


class Problem:
    """Hu = λ · weight · u, held exactly: a float such as 0.1 means that decimal.

    H is −Σᵢ kineticᵢ ∂²/∂xᵢ² + potential, or else `operator` + potential. `domain` is (start, end), "line",
    "half-line" or "levels(n)"; `boundary` is "dirichlet", "neumann", "periodic" or "robin(c)"; `kinetic` is a
    positive number or a formula in `i`. Each may also be a list with one entry a variable, and an entry of
    `boundary` may be a pair with one condition for each end. `potential` and `weight` are formulas in
    x[0] … x[d-1], or sympy expressions. `operator` is an `Operator` or its formula. `constants` names numbers
    and lists. `metastable` asks for the levels of the well of a potential that may fall away outside it. `dipole`
    is one to three formulas like `potential`, which give the intensities of transitions.

    `potential` may also be a function of an (n, d) array, a `TreeFunction`, a pair of (n, d) points and their
    values, or a formula that does not split. It is then held as `surface`, and `solve` fits it.

    Otherwise H = Σⱼ one_dimensional(j) + constant + Σ couplings, where each summand is multiplied by
    `weights[k]` in every variable k on which it does not act.
    """

    def __init__(
        self,
        dimension: int,
        domain: Any,
        boundary: Any = "dirichlet",
        kinetic: Any = None,
        potential: Any = 0,
        constants: Mapping[str, Any] | None = None,
        *,
        operator: Operator | str | None = None,
        weight: str | float | sympy.Expr | None = None,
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
        self._operator: TreeOperator | None = None

    def _read_dipole(self, dipole: Any, names: Mapping[str, Any]) -> tuple[Operator, ...]:
        listed = as_list(dipole)
        if listed is not None and not 1 <= len(listed) <= 3:
            raise ProblemError(
                f"give a formula, or one for each of up to three directions, not {len(listed)}"
            )
        parts = [parameters.read_function(one, self.domains, names) for one in listed or [dipole]]
        self._record["dipole"] = [text for text, _ in parts]
        return tuple(Operator.from_terms(terms, self.dimension, self.domains) for _, terms in parts)

    def _read_kinetic(self, kinetic: Any, names: Mapping[str, Any]) -> Expansion:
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

    def _read_operator(self, operator: Operator | str, names: Mapping[str, Any]) -> None:
        """Check an operator, settle the conditions at the ends, and move its functions to the potential."""
        if not isinstance(operator, Operator | str):
            raise ProblemError(f"give a formula in quotes or an Operator, not {type(operator).__name__}")
        if isinstance(operator, Operator) and operator.dimension != self.dimension:
            raise MismatchError(f"it has {operator.dimension} variables, the problem {self.dimension}")
        self._record["operator"] = text = str(operator)
        whole = read_operator(text, self.dimension, names if isinstance(operator, str) else {})
        parameters.check_coefficients(whole)
        whole = validity.symmetric(whole, self.domains)
        validity.check_elliptic(whole, self.domains)
        self.ends = ends.settle_all(self._stated, self.domains, validity.leading_coefficients(whole))
        validity.check_ends(whole, self.domains, self.ends)
        functions = {monomial: value for monomial, value in whole.items() if _multiplies(monomial)}
        self._kinetic = {monomial: value for monomial, value in whole.items() if monomial not in functions}
        self._potential, self._moved = sums.add([self._potential, functions]), bool(functions)
        with reading("domain"):
            parameters.check_widths(self.domains, self._constant_kinetics or (ONE,) * self.dimension)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and (name in self.__dict__ or hasattr(Problem, name)):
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
        **keys: Any,
    ) -> "Problem":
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
    def from_record(cls, record: Mapping[str, Any]) -> "Problem":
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

    def replace(self, **changes: Any) -> "Problem":
        """Return the problem with some keys changed, and every formula read afresh."""
        return Problem.from_record(_changed(self._record, changes))

    def restricted(self, domains: Sequence[Interval], potential: TreeFunction) -> "Problem":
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
    def formula_part(self) -> "Problem":
        """The problem without its `surface`."""
        return self.replace(potential=0) if self.surface else self

    def _require_terms(self) -> None:
        if self.surface:
            raise ProblemError(f"the potential is {self.surface.name}, not a sum of products of formulas")

    def translated(self, offsets: Mapping[int, sympy.Expr]) -> "Problem":
        """Return the problem in the variables x[j] − offsets[j], for exact offsets of continuous variables."""
        self._require_terms()

        def moved(formula: str) -> str:
            def shifted(match: re.Match[str]) -> str:
                return (
                    f"({match[0]} + {to_text(offsets[j])})" if (j := int(match[1])) in offsets else match[0]
                )

            return re.sub(r"\bx\[(\d+)\]", shifted, formula)

        domains = [
            Interval(domain.start - offsets[j], domain.end - offsets[j]) if j in offsets else domain
            for j, domain in enumerate(self.domains)
        ]
        keys: dict[str, Any] = {"weight": moved(str(self.mass))} if self.is_weighted else {}
        if self.is_schrodinger:
            keys["kinetic"] = self.kinetics
        else:
            keys["operator"] = moved(write_operator(self._kinetic))
        boundary = [list(map(str, pair)) for pair in self._stated]
        return Problem(
            self.dimension, domains, boundary, potential=moved(write_operator(self._potential)), **keys
        )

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
    def kinetic_matrix(self) -> dict[tuple[int, int], sympy.Expr] | None:
        """The entries {(i, j): Kᵢⱼ} if H = −Σ Kᵢⱼ ∂ᵢ∂ⱼ + potential with K constant and no weight; or None."""
        if self.is_weighted or self.levels or self.surface:
            return None
        entries = {}
        for monomial, coefficient in sums.coefficients(self._kinetic).items():
            if not all(isinstance(factor, Derivative) and factor.weight is ONE for _, factor in monomial):
                return None
            i, j = monomial[0][0], monomial[-1][0]
            entries[i, j] = entries[j, i] = coefficient if i == j else -coefficient / 2
        return entries

    @cached_property
    def _constant_kinetics(self) -> tuple[sympy.Expr, ...] | None:
        found = {
            monomial[0][0]: coefficient
            for monomial, coefficient in sums.coefficients(self._kinetic).items()
            if len(monomial) == 1 and monomial[0][1] == KINETIC
        }
        return tuple(found[j] for j in range(self.dimension)) if len(found) == self.dimension else None

    @cached_property
    def is_weighted(self) -> bool:
        """Whether the weight is other than 1."""
        return any(weight is not ONE for weight in self.weights)

    @cached_property
    def is_schrodinger(self) -> bool:
        """Whether H = −Σ kineticᵢ ∂ᵢ² + potential, with no weight and one plain condition for each variable."""
        plain = set(self.boundaries) <= {"dirichlet", "neumann", "periodic"}
        if not plain or self.is_weighted or self.levels or self.surface:
            return False
        return "kinetic" in self._record or len(self.kinetic_matrix or ()) == self.dimension

    def require_schrodinger(self, what: str) -> None:
        """Raise unless the problem is of Schrödinger form, which `what` needs."""
        if not self.is_schrodinger:
            raise ProblemError(
                f"{what} needs a problem of Schrödinger form: constant kinetic terms with no cross term, no "
                "weight, no discrete variable, the same plain condition at both ends, and a potential that splits"
            )

    @property
    def kinetics(self) -> tuple[sympy.Expr, ...]:
        """The coefficient of each −∂²/∂xᵢ². Only a problem of Schrödinger form has them."""
        self.require_schrodinger("`kinetics`")
        assert self._constant_kinetics is not None
        return self._constant_kinetics

    @cached_property
    def hamiltonian(self) -> Operator:
        """H as an `Operator`, which knows no domain and no boundary condition."""
        self._require_terms()
        return Operator.from_terms(self._kinetic | self._potential, self.dimension, self.domains)

    @cached_property
    def mass(self) -> Operator:
        """Multiplication by the weight, as an `Operator`."""
        factors = [sums.single_term(weight, j) for j, weight in enumerate(self.weights) if weight is not ONE]
        return Operator.from_terms(sums.multiply(factors), self.dimension, self.domains)

    @cached_property
    def _relative(self) -> Expansion:
        return weights.relative_to(self._kinetic | self._potential, self.weights)

    @cached_property
    def _coefficients(self) -> dict[Monomial, sympy.Expr]:
        self._require_terms()
        return sums.coefficients(self._relative)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms of H that only multiply, like terms merged. A constant term has no factors."""
        return tuple(
            Term(coefficient, tuple([(v, sums.factor_expression(f)) for v, f in monomial]))
            for monomial, coefficient in self._coefficients.items()
            if _multiplies(monomial)
        )

    @cached_property
    def coupled_terms(self) -> tuple[Term, ...]:
        """Those of `terms` in two or more variables."""
        return tuple(term for term in self.terms if len(term.factors) > 1)

    @cached_property
    def couplings(self) -> tuple[Coupling, ...]:
        """All terms of H in two or more variables, those with derivatives and matrices too."""
        return tuple(
            Coupling(coefficient, tuple([(v, self._local(v, ((f, ONE),))) for v, f in monomial]))
            for monomial, coefficient in self._coefficients.items()
            if len(monomial) > 1
        )

    @cached_property
    def is_separable(self) -> bool:
        """Whether no term couples two variables."""
        return not self.surface and all(len(monomial) < 2 for monomial in self._coefficients)

    @property
    def constant(self) -> sympy.Expr:
        """The constant term of H, or with a weight its multiple of that."""
        return self._coefficients.get((), ZERO)

    def one_dimensional(self, variable: int) -> LocalOperator:
        """Return the terms of H in one variable alone, without `constant`."""
        return self._one_dimensional[variable]

    @cached_property
    def _one_dimensional(self) -> tuple[LocalOperator, ...]:
        own: list[list[tuple[Factor, sympy.Expr]]] = [[] for _ in range(self.dimension)]
        for monomial, coefficient in self._coefficients.items():
            if len(monomial) == 1:
                own[monomial[0][0]].append((monomial[0][1], coefficient))
        return tuple(map(self._local, range(self.dimension), map(tuple, own)))

    def _local(self, variable: int, terms: tuple[tuple[Factor, sympy.Expr], ...]) -> LocalOperator:
        return ends.with_robin_terms(LocalOperator.of(terms), self.ends[variable], self.domains[variable])

    def operator(self, tree: DimensionTree | None = None) -> TreeOperator:
        """Return the weight (channel 0) and the weak form of H, exact and compressed, on a tree.

        The tree is linear by default, or that of a potential which is a tree. The last result is kept.
        """
        function = self.surface.tree if self.surface else None
        if function is None:
            self._require_terms()
        if tree is None:
            tree = DimensionTree.linear(self.dimension) if function is None else function.tree
        if tree.dimension != self.dimension:
            raise MismatchError(f"the tree has {tree.dimension} variables, the problem {self.dimension}")
        if self._operator is None or self._operator.tree != tree:
            operator = compress(self._relative, tree)
            if not self.is_schrodinger:
                places = zip(operator.leaves, self.weights, self.ends, self.domains, strict=True)
                leaves = tuple(
                    (
                        LocalOperator(ZERO, weight),
                        *(ends.with_robin_terms(one, pair, domain) for one in channels[1:]),
                    )
                    for channels, weight, pair, domain in places
                )
                operator = replace(operator, leaves=leaves)
            self._operator = operator if function is None else operator.plus(function)
        return self._operator

    def __eq__(self, other: object) -> bool:
        fields = ("domains", "boundaries", "weights", "_kinetic", "_potential", "surface")
        return isinstance(other, Problem) and all(getattr(self, f) == getattr(other, f) for f in fields)

    def __hash__(self) -> int:
        return hash((self.dimension, self.domains[0], len(self._kinetic), len(self._potential)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem.from_record, (self.to_record(),)

    def __repr__(self) -> str:
        def short(value: Any) -> str:
            text = repr(" ".join(value.split()) if isinstance(value, str) else value)
            return text if len(text) <= 100 else text[:97] + "..."

        return f"Problem({', '.join(f'{key}={short(value)}' for key, value in self.to_json().items())})"


def _changed(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys with some replaced. An `operator` displaces `kinetic`."""
    return {k: v for k, v in keys.items() if k != "kinetic" or "operator" not in changes} | dict(changes)


def _multiplies(monomial: Monomial) -> bool:
    return not any(isinstance(factor, Noncommuting) for _, factor in monomial)
