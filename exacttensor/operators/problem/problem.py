"""An eigenvalue problem Hu = λwu on a product of intervals and finite sets."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import sympy

from exacttensor.bases.interval import Interval
from exacttensor.errors import MismatchError, ProblemError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.sum_of_products import Expansion, Factor, Monomial
from exacttensor.formulas.text import to_text
from exacttensor.operators.algebra import multiplies
from exacttensor.operators.compression import compress
from exacttensor.operators.factors import ONE, Derivative
from exacttensor.operators.formula import write_operator
from exacttensor.operators.local import ZERO, LocalOperator
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem import ends, weights
from exacttensor.operators.problem.statement import Statement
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


class Problem(Statement):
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

    _operator: TreeOperator | None = None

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
            if multiplies(monomial)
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
